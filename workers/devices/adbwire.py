"""A phone's shell and files, asked of the adb server without starting a client each time.

A request to the server starts with its length, as four hexadecimal digits, and is answered with
`OKAY` or `FAIL`. Once a phone has taken a request for a service, the connection is that service's.
"""

import contextlib
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

from rigci.workers.devices.device import one_line
from rigci.workers.process.commands import Sink, Stop

LARGEST_FILE = 64 << 10
"""What fits in one packet. For more, the client's compression may pay."""

_POLL = 0.05
_SEND_SECONDS = 5
_PACKET = struct.Struct("<BI")
_OUTPUT, _ERRORS, _EXIT, _END_OF_INPUT = 1, 2, 3, 4
_SYNC = struct.Struct("<4sI")


def framed(message: bytes) -> bytes:
    return b"%04x%s" % (len(message), message)


class Wire:
    """For one command or file. Its methods return why that failed, or nothing if it did not."""

    def __init__(self, server: tuple[str, int], stop: Stop) -> None:
        self._socket = socket.create_connection(server, _SEND_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stop = stop
        self._unread = bytearray()

    @classmethod
    def to_phone(
        cls, server: tuple[str, int], serial: str, stop: Stop, *, recent: bool
    ) -> "Wire | None":
        """None if it takes the client: to start the server, for an old phone, or to say why not.

        With `recent`, the phone is known not to be an old one.
        """
        name = serial.encode(errors="surrogateescape")
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as failing:
            if not recent:
                with contextlib.closing(cls(server, stop)) as asked:
                    asked._request(b"host-serial:%s:features" % name)
                    recent = b"shell_v2" in asked._message().split(b",")
            if recent:
                wire = failing.enter_context(contextlib.closing(cls(server, stop)))
                wire._request(b"host:transport:" + name)
                failing.pop_all()
                return wire
        return None

    def close(self) -> None:
        self._socket.close()

    def run(self, line: bytes, output: Sink) -> str:
        errors = bytearray()
        for kind, data in self._packets(line):
            if kind == _OUTPUT:
                output(data)
            elif kind == _ERRORS:
                errors += data
            elif kind == _EXIT:
                return "" if data == b"\0" else one_line(errors) or f"adb: exit code {data[0]}"
        return one_line(errors)

    def push(self, local: Path, remote: str) -> str:
        status, data = local.stat(), local.read_bytes()
        target = f"{remote},{status.st_mode}".encode(errors="surrogateescape")
        request = _SYNC.pack(b"SEND", len(target)) + target + _SYNC.pack(b"DATA", len(data)) + data
        try:
            self._request(b"sync:")
            self._send(request + _SYNC.pack(b"DONE", int(status.st_mtime) % 2**32))
            answer, length = _SYNC.unpack(self._read(_SYNC.size))
            return "" if answer == b"OKAY" else f"cannot copy: {one_line(self._read(length))}"
        except (OSError, ValueError) as error:
            return str(error)

    def _packets(self, line: bytes) -> Iterator[tuple[int, bytes]]:
        try:
            self._request(b"shell,v2,raw:" + line)
            with contextlib.suppress(OSError):  # It may have ended already.
                self._send(_PACKET.pack(_END_OF_INPUT, 0))
            while True:
                kind, length = _PACKET.unpack(self._read(_PACKET.size))
                yield kind, self._read(length)
        except (OSError, ValueError) as error:
            yield _ERRORS, f" {error}".encode()

    def _request(self, request: bytes) -> None:
        self._send(framed(request))
        if self._read(4) != b"OKAY":
            raise ConnectionError(f"adb: {one_line(self._message())}")

    def _send(self, data: bytes) -> None:
        self._socket.settimeout(_SEND_SECONDS)
        self._socket.sendall(data)
        self._socket.settimeout(_POLL)

    def _message(self) -> bytes:
        return self._read(int(self._read(4), 16))

    def _read(self, count: int) -> bytes:
        while len(self._unread) < count:
            if self._stop():
                raise TimeoutError("it did not answer in time")
            with contextlib.suppress(TimeoutError):
                if not (more := self._socket.recv(1 << 18)):
                    raise ConnectionError("its connection dropped")
                self._unread += more
        data = bytes(self._unread[:count])
        del self._unread[:count]
        return data
