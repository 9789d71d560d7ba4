"""When and where each attempt of a run waited and worked."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from flows.wire.report import AttemptReport, JobReport, RunReport
from flows.wire.status import Status

_MOST_ROWS = 80
_PHASES = {
    "run": "build",
    "deploy": "deploy",
    "pull": "deploy",
    "test": "test",
    "gtest": "test",
    "pytest": "test",
}
_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400)


@dataclass(frozen=True)
class Bar:
    phase: str
    name: str
    start: float
    """Seconds since the run was created."""
    seconds: float


@dataclass(frozen=True)
class Row:
    job: JobReport
    attempt: AttemptReport
    bars: Sequence[Bar]


@dataclass(frozen=True)
class Timeline:
    lanes: dict[tuple[str, str], list[Row]]
    """By worker and device; a job without a device has ''."""
    seconds: float
    ticks: Sequence[float]
    hidden: int

    def percent(self, seconds: float) -> str:
        return f"{100 * seconds / self.seconds:.2f}%"


def timeline(run: RunReport, now: datetime) -> Timeline | None:
    """None until something has been placed. A reused result took no time in this run."""
    tried = [(job, attempt) for job in run.jobs if not job.cached for attempt in job.attempts]
    if not tried:
        return None
    longest = sorted(tried, key=lambda pair: pair[1].placed - (pair[1].finished or now))
    lanes: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for job, attempt in sorted(longest[:_MOST_ROWS], key=lambda pair: pair[1].id):
        bars = [
            Bar(phase, name, (start - run.created).total_seconds(), (end - start).total_seconds())
            for phase, name, start, end in _spans(job, attempt, now)
            if end > start
        ]
        lanes[attempt.worker, attempt.device or ""].append(Row(job, attempt, bars))
    seconds = max(((run.finished or now) - run.created).total_seconds(), 0.1)
    step = next((tick for tick in _TICKS if seconds / tick <= 5), seconds / 4)
    return Timeline(
        lanes=dict(sorted(lanes.items())),
        seconds=seconds,
        ticks=[step * n for n in range(6) if step * n < seconds * 0.9],
        hidden=max(0, len(tried) - _MOST_ROWS),
    )


def _spans(
    job: JobReport, attempt: AttemptReport, now: datetime
) -> Iterator[tuple[str, str, datetime, datetime]]:
    end = attempt.finished or now
    started = attempt.started or end
    same_shard = [other for other in job.attempts if other.shard == attempt.shard]
    earlier = [other.finished for other in same_shard if other.id < attempt.id and other.finished]
    yield "queue", "queued", max(earlier, default=job.queued or attempt.placed), started
    yield "setup", "on the worker", started, end
    length = (end - started).total_seconds()
    for step in attempt.steps:
        until = length if step.status is Status.RUNNING else step.start + step.duration
        # The times are a worker's word, so they are kept within the attempt.
        start, stop = (timedelta(seconds=min(max(at, 0), length)) for at in (step.start, until))
        yield _PHASES.get(step.kind, "setup"), step.name, started + start, started + stop
    if job.failures and job.finished and all((a.finished or now) <= end for a in job.attempts):
        yield "triage", "triage", end, job.finished
