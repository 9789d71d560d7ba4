"""Backing up a farm while it serves.

The rows are one snapshot, and the files are those that it names. They are all still there
afterwards, since files only grow and retention waits.
"""

import gzip
import io
import json
import os
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from flows import VERSION
from flows.errors import InputError
from orchestrator.config.credentials import database_url
from orchestrator.config.server import ServerConfig
from orchestrator.files.blobs import Blobs
from orchestrator.files.logs import Log
from orchestrator.files.uploads import make_durable
from orchestrator.operations import archive
from orchestrator.operations.duties import deleting_lock
from orchestrator.store import dump
from orchestrator.store.database import Database


def back_up(config: ServerConfig, file: Path) -> archive.Contents:
    """It neither migrates nor writes the database, so it also serves just before an upgrade."""
    with closing(Database(database_url(config))) as database:
        revision = dump.schema_of(database)
        if revision is None or not config.data.is_dir():
            missing = f"the database {database} is empty" if not revision else f"no {config.data}"
            raise InputError(f"there is nothing to back up: {missing}; check the config")
        dump.check_known(revision, f"the database {database}")
        label = archive.Label(format=1, version=VERSION, revision=revision, created=database.now())
        with _replacing(file) as tar, deleting_lock(config):
            writer = _Writer(tar, config.data, label)
            runs = _add_all(writer, database, config.data)
    return archive.Contents(created=label.created, runs=runs, files=writer.files)


@contextmanager
def _replacing(file: Path) -> Iterator[tarfile.TarFile]:
    """An earlier backup stays until the new one is whole, and no other file is ever replaced."""
    if os.path.lexists(file):
        try:
            if not file.is_file():
                raise InputError
            with archive.reading(file):
                pass
        except InputError:
            raise InputError(f"{file} exists and is no rigci backup; name another file") from None
    try:
        descriptor, name = tempfile.mkstemp(prefix=f".{file.name}.", dir=file.parent)
    except OSError as error:
        raise InputError(f"cannot write in {file.absolute().parent}: {error.strerror}") from None
    draft = Path(name)
    try:
        with (
            open(descriptor, "wb") as raw,
            gzip.GzipFile("", "wb", compresslevel=1, fileobj=raw) as packed,
            tarfile.open(fileobj=packed, mode="w") as tar,
        ):
            yield tar
        make_durable(draft)
        make_durable(draft.replace(file))
    finally:
        draft.unlink(missing_ok=True)


class _Writer:
    def __init__(self, tar: tarfile.TarFile, data: Path, label: archive.Label) -> None:
        self._tar = tar
        self._data = data
        self._time = label.created.timestamp()
        self.files = 0
        self.add_bytes(archive.LABEL, label.model_dump_json().encode())

    def name(self, path: Path) -> str:
        return path.relative_to(self._data).as_posix()

    def add_bytes(self, name: str, content: bytes) -> None:
        self._tar.addfile(self._member(name, len(content)), io.BytesIO(content))

    def add_file(self, path: Path) -> None:
        """As much as it holds now. Retention may have deleted it long ago."""
        with suppress(FileNotFoundError), path.open("rb") as file:
            self._tar.addfile(self._member(self.name(path), os.fstat(file.fileno()).st_size), file)
            self.files += 1

    def _member(self, name: str, size: int) -> tarfile.TarInfo:
        member = tarfile.TarInfo(name)
        member.size, member.mtime, member.mode = size, int(self._time), 0o600
        return member


def _add_all(writer: _Writer, database: Database, data: Path) -> int:
    runs, attempts, digests = 0, list[int](), set[str]()
    with database.read() as db:
        for number, (table, rows) in enumerate(dump.dump(db)):
            writer.add_bytes(f"rows/{number:09}.{table}.json", json.dumps(rows).encode())
            if table == "runs":
                runs += len(rows)
            elif table == "attempts":
                attempts += (row["id"] for row in rows)
            elif table == "artifacts":
                digests.update(row["sha256"] for row in rows)
    for attempt in attempts:
        log = Log(data / "logs", attempt).path
        # The index first, so that it never describes more than the copy of a growing log holds.
        writer.add_file(log.with_suffix(".lines"))
        writer.add_file(log)
    for digest in sorted(digests):
        writer.add_file(Blobs(data / "artifacts").path(digest))
    for mirror in sorted(data.glob("mirrors/*.git")):
        _add_mirror(writer, mirror)
    return runs


def _add_mirror(writer: _Writer, mirror: Path) -> None:
    """Objects never change, so fetches need only wait while the refs are read."""
    with FileLock(f"{mirror}.lock"):
        files = [
            path
            for path in mirror.rglob("*")
            if archive.MEMBER.fullmatch(writer.name(path))
            and path.is_file()
            and path.suffix != ".lock"
        ]
        objects = {path for path in files if path.is_relative_to(mirror / "objects")}
        for path in files:
            if path not in objects:
                writer.add_file(path)
    for path in sorted(objects):
        writer.add_file(path)
