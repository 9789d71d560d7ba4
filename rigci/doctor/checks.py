"""What a check is, how checks are run, and those that servers and workers share."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import redis

from rigci.flows.errors import RigciError
from rigci.flows.git import run_git
from rigci.orchestrator.lab.dispatch import connect

NETWORK_SECONDS = 10
_ALL_SECONDS = 60
_LOW_DISK = 5 * 10**9


@dataclass(frozen=True)
class Finding:
    check: str
    state: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str = ""


class TroubleError(RigciError):
    """A check's failure, with a remedy that fits better than the check's usual one."""

    def __init__(self, detail: str, remedy: str, *, warning: bool = False) -> None:
        super().__init__(detail)
        self.remedy = remedy
        self.warning = warning


@dataclass(frozen=True)
class Probe:
    """How one check is made."""

    name: str
    look: Callable[[], str]
    """Says what it found, or raises."""
    remedy: str

    def run(self) -> Finding:
        try:
            return Finding(self.name, "ok", self.look())
        except TroubleError as found:
            state: Literal["warning", "failed"] = "warning" if found.warning else "failed"
            return Finding(self.name, state, str(found), found.remedy)
        except Exception as error:  # Whatever breaks one check, the others still say something.
            return Finding(self.name, "failed", str(error) or repr(error), self.remedy)


def carry_out(checks: Sequence[Probe], mask: Callable[[str], str]) -> list[Finding]:
    """All at once, on threads that a silent peer cannot keep from ending with the process."""
    futures = [Future[Finding]() for _ in checks]

    def run(check: Probe, future: Future[Finding]) -> None:
        future.set_result(check.run())

    for pair in zip(checks, futures, strict=True):
        threading.Thread(target=run, args=pair, daemon=True).start()
    end, findings = time.monotonic() + _ALL_SECONDS, []
    for check, future in zip(checks, futures, strict=True):
        try:
            found = future.result(max(0, end - time.monotonic()))
        except TimeoutError:
            found = Finding(check.name, "failed", f"no answer in {_ALL_SECONDS} s", check.remedy)
        findings.append(replace(found, detail=" ".join(mask(found.detail).split())))
    return findings


def git() -> Probe:
    return Probe("git", lambda: run_git("--version").decode(), "install git")


def broker(address: Callable[[], str]) -> Probe:
    def look() -> str:
        url = address()
        try:
            with connect(url, NETWORK_SECONDS) as connection:
                connection.ping()
        except redis.AuthenticationError:
            remedy = "put redis://:PASSWORD@HOST:PORT/0 in a variable, and name it in `broker-env`"
            raise TroubleError("Redis wants a password, or another one", remedy) from None
        return "Redis answers"

    return Probe("broker", look, "start Redis, or correct `broker` or `broker-env`")


def disk(key: str, folder: Path, needed: int) -> Probe:
    def look() -> str:
        nearest = next(one for one in (folder, *folder.parents) if os.path.lexists(one))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise RigciError(f"{nearest} is not a folder that this user can write")
        free = shutil.disk_usage(nearest).free
        detail = f"{free / 1e9:,.1f} GB free for {folder}"
        if free < max(needed, _LOW_DISK):
            remedy = f"make room, shorten `keep`, or move `{key}` to a larger disk"
            raise TroubleError(detail, remedy, warning=free >= needed)
        return detail

    return Probe("disk", look, f"give this user the folder, or change `{key}`")
