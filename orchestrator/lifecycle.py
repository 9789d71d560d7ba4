"""Every change of a job's or an attempt's state. Each has a name, and refuses the wrong state.

    A job       HELD --approve--> WAITING --activate--> ACTIVE --end--> DONE
                  |                  |                                   ^
                  +------------------+--------------end------------------+

    An attempt  OFFERED --claim--> CLAIMED --report--> REPORTED
                  |                 |   |
                  +----take_back----+   +----lose----> LOST
                     (it is deleted)

The two tables below have every edge, also those that change a row and leave it in its state.
The database checks the state as it writes, so a record that was read earlier cannot mislead it.
A run has no states of its own: its status follows from its jobs.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from rigci.flows.wire.outcome import Outcome
from rigci.flows.wire.spec import JobSpec
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator.model.records import Attempt, Device, Entry, Job, Judgement, Phase, Stage
from rigci.orchestrator.store import attempts, jobs, queue
from rigci.orchestrator.store.database import STOPPING, Db, signal

_UNFINISHED = (Stage.HELD, Stage.WAITING, Stage.ACTIVE)

JOB_TRANSITIONS: Mapping[str, tuple[tuple[Stage, ...], Stage | None]] = {
    # name: (from, to); None keeps the stage.
    "approve": ((Stage.HELD,), Stage.WAITING),
    "replan": ((Stage.WAITING,), None),
    "reuse": ((Stage.WAITING,), None),
    "activate": ((Stage.WAITING,), Stage.ACTIVE),
    "claim": ((Stage.ACTIVE,), None),
    "unclaim": ((Stage.ACTIVE,), None),
    "pin": ((Stage.ACTIVE, Stage.DONE), None),
    "halt": (_UNFINISHED, None),
    "cancel": (_UNFINISHED, None),
    "end": (_UNFINISHED, Stage.DONE),
    "overturn": ((Stage.DONE,), None),
}

ATTEMPT_TRANSITIONS: Mapping[str, tuple[tuple[Phase, ...], Phase | None]] = {
    # name: (from, to); None deletes the attempt.
    "claim": ((Phase.OFFERED,), Phase.CLAIMED),
    "take_back": ((Phase.OFFERED, Phase.CLAIMED), None),
    "stop": ((Phase.CLAIMED,), Phase.CLAIMED),
    "report": ((Phase.CLAIMED,), Phase.REPORTED),
    "lose": ((Phase.CLAIMED,), Phase.LOST),
    "abandon": ((Phase.OFFERED, Phase.CLAIMED), Phase.LOST),
    "withdraw": ((Phase.REPORTED,), Phase.REPORTED),
}

_ON_ENTERING: Mapping[Phase, Mapping[str, Any]] = {
    Phase.REPORTED: {"live": False},
    Phase.LOST: {"live": False, "nonce": None},
}


class WrongStateError(RuntimeError):
    """A fault in rigci: a caller asked for an edge that the graph does not have."""


def create(
    db: Db,
    run_id: int,
    scope: str,
    specs: Iterable[JobSpec],
    *,
    held: bool,
    unstable: frozenset[str],
    carried: Mapping[str, Job],
    awake: bool = False,
) -> None:
    """Add a run's jobs. Those that are `carried` will keep that earlier job's result."""
    rows = [
        {
            "scope": scope,
            "name": spec.job.name,
            "spec": spec,
            "unstable": spec.job.name in unstable,
            "blocking": spec.job.name not in unstable,
            "stage": Stage.HELD if held else Stage.WAITING,
            "status": Status.AWAITING_APPROVAL if held else Status.QUEUED,
            "dirty": not held and (awake or not spec.job.needs or spec.job.skip is not None),
            "source_id": carried[spec.job.name].id if spec.job.name in carried else None,
        }
        for spec in specs
    ]
    jobs.insert(db, run_id, rows)


def replan(
    db: Db, pending: Sequence[Job], specs: Sequence[JobSpec], unstable: frozenset[str]
) -> None:
    """Put the new plan in the place of a run's pending jobs, which only pending ones need."""
    first, ids = pending[0], {job.name: job.id for job in pending}
    if ids.keys() == {spec.job.name for spec in specs}:
        for spec in specs:
            lenient = spec.job.name in unstable
            values = {"spec": spec, "unstable": lenient, "blocking": not lenient}
            _move_job(db, "replan", ids[spec.job.name], dirty=True, **values)
    elif not jobs.delete(db, list(ids.values()), JOB_TRANSITIONS["replan"][0]):
        raise WrongStateError(f"a job of run {first.run_id} has begun, and cannot be planned again")
    elif specs:
        # Added anew, so that each is still stored after those that it needs.
        create(
            db,
            first.run_id,
            first.scope,
            specs,
            held=False,
            unstable=unstable,
            carried={},
            awake=True,
        )


def approve(db: Db, run_id: int) -> None:
    """Let the run's held jobs go."""
    _move_jobs(db, "approve", run_id, status=Status.QUEUED)


def reuse(db: Db, ready: Job, earlier: Job) -> None:
    """The earlier job's attempts and artifacts stand for this one's, which the caller then ends."""
    _move_job(db, "reuse", ready.id, source_id=earlier.result_id, **_readiness(ready))


def activate(db: Db, ready: Job) -> None:
    """The jobs that it needs have passed, and the caller queues its shards."""
    _move_job(db, "activate", ready.id, dirty=False, source_id=None, **_readiness(ready))


def pin(db: Db, job: Job, image: str) -> None:
    """Its first attempt has found which image its tag stands for. All later ones get that one."""
    spec = job.spec.model_copy(update={"image": image})
    _move_job(db, "pin", job.id, spec=spec, fingerprint=spec.fingerprint)


def _readiness(job: Job) -> dict[str, Any]:
    """Its spec is whole only once it names the artifacts of the jobs that it needs."""
    return {"spec": job.spec, "fingerprint": job.spec.fingerprint, "queued": job.queued}


def halt(db: Db, job_id: int, reason: Reason, message: str) -> None:
    """The job gets no further attempt, and ends once its running shards have."""
    _move_job(db, "halt", job_id, halt=reason, message=message)
    queue.remove_job(db, job_id)
    jobs.wake(db, job_id)


def cancel(db: Db, run_id: int) -> None:
    """Halt the run's unfinished jobs. The caller stops their attempts."""
    _move_jobs(db, "cancel", run_id, halt=Reason.CANCELLED)
    queue.remove_run(db, run_id)


def end(db: Db, job: Job, judgement: Judgement, now: datetime) -> None:
    _move_job(
        db,
        "end",
        job.id,
        dirty=False,
        status=judgement.status,
        reason=judgement.reason,
        message=judgement.message,
        blocking=judgement.blocking and not job.unstable,
        usable=judgement.usable,
        findings=judgement.findings,
        finished=now,
    )
    jobs.wake_dependants(db, job.id)


def overturn(db: Db, job: Job, reason: Reason, message: str) -> None:
    """Fail a job that has ended, for what shows only once all of its run has. No way leads back."""
    failure = {"status": Status.FAILED, "reason": reason, "message": message}
    _move_job(db, "overturn", job.id, blocking=True, usable=False, **failure)


def offer(
    db: Db,
    entry: Entry,
    worker: str,
    device: Device | None,
    now: datetime,
    until: datetime,
    nonce: str | None = None,
) -> Attempt:
    """Turn a queued shard into an attempt. With a nonce, it is claimed."""
    queue.remove(db, entry)
    if nonce:
        _move_job(db, "claim", entry.job_id, status=Status.RUNNING)
    return attempts.insert(
        db,
        job_id=entry.job_id,
        run_id=entry.run_id,
        scope=entry.scope,
        shard=entry.shard,
        worker=worker,
        device=device.serial if device else None,
        soc=device.report.soc if device else None,
        virtual=device.report.virtual if device else False,
        placed=now,
        lease_until=until,
        **({"nonce": nonce, "status": Status.RUNNING, "started": now} if nonce else {}),
    )


def claim(db: Db, attempt: Attempt, nonce: str, now: datetime, until: datetime) -> None:
    running = Status.RUNNING
    _move_attempt(db, "claim", attempt, nonce=nonce, status=running, started=now, lease_until=until)
    _move_job(db, "claim", attempt.job_id, status=running)


def unclaim(db: Db, job: Job) -> None:
    """The only attempt that a worker had claimed has been taken back."""
    _move_job(db, "unclaim", job.id, status=Status.QUEUED)


def take_back(db: Db, attempt: Attempt) -> None:
    """Nothing of it has run, so it leaves no trace and counts as no failed attempt."""
    _move_attempt(db, "take_back", attempt)
    jobs.wake(db, attempt.job_id)


def stop(db: Db, attempt: Attempt) -> None:
    """Its worker is told to stop it, and keeps its slot and device until it reports."""
    _move_attempt(db, "stop", attempt, stopping=True)
    signal(db, STOPPING)


def report(db: Db, attempt: Attempt, outcome: Outcome, now: datetime, *, wake: bool = True) -> None:
    """Without `wake`, the caller advances the job."""
    ending = outcome.model_dump(
        include={"status", "reason", "message", "metrics", "summary", "outputs"}
    )
    if outcome.status == Status.CANCELLED and not attempt.stopping:
        # Nobody cancelled it: the worker is shutting down, and the shard must be redone.
        ending |= {"status": Status.ERROR, "reason": Reason.WORKER_LOST}
    _move_attempt(db, "report", attempt, steps=outcome.steps, finished=now, **ending)
    if wake:
        jobs.wake(db, attempt.job_id)


def lose(db: Db, attempt: Attempt, message: str, now: datetime) -> None:
    """End it without its worker, which can write nothing more."""
    ending = {"status": Status.ERROR, "reason": Reason.WORKER_LOST, "message": message}
    _move_attempt(db, "lose", attempt, finished=now, **ending)
    jobs.wake(db, attempt.job_id)


def abandon(db: Db, attempt: Attempt, message: str, now: datetime) -> None:
    """Its worker and its scheduler are both gone, so the caller ends its job too."""
    ending = {"status": Status.CANCELLED, "reason": Reason.CANCELLED, "message": message}
    _move_attempt(db, "abandon", attempt, finished=now, **ending)


def withdraw(db: Db, attempt: Attempt, message: str) -> None:
    """Its device was at fault. The scheduler redoes a shard whose last attempt is an `error`."""
    ending = {"status": Status.ERROR, "reason": Reason.DEVICE_FAULT, "message": message}
    _move_attempt(db, "withdraw", attempt, **ending)
    jobs.wake(db, attempt.job_id)


def _move_job(db: Db, name: str, job_id: int, **values: Any) -> None:
    sources, target = JOB_TRANSITIONS[name]
    if not jobs.move(db, job_id, sources, values | ({"stage": target} if target else {})):
        raise _refusal(name, f"job {job_id}", jobs.get(db, job_id).stage, sources)


def _move_jobs(db: Db, name: str, run_id: int, **values: Any) -> None:
    """Those of the run's jobs that are in another stage stay as they are."""
    sources, target = JOB_TRANSITIONS[name]
    jobs.move_of_run(db, run_id, sources, values | ({"stage": target} if target else {}))


def _move_attempt(db: Db, name: str, attempt: Attempt, **values: Any) -> None:
    sources, target = ATTEMPT_TRANSITIONS[name]
    if target is None:
        moved = attempts.delete(db, attempt.id, sources)
    else:
        moved = attempts.move(db, attempt.id, sources, {**values, **_ON_ENTERING.get(target, {})})
    if not moved:
        found = attempts.find(db, attempt.id)
        raise _refusal(name, f"attempt {attempt.id}", found.phase if found else "gone", sources)


def _refusal(name: str, subject: str, state: str, sources: Iterable[str]) -> WrongStateError:
    return WrongStateError(f"{subject} is {state}, and `{name}` needs it {' or '.join(sources)}")
