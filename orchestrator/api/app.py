"""The web application, with the API's routes."""

from collections import Counter
from functools import cache

from fastapi import APIRouter, Depends, FastAPI

from rigci import VERSION
from rigci.orchestrator.api import errors, files, runs, worker
from rigci.orchestrator.api.access import PREFIX
from rigci.orchestrator.api.gate import Gate, well_formed
from rigci.orchestrator.api.heartbeats import Heartbeats
from rigci.orchestrator.farm import Farm


def create_app(farm: Farm, *, open_to_owner: bool = False, only_runs: bool = False) -> FastAPI:
    """`only_runs` leaves out the routes that `rigci run` never calls, which take long to build."""
    # FastAPI's own documentation pages load scripts from elsewhere.
    app = FastAPI(
        title="rigci",
        version=VERSION,
        openapi_url=f"{PREFIX}/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    app.state.farm = farm
    app.state.heartbeats = Heartbeats(farm)
    app.state.open = open_to_owner
    app.state.responses = responses = Counter[int]()
    app.add_middleware(Gate, farm=farm, open_to_owner=open_to_owner, responses=responses)
    app.add_exception_handler(Exception, errors.as_fault)
    for kind in errors.HANDLED:
        app.add_exception_handler(kind, errors.as_json)
    app.router.routes += _routes(only_runs).routes
    return app


@cache
def _routes(only_runs: bool) -> APIRouter:
    """They take long to build and hold nothing of a farm, so a process's servers share them."""
    top = APIRouter()
    _include(top, worker.router, runs.router, files.router)
    if not only_runs:
        from rigci.orchestrator.api import calls, history, hooks, lab, operations, tries

        _include(
            top,
            lab.router,
            tries.router,
            history.router,
            lab.incident_router,
            lab.schedule_router,
            operations.router,
        )
        top.include_router(calls.router, prefix=PREFIX)
        top.include_router(hooks.router)
        top.include_router(operations.unprefixed)
    return top


def _include(top: APIRouter, *routers: APIRouter) -> None:
    for router in routers:
        top.include_router(
            router, prefix=PREFIX, dependencies=[Depends(well_formed)], responses=errors.DECLARED
        )
