"""Waking the threads and requests that wait for something to be committed."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

SCHEDULE = "schedule"
"""A job is dirty, or a slot or device has come free."""
STOPPING = "stopping"
"""A worker must be told to stop an attempt."""
RUN_CHANGED = "run-changed"
RUN_FINISHED = "run-finished"


class Signals:
    """Topics are hints: whoever waits for one also looks now and then, in case it was lost."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: dict[Callable[[], None], frozenset[str]] = {}

    def send(self, topics: Iterable[str]) -> None:
        with self._lock:
            woken = [wake for wake, own in self._listeners.items() if not own.isdisjoint(topics)]
        for wake in woken:
            wake()

    @contextmanager
    def listening(self, topics: Iterable[str], wake: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            self._listeners[wake] = frozenset(topics)
        try:
            yield
        finally:
            with self._lock:
                del self._listeners[wake]
