"""The web application, with the API's routes."""

from fastapi import APIRouter, FastAPI

from flows import VERSION
from orchestrator.api import errors, files, history, hooks, lab, pulls, runs, schedules, worker
from orchestrator.farm import Farm

PREFIX = "/api/v1"
ROUTERS: list[APIRouter] = [
    worker.router,
    runs.router,
    files.router,
    lab.router,
    history.router,
    pulls.router,
    schedules.router,
]


def create_app(farm: Farm, *, open_to_owner: bool = False) -> FastAPI:
    # FastAPI's own documentation pages load scripts from elsewhere.
    app = FastAPI(
        title="rigci",
        version=VERSION,
        openapi_url=f"{PREFIX}/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    app.state.farm = farm
    app.state.open = open_to_owner
    for kind in errors.HANDLED:
        app.add_exception_handler(kind, errors.as_json)
    for router in ROUTERS:
        app.include_router(router, prefix=PREFIX)
    app.include_router(hooks.router)
    return app
