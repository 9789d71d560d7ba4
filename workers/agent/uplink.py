"""A worker's requests to the server, and its patience with an outage."""

import io
import json
import logging
import random
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import BinaryIO, TypeVar

import requests

from rigci import VERSION
from rigci.flows.backoff import Backoff
from rigci.flows.errors import InputError
from rigci.flows.wire.calls import Line
from rigci.flows.wire.protocol import HEADER, PROTOCOL
from rigci.flows.wire.record import Record
from rigci.flows.wire.transport import BrokenError, RefusedError, Transport, UnreachableError, cause
from rigci.workers.process.commands import Stop

T = TypeVar("T")
Body = Record | dict[str, list[str]] | bytes | Iterable[bytes] | None

CHUNK_BYTES = 1 << 20
_SEND_BYTES = 128 << 10
"""What to write at once on a slow link: each write must end in the time allowed for connecting."""
_QUICK_LINK = 50 << 20
"""Bytes a second, from which whole chunks are written."""
SLOW_ANSWER = 600.0
"""Seconds that the server may take to pack a repository or to check a large file."""
_CONNECT_SECONDS = 5.0
_PAUSES = Backoff(first=0.05, longest=2)
_MOST_BREAKS = 15
"""A request that the server always fails over must not hold its slot for ever."""
_log = logging.getLogger(__name__)


class StoppedError(Exception):
    """The work was given up, because the attempt is cancelled, lost or out of time."""


class StalledError(StoppedError):
    """The work was given up while it waited for a server that was out of reach."""


class FileBody:
    """The next bytes of a file, with a length, which lets requests stream them unchunked."""

    def __init__(self, file: BinaryIO, size: int, stop: Stop) -> None:
        self._file, self._size, self._stop = file, size, stop

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[bytes]:
        return self.chunks(_SEND_BYTES)

    def chunks(self, least: int) -> Iterator[bytes]:
        """They grow once they are taken quickly, which saves both ends work."""
        # The second is for the socket's buffer, which takes the first ones at once on any link.
        left, began = self._size, time.monotonic() - 1
        while left:
            if self._stop():
                raise StoppedError
            rate = (self._size - left) / (time.monotonic() - began)
            longest = least if rate < _QUICK_LINK else CHUNK_BYTES
            if not (chunk := self._file.read(min(left, longest))):
                raise InputError(f"{self._file.name} shrank while it was being kept")
            left -= len(chunk)
            yield chunk


class Uplink:
    def __init__(self, server: str, token: str) -> None:
        self.server = server
        self._http = Transport(server, token, connect_seconds=_CONNECT_SECONDS)

    def send(
        self,
        method: str,
        path: str,
        body: Body = None,
        *,
        headers: Mapping[str, str] | None = None,
        timeout: float = 30,
        stream: bool = False,
    ) -> requests.Response:
        """One try. Raises UnreachableError or RefusedError for anything but success."""
        kind = "application/json" if isinstance(body, Record | dict) else "application/octet-stream"
        data: bytes | Iterable[bytes] | None
        if isinstance(body, Record):
            data = body.model_dump_json().encode()
        else:
            data = json.dumps(body).encode() if isinstance(body, dict) else body
        if isinstance(data, bytes) and len(data) > _SEND_BYTES:
            data = FileBody(io.BytesIO(data), len(data), lambda: False)
        headers = {"Content-Type": kind, **(headers or {})}
        headers |= {"X-Rigci-Version": VERSION, HEADER: str(PROTOCOL)}
        return self._http.send(
            method, f"/worker{path}", data, headers=headers, timeout=timeout, stream=stream
        )

    @contextmanager
    def line(self, path: str) -> Iterator[Line]:
        with self._http.socket(f"/worker{path}") as socket:
            yield Line(socket)

    def close(self) -> None:
        self._http.close()


class Channel:
    """The routes of one attempt, under the nonce of its claim."""

    def __init__(self, uplink: Uplink, attempt: int, nonce: str = "") -> None:
        self.gone = threading.Event()
        """Set once nothing more may be written for the attempt."""
        self._uplink = uplink
        self._attempt = attempt
        self._nonce = nonce or secrets.token_hex(16)

    def send(
        self,
        method: str,
        path: str,
        body: Body = None,
        *,
        headers: Mapping[str, str] | None = None,
        timeout: float = 30,
        stream: bool = False,
    ) -> requests.Response:
        if self.gone.is_set():
            raise StoppedError
        try:
            return self._uplink.send(
                method,
                f"/attempts/{self._attempt}{path}",
                body,
                headers={"X-Rigci-Nonce": self._nonce, **(headers or {})},
                timeout=timeout,
                stream=stream,
            )
        except RefusedError as refusal:
            if refusal.status != 410:
                raise
            self.gone.set()
            raise StoppedError from refusal

    def patiently(self, action: Callable[[], T], stop: Stop = lambda: False) -> T:
        """Repeat `action` for as long as the server is unreachable and the work is wanted."""
        pauses, told, broken, stalled = iter(_PAUSES), False, 0, False
        while not (self.gone.is_set() or stop()):
            pause = next(pauses)
            try:
                return action()
            except StoppedError:
                if not stalled:
                    raise
                break
            except (UnreachableError, requests.RequestException) as error:
                if isinstance(error, BrokenError) and (broken := broken + 1) >= _MOST_BREAKS:
                    raise RefusedError(error.response) from error
                if pause == _PAUSES.longest and not told:
                    message = f"attempt {self._attempt} waits for the server: {cause(error)}"
                    _log.warning("%s", message, extra={"attempt": self._attempt})
                    told = True
            stalled = True
            end = time.monotonic() + pause * random.uniform(0.5, 1)
            while time.monotonic() < end and not stop() and not self.gone.wait(0.05):
                pass
        raise StalledError if stalled else StoppedError

    def transfer(self, action: Callable[[], T], stop: Stop) -> T:
        """As `patiently`, but `stop` also ends the wait for an answer, which may take minutes.

        The request is then left behind on its thread, so `action` must open no file itself.
        """

        def once() -> T:
            result: Future[T] = Future()

            def work() -> None:
                try:
                    result.set_result(action())
                except Exception as error:
                    result.set_exception(error)

            threading.Thread(target=work, name="rigci-transfer", daemon=True).start()
            while not wait([result], timeout=0.05).done:
                if self.gone.is_set() or stop():
                    raise StoppedError
            return result.result()

        return self.patiently(once, stop)
