"""Queries about the runs and jobs that have a concurrency group, or wait for one."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, and_, bindparam, exists, func, or_, select, text

from rigci.orchestrator.model.records import Purpose, Stage
from rigci.orchestrator.store.database import Db, records
from rigci.orchestrator.store.tables.runs import attempts, jobs, queue, runs
from rigci.orchestrator.store.tables.sharing import turns


@dataclass(frozen=True, kw_only=True, slots=True)
class Turn:
    """A flow's or a job's place in a group."""

    id: int
    run_id: int
    job_id: int | None
    """None for that of a whole flow."""
    span: str
    """The job's name, or how the names of the flow's jobs start."""
    group: str
    cancels: bool
    waits: bool
    hidden: bool
    """It is an experiment's."""
    stopping: bool
    ended: bool
    busy: bool
    """It is a job's, whose shards run or are about to."""


def _any(column: ColumnElement[Any], *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """For an EXISTS, PostgreSQL may choose to hash the whole queue."""
    return select(column).where(*conditions).limit(1).scalar_subquery().is_not(None)


_MEMBERS = and_(
    jobs.c.run_id == turns.c.run_id,
    jobs.c.finished.is_(None),
    or_(
        jobs.c.id == turns.c.job_id,
        turns.c.job_id.is_(None)
        & (func.substr(jobs.c.name, 1, func.length(turns.c.span)) == turns.c.span),
    ),
)
_BUSY = or_(
    jobs.c.stage == Stage.WAITING,
    jobs.c.dirty,
    _any(queue.c.job_id, queue.c.job_id == jobs.c.id),
    _any(attempts.c.id, attempts.c.job_id == jobs.c.id, attempts.c.live),
)
_TURNS = (
    select(
        *turns.c["id", "run_id", "job_id", "span", "group", "cancels", "waits"],
        (runs.c.purpose == Purpose.EXPERIMENT).label("hidden"),
        (~exists().where(_MEMBERS, jobs.c.halt.is_(None))).label("stopping"),
        (~exists().where(_MEMBERS)).label("ended"),
        exists().where(_MEMBERS, turns.c.job_id.is_not(None), _BUSY).label("busy"),
    )
    .join_from(turns, runs, runs.c.id == turns.c.run_id)
    .order_by(turns.c.id)
)
_WAITING = (
    select(turns.c.run_id)
    .where(text("waits"), turns.c.scope == bindparam("scope"), turns.c.run_id > bindparam("after"))
    .order_by(turns.c.run_id)
    .limit(bindparam("limit"))
)
_other = turns.alias()
_WANTED = select(turns.c.group).where(
    turns.c.run_id.in_(bindparam("run_ids", expanding=True)),
    select(func.count()).where(_other.c.group == turns.c.group, _other.c.waits).scalar_subquery()
    > 0,
)
_OF_GROUPS = _TURNS.where(turns.c.group.in_(bindparam("groups", expanding=True)))


def add(db: Db, **values: Any) -> None:
    db.execute(turns.insert(), {"waits": True, **values})


def waits(db: Db, run_id: int, span: str, group: str) -> bool | None:
    """None if it has yet to ask for its turn."""
    query = select(turns.c.waits).filter_by(run_id=run_id, span=span, group=group)
    return db.scalars(query).first()


def waiting_runs(db: Db, scope: str, after: int, limit: int) -> list[int]:
    return list(db.scalars(_WAITING, {"scope": scope, "after": after, "limit": limit}))


def contested(db: Db, run_ids: Collection[int]) -> set[str]:
    """The groups of these runs for which one waits."""
    return set(db.scalars(_WANTED, {"run_ids": list(run_ids)})) if run_ids else set()


def of_groups(db: Db, groups: Collection[str]) -> list[Turn]:
    """In the order in which they came."""
    return records(Turn, db, _OF_GROUPS, groups=list(groups))


def members(db: Db, turn: Turn) -> list[int]:
    """Its jobs that have yet to end."""
    return list(db.scalars(select(jobs.c.id).where(_MEMBERS, turns.c.id == turn.id)))


def grant(db: Db, turn: Turn) -> None:
    db.execute(turns.update().where(turns.c.id == turn.id).values(waits=False))


def remove(db: Db, ids: Collection[int]) -> None:
    if ids:
        db.execute(turns.delete().where(turns.c.id.in_(ids)))
