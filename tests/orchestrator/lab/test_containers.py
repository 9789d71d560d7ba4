"""Which workers get a job with a `container`, and which image its later runs get."""

import pytest

from rigci.flows.wire.status import Status
from tests.orchestrator.harness import passed
from tests.orchestrator.project import fails, passes, verdicts

OLD, NEW = (f"sha256:{letter * 64}" for letter in "ab")
FLOW = """
on: [push, pull_request]
jobs:
  test:
    container: tools:1
    steps: [{gtest: "*_test", name: tests}]
"""


def test_only_a_worker_that_has_announced_it_gets_a_container(any_rig):
    any_rig.repo.commit({".rigci/ci.yml": FLOW})
    any_rig.worker("earlier")
    run = any_rig.trigger()
    assert not any_rig.offered()
    assert "a worker that runs containers" in any_rig.job(run).waiting_for
    any_rig.worker("able", capabilities=("container", "of-a-later-release"))
    assert len(any_rig.play()) == 1
    assert any_rig.job(run).attempts[0].worker == "able"


def test_a_fork_s_container_needs_a_worker_that_can_confine_it(rig, project):
    rig.worker("host", capabilities=("container",))
    project.commit({"t": passes}, FLOW)
    report = project.pull(1, project.change({"t": passes}), fork=True)
    assert "runs forks' containers" in report.jobs[0].waiting_for


def test_the_base_runs_in_the_image_that_the_change_had(rig, project, monkeypatch):
    """The base's stored pass is from before the tag moved, and the new image breaks the test."""
    rig.worker("host", capabilities=("container",))
    tag, play = [OLD], project.outcome

    def image(assignment):
        return assignment.spec.image or tag[0]

    def test(turn):
        return fails()(turn) if image(turn.assignment) == NEW else None

    def outcome(assignment):
        ended = play(assignment).model_copy(update={"image": image(assignment)})
        tag[0] = OLD if assignment.commit == head else tag[0]
        return ended

    monkeypatch.setattr(project, "outcome", outcome)
    project.commit({"t": test}, FLOW)
    head = project.change({"t": test})
    assert project.run().status is Status.PASSED
    tag[0] = NEW
    assert verdicts(project.check()) == {"t": "broken-trunk"}
    assert {one.spec.image for one in project.played if one.experiment} == {NEW}


def test_a_shard_that_got_another_image_is_redone(rig):
    rig.repo.commit({".rigci/ci.yml": "jobs: {a: {container: x, shards: 2, steps: [{run: x}]}}"})
    rig.worker("host", capabilities=("container",))
    run = rig.trigger()
    for assignment, image in zip([rig.claim(), rig.claim()], (OLD, NEW), strict=True):
        rig.finish(assignment, passed().model_copy(update={"image": image}))
    (again,) = rig.play(lambda one: passed().model_copy(update={"image": one.spec.image}))
    assert (again.spec.image, rig.job(run).status) == (OLD, Status.PASSED)


@pytest.mark.parametrize(("name", "runs"), [("x:1", 2), (f"x@{OLD}", 1)])
def test_a_pass_is_reused_only_if_the_flow_gives_the_digest(rig, name, runs):
    flow = f"jobs: {{a: {{container: '{name}', reuse: true, steps: [{{run: x}}]}}}}"
    rig.repo.commit({".rigci/ci.yml": flow})
    rig.worker("host", capabilities=("container",))
    outcome, played = passed().model_copy(update={"image": "" if "@" in name else OLD}), []
    for _ in range(2):
        rig.trigger()
        played += rig.play(lambda _: outcome)
    assert len(played) == runs
