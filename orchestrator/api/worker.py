"""The routes that workers call. They serve this release's workers and the last one's.

They do without FastAPI, whose work would be much of a job's cost and of a local run's start.
"""

import asyncio
import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Annotated, TypeVar, cast

from pydantic import Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from rigci.flows.errors import InputError, NotAllowedError, NotFoundError
from rigci.flows.wire.caches import CacheRequest
from rigci.flows.wire.outcome import Outcome, Progress, TryBatch
from rigci.flows.wire.parts import PART_BYTES, Parts, Source
from rigci.flows.wire.protocol import HEADER, NEXT_NONCE, refusal
from rigci.flows.wire.record import Record
from rigci.flows.wire.spec import Digest
from rigci.flows.wire.worker import Assignment, Orders, Presence
from rigci.orchestrator.api.access import (
    PREFIX,
    bearer_of,
    identify,
    require_here,
    require_somewhere,
)
from rigci.orchestrator.api.content import ContentResponse
from rigci.orchestrator.api.downloads import BYTES, kept_size, source_response
from rigci.orchestrator.api.errors import malformed
from rigci.orchestrator.api.heartbeats import Heartbeats
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.blobs import Arriving
from rigci.orchestrator.lab import attempts, keyed, leases
from rigci.orchestrator.lab.attempts import LeaseLostError, TooLargeError
from rigci.orchestrator.model.records import Attempt, Caller, Role
from rigci.orchestrator.runs.handover import Handovers
from rigci.orchestrator.store import jobs, lab, runs, tokens
from rigci.orchestrator.store.attempts import find as find_attempt
from rigci.orchestrator.store.database import Db

if TYPE_CHECKING:
    from rigci.orchestrator.files.s3.blobs import BucketBlobs

Offset = Annotated[int, Field(ge=0, lt=2**53)]
Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
_BUFFER = 4 << 20


class Address(Record):
    """What a route's path and query hold."""

    attempt_id: Annotated[int, Field(ge=1, lt=2**53)]


class InLog(Address):
    offset: Offset


class OfBlob(Address):
    digest: Digest


class OfParts(Address):
    upload: Digest
    size: Annotated[int, Field(ge=PART_BYTES, lt=2**53)]


class InUpload(Address):
    upload: Digest
    offset: Offset
    size: Offset


class Commits(Record):
    have: list[Sha]


class Digests(Record):
    digests: list[Digest]


@dataclass(frozen=True)
class _Visitor:
    farm: Farm
    name: str
    nonce: str
    repos: tuple[str, ...]

    def holds(self, db: Db, attempt_id: int) -> Attempt:
        return attempts.leased(db, attempt_id, self.name, self.nonce)

    def check(self, attempt_id: int) -> None:
        with self.farm.read() as db:
            self.holds(db, attempt_id)


def _token(request: Request) -> str:
    return request.headers.get("authorization", "").removeprefix("Bearer ")


def _release(request: Request) -> tuple[int, str]:
    """The worker's protocol and version."""
    said = request.headers.get(HEADER, "1")
    protocol = int(said) if re.fullmatch(r"[0-9]{1,9}", said) else 0
    return protocol, request.headers.get("x-rigci-version", "unknown")[:40]


def visitor(request: Request) -> _Visitor:
    token = _token(request)
    return _admit(request, identify(request.app.state.farm, token) if token else None)


def _admit(request: Request, caller: Caller | None) -> _Visitor:
    farm: Farm = request.app.state.farm
    worker = require_somewhere(caller, Role.WORKER)
    protocol, version = _release(request)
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
    return _Visitor(farm, worker.name, nonce, tuple(worker.repos))


R = TypeVar("R", bound=Record)
A = TypeVar("A", bound=Address)


def _read(kind: type[R], body: bytes) -> R:
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        raise malformed(error.errors(include_input=False)) from None


def _address(kind: type[A], request: Request) -> A:
    try:
        return kind.model_validate({**request.query_params, **request.path_params})
    except ValidationError as error:
        raise malformed(error.errors(include_input=False)) from None


def _answer(record: Record | None) -> Response:
    if record is None:
        return Response(status_code=204)
    return Response(record.model_dump_json(), media_type="application/json")


async def heartbeat(request: Request) -> Response:
    if not (token := _token(request)) or refusal(*_release(request)):
        # Before the body is judged, which another protocol may shape otherwise.
        await run_in_threadpool(visitor, request)
    presence = _read(Presence, await request.body())
    batches: Heartbeats = request.app.state.heartbeats
    routine = await batches.answer(token, presence)
    return _answer(routine or await run_in_threadpool(_heartbeat, request, presence))


def _heartbeat(request: Request, presence: Presence) -> Orders:
    worker = visitor(request)
    if presence.name != worker.name:
        raise NotAllowedError(f"the token is for the worker {worker.name}, not {presence.name}")
    with worker.farm.write() as db:
        orders = leases.heartbeat(worker.farm, db, presence)
        lab.limit_worker(db, worker.farm.scope, worker.name, worker.repos)
        return orders


async def finish(request: Request) -> Response:
    return _answer(await run_in_threadpool(_finish, request, await request.body()))


def _finish(request: Request, body: bytes) -> Assignment | None:
    farm: Farm = request.app.state.farm
    attempt_id = _address(Address, request).attempt_id
    with farm.glance() as db:
        token = tokens.bearer(db, tokens.digest(_token(request)))
        found = find_attempt(db, attempt_id)
    worker = _admit(request, bearer_of(farm, token)) if token else visitor(request)
    outcome = _read(Outcome, body)
    if nonce := request.headers.get(NEXT_NONCE):
        attempt = attempts.held(found, attempt_id, worker.name, worker.nonce, or_reported=True)
        handovers: Handovers = request.app.state.handovers
        return handovers.finish(attempt, outcome, nonce, worker.repos)
    attempts.finish(farm, attempt_id, worker.name, worker.nonce, outcome)
    return None


def claim(worker: _Visitor, at: Address, _: bytes) -> Response:
    if not worker.nonce:
        raise InputError("a claim needs the header X-Rigci-Nonce")
    return _answer(attempts.claim(worker.farm, at.attempt_id, worker.name, worker.nonce))


def append_log(worker: _Visitor, at: InLog, body: bytes) -> Response:
    worker.check(at.attempt_id)
    return JSONResponse({"size": attempts.append_log(worker.farm, at.attempt_id, at.offset, body)})


def report_progress(worker: _Visitor, at: Address, body: bytes) -> Response:
    progress = _read(Progress, body)
    with worker.farm.write() as db:
        attempts.record_progress(worker.farm, db, worker.holds(db, at.attempt_id), progress)
    return _answer(None)


def add_tries(worker: _Visitor, at: Address, body: bytes) -> Response:
    batch = _read(TryBatch, body)
    with worker.farm.write() as db:
        size = attempts.record_tries(db, worker.holds(db, at.attempt_id), batch)
    return JSONResponse({"size": size})


def get_source(worker: _Visitor, at: Address, body: bytes) -> Response:
    have = _read(Commits, body).have
    with worker.farm.read() as db:
        run = runs.get(db, worker.holds(db, at.attempt_id).run_id)
    return source_response(worker.farm, run, [run.tested], have, tags=True)


def find_or_save_cache(worker: _Visitor, at: Address, body: bytes) -> Response:
    request = _read(CacheRequest, body)
    with worker.farm.read() as db:
        shelves = keyed.Shelves(worker.farm, db, worker.holds(db, at.attempt_id), request)
    return _answer(shelves.save(request.archive) if request.archive else shelves.find())


def get_blob(worker: _Visitor, at: OfBlob, _: bytes) -> Response:
    size = _readable_size(worker, at.attempt_id, at.digest)
    return ContentResponse(partial(worker.farm.blobs.chunks, at.digest), size, BYTES)


def get_address(worker: _Visitor, at: OfBlob, _: bytes) -> Response:
    _readable_size(worker, at.attempt_id, at.digest)
    return _answer(Source(address=_in_store(worker.farm).address(at.digest)))


def _readable_size(worker: _Visitor, attempt_id: int, digest: str) -> int:
    with worker.farm.read() as db:
        attempt = worker.holds(db, attempt_id)
    name = _needed_blobs(worker.farm, attempt.job_id).get(digest)
    if not (name or worker.farm.blobs.sent_by(keyed.reader(attempt), [digest])):
        raise NotFoundError("this attempt needs no such artifact")
    return kept_size(worker.farm, digest, name or "cache")


def _in_store(farm: Farm) -> "BucketBlobs":
    if not (farm.config.storage and farm.config.storage.direct):
        raise NotFoundError("this farm has no `storage` that workers may reach")
    return cast("BucketBlobs", farm.blobs)


@lru_cache(maxsize=32)
def _needed_blobs(farm: Farm, job_id: int) -> dict[str, str]:
    """Each with a file in it. A started job's spec never changes, and may name thousands."""
    with farm.read() as db:
        return {file.blob: file.path for file in jobs.get(db, job_id).spec.artifacts}


def find_missing_blobs(worker: _Visitor, at: Address, body: bytes) -> Response:
    digests = _read(Digests, body).digests
    with worker.farm.read() as db:
        attempt = worker.holds(db, at.attempt_id)
    blobs, held = worker.farm.blobs, attempts.attachable(worker.farm, attempt, digests)
    missing = (one for one in digests if not (one in held and blobs.is_whole(one)))
    return JSONResponse({"missing": {one: blobs.received(at.attempt_id, one) for one in missing}})


def find_missing_parts(worker: _Visitor, at: OfParts, _: bytes) -> Response:
    """Once none is missing, an empty `put_blob` at the blob's end completes it."""
    worker.check(at.attempt_id)
    blobs = _in_store(worker.farm)
    _reserve(worker, at.attempt_id, at.upload, at.size)
    return _answer(Parts(missing=tuple(blobs.parts(at.attempt_id, at.upload, at.size))))


def _reserve(worker: _Visitor, attempt_id: int, upload: str, size: int) -> None:
    limit = worker.farm.config.limits.artifacts
    if not worker.farm.blobs.reserve(attempt_id, upload, size, limit):
        raise TooLargeError(f"an attempt's artifacts may have {limit} bytes (`limits.artifacts`)")


async def put_blob(request: Request) -> Response:
    worker, at = await run_in_threadpool(visitor, request), _address(InUpload, request)

    def begin() -> Arriving:
        worker.check(at.attempt_id)
        _reserve(worker, at.attempt_id, at.upload, at.size)
        return worker.farm.blobs.upload(at.attempt_id, at.upload, at.offset, at.size)

    with closing(await run_in_threadpool(begin)) as part:
        await _receive(request, part, at.size)
        whole = part.end == at.size
        digest = await run_in_threadpool(part.complete, worker.name) if whole else None
        return JSONResponse({"sha256": digest})


async def _receive(request: Request, upload: Arriving, size: int) -> None:
    """One buffer is hashed and written on a thread while the next arrives."""

    def write(chunks: list[bytes]) -> None:
        for chunk in chunks:
            upload.write(chunk)

    loop = asyncio.get_running_loop()
    chunks, received, handed_on = [], upload.end, upload.end
    writing = loop.create_future()
    writing.set_result(None)
    try:
        async for chunk in request.stream():
            chunks.append(chunk)
            if (received := received + len(chunk)) > size:
                raise TooLargeError(f"the upload is longer than the {size} bytes announced")
            if not chunk or received - handed_on >= _BUFFER:
                await writing
                writing = loop.run_in_executor(None, write, chunks)
                chunks, handed_on = [], received
    finally:
        await writing


_ATTEMPT = f"{PREFIX}/worker/attempts/{{attempt_id}}"


def _route(
    method: str, path: str, kind: type[A], serve: Callable[[_Visitor, A, bytes], Response]
) -> Route:
    def work(request: Request, body: bytes) -> Response:
        return serve(visitor(request), _address(kind, request), body)

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(work, request, await request.body())

    return Route(_ATTEMPT + path, endpoint, methods=[method], name=serve.__name__)


ROUTES = (
    Route(f"{PREFIX}/worker/heartbeat", heartbeat, methods=["POST"]),
    Route(f"{_ATTEMPT}/finish", finish, methods=["POST"]),
    _route("POST", "/claim", Address, claim),
    _route("PUT", "/log", InLog, append_log),
    _route("POST", "/progress", Address, report_progress),
    _route("POST", "/tries", Address, add_tries),
    _route("POST", "/source", Address, get_source),
    _route("POST", "/cache", Address, find_or_save_cache),
    _route("GET", "/blobs/{digest}", OfBlob, get_blob),
    _route("GET", "/blobs/{digest}/address", OfBlob, get_address),
    _route("POST", "/blobs", Address, find_missing_blobs),
    _route("POST", "/blobs/{upload}/parts", OfParts, find_missing_parts),
    Route(f"{_ATTEMPT}/blobs/{{upload}}", put_blob, methods=["PUT"]),
)
