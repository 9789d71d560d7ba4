"""People who signed in through a provider, and their sessions, of which only hashes are stored.

A person's row outlasts their sessions, so that their name in the audit trail stays theirs.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from itertools import count

from sqlalchemy import func, select, union_all

from rigci.flows.errors import ConflictError
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.tables.service import people, sessions, tokens

_RIGCIS_OWN = ("rigci", "triage", "local", "push", "schedule")


@dataclass(frozen=True, kw_only=True)
class Session:
    name: str
    in_browser: bool
    groups: tuple[str, ...]
    grant: str
    """Encrypted."""
    checked: datetime
    """When the provider last named the groups."""


def name_for(db: Db, subject: str, login: str, now: datetime) -> str:
    """Their first login, with a number if a token or another person has ever had that name."""
    if known := db.scalar(select(people.c.name).filter_by(subject=subject)):
        return str(known)
    stem = re.sub(r"[^\w.@+-]", "_", login, flags=re.ASCII)[:100]
    names = union_all(*(select(func.lower(table.c.name)) for table in (people, tokens)))
    taken = {*db.scalars(names), *_RIGCIS_OWN}
    candidates = (stem if number == 1 else f"{stem}#{number}" for number in count(1))
    name = next(one for one in candidates if one.lower() not in taken)
    db.execute(people.insert().values(name=name, subject=subject, groups=(), grant="", checked=now))
    return name


def note_check(db: Db, name: str, groups: tuple[str, ...], grant: str, now: datetime) -> None:
    db.execute(people.update().filter_by(name=name).values(groups=groups, grant=grant, checked=now))


def session(db: Db, digest: str, now: datetime) -> Session | None:
    query = (
        select(*sessions.c["name", "in_browser"], *people.c["groups", "grant", "checked"])
        .join_from(sessions, people, people.c.name == sessions.c.name)
        .where(sessions.c.digest == digest, sessions.c.expires > now)
    )
    row = db.execute(query).mappings().first()
    return None if row is None else Session(**row)


def add_session(db: Db, digest: str, name: str, expires: datetime, *, in_browser: bool) -> None:
    if db.scalar(select(sessions.c.name).filter_by(digest=digest)):
        raise ConflictError("this link has been used; run `rigci login` again for a new one")
    values = {"digest": digest, "name": name, "expires": expires, "in_browser": in_browser}
    db.execute(sessions.insert(), values)


def end_sessions(db: Db, now: datetime, **equal: str) -> list[str]:
    """Returns whose they were. It also drops expired ones, and grants that no session needs."""
    db.execute(sessions.delete().where(sessions.c.expires <= now))
    names = list(db.scalars(sessions.delete().filter_by(**equal).returning(sessions.c.name)))
    unneeded = people.c.name.not_in(select(sessions.c.name))
    db.execute(people.update().where(unneeded, people.c.grant != "").values(grant="", groups=()))
    return names
