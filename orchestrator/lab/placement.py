"""Which workers and devices can serve a shard, and what it waits for. Pure."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rigci.flows.wire.spec import CAPABILITIES
from rigci.flows.wire.status import Reason
from rigci.flows.wire.worker import DeviceState
from rigci.orchestrator.model.records import Demand, Device, Worker

EVERY_DEVICE = {False: "every real device", True: "every virtual device"}
"""By whether they are virtual, a name for all such devices, where devices are to be avoided."""
READINGS = {"battery": None, "temperature": None, "free_bytes": None}
"""What a device reports only for people to read."""


def worker_fits(demand: Demand, worker: Worker) -> bool:
    return (
        worker.in_service
        and worker.serves([demand.repo])
        and worker.name not in demand.avoid_workers
        and _is_of_the_kind(demand, worker)
    )


def _is_of_the_kind(demand: Demand, worker: Worker) -> bool:
    return (
        (worker.forks or not demand.fork)
        and all(label in worker.labels for label in demand.labels)
        and all(name in worker.capabilities for name in demand.capabilities)
    )


def device_fits(demand: Demand, device: Device) -> bool:
    report = device.report
    return (
        (demand.soc is None or demand.soc.upper() == (report.soc or "").upper())
        and demand.serial in (None, device.serial)
        and (demand.allow_virtual or not report.virtual)
        and device.serial not in demand.avoid_devices
        and EVERY_DEVICE[report.virtual] not in demand.avoid_devices
        and all(label in report.labels for label in demand.device_labels)
        and not _lacks(demand, device)
    )


def _lacks(demand: Demand, device: Device) -> list[str]:
    report = device.report
    steps = [f"`{name}`" for name in demand.device_capabilities if name not in report.capabilities]
    return steps + ["a shell"] * (demand.needs_shell and report.kind == "serial")


def is_open_to(demand: Demand, device: Device) -> bool:
    """Whether no reservation keeps the shard off it."""
    asked_for = bool(demand.serial or (demand.holds and device.held))
    return device.reserved_by is None or (device.reserved_by == demand.holder and asked_for)


def in_service(device: Device) -> bool:
    """It may be busy, reserved or resting now, but will take jobs again without anyone's help."""
    return (
        device.present
        and device.quarantine is None
        and device.report.state != DeviceState.QUARANTINED
    )


_NAMED = 5


@dataclass(frozen=True, slots=True)
class Shortage:
    words: str
    """Completes "waiting for ..."."""
    reason: Reason


def explain(
    demand: Demand, workers: Sequence[Worker], devices: Sequence[Device], idle: Collection[str] = ()
) -> Shortage:
    """It names nothing that is kept for other repositories."""
    others = {worker.name for worker in workers if not worker.serves([demand.repo])}
    workers = [worker for worker in workers if worker.name not in others]
    devices = [device for device in devices if device.worker not in others]
    if others and not workers:
        words = f"{_worker(demand)}: every worker's token is limited to other repositories"
        return Shortage(words, Reason.NO_WORKER)
    hosts = {worker.name for worker in workers if worker_fits(demand, worker)}
    if not hosts:
        return Shortage(f"{_worker(demand)}: {_no_worker(demand, workers)}", Reason.NO_WORKER)
    if not demand.device:
        return Shortage(f"a free slot on {_some(sorted(hosts))}", Reason.NO_WORKER)
    wanted = _device(demand)
    fitting = [device for device in devices if device_fits(demand, device)]
    free = (device for device in fitting if device.serial in idle and is_open_to(demand, device))
    if ready := sorted({device.worker for device in free} & hosts):
        return Shortage(f"a free slot on {_some(ready)}, where a device is idle", Reason.NO_WORKER)
    if not fitting:
        return Shortage(f"{wanted}: {_no_device(demand, devices)}", Reason.NO_DEVICE)
    fitting.sort(key=lambda device: not in_service(device))
    states = [f"{device.serial} is {_state(demand, device, hosts)}" for device in fitting]
    return Shortage(f"{wanted}: {_some(states)}", Reason.NO_DEVICE)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _worker(demand: Demand) -> str:
    labels = f" with the labels {', '.join(demand.labels)}" if demand.labels else ""
    traits = ["takes forks (`forks: true`)"] * demand.fork
    traits += [CAPABILITIES[name] for name in demand.capabilities if name in CAPABILITIES]
    return f"a worker{labels}" + (f" that {' and '.join(traits)}" if traits else "")


def _no_worker(demand: Demand, workers: Sequence[Worker]) -> str:
    suitable = [
        f"{w.name} {_absence(w)}"
        for w in workers
        if _is_of_the_kind(demand, w) and not w.in_service
    ]
    keys = [name for name in demand.capabilities if name not in CAPABILITIES]
    of_host = tuple(name for name in demand.capabilities if name in CAPABILITIES)
    if_upgraded = demand.model_copy(update={"capabilities": of_host})
    for worker in workers:
        unknown = [f"`{key}`" for key in keys if key not in worker.capabilities]
        if unknown and worker.online and _is_of_the_kind(if_upgraded, worker):
            suitable.append(f"{worker.name} needs an upgrade (it does not know {_some(unknown)})")
    return _some(suitable) or "none is connected"


def _absence(worker: Worker) -> str:
    if not worker.online:
        return "is offline"
    return f"takes no job ({worker.trouble})" if worker.trouble else "is draining"


def _device(demand: Demand) -> str:
    wanted = f"the device {demand.serial}" if demand.serial else "a device"
    wanted += f" with the SoC {demand.soc}" if demand.soc else ""
    return wanted + (f" labelled {', '.join(demand.device_labels)}" if demand.device_labels else "")


def _no_device(demand: Demand, devices: Sequence[Device]) -> str:
    plain = demand.model_copy(update={"device_capabilities": (), "needs_shell": False})
    if unable := [device for device in devices if device_fits(plain, device)]:
        return _some([f"{one.serial} lacks {' and '.join(_lacks(demand, one))}" for one in unable])
    lenient = demand.model_copy(update={"allow_virtual": True})
    if virtual := [device.serial for device in devices if device_fits(lenient, device)]:
        return (
            f"only virtual ones match ({_some(virtual)}), and the job lacks `allow-virtual: true`"
        )
    known = [
        f"{device.serial} ({device.report.soc or device.report.detail or 'SoC unknown'})"
        for device in devices
        if device.present
    ]
    return f"none matches; there are {_some(known)}" if known else "no device is attached"


def _state(demand: Demand, device: Device, hosts: set[str]) -> str:
    if not device.present:
        return "detached"
    if device.quarantine is not None:
        return f"quarantined ({device.quarantine})"
    if not device.healthy:
        return device.report.state + (f" ({device.report.detail})" if device.report.detail else "")
    if device.worker not in hosts:
        return f"on {device.worker}, which cannot take the job"
    if device.unchecked:
        return "yet to be cleaned after a lost job"
    return "busy" if is_open_to(demand, device) else f"reserved by {device.reserved_by}"
