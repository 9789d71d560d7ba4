"""What the workers' routes share: who calls, and how a request is read and answered.

They do without FastAPI, whose work would be much of a job's cost and of a local run's start.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from pydantic import Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rigci.flows.errors import NotAllowedError, NotFoundError
from rigci.flows.wire.protocol import HEADER, refusal
from rigci.flows.wire.record import Record
from rigci.orchestrator.api.access import PREFIX, identify, require_here, require_somewhere
from rigci.orchestrator.api.errors import malformed
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab import attempts, leases
from rigci.orchestrator.lab.attempts import LeaseLostError
from rigci.orchestrator.model.records import Attempt, Caller, Role
from rigci.orchestrator.store import lab
from rigci.orchestrator.store.database import Db

ATTEMPT = f"{PREFIX}/worker/attempts/{{attempt_id}}"
Offset = Annotated[int, Field(ge=0, lt=2**53)]


class Address(Record):
    """What a route's path and query hold."""

    attempt_id: Annotated[int, Field(ge=1, lt=2**53)]


@dataclass(frozen=True)
class Visitor:
    farm: Farm
    name: str
    nonce: str
    repos: tuple[str, ...]

    def holds(self, db: Db, attempt_id: int) -> Attempt:
        return attempts.leased(db, attempt_id, self.name, self.nonce)

    def check(self, attempt_id: int) -> None:
        with self.farm.read() as db:
            self.holds(db, attempt_id)


def token_of(request: Request) -> str:
    return request.headers.get("authorization", "").removeprefix("Bearer ")


def release_of(request: Request) -> tuple[int, str]:
    """The worker's protocol and version."""
    said = request.headers.get(HEADER, "1")
    protocol = int(said) if re.fullmatch(r"[0-9]{1,9}", said) else 0
    return protocol, request.headers.get("x-rigci-version", "unknown")[:40]


def visitor(request: Request) -> Visitor:
    token = token_of(request)
    return admit(request, identify(request.app.state.farm, token) if token else None)


def admit(request: Request, caller: Caller | None) -> Visitor:
    farm: Farm = request.app.state.farm
    worker = require_somewhere(caller, Role.WORKER)
    protocol, version = release_of(request)
    if why := refusal(protocol, version):
        if request.url.path.endswith("/heartbeat"):
            with farm.write() as db:
                leases.note_refusal(farm, db, worker.name, protocol, version)
                lab.limit_worker(db, farm.scope, worker.name, tuple(worker.repos))
        raise HTTPException(426, why)
    if attempt_id := request.path_params.get("attempt_id"):
        try:
            require_here(request, worker, Role.WORKER)
        except (NotAllowedError, NotFoundError):
            # It was offered to this name under an earlier token. A 403 would stop the worker.
            raise LeaseLostError(attempt_id) from None
    nonce = request.headers.get("x-rigci-nonce", "")
    return Visitor(farm, worker.name, nonce, tuple(worker.repos))


R = TypeVar("R", bound=Record)
A = TypeVar("A", bound=Address)


def read_body(kind: type[R], body: bytes) -> R:
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        raise malformed(error.errors(include_input=False)) from None


def read_address(kind: type[A], request: Request) -> A:
    try:
        return kind.model_validate({**request.query_params, **request.path_params})
    except ValidationError as error:
        raise malformed(error.errors(include_input=False)) from None


def answer(record: Record | None) -> Response:
    if record is None:
        return Response(status_code=204)
    return Response(record.model_dump_json(), media_type="application/json")


def attempt_route(
    method: str, path: str, kind: type[A], serve: Callable[[Visitor, A, bytes], Response]
) -> Route:
    def work(request: Request, body: bytes) -> Response:
        return serve(visitor(request), read_address(kind, request), body)

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(work, request, await request.body())

    return Route(ATTEMPT + path, endpoint, methods=[method], name=serve.__name__)
