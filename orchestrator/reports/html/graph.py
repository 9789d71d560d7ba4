"""Where a run's jobs and the arrows between them are drawn."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from flows.wire.report import JobReport
from flows.wire.status import Status
from orchestrator.reports.wording import shorten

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
        return shorten(job.name, _NAME_LENGTH)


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
