"""Artifacts into and out of a workspace. Transfers resume, and both ends check the hash.

Small files travel and are stored in bundles: blobs that are their contents, one after another.
"""

import hashlib
import io
import os
import secrets
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import BinaryIO

from rigci.flows.errors import InputError, RigciError
from rigci.flows.paths import is_below
from rigci.flows.wire.spec import Artifact
from rigci.flows.wire.transport import RefusedError, UnreachableError
from rigci.workers.agent.uplink import CHUNK_BYTES, SLOW_ANSWER, Channel, FileBody, StoppedError
from rigci.workers.devices import store
from rigci.workers.process import system, windows
from rigci.workers.process.commands import Stop
from rigci.workers.workspace import globs
from rigci.workers.workspace.direct import Direct
from rigci.workers.workspace.leaks import Leaks

MAX_FILES = 10_000
_DIGESTS_PER_REQUEST = 1000
_SMALL_BYTES = 256 << 10
"""Below this size, a request and a blob of its own would cost a file more than its bytes do."""
_BUNDLE_BYTES = 8 << 20
_LARGE_BYTES = 64 << 20
"""From this size, hashing a file before sending it takes a time that shows."""
_CHUNKS_AHEAD = 4
_BINARY = getattr(os, "O_BINARY", 0)


class ArtifactTransfers:
    def __init__(self, channel: Channel, stop: Stop, *, direct: bool = False) -> None:
        self._channel = channel
        self._direct = Direct(channel, offered=direct)
        self._stop = stop

    def download(self, artifacts: Sequence[Artifact], workspace: Path) -> None:
        _make_folders([artifact.path for artifact in artifacts], workspace)
        bundles: dict[str, list[Artifact]] = defaultdict(list)
        for artifact in artifacts:
            if artifact.bundle:
                bundles[artifact.bundle].append(artifact)
            else:
                self._download_file(artifact, workspace / artifact.path)
        for bundle, members in bundles.items():
            self._download_bundle(bundle, members, str(workspace))

    def upload(self, files: Mapping[str, str], limit: int, leaks: Leaks) -> tuple[Artifact, ...]:
        """Send the files whose content the server lacks. They are given by their artifact paths."""
        found = {name: os.stat(file) for name, file in files.items()}
        total = sum(status.st_size for status in found.values())
        if len(files) > MAX_FILES or total > limit:
            raise InputError(
                f"the artifacts are {len(files):,} files of {total:,} bytes, and the limits are "
                f"{MAX_FILES:,} files and {limit:,} bytes; keep fewer, or pack them in an archive"
            )
        for name, path in files.items():
            if leaks.holds_secret(name, partial(_reader, name, path)):
                del found[name]
        small = {name: status for name, status in found.items() if status.st_size < _SMALL_BYTES}
        alone = [
            self._describe_and_send(name, files[name], status.st_size)
            if status.st_size >= _LARGE_BYTES
            else self._describe(name, files[name])
            for name, status in found.items()
            if name not in small
        ]
        distinct = list({artifact.sha256: artifact for artifact in alone}.values())
        for start in range(0, len(distinct), _DIGESTS_PER_REQUEST):
            batch = {one.sha256: one for one in distinct[start : start + _DIGESTS_PER_REQUEST]}
            for digest in self._channel.transfer(partial(self._missing, *batch), self._stop):
                one = batch[digest]
                with _reader(one.path, files[one.path]) as file:
                    _check_arrival(one, self._send(digest, file, one.size, self._stop))
        bundled = [one for batch in _batches(small) for one in self._upload_bundle(batch, files)]
        return (*alone, *bundled)

    def _download_file(self, artifact: Artifact, target: Path) -> None:
        digest = hashlib.sha256()
        with open(_create(str(target)), "wb") as file, ThreadPoolExecutor(1) as hasher:
            hashing: deque[Future[None]] = deque()

            def resume() -> None:
                for chunk in self._fetch(artifact.sha256, file.tell(), artifact.size):
                    hashing.append(hasher.submit(digest.update, chunk))
                    file.write(chunk)
                    if len(hashing) > _CHUNKS_AHEAD:
                        hashing.popleft().result()

            self._channel.transfer(resume, self._stop)
        _check_content(artifact, digest.hexdigest())
        target.chmod(artifact.mode)
        store.remember(target, artifact.sha256)

    def _download_bundle(self, bundle: str, members: Sequence[Artifact], workspace: str) -> None:
        data, size = bytearray(), max(member.start + member.size for member in members)

        def resume() -> None:
            for chunk in self._fetch(bundle, len(data), size):
                data.extend(chunk)

        self._channel.transfer(resume, self._stop)
        for member in members:
            if self._stop():
                raise StoppedError
            content = data[member.start : member.start + member.size]
            _check_content(member, hashlib.sha256(content).hexdigest())
            target = f"{workspace}/{member.path}"
            # Python's file objects would take longer than the writing does.
            descriptor = _create(target)
            try:
                while content:
                    del content[: os.write(descriptor, content)]
                os.chmod(descriptor if os.chmod in os.supports_fd else target, member.mode)
            finally:
                os.close(descriptor)

    def _upload_bundle(
        self, batch: Mapping[str, os.stat_result], files: Mapping[str, str]
    ) -> list[Artifact]:
        """The same files make the same bundle, which the server then has already."""
        data, starts, members = bytearray(), dict[str, int](), []
        for name, status in batch.items():
            if self._stop():
                raise StoppedError
            content = _read(name, files[name], status.st_size)
            digest = hashlib.sha256(content).hexdigest()
            if digest not in starts:
                starts[digest] = len(data)
                data += content
            members.append((name, digest, status))
        bundle = hashlib.sha256(data).hexdigest()
        artifacts = [
            Artifact(
                path=name,
                sha256=digest,
                size=status.st_size,
                mode=system.mode_of(files[name], status),
                bundle=bundle,
                start=starts[digest],
            )
            for name, digest, status in members
        ]
        if self._channel.transfer(partial(self._missing, bundle), self._stop):
            stored = self._send(bundle, io.BytesIO(data), len(data), self._stop)
            _check_arrival(artifacts[0], stored)
        return artifacts

    def _fetch(self, blob: str, offset: int, size: int) -> Iterator[bytes]:
        if offset >= size:
            return
        headers = {"Range": f"bytes={offset}-"} if offset else {}
        with (
            self._direct.fetch(blob, headers)
            if self._direct.takes(size)
            else self._channel.send("GET", f"/blobs/{blob}", headers=headers, stream=True)
        ) as response:
            position = offset if response.status_code == 206 else 0
            for chunk in response.iter_content(CHUNK_BYTES):
                if self._stop():
                    raise StoppedError
                yield chunk[max(offset - position, 0) :]
                position += len(chunk)
                if position > size:
                    return

    def _describe(self, name: str, path: str) -> Artifact:
        digest = hashlib.sha256()
        with _reader(name, path) as file:
            status = os.fstat(file.fileno())
            for chunk in FileBody(file, status.st_size, self._stop).chunks(CHUNK_BYTES):
                digest.update(chunk)
        mode = system.mode_of(path, status)
        return Artifact(path=name, sha256=digest.hexdigest(), size=status.st_size, mode=mode)

    def _describe_and_send(self, name: str, path: str, size: int) -> Artifact:
        """Send it while it is hashed, and break off if the server turns out to have it."""
        needless = threading.Event()

        def describe() -> Artifact:
            artifact = self._describe(name, path)
            if not self._channel.transfer(partial(self._missing, artifact.sha256), self._stop):
                needless.set()
            return artifact

        def stop() -> bool:
            return needless.is_set() or self._stop()

        with _reader(name, path) as file, ThreadPoolExecutor(1) as hasher:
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
            offset = offsets.pop()
            if self._direct.takes(size):
                self._direct.send(upload, file, size, stop)
                offset = size
            offset = file.seek(min(offset, size))
            address = f"/blobs/{upload}?offset={offset}&size={size}"
            body = FileBody(file, size - offset, stop)
            try:
                answer = self._channel.send("PUT", address, body or b"", timeout=SLOW_ANSWER)
            except RefusedError as refusal:
                if refusal.status == 409:
                    raise UnreachableError(str(refusal)) from refusal
                raise
            return str(answer.json()["sha256"])

        return self._channel.transfer(resume, stop)


def collect(search: globs.Search, workspace: Path, patterns: Sequence[str]) -> dict[str, str]:
    """The files that a job's `artifacts` name, by their paths in the workspace."""
    found = search.files(search.expand(workspace, patterns))
    start = len(str(workspace)) + 1
    files = {file[start:].replace(os.sep, "/"): file for file in found}
    for name in files:
        _check_name(name)
    return files


def _batches(small: Mapping[str, os.stat_result]) -> Iterator[dict[str, os.stat_result]]:
    batch: dict[str, os.stat_result] = {}
    size = 0
    for name, status in small.items():
        batch[name] = status
        if (size := size + status.st_size) >= _BUNDLE_BYTES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def _check_arrival(artifact: Artifact, stored: str) -> None:
    if stored != artifact.blob:
        raise RigciError(f"the artifact {artifact.path} changed on its way to the server")


def _check_content(artifact: Artifact, digest: str) -> None:
    if digest != artifact.sha256:
        raise RigciError(f"the artifact {artifact.path} is damaged; rerun the job that made it")


def _check_name(name: str) -> None:
    if not is_below(name) or "/.git/" in f"/{name.lower()}/":
        raise InputError(f"the artifact {name!r} must be within the workspace, and not in `.git`")
    if not name.isprintable():
        raise InputError(f"the artifact {name!r} has a name that is not printable text; rename it")


def _check_fit(names: Iterable[str]) -> None:
    """They may have been made on another system."""
    folded: dict[str, str] = {}
    for name in names if system.NAME != "linux" else ():
        if system.NAME == "windows" and not windows.is_file_name(name):
            raise InputError(f"the artifact {name} has a name that Windows forbids; rename it")
        if (twin := folded.setdefault(name.lower(), name)) != name:
            raise InputError(f"the artifacts {twin} and {name} are one file here; rename one")


def _make_folders(names: Iterable[str], workspace: Path) -> None:
    """Clear the way for artifacts, which never leads through a link out of the workspace."""
    paths = set(names)
    for name in paths:
        _check_name(name)
    _check_fit(sorted(paths))
    top = workspace.resolve()
    for folder, name in {name.rpartition("/")[0]: name for name in paths}.items():
        no_room = InputError(f"the artifact {name} needs a folder where there is a file")
        if any(up.as_posix() in paths for up in Path(name).parents):
            raise no_room
        real = Path(os.path.realpath(top / folder))
        if not real.is_relative_to(top) or ".git" in real.relative_to(top).parts:
            raise InputError(f"the artifact {name} would be written through a link that leads out")
        try:
            (top / folder).mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError) as error:
            raise no_room from error


def _create(target: str) -> int:
    """A new file in place of whatever has the name. A link is replaced, not written through."""
    create = partial(os.open, target, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY, 0o600)
    try:
        return create()
    except FileExistsError:
        system.remove(Path(target))
        return create()


def _read(name: str, path: str, size: int) -> bytes:
    descriptor, content = _open(name, path), b""
    try:
        while len(content) < size:
            if not (more := os.read(descriptor, size - len(content))):
                raise InputError(f"{name} shrank while it was being kept")
            content += more
    finally:
        os.close(descriptor)
    return content


def _reader(name: str, path: str) -> BinaryIO:
    return open(path, "rb", opener=lambda *_: _open(name, path))


def _open(name: str, path: str) -> int:
    try:
        return os.open(path, os.O_RDONLY | _BINARY)
    except PermissionError as error:
        raise InputError(f"the worker may not read the artifact {name}; change its mode") from error
