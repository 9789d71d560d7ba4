"""Attempts' logs, with a sparse index of line numbers."""

import bisect
import os
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from rigci.orchestrator.files.uploads import Piece, make_durable, size_of
from rigci.orchestrator.store.database import Db

_BLOCK = 1 << 20
_COUNT = struct.Struct("<Q")


class Log(ABC):
    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def append(self, offset: int, data: bytes) -> int:
        """Store a piece, and return the log's size."""

    @abstractmethod
    def close(self) -> None:
        """Have it survive a power cut."""

    @abstractmethod
    def delete(self, db: Db | None = None) -> None:
        """A caller that is in a write transaction gives it."""

    @abstractmethod
    def read(self, offset: int, limit: int) -> bytes: ...

    @abstractmethod
    def _marks(self) -> list[tuple[int, int]]:
        """Offsets from 0 on, each with the number of lines that have ended before it."""

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        for offset in range(start, end, _BLOCK):
            yield self.read(offset, min(_BLOCK, end - offset))

    def line_at(self, offset: int) -> int:
        """The number, from 1, of the line that holds a byte."""
        marks = self._marks()
        start, lines = marks[max(0, bisect.bisect(marks, offset, key=lambda mark: mark[0]) - 1)]
        rest = self.chunks(start, min(offset, self.size))
        return 1 + lines + sum(chunk.count(b"\n") for chunk in rest)

    def offset_of(self, line: int) -> int:
        """Where a line starts; the log's size for one past its end."""
        marks = self._marks()
        after = bisect.bisect_left(marks, line - 1, key=lambda mark: mark[1])
        offset, lines = marks[max(0, after - 1)]
        wanted, size = line - 1 - lines, self.size
        for chunk in self.chunks(offset, size):
            if (found := chunk.count(b"\n")) >= wanted:
                return offset + len(chunk) - len(chunk.split(b"\n", max(0, wanted))[-1])
            offset, wanted = offset + len(chunk), wanted - found
        return size


class LogFile(Log):
    """The index holds, for each whole mebibyte, how many lines have ended by its end."""

    def __init__(self, folder: Path, attempt_id: int) -> None:
        self.path = folder / str(attempt_id // 1000) / f"{attempt_id}.log"
        self._index = self.path.with_suffix(".lines")

    @property
    def size(self) -> int:
        return size_of(self.path)

    def append(self, offset: int, data: bytes) -> int:
        with Piece(self.path, offset) as piece:
            piece.write(data)
        size = self.size
        if size >= _BLOCK:
            self._extend_index(size)
        if len(data) >= _BLOCK and sys.platform == "linux":
            # This starts the writing to the disk, for which `close` would have to wait.
            with self.path.open("rb") as file:
                os.posix_fadvise(file.fileno(), offset, len(data), os.POSIX_FADV_DONTNEED)
        return size

    def close(self) -> None:
        make_durable(self.path)

    def delete(self, db: Db | None = None) -> None:
        self.path.unlink(missing_ok=True)
        self._index.unlink(missing_ok=True)

    def read(self, offset: int, limit: int) -> bytes:
        try:
            with self.path.open("rb") as file:
                file.seek(min(offset, self.size))
                return file.read(limit)
        except FileNotFoundError:
            return b""

    def _marks(self) -> list[tuple[int, int]]:
        return [(block * _BLOCK, lines) for block, lines in enumerate(self._counts())]

    def _counts(self) -> list[int]:
        """Lines ended before each block's start."""
        data = self._index.read_bytes() if self._index.exists() else b""
        whole = data[: len(data) - len(data) % _COUNT.size]
        return [0, *(count for (count,) in _COUNT.iter_unpack(whole))]

    def _extend_index(self, size: int) -> None:
        counts = self._counts()
        blocks, lines = len(counts) - 1, counts[-1]
        with Piece(self._index, blocks * _COUNT.size) as index:
            for chunk in self.chunks(blocks * _BLOCK, size - size % _BLOCK):
                lines += chunk.count(b"\n")
                index.write(_COUNT.pack(lines))
