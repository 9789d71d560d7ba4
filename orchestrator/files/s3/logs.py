"""Logs as objects of a mebibyte or more, with what has come since the last one in the database.

So every server can show a live log, and a job with a short one can end while the store is down.
"""

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache

from rigci.orchestrator.files.logs import Log
from rigci.orchestrator.files.s3.bucket import Bucket
from rigci.orchestrator.files.uploads import GapError
from rigci.orchestrator.store import log_pieces, objects
from rigci.orchestrator.store.database import Database, Db
from rigci.orchestrator.store.log_pieces import Piece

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
            return log_pieces.extent(db, self._id)[0]

    def append(self, offset: int, data: bytes) -> int:
        while (size := self._extend(offset, data, _TAIL_BYTES)) is None:
            pass
        return size

    def store_tail(self) -> None:
        """Move it from the database to the store."""
        self._extend(0, b"", 0)

    def _extend(self, offset: int, data: bytes, room: int) -> int | None:
        """None if another request has changed the log meanwhile."""
        with self._database.read() as db:
            size, lines = log_pieces.extent(db, self._id)
            if offset > size:
                raise GapError(size=size)
            new, starts = data[size - offset :], log_pieces.tail_starts(db, self._id)
            start, end = starts[0] if starts else size, size + len(new)
            if not (leaves := end - start > room):
                if not new:
                    return size
                start = starts[-1] if starts and size - starts[-1] < _ROW_BYTES else size
            tail = log_pieces.between(db, self._id, start, size)
        content, key = b"".join([*(piece.data or b"" for piece in tail), new]), None
        if leaves:
            with self._database.write() as db:
                objects.expect(db, key := self._bucket.new_key("logs"), self._now())
            self._bucket.put(key, content)
        piece = Piece(start, end, lines + new.count(b"\n"), key, None if key else content)
        with self._database.write() as db:
            found = log_pieces.extent(db, self._id)[0], log_pieces.tail_starts(db, self._id)
            if found != (size, starts) or (key and not objects.adopt(db, key)):
                return None
            log_pieces.put(db, self._id, piece)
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


@lru_cache(maxsize=16)
def _fetched(bucket: Bucket, key: str, size: int) -> bytes:
    """A page reads many times around one place, and an object never changes."""
    return b"".join(bucket.chunks(key, 0, size))
