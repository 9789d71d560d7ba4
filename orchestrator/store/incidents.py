"""Notices that every open pull request shows, such as a lab that is down."""

from datetime import datetime

from sqlalchemy import or_, select

from rigci.flows.errors import ConflictError, NotFoundError
from rigci.flows.wire.record import Record
from rigci.orchestrator.store import audit, pulls
from rigci.orchestrator.store.database import Db, records
from rigci.orchestrator.store.tables.pulls import incidents


class Incident(Record):
    id: int
    repo: str | None
    """None for every repository."""
    title: str
    url: str | None
    blocking: bool
    opened: datetime
    opened_by: str
    closed: datetime | None
    closed_by: str | None


def get(db: Db, incident_id: int) -> Incident:
    row = db.execute(select(incidents).where(incidents.c.id == incident_id)).mappings().first()
    if row is None:
        raise NotFoundError(f"there is no incident {incident_id}; `rigci incidents` lists them")
    return Incident(**row)


def search(db: Db, repo: str | None = None, *, closed_too: bool = False) -> list[Incident]:
    """The open ones first, then the newest."""
    query = select(incidents).order_by(incidents.c.closed.is_not(None), incidents.c.id.desc())
    if repo is not None:
        query = query.where(or_(incidents.c.repo == repo, incidents.c.repo.is_(None)))
    if not closed_too:
        query = query.where(incidents.c.closed.is_(None))
    return records(Incident, db, query.limit(1000))


def add(
    db: Db,
    now: datetime,
    actor: str,
    *,
    repo: str | None,
    title: str,
    url: str | None,
    blocking: bool,
) -> Incident:
    values = {"repo": repo, "title": title, "url": url, "blocking": blocking}
    insert = incidents.insert().values(opened=now, opened_by=actor, **values)
    incident = get(db, db.execute(insert.returning(incidents.c.id)).scalar_one())
    _announce(db, now, actor, "open-incident", incident)
    return incident


def close(db: Db, now: datetime, actor: str, incident_id: int) -> Incident:
    incident = get(db, incident_id)
    if incident.closed:
        raise ConflictError(f"{incident.closed_by} has closed incident {incident_id} already")
    db.execute(incidents.update().filter_by(id=incident_id).values(closed=now, closed_by=actor))
    _announce(db, now, actor, "close-incident", incident)
    return get(db, incident_id)


def _announce(db: Db, now: datetime, actor: str, action: str, incident: Incident) -> None:
    audit.record(db, now, actor, action, f"incident {incident.id}", incident.title)
    if incident.repo:
        pulls.touch(db, repo=incident.repo, open=True)
    else:
        pulls.touch(db, open=True)
