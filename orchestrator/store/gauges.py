"""Counts for monitoring. Each reads only what is waiting, under way or recent."""

from datetime import datetime

from sqlalchemy import func, select, text

from orchestrator.store.database import Db
from orchestrator.store.tables.pulls import deliveries, outbox
from orchestrator.store.tables.runs import attempts, queue, runs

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
