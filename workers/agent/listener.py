"""A worker's end of the broker, which runs each task that it is sent on a thread."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from rigci.flows.wire.worker import RECEIVERS
from rigci.workers.config import WorkerConfig

_SPARE_THREADS = 64
"""For pokes, and attempts that are uploading or being stopped. Threads start only on demand."""
_log = logging.getLogger(__name__)


class Listener(ABC):
    def __init__(self, config: WorkerConfig, tasks: Mapping[str, Callable[..., None]]) -> None:
        self.trouble = "not connected to the broker yet"
        self.tried = threading.Event()
        """Set once the first connection has been made or has failed."""
        self.closed = threading.Event()
        self._config = config
        self._tasks = tasks
        self._threads = config.slots + _SPARE_THREADS

    @abstractmethod
    def start(self) -> None: ...

    def close(self) -> None:
        self.closed.set()


class MemoryListener(Listener):
    """For a server in this process."""

    def start(self) -> None:
        self._pool = ThreadPoolExecutor(self._threads, "rigci-task")
        RECEIVERS[self._config.name] = self._receive
        self.trouble = ""
        self.tried.set()

    def close(self) -> None:
        super().close()
        if RECEIVERS.get(self._config.name) == self._receive:
            del RECEIVERS[self._config.name]

    def _receive(self, task: str, *arguments: object) -> None:
        self._pool.submit(self._run, task, *arguments)

    def _run(self, task: str, *arguments: object) -> None:
        try:
            self._tasks[task](*arguments)
        except Exception:
            _log.exception("the task %s broke; this is a fault in rigci", task)
