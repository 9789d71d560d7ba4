"""Tests over time."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from rigci.flows.wire.history import Execution
from rigci.orchestrator.store import history
from rigci.orchestrator.triage.mutes import unknown_test
from rigci.orchestrator.web.charts import duration_charts
from rigci.orchestrator.web.responses import page
from rigci.orchestrator.web.visits import ReadableRepo, TheVisit

router = APIRouter()

_MATCHES = 100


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
