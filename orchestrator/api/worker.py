"""The routes that workers call. They serve this release's workers and the last one's."""

import asyncio
import re
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Annotated, TypeVar, cast

from fastapi import Body, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import Field, ValidationError

from rigci.flows.errors import InputError, NotAllowedError, NotFoundError
from rigci.flows.wire.caches import CacheAnswer, CacheRequest
from rigci.flows.wire.outcome import Outcome, Progress, TryBatch
from rigci.flows.wire.parts import PART_BYTES, Parts, Source
from rigci.flows.wire.protocol import HEADER, NEXT_NONCE, refusal
from rigci.flows.wire.record import Record
from rigci.flows.wire.spec import Digest
from rigci.flows.wire.worker import Assignment, Orders, Presence
from rigci.orchestrator.api.access import (
    RowId,
    bearer_of,
    identify,
    require_here,
    require_somewhere,
)
from rigci.orchestrator.api.content import ContentResponse
from rigci.orchestrator.api.files import BYTES, kept_size, source_response
from rigci.orchestrator.api.gate import api_router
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

router = api_router(prefix="/worker", include_in_schema=False)

Offset = Annotated[int, Query(ge=0, lt=2**53)]
Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
_BUFFER = 4 << 20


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


def _visitor(request: Request) -> _Visitor:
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


Visitor = Annotated[_Visitor, Depends(_visitor)]


R = TypeVar("R", bound=Record)


def _read(kind: type[R], body: bytes) -> R:
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        raise RequestValidationError(error.errors(include_input=False)) from None


def _answer(record: Record | None) -> Response:
    """FastAPI would check a record once more, on another thread."""
    if record is None:
        return Response(status_code=204)
    return Response(record.model_dump_json(), media_type="application/json")


async def heartbeat(request: Request) -> Response:
    if not (token := _token(request)) or refusal(*_release(request)):
        # Before the body is judged, which another protocol may shape otherwise.
        await run_in_threadpool(_visitor, request)
    presence = _read(Presence, await request.body())
    batches: Heartbeats = request.app.state.heartbeats
    routine = await batches.answer(token, presence)
    return _answer(routine or await run_in_threadpool(_heartbeat, request, presence))


def _heartbeat(request: Request, presence: Presence) -> Orders:
    worker = _visitor(request)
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
    if not re.fullmatch("[0-9]{1,15}", number := request.path_params["attempt_id"]):
        raise HTTPException(422, "an attempt's id is a number")
    with farm.glance() as db:
        token = tokens.bearer(db, tokens.digest(_token(request)))
        found = find_attempt(db, attempt_id := int(number))
    worker = _admit(request, bearer_of(farm, token)) if token else _visitor(request)
    outcome = _read(Outcome, body)
    if nonce := request.headers.get(NEXT_NONCE):
        attempt = attempts.held(found, attempt_id, worker.name, worker.nonce, or_reported=True)
        handovers: Handovers = request.app.state.handovers
        return handovers.finish(attempt, outcome, nonce, worker.repos)
    attempts.finish(farm, attempt_id, worker.name, worker.nonce, outcome)
    return None


# These are most of a lab's requests, and FastAPI's work for one would be much of its cost.
router.add_route(f"{router.prefix}/heartbeat", heartbeat, ["POST"])
router.add_route(f"{router.prefix}/attempts/{{attempt_id}}/finish", finish, ["POST"])


@router.post("/attempts/{attempt_id}/claim")
def claim(worker: Visitor, attempt_id: RowId) -> Response:
    if not worker.nonce:
        raise InputError("a claim needs the header X-Rigci-Nonce")
    return _answer(attempts.claim(worker.farm, attempt_id, worker.name, worker.nonce))


@router.put("/attempts/{attempt_id}/log")
async def append_log(
    worker: Visitor, attempt_id: RowId, offset: Offset, request: Request
) -> dict[str, int]:
    def append(data: bytes) -> int:
        worker.check(attempt_id)
        return attempts.append_log(worker.farm, attempt_id, offset, data)

    return {"size": await run_in_threadpool(append, await request.body())}


@router.post("/attempts/{attempt_id}/progress", status_code=204)
def report_progress(worker: Visitor, attempt_id: RowId, progress: Progress) -> None:
    with worker.farm.write() as db:
        attempts.record_progress(worker.farm, db, worker.holds(db, attempt_id), progress)


@router.post("/attempts/{attempt_id}/tries")
def add_tries(worker: Visitor, attempt_id: RowId, batch: TryBatch) -> dict[str, int]:
    with worker.farm.write() as db:
        return {"size": attempts.record_tries(db, worker.holds(db, attempt_id), batch)}


@router.post("/attempts/{attempt_id}/source")
def get_source(
    worker: Visitor,
    attempt_id: RowId,
    have: Annotated[list[Sha], Body(embed=True)],
) -> Response:
    with worker.farm.read() as db:
        run = runs.get(db, worker.holds(db, attempt_id).run_id)
    return source_response(worker.farm, run, [run.tested], have, tags=True)


@router.post("/attempts/{attempt_id}/cache")
def find_or_save_cache(worker: Visitor, attempt_id: RowId, request: CacheRequest) -> CacheAnswer:
    with worker.farm.read() as db:
        shelves = keyed.Shelves(worker.farm, db, worker.holds(db, attempt_id), request)
    return shelves.save(request.archive) if request.archive else shelves.find()


@router.get("/attempts/{attempt_id}/blobs/{digest}")
def get_blob(worker: Visitor, attempt_id: RowId, digest: Digest) -> Response:
    size = _readable_size(worker, attempt_id, digest)
    return ContentResponse(partial(worker.farm.blobs.chunks, digest), size, BYTES)


@router.get("/attempts/{attempt_id}/blobs/{digest}/address")
def get_address(worker: Visitor, attempt_id: RowId, digest: Digest) -> Source:
    _readable_size(worker, attempt_id, digest)
    return Source(address=_in_store(worker.farm).address(digest))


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


@router.post("/attempts/{attempt_id}/blobs")
def find_missing_blobs(
    worker: Visitor, attempt_id: RowId, digests: Annotated[list[Digest], Body(embed=True)]
) -> dict[str, dict[str, int]]:
    with worker.farm.read() as db:
        attempt = worker.holds(db, attempt_id)
    blobs, held = worker.farm.blobs, attempts.attachable(worker.farm, attempt, digests)
    missing = (one for one in digests if not (one in held and blobs.is_whole(one)))
    return {"missing": {one: blobs.received(attempt_id, one) for one in missing}}


@router.post("/attempts/{attempt_id}/blobs/{upload}/parts")
def find_missing_parts(
    worker: Visitor,
    attempt_id: RowId,
    upload: Digest,
    size: Annotated[int, Query(ge=PART_BYTES, lt=2**53)],
) -> Parts:
    """Once none is missing, an empty `put_blob` at the blob's end completes it."""
    worker.check(attempt_id)
    blobs = _in_store(worker.farm)
    _reserve(worker, attempt_id, upload, size)
    return Parts(missing=tuple(blobs.parts(attempt_id, upload, size)))


def _reserve(worker: _Visitor, attempt_id: int, upload: str, size: int) -> None:
    limit = worker.farm.config.limits.artifacts
    if not worker.farm.blobs.reserve(attempt_id, upload, size, limit):
        raise TooLargeError(f"an attempt's artifacts may have {limit} bytes (`limits.artifacts`)")


@router.put("/attempts/{attempt_id}/blobs/{upload}")
async def put_blob(
    worker: Visitor,
    attempt_id: RowId,
    upload: Digest,
    offset: Offset,
    size: Offset,
    request: Request,
) -> dict[str, str | None]:
    def begin() -> Arriving:
        worker.check(attempt_id)
        _reserve(worker, attempt_id, upload, size)
        return worker.farm.blobs.upload(attempt_id, upload, offset, size)

    with closing(await run_in_threadpool(begin)) as part:
        await _receive(request, part, size)
        whole = part.end == size
        return {"sha256": await run_in_threadpool(part.complete, worker.name) if whole else None}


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
