"""The threads that repeat duties."""

import logging
import threading
from collections.abc import Callable

from flows.errors import RigciError
from orchestrator.farm import Duty
from orchestrator.store.signals import Signals

logger = logging.getLogger(__name__)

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
