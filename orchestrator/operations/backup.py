"""Backing up a farm while it serves, and restoring all of it or nothing.

A backup is a gzipped tar of a label, batches of rows, logs, artifacts and mirrors.

The rows are one snapshot, and the files are those that it names. They are all still there
afterwards, since files only grow and retention waits.
"""

import gzip
import io
import json
import logging
import os
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import IO, Any, Literal

from filelock import FileLock
from pydantic import ValidationError

from rigci import VERSION
from rigci.flows.errors import ConflictError, InputError, NotFoundError, RigciError
from rigci.flows.wire.record import Record
from rigci.orchestrator.config.server import ServerConfig, database_url
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.logs import LogFile
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.files.places import Place
from rigci.orchestrator.files.s3.bucket import Bucket
from rigci.orchestrator.files.uploads import make_durable
from rigci.orchestrator.operations import retention, storage
from rigci.orchestrator.store import dump
from rigci.orchestrator.store.database import Database, Db

logger = logging.getLogger(__name__)

LABEL = "rigci-backup.json"

FOLDERS = ("logs", "artifacts", "mirrors")

_LABEL_BYTES = 4096

_PART = r"[^./\\:\0][^/\\:\0]*"

MEMBER = re.compile(
    rf"""
    rows/\d+\.\w+\.json
    | logs/\d+/\d+\.(log|lines)
    | artifacts/[0-9a-f]{{2}}/[0-9a-f]{{64}}
    # Not a mirror's config or hooks, through which git runs programs.
    | mirrors/\w[\w.-]*\.git/(
        shallow | packed-refs | refs(/{_PART})+
        | objects/([0-9a-f]{{2}}/[0-9a-f]+ | pack/pack-[0-9a-f]+\.(pack|idx))
    )
    """,
    re.VERBOSE,
)
"""Every name that may follow the label. None can lead out of the data folder."""


class Label(Record):
    format: Literal[1]
    version: str
    revision: str
    """Of the database's schema."""
    created: datetime


class Contents(Record):
    created: datetime
    runs: int
    files: int


@contextmanager
def reading(file: Path) -> Iterator[tuple[Label, Iterator[tuple[str, IO[bytes]]]]]:
    """The label and the members. Going through all of them checks that the file is whole."""
    try:
        stream = gzip.open(file)  # noqa: SIM115 - only opening it may fail in this way
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    problem = "is not a rigci backup"
    try:
        with stream, tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as tar:
            first = tar.next()
            if not (first and first.name == LABEL and first.isfile()):
                raise InputError(f"{file} {problem}")
            problem = "is damaged, or was made by a newer rigci"
            label = Label.model_validate_json(_content(tar, first).read(_LABEL_BYTES))
            problem = "is cut short or damaged"
            yield label, _members(file, tar, stream)
    except EOFError:
        raise InputError(f"{file} is cut short") from None
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, ValidationError):
        raise InputError(f"{file} {problem}") from None


def _members(
    file: Path, tar: tarfile.TarFile, stream: gzip.GzipFile
) -> Iterator[tuple[str, IO[bytes]]]:
    while member := tar.next():
        if not (member.isfile() and MEMBER.fullmatch(member.name)):
            raise InputError(f"{file} holds {member.name!r}, which has no place in a backup")
        yield member.name, _content(tar, member)
    # gzip's checksum comes after the tar's end.
    while stream.read(1 << 20):
        pass


def _content(tar: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    content = tar.extractfile(member)
    assert content is not None
    return content


def back_up(config: ServerConfig, file: Path) -> Contents:
    """It neither migrates nor writes the database, so it also serves just before an upgrade."""
    with closing(Database(database_url(config))) as database:
        revision = dump.schema_of(database)
        if revision is None or not (config.storage or config.data.is_dir()):
            missing = f"the database {database} is empty" if not revision else f"no {config.data}"
            raise InputError(f"there is nothing to back up: {missing}; check the config")
        dump.check_known(revision, f"the database {database}")
        label = Label(format=1, version=VERSION, revision=revision, created=database.now())
        place = _place_of(config, database)
        with _replacing(file) as tar, database.lock(retention.LOCK):
            writer = _Writer(tar, config.data, label)
            runs = _add_all(writer, database, place, config.data)
    return Contents(created=label.created, runs=runs, files=writer.files)


def _place_of(config: ServerConfig, database: Database) -> Place:
    """The files are in the data folder until they are moved, whatever the config says."""
    with database.read() as db:
        moved = storage.require_config(config, db)
        place = Place(config.data, config.storage if moved else None, database, database.now)
        if place.bucket:
            storage.require_moved(config)
            storage.require_objects(place.bucket, db)
    return place


@contextmanager
def _replacing(file: Path) -> Iterator[tarfile.TarFile]:
    """An earlier backup stays until the new one is whole, and no other file is ever replaced."""
    if os.path.lexists(file):
        try:
            if not file.is_file():
                raise InputError
            with reading(file):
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
    def __init__(self, tar: tarfile.TarFile, data: Path, label: Label) -> None:
        self._tar = tar
        self._data = data
        self._time = label.created.timestamp()
        self.files = 0
        self.add_bytes(LABEL, label.model_dump_json().encode())

    def name(self, path: Path) -> str:
        return path.relative_to(self._data).as_posix()

    def add_bytes(self, name: str, content: bytes) -> None:
        self._tar.addfile(self._member(name, len(content)), io.BytesIO(content))

    def add_file(self, path: Path) -> None:
        with suppress(FileNotFoundError), path.open("rb") as file:
            self._tar.addfile(self._member(self.name(path), os.fstat(file.fileno()).st_size), file)
            self.files += 1

    def add_stream(self, name: str, size: int, chunks: Iterator[bytes]) -> None:
        """What the store has lost must not stop every backup from now on."""
        try:
            first = next(chunks, b"")
        except NotFoundError as error:
            logger.warning("the backup lacks %s: %s", name, error)
            return
        content = io.BufferedReader(_Stream(name, chain([first], chunks)))
        self._tar.addfile(self._member(name, size), content)
        self.files += 1

    def _member(self, name: str, size: int) -> tarfile.TarInfo:
        member = tarfile.TarInfo(name)
        member.size, member.mtime, member.mode = size, int(self._time), 0o600
        return member


class _Stream(io.RawIOBase):
    """Chunks as a file. Empty lines stand for what is lost, since its size is already written."""

    def __init__(self, name: str, chunks: Iterator[bytes]) -> None:
        self._name, self._chunks, self._rest = name, chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            self._rest = self._rest or memoryview(next(self._chunks, b"") or b"\n" * len(buffer))
        except NotFoundError as error:
            logger.warning("the backup lacks the end of %s: %s", self._name, error)
            self._rest = memoryview(b"\n")
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def _add_all(writer: _Writer, database: Database, place: Place, data: Path) -> int:
    runs, attempts, digests = 0, list[int](), set[str]()
    with database.read() as db:
        for number, (table, rows) in enumerate(dump.dump(db)):
            writer.add_bytes(f"rows/{number:09}.{table}.json", json.dumps(rows).encode())
            if table == "runs":
                runs += len(rows)
                digests.update(row["pack"] for row in rows if row.get("pack"))
            elif table == "attempts":
                attempts += (row["id"] for row in rows)
            elif table == "artifacts":
                digests.update(row.get("bundle") or row["sha256"] for row in rows)
    for attempt in attempts:
        if size := (log := place.log(attempt)).size:
            writer.add_stream(f"logs/{attempt // 1000}/{attempt}.log", size, log.chunks(0, size))
    for digest in sorted(digests):
        # Retention may have deleted it long ago.
        if (length := place.blobs.size(digest)) is not None:
            chunks = place.blobs.chunks(digest, 0, length)
            writer.add_stream(f"artifacts/{digest[:2]}/{digest}", length, chunks)
    for mirror in sorted(data.glob("mirrors/*.git")):
        _add_mirror(writer, mirror)
    return runs


def _add_mirror(writer: _Writer, mirror: Path) -> None:
    """Objects never change, so fetches need only wait while the refs are read."""
    with FileLock(f"{mirror}.lock"):
        files = [
            path
            for path in mirror.rglob("*")
            if MEMBER.fullmatch(writer.name(path)) and path.is_file() and path.suffix != ".lock"
        ]
        objects = {path for path in files if path.is_relative_to(mirror / "objects")}
        for path in files:
            if path not in objects:
                writer.add_file(path)
    for path in sorted(objects):
        writer.add_file(path)


def restore(config: ServerConfig, file: Path) -> Contents:
    """With `storage`, the files pass through the data folder."""
    if config.storage:
        storage.try_out(Bucket(config.storage))
    contents = _unpack(config, file)
    if config.storage:
        try:
            with closing(Farm(config)) as farm:
                storage.move(farm)
        except RigciError as error:
            remedy = f"the farm is restored in {config.data}, so finish with `rigci storage move`"
            raise RigciError(f"{error}; {remedy}") from None
    return contents


def _unpack(config: ServerConfig, file: Path) -> Contents:
    with closing(Database(database_url(config))) as database, ExitStack() as cleanup:
        with reading(file) as (label, members):
            dump.check_known(label.revision, file)
            _check_empty(config.data, database)
            config.data.mkdir(parents=True, exist_ok=True)
            folder = tempfile.TemporaryDirectory(prefix=".restoring-", dir=config.data)
            staged, files = Path(cleanup.enter_context(folder)), 0
            for name, content in members:
                with _place(staged, name).open("wb") as copy:
                    shutil.copyfileobj(content, copy, 1 << 20)
                if not name.startswith("rows/"):
                    make_durable(staged / name)
                    files += 1
        for log in staged.glob("logs/*/*.log"):
            # This makes the index of its lines.
            LogFile(staged / "logs", int(log.stem)).append(0, b"")
        with ExitStack() as undo:
            with database.write() as db:
                runs = _load(db, label.revision, staged / "rows", file)
                for part in FOLDERS:
                    if (staged / part).exists():
                        (staged / part).rename(config.data / part)
                        undo.callback((config.data / part).rename, staged / part)
            undo.pop_all()
    return Contents(created=label.created, runs=runs, files=files)


def _check_empty(data: Path, database: Database) -> None:
    remedy = "restore overwrites nothing, so give the config a new"
    if dump.schema_of(database):
        key = "`data` folder" if database.is_sqlite else "`database`"
        raise ConflictError(f"rigci has already used the database {database}; {remedy} {key}")
    for part in FOLDERS:
        if any((data / part).glob("*")):
            raise ConflictError(f"{data / part} is not empty; {remedy} `data` folder")


def _place(staged: Path, name: str) -> Path:
    top, second, *_ = name.split("/")
    if top == "mirrors" and not (staged / top / second).exists():
        Mirror(staged / top / second, None)
    (staged / name).parent.mkdir(parents=True, exist_ok=True)
    return staged / name


def _load(db: Db, revision: str, folder: Path, file: Path) -> int:
    """Returns the number of runs. The server's next start brings the schema up to date."""
    loader, runs = dump.Loader(db, revision), 0
    for batch in sorted(folder.glob("*.json")):
        table = batch.name.split(".")[1]
        try:
            rows = json.loads(batch.read_bytes())
        except ValueError:
            raise InputError(f"{file} is damaged: {batch.name} is not JSON") from None
        loader.add(table, rows)
        runs += len(rows) if table == "runs" else 0
    loader.finish()
    return runs
