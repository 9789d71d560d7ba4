"""What is refused before any route sees it: too many requests, too large, or not text."""

import math
import re
from collections import Counter
from contextlib import suppress
from time import monotonic

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rigci.flows.errors import RigciError
from rigci.flows.wire.tries import LARGEST_TRY
from rigci.orchestrator.api.access import PREFIX, SignInError, identify, require_somewhere
from rigci.orchestrator.api.errors import response_for
from rigci.orchestrator.config.server import LimitsConfig
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Caller, Role

BURST_SECONDS = 10

WEBHOOK_BYTES = 25 * 2**20
"""GitHub sends no more than this."""

_MOST_CALLERS = 50_000


class Throttle:
    """A caller may spend `BURST_SECONDS` of requests at once, and then `per_second`."""

    def __init__(self, per_second: int) -> None:
        self.per_second = per_second
        self._paid_until: dict[str, float] = {}

    def spend(self, caller: str, now: float) -> float:
        """0 if the request may go ahead; otherwise the seconds until one may."""
        until = max(now, self._paid_until.get(caller, now)) + 1 / self.per_second
        if (wait := until - now - BURST_SECONDS) > 0:
            return wait
        if len(self._paid_until) >= _MOST_CALLERS:
            self._paid_until.clear()
        self._paid_until[caller] = until
        return 0


_WORKERS = f"{PREFIX}/worker/"

_WORKER_BODY = 16 << 20

_OUTCOME_BODY = 64 << 20

_BLOB = re.compile(rf"{_WORKERS}attempts/\d+/blobs/\w+")

_SKIPPABLE = 64 << 10
"""An unread body up to this size is skipped, which is cheaper than a new connection."""

_TRUST_SECONDS = 5
"""Routes look a token up every time; the gate only needs to know whose it probably is."""

_WORKER_GRACE = 300
"""More, after a worker's request was served. Or late heartbeats would cost more, and stay late."""


def body_limit(limits: LimitsConfig, method: str, path: str) -> int:
    if path == f"{PREFIX}/tries":
        return LARGEST_TRY
    if not path.startswith(_WORKERS):
        return WEBHOOK_BYTES if path.startswith("/hooks/") else limits.request
    if method == "PUT" and _BLOB.fullmatch(path):
        return limits.artifacts
    return _OUTCOME_BODY if path.endswith("/finish") else _WORKER_BODY


class Gate:
    def __init__(
        self, app: ASGIApp, *, farm: Farm, open_to_owner: bool, responses: Counter[int]
    ) -> None:
        self._app = app
        self._farm = farm
        self._open = open_to_owner
        self._responses = responses
        self._tokens = Throttle(farm.config.limits.token_rate)
        self._addresses = Throttle(farm.config.limits.anonymous_rate)
        self._known: dict[str, tuple[Caller, float]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        limit = body_limit(self._farm.config.limits, scope.get("method", "GET"), scope["path"])
        exchange = _Exchange(headers, limit, receive, send, self._responses)
        scheme, _, token = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        try:
            caller = await self._admit(token, scope["client"][0] if scope.get("client") else "")
            if exchange.unread and scope["type"] == "http":
                await self._check_sender(scope["path"], token, caller)
            exchange.check(exchange.announced)
        except (RigciError, HTTPException) as error:
            await response_for(error)(scope, receive, exchange.send)
        else:
            await self._app(scope, exchange.receive, exchange.send)
            if caller and exchange.status < 300 and scope["path"].startswith(_WORKERS):
                self._known[token] = (caller, monotonic() + _WORKER_GRACE)
            elif caller and exchange.status == 401:
                self._known[token] = (caller, -math.inf)

    async def _admit(self, token: str, address: str) -> Caller | None:
        """Count the request. A token counts against its address until it has proved valid."""
        now = monotonic()
        caller, checked = self._known.get(token, (None, -math.inf))
        throttle = self._tokens if caller else self._addresses
        if wait := throttle.spend(token if caller else address, now):
            key = "token-rate" if caller else "anonymous-rate"
            message = f"over {throttle.per_second} requests a second (`limits.{key}`); slow down"
            raise HTTPException(429, message, {"Retry-After": str(math.ceil(wait))})
        if token and now - checked > _TRUST_SECONDS:
            with suppress(SignInError):
                caller = await run_in_threadpool(identify, self._farm, token)
                self._known[token] = (caller, now)
                return caller
            self._known.pop(token, None)
            return None
        return caller

    async def _check_sender(self, path: str, token: str, caller: Caller | None) -> None:
        """FastAPI reads and parses a body before it asks who sent it."""
        if path.startswith(_WORKERS):
            role = Role.WORKER
        elif path.startswith(f"{PREFIX}/") and not self._open:
            role = Role.USER
        else:
            return
        if token and (caller is None or caller.reach(role) == []):
            # It may have been revoked or have expired, and must then be told that.
            caller = await run_in_threadpool(identify, self._farm, token)
        require_somewhere(caller, role)


class _Exchange:
    """One request's body and response."""

    def __init__(
        self,
        headers: dict[bytes, bytes],
        limit: int,
        receive: Receive,
        send: Send,
        responses: Counter[int],
    ) -> None:
        # The HTTP parser has refused a length that is no number.
        self.announced = int(headers.get(b"content-length", 0))
        self.unread = math.inf if b"transfer-encoding" in headers else self.announced
        self.status = 500
        self._received = 0
        self._limit = limit
        self._receive = receive
        self._send = send
        self._responses = responses

    def check(self, size: int) -> None:
        if size > self._limit:
            raise HTTPException(413, f"the body of this request may have {self._limit} bytes")

    async def receive(self) -> Message:
        message = await self._receive()
        size = len(message.get("body", b""))
        self._received += size
        self.unread = self.unread - size if message.get("more_body") else 0
        self.check(self._received)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._responses[message["status"]] += 1
            self.status = message["status"]
            if self.unread > _SKIPPABLE:
                # To keep the connection, uvicorn would read all the rest.
                message["headers"] = [*message["headers"], (b"connection", b"close")]
        await self._send(message)
