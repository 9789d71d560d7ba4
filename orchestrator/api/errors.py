"""How errors become responses."""

import errno
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from rigci.flows.errors import ConflictError, InputError, NotAllowedError, NotFoundError, RigciError
from rigci.flows.wire.record import Record
from rigci.orchestrator.api.access import SignInError
from rigci.orchestrator.files.uploads import GapError
from rigci.orchestrator.lab.attempts import LeaseLostError, TooLargeError

_STATUSES: dict[type[Exception], int] = {
    ClientDisconnect: 400,
    InputError: 400,
    SignInError: 401,
    NotAllowedError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    LeaseLostError: 410,
    TooLargeError: 413,
    RigciError: 503,
}
HANDLED = (*_STATUSES, OSError, HTTPException, RequestValidationError)


class Problem(Record):
    detail: str


DECLARED: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": meaning}
    for status, meaning in {
        400: "The request is wrong.",
        401: "The token is missing, wrong, expired or revoked.",
        403: "The token's role is too small, or is for other repositories.",
        404: "There is no such thing.",
        409: "The request does not fit the present state.",
        413: "The body is over the limit.",
        422: "A parameter or the body has the wrong form.",
        429: "Too many requests; `Retry-After` says how many seconds to wait.",
        503: "The database, the data folder or a repository cannot be used just now.",
    }.items()
}
"""For the OpenAPI document."""


def describe(error: Exception) -> tuple[int, str]:
    """The HTTP status and the message of any error in `HANDLED`."""
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        problems = [f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors()[:5]]
        return 422, "; ".join(problems)
    if isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return 507 if full else 503, f"the server cannot use its data folder: {error.strerror}"
    return next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), str(error)


def response_for(error: Exception) -> JSONResponse:
    status, message = describe(error)
    body: dict[str, object] = {"detail": message.encode(errors="replace").decode()}
    if isinstance(error, GapError):
        body |= error.held
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else getattr(error, "headers", None)
    return JSONResponse(body, status, headers)


async def as_json(_: Request, error: Exception) -> JSONResponse:
    return response_for(error)


async def as_fault(request: Request, _: Exception) -> JSONResponse:
    """The error's words may hold anything, so they go only to the server's log."""
    request.app.state.responses[500] += 1
    detail = "this is a fault in rigci; the server's log has the details"
    # uvicorn drops the connection after it has logged the error.
    return JSONResponse({"detail": detail}, 500, {"Connection": "close"})
