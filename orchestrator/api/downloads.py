"""Answering with an artifact, or with a run's source."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import PurePosixPath
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from rigci.flows.errors import NotFoundError
from rigci.flows.wire.spec import Artifact
from rigci.orchestrator.api.access import may_read
from rigci.orchestrator.api.content import ContentResponse
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Caller, Run
from rigci.orchestrator.store import attempts, jobs, results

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
