"""What changed in the schema after the first release."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column(
        "runs", sa.Column("replay", sa.Boolean, nullable=False, server_default=sa.false())
    )
    # Only `--from` made a snapshot run of a commit that a person wrote.
    op.execute("UPDATE runs SET replay = true WHERE snapshot AND title <> 'Uncommitted changes'")
    op.add_column("runs", sa.Column("merge", sa.Text))
    for name in ("conflicts", "left_out"):
        op.add_column("runs", sa.Column(name, sa.Text, nullable=False, server_default="[]"))
    op.add_column("runs", sa.Column("labels", sa.Text, nullable=False, server_default="[]"))
    op.add_column("runs", sa.Column("since", sa.Text))
    op.add_column(
        "runs", sa.Column("auditing", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("attempts", sa.Column("outputs", sa.Text, nullable=False, server_default="{}"))
    op.add_column("artifacts", sa.Column("bundle", sa.Text))
    op.add_column("artifacts", sa.Column("start", sa.Integer, nullable=False, server_default="0"))
    op.drop_index("artifacts_by_content", "artifacts")
    op.create_table(
        "waivers",
        sa.Column("repo", sa.Text, primary_key=True),
        sa.Column("commit", sa.Text, primary_key=True),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
    )
    # Their format has changed. A job's inquiry stays open, and asks again for what it needs.
    op.execute("DELETE FROM experiments")
    _reshape_bisections()
    _add_levels()
    _add_people()
    _add_sharing()
    _add_tries_and_holds()
    _add_admission()
    _add_storage()
    op.add_column(
        "workers", sa.Column("capabilities", sa.Text, nullable=False, server_default="[]")
    )
    op.add_column("workers", sa.Column("protocol", sa.Integer, nullable=False, server_default="1"))
    op.add_column(
        "workers", sa.Column("renewed_until", sa.Double, nullable=False, server_default="0")
    )
    unsettled = "live AND (nonce IS NULL OR stopping)"
    _add_partial_index("unsettled_attempts", "attempts", ["scope"], unsettled)
    if op.get_bind().dialect.name == "postgresql":
        # Heartbeats rewrite these rows. With room in its page, a new version touches no index.
        for table in ("workers", "devices"):
            op.execute(f"ALTER TABLE {table} SET (fillfactor = 50)")
    _add_worker_revisions()
    _add_forewarnings()
    _add_overtaking()


def _add_partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, sqlite_where=condition, postgresql_where=condition)


def _add_worker_revisions() -> None:
    """A worker's revision becomes the newest with each change that placement or its orders read.

    A routine heartbeat sets none of these columns.
    """
    revision = sa.Column("revision", sa.BigInteger, nullable=False, server_default="0")
    op.add_column("workers", revision)
    op.create_index("workers_by_revision", "workers", ["scope", "revision"])
    _add_partial_index("reserved_devices", "devices", ["scope"], "reserved_by IS NOT NULL")
    of_worker = "slots, labels, capabilities, forks, online, draining, drained_by, trouble, repos"
    of_device = "worker, present, healthy, unchecked, quarantine, reserved_by, held, last_kin"
    of_device += ", access"
    changes = [
        ("workers", "INSERT", "true"),
        ("workers", f"UPDATE OF {of_worker}", "true"),
        ("devices", "INSERT", "true"),
        ("devices", f"UPDATE OF {of_device}", "true"),
        ("attempts", "INSERT", "NEW.live"),
        ("attempts", "UPDATE OF live, stopping", "OLD.live"),
        ("attempts", "DELETE", "OLD.live"),
    ]
    for table, event, condition in changes:
        name = f"revise_on_{table}_{event.split()[0].lower()}"
        row = "OLD" if event == "DELETE" else "NEW"
        whose = f"{row}.name" if table == "workers" else f"{row}.worker"
        if table == "attempts":
            # Its device may have moved to another worker meanwhile.
            device = f"devices.scope = {row}.scope AND serial = {row}.device"
            whose += f", (SELECT worker FROM devices WHERE {device})"
        elif table == "devices" and event != "INSERT":
            whose += ", OLD.worker"
        body = (
            "UPDATE workers SET revision ="
            f" (SELECT max(revision) + 1 FROM workers WHERE scope = {row}.scope)"
            f" WHERE scope = {row}.scope AND name IN ({whose});"
        )
        trigger = f"CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW WHEN ({condition})"
        if op.get_bind().dialect.name == "sqlite":
            op.execute(f"{trigger} BEGIN {body} END")
        else:
            code = f"LANGUAGE plpgsql AS 'BEGIN {body} RETURN NULL; END'"
            op.execute(f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger {code}")
            op.execute(f"{trigger} EXECUTE FUNCTION {name}()")


def _add_forewarnings() -> None:
    row_id = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "forewarnings",
        sa.Column("job_id", row_id, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("heeded", sa.Boolean, nullable=False),
    )
    _add_partial_index("unheeded_forewarnings", "forewarnings", ["scope"], "NOT heeded")


def _add_overtaking() -> None:
    """Stored runs are overtaken when the next one like them ends."""
    op.add_column(
        "runs", sa.Column("overtaken", sa.Boolean, nullable=False, server_default=sa.false())
    )
    where = "purpose = 'flow' AND coalesce(pr, 0) = 0 AND NOT fork AND NOT replay AND NOT overtaken"
    _add_partial_index("current_runs", "runs", ["repo", "branch", "commit"], where)


def _add_admission() -> None:
    op.add_column("runs", sa.Column("admitted", sa.Double))
    approved = (
        'SELECT time FROM approvals a WHERE a.repo = runs.repo AND a."commit" = runs."commit"'
    )
    op.execute(f"UPDATE runs SET admitted = ({approved}) WHERE fork")
    op.execute("UPDATE runs SET admitted = created WHERE NOT fork OR admitted < created")
    op.execute("UPDATE runs SET admitted = NULL WHERE fork AND admitted > finished")


def _reshape_bisections() -> None:
    """A run may have several, and SQLite cannot change a table's key in place."""
    op.execute("CREATE TABLE old_bisections AS SELECT * FROM bisections")
    op.drop_table("bisections")
    row_id = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    words = ("scope", "tests", "marks", "candidates", "title", "message")
    defaults = {"samples": "[]", "batches": "[]", "evidence": ""}
    op.create_table(
        "bisections",
        sa.Column("run_id", row_id, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, server_default="0"),
        sa.Column("job_id", row_id, nullable=False),
        sa.Column("probe", row_id),
        sa.Column("pull", sa.BigInteger),
        *(sa.Column(name, sa.Text, nullable=False) for name in words),
        *(sa.Column(name, sa.Text) for name in ("metric", "awaited")),
        *(sa.Column(n, sa.Text, nullable=False, server_default=v) for n, v in defaults.items()),
        *(sa.Column(name, sa.Double) for name in ("deadline", "before", "after")),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("in_company", "finished")),
        *(
            sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
            for name in ("unasked", "flaky")
        ),
    )
    kept = ", ".join(("run_id", "job_id", "probe", "deadline", "in_company", "finished", *words))
    op.execute(f"INSERT INTO bisections ({kept}) SELECT {kept} FROM old_bisections")
    op.drop_table("old_bisections")
    # No pull request is told of a culprit that was never run beside its parent.
    op.execute("UPDATE bisections SET pull = 0 WHERE finished")
    is_open = sa.text("NOT finished")
    op.create_index(
        "open_bisections", "bisections", ["scope"], sqlite_where=is_open, postgresql_where=is_open
    )


def _add_levels() -> None:
    row_id = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    words = ("metric", "repo", "flow", "job", "commit", "cause", "actor", "gauges", "noise")
    op.create_table(
        "levels",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("variant", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in words),
        sa.Column("job_id", row_id, nullable=False),
        sa.Column("value", sa.Double, nullable=False),
        sa.Column("loss", sa.Text),
        sqlite_autoincrement=True,
    )
    op.create_index("levels_by_variant", "levels", ["variant"])
    op.create_index("levels_by_flow", "levels", ["repo", "flow"])
    op.create_table(
        "allowances",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("variant", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("repo", "commit", "allowance")),
        sqlite_autoincrement=True,
    )
    op.create_index("allowances_by_variant", "allowances", ["variant"])


def _add_tries_and_holds() -> None:
    for name in ("tried_by", "pack", "holder"):
        op.add_column("runs", sa.Column(name, sa.Text))
    op.add_column("runs", sa.Column("hold", sa.Double, nullable=False, server_default="0"))
    op.add_column("devices", sa.Column("held", sa.Text))
    op.add_column("devices", sa.Column("access", sa.Text, nullable=False, server_default=""))


def _add_people() -> None:
    for table in ("tokens", "workers"):
        op.add_column(table, sa.Column("repos", sa.Text, nullable=False, server_default="[]"))
    op.add_column("tokens", sa.Column("expires", sa.Double))
    op.create_table(
        "people",
        sa.Column("name", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("subject", "groups", "grant")),
        sa.Column("checked", sa.Double, nullable=False),
    )
    op.create_index("people_by_subject", "people", ["subject"], unique=True)
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("in_browser", sa.Boolean, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
    )


def _add_sharing() -> None:
    row_id = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "turns",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("run_id", row_id, sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False),
        sa.Column("job_id", row_id),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("scope", "span", "group")),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("cancels", "waits")),
        sqlite_autoincrement=True,
    )
    op.create_index("turns_by_run", "turns", ["run_id"])
    op.create_index("turns_by_group", "turns", ["group"])
    waits = sa.text("waits")
    op.create_index("waiting_turns", "turns", ["scope"], sqlite_where=waits, postgresql_where=waits)
    words = ("repo", "shelf", "key", "commit", "sha256")
    op.create_table(
        "caches",
        sa.Column("id", row_id, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in words),
        sa.Column("lasting", sa.Boolean, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("used", sa.Double, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("caches_by_shelf", "caches", ["repo", "shelf"])


def _add_storage() -> None:
    row_id = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "blobs",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("used", sa.Double, nullable=False),
    )
    op.create_table(
        "receipts",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("used", sa.Double, nullable=False),
    )
    op.create_table(
        "uploads",
        sa.Column("attempt_id", row_id, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("size", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("key", "multipart")),
    )
    op.create_table(
        "log_pieces",
        sa.Column("attempt_id", row_id, primary_key=True, autoincrement=False),
        sa.Column("start", sa.BigInteger, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("end", "lines")),
        sa.Column("key", sa.Text),
        sa.Column("data", sa.LargeBinary),
    )
    held = sa.text("key IS NULL")
    op.create_index(
        "log_tails", "log_pieces", ["attempt_id"], sqlite_where=held, postgresql_where=held
    )
    op.create_table(
        "strays", sa.Column("key", sa.Text, primary_key=True), sa.Column("due", sa.Double)
    )
    op.create_table(
        "settings",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_table(
        "merges",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("repo", "commit")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("tip", "head", "pack")),
        sa.Column("made", sa.Double, nullable=False),
    )
