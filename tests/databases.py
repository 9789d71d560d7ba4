"""Copies of a migrated database, since migrating takes longer than most tests do."""

import functools
import tempfile
from contextlib import closing
from pathlib import Path

from rigci.orchestrator.store.database import Database
from rigci.orchestrator.store.migrations import migrate


def migrated(url):
    with closing(Database(url)) as database:
        migrate(database)
    return url


@functools.cache
def _sqlite_file():
    with tempfile.TemporaryDirectory() as folder:
        migrated(f"sqlite:///{folder}/rigci.db")
        return Path(folder, "rigci.db").read_bytes()


def copy_schema(data):
    """Give a data folder a SQLite database with no rows, unless it has one."""
    data.mkdir(parents=True, exist_ok=True)
    if not (data / "rigci.db").exists():
        (data / "rigci.db").write_bytes(_sqlite_file())
