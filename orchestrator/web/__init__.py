"""Pages for people."""

from fastapi import FastAPI

from orchestrator.api.errors import HANDLED
from orchestrator.farm import Farm
from orchestrator.web import (
    actions,
    artifacts,
    assets,
    badges,
    errors,
    jobs,
    lab,
    pulls,
    repos,
    runs,
    signin,
    tests,
)
from orchestrator.web.tickets import Tickets

PARTS = (runs, jobs, artifacts, repos, pulls, tests, lab, badges, actions, signin, assets)


def mount(app: FastAPI, farm: Farm) -> None:
    app.state.tickets = Tickets(farm)
    for part in PARTS:
        app.include_router(part.router, include_in_schema=False)
    for kind in HANDLED:
        app.add_exception_handler(kind, errors.as_page_or_json)
