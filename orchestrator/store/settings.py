"""Small values that all servers of a farm with `storage` share."""

from sqlalchemy import inspect, select

from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.tables.storage import settings

STORAGE = "storage"
"""The `storage.url` of the farm's files, from when they have begun to leave the data folder."""


def get(db: Db, name: str) -> str:
    return db.scalar(select(settings.c.value).filter_by(name=name)) or ""


def put(db: Db, name: str, value: str) -> None:
    if not db.execute(settings.update().filter_by(name=name).values(value=value)).rowcount:
        db.execute(settings.insert().values(name=name, value=value))


def storage_url(db: Db) -> str:
    """Also of a database that has not been migrated."""
    return get(db, STORAGE) if inspect(db).has_table(settings.name) else ""
