"""HTTP to the orchestrator: one pool of connections, and patience with an outage."""

import io
import json
import logging
import random
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from typing import BinaryIO, TypeVar
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from rigci import VERSION
from rigci.flows.errors import InputError, RigciError
from rigci.flows.wire.record import Record
from rigci.workers.process.commands import Stop

T = TypeVar("T")
Body = Record | dict[str, list[str]] | bytes | Iterable[bytes] | None

CHUNK_BYTES = 1 << 20
_SEND_BYTES = 128 << 10
"""The most to write at once: each write must end within the time allowed for connecting."""
SLOW_ANSWER = 600.0
"""Seconds that the server may take to pack a repository or to check a large file."""
_CONNECT_SECONDS = 5.0
_LONGEST_PAUSE = 2.0
_MOST_BREAKS = 15
"""A request that the server always fails over must not hold its slot for ever."""
_log = logging.getLogger(__name__)


class UnreachableError(RigciError):
    """The server did not answer, or cannot serve just now."""


class BrokenError(UnreachableError):
    """The server failed over this very request, which no outage explains."""

    def __init__(self, response: requests.Response) -> None:
        super().__init__(_detail(response))
        self.response = response


class StoppedError(Exception):
    """The work was given up, because the attempt is cancelled, lost or out of time."""


class StalledError(StoppedError):
    """The work was given up while it waited for a server that was out of reach."""


class RefusedError(RigciError):
    """The server answered that the request is wrong, so repeating it is no use."""

    def __init__(self, response: requests.Response) -> None:
        super().__init__(_detail(response))
        self.status = response.status_code
        self._response = response

    def held(self, key: str) -> int | None:
        """How much the server has, where it refuses an upload that would leave a gap."""
        try:
            return int(self._response.json()[key]) if self.status == 409 else None
        except (ValueError, LookupError, TypeError):
            return None


class FileBody:
    """The next bytes of a file, with a length, which lets requests stream them unchunked."""

    def __init__(self, file: BinaryIO, size: int, stop: Stop) -> None:
        self._file, self._size, self._stop = file, size, stop

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[bytes]:
        return self.chunks(_SEND_BYTES)

    def chunks(self, longest: int) -> Iterator[bytes]:
        left = self._size
        while left:
            if self._stop():
                raise StoppedError
            if not (chunk := self._file.read(min(left, longest))):
                raise InputError(f"{self._file.name} shrank while it was being kept")
            left -= len(chunk)
            yield chunk


class Uplink:
    def __init__(self, server: str, token: str) -> None:
        self.server = server
        self._adapter = HTTPAdapter(pool_maxsize=64)
        self._headers = {"Authorization": f"Bearer {token}", "X-Rigci-Version": VERSION}
        # A Session would merge these anew for each request, which takes longer than sending it.
        with requests.Session() as session:
            found = session.merge_environment_settings(server, {}, None, None, None)
        self._verify = found["verify"] or True
        direct = urlsplit(server).hostname in ("127.0.0.1", "localhost", "::1")
        self._proxies = {} if direct else dict(found["proxies"])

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
        try:
            request = requests.PreparedRequest()
            request.prepare_method(method)
            request.prepare_url(f"{self.server}/api/v1/worker{path}", None)
            request.prepare_headers({**self._headers, "Content-Type": kind, **(headers or {})})
            request.prepare_body(data, None)
            waits = (min(timeout, _CONNECT_SECONDS), timeout)
            response = self._adapter.send(request, True, waits, self._verify, None, self._proxies)
            if not stream:
                _ = response.content  # Reading it hands the connection back to the pool.
            if response.status_code == 500:
                raise BrokenError(response)
            if response.status_code > 500 or response.status_code in (408, 429):
                raise UnreachableError(_detail(response))
            if response.status_code >= 300:
                raise RefusedError(response)
        except requests.RequestException as error:
            raise UnreachableError(cause(error)) from error
        return response

    def close(self) -> None:
        self._adapter.close()


class Channel:
    """The routes of one attempt, under the nonce of its claim."""

    def __init__(self, uplink: Uplink, attempt: int) -> None:
        self.gone = threading.Event()
        """Set once nothing more may be written for the attempt."""
        self._uplink = uplink
        self._attempt = attempt
        self._nonce = secrets.token_hex(16)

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
        pause, told, broken, stalled = 0.05, False, 0, False
        while not (self.gone.is_set() or stop()):
            try:
                return action()
            except (UnreachableError, requests.RequestException) as error:
                if isinstance(error, BrokenError) and (broken := broken + 1) >= _MOST_BREAKS:
                    raise RefusedError(error.response) from error
                if pause == _LONGEST_PAUSE and not told:
                    message = f"attempt {self._attempt} waits for the server: {cause(error)}"
                    _log.warning("%s", message, extra={"attempt": self._attempt})
                    told = True
            stalled = True
            end = time.monotonic() + pause * random.uniform(0.5, 1)
            while time.monotonic() < end and not stop() and not self.gone.wait(0.05):
                pass
            pause = min(pause * 2, _LONGEST_PAUSE)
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


def cause(error: BaseException) -> str:
    """The innermost reason for a network error, without the libraries' wrapping."""
    reason = error
    inner: BaseException | None = error
    while inner and not isinstance(inner, RigciError):
        reason = inner if isinstance(inner, OSError) else reason
        inner = inner.__cause__ or inner.__context__
    return (getattr(reason, "strerror", None) or str(reason) or type(reason).__name__).rstrip(".")


def _detail(response: requests.Response) -> str:
    try:
        return str(response.json()["detail"])[:1000]
    except (ValueError, LookupError, TypeError):
        moved = f" to {response.headers['Location']}" if response.is_redirect else ""
        return f"HTTP {response.status_code} {response.reason}{moved}"
