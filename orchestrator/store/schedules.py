"""Queries about schedules."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import select

from rigci.orchestrator.store.database import Db, records
from rigci.orchestrator.store.tables.service import schedules


@dataclass(frozen=True, kw_only=True, slots=True)
class ScheduleRow:
    id: int
    repo: str
    flow: str
    cron: str
    timezone: str
    served: datetime
    """Ticks up to this time are dealt with."""
    last_tick: datetime | None
    last_run: int | None
    paused_by: str | None
    trouble: str


def search(db: Db, **equal: str | int) -> list[ScheduleRow]:
    query = select(schedules).filter_by(**equal).order_by(*schedules.c["repo", "flow", "id"])
    return records(ScheduleRow, db, query)


def add(db: Db, **values: Any) -> None:
    db.execute(schedules.insert(), values)


def update(db: Db, schedule_id: int, **values: Any) -> None:
    db.execute(schedules.update().where(schedules.c.id == schedule_id).values(**values))


def delete(db: Db, schedule_id: int) -> None:
    db.execute(schedules.delete().where(schedules.c.id == schedule_id))
