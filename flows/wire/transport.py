"""HTTP to a rigci server, as the client and the workers both speak it."""

import io
import os
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH, select_proxy

from rigci import VERSION
from rigci.flows.errors import InputError, NotAllowedError, RigciError

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_LONGEST_MESSAGE = 1000


class UnreachableError(RigciError):
    """The server did not answer, or cannot serve just now."""


class UnavailableError(UnreachableError):
    """The server, or a proxy before it, answered that it cannot serve."""

    def __init__(self, response: requests.Response) -> None:
        super().__init__(_message(response))
        self.response = response


class BrokenError(UnavailableError):
    """The server failed over this very request, which no outage explains."""


class RefusedError(RigciError):
    """The server answered that the request is wrong, so repeating it is no use."""

    def __init__(self, response: requests.Response) -> None:
        super().__init__(_message(response))
        self.status = response.status_code
        self.detail = _detail(response)
        """The whole explanation. None if the answer is not rigci's."""
        self.response = response

    def held(self, key: str) -> int | None:
        """How much the server has, where it refuses an upload that would leave a gap."""
        try:
            return int(self.response.json()[key]) if self.status == 409 else None
        except (ValueError, LookupError, TypeError):
            return None


class Transport:
    """One pool of connections. It reads no .netrc, which could replace the token, and follows
    no redirect, which would turn a POST into a GET that seems to succeed.
    """

    def __init__(self, url: str, token: str | None, *, connect_seconds: float) -> None:
        self.url = url.strip().rstrip("/")
        self._connect_seconds = connect_seconds
        self._headers = {"User-Agent": f"rigci/{VERSION}"}
        if token := (token or "").strip():
            if not is_token(token):
                raise NotAllowedError(
                    "the token holds characters that no token has; check RIGCI_TOKEN"
                )
            self._headers["Authorization"] = f"Bearer {token}"
        self.has_token = bool(token)
        direct = _host(self.url) in _LOOPBACK
        # A Session would merge these anew for each request, which takes longer than sending it.
        with requests.Session() as session:
            found = session.merge_environment_settings(self.url, {}, None, None, None)
        self._verify = found["verify"] or True
        self._proxies = {} if direct else dict(found["proxies"])
        self._adapter = HTTPAdapter(pool_maxsize=64)

    def send(
        self,
        method: str,
        path: str,
        data: bytes | Iterable[bytes] | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str],
        timeout: float,
        stream: bool,
    ) -> requests.Response:
        """One try. Raises UnreachableError or RefusedError for anything but success."""
        try:
            request = requests.PreparedRequest()
            request.prepare_method(method)
            request.prepare_url(f"{self.url}/api/v1{path}", params)
            request.prepare_headers({**self._headers, **headers})
            request.prepare_body(data, None)
            waits = (min(timeout, self._connect_seconds), timeout)
            response = self._adapter.send(request, True, waits, self._verify, None, self._proxies)
            if not stream:
                _ = response.content  # Reading it hands the connection back to the pool.
            if response.status_code == 500:
                raise BrokenError(response)
            if response.status_code > 500 or response.status_code in (408, 429):
                raise UnavailableError(response)
            if response.status_code >= 300:
                raise RefusedError(response)
        except requests.RequestException as error:
            raise UnreachableError(cause(error)) from error
        return response

    @contextmanager
    def socket(self, path: str) -> Iterator["ClientConnection"]:
        """A WebSocket. Raises as `send` does."""
        from websockets import InvalidStatus, WebSocketException
        from websockets.sync.client import connect

        secure = None
        if self.url.startswith("https"):
            trusted = DEFAULT_CA_BUNDLE_PATH if self._verify is True else str(self._verify)
            file, folder = (None, trusted) if os.path.isdir(trusted) else (trusted, None)
            secure = ssl.create_default_context(cafile=file, capath=folder)
        with ExitStack() as held:
            try:
                connecting = connect(
                    f"ws{self.url[4:]}/api/v1{path}",
                    ssl=secure,
                    proxy=select_proxy(self.url, self._proxies),
                    additional_headers=self._headers,
                    user_agent_header=None,
                    compression=None,
                    open_timeout=self._connect_seconds,
                    # A slow reader would hold up the answers. The server's pulses serve instead.
                    ping_interval=None,
                    close_timeout=1,
                )
                socket = held.enter_context(connecting)
            except InvalidStatus as error:
                answer = requests.Response()
                answer.status_code = error.response.status_code
                answer.reason = error.response.reason_phrase
                answer.raw = io.BytesIO(error.response.body)
                kind = UnavailableError if answer.status_code >= 429 else RefusedError
                raise kind(answer) from None
            except (OSError, WebSocketException) as error:
                raise UnreachableError(cause(error)) from error
            yield socket

    def close(self) -> None:
        self._adapter.close()


def is_token(text: str) -> bool:
    """Whether it could be one, and so can stand in a header."""
    return bool(text) and text.isascii() and text.isprintable()


def cause(error: BaseException) -> str:
    """The innermost reason for a network error, without the libraries' wrapping."""
    reason = error
    inner: BaseException | None = error
    while inner and not isinstance(inner, RigciError):
        reason = inner if isinstance(inner, OSError) else reason
        inner = inner.__cause__ or inner.__context__
    return (getattr(reason, "strerror", None) or str(reason) or type(reason).__name__).rstrip(".")


def _host(url: str) -> str:
    wrong = InputError(f"{url!r} is not a server's address; write it as https://ci.example.org")
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise wrong
        parts.hostname.encode("idna")
    except ValueError:
        raise wrong from None
    return parts.hostname


def _detail(response: requests.Response) -> str | None:
    try:
        return str(response.json()["detail"])
    except (ValueError, LookupError, TypeError):
        return None


def _message(response: requests.Response) -> str:
    moved = f" to {response.headers['Location']}" if response.is_redirect else ""
    said = _detail(response) or f"HTTP {response.status_code} {response.reason}{moved}"
    return said[:_LONGEST_MESSAGE]
