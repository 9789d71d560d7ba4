"""Lists of runs, and one run."""

from functools import partial
from typing import Any, Literal

from fastapi import APIRouter, Response

from rigci.flows.wire.status import Status
from rigci.orchestrator.api.access import readable_repos
from rigci.orchestrator.api.routing import RowId
from rigci.orchestrator.model.records import Purpose
from rigci.orchestrator.reports.html.cards import cards
from rigci.orchestrator.reports.html.run import run_view
from rigci.orchestrator.reports.run import run_reports
from rigci.orchestrator.store import incidents, listings, runs
from rigci.orchestrator.triage import bisect
from rigci.orchestrator.web import controls
from rigci.orchestrator.web.visits import Number, ReadableRepo, Skip, TheVisit, Words, page

router = APIRouter()

_RUNS = 40
_FIRST_FAILURES = 20
_MORE_FAILURES = 50


@router.get("/")
def show_home(visit: TheVisit, before: Number = None) -> Response:
    repos, readable = visit.repos(), readable_repos(visit.farm, visit.person)
    with visit.farm.read() as db:
        found = runs.search(db, repos=readable, before=before, limit=_RUNS + 1)
        return page(
            visit,
            "home.html",
            repos=repos,
            runs=found[:_RUNS],
            more=len(found) > _RUNS,
            statuses=listings.job_statuses(db, [run.id for run in found]),
            incidents=[one for one in incidents.search(db) if one.repo in (None, *repos)],
        )


@router.get("/repos/{repo}/runs")
def list_runs(
    visit: TheVisit,
    repo: ReadableRepo,
    flow: Words = "",
    branch: Words = "",
    commit: Words = "",
    status: Status | Literal[""] = "",
    before: Number = None,
) -> Response:
    filters = {"flow": flow, "branch": branch, "commit": commit, "status": status}
    chosen: dict[str, Any] = {name: value for name, value in filters.items() if value}
    with visit.farm.read() as db:
        search = partial(runs.search, db, repo=repo, before=before, limit=_RUNS + 1, **chosen)
        found = search()
        if commit and not found:
            # Perhaps only a bisection ran it.
            found = search(purpose=Purpose.EXPERIMENT)
        return page(
            visit,
            "runs.html",
            repo=repo,
            runs=found[:_RUNS],
            more=len(found) > _RUNS,
            statuses=listings.job_statuses(db, [run.id for run in found]),
            filters=filters,
            flows=listings.flows(db, repo),
            states=list(Status),
        )


@router.get("/runs/{run_id}")
def show_run(visit: TheVisit, run_id: RowId) -> Response:
    with visit.farm.read() as db:
        run = runs.get(db, run_id)
        visit.may_read(run.repo)
        view = run_view(visit.farm, db, run, _FIRST_FAILURES)
        bisected = bisect.reports(db, run_id)
    experiment = run.purpose is Purpose.EXPERIMENT
    can = controls.of_run(visit, view.run, bisected, experiment=experiment)
    shown = {"view": view, "bisections": bisected, "experiment": experiment, "can": can}
    return page(visit, "run.html", 200, repo=run.repo, **shown)


@router.get("/runs/{run_id}/failures")
def list_failures(
    visit: TheVisit,
    run_id: RowId,
    skip: Skip = 0,
    job: Number = None,
    q: Words = "",
    cause: Words = "",
) -> Response:
    with visit.farm.read() as db:
        run = runs.get(db, run_id)
        visit.may_read(run.repo)
        (report,) = run_reports(visit.farm, db, [run])
    found = cards([report], _MORE_FAILURES, skip, job=job, words=q, cause=cause)
    shown = {"cards": found, "skip": skip, "filters": {"q": q, "job": job, "cause": cause}}
    return page(visit, "failures.html", 200, repo=run.repo, run=report, **shown)
