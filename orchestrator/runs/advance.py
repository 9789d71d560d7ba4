"""Taking a run forward: each job waits for its needs, is reused or run, and ends."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from rigci.flows.globs import select
from rigci.flows.wire.spec import Artifact, JobDefinition, Take, Trust
from rigci.flows.wire.status import Reason, Status, Verdict, worst
from rigci.orchestrator import lifecycle
from rigci.orchestrator.farm import Farm, mode_of
from rigci.orchestrator.lab.caches import may_build_on
from rigci.orchestrator.lab.holds import begin_holding
from rigci.orchestrator.lab.leases import stop_attempts
from rigci.orchestrator.lab.queue import entry_for
from rigci.orchestrator.lab.secrets import granted_secrets
from rigci.orchestrator.model.records import (
    Attempt,
    Entry,
    Job,
    Judgement,
    Purpose,
    Run,
    Stage,
)
from rigci.orchestrator.model.triage import Hardware
from rigci.orchestrator.runs import concurrency
from rigci.orchestrator.store import (
    attempts,
    jobs,
    lab,
    levels,
    queue,
    results,
    rollups,
    runs,
    triage,
)
from rigci.orchestrator.store.database import RUN_FINISHED, SCHEDULE, Db, signal


def earlier_result(farm: Farm, db: Db, run: Run, job: Job) -> Job | None:
    """A clean pass that can stand for the job. The caller checks that its artifacts are kept."""
    if not job.spec.job.reuse or run.rerun_of:
        return None
    if run.replay and job.name in run.options.jobs:
        return None  # A stored pass cannot show a failure again.
    specs = [job.spec.model_copy(update={"trust": Trust()})]
    # Forks that belong to no pull request cannot be told apart, so they share nothing.
    specs += [job.spec] if run.pr or run.tried_by else []
    for earlier in results.passes_with(db, [spec.fingerprint for spec in specs]):
        if _is_clean(earlier) and _same_conditions(farm, db, run, job, earlier):
            return earlier
    return None


def _is_clean(job: Job) -> bool:
    only_infra = all(failure.verdict is Verdict.INFRA for failure in job.findings.failures)
    return only_infra and not (job.findings.tests.flaky or job.findings.untested or job.blocking)


def _same_conditions(farm: Farm, db: Db, run: Run, job: Job, earlier: Job) -> bool:
    """What decides a result and is not in the spec."""
    theirs = runs.get(db, earlier.run_id)
    final = attempts.latest_by_shard(attempts.of_job(db, earlier.id)).values()
    if mode_of(earlier.scope) is not mode_of(job.scope) or results.withdrawn(db).taint(final):
        return False
    if not may_build_on(farm, run, theirs):
        return False
    # Artifacts may hold what a secret opened.
    if granted_secrets(farm, theirs, earlier).keys() != granted_secrets(farm, run, job).keys():
        return False
    if job.spec.job.metrics and run.base not in (None, theirs.base, theirs.tested):
        return False
    if job.spec.job.metrics and not run.base:
        # Only the branch's own runs were held to its level, and only to that of their time.
        compared = theirs.branch == run.branch and not (theirs.base or theirs.replay)
        if not compared or earlier.id < levels.last_change(db, job.spec):
            return False
    of_the_target = theirs.branch == run.base_branch and not theirs.snapshot
    if job.spec.job.runs_tests and run.base and not (theirs.base or of_the_target):
        return False  # Nothing has checked that it lost no tests.
    if farm.mode.always_allows_virtual and job.spec.job.device:
        # The spec does not say which kind of device the earlier job had.
        here = {(d.report.soc, d.report.virtual) for d in lab.all_devices(db, scope=farm.scope)}
        return all((attempt.soc, attempt.virtual) in here for attempt in final)
    return True


def recorded_durations(db: Db, job: Job) -> dict[str, float]:
    """Seconds by test id, by which shards split the job."""
    need = job.spec.job.device
    if need is None:
        return rollups.durations(db, job.spec, [Hardware()])
    known = (device.report.soc or "" for device in lab.all_devices(db, scope=job.scope))
    socs = sorted({soc.upper() for soc in ([need.soc] if need.soc else known)})
    choices = [Hardware(soc, virtual) for virtual in (False, True) for soc in socs]
    return rollups.durations(db, job.spec, choices)


Judge = Callable[[Farm, Db, Run, Job, Sequence[Attempt]], Judgement | None]
"""Given a job whose shards have ended; None if triage will end the job later."""

REDOS = 3
"""How often a shard is run again after its worker or device failed it."""


def advance(farm: Farm, db: Db, run: Run, job: Job, judge: Judge) -> list[Entry]:
    """Take a dirty job as far as it can go now. Returns the shards that it wants queued."""
    if job.stage == Stage.ACTIVE:
        return _supervise(farm, db, run, job, judge)
    if job.stage != Stage.DONE and job.halt:
        conclude(farm, db, job, _cancelled(run, job))
    elif job.stage == Stage.WAITING:
        return _release(farm, db, run, job)
    else:
        jobs.mark_seen(db, job.id)
    return []


def conclude(farm: Farm, db: Db, job: Job, judgement: Judgement) -> None:
    lifecycle.end(db, job, judgement, farm.now())
    if job.spec.job.groups:
        jobs.wake(db, job.id)  # The scheduler's next pass hands the groups on.
    if job.spec.job.shards > 1 and job.spec.job.artifacts:
        _tell_shards_apart(db, job)


def fail(farm: Farm, db: Db, job_id: int, message: str) -> None:
    """End a job that rigci itself cannot deal with. It must not pass, and none of it may go on."""
    job = jobs.get(db, job_id)
    if job.stage is Stage.DONE:
        jobs.mark_seen(db, job.id)
    else:
        lifecycle.halt(db, job.id, Reason.INCOMPLETE, message)
        stop_attempts(db, attempts.of_job(db, job.id))
        failed = Judgement(status=Status.ERROR, reason=Reason.INCOMPLETE, message=message)
        conclude(farm, db, job, failed)
    end_if_done(farm, db, runs.get(db, job.run_id))
    signal(db, SCHEDULE)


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


def _cancelled(run: Run, job: Job) -> Judgement:
    message = f"cancelled by {run.cancelled_by}" if run.cancelled_by else job.message
    return Judgement(status=Status.CANCELLED, reason=Reason.CANCELLED, message=message)


def _release(farm: Farm, db: Db, run: Run, job: Job) -> list[Entry]:
    if skip := job.spec.job.skip:
        status = Status.FAILED if skip.reason is Reason.INVALID_FLOW else Status.SKIPPED
        blocking = skip.reason is not Reason.CONDITION
        conclude(farm, db, job, Judgement(status=status, blocking=blocking, **dict(skip)))
        return []
    needed = jobs.finished_needs(db, job.id) if job.spec.job.needs else []
    if needed is None:
        jobs.mark_seen(db, job.id)
        return []
    if job.spec.job.pending:
        # Planning reads git, so it is done on triage's thread.
        jobs.mark_seen(db, job.id)
        triage.open_inquiry(db, job.id, job.scope)
        return []
    inherited = _inheritance(db, needed, job.spec.job)
    if isinstance(inherited, Judgement):
        conclude(farm, db, job, inherited)
        return []
    if not concurrency.has_turns(db, run, job, own=False):
        jobs.mark_seen(db, job.id)
        return []
    job = replace(job, spec=job.spec.model_copy(update={"artifacts": inherited}), queued=farm.now())
    earlier = jobs.get(db, job.source_id) if job.source_id else earlier_result(farm, db, run, job)
    if earlier and farm.blobs.keep_all(db, artifacts_of(db, earlier)):
        lifecycle.reuse(db, job, earlier)
        passed = Judgement(
            status=Status.PASSED,
            message=f"the result of run {earlier.run_id} stands",
            blocking=False,
            usable=True,
            findings=earlier.findings,
        )
        conclude(farm, db, job, passed)
        return []
    if not concurrency.has_turns(db, run, job, own=True):
        jobs.mark_seen(db, job.id)
        return []
    lifecycle.activate(db, job)
    if job.spec.job.shards > 1:
        jobs.freeze_durations(db, job.id, recorded_durations(db, job))
    return [entry_for(farm, run, job, shard, ()) for shard in range(1, job.spec.job.shards + 1)]


def _inheritance(
    db: Db, needed: list[Job], needer: JobDefinition
) -> tuple[Artifact, ...] | Judgement:
    """The artifacts of the needed jobs, or why the job cannot run on them."""
    if failed := [job.name for job in needed if not (job.usable or job.name in needer.despite)]:
        message = f"it needs {', '.join(failed)}, which did not pass"
        return Judgement(status=Status.SKIPPED, reason=Reason.NEEDS_FAILED, message=message)
    files: dict[str, tuple[Artifact, str]] = {}
    for job in needed:
        for file in _taken(artifacts_of(db, job), job.name, needer.takes):
            first, maker = files.setdefault(file.path, (file, job.name))
            if first.sha256 != file.sha256:
                makers = (
                    f"two shards of {maker}" if maker == job.name else f"{maker} and {job.name}"
                )
                message = f"{makers} made different files at {file.path}; give each its own path"
                if maker != job.name:
                    message += ", or use `separate: true` or `artifacts: false` in `needs`"
                return Judgement(
                    status=Status.FAILED, reason=Reason.ARTIFACT_CONFLICT, message=message
                )
    return tuple(files[path][0] for path in sorted(files))


def _taken(files: list[Artifact], maker: str, takes: Sequence[Take]) -> Iterator[Artifact]:
    """Those of a needed job's files that this job asks for, at the paths that they get here."""
    if not (own := [take for take in takes if maker in take.jobs]):
        yield from files
    for take in own:
        apart = re.sub(r"[^\w.+]+", "-", maker).strip("-.") if take.separate else ""
        chosen = set(select([file.path for file in files], take.artifacts, folders=True))
        for file in (file for file in files if file.path in chosen):
            yield file.model_copy(update={"path": str(PurePosixPath(take.into, apart, file.path))})


def _may_redo(tried: Sequence[Attempt]) -> bool:
    """An image after which two boards were lost must not get at the others."""
    lost = (one.steps for one in tried if one.reason is Reason.DEVICE_LOST)
    flashed = (
        any(s.kind == "flash" and s.status is not Status.SKIPPED for s in own) for own in lost
    )
    return len(tried) <= REDOS and sum(flashed) < 2


def _supervise(farm: Farm, db: Db, run: Run, job: Job, judge: Judge) -> list[Entry]:
    if job.dirty:
        jobs.mark_seen(db, job.id)
    history = attempts.of_job(db, job.id)
    latest = attempts.latest_by_shard(history)
    lost: dict[int, list[Attempt]] = {}
    for shard in range(1, job.spec.job.shards + 1):
        if shard not in latest or latest[shard].status == Status.ERROR:
            lost[shard] = [attempt for attempt in history if attempt.shard == shard]
    due = [shard for shard, tried in lost.items() if _may_redo(tried) and not job.halt]
    if due:
        queued = queue.shards(db, job.id)
        return [entry_for(farm, run, job, n, lost[n]) for n in due if n not in queued]
    if any(attempt.live for attempt in latest.values()):
        return []
    if job.halt == Reason.CANCELLED:
        conclude(farm, db, job, _cancelled(run, job))
    elif job.halt and not history:
        conclude(
            farm, db, job, Judgement(status=Status.ERROR, reason=job.halt, message=job.message)
        )
    elif judgement := judge(farm, db, run, job, history):
        conclude(farm, db, job, judgement)
    return []


def end_if_done(farm: Farm, db: Db, run: Run) -> None:
    now = farm.now()
    if run.finished:
        runs.update(db, run.id, now)
    if run.finished or runs.update_if_busy(db, run.id, now):
        return
    if run.auditing and not run.cancelled_by:
        runs.update(db, run.id, now)
        signal(db, triage.TRIAGE)
        return
    if run.options.tests and run.purpose == Purpose.FLOW:
        _require_selected_tests(db, run, jobs.of_run(db, run.id))
    if run.hold and run.purpose == Purpose.FLOW:
        begin_holding(farm, db, run)
    outcomes = jobs.outcomes(db, run.id)
    cancelled = run.auditing or any(status == Status.CANCELLED for status, _ in outcomes)
    runs.update(
        db,
        run.id,
        now,
        status=Status.CANCELLED if cancelled else worst(status for status, _ in outcomes),
        blocking=cancelled or any(blocking for _, blocking in outcomes),
        finished=now,
    )
    signal(db, RUN_FINISHED)


def _require_selected_tests(db: Db, run: Run, done: list[Job]) -> None:
    """A job need not hold the tests that `--test` names, but some job must have executed each."""
    testing = [job for job in done if job.spec.selection.tests]
    ids = [attempt.id for attempt in attempts.of_jobs(db, [job.result_id for job in testing])]
    missing = sorted(set(run.options.tests) - results.executed_tests(db, ids))
    if missing and not any(job.blocking for job in testing):
        message = f"no job executed the test {', '.join(missing)}; check the id given to --test"
        for job in testing:
            lifecycle.overturn(db, job, Reason.NO_TESTS, message)
