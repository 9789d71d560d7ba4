"""The routes by which a worker gets and sends files: source, caches and artifacts."""

import asyncio
from contextlib import closing
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Annotated, cast

from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from rigci.flows.errors import NotFoundError
from rigci.flows.wire.caches import CacheRequest
from rigci.flows.wire.parts import PART_BYTES, Parts, Source
from rigci.flows.wire.record import Record
from rigci.flows.wire.spec import Digest
from rigci.orchestrator.api.content import ContentResponse
from rigci.orchestrator.api.downloads import BYTES, kept_size, source_response
from rigci.orchestrator.api.worker_routing import (
    ATTEMPT,
    Address,
    Offset,
    Visitor,
    answer,
    attempt_route,
    read_address,
    read_body,
    visitor,
)
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.blobs import Arriving
from rigci.orchestrator.lab import attempts, keyed
from rigci.orchestrator.lab.attempts import TooLargeError
from rigci.orchestrator.store import jobs, runs

if TYPE_CHECKING:
    from rigci.orchestrator.files.s3.blobs import BucketBlobs

Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
_BUFFER = 4 << 20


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


def get_source(worker: Visitor, at: Address, body: bytes) -> Response:
    have = read_body(Commits, body).have
    with worker.farm.read() as db:
        run = runs.get(db, worker.holds(db, at.attempt_id).run_id)
    return source_response(worker.farm, run, [run.tested], have, tags=True)


def find_or_save_cache(worker: Visitor, at: Address, body: bytes) -> Response:
    request = read_body(CacheRequest, body)
    with worker.farm.read() as db:
        shelves = keyed.Shelves(worker.farm, db, worker.holds(db, at.attempt_id), request)
    return answer(shelves.save(request.archive) if request.archive else shelves.find())


def get_blob(worker: Visitor, at: OfBlob, _: bytes) -> Response:
    size = _readable_size(worker, at.attempt_id, at.digest)
    return ContentResponse(partial(worker.farm.blobs.chunks, at.digest), size, BYTES)


def get_address(worker: Visitor, at: OfBlob, _: bytes) -> Response:
    _readable_size(worker, at.attempt_id, at.digest)
    return answer(Source(address=_in_store(worker.farm).address(at.digest)))


def _readable_size(worker: Visitor, attempt_id: int, digest: str) -> int:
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


def find_missing_blobs(worker: Visitor, at: Address, body: bytes) -> Response:
    digests = read_body(Digests, body).digests
    with worker.farm.read() as db:
        attempt = worker.holds(db, at.attempt_id)
    blobs, held = worker.farm.blobs, attempts.attachable(worker.farm, attempt, digests)
    missing = (one for one in digests if not (one in held and blobs.is_whole(one)))
    return JSONResponse({"missing": {one: blobs.received(at.attempt_id, one) for one in missing}})


def find_missing_parts(worker: Visitor, at: OfParts, _: bytes) -> Response:
    """Once none is missing, an empty `put_blob` at the blob's end completes it."""
    worker.check(at.attempt_id)
    blobs = _in_store(worker.farm)
    _reserve(worker, at.attempt_id, at.upload, at.size)
    return answer(Parts(missing=tuple(blobs.parts(at.attempt_id, at.upload, at.size))))


def _reserve(worker: Visitor, attempt_id: int, upload: str, size: int) -> None:
    limit = worker.farm.config.limits.artifacts
    if not worker.farm.blobs.reserve(attempt_id, upload, size, limit):
        raise TooLargeError(f"an attempt's artifacts may have {limit} bytes (`limits.artifacts`)")


async def put_blob(request: Request) -> Response:
    worker, at = await run_in_threadpool(visitor, request), read_address(InUpload, request)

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


ROUTES = (
    attempt_route("POST", "/source", Address, get_source),
    attempt_route("POST", "/cache", Address, find_or_save_cache),
    attempt_route("GET", "/blobs/{digest}", OfBlob, get_blob),
    attempt_route("GET", "/blobs/{digest}/address", OfBlob, get_address),
    attempt_route("POST", "/blobs", Address, find_missing_blobs),
    attempt_route("POST", "/blobs/{upload}/parts", OfParts, find_missing_parts),
    Route(f"{ATTEMPT}/blobs/{{upload}}", put_blob, methods=["PUT"]),
)
