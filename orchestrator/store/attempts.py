"""Queries about attempts and their leases. Only `lifecycle` inserts, moves and deletes them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import Executable, Update, bindparam, or_, select, text

from rigci.flows.errors import NotFoundError
from rigci.flows.wire.outcome import StepResult
from rigci.orchestrator.model.records import Attempt, Phase
from rigci.orchestrator.store.database import Db, records
from rigci.orchestrator.store.tables.runs import attempts, jobs, runs
from rigci.orchestrator.store.tables.service import workers

LIVE = text("live")

_ID = bindparam("attempt_id", type_=attempts.c.id.type)
_GET = select(attempts).where(attempts.c.id == _ID)
_INSERT = attempts.insert().returning(attempts)
_UPDATE = attempts.update().where(attempts.c.id == _ID)
_IN_PHASE = {
    Phase.OFFERED: attempts.c.live & attempts.c.nonce.is_(None),
    Phase.CLAIMED: attempts.c.live & attempts.c.nonce.is_not(None),
    Phase.REPORTED: ~attempts.c.live & attempts.c.nonce.is_not(None),
    Phase.LOST: ~attempts.c.live & attempts.c.nonce.is_(None),
}
_OF_JOB = select(attempts).where(attempts.c.job_id == bindparam("job_id")).order_by(attempts.c.id)
_LIVE = select(attempts).where(LIVE, attempts.c.scope == bindparam("scope"))
_OF_WORKER = _LIVE.where(attempts.c.worker == bindparam("worker"))
_UNDER_NONCE = _OF_WORKER.where(attempts.c.nonce == bindparam("nonce"))
_UNCLAIMED = select(attempts).where(
    text("live AND (nonce IS NULL OR stopping)"), attempts.c.scope == bindparam("scope")
)
_overdue = attempts.c.lease_until < bindparam("now", type_=attempts.c.lease_until.type)
_unrenewed = select(workers.c.name).where(
    workers.c.scope == bindparam("scope"), workers.c.renewed_until < bindparam("now")
)
_EXPIRED = (
    _UNCLAIMED.where(_overdue, attempts.c.nonce.is_(None)),
    _LIVE.where(_overdue, attempts.c.nonce.is_not(None), attempts.c.worker.in_(_unrenewed)),
)
_of_jobs = attempts.c.job_id.in_(bindparam("job_ids"))
_own = select(jobs.c.id).where(jobs.c.run_id.in_(bindparam("run_ids")))
_OF_RUNS = select(attempts).where(attempts.c.job_id.in_(_own) | _of_jobs).order_by(attempts.c.id)


def fetch(db: Db, query: Executable, **parameters: object) -> list[Attempt]:
    return records(Attempt, db, query, **parameters)


def insert(db: Db, **values: Any) -> Attempt:
    return fetch(db, _INSERT, **values)[0]


def find(db: Db, attempt_id: int) -> Attempt | None:
    return next(iter(fetch(db, _GET, attempt_id=attempt_id)), None)


def get(db: Db, attempt_id: int) -> Attempt:
    attempt = find(db, attempt_id)
    if attempt is None:
        raise NotFoundError(f"there is no attempt {attempt_id}")
    return attempt


def move(db: Db, attempt_id: int, phases: tuple[Phase, ...], values: Mapping[str, Any]) -> bool:
    """Store the values if the attempt is in one of the phases. Returns whether it was."""
    return db.execute(_move_from(phases), {"attempt_id": attempt_id, **values}).rowcount == 1


@cache
def _move_from(phases: tuple[Phase, ...]) -> Update:
    return _UPDATE.where(or_(*(_IN_PHASE[phase] for phase in phases)))


def delete(db: Db, attempt_id: int, phases: tuple[Phase, ...]) -> bool:
    """Delete the attempt if it is in one of the phases. Returns whether it was."""
    chosen = attempts.c.id == attempt_id, or_(*(_IN_PHASE[phase] for phase in phases))
    return db.execute(attempts.delete().where(*chosen)).rowcount == 1


def show_steps(db: Db, attempt_id: int, steps: Sequence[StepResult]) -> None:
    db.execute(_UPDATE, {"attempt_id": attempt_id, "steps": steps})


def count_tries(db: Db, attempt_id: int, tries: int) -> None:
    db.execute(_UPDATE, {"attempt_id": attempt_id, "tries": tries})


def renew(db: Db, ids: Collection[int], until: datetime) -> None:
    if ids:
        db.execute(_UPDATE, [{"attempt_id": one, "lease_until": until} for one in ids])


def shorten_leases(db: Db, scope: str, until: datetime) -> None:
    longer = (LIVE, attempts.c.scope == scope, attempts.c.lease_until > until)
    db.execute(attempts.update().where(*longer).values(lease_until=until))


def of_job(db: Db, job_id: int) -> list[Attempt]:
    return fetch(db, _OF_JOB, job_id=job_id)


def of_jobs(db: Db, job_ids: Iterable[int]) -> list[Attempt]:
    query = select(attempts).where(attempts.c.job_id.in_(list(job_ids)))
    return fetch(db, query.order_by(attempts.c.id))


def of_runs(db: Db, run_ids: Iterable[int], and_jobs: Iterable[int]) -> list[Attempt]:
    return fetch(db, _OF_RUNS, run_ids=list(run_ids), job_ids=list(and_jobs))


def latest_by_shard(of_one_job: Sequence[Attempt]) -> dict[int, Attempt]:
    """The attempts that make a job's result: each earlier one was lost or withdrawn."""
    return {attempt.shard: attempt for attempt in of_one_job}


def outputs(of_one_job: Iterable[Attempt]) -> dict[str, str]:
    """Where shards differ, the last one that has a value gives it."""
    found: dict[str, str] = {}
    for _, attempt in sorted(latest_by_shard(list(of_one_job)).items()):
        found |= {name: text for name, text in attempt.outputs.items() if text or name not in found}
    return found


def live(db: Db, scope: str) -> list[Attempt]:
    return fetch(db, _LIVE, scope=scope)


def live_on(db: Db, scope: str, worker: str) -> list[Attempt]:
    return fetch(db, _OF_WORKER, scope=scope, worker=worker)


def claimed_under(db: Db, scope: str, worker: str, nonce: str) -> Attempt | None:
    return next(iter(fetch(db, _UNDER_NONCE, scope=scope, worker=worker, nonce=nonce)), None)


def expired(db: Db, scope: str, now: datetime) -> list[Attempt]:
    return [one for query in _EXPIRED for one in fetch(db, query, scope=scope, now=now)]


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
