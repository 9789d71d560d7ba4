"""A job's life: waiting for its needs, running its shards, and being judged."""

from collections import defaultdict
from dataclasses import replace

from flows.wire.spec import Artifact
from flows.wire.status import Reason, Status
from orchestrator.farm import Farm
from orchestrator.scheduling.judging import judge
from orchestrator.scheduling.queueing import entry_for
from orchestrator.scheduling.reuse import earlier_result, recorded_durations
from orchestrator.store import attempts, jobs, queue, results
from orchestrator.store.database import Db
from orchestrator.store.records import Attempt, Entry, Job, Judgement, Run, Stage

REDOS = 3
"""How often a shard is run again after its worker or device failed it."""


def advance(farm: Farm, db: Db, run: Run, job: Job) -> list[Entry]:
    """Take a dirty job as far as it can go now. Returns the shards that it wants queued."""
    if job.stage == Stage.ACTIVE:
        return _supervise(farm, db, run, job)
    if job.stage != Stage.DONE and job.halt:
        conclude(farm, db, job, _cancelled(run))
    elif job.stage == Stage.WAITING:
        return _release(farm, db, run, job)
    else:
        jobs.update(db, job.id, dirty=False)
    return []


def conclude(farm: Farm, db: Db, job: Job, judgement: Judgement) -> None:
    jobs.update(
        db,
        job.id,
        stage=Stage.DONE,
        dirty=False,
        status=judgement.status,
        reason=judgement.reason,
        message=judgement.message,
        blocking=judgement.blocking and not job.unstable,
        usable=judgement.usable,
        findings=judgement.findings,
        finished=farm.now(),
    )
    if job.spec.job.shards > 1 and job.spec.job.artifacts:
        _tell_shards_apart(db, job)
    jobs.wake_dependants(db, job.id)


def _tell_shards_apart(db: Db, job: Job) -> None:
    """A path has one file, so those that differ by shard are also kept as `shard-N/PATH`."""
    final = attempts.latest_by_shard(attempts.of_job(db, job.id))
    kept: dict[int, dict[str, Artifact]] = defaultdict(dict)
    contents: dict[str, set[str]] = defaultdict(set)
    for attempt_id, file in results.artifacts_of(db, [one.id for one in final.values()]):
        kept[attempt_id][file.path] = file
        contents[file.path].add(file.sha256)
    for shard, attempt in final.items():
        own = kept[attempt.id]
        copies = [
            file.model_copy(update={"path": f"shard-{shard}/{path}"})
            for path, file in own.items()
            if len(contents[path]) > 1 and f"shard-{shard}/{path}" not in own
        ]
        if copies:
            results.add_artifacts(db, attempt.id, copies, len(own))


def artifacts_of(db: Db, job: Job) -> list[Artifact]:
    """What the attempts that make the job's result kept."""
    if not job.spec.job.artifacts:
        return []
    final = attempts.latest_by_shard(attempts.of_job(db, job.result_id))
    return [file for _, file in results.artifacts_of(db, [one.id for one in final.values()])]


def _cancelled(run: Run) -> Judgement:
    message = f"cancelled by {run.cancelled_by}"
    return Judgement(status=Status.CANCELLED, reason=Reason.CANCELLED, message=message)


def _release(farm: Farm, db: Db, run: Run, job: Job) -> list[Entry]:
    needed = jobs.finished_needs(db, job.id) if job.spec.job.needs else []
    if needed is None:
        jobs.update(db, job.id, dirty=False)
        return []
    inherited = _inheritance(db, needed)
    if isinstance(inherited, Judgement):
        conclude(farm, db, job, inherited)
        return []
    job = replace(job, spec=job.spec.model_copy(update={"artifacts": inherited}), queued=farm.now())
    ready = {"spec": job.spec, "fingerprint": job.spec.fingerprint, "queued": job.queued}
    earlier = jobs.get(db, job.source_id) if job.source_id else earlier_result(farm, db, run, job)
    if earlier and all(farm.blobs.keep(file.sha256) for file in artifacts_of(db, earlier)):
        jobs.update(db, job.id, source_id=earlier.result_id, **ready)
        passed = Judgement(
            status=Status.PASSED,
            message=f"the result of run {earlier.run_id} stands",
            blocking=False,
            usable=True,
            findings=earlier.findings,
        )
        conclude(farm, db, job, passed)
        return []
    jobs.update(db, job.id, stage=Stage.ACTIVE, dirty=False, source_id=None, **ready)
    if job.spec.job.shards > 1:
        jobs.freeze_durations(db, job.id, recorded_durations(db, run, job))
    return [entry_for(farm, run, job, shard, ()) for shard in range(1, job.spec.job.shards + 1)]


def _inheritance(db: Db, needed: list[Job]) -> tuple[Artifact, ...] | Judgement:
    """The artifacts of the needed jobs, or why the job cannot run on them."""
    if failed := [job.name for job in needed if not job.usable]:
        message = f"it needs {', '.join(failed)}, which did not pass"
        return Judgement(status=Status.SKIPPED, reason=Reason.NEEDS_FAILED, message=message)
    files: dict[str, tuple[Artifact, str]] = {}
    for job in needed:
        for file in artifacts_of(db, job):
            first, maker = files.setdefault(file.path, (file, job.name))
            if first.sha256 != file.sha256:
                makers = (
                    f"two shards of {maker}" if maker == job.name else f"{maker} and {job.name}"
                )
                message = f"{makers} made different files at {file.path}; give each its own path"
                return Judgement(
                    status=Status.FAILED, reason=Reason.ARTIFACT_CONFLICT, message=message
                )
    return tuple(files[path][0] for path in sorted(files))


def _supervise(farm: Farm, db: Db, run: Run, job: Job) -> list[Entry]:
    jobs.update(db, job.id, dirty=False)
    history = attempts.of_job(db, job.id)
    latest = attempts.latest_by_shard(history)
    lost: dict[int, list[Attempt]] = {}
    for shard in range(1, job.spec.job.shards + 1):
        if shard not in latest or latest[shard].status == Status.ERROR:
            lost[shard] = [attempt for attempt in history if attempt.shard == shard]
    due = [shard for shard, tried in lost.items() if len(tried) <= REDOS and not job.halt]
    if due:
        queued = queue.shards(db, job.id)
        return [entry_for(farm, run, job, n, lost[n]) for n in due if n not in queued]
    if any(attempt.live for attempt in latest.values()):
        return []
    if job.halt == Reason.CANCELLED:
        conclude(farm, db, job, _cancelled(run))
    elif job.halt and not history:
        conclude(
            farm, db, job, Judgement(status=Status.ERROR, reason=job.halt, message=job.message)
        )
    elif judgement := judge(farm, db, run, job, history):
        conclude(farm, db, job, judgement)
    return []
