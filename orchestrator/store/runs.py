"""Queries about runs."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import Select, bindparam, case, func, select, text

from rigci.flows.errors import NotFoundError
from rigci.flows.wire.status import Status
from rigci.orchestrator.model.records import Purpose, Run
from rigci.orchestrator.store.database import RUN_CHANGED, Db, records, signal
from rigci.orchestrator.store.jobs import UNFINISHED
from rigci.orchestrator.store.tables.runs import CURRENT, runs

_SHA_DIGITS = 40
_ALIKE = 5
_LIKENESS = (
    "repo",
    "branch",
    "commit",
    "flow",
    "event",
    "partial",
    "snapshot",
    "status",
    "blocking",
)
_GET = select(runs).where(runs.c.id == bindparam("id"))
_INSERT = runs.insert().returning(runs.c.id)
_others = runs.alias()
_latest = select(func.max(_others.c.revision)).scalar_subquery()
_floor = bindparam("floor", type_=runs.c.revision.type)
_UPDATE = (
    runs.update()
    .where(runs.c.id == bindparam("run_id"))
    .values(revision=case((_latest >= _floor, _latest + 1), else_=_floor))
)
_UPDATE_IF_BUSY = _UPDATE.where(UNFINISHED.exists())
_OVERTAKE = runs.update().where(runs.c.id == bindparam("run_id")).values(overtaken=True)
_CHANGED = (
    select(runs)
    .where(runs.c.revision > bindparam("revision"))
    .order_by(runs.c.revision)
    .limit(bindparam("limit"))
)


def fetch(db: Db, query: Select[Any], **parameters: object) -> list[Run]:
    return records(Run, db, query, **parameters)


def insert(db: Db, **values: Any) -> int:
    run_id: int = db.execute(_INSERT, values).scalar_one()
    update(db, run_id, values["created"], finished=values.get("finished"))
    return run_id


def update(db: Db, run_id: int, now: datetime, **values: Any) -> None:
    """Store the values, if any, and tell followers that the run's report has changed.

    The revision grows over all runs, in commit order. It is at least the time in milliseconds,
    so that it keeps growing after the run with the highest one is deleted.
    """
    db.execute(_UPDATE, {"run_id": run_id, "floor": int(now.timestamp() * 1000), **values})
    if values.get("finished"):
        overtake(db, get(db, run_id))
    signal(db, RUN_CHANGED)


def overtake(db: Db, ended: Run) -> None:
    """Of the runs that are like this one, the first and the latest few stay current."""
    tagged = runs.c.tag.is_not(None) if ended.tag else runs.c.tag.is_(None)
    alike = select(runs.c.id).filter_by(**{name: getattr(ended, name) for name in _LIKENESS})
    ids = sorted(db.scalars(alike.where(text(CURRENT), tagged)))
    if between := [{"run_id": run_id} for run_id in ids[1:-_ALIKE]]:
        db.execute(_OVERTAKE, between)


def update_if_busy(db: Db, run_id: int, now: datetime) -> bool:
    """As `update` without values, if a job of the run has yet to end. Returns whether one has."""
    signal(db, RUN_CHANGED)
    values = {"run_id": run_id, "floor": int(now.timestamp() * 1000)}
    return db.execute(_UPDATE_IF_BUSY, values).rowcount == 1


def get(db: Db, run_id: int) -> Run:
    if not (found := fetch(db, _GET, id=run_id)):
        raise NotFoundError(f"there is no run {run_id}; `rigci runs` lists them")
    return found[0]


def get_many(db: Db, ids: Collection[int]) -> dict[int, Run]:
    return {run.id: run for run in fetch(db, select(runs).where(runs.c.id.in_(ids)))}


def with_key(db: Db, key: str) -> int | None:
    return db.scalars(select(runs.c.id).where(runs.c.key == key)).first()


def with_key_like(db: Db, start: str) -> list[Run]:
    return fetch(db, select(runs).where(runs.c.key.startswith(start, autoescape=True)))


def search(
    db: Db,
    *,
    repos: Collection[str] | None = None,
    before: int | None = None,
    limit: int = 50,
    commit: str | None = None,
    purpose: Purpose = Purpose.FLOW,
    **equal: str | int | Status | None,
) -> list[Run]:
    """The newest runs whose columns have the given values; None matches any.

    A commit may be given by its first digits.
    """
    query = select(runs).where(runs.c.purpose == purpose)
    if commit and len(commit) < _SHA_DIGITS:
        query = query.where(runs.c.commit.startswith(commit.lower(), autoescape=True))
    elif commit is not None:
        query = query.where(runs.c.commit == commit.lower())
    query = query.filter_by(**{name: value for name, value in equal.items() if value is not None})
    if equal.get("branch") is not None and equal.get("pr") is None:
        query = query.where(~runs.c.fork)  # A fork's `main` is not this repository's.
    if repos is not None:
        query = query.where(runs.c.repo.in_(repos))
    if before is not None:
        query = query.where(runs.c.id < before)
    return fetch(db, query.order_by(runs.c.id.desc()).limit(limit))


def unfinished(db: Db, **equal: str | int | Status) -> list[Run]:
    query = select(runs).where(runs.c.finished.is_(None)).filter_by(**equal)
    return sorted(fetch(db, query), key=lambda run: run.id)


def busy_scopes(db: Db) -> set[str]:
    return set(db.scalars(select(runs.c.scope).where(runs.c.finished.is_(None)).distinct()))


def latest_revision(db: Db) -> int:
    return db.scalar(select(runs.c.revision).order_by(runs.c.revision.desc()).limit(1)) or 0


def changed_since(db: Db, revision: int, limit: int = 200) -> list[Run]:
    """In the order of their last change."""
    return fetch(db, _CHANGED, revision=revision, limit=limit)
