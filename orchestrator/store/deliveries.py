"""Webhooks that have been accepted."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import select, text

from orchestrator.store.database import Db, signal
from orchestrator.store.tables.pulls import deliveries


def topic(repo: str) -> str:
    return f"delivery:{repo}"


def add(db: Db, repo: str, delivery: str, event: str, hint: str, now: datetime) -> bool:
    """False for a repeat."""
    if db.scalar(select(deliveries.c.id).filter_by(repo=repo, delivery=delivery)):
        return False
    values = {"repo": repo, "delivery": delivery, "event": event, "hint": hint}
    db.execute(deliveries.insert(), {**values, "received": now, "pending": True})
    signal(db, topic(repo))
    return True


def pending(db: Db, repo: str) -> dict[int, str]:
    """Their hints by id, oldest first."""
    query = select(deliveries).where(deliveries.c.repo == repo, text("pending"))
    return {row.id: row.hint for row in db.execute(query.order_by(deliveries.c.id).limit(500))}


def mark_handled(db: Db, ids: Collection[int]) -> None:
    db.execute(deliveries.update().where(deliveries.c.id.in_(ids)).values(pending=False))


def forget_before(db: Db, time: datetime) -> None:
    db.execute(deliveries.delete().where(deliveries.c.received < time))
