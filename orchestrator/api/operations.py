"""The audit trail, metrics, and what `rigci doctor` and `rigci login` ask."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from rigci.flows.wire.protocol import PROTOCOL
from rigci.flows.wire.record import Record
from rigci.orchestrator.api.routing import Admin, Bearer, SomeUser, TheFarm, User, api_router
from rigci.orchestrator.api.worker_routing import visitor
from rigci.orchestrator.config.server import broker_url
from rigci.orchestrator.lab.dispatch import identity
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.store import audit, people, tokens
from rigci.orchestrator.store.audit import AuditEntry

router = api_router(tags=["operations"])
unprefixed = APIRouter(include_in_schema=False)


@router.get("/audit")
def list_audit(
    farm: TheFarm,
    _: Admin,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    before: Annotated[int | None, Query(ge=0, lt=2**53)] = None,
) -> list[AuditEntry]:
    """Newest first. For the next page, pass the last id as `before`."""
    with farm.read() as db:
        return audit.newest(db, limit, before)


class Me(Record):
    name: str
    role: Role | None
    """On the whole farm."""
    repos: dict[str, Role]
    rights: str
    """Both, in words."""


@router.get("/me")
def show_me(user: SomeUser) -> Me:
    return Me(name=user.name, role=user.role, repos=dict(user.repos), rights=user.rights)


@router.get("/login")
def find_login_page(farm: TheFarm) -> dict[str, str | None]:
    """The page on which a person confirms `rigci login`; none if the server takes only tokens."""
    return {"page": f"{farm.url}/login" if farm.config.sign_in else None}


@router.post("/logout", status_code=204)
def log_out(farm: TheFarm, _: SomeUser, bearer: Bearer) -> None:
    """Ends the caller's session from `rigci login`. A token that an admin made stays valid."""
    if bearer:
        with farm.write() as db:
            for name in people.end_sessions(
                db, farm.now(), digest=tokens.digest(bearer.credentials)
            ):
                audit.record(db, farm.now(), name, "sign-out", "command line")


@router.get("/worker/identity", include_in_schema=False)
def identify_worker(request: Request) -> dict[str, str | int | None]:
    worker = visitor(request)
    broker = identity(broker_url(worker.farm.config))
    return {"name": worker.name, "broker": broker, "protocol": PROTOCOL}


@unprefixed.get("/metrics")
def get_metrics(farm: TheFarm, _: User, request: Request) -> Response:
    """Not public, since it names repositories, workers and devices."""
    from rigci.orchestrator.operations.metrics import exposition

    text = exposition(farm, dict(request.app.state.responses))
    return Response(text, media_type="text/plain; version=0.0.4")
