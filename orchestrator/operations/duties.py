"""When retention runs. Every local run imports this, so the work is imported only when due."""

import time
from functools import partial

from filelock import BaseFileLock, FileLock, Timeout

from rigci.flows.aging import READING_SECONDS, Ages, read_clock
from rigci.orchestrator.config.server import DAY, ServerConfig
from rigci.orchestrator.farm import Duty, Farm
from rigci.orchestrator.store import expiry

_HOUR = 3600


def duties(farm: Farm, *, lasting: bool) -> list[Duty]:
    """Without `lasting` the process is one command, which must not wait for the work."""
    work = partial(step, farm, lasting=lasting)
    return [Duty(name="retention", step=work, every=READING_SECONDS)]


def ages_of(farm: Farm) -> Ages:
    def last_use() -> float | None:
        with farm.read() as db:
            return expiry.last_use(db)

    return read_clock(farm.config.data, farm.now().timestamp(), last_use)


def deleting_lock(config: ServerConfig) -> BaseFileLock:
    """Held by retention, and by a backup so that nothing vanishes under it."""
    return FileLock(config.data / "retention.lock")


def step(farm: Farm, *, lasting: bool) -> None:
    ages_of(farm)
    try:
        held = deleting_lock(farm.config).acquire(blocking=False)
    except Timeout:
        return
    with held:
        if _is_due(farm, "swept", _HOUR):
            from rigci.orchestrator.operations.retention import sweep

            sweep(farm, seconds=_HOUR / 2 if lasting else 0.3)
        if lasting and _is_due(farm, "packed", DAY):
            from rigci.orchestrator.operations.retention import pack_mirrors

            pack_mirrors(farm)


def _is_due(farm: Farm, name: str, interval: float) -> bool:
    """By the age of a file, which outlasts restarts. A new data folder has nothing to delete."""
    stamp = farm.config.data / f"last-{name}"
    due = stamp.exists() and abs(time.time() - stamp.stat().st_mtime) >= interval
    if due or not stamp.exists():
        stamp.touch()
    return due
