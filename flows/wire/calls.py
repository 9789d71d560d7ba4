"""A call: one use of a reserved device, as a stream of frames between a person and a worker.

Each has a WebSocket to a server. The person's first message is a `Call`, and the worker's an
`Order`. Every other starts with its `Frame`, or is empty and only shows that the line is alive.
The worker answers `READY`, and has the last word with `END`, upon which the person hangs up.
"""

from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from rigci.flows.errors import RigciError
from rigci.flows.wire.record import Record

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

CALL_TASK = "rigci.call"
"""Its arguments are a device's serial and a call's id."""

CHUNK = 64 << 10
LARGEST_MESSAGE = 1 << 20
PULSE_SECONDS, SILENCE_SECONDS = 5, 45


class Frame(IntEnum):
    READY = 0
    DATA = 1
    ERRORS = 2
    EOF = 3
    SIZE = 4
    END = 5

    def holding(self, content: bytes | Record = b"") -> bytes:
        data = content.model_dump_json().encode() if isinstance(content, Record) else content
        return bytes([self]) + data


class Terminal(Record):
    name: str = Field(pattern=r"^[\w.+-]{1,60}$")
    rows: int = Field(ge=0, lt=2**16)
    columns: int = Field(ge=0, lt=2**16)


class Call(Record):
    kind: Literal["shell", "push", "pull", "console", "power", "adb"]
    subject: str = Field(default="", max_length=100_000, pattern=r"^[^\x00]*$")
    """The command line, the path on the device, the power's state, or adb's service."""
    terminal: Terminal | None = None
    name: str = Field(default="", max_length=255, pattern=r"^[^\x00/]*$")
    """Of what is pushed: a file, which has a `size` and a `mode`, or else a folder as a tar."""
    size: int | None = Field(default=None, ge=0)
    mode: int = Field(default=0o644, ge=0, le=0o777)


class Order(Record):
    call: Call
    tickets: tuple[str, ...]
    """The reservation's own, and then that of a held job."""


class Ending(Record):
    status: int = 0
    """The command's."""
    error: str = ""
    mistake: bool = False
    """The error is the caller's to mend."""


class HungUpError(RigciError):
    def __init__(self) -> None:
        super().__init__("the connection to the server broke")


class Line:
    """One end of a call. Several threads may send, and one receives."""

    def __init__(self, socket: "ClientConnection") -> None:
        self._socket = socket

    def say(self, message: bytes) -> None:
        from websockets import ConnectionClosed

        with suppress(ConnectionClosed):  # Whoever receives learns why.
            self._socket.send(message)

    def send(self, frame: Frame, content: bytes | Record = b"") -> None:
        self.say(frame.holding(content))

    def hear(self) -> bytes:
        from websockets import ConnectionClosed

        try:
            while not (message := self._socket.recv(SILENCE_SECONDS, decode=False)):
                pass
        except (ConnectionClosed, TimeoutError):
            raise HungUpError from None
        return message

    def frames(self) -> Iterator[tuple[int, bytes]]:
        while True:
            message = self.hear()
            yield message[0], message[1:]

    def abort(self) -> None:
        """Also ends a `send` that waits."""
        with suppress(OSError):
            self._socket.socket.shutdown(2)
