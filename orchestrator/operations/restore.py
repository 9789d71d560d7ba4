"""Restoring a backup into an empty farm: all of it, or nothing."""

import json
import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from flows.errors import ConflictError, InputError
from orchestrator.config.credentials import database_url
from orchestrator.config.server import ServerConfig
from orchestrator.files.mirrors import Mirror
from orchestrator.files.uploads import make_durable
from orchestrator.operations import archive
from orchestrator.store import dump
from orchestrator.store.database import Database, Db


def restore(config: ServerConfig, file: Path) -> archive.Contents:
    with closing(Database(database_url(config))) as database, ExitStack() as cleanup:
        with archive.reading(file) as (label, members):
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
        with ExitStack() as undo:
            with database.write() as db:
                runs = _load(db, label.revision, staged / "rows", file)
                for part in archive.FOLDERS:
                    if (staged / part).exists():
                        (staged / part).rename(config.data / part)
                        undo.callback((config.data / part).rename, staged / part)
            undo.pop_all()
    return archive.Contents(created=label.created, runs=runs, files=files)


def _check_empty(data: Path, database: Database) -> None:
    remedy = "restore overwrites nothing, so give the config a new"
    if dump.schema_of(database):
        key = "`data` folder" if database.is_sqlite else "`database`"
        raise ConflictError(f"rigci has already used the database {database}; {remedy} {key}")
    for part in archive.FOLDERS:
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
