"""Running a command so that nothing it starts can outlive it unseen."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Protocol

import psutil

from rigci.flows.errors import InputError
from rigci.workers.process import system, windows
from rigci.workers.process.guard import MARK_VARIABLE, Guard, ProcessTree

Sink = Callable[[bytes], None]

Stop = Callable[[], bool]

GRACE = 3.0
"""Seconds between asking processes to end and killing them."""

_POLL = 0.05

_SIGKILL = 9

_USUAL_PIPE, _READ_BYTES = 1 << 16, 1 << 18

_NO_PID_REUSE = 1.0
"""No system hands out all its process ids within so many seconds."""

_guard = Guard()


class StartError(InputError):
    """The program could not be started: it is missing, say, or built for another processor."""


@dataclass(frozen=True, slots=True)
class Exit:
    code: int | None = None
    signal: int | None = None
    stopped: bool = False
    """It was ended because `stop` said so."""
    crash: str = ""
    """Its tombstone, on a phone."""

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.stopped

    def describe(self) -> str:
        if self.stopped:
            return "stopped"
        if self.signal is not None:
            return f"killed by {system.signal_name(self.signal)}"
        if crash := windows.CRASHES.get(self.code or 0):
            return f"exit code {self.code} (0x{self.code:X}, {crash})"
        return f"exit code {self.code}"


def deadline(seconds: float) -> Stop:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() >= end


class ShutdownError(Exception):
    """A command failed because its host is going down."""


class Shutdown:
    """A host that goes down signals the worker and its commands together, in either order."""

    _SIGNAL_LAG, _EXIT_LAG = 2.0, 5.0

    def __init__(self) -> None:
        self._signalled: float | None = None

    def note_signal(self) -> None:
        self._signalled = self._signalled or time.monotonic()

    def check(self, ended: Exit = Exit(), stop: Stop = bool) -> None:
        """Raise ShutdownError if that explains a failure, which a command may report as its own."""
        number = ended.signal or (ended.code or 0) - 128
        waited = deadline(self._SIGNAL_LAG if number == signal.SIGTERM else 0)
        while not (self._signalled or waited() or stop()):
            time.sleep(_POLL)
        killed = number in (signal.SIGTERM, _SIGKILL)
        if self._signalled and (killed or time.monotonic() - self._signalled < self._EXIT_LAG):
            raise ShutdownError("the step ended as its worker was told to shut down")


class Background:
    """Lets what commands leave running, such as a server for later steps, live until `end`."""

    def __init__(self, new_sink: Callable[[], Sink]) -> None:
        self._new_sink = new_sink
        self._trees: list[ProcessTree] = []
        self._readers: list[threading.Thread] = []
        self._ended = threading.Event()

    def adopt(self, tree: ProcessTree, pipes: Sequence[int]) -> None:
        # The session's id is free for reuse once its last process has gone.
        self._trees.append(ProcessTree(tree.marks))
        sinks = {os.dup(pipe): self._new_sink() for pipe in pipes}
        reader = threading.Thread(target=self._read, args=(sinks,), daemon=True)
        self._readers.append(reader)
        reader.start()

    def end(self) -> None:
        for tree in self._trees:
            tree.end(GRACE)
        self._ended.set()
        for reader in self._readers:
            reader.join()

    def _read(self, sinks: dict[int, Sink]) -> None:
        pipes = list(sinks)
        while sinks and not self._ended.is_set():
            _copy(sinks, system.readable(sinks, _POLL))
        _drain(sinks)
        for pipe in pipes:
            os.close(pipe)


def new_mark() -> int:
    """For a process that the guard must end if the worker dies."""
    return _guard.new_mark()


def marked(env: Mapping[str, str], mark: int) -> dict[str, str]:
    return {**env, MARK_VARIABLE: f"{os.environ.get(MARK_VARIABLE, '')} {mark}".lstrip()}


@dataclass(frozen=True, kw_only=True, slots=True)
class Command:
    argv: Sequence[str | Path]
    env: Mapping[str, str]
    cwd: Path | str | None
    stdin: IO[bytes]
    split: bool
    """Standard error has a pipe of its own."""
    mark: int

    def refusal(self, why: object, *, of_folder: bool = False) -> StartError:
        place = f" in {self.cwd}" if of_folder else ""
        return StartError(f"cannot run {self.argv[0]}{place}: {why}")


class Running(Protocol):
    """A started command: the part of `Popen` that is needed, and a little more."""

    pid: int
    stdout: IO[bytes] | None
    stderr: IO[bytes] | None
    was_last: bool
    """It is known that no process was left in its sandbox when it ended."""

    def poll(self) -> int | None: ...

    def wait(self, timeout: float | None = None) -> int: ...

    def exit_descriptor(self) -> int | None:
        """One that becomes readable when it ends, for the caller to close."""

    def close(self) -> None: ...


class Process(subprocess.Popen[bytes]):
    was_last = False

    def exit_descriptor(self) -> int | None:
        return system.exit_descriptor(self.pid)

    def close(self) -> None:
        self.__exit__(None, None, None)


class Sandbox(contextlib.AbstractContextManager["Sandbox"]):
    """Where a job's commands run, from its first until `close`. This one is the host itself."""

    counts_processes = False
    """Whether its commands know `was_last`."""

    def start(self, command: Command) -> Running:
        errors = subprocess.PIPE if command.split else subprocess.STDOUT
        make = partial(
            Process, bufsize=0, stdin=command.stdin, stdout=subprocess.PIPE, stderr=errors
        )
        try:
            return system.start(command.argv, command.mark, make, command.env, command.cwd)
        except ValueError as error:
            raise command.refusal(error) from error
        except OSError as error:
            if error.filename is None:
                raise  # The host is out of processes, memory or descriptors.
            of_folder = str(error.filename) == str(command.cwd)
            raise command.refusal(error.strerror, of_folder=of_folder) from error

    def warm_up(self) -> None:
        """Begin to make it, without waiting, since a command will come soon."""

    def for_chores(self, *writable: Path) -> "Sandbox":
        """For the worker's own commands on a job's files, which may write these folders too."""
        return UNCONFINED

    def close(self) -> None:
        """End all that runs in it. A later command starts it anew."""

    def __exit__(self, *_: object) -> None:
        self.close()


UNCONFINED = Sandbox()


def run_process(
    argv: Sequence[str | Path],
    *,
    output: Sink,
    stop: Stop,
    env: Mapping[str, str] | None = None,
    cwd: Path | str | None = None,
    stdin: bytes | Path | IO[bytes] | None = None,
    errors: Sink | None = None,
    background: Background | None = None,
    sandbox: Sandbox = UNCONFINED,
) -> Exit:
    """Run a command until it ends or `stop()` is true, then end all that it started.

    Standard error goes to `output` unless `errors` is given. Sinks are called on this thread.
    The default environment is this process's, less its token.
    """
    if stop():
        return Exit(stopped=True)
    if env is None:
        env = {name: value for name, value in os.environ.items() if name != "RIGCI_TOKEN"}
    mark, split = new_mark(), errors is not None
    started, strangers = time.monotonic(), () if sandbox.counts_processes else psutil.pids()
    with _input(stdin) as source:
        process = sandbox.start(
            Command(argv=argv, env=marked(env, mark), cwd=cwd, stdin=source, split=split, mark=mark)
        )
    with contextlib.closing(process):
        tree = ProcessTree(range(mark, mark + 1), session=process.pid)
        streams = ((process.stdout, output), (process.stderr, errors))
        sinks = {pipe.fileno(): sink for pipe, sink in streams if pipe and sink}
        try:
            ended = _follow(process, sinks, stop)
            if ended:
                _drain(sinks)
        except BaseException:
            tree.end(0)
            raise
        young = time.monotonic() - started < _NO_PID_REUSE
        if not ended or (not process.was_last and tree.members(strangers if young else ())):
            if ended and background:
                background.adopt(tree, list(sinks))
            else:
                tree.end(GRACE)
                _drain(sinks)
        code = process.wait()
    return Exit(code, None, not ended) if code >= 0 else Exit(None, -code, not ended)


@contextlib.contextmanager
def _input(stdin: bytes | Path | IO[bytes] | None) -> Iterator[IO[bytes]]:
    if stdin is None or isinstance(stdin, Path):
        with open(stdin or os.devnull, "rb") as file:
            yield file
    elif not isinstance(stdin, bytes):
        yield stdin
    else:
        with tempfile.TemporaryFile() as buffer:
            buffer.write(stdin)
            buffer.seek(0)
            yield buffer


def _follow(process: Running, sinks: dict[int, Sink], stop: Stop) -> bool:
    """Copy output until the process ends (True) or must be stopped. Its children may hold the
    pipes open for longer, so their end says nothing."""
    exit_descriptor = process.exit_descriptor()
    wakers = [] if exit_descriptor is None else [exit_descriptor]
    try:
        while process.poll() is None:
            if stop():
                return False
            if sinks or wakers:
                _copy(sinks, system.readable([*sinks, *wakers], _POLL))
            else:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL)
        return True
    finally:
        for descriptor in wakers:
            os.close(descriptor)


def _copy(sinks: dict[int, Sink], ready: list[int]) -> None:
    for pipe in ready:
        if pipe not in sinks:
            continue
        if data := os.read(pipe, _READ_BYTES):
            if len(data) == _USUAL_PIPE:
                system.widen(pipe, _READ_BYTES)
            sinks[pipe](data)
        else:
            del sinks[pipe]


def _drain(sinks: dict[int, Sink]) -> None:
    """Copy what the pipes hold now, but don't follow a background process that keeps writing."""
    for _ in range(2 * system.LARGEST_PIPE // _READ_BYTES):
        if not (ready := system.readable(sinks, 0)):
            return
        _copy(sinks, ready)
