"""Artifacts' contents, stored once by their SHA-256."""

import hashlib
import os
import shutil
from pathlib import Path

from flows.errors import InputError
from orchestrator.store.uploads import Piece, make_durable, size_of


class CorruptUploadError(InputError):
    """The bytes are not the ones that the digest names."""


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

    def received(self, attempt_id: int, digest: str) -> int:
        return size_of(self.uploads(attempt_id) / digest)

    def discard_uploads(self, attempt_id: int) -> None:
        shutil.rmtree(self.uploads(attempt_id), ignore_errors=True)


class Upload(Piece):
    """One request's part of a blob. It is hashed as it arrives, unless it resumes another."""

    def __init__(self, blobs: Blobs, attempt_id: int, digest: str, offset: int) -> None:
        self._partial = blobs.uploads(attempt_id) / digest
        if offset == 0:
            self._partial.unlink(missing_ok=True)
        super().__init__(self._partial, offset)
        self._target = blobs.path(digest)
        self._hash = None if offset else hashlib.sha256()

    def write(self, data: bytes) -> None:
        super().write(data)
        if self._hash:
            self._hash.update(data)

    def complete(self) -> None:
        """Check the whole file and move it into the store."""
        self._file.close()
        if self._hash is None or size_of(self._partial) != self.end:
            with self._partial.open("rb") as file:
                self._hash = hashlib.file_digest(file, "sha256")
        if self._hash.hexdigest() != self._target.name:
            self._partial.unlink()
            raise CorruptUploadError(f"the upload does not have the SHA-256 {self._target.name}")
        make_durable(self._partial)
        self._target.parent.mkdir(exist_ok=True)
        self._partial.replace(self._target)
        make_durable(self._target)
