"""Claims, heartbeats, and what follows when a worker goes quiet."""

from datetime import timedelta

import pytest

from rigci.flows.errors import ConflictError, InputError
from rigci.flows.wire.cases import Case, Try
from rigci.flows.wire.lab import Reservation
from rigci.flows.wire.outcome import LogPiece, Outcome, TryBatch
from rigci.flows.wire.spec import Artifact
from rigci.orchestrator.files.uploads import GapError
from rigci.orchestrator.lab import attempts as recording
from rigci.orchestrator.lab import devices as devices
from rigci.orchestrator.lab.attempts import (
    LeaseLostError,
    TooLargeError,
    append_log,
    claim,
    finish,
    record_tries,
)
from rigci.orchestrator.lab.devices import reserve
from rigci.orchestrator.model.records import Caller, Role
from rigci.orchestrator.store import attempts, results
from rigci.orchestrator.triage import quarantine
from tests.orchestrator.harness import passed, phone, ran

HOST_JOB = "jobs: {a: {steps: [{run: make}]}}"
DEVICE_JOB = "jobs: {a: {device: {soc: SM8650}, steps: [{run: make}]}}"


def start(rig, flow=HOST_JOB, *devices):
    rig.repo.commit({".rigci/ci.yml": flow})
    rig.worker("w1", *devices)
    rig.wait(80)  # Past the grace that follows a start.
    return rig.trigger()


def test_a_claim_can_be_repeated_but_not_taken_over(any_rig):
    start(any_rig)
    (attempt,) = any_rig.offered()
    with pytest.raises(LeaseLostError):
        claim(any_rig.farm, attempt.id, "w2", "theirs")
    first = any_rig.claim()
    assert claim(any_rig.farm, attempt.id, "w1", "nonce") == first
    with pytest.raises(LeaseLostError):
        claim(any_rig.farm, attempt.id, "w1", "another")


def test_a_lost_message_is_sent_again_and_then_placed_elsewhere(any_rig):
    rig = any_rig
    run = start(rig)
    (first,) = rig.offered()
    rig.worker("w2", slots=1)
    rig.wait(3)
    assert rig.sent == [("w1", first.id)] * 2
    rig.wait(8)
    assert [attempt.worker for attempt in rig.offered()] == ["w2"]
    rig.play()
    assert [attempt.status for attempt in rig.job(run).attempts] == ["passed"]


def test_a_silent_worker_loses_its_attempt_and_can_write_nothing_more(any_rig):
    rig = any_rig
    run = start(rig)
    first = rig.claim()
    rig.worker("w2")
    rig.wait(59, silent=["w1"])
    assert not rig.offered()
    rig.wait(2, silent=["w1"])
    assert rig.beat("w1").lost == (first.attempt,)
    with pytest.raises(LeaseLostError):
        rig.finish(first)
    rig.play()
    assert [(a.worker, a.status, a.reason) for a in rig.job(run).attempts] == [
        ("w1", "error", "worker-lost"),
        ("w2", "passed", None),
    ]


def test_a_device_stays_out_until_its_host_has_cleaned_up_the_lost_attempt(rig):
    start(rig, DEVICE_JOB, phone("p1"))
    first = rig.claim()
    rig.wait(61, silent=["w1"])
    rig.wait(5)
    assert not rig.offered()
    del rig.holding[first.attempt]
    rig.wait(1)
    assert [attempt.device for attempt in rig.offered()] == ["p1"]


@pytest.mark.parametrize("restart", [True, False], ids=["server outage", "clock jump"])
def test_silence_that_is_not_the_workers_fault_costs_no_job(rig, restart):
    run = start(rig)
    first = rig.claim()
    rig.time += timedelta(hours=1)
    if restart:
        rig.restart_scheduler()
    rig.wait(50, silent=["w1"])
    rig.wait(100)
    rig.finish(first)
    assert [attempt.status for attempt in rig.job(run).attempts] == ["passed"]


def test_a_restarted_worker_gives_up_its_attempts_and_its_name_to_one_process(rig):
    run = start(rig)
    del rig.holding[rig.claim().attempt]
    rig.worker("w1", instance="second")
    rig.play()
    assert [attempt.status for attempt in rig.job(run).attempts] == ["error", "passed"]
    with pytest.raises(ConflictError, match="another process now works as w1"):
        rig.worker("w1", instance="first")


def test_a_device_that_could_not_be_leased_costs_no_attempt(rig):
    run = start(rig, DEVICE_JOB, phone("p1"))
    for _ in range(6):
        rig.finish(rig.claim(), Outcome(status="error", reason="device-unavailable"))
        assert not rig.offered()
        rig.wait(1)
    rig.play()
    assert [attempt.status for attempt in rig.job(run).attempts] == ["passed"]


def test_a_worker_is_told_which_devices_people_have_taken_out(rig):
    assert rig.worker("w1", phone("p1"), phone("p2"), phone("p3")).spared == ()
    with rig.farm.write() as db:
        reserve(
            rig.farm, db, Reservation(serial="p1", seconds=60), Caller(name="ann", role=Role.USER)
        )
        quarantine.quarantine(rig.farm, db, "p3", "swollen", "ann")
    assert sorted(rig.beat("w1").spared) == ["p1", "p3"]


def test_pieces_may_be_repeated_but_never_leave_a_gap(any_rig):
    rig = any_rig
    start(rig)
    attempt = rig.claim().attempt
    tries = [Try(case=Case(id=f"t{n}\0", status="passed"), step=0) for n in range(3)]
    for _ in range(2):
        assert append_log(rig.farm, attempt, 0, b"one\n") == 4
        with rig.farm.write() as db:
            batch = TryBatch(tries=tries[:2])
            assert record_tries(db, attempts.get(db, attempt), batch) == 2
    with pytest.raises(GapError) as gap:
        finish(rig.farm, attempt, "w1", "nonce", passed(log=LogPiece(offset=5)))
    assert gap.value.held == {"log": 4, "tries": 2}
    end = passed(log=LogPiece(offset=2, text="e\ntwo\n"), tries=TryBatch(first=1, tries=tries[1:]))
    for _ in range(2):
        finish(rig.farm, attempt, "w1", "nonce", end)
    assert rig.farm.log(attempt).read(0, 99) == b"one\ntwo\n"
    with rig.farm.read() as db:
        assert [one.case.id[:2] for one in results.tries(db, attempt)] == ["t0", "t1", "t2"]


@pytest.mark.parametrize("path", ["/etc/passwd", "../x", "a/../../x", "C:\\x", "a\\..\\x", ""])
def test_an_artifact_path_must_stay_inside(rig, path):
    start(rig)
    assignment = rig.claim()
    with pytest.raises(InputError, match="leads out"):
        rig.finish(assignment, passed(artifacts=[rig.upload(assignment, path, b"x")]))


def test_an_artifact_must_have_been_uploaded(rig):
    start(rig)
    with pytest.raises(InputError, match="has not been uploaded"):
        rig.finish(rig.claim(), passed(artifacts=[Artifact(path="a", sha256="0" * 64, size=1)]))


def test_a_worker_that_beats_but_never_claims_ends_the_job_at_its_queue_timeout(rig, caplog):
    run = start(rig, HOST_JOB.replace("steps", "queue-timeout: 3m, steps"))
    rig.wait(170)
    assert rig.job(run).status == "queued"
    rig.wait(80)
    assert (rig.job(run).status, rig.job(run).reason) == ("error", "no-worker")
    assert "same `broker`" in rig.job(run).message
    assert caplog.text.count("w1 claims no attempt") == 1


def test_an_attempts_results_are_capped(rig, monkeypatch):
    monkeypatch.setattr(recording, "MOST_TRIES", 1)
    start(rig)
    with pytest.raises(TooLargeError, match="may report 1 test results"):
        rig.finish(rig.claim(), ran({"a": "passed", "b": "passed"}))
