"""Workers, devices and the queue."""

from typing import Annotated

from fastapi import APIRouter, Body, Query

from flows.wire.lab import DeviceInfo, QueuedJob, Reservation, WorkerInfo
from orchestrator.api.access import Admin, TheFarm, User
from orchestrator.lab import devices
from orchestrator.reports.lab import device_infos, queued_jobs, worker_infos
from orchestrator.store.database import Db
from orchestrator.triage import quarantine

router = APIRouter(tags=["lab"])


def _worker(db: Db, name: str) -> WorkerInfo:
    return next(info for info in worker_infos(db) if info.name == name)


@router.get("/workers")
def list_workers(farm: TheFarm, _: User) -> list[WorkerInfo]:
    with farm.read() as db:
        return worker_infos(db)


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
def list_devices(farm: TheFarm, _: User) -> list[DeviceInfo]:
    with farm.read() as db:
        return device_infos(db)


@router.post("/devices/reserve")
def reserve_device(farm: TheFarm, user: User, wish: Reservation) -> DeviceInfo:
    """If every such device is busy, the one reserved stays `busy` until its job ends."""
    with farm.write() as db:
        serial = devices.reserve(farm, db, wish, user.name)
        return device_infos(db, scope=farm.scope, serial=serial)[0]


@router.post("/devices/{serial:path}/release")
def release_device(farm: TheFarm, user: User, serial: str) -> DeviceInfo:
    with farm.write() as db:
        devices.release(farm, db, serial, user)
        return device_infos(db, scope=farm.scope, serial=serial)[0]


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
    farm: TheFarm, _: User, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> list[QueuedJob]:
    with farm.read() as db:
        return queued_jobs(db, limit)
