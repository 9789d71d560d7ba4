import json
import os

import pytest

from rigci.cli import main
from tests.phone import Lab


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """`rigci run` in the current folder. Returns the run, with all its logs under "log"."""
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))

    def start(*arguments, status=0):
        capsys.readouterr()
        actual = main(["run", "--json", *arguments])
        output, errors = capsys.readouterr()
        assert actual in (0, 1), errors
        result = json.loads(output)
        main(["logs", str(result["id"])])
        result["log"] = capsys.readouterr().out
        assert actual == status, result["log"]
        return result

    return start


@pytest.fixture
def init(monkeypatch):
    def write(repo, stack):
        monkeypatch.chdir(repo.path)
        assert main(["init", stack]) == 0
        repo.commit()

    return write


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a shell script on PATH. Scripts append their calls to $CALLS."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def write(name, script):
        (folder / name).write_text(f"#!/bin/bash -e\n{script}")
        (folder / name).chmod(0o755)

    return write


@pytest.fixture
def calls(tmp_path, monkeypatch):
    file = tmp_path / "calls"
    file.touch()
    monkeypatch.setenv("CALLS", str(file))
    return lambda: file.read_text().splitlines()


@pytest.fixture
def lab(tmp_path, monkeypatch):
    with Lab(tmp_path / "lab") as started:
        for name, value in started.env.items():
            monkeypatch.setenv(name, value)
        yield started
