"""The trail of who decided what."""

from datetime import datetime

from sqlalchemy import select

from rigci.flows.wire.record import Record
from rigci.orchestrator.store.database import Db, records
from rigci.orchestrator.store.tables.service import audit


class AuditEntry(Record):
    id: int
    time: datetime
    actor: str
    action: str
    subject: str
    detail: str


def record(db: Db, now: datetime, actor: str, action: str, subject: str, detail: str = "") -> None:
    values = {"time": now, "actor": actor, "action": action, "subject": subject, "detail": detail}
    db.execute(audit.insert(), values)


def newest(db: Db, limit: int, before: int | None = None) -> list[AuditEntry]:
    query = select(audit).order_by(audit.c.id.desc()).limit(limit)
    if before is not None:
        query = query.where(audit.c.id < before)
    return records(AuditEntry, db, query)
