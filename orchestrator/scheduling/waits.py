"""Saying what a queued shard waits for. Pure."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from flows.wire.status import Reason
from orchestrator.scheduling.placement import device_fits, in_service, worker_fits
from orchestrator.store.records import Demand, Device, Worker

_NAMED = 5


@dataclass(frozen=True, slots=True)
class Wait:
    words: str
    """Completes "waiting for ..."."""
    reason: Reason


def explain(
    demand: Demand, workers: Sequence[Worker], devices: Sequence[Device], idle: Collection[str] = ()
) -> Wait:
    hosts = {worker.name for worker in workers if worker_fits(demand, worker)}
    if not hosts:
        return Wait(f"{_worker(demand)}: {_no_worker(demand, workers)}", Reason.NO_WORKER)
    if not demand.device:
        return Wait(f"a free slot on {_some(sorted(hosts))}", Reason.NO_WORKER)
    wanted = _device(demand)
    fitting = [device for device in devices if device_fits(demand, device)]
    if ready := sorted({d.worker for d in fitting if d.serial in idle} & hosts):
        return Wait(f"a free slot on {_some(ready)}, where a device is idle", Reason.NO_WORKER)
    if not fitting:
        return Wait(f"{wanted}: {_no_device(demand, devices)}", Reason.NO_DEVICE)
    fitting.sort(key=lambda device: not in_service(device))
    states = [f"{device.serial} is {_state(device, hosts)}" for device in fitting]
    return Wait(f"{wanted}: {_some(states)}", Reason.NO_DEVICE)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _worker(demand: Demand) -> str:
    labels = f" with the labels {', '.join(demand.labels)}" if demand.labels else ""
    return f"a worker{labels}" + (" that takes forks (`forks: true`)" if demand.fork else "")


def _no_worker(demand: Demand, workers: Sequence[Worker]) -> str:
    suitable = [
        f"{w.name} {_absence(w)}"
        for w in workers
        if set(demand.labels) <= set(w.labels) and (w.forks or not demand.fork) and not w.in_service
    ]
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


def _state(device: Device, hosts: set[str]) -> str:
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
    return f"reserved by {device.reserved_by}" if device.reserved_by else "busy"
