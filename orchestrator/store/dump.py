"""A database's rows as plain values, which are the same for SQLite and PostgreSQL."""

import pkgutil
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from sqlalchemy import MetaData, exc, func, inspect, select

from rigci import VERSION
from rigci.flows.errors import InputError
from rigci.orchestrator.store import migrations, tables
from rigci.orchestrator.store.database import Database, Db
from rigci.orchestrator.store.tables.columns import metadata
from rigci.orchestrator.store.tables.service import leases
from rigci.orchestrator.store.tables.storage import OF_THE_STORE

Rows = list[dict[str, Any]]
_ROWS_AT_ONCE = 2000


def sqlite_file(database: Database) -> Path | None:
    return Path(database.engine.url.database or "") if database.is_sqlite else None


def schema_of(database: Database) -> str | None:
    """None if rigci has never used it. Unlike connecting, this makes no SQLite file."""
    if (file := sqlite_file(database)) and not file.exists():
        return None
    with database.read() as db:
        return migrations.stored_revision(db)


def check_known(schema: str, what: object) -> None:
    if schema not in migrations.revisions():
        raise InputError(
            f"{what} was written by a newer rigci (schema {schema}) than this one, {VERSION}"
        )


def saved_tables() -> set[str]:
    """All of rigci's tables, but for those that say which server leads and what the store has."""
    # A table joins the metadata when its module is imported.
    for module in pkgutil.iter_modules(tables.__path__, f"{tables.__name__}."):
        import_module(module.name)
    return set(metadata.tables) - {table.name for table in (leases, *OF_THE_STORE)}


def _stored_tables(db: Db) -> MetaData:
    """As the database has them, which may be by an older schema, and without rigci's types."""
    found = MetaData()
    found.reflect(db, only=sorted(saved_tables() & set(inspect(db).get_table_names())))
    return found


def dump(db: Db) -> Iterator[tuple[str, Rows]]:
    """Batches of rows with their table's name, each table after those that it refers to."""
    for table in _stored_tables(db).sorted_tables:
        # The database counts a worker's revision by itself, also while it is being filled.
        columns = [one for one in table.c if (table.name, one.name) != ("workers", "revision")]
        rows = db.execute(select(*columns).execution_options(yield_per=_ROWS_AT_ONCE))
        for batch in rows.mappings().partitions():
            yield table.name, [dict(row) for row in batch]


class Loader:
    """Fills an empty database, within the caller's transaction."""

    def __init__(self, db: Db, schema: str) -> None:
        self._db = db
        migrations.upgrade(db, schema)
        self._tables = _stored_tables(db).tables

    def add(self, table: str, rows: Sequence[dict[str, Any]]) -> None:
        try:
            self._db.execute(self._tables[table].insert(), rows)
        except (KeyError, exc.IntegrityError, exc.DataError, exc.ArgumentError) as error:
            raise InputError(f"the backup's rows do not fit the table {table}") from error

    def finish(self) -> None:
        if self._db.dialect.name == "sqlite":
            return
        # Rows that bring their ids along do not move PostgreSQL's counters.
        for table in self._tables.values():
            if "id" in table.c:
                counter = func.pg_get_serial_sequence(table.name, "id")
                self._db.execute(select(func.setval(counter, func.max(table.c.id))))
