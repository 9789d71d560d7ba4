"""Pull requests."""

from fastapi import APIRouter, Response

from rigci.orchestrator.api.access import RowId
from rigci.orchestrator.model.records import Run
from rigci.orchestrator.pulls.state import PullState
from rigci.orchestrator.pulls.view import aggregate, other_runs, pull_view
from rigci.orchestrator.reports.html.run import cards
from rigci.orchestrator.store import listings
from rigci.orchestrator.web.responses import page
from rigci.orchestrator.web.visits import ReadableRepo, Skip, TheVisit

router = APIRouter()

_PULLS = 50
_FAILURES = 15


@router.get("/repos/{repo}/pulls")
def list_pulls(visit: TheVisit, repo: ReadableRepo, skip: Skip = 0) -> Response:
    with visit.farm.read() as db:
        states = listings.open_pulls(db, repo, limit=_PULLS + 1, skip=skip)
        pulls = [PullState.model_validate_json(state).pull for state in states[:_PULLS]]
        found = listings.pull_runs(db, repo, [pull.head for pull in pulls])
    newest = {(run.pr, run.commit, run.flow): run for run in found}
    return page(
        visit,
        "pulls.html",
        repo=repo,
        pulls=pulls,
        runs=list(newest.values()),
        later=skip + _PULLS if len(states) > _PULLS else None,
    )


@router.get("/repos/{repo}/pulls/{number}")
def show_pull(visit: TheVisit, repo: ReadableRepo, number: RowId) -> Response:
    with visit.farm.read() as db:
        view = pull_view(visit.farm, db, repo, number)
        others = other_runs(db, view)
    earlier: dict[str, list[Run]] = {}
    for run in others:
        earlier.setdefault(run.commit, []).append(run)
    return page(
        visit,
        "pull.html",
        repo=repo,
        view=view,
        answer=aggregate(view),
        cards=cards(view.runs, _FAILURES),
        earlier=earlier,
    )
