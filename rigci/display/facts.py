"""What the table and the plain lines both say about a job."""

from datetime import UTC, datetime

from flows.report import AttemptReport, JobReport
from flows.status import Status
from orchestrator.reports.wording import counts, one_line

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
    said_by_counts = job.reason == "tests-failed" and tests
    parts = [
        "cached" if job.cached else "",
        tests,
        "" if said_by_counts else job.message.partition("\n")[0] or job.reason,
        job.waiting_for,
        "does not block"
        if job.status in (Status.FAILED, Status.ERROR) and not job.blocking
        else "",
        f"on {', '.join(devices)}" if devices else "",
    ]
    return one_line("; ".join(filter(None, parts)))
