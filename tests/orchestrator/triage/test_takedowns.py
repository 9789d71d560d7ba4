"""A step that loses its device in every attempt: the change's fault, or the lab's."""

import pytest

from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.worker import DeviceReport
from rigci.orchestrator.triage import bisect
from tests.orchestrator.harness import phone
from tests.orchestrator.project import Project, evidence, fails, passes, verdicts

FLOW = """
on: push
jobs:
  test:
    device: {soc: SM8650}
    steps: [{run: ./prepare, name: prepare}, {run: ./load, name: load}, {gtest: x, name: tests}]
"""
DOWN = {"status": Status.ERROR, "reason": Reason.DEVICE_LOST, "message": "it dropped"}
TESTS = {"t": passes}


class Lab(Project):
    def outcome(self, assignment):
        outcome = super().outcome(assignment)
        return outcome.model_copy(update=DOWN) if outcome.reason is Reason.DEVICE_LOST else outcome


@pytest.fixture
def lab(rig):
    rig.worker("lab", phone("p1"), phone("p2"))
    return Lab(rig)


def test_a_test_that_takes_down_each_phone_is_new_and_can_be_bisected(lab):
    base = lab.commit(TESTS, FLOW)
    fatal = {"tests": DOWN | {"running": "Dsp.Reset"}}
    lab.change(TESTS)
    culprit = lab.change(TESTS, steps=fatal, start="change")
    lab.change(TESTS, steps=fatal, start="change")
    report = lab.check()
    assert (report.status, report.blocking) == ("failed", True)
    assert verdicts(report) == {"Dsp.Reset": "new"}
    assert evidence(report) == (
        f"it took down its device 4 times (p1, p2); {base[:7]} ran twice, and took down none"
    )
    assert traced(lab, report).culprit == culprit


def test_on_a_branch_it_fails_unclassified_and_bisection_finds_the_commit(lab):
    lab.commit(TESTS, FLOW)
    culprit = lab.commit(TESTS, steps={"load": DOWN})
    lab.commit(TESTS, steps={"load": DOWN})
    report = lab.run()
    assert (report.status, verdicts(report)) == ("failed", {"load": "unclassified"})
    assert evidence(report).startswith("it took down its device 4 times (p1, p2); there is no base")
    assert traced(lab, report).culprit == culprit


def test_without_a_base_the_losses_of_a_single_device_are_the_labs(rig):
    rig.worker("lab", phone("p1"))
    lab = Lab(rig)
    lab.commit(TESTS, FLOW)
    culprit = lab.commit(TESTS, steps={"load": DOWN})
    report = lab.run()
    assert (report.status, set(verdicts(report).values())) == ("error", {"infra"})
    assert traced(lab, report).culprit == culprit


@pytest.mark.parametrize("losses", [1, 100])
def test_it_is_the_labs_if_the_base_loses_a_device_too(lab, losses):
    left = list(range(losses))

    def on_base(_):
        return DOWN if left and left.pop() >= 0 else {"status": Status.PASSED}

    lab.commit(TESTS, FLOW, steps={"load": on_base})
    lab.change(TESTS, steps={"load": DOWN})
    report = lab.check()
    assert (report.status, report.blocking) == ("error", True)
    assert set(verdicts(report).values()) == {"infra"}


def test_losses_all_over_the_job_are_the_labs(lab):
    lab.commit(TESTS, FLOW)
    by_turns = lambda one: DOWN if one.attempt % 2 else {"status": Status.PASSED}  # noqa: E731
    lab.change(TESTS, steps={"prepare": by_turns, "tests": DOWN})
    assert (lab.check().status, lab.hidden_runs()) == ("error", [])


def test_another_shards_failure_keeps_its_own_verdict(lab):
    lab.commit({"a": passes, "b": fails()}, FLOW + "    shards: 2\n")
    first = lambda one: DOWN if (one.shard, one.shards) == (1, 2) else {"status": "passed"}  # noqa: E731
    lab.change({"a": passes, "b": fails()}, steps={"load": first})
    assert verdicts(lab.check()) == {"load": "new", "b": "broken-trunk"}


def traced(lab, report):
    with lab.rig.farm.write() as db:
        bisect.start(lab.rig.farm, db, report.id)
    lab.play()
    with lab.rig.farm.read() as db:
        return bisect.report(db, report.id)


def board(serial, *capabilities):
    return DeviceReport(serial=serial, kind="serial", soc="SM8650", capabilities=capabilities)


def test_an_image_after_which_two_boards_are_lost_is_kept_from_the_others(rig):
    rig.worker("lab", *(board(f"b{n}", "flash") for n in range(4)))
    lab = Lab(rig)
    flow = "jobs: {j: {device: {}, steps: [{flash: image, name: load}]}}"
    lab.commit(flow=flow)
    change = lab.change(steps={"load": DOWN})
    assert verdicts(lab.check()) == {"load": "new"}
    assert len(lab.on(change)) == 2


def test_a_job_gets_only_a_device_that_can_run_its_steps(rig):
    rig.worker("lab", board("bare", "console"), phone("p1"))
    steps = ["console: [send: a]", "deploy: a", "run: adb shell true", "flash: a"]
    jobs = [
        f"j{n}: {{device: {{}}, queue-timeout: 1s, steps: [{step}]}}"
        for n, step in enumerate(steps)
    ]
    rig.repo.commit({".rigci/ci.yml": f"jobs: {{{', '.join(jobs)}}}"})
    run = rig.trigger()
    placed = {one.spec.job.name: one.device for one in rig.play()}
    assert placed == {"j0": "bare", "j1": "p1", "j2": "p1"}
    rig.wait(30)
    assert "bare lacks `flash`, p1 lacks `flash`" in rig.job(run, "j3").message
