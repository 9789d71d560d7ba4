"""For operators: the audit trail, metrics, and what `rigci doctor` asks."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from rigci.orchestrator.api.access import Admin, TheFarm, User
from rigci.orchestrator.api.worker import Visitor
from rigci.orchestrator.config.server import broker_url
from rigci.orchestrator.lab.dispatch import identity
from rigci.orchestrator.store import audit
from rigci.orchestrator.store.audit import AuditEntry

router = APIRouter(tags=["operations"])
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


@router.get("/worker/identity", include_in_schema=False)
def identify_worker(worker: Visitor) -> dict[str, str | None]:
    return {"name": worker.name, "broker": identity(broker_url(worker.farm.config))}


@unprefixed.get("/metrics")
def get_metrics(farm: TheFarm, _: User, request: Request) -> Response:
    """Not public, since it names repositories, workers and devices."""
    from rigci.orchestrator.operations.metrics import exposition

    text = exposition(farm, dict(request.app.state.responses))
    return Response(text, media_type="text/plain; version=0.0.4")
