"""What did not run blocks: the rest of a step, and tests that a change loses unseen."""

import pytest

from rigci.flows.wire.outcome import Reach
from rigci.orchestrator.triage.rules.untested import Diff, holds_tests
from tests.orchestrator.project import FAIL_FAST, HOST, SKIP, fails, passes, verdicts


def skips(turn):
    return SKIP


@pytest.mark.parametrize("stored", [True, False])
def test_an_old_failure_that_ends_its_step_leaves_the_change_untested(project, stored):
    project.commit({"old": passes, "later": passes}, FAIL_FAST)
    if stored:
        project.run()
    project.commit({"old": fails(), "later": passes})
    project.change({"old": fails(), "later": fails()})
    report = project.check()
    (job,) = report.jobs
    assert (verdicts(report), job.blocking) == ({"old": "broken-trunk"}, True)
    assert job.untested == ("later",)
    assert "kept 1 test that ran on" in job.message


def test_an_old_failure_at_the_end_of_such_a_step_is_excused(project):
    project.commit({"first": passes, "old": passes}, FAIL_FAST)
    project.commit({"first": passes, "old": fails()})
    project.change({"first": passes, "old": fails()})
    report = project.check()
    assert (verdicts(report), report.blocking) == ({"old": "broken-trunk"}, False)


@pytest.mark.parametrize(
    ("reach", "words"),
    [(Reach.STOPPED, "from running: ./second"), (Reach.DOUBTFUL, "may have stopped at it")],
)
def test_a_step_that_is_known_to_stop_blocks_without_any_earlier_list(project, reach, words):
    steps = {"tests": {"reason": "tests-failed", "reach": reach, "unreached": "./second"}}
    project.commit({"old": fails()}, FAIL_FAST, steps)
    project.change({"old": fails()}, steps=steps)
    (job,) = project.check().jobs
    assert (job.failures[0].verdict, job.blocking, job.waivable) == ("broken-trunk", True, True)
    assert words in job.message


@pytest.mark.parametrize("flow", [HOST, FAIL_FAST], ids=["managed", "command"])
@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize("after", [{}, {"test_npu": skips}], ids=["gone", "skipped"])
def test_a_test_that_vanishes_unseen_blocks(project, flow, stored, after):
    project.commit({"test_cpu": passes, "test_npu": passes}, flow)
    if stored:
        project.run()
    project.change({"test_cpu": passes} | after)
    (job,) = project.check().jobs
    assert (job.status, job.reason, job.blocking) == ("failed", "tests-lost", True)
    assert job.untested == ("test_npu",)


def test_a_test_that_the_diff_names_may_go(project):
    project.commit({"test_cpu": passes, "test_npu": passes}, HOST)
    project.change({"test_cpu": passes}, files={"skips.txt": "test_npu\n"})
    (job,) = project.check().jobs
    assert (job.status, job.removed_tests) == ("passed", ("test_npu",))


def test_a_test_that_the_base_now_skips_too_is_not_lost(project):
    unplugged = []
    tests = {"test_cpu": passes, "test_npu": lambda turn: SKIP if unplugged else None}
    project.commit(tests, HOST)
    project.run()
    unplugged.append(True)
    project.change(tests)
    assert project.check().status == "passed"


def test_a_green_change_pays_only_for_the_base_to_be_listed_once(project):
    tests = {"a": passes, "b": passes}
    base = project.commit(tests, HOST)
    for branch in ("one", "two"):
        project.change(tests, branch=branch)
        assert project.check(branch).status == "passed"
    assert [one.spec.selection.list_only for one in project.on(base)] == [True]


def test_a_pass_that_was_compared_with_no_base_is_not_reused_against_one(project):
    project.commit({"test_cpu": passes, "test_npu": passes}, HOST + "    reuse: true\n")
    project.change({"test_cpu": passes})
    assert project.run(ref="change").status == "passed"
    assert project.check().jobs[0].reason == "tests-lost"


@pytest.mark.parametrize(
    ("test", "file", "diff", "shown"),
    [
        ("tests/test_ops.py::test_add", None, {"paths": ["tests/test_ops.py"]}, True),
        ("tests/test_ops.py::test_add", None, {"paths": ["conftest.py", "ops.py"]}, False),
        ("Relu.Clamps", "ops/relu_test.cc", {"paths": ["ops/relu_test.cc"]}, True),
        ("Relu.Clamps", None, {"before": {"relu_test.cc": "TEST(Relu, Clamps) {}"}}, True),
        ("Relu.Clamps", None, {"lines": ["--gtest_filter=-Relu.Clamps"]}, True),
        ("Relu.Clamps", None, {"lines": ["// Clamps the input"]}, False),
        ("Relu.Clamps", None, {"lines": ["float Relu(float x) {"]}, False),
        ("tests.test_ops.T.test_add", None, {"before": {"tests/test_ops.py": ""}}, True),
        ("t.py::test_add", None, {"lines": ["-k 'not test_add'"]}, True),
        ("t.py::test_add", None, {"lines": ["def test_addition():"]}, False),
        ("t.py::test_model[mobilenet]", None, {"lines": ['    "mobilenet",']}, True),
    ],
)
def test_what_a_reviewer_is_shown(test, file, diff, shown):
    assert Diff(**{"paths": [], "lines": [], "before": {}} | diff).shows(test, file) is shown


def test_only_a_whole_word_says_that_a_file_holds_tests():
    tests = ["tests/a.py", "a_test.cc", "ReluTest.cpp", "a.spec.ts", "conftest.py", "t/a.t"]
    others = ["pathspec/util.py", "inspect.py", "checksum.c", "latest.c", "Special.java"]
    assert [path for path in tests + others if holds_tests(path, "")] == tests


@pytest.mark.parametrize(("total", "blocks"), [(2, False), (3, True)])
def test_an_old_crash_inside_a_binary_that_counts_as_one_test_hides_the_rest(
    project, total, blocks
):
    log = f"[==========] Running {total} tests from 1 test suite.\n"
    log += "[ RUN      ] A.First\n[       OK ] A.First\n[ RUN      ] A.Second\nkilled by SIGSEGV"
    project.commit({"ops_test": fails(log)}, HOST)
    project.change({"ops_test": fails(log)})
    report = project.check()
    assert (verdicts(report), report.blocking) == ({"ops_test": "broken-trunk"}, blocks)
