"""How far a step's script gets after a failed test, and going on past one."""

import shlex
import sys

import pytest

from rigci.workers.steps.suites.syntax import UnreadableError, parse
from tests.programs import need

PYTHON = shlex.quote(sys.executable)


def program(name, passes):
    result = f"{'ok' if passes else 'not ok'} 1 - {name}"
    return f"#!/bin/sh\necho {name} >> $RAN; printf '1..1\\n{result}\\n'; exit {int(not passes)}\n"


FILES = {
    "bad_test": program("bad", passes=False),
    "ill_test": program("ill", passes=False),
    "good_test": program("good", passes=True),
    "bin/a": program("a", passes=False),
    "bin/b": program("b", passes=True),
    "silent_test": "#!/bin/sh\necho silent >> $RAN; exit 1",
    "publish": "#!/bin/sh\necho publish >> $RAN",
    "build": "#!/bin/sh\necho build >> $RAN",
    "two.sh": "#!/bin/sh\nset -e\n./bad_test\n./good_test",
    "last.sh": "#!/bin/sh\nset -e\n./build\n./bad_test\necho done",
    "all.sh": "#!/bin/sh\n./bad_test\n./good_test",
    "either.sh": "#!/bin/sh -e\nif [ -e bin ]; then ./bad_test; else ./build; fi",
    "Makefile": "one: ready\n\t@./bad_test\nready:\n\t./build\nboth: one\n\t./good_test\n"
    "check: one\n\t./build --verify\n",
}


@pytest.fixture
def run(rig):
    rig.write(FILES)
    ran = rig.workspace / "ran"

    def run(command, **options):
        ran.write_text("")
        result = rig.run("test", command=command, env={"RAN": str(ran)}, **options)
        result.programs = " ".join(ran.read_text().split())
        return result

    return run


# The command; then its reach and the programs that ran, as it is and when it keeps going.
CASES = [
    ("./bad_test", "unknown bad", "unknown bad"),
    ("./build && ./good_test\n./bad_test\necho fine", "unknown build good bad", None),
    ("./bad_test\n./good_test", "stopped bad", "unknown bad good"),
    ("./bad_test && ./good_test", "stopped bad", "unknown bad good"),
    ("./bad_test && ./good_test\necho done", "stopped bad", None),
    ("(cd . && ./bad_test) && (cd . && ./good_test)", "stopped bad", "unknown bad good"),
    ("./bad_test\n./good_test\n./publish", "stopped bad", "stopped bad good"),
    ("./bad_test\ncp build b\n./good_test", "stopped bad", None),
    ("for t in bin/*; do echo $t; ./$t; done", "stopped a", "unknown a b"),
    ("for t in b a; do\n  bin/$t || exit 1 # last\n  echo ok\ndone", "unknown b a", None),
    ("for t in a b; do bin/$t || exit 1; done", "stopped a", "unknown a b"),
    ("ls bin | while read -r t; do bin/$t; done", "stopped a", "unknown a b"),
    ("for t in bin/a publish; do ./$t; done", "stopped a", None),
    ("r=0; for t in a b; do bin/$t || r=$?; done; exit $r", "unknown a b", None),
    ("for t in a b; do bin/$t || break; done", "doubtful a", None),
    ("if ! ./bad_test; then exit 1; fi; ./good_test", "doubtful bad", None),
    ("if ./bad_test; then ./good_test; fi", "stopped bad", None),
    ('if [ -n "${X-}" ]; then ./good_test; else ./bad_test; fi', "unknown bad", None),
    ("set +e; ./bad_test; r=$?; ./good_test; exit $r", "unknown bad good", None),
    ("while true; do ./bad_test; done", "doubtful bad", None),
    ("f() { ./bad_test; ./publish; }; f; ./good_test", "stopped bad", None),
    ("./bad_test; until [ -e never ]; do sleep 1; done", "stopped bad", None),
    ("./two.sh", "doubtful bad", None),
    ("sh -ec './bad_test; ./good_test'", "doubtful bad", None),
    ("sh last.sh", "unknown build bad", None),
    ("./all.sh", "unknown bad good", None),
    ("make -s one", "unknown build bad", None),
    ("make -s both", "doubtful build bad", None),
    ("make -s check", "stopped build bad", None),
    ("sh -c './bad_test && ./build'", "stopped bad", None),
    ("./either.sh", "doubtful bad", None),
]


@pytest.mark.parametrize("shell", ["bash", "sh"])
@pytest.mark.parametrize(("command", "plain", "going"), CASES)
def test_reach(run, shell, command, plain, going):
    for keep_going, expected in ((False, plain), (True, going or plain)):
        ran = run(command, shell=shell, keep_going=keep_going)
        assert (f"{ran.end.reach} {ran.programs}", ran.end.reason) == (expected, "tests-failed")
        assert bool(ran.end.unreached) == (ran.end.reach == "stopped")


def test_a_loop_on_a_device(rig, run, device):
    for name in ("bad_test", "good_test"):
        rig.deploy(device, rig.workspace / name)
    command = "RAN=/dev/null; export RAN; for t in *_test; do ./$t; done"
    end = run(command, lease=device).end
    assert (end.reach, end.unreached) == ("stopped", "the rest of the loop over `./$t`")
    ran = run(command, lease=device, keep_going=True)
    assert (ran.end.reach, ran.statuses) == ("unknown", {"bad": ["failed"], "good": ["passed"]})


def test_nothing_goes_on_after_a_failed_build(run):
    ran = run("./build missing && false\n./good_test", keep_going=True)
    assert (ran.programs, ran.end.reach, ran.end.exit_code) == ("build", None, 1)


def test_one_commands_failed_test_does_not_answer_for_anothers_exit(run):
    assert run("./bad_test; ./ill_test", keep_going=True).end.reason == "tests-failed"
    end = run("./bad_test; ./silent_test", keep_going=True).end
    assert (end.reason, "`./silent_test` (exit code 1)" in end.message) == ("step-failed", True)
    assert run("./silent_test; ./bad_test || true", keep_going=True).end.reason == "step-failed"


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_a_script_behaves_as_it_does_without_gates(rig, run, shell):
    command = """
        set -u; trap 'echo "left with $?" >&2' EXIT
        ./good_test | tee out; ./silent_test || ./build "$?" "$(echo "a )")"
        set +e; ./silent_test; sh -c 'echo was $0' $?; set -e
        sh -c 'echo $$ > pid' & wait $!; [ $! = "$(cat pid)" ]; set -x
        sh <<-'END' && case a in (a|b) ./build ;; esac
        echo "it's $0"
\tEND
        ./bad_test
        ./publish
    """
    gated = run(command, shell=shell)
    plain = rig.run("run", command=command, shell=shell, env={"RAN": "/dev/null"})
    assert gated.log.splitlines() == [n for n in plain.log.splitlines() if n[:6] != "+ echo"]
    assert "left with 1" in gated.log
    assert ("rigci_" in gated.log, gated.end.unreached) == (False, "`./publish`")


def test_a_retry_of_the_whole_script_that_gets_to_its_end_counts(run):
    command = (
        "./good_test\nif rm build; then ./bad_test; else echo 1..1; echo ok 1 - bad; fi; bin/b"
    )
    ran = run(command, retries=1)
    assert (ran.end.status, ran.end.reach, ran.statuses["b"]) == ("passed", "end", ["passed"])


UNITTEST = """
    import unittest
    class T(unittest.TestCase):
        def test_a(self): self.fail()
        def test_b(self): pass
"""


@pytest.mark.parametrize(
    ("command", "reach"),
    [
        (f"{PYTHON} -m unittest -vf", "doubtful"),
        (f"{PYTHON} -m pytest -vx -- test_x.py", "stopped"),
    ],
    ids=["unittest", "pytest"],
)
def test_a_runners_fail_fast(rig, command, reach):
    rig.write({"test_x.py": UNITTEST, "pytest.ini": ""})
    options = {"command": command, "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
    assert rig.run("test", **options).end.reach == reach
    ran = rig.run("test", keep_going=True, **options)
    assert (ran.end.reach, ran.end.reason, len(ran.tries)) == ("end", "tests-failed", 2)


def test_ctest_goes_past_its_first_failure_and_says_how_each_test_ended(rig):
    tests = {
        "exits": "exit 1",
        "speaks": "echo loading; exit 1",
        "dies": "echo loading; kill -11 $$",
    }
    lines = (f'add_test({name} sh -c "{line}")' for name, line in tests.items())
    rig.write({"CTestTestfile.cmake": "\n".join(lines)})
    command = f"{need('ctest')} --stop-on-failure --output-junit r.xml"
    assert rig.run("test", command=command, report=("r.xml",)).end.reach == "doubtful"
    ran = rig.run("test", command=command, report=("r.xml",), keep_going=True)
    assert ran.end.reach == "end"
    messages = [one.case.message for one in ran.tries]
    assert messages == ["exited with an error status", "loading", "killed by SIGSEGV\nloading"]


@pytest.mark.parametrize(
    ("command", "before", "becomes", "after"),
    [
        ("cargo test -- --nocapture", "doubtful", "test --no-fail-fast -- --nocapture", "unknown"),
        ("go test -failfast ./...", "doubtful", "test ./...", "unknown"),
        ("bazel test --notest_keep_going //a", "doubtful", "test //a --keep_going", "unknown"),
        ("./ops --gtest_fail_fast -v", "doubtful", "-v", "unknown"),
        ("GTEST_FAIL_FAST=1 ./ops -v", "doubtful", "-v", "doubtful"),
        ("./ops --fail-fast", "doubtful", "--fail-fast", "doubtful"),
    ],
)
def test_other_runners_flags(rig, command, before, becomes, after):
    stand_in = "#!/bin/sh\necho \"got $*\"; printf '1..1\\nnot ok 1\\n'; exit 1"
    rig.write(dict.fromkeys(("cargo", "go", "bazel", "ops"), stand_in))
    command = f'PATH="$PWD:$PATH"; {command}'
    assert rig.run("test", command=command).end.reach == before
    ran = rig.run("test", command=command, keep_going=True)
    assert (ran.end.reach, f"got {becomes}" in ran.log) == (after, True)


@pytest.mark.parametrize(
    "script",
    [
        *("a 'b", "a <<END\nb", "if a; then b", "ls !(a)", "a $(case b in c) d;; esac)", "(" * 99),
        *("a; time", "time -p\na", "time ! a"),
    ],
)
def test_what_the_parser_is_unsure_of_is_refused(script):
    with pytest.raises(UnreadableError):
        parse(script)
