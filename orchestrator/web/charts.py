"""Line charts of one series each, laid out in percentages so that they fit any width."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from rigci.flows.wire.history import Execution
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator.store.figures import Measured

_MARGIN = 3


@dataclass(frozen=True, slots=True)
class Point:
    value: float
    commit: str
    job_id: int
    mark: str = ""
    """What was wrong with it, if anything."""


@dataclass(frozen=True)
class Chart:
    title: str
    subtitle: str
    points: Sequence[Point]
    """Oldest first."""
    in_seconds: bool

    @property
    def ticks(self) -> list[float]:
        """Three round values that span the points and zero."""
        values = [0, *(point.value for point in self.points)]
        unit = 60 if self.in_seconds and max(values) > 60 else 1
        low, high = -_round_up(-min(values)), _round_up(max(values) / unit) * unit
        high = high if max(values) <= high < math.inf else max(values)
        return [low, low / 2 + high / 2, high] if low < high else [0, 0.5, 1]

    @property
    def places(self) -> list[tuple[float, float, Point]]:
        """Each point with its distance from the left and from the top."""
        low, _, high = self.ticks
        step = (100 - 2 * _MARGIN) / max(1, len(self.points) - 1)
        first = _MARGIN if len(self.points) > 1 else 50
        # In units of the larger end, since a difference of two floats can overflow.
        unit = max(high, -low)
        top, span = high / unit, high / unit - low / unit
        return [
            (round(first + n * step, 1), round(100 * (top - p.value / unit) / span, 1), p)
            for n, p in enumerate(self.points)
        ]


def _round_up(value: float) -> float:
    if not 1e-300 < value < 1e300:
        return value
    power = 10.0 ** math.floor(math.log10(value))
    return next(n * power for n in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12) if n * power >= value)


def trend_charts(trend: Iterable[Measured]) -> list[Chart]:
    """Metrics first, then each job's duration."""
    metrics: dict[tuple[str, str], list[Point]] = defaultdict(list)
    durations: dict[str, list[Point]] = defaultdict(list)
    for one in trend:
        mark = "" if one.status is Status.PASSED else str(one.status)
        durations[one.job].append(Point(one.seconds, one.commit, one.job_id, mark))
        mark = "a metric of the job regressed" if one.reason is Reason.METRIC_REGRESSED else ""
        for name, values in one.metrics.items():
            if values:
                metrics[name, one.job].append(Point(median(values), one.commit, one.job_id, mark))
    return [
        *(Chart(name, job, points, False) for (name, job), points in sorted(metrics.items())),
        *(Chart("Duration", job, points, True) for job, points in durations.items()),
    ]


def duration_charts(executions: Sequence[Execution]) -> list[Chart]:
    """One test's duration in each job that runs it."""
    series: dict[str, list[Point]] = defaultdict(list)
    for one in reversed(executions):
        if one.duration is not None and one.status != "skipped" and not one.withdrawn:
            mark = "" if one.status == "passed" else str(one.status)
            point = Point(one.duration, one.commit, one.job_id, mark)
            series[f"{one.flow} / {one.job}"].append(point)
    return [Chart("Duration", job, points, True) for job, points in sorted(series.items())]
