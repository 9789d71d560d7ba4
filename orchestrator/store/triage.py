"""Queries about jobs under triage, their experiments, waivers and bisections."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Select, bindparam, exists, false, or_, select, text

from rigci.orchestrator.model.bisection import Bisection
from rigci.orchestrator.model.records import Purpose, Run, Stage
from rigci.orchestrator.model.triage import Experiment, Unavailable
from rigci.orchestrator.store import runs as run_queries
from rigci.orchestrator.store.database import Db, records, signal
from rigci.orchestrator.store.tables.history import bisections, experiments, forewarnings, inquiries
from rigci.orchestrator.store.tables.runs import attempts, jobs, needs, runs
from rigci.orchestrator.store.tables.service import waivers

TRIAGE = "triage"
"""The topic that says that a job awaits its verdicts, or that a bisection was asked for."""
BISECTED = "bisected"
FOR_RESULTS = "results-"
"""Starts the key of a hidden run that gives the results from which other jobs are planned."""
FOR_BUILDS = "builds-"
"""Starts that of one which builds the base early. The id of the run that has failed follows."""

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
    or_(runs.c.key.is_(None), ~runs.c.key.startswith(FOR_RESULTS)),
    ~exists().where(experiments.c.run_id == runs.c.id, experiments.c.trouble.is_(None)),
    ~exists().where(text("NOT bisections.finished"), bisections.c.probe == runs.c.id),
)
_OPEN_BISECTIONS = select(bisections).where(_OPEN, bisections.c.scope == _SCOPE)
_WITH_RUNS = select(bisections).join(runs, runs.c.id == bisections.c.run_id)
_JOB = bindparam("job_id", type_=inquiries.c.job_id.type)
_IS_OPEN = select(inquiries.c.job_id).where(inquiries.c.job_id == _JOB)
_REQUESTS = select(experiments).where(experiments.c.job_id == _JOB).order_by(experiments.c.id)
_FOREWARN = (
    forewarnings.insert()
    .from_select(
        ["job_id", "scope", "heeded"],
        select(jobs.c.id, jobs.c.scope, false())
        .join_from(jobs, runs, runs.c.id == jobs.c.run_id)
        .where(
            jobs.c.id == bindparam("failing", type_=jobs.c.id.type),
            runs.c.base.is_not(None),
            ~jobs.c.unstable,
            exists().where(needs.c.job_id == jobs.c.id),
            ~exists().where(forewarnings.c.job_id == jobs.c.id),
        ),
    )
    .returning(forewarnings.c.job_id)
)
_FOREWARNED = select(forewarnings.c.job_id).where(
    text("NOT heeded"),
    forewarnings.c.scope == _SCOPE,
    ~select(jobs.c.dirty).where(jobs.c.id == forewarnings.c.job_id).scalar_subquery(),
)


@dataclass(frozen=True, kw_only=True, slots=True)
class Request:
    """An experiment that a job asked for. It has a run, or trouble, or is yet to start."""

    id: int
    job_id: int
    experiment: Experiment
    run_id: int | None
    trouble: Unavailable | None
    deadline: datetime


def forewarn(db: Db, job_id: int) -> None:
    """Something has failed in the job. That is news once, and only if its base needs building."""
    if db.execute(_FOREWARN, {"failing": job_id}).all():
        signal(db, TRIAGE)


def forewarned(db: Db, scope: str) -> list[int]:
    """A job that the scheduler has yet to see may be over, and then its inquiry goes first."""
    return list(db.scalars(_FOREWARNED, {"scope": scope}))


def mark_heeded(db: Db, job_id: int) -> None:
    db.execute(forewarnings.update().where(forewarnings.c.job_id == job_id).values(heeded=True))


def open_inquiry(db: Db, job_id: int, scope: str) -> None:
    if not is_open(db, job_id):
        db.execute(inquiries.insert(), {"job_id": job_id, "scope": scope})
    signal(db, TRIAGE)


def is_open(db: Db, job_id: int) -> bool:
    return db.scalar(_IS_OPEN, {"job_id": job_id}) is not None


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
    return records(Request, db, _REQUESTS, job_id=job_id)


def add_request(db: Db, **values: Any) -> None:
    db.execute(experiments.insert(), values)


def update_request(db: Db, request_id: int, **values: Any) -> None:
    db.execute(experiments.update().where(experiments.c.id == request_id).values(**values))


def drop_requests(db: Db, ids: Collection[int]) -> None:
    db.execute(experiments.delete().where(experiments.c.id.in_(ids)))


def unwanted_runs(db: Db, scope: str) -> list[Run]:
    """Hidden runs that nobody waits for."""
    found = run_queries.fetch(db, _UNWANTED, scope=scope)
    return [run for run in found if not _builds_for_a_live_run(db, run.key or "")]


def _builds_for_a_live_run(db: Db, key: str) -> bool:
    if not key.startswith(FOR_BUILDS):
        return False
    asker = runs.c.id == int(key.split("-")[1])
    return bool(db.scalar(select(runs.c.id).where(asker, runs.c.finished.is_(None))))


def waiver(db: Db, repo: str, commit: str) -> str | None:
    """Who has accepted that the commit leaves steps untested, or loses tests."""
    return db.scalars(select(waivers.c.actor).filter_by(repo=repo, commit=commit)).first()


def add_waiver(db: Db, repo: str, commit: str, actor: str, now: datetime) -> None:
    if waiver(db, repo, commit) is None:
        db.execute(waivers.insert().values(repo=repo, commit=commit, actor=actor, time=now))


def _bisections(db: Db, query: Select[Any]) -> list[Bisection]:
    ordered = query.order_by(bisections.c.run_id, bisections.c.number)
    return records(Bisection, db, ordered)


def bisections_of(db: Db, run_id: int) -> list[Bisection]:
    return _bisections(db, select(bisections).where(bisections.c.run_id == run_id))


def find_bisection(
    db: Db, run_id: int, metric: str | None = None, test: str | None = None
) -> Bisection | None:
    """That of the metric, or of just that test, or else the run's first."""
    matching = (
        one
        for one in bisections_of(db, run_id)
        if metric in (None, one.metric) and (test is None or one.tests == (test,))
    )
    return next(matching, None)


def open_bisections(db: Db, scope: str) -> list[Bisection]:
    return records(Bisection, db, _OPEN_BISECTIONS, scope=scope)


def ended_bisections(db: Db, repo: str, *, pull: int | None) -> list[Bisection]:
    query = _WITH_RUNS.where(runs.c.repo == repo, bisections.c.finished, bisections.c.pull == pull)
    return _bisections(db, query)


def flake_bisections(db: Db, like: Run, test: str) -> list[Bisection]:
    """Those of the test in the run's flow, on its branch."""
    same = (runs.c.repo == like.repo, runs.c.flow == like.flow, runs.c.branch == like.branch)
    return _bisections(
        db, _WITH_RUNS.where(*same, bisections.c.flaky, bisections.c.tests == (test,))
    )


def save_bisection(db: Db, bisection: Bisection) -> None:
    db.execute(bisections.delete().filter_by(run_id=bisection.run_id, number=bisection.number))
    db.execute(bisections.insert(), asdict(bisection))
