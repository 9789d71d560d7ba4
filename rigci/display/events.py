"""A run as lines for a pipe. Each has a key, so that it is printed once."""

from collections.abc import Iterator

from flows.wire.report import AttemptReport, JobReport, RunReport
from flows.wire.status import Status
from orchestrator.reports.digest import waiting
from orchestrator.reports.wording import duration, one_line
from rigci.display.facts import elapsed, place, remarks, step_remark

Event = tuple[object, str]


def events(report: RunReport) -> Iterator[Event]:
    if report.status == Status.AWAITING_APPROVAL:
        yield "approval", f"awaiting approval; a maintainer can run `rigci approve {report.id}`"
        return
    for job in report.jobs:
        for key, text in _of_job(job):
            yield (job.id, key), one_line(f"[{job.name}] {text}")


def _of_job(job: JobReport) -> Iterator[Event]:
    for attempt in () if job.cached else job.attempts:
        shard = f"shard {attempt.shard}: " if job.shards > 1 else ""
        for key, text in _of_attempt(attempt):
            yield (attempt.id, key), shard + text
    if job.status.finished:
        seconds = elapsed(job)
        time = "" if seconds is None else f" in {duration(seconds)}"
        yield job.status, ": ".join(filter(None, [f"{job.status}{time}", remarks(job)]))
    elif job.waiting_for:
        yield job.waiting_for, waiting(job)


def _of_attempt(attempt: AttemptReport) -> Iterator[Event]:
    if attempt.started:
        yield "started", f"started on {place(attempt)}"
    for number, step in enumerate(attempt.steps):
        if step.status == Status.SKIPPED:
            yield number, f"  {step.name}: skipped"
        elif step.status.finished and (step.index is not None or step.status != Status.PASSED):
            why = f": {step_remark(step)}" if step_remark(step) else ""
            yield number, f"  {step.name}: {step.status} in {duration(step.duration)}{why}"
    if attempt.status == Status.ERROR:
        yield "error", f"error on {place(attempt)}: {attempt.message or attempt.reason}"
