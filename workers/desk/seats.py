"""What a worker keeps for a device's holder: folders on it, a lease, and their open calls.

A job has the device to itself. It ends the holder's calls first, and every folder goes whose
ticket it does not bring, so a release that the worker has yet to hear of exposes nothing.
"""

import logging
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from rigci.flows.errors import ConflictError, RigciError
from rigci.flows.wire.worker import Assignment, ticket_of
from rigci.workers.desk.scrub import scrub
from rigci.workers.devices.lease import Lease
from rigci.workers.devices.pool import DevicePool
from rigci.workers.process import system
from rigci.workers.process.commands import UNCONFINED, Background, Sandbox, Stop
from rigci.workers.sandbox.policy import Policy

ENDED = "the reservation has ended"
_MOST_CALLS = 100
_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Folder:
    job: str
    """Its name on the device."""
    env: Mapping[str, str] = field(default_factory=dict)
    fork: bool = False
    notes: tuple[str, ...] = ()
    """For whoever opens a shell there."""


@dataclass(frozen=True, kw_only=True)
class Visit:
    """A folder in use. It lasts from call to call, and so does what they leave running."""

    folder: Folder
    lease: Lease
    sandbox: Sandbox
    background: Background
    close: Callable[[], None]
    writing: threading.Lock = field(default_factory=threading.Lock)


class OpenCall(Protocol):
    def end(self, why: str) -> None:
        """Return at once."""

    def join(self) -> None: ...


class Seat:
    """One device."""

    def __init__(self, serial: str, devices: DevicePool, policy: Policy) -> None:
        self.serial = serial
        self.folders: Mapping[str, Folder] = {}
        """By ticket. Replaced and never changed, so that another thread may read it."""
        self.answered: set[str] = set()
        self._devices, self._policy = devices, policy
        self._lock = threading.RLock()
        self._calls: set[OpenCall] = set()
        self._visit: Visit | None = None
        self._jobs = 0

    @contextmanager
    def admitting(self, call: OpenCall, tickets: tuple[str, ...]) -> Iterator[None]:
        with self._lock:
            if self._jobs:
                raise ConflictError(f"a job is running on {self.serial}; try again after it")
            self.keep_only(tickets, ENDED)
            if len(self._calls) >= _MOST_CALLS:
                raise RigciError(f"{self.serial} has {_MOST_CALLS} open streams; close some")
            if tickets[0] not in self.folders:
                self._keep({**self.folders, tickets[0]: Folder(job=f"desk-{tickets[0]}")})
            self._calls.add(call)
        try:
            yield
        finally:
            self._calls.discard(call)

    def visit(self, tickets: tuple[str, ...], stop: Stop) -> Visit:
        """In the held job's folder, or else in the reservation's own."""
        while not self._lock.acquire(timeout=0.05):
            if stop():
                raise RigciError(ENDED)
        try:
            if stop() or not (known := [self.folders[t] for t in tickets if t in self.folders]):
                raise RigciError(ENDED)
            if self._visit and (self._visit.lease.lost or self._visit.folder is not known[-1]):
                self._leave()
            self._visit = self._visit or self._open(known[-1])
            return self._visit
        finally:
            self._lock.release()

    @contextmanager
    def lease(self, assignment: Assignment, stop: Stop) -> Iterator[Lease]:
        ticket = ticket_of(assignment.attempt)
        with self._lock:
            self._jobs += 1
        try:
            with self._lock:
                self._vacate(f"a job has taken {self.serial}" if assignment.kept else ENDED)
                self.keep_only(assignment.kept, ENDED)
            with self._devices.lease(self.serial, ticket) as lease:
                yield lease
        finally:
            with self._lock:
                self._jobs -= 1
                if assignment.secrets and ticket in self.folders:
                    self._remove_secrets(ticket, assignment.secrets, stop)

    def hold(self, assignment: Assignment, lease: Lease, env: Mapping[str, str]) -> None:
        """While the job still has its lease."""
        folder = Folder(job=lease.job, env=env, fork=assignment.spec.trust.fork)
        with self._lock:
            self._keep({**self.folders, ticket_of(assignment.attempt): folder})

    def keep_only(self, tickets: Collection[str], why: str) -> None:
        self.release(self.folders.keys() - set(tickets), why)

    def release(self, tickets: Collection[str], why: str) -> None:
        with self._lock:
            staying = {t: folder for t, folder in self.folders.items() if t not in tickets}
            if len(staying) < len(self.folders):
                self._end_calls(why)
                self._keep(staying)
                self._leave()
                if not staying:
                    self.answered.clear()

    def _keep(self, folders: Mapping[str, Folder]) -> None:
        self._devices.keep(self.serial, [folder.job for folder in folders.values()])
        self.folders = folders

    def _vacate(self, why: str) -> None:
        self._end_calls(why)
        self._leave()

    def _end_calls(self, why: str) -> None:
        calls = list(self._calls)
        for call in calls:
            call.end(why)
        for call in calls:
            call.join()

    def _leave(self) -> None:
        visit, self._visit = self._visit, None
        if visit:
            visit.close()

    def _open(self, folder: Folder) -> Visit:
        with ExitStack() as held:
            lease = held.enter_context(self._devices.resume(self.serial, folder.job))
            sandbox = UNCONFINED
            if lease.virtual:
                own = held.enter_context(tempfile.TemporaryDirectory(dir=system.private_temp()))
                sandbox = held.enter_context(self._policy.at_desk(Path(own), lease, folder.fork))
                held.enter_context(lease.confined(sandbox))
                # A sandbox starts with its first command, and calls may then come at once.
                lease.shell(":", env={}, output=lambda _: None, stop=bool)
                lease.chore([":"], bool)
            held.callback((background := Background(lambda: lambda _: None)).end)
            close = held.pop_all().close
        return Visit(
            folder=folder, lease=lease, sandbox=sandbox, background=background, close=close
        )

    def _remove_secrets(self, ticket: str, secrets: Mapping[str, str], stop: Stop) -> None:
        """Once the job's processes have ended, so that none writes them again."""
        folder, rest = self.folders[ticket], {t: f for t, f in self.folders.items() if t != ticket}
        try:
            self._visit = self._open(folder)
            gone = scrub(self._visit.lease, secrets, stop)
            notes = tuple(f"{name} was removed, since it held a secret" for name in gone[:20])
            rest[ticket] = replace(folder, notes=notes)
        except Exception as error:  # Whatever the cause, it must not stay unsearched.
            _log.warning("a folder on %s is not held: %s", self.serial, type(error).__name__)
        finally:
            self._keep(rest)
            self._leave()


class Desk:
    def __init__(self, devices: DevicePool, policy: Policy) -> None:
        self._devices, self._policy = devices, policy
        self._seats: dict[str, Seat] = {}

    def seat(self, serial: str) -> Seat:
        return self._seats.setdefault(serial, Seat(serial, self._devices, self._policy))

    def tickets(self) -> tuple[str, ...]:
        return tuple(ticket for seat in list(self._seats.values()) for ticket in seat.folders)

    def release(self, tickets: Collection[str], why: str = ENDED) -> None:
        for seat in list(self._seats.values()):
            if seat.folders.keys() & set(tickets):
                seat.release(tickets, why)
