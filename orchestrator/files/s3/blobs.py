"""Blobs as rows that name objects.

A large one arrives in parts, from the worker itself or through any server. A server joins them,
after which nobody can write the object, and then reads it to learn its digest. So a worker never
chooses where its bytes go, nor what they are called.
"""

import hashlib
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import islice
from typing import IO

from rigci.flows.aging import Cutoff
from rigci.flows.errors import NotFoundError
from rigci.flows.wire.parts import PART_BYTES, Part
from rigci.flows.wire.spec import Artifact
from rigci.orchestrator.files.blobs import receipt
from rigci.orchestrator.files.s3.bucket import Bucket
from rigci.orchestrator.files.uploads import FILES, GapError
from rigci.orchestrator.store import objects
from rigci.orchestrator.store.database import Database, Db

KIND = "blobs"
_MOST_PARTS = 10_000
_ADDRESSES = 32
"""In one answer, so that none expires before its turn."""
_LAST_READERS = timedelta(hours=1)


class BucketBlobs:
    def __init__(self, bucket: Bucket, database: Database, now: Callable[[], datetime]) -> None:
        self.bucket, self.database, self.now = bucket, database, now

    def keep(self, digests: Iterable[str]) -> dict[str, int]:
        if not (asked := list(digests)):
            return {}
        with self.database.write() as db:
            return objects.sizes(db, asked, self.now().timestamp())

    def keep_all(self, db: Db, files: Iterable[Artifact], *, renew: bool = True) -> bool:
        digests = {file.blob for file in files}
        found = objects.sizes(db, digests, self.now().timestamp() if renew else None)
        return len(found) == len(digests)

    def size(self, digest: str) -> int | None:
        with self.database.read() as db:
            return found.size if (found := objects.blob(db, digest)) else None

    def is_whole(self, digest: str) -> bool:
        with self.database.read() as db:
            found = objects.blob(db, digest)
        return found is not None and self.bucket.size(found.key) == found.size

    def sent_by(self, sender: str, digests: Iterable[str]) -> set[str]:
        if not (names := {receipt(sender, digest): digest for digest in digests}):
            return set()
        with self.database.write() as db:
            return {names[one] for one in objects.renew_receipts(db, names, self.now().timestamp())}

    def note_sender(self, sender: str, digest: str) -> None:
        with self.database.write() as db:
            objects.add_receipt(db, receipt(sender, digest), self.now().timestamp())

    def chunks(self, digest: str, start: int, size: int) -> Iterator[bytes]:
        return self.bucket.chunks(self._key(digest), start, size)

    def address(self, digest: str) -> str:
        return self.bucket.address(self._key(digest))

    def _key(self, digest: str) -> str:
        with self.database.read() as db:
            if found := objects.blob(db, digest):
                return found.key
        raise NotFoundError("that file is no longer kept")

    def put(self, chunks: Iterable[bytes]) -> str:
        digest = hashlib.sha256()
        with tempfile.TemporaryFile() as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
            self.put_file(digest.hexdigest(), file, self.now().timestamp())
        return digest.hexdigest()

    def put_file(self, digest: str, file: IO[bytes], used: float) -> None:
        stored = objects.Blob(self.new_key(), file.seek(0, 2))
        file.seek(0)
        self.bucket.put_file(stored.key, file)
        with self.database.write() as db:
            self.adopt(db, digest, stored, used)

    def new_key(self) -> str:
        with self.database.write() as db:
            objects.expect(db, [key := self.bucket.new_key(KIND)], self.now())
        return key

    def adopt(self, db: Db, digest: str, stored: objects.Blob, used: float) -> None:
        """It takes the place of an object with that content, which the store may have damaged."""
        known = objects.blob(db, digest)
        if known != stored:
            if not objects.adopt(db, stored.key):
                raise GapError(size=0)
            objects.drop(db, [known.key] if known else [], self.now() + _LAST_READERS)
        objects.set_blob(db, digest, stored, used)

    def delete(self, digest: str) -> None:
        with self.database.write() as db:
            objects.remove_blobs(db, [digest])

    def reserve(self, attempt_id: int, name: str, size: int, limit: int) -> bool:
        with self.database.write() as db:
            known = objects.upload(db, attempt_id, name)
            if known and size <= known.size:
                return True
            files, total = objects.other_uploads(db, attempt_id, name)
            if files >= FILES or total + size > limit:
                return False
            objects.drop(db, [known.key] if known else [])
            objects.set_upload(db, attempt_id, name, objects.Upload(size, None, None))
        return True

    def upload(self, attempt_id: int, name: str, offset: int, size: int) -> "Small | Large":
        if size >= PART_BYTES:
            return Large(self, attempt_id, name, size).starting_at(offset)
        if offset:
            raise GapError(size=0)
        return Small(self)

    def received(self, attempt_id: int, name: str) -> int:
        with self.database.read() as db:
            known = objects.upload(db, attempt_id, name)
        if not (known and known.key):
            return 0
        try:
            return Large(self, attempt_id, name, known.size).held()
        except GapError:
            return 0

    def parts(self, attempt_id: int, name: str, size: int) -> list[Part]:
        """Some that have yet to arrive, each with an address that takes just that part."""
        return Large(self, attempt_id, name, size).addresses()

    def uploading(self) -> list[int]:
        with self.database.read() as db:
            return objects.uploading(db)

    def discard_uploads(self, attempt_id: int) -> None:
        with self.database.write() as db:
            objects.remove_uploads(db, attempt_id)

    def expire(self, cutoff: Cutoff) -> Iterator[bool]:
        while True:
            with self.database.write() as db:
                if not (count := objects.expire_blobs(db, cutoff)):
                    objects.expire_receipts(db, cutoff)
                    return
            yield from [True] * count

    def delete_strays(self) -> Iterator[None]:
        def delete(key: str) -> None:
            if key.startswith(KIND):
                self.bucket.abort(key)
            self.bucket.delete(key)

        while True:
            with self.database.write() as db:
                keys = objects.doom(db, self.now())
            if not keys:
                return
            delete(keys[0])  # After an outage, only one call at a time is let through.
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(delete, keys[1:]))
            with self.database.write() as db:
                objects.forget_strays(db, keys)
            yield None


class Small:
    """A blob of less than a part, which comes whole in one request or not at all."""

    def __init__(self, blobs: BucketBlobs) -> None:
        self._blobs, self._chunks, self.end = blobs, list[bytes](), 0

    def write(self, data: bytes) -> None:
        self._chunks.append(data)
        self.end += len(data)

    def complete(self, worker: str) -> str:
        blobs, data = self._blobs, b"".join(self._chunks)
        digest, key = hashlib.sha256(data).hexdigest(), blobs.new_key()
        blobs.bucket.put(key, data)
        with blobs.database.write() as db:
            blobs.adopt(db, digest, objects.Blob(key, len(data)), now := blobs.now().timestamp())
            objects.add_receipt(db, receipt(worker, digest), now)
        return digest

    def close(self) -> None:
        self._chunks.clear()


class Large:
    """A blob in parts. It resumes after the last whole one, on whichever server."""

    def __init__(self, blobs: BucketBlobs, attempt_id: int, name: str, size: int) -> None:
        self._blobs, self._bucket, self._database = blobs, blobs.bucket, blobs.database
        self._attempt_id, self._name, self._size = attempt_id, name, size
        self._step = max(PART_BYTES, -(-size // _MOST_PARTS))
        self._starts = range(0, size, self._step)
        self._key, self._id = self._open()
        self._buffer, self._stored, self.end = bytearray(), 0, 0

    def _open(self) -> tuple[str, str]:
        def opened(db: Db) -> tuple[str, str] | None:
            known = objects.upload(db, self._attempt_id, self._name)
            if known is None or known.size != self._size:
                raise GapError(size=0)
            return (known.key, known.multipart) if known.key and known.multipart else None

        with self._database.read() as db:
            if found := opened(db):
                return found
        multipart = self._bucket.begin(key := self._blobs.new_key())
        with self._database.write() as db:
            if found := opened(db):
                return found
            new = objects.Upload(self._size, key, multipart)
            objects.set_upload(db, self._attempt_id, self._name, new)
        return key, multipart

    @contextmanager
    def _or_anew(self) -> Iterator[None]:
        """The store may have dropped the parts, and then the worker must send them again."""
        try:
            yield
        except (NotFoundError, GapError):
            if self._bucket.size(self._key) != self._size:
                with self._database.write() as db:
                    objects.close_upload(db, self._attempt_id, self._name, self._key)
            raise GapError(size=0) from None

    def _length(self, start: int) -> int:
        return min(self._step, self._size - start)

    def _tags(self) -> dict[int, str] | None:
        """Of the whole parts, by their starts. None once they have been joined."""
        if self._bucket.size(self._key) is not None:
            return None
        with self._or_anew():
            parts = self._bucket.parts(self._key, self._id)
        return {
            start: parts[number][1]
            for number, start in enumerate(self._starts, 1)
            if number in parts and parts[number][0] == self._length(start)
        }

    def _missing(self) -> Iterator[int]:
        tags = self._tags()
        return (start for start in self._starts if tags is not None and start not in tags)

    def held(self) -> int:
        return next(self._missing(), self._size)

    def addresses(self) -> list[Part]:
        def part(start: int) -> Part:
            number, size = start // self._step + 1, self._length(start)
            address = self._bucket.part_address(self._key, self._id, number, size)
            return Part(start=start, size=size, address=address)

        return [part(start) for start in islice(self._missing(), _ADDRESSES)]

    def starting_at(self, offset: int) -> "Large":
        self._stored, self.end = self.held(), offset
        if offset > self._stored:
            raise GapError(size=self._stored)
        return self

    def write(self, data: bytes) -> None:
        self._buffer += memoryview(data)[max(self._stored - self.end, 0) :]
        self.end += len(data)
        while self._buffer and len(self._buffer) >= (length := self._length(self._stored)):
            number = self._stored // self._step + 1
            with self._or_anew():
                self._bucket.put_part(self._key, self._id, number, bytes(self._buffer[:length]))
            del self._buffer[:length]
            self._stored += length

    def complete(self, worker: str) -> str:
        # A late copy of this request must not join other parts while the object is being read.
        with self._database.lock(f"joining-{self._attempt_id % 16}"):
            if (tags := self._tags()) is not None:
                if len(tags) < len(self._starts):
                    raise GapError(size=self.held())
                with self._or_anew():
                    self._bucket.join(self._key, self._id, list(tags.values()))
        blobs, digest = self._blobs, hashlib.sha256()
        with self._or_anew():
            if self._bucket.size(self._key) != self._size:
                raise GapError(size=0)
            for chunk in self._bucket.chunks(self._key, 0, self._size):
                digest.update(chunk)
        stored, now = objects.Blob(self._key, self._size), blobs.now().timestamp()
        try:
            with self._database.write() as db:
                blobs.adopt(db, digest.hexdigest(), stored, now)
                objects.add_receipt(db, receipt(worker, digest.hexdigest()), now)
                objects.close_upload(db, self._attempt_id, self._name, self._key)
        except GapError:
            with self._database.write() as db:
                objects.close_upload(db, self._attempt_id, self._name, self._key)
            raise
        return digest.hexdigest()

    def close(self) -> None:
        self._buffer.clear()
