"""The report of schedules."""

from collections.abc import Collection
from datetime import datetime

from flows.wire.record import Record
from flows.wire.status import Status
from orchestrator.farm import Farm
from orchestrator.runs.cron import next_tick
from orchestrator.store import runs, schedules
from orchestrator.store.database import Db


class ScheduleInfo(Record):
    repo: str
    flow: str
    cron: str
    timezone: str
    paused: bool
    paused_by: str | None
    last: datetime | None
    last_run: int | None
    last_status: Status | None
    next: datetime | None
    trouble: str
    """Why its flow cannot be read now."""


def schedule_infos(farm: Farm, db: Db, repos: Collection[str] | None = None) -> list[ScheduleInfo]:
    shown = farm.config.repos if repos is None else repos
    found = [schedule for schedule in schedules.search(db) if schedule.repo in shown]
    last_runs = runs.get_many(db, [schedule.last_run for schedule in found if schedule.last_run])
    return [
        ScheduleInfo(
            repo=one.repo,
            flow=one.flow,
            cron=one.cron,
            timezone=one.timezone,
            paused=one.paused_by is not None,
            paused_by=one.paused_by,
            last=one.last_tick,
            last_run=one.last_run if one.last_run in last_runs else None,
            last_status=last_runs[one.last_run].status if one.last_run in last_runs else None,
            next=None if one.paused_by else next_tick(one.cron, one.timezone, farm.now()),
            trouble=one.trouble,
        )
        for one in found
    ]
