import ast
import os
import shlex
import sys

import pytest

from rigci.workers.steps.pytest import PLUGIN

# Name another Python here to run these tests against an older pytest.
PYTHON = shlex.quote(os.environ.get("RIGCI_TEST_PYTHON", sys.executable))
PYTEST = f"{PYTHON} -m pytest"
XDIST = f"{PYTEST} -p xdist.plugin -n 2"
FLAKY = """
    import os
    def test_before(): pass
    def test_flaky():
        seen = os.path.exists("seen")
        open("seen", "w").close()
        assert seen
    def test_after(): pass
"""


@pytest.fixture
def run(rig):
    def run(files, command=PYTEST, env=(), **options):
        rig.write({"pytest.ini": "[pytest]", **files})
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **dict(env)}
        return rig.run("pytest", command=command, env=env, **options)

    return run


def short(ran):
    return {test.rpartition("::")[2]: statuses for test, statuses in ran.statuses.items()}


def test_every_outcome(run):
    source = """
        import pytest, unittest
        @pytest.fixture
        def no_setup(): raise OSError("no model")
        @pytest.fixture
        def no_teardown():
            yield
            raise OSError("busy")
        def test_sum(): assert 1 + 1 == 3
        def test_setup(no_setup): pass
        def test_teardown(no_teardown): pass
        def test_skip(): pytest.skip("no DSP")
        @pytest.mark.xfail
        def test_xfail(): assert False
        @pytest.mark.xfail(strict=True)
        def test_strict(): pass
        @pytest.mark.parametrize("text", ["a b'c"])
        def test_text(text): pass
        class Old(unittest.TestCase):
            def test_subtests(self):
                for n in (1, 2, 3):
                    with self.subTest(n=n):
                        self.assertNotEqual(n, 2)
            def test_no_subtest_runs(self):
                for n in (1, 2):
                    with self.subTest(n=n):
                        self.skipTest("no DSP")
    """
    files = {
        "test_a.py": source,
        "test_broken.py": "import no_such_module",
        "test_optional.py": "import pytest; pytest.importorskip('no_such_module')",
    }
    ran = run(files)
    assert short(ran) == {
        "test_broken.py": ["failed"],
        "test_optional.py": ["skipped"],
        "test_sum": ["failed"],
        "test_setup": ["failed"],
        "test_teardown": ["failed"],
        "test_skip": ["skipped"],
        "test_xfail": ["skipped"],
        "test_strict": ["failed"],
        "test_text[a b'c]": ["passed"],
        "test_subtests": ["failed"],
        "test_no_subtest_runs": ["skipped"],
    }
    assert (ran.end.reason, ran.end.executed) == ("tests-failed", {"": 7})
    case = ran.first("test_a.py::test_sum").case
    assert case.message.startswith("assert (1 + 1) == 3")
    assert (case.file, case.line, case.group) == ("test_a.py", 8, "test_a.py")
    assert ran.first("test_broken.py").case.message.startswith("ModuleNotFoundError")
    assert ran.first("test_a.py::test_setup").case.message.startswith("error in setup: OSError")


def test_a_retry_runs_only_what_failed(run):
    ran = run({"test_a.py": FLAKY}, retries=2)
    assert ran.end.status == "passed"
    assert list(ran.statuses.values()) == [["passed"], ["failed", "passed"], ["passed"]]
    assert ran.alone("test_a.py::test_flaky") == [False, True]


def test_a_retry_that_omits_the_test_cancels_nothing(run):
    source = """
        import os
        if not os.path.exists("seen"):
            def test_vanishes():
                open("seen", "w").close()
                assert False
    """
    ran = run({"test_a.py": source}, retries=1)
    assert (ran.end.reason, short(ran)) == ("tests-failed", {"test_vanishes": ["failed"]})


@pytest.mark.parametrize("command", [PYTEST, XDIST], ids=["plain", "xdist"])
def test_the_rest_run_after_a_segfault_an_exit_and_a_hang_in_c(run, command):
    source = """
        import ctypes, os
        def test_segfault():
            os.write(2, b"loading graph")
            ctypes.string_at(0)
        def test_exit(): os._exit(0)
        def test_hang():
            print("waiting for the DSP", flush=True)
            ctypes.PyDLL(None).sleep(1000)
        def test_last(): pass
    """
    ran = run({"test_a.py": source}, command, test_timeout=3)
    assert ran.end.reason == "tests-failed"
    assert short(ran) == {
        "test_segfault": ["failed"],
        "test_exit": ["failed"],
        "test_hang": ["failed"],
        "test_last": ["passed"],
    }
    crash = ran.first("test_a.py::test_segfault").case.message
    assert "SIGSEGV" in crash
    assert "loading graph" in crash
    hang = ran.first("test_a.py::test_hang").case.message
    assert hang.startswith("timed out after 3 s")
    assert "waiting for the DSP" in hang
    assert "line 8 in test_hang" in hang


def test_stopping_at_the_first_failure_never_hides_the_rest(run):
    files = {"test_a.py": FLAKY, "test_b.py": "def test_bad(): 1 / 0\ndef test_never(): pass"}
    ran = run(files, f"{PYTEST} -x", retries=1)
    assert short(ran)["test_after"] == ["passed"]
    assert short(ran)["test_bad"] == ["failed", "failed"]
    assert ran.end.reason == "incomplete"
    assert "did not run after the first failure: test_b.py::test_never" in ran.end.message


@pytest.mark.parametrize(
    ("conftest", "suffix", "reason"),
    [
        ("import atexit, os; atexit.register(os.abort)", "", "step-failed"),
        ("def pytest_sessionfinish(session): session.exitstatus = 3", " || true", "step-failed"),
        ("import os\ndef pytest_collection(): os.abort()", "", "incomplete"),
        ("import no_such_module", "", "step-failed"),
        ("", " --collect-only", "incomplete"),
        ("", " || true", "tests-failed"),
    ],
)
def test_only_named_failures_make_tests_failed(run, conftest, suffix, reason):
    ran = run({"conftest.py": conftest, "test_a.py": "def test_a(): 1 / 0"}, PYTEST + suffix)
    assert ran.end.reason == reason


def test_a_failing_exit_beside_passing_tests_fails(run):
    ran = run({"test_a.py": "def test_a(): pass"}, f"{PYTEST}; exit 1")
    assert (ran.end.reason, short(ran)) == ("step-failed", {"test_a": ["passed"]})


def test_a_command_that_starts_no_pytest_is_incomplete(run):
    ran = run({}, "echo 3 passed")
    assert ran.end.reason == "incomplete"
    assert "no pytest ran" in ran.end.message


def test_no_tests_is_left_to_the_server(run):
    assert run({}).end.executed == {"": 0}
    ran = run({}, allow_empty=True)
    assert (ran.end.status, ran.end.executed) == ("passed", {})


def test_a_second_pytest_that_a_flake_kept_from_running_is_missed(run):
    files = {"test_a.py": FLAKY, "test_b.py": "def test_b(): pass"}
    ran = run(files, f"{PYTEST} test_a.py && {PYTEST} test_b.py", retries=1)
    assert ran.end.reason == "incomplete"


def test_the_job_sees_its_own_python_and_a_nested_pytest_is_left_alone(run):
    source = """
        import os, subprocess, sys
        import mine
        def test_outer():
            assert os.environ["PYTHONPATH"] == "src"
            assert "PYTEST_PLUGINS" not in os.environ
            [ours] = [path for path in sys.path if path.endswith("plugin")]
            assert set(os.listdir(ours)) <= {"rigci_pytest_plugin.py", "__pycache__"}
            assert subprocess.call([sys.executable, "-m", "pytest", "inner.py"]) == 1
    """
    files = {"test_a.py": source, "src/mine.py": "", "inner.py": "def test_inner(): 1 / 0"}
    ran = run(files, f"PYTHONPATH=src {PYTEST}")
    assert (ran.end.status, short(ran)) == ("passed", {"test_outer": ["passed"]}), ran.log


def test_selection_is_exact_and_ignores_other_files_errors(run):
    files = {"test_a.py": FLAKY, "test_broken.py": "syntax error"}
    ran = run(files, tests=("test_a.py::test_after", "test_a.py::test_before"), repeat=2)
    assert [t.case.id for t in ran.tries] == ["test_a.py::test_before", "test_a.py::test_after"] * 2
    assert ran.end.status == "passed"
    ran = run(files, tests=("test_a.py::test",))
    assert (ran.end.status, ran.end.executed) == ("passed", {})
    ran = run(files, tests=("test_broken.py::test_x",))
    assert (ran.end.reason, ran.statuses) == ("tests-failed", {"test_broken.py": ["failed"]})


def test_selected_tests_share_one_process_even_under_xdist(run):
    source = "seen = []\ndef test_a(): seen.append(1)\ndef test_b(): assert not seen"
    ran = run({"test_a.py": source}, XDIST, tests=("test_a.py::test_a", "test_a.py::test_b"))
    assert short(ran) == {"test_a": ["passed"], "test_b": ["failed"]}


def test_shards_under_xdist_run_each_test_once(run):
    source = """
        import pytest
        @pytest.mark.xdist_group("dsp")
        @pytest.mark.parametrize("n", range(4))
        def test_n(n): pass
    """
    files = {"test_a.py": source, "test_broken.py": "syntax error"}
    durations = {"test_a.py::test_n[2]": 99, "test_a.py::test_n[0]": 1, "test_broken.py": 1}
    command = f"{XDIST} --dist loadgroup"
    one, two = (run(files, command, shard=n, shards=2, durations=durations) for n in (1, 2))
    assert (one.end.status, short(one)) == ("passed", {"test_n[2]": ["passed"]})
    assert list(short(two)) == ["test_broken.py", "test_n[0]", "test_n[1]", "test_n[3]"]
    assert (two.end.reason, len(two.tries)) == ("tests-failed", 4)


def test_the_plugin_is_python_3_8_and_imports_nothing_of_rigci():
    tree = ast.parse(PLUGIN.read_text(), feature_version=(3, 8))
    modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    modules |= {node.names[0].name for node in ast.walk(tree) if isinstance(node, ast.Import)}
    others = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    assert others == {"pytest", "_pytest"}


def test_stopping_at_a_flake_under_xdist_still_runs_everything(run):
    ran = run({"test_a.py": FLAKY}, f"{PYTEST} -p xdist.plugin -n 1 -x", retries=1)
    assert ran.end.status == "passed"
    assert list(ran.statuses.values()) == [["passed"], ["failed", "passed"], ["passed"]]


OLD_FAILURE = {
    "test_a.py": "def test_old(): 1 / 0\ndef test_ok(): pass",
    "test_b.py": "def test_b(): 1 / 0",
}


def test_a_failure_cuts_the_step_short_unless_it_keeps_going(run):
    command = f"{PYTEST} -x test_a.py\n{PYTEST} test_b.py"
    end = run(OLD_FAILURE, command).end
    assert (end.reach, end.unreached) == ("stopped", "test_a.py::test_ok")
    ran = run(OLD_FAILURE, command, keep_going=True)
    assert (ran.end.reach, ran.end.reason) == ("end", "tests-failed")
    assert short(ran) == {"test_old": ["failed"], "test_ok": ["passed"], "test_b": ["failed"]}
    assert ran.alone("test_a.py::test_ok") == [False]


def test_a_list_runs_no_test(run):
    ran = run(OLD_FAILURE, list_only=True)
    assert short(ran) == {name: ["skipped"] for name in ("test_old", "test_ok", "test_b")}
    assert (ran.end.status, ran.end.executed, ran.end.reach) == ("passed", {}, None)


def test_an_edited_test_is_repeated_and_the_reports_stay_whole(rig, run, monkeypatch):
    monkeypatch.setattr("rigci.workers.steps.suites.ledger._LEAST_SECONDS", 600)
    source = "import os\ndef test_new(): os.mkdir('once')\ndef test_other(): pass"
    ran = run({"test_a.py": source}, f"{PYTEST} --junitxml=r.xml", edited=("def", "test_new"))
    assert short(ran) == {"test_new": ["passed", "failed"], "test_other": ["passed"]}
    assert (ran.end.status, ran.end.reach, "FileExistsError" in ran.log) == ("passed", None, True)
    assert 'failures="0" skipped="0" tests="2"' in (rig.workspace / "r.xml").read_text()


def test_ids_and_messages_do_not_depend_on_the_workspace(run):
    source = (
        "import pytest\n@pytest.mark.parametrize('f', [__file__, 2])\ndef test_f(f): open(f + '!')"
    )
    test = "test_a.py::test_f[<workspace>/test_a.py]"
    ran = run({"test_a.py": source}, tests=(test,))
    assert list(ran.statuses) == [test]
    assert "No such file or directory: './test_a.py!'" in ran.first(test).case.message
