"""Posts to forges. A key names a status or comment, and its row holds only the latest text."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import bindparam, case, null, select

from rigci.orchestrator.store.database import Db, records, signal
from rigci.orchestrator.store.tables.pulls import outbox

_of_repo = select(outbox).where(outbox.c.repo == bindparam("repo"))
_GET = _of_repo.where(outbox.c.key == bindparam("key"))
_NEXT_DUE = (
    _of_repo.where(outbox.c.due <= bindparam("now"))
    .order_by(outbox.c.urgency, outbox.c.due, outbox.c.id)
    .limit(1)
)


@dataclass(frozen=True, kw_only=True, slots=True)
class OutboxRow:
    id: int
    repo: str
    key: str
    post: str
    urgency: int
    version: int
    due: datetime | None
    """None once this version has been sent."""
    sent: datetime | None
    pace: str | None
    remote_id: int | None
    failures: int
    error: str
    changed: datetime


def topic(repo: str) -> str:
    return f"outbox:{repo}"


def get(db: Db, repo: str, key: str) -> OutboxRow | None:
    row = db.execute(_GET, {"repo": repo, "key": key}).mappings().first()
    return OutboxRow(**row) if row else None


def put(
    db: Db, repo: str, key: str, post: str, *, urgency: int, due: datetime, now: datetime
) -> None:
    values = {"post": post, "urgency": urgency, "due": due, "changed": now}
    change = outbox.update().filter_by(repo=repo, key=key)
    if not db.execute(change.values(version=outbox.c.version + 1, **values)).rowcount:
        db.execute(outbox.insert(), {"repo": repo, "key": key, "version": 1, **values})
    signal(db, topic(repo))


def next_due(db: Db, repo: str, now: datetime) -> OutboxRow | None:
    """The most urgent, and of those the one that has waited longest."""
    row = db.execute(_NEXT_DUE, {"repo": repo, "now": now}).mappings().first()
    return OutboxRow(**row) if row else None


def unsent(db: Db, repo: str) -> list[OutboxRow]:
    query = select(outbox).where(outbox.c.repo == repo, outbox.c.due.is_not(None))
    return records(OutboxRow, db, query)


def mark_sent(db: Db, entry: OutboxRow, now: datetime, pace: str, remote_id: int | None) -> None:
    """A newer version, put while this one was on its way, stays due."""
    due = case((outbox.c.version == entry.version, null()), else_=outbox.c.due)
    values = {"sent": now, "pace": pace, "remote_id": remote_id, "failures": 0, "error": ""}
    db.execute(outbox.update().where(outbox.c.id == entry.id).values(due=due, **values))


def mark_failed(db: Db, entry: OutboxRow, error: str, retry: datetime) -> None:
    # The forge may have acted although it did not answer, so what it shows is now unknown.
    values = {"due": retry, "error": error, "failures": entry.failures + 1, "pace": None}
    db.execute(outbox.update().where(outbox.c.id == entry.id).values(values))


def forget_before(db: Db, time: datetime) -> None:
    db.execute(outbox.delete().where(outbox.c.changed < time))
