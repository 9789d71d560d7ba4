"""Who goes first, and where."""

from contextlib import closing

import pytest

from rigci.flows.errors import ConflictError, NotAllowedError, NotFoundError
from rigci.flows.wire.lab import Reservation
from rigci.flows.wire.spec import Artifact
from rigci.orchestrator.lab import devices
from rigci.orchestrator.model.records import Caller, Origin, Priority, Role
from rigci.orchestrator.reports.lab import device_infos
from rigci.orchestrator.runs import create
from rigci.orchestrator.triage import quarantine
from tests.orchestrator.harness import Rig, passed, phone

DEVICE_JOB = "jobs: {a: {device: {soc: SM8650}, steps: [{run: make}]}}"


def commit(rig, flow):
    return rig.repo.commit({".rigci/ci.yml": flow})


def start_with(rig, priority):
    head = rig.farm.mirror("project").fetch()["refs/heads/main"]
    origin = Origin(repo="project", commit=head, actor="test", priority=priority)
    return create.start_run(rig.farm, origin, "ci")


def test_pull_requests_go_first_but_nothing_starves(any_rig):
    rig = any_rig
    commit(rig, DEVICE_JOB)
    rig.worker("w", phone("p1", state="resting"))
    nightly = start_with(rig, Priority.SCHEDULE)
    rig.wait(60)
    early_pull = start_with(rig, Priority.PULL)
    rig.wait(1800)
    late_pull = start_with(rig, Priority.PULL)
    rig.worker("w", phone("p1"))
    assert [one.run for one in rig.play()] == [early_pull, nightly, late_pull]


@pytest.mark.parametrize(
    ("job", "waits_for"),
    [
        ("runs-on: [ndk, gpu]", "a worker with the labels gpu, ndk: none is connected"),
        ("device: {soc: SM1}", "a device with the SoC SM1: none matches; there are p1 (SM8650)"),
        ("device: {serial: p9}", "the device p9: none matches"),
        ("device: {labels: [root]}", "a device labelled root: none matches"),
        (
            "device: {soc: SM8750}",
            "only virtual ones match (sim), and the job lacks `allow-virtual",
        ),
    ],
)
def test_a_job_says_what_it_waits_for(rig, job, waits_for):
    commit(rig, f"jobs: {{a: {{{job}, steps: [{{run: make}}]}}, b: {{steps: [{{run: make}}]}}}}")
    rig.worker("w", phone("p1"), phone("sim", "SM8750", virtual=True), labels=["ndk"])
    run = rig.trigger()
    assert [one.spec.job.name for one in rig.play()] == ["b"]
    assert waits_for in rig.job(run, "a").waiting_for


def test_a_device_that_holds_the_artifacts_is_preferred_and_none_is_held_during_the_build(rig):
    commit(
        rig,
        """
        jobs:
          build: {steps: [{run: make}], artifacts: model}
          test: {needs: build, device: {soc: SM8650}, steps: [{deploy: model}]}
        """,
    )
    rig.worker("w", phone("p1"), phone("p2"), phone("p3"))
    rig.trigger()
    assert [attempt.device for attempt in rig.live()] == [None]
    build = rig.claim()
    model: Artifact = rig.upload(build, "model", bytes(1 << 20))
    rig.worker("w", phone("p1"), phone("p2", holds=[model.sha256]), phone("p3"))
    rig.finish(build, passed(artifacts=[model]))
    assert rig.claim().device == "p2"


def test_a_build_leaves_the_slot_that_a_device_needs(rig):
    commit(rig, DEVICE_JOB.replace("jobs: {", "jobs: {build: {steps: [{run: make}]}, "))
    rig.worker("a-lab", phone("p1"), slots=1)
    rig.worker("builder", slots=1)
    rig.trigger()
    assert [attempt.worker for attempt in rig.offered()] == ["builder", "a-lab"]


def act(rig, action, *args, **facts):
    with rig.farm.write() as db:
        result = action(rig.farm, db, *args, **facts)
    rig.settle()
    return result


ANN, BOB = (Caller(name=name, role=Role.USER) for name in ("ann", "bob"))


def lab_states(rig):
    with rig.farm.read() as db:
        return [(info.state, info.detail) for info in device_infos(db)]


def test_a_reservation_follows_the_running_job_and_expires(any_rig):
    rig = any_rig
    commit(rig, DEVICE_JOB)
    rig.worker("w", phone("p1"))
    rig.trigger()
    running, second = rig.claim(), rig.trigger()
    wish = Reservation(soc="sm8650", seconds=100, note="debugging")
    assert act(rig, devices.reserve, wish, ANN) == "p1"
    assert lab_states(rig) == [("busy", "")]
    rig.finish(running)
    assert lab_states(rig) == [("reserved", "debugging")]
    assert "p1 is reserved by ann" in rig.job(second).waiting_for
    with pytest.raises(ConflictError, match="reserved or out of service"):
        act(rig, devices.reserve, wish, BOB)
    with pytest.raises(NotFoundError, match="the lab has SM8650"):
        act(rig, devices.reserve, Reservation(soc="SM1"), BOB)
    with pytest.raises(NotAllowedError, match="only ann"):
        act(rig, devices.release, "p1", BOB)
    rig.wait(100)
    assert rig.claim().run == second


def test_a_quarantined_device_and_a_drained_worker_get_no_jobs_until_put_back(rig):
    commit(rig, DEVICE_JOB)
    rig.worker("w", phone("p1"))
    act(rig, quarantine.quarantine, "p1", "cracked", "ann")
    act(rig, devices.set_drained, "w", "ann", drained=True)
    run = rig.trigger()
    assert rig.job(run).waiting_for == "a worker: w is draining"
    act(rig, devices.set_drained, "w", "ann", drained=False)
    rig.wait(30)
    assert "p1 is quarantined (cracked)" in rig.job(run).waiting_for
    act(rig, devices.restore, "p1", "ann")
    assert rig.claim().device == "p1"


def test_a_refused_reservation_names_the_device(rig):
    rig.worker("w", phone("p1", state="quarantined"))
    with pytest.raises(NotFoundError, match="p1 is no SM8750"):
        act(rig, devices.reserve, Reservation(serial="p1", soc="SM8750", seconds=60), ANN)
    with pytest.raises(ConflictError, match="p1 is reserved or out of service"):
        act(rig, devices.reserve, Reservation(serial="p1", seconds=60), ANN)


def test_a_job_names_the_trouble_of_the_worker_that_it_waits_for(rig):
    commit(rig, DEVICE_JOB)
    rig.worker("w", phone("p1"), trouble="its disk is nearly full")
    waiting_for = rig.job(rig.trigger()).waiting_for
    assert waiting_for == "a worker: w takes no job (its disk is nearly full)"


def test_a_device_that_two_workers_see_has_one_host(tmp_path):
    with closing(Rig(tmp_path)) as rig:
        commit(rig, DEVICE_JOB.replace("steps", "shards: 2, steps"))
        rig.worker("w1", phone("p1"))
        rig.worker("w2", phone("p1"))
        rig.trigger()
        assert [attempt.worker for attempt in rig.live()] == ["w1"]
        rig.wait(150, silent=["w1"])
        assert [attempt.worker for attempt in rig.live()] == ["w2"]


def test_a_job_says_whether_it_lacks_a_device_or_a_slot(rig):
    commit(rig, DEVICE_JOB)
    rig.worker("w", phone("p1"), slots=1)
    rig.trigger()
    second = rig.trigger()
    assert rig.job(second).waiting_for == "a device with the SoC SM8650: p1 is busy"
    rig.worker("w", phone("p1"), phone("p2"))
    rig.settle()
    assert rig.job(second).waiting_for == "a free slot on w, where a device is idle"
