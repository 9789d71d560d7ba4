"""Queries about workers and devices."""

from collections.abc import Collection
from dataclasses import asdict
from datetime import datetime
from typing import Any

from sqlalchemy import Executable, bindparam, exists, func, or_, select

from rigci.orchestrator.model.records import Device, Worker
from rigci.orchestrator.store.attempts import LIVE
from rigci.orchestrator.store.database import SCHEDULE, Db, signal
from rigci.orchestrator.store.tables.runs import attempts
from rigci.orchestrator.store.tables.service import devices, workers

RELEASED = "released"
"""A reservation has ended."""

_SCOPE = bindparam("in_scope", type_=workers.c.scope.type)
_THE_WORKER = (workers.c.scope == _SCOPE, workers.c.name == bindparam("named"))
_THE_DEVICE = (devices.c.scope == _SCOPE, devices.c.serial == bindparam("named"))
_GET_WORKER = select(workers).where(*_THE_WORKER)
_UPDATE_WORKER = workers.update().where(*_THE_WORKER)
_HEARD = _UPDATE_WORKER.where(workers.c.deaf_since.is_not(None)).values(deaf_since=None)
_REPOS = bindparam("to", type_=workers.c.repos.type)
_LIMIT = _UPDATE_WORKER.where(workers.c.repos != _REPOS).values(repos=_REPOS)
_UPDATE_DEVICE = devices.update().where(*_THE_DEVICE)

_taken = (
    select(func.count())
    .where(LIVE, attempts.c.scope == workers.c.scope, attempts.c.worker == workers.c.name)
    .scalar_subquery()
)
_FREE_WORKERS = select(workers, (workers.c.slots - _taken).label("free")).where(
    workers.c.scope == _SCOPE, workers.c.online, workers.c.slots > _taken
)
_IDLE_DEVICES = select(devices).where(
    devices.c.scope == _SCOPE,
    devices.c.present,
    devices.c.healthy,
    devices.c.unchecked.is_(None),
    devices.c.quarantine.is_(None),
    ~exists().where(
        LIVE, attempts.c.scope == devices.c.scope, attempts.c.device == devices.c.serial
    ),
)
_CLAIMED_OR_HELD = select(devices).where(
    devices.c.scope == _SCOPE,
    or_(
        devices.c.worker == bindparam("named"),
        devices.c.serial.in_(bindparam("serials", expanding=True)),
    ),
)


def _workers(db: Db, query: Executable, **parameters: object) -> list[Worker]:
    return [Worker(**row) for row in db.execute(query, parameters).mappings()]


def _devices(db: Db, query: Executable, **parameters: object) -> list[Device]:
    return [Device(**row) for row in db.execute(query, parameters).mappings()]


def find_worker(db: Db, scope: str, name: str) -> Worker | None:
    return next(iter(_workers(db, _GET_WORKER, in_scope=scope, named=name)), None)


def all_workers(db: Db, **equal: str) -> list[Worker]:
    return _workers(db, select(workers).filter_by(**equal).order_by(workers.c.name))


def add_worker(db: Db, worker: Worker) -> None:
    db.execute(workers.insert(), asdict(worker))


def update_worker(db: Db, scope: str, name: str, **values: Any) -> None:
    db.execute(_UPDATE_WORKER, {"in_scope": scope, "named": name, **values})


def limit_worker(db: Db, scope: str, name: str, repos: tuple[str, ...]) -> None:
    if db.execute(_LIMIT, {"in_scope": scope, "named": name, "to": repos}).rowcount:
        signal(db, SCHEDULE)


def mark_hearing(db: Db, scope: str, name: str) -> None:
    db.execute(_HEARD, {"in_scope": scope, "named": name})


def free_workers(db: Db, scope: str) -> list[tuple[Worker, int]]:
    """Online workers that have free slots, and how many."""
    found = []
    for row in db.execute(_FREE_WORKERS, {"in_scope": scope}).mappings():
        values = dict(row)
        free = values.pop("free")
        found.append((Worker(**values), free))
    return found


def mark_silent_workers(db: Db, scope: str, since: datetime) -> None:
    silent = (workers.c.scope == scope, workers.c.online, workers.c.seen < since)
    db.execute(workers.update().where(*silent).values(online=False))


def all_devices(db: Db, **equal: str) -> list[Device]:
    return _devices(db, select(devices).filter_by(**equal).order_by(devices.c.serial))


def idle_devices(db: Db, scope: str) -> list[Device]:
    """In service, and held by no attempt. A person may have reserved them."""
    return _devices(db, _IDLE_DEVICES, in_scope=scope)


def devices_of(db: Db, scope: str, worker: str, serials: Collection[str]) -> list[Device]:
    """The worker's devices, and any others with one of the serials."""
    return _devices(db, _CLAIMED_OR_HELD, in_scope=scope, named=worker, serials=list(serials))


def add_device(db: Db, device: Device) -> None:
    db.execute(devices.insert(), asdict(device))


def update_device(db: Db, scope: str, serial: str, **values: Any) -> None:
    db.execute(_UPDATE_DEVICE, {"in_scope": scope, "named": serial, **values})


def overdue_devices(db: Db, scope: str, now: datetime) -> list[Device]:
    over = select(devices).where(devices.c.scope == scope, devices.c.reserved_until <= now)
    return _devices(db, over)


def end_reservation(db: Db, scope: str, serial: str) -> None:
    nobody = {"reserved_by": None, "reserved_until": None, "note": "", "held": None, "access": ""}
    update_device(db, scope, serial, **nobody)
    signal(db, SCHEDULE, RELEASED)


def scopes(db: Db) -> set[str]:
    return set(db.scalars(select(workers.c.scope).distinct()))


def forget_scope(db: Db, scope: str) -> None:
    db.execute(devices.delete().where(devices.c.scope == scope))
    db.execute(workers.delete().where(workers.c.scope == scope))
