"""Queries about the entries of keyed caches."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Select, func, select

from rigci.orchestrator.store.database import Db, records
from rigci.orchestrator.store.tables.sharing import caches


@dataclass(frozen=True, kw_only=True, slots=True)
class CacheEntry:
    id: int
    repo: str
    shelf: str
    """A hash of who may write it, its paths, and the kind of host."""
    key: str
    commit: str
    """What was checked out when it was made."""
    lasting: bool
    """It is the default branch's, from which others start."""
    sha256: str
    size: int
    used: datetime


def _fetch(db: Db, query: Select[Any]) -> list[CacheEntry]:
    return records(CacheEntry, db, query)


def starting_with(db: Db, repo: str, shelf: str, prefix: str, limit: int) -> list[CacheEntry]:
    """The exact key first, and then the newest."""
    starts = func.substr(caches.c.key, 1, len(prefix), type_=caches.c.key.type) == prefix
    query = select(caches).filter_by(repo=repo, shelf=shelf).where(starts)
    return _fetch(db, query.order_by(caches.c.key != prefix, caches.c.id.desc()).limit(limit))


def search(db: Db, **equal: str) -> list[CacheEntry]:
    """In the order in which they make room for others."""
    order = (caches.c.lasting, caches.c.used, caches.c.id)
    return _fetch(db, select(caches).filter_by(**equal).order_by(*order))


def add(db: Db, **values: Any) -> None:
    db.execute(caches.insert(), values)


def mark_used(db: Db, entry: CacheEntry, now: datetime) -> None:
    db.execute(caches.update().where(caches.c.id == entry.id).values(used=now))


def remove(db: Db, entries: Collection[CacheEntry]) -> None:
    db.execute(caches.delete().where(caches.c.id.in_([entry.id for entry in entries])))
