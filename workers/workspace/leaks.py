"""Finding a job's secrets in the files that it would keep, and in the archives among them."""

import bz2
import errno
import gzip
import io
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from rigci.workers.agent.masking import Needles
from rigci.workers.agent.pieces import SHORTEST_BARE, for_files
from rigci.workers.agent.renderings import NOISE, renderings
from rigci.workers.agent.uplink import CHUNK_BYTES, StoppedError
from rigci.workers.process.commands import Stop

_DEEPEST = 6
"""Layers of archives and compression. A `.tar.gz` has two."""
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_UNREADABLE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(OSError, EOFError, RuntimeError, ValueError, OverflowError),
)


class _FoundError(Exception):
    """Its argument is the secret's name."""


class _Searched(io.RawIOBase):
    """A stream that searches all that is read through it."""

    def __init__(self, source: IO[bytes], search: Callable[[bytes], None], overlap: int) -> None:
        self._source, self._search, self._overlap, self._end = source, search, overlap, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if data := self._source.read(min(len(buffer), CHUNK_BYTES)):
            self._search(text := self._end + data)
            buffer[: len(data)], self._end = data, text[-self._overlap :]
        return len(data)


class Leaks:
    def __init__(self, secrets: Mapping[str, str], scratch: Path, stop: Stop) -> None:
        self.found: dict[str, str] = {}
        """The files that hold a secret, or have one in their names, each with the secret's name."""
        owners = {
            text: name
            for name, value in secrets.items()
            for piece in for_files(value)
            if len(text := piece.translate(None, NOISE)) >= SHORTEST_BARE
        }
        self._owners, self._needles = list(owners.values()), Needles(list(owners))
        self._overlap = 6 * max(map(len, owners), default=1)
        self._scratch, self._stop = scratch, stop

    def holds_secret(self, name: str, reader: Callable[[], IO[bytes]]) -> bool:
        try:
            if self._owners:
                self._search(name.encode())
                with reader() as file:
                    self._look(file, 0)
        except _FoundError as found:
            self.found[name] = str(found)
        return name in self.found

    def _search(self, data: bytes) -> None:
        if self._stop():
            raise StoppedError
        for rendering in renderings(data):
            if found := self._needles.find(rendering.bare().text):
                raise _FoundError(self._owners[found[0][0]])
            if b"\0" in data:  # Escapes in a program or a model are there by chance.
                return

    def _look(self, source: IO[bytes], depth: int) -> None:
        stream = io.BufferedReader(_Searched(source, self._search, self._overlap), 64 << 10)
        head = stream.peek() if depth < _DEEPEST else b""
        with _as_far_as_readable():
            if head.startswith(b"PK\3\4"):
                self._look_in_zip(stream, source, depth)
            elif head[257:262] == b"ustar":
                with tarfile.open(fileobj=stream, mode="r|") as archive:
                    for member in filter(tarfile.TarInfo.isfile, archive):
                        self._look(archive.extractfile(member) or io.BytesIO(), depth + 1)
            elif magic := next(filter(head.startswith, _UNPACKERS), None):
                self._look(_UNPACKERS[magic](stream), depth + 1)
        while stream.read(CHUNK_BYTES):
            pass

    def _look_in_zip(self, stream: IO[bytes], source: IO[bytes], depth: int) -> None:
        """Its list of files is at its end, so one that is itself packed needs a file of its own."""
        with ExitStack() as stack:
            if depth:
                source = stack.enter_context(tempfile.TemporaryFile(dir=self._scratch))
                shutil.copyfileobj(stream, source)
            while stream.read(CHUNK_BYTES):
                pass
            archive = stack.enter_context(zipfile.ZipFile(source))
            stack.callback(source.seek, 0, io.SEEK_END)
            for member in archive.infolist():
                with _as_far_as_readable(), archive.open(member) as inner:
                    self._look(inner, depth + 1)


@contextmanager
def _as_far_as_readable() -> Iterator[None]:
    """An archive may be damaged or encrypted, or only start as one does."""
    try:
        yield
    except _UNREADABLE as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
