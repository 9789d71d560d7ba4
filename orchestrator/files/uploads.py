"""Files that arrive in pieces, any of which may be sent twice, and how much an attempt may send."""

import os
import sys
from pathlib import Path
from types import TracebackType
from typing import Self

from filelock import FileLock

from rigci.flows.errors import ConflictError, RigciError

CHUNK = 1 << 20


class StorageError(RigciError):
    """The store that the config's `storage` names cannot be used. The same call may work later."""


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
        if not size:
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

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        self.close()


FILES = 10_000


def reserve(uploads: Path, name: str, size: int, limit: int) -> bool:
    """Whether the blob fits beside the attempt's others. Asking again for one costs nothing."""
    uploads.mkdir(parents=True, exist_ok=True)
    own, totals = uploads / f"{name}.size", uploads / "totals"
    with FileLock(uploads / "totals.lock", poll_interval=0.001):
        before = next(iter(_numbers(own)), None)
        if before is not None and size <= before:
            return True
        files, total = _numbers(totals) or [0, 0]
        files, total = files + (before is None), total + size - (before or 0)
        if files > FILES or total > limit:
            return False
        # In this order, a crash between the two never counts a blob twice.
        _store(own, size)
        _store(totals, files, total)
    return True


def _numbers(file: Path) -> list[int]:
    """A power cut may have left it empty."""
    return [int(word) for word in file.read_text().split()] if file.exists() else []


def _store(file: Path, *numbers: int) -> None:
    draft = file.with_suffix(".new")
    draft.write_text(" ".join(map(str, numbers)))
    draft.replace(file)
