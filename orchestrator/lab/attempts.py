"""A worker claims an attempt, is told what to run, and reports what happened."""

import logging
from collections.abc import Iterable

from rigci.flows.errors import InputError, RigciError
from rigci.flows.paths import is_below
from rigci.flows.wire.cases import CaseStatus
from rigci.flows.wire.outcome import MAX_OUTPUTS, Outcome, Progress, TryBatch
from rigci.flows.wire.protocol import demands
from rigci.flows.wire.spec import JobSpec, Selection
from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.worker import Assignment, Limits
from rigci.orchestrator import lifecycle
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.edits import edited_words
from rigci.orchestrator.files.uploads import GapError
from rigci.orchestrator.lab import caches, holds, leases
from rigci.orchestrator.lab.secrets import granted_secrets, known_secrets
from rigci.orchestrator.model.records import Attempt, Phase, Purpose, Run
from rigci.orchestrator.store import attempts, jobs, lab, results, runs, triage
from rigci.orchestrator.store.database import DatabaseError, Db

logger = logging.getLogger(__name__)


class LeaseLostError(RigciError):
    """The attempt is over, or was never this worker's."""

    def __init__(self, attempt_id: int) -> None:
        super().__init__(f"attempt {attempt_id} is not leased to this worker")


def leased(
    db: Db, attempt_id: int, worker: str, nonce: str, *, or_reported: bool = False
) -> Attempt:
    """The attempt, if this claim of this worker holds it. Every request of a worker starts here."""
    return held(attempts.find(db, attempt_id), attempt_id, worker, nonce, or_reported=or_reported)


def held(
    found: Attempt | None, attempt_id: int, worker: str, nonce: str, *, or_reported: bool
) -> Attempt:
    if found is None or (found.worker, found.nonce) != (worker, nonce):
        raise LeaseLostError(attempt_id)
    if not (found.live or or_reported):
        raise LeaseLostError(attempt_id)
    return found


def claim(farm: Farm, attempt_id: int, worker: str, nonce: str) -> Assignment:
    """A worker gets no assignment with a key that it would drop. The shard waits for another."""
    with farm.glance() as db:
        attempt = attempts.find(db, attempt_id)
    if not (attempt and attempt.live and attempt.worker == worker):
        raise LeaseLostError(attempt_id)
    try:
        assignment = assignment_of(farm, attempt)
    except DatabaseError:
        raise
    except Exception:
        # Only a worker that holds it can report the fault, and so end the offers.
        _take(farm, attempt_id, worker, nonce, ())
        raise
    _take(farm, attempt_id, worker, nonce, demands(assignment))
    return assignment


def _take(farm: Farm, attempt_id: int, worker: str, nonce: str, wanted: tuple[str, ...]) -> None:
    with farm.write() as db:
        attempt, now = attempts.find(db, attempt_id), farm.now()
        if not (attempt and attempt.worker == worker and attempt.phase is Phase.OFFERED):
            # The answer to a claim may get lost, and then the same claim comes again.
            leased(db, attempt_id, worker, nonce)
            return
        lab.mark_hearing(db, attempt.scope, worker)
        known = lab.find_worker(db, attempt.scope, worker)
        if known and set(wanted).issubset(known.capabilities):
            lifecycle.claim(db, attempt, nonce, now, now + farm.lease)
            runs.update(db, attempt.run_id, now, status=Status.RUNNING)
            return
        leases.take_back(farm, db, attempt, demands=wanted)
    raise LeaseLostError(attempt_id)


def assignment_of(farm: Farm, attempt: Attempt) -> Assignment:
    """It may wait for a fetch from the forge, so the caller must hold no connection."""
    with farm.glance() as db:
        job, run = jobs.with_run(db, attempt.job_id)
        durations = jobs.frozen_durations(db, job.id) if job.spec.job.shards > 1 else {}
        hold = holds.device_to_hold(db, run, attempt) is not None
        serial = attempt.device if run.holder else None
        devices = lab.all_devices(db, scope=attempt.scope, serial=serial) if serial else []
    repo = farm.config.repos.get(run.repo)
    secrets = granted_secrets(farm, run, job)
    return Assignment(
        attempt=attempt.id,
        run=run.id,
        spec=job.spec,
        commit=run.commit,
        merge=run.merge,
        event=run.event,
        branch=run.branch,
        base_branch=run.base_branch,
        tag=run.tag,
        shard=attempt.shard,
        shards=job.spec.job.shards,
        device=attempt.device,
        hold=hold,
        kept=tuple(
            t for one in devices if one.reserved_by == run.holder for t in holds.tickets(one)
        ),
        folder=repo.folder if repo and farm.mode.keeps_folder_name else run.repo,
        origin=repo.origin if repo else "",
        secrets=secrets,
        withheld_secrets=tuple(name for name in job.spec.job.secrets if name not in secrets),
        known_secrets=known_secrets(farm, run),
        cache=caches.cache_of(farm, run),
        warm=caches.starts_warm(farm, run),
        durations=durations,
        experiment=run.purpose is Purpose.EXPERIMENT,
        # An experiment must get as far as the try whose failure it examines.
        keep_going=run.purpose is Purpose.EXPERIMENT or run.base is not None,
        edited=_edited(farm, run, job.spec),
        artifacts_url=f"{farm.url}/jobs/{job.id}/artifacts",
        direct=bool(farm.config.storage and farm.config.storage.direct),
        limits=Limits(log=farm.config.limits.log, artifact=farm.config.limits.artifacts),
    )


def _edited(farm: Farm, run: Run, spec: JobSpec) -> tuple[str, ...]:
    """An experiment has no base, and a person who chooses tests also says how often they run."""
    if run.base and spec.job.runs_tests and spec.selection == Selection():
        return edited_words(farm.mirror_for(run), run.base, run.tested)
    return ()


MOST_TRIES = 5_000_000


class TooLargeError(InputError):
    """A transfer is over one of the server's limits."""


def append_log(farm: Farm, attempt_id: int, offset: int, data: bytes) -> int:
    """The caller has checked that the attempt is held."""
    # The slack is for the worker's own lines, which say that the log was cut.
    if offset + len(data) > farm.config.limits.log + (1 << 20):
        raise TooLargeError(f"a log may have {farm.config.limits.log} bytes (`limits.log`)")
    return farm.log(attempt_id).append(offset, data)


def record_progress(farm: Farm, db: Db, attempt: Attempt, progress: Progress) -> None:
    attempts.show_steps(db, attempt.id, progress.steps)
    if any(step.status is Status.FAILED for step in progress.steps):
        triage.forewarn(db, attempt.job_id)
    runs.update(db, attempt.run_id, farm.now())


def record_tries(db: Db, attempt: Attempt, batch: TryBatch) -> int:
    """Returns how many tries of the attempt are stored."""
    if batch.first > attempt.tries:
        raise GapError(size=attempt.tries)
    if new := batch.tries[attempt.tries - batch.first :]:
        if attempt.tries + len(new) > MOST_TRIES:
            raise TooLargeError(f"an attempt may report {MOST_TRIES:,} test results")
        results.add_tries(db, attempt.id, attempt.tries, new)
        attempts.count_tries(db, attempt.id, attempt.tries + len(new))
        if any(one.case.status is CaseStatus.FAILED for one in new):
            triage.forewarn(db, attempt.job_id)
    return attempt.tries + len(new)


def finish(farm: Farm, attempt_id: int, worker: str, nonce: str, outcome: Outcome) -> None:
    with farm.read() as db:
        attempt = leased(db, attempt_id, worker, nonce, or_reported=True)
    if attempt.live:
        receive(farm, attempt, outcome)
        with farm.write() as db:
            attempt = leased(db, attempt_id, worker, nonce, or_reported=True)
            if attempt.live:
                record_outcome(farm, db, attempt, outcome)
        close(farm, attempt, outcome)


def receive(farm: Farm, attempt: Attempt, outcome: Outcome) -> None:
    """An outcome is accepted once the log, tries and artifacts before it are all safely stored."""
    _check(farm, attempt, outcome)
    log = farm.log(attempt.id)
    if outcome.log.offset > (size := log.size) or outcome.tries.first > attempt.tries:
        raise GapError(log=size, tries=attempt.tries)
    if outcome.log.text:
        append_log(farm, attempt.id, outcome.log.offset, outcome.log.text.encode())
    if outcome.log.text or size:
        log.close()


def close(farm: Farm, attempt: Attempt, outcome: Outcome) -> None:
    """Once its outcome is stored."""
    about = {
        "run": attempt.run_id,
        "attempt": attempt.id,
        "worker": attempt.worker,
        "device": attempt.device,
    }
    logger.info(
        "attempt %s of run %s ended: %s", attempt.id, attempt.run_id, outcome.status, extra=about
    )
    if outcome.artifacts:
        farm.blobs.discard_uploads(attempt.id)


def record_outcome(
    farm: Farm, db: Db, attempt: Attempt, outcome: Outcome, *, wake: bool = True
) -> None:
    if outcome.presence and outcome.presence.name == attempt.worker:
        # Whatever the heartbeat says, it must not lose the attempt that it came with.
        holding = {"leaving": False, "attempts": (*outcome.presence.attempts, attempt.id)}
        leases.heartbeat(farm, db, outcome.presence.model_copy(update=holding))
    if outcome.reason == Reason.DEVICE_UNAVAILABLE and attempt.device:
        # Until the next heartbeat, or the shard would go straight back to the same device.
        lab.update_device(db, attempt.scope, attempt.device, healthy=False)
        leases.take_back(farm, db, attempt)
        return
    if outcome.image and not (job := jobs.get(db, attempt.job_id)).spec.image:
        lifecycle.pin(db, job, outcome.image)
    elif outcome.image and outcome.image != job.spec.image:
        message = "its image's tag has moved since another shard took it"
        moved = {"status": Status.ERROR, "reason": Reason.WORKER_FAULT, "message": message}
        outcome = outcome.model_copy(update=moved)
    record_tries(db, attempt, outcome.tries)
    if outcome.artifacts:
        results.add_artifacts(db, attempt.id, outcome.artifacts)
    lifecycle.report(db, attempt, outcome, farm.now(), wake=wake)
    if outcome.status is Status.FAILED:
        triage.forewarn(db, attempt.job_id)
    if outcome.kept:
        holds.hold(farm, db, runs.get(db, attempt.run_id), attempt, folder=True)


def attachable(farm: Farm, attempt: Attempt, digests: Iterable[str]) -> dict[str, int]:
    """The sizes of the blobs that the worker has sent, or the job needs. A digest gains none."""
    stored = farm.blobs.keep(digests)
    if not (stored and farm.mode.workers_join):
        return stored
    if foreign := stored.keys() - farm.blobs.sent_by(attempt.worker, stored):
        with farm.read() as db:
            foreign -= {file.blob for file in jobs.get(db, attempt.job_id).spec.artifacts}
    return {digest: size for digest, size in stored.items() if digest not in foreign}


def _check(farm: Farm, attempt: Attempt, outcome: Outcome) -> None:
    if not outcome.status.finished or outcome.status == Status.SKIPPED:
        raise InputError(f"an attempt cannot end as {outcome.status}")
    said = "".join(name + text for name, text in outcome.outputs.items())
    if len(said) > MAX_OUTPUTS or "\0" in said:
        raise TooLargeError(f"an attempt's outputs may have {MAX_OUTPUTS:,} characters, and no NUL")
    if sum(file.size for file in outcome.artifacts) > farm.config.limits.artifacts:
        limit = farm.config.limits.artifacts
        raise TooLargeError(f"an attempt's artifacts may have {limit} bytes (`limits.artifacts`)")
    blobs = {file.blob for file in outcome.artifacts}
    sizes = attachable(farm, attempt, blobs) if blobs else {}
    for file in outcome.artifacts:
        if not is_below(file.path):
            raise InputError(f"the artifact path {file.path!r} leads out of the workspace")
        stored = sizes.get(file.blob, -1)
        if stored < file.start + file.size or (not file.bundle and stored != file.size):
            raise InputError(f"the artifact {file.path} has not been uploaded")
