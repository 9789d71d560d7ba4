"""Logs as objects of a mebibyte or more, with what has come since the last one in the database.

So every server can show a live log, and a job with a short one can end while the store is down.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from rigci.orchestrator.files.logs import Log
from rigci.orchestrator.files.s3.bucket import Bucket
from rigci.orchestrator.files.uploads import GapError
from rigci.orchestrator.store import log_pieces, objects
from rigci.orchestrator.store.database import Database, Db
from rigci.orchestrator.store.log_pieces import Extent, Piece

_TAIL_BYTES = 1 << 20
_ROW_BYTES = 8 << 10
"""A row that is shorter takes in the next piece, which keeps the rows of a slow log few."""


class BucketLog(Log):
    def __init__(
        self, bucket: Bucket, database: Database, now: Callable[[], datetime], attempt_id: int
    ) -> None:
        self._bucket, self._database, self._now, self._id = bucket, database, now, attempt_id

    @property
    def size(self) -> int:
        with self._database.read() as db:
            return log_pieces.extent(db, self._id).size

    def append(self, offset: int, data: bytes) -> int:
        while True:
            with self._database.write() if data else self._database.read() as db:
                known = log_pieces.extent(db, self._id)
                if offset > known.size:
                    raise GapError(size=known.size)
                if not (new := data[known.size - offset :]):
                    return known.size
                if (end := known.size + len(new)) - known.tail <= _TAIL_BYTES:
                    joins = known.tail <= known.last > known.size - _ROW_BYTES
                    piece = _piece(db, self._id, known, known.last if joins else known.size, new)
                    log_pieces.put(db, self._id, known, piece)
                    return end
                tail = _Tail(self._id, known, _piece(db, self._id, known, known.tail, new))
            if _store(self._bucket, self._database, self._now(), [tail]):
                return end

    def close(self) -> None:
        """What the database has taken is safe already."""

    def delete(self, db: Db | None = None) -> None:
        if db is None:
            with self._database.write() as own:
                log_pieces.remove(own, self._id)
        else:
            log_pieces.remove(db, self._id)

    def read(self, offset: int, limit: int) -> bytes:
        with self._database.read() as db:
            pieces = log_pieces.between(db, self._id, offset, offset + limit) if limit else []
        return b"".join(
            self._content(one)[max(offset - one.start, 0) : offset + limit - one.start]
            for one in pieces
        )

    def _content(self, piece: Piece) -> bytes:
        if piece.key is None:
            return piece.data or b""
        return _fetched(self._bucket, piece.key, piece.end - piece.start)

    def _marks(self) -> list[tuple[int, int]]:
        with self._database.read() as db:
            return [(0, 0), *log_pieces.marks(db, self._id)]


class _Tail(NamedTuple):
    attempt_id: int
    known: Extent
    piece: Piece


def store_tails(bucket: Bucket, database: Database, now: datetime, ids: Iterable[int]) -> None:
    """Move those of the attempts' logs from the database to the store."""
    with database.read() as db:
        tails = [
            _Tail(one, known, _piece(db, one, known, known.tail))
            for one in ids
            if (known := log_pieces.extent(db, one)).tail < known.size
        ]
    if tails:
        _store(bucket, database, now, tails)


def _piece(db: Db, attempt_id: int, known: Extent, start: int, new: bytes = b"") -> Piece:
    """The tail from `start` on, and what is new."""
    held = log_pieces.between(db, attempt_id, start, known.size) if start < known.size else []
    data = b"".join([*(one.data or b"" for one in held), new])
    return Piece(start, known.size + len(new), known.lines + new.count(b"\n"), data=data)


def _store(bucket: Bucket, database: Database, now: datetime, tails: Sequence[_Tail]) -> bool:
    """False if another request has changed one of the logs meanwhile, which then stays as it is."""
    keyed, whole = {bucket.new_key("logs"): tail for tail in tails}, True
    with database.write() as db:
        objects.expect(db, keyed, now)
    for key, tail in keyed.items():
        bucket.put(key, tail.piece.data or b"")
    with database.write() as db:
        for key, (attempt_id, known, piece) in keyed.items():
            if log_pieces.extent(db, attempt_id) == known and objects.adopt(db, key):
                log_pieces.put(db, attempt_id, known, piece._replace(key=key, data=None))
            else:
                whole = False
    return whole


@lru_cache(maxsize=16)
def _fetched(bucket: Bucket, key: str, size: int) -> bytes:
    """A page reads many times around one place, and an object never changes."""
    return b"".join(bucket.chunks(key, 0, size))
