"""People's decisions about devices and workers."""

from collections.abc import Collection
from datetime import timedelta

from rigci.flows.errors import ConflictError, InputError, NotAllowedError, NotFoundError
from rigci.flows.wire.lab import Reservation
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab.holds import end_reservation
from rigci.orchestrator.lab.placement import device_fits, in_service
from rigci.orchestrator.lab.roster import roster_of
from rigci.orchestrator.model.records import Caller, Demand, Device, Role
from rigci.orchestrator.store import audit, lab
from rigci.orchestrator.store.database import SCHEDULE, Db, signal


def devices_for(db: Db, repos: Collection[str] | None, **equal: str) -> list[Device]:
    """Those on workers that may run jobs of these repositories. None stands for all."""
    others = {(one.scope, one.name) for one in lab.all_workers(db) if not one.serves(repos)}
    return [one for one in lab.all_devices(db, **equal) if (one.scope, one.worker) not in others]


def known_device(farm: Farm, db: Db, serial: str, repos: Collection[str] | None = None) -> Device:
    for device in lab.all_devices(db, scope=farm.scope, serial=serial):
        host = lab.find_worker(db, farm.scope, device.worker)
        if host is None or host.serves(repos):
            return device
    raise NotFoundError(f"there is no device {serial!r}; `rigci devices` lists them")


def reserve(farm: Farm, db: Db, reservation: Reservation, caller: Caller) -> str:
    """Keep jobs off a device, and return its serial. A job that it is running ends first."""
    if not (reservation.soc or reservation.serial):
        raise InputError("say which device to reserve, by its SoC or its serial")
    demand = Demand(soc=reservation.soc, serial=reservation.serial, allow_virtual=True)
    actor, repos, serial = caller.name, caller.reach(Role.USER), reservation.serial
    if serial and not device_fits(demand, known_device(farm, db, serial, repos)):
        raise NotFoundError(
            f"{reservation.serial} is no {reservation.soc}; give only a serial or only a SoC"
        )
    with roster_of(db, farm.scope, writing=True) as roster:
        hosts, idle = roster.workers, roster.idle
        devices = [one for one in roster.devices.values() if hosts[one.worker].serves(repos)]
    fitting = [device for device in devices if device_fits(demand, device)]
    if not fitting:
        socs = ", ".join(sorted({d.report.soc for d in devices if d.report.soc})) or "no devices"
        raise NotFoundError(f"no device has the SoC {reservation.soc}; the lab has {socs}")
    online = {worker.name for worker in hosts.values() if worker.online}
    own = actor if reservation.serial else None
    free = [
        d for d in fitting if in_service(d) and d.worker in online and d.reserved_by in (None, own)
    ]
    if not free:
        which = reservation.serial or f"every {reservation.soc}"
        raise ConflictError(f"{which} is reserved or out of service; see `rigci devices`")
    chosen = min(
        free, key=lambda d: (d.report.virtual, d.serial not in idle, not d.healthy, d.serial)
    )
    until = farm.now() + timedelta(seconds=reservation.seconds)
    lab.update_device(
        db,
        farm.scope,
        chosen.serial,
        reserved_by=actor,
        reserved_until=until,
        note=reservation.note,
    )
    audit.record(db, farm.now(), actor, "reserve", chosen.serial, f"until {until:%F %R} UTC")
    return chosen.serial


def release(farm: Farm, db: Db, serial: str, caller: Caller) -> None:
    device = known_device(farm, db, serial, caller.reach(Role.USER))
    if device.reserved_by is None:
        raise ConflictError(f"{serial} is not reserved")
    if device.reserved_by != caller.name and not caller.has(Role.ADMIN):
        raise NotAllowedError(
            f"only {device.reserved_by} or an admin of the farm may release {serial}"
        )
    end_reservation(farm, db, device)
    audit.record(db, farm.now(), caller.name, "release", serial)


def restore(farm: Farm, db: Db, serial: str, actor: str) -> None:
    device = known_device(farm, db, serial)
    if device.quarantine is None and not device.healthy:
        raise ConflictError(
            f"{serial} fails its worker's health check ({device.report.detail}); "
            "it returns by itself once it passes"
        )
    lab.update_device(db, farm.scope, serial, quarantine=None)
    audit.record(db, farm.now(), actor, "restore", serial)
    signal(db, SCHEDULE)


def set_drained(farm: Farm, db: Db, name: str, actor: str, *, drained: bool) -> None:
    """A drained worker ends its jobs and gets no more, even after a restart."""
    if lab.find_worker(db, farm.scope, name) is None:
        raise NotFoundError(f"there is no worker {name!r}; `rigci workers` lists them")
    lab.update_worker(db, farm.scope, name, drained_by=actor if drained else None)
    audit.record(db, farm.now(), actor, "drain" if drained else "resume", name)
    signal(db, SCHEDULE)
