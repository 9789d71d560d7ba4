"""Tokens. Only their hashes are stored."""

import hashlib
import re
import secrets
from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, func, select

from rigci.flows.errors import ConflictError, InputError, NotFoundError
from rigci.flows.wire.record import Record
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.store import audit
from rigci.orchestrator.store.database import Db, records
from rigci.orchestrator.store.people import end_sessions
from rigci.orchestrator.store.tables.columns import among
from rigci.orchestrator.store.tables.service import people, tokens

_ACTIVE = tokens.c.revoked.is_(None)


class TokenInfo(Record):
    name: str
    role: Role
    created: datetime
    revoked: datetime | None
    repos: tuple[str, ...]
    """Empty if it holds for the whole farm."""
    expires: datetime | None


_INFOS = select(*tokens.c[tuple(TokenInfo.model_fields)])
_BEARER = _INFOS.where(tokens.c.digest == bindparam("digest"), _ACTIVE)
_BEARERS = _INFOS.add_columns(tokens.c.digest).where(among(tokens.c.digest, "digests"), _ACTIVE)


def generate() -> str:
    return f"rigci_{secrets.token_urlsafe(32)}"


def digest(token: str) -> str:
    # A token has 256 random bits, so a fast hash is as safe as a slow one.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def create(
    db: Db,
    name: str,
    role: Role,
    *,
    actor: str,
    now: datetime,
    repos: Collection[str] = (),
    expires: datetime | None = None,
) -> str:
    if not re.fullmatch(r"\w[\w.@-]{0,99}", name, re.ASCII):
        raise InputError(f"{name!r} cannot name a token: use letters, digits and . _ @ -")
    if db.scalar(select(people.c.name).where(func.lower(people.c.name) == name.lower())):
        raise ConflictError(f"{name} is a person who signs in; choose another, such as {name}-bot")
    expired = tokens.update().where(tokens.c.name == name, _ACTIVE, tokens.c.expires <= now)
    db.execute(expired.values(revoked=now))
    if db.scalar(select(tokens.c.id).where(tokens.c.name == name, _ACTIVE)):
        raise ConflictError(f"there is a token named {name}; revoke it, or choose another name")
    token, repos = generate(), tuple(sorted(set(repos)))
    values = {"name": name, "role": role, "repos": repos, "expires": expires}
    db.execute(tokens.insert().values(digest=digest(token), created=now, **values))
    detail = role + (f" in {', '.join(repos)}" if repos else "")
    detail += f" until {expires:%F %R} UTC" if expires else ""
    audit.record(db, now, actor, "token-create", name, detail)
    return token


def revoke(db: Db, name: str, *, actor: str, now: datetime) -> None:
    """A person's name ends their sessions."""
    change = tokens.update().where(tokens.c.name == name, _ACTIVE).values(revoked=now)
    if not (db.execute(change).rowcount or end_sessions(db, now, name=name)):
        raise NotFoundError(f"there is no token named {name}; `rigci token list` shows them")
    audit.record(db, now, actor, "token-revoke", name)


def listing(db: Db) -> list[TokenInfo]:
    return records(TokenInfo, db, _INFOS.order_by(tokens.c.id))


def bearers(db: Db, digests: Collection[str]) -> dict[str, TokenInfo]:
    """By digest. They are not revoked, but may have expired."""
    rows = records(dict[str, Any], db, _BEARERS, digests=list(digests))
    return {row["digest"]: TokenInfo(**row) for row in rows}


def bearer(db: Db, token_digest: str) -> TokenInfo | None:
    """It is not revoked, but may have expired."""
    return next(iter(records(TokenInfo, db, _BEARER, digest=token_digest)), None)
