"""Tests, metrics and durations over time, and their charts."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from statistics import NormalDist, median, median_low
from sys import float_info

from fastapi import APIRouter, Response

from rigci.flows.wire.history import Execution
from rigci.flows.wire.status import Status
from rigci.orchestrator.model.triage import Cause, Hardware
from rigci.orchestrator.reports.wording import duration
from rigci.orchestrator.store import history, listings
from rigci.orchestrator.store.figures import JobFigures, Shift, trend
from rigci.orchestrator.triage.mutes import unknown_test
from rigci.orchestrator.web import controls
from rigci.orchestrator.web.repos import branches
from rigci.orchestrator.web.visits import ReadableRepo, Skip, TheVisit, Words, page

_MARGIN = 3
_FEWEST_FOR_NOISE = 6
_CAUSES = {
    Cause.GAIN: "a confirmed gain",
    Cause.ACCEPTED: "accepted by",
    Cause.WAIVED: "waived by",
}


@dataclass(frozen=True, slots=True)
class ChartPoint:
    value: float
    commit: str
    job_id: int
    mark: str = ""
    """What was wrong with it, if anything."""
    spread: tuple[float, float] | None = None
    """The middle half of its values, where they differ."""
    shifts: Sequence[Shift] = ()


@dataclass(frozen=True)
class Chart:
    """One series, laid out in percentages so that it fits any width."""

    title: str
    subtitle: str
    points: Sequence[ChartPoint]
    """Oldest first."""
    in_seconds: bool

    @cached_property
    def noise(self) -> float:
        """Two standard deviations, by the median bend, which no shift or slope moves."""
        if self.in_seconds or len(self.points) < _FEWEST_FOR_NOISE:
            return 0
        steps = [b.value - a.value for a, b in pairwise(self.points)]
        bend = median(abs(b - a) for a, b in pairwise(steps))
        return 2 * bend / NormalDist(0, math.sqrt(6)).inv_cdf(0.75) if bend < 1e300 else 0

    @cached_property
    def band(self) -> list[tuple[float, float]]:
        """The noise around a running median, which follows a shift at once."""
        values = [point.value for point in self.points] if self.noise else []
        middles = (median_low(values[max(0, n - 2) : n + 3]) for n in range(len(values)))
        return [(middle - self.noise, middle + self.noise) for middle in middles]

    @cached_property
    def ticks(self) -> list[float]:
        """Three round values that span all that is drawn. Durations start at zero."""
        values = [point.value for point in self.points]
        if self.in_seconds:
            unit = 60 if max(values) > 60 else 1
            top = max(min(_round_up(max(values) / unit) * unit, float_info.max), *values) or 1
            return [0, top / 2, top]
        values += chain(*self.band, *(point.spread or () for point in self.points))
        return _around(max(min(values), -float_info.max), min(max(values), float_info.max))

    @cached_property
    def places(self) -> list[tuple[float, float, ChartPoint]]:
        """Each point with its distance from the left and from the top."""
        step = (100 - 2 * _MARGIN) / max(1, len(self.points) - 1)
        first = _MARGIN if len(self.points) > 1 else 50
        return [(round(first + n * step, 1), self.y(p.value), p) for n, p in enumerate(self.points)]

    @property
    def outline(self) -> list[tuple[float, float]]:
        """Of the band."""
        edges = [(x, edge) for (x, _, _), edge in zip(self.places, self.band, strict=False)]
        upper = [(x, self.y(high)) for x, (_, high) in edges]
        return upper + [(x, self.y(low)) for x, (low, _) in reversed(edges)]

    def y(self, value: float) -> float:
        low, _, high = self.ticks
        # In halves, since a difference of two floats can overflow.
        span = high / 2 - low / 2
        return round(100 * max(0, min(1, (high / 2 - value / 2) / span)), 1) if span else 50

    def amount(self, value: float) -> str:
        """With as many digits as it takes to see a move on this axis."""
        if self.in_seconds:
            return duration(value) if value else "0"
        low, middle, high = self.ticks
        size = max(abs(low), abs(high))
        finer = math.log10(size) - math.log10(middle - low) + 2 if low < middle < high else 0
        return f"{value:,.{min(12, max(4, int(finer), len(f'{size:.0f}')))}g}"

    def story(self, shift: Shift) -> str:
        now = self.amount(shift.value)
        if shift.cause is None:
            return f"made it worse, from {self.amount(shift.before or 0)} to {now}"
        return f"is the new level, {now}: {_CAUSES[shift.cause]} {shift.actor}".rstrip()


def _round_up(value: float) -> float:
    if not 1e-300 < value < 1e300:
        return value
    power = 10.0 ** math.floor(math.log10(value))
    return next(n * power for n in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12) if n * power >= value)


def _around(low: float, high: float) -> list[float]:
    half = high / 2 - low / 2
    if low == high and abs(low) < 1e300:
        half = abs(low) / 100 or 1
        low, high = low - half, high + half
    if not max(abs(low) * 1e-12, 1e-300) < half < 1e300:
        return [low, low / 2 + high / 2, high]
    power = 10.0 ** math.floor(math.log10(half))
    first = math.floor(low / power)
    step = math.ceil((math.ceil(high / power) - first) / 2)
    return [(first + n * step) * power for n in range(3)]


def trend_charts(trend: Sequence[JobFigures]) -> list[Chart]:
    """Metrics first, each for one class of device; then each job's duration."""
    metrics: dict[tuple[str, str, Hardware], dict[str, list[JobFigures]]] = defaultdict(dict)
    durations: dict[str, dict[str, ChartPoint]] = defaultdict(dict)
    classes: dict[str, set[Hardware]] = defaultdict(set)
    for one in trend:
        mark = "" if one.status is Status.PASSED else str(one.status)
        durations[one.job][one.commit] = ChartPoint(one.seconds, one.commit, one.job_id, mark)
        classes[one.job].add(one.hardware)
        for name in filter(one.metrics.get, one.metrics):
            metrics[name, one.job, one.hardware].setdefault(one.commit, []).append(one)
    charts = []
    for (name, job, hardware), by_commit in sorted(metrics.items()):
        where = f", {hardware.soc or 'host'}{' (virtual)' * hardware.virtual}"
        subtitle = job + where * (len(classes[job]) > 1)
        charts.append(Chart(name, subtitle, _metric_points(name, by_commit), False))
    return charts + [
        Chart("Duration", job, [*own.values()], True) for job, own in durations.items()
    ]


def _metric_points(name: str, by_commit: Mapping[str, Sequence[JobFigures]]) -> list[ChartPoint]:
    """A commit that has no point of its own is marked where its effect was seen."""
    shifts: dict[str, dict[Shift, None]] = defaultdict(dict)
    for one in chain(*by_commit.values()):
        for shift in (shift for shift in one.shifts if shift.metric == name):
            shifts[shift.commit if shift.commit in by_commit else one.commit][shift] = None
    points = []
    for commit, own in by_commit.items():
        values = sorted(value for one in own for value in one.metrics[name])
        low, high = values[len(values) // 4], values[-1 - len(values) // 4]
        mark = "regressed" if name in own[-1].regressed else ""
        spread = (low, high) if low < high else None
        point = (median(values), commit, own[-1].job_id, mark, spread, [*shifts[commit]])
        points.append(ChartPoint(*point))
    return points


def duration_charts(executions: Sequence[Execution]) -> list[Chart]:
    """One test's duration in each job that runs it."""
    series: dict[str, list[ChartPoint]] = defaultdict(list)
    for one in reversed(executions):
        if one.duration is not None and one.status != "skipped" and not one.withdrawn:
            mark = "" if one.status == "passed" else str(one.status)
            point = ChartPoint(one.duration, one.commit, one.job_id, mark)
            series[f"{one.flow} / {one.job}"].append(point)
    return [Chart("Duration", job, points, True) for job, points in sorted(series.items())]


router = APIRouter()

_MATCHES = 100
_CHARTS = 24


@router.get("/repos/{repo}/tests")
def list_tests(visit: TheVisit, repo: ReadableRepo, q: Words = "") -> Response:
    with visit.farm.read() as db:
        if words := q:
            found = history.search(db, words, [repo], _MATCHES + 1)
            shown = {"matches": found[:_MATCHES], "more": len(found) > _MATCHES}
            return page(visit, "tests.html", 200, repo=repo, words=words, **shown)
        overview = history.overview(db, visit.farm.now(), [repo], limit=15)
        untimed = () if overview.slowest else history.search(db, "", [repo], _MATCHES)
    return page(visit, "tests.html", repo=repo, words="", overview=overview, untimed=untimed)


@router.get("/repos/{repo}/tests/history")
def show_test(visit: TheVisit, repo: ReadableRepo, test: str) -> Response:
    with visit.farm.read() as db:
        found = history.of_test(db, visit.farm.now(), test, [repo])
        if not (found.series or found.executions or found.muted):
            raise unknown_test(db, test, [repo])
    by_device: dict[tuple[str | None, str | None, bool], list[Execution]] = {}
    for one in found.executions:
        by_device.setdefault((one.device, one.soc, one.virtual), []).append(one)
    charts = duration_charts(found.executions)
    shown = {"by_device": by_device, "charts": charts, "can": controls.of_test(visit, found.muted)}
    return page(visit, "test.html", 200, repo=repo, history=found, **shown)


@router.get("/repos/{repo}/trends")
def show_trends(
    visit: TheVisit, repo: ReadableRepo, flow: Words = "", branch: Words = "", skip: Skip = 0
) -> Response:
    known = branches(visit, repo)
    branch = branch or known[0]
    with visit.farm.read() as db:
        flows = listings.flows(db, repo)
        flow = flow or listings.usual_flow(db, repo, branch) or next(iter(flows), "")
        charts = trend_charts(trend(db, repo, flow, branch))
    return page(
        visit,
        "trends.html",
        repo=repo,
        flow=flow,
        flows=flows,
        branch=branch,
        branches=known,
        charts=charts[skip : skip + _CHARTS],
        later=skip + _CHARTS if len(charts) > skip + _CHARTS else None,
    )
