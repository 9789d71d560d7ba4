"""Queries about jobs, and which need which. Only `lifecycle` inserts and moves them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Executable, Update, bindparam, literal_column, select, text

from rigci.flows.errors import NotFoundError
from rigci.flows.wire.report import Findings
from rigci.flows.wire.status import Status
from rigci.orchestrator.model.records import Job, Run, Stage
from rigci.orchestrator.store.database import SCHEDULE, Db, records, signal
from rigci.orchestrator.store.tables.runs import jobs, needs, runs, shard_durations


def _in(stages: Iterable[Stage]) -> ColumnElement[bool]:
    """A list of plain values would be written into the statement anew at each use."""
    return jobs.c.stage.in_([literal_column(f"'{stage}'") for stage in stages])


_ID = bindparam("job_id", type_=jobs.c.id.type)
_GET = select(jobs).where(jobs.c.id == _ID)
_WITH_RUN = _GET.add_columns(runs).join_from(jobs, runs)
_OWN, _RUNS = jobs.c.keys(), runs.c.keys()
_UPDATE = jobs.update().where(jobs.c.id == _ID)
_FROM_STAGES = jobs.c.stage.in_(bindparam("stages", expanding=True))
_IDS = select(jobs.c.name, jobs.c.id).where(jobs.c.run_id == bindparam("run_id"))
_DIRTY = (
    select(jobs)
    .where(text("dirty"), jobs.c.scope == bindparam("scope"))
    .order_by(jobs.c.id)
    .limit(bindparam("limit"))
)
_needed = select(needs.c.needed_id).where(needs.c.job_id == _ID)
_NEEDED = select(jobs).where(jobs.c.id.in_(_needed)).order_by(jobs.c.id)
_PENDING_NEED = select(jobs.c.id).where(jobs.c.id.in_(_needed), jobs.c.stage != Stage.DONE).limit(1)
_WAKE_DEPENDANTS = (
    jobs.update()
    .where(jobs.c.id.in_(select(needs.c.job_id).where(needs.c.needed_id == _ID)))
    .values(dirty=True)
)
UNFINISHED = (
    select(jobs.c.id)
    .where(
        jobs.c.run_id == bindparam("run_id"),
        _in([Stage.HELD, Stage.WAITING, Stage.ACTIVE]),
    )
    .limit(1)
)
_OF_RUNS = select(jobs).where(jobs.c.run_id.in_(bindparam("run_ids"))).order_by(jobs.c.id)


def fetch(db: Db, query: Executable, **parameters: object) -> list[Job]:
    return records(Job, db, query, **parameters)


def insert(db: Db, run_id: int, rows: Sequence[Mapping[str, Any]]) -> None:
    """Add a run's jobs, linked by the `needs` of their specs."""
    db.execute(jobs.insert(), [{**row, "run_id": run_id} for row in rows])
    ids = dict(db.execute(_IDS, {"run_id": run_id}).all())
    links = [
        {"job_id": ids[row["name"]], "needed_id": ids[name]}
        for row in rows
        for name in set(row["spec"].job.needs)
    ]
    if links:
        db.execute(needs.insert(), links)
    signal(db, SCHEDULE)


def delete(db: Db, ids: Collection[int], stages: Sequence[Stage]) -> bool:
    """Returns whether all were in one of the stages."""
    query = jobs.delete().where(jobs.c.id.in_(ids), jobs.c.stage.in_(stages))
    return db.execute(query).rowcount == len(ids)


def get(db: Db, job_id: int) -> Job:
    found = fetch(db, _GET, job_id=job_id)
    if not found:
        raise NotFoundError(f"there is no job {job_id}")
    return found[0]


def with_run(db: Db, job_id: int) -> tuple[Job, Run]:
    if (row := db.execute(_WITH_RUN, {"job_id": job_id}).first()) is None:
        raise NotFoundError(f"there is no job {job_id}")
    job = Job(**dict(zip(_OWN, row, strict=False)))
    return job, Run(**dict(zip(_RUNS, row[len(_OWN) :], strict=True)))


def get_many(db: Db, ids: Collection[int]) -> dict[int, Job]:
    return {job.id: job for job in fetch(db, select(jobs).where(jobs.c.id.in_(ids)))}


def of_runs(db: Db, run_ids: Iterable[int]) -> list[Job]:
    return fetch(db, _OF_RUNS, run_ids=list(run_ids))


def of_run(db: Db, run_id: int) -> list[Job]:
    return of_runs(db, [run_id])


def move(db: Db, job_id: int, stages: Sequence[Stage], values: Mapping[str, Any]) -> bool:
    """Store the values if the job is in one of the stages. Returns whether it was."""
    return db.execute(_move_from(tuple(stages)), {"job_id": job_id, **values}).rowcount == 1


@cache
def _move_from(stages: tuple[Stage, ...]) -> Update:
    return _UPDATE.where(_in(stages))


def move_of_run(db: Db, run_id: int, stages: Sequence[Stage], values: Mapping[str, Any]) -> None:
    """Store the values in the run's jobs that are in one of the stages, and wake those."""
    query = jobs.update().where(jobs.c.run_id == run_id, _FROM_STAGES)
    db.execute(query.values(dirty=True, **values), {"stages": stages})
    signal(db, SCHEDULE)


def show_findings(db: Db, job_id: int, findings: Findings) -> None:
    """What is known while triage is still at work."""
    move(db, job_id, [Stage.ACTIVE], {"findings": findings})


def wake(db: Db, job_id: int) -> None:
    """Have the scheduler look at the job again."""
    db.execute(_UPDATE, {"job_id": job_id, "dirty": True})
    signal(db, SCHEDULE)


def mark_seen(db: Db, job_id: int) -> None:
    db.execute(_UPDATE, {"job_id": job_id, "dirty": False})


def wake_dependants(db: Db, job_id: int) -> None:
    if db.execute(_WAKE_DEPENDANTS, {"job_id": job_id}).rowcount:
        signal(db, SCHEDULE)


def dirty(db: Db, scope: str, limit: int) -> list[Job]:
    return fetch(db, _DIRTY, scope=scope, limit=limit)


def finished_needs(db: Db, job_id: int) -> list[Job] | None:
    """The jobs that it needs, or None while one has yet to end."""
    if db.scalar(_PENDING_NEED, {"job_id": job_id}) is not None:
        return None
    return fetch(db, _NEEDED, job_id=job_id)


def all_done(db: Db, run_id: int) -> bool:
    return db.scalar(UNFINISHED, {"run_id": run_id}) is None


def outcomes(db: Db, run_id: int) -> set[tuple[Status, bool]]:
    """The pairs of status and `blocking` among a run's jobs."""
    query = select(jobs.c.status, jobs.c.blocking).where(jobs.c.run_id == run_id).distinct()
    return {(status, blocking) for status, blocking in db.execute(query)}


def freeze_durations(db: Db, job_id: int, durations: Mapping[str, float]) -> None:
    """Shards split the tests by these, so all of a job's attempts must see the same ones."""
    db.execute(shard_durations.insert(), {"job_id": job_id, "durations": durations})


def frozen_durations(db: Db, job_id: int) -> dict[str, float]:
    query = select(shard_durations.c.durations).where(shard_durations.c.job_id == job_id)
    return db.scalar(query) or {}
