"""HTTP to a rigci server, with every failure turned into an error that says what to do."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests

from rigci import VERSION
from rigci.flows.errors import ConflictError, InputError, NotAllowedError, NotFoundError, RigciError

T = TypeVar("T")

CONNECT_SECONDS = 10
# Starting a run may first clone a large repository.
READ_SECONDS = 600
_ERRORS = {
    400: InputError,
    404: NotFoundError,
    409: ConflictError,
    413: InputError,
    422: InputError,
}
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class UnreachableError(RigciError):
    """The server did not answer, or said to come back later."""


class Transport:
    def __init__(self, url: str, token: str | None) -> None:
        self.url = url.strip().rstrip("/")
        self.reached = False
        self._token = (token or "").strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise NotAllowedError("the token holds characters that no token has; check RIGCI_TOKEN")
        self._session = requests.Session()
        self._session.trust_env = _host(self.url) not in _LOOPBACK
        self._session.headers["User-Agent"] = f"rigci/{VERSION}"
        # As `auth`, since requests lets a .netrc entry replace a plain header.
        self._session.auth = self._sign

    def close(self) -> None:
        self._session.close()

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, object] | None = None,
        body: object = None,
        timeout: float = READ_SECONDS,
    ) -> Iterator[requests.Response]:
        """A successful response, whose body is read as it is used."""
        query: dict[str, Any] = dict(params or {})
        try:
            with self._session.request(
                method,
                f"{self.url}/api/v1{path}",
                params=query,
                json=body,
                stream=True,
                timeout=(CONNECT_SECONDS, timeout),
                # A redirect would turn a POST into a GET that seems to succeed.
                allow_redirects=False,
            ) as response:
                if response.status_code >= 300:
                    raise self._refusal(response)
                self.reached = True
                yield response
        except requests.JSONDecodeError as error:
            raise RigciError(
                f"{self.url} does not answer as rigci does; check RIGCI_URL"
            ) from error
        except requests.RequestException as error:
            raise UnreachableError(
                f"cannot reach the server at {self.url}: {_cause(error)}; "
                "check RIGCI_URL, and that `rigci serve` is running"
            ) from error

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _refusal(self, response: requests.Response) -> RigciError:
        status, detail = response.status_code, _detail(response)
        said = detail or f"{status} {response.reason}"
        if response.is_redirect:
            moved = response.headers["Location"]
            return RigciError(f"{self.url} redirects to {moved}; set RIGCI_URL to the new address")
        if status == 401:
            remedy = "check RIGCI_TOKEN" if self._token else "set RIGCI_TOKEN"
            advice = said if remedy in said else f"{said}; {remedy}"
            return NotAllowedError(f"{self.url} refused: {advice}")
        if status == 403:
            return NotAllowedError(said)
        if status == 429 or status >= 500:
            return UnreachableError(f"the server at {self.url} could not answer: {said}")
        if detail is None:
            return RigciError(f"{self.url} does not answer as rigci does ({said}); check RIGCI_URL")
        return _ERRORS.get(status, RigciError)(detail)


def patiently(ask: Callable[[], T], seconds: float) -> T:
    """Repeat a request that is safe to repeat, through an outage of up to `seconds`."""
    deadline = None
    pause = 0.1
    while True:
        try:
            return ask()
        except UnreachableError:
            if deadline is None:
                deadline = time.monotonic() + seconds
            left = deadline - time.monotonic()
            if left <= 0:
                raise
            time.sleep(min(pause, left))
            pause = min(pause * 2, 2)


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


def _cause(error: BaseException) -> str:
    """The innermost reason, without the layers that requests and urllib3 wrap it in."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
