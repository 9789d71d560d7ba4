"""A person's line to a server, whose failures become errors that say what to do."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import requests

from rigci.flows import errors
from rigci.flows.wire.transport import (
    RefusedError,
    Transport,
    UnavailableError,
    UnreachableError,
    cause,
)
from rigci.home import logins

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

_CONNECT_SECONDS = 10
# Starting a run may first clone a large repository.
_READ_SECONDS = 600
_SEND_BYTES = 128 << 10
"""The most to write at once: each write must end within the time allowed for connecting."""
_ERRORS = {
    400: errors.InputError,
    403: errors.NotAllowedError,
    404: errors.NotFoundError,
    409: errors.ConflictError,
    413: errors.InputError,
    422: errors.InputError,
}


class Connection:
    def __init__(self, url: str, token: str | None = None) -> None:
        self._logged_in = False
        if token is None and not (token := os.environ.get("RIGCI_TOKEN", "").strip()):
            token = logins().get(url.strip().rstrip("/"))
            self._logged_in = bool(token)
        self._transport = Transport(url, token, connect_seconds=_CONNECT_SECONDS)
        self.url = self._transport.url
        self.reached = False

    def close(self) -> None:
        self._transport.close()

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, object] | None = None,
        body: object = None,
        attached: bytes | None = None,
        timeout: float = _READ_SECONDS,
    ) -> Iterator[requests.Response]:
        """A successful response, whose body is read as it is used. `attached` follows `body`."""
        text = b"" if body is None else json.dumps(body).encode()
        data = (text or None) if attached is None else _pieces(text, attached)
        headers = {"Content-Type": "application/json", "Accept-Encoding": "gzip"}
        with (
            self._explaining(),
            self._transport.send(
                method, path, data, params=params, headers=headers, timeout=timeout, stream=True
            ) as response,
        ):
            self.reached = True
            yield response

    @contextmanager
    def socket(self, path: str) -> Iterator["ClientConnection"]:
        with self._explaining(), ExitStack() as held:
            try:
                socket = held.enter_context(self._transport.socket(path))
            except RefusedError as refusal:
                if refusal.status in (404, 405) and "no device" not in (refusal.detail or ""):
                    raise errors.RigciError(
                        f"{self.url} opens no WebSocket; upgrade the server, and have its proxy "
                        "pass them on (see docs/how-to/deployment.md)"
                    ) from None
                raise
            yield socket

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except RefusedError as refusal:
            raise self._explain(refusal) from None
        except requests.JSONDecodeError as error:
            raise errors.RigciError(
                f"{self.url} does not answer as rigci does; check RIGCI_URL"
            ) from error
        except UnavailableError as error:
            raise UnreachableError(f"the server at {self.url} could not answer: {error}") from None
        except (UnreachableError, requests.RequestException) as error:
            raise UnreachableError(
                f"cannot reach the server at {self.url}: {cause(error)}; "
                "check RIGCI_URL, and that `rigci serve` is running"
            ) from error

    def _explain(self, refusal: RefusedError) -> errors.RigciError:
        if refusal.response.is_redirect:
            moved = refusal.response.headers["Location"]
            return errors.RigciError(
                f"{self.url} redirects to {moved}; set RIGCI_URL to the new address"
            )
        if refusal.status == 401 and self._logged_in:
            return errors.NotAllowedError(
                f"your sign-in at {self.url} has ended; run `rigci login {self.url}`"
            )
        if refusal.status == 401:
            remedy = "check RIGCI_TOKEN" if self._transport.has_token else "set RIGCI_TOKEN"
            advice = refusal if remedy in str(refusal) else f"{refusal}; {remedy}"
            return errors.NotAllowedError(f"{self.url} refused: {advice}")
        if refusal.detail is None and refusal.status != 403:
            return errors.RigciError(
                f"{self.url} does not answer as rigci does ({refusal}); check RIGCI_URL"
            )
        return _ERRORS.get(refusal.status, errors.RigciError)(refusal.detail or str(refusal))


def _pieces(head: bytes, rest: bytes) -> Iterator[bytes]:
    yield head + b"\n"
    for start in range(0, len(rest), _SEND_BYTES):
        yield rest[start : start + _SEND_BYTES]
