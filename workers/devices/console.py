"""A device's serial console, and the record of what it has printed."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import regex
import serial

from rigci.workers.devices.device import DeviceLostError
from rigci.workers.process.commands import Sink, Stop, deadline

POLL = 0.02
_READ_BYTES = 1 << 16


class Console:
    """The port is open while anyone listens. It may vanish, as at power-off, and come back."""

    def __init__(self, address: str, baud: int, timeout: float) -> None:
        self.trouble = "it is not open"
        """Empty while the port is open."""
        self.drops = 0
        """How often the open port has gone away."""
        self._address, self._baud, self._timeout = address, baud, timeout
        self._port: serial.Serial | None = None
        self._sinks: tuple[Sink, ...] = ()
        self._changing = threading.Lock()
        self._reader = threading.Thread()

    @contextmanager
    def listening(self, sink: Sink) -> Iterator[None]:
        """The sink gets the bytes as they come, on another thread, and must not raise."""
        with self._changing:
            first, self._sinks = not self._sinks, (*self._sinks, sink)
            if first:
                self._reader = threading.Thread(target=self._read, name="console", daemon=True)
                self._reader.start()
        try:
            yield
        finally:
            with self._changing:
                at = self._sinks.index(sink)
                self._sinks = self._sinks[:at] + self._sinks[at + 1 :]
                if not self._sinks:
                    self._reader.join()

    def await_open(self, stop: Stop) -> None:
        """Only while listening. Raises DeviceLostError."""
        late = deadline(self._timeout)
        while trouble := self.trouble:
            if late() or stop():
                raise DeviceLostError(f"its console does not open: {trouble}")
            time.sleep(POLL)

    def write(self, data: bytes, stop: Stop = bool) -> None:
        """Only while listening. Raises DeviceLostError."""
        self.await_open(stop)
        try:
            if not (port := self._port):
                raise serial.SerialException("it has closed")
            port.write(data)
        except OSError as error:
            raise DeviceLostError(f"its console takes no input: {error}") from None

    def _read(self) -> None:
        while self._sinks:
            try:
                port = self._open()
            except Exception as error:  # pyserial passes on whatever the system raises.
                self.trouble = str(error)
                time.sleep(POLL)
                continue
            self._port, self.trouble = port, ""
            try:
                self._copy(port)
                self.trouble = "it is not open"
            except OSError as error:
                self.trouble = str(error) or "it has closed"
                self.drops += 1
            self._port = None
            with suppress(OSError):
                port.close()

    def _open(self) -> serial.Serial:
        port = serial.serial_for_url(self._address, self._baud, timeout=0, do_not_open=True)
        port.exclusive = True
        if not self._address.startswith("rfc2217:"):  # Which refuses one.
            port.write_timeout = self._timeout
        # Opening would throw away the first lines of a board that has just been switched on.
        port.reset_input_buffer = lambda: None  # type: ignore[method-assign]
        port.open()
        return port

    def _copy(self, port: serial.Serial) -> None:
        while sinks := self._sinks:
            if not (data := port.read(_READ_BYTES)):
                time.sleep(POLL)
            for sink in sinks if data else ():
                sink(data)


KEPT_BYTES = 16 << 20
SETTLED = 0.1
"""After so many silent seconds, an unfinished line is taken for a prompt."""

_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]{0,32}[ -/]{0,4}[@-~]|[78=>Mc])|[\0\a\b]+")
_UNFINISHED = re.compile(rb"(?:\r{1,8}|\x1b(?:\[[0-?]{0,32}[ -/]{0,4})?)\Z")
_LINE_END = re.compile(rb"\r+\n?")
# As Linux, U-Boot, ESP-IDF and Zephyr say it.
FATAL = re.compile(rb'Kernel panic - |"Synchronous Abort" handler|Guru Meditation Error')
_CRASH = re.compile(
    FATAL.pattern + rb"|Unable to handle kernel |kernel BUG at |BUG: (?:kernel NULL|unable to)"
    rb"|Internal error: Oops|ZEPHYR FATAL ERROR"
)
_PROMPT = re.compile(rb"[>$#%] ?\Z")
_KERNEL_MESSAGE = rb"\[ *\d+\.\d+\].*"
# A line editor breaks a long line at the width that it assumes.
_BREAKS = rb"(?: ?\n|%b\n)*" % _KERNEL_MESSAGE
_ECHOED_BYTE = re.compile(rb"(%b)|." % _KERNEL_MESSAGE)


@dataclass(eq=False)
class Typed:
    """A line that is typed ahead is echoed twice: at once, and when a prompt takes it."""

    echo: regex.Pattern[bytes]
    one_word: bool
    start: int
    """Of its answer: where it was typed, or where a prompt took it."""
    searched: int
    echoed: bool = False


class Transcript:
    """What a console printed, without colours and returns. Offsets count from its first byte."""

    def __init__(self) -> None:
        self.first = 0
        """What came before this offset has been dropped."""
        self.size = 0
        self.heard = time.monotonic()
        self.boot = 0
        """Where the present boot began."""
        self.cursor = 0
        """How far steps have read."""
        self.shown = 0
        """How much is in the job's log."""
        self.vetted = 0
        """A crash before this offset fails no further step."""
        self.crash_is_meant = False
        """A step has waited for one, and nothing has been typed since."""
        self._typed: list[Typed] = []
        self._latest: Typed | None = None
        self._echoes: list[tuple[int, int]] = []
        self._text = bytearray()
        self._held = b""
        self._lock = threading.Lock()

    def add(self, data: bytes) -> None:
        data = self._held + data
        unfinished = _UNFINISHED.search(data, max(len(data) - 40, 0))
        self._held = unfinished[0] if unfinished else b""
        plain = _LINE_END.sub(b"\n", _ESCAPE.sub(b"", data.removesuffix(self._held)))
        with self._lock:
            self._text += plain
            self.size += len(plain)
            self.heard = time.monotonic()
            if len(self._text) > 2 * KEPT_BYTES:
                del self._text[:-KEPT_BYTES]
                self.first = self.size - KEPT_BYTES

    def between(self, start: int, end: int | None = None) -> bytes:
        with self._lock:
            last = None if end is None else max(end - self.first, 0)
            return bytes(self._text[max(start - self.first, 0) : last])

    def begin_boot(self, at: int | None = None) -> None:
        """Nothing that an earlier boot printed may answer a step."""
        self.boot = self.cursor = self.shown = self.vetted = self.size if at is None else at
        self.crash_is_meant, self._typed = False, []

    def begin_answer(self, typed: bytes) -> Typed | None:
        """Nor may what came before this was typed, or its echo. Returns its first line."""
        self.cursor, self.crash_is_meant, self.heard = self.size, False, time.monotonic()
        lines = []
        for line in filter(None, map(bytes.strip, typed.split(b"\n"))):
            letters = _BREAKS.join(regex.escape(bytes([byte])) for byte in line)
            echo = regex.compile(rb"%b *(?:%b)?\n" % (letters, _KERNEL_MESSAGE))
            lines.append(Typed(echo, b" " not in line, self.cursor, self.cursor))
        self._typed += lines
        self._latest = lines[0] if lines else None
        return self._latest

    @property
    def may_be_behind(self) -> bool:
        """No prompt is known to have taken the latest command, so an earlier one may still run."""
        return self._latest in self._typed

    def past_echo(self) -> int:
        """Note the echoes that have come, and return the end of what cannot be a part of one."""
        end = certain = self.size
        for typed in self._typed.copy():
            start, typed.searched = max(typed.searched, self.first), end
            for found in typed.echo.finditer(self.between(start, end), partial=True):
                at = start + found.start()
                before = self.between(at - 2, at)
                prompted = _PROMPT.search(before)
                # On a device that echoes nothing, one word may well end an answer.
                alone = at == typed.start or before.endswith(b"\n") or not typed.one_word
                if not (prompted or (alone and not typed.echoed)):
                    continue
                if found.partial:
                    typed.searched, certain = at, min(certain, at)
                    break
                self._echoes.append((at, start + found.end()))
                typed.echoed = True
                if prompted:
                    self._typed.remove(typed)
                    typed.start = at
                    self.cursor = max(self.cursor, at if typed is self._latest else 0)
                    break
        return end if self.is_quiet(10 * SETTLED) else certain

    def answers(self, start: int, end: int) -> bytes:
        """As `between`, with NULs for the echoes, or `echo done` would be its own answer."""
        start = max(start, self.first)
        text = bytearray(self.between(start, end))
        for first, last in self._echoes:
            echo = slice(max(first - start, 0), max(last - start, 0))
            text[echo] = _ECHOED_BYTE.sub(lambda found: found[1] or b"\0", text[echo])
        return bytes(text)

    def line_at(self, offset: int) -> str:
        line = self.between(offset - _READ_BYTES, offset).rpartition(b"\n")[2]
        line += self.between(offset, offset + _READ_BYTES).partition(b"\n")[0]
        return line.decode(errors="replace").strip()

    def unshown(self) -> bytes:
        """A line that is still arriving is kept back, since half a secret would not be masked."""
        self.shown = max(self.shown, self.first)
        settled, text = self.is_quiet(SETTLED), self.between(self.shown)
        text = text if settled else text[: text.rfind(b"\n") + 1]
        self.shown += len(text)
        return text

    def crashes(self, start: int, end: int, kind: re.Pattern[bytes] = _CRASH) -> list[int]:
        """Where this boot has told of one."""
        start = max(start, self.boot, self.first)
        return [start + found.start() for found in kind.finditer(self.answers(start, end))]

    def ends_in_panic(self, start: int) -> bool:
        """Linux has given up since `start`, so waiting any longer is pointless."""
        last = self.between(max(start, self.size - _READ_BYTES))
        return self.is_quiet(1) and b"Kernel panic - " in last

    def is_quiet(self, seconds: float) -> bool:
        return time.monotonic() - self.heard >= seconds
