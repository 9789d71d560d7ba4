"""The care of one device: its checks, its rest and its recovery, between one lease and the next."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace

from rigci.flows.wire.worker import DeviceReport, DeviceState
from rigci.workers.devices.board import Board
from rigci.workers.devices.config import BoardConfig, DeviceConfig
from rigci.workers.devices.device import (
    Device,
    DeviceLostError,
    DeviceRefusedError,
    DeviceUnavailableError,
)
from rigci.workers.devices.health import Health, judge, read_health
from rigci.workers.devices.hostlock import HostLock
from rigci.workers.devices.lease import Lease
from rigci.workers.devices.remedies import Remedies
from rigci.workers.devices.shell import DeviceShell
from rigci.workers.devices.store import evictions, removal
from rigci.workers.process.commands import Stop, deadline

log = logging.getLogger(__name__)

_HELD = "another rigci process on this host is using it"

# Long enough to outlast another process's idle check, too short to hold up a slot.
_LOCK_PATIENCE = 2

_SLOW_CLEANING = 600

_MOST_HOLDS = 100

_FRESH = 0.5
"""For this long, the check after one job serves as the check before the next."""

_TICK = 0.5

_NEWS = ("state", "detail", "soc", "holds")


class DeviceMonitor:
    """Whatever touches the device holds `_turn`, against this process, and the host lock."""

    def __init__(
        self,
        config: DeviceConfig,
        serial: str,
        device: Device,
        lock: HostLock,
        changed: Callable[[], None],
        room: int,
    ) -> None:
        """Its store leaves at least `room` bytes free."""
        self._config = config
        self._room = max(room, config.health.min_free)
        self._rules = config.health
        self.device = device
        self._shell = DeviceShell(device, config.health.timeout)
        self._lock = lock
        self._changed = changed
        self._turn = threading.Lock()
        self._stopping = threading.Event()
        self._due = 0.0
        self._left: Health | None = None
        """As the last job left it."""
        self._left_at = 0.0
        self._tried = ""
        """The remedies that failed. They are not repeated until it has worked again."""
        self._spared = False
        self._kept: Sequence[str] = ()
        self._latest_job = ""
        """Its apps stay for as long as its folder does, or until another job comes."""
        self._stale = False
        """It has a folder that is no longer kept."""
        self._told = threading.Event()
        """The server has said whether it is spared."""
        self._bare = config.kind == "serial"
        self.board: Board | None = None
        """Its console, power and flasher, if it has any of them."""
        if isinstance(config, BoardConfig) and (config.console or config.power or config.flash):
            self.board = Board(config, {**device.env, "RIGCI_SERIAL": serial}, lock.note)
        self._remedies = Remedies(config, serial, device, self.board, self._interrupted)
        self._booting_since: float | None = None
        self._checked = threading.Event()
        self._cleaned = threading.Event()
        """Clear while it is cleaned after a job that has gone on to its report."""
        self._cleaned.set()
        self._thread = threading.Thread(target=self._watch, name=f"device-{serial}", daemon=True)
        self.report = DeviceReport(
            serial=serial,
            kind=config.kind,
            soc=config.soc,
            labels=config.labels,
            capabilities=config.capabilities,
            virtual=config.kind == "virtual",
            state=DeviceState.CHECKING,
            detail="it has not been checked yet",
        )

    def start(self) -> None:
        self._thread.start()

    def await_first_check(self) -> None:
        self._checked.wait()

    def stop(self) -> None:
        self._stopping.set()

    def join(self) -> None:
        self._thread.join()
        self._cleaned.wait()
        self.device.close()
        if self.board:
            self.board.close()

    def wake(self) -> None:
        """Check it now: it was just plugged in, or pulled out."""
        self._due = 0

    def spare(self, spared: bool) -> None:
        """Someone may be flashing it, so it is only checked, however dead it seems."""
        spared = spared or bool(self._kept)
        if self.board and spared != self._spared:
            with suppress(OSError):
                self.board.alter()
            self.wake()
        self._spared = spared
        self._told.set()

    def keep(self, jobs: Sequence[str]) -> None:
        """Leave these jobs' folders on it for its holder, and on a board the present image."""
        self._kept, before = jobs, self._kept
        self._stale = self._stale or not set(before).issubset(jobs)
        if jobs:
            self.spare(True)

    @contextmanager
    def lease(self, name: str, *, again: bool = False) -> Iterator[Lease]:
        self._cleaned.wait()
        with ExitStack() as held:
            try:
                health = self._claim_as_it_is(held) if again else self._claim(held)
            except DeviceLostError as error:
                self._set(DeviceState.CHECKING, str(error))
                raise self._unavailable(str(error)) from None
            lease = Lease(
                self._shell, self._config, self.report, health, name, self.board, again=again
            )
            held.callback(self._take_back, lease, health)
            if not again:
                self._latest_job = lease.job
            # A failure here costs an attempt, or a device that passes its checks and can start no
            # job would be offered the same one for ever.
            lease.open()
            yield lease
            # If the check fails, a job that has come meanwhile goes back to the queue at no cost.
            if lease.passed and lease.tether.unbroken and not (lease.virtual or self.board):
                self._clean_meanwhile(held)

    def _clean_meanwhile(self, held: ExitStack) -> None:
        rest = ExitStack()
        rest.callback(self._cleaned.set)
        rest.push(held.pop_all())
        self._cleaned.clear()
        try:
            threading.Thread(target=rest.close, name=f"clean-{self.report.serial}").start()
        except RuntimeError:  # The host is out of threads.
            rest.close()

    def _claim(self, held: ExitStack) -> Health:
        if self.report.state != DeviceState.READY:
            raise self._unavailable(self.report.detail)
        self._take_turn(held, _LOCK_PATIENCE)
        self._stale, self._latest_job = self._stale or self._latest_job in self._kept, ""
        if self.board:
            held.enter_context(self.board.recording())
            if self._spared and self.board.altered:
                # Its holder's job starts from the good image, as any other does.
                self.board.restore(self._stopping.is_set)
                self._comes_back(0 if self._bare else self._rules.boot)
            elif self._bare and not self.board.altered:
                self.board.boot(self._stopping.is_set)
        health, self._left = self._left, None
        if health is None or self._stale or time.monotonic() > self._left_at + _FRESH:
            health = self._inspect(self._rules.timeout)
        if self.report.state != DeviceState.READY:
            raise self._unavailable(self.report.detail)
        return health

    def _claim_as_it_is(self, held: ExitStack) -> Health:
        """A person may well want one that is hot, flat or full."""
        self._take_turn(held, self._rules.timeout)
        if not self._bare:
            self.device.connect(afresh=False)
        if (health := self._inspect(self._rules.timeout)).holder:
            raise self._unavailable(self.report.detail)
        return health

    def _take_turn(self, held: ExitStack, patience: float) -> None:
        if not self._turn.acquire(timeout=patience):
            raise self._unavailable("it is in use")
        held.callback(self._turn.release)
        if not self._lock.acquire(_LOCK_PATIENCE):
            self._set(DeviceState.LOCKED, _HELD)
            raise self._unavailable(_HELD)
        held.callback(self._lock.release)

    def _unavailable(self, cause: str) -> DeviceUnavailableError:
        return DeviceUnavailableError(f"device {self.report.serial} is unavailable: {cause}")

    def _take_back(self, lease: Lease, before: Health) -> None:
        try:
            if cause := lease.retire():
                raise DeviceLostError(cause)
            ended = (lease, before) if lease.tether.unbroken else None
            self._left = self._inspect(self._rules.timeout, ended)
            self._left_at = time.monotonic()
            if lease.tether.undo_root():
                raise DeviceLostError("adbd is restarting as the job found it")
        except DeviceLostError as error:
            self._left = None
            self._set(DeviceState.CHECKING, str(error))
            if self.board:
                self.wake()
        finally:
            lease.close()

    def _inspect(self, patience: float, unbroken: tuple[Lease, Health] | None = None) -> Health:
        """Clean up after earlier jobs, check the device, and report what was found.

        That is quicker given a job that was watched from start to end, and the check before it.
        """
        self._left, self._stale = None, False
        if self.board and not self._spared:
            self.board.check(self._within(patience))
        if self._bare:
            self._set(DeviceState.READY, "")
            return read_health("")
        platform = self.device.platform
        line = f"inspect {platform} {self._shell.holder} '{' '.join(self._kept)}'"
        line += " apps" * (self._latest_job in self._kept)
        if unbroken:
            line = f"unbroken={unbroken[0].job} watcher={unbroken[0].tether.watchdog.pid}; {line}"
        health = read_health(self._shell.ask(line, install=True, stop=self._within(patience)))
        if unbroken:
            health = replace(health, machine=unbroken[1].machine, soc=unbroken[1].soc)
        self._limit_boot(health)
        shortfall = 0 if health.free is None else self._room - health.free
        surplus = evictions(health.store, self._config.store_size, shortfall)
        if surplus and not health.holder:
            health = read_health(self._shell.ask(f"{removal(surplus)} && health {platform}"))
        state, detail = judge(health, self._rules, resting=self.report.state == DeviceState.RESTING)
        largest = sorted(health.store, key=lambda digest: (-health.store[digest], digest))
        self._set(
            state,
            detail,
            soc=self._config.soc or health.soc,
            battery=health.battery,
            temperature=health.temperature,
            free_bytes=health.free,
            holds=tuple(largest[:_MOST_HOLDS]),
        )
        return health

    def _limit_boot(self, health: Health) -> None:
        now = time.monotonic()
        self._booting_since = (self._booting_since or now) if health.booting else None
        if self._booting_since and now > self._booting_since + self._rules.boot:
            raise DeviceLostError(f"it has not finished booting in {self._rules.boot:g} s")

    def _watch(self) -> None:
        while True:
            if self._turn.acquire(blocking=False):
                try:
                    self._tend()
                except Exception as error:
                    # The host may be out of memory or disk. This thread has to outlive that.
                    log.exception("could not check device %s", self.report.serial)
                    self._set(DeviceState.QUARANTINED, f"the worker could not check it: {error}")
                finally:
                    self._turn.release()
            self._checked.set()
            if self._stopping.wait(min(_TICK, self._rules.recheck)):
                return

    def _tend(self) -> None:
        try:
            if not self._lock.acquire():
                self._note_other_holder()
                return
        except DeviceRefusedError as error:
            self._set(DeviceState.QUARANTINED, str(error))
            return
        try:
            if self.report.detail == _HELD or self._is_due():
                self._examine()
        finally:
            self._lock.release()

    def _is_due(self) -> bool:
        ready = self.report.state == DeviceState.READY
        return time.monotonic() >= self._due or (ready and self._stale)

    def _note_other_holder(self) -> None:
        if self._lock.acquire(_TICK):
            # It was only another process's monitor, looking.
            self._lock.release()
            self._tend()
            return
        self._set(DeviceState.LOCKED, _HELD)
        if self.report.soc is None and not self._bare:
            # Jobs for its SoC should wait for it. Reading disturbs nobody.
            with suppress(DeviceLostError):
                self.device.connect(afresh=False)
                answer = self._shell.ask(f"health {self.device.platform}")
                self._set(DeviceState.LOCKED, _HELD, soc=read_health(answer).soc)

    def _examine(self) -> None:
        try:
            if self._tried and not self._spared:
                self._remedies.retry()
            self._check()
        except DeviceLostError as error:
            if self._stopping.is_set():
                return
            if self._tried or self._spared or isinstance(error, DeviceRefusedError):
                self._set(DeviceState.QUARANTINED, f"{error}{self._tried}")
            else:
                with self.board.recording() if self.board else nullcontext():
                    self._recover(str(error))
        else:
            self._tried = ""

    def _check(self) -> None:
        if self.board and not self._spared:
            self.board.check_image()
        if not self._bare:
            self.device.connect(afresh=False)
            # Cleaning may rightly take long, so first see that it answers at all.
            self._shell.ask(":", install=True, stop=self._within(self._rules.timeout))
        self._inspect(_SLOW_CLEANING)

    def _recover(self, cause: str) -> None:
        if self.board:
            # A worker that has just started does not know yet who has reserved the board.
            self._checked.set()
            self._told.wait(self._rules.recheck)
            self._told.set()
        tried = []
        for name, remedy, patience in self._remedies:
            if self._stopping.is_set() or self._spared:
                return
            self._set(DeviceState.CHECKING, f"{cause}; trying {name}")
            self._checked.set()
            try:
                if not remedy():
                    continue
                if self._comes_back(patience):
                    return
            except DeviceRefusedError as error:
                self._tried = f" (after trying {name})"
                self._set(DeviceState.QUARANTINED, str(error))
                return
            except DeviceLostError as error:
                tried.append(f"{name} failed: {error}")
                continue
            tried.append(f"{name} did not help")
        self._tried = f" ({'; '.join(tried)})"
        self._set(DeviceState.QUARANTINED, f"{cause}{self._tried}")

    def _interrupted(self) -> bool:
        return self._stopping.is_set() or self._spared

    def _comes_back(self, patience: float) -> bool:
        expired = self._within(patience)
        while not self._stopping.wait(min(self._rules.recheck, 1, patience)):
            try:
                self._check()
                return True
            except DeviceRefusedError:
                raise
            except DeviceLostError:
                if expired():
                    break
        return False

    def _within(self, seconds: float) -> Stop:
        expired = deadline(seconds)
        # A job's device is cleaned even while the worker stops; the monitor's own work is dropped.
        own = threading.current_thread() is self._thread
        return lambda: expired() or (own and self._stopping.is_set())

    def _set(self, state: DeviceState, detail: str, **readings: object) -> None:
        before = self.report
        self.report = before.model_copy(update={"state": state, "detail": detail, **readings})
        pause = self._rules.interval if state == DeviceState.READY else self._rules.recheck
        self._due = time.monotonic() + pause
        if state != before.state:
            log.info("device %s is %s%s", before.serial, state, f": {detail}" if detail else "")
        # Sensor readings alone can wait for the next heartbeat.
        if any(getattr(before, key) != getattr(self.report, key) for key in _NEWS):
            self._changed()
