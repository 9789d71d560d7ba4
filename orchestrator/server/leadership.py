"""Which server schedules: on a farm one at a time, and locally each for its own scope."""

import logging
import socket
import time
from collections.abc import Callable

from filelock import BaseFileLock, FileLock, Timeout

from orchestrator.farm import Farm
from orchestrator.model.records import FARM
from orchestrator.runs.cancel import abandon
from orchestrator.store import duties, lab, runs

logger = logging.getLogger(__name__)


class Election:
    """A term is half a lease, so that another server has taken over within one."""

    def __init__(self, farm: Farm, port: int, elected: Callable[[], None]) -> None:
        self._farm = farm
        self._elected = elected
        # Only one process can listen here, so a restarted server need not wait out its own term.
        self._name = f"{socket.gethostname()}/{farm.config.address[0]}:{port}"
        self._term = farm.lease / 2
        self._until = 0.0

    def leading(self) -> bool:
        return time.monotonic() < self._until

    def stand(self) -> None:
        self._farm.database.set_clock()
        started, was_leading = time.monotonic(), self.leading()
        with self._farm.write() as db:
            now = self._farm.now()
            won = duties.lead(db, self._name, now, now + self._term)
        self._until = started + self._term.total_seconds() if won else 0
        if won and not was_leading:
            logger.info("this server schedules")
            self._elected()

    def resign(self) -> None:
        self._until = 0
        with self._farm.write() as db:
            duties.resign(db, self._name)


def scope_lock(farm: Farm, scope: str) -> BaseFileLock:
    """Held for as long as the scope's process lives, and released by the system if it is killed."""
    return FileLock(farm.config.data / "scopes" / f"{scope}.lock", timeout=0, thread_local=False)


def close_scope(farm: Farm, scope: str, lock: BaseFileLock) -> None:
    with farm.write() as db:
        abandon(farm, db, scope)
        lab.forget_scope(db, scope)
    lock.release()
    (farm.config.data / "scopes" / f"{scope}.lock").unlink(missing_ok=True)


def close_dead_scopes(farm: Farm) -> None:
    with farm.read() as db:
        others = (runs.busy_scopes(db) | lab.scopes(db)) - {FARM, farm.scope}
    for scope in others:
        lock = scope_lock(farm, scope)
        try:
            lock.acquire()
        except Timeout:
            continue
        close_scope(farm, scope, lock)
