"""Queries about jobs under triage, their experiments, waivers and bisections."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, exists, or_, select, text

from rigci.orchestrator.model.records import Purpose, Run, Stage
from rigci.orchestrator.model.triage import Experiment, Mark, Sample, Unavailable
from rigci.orchestrator.store import runs as run_queries
from rigci.orchestrator.store.database import Db, signal
from rigci.orchestrator.store.tables.history import bisections, experiments, inquiries
from rigci.orchestrator.store.tables.runs import attempts, jobs, runs
from rigci.orchestrator.store.tables.service import waivers

TRIAGE = "triage"
"""The topic that says that a job awaits its verdicts, or that a bisection was asked for."""

_OPEN = text("NOT finished")
_SCOPE = bindparam("scope", type_=runs.c.scope.type)
_RUNNING = exists().where(runs.c.id == experiments.c.run_id, runs.c.finished.is_(None))
_AWAITED = exists().where(
    experiments.c.job_id == inquiries.c.job_id,
    experiments.c.trouble.is_(None),
    experiments.c.deadline > bindparam("now"),
    _RUNNING,
)
_ENDED = exists().where(jobs.c.id == inquiries.c.job_id, jobs.c.stage == Stage.DONE)
_DUE = (
    select(inquiries.c.job_id)
    .where(inquiries.c.scope == _SCOPE, or_(_ENDED, ~_AWAITED))
    .order_by(inquiries.c.job_id)
)
_UNWANTED = select(runs).where(
    runs.c.finished.is_(None),
    runs.c.scope == _SCOPE,
    runs.c.purpose == Purpose.EXPERIMENT,
    runs.c.cancelled_by.is_(None),
    ~exists().where(experiments.c.run_id == runs.c.id, experiments.c.trouble.is_(None)),
    ~exists().where(text("NOT bisections.finished"), bisections.c.probe == runs.c.id),
)
_OPEN_BISECTIONS = select(bisections).where(_OPEN, bisections.c.scope == _SCOPE)


@dataclass(frozen=True, kw_only=True, slots=True)
class Request:
    """An experiment that a job asked for. It has a run, or trouble, or is yet to start."""

    id: int
    job_id: int
    experiment: Experiment
    run_id: int | None
    trouble: Unavailable | None
    deadline: datetime


@dataclass(frozen=True, kw_only=True, slots=True)
class Bisection:
    run_id: int
    scope: str
    job_id: int
    tests: tuple[str, ...]
    in_company: bool = False
    """The tests fail only after those that ran before them, so those run too."""
    marks: dict[str, Mark]
    probe: int | None = None
    """The hidden run that it waits for."""
    deadline: datetime | None = None
    finished: bool = False
    candidates: tuple[str, ...] = ()
    title: str = ""
    message: str = ""
    metric: str | None = None
    samples: tuple[Sample, ...] = ()
    """The runs so far for the commit that is being marked."""
    before: float | None = None
    after: float | None = None
    """The figures of the culprit's parent and of the culprit."""


def open_inquiry(db: Db, job_id: int, scope: str) -> None:
    if not is_open(db, job_id):
        db.execute(inquiries.insert(), {"job_id": job_id, "scope": scope})
    signal(db, TRIAGE)


def is_open(db: Db, job_id: int) -> bool:
    return db.scalar(select(inquiries.c.job_id).where(inquiries.c.job_id == job_id)) is not None


def close(db: Db, job_id: int) -> None:
    db.execute(experiments.delete().where(experiments.c.job_id == job_id))
    db.execute(inquiries.delete().where(inquiries.c.job_id == job_id))


def due(db: Db, scope: str, now: datetime) -> list[int]:
    """The jobs that wait for no experiment any more."""
    return list(db.scalars(_DUE, {"scope": scope, "now": now}))


def open_on_device(db: Db, scope: str, serial: str) -> list[int]:
    used = exists().where(attempts.c.job_id == inquiries.c.job_id, attempts.c.device == serial)
    return list(db.scalars(select(inquiries.c.job_id).where(inquiries.c.scope == scope, used)))


def requests(db: Db, job_id: int) -> list[Request]:
    query = select(experiments).where(experiments.c.job_id == job_id).order_by(experiments.c.id)
    return [Request(**row) for row in db.execute(query).mappings()]


def add_request(db: Db, **values: Any) -> None:
    db.execute(experiments.insert(), values)


def update_request(db: Db, request_id: int, **values: Any) -> None:
    db.execute(experiments.update().where(experiments.c.id == request_id).values(**values))


def drop_requests(db: Db, ids: Collection[int]) -> None:
    db.execute(experiments.delete().where(experiments.c.id.in_(ids)))


def unwanted_runs(db: Db, scope: str) -> list[Run]:
    """Hidden runs that nobody waits for."""
    return run_queries.fetch(db, _UNWANTED.params(scope=scope))


def waiver(db: Db, repo: str, commit: str) -> str | None:
    """Who has accepted that the commit leaves steps untested, or loses tests."""
    return db.scalars(select(waivers.c.actor).filter_by(repo=repo, commit=commit)).first()


def add_waiver(db: Db, repo: str, commit: str, actor: str, now: datetime) -> None:
    if waiver(db, repo, commit) is None:
        db.execute(waivers.insert().values(repo=repo, commit=commit, actor=actor, time=now))


def find_bisection(db: Db, run_id: int) -> Bisection | None:
    row = db.execute(select(bisections).where(bisections.c.run_id == run_id)).mappings().first()
    return Bisection(**row) if row else None


def open_bisections(db: Db, scope: str) -> list[Bisection]:
    return [Bisection(**row) for row in db.execute(_OPEN_BISECTIONS, {"scope": scope}).mappings()]


def newest_bisections(db: Db, repo: str, limit: int) -> list[Bisection]:
    of_repo = exists().where(runs.c.id == bisections.c.run_id, runs.c.repo == repo)
    query = select(bisections).where(of_repo).order_by(bisections.c.run_id.desc()).limit(limit)
    return [Bisection(**row) for row in db.execute(query).mappings()]


def save_bisection(db: Db, bisection: Bisection) -> None:
    db.execute(bisections.delete().where(bisections.c.run_id == bisection.run_id))
    db.execute(bisections.insert(), asdict(bisection))
