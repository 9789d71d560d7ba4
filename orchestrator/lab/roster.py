"""A server's copy of the lab, indexed for placement, so that no pass reads every device.

The database gives a worker a new revision whenever it, one of its devices or the set of its live
attempts changes. Each use of the copy first reads the workers with newer revisions, so it is exact.
"""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from weakref import WeakKeyDictionary

from rigci.orchestrator.lab.placement import (
    EVERY_DEVICE,
    READINGS,
    device_fits,
    in_service,
    is_open_to,
    worker_fits,
)
from rigci.orchestrator.model.records import Demand, Device, Entry, Worker
from rigci.orchestrator.store import lab
from rigci.orchestrator.store.database import Db, on_rollback

_PARTICULARS = {
    "serial": None,
    "avoid_workers": (),
    "avoid_devices": (),
    "holder": None,
    "holds": False,
}
_PASSING = {**READINGS, "holds": (), "detail": ""}
_OF_A_BEAT = ("seen", "renewed_until", "sequence", "revision")
_SPARE_KINDS = 200
_NONE: frozenset[str] = frozenset()


class Roster:
    def __init__(self) -> None:
        self.revision = -1
        self.workers: dict[str, Worker] = {}
        self.devices: dict[str, Device] = {}
        self.idle: set[str] = set()
        """Devices that are in service, and held by no attempt. A person may have reserved them."""
        self.lines: Collection[Demand] = ()
        """The queue's, as last seen. What serves them is worth remembering."""
        self._slots: dict[str, int] = {}
        self._preference: dict[str, tuple[int, str]] = {}
        self._free_workers: set[str] = set()
        self._free_devices: set[str] = set()
        """Those of the idle ones whose worker has a slot."""
        self._marked: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._able: dict[Demand, set[str]] = {}
        """For a demand without its particulars, the devices that could serve it, or the workers."""

    def note(self, station: lab.Station) -> None:
        worker, was = station.worker, self.workers.get(station.worker.name)
        beat = {name: getattr(worker, name) for name in _OF_A_BEAT}
        changed = was is None or replace(was, **beat) != worker
        self.workers[worker.name] = worker
        self.revision = max(self.revision, worker.revision)
        for kind, able in self._able.items() if changed else ():
            if not kind.device:
                _put(able, worker.name, worker_fits(kind, worker))
        for device in station.devices:
            self._note_device(device, changed)
            usable = in_service(device) and device.healthy and not device.unchecked
            _put(self.idle, device.serial, usable and device.serial not in station.busy)
        self._count(worker.name, max(worker.slots - station.taken, 0))

    def _note_device(self, device: Device, changed: bool) -> None:
        was = self.devices.get(device.serial)
        if was != device:
            self.devices[device.serial] = device
            old, new = _marks(was) if was else set(), _marks(device)
            for mark in old ^ new:
                _put(self._marked[mark], device.serial, mark in new)
                if not self._marked[mark]:
                    del self._marked[mark]
            changed = changed or was is None or _traits(was) != _traits(device)
        for kind, able in self._able.items() if changed else ():
            if kind.device:
                _put(able, device.serial, self._fits(kind, device.serial))

    def _count(self, worker: str, slots: int) -> None:
        self._slots[worker] = slots
        _put(self._free_workers, worker, slots > 0)
        own = self._with("worker", worker)
        for serial in own:
            _put(self._free_devices, serial, slots > 0 and serial in self.idle)
        # A build should not take the slot that an idle device will need.
        needed = len((own & self.idle) - self._with("reserved"))
        self._preference[worker] = (needed - slots, worker)

    def _with(self, trait: str, value: str = "") -> set[str] | frozenset[str]:
        return self._marked.get((trait, value), _NONE)

    def _fits(self, demand: Demand, name: str) -> bool:
        if not demand.device:
            return worker_fits(demand, self.workers[name])
        device = self.devices[name]
        fits = in_service(device) and device_fits(demand, device)
        return fits and worker_fits(demand, self.workers[device.worker])

    def _of_its_kind(self, demand: Demand) -> set[str]:
        if demand.serial:
            known = demand.serial in self.devices and self._fits(demand, demand.serial)
            return {demand.serial} if known else set()
        kind = _kind_of(demand)
        if (able := self._able.get(kind)) is None:
            every = self.devices if kind.device else self.workers
            names = self._with("soc", kind.soc.upper()) if kind.soc else every
            able = self._able[kind] = {name for name in names if self._fits(kind, name)}
        return able

    def forget_kinds(self) -> None:
        if len(self._able) > len(self.lines) + _SPARE_KINDS:
            kept = set(map(_kind_of, self.lines))
            self._able = {kind: able for kind, able in self._able.items() if kind in kept}

    def serving(self, demand: Demand) -> Iterator[str]:
        """The devices that could serve it, now or later; or the workers, if it needs no device."""
        return (name for name in self._of_its_kind(demand) if self._fits(demand, name))

    def could_serve(self, demand: Demand) -> bool:
        return any(True for _ in self.serving(demand))

    def is_stalled(self, demand: Demand) -> bool:
        """Whether each device that could serve it is resting, locked or being brought back."""
        return not any(not demand.device or self.devices[s].healthy for s in self.serving(demand))

    def _free_for(self, demand: Demand) -> set[str]:
        if not demand.device:
            return (self._of_its_kind(demand) & self._free_workers) - set(demand.avoid_workers)
        if not (free := self._free_devices and self._of_its_kind(demand) & self._free_devices):
            return set()
        for name in demand.avoid_devices:
            free -= self._with("called", name)
        for name in demand.avoid_workers:
            free -= self._with("worker", name)
        reserved = free & self._with("reserved")
        return free - {one for one in reserved if not is_open_to(demand, self.devices[one])}

    def room(self, demand: Demand) -> int:
        """At most how many shards with this demand could be placed."""
        free = self._free_for(demand)
        return len(free) if demand.device else sum(map(self._slots.__getitem__, free))

    def take(self, entry: Entry) -> tuple[str, Device | None] | None:
        """A worker's slot, with a device if the shard needs one."""
        if not (free := self._free_for(entry.demand)):
            return None
        device = self._warmest(entry, free) if entry.demand.device else None
        worker = device.worker if device else min(free, key=self._preference.__getitem__)
        if device:
            self.idle.remove(device.serial)
        self._count(worker, self._slots[worker] - 1)
        return worker, device

    def _warmest(self, entry: Entry, free: set[str]) -> Device:
        """A real device before a virtual one; then the holder's own; then one with its files."""
        wishes = [("called", EVERY_DEVICE[False]), ("reserved", "")]
        wishes += [*(("holds", digest) for digest in entry.files), ("kin", entry.kin)]
        for wish in wishes:
            free = free & self._with(*wish) or free
        return self.devices[min(free)]


@lru_cache(maxsize=1024)
def _kind_of(demand: Demand) -> Demand:
    return demand.model_copy(update=_PARTICULARS)


def _put(names: set[str], name: str, belongs: bool) -> None:
    (names.add if belongs else names.discard)(name)


def _marks(device: Device) -> set[tuple[str, str]]:
    report = device.report
    return {
        ("worker", device.worker),
        ("soc", (report.soc or "").upper()),
        ("called", device.serial),
        ("called", EVERY_DEVICE[report.virtual]),
        ("reserved" if device.reserved_by else "open", ""),
        ("kin", device.last_kin),
        *(("holds", digest) for digest in report.holds),
    }


def _traits(device: Device) -> object:
    """All that may decide which jobs it can serve."""
    return device.worker, in_service(device), vars(device.report) | _PASSING


@dataclass
class _Copy:
    roster: Roster = field(default_factory=Roster)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def drop(self) -> None:
        self.roster = Roster()


_copies: WeakKeyDictionary[object, dict[tuple[str, bool], _Copy]] = WeakKeyDictionary()


@contextmanager
def roster_of(db: Db, scope: str, *, writing: bool = False) -> Iterator[Roster]:
    """It does not nest. Readers have a copy of their own, so that no write waits for one."""
    copies = _copies.setdefault(db.engine, {})
    if (copy := copies.get((scope, writing))) is None:
        copy = copies.setdefault((scope, writing), _Copy())
        lab.on_any_error(db, copy.drop)
    with copy.lock:
        on_rollback(db, copy.drop)
        roster = copy.roster
        for station in lab.changed_since(db, scope, roster.revision):
            roster.note(station)
        roster.forget_kinds()
        yield roster
