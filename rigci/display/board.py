"""The table of a run's jobs and steps."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.text import Text

from flows.wire.report import AttemptReport, JobReport, RunReport
from flows.wire.status import Status
from orchestrator.reports.wording import duration, one_line
from rigci.display.facts import MARKS, elapsed, latest, place, remarks, step_remark
from rigci.output import COLOURS

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_NAME_WIDTH = 44
_TROUBLE = (Status.FAILED, Status.ERROR)
# When not every job fits on the screen, these go first.
_INTEREST = (Status.RUNNING, Status.FAILED, Status.ERROR, Status.QUEUED)


@dataclass(frozen=True)
class Row:
    depth: int
    status: Status
    name: str
    seconds: float | None
    remark: str = ""


class Board:
    def __init__(self, report: RunReport) -> None:
        self._report = report

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        """One frame of the live table, in as much detail as the screen has room for."""
        jobs, room = self._report.jobs, max(console.height - 4, 1)
        for expanded in (tuple(Status), (Status.RUNNING, *_TROUBLE), (Status.RUNNING,), ()):
            if len(rows := _rows(jobs, expanded)) <= room:
                break
        rest: list[Row] = []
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
    return Text.assemble(
        (one_line(f"Run {report.id}: {report.flow}"), "bold"),
        one_line(f" of {report.repo} at {report.commit[:10]} "),
        (one_line(f"({report.title})") if report.title else "", "dim"),
    )


def _rows(jobs: Sequence[JobReport], expanded: Sequence[Status]) -> list[Row]:
    rows = []
    for job in jobs:
        rows.append(Row(0, job.status, job.name, elapsed(job), remarks(job)))
        if job.status in expanded and not job.cached:
            rows.extend(_under(job))
    return rows


def _under(job: JobReport) -> Iterator[Row]:
    """A job's steps; with shards or repeated attempts, under a row for each attempt."""
    if len(job.attempts) == 1 and job.shards == 1:
        yield from _steps(job.attempts[0], 1)
        return
    for number, attempt in enumerate(job.attempts, 1):
        name = f"shard {attempt.shard}" if job.shards > 1 else f"attempt {number}"
        seconds = _since_start(attempt) if attempt.started else None
        why = f"; {attempt.message}" if attempt.status == Status.ERROR else ""
        yield Row(1, attempt.status, name, seconds, f"on {place(attempt)}{why}")
        if attempt in latest(job) and attempt.status != Status.PASSED:
            yield from _steps(attempt, 2)


def _steps(attempt: AttemptReport, depth: int) -> Iterator[Row]:
    for step in attempt.steps:
        if step.index is None and step.status == Status.PASSED and step.duration < 1:
            continue
        seconds = None if step.status == Status.SKIPPED else step.duration
        if not step.status.finished:
            seconds = _since_start(attempt) - step.start
        yield Row(depth, step.status, step.name, seconds, step_remark(step))


def _since_start(attempt: AttemptReport) -> float:
    end = attempt.finished or datetime.now(UTC)
    return (end - (attempt.started or end)).total_seconds()


def _draw(rows: Sequence[Row], width: int | None, running: str) -> list[Text]:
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
