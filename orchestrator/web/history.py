"""Tests, metrics and durations over time, and their charts."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Annotated

from fastapi import APIRouter, Query, Response

from rigci.flows.wire.history import Execution
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator.store import history, listings
from rigci.orchestrator.store.figures import JobFigures, trend
from rigci.orchestrator.triage.mutes import unknown_test
from rigci.orchestrator.web.repos import branches
from rigci.orchestrator.web.visits import ReadableRepo, Skip, TheVisit, page

_MARGIN = 3


@dataclass(frozen=True, slots=True)
class ChartPoint:
    value: float
    commit: str
    job_id: int
    mark: str = ""
    """What was wrong with it, if anything."""


@dataclass(frozen=True)
class Chart:
    """One series, laid out in percentages so that it fits any width."""

    title: str
    subtitle: str
    points: Sequence[ChartPoint]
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
    def places(self) -> list[tuple[float, float, ChartPoint]]:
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


def trend_charts(trend: Iterable[JobFigures]) -> list[Chart]:
    """Metrics first, then each job's duration."""
    metrics: dict[tuple[str, str], list[ChartPoint]] = defaultdict(list)
    durations: dict[str, list[ChartPoint]] = defaultdict(list)
    for one in trend:
        mark = "" if one.status is Status.PASSED else str(one.status)
        durations[one.job].append(ChartPoint(one.seconds, one.commit, one.job_id, mark))
        mark = "a metric of the job regressed" if one.reason is Reason.METRIC_REGRESSED else ""
        for name, values in one.metrics.items():
            if values:
                metrics[name, one.job].append(
                    ChartPoint(median(values), one.commit, one.job_id, mark)
                )
    return [
        *(Chart(name, job, points, False) for (name, job), points in sorted(metrics.items())),
        *(Chart("Duration", job, points, True) for job, points in durations.items()),
    ]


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
def list_tests(
    visit: TheVisit, repo: ReadableRepo, q: Annotated[str, Query(max_length=500)] = ""
) -> Response:
    with visit.farm.read() as db:
        if words := q.strip():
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
    return page(visit, "test.html", repo=repo, history=found, by_device=by_device, charts=charts)


@router.get("/repos/{repo}/trends")
def show_trends(
    visit: TheVisit, repo: ReadableRepo, flow: str = "", branch: str = "", skip: Skip = 0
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
