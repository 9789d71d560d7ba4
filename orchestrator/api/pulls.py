"""Incidents."""

from fastapi import APIRouter
from pydantic import ConfigDict, Field

from flows.wire.record import Record
from orchestrator.api.access import Admin, Reader, RowId, TheFarm, readable_repos
from orchestrator.config.forge import WebAddress
from orchestrator.store import incidents
from orchestrator.store.incidents import Incident

router = APIRouter(tags=["incidents"])


class NewIncident(Record):
    model_config = ConfigDict(
        extra="forbid", str_strip_whitespace=True, use_attribute_docstrings=True
    )

    title: str = Field(min_length=1, max_length=200)
    repo: str | None = None
    """By default it concerns every repository."""
    url: WebAddress | None = Field(default=None, max_length=500)
    blocking: bool = False
    """Keeps the `rigci` status of every open pull request from turning green."""


@router.get("/incidents")
def list_incidents(farm: TheFarm, reader: Reader, closed: bool = False) -> list[Incident]:
    """The open ones, and with `closed` the past ones too."""
    readable = readable_repos(farm, reader)
    with farm.read() as db:
        found = incidents.search(db, closed_too=closed)
    return [one for one in found if readable is None or one.repo in (None, *readable)]


@router.post("/incidents")
def open_incident(farm: TheFarm, admin: Admin, incident: NewIncident) -> Incident:
    if incident.repo is not None:
        farm.repo(incident.repo)
    with farm.write() as db:
        return incidents.add(db, farm.now(), admin.name, **incident.model_dump())


@router.post("/incidents/{incident_id}/close")
def close_incident(farm: TheFarm, admin: Admin, incident_id: RowId) -> Incident:
    with farm.write() as db:
        return incidents.close(db, farm.now(), admin.name, incident_id)
