"""Which waiting shard gets which slot and device. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from flows.wire.worker import DeviceState
from orchestrator.store.records import Demand, Device, Entry, Worker


@dataclass(frozen=True, slots=True)
class Placement:
    entry: Entry
    worker: Worker
    device: Device | None


def worker_fits(demand: Demand, worker: Worker) -> bool:
    return (
        worker.in_service
        and (worker.forks or not demand.fork)
        and worker.name not in demand.avoid_workers
        and all(label in worker.labels for label in demand.labels)
    )


def device_fits(demand: Demand, device: Device) -> bool:
    report = device.report
    return (
        (demand.soc is None or demand.soc.upper() == (report.soc or "").upper())
        and demand.serial in (None, device.serial)
        and (demand.allow_virtual or not report.virtual)
        and device.serial not in demand.avoid_devices
        and all(label in report.labels for label in demand.device_labels)
    )


def in_service(device: Device) -> bool:
    """It may be busy, reserved or resting now, but will take jobs again without anyone's help."""
    return (
        device.present
        and device.quarantine is None
        and device.report.state != DeviceState.QUARANTINED
    )


def could_serve(demand: Demand, workers: Iterable[Worker], devices: Iterable[Device]) -> bool:
    hosts = {worker.name for worker in workers if worker_fits(demand, worker)}
    if not demand.device:
        return bool(hosts)
    return any(d.worker in hosts and in_service(d) and device_fits(demand, d) for d in devices)


def is_stalled(demand: Demand, workers: Iterable[Worker], devices: Iterable[Device]) -> bool:
    """Whether each device that could serve it is resting, locked or being brought back."""
    return not could_serve(demand, workers, (device for device in devices if device.healthy))


class Capacity:
    """Free slots and idle devices, from which placements are taken."""

    def __init__(self, free: Iterable[tuple[Worker, int]], idle: Sequence[Device]) -> None:
        self._workers: dict[str, Worker] = {}
        self._slots: dict[str, int] = {}
        for worker, slots in free:
            self._workers[worker.name], self._slots[worker.name] = worker, slots
        self._idle = {device.serial: device for device in idle if device.worker in self._workers}
        self._idle_on = Counter(device.worker for device in self._idle.values())

    def room(self, demand: Demand) -> int:
        """At most how many shards with this demand could be placed."""
        if demand.device:
            return len(self._devices(demand))
        return sum(self._slots[worker.name] for worker in self._hosts(demand))

    def take(self, entry: Entry) -> Placement | None:
        device = None
        if entry.demand.device:
            device = max(self._devices(entry.demand), key=lambda d: _warmth(entry, d), default=None)
            worker = self._workers[device.worker] if device else None
        else:
            worker = max(self._hosts(entry.demand), key=self._spare_slots, default=None)
        if worker is None:
            return None
        self._slots[worker.name] -= 1
        if device:
            del self._idle[device.serial]
            self._idle_on[worker.name] -= 1
        return Placement(entry, worker, device)

    def _hosts(self, demand: Demand) -> list[Worker]:
        return [w for w in self._workers.values() if self._slots[w.name] and worker_fits(demand, w)]

    def _devices(self, demand: Demand) -> list[Device]:
        return [
            device
            for device in self._idle.values()
            if self._slots[device.worker]
            and device_fits(demand, device)
            and worker_fits(demand, self._workers[device.worker])
        ]

    def _spare_slots(self, worker: Worker) -> int:
        """A build should not take the slot that an idle device will need."""
        return self._slots[worker.name] - self._idle_on[worker.name]


def _warmth(entry: Entry, device: Device) -> tuple[bool, int, bool]:
    """A real device before a virtual one; then one that already holds the job's files."""
    held = sum(digest in device.report.holds for digest in entry.files)
    return not device.report.virtual, held, device.last_kin == entry.kin


def place(entries: Iterable[Entry], capacity: Capacity) -> list[Placement]:
    """Serve entries in order of rank. One that cannot be served holds up no other."""
    full: dict[Demand, bool] = defaultdict(bool)
    placements = []
    for entry in sorted(entries, key=lambda entry: (entry.rank, entry.job_id, entry.shard)):
        if not full[entry.demand] and (placement := capacity.take(entry)):
            placements.append(placement)
        else:
            full[entry.demand] = True
    return placements
