"""What the table and the plain lines both say about a job."""

from datetime import UTC, datetime

from flows.wire.outcome import StepResult
from flows.wire.report import AttemptReport, JobReport
from flows.wire.status import Reason, Status
from orchestrator.reports.digest import waiting
from orchestrator.reports.wording import counts, one_line, shorten

MARKS = {
    Status.AWAITING_APPROVAL: "?",
    Status.QUEUED: "·",
    Status.RUNNING: "▸",
    Status.SKIPPED: "-",
    Status.PASSED: "✓",
    Status.CANCELLED: "■",
    Status.ERROR: "!",
    Status.FAILED: "✗",
}


def place(attempt: AttemptReport) -> str:
    if attempt.device is None:
        return attempt.worker
    return f"{attempt.device} (virtual)" if attempt.virtual else attempt.device


def latest(job: JobReport) -> list[AttemptReport]:
    """The last attempt of each shard."""
    return list({attempt.shard: attempt for attempt in job.attempts}.values())


def elapsed(job: JobReport) -> float | None:
    starts = [attempt.started for attempt in job.attempts if attempt.started]
    if job.cached or not starts:
        return None
    ends = [attempt.finished or datetime.now(UTC) for attempt in job.attempts]
    return (max(ends) - min(starts)).total_seconds()


def remarks(job: JobReport) -> str:
    """Its tests, why it did not pass or what it waits for, and its devices."""
    tests = counts(job.tests)
    devices = sorted({place(attempt) for attempt in latest(job) if attempt.device})
    said_elsewhere = job.reason in (Reason.TESTS_FAILED, Reason.STEP_FAILED) and job.failures
    parts = [
        "cached" if job.cached else "",
        tests,
        "" if said_elsewhere else job.message.partition("\n")[0] or job.reason,
        waiting(job),
        "does not block"
        if job.status in (Status.FAILED, Status.ERROR) and not job.blocking
        else "",
        f"on {', '.join(devices)}" if devices else "",
    ]
    return one_line("; ".join(filter(None, parts)))


def step_remark(step: StepResult) -> str:
    troubled = step.status in (Status.FAILED, Status.ERROR)
    return shorten(step.message.partition("\n")[0], 200) if troubled else ""
