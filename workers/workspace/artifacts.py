"""Artifacts into and out of a workspace. Transfers resume, and both ends check the hash."""

import hashlib
import os
import secrets
import stat
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from rigci.flows.errors import InputError, RigciError
from rigci.flows.paths import is_below
from rigci.flows.wire.spec import Artifact
from rigci.workers.agent.uplink import (
    CHUNK_BYTES,
    SLOW_ANSWER,
    Channel,
    FileBody,
    RefusedError,
    StoppedError,
    UnreachableError,
)
from rigci.workers.devices import store
from rigci.workers.process import system
from rigci.workers.process.commands import Stop
from rigci.workers.workspace import globs

MAX_FILES = 10_000
_DIGESTS_PER_REQUEST = 1000
_LARGE_BYTES = 64 << 20
"""From this size, hashing a file before sending it takes a time that shows."""
_CHUNKS_AHEAD = 4


class Transfers:
    def __init__(self, channel: Channel, stop: Stop) -> None:
        self._channel = channel
        self._stop = stop

    def download(self, artifact: Artifact, workspace: Path) -> None:
        target = _place(artifact.path, workspace)
        digest = hashlib.sha256()
        with target.open("xb") as file, ThreadPoolExecutor(1) as hasher:
            hashing: deque[Future[None]] = deque()

            def resume() -> None:
                for chunk in self._fetch(artifact, file.tell()):
                    hashing.append(hasher.submit(digest.update, chunk))
                    file.write(chunk)
                    if len(hashing) > _CHUNKS_AHEAD:
                        hashing.popleft().result()

            self._channel.patiently(resume, self._stop)
        if digest.hexdigest() != artifact.sha256:
            raise RigciError(f"the artifact {artifact.path} is damaged; rerun the job that made it")
        target.chmod(artifact.mode)
        store.remember(target, artifact.sha256)

    def upload(self, files: dict[str, Path], limit: int) -> tuple[Artifact, ...]:
        """Send the files whose content the server lacks. They are given by their artifact paths."""
        sizes = {name: file.stat().st_size for name, file in files.items()}
        total = sum(sizes.values())
        if len(files) > MAX_FILES or total > limit:
            raise InputError(
                f"the artifacts are {len(files):,} files of {total:,} bytes, and the limits are "
                f"{MAX_FILES:,} files and {limit:,} bytes; keep fewer, or pack them in an archive"
            )
        artifacts = tuple(
            self._describe_and_send(name, file, sizes[name])
            if sizes[name] >= _LARGE_BYTES
            else self._describe(name, file)
            for name, file in files.items()
        )
        distinct = list({artifact.sha256: artifact for artifact in artifacts}.values())
        for start in range(0, len(distinct), _DIGESTS_PER_REQUEST):
            batch = {one.sha256: one for one in distinct[start : start + _DIGESTS_PER_REQUEST]}
            for digest in self._channel.patiently(partial(self._missing, *batch), self._stop):
                one = batch[digest]
                with _open(one.path, files[one.path]) as file:
                    _check_arrival(one, self._send(digest, file, one.size, self._stop))
        return artifacts

    def _fetch(self, artifact: Artifact, offset: int) -> Iterator[bytes]:
        if offset >= artifact.size:
            return
        headers = {"Range": f"bytes={offset}-"} if offset else {}
        path = f"/blobs/{artifact.sha256}"
        with self._channel.send("GET", path, headers=headers, stream=True) as response:
            position = offset if response.status_code == 206 else 0
            for chunk in response.iter_content(CHUNK_BYTES):
                if self._stop():
                    raise StoppedError
                yield chunk[max(offset - position, 0) :]
                position += len(chunk)
                if position > artifact.size:
                    return

    def _describe(self, name: str, path: Path) -> Artifact:
        digest = hashlib.sha256()
        with _open(name, path) as file:
            status = os.fstat(file.fileno())
            for chunk in FileBody(file, status.st_size, self._stop).chunks(CHUNK_BYTES):
                digest.update(chunk)
        mode = stat.S_IMODE(status.st_mode) & 0o777
        return Artifact(path=name, sha256=digest.hexdigest(), size=status.st_size, mode=mode)

    def _describe_and_send(self, name: str, path: Path, size: int) -> Artifact:
        """Send it while it is hashed, and break off if the server turns out to have it."""
        needless = threading.Event()

        def describe() -> Artifact:
            artifact = self._describe(name, path)
            if not self._channel.patiently(partial(self._missing, artifact.sha256), self._stop):
                needless.set()
            return artifact

        def stop() -> bool:
            return needless.is_set() or self._stop()

        with _open(name, path) as file, ThreadPoolExecutor(1) as hasher:
            described = hasher.submit(describe)
            try:
                upload = secrets.token_hex(32)
                stored = self._send(upload, file, size, stop, described)
                _check_arrival(described.result(), stored)
            except StoppedError:
                if not needless.is_set():
                    raise
        return described.result()

    def _missing(self, *names: str) -> dict[str, int]:
        """Those that the server lacks, each with the number of its bytes that have arrived."""
        return dict(self._channel.send("POST", "/blobs", {"digests": [*names]}).json()["missing"])

    def _send(
        self,
        upload: str,
        file: BinaryIO,
        size: int,
        stop: Stop,
        described: Future[Artifact] | None = None,
    ) -> str:
        """Returns the digest of what the server stored. Without `described`, `upload` is that."""
        offsets = [0]

        def resume() -> str:
            if not offsets:
                # After a break the server is asked how much it has. Only its answer may be lost.
                digest = described.result().sha256 if described else upload
                missing = self._missing(upload, digest)
                if digest not in missing:
                    return digest
                offsets.append(missing[upload])
            offset = file.seek(min(offsets.pop(), size))
            address = f"/blobs/{upload}?offset={offset}&size={size}"
            body = FileBody(file, size - offset, stop)
            try:
                answer = self._channel.send("PUT", address, body or b"", timeout=SLOW_ANSWER)
            except RefusedError as refusal:
                if refusal.status == 409:
                    raise UnreachableError(str(refusal)) from refusal
                raise
            return str(answer.json()["sha256"])

        return self._channel.patiently(resume, stop)


def _check_arrival(artifact: Artifact, stored: str) -> None:
    if stored != artifact.sha256:
        raise RigciError(f"the artifact {artifact.path} changed on its way to the server")


def collect(reach: globs.Reach, patterns: Sequence[str]) -> dict[str, Path]:
    """The files that a job's `artifacts` name, by their paths in the workspace."""
    found = globs.files(globs.expand(reach.workspace, patterns))
    reach.check(found)
    files = {file.relative_to(reach.workspace).as_posix(): file for file in found}
    for name in files:
        _check_name(name)
    return files


def _check_name(name: str) -> None:
    parts = PurePosixPath(name).parts
    if not is_below(name) or ".git" in map(str.lower, parts):
        raise InputError(f"the artifact {name!r} must be within the workspace, and not in `.git`")
    if not name.isprintable():
        raise InputError(f"the artifact {name!r} has a name that is not printable text; rename it")


def _place(name: str, workspace: Path) -> Path:
    """Clear the way for an artifact. It replaces a file or link, and never goes through one out."""
    _check_name(name)
    target = workspace / name
    try:
        if not target.parent.resolve().is_relative_to(workspace.resolve()):
            raise InputError(f"the artifact {name} would be written through a link that leads out")
        target.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, RuntimeError) as error:
        raise InputError(f"the artifact {name} needs a folder where there is a file") from error
    system.remove(target)
    return target


def _open(name: str, path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except PermissionError as error:
        raise InputError(f"the worker may not read the artifact {name}; change its mode") from error
