"""A local port that `adb connect` takes for the phone itself.

The user's own adb server then has the phone, so `adb forward` and debuggers work as with a cable.
Each stream that adb opens becomes a call. The protocol is that of adb's `protocol.txt`.
"""

import itertools
import queue
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from rigci.connection import Connection
from rigci.desk import Answer, call_of, calling
from rigci.flows.errors import InputError, RigciError
from rigci.flows.wire.calls import Frame

_HEADER = struct.Struct("<4sIIIII")
_VERSION = 0x01000001
"""The first that has no checksums."""
_PAYLOAD = 256 << 10
# These change the protocol, where the others only name what the phone's services can do.
_OF_THE_CABLE = {b"delayed_ack"}


class AdbPort:
    def __init__(self, address: str, control: Answer) -> None:
        self.address = address
        """For `adb connect`."""
        self._control = control

    def wait(self) -> None:
        """Until the reservation ends, which is raised."""
        for _ in self._control.frames():
            pass


@contextmanager
def serving(
    http: Connection, serial: str, port: int, complain: Callable[[str], None]
) -> Iterator[AdbPort]:
    with ExitStack() as held:
        try:
            listener = held.enter_context(socket.create_server(("127.0.0.1", port)))
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot listen on port {port}: {error}") from None
        held.callback(_hang_up, listener)
        control = held.enter_context(calling(http, serial, call_of("adb")))
        features = set(next(control.frames())[1].split(b",")) - _OF_THE_CABLE
        banner = b"device::ro.product.model=rigci;features=" + b",".join(sorted(features))

        def accept() -> None:
            while True:
                peer = held.enter_context(listener.accept()[0])
                held.callback(_hang_up, peer)
                _spawn(partial(_Cable(peer, http, serial, complain).serve, banner))

        _spawn(accept)
        yield AdbPort(f"127.0.0.1:{listener.getsockname()[1]}", control)


class _Stream:
    def __init__(self, ours: int, theirs: int) -> None:
        self.ids = ours, theirs
        self.inbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.room = threading.Semaphore()
        """adb takes one packet at a time."""
        self.closed = False

    def close(self) -> None:
        self.closed = True
        self.inbox.put(None)
        self.room.release()


class _Cable:
    """One connection of an adb server, which carries many streams."""

    def __init__(
        self, peer: socket.socket, http: Connection, serial: str, complain: Callable[[str], None]
    ) -> None:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._peer, self._http, self._serial, self._complain = peer, http, serial, complain
        self._sending = threading.Lock()
        self._streams: dict[int, _Stream] = {}

    def serve(self, banner: bytes) -> None:
        numbers = itertools.count(1)
        try:
            for kind, theirs, ours, data in self._packets():
                if kind == b"CNXN":
                    self._send(b"CNXN", _VERSION, _PAYLOAD, banner)
                elif kind == b"OPEN":
                    opened = _Stream(next(numbers), theirs)
                    self._streams[opened.ids[0]] = opened
                    _spawn(partial(self._carry, opened, data.rstrip(b"\0")))
                elif stream := self._streams.get(ours):
                    if kind == b"WRTE":
                        stream.inbox.put(data)
                    elif kind == b"OKAY":
                        stream.room.release()
                    else:
                        stream.close()
        finally:
            _hang_up(self._peer)
            for stream in list(self._streams.values()):
                stream.close()

    def _packets(self) -> Iterator[tuple[bytes, int, int, bytes]]:
        with self._peer.makefile("rb") as incoming:
            while len(header := incoming.read(_HEADER.size)) == _HEADER.size:
                kind, first, second, length, _, magic = _HEADER.unpack(header)
                if magic != _magic(kind) or length > _PAYLOAD:
                    return
                yield kind, first, second, incoming.read(length)

    def _carry(self, stream: _Stream, service: bytes) -> None:
        def upwards() -> None:
            while (data := stream.inbox.get()) is not None:
                answer.send(Frame.DATA, data)
                self._send(b"OKAY", *stream.ids)
            answer.send(Frame.EOF)

        ours = 0  # Which tells adb that the stream never opened.
        try:
            call = call_of("adb", service.decode(errors="replace") or "?")
            with calling(self._http, self._serial, call) as answer:
                ours = stream.ids[0]
                self._send(b"OKAY", *stream.ids)
                _spawn(upwards)
                for _, data in answer.frames():
                    if not stream.closed and stream.room.acquire() and not stream.closed:
                        self._send(b"WRTE", *stream.ids, data)
        except RigciError as error:
            self._complain(str(error))
        finally:
            del self._streams[stream.ids[0]]
            stream.close()
            self._send(b"CLSE", ours, stream.ids[1])

    def _send(self, kind: bytes, first: int, second: int, data: bytes = b"") -> None:
        with self._sending:
            self._peer.sendall(_HEADER.pack(kind, first, second, len(data), 0, _magic(kind)) + data)


def _magic(kind: bytes) -> int:
    return int.from_bytes(kind, "little") ^ 0xFFFFFFFF


def _hang_up(peer: socket.socket) -> None:
    with suppress(OSError):
        peer.shutdown(socket.SHUT_RDWR)


def _spawn(work: Callable[[], None]) -> None:
    def quietly() -> None:
        with suppress(OSError, ValueError):
            work()

    threading.Thread(target=quietly, name="rigci-adb-port", daemon=True).start()
