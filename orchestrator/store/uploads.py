"""Files that arrive in pieces, any of which may be sent twice."""

import os
import sys
from pathlib import Path
from types import TracebackType
from typing import Self

from flows.errors import ConflictError


class GapError(ConflictError):
    """A piece starts past the end of what has arrived. `held` tells the sender where to resume."""

    def __init__(self, **held: int) -> None:
        super().__init__(f"an earlier piece is missing; the server holds {held}")
        self.held = held


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def make_durable(path: Path) -> None:
    """Have the file, and its name, survive a power cut."""
    for one in [path] if sys.platform == "win32" else [path, path.parent]:
        descriptor = os.open(one, os.O_RDWR if one is path else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Piece:
    """Writes at an offset. Two copies of a piece write the same bytes, so they need no lock."""

    def __init__(self, path: Path, offset: int) -> None:
        if offset > (size := size_of(path)):
            raise GapError(size=size)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self._file = path.open("r+b")
        self._known = size
        self.end = offset

    def write(self, data: bytes) -> None:
        """What has arrived before is never overwritten."""
        repeated = min(len(data), max(0, self._known - self.end))
        self._file.seek(self.end + repeated)
        self._file.write(memoryview(data)[repeated:])
        self.end += len(data)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        self._file.close()
