"""The standard streams of a person's command: a pipe for its input, or a terminal for all three."""

import os
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress

from rigci.flows.errors import InputError
from rigci.flows.wire.calls import CHUNK, Terminal
from rigci.workers.process import system
from rigci.workers.process.commands import Sink

if sys.platform != "win32":
    import termios

# Ctrl-C and a new size reach only a session that the terminal controls. The command would
# also inherit the signals that Python ignores, or a worker that was started in the background.
_TAKE_TERMINAL = """import os, signal, sys
os.login_tty(0)
for name in "SIGPIPE", "SIGXFSZ", "SIGINT", "SIGQUIT", "SIGHUP":
    signal.signal(getattr(signal, name), signal.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])"""
_MOST_LAST_READS = 64


class Streams:
    def __init__(self, terminal: Terminal | None, output: Sink) -> None:
        self._terminal, self._closing = terminal, threading.Event()
        self._reader = threading.Thread(target=self._read, args=[output], daemon=True)
        self._screen = -1
        if terminal is None:
            theirs, self._ours = os.pipe()
        elif sys.platform == "win32":
            raise InputError("a worker on Windows has no terminal; pipe the input or output")
        else:
            self._ours, theirs = os.openpty()
            self._screen = os.dup(self._ours)
            self.resize(terminal)
            self._reader.start()
        self.stdin = open(theirs, "rb", buffering=0)  # noqa: SIM115

    def starting(self, argv: Sequence[str]) -> Sequence[str]:
        return [sys.executable, "-I", "-S", "-c", _TAKE_TERMINAL, *argv] if self._terminal else argv

    def resize(self, size: Terminal) -> None:
        if sys.platform != "win32" and self._terminal:
            termios.tcsetwinsize(self._ours, (size.rows, size.columns))

    def feed(self, chunks: Iterable[bytes], *, relayed: bool) -> None:
        """On a thread, which owns this end of the input and closes it.

        `relayed` says that adb or ssh passes it on, which drop what is typed before they start.
        """

        def write() -> None:
            with suppress(OSError), open(self._ours, "wb") as pipe:
                while relayed and self._edits_lines() and not self._closing.wait(0.01):
                    pass
                for chunk in chunks:
                    pipe.write(chunk)
                    pipe.flush()
            for _ in chunks:  # The command has closed its input, and the rest must not pile up.
                pass

        threading.Thread(target=write, name="rigci-call", daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        if self._terminal:
            self._reader.join()
        self.stdin.close()

    def _edits_lines(self) -> bool:
        if sys.platform != "win32" and self._terminal:
            return bool(termios.tcgetattr(self._ours)[3] & termios.ICANON)
        return False

    def _read(self, output: Sink) -> None:
        """What the command has left in the background may write on for ever."""
        left = _MOST_LAST_READS
        with suppress(OSError), open(self._screen, "rb", buffering=0) as screen:
            while left:
                closing = self._closing.is_set()
                if system.readable([self._screen], 0.02) and (data := screen.read(CHUNK)):
                    output(data)
                    left -= closing
                elif closing:
                    return
