"""Artifacts' contents, stored once by their SHA-256. Small ones share a blob, their bundle."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rigci.flows.wire.spec import Artifact
from rigci.orchestrator.files.uploads import GapError, Piece, make_durable, size_of


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        return self.folder / digest[:2] / digest

    def keep(self, digest: str) -> bool:
        """Whether it is stored. If so it counts as new, so that retention spares it."""
        return _renew(self.path(digest))

    def was_sent_by(self, worker: str, digest: str) -> bool:
        return _renew(self._receipt(worker, digest))

    def note_sender(self, worker: str, digest: str) -> None:
        (receipt := self._receipt(worker, digest)).parent.mkdir(exist_ok=True)
        receipt.touch()

    def _receipt(self, worker: str, digest: str) -> Path:
        return self.folder / "receipts" / hashlib.sha256(f"{digest} {worker}".encode()).hexdigest()

    def keep_all(self, files: Iterable[Artifact]) -> bool:
        return all(map(self.keep, {file.blob for file in files}))

    def size(self, digest: str) -> int:
        return size_of(self.path(digest))

    def read(self, digest: str, start: int, size: int) -> bytes:
        with self.path(digest).open("rb") as file:
            file.seek(start)
            return file.read(size)

    def put(self, chunks: Iterable[bytes]) -> str:
        """Store what the server itself has made, and return its digest."""
        draft, digest = self.folder / f".{secrets.token_hex(16)}", hashlib.sha256()
        self.folder.mkdir(exist_ok=True)
        try:
            with draft.open("xb") as file:
                for chunk in chunks:
                    file.write(chunk)
                    digest.update(chunk)
            make_durable(draft)
            (target := self.path(digest.hexdigest())).parent.mkdir(exist_ok=True)
            make_durable(draft.replace(target))
        finally:
            draft.unlink(missing_ok=True)
        return target.name

    def delete(self, digest: str) -> None:
        self.path(digest).unlink(missing_ok=True)

    def uploads(self, attempt_id: int) -> Path:
        return self.folder / "uploads" / str(attempt_id)

    def received(self, attempt_id: int, name: str) -> int:
        return size_of(self.uploads(attempt_id) / name)

    def discard_uploads(self, attempt_id: int) -> None:
        shutil.rmtree(self.uploads(attempt_id), ignore_errors=True)


def _renew(path: Path) -> bool:
    try:
        os.utime(path)
    except FileNotFoundError:
        return False
    return True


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

    def complete(self, worker: str) -> str:
        """Move the whole file into the store, under the digest of what arrived."""
        whole = self._take()
        if self._hash is None:
            with whole.open("rb") as file:
                self._hash = hashlib.file_digest(file, "sha256")
        target = self._blobs.path(self._hash.hexdigest())
        make_durable(whole)
        target.parent.mkdir(exist_ok=True)
        self._blobs.note_sender(worker, target.name)
        whole.replace(target)
        make_durable(target)
        return target.name

    def _take(self) -> Path:
        """A late copy of this request may have put another file under the name, or taken it."""
        written = os.fstat(self._file.fileno())
        self._file.close()
        taken = self._partial.with_suffix(f".{secrets.token_hex(8)}")
        with suppress(FileNotFoundError):
            found = self._partial.replace(taken).stat()
            if os.path.samestat(found, written) and found.st_size == self.end:
                return taken
        raise GapError(size=0)
