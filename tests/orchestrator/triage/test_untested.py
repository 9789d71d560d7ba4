"""What did not run blocks: the rest of a step, and tests that a change loses unseen."""

import re

import pytest

from rigci.flows.wire.outcome import Outcome, Reach
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator.store import triage
from rigci.orchestrator.triage.rules.untested import Diff, holds_tests
from tests.orchestrator.project import FAIL_FAST, HOST, SKIP, breaks, fails, passes, verdicts

PASSED = {"status": Status.PASSED}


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
        ("Relu.Clamps", None, {"added": ["--gtest_filter=-Relu.Clamps"]}, True),
        ("Relu.Clamps", None, {"added": ["// Clamps the input"]}, False),
        ("Relu.Clamps", None, {"added": ["float Relu(float x) {"]}, False),
        ("tests.test_ops.T.test_add", None, {"before": {"tests/test_ops.py": ""}}, True),
        ("t.py::test_add", None, {"added": ["-k 'not test_add'"]}, True),
        ("t.py::test_add", None, {"added": ["def test_addition():"]}, False),
        ("t.py::test_model[mobilenet]", None, {"added": ['SKIP = ["vgg", "mobilenet"]']}, True),
        ("t.py::test_model[mobilenet]", None, {"deleted": ["models/mobilenet.onnx"]}, True),
        ("t.py::test_model[nets/vgg-16.onnx]", None, {"paths": ["nets/vgg-16.onnx"]}, True),
        ("t.py::test_op[npu]", None, {"removed": ["A = [cpu, npu]"], "added": ["A = [cpu]"]}, True),
        ("t.py::test_op[npu]", None, {"removed": ["if npu:"], "added": ["if not npu:"]}, False),
        ("t.py::test_op[npu-False]", None, {"added": ["npu = probe()", "return False"]}, False),
        ("testing/t.py::test_add", None, {"added": ["np.testing.assert_equal(a, b)"]}, False),
        ("t.py::test_model[mobilenet]", None, {"added": ['    "mobilenet",']}, True),
    ],
)
def test_what_a_reviewer_is_shown(test, file, diff, shown):
    assert Diff(**diff).shows(test, file) is shown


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


TWO_STEPS = "jobs: {test: {steps: [{gtest: x, name: cpu}, {gtest: x, name: npu}]}}"
CASES = "run test_old\nrun test_later 1\n"


@pytest.mark.parametrize(
    ("edited", "blocks"),
    [
        (CASES + "# tidied\n", True),
        (CASES.replace("later 1", "later 2"), True),
        ("run test_old\n", False),
    ],
    ids=["its file", "its line", "removed"],
)
def test_an_edit_does_not_account_for_a_test_that_an_old_failure_hid(project, edited, blocks):
    tests = {"test_old": passes, "test_later": passes}
    project.commit(tests, FAIL_FAST, files={"tests.sh": CASES})
    project.commit(tests | {"test_old": fails()})
    later = {"test_later": fails()} if blocks else {}
    project.change({"test_old": fails()} | later, files={"tests.sh": edited})
    report = project.check()
    assert (verdicts(report), report.blocking) == ({"test_old": "broken-trunk"}, blocks)


def test_ids_that_vary_are_not_tests_that_an_old_failure_hid(project):
    project.commit({"t[0x7f10]": passes, "old": passes}, FAIL_FAST)
    project.commit({"t[0x7f20]": passes, "old": fails()})
    project.change({"t[0x7f30]": passes, "old": fails()})
    played = project.outcome

    def outcome(assignment):
        tests, *rest = project.scripts[assignment.commit]
        varied = {re.sub(r"0x\w+", hex(assignment.attempt << 12), t): b for t, b in tests.items()}
        project.scripts[assignment.commit] = (varied, *rest)
        return played(assignment)

    project.outcome = outcome
    report = project.check()
    assert (verdicts(report), report.blocking) == ({"old": "broken-trunk"}, False)


def test_a_test_that_only_one_of_two_steps_still_runs_is_lost(project):
    project.commit({"a": passes, "conv": passes}, TWO_STEPS)
    project.run()
    project.change({"a": passes, "conv": lambda turn: None if turn.step == "cpu" else SKIP})
    (job,) = project.check().jobs
    assert (job.reason, job.untested) == ("tests-lost", ("conv",))
    assert job.newly_skipped_tests == ("conv",)


def test_an_excused_linter_does_not_hide_lost_tests(project):
    flow = "jobs: {test: {steps: [{gtest: x}, {run: lint, name: lint, exhaustive: true}]}}"
    steps = {"lint": breaks("a.py:1: line too long")}
    project.commit({"a": passes, "conv": passes}, flow, steps)
    project.change({"a": passes, "conv": skips}, steps=steps)
    (job,) = project.check().jobs
    assert (job.reason, job.blocking, job.untested) == ("tests-lost", True, ("conv",))


@pytest.mark.parametrize("stored", [True, False])
def test_a_base_that_fails_once_to_build_does_not_hide_lost_tests(project, stored):
    ends = [PASSED] * stored + [breaks("error: the download failed")]
    flow = "jobs: {test: {steps: [{run: make, name: make}, {gtest: x}]}}"
    steps = {"make": lambda assignment: ends.pop(0) if ends else PASSED}
    project.commit({"a": passes, "conv": passes}, flow, steps)
    if stored:
        project.run()
    project.change({"a": passes})
    assert project.check().jobs[0].untested == ("conv",)


def test_a_change_that_mends_the_build_of_its_base_loses_no_tests(project):
    flow = "jobs: {test: {steps: [{run: make, name: make}, {gtest: x}]}}"
    project.commit({"a": passes}, flow, {"make": breaks("error: no x")})
    project.change({"a": passes})
    assert project.check().status == "passed"


@pytest.mark.parametrize(("then", "blocks"), [(None, False), ("boom", True), (SKIP, True)])
def test_one_skip_is_no_evidence(project, then, blocks):
    project.commit({"a": passes, "conv": passes}, HOST)
    project.change({"a": passes, "conv": lambda turn: SKIP if turn.count == 1 else then})
    assert project.check().blocking is blocks


def test_a_shard_that_could_not_run_has_lost_no_tests(project, rig):
    project.commit({"a": passes, "conv": passes}, HOST + "    shards: 2\n")
    project.run()
    change = project.change({"a": passes, "conv": passes})
    run = rig.trigger(ref="change", base="main")
    dead = Outcome(status=Status.ERROR, reason=Reason.WORKER_FAULT)
    rig.play(lambda a: dead if (a.commit, a.shard) == (change, 2) else project.outcome(a))
    job = rig.job(run)
    assert (job.status, job.reason, job.waivable) == ("error", "worker-fault", False)


def test_a_job_whose_lost_tests_are_waived_says_by_whom(project, rig):
    project.commit({"a": passes, "conv": passes}, HOST)
    change = project.change({"a": passes})
    with rig.farm.write() as db:
        triage.add_waiver(db, "project", change, "maintainer", rig.farm.now())
    (job,) = project.check().jobs
    assert (job.status, job.blocking) == ("passed", False)
    assert job.message.endswith("conv; waived by maintainer")


@pytest.mark.parametrize(
    ("test", "diff", "removed"),
    [
        ("p.T.test_a", {"removed": ["def test_a(self):"]}, True),
        ("p.T.test_a", {"removed": ["def test_a(self):"], "added": ["def test_a(me):"]}, False),
        ("t/conv.sh", {"deleted": ["t/conv.sh"]}, True),
        ("t/conv.sh", {"deleted": ["t/relu.sh"]}, False),
        ("adds two numbers", {"removed": ["check 'adds two numbers'"]}, True),
        ("adds two numbers", {"removed": ["# no numbers here"]}, False),
    ],
)
def test_what_a_diff_removes(test, diff, removed):
    assert Diff(**diff).removes(test) is removed
