"""Queries about attempts and their leases."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Executable, bindparam, select, text

from rigci.flows.errors import NotFoundError
from rigci.flows.wire.status import Status
from rigci.orchestrator.model.records import Attempt
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.tables.runs import attempts, jobs, runs

LIVE = text("live")

_ID = bindparam("attempt_id", type_=attempts.c.id.type)
_GET = select(attempts).where(attempts.c.id == _ID)
_INSERT = attempts.insert().returning(attempts.c.id)
_UPDATE = attempts.update().where(attempts.c.id == _ID)
_CLAIM = _UPDATE.where(attempts.c.nonce.is_(None), LIVE)
_OF_JOB = select(attempts).where(attempts.c.job_id == bindparam("job_id")).order_by(attempts.c.id)
_LIVE = select(attempts).where(LIVE, attempts.c.scope == bindparam("scope"))
_OF_WORKER = _LIVE.where(attempts.c.worker == bindparam("worker"))
_EXPIRED = _LIVE.where(attempts.c.lease_until < bindparam("now"))
_UNCLAIMED = _LIVE.where(attempts.c.nonce.is_(None) | attempts.c.stopping)


def fetch(db: Db, query: Executable, **parameters: object) -> list[Attempt]:
    return [Attempt(**row) for row in db.execute(query, parameters).mappings()]


def insert(db: Db, **values: Any) -> int:
    attempt_id: int = db.execute(_INSERT, values).scalar_one()
    return attempt_id


def find(db: Db, attempt_id: int) -> Attempt | None:
    return next(iter(fetch(db, _GET, attempt_id=attempt_id)), None)


def get(db: Db, attempt_id: int) -> Attempt:
    attempt = find(db, attempt_id)
    if attempt is None:
        raise NotFoundError(f"there is no attempt {attempt_id}")
    return attempt


def update(db: Db, attempt_id: int, **values: Any) -> None:
    db.execute(_UPDATE, {"attempt_id": attempt_id, **values})


def claim(db: Db, attempt_id: int, nonce: str, now: datetime, until: datetime) -> bool:
    """Whether this call took the attempt; of two claims, the database lets one through."""
    values = {"nonce": nonce, "status": Status.RUNNING, "started": now, "lease_until": until}
    return db.execute(_CLAIM, {"attempt_id": attempt_id, **values}).rowcount == 1


def renew(db: Db, ids: Collection[int], until: datetime) -> None:
    if ids:
        db.execute(_UPDATE, [{"attempt_id": one, "lease_until": until} for one in ids])


def delete(db: Db, attempt_id: int) -> None:
    db.execute(attempts.delete().where(attempts.c.id == attempt_id))


def of_job(db: Db, job_id: int) -> list[Attempt]:
    return fetch(db, _OF_JOB, job_id=job_id)


def of_jobs(db: Db, job_ids: Iterable[int]) -> list[Attempt]:
    query = select(attempts).where(attempts.c.job_id.in_(list(job_ids)))
    return fetch(db, query.order_by(attempts.c.id))


def of_runs(db: Db, run_ids: Iterable[int], and_jobs: Iterable[int]) -> list[Attempt]:
    own = select(jobs.c.id).where(jobs.c.run_id.in_(list(run_ids)))
    chosen = attempts.c.job_id.in_(own) | attempts.c.job_id.in_(list(and_jobs))
    return fetch(db, select(attempts).where(chosen).order_by(attempts.c.id))


def latest_by_shard(of_one_job: Sequence[Attempt]) -> dict[int, Attempt]:
    """The attempts that make a job's result: each earlier one was lost or withdrawn."""
    return {attempt.shard: attempt for attempt in of_one_job}


def live(db: Db, scope: str) -> list[Attempt]:
    return fetch(db, _LIVE, scope=scope)


def live_on(db: Db, scope: str, worker: str) -> list[Attempt]:
    return fetch(db, _OF_WORKER, scope=scope, worker=worker)


def expired(db: Db, scope: str, now: datetime) -> list[Attempt]:
    return fetch(db, _EXPIRED, scope=scope, now=now)


def unclaimed_or_stopping(db: Db, scope: str) -> list[Attempt]:
    return fetch(db, _UNCLAIMED, scope=scope)


def holders(db: Db) -> list[dict[str, Any]]:
    """Every live attempt, with the names of its job and repository."""
    query = (
        select(
            attempts.c.id.label("attempt"),
            attempts.c.run_id.label("run"),
            attempts.c.placed.label("since"),
            *attempts.c["scope", "worker", "device", "job_id"],
            select(jobs.c.name).where(jobs.c.id == attempts.c.job_id).label("job"),
            select(runs.c.repo).where(runs.c.id == attempts.c.run_id).label("repo"),
        )
    ).where(LIVE)
    return [dict(row) for row in db.execute(query).mappings()]
