"""Queries about workers and devices."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Executable, bindparam, event, exists, func, or_, select, text

from rigci.flows.wire.worker import DeviceReport
from rigci.orchestrator.model.records import Device, Worker
from rigci.orchestrator.store.attempts import LIVE
from rigci.orchestrator.store.database import SCHEDULE, Db, records, signal
from rigci.orchestrator.store.tables.columns import among, listed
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
# For an EXISTS, PostgreSQL may choose to hash all live attempts.
_busy = (
    select(attempts.c.id)
    .where(LIVE, attempts.c.scope == devices.c.scope, attempts.c.device == devices.c.serial)
    .scalar_subquery()
)
_changed = (workers.c.scope == _SCOPE, workers.c.revision > bindparam("revision"))
_hosts = exists().where(devices.c.scope == workers.c.scope, devices.c.worker == workers.c.name)
_CHANGED = select(workers, _hosts, _taken).where(*_changed)
_THE_WORKERS = (workers.c.scope == _SCOPE, among(workers.c.name, "names"))
_NAMED = select(workers).where(*_THE_WORKERS)
_STAMPS = select(*workers.c["name", "revision", "sequence"]).where(*_THE_WORKERS)
_sequence = listed(workers.c.name, "sequences").cast(workers.c.sequence.type)
_BEAT = workers.update().where(*_THE_WORKERS).values(sequence=_sequence)
_READINGS = (
    devices.update()
    .where(devices.c.scope == _SCOPE, among(devices.c.serial, "serials"))
    .values(report=listed(devices.c.serial, "reports"))
)
_ON_WORKERS = select(devices).where(devices.c.scope == _SCOPE, among(devices.c.worker, "names"))
_WITH_USE = _ON_WORKERS.add_columns(_busy)
_RESERVED = select(devices).where(text("reserved_by IS NOT NULL"))
_OVERDUE = _RESERVED.where(devices.c.scope == _SCOPE, devices.c.reserved_until <= bindparam("now"))
_SILENT = (workers.c.scope == _SCOPE, workers.c.online, workers.c.seen < bindparam("since"))
_ON_NAMED = (LIVE, attempts.c.scope == _SCOPE, among(attempts.c.worker, "names"))
_LEASES = select(*attempts.c["id", "worker", "nonce", "stopping"]).where(*_ON_NAMED)
_ANY_SILENT = select(exists().where(*_SILENT))
_WORKER_FIELDS, _DEVICE_FIELDS = workers.c.keys(), devices.c.keys()


class Stamp(NamedTuple):
    """It changes with each of a worker's heartbeats, and with all that their answers rest on."""

    revision: int
    sequence: int


class Lease(NamedTuple):
    """As much of a live attempt as a heartbeat needs."""

    id: int
    worker: str
    nonce: str | None
    stopping: bool


_CLAIMED_OR_HELD = select(devices).where(
    devices.c.scope == _SCOPE,
    or_(
        devices.c.worker == bindparam("named"),
        devices.c.serial.in_(bindparam("serials", expanding=True)),
    ),
)


@dataclass(frozen=True, slots=True)
class Station:
    """A worker with its devices."""

    worker: Worker
    taken: int
    """Its slots that attempts hold."""
    devices: list[Device]
    busy: set[str]


def _workers(db: Db, query: Executable, **parameters: object) -> list[Worker]:
    return records(Worker, db, query, **parameters)


def _devices(db: Db, query: Executable, **parameters: object) -> list[Device]:
    return records(Device, db, query, **parameters)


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


def changed_since(db: Db, scope: str, revision: int) -> list[Station]:
    found, names = {}, []
    for row in db.execute(_CHANGED, {"in_scope": scope, "revision": revision}).all():
        worker = Worker(**dict(zip(_WORKER_FIELDS, row, strict=False)))
        found[worker.name] = Station(worker, row[-1], [], set())
        names += [worker.name] * row[-2]
    for row in db.execute(_WITH_USE, {"in_scope": scope, "names": names}).all() if names else ():
        device = Device(**dict(zip(_DEVICE_FIELDS, row, strict=False)))
        found[device.worker].devices.append(device)
        if row[-1]:
            found[device.worker].busy.add(device.serial)
    return list(found.values())


def on_any_error(db: Db, act: Callable[[], None]) -> None:
    """Of any later transaction too. A commit may have failed, or a replica have taken over."""
    event.listen(db.engine, "handle_error", lambda _: act())


def workers_named(db: Db, scope: str, names: Collection[str]) -> list[Worker]:
    return _workers(db, _NAMED, in_scope=scope, names=list(names))


def devices_on(db: Db, scope: str, names: Collection[str]) -> list[Device]:
    return _devices(db, _ON_WORKERS, in_scope=scope, names=list(names))


def leases_on(db: Db, scope: str, names: Collection[str]) -> list[Lease]:
    return [Lease(*row) for row in db.execute(_LEASES, {"in_scope": scope, "names": list(names)})]


def stamps(db: Db, scope: str, names: Collection[str]) -> dict[str, Stamp]:
    rows = db.execute(_STAMPS, {"in_scope": scope, "names": list(names)}).all()
    return {name: Stamp(revision, sequence) for name, revision, sequence in rows}


def note_beats(
    db: Db, scope: str, sequences: Mapping[str, int], now: datetime, until: datetime
) -> None:
    """They renew each lease that these workers have claimed."""
    texts = {name: str(sequence) for name, sequence in sequences.items()}
    values = {"names": list(texts), "sequences": texts, "seen": now, "renewed_until": until}
    db.execute(_BEAT, {"in_scope": scope, **values})


def backdate_beats(db: Db, scope: str, now: datetime, until: datetime) -> None:
    for column, latest in ((workers.c.seen, now), (workers.c.renewed_until, until)):
        later = (workers.c.scope == scope, column > latest)
        db.execute(workers.update().where(*later).values({column: latest}))


def note_readings(db: Db, scope: str, reports: Collection[DeviceReport]) -> None:
    if texts := {one.serial: one.model_dump_json() for one in reports}:
        db.execute(_READINGS, {"in_scope": scope, "serials": list(texts), "reports": texts})


def has_silent_workers(db: Db, scope: str, since: datetime) -> bool:
    return bool(db.scalar(_ANY_SILENT, {"in_scope": scope, "since": since}))


def mark_silent_workers(db: Db, scope: str, since: datetime) -> None:
    query = workers.update().where(*_SILENT).values(online=False)
    db.execute(query, {"in_scope": scope, "since": since})


def deaf_workers(db: Db, scope: str) -> set[str]:
    deaf = (workers.c.scope == scope, workers.c.deaf_since.is_not(None))
    return set(db.scalars(select(workers.c.name).where(*deaf)))


def all_devices(db: Db, **equal: str) -> list[Device]:
    return _devices(db, select(devices).filter_by(**equal).order_by(devices.c.serial))


def reserved_devices(db: Db) -> list[Device]:
    return sorted(_devices(db, _RESERVED), key=lambda device: device.serial)


def devices_of(db: Db, scope: str, worker: str, serials: Collection[str]) -> list[Device]:
    """The worker's devices, and any others with one of the serials."""
    return _devices(db, _CLAIMED_OR_HELD, in_scope=scope, named=worker, serials=list(serials))


def add_device(db: Db, device: Device) -> None:
    db.execute(devices.insert(), asdict(device))


def update_device(db: Db, scope: str, serial: str, **values: Any) -> None:
    db.execute(_UPDATE_DEVICE, {"in_scope": scope, "named": serial, **values})


def overdue_devices(db: Db, scope: str, now: datetime) -> list[Device]:
    return _devices(db, _OVERDUE, in_scope=scope, now=now)


def end_reservation(db: Db, scope: str, serial: str) -> None:
    nobody = {"reserved_by": None, "reserved_until": None, "note": "", "held": None, "access": ""}
    update_device(db, scope, serial, **nobody)
    signal(db, SCHEDULE, RELEASED)


def scopes(db: Db) -> set[str]:
    return set(db.scalars(select(workers.c.scope).distinct()))


def forget_scope(db: Db, scope: str) -> None:
    db.execute(devices.delete().where(devices.c.scope == scope))
    db.execute(workers.delete().where(workers.c.scope == scope))
