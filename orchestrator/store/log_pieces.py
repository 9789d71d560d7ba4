"""The pieces of logs. Each is an object of the store, but those of a log's tail are held here."""

from typing import NamedTuple

from sqlalchemy import bindparam, exists, func, select, text

from rigci.orchestrator.store import objects
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.tables.runs import attempts
from rigci.orchestrator.store.tables.storage import log_pieces as pieces


class Piece(NamedTuple):
    start: int
    end: int
    lines: int
    """How many of the log's lines have ended by its end."""
    key: str | None = None
    data: bytes | None = None


class Extent(NamedTuple):
    size: int = 0
    lines: int = 0
    last: int = 0
    """Where its last piece starts."""
    tail: int = 0
    """Where its tail starts, which may be at its end."""


_IN_TAIL = text("key IS NULL")
_ATTEMPT = exists().where(attempts.c.id == pieces.c.attempt_id)
_ID = bindparam("id", type_=pieces.c.attempt_id.type)
_OWN, _FROM = pieces.c.attempt_id == _ID, bindparam("first", type_=pieces.c.start.type)
_held = pieces.alias()
_tail = select(func.min(_held.c.start)).where(_held.c.attempt_id == _ID, _IN_TAIL).scalar_subquery()
_EXTENT = (
    select(pieces.c.end, pieces.c.lines, pieces.c.start, func.coalesce(_tail, pieces.c.end))
    .where(_OWN)
    .order_by(pieces.c.start.desc())
    .limit(1)
)
_BETWEEN = (
    select(*pieces.c[Piece._fields])
    .where(_OWN, pieces.c.start < bindparam("until"), pieces.c.end > _FROM)
    .order_by(pieces.c.start)
)
_CUT = pieces.delete().where(_OWN, pieces.c.start >= _FROM)
_INSERT = pieces.insert()


def extent(db: Db, attempt_id: int) -> Extent:
    return Extent(*db.execute(_EXTENT, {"id": attempt_id}).first() or ())


def marks(db: Db, attempt_id: int) -> list[tuple[int, int]]:
    query = select(pieces.c.end, pieces.c.lines).filter_by(attempt_id=attempt_id)
    return [(row.end, row.lines) for row in db.execute(query.order_by(pieces.c.start))]


def between(db: Db, attempt_id: int, start: int, end: int) -> list[Piece]:
    rows = db.execute(_BETWEEN, {"id": attempt_id, "first": start, "until": end})
    return [Piece(*row) for row in rows]


def put(db: Db, attempt_id: int, known: Extent, piece: Piece) -> None:
    """In place of those of the tail that it covers."""
    if piece.start < known.size:
        db.execute(_CUT, {"id": attempt_id, "first": piece.start})
    db.execute(_INSERT, {"attempt_id": attempt_id, **piece._asdict()})


def remove(db: Db, attempt_id: int) -> None:
    gone = pieces.delete().filter_by(attempt_id=attempt_id).returning(pieces.c.key)
    objects.drop(db, db.scalars(gone).all())


def ended_with_tails(db: Db) -> list[int]:
    query = select(pieces.c.attempt_id).where(_IN_TAIL, ~_ATTEMPT.where(attempts.c.live))
    return list(db.scalars(query.distinct().limit(1000)))


def without_attempts(db: Db) -> list[int]:
    return list(db.scalars(select(pieces.c.attempt_id).where(~_ATTEMPT).distinct()))
