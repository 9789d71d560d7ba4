"""A worker is never given a key that it would drop."""

from typing import Literal

import pytest

from rigci.flows.wire import protocol
from rigci.flows.wire.status import Status
from rigci.flows.wire.steps import StepDefinition
from rigci.orchestrator.lab.attempts import LeaseLostError
from rigci.orchestrator.reports.lab import worker_infos

PLAIN = "jobs: {a: {steps: [{test: make, format: tap}], metrics: {size: {better: lower}}}}"


def test_a_worker_one_release_behind_takes_what_it_can_do(any_rig):
    rig = any_rig
    rig.repo.commit({".rigci/ci.yml": PLAIN})
    rig.worker("old", protocol=1)
    rig.trigger()
    assert protocol.demands(rig.claim()) == ()
    with rig.farm.read() as db:
        assert "one release behind" in worker_infos(db)[0].detail


@pytest.mark.parametrize(
    ("step", "key"),
    [
        ("{run: make, exhaustive: true}", "job.steps.exhaustive"),
        ("{run: echo $RIGCI_TESTED_COMMIT}", "variables"),
    ],
)
def test_a_job_says_which_key_it_waits_for(rig, step, key):
    rig.repo.commit({".rigci/ci.yml": f"jobs: {{a: {{steps: [{step}]}}}}"})
    rig.worker("old", protocol=1)
    run = rig.trigger()
    assert not rig.offered()
    assert f"old needs an upgrade (it does not know `{key}`)" in rig.job(run).waiting_for


def test_what_only_the_assignment_says_counts_too(rig):
    """A worker of 0.1.0 would give a branch the default branch's cache to write."""
    rig.repo.commit({".rigci/ci.yml": "jobs: {a: {steps: [{run: make}]}}"})
    rig.repo.git("branch", "topic")
    rig.worker("old", protocol=1)
    run = rig.trigger(ref="topic")
    with pytest.raises(LeaseLostError):
        rig.claim()
    rig.settle()
    job = rig.job(run)
    assert (job.status, job.attempts, rig.offered()) == (Status.QUEUED, (), [])
    assert "`cache`" in job.waiting_for
    rig.worker("new")
    rig.play()
    assert [(one.worker, one.status) for one in rig.job(run).attempts] == [("new", Status.PASSED)]


def test_a_key_that_is_added_is_demanded_without_being_listed(rig):
    class Later(StepDefinition):
        colour: Literal["none", "red"] = "none"

    rig.repo.commit({".rigci/ci.yml": PLAIN})
    rig.worker("host")
    rig.trigger()
    spec = rig.claim().spec

    def demands(**keys):
        job = spec.job.model_copy(update={"steps": (Later(kind="run", name="a", **keys),)})
        return protocol.spec_demands(spec.model_copy(update={"job": job}))

    assert demands() == ()
    assert demands(colour="red") == ("job.steps.colour", "job.steps.colour=red")
