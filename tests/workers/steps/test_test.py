import shlex
import sys

import pytest

from rigci.orchestrator.triage.rules.holders import stands_for_tests
from rigci.workers.devices.device import DeviceLostError
from tests.googletest import build

PYTHON = shlex.quote(sys.executable)
PASS = '<testcase classname="S" name="good"/>'
FAIL = '<testcase classname="S" name="bad"><failure message="no"/></testcase>'
MENDED = '<testcase classname="S" name="bad"/>'
SKIP = '<testcase classname="S" name="bad"><skipped/></testcase>'
FLAKY = """
    import os, unittest
    class T(unittest.TestCase):
        def test_a(self): pass
        def test_flaky(self):
            seen = os.path.exists("seen")
            open("seen", "w").close()
            self.assertTrue(seen)
"""


def xml(*cases, header=""):
    return f"<testsuite name='s' {header}>{''.join(cases)}</testsuite>"


def writes(*cases, to="r.xml", **options):
    return f"echo {shlex.quote(xml(*cases, **options))} > {to}"


def tries(first, later):
    return f"if [ -e tried ]; then {later}; else touch tried; {first}; fi"


@pytest.fixture
def run(rig):
    return lambda command, report=("r.xml",), **options: rig.run(
        "test", command=command, report=report, **options
    )


@pytest.mark.parametrize(
    ("command", "reason", "cause", "kept"),
    [
        (writes(PASS), None, "", 1),
        (f"{writes(PASS, FAIL)}; exit 8", "tests-failed", "S.bad", 2),
        (writes(PASS, FAIL), "tests-failed", "S.bad", 2),
        (f"{writes(PASS)}; exit 1", "step-failed", "exit code 1", 1),
        (f"{writes(FAIL)}; kill -SEGV $$", "step-failed", "SIGSEGV", 1),
        (f"{writes(FAIL)}; exit 139", "step-failed", "139", 1),
        (f"{writes(FAIL)}; echo 'ERROR: LeakSanitizer: x'; exit 1", "step-failed", "Leak", 1),
        ("true", "incomplete", "r.xml", 0),
        ("touch r.xml", "incomplete", "r.xml", 0),
        ("echo hello > r.xml", "incomplete", "r.xml", 0),
        (f"echo '<testsuite>{PASS}<testc' > r.xml", "incomplete", "r.xml", 1),
    ],
)
def test_exit_completeness_and_cases_decide_together(run, command, reason, cause, kept):
    ran = run(command)
    assert (ran.end.reason, len(ran.tries)) == (reason, kept)
    assert cause in ran.end.message


def test_failures_that_only_a_header_counts_are_not_tests_failed(run):
    ran = run(writes(FAIL, header="tests='1' failures='1' errors='2'"))
    assert ran.end.reason in ("incomplete", "step-failed")


def test_a_report_from_before_the_step_is_stale(rig, run):
    rig.write({"r.xml": xml(PASS)})
    ran = run(writes(PASS, to="new.xml"), report=("*.xml",))
    assert (ran.end.reason, len(ran.tries)) == ("incomplete", 1)
    assert "r.xml is stale" in ran.end.message
    assert run(writes(PASS)).end.status == "passed"


def test_a_report_from_the_previous_try_is_stale(run):
    ran = run(tries(writes(FAIL), "true"), retries=3)
    assert (ran.end.reason, ran.statuses) == ("incomplete", {"S.bad": ["failed"]})


def test_a_retry_need_not_write_every_report_again(run):
    first = f"{writes(PASS, to='a.xml')}; {writes(FAIL)}"
    ran = run(tries(first, writes(MENDED)), report=("a.xml", "r.xml"), retries=1)
    assert ran.end.status == "passed"


def test_every_report_glob_must_match(run):
    assert run(writes(PASS), report=("r.xml", "other/*.xml")).end.reason == "incomplete"


@pytest.mark.parametrize("cases", [(FAIL, MENDED), (MENDED, FAIL)])
def test_a_pass_under_the_same_id_cancels_no_failure(run, cases):
    assert run(writes(*cases)).end.reason == "tests-failed"


@pytest.mark.parametrize(
    ("first", "retry"), [((FAIL,), (SKIP,)), ((FAIL,), (PASS,)), ((FAIL, MENDED), (MENDED,))]
)
def test_a_retry_that_skips_or_omits_the_test_cancels_nothing(run, first, retry):
    assert run(tries(writes(*first), writes(*retry)), retries=1).end.reason == "tests-failed"


@pytest.mark.parametrize("verbose", ["", "-v"])
@pytest.mark.parametrize("obeys", [True, False])
def test_unittest_retries_are_alone_only_if_rigci_tests_was_used(rig, run, verbose, obeys):
    rig.write({"test_x.py": FLAKY})
    chosen = '$(cat "${RIGCI_TESTS:-/dev/null}")' if obeys else ""
    ran = run(f"{PYTHON} -m unittest {verbose} {chosen}", report=(), retries=2)
    assert ran.statuses["test_x.T.test_flaky"] == ["failed", "passed"]
    assert ran.alone("test_x.T.test_flaky") == [False, obeys]
    assert (ran.end.status, ran.end.executed[""]) == ("passed", 2)
    assert ran.end.unnamed_passed == (0 if verbose else 1)


@pytest.mark.parametrize(
    ("source", "id"),
    [
        ("import absent", "unittest.loader._FailedTest.test_y"),
        (f"{FLAKY}\n    def setUpModule(): raise OSError", "test_y.setUpModule"),
    ],
    ids=["import", "fixture"],
)
def test_a_retry_is_not_asked_for_an_id_that_unittest_cannot_run(rig, run, source, id):
    rig.write({"test_y.py": source})
    command = f'cat "${{RIGCI_TESTS:-/dev/null}}" > asked; {PYTHON} -m unittest -v $(cat asked)'
    ran = run(command, report=(), retries=1)
    assert (ran.end.reason, ran.statuses) == ("tests-failed", {id: ["failed", "failed"]})
    assert (rig.workspace / "asked").read_text() == ""


def test_a_quiet_retry_that_skips_cancels_nothing(rig, run):
    rig.write(
        {"test_x.py": FLAKY.replace("self.assertTrue(seen)", "assert seen; self.skipTest('')")}
    )
    assert run(f"{PYTHON} -m unittest", report=(), retries=1).end.reason == "tests-failed"


def test_a_crash_in_the_output_is_incomplete(rig, run):
    build("TEST(A, Passes) {} TEST(A, Aborts) { abort(); }", rig.workspace / "t")
    ran = run("./t || true", report=(), retries=2)
    assert (ran.end.reason, ran.statuses["A.Passes"]) == ("incomplete", ["passed"])


def test_output_with_no_results_is_incomplete(run):
    end = run("echo all good", report=()).end
    assert (end.reason, "name them in `report`" in end.message) == ("incomplete", True)


def test_format_overrides_detection(run):
    command = "printf '1..1\\nok 1 - fine\\n'"
    assert run(command, report=(), format="tap").end.status == "passed"
    assert run(command, report=(), format="gtest").end.reason == "incomplete"


def test_skipped_tests_did_not_execute(run):
    assert run(writes(SKIP)).end.executed[""] == 0
    ran = run(f"{writes()}; exit 5", allow_empty=True)
    assert (ran.end.status, ran.end.executed) == ("passed", {})


def test_a_selection_is_passed_on_and_repeated(run):
    ran = run(f'cat "$RIGCI_TESTS"; {writes(PASS)}', tests=("S.good", "a 'b'"), repeat=2)
    assert "S.good\na 'b'\n" in ran.log
    assert (ran.statuses, ran.alone("S.good")) == ({"S.good": ["passed"] * 2}, [False] * 2)
    ran = run(writes(), tests=("S.other",))
    assert (ran.end.status, ran.end.executed) == ("passed", {})


def test_a_stopped_step_keeps_its_results(run):
    ran = run("printf '1..2\\nok 1 - fine\\n'; touch enough; sleep 600", report=())
    assert (ran.end.reason, list(ran.statuses.values())) == ("incomplete", [["passed"]])


def test_reports_on_a_device(run, device):
    retry = f'grep -x S.bad "$RIGCI_TESTS"; {writes(MENDED)}'
    ran = run(tries(writes(PASS, FAIL), retry), retries=1, lease=device)
    assert (ran.end.status, ran.statuses["S.bad"]) == ("passed", ["failed", "passed"])
    assert "r.xml is stale" in run("true", lease=device).end.message


def test_a_stopped_step_still_reads_the_reports_on_its_device(rig, run):
    with rig.virtual_device() as device:
        ran = run(f"{writes(PASS)}; touch {rig.workspace}/enough; sleep 600", lease=device)
    assert ran.statuses == {"S.good": ["passed"]}


def test_a_lost_device_keeps_the_results_printed_so_far(rig, run):
    command = "printf '1..2\\nok 1 - fine\\n'; rm -r \"$RIGCI_VIRTUAL_ROOT\"; sleep 600"
    with rig.virtual_device() as device, pytest.raises(DeviceLostError):
        run(command, report=(), lease=device)
    assert [one.case.status for one in rig.bench.tries] == ["passed"]


def test_a_crash_that_leaves_no_report_does_not_hide_behind_a_named_failure(rig, run):
    build("TEST(A, Passes) {} TEST(A, Aborts) { abort(); }", rig.workspace / "t")
    ran = run(f"{writes(FAIL)}; ./t --gtest_output=xml:t.xml || exit 1", report=("*.xml",))
    assert ran.end.reason == "incomplete"
    statuses = {one.case.id: one.case.status for one in ran.tries}
    assert statuses == {"S.bad": "failed", "A.Passes": "passed", "A.Aborts": "failed"}


def test_a_bazel_timeout_over_passing_xml_does_not_hide_behind_a_named_failure(run):
    command = f"""
        mkdir -p bazel-testlogs/ops/{{a,b}}
        {writes(FAIL, to="bazel-testlogs/ops/a/test.xml")}
        {writes(PASS, to="bazel-testlogs/ops/b/test.xml")}
        echo '//ops:a      FAILED in 0.1s'
        echo '//ops:b      TIMEOUT in 60.0s'
        echo 'Executed 2 out of 2 tests: 2 fail locally.'
        exit 3
    """
    ran = run(command, report=("bazel-testlogs/**/test.xml",))
    assert ran.end.message == "2 tests failed: //ops:a::S.bad, //ops:b"
    assert stands_for_tests(ran.first("//ops:b").case)


def test_a_pytest_that_exits_early_with_status_0_is_incomplete_beside_a_clean_report(run):
    source = (
        "import pytest\n"
        "@pytest.fixture\n"
        "def phone(): pytest.exit('no phone', 0)\n"
        "def test_a(): pass\n"
        "def test_b(phone): pass\n"
    )
    ran = run(f"echo {shlex.quote(source)} > m.py; {PYTHON} -m pytest m.py --junitxml=r.xml")
    assert ran.end.reason == "incomplete"
    assert "no phone" in ran.end.message


def test_a_retry_asks_for_a_twin_by_name_and_knows_it_when_it_runs_alone(run):
    first = f"{writes(FAIL, to='cpu.xml')}; {writes(FAIL, to='dsp.xml')}"
    retry = f"""test "$(cat "$RIGCI_TESTS")" = S.bad && {writes(MENDED, to="dsp.xml")}"""
    ran = run(tries(first, retry), report=("*.xml",), retries=1)
    assert ran.statuses == {
        "S.bad [twin: cpu.xml]": ["failed"],
        "S.bad [twin: dsp.xml]": ["failed", "passed"],
    }


def test_a_retry_asks_for_the_test_that_holds_a_subtest(run):
    first = r"printf '1..1\n    not ok 1 x\nnot ok 1 a\n'"
    retry = r'''printf '1..1\n    ok 1 x\nok 1 %s\n' "$(cat "$RIGCI_TESTS")"'''
    ran = run(tries(first, retry), report=(), retries=1)
    assert ran.statuses == {"a": ["failed", "passed"], "a [subtest: x]": ["failed", "passed"]}


def test_repeats_end_when_their_time_is_spent_but_not_before_the_second(run):
    assert run(writes(PASS), repeat=9, seconds=0).statuses == {"S.good": ["passed"] * 2}
    assert run(writes(PASS), repeat=4, seconds=600).statuses == {"S.good": ["passed"] * 4}


def test_a_test_step_says_that_it_cannot_list(run):
    ran = run(writes(PASS), list_only=True)
    assert (ran.statuses, "cannot list" in ran.end.message) == ({"S.good": ["passed"]}, True)


def test_edited_tests_are_repeated_only_by_a_command_that_does_nothing_else(rig, run, monkeypatch):
    monkeypatch.setattr("rigci.workers.steps.suites.ledger._LEAST_SECONDS", 600)
    script = "echo 'ms 1' >> $RIGCI_METRICS; printf '1..2\\nok 1 - adds up\\nok 2 - adds\\n'"
    rig.write({"t.sh": script, "publish": "true"})
    ran = run("sh t.sh", report=(), edited=("adds",))
    assert (ran.statuses, ran.log.count("1..2")) == (
        {"adds up": ["passed"], "adds": ["passed"] * 21},
        1,
    )
    assert (rig.bench.scratch / "metrics").read_text() == "ms 1\n"
    assert len(run("sh t.sh; ./publish", report=(), edited=("adds",)).tries) == 2


def test_a_repeat_that_would_exceed_its_time_does_not_begin(rig, run, monkeypatch):
    monkeypatch.setattr("rigci.workers.steps.suites.ledger._LEAST_SECONDS", 0)
    rig.write({"t.sh": "echo >> runs; printf '1..1\\nok 1 - adds\\n'"})
    run("sh t.sh", report=(), edited=("adds",))
    assert (rig.workspace / "runs").read_text() == "\n"


def test_a_lone_failure_without_words_carries_the_exit_status(run):
    ran = run("printf '1..1\\nnot ok 1 - adds\\n'; exit 3", report=())
    assert (ran.first("adds").case.message, ran.end.reach) == ("exit code 3", "end")
