"""Artifacts' contents, stored once by their SHA-256. Small ones share a blob, their bundle."""

import hashlib
import os
import secrets
import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from rigci.flows.aging import Cutoff
from rigci.flows.errors import NotFoundError
from rigci.flows.wire.spec import Artifact
from rigci.orchestrator.files.uploads import CHUNK, GapError, Piece, make_durable, reserve, size_of
from rigci.orchestrator.store.database import Db

_FLUSH_BYTES = 32 << 20
_CHUNKS_AHEAD = 8


class Arriving(Protocol):
    """One request's part of a blob.

    Its name is the sender's, who need not know the digest yet, and serves only to resume it.
    """

    end: int

    def write(self, data: bytes) -> None: ...

    def complete(self, worker: str) -> str:
        """Store the whole, under the digest of what arrived."""

    def close(self) -> None: ...


class Blobs(Protocol):
    """Each has a time of last use, by which retention goes. A receipt says who may name one."""

    def keep(self, digests: Iterable[str]) -> dict[str, int]:
        """The sizes of those that are stored, which count as used now."""

    def keep_all(self, db: Db, files: Iterable[Artifact], *, renew: bool = True) -> bool:
        """The one call that fits in a write transaction, and with `renew` needs one."""

    def size(self, digest: str) -> int | None: ...

    def is_whole(self, digest: str) -> bool:
        """Whether its content is really there."""

    def sent_by(self, sender: str, digests: Iterable[str]) -> set[str]: ...

    def note_sender(self, sender: str, digest: str) -> None: ...

    def chunks(self, digest: str, start: int, size: int) -> Iterator[bytes]: ...

    def put(self, chunks: Iterable[bytes]) -> str:
        """Store what the server itself has made, and return its digest."""

    def delete(self, digest: str) -> None: ...

    def reserve(self, attempt_id: int, name: str, size: int, limit: int) -> bool:
        """Whether an upload fits beside the attempt's others."""

    def upload(self, attempt_id: int, name: str, offset: int, size: int) -> Arriving: ...

    def received(self, attempt_id: int, name: str) -> int:
        """Where that upload resumes."""

    def uploading(self) -> list[int]:
        """The attempts that have uploads."""

    def discard_uploads(self, attempt_id: int) -> None: ...

    def expire(self, cutoff: Cutoff) -> Iterator[bool]:
        """Delete the old ones. Each step says whether it did, and the caller may stop after any."""


def receipt(sender: str, digest: str) -> str:
    return hashlib.sha256(f"{digest} {sender}".encode()).hexdigest()


class FolderBlobs:
    """A file's time is that of its last use, so that they cost the database nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        return self.folder / digest[:2] / digest

    def keep(self, digests: Iterable[str]) -> dict[str, int]:
        return {one: size_of(path) for one in digests if _renew(path := self.path(one))}

    def keep_all(self, db: Db, files: Iterable[Artifact], *, renew: bool = True) -> bool:
        paths = map(self.path, {file.blob for file in files})
        return all(map(_renew if renew else Path.exists, paths))

    def size(self, digest: str) -> int | None:
        try:
            return self.path(digest).stat().st_size
        except FileNotFoundError:
            return None

    def is_whole(self, digest: str) -> bool:
        return self.path(digest).exists()

    def sent_by(self, sender: str, digests: Iterable[str]) -> set[str]:
        return {one for one in digests if _renew(self._receipt(sender, one))}

    def note_sender(self, sender: str, digest: str) -> None:
        (file := self._receipt(sender, digest)).parent.mkdir(exist_ok=True)
        file.touch()

    def _receipt(self, sender: str, digest: str) -> Path:
        return self.folder / "receipts" / receipt(sender, digest)

    def chunks(self, digest: str, start: int, size: int) -> Iterator[bytes]:
        try:
            file = self.path(digest).open("rb", buffering=0)
        except FileNotFoundError:
            raise NotFoundError("that file is no longer kept") from None
        with file:
            file.seek(start)
            while chunk := file.read(min(CHUNK, size)):
                size -= len(chunk)
                yield chunk

    def put(self, chunks: Iterable[bytes]) -> str:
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

    def reserve(self, attempt_id: int, name: str, size: int, limit: int) -> bool:
        return reserve(self.uploads(attempt_id), name, size, limit)

    def upload(self, attempt_id: int, name: str, offset: int, size: int) -> "Upload":
        return Upload(self, attempt_id, name, offset)

    def uploading(self) -> list[int]:
        return [int(one.name) for one in self.folder.glob("uploads/*") if one.name.isdecimal()]

    def received(self, attempt_id: int, name: str) -> int:
        return size_of(self.uploads(attempt_id) / name)

    def discard_uploads(self, attempt_id: int) -> None:
        shutil.rmtree(self.uploads(attempt_id), ignore_errors=True)

    def expire(self, cutoff: Cutoff) -> Iterator[bool]:
        for blob in self.folder.glob("??/*"):
            with suppress(FileNotFoundError):  # A cache's archive may be pushed out meanwhile.
                yield _delete_if_older(blob, cutoff)
        for file in self.folder.glob("receipts/*"):
            _delete_if_older(file, cutoff)
            yield False


def _delete_if_older(blob: Path, cutoff: Cutoff) -> bool:
    if not cutoff.is_old(blob.stat().st_mtime):
        return False
    # A job may claim it between that look and the deletion. Once it is renamed, none can.
    doomed = blob.replace(blob.with_suffix(".old"))
    if not cutoff.is_old(doomed.stat().st_mtime):
        doomed.replace(blob)
        return False
    doomed.unlink()
    return True


def _renew(path: Path) -> bool:
    try:
        os.utime(path)
    except FileNotFoundError:
        return False
    return True


class Upload(Piece):
    """It is hashed as it arrives, unless it resumes another."""

    def __init__(self, blobs: FolderBlobs, attempt_id: int, name: str, offset: int) -> None:
        self._partial = blobs.uploads(attempt_id) / name
        if offset == 0:
            self._partial.unlink(missing_ok=True)
        super().__init__(self._partial, offset)
        self._blobs = blobs
        self._hash = None if offset else hashlib.sha256()
        self._hasher, self._hashing = ThreadPoolExecutor(1), deque[Future[None]]()
        self._flushed, self._flusher = offset, ThreadPoolExecutor(1)
        self._flushing: Future[None] | None = None

    def write(self, data: bytes) -> None:
        if self._hash:
            self._hashing.append(self._hasher.submit(self._hash.update, data))
        super().write(data)
        if len(self._hashing) > _CHUNKS_AHEAD:
            self._hashing.popleft().result()
        # The disk works while the rest arrives, which leaves little for the last `fsync`.
        if self.end - self._flushed >= _FLUSH_BYTES and (
            not self._flushing or self._flushing.done()
        ):
            self._await_flush()
            self._flushed = self.end
            self._flushing = self._flusher.submit(make_durable, self._partial)

    def _await_flush(self) -> None:
        """A disk may report a failure only once."""
        if self._flushing:
            with suppress(FileNotFoundError):
                self._flushing.result()

    def close(self) -> None:
        super().close()
        self._hasher.shutdown(wait=False)
        self._flusher.shutdown(wait=False)

    def complete(self, worker: str) -> str:
        self._await_flush()
        whole = self._take()
        for chunk in self._hashing:
            chunk.result()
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
