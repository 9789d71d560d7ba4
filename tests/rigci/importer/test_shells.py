"""Rewritten scripts, in the real shells where there are any."""

import os
import subprocess
import sys

import pytest

from rigci.importer.shells import Hole, mark, rewrite
from rigci.importer.source import UnconvertibleError

HOSTILE = "a'b\"$(touch${IFS}ran)`touch${IFS}ran`;touch${IFS}ran;\\"


def rewritten(script, shell="bash", texts=(None,)):
    return rewrite(shell, script.replace("@@", mark(0)), [Hole("inputs.x", "X", set(texts))])


def output(script, value, folder, program=("bash", "-ec")):
    env = {**os.environ, "X": value}
    return subprocess.check_output([*program, script], env=env, cwd=folder, text=True)


@pytest.mark.parametrize(
    "script",
    [
        "echo @@ pre@@post",
        "echo \"it's @@\" 'say \"@@\" $HOME' '@@'",
        "echo 'back\\' '@@' $'tab\\t\\'@@\\t'",
        "# don't @@\necho '@@' # isn't\necho a#'@@'",
        "echo \"$(echo '@@' \"@@\") `echo '@@'`\"",
        "cat <<END\nit's @@ $((1 << 2))\nEND\necho '@@'",
        "cat <<-'END' | cat\n\t@@ $HOME `no` \\n\n\tEND\necho '@@'",
        'cat <<A; cat <<"B"\n$((2)) @@\nA\n$((2)) @@\nB',
        "echo \"name<<END\" '@@'; cat <<< '@@'",
        "case @@ in *) echo '@@' ;; esac; A=(\n'@@'\n); B=@@; echo $A $B ${UNSET:-@@}",
        "echo $(( (1 + 2) * 3 )) '@@'",
    ],
)
def test_a_script_means_what_it_meant_and_runs_no_input(script, tmp_path):
    pasted = output(script.replace("@@", "VALUE"), "", tmp_path)
    assert output(rewritten(script), HOSTILE, tmp_path) == pasted.replace("VALUE", HOSTILE)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        ("bash", "@@ --flag"),
        ("bash", 'if true; then A=1 "@@"; fi'),
        ("bash", 'eval "echo @@"'),
        ("bash", "sudo bash -lc 'echo @@'"),
        ("bash", "python3 -c \"\nprint('@@')\""),
        ("bash", "python - <<'END'\nprint('@@')\nEND"),
        ("bash", 'echo "@@" | sh'),
        ("bash", 'echo "@@" | bash -ex > log'),
        ("bash", 'docker run image bash -euxc "echo @@"'),
        ("bash", 'bash <<< "echo @@"'),
        ("bash", '$SHELL -c "echo @@"'),
        ("bash", '"${PYTHON_EXECUTABLE}" -c "print(@@)"'),
        ("bash", "echo $((@@ + 1))"),
        ("bash", '[[ "@@" -gt 1 ]]'),
        ("pwsh", 'Invoke-Expression "echo @@"'),
        ("cmd", "call build.bat @@"),
        ("python", "import os\nos.system('echo @@')"),
    ],
)
def test_only_the_repositorys_own_text_may_be_read_as_code(shell, script):
    with pytest.raises(UnconvertibleError, match="would run as code"):
        rewritten(script, shell)
    assert "X" in rewritten(script, shell, ["word"])


@pytest.mark.parametrize(
    ("shell", "script", "text"),
    [
        ("bash", "cmake @@", '-DFLAGS="-O2 -g"'),
        ("bash", 'cd "@@"', "$HOME/src"),
        ("bash", "echo ${@@}", "HOME"),
        ("bash", "echo 'open @@", "a"),
        ("pwsh", "if (@@) { exit 1 }", "true"),
        ("cmd", "echo done! @@", "a"),
        ("python", "print(@@ + 1)", "1"),
        ("perl {0}", "print '@@'", "a"),
    ],
)
def test_what_a_variable_would_change_is_left(shell, script, text):
    with pytest.raises(UnconvertibleError):
        rewritten(script, shell, [text])


def test_python_gets_the_value_once_its_string_is_read(tmp_path):
    script = rewritten("print('@@', r\"\\d @@\", '''\n@@''')  # @@", "python")
    printed = output(script, HOSTILE, tmp_path, (sys.executable, "-Sc"))
    assert printed == f"{HOSTILE} \\d {HOSTILE} \n{HOSTILE}\n"


@pytest.mark.parametrize(
    ("shell", "script", "expected"),
    [
        ("pwsh", "echo \"a @@\" 'it''s $5 @@'", 'echo "a ${env:X}" "it\'s `$5 ${env:X}"'),
        ("pwsh", "cmake @@ -DA=@@", "cmake @(-split $env:X -ne '') \"-DA=${env:X}\""),
        ("cmd", "echo @@", "setlocal EnableDelayedExpansion\necho !X!"),
    ],
)
def test_windows_shells(shell, script, expected):
    assert rewritten(script, shell) == expected
