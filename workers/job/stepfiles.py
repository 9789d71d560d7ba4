"""The files that a step writes for rigci, such as RIGCI_ENV and RIGCI_OUTPUT."""

from __future__ import annotations

import contextlib
import math
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rigci.flows.errors import InputError
from rigci.flows.text import decode
from rigci.workers.process import system
from rigci.workers.steps.context import DEVICE_FILES, HOST_FILES
from rigci.workers.workspace.globs import Bounds

if TYPE_CHECKING:
    from rigci.workers.devices.lease import Lease

MAX_BYTES = 1 << 20
LONGEST_VALUE = 100_000
"""Linux starts no program that has a variable over 128 KiB."""
_ASSIGNMENT = re.compile(r"\s*(?:export +)?([A-Za-z_][A-Za-z0-9_-]*)(=|<<)(.*)", re.DOTALL)
_METRIC = re.compile(r"(\S{1,200}?)(?:\s*[=:]\s*|\s+)(\S+)")


def create(scratch: Path) -> None:
    for file in HOST_FILES.values():
        with contextlib.suppress(FileExistsError):  # Which a link counts as.
            (scratch / file).touch(exist_ok=False)


def take_from_host(scratch: Path, bounds: Bounds) -> dict[str, bytes]:
    """What the step wrote, by variable. Each step starts with empty files."""
    written = {}
    for variable, file in HOST_FILES.items():
        path = scratch / file
        try:
            status = path.lstat()
        except OSError:
            continue
        # Through a link, a step could have the worker read what the step cannot.
        if not stat.S_ISREG(status.st_mode):
            system.remove(path)
            raise InputError(f"the step put something other than a file at ${variable}")
        if status.st_size:
            with bounds.open(path) as opened:
                written[variable] = opened.read(MAX_BYTES + 1)
            path.unlink()
    return written


def take_from_device(lease: Lease) -> dict[str, bytes]:
    taken = lease.take(list(DEVICE_FILES.values()))
    return {variable: taken[file] for variable, file in DEVICE_FILES.items() if file in taken}


def text(data: bytes) -> str:
    return re.sub(r"\r+\n", "\n", decode(data))


def variables(data: bytes, file: str = "RIGCI_ENV") -> dict[str, str]:
    """Lines of `NAME=value`; or `NAME<<END`, the value's lines, and `END`."""
    found = {}
    lines = _lines(file, data)
    for number, line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        place = f"line {number} of {file}"
        match = _ASSIGNMENT.fullmatch(line)
        if not match or ("-" in match[1] and file != "RIGCI_OUTPUT"):
            # The line is not quoted: cut short, a secret in it would slip past the mask.
            raise InputError(f"{place} is not `NAME=value`; for several lines write `NAME<<END`")
        name, operator, value = match.groups()
        if operator == "<<":
            value = _until(value, lines, place)
        if "\0" in value or len(value.encode()) > LONGEST_VALUE:
            raise InputError(f"{place}: {name} holds a NUL or over {LONGEST_VALUE:,} bytes")
        found[name] = value
    return found


def metrics(data: bytes) -> list[tuple[str, float]]:
    found = []
    for number, line in _lines("RIGCI_METRICS", data):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        match = _METRIC.fullmatch(line.strip())
        try:
            value = float(match[2]) if match else math.nan
        except ValueError:
            value = math.nan
        if not match or not math.isfinite(value):
            raise InputError(
                f"line {number} of RIGCI_METRICS is not a name and a number, "
                f"as in `latency_ms 12.5`: {line}"
            )
        found.append((match[1], value))
    return found


def _lines(variable: str, data: bytes) -> Iterator[tuple[int, str]]:
    if len(data) > MAX_BYTES:
        raise InputError(f"the step wrote more than {MAX_BYTES:,} bytes to {variable}")
    return enumerate(text(data).split("\n"), start=1)


def _until(end: str, lines: Iterator[tuple[int, str]], place: str) -> str:
    value: list[str] = []
    for _, line in lines:
        if line == end:
            return "\n".join(value)
        value.append(line)
    raise InputError(f"{place} opens a value that no line `{end}` closes")
