"""Commands on any kind of device, each with a deadline.

Only the exit marker that follows a command proves that it ran to its end.
"""

import hashlib
import math
import re
import secrets
import shlex
import socket
import tempfile
import time
from pathlib import Path

from rigci.workers.devices.device import Device, DeviceLostError, Wrapper, one_line
from rigci.workers.process import system
from rigci.workers.process.commands import Sink, Stop, deadline

_LINE_END = re.compile(rb"\r+\n")

_MOST_RETURNS = 8


class MarkedOutput:
    """Passes a command's output on with plain line ends, and takes its exit status out of it."""

    def __init__(self, output: Sink) -> None:
        self.status: int | None = None
        self.confirmed = False
        """Whether the condition given to `wrap` held once the command had ended."""
        self.seen = math.inf
        """When the marker arrived, by the monotonic clock."""
        self._output = output
        self._word = f"@{secrets.token_hex(8)}"
        # Neither form is in the command's own text, which `ps` on the device might print.
        self._opening = re.compile(rf"{self._word}:start\r*\n".encode())
        self._marker = f"{self._word}:exit=".encode()
        self._opened = False
        self._held = b""

    def wrap(self, line: str, condition: str = "false") -> str:
        """A line for `sh -c` that runs `line` between the two markers."""
        # The trap lets the marker be printed after a script's `kill 0`.
        return (
            f"exec 2>&1 </dev/null; trap : TERM INT; m={self._word}; "
            f'echo $m:start; ({line}); s=$?; {condition} && s=$s+; echo "$m:exit=$s;"'
        )

    def feed(self, data: bytes) -> None:
        if self.status is not None:
            return
        self._held += data
        if not self._opened:
            # What comes before the opening is the chatter of a login script.
            if not (opening := self._opening.search(self._held)):
                return
            self._opened, self._held = True, self._held[opening.end() :]
        text, marker, rest = self._held.partition(self._marker)
        if marker:
            self._held = marker + rest
            if found := re.match(rb"(\d+)(\+?);", rest):
                self.confirmed = bool(found[2])
                self.status, self.seen = int(found[1]), time.monotonic()
        else:
            start = text.rfind(self._marker[:1])
            cut = start if start >= 0 and self._marker.startswith(text[start:]) else len(text)
            cut = max(len(text[:cut].rstrip(b"\r")), cut - _MOST_RETURNS)
            text, self._held = text[:cut], text[cut:]
        if text:
            self._output(_LINE_END.sub(b"\n", text))

    def finish(self) -> None:
        """Pass on what was held back in case a marker or a line end followed."""
        if self._opened and self._held and not self._held.startswith(self._marker):
            self._output(self._held)
        self._held = b""


HOST = socket.gethostname()

_CHORES = Path(__file__).with_name("housekeeping.sh").read_bytes().replace(b"\r\n", b"\n")
"""Git for Windows may have checked it out with CR LF, which no device's shell can run."""

_CHORES_NAME = f"chores-{hashlib.sha256(_CHORES).hexdigest()[:12]}.sh"

_NOT_INSTALLED = 97

_LINGER = 0.3


class DeviceShell:
    """Lines run in the device's root folder, with the functions of housekeeping.sh."""

    def __init__(self, device: Device, timeout: float, wrapper: Wrapper | None = None) -> None:
        self._wrapper = wrapper
        self.device = device
        self.timeout = timeout
        self.holder = shlex.quote(f"{HOST}, as {device.identity}")
        """Marks its jobs. A phone on both USB and Wi-Fi has two serials, and so two host locks."""

    def run(self, line: str, output: Sink, stop: Stop, *, mark: str = "") -> int | None:
        """The exit status, or None if it was stopped. `kill_marked MARK` ends what it started."""
        marked = MarkedOutput(output)
        command = marked.wrap(self._with_chores(line))
        return self._run(_marked(command, mark) if mark else command, marked, stop)

    def run_and_check(
        self, line: str, condition: str, output: Sink, stop: Stop, *, mark: str
    ) -> tuple[int | None, bool]:
        """As `run`, and whether a silent shell condition held afterwards, in one round trip.

        It is for a job's own command: it has no chores, and its background can go on writing.
        """
        marked = MarkedOutput(output)
        command = marked.wrap(self._in_root(line), condition)
        if self.device.platform != "virtual":
            command = _relayed(command)
        return self._run(_marked(command, mark), marked, stop), marked.confirmed

    def follow(self, line: str, output: Sink, stop: Stop, mark: str) -> None:
        """Run a line that is not meant to end, and so needs no exit marker."""
        self.device.run(_marked(f"exec 2>&1; {self._with_chores(line)}", mark), output, stop)

    def ask(self, line: str, *, install: bool = False, stop: Stop | None = None) -> str:
        """The output of a chore that only a faulty device fails.

        With `install` the root folder is set up if need be; otherwise its absence is a fault.
        """
        output = bytearray()
        status = self.run(line, output.extend, stop or deadline(self.timeout))
        if status == _NOT_INSTALLED and install:
            self._install()
            return self.ask(line, stop=stop)
        if status == _NOT_INSTALLED:
            raise DeviceLostError("its folder was removed")
        self._expect_success(status, output)
        return output.decode(errors="surrogateescape")

    def _in_root(self, line: str) -> str:
        enter = f"cd -P {shlex.quote(self.device.root)} && [ -f {_CHORES_NAME} ]"
        return f"{enter} || exit {_NOT_INSTALLED}; {line}"

    def _with_chores(self, line: str) -> str:
        return self._in_root(f". ./{_CHORES_NAME}; {line}")

    def _install(self) -> None:
        root = shlex.quote(self.device.root)
        self._run_bare(f"mkdir -p {root} && cd {root} && mkdir -p jobs store altered")
        with tempfile.TemporaryDirectory(dir=system.private_temp()) as folder:
            (file := Path(folder, "chores")).write_bytes(_CHORES)
            self.device.push(file, "chores.part", deadline(self.timeout))
        self._run_bare(f"cd {root} && mv -f chores.part {_CHORES_NAME}")

    def _run_bare(self, line: str) -> None:
        output = bytearray()
        marked = MarkedOutput(output.extend)
        self._expect_success(self._run(marked.wrap(line), marked, deadline(self.timeout)), output)

    def _expect_success(self, status: int | None, output: bytearray) -> None:
        if status is None:
            raise DeviceLostError("it did not answer in time")
        if status:
            raise DeviceLostError(one_line(output) or f"a chore ended with status {status}")

    def _run(self, command: str, marked: MarkedOutput, stop: Stop) -> int | None:
        stopped = False
        # Hanging up on adbd ends nothing that a command has left, and saves a round trip.
        linger = 0 if self.device.platform == "android" else _LINGER

        def over() -> bool:
            nonlocal stopped
            if marked.status is None:
                stopped = stop()
            # A child left in the background may hold the connection open for ever.
            return stopped or time.monotonic() >= marked.seen + linger

        complaint = self.device.run(command, marked.feed, over, self._wrapper)
        marked.finish()
        if stopped:
            return None
        if marked.status is None:
            raise DeviceLostError(complaint or "the connection dropped in the middle of a command")
        return marked.status


def _relayed(line: str) -> str:
    """adbd and sshd close a command's output, and a server's next write would be its last."""
    reader = "trap '' HUP TERM INT; exec 2>/dev/null; cat || exec cat >/dev/null"
    return f"trap : TERM INT; ({line}) | ({reader})"


def _marked(line: str, mark: str) -> str:
    # Only the environment that a process started with shows in /proc.
    return f"export RIGCI_MARK={mark}; exec sh -c {shlex.quote(line)}"
