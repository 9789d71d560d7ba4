"""Lists for pages. Each is one query, and reads no job's spec or findings, which may be large."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from sqlalchemy import CompoundSelect, Executable, Select, and_, case, func, select, text, tuple_

from rigci.flows.errors import NotFoundError
from rigci.flows.wire.cases import CaseStatus, Try
from rigci.flows.wire.status import Status
from rigci.orchestrator.model.records import Purpose, Run
from rigci.orchestrator.store import runs as run_queries
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.results import NO_PULL, as_try
from rigci.orchestrator.store.tables.history import bisections
from rigci.orchestrator.store.tables.pulls import pulls
from rigci.orchestrator.store.tables.runs import CURRENT, artifacts, attempts, jobs, results, runs

_PREVIEWED = (".html", ".htm", ".svg", ".png", ".jpg", ".jpeg", ".gif", ".webp")
ON_BRANCH = and_(runs.c.purpose == Purpose.FLOW, NO_PULL, ~runs.c.fork, ~runs.c.replay)
_WHOLE = and_(ON_BRANCH, ~runs.c.partial)
_ENDED = (Status.PASSED, Status.FAILED, Status.ERROR)
_LATEST_RUNS = 50


@dataclass(frozen=True, slots=True)
class File:
    job_id: int
    job: str
    path: str
    size: int

    @property
    def previewable(self) -> bool:
        return self.path.lower().endswith(_PREVIEWED)


@dataclass(frozen=True)
class FileListing:
    shown: Sequence[File]
    total: int


@dataclass(frozen=True, slots=True)
class Cell:
    """A job on a commit; or, with no job, a run that has none."""

    commit: str
    flow: str
    run_id: int
    job_id: int | None
    job: str | None
    status: Status
    blocking: bool


@dataclass(frozen=True, slots=True)
class Change:
    commit: str
    title: str
    author: str
    time: datetime


@dataclass(frozen=True, slots=True)
class Culprit:
    commit: str
    title: str
    run_id: int
    flow: str
    tests: tuple[str, ...]


def run_of(db: Db, job_id: int) -> int:
    run_id: int | None = db.scalar(select(jobs.c.run_id).where(jobs.c.id == job_id))
    if run_id is None:
        raise NotFoundError(f"there is no job {job_id}")
    return run_id


def files(
    db: Db, run_id: int, job_id: int | None = None, *, limit: int, skip: int = 0
) -> FileListing:
    """A run's or one job's artifacts, front pages first. Of two with one path, the later counts."""
    age = func.row_number().over(
        partition_by=(jobs.c.id, artifacts.c.path), order_by=attempts.c.id.desc()
    )
    every = (
        select(*jobs.c["id", "name"], *artifacts.c["path", "size"], age.label("age"))
        .join_from(jobs, attempts, attempts.c.job_id == func.coalesce(jobs.c.source_id, jobs.c.id))
        .join(artifacts, artifacts.c.attempt_id == attempts.c.id)
        .where(jobs.c.run_id == run_id if job_id is None else jobs.c.id == job_id)
        .subquery()
    )
    front = case((every.c.path.like("%index.html"), func.length(every.c.path)))
    query = (
        select(*every.c["id", "name", "path", "size"], func.count().over())
        .where(every.c.age == 1)
        .order_by(front.nulls_last(), every.c.id, every.c.path)
    )
    rows = db.execute(query.limit(limit).offset(skip)).all()
    return FileListing([File(*row[:-1]) for row in rows], rows[0][-1] if rows else 0)


def tries(
    db: Db,
    attempt_ids: Collection[int],
    *,
    words: str,
    status: CaseStatus | None,
    counted: Mapping[tuple[int, str], CaseStatus],
    limit: int,
    skip: int,
) -> list[tuple[int, Try]]:
    """In running order, each with its attempt's id.

    `status` is that of a test over all its tries, which `counted` has by step and id.
    """
    query = select(results).where(results.c.attempt_id.in_(attempt_ids))
    if words:
        query = query.where(results.c.test.icontains(words, autoescape=True))
    query = query.order_by(results.c.attempt_id, results.c.position)
    if status:
        with db.execute(query) as rows:
            fit = (row for row in rows if counted.get((row.step, row.test), row.status) is status)
            return [(row.attempt_id, as_try(row)) for row in islice(fit, skip, skip + limit)]
    return [(row.attempt_id, as_try(row)) for row in db.execute(query.limit(limit).offset(skip))]


def job_statuses(db: Db, run_ids: Collection[int]) -> dict[int, Counter[Status]]:
    query = select(jobs.c.run_id, jobs.c.status, func.count()).where(jobs.c.run_id.in_(run_ids))
    found: dict[int, Counter[Status]] = defaultdict(Counter)
    for run_id, status, count in db.execute(query.group_by(jobs.c.run_id, jobs.c.status)):
        found[run_id][status] = count
    return found


def repos(db: Db) -> list[str]:
    """A run that retention is deleting has none."""
    return sorted(db.scalars(select(runs.c.repo).where(runs.c.repo != "").distinct()))


def flows(db: Db, repo: str) -> list[str]:
    return sorted(db.scalars(select(runs.c.flow).where(runs.c.repo == repo).distinct()))


def branches(db: Db, repo: str, limit: int = 30) -> list[str]:
    """Those of the latest runs, the most recent first."""
    query = select(runs.c.branch).where(runs.c.repo == repo, runs.c.branch > "", text(CURRENT))
    recent = db.scalars(query.order_by(runs.c.id.desc()).limit(500))
    return list(dict.fromkeys(recent))[:limit]


def tested_commits(db: Db, repo: str, branch: str, *, limit: int, skip: int) -> list[Change]:
    """The commits that ran under a branch's name, newest first."""
    first = func.min(runs.c.created)
    query = (
        select(runs.c.commit, func.min(runs.c.title), func.min(runs.c.actor), first)
        .where(runs.c.repo == repo, runs.c.branch == branch, text(CURRENT))
        .group_by(runs.c.commit)
        .order_by(first.desc())
    )
    return [Change(*row) for row in db.execute(query.limit(limit).offset(skip))]


def local_trunk(db: Db, repo: str) -> tuple[str, str] | None:
    """The branch that local runs take for the default one, and the commit that last ran on it."""
    for name in ("main", "master"):
        query = select(runs.c.commit).where(
            runs.c.repo == repo, runs.c.branch == name, ON_BRANCH, runs.c.rerun_of.is_(None)
        )
        if commit := db.scalar(query.order_by(runs.c.id.desc()).limit(1)):
            return name, commit
    return None


def _speaking_for(repo: str, branch: str, commits: Collection[str]) -> CompoundSelect[Any]:
    """The branch's whole runs on these commits.

    A run that was started for a bare commit is no branch's. It stands in where the branch never
    ran that flow on the commit, which is the only way to fill such a gap.
    """
    place = runs.c["commit", "flow"]
    whole = (runs.c.repo == repo, runs.c.commit.in_(commits), text(CURRENT), ~runs.c.partial)
    own = select(runs.c.id, *place).where(*whole, runs.c.branch == branch).correlate(None)
    gap = tuple_(*place).not_in(own.with_only_columns(*place))
    bare = (runs.c.branch.is_(None), runs.c.tag.is_(None))
    return own.union_all(select(runs.c.id, *place).where(*whole, *bare, gap))


def ended_runs(db: Db, repo: str, branch: str, commits: Collection[str]) -> list[Run]:
    """The branch's whole runs on these commits that have a result, oldest first.

    Those that were overtaken are left out.
    """
    ids = select(_speaking_for(repo, branch, commits).subquery().c.id)
    query = select(runs).where(runs.c.id.in_(ids), runs.c.status.in_(_ENDED))
    return sorted(run_queries.fetch(db, query), key=lambda run: run.id)


def cells(db: Db, repo: str, branch: str, commits: Collection[str]) -> list[Cell]:
    """The jobs of each flow's newest whole run on each of a branch's commits."""
    own = _speaking_for(repo, branch, commits).subquery()
    newest = select(func.max(own.c.id)).group_by(own.c.commit, own.c.flow)
    chosen = runs.alias()
    query: Executable = (
        select(
            *chosen.c["commit", "flow", "id"],
            *jobs.c["id", "name"],
            func.coalesce(jobs.c.status, chosen.c.status),
            func.coalesce(jobs.c.blocking, chosen.c.blocking),
        )
        .join_from(chosen, jobs, jobs.c.run_id == chosen.c.id, isouter=True)
        .where(chosen.c.id.in_(newest))
        .order_by(chosen.c.id.desc(), jobs.c.id)
    )
    return [Cell(*row) for row in db.execute(query)]


def usual_flow(db: Db, repo: str, branch: str) -> str | None:
    """The one with most of the branch's latest whole runs."""
    query = select(runs.c.flow).where(runs.c.repo == repo, runs.c.branch == branch, _WHOLE)
    recent = Counter(db.scalars(query.order_by(runs.c.id.desc()).limit(100)))
    return max(recent, key=recent.__getitem__, default=None)


def latest_runs(repo: str, flow: str, branch: str, statuses: Collection[Status]) -> Select[Any]:
    """A flow's latest whole runs, each with its `place` in the branch's history.

    A rerun has the place of the run that it repeats, so an old commit does not become the newest.
    """
    own = (runs.c.repo == repo, runs.c.flow == flow, runs.c.branch == branch, _WHOLE)
    latest = (
        select(*runs.c["id", "commit", "status", "blocking", "rerun_of"])
        .where(*own, runs.c.status.in_(statuses))
        .order_by(runs.c.id.desc())
        .limit(_LATEST_RUNS)
        .subquery()
    )
    earlier = (runs.c.commit == latest.c.commit, runs.c.id < latest.c.id, runs.c.rerun_of.is_(None))
    repeated = select(func.max(runs.c.id)).where(*own, *earlier).scalar_subquery()
    place = case((latest.c.rerun_of.is_(None), latest.c.id), else_=func.coalesce(repeated, 0))
    return select(latest, place.label("place"))


def newest_on_branch(db: Db, repo: str, flow: str, branch: str) -> tuple[Status, bool] | None:
    """How the flow's latest whole run ended, a cancelled one aside, and whether it blocks."""
    latest = latest_runs(repo, flow, branch, _ENDED).subquery()
    query = select(latest).order_by(latest.c.place.desc(), latest.c.id.desc())
    row = db.execute(query.limit(1)).first()
    return (row.status, row.blocking) if row else None


def culprits(db: Db, repo: str, branch: str, limit: int = 50) -> list[Culprit]:
    """Of the latest bisections of the branch's runs that found one."""
    own = and_(runs.c.repo == repo, runs.c.branch == branch, ON_BRANCH)
    # Given a join, the database would walk through all the branch's runs.
    flow = select(case((own, runs.c.flow))).where(runs.c.id == bisections.c.run_id).label("flow")
    query = (
        select(*bisections.c["candidates", "title", "run_id", "tests"], flow)
        .where(bisections.c.finished, flow.is_not(None))
        .order_by(bisections.c.run_id.desc())
        .limit(limit)
    )
    return [
        Culprit(row.candidates[0], row.title, row.run_id, row.flow, row.tests)
        for row in db.execute(query)
        if len(row.candidates) == 1
    ]


def open_pulls(db: Db, repo: str, *, limit: int, skip: int) -> list[str]:
    """Their stored states, the newest pull request first."""
    query = select(pulls.c.state).where(pulls.c.repo == repo, pulls.c.open, pulls.c.queue == "")
    return list(db.scalars(query.order_by(pulls.c.number.desc()).limit(limit).offset(skip)))


def pull_runs(db: Db, repo: str, commits: Collection[str]) -> list[Run]:
    """Pull requests' whole runs on these commits, oldest first."""
    query = select(runs).where(
        runs.c.repo == repo, runs.c.commit.in_(commits), runs.c.purpose == Purpose.FLOW
    )
    found = run_queries.fetch(db, query.where(~runs.c.partial))
    return sorted((run for run in found if run.pr), key=lambda run: run.id)
