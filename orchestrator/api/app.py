"""The web application, with the API's routes."""

from collections import Counter

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rigci.orchestrator.api import errors, worker, worker_files
from rigci.orchestrator.api.access import PREFIX, identify
from rigci.orchestrator.api.gate import Gate
from rigci.orchestrator.api.heartbeats import Heartbeats
from rigci.orchestrator.api.polling import awaited_report
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.runs.handover import Handovers
from rigci.orchestrator.triage.judge import judge


def create_app(farm: Farm, *, open_to_owner: bool = False, only_runs: bool = False) -> Starlette:
    """`only_runs` serves just what `rigci run` calls, which then need not wait for FastAPI."""
    if only_runs:
        app = Starlette(routes=[Route(f"{PREFIX}/runs/{{run_id:int}}", _follow)])
    else:
        from rigci.orchestrator.api.public import PublicApp

        app = PublicApp()
    app.router.routes[:0] = worker.ROUTES + worker_files.ROUTES
    app.state.farm = farm
    app.state.handovers = handovers = Handovers(farm, judge)
    app.state.heartbeats = Heartbeats(farm, lambda: handovers.busy)
    app.state.open = open_to_owner
    app.state.responses = responses = Counter[int]()
    app.add_middleware(Gate, farm=farm, open_to_owner=open_to_owner, responses=responses)
    app.add_exception_handler(Exception, errors.as_fault)
    for kind in errors.HANDLED:
        app.add_exception_handler(kind, errors.as_json)
    return app


async def _follow(request: Request) -> Response:
    """As the public route, for the client in this process."""
    farm, asked = request.app.state.farm, request.query_params
    reader = identify(farm, request.headers.get("authorization", "").removeprefix("Bearer "))
    wait, after = float(asked.get("wait", 0)), int(asked["after"]) if "after" in asked else None
    report = await awaited_report(farm, reader, request.path_params["run_id"], wait, after)
    return Response(report.model_dump_json(), media_type="application/json")
