"""Finding and ending everything that a command started, even after the worker has died.

Parenthood is lost at a double fork, and the session at `setsid`. So a command also gets a mark,
which its descendants inherit twice: in a variable, and as a stamp that survives `env -i`.
On Windows, the mark names a job object.
"""

import atexit
import contextlib
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import psutil

import rigci
from rigci.flows.backoff import Backoff
from rigci.workers.process import jobobjects, system

MARK_VARIABLE = "RIGCI_PROCESS_MARKS"
"""Holds several marks where rigci runs inside a job."""
MARKS_PER_WORKER = 1 << 32
_ROUNDS = 20


@dataclass(frozen=True, slots=True)
class ProcessTree:
    marks: range
    session: int | None = None

    def members(self, strangers: Collection[int] = ()) -> list[psutil.Process]:
        """The living processes. `strangers` are known to be none of them, and are not opened."""
        if sys.platform == "win32":
            return _in_job_objects(self.marks)
        seen = set(strangers)
        found = []
        # A daemon may fork and exit between the listing and the look, so list until nothing is new.
        for _ in range(_ROUNDS):
            unseen = set(psutil.pids()) - seen
            if not unseen:
                break
            seen |= unseen
            for pid in unseen:
                with contextlib.suppress(psutil.Error, OSError):
                    process = self._holds(pid) and psutil.Process(pid)
                    if process and _runs(process) and not _is_adb_server(process):
                        found.append(process)
        return found

    def end(self, grace: float) -> None:
        """Ask every process to end, and kill those that are still there after `grace` seconds."""
        members = _with_descendants(self.members())
        if not members:
            return
        _signal(members, psutil.Process.terminate)
        _wait(members, grace)
        for _ in range(_ROUNDS):
            members = _with_descendants([*filter(_runs, members), *self.members()])
            if not members:
                return
            _signal(members, psutil.Process.kill)
            _wait(members, 0.5)

    def _holds(self, pid: int) -> bool:
        if self.session is not None and system.session_of(pid) == self.session:
            return True
        stamp = system.stamp_of(pid)
        if stamp is not None and stamp in self.marks:
            return True
        marks = system.variable_of(pid, MARK_VARIABLE).split()
        return any(mark.isdecimal() and int(mark) in self.marks for mark in marks)


if sys.platform == "win32":

    def _in_job_objects(marks: range) -> list[psutil.Process]:
        spared: set[int] = set()
        for _ in range(_ROUNDS):
            if not (pids := jobobjects.members(marks) - spared):
                jobobjects.release(marks)
                break
            born = {}
            for pid in pids:
                with contextlib.suppress(psutil.Error):
                    if _is_adb_server(process := psutil.Process(pid)):
                        spared.add(pid)
                    else:
                        born[process] = process.create_time()
            if born:
                return sorted(born, key=born.__getitem__)
        return []


def _runs(process: psutil.Process) -> bool:
    try:
        if not process.is_running():
            return False
        # A process whose first thread has exited reads as a zombie while the others run on.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.Error:
        return False


def _is_adb_server(process: psutil.Process) -> bool:
    """Whichever adb client comes first starts the server, and every job on the host shares it."""
    try:
        return process.name() in ("adb", "adb.exe") and "fork-server" in process.cmdline()
    except (psutil.Error, OSError):
        return False


def _with_descendants(processes: list[psutil.Process]) -> list[psutil.Process]:
    """Parents come first, so that a shell cannot go on to its next command when a child ends."""
    # Windows reuses ids at once and never corrects a parent's, so a "child" may be a stranger.
    if not processes or system.NAME == "windows":
        return list(dict.fromkeys(processes))
    children: dict[int, list[int]] = {}
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            children.setdefault(system.parent_of(pid), []).append(pid)
    with_parent = {pid for parent in processes for pid in children.get(parent.pid, ())}
    family = [process for process in set(processes) if process.pid not in with_parent]
    for parent in family:
        for pid in children.pop(parent.pid, ()):
            with contextlib.suppress(psutil.Error):
                if not _is_adb_server(child := psutil.Process(pid)):
                    family.append(child)
    return list(filter(_runs, family))


def _signal(processes: list[psutil.Process], send: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            send(process)


def _wait(processes: list[psutil.Process], seconds: float) -> None:
    # Not psutil.wait_procs, which would reap a child and take its exit status.
    end = time.monotonic() + seconds
    pauses = iter(Backoff(first=0.001, longest=0.05))
    while any(map(_runs, processes)) and time.monotonic() < end:
        time.sleep(next(pauses))


_GRACE = 1.0


class Guard:
    """One small process that outlives a worker, and then ends all that the worker started.

    It waits for the end of a pipe that only the worker holds, so it notices even `kill -9`.
    """

    def __init__(self) -> None:
        self._first = (1 + int.from_bytes(os.urandom(4)) // 4) * MARKS_PER_WORKER
        self._marks = itertools.count(self._first)
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self._dismiss)

    def new_mark(self) -> int:
        """A mark for one command. The guard is running by the time this returns."""
        with self._lock:
            needed = system.NAME != "windows"
            if needed and (self._process is None or self._process.poll() is not None):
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
    ProcessTree(range(first_mark, first_mark + MARKS_PER_WORKER)).end(_GRACE)
    os._exit(0)


if __name__ == "__main__":
    _watch(int(sys.argv[1]))
