"""Pages for people."""

from fastapi import APIRouter
from starlette.applications import Starlette

from rigci.orchestrator.api.errors import HANDLED
from rigci.orchestrator.api.people import people_of
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.web import (
    actions,
    artifacts,
    history,
    jobs,
    lab,
    repos,
    runs,
    signin,
    start,
    visits,
)
from rigci.orchestrator.web.visits import Tickets

PARTS = (runs, jobs, artifacts, repos, history, lab, start, actions, signin, visits)
_pages = APIRouter()
for _part in PARTS:
    _pages.include_router(_part.router, include_in_schema=False)


def mount(app: Starlette, farm: Farm) -> None:
    if farm.config.sign_in:
        people_of(farm)  # A secret that is not set stops the start, and not the first person.
    app.state.tickets = Tickets(farm)
    app.router.routes += _pages.routes
    for kind in HANDLED:
        app.add_exception_handler(kind, signin.as_page_or_json)
