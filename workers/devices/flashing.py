"""What can be seen of a flash command: whether it opens its image, and when that image starts."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rigci.workers.process import system

_OPENED_LINKED_OR_MOVED = 0x20 | 0x4 | 0x800
_SHORTEST_WRITE = 0.25
_LONGEST_LINGERING = 2


@contextmanager
def watching(image: Path) -> Iterator[Callable[[], bool]]:
    """Gives whether any process may have used the file since. Only Linux can deny that."""
    events = -1
    if sys.platform == "linux":
        events = ctypes.CDLL(None).inotify_init1(os.O_CLOEXEC)
    if events < 0:
        yield lambda: True
        return
    try:
        path = os.fsencode(image)
        blind = ctypes.CDLL(None).inotify_add_watch(events, path, _OPENED_LINKED_OR_MOVED) < 0
        yield lambda: blind or bool(system.readable([events], 0))
    finally:
        os.close(events)


class Changeover:
    """Finds where the new image's output begins, if the command itself restarts the board.

    That is after the image was opened, and after the silence in which it was written: the last
    long one, or else the longest.
    """

    def __init__(self, size: int, opened: Callable[[], bool]) -> None:
        self._opened = opened
        self._first = self._start = self._size = size
        self._heard: float | None = None
        self._silence = 0.0

    def look(self, now: float) -> None:
        """Called often, since silence counts from when the image is opened."""
        if self._heard is None and self._opened():
            self._heard = now

    def hear(self, size: int, now: float) -> None:
        """The console has now printed that much in all."""
        self.look(now)
        if self._heard is None:
            self._start = size
        else:
            silence, self._heard = now - self._heard, now
            if silence >= max(_SHORTEST_WRITE, min(self._silence, _LONGEST_LINGERING)):
                self._start, self._silence = self._size, silence
        self._size = size

    def end(self, now: float) -> int:
        self.hear(self._size, now)
        never_stopped = self._start > self._first and not self._silence
        return self._size if never_stopped else self._start
