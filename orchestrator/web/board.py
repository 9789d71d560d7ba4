"""A branch's latest commits by the jobs that ran on them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from flows.wire.status import Status
from orchestrator.farm import Farm
from orchestrator.files.mirrors import GitError
from orchestrator.store import incidents, listings
from orchestrator.store.incidents import Incident
from orchestrator.store.listings import Cell, Change, Culprit
from orchestrator.triage.green import last_green, trunk

COMMITS = 30
_MOST_COLUMNS = 120
_GREEN_DEPTH = 100


@dataclass(frozen=True, kw_only=True)
class Row:
    change: Change
    cells: Mapping[tuple[str, str | None], Cell]
    culprit_of: Sequence[Culprit]
    incidents: Sequence[Incident]
    """Those that were open while this was the branch's newest commit."""


@dataclass(frozen=True, kw_only=True)
class Board:
    columns: Mapping[str, Sequence[str | None]]
    """Job names by flow; None stands for a run without jobs."""
    hidden: int
    rows: Sequence[Row]
    more: bool
    green: str | None
    incidents: Sequence[Incident]


def board(farm: Farm, repo: str, branch: str, skip: int) -> Board:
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
        rows.append(Row(change=change, cells=own, culprit_of=blamed, incidents=during))
        until = change.time
    on_trunk = config and branch == trunk(farm, repo)[0]
    green = last_green(farm, repo, depth=_GREEN_DEPTH).commit if on_trunk else None
    columns, hidden = _columns(cells)
    return Board(
        columns=columns,
        hidden=hidden,
        rows=rows,
        more=len(changes) > COMMITS,
        green=green,
        incidents=[notice for notice in notices if not notice.closed],
    )


def _history(farm: Farm, repo: str, branch: str, skip: int) -> list[Change]:
    """From git, so that commits on which nothing ran show too."""
    if farm.local or not branch.isprintable():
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
