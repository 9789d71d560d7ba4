"""Errors as pages, except for programs."""

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError

from flows.errors import RigciError
from orchestrator.api.errors import as_json, describe
from orchestrator.web.responses import page
from orchestrator.web.signin import sign_in_page
from orchestrator.web.visits import Visit, recognise

_FOR_PROGRAMS = ("/api/", "/hooks/", "/healthz", "/metrics")
_TITLES = {
    403: "Not allowed",
    404: "Not found",
    405: "Not a page",
    409: "That cannot be done now",
    503: "The server cannot answer now",
    507: "The server's disk is full",
}


async def as_page_or_json(request: Request, error: Exception) -> Response:
    if request.scope["path"].startswith(_FOR_PROGRAMS):
        return await as_json(request, error)
    return await run_in_threadpool(_as_page, request, error)


def _as_page(request: Request, error: Exception) -> Response:
    status, message = describe(error)
    if isinstance(error, RequestValidationError):
        place, name, *_ = error.errors()[0]["loc"]
        message = f"the address lacks a valid `{name}`; check that the whole link was copied"
        if place == "path":
            status, message = 404, "Not Found"
    try:
        visit = recognise(request)
    except (RigciError, OSError):
        visit = Visit(request)
    if status == 401:
        return sign_in_page(visit, visit.here if request.method == "GET" else "/", status=401)
    if message == "Not Found":
        message = "there is no page at this address"
    title = _TITLES.get(status, "That did not work")
    return page(visit, "error.html", status, title=title, message=message)
