"""Schedules."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body

from orchestrator.api.access import Admin, Reader, TheFarm, readable_repos
from orchestrator.reports.schedules import ScheduleInfo, schedule_infos
from orchestrator.runs.cron import set_paused

router = APIRouter(tags=["schedules"])


@router.get("/schedules")
def list_schedules(farm: TheFarm, reader: Reader) -> list[ScheduleInfo]:
    with farm.read() as db:
        return schedule_infos(farm, db, readable_repos(farm, reader))


@router.post("/schedules/{action}")
def pause_or_resume(
    farm: TheFarm,
    admin: Admin,
    action: Literal["pause", "resume"],
    repo: Annotated[str, Body()],
    flow: Annotated[str, Body()],
) -> list[ScheduleInfo]:
    """Acts on every schedule of the flow, and returns them."""
    with farm.write() as db:
        set_paused(farm, db, repo, flow, admin.name, paused=action == "pause")
        return [info for info in schedule_infos(farm, db, [repo]) if info.flow == flow]
