"""Figures for monitoring and for charts: gauges, use by the hour, and trends."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import (
    Double,
    Executable,
    case,
    func,
    literal_column,
    select,
    text,
    type_coerce,
    union_all,
)

from rigci.flows.wire.status import Status
from rigci.orchestrator.model.triage import Cause, Hardware
from rigci.orchestrator.store.attempts import LIVE
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.listings import latest_runs
from rigci.orchestrator.store.tables.history import bisections, levels
from rigci.orchestrator.store.tables.pulls import deliveries, outbox
from rigci.orchestrator.store.tables.runs import attempts, jobs, queue, runs

Counts = dict[tuple[str, ...], float]
"""By the values of their labels."""


def longest_wait(db: Db, now: datetime) -> float:
    since = db.scalar(select(func.min(queue.c.since)))
    return max(0.0, (now - since).total_seconds()) if since else 0.0


def unfinished_runs(db: Db) -> Counts:
    query = select(runs.c.repo, runs.c.status, func.count()).where(runs.c.finished.is_(None))
    rows = db.execute(query.group_by(runs.c.repo, runs.c.status))
    return {(repo, status): count for repo, status, count in rows}


def ended_attempts(db: Db, since: datetime) -> Counts:
    query = select(attempts.c.status, attempts.c.reason, func.count())
    query = query.where(attempts.c.finished > since).group_by(attempts.c.status, attempts.c.reason)
    return {(status, reason or ""): count for status, reason, count in db.execute(query)}


def unsent_posts(db: Db) -> Counts:
    query = select(outbox.c.repo, func.count()).where(outbox.c.due.is_not(None))
    return {(repo,): count for repo, count in db.execute(query.group_by(outbox.c.repo))}


def pending_deliveries(db: Db) -> Counts:
    query = select(deliveries.c.repo, func.count()).where(text("pending"))
    return {(repo,): count for repo, count in db.execute(query.group_by(deliveries.c.repo))}


HOURS = 24

_HOUR = 3600


@dataclass(frozen=True)
class Usage:
    """Hours of work in each of the last `HOURS` hours, oldest first; all 0 for an unknown name."""

    workers: dict[str, list[float]]
    devices: dict[str, list[float]]


def usage(db: Db, now: datetime) -> Usage:
    origin = now.timestamp() - HOURS * _HOUR
    placed = type_coerce(attempts.c.placed, Double)
    finished = type_coerce(attempts.c.finished, Double)
    spans = select(
        *attempts.c["worker", "device"],
        case((placed > origin, (placed - origin) / _HOUR), else_=0.0).label("begin"),
        ((func.coalesce(finished, now.timestamp()) - origin) / _HOUR).label("end"),
    )
    span = union_all(spans.where(finished > origin), spans.where(LIVE)).subquery()
    # Attempts that begin in the same hour and end in the same hour can be added up as one.
    query: Executable = select(
        *span.c["worker", "device"],
        func.floor(span.c.begin).label("first_hour"),
        func.floor(span.c.end).label("last_hour"),
        func.count(),
        func.sum(span.c.begin),
        func.sum(span.c.end),
    ).group_by(span.c.worker, span.c.device, *map(literal_column, ("first_hour", "last_hour")))
    found = Usage(defaultdict(lambda: [0.0] * HOURS), defaultdict(lambda: [0.0] * HOURS))
    for worker, device, first, last, count, begins, ends in db.execute(query):
        for hour in range(int(first), min(int(last) + 1, HOURS)):
            until = ends if hour == last else count * (hour + 1)
            busy = until - (begins if hour == first else count * hour)
            found.workers[worker][hour] += busy
            if device:
                found.devices[device][hour] += busy
    return found


@dataclass(frozen=True, kw_only=True)
class Shift:
    """A change of a metric's level."""

    metric: str
    commit: str
    value: float
    cause: Cause | None = None
    """None for a loss that was traced to the commit."""
    actor: str = ""
    before: float | None = None


@dataclass(kw_only=True)
class JobFigures:
    """One job on one commit."""

    commit: str
    job: str
    job_id: int
    status: Status
    hardware: Hardware
    seconds: float = 0
    """Of its longest shard."""
    metrics: dict[str, list[float]] = field(default_factory=dict)
    regressed: set[str] = field(default_factory=set)
    shifts: list[Shift] = field(default_factory=list)


def trend(db: Db, repo: str, flow: str, branch: str) -> list[JobFigures]:
    """Oldest first. A job that reused a result measured nothing, and is left out."""
    ended = [Status.PASSED, Status.FAILED]
    latest = latest_runs(repo, flow, branch, ended).subquery()
    query = (
        select(
            latest.c.commit,
            *jobs.c["id", "name", "status"],
            *attempts.c["soc", "virtual", "started", "finished", "metrics"],
        )
        .join_from(latest, jobs, jobs.c.run_id == latest.c.id)
        .join(attempts, attempts.c.job_id == jobs.c.id)
        .where(attempts.c.status.in_(ended))
        .order_by(latest.c.place, jobs.c.id)
    )
    found: dict[int, JobFigures] = {}
    for row in db.execute(query):
        hardware = Hardware((row.soc or "").upper(), row.virtual)
        fresh = JobFigures(
            commit=row.commit, job=row.name, job_id=row.id, status=row.status, hardware=hardware
        )
        one = found.setdefault(row.id, fresh)
        one.seconds = max(one.seconds, (row.finished - row.started).total_seconds())
        for name, values in row.metrics.items():
            one.metrics.setdefault(name, []).extend(values)
    _add_levels(db, repo, flow, {job_id: one for job_id, one in found.items() if one.metrics})
    return list(found.values())


def _add_levels(db: Db, repo: str, flow: str, found: dict[int, JobFigures]) -> None:
    failed = [job_id for job_id, one in found.items() if one.status is Status.FAILED]
    judged = (
        select(*jobs.c["id", "findings"], *bisections.c["metric", "candidates", "before", "after"])
        .join_from(
            jobs,
            bisections,
            (bisections.c.run_id == jobs.c.run_id) & (bisections.c.job_id == jobs.c.id),
            isouter=True,
        )
        .where(jobs.c.id.in_(failed))
    )
    for job_id, findings, metric, culprits, before, after in db.execute(judged):
        found[job_id].regressed = {one.name for one in findings.metrics if one.regressed}
        if metric and after is not None:
            traced = Shift(metric=metric, commit=culprits[0], value=after, before=before)
            found[job_id].shifts.append(traced)
    moved = select(*levels.c["job_id", "metric", "commit", "value", "cause", "actor"])
    moved = moved.filter_by(repo=repo, flow=flow).where(levels.c.cause != Cause.FIRST)
    for level in db.execute(moved.order_by(levels.c.id)).mappings():
        values = dict(level)
        if one := found.get(values.pop("job_id")):
            one.shifts.append(Shift(**values))
