"""Listing, downloading and previewing artifacts.

A preview runs in a sandbox, which has no origin and so is sent no cookie. Its files' addresses
hold a ticket instead, which opens that one job's artifacts and nothing else.
"""

import re
from collections.abc import Iterator
from itertools import chain

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse

from rigci.flows.errors import NotAllowedError, NotFoundError
from rigci.flows.text import decoder
from rigci.flows.wire.spec import Artifact
from rigci.orchestrator.api.downloads import (
    BYTES,
    artifact_response,
    download_response,
    find_artifact,
)
from rigci.orchestrator.api.routing import RowId
from rigci.orchestrator.model.records import Caller, Role
from rigci.orchestrator.store import jobs, listings, runs
from rigci.orchestrator.web.visits import (
    PREVIEW,
    TYPES,
    Skip,
    TheVisit,
    Visit,
    address,
    holder,
    page,
)

router = APIRouter()

_FILES = 200
_DOCTYPE = re.compile(r"(?is)(?:\s|<!--.*?-->|<\?.*?>)*+<!doctype[^>]*>")
"""A script before it would put the page in quirks mode."""
_AT_THIS_MACHINE = Caller(name="local", role=Role.USER)
_SANDBOXED = {
    "Content-Security-Policy": (
        "sandbox allow-scripts allow-downloads;"
        " default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:;"
        " form-action 'none'"
    ),
    # Modules, fonts and `fetch` count as another site's requests when they come from a sandbox.
    "Access-Control-Allow-Origin": "*",
    "Cache-Control": "private, no-cache",
    "Referrer-Policy": "no-referrer",
    "Vary": "Accept",
    "X-Content-Type-Options": "nosniff",
}


@router.get("/runs/{run_id}/artifacts")
def list_of_run(visit: TheVisit, run_id: RowId, skip: Skip = 0) -> Response:
    return _listing(visit, run_id, None, skip)


@router.get("/jobs/{job_id}/artifacts")
def list_of_job(visit: TheVisit, job_id: RowId, skip: Skip = 0) -> Response:
    with visit.farm.read() as db:
        run_id = listings.run_of(db, job_id)
    return _listing(visit, run_id, job_id, skip)


def _listing(visit: Visit, run_id: int, job_id: int | None, skip: int) -> Response:
    with visit.farm.read() as db:
        run = runs.get(db, run_id)
        visit.may_read(run.repo)
        files = listings.files(db, run_id, job_id, limit=_FILES, skip=skip)
    return page(
        visit, "artifacts.html", repo=run.repo, run=run, job_id=job_id, files=files, skip=skip
    )


@router.get("/jobs/{job_id}/artifacts/{path:path}")
def download(visit: TheVisit, job_id: RowId, path: str, skip: Skip = 0) -> Response:
    if not path:
        return list_of_job(visit, job_id, skip)
    return download_response(visit.farm, find_artifact(visit.farm, visit.person, job_id, path))


@router.get("/jobs/{job_id}/preview/{path:path}")
def show_preview(visit: TheVisit, job_id: RowId, path: str) -> Response:
    find_artifact(visit.farm, visit.person, job_id, _with_index(path))
    with visit.farm.read() as db:
        job = jobs.get(db, job_id)
    ticket = visit.tickets.issue(f"preview {job_id}", visit.digest, PREVIEW)
    return page(
        visit, "preview.html", repo=job.spec.repo, job=job, path=_with_index(path), ticket=ticket
    )


@router.get("/previews/{job_id}/{ticket}/{path:path}")
def get_previewed_file(request: Request, job_id: RowId, ticket: str, path: str) -> Response:
    visit, path = Visit(request), _with_index(path)
    digest = visit.tickets.subject_of(ticket, f"preview {job_id}")
    try:
        if digest is None:
            raise NotAllowedError("this preview has expired; reload the page around it")
        viewer = _AT_THIS_MACHINE if request.app.state.open else holder(visit.farm, digest)
        file = find_artifact(visit.farm, viewer, job_id, path)
    except (NotAllowedError, NotFoundError) as error:
        # The server's own error pages refuse to be framed.
        status = 404 if isinstance(error, NotFoundError) else 403
        return PlainTextResponse(str(error), status, _SANDBOXED)
    if "rigci-download" in request.query_params:
        return download_response(visit.farm, file)
    kind, encoding = TYPES.guess_type(f"/{path}", strict=False)
    media_type = BYTES if encoding else kind or "text/plain"
    # A script that fetches a page gets it as it is.
    if media_type == "text/html" and "text/html" in request.headers.get("accept", ""):
        pieces = _fitted(visit, file)
        body = chain([next(pieces)], pieces)  # A store that is down then gives an error's page.
        return StreamingResponse(body, media_type=media_type, headers=_SANDBOXED)
    return artifact_response(visit.farm, file, media_type, _SANDBOXED)


def _fitted(visit: Visit, file: Artifact) -> Iterator[str]:
    """The page, with the script that fits it to the sandbox ahead of its own."""
    text, chunks = decoder(), visit.farm.blobs.chunks(file.blob, file.start, file.size)
    script = f'<script src="{visit.root}{address("preview.js")}"></script>'
    data = next(chunks, b"")
    first = text.decode(data, final=len(data) == file.size)
    at = doctype.end() if (doctype := _DOCTYPE.match(first)) else 0
    yield first[:at] + script + first[at:]
    yield from map(text.decode, chunks)
    yield text.decode(b"", final=True)


def _with_index(path: str) -> str:
    return f"{path}index.html" if path.endswith("/") or not path else path
