"""Queries about the shards that wait for a slot. None reads more of the queue than it returns."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

from sqlalchemy import Executable, Select, bindparam, func, select, text, type_coerce

from rigci.orchestrator.model.records import Demand, Entry
from rigci.orchestrator.store.database import Db, records
from rigci.orchestrator.store.tables.runs import jobs, queue, runs

_IN_SCOPE = queue.c.scope == bindparam("in_scope")
_IN_LINE = (_IN_SCOPE, queue.c.demand == bindparam("in_line"))
_OF_JOB = queue.c.job_id == bindparam("of_job")
_HEAD = (
    select(queue)
    .where(*_IN_LINE)
    .order_by(queue.c.rank, queue.c.job_id, queue.c.shard)
    .limit(bindparam("limit"))
)
_SHARDS = select(queue.c.shard).where(_OF_JOB)
_REMOVE = queue.delete().where(_OF_JOB, queue.c.shard == bindparam("of_shard"))
_since = queue.c.unserved_since
_overdue = queue.c.patience + _since <= bindparam("now", type_=queue.c.patience.type)
_OVERDUE = select(queue).where(*_IN_LINE, _overdue)
_ANY_DUE = select(queue.c.job_id).where(*_IN_LINE, _since.is_(None) | _overdue).limit(1)
_FIELDS = [field.name for field in fields(Entry)]


def _lines_where(*conditions: Any) -> Select[Any, Any]:
    """SELECT DISTINCT would read every entry; this hops along an index from demand to demand."""
    least = select(func.min(queue.c.demand).label("demand")).where(_IN_SCOPE, *conditions)
    hops = least.cte("hops", recursive=True)
    following = least.where(queue.c.demand > hops.c.demand).scalar_subquery()
    hops = hops.union_all(select(following).where(hops.c.demand.is_not(None)))
    first = select(func.min(queue.c.rank)).where(_IN_SCOPE, queue.c.demand == hops.c.demand)
    demand = type_coerce(hops.c.demand, queue.c.demand.type)
    return select(demand, first.scalar_subquery()).where(hops.c.demand.is_not(None))


_LINES = {False: _lines_where(), True: _lines_where(text("unserved_since IS NOT NULL"))}


def _fetch(db: Db, query: Executable, **parameters: object) -> list[Entry]:
    return records(Entry, db, query, **parameters)


def add(db: Db, entries: Sequence[Entry]) -> None:
    db.execute(queue.insert(), [{name: getattr(e, name) for name in _FIELDS} for e in entries])


def remove(db: Db, entry: Entry) -> None:
    db.execute(_REMOVE, {"of_job": entry.job_id, "of_shard": entry.shard})


def remove_job(db: Db, job_id: int) -> None:
    db.execute(queue.delete().where(queue.c.job_id == job_id))


def remove_run(db: Db, run_id: int) -> None:
    of_run = select(jobs.c.id).where(jobs.c.run_id == run_id)
    db.execute(queue.delete().where(queue.c.job_id.in_(of_run)))


def shards(db: Db, job_id: int) -> set[int]:
    return set(db.scalars(_SHARDS, {"of_job": job_id}))


def lines(db: Db, scope: str, *, unserved: bool = False) -> dict[Demand, datetime]:
    """Each with the rank of its first entry. With `unserved`, only those in which a clock runs."""
    return dict(db.execute(_LINES[unserved], {"in_scope": scope}).all())


def head(db: Db, scope: str, demand: Demand, limit: int) -> list[Entry]:
    return _fetch(db, _HEAD, in_scope=scope, in_line=demand, limit=limit)


def of_runs(db: Db, run_ids: Collection[int]) -> list[Entry]:
    of_those = select(jobs.c.id).where(jobs.c.run_id.in_(run_ids))
    return _fetch(db, select(queue).where(queue.c.job_id.in_(of_those)))


def front(db: Db, limit: int, repos: Collection[str] | None) -> list[tuple[Entry, str, str]]:
    """The first entries of all lines together, each with its repository and job name."""
    shown = select(queue)
    if repos is not None:
        shown = shown.join(runs, runs.c.id == queue.c.run_id).where(runs.c.repo.in_(repos))
    first = shown.order_by(queue.c.rank, queue.c.job_id).limit(limit).subquery()
    query = (
        select(first, runs.c.repo, jobs.c.name)
        .join(jobs, jobs.c.id == first.c.job_id)
        .join(runs, runs.c.id == first.c.run_id)
        .order_by(first.c.rank, first.c.job_id)
    )
    return [
        (Entry(**{name: row[name] for name in _FIELDS}), row["repo"], row["name"])
        for row in db.execute(query).mappings()
    ]


def length(db: Db) -> int:
    return db.execute(select(func.count()).select_from(queue)).scalar_one()


def _update_line(db: Db, scope: str, line: Demand, *conditions: Any, **values: object) -> None:
    query = queue.update().where(*_IN_LINE, *conditions).values(**values)
    db.execute(query, {"in_scope": scope, "in_line": line})


def replace_demand(db: Db, scope: str, old: Demand, new: Demand) -> None:
    _update_line(db, scope, old, demand=new)


def mark_served(db: Db, scope: str, demand: Demand) -> None:
    _update_line(db, scope, demand, queue.c.unserved_since.is_not(None), unserved_since=None)


def mark_unserved(db: Db, scope: str, demand: Demand, now: datetime) -> list[Entry]:
    """Start the line's clocks, and return the entries whose patience has run out."""
    _update_line(db, scope, demand, queue.c.unserved_since.is_(None), unserved_since=now)
    return _fetch(db, _OVERDUE, in_scope=scope, in_line=demand, now=now.timestamp())


def has_due_entries(db: Db, scope: str, demand: Demand, now: datetime) -> bool:
    """Whether `mark_unserved` would start a clock, or return an entry."""
    values = {"in_scope": scope, "in_line": demand, "now": now.timestamp()}
    return db.scalar(_ANY_DUE, values) is not None
