"""The pieces of logs. Each is an object of the store, but those of a log's tail are held here."""

from typing import NamedTuple

from sqlalchemy import exists, select, text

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


_PIECES = select(*pieces.c[Piece._fields]).order_by(pieces.c.start)
_IN_TAIL = text("key IS NULL")
_ATTEMPT = exists().where(attempts.c.id == pieces.c.attempt_id)


def extent(db: Db, attempt_id: int) -> tuple[int, int]:
    """The log's bytes and lines."""
    query = select(pieces.c.end, pieces.c.lines).filter_by(attempt_id=attempt_id)
    row = db.execute(query.order_by(pieces.c.start.desc()).limit(1)).first()
    return (row.end, row.lines) if row else (0, 0)


def marks(db: Db, attempt_id: int) -> list[tuple[int, int]]:
    query = select(pieces.c.end, pieces.c.lines).filter_by(attempt_id=attempt_id)
    return [(row.end, row.lines) for row in db.execute(query.order_by(pieces.c.start))]


def between(db: Db, attempt_id: int, start: int, end: int) -> list[Piece]:
    query = _PIECES.filter_by(attempt_id=attempt_id)
    rows = db.execute(query.where(pieces.c.start < end, pieces.c.end > start))
    return [Piece(*row) for row in rows]


def tail_starts(db: Db, attempt_id: int) -> list[int]:
    query = select(pieces.c.start).filter_by(attempt_id=attempt_id).where(_IN_TAIL)
    return sorted(db.scalars(query))


def put(db: Db, attempt_id: int, piece: Piece) -> None:
    """In place of those of the tail that it covers."""
    own = pieces.delete().filter_by(attempt_id=attempt_id)
    db.execute(own.where(pieces.c.start >= piece.start))
    db.execute(pieces.insert().values(attempt_id=attempt_id, **piece._asdict()))


def remove(db: Db, attempt_id: int) -> None:
    gone = pieces.delete().filter_by(attempt_id=attempt_id).returning(pieces.c.key)
    objects.drop(db, db.scalars(gone).all())


def ended_with_tails(db: Db) -> list[int]:
    query = select(pieces.c.attempt_id).where(_IN_TAIL, ~_ATTEMPT.where(attempts.c.live))
    return list(db.scalars(query.distinct().limit(1000)))


def without_attempts(db: Db) -> list[int]:
    return list(db.scalars(select(pieces.c.attempt_id).where(~_ATTEMPT).distinct()))
