"""How errors become responses."""

import errno
from collections.abc import Mapping, Sequence
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse

from rigci.flows.errors import ConflictError, InputError, NotAllowedError, NotFoundError, RigciError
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
HANDLED = (*_STATUSES, OSError, HTTPException)


def malformed(problems: Sequence[Mapping[str, Any]]) -> HTTPException:
    """From pydantic's list of errors."""
    said = [f"{'.'.join(map(str, one['loc'])) or 'body'}: {one['msg']}" for one in problems[:5]]
    return HTTPException(422, "; ".join(said))


def describe(error: Exception) -> tuple[int, str]:
    """The HTTP status and the message of any error in `HANDLED`."""
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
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
