"""Bringing a database to this release's schema."""

from pathlib import Path

from sqlalchemy import inspect, text

from rigci import VERSION
from rigci.flows.errors import InputError
from rigci.orchestrator.store.database import Database, Db

FOLDER = Path(__file__).parent


def revisions() -> list[str]:
    """Oldest first. A migration's file is named after its revision."""
    return sorted(file.stem.partition("_")[0] for file in FOLDER.glob("versions/[0-9]*.py"))


def stored_revision(db: Db) -> str | None:
    if not inspect(db).has_table("alembic_version"):
        return None
    return db.scalars(text("SELECT version_num FROM alembic_version")).first()


def migrate(database: Database) -> None:
    with database.read() as db:
        stored = stored_revision(db)
    known = revisions()
    if stored == known[-1]:
        return
    if stored is not None and stored not in known:
        raise InputError(
            f"the database {database} was written by a newer rigci (schema {stored}); "
            f"rigci {VERSION} reads up to schema {known[-1]}. Upgrade rigci; nothing was changed."
        )
    with database.write() as db:
        upgrade(db, "head")


def upgrade(db: Db, revision: str) -> None:
    # Alembic takes long to import, and most starts do not need it.
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    config.attributes["connection"] = db
    command.upgrade(config, revision)
