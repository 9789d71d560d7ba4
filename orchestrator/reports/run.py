"""A run's report, built with a fixed number of queries however large the run."""

import hashlib
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from urllib.parse import quote

from rigci.flows.wire.cases import Case, CaseStatus
from rigci.flows.wire.report import (
    ArtifactReport,
    AttemptReport,
    CaseReport,
    Failure,
    HeldDevice,
    JobReport,
    RunReport,
    RunSummary,
)
from rigci.flows.wire.status import Status, Verdict
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import FARM, Attempt, Entry, Job, Run, Stage
from rigci.orchestrator.reports.lab import Waits
from rigci.orchestrator.reports.wording import one_line
from rigci.orchestrator.runs.concurrency import awaited
from rigci.orchestrator.store import attempts, jobs, lab, queue, results, runs
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.triage.results import Reading
from rigci.orchestrator.triage.verdicts import settled


def stamp(commit: str, created: datetime) -> str:
    """Tells a run from those that have its number on another farm or in another `RIGCI_HOME`."""
    return hashlib.sha256(f"{commit} {created.timestamp():.3f}".encode()).hexdigest()[:8]


def run_command(run: Run, *, virtual: bool) -> str:
    start, end = _command(run, run.options.jobs, virtual)
    return start + _flags("--test", run.options.tests) + end


def with_commands(run: Run, job: Job, *, virtual: bool) -> tuple[Failure, ...]:
    """The job's failures, each with its command."""
    if not job.findings.failures:
        return ()
    levels = {one.name: one.against for one in job.findings.metrics if one.regressed}
    start, end = _command(run, [job.name], virtual)
    selected = _flags("--test", job.spec.selection.tests)

    def command(failure: Failure) -> str:
        test = None if failure.needs_company else failure.test
        tests = f" --test {_quote(test)}" if test and one_line(test) == test else selected
        line = start + tests + end
        # The default branch's run has no base of its own to bring.
        level = None if run.base else levels.get(failure.metric or "")
        return f"{line} --base {level}" if level else line

    return tuple(
        failure.model_copy(update={"reproduce": command(failure)})
        for failure in job.findings.failures
    )


def _command(run: Run, jobs: Sequence[str], virtual: bool) -> tuple[str, str]:
    """What stands before its tests, and after them.

    `--from` brings the commit, flow, event, inputs, base and virtual devices.
    """
    flow = [run.flow] if _can_be_typed([run.flow]) and not run.flow.startswith("-") else []
    start = _typed("run", *flow, "--from", str(run.id)) + _flags("--job", jobs)
    end = ["--repeat", str(run.options.repeat)] if run.options.repeat > 1 else []
    # A farm's devices are not here, and virtual ones are numbered anew.
    if run.options.device and run.scope != FARM and not virtual:
        end += ["--device", run.options.device]
    return f"rigci{start}", _typed(*end, "--stamp", stamp(run.commit, run.created))


def _flags(flag: str, values: Sequence[str]) -> str:
    """Without the flag more runs than is needed, and the failure with it."""
    return "".join(f" {flag}{_typed(one)}" for one in values) if _can_be_typed(values) else ""


def _typed(*words: str) -> str:
    return "".join(f" {_quote(word)}" for word in words)


def _quote(word: str) -> str:
    """Even between single quotes, fish takes a backslash before these two for an escape."""
    quoted = shlex.quote(word)
    return re.sub(r"\\(?=[\\'])", r"'\\\\'", quoted) if "\\" in word else quoted


def _can_be_typed(values: Iterable[str]) -> bool:
    """Whether they come through a terminal or a comment unchanged."""
    return all(value and one_line(value) == value for value in values)


_RUN_FIELDS = [name for name in RunSummary.model_fields if name != "url"]

_ATTEMPT_FIELDS = list(AttemptReport.model_fields)


def run_summary(farm: Farm, run: Run) -> RunSummary:
    return RunSummary(url=f"{farm.url}/runs/{run.id}", **{f: getattr(run, f) for f in _RUN_FIELDS})


def run_report(farm: Farm, db: Db, run_id: int) -> RunReport:
    return run_reports(farm, db, [runs.get(db, run_id)])[0]


def run_reports(farm: Farm, db: Db, chosen: Sequence[Run]) -> list[RunReport]:
    by_id = {run.id: run for run in chosen}
    all_jobs = jobs.of_runs(db, by_id)
    attempts_of: dict[int, list[Attempt]] = defaultdict(list)
    for attempt in attempts.of_runs(
        db, by_id, [job.source_id for job in all_jobs if job.source_id]
    ):
        attempts_of[attempt.job_id].append(attempt)
    queued = {
        e.job_id: e for e in queue.of_runs(db, [run.id for run in chosen if not run.finished])
    }
    unfinished = {(job.run_id, job.name) for job in all_jobs if job.stage != Stage.DONE}
    waits = Waits(db)
    reports: dict[int, list[JobReport]] = defaultdict(list)
    for job in all_jobs:
        own = attempts_of[job.result_id if job.stage == Stage.DONE else job.id]
        pending = [name for name in job.spec.job.needs if (job.run_id, name) in unfinished]
        waiting = _waiting_for(farm, job, own, pending, queued.get(job.id), waits)
        if job.stage == Stage.WAITING and not waiting:
            waiting = awaited(db, by_id[job.run_id], job)
        report = _job_report(farm, by_id[job.run_id], job, own, waiting)
        reports[job.run_id].append(_as_judged(report))
    held = _held_devices(db) if any(run.hold for run in chosen) else {}
    return [
        RunReport(
            **dict(run_summary(farm, run)), jobs=tuple(reports[run.id]), held=held.get(run.id, ())
        )
        for run in chosen
    ]


def _held_devices(db: Db) -> dict[int, tuple[HeldDevice, ...]]:
    found: dict[int, tuple[HeldDevice, ...]] = defaultdict(tuple)
    for one in lab.all_devices(db):
        if one.held and one.reserved_by and one.reserved_until:
            device = HeldDevice(
                serial=one.serial,
                job=one.held.job,
                kind=one.report.kind,
                folder=one.held.attempt is not None and one.report.kind != "serial",
                reserved_by=one.reserved_by,
                until=one.reserved_until,
            )
            found[one.held.run] += (device,)
    return found


def _waiting_for(
    farm: Farm, job: Job, own: list[Attempt], pending: list[str], entry: Entry | None, waits: Waits
) -> str:
    if job.stage == Stage.DONE:
        return ""
    if job.stage == Stage.HELD:
        return "a maintainer's approval"
    if job.stage == Stage.WAITING:
        return ", ".join(pending)
    if entry:
        return waits.explain(entry)
    live = [attempt for attempt in own if attempt.live]
    if any(attempt.stopping for attempt in live):
        return "its worker to stop it"
    if farm.broker_trouble and any(attempt.nonce is None for attempt in live):
        return f"its worker to hear of it: {farm.broker_trouble}"
    ended = max((attempt.finished for attempt in own if attempt.finished), default=None)
    # Most verdicts take a moment, and that is not worth a word.
    in_triage = not live and ended and farm.now() - ended > timedelta(seconds=1)
    return "triage, which is running what it needs to know" if in_triage else ""


def _job_report(farm: Farm, run: Run, job: Job, own: list[Attempt], waiting: str) -> JobReport:
    final = list(attempts.latest_by_shard(own).values())
    need = job.spec.job.device
    socs = {attempt.soc for attempt in final if attempt.soc}
    virtual = any(attempt.virtual for attempt in final)
    soc = ", ".join(sorted(socs)) or (need.soc if need else None)
    failures = with_commands(run, job, virtual=virtual)
    return JobReport(
        **dict(job.findings.model_copy(update={"failures": failures})),
        id=job.id,
        name=job.name,
        url=f"{farm.url}/jobs/{job.id}",
        status=job.status,
        reason=job.reason,
        message=job.message,
        blocking=job.blocking,
        cached=job.source_id is not None and job.status == Status.PASSED,
        unstable=job.unstable,
        target_rules=job.spec.overruled,
        needs=job.spec.job.needs,
        outputs=attempts.outputs(own),
        matrix=job.spec.job.matrix,
        soc=soc,
        virtual=virtual,
        shards=job.spec.job.shards,
        waiting_for=waiting,
        queued=job.queued,
        finished=job.finished,
        attempts=tuple(AttemptReport(**{f: getattr(a, f) for f in _ATTEMPT_FIELDS}) for a in own),
    )


def _as_judged(job: JobReport) -> JobReport:
    """The job, with what failed only in the end marked on its attempts and steps.

    A worker calls an empty test step or a slow metric a pass, since it sees one shard and no base.
    """
    if job.status is not Status.FAILED:
        return job
    known = {s.name for one in job.attempts for s in one.steps if s.status is Status.FAILED}
    late = {f.step for f in job.failures if not (f.test or f.metric or f.verdict is Verdict.INFRA)}
    unexplained = all(one.status is not Status.FAILED for one in job.attempts)
    failed = {"status": Status.FAILED}

    def judged(attempt: AttemptReport) -> AttemptReport:
        steps = tuple(
            step.model_copy(update=failed)
            if step.status is Status.PASSED and step.name in late - known
            else step
            for step in attempt.steps
        )
        blamed = attempt.status is Status.PASSED and (unexplained or steps != attempt.steps)
        return attempt.model_copy(update={"steps": steps, **(failed if blamed else {})})

    return job.model_copy(update={"attempts": tuple(map(judged, job.attempts))})


def case_reports(db: Db, job: Job) -> list[CaseReport]:
    """Every test that the job's counts hold, with the status that it has there."""
    reading = Reading(db, job)
    tries: dict[tuple[int, str], list[Case]] = defaultdict(list)
    for attempt in reading.sound:
        for one in results.tries(db, attempt.id):
            tries[one.step, one.case.id].append(one.case)
    tests = settled(reading, job.findings.failures)
    return [_case_report(tries[key], tested.status) for key, tested in tests.items()]


def _case_report(tries: list[Case], status: CaseStatus) -> CaseReport:
    shown = next((case for case in tries if case.status == CaseStatus.FAILED), tries[0])
    return CaseReport(
        id=shown.id,
        group=shown.group,
        status=status,
        duration=shown.duration,
        message=shown.message,
        file=shown.file,
        line=shown.line,
        tries=len(tries),
    )


def artifact_reports(
    farm: Farm, db: Db, of_jobs: Sequence[Job], **equal: str
) -> list[ArtifactReport]:
    """One file for each job and path: the last attempt's, or else what a lost attempt left."""
    by_result: dict[int, list[Job]] = defaultdict(list)
    for job in of_jobs:
        by_result[job.result_id].append(job)
    makers = {attempt.id: attempt.job_id for attempt in attempts.of_jobs(db, by_result)}
    files = {
        (job.id, file.path): ArtifactReport(
            job=job.name,
            job_id=job.id,
            url=f"{farm.url}/jobs/{job.id}/artifacts/{quote(file.path)}",
            **dict(file),
        )
        for attempt_id, file in results.artifacts_of(db, makers, **equal)
        for job in by_result[makers[attempt_id]]
    }
    return [files[key] for key in sorted(files)]
