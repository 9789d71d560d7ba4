"""The guard: one small process that outlives a worker, and then ends all that the worker started.

It waits for the end of a pipe that only the worker holds, so it notices even `kill -9`.
"""

import atexit
import contextlib
import itertools
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import rigci
from rigci.workers.process import system
from rigci.workers.process.trees import MARKS_PER_WORKER, Tree

_GRACE = 1.0


class Guard:
    def __init__(self) -> None:
        self._first = (1 + int.from_bytes(os.urandom(4)) // 4) * MARKS_PER_WORKER
        self._marks = itertools.count(self._first)
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self._dismiss)

    def new_mark(self) -> int:
        """A mark for one command. The guard is running by the time this returns."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._dismiss()
                self._process = subprocess.Popen(
                    [sys.executable, "-m", __name__, str(self._first)],
                    # The user's folder may have another `rigci` in it.
                    cwd=Path(rigci.__file__).parents[1],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    **system.DETACHED,
                )
            return next(self._marks)

    def _dismiss(self) -> None:
        if self._process is not None and self._process.stdin is not None:
            self._process.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(5)


def _watch(first_mark: int) -> None:
    # A service manager may signal every process of a worker that is still draining.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdin.buffer.read()
    Tree(range(first_mark, first_mark + MARKS_PER_WORKER)).end(_GRACE)
    os._exit(0)


if __name__ == "__main__":
    _watch(int(sys.argv[1]))
