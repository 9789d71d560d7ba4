"""Reading a device's answer to a health check, and judging it."""

import re
from dataclasses import dataclass

from flows.wire.worker import DeviceState
from workers.devices.config import HealthRules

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
        booting=values.get("animation") == "running",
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
