"""The commits that a server has made, which no other can fetch from the forge."""

from base64 import b64decode, b64encode
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import select

from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.tables.storage import merges


class Merged(NamedTuple):
    tip: str
    head: str
    pack: bytes
    """What it adds to those two parents."""


def find(db: Db, repo: str, commit: str) -> Merged | None:
    row = db.execute(select(merges).filter_by(repo=repo, commit=commit)).first()
    return Merged(row.tip, row.head, b64decode(row.pack)) if row else None


def add(db: Db, repo: str, commit: str, merged: Merged, now: datetime) -> None:
    db.execute(merges.delete().filter_by(repo=repo, commit=commit))
    values = merged._asdict() | {"pack": b64encode(merged.pack).decode()}
    db.execute(merges.insert().values(repo=repo, commit=commit, made=now, **values))


def forget(db: Db, repo: str, before: datetime, needed: Collection[str]) -> None:
    old = select(merges.c.commit).filter_by(repo=repo).where(merges.c.made < before)
    for commit in set(db.scalars(old)).difference(needed):
        db.execute(merges.delete().filter_by(repo=repo, commit=commit))
