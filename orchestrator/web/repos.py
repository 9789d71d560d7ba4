"""A repository's branch board and trends, and the form that starts a flow."""

from fastapi import APIRouter, Response

from orchestrator.store import listings
from orchestrator.store.trends import trend
from orchestrator.web.board import COMMITS, board
from orchestrator.web.charts import trend_charts
from orchestrator.web.responses import page
from orchestrator.web.visits import ReadableRepo, Skip, TheVisit, Visit

router = APIRouter()

_CHARTS = 24


def branches(visit: Visit, repo: str) -> list[str]:
    """Those with recent runs, the default one first."""
    config = visit.farm.config.repos.get(repo)
    with visit.farm.read() as db:
        recent = listings.branches(db, repo)
    if config and not visit.farm.local:
        return list(dict.fromkeys([config.default_branch, *recent]))
    return sorted(recent, key=lambda name: name not in ("main", "master")) or ["main"]


@router.get("/repos/{repo}")
def show_board(visit: TheVisit, repo: ReadableRepo, branch: str = "", skip: Skip = 0) -> Response:
    known = branches(visit, repo)
    branch = branch or known[0]
    return page(
        visit,
        "board.html",
        repo=repo,
        branch=branch,
        branches=known,
        board=board(visit.farm, repo, branch, skip),
        later=skip + COMMITS,
    )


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


@router.get("/repos/{repo}/start")
def show_start(visit: TheVisit, repo: ReadableRepo, ref: str = "") -> Response:
    visit.user()
    ref = ref.strip() or visit.farm.repo(repo).default_branch
    mirror = visit.farm.mirror(repo)
    refs = mirror.refs()
    if f"refs/heads/{ref}" not in refs:
        refs = mirror.fetch()
    commit = mirror.resolve(ref, refs).commit
    return page(visit, "start.html", repo=repo, ref=ref, commit=commit, found=mirror.flows(commit))
