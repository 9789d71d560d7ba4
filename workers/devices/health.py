"""Judging a device's health: by a check between jobs, and by a watchdog during one."""

import re
import threading
import time
from dataclasses import dataclass

from rigci.flows.wire.worker import DeviceState
from rigci.workers.devices.config import HealthRules
from rigci.workers.devices.device import DeviceLostError, one_line
from rigci.workers.devices.shell import DeviceShell

# Android reports its battery, which may not get nearly as hot as a board's chip.
_BATTERY_LIMIT = 45

_CHIP_LIMIT = 85

# A resting device recovers by this much more, or the next job would send it back at once.
_COOLER = 3

_FULLER = 5

_DF_ROW = re.compile(r"\s(\d+)\s+(?:\d+%|-)\s+/")

_STORE_ROW = re.compile(r"^-\S+\s+\d+\s+\d+\s+\d+\s+(\d+)\s.*\s([0-9a-f]{64})$", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Health:
    root: str
    machine: str
    soc: str | None
    free: int | None
    battery: float | None
    temperature: float | None
    temperature_limit: float
    booting: bool
    writable: bool
    holder: str | None
    """Who is running a job on it, from another host or under another serial."""
    store: dict[str, int]
    """Sizes by SHA-256, the most recently used first."""


def read_health(answer: str) -> Health:
    """Parse the output of `sweep` and `health` in housekeeping.sh."""
    values = dict(re.findall(r"^(\w+)=(.*)$", answer, re.MULTILINE))
    free = _DF_ROW.search(answer)
    # A development kit with no battery reports a level of 0.
    has_battery = not re.search(r"^\s*present: false", answer, re.MULTILINE)
    levels = _numbers(r"\s*level: |capacity=", answer) if has_battery else []
    cells = [n / 10 for n in _numbers(r"\s*temperature: ", answer)] if has_battery else []
    # An unconnected sensor reads as an absurd value.
    chips = [n / 1000 for n in _numbers("thermal=", answer) if 0 < n < 150_000]
    return Health(
        root=values.get("root", ""),
        machine=values.get("machine", ""),
        soc=values.get("soc", "").strip() or None,
        free=int(free[1]) * 1024 if free else None,
        battery=levels[0] if levels else None,
        temperature=cells[0] if cells else max(chips, default=None),
        temperature_limit=_BATTERY_LIMIT if cells else _CHIP_LIMIT,
        booting=values.get("booted", "1") != "1",
        writable="writable" not in values,
        holder=values.get("holder"),
        store={digest: int(size) for size, digest in _STORE_ROW.findall(answer)},
    )


def judge(health: Health, rules: HealthRules, *, resting: bool = False) -> tuple[DeviceState, str]:
    """The state of a device that answered, and why it is not ready."""
    if health.holder:
        return DeviceState.LOCKED, f"it is running a job for the host {health.holder}"
    if health.booting:
        return DeviceState.CHECKING, "it is still booting"
    if health.free is not None and health.free < rules.min_free:
        need = megabytes(rules.min_free)
        return DeviceState.QUARANTINED, f"it is full: {megabytes(health.free)} free, {need} needed"
    if not health.writable:
        return DeviceState.QUARANTINED, f"{health.root} cannot be written; is its disk read-only?"
    hottest = health.temperature_limit if rules.max_temperature is None else rules.max_temperature
    hottest -= _COOLER if resting else 0
    if health.temperature is not None and health.temperature > hottest:
        return DeviceState.RESTING, f"it is hot: {health.temperature:g} °C, above {hottest:g} °C"
    lowest = min(rules.min_battery + _FULLER, 100) if resting else rules.min_battery
    if rules.min_battery and health.battery is not None and health.battery < lowest:
        return DeviceState.RESTING, f"its battery is low: {health.battery:g}%, below {lowest:g}%"
    return DeviceState.READY, ""


def megabytes(size: int) -> str:
    """In bytes where it would round to nothing."""
    return f"{size:,} bytes" if 0 < size < 50_000 else f"{size / 1e6:,.1f} MB"


def _numbers(prefix: str, answer: str) -> list[int]:
    return [int(n) for n in re.findall(rf"^(?:{prefix})(-?\d+)$", answer, re.MULTILINE)]


_BEAT = re.compile(rb"beat (\d+)\r*\n")


class Watchdog:
    """One command that beats on the device for as long as the job lasts.

    It cannot outlive its connection, so a device that drops and is back at once still shows,
    whoever was talking to it at the time.
    """

    def __init__(self, shell: DeviceShell, job: str) -> None:
        self._shell = shell
        self._job = job
        self._changed = threading.Condition()
        self._heard = time.monotonic()
        self._beats = 0
        self.pid = 0
        """On the device, once it has beaten."""
        self._unread = b""
        self._lost: str | None = None
        self._stopping = False
        self._retired = False
        self.frozen = False
        self._thread = threading.Thread(target=self._watch, name=f"watch-{job}", daemon=True)

    def start(self) -> None:
        """Return once the job's folders exist and it beats, or once the device is lost."""
        self._thread.start()
        self._await_beats(1)

    def retire(self) -> str | None:
        """The last word on `lost`. Cleaning the device ends the beat, which is then no loss."""
        cause = self.lost
        self._retired = True
        return cause

    def stop(self) -> None:
        self._stopping = True
        self._thread.join()

    @property
    def lost(self) -> str | None:
        """Why the device is lost. It stays lost, whatever happens later."""
        # The margin is the second between two beats.
        if self._lost is None and time.monotonic() - self._heard > self._shell.timeout + 1:
            self.frozen = True
            self.give_up(f"it froze: no answer for {self._shell.timeout:g} s")
        return self._lost

    def give_up(self, cause: str) -> None:
        with self._changed:
            if not self._retired:
                self._lost = self._lost or cause
            self._changed.notify_all()

    def confirm(self) -> None:
        """Settle `lost` for everything up to now, without waiting for the next beat."""
        if self.lost:
            return
        # Two, because one may have been on its way before the connection broke.
        wanted = self._beats + 2
        try:
            self._shell.ask(f"[ -d jobs/{self._job} ] && kill -USR1 {self.pid} || :")
        except DeviceLostError as error:
            self.give_up(str(error))
        self._await_beats(wanted)

    def _await_beats(self, count: int) -> None:
        with self._changed:
            while self._beats < count and not self.lost:
                self._changed.wait(0.1)

    def _watch(self) -> None:
        line = f"watch {self._job} {self._shell.holder}"
        try:
            self._shell.follow(line, self._hear, lambda: self._stopping, f"{self._job}.watch")
        except DeviceLostError as error:
            self.give_up(str(error))
        finally:
            self.give_up(one_line(self._unread) or "its connection dropped")

    def _hear(self, data: bytes) -> None:
        with self._changed:
            self._unread += data
            for beat in _BEAT.finditer(self._unread):
                self.pid = self.pid or int(beat[1])
                self._beats += 1
                self._heard = time.monotonic()
            # What follows the last beat is the device's word on why there is no other.
            self._unread = _BEAT.split(self._unread)[-1]
            self._changed.notify_all()
