"""What the tests' databases share, since migrating and compiling take longer than most tests."""

import functools
import tempfile
from contextlib import closing
from pathlib import Path

from sqlalchemy import Dialect, create_engine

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


class _Compiled(dict):
    """SQLAlchemy's keys name one engine's dialect. Here any dialect of that kind will do."""

    def get(self, key):
        return super().get(self._general(key))

    def __setitem__(self, key, compiled):
        super().__setitem__(self._general(key), compiled)

    def _general(self, key):
        return tuple([type(part) if isinstance(part, Dialect) else part for part in key])


def share_compiled_statements(patch):
    """A server compiles each statement once in its life, and so do all of this process."""
    sharing = functools.partial(create_engine, execution_options={"compiled_cache": _Compiled()})
    patch.setattr("rigci.orchestrator.store.database.create_engine", sharing)
