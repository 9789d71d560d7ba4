"""Tokens. Only their hashes are stored."""

import hashlib
import re
import secrets
from datetime import datetime

from sqlalchemy import bindparam, select

from rigci.flows.errors import ConflictError, InputError, NotFoundError
from rigci.flows.wire.record import Record
from rigci.orchestrator.model.records import Caller, Role
from rigci.orchestrator.store import audit
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.tables.service import tokens

_ACTIVE = tokens.c.revoked.is_(None)
_BEARER = select(tokens.c.name, tokens.c.role).where(
    tokens.c.digest == bindparam("digest"), _ACTIVE
)


class TokenInfo(Record):
    name: str
    role: Role
    created: datetime
    revoked: datetime | None


def generate() -> str:
    return f"rigci_{secrets.token_urlsafe(32)}"


def digest(token: str) -> str:
    # A token has 256 random bits, so a fast hash is as safe as a slow one.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def create(db: Db, name: str, role: Role, *, actor: str, now: datetime) -> str:
    if not re.fullmatch(r"\w[\w.@-]{0,99}", name, re.ASCII):
        raise InputError(f"{name!r} cannot name a token: use letters, digits and . _ @ -")
    if db.scalar(select(tokens.c.id).where(tokens.c.name == name, _ACTIVE)):
        raise ConflictError(f"there is a token named {name}; revoke it, or choose another name")
    token = generate()
    db.execute(tokens.insert().values(name=name, role=role, digest=digest(token), created=now))
    audit.record(db, now, actor, "token-create", name, role)
    return token


def revoke(db: Db, name: str, *, actor: str, now: datetime) -> None:
    change = tokens.update().where(tokens.c.name == name, _ACTIVE).values(revoked=now)
    if not db.execute(change).rowcount:
        raise NotFoundError(f"there is no token named {name}; `rigci token list` shows them")
    audit.record(db, now, actor, "token-revoke", name)


def listing(db: Db) -> list[TokenInfo]:
    query = select(*tokens.c["name", "role", "created", "revoked"]).order_by(tokens.c.id)
    return [TokenInfo(**row) for row in db.execute(query).mappings()]


def bearer(db: Db, token_digest: str) -> Caller | None:
    row = db.execute(_BEARER, {"digest": token_digest}).first()
    return None if row is None else Caller(name=row.name, role=row.role)
