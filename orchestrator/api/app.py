"""The web application, with the API's routes."""

from collections import Counter
from typing import Any

from fastapi import APIRouter, FastAPI

from rigci import VERSION
from rigci.orchestrator.api import errors, files, runs, worker
from rigci.orchestrator.api.access import PREFIX
from rigci.orchestrator.api.gate import Gate
from rigci.orchestrator.api.heartbeats import Heartbeats
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.runs.handover import Handovers
from rigci.orchestrator.triage.judge import judge


def create_app(farm: Farm, *, open_to_owner: bool = False, only_runs: bool = False) -> FastAPI:
    """`only_runs` leaves out the routes that `rigci run` never calls, which take long to build."""
    # FastAPI's own documentation pages load scripts from elsewhere.
    app = _App(
        title="rigci",
        version=VERSION,
        openapi_url=f"{PREFIX}/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    app.state.farm = farm
    app.state.handovers = handovers = Handovers(farm, judge)
    app.state.heartbeats = Heartbeats(farm, lambda: handovers.busy)
    app.state.open = open_to_owner
    app.state.responses = responses = Counter[int]()
    app.add_middleware(Gate, farm=farm, open_to_owner=open_to_owner, responses=responses)
    app.add_exception_handler(Exception, errors.as_fault)
    for kind in errors.HANDLED:
        app.add_exception_handler(kind, errors.as_json)
    # Including a router would build each of its routes a second time.
    app.router.routes += [route for router in _routers(only_runs) for route in router.routes]
    return app


def _routers(only_runs: bool) -> list[APIRouter]:
    routers = [worker.router, runs.router, files.router]
    if not only_runs:
        from rigci.orchestrator.api import calls, history, hooks, lab, operations, tries

        routers += [lab.router, tries.router, history.router]
        routers += [lab.incident_router, lab.schedule_router, operations.router]
        routers += [calls.router, hooks.router, operations.unprefixed]
    return routers


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """With the errors of every route, which take longer to declare than the routes do."""
        if not self.openapi_schema:
            described = FastAPI(title=self.title, version=self.version)
            for router in _routers(only_runs=False):
                described.include_router(router, responses=errors.DECLARED)
            self.openapi_schema = described.openapi()
        return self.openapi_schema
