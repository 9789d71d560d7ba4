"""`tests/windows` runs these rules under Wine."""

import pytest

from rigci.workers.process import windows
from tests.programs import ROOT


def test_bash_is_gits_and_never_the_way_into_linux(tmp_path):
    for name in (
        "System32/bash.exe",
        "WindowsApps/bash.exe",
        "Git/cmd/git.exe",
        "Git/bin/bash.exe",
    ):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    stock = f"{tmp_path}/System32;{tmp_path}/WindowsApps"
    found = windows.find_program("bash", f'{stock};"{tmp_path}/Git/cmd"', None)
    assert found == str(tmp_path / "Git/bin/bash.exe")
    with pytest.raises(FileNotFoundError, match="install Git for Windows"):
        windows.find_program("bash", stock, tmp_path / "Git/bin")


def test_a_variable_has_one_value_however_it_is_spelled():
    env = windows.environment({"PATH": "old", "word": "w", "Path": "new"}, 1)
    assert (env["PATH"], env["word"], "Path" in env) == ("new", "w", False)
    assert env["_MSPDBSRV_ENDPOINT_"] != windows.environment({}, 2)["_MSPDBSRV_ENDPOINT_"]


def test_file_names():
    assert all(map(windows.is_file_name, ["a b/é.txt", ".config", "console/null.c", "a.con"]))
    bad = ["d/a:b", "what?", "a\\b", "dot./a", "space ", "src/AUX.c", "nul", "com1/a"]
    assert not any(map(windows.is_file_name, bad))


def test_a_clone_on_windows_keeps_the_line_ends_of_scripts(repo):
    repo.commit({".gitattributes": (ROOT / ".gitattributes").read_text(), "a.sh": "true\n"})
    (repo.path / "a.sh").unlink()
    repo.git("-c", "core.autocrlf=true", "checkout", "a.sh")
    assert (repo.path / "a.sh").read_bytes() == b"true\n"
