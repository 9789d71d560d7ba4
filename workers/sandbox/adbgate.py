"""The adb server as a fork's job finds it: it has the leased phone, and takes no other orders.

A client sends requests that each start with their length, as four hexadecimal digits. Those that
start with `host` are for the server. One of them chooses a phone, and the first that is not for
the server opens a service on that phone, to which the rest of the connection belongs.
"""

import contextlib
import re
import socket
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rigci.flows.errors import InputError, RigciError
from rigci.workers.devices.adbwire import framed

_QUESTION = re.compile(
    rb"host(?:-usb|-local|-transport-id:\d+|-serial:(?P<serial>.+))?:"
    rb"(?P<what>features|get-state|get-serialno|get-devpath|wait-for-[a-z-]+)"
)
_CHOICE = re.compile(
    rb"host:(?:(?P<new>tport):(?:any|usb|local|serial:(?P<serial>.+))"
    rb"|transport(?:-any|-usb|-local|-id:\d+|:(?P<named>.+)))"
)
# Not `reverse`, by which the phone would connect to the host's loopback for the job.
_SERVICE = re.compile(
    rb"(shell|exec|sync|abb|abb_exec|root|unroot|remount|reboot|tcp|local\w+)[:,]"
)
_FOR_PEOPLE = re.compile(_SERVICE.pattern + rb"|jdwp|track-jdwp|track-app")
_LASTING = re.compile(rb"root|unroot|remount")
"""These would outlast a reservation."""
_MOST_CLIENTS = 64
_ANSWER_SECONDS = 30


class Phone(NamedTuple):
    server: tuple[str, int]
    serial: str


class AdbGate:
    def __init__(self, listener: socket.socket, phone: Phone) -> None:
        self._listener = listener
        self._server, self._serial = phone.server, phone.serial.encode()
        self._room = threading.Semaphore(_MOST_CLIENTS)
        _spawn(self._accept)

    def close(self) -> None:
        """Its clients end with the sandbox."""
        _hang_up(self._listener)

    def _accept(self) -> None:
        with self._listener:
            while self._room.acquire():
                client = self._listener.accept()[0]
                _spawn(partial(self._serve, client))

    def _serve(self, client: socket.socket) -> None:
        try:
            with client, socket.create_connection(self._server) as server:
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._converse(client, server)
        finally:
            self._room.release()

    def _converse(self, client: socket.socket, server: socket.socket) -> None:
        request = _message(client)
        chosen = _CHOICE.fullmatch(request)
        if chosen and self._is_leased(chosen["serial"] or chosen["named"]):
            kind = b"host:tport:serial:" if chosen["new"] else b"host:transport:"
            server.sendall(framed(kind + self._serial))
            client.sendall(answer := _read(server, 4))
            if answer != b"OKAY":
                return client.sendall(framed(_message(server)))
            client.sendall(_read(server, 8 if chosen["new"] else 0))
            if _SERVICE.match(request := _message(client)):
                server.sendall(framed(request))
                # Until the phone has taken it, the server would read more as further requests.
                client.sendall(answer := _read(server, 4))
                return _relay(client, server, upward=answer == b"OKAY")
        if (asked := _QUESTION.fullmatch(request)) and self._is_leased(asked["serial"]):
            request = b"host-serial:%s:%s" % (self._serial, asked["what"])
        elif request in (b"host:devices", b"host:devices-l"):
            server.sendall(framed(request))
            answer, lines = _read(server, 4), _message(server).splitlines(keepends=True)
            ours = (line for line in lines if re.match(re.escape(self._serial) + rb"\s", line))
            return client.sendall(answer + framed(b"".join(ours)))
        elif request not in (b"host:version", b"host:host-features"):
            why = b"a fork's job may use only its own device, %s, and not `%s`"
            return client.sendall(b"FAIL" + framed(why % (self._serial, request[:200])))
        server.sendall(framed(request))
        return _relay(client, server, upward=False)

    def _is_leased(self, serial: bytes | None) -> bool:
        return serial in (None, self._serial)


def open_service(server: tuple[str, int], serial: bytes, service: bytes) -> socket.socket:
    """A stream to one of the phone's own services, for the person who has reserved it."""
    name = re.split(rb"[:,]", service[:40])[0].decode(errors="replace")
    if len(service) > 0xFFFF or _LASTING.match(service) or not _FOR_PEOPLE.match(service):
        raise InputError(f"adb's `{name}` is not passed on to a reserved phone")
    with contextlib.ExitStack() as failing:
        stream = failing.enter_context(socket.create_connection(server, _ANSWER_SECONDS))
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for request in (b"host:transport:" + serial, service):
            stream.sendall(framed(request))
            if _read(stream, 4) != b"OKAY":
                raise RigciError(f"adb's `{name}`: {_message(stream).decode(errors='replace')}")
        stream.settimeout(None)
        failing.pop_all()
    return stream


def _relay(client: socket.socket, server: socket.socket, *, upward: bool) -> None:
    def listen() -> None:
        try:
            while data := client.recv(1 << 18):
                if upward:
                    server.sendall(data)
        finally:
            _hang_up(server)

    listener = _spawn(listen)
    try:
        while data := server.recv(1 << 18):
            client.sendall(data)
    finally:
        _hang_up(client)
        listener.join()


def _read(peer: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := peer.recv(count - len(data))):
            raise ConnectionError("adb has hung up")
        data += more
    return data


def _message(peer: socket.socket) -> bytes:
    return _read(peer, int(_read(peer, 4), 16))


def _hang_up(peer: socket.socket) -> None:
    with contextlib.suppress(OSError):
        peer.shutdown(socket.SHUT_RDWR)


def _spawn(work: Callable[[], None]) -> threading.Thread:
    def quietly() -> None:
        with contextlib.suppress(OSError, ValueError):
            work()

    thread = threading.Thread(target=quietly, name="rigci-adb-gate", daemon=True)
    thread.start()
    return thread
