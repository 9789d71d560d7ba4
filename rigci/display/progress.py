"""A run under way: a table of its jobs and steps, or lines for a pipe."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.text import Text

from rigci.flows.wire.outcome import StepResult
from rigci.flows.wire.report import AttemptReport, JobReport, RunReport
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator.reports.digest import waiting
from rigci.orchestrator.reports.wording import counts, duration, one_line, shorten
from rigci.output import COLOURS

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
            yield number, f"  {step.name}: skipped{' by its condition' * step.needless}"
        elif step.status.finished and (step.index is not None or step.status != Status.PASSED):
            why = f": {step_remark(step)}" if step_remark(step) else ""
            # Whether that fails the job is decided only over all shards, and a line stays as it is.
            empty = step.status == Status.PASSED and not all(step.executed.values())
            ending = _emptiness(step) if empty else step.status
            yield (number, ending), f"  {step.name}: {ending} in {duration(step.duration)}{why}"
    if attempt.status == Status.ERROR:
        yield "error", f"error on {place(attempt)}: {attempt.message or attempt.reason}"


def _emptiness(step: StepResult) -> str:
    parts = ", ".join(part for part, count in step.executed.items() if not count)
    return "executed no test" + (f" of {shorten(parts, 200)}" if parts else "")


_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"

_NAME_WIDTH = 44

_TROUBLE = (Status.FAILED, Status.ERROR)

# When not every job fits on the screen, these go first.
_INTEREST = (Status.RUNNING, Status.FAILED, Status.ERROR, Status.QUEUED)


@dataclass(frozen=True)
class TableRow:
    depth: int
    status: Status
    name: str
    seconds: float | None
    remark: str = ""


class RunTable:
    def __init__(self, report: RunReport) -> None:
        self._report = report

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        """One frame of the live table, in as much detail as the screen has room for."""
        jobs, room = self._report.jobs, max(console.height - 4, 1)
        for expanded in (tuple(Status), (Status.RUNNING, *_TROUBLE), (Status.RUNNING,), ()):
            if len(rows := _rows(jobs, expanded)) <= room:
                break
        rest: list[TableRow] = []
        if len(rows) > room:
            rows.sort(key=lambda row: (*_INTEREST, row.status).index(row.status))
            rows, rest = rows[:room], rows[room:]
        spinner = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]
        lines = [heading(self._report), Text(), *_draw(rows, options.max_width, spinner)]
        if rest:
            hidden = Counter(row.status for row in rest)
            lines.append(Text("  and " + ", ".join(f"{n} {s}" for s, n in hidden.items()), "dim"))
        for line in lines:
            line.truncate(options.max_width, overflow="ellipsis")
            yield line

    def lines(self, width: int | None) -> list[Text]:
        """The table to keep. A long run shows the steps only of jobs that need a look."""
        rows = _rows(self._report.jobs, tuple(Status))
        if len(rows) > 24:
            rows = _rows(self._report.jobs, (Status.RUNNING, *_TROUBLE))
        body = _draw(rows, width, MARKS[Status.RUNNING])
        return [heading(self._report), *([Text(), *body] if body else [])]


def heading(report: RunReport) -> Text:
    tip = report.base if report.tested != report.commit else None
    return Text.assemble(
        (one_line(f"Run {report.id}: {report.flow}"), "bold"),
        one_line(f" of {report.repo} at {report.commit[:10]} "),
        f"merged with {tip[:10]} " if tip else "",
        (one_line(f"({report.title})") if report.title else "", "dim"),
    )


def _rows(jobs: Sequence[JobReport], expanded: Sequence[Status]) -> list[TableRow]:
    rows = []
    for job in jobs:
        rows.append(TableRow(0, job.status, job.name, elapsed(job), remarks(job)))
        if job.status in expanded and not job.cached:
            rows.extend(_under(job))
    return rows


def _under(job: JobReport) -> Iterator[TableRow]:
    """A job's steps; with shards or repeated attempts, under a row for each attempt."""
    if len(job.attempts) == 1 and job.shards == 1:
        yield from _steps(job.attempts[0], 1)
        return
    for number, attempt in enumerate(job.attempts, 1):
        name = f"shard {attempt.shard}" if job.shards > 1 else f"attempt {number}"
        seconds = _since_start(attempt) if attempt.started else None
        why = f"; {attempt.message}" if attempt.status == Status.ERROR else ""
        yield TableRow(1, attempt.status, name, seconds, f"on {place(attempt)}{why}")
        if attempt in latest(job) and attempt.status != Status.PASSED:
            yield from _steps(attempt, 2)


def _steps(attempt: AttemptReport, depth: int) -> Iterator[TableRow]:
    for step in attempt.steps:
        if step.index is None and step.status == Status.PASSED and step.duration < 1:
            continue
        seconds = None if step.status == Status.SKIPPED else step.duration
        if not step.status.finished:
            seconds = _since_start(attempt) - step.start
        yield TableRow(depth, step.status, step.name, seconds, step_remark(step))


def _since_start(attempt: AttemptReport) -> float:
    end = attempt.finished or datetime.now(UTC)
    return (end - (attempt.started or end)).total_seconds()


def _draw(rows: Sequence[TableRow], width: int | None, running: str) -> list[Text]:
    """Without a width nothing is cut."""
    name_width = max((2 * row.depth + cell_len(one_line(row.name)) for row in rows), default=0)
    if width:
        job_names = (cell_len(row.name) for row in rows if not row.depth)
        name_width = min(name_width, max(min(_NAME_WIDTH, width // 3), *job_names, 0), width // 2)
    status_width = max((len(row.status) for row in rows), default=0)
    lines = []
    for row in rows:
        colour = COLOURS.get(row.status, "dim")
        name = Text(one_line(row.name), "" if row.depth else "bold")
        name.truncate(name_width - 2 * row.depth, overflow="ellipsis", pad=True)
        quiet = row.depth and row.status == Status.PASSED
        line = Text.assemble(
            "  " * (row.depth + 1),
            (running if row.status == Status.RUNNING else MARKS[row.status], colour),
            " ",
            name,
            (f"  {row.status:{status_width}}", "dim" if quiet else colour),
            (f" {'' if row.seconds is None else duration(row.seconds):>7}  ", "dim"),
            one_line(row.remark),
        )
        line.rstrip()
        if width:
            line.truncate(width, overflow="ellipsis")
        lines.append(line)
    return lines
