"""The routes for people and their programs, which FastAPI checks and describes."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from rigci import VERSION
from rigci.flows.wire.record import Record
from rigci.orchestrator.api import (
    calls,
    errors,
    files,
    history,
    hooks,
    lab,
    operations,
    runs,
    tries,
)
from rigci.orchestrator.api.access import PREFIX

_ROUTERS = (
    *(runs.router, files.router, lab.router, tries.router, history.router),
    *(lab.incident_router, lab.schedule_router, operations.router),
    *(calls.router, hooks.router, operations.unprefixed),
)


class Problem(Record):
    detail: str


_DECLARED: dict[int | str, dict[str, Any]] = {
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


class PublicApp(FastAPI):
    def __init__(self) -> None:
        # FastAPI's own documentation pages load scripts from elsewhere.
        super().__init__(
            title="rigci",
            version=VERSION,
            openapi_url=f"{PREFIX}/openapi.json",
            docs_url=None,
            redoc_url=None,
        )
        # Including a router would build each of its routes a second time.
        self.router.routes += [route for router in _ROUTERS for route in router.routes]
        self.exception_handler(RequestValidationError)(_as_malformed)

    def openapi(self) -> dict[str, Any]:
        """With the errors of every route, which take longer to declare than the routes do."""
        if not self.openapi_schema:
            described = FastAPI(title=self.title, version=self.version)
            for router in _ROUTERS:
                described.include_router(router, responses=_DECLARED)
            self.openapi_schema = described.openapi()
        return self.openapi_schema


async def _as_malformed(_: Request, error: RequestValidationError) -> Response:
    """The handler of that error knows whether a page or JSON is wanted."""
    raise errors.malformed(error.errors()) from error
