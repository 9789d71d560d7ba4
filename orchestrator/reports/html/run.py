"""Everything that the page of a run shows: its graph, its timeline and its cards."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from rigci.flows.wire.report import AttemptReport, JobReport, RunReport
from rigci.flows.wire.status import Status
from rigci.flows.wire.steps import StepKind
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Run
from rigci.orchestrator.reports.html.cards import Cards, cards
from rigci.orchestrator.reports.html.render import Summary, summaries
from rigci.orchestrator.reports.run import run_command, run_reports
from rigci.orchestrator.reports.wording import abridge
from rigci.orchestrator.store import listings
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.listings import FileListing

_ROW = 30

_PADDING = 4

_NAME_LENGTH = 36

_CHARACTER = 7.6

_BESIDE_NAME = 52

_GAP_X, _GAP_Y = 48, 12

_MOST_ROWS = 8


@dataclass(frozen=True, kw_only=True)
class Box:
    """Jobs that need the same jobs and are needed by the same jobs, so that they share arrows."""

    x: int
    y: int
    width: int
    jobs: Sequence[JobReport]
    hidden: int

    @property
    def height(self) -> int:
        return _ROW * (len(self.jobs) + bool(self.hidden)) + 2 * _PADDING

    def top(self, row: int) -> int:
        return _PADDING + _ROW * row

    def label(self, job: JobReport) -> str:
        return abridge(job.name, _NAME_LENGTH)


@dataclass(frozen=True)
class Graph:
    boxes: Sequence[Box]
    arrows: Sequence[str]
    """SVG paths."""
    width: int
    height: int


def graph(jobs: Sequence[JobReport]) -> Graph | None:
    """None where no job needs another. The jobs come needs first."""
    if not any(job.needs for job in jobs):
        return None
    groups = _groups(jobs)
    group_of = {job.name: index for index, group in enumerate(groups) for job in group}
    needs = [{group_of[name] for name in group[0].needs} for group in groups]
    depths: list[int] = []
    ancestors: list[set[int]] = []
    columns: dict[int, list[int]] = defaultdict(list)
    for index, needed in enumerate(needs):
        depths.append(max((depths[other] + 1 for other in needed), default=0))
        columns[depths[index]].append(index)
        implied = {far for near in needed for far in ancestors[near]}
        ancestors.append(needed | implied)
        needs[index] = needed - implied

    boxes: dict[int, Box] = {}
    x = 1
    for _, column in sorted(columns.items()):
        longest = max(len(job.name) for index in column for job in groups[index])
        width = round(max(10, min(longest, _NAME_LENGTH)) * _CHARACTER) + _BESIDE_NAME
        tops = {index: min((boxes[n].y for n in needs[index]), default=1) for index in column}
        y = 1
        for index in sorted(column, key=tops.__getitem__):
            boxes[index] = _box(groups[index], x, max(y, tops[index]), width)
            y = boxes[index].y + boxes[index].height + _GAP_Y
        x += width + _GAP_X
    return Graph(
        boxes=list(boxes.values()),
        arrows=[_arrow(boxes[n], boxes[index]) for index in boxes for n in sorted(needs[index])],
        width=x - _GAP_X + 1,
        height=max(box.y + box.height for box in boxes.values()) + 1,
    )


def _groups(jobs: Sequence[JobReport]) -> list[list[JobReport]]:
    dependants: dict[str, list[str]] = defaultdict(list)
    for job in jobs:
        for name in job.needs:
            dependants[name].append(job.name)
    groups: dict[tuple[frozenset[str], ...], list[JobReport]] = defaultdict(list)
    for job in jobs:
        groups[frozenset(job.needs), frozenset(dependants[job.name])].append(job)
    return list(groups.values())


def _box(jobs: Sequence[JobReport], x: int, y: int, width: int) -> Box:
    shown = jobs
    if len(jobs) > _MOST_ROWS:
        urgent = sorted(jobs, key=lambda job: (job.status is Status.PASSED, not job.finished))
        shown = urgent[: _MOST_ROWS - 1]
    return Box(x=x, y=y, width=width, jobs=shown, hidden=len(jobs) - len(shown))


def _arrow(start: Box, end: Box) -> str:
    middle = _PADDING + _ROW // 2
    y1, y2, bend = start.y + middle, end.y + middle, end.x - _GAP_X // 2
    curve = f"C{bend} {y1} {bend} {y2} {end.x} {y2}"
    return f"M{start.x + start.width} {y1}H{end.x - _GAP_X}{curve}m-6 -4l6 4l-6 4"


_MOST_LANES = 80

_PHASES = {
    **{kind.value: "deploy" for kind in StepKind if kind.traits.needs_device},
    **{
        kind.value: "test" if kind.runs_tests else "build" for kind in StepKind if kind.runs_program
    },
    StepKind.CONSOLE.value: "test",
}

_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400)


@dataclass(frozen=True)
class Bar:
    phase: str
    name: str
    start: float
    """Seconds since the run was admitted."""
    seconds: float


@dataclass(frozen=True)
class TimelineRow:
    job: JobReport
    attempt: AttemptReport
    bars: Sequence[Bar]


@dataclass(frozen=True)
class RunTimeline:
    lanes: dict[tuple[str, str], list[TimelineRow]]
    """By worker and device; a job without a device has ''."""
    seconds: float
    ticks: Sequence[float]
    hidden: int

    def percent(self, seconds: float) -> str:
        return f"{100 * seconds / self.seconds:.2f}%"


def timeline(run: RunReport, now: datetime) -> RunTimeline | None:
    """None until something has been placed. A reused result took no time in this run."""
    tried = [(job, attempt) for job in run.jobs if not job.cached for attempt in job.attempts]
    if not tried:
        return None
    began = run.admitted or run.created
    longest = sorted(tried, key=lambda pair: pair[1].placed - (pair[1].finished or now))
    lanes: dict[tuple[str, str], list[TimelineRow]] = defaultdict(list)
    for job, attempt in sorted(longest[:_MOST_LANES], key=lambda pair: pair[1].id):
        bars = [
            Bar(phase, name, (start - began).total_seconds(), (end - start).total_seconds())
            for phase, name, start, end in _spans(job, attempt, now)
            if end > start
        ]
        lanes[attempt.worker, attempt.device or ""].append(TimelineRow(job, attempt, bars))
    seconds = max(((run.finished or now) - began).total_seconds(), 0.1)
    step = next((tick for tick in _TICKS if seconds / tick <= 5), seconds / 4)
    return RunTimeline(
        lanes=dict(sorted(lanes.items())),
        seconds=seconds,
        ticks=[step * n for n in range(6) if step * n < seconds * 0.9],
        hidden=max(0, len(tried) - _MOST_LANES),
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


_MOST_FILES = 8


@dataclass(frozen=True, kw_only=True)
class RunView:
    run: RunReport
    cards: Cards
    graph: Graph | None
    timeline: RunTimeline | None
    summaries: Sequence[Summary]
    files: FileListing
    command: str


def run_view(farm: Farm, db: Db, run: Run, most_failures: int, rows: int | None = None) -> RunView:
    (report,) = run_reports(farm, db, [run])
    return RunView(
        run=report,
        cards=cards([report], most_failures, rows=rows),
        graph=graph(report.jobs),
        timeline=timeline(report, farm.now()),
        summaries=summaries(
            (job, attempt)
            for job in report.jobs
            for attempt in {one.shard: one for one in job.attempts}.values()
        ),
        files=listings.files(db, run.id, limit=_MOST_FILES),
        command=run_command(run, virtual=any(job.virtual for job in report.jobs)),
    )
