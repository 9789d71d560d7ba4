"""Workers, devices, the queue, and the schedules and incidents of the lab."""

from typing import Annotated, Literal

from fastapi import Body, Query
from pydantic import ConfigDict, Field

from rigci.flows.wire.lab import DeviceInfo, QueuedJob, Reservation, WorkerInfo
from rigci.flows.wire.record import Record
from rigci.orchestrator.api.access import readable_repos, require
from rigci.orchestrator.api.routing import (
    Admin,
    Reader,
    RowId,
    SomeAdmin,
    SomeUser,
    TheFarm,
    api_router,
)
from rigci.orchestrator.config.forge import WebAddress
from rigci.orchestrator.lab import devices
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.reports.lab import (
    ScheduleInfo,
    device_infos,
    queued_jobs,
    schedule_infos,
    worker_infos,
)
from rigci.orchestrator.runs.cron import set_paused
from rigci.orchestrator.store import incidents
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.incidents import Incident
from rigci.orchestrator.triage import quarantine

router = api_router(tags=["lab"])


def _worker(db: Db, name: str) -> WorkerInfo:
    return next(info for info in worker_infos(db) if info.name == name)


@router.get("/workers")
def list_workers(farm: TheFarm, user: SomeUser) -> list[WorkerInfo]:
    with farm.read() as db:
        return worker_infos(db, user.reach(Role.USER))


@router.post("/workers/{name}/drain")
def drain_worker(farm: TheFarm, admin: Admin, name: str) -> WorkerInfo:
    with farm.write() as db:
        devices.set_drained(farm, db, name, admin.name, drained=True)
        return _worker(db, name)


@router.post("/workers/{name}/resume")
def resume_worker(farm: TheFarm, admin: Admin, name: str) -> WorkerInfo:
    with farm.write() as db:
        devices.set_drained(farm, db, name, admin.name, drained=False)
        return _worker(db, name)


@router.get("/devices")
def list_devices(farm: TheFarm, user: SomeUser) -> list[DeviceInfo]:
    with farm.read() as db:
        return device_infos(db, user.reach(Role.USER))


@router.post("/devices/reserve")
def reserve_device(farm: TheFarm, user: SomeUser, wish: Reservation) -> DeviceInfo:
    """If every such device is busy, the one reserved stays `busy` until its job ends."""
    with farm.write() as db:
        serial = devices.reserve(farm, db, wish, user)
        return device_infos(db, user.reach(Role.USER), scope=farm.scope, serial=serial)[0]


@router.post("/devices/{serial:path}/release")
def release_device(farm: TheFarm, user: SomeUser, serial: str) -> DeviceInfo:
    with farm.write() as db:
        devices.release(farm, db, serial, user)
        return device_infos(db, user.reach(Role.USER), scope=farm.scope, serial=serial)[0]


@router.post("/devices/{serial:path}/quarantine")
def quarantine_device(
    farm: TheFarm,
    admin: Admin,
    serial: str,
    reason: Annotated[str, Body(embed=True, max_length=500)] = "",
) -> DeviceInfo:
    with farm.write() as db:
        quarantine.quarantine(farm, db, serial, reason, admin.name)
        return device_infos(db, scope=farm.scope, serial=serial)[0]


@router.post("/devices/{serial:path}/restore")
def restore_device(farm: TheFarm, admin: Admin, serial: str) -> DeviceInfo:
    with farm.write() as db:
        devices.restore(farm, db, serial, admin.name)
        return device_infos(db, scope=farm.scope, serial=serial)[0]


@router.get("/queue")
def list_queue(
    farm: TheFarm, user: SomeUser, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> list[QueuedJob]:
    with farm.read() as db:
        return queued_jobs(db, limit, user.reach(Role.USER))


schedule_router = api_router(tags=["schedules"])


@schedule_router.get("/schedules")
def list_schedules(farm: TheFarm, reader: Reader) -> list[ScheduleInfo]:
    with farm.read() as db:
        return schedule_infos(farm, db, readable_repos(farm, reader))


@schedule_router.post("/schedules/{action}")
def pause_or_resume(
    farm: TheFarm,
    admin: SomeAdmin,
    action: Literal["pause", "resume"],
    repo: Annotated[str, Body()],
    flow: Annotated[str, Body()],
) -> list[ScheduleInfo]:
    """Acts on every schedule of the flow, and returns them."""
    require(admin, Role.ADMIN, repo)
    with farm.write() as db:
        set_paused(farm, db, repo, flow, admin.name, paused=action == "pause")
        return [info for info in schedule_infos(farm, db, [repo]) if info.flow == flow]


incident_router = api_router(tags=["incidents"])


class NewIncident(Record):
    model_config = ConfigDict(
        extra="forbid", str_strip_whitespace=True, use_attribute_docstrings=True
    )

    title: str = Field(min_length=1, max_length=200)
    repo: str | None = None
    """By default it concerns every repository."""
    url: WebAddress | None = Field(default=None, max_length=500)
    blocking: bool = False
    """Keeps the `rigci` status of every open pull request from turning green."""


@incident_router.get("/incidents")
def list_incidents(farm: TheFarm, reader: Reader, closed: bool = False) -> list[Incident]:
    """The open ones, and with `closed` the past ones too."""
    readable = readable_repos(farm, reader)
    with farm.read() as db:
        found = incidents.search(db, closed_too=closed)
    return [one for one in found if readable is None or one.repo in (None, *readable)]


@incident_router.post("/incidents")
def open_incident(farm: TheFarm, admin: SomeAdmin, incident: NewIncident) -> Incident:
    require(admin, Role.ADMIN, incident.repo)
    if incident.repo is not None:
        farm.repo(incident.repo)
    with farm.write() as db:
        return incidents.add(db, farm.now(), admin.name, **incident.model_dump())


@incident_router.post("/incidents/{incident_id}/close")
def close_incident(farm: TheFarm, admin: Admin, incident_id: RowId) -> Incident:
    with farm.write() as db:
        return incidents.close(db, farm.now(), admin.name, incident_id)
