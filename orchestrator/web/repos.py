"""A repository's branch board, pull requests and badges."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from fastapi import APIRouter, Response

from rigci.flows.git import GitError
from rigci.flows.wire.status import Status
from rigci.orchestrator.api.routing import RowId
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Run
from rigci.orchestrator.pulls.state import PullState
from rigci.orchestrator.pulls.view import aggregate, lead, other_runs, pull_view
from rigci.orchestrator.reports.html.cards import cards
from rigci.orchestrator.reports.wording import WORDS, standing
from rigci.orchestrator.store import incidents, listings
from rigci.orchestrator.store.incidents import Incident
from rigci.orchestrator.store.listings import Cell, Change, Culprit
from rigci.orchestrator.triage.green import last_green, trunk
from rigci.orchestrator.web import controls
from rigci.orchestrator.web.visits import ReadableRepo, Skip, TheVisit, Visit, Words, page

COMMITS = 30

_MOST_COLUMNS = 120

_GREEN_DEPTH = 100


@dataclass(frozen=True, kw_only=True)
class BoardRow:
    change: Change
    cells: Mapping[tuple[str, str | None], Cell]
    culprit_of: Sequence[Culprit]
    incidents: Sequence[Incident]
    """Those that were open while this was the branch's newest commit."""


@dataclass(frozen=True, kw_only=True)
class BranchBoard:
    columns: Mapping[str, Sequence[str | None]]
    """Job names by flow; None stands for a run without jobs."""
    hidden: int
    rows: Sequence[BoardRow]
    more: bool
    green: str | None
    incidents: Sequence[Incident]


def board(farm: Farm, repo: str, branch: str, skip: int) -> BranchBoard:
    config = farm.config.repos.get(repo)
    changes = _history(farm, repo, branch, skip)
    with farm.read() as db:
        # A local run's commit is a snapshot, which is on no branch.
        changes = changes or listings.tested_commits(db, repo, branch, limit=COMMITS + 1, skip=skip)
        cells = listings.cells(db, repo, branch, [change.commit for change in changes[:COMMITS]])
        culprits = listings.culprits(db, repo, branch)
        notices = incidents.search(db, repo, closed_too=True)
    by_commit: dict[str, dict[tuple[str, str | None], Cell]] = defaultdict(dict)
    for cell in cells:
        by_commit[cell.commit][cell.flow, cell.job] = cell
    rows, until = [], changes[0].time if skip and changes else farm.now()
    for change in changes[:COMMITS]:
        during = [i for i in notices if i.opened <= until and (i.closed or until) >= change.time]
        blamed = [culprit for culprit in culprits if culprit.commit == change.commit]
        own = by_commit[change.commit]
        rows.append(BoardRow(change=change, cells=own, culprit_of=blamed, incidents=during))
        until = change.time
    on_trunk = config and branch == trunk(farm, repo)[0]
    green = last_green(farm, repo, depth=_GREEN_DEPTH).commit if on_trunk else None
    columns, hidden = _columns(cells)
    return BranchBoard(
        columns=columns,
        hidden=hidden,
        rows=rows,
        more=len(changes) > COMMITS,
        green=green,
        incidents=[notice for notice in notices if not notice.closed],
    )


def _history(farm: Farm, repo: str, branch: str, skip: int) -> list[Change]:
    """From git, so that commits on which nothing ran show too."""
    if not farm.mode.mirrors_branches or not branch.isprintable():
        return []
    options = ["--first-parent", f"-n{COMMITS + 1}", f"--skip={skip}", "-z"]
    try:
        mirror = farm.mirror(repo)
        tip = mirror.git("show-ref", "--verify", "--hash", f"refs/heads/{branch}")
        log = mirror.git("log", *options, "--format=%H%x00%s%x00%an%x00%ct", tip, "--")
    except GitError:
        return []
    fields = log.split("\0")[:-1]
    return [
        Change(commit, title, author, _time(seconds))
        for commit, title, author, seconds in zip(*(fields[n::4] for n in range(4)), strict=True)
    ]


def _time(seconds: str) -> datetime:
    """A commit may claim any time at all."""
    return datetime.fromtimestamp(min(int(seconds or 0), 2**35), UTC)


def _columns(cells: Sequence[Cell]) -> tuple[dict[str, list[str | None]], int]:
    """If there are too many, jobs that passed every time are the first to be left out."""
    every = list(dict.fromkeys((cell.flow, cell.job) for cell in cells))
    troubled = {(cell.flow, cell.job) for cell in cells if cell.status is not Status.PASSED}
    kept = set(sorted(every, key=lambda column: column not in troubled)[:_MOST_COLUMNS])
    columns: dict[str, list[str | None]] = defaultdict(list)
    for flow, job in every:
        if (flow, job) in kept:
            columns[flow].append(job)
    return dict(sorted(columns.items())), len(every) - len(kept)


router = APIRouter()


def branches(visit: Visit, repo: str) -> list[str]:
    """Those with recent runs, the default one first."""
    config = visit.farm.config.repos.get(repo)
    with visit.farm.read() as db:
        recent = listings.branches(db, repo)
    if config and visit.farm.mode.mirrors_branches:
        return list(dict.fromkeys([config.default_branch, *recent]))
    return sorted(recent, key=lambda name: name not in ("main", "master")) or ["main"]


@router.get("/repos/{repo}")
def show_board(visit: TheVisit, repo: ReadableRepo, branch: Words = "", skip: Skip = 0) -> Response:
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


_BADGES = {
    Status.PASSED: ("passing", "#17793f"),
    "cleared": (WORDS["cleared"], "#17793f"),
    Status.FAILED: ("failing", "#c5262f"),
    "blocked": ("failing", "#c5262f"),
    Status.ERROR: ("error", "#915c00"),
    "": ("no runs", "#6b7280"),
}


@router.get("/repos/{repo}/badges/{flow:path}.svg")
def get_badge(visit: TheVisit, repo: ReadableRepo, flow: str, branch: Words = "") -> Response:
    branch = branch or branches(visit, repo)[0]
    with visit.farm.read() as db:
        newest = listings.newest_on_branch(db, repo, flow, branch)
    word, colour = _BADGES[standing(newest[0], blocking=newest[1]) if newest else ""]
    response = page(visit, "badge.svg", flow=flow, word=word, colour=colour)
    response.headers["Content-Type"] = "image/svg+xml"
    return response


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
def show_pull(visit: TheVisit, repo: ReadableRepo, number: RowId, read: Words = "") -> Response:
    """`read` is the head that the reader opened the page at. No later one is theirs to approve."""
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
        lead=lead(view),
        answer=aggregate(view),
        read=read or view.state.pull.head,
        controls=controls,
        cards=cards(view.runs, _FAILURES),
        earlier=earlier,
    )
