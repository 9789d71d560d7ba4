"""The threads that repeat duties, on the one server that is elected to schedule."""

import logging
import socket
import threading
import time
from collections.abc import Callable

from filelock import BaseFileLock, FileLock, Timeout

from rigci.flows.errors import RigciError
from rigci.orchestrator.farm import Duty, Farm
from rigci.orchestrator.model.records import FARM
from rigci.orchestrator.runs.cancel import abandon
from rigci.orchestrator.store import duties, lab, runs
from rigci.orchestrator.store.database import Signals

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


_AFTER_FAILURE = 0.5


class Loop:
    """Runs a duty's step whenever it is due or signalled, while `active()`."""

    def __init__(self, duty: Duty, signals: Signals, active: Callable[[], bool]) -> None:
        self._duty = duty
        self._signals = signals
        self._active = active
        self._woken = threading.Event()
        self._stopped = threading.Event()
        self._last_failure = ""
        self._thread = threading.Thread(target=self._run, name=duty.name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopped.set()
        self._woken.set()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _run(self) -> None:
        with self._signals.listening(self._duty.topics, self.wake):
            while not self._stopped.is_set():
                failed = self._active() and not self._step()
                self._stopped.wait(_AFTER_FAILURE if failed else self._duty.pause)
                self._woken.wait(self._duty.every)
                self._woken.clear()

    def _step(self) -> bool:
        try:
            self._duty.step()
        except Exception as error:
            # An outage fails every step in the same way, and is worth one line.
            if str(error) != self._last_failure and not self._stopped.is_set():
                expected = isinstance(error, RigciError | OSError)
                logger.error("%s: %s", self._duty.name, error, exc_info=not expected)
            self._last_failure = str(error)
            return False
        self._last_failure = ""
        return True
