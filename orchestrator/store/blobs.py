"""Artifacts' contents, stored once by their SHA-256."""

import hashlib
import os
import shutil
from pathlib import Path

from orchestrator.store.uploads import Piece, make_durable, size_of


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        return self.folder / digest[:2] / digest

    def keep(self, digest: str) -> bool:
        """Whether it is stored. If so it counts as new, so that retention spares it."""
        try:
            os.utime(self.path(digest))
        except FileNotFoundError:
            return False
        return True

    def uploads(self, attempt_id: int) -> Path:
        return self.folder / "uploads" / str(attempt_id)

    def received(self, attempt_id: int, name: str) -> int:
        return size_of(self.uploads(attempt_id) / name)

    def discard_uploads(self, attempt_id: int) -> None:
        shutil.rmtree(self.uploads(attempt_id), ignore_errors=True)


class Upload(Piece):
    """One request's part of a blob. It is hashed as it arrives, unless it resumes another.

    Its name is the sender's, who need not know the digest yet, and serves only to resume it.
    """

    def __init__(self, blobs: Blobs, attempt_id: int, name: str, offset: int) -> None:
        self._partial = blobs.uploads(attempt_id) / name
        if offset == 0:
            self._partial.unlink(missing_ok=True)
        super().__init__(self._partial, offset)
        self._blobs = blobs
        self._hash = None if offset else hashlib.sha256()

    def write(self, data: bytes) -> None:
        super().write(data)
        if self._hash:
            self._hash.update(data)

    def complete(self) -> str:
        """Move the whole file into the store, under the digest of what arrived."""
        self._file.close()
        if self._hash is None or size_of(self._partial) != self.end:
            with self._partial.open("rb") as file:
                self._hash = hashlib.file_digest(file, "sha256")
        target = self._blobs.path(self._hash.hexdigest())
        make_durable(self._partial)
        target.parent.mkdir(exist_ok=True)
        self._partial.replace(target)
        make_durable(target)
        return target.name
