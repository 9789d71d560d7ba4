"""Reading logs, artifacts and source."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import PurePosixPath
from typing import Annotated
from urllib.parse import quote

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from rigci.flows.errors import NotFoundError
from rigci.flows.wire.report import ArtifactReport
from rigci.flows.wire.spec import Artifact
from rigci.orchestrator.api.access import Reader, RowId, TheFarm, User, may_read
from rigci.orchestrator.api.content import ContentResponse
from rigci.orchestrator.api.gate import api_router
from rigci.orchestrator.api.polling import Wait, wait_until
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Caller, Run
from rigci.orchestrator.reports.run import artifact_reports
from rigci.orchestrator.store import attempts, jobs, results, runs
from rigci.orchestrator.store.database import RUN_FINISHED

router = api_router(tags=["files"])

BYTES = "application/octet-stream"
INERT = {"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox"}
"""For what a job wrote, so that a browser never runs it as one of this server's pages."""


def artifact_response(
    farm: Farm, file: Artifact, media_type: str, headers: Mapping[str, str], filename: str = ""
) -> Response:
    def chunks(start: int, size: int) -> Iterator[bytes]:
        return farm.blobs.chunks(file.blob, file.start + start, size)

    tagged = {**headers, "ETag": f'"{file.sha256}"'}
    return ContentResponse(chunks, file.size, media_type, tagged, filename)


def find_artifact(farm: Farm, reader: Caller | None, job_id: int, path: str) -> Artifact:
    """The last attempt's, or else what a lost attempt left."""
    with farm.read() as db:
        job = jobs.get(db, job_id)
        may_read(farm, reader, job.spec.repo)
        makers = [attempt.id for attempt in attempts.of_job(db, job.result_id)]
        found = results.artifacts_of(db, makers, path=path)
    if not found:
        raise NotFoundError(f"the job {job.name} has no artifact {path}")
    _, file = found[-1]
    kept_size(farm, file.blob, path)
    return file


def kept_size(farm: Farm, digest: str, name: str) -> int:
    if (size := farm.blobs.size(digest)) is None:
        raise NotFoundError(f"the artifact {name} is no longer kept")
    return size


def download_response(farm: Farm, file: Artifact) -> Response:
    return artifact_response(farm, file, BYTES, INERT, PurePosixPath(file.path).name)


def source_response(
    farm: Farm, run: Run, commits: list[str], have: list[str], *, tags: bool
) -> Response:
    """The list of tags, of `X-Rigci-Tags` bytes, and then a pack unless the receiver has it all."""
    mirror = farm.mirror_for(run)
    listing = b""
    if tags:
        listing = mirror.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    tagged = {line.partition(b" ")[0].decode() for line in listing.splitlines()}
    wanted = sorted({*commits, *tagged}.difference(have))
    headers = {
        "X-Rigci-Shallow": " ".join(mirror.shallow()),
        "X-Rigci-Origin": quote(mirror.config.origin if mirror.config else ""),
        "X-Rigci-Tags": str(len(listing)),
    }
    if not wanted:
        return Response(listing, media_type=BYTES, headers=headers)
    body = chain([listing], mirror.pack(wanted, have))
    return StreamingResponse(body, media_type=BYTES, headers=headers)


@router.get("/runs/{run_id}/artifacts")
def list_artifacts(farm: TheFarm, reader: Reader, run_id: RowId) -> list[ArtifactReport]:
    with farm.read() as db:
        may_read(farm, reader, runs.get(db, run_id).repo)
        return artifact_reports(farm, db, jobs.of_run(db, run_id))


@router.get("/jobs/{job_id}/artifacts/{path:path}", response_class=Response)
def get_artifact(farm: TheFarm, reader: Reader, job_id: RowId, path: str) -> Response:
    return download_response(farm, find_artifact(farm, reader, job_id, path))


@router.get("/attempts/{attempt_id}/log", response_class=Response)
async def get_log(
    farm: TheFarm,
    reader: Reader,
    attempt_id: RowId,
    offset: Annotated[int, Query(ge=0, lt=2**53)] = 0,
    limit: Annotated[int, Query(ge=0, le=16 << 20)] = 4 << 20,
    wait: Wait = 0,
) -> Response:
    """A piece of the log. `X-Rigci-Size` is its size, final once `X-Rigci-Complete` is true."""
    log, complete = farm.log(attempt_id), False

    def has_news() -> bool:
        nonlocal complete
        with farm.read() as db:
            attempt = attempts.get(db, attempt_id)
            may_read(farm, reader, runs.get(db, attempt.run_id).repo)
        complete = not attempt.live
        return complete or log.size > offset

    await wait_until(farm, has_news, wait, RUN_FINISHED, every=0.1)
    data, size = await run_in_threadpool(lambda: (log.read(offset, limit), log.size))
    headers = {"X-Rigci-Size": str(size), "X-Rigci-Complete": str(complete).lower(), **INERT}
    return Response(data, media_type="text/plain", headers=headers)


@router.get("/runs/{run_id}/source", response_class=Response)
def get_source(farm: TheFarm, _: User, run_id: RowId, tags: bool = False) -> Response:
    """A git pack of the tested commit and its base. With `tags`, it has the repository's tags too,
    and follows a list of them that is `X-Rigci-Tags` bytes long.
    """
    with farm.read() as db:
        run = runs.get(db, run_id)
    return source_response(farm, run, [sha for sha in (run.tested, run.base) if sha], [], tags=tags)
