"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "approvals",
        sa.Column("repo", sa.Text, autoincrement=False, nullable=False),
        sa.Column("commit", sa.Text, autoincrement=False, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("repo", "commit"),
    )
    op.create_table(
        "audit",
        sa.Column("id", ID, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "cursors",
        sa.Column("name", sa.Text, autoincrement=False, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", ID, nullable=False),
        sa.Column("repo", sa.Text, nullable=False),
        sa.Column("delivery", sa.Text, nullable=False),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("hint", sa.Text, nullable=False),
        sa.Column("received", sa.Double, nullable=False),
        sa.Column("pending", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("one_row_per_delivery", "deliveries", ["repo", "delivery"], unique=True)
    op.create_index(
        "pending_deliveries",
        "deliveries",
        ["repo"],
        sqlite_where=sa.text("pending"),
        postgresql_where=sa.text("pending"),
    )
    op.create_table(
        "devices",
        sa.Column("scope", sa.Text, autoincrement=False, nullable=False),
        sa.Column("serial", sa.Text, autoincrement=False, nullable=False),
        sa.Column("worker", sa.Text, nullable=False),
        sa.Column("report", sa.Text, nullable=False),
        sa.Column("present", sa.Boolean, nullable=False),
        sa.Column("healthy", sa.Boolean, nullable=False),
        sa.Column("unchecked", ID),
        sa.Column("quarantine", sa.Text),
        sa.Column("reserved_by", sa.Text),
        sa.Column("reserved_until", sa.Double),
        sa.Column("note", sa.Text, nullable=False),
        sa.Column("last_kin", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("scope", "serial"),
    )
    op.create_index("devices_by_worker", "devices", ["scope", "worker"])
    op.create_table(
        "flakes",
        sa.Column("id", ID, nullable=False),
        sa.Column("variant", sa.BigInteger, nullable=False),
        sa.Column("test_key", sa.BigInteger, nullable=False),
        sa.Column("branch_runs", sa.Integer),
        sa.Column("symptom", sa.Text, nullable=False),
        sa.Column("device", sa.Text),
        sa.Column("time", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("flakes_by_test", "flakes", ["variant", "test_key"])
    op.create_table(
        "incidents",
        sa.Column("id", ID, nullable=False),
        sa.Column("repo", sa.Text),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("url", sa.Text),
        sa.Column("blocking", sa.Boolean, nullable=False),
        sa.Column("opened", sa.Double, nullable=False),
        sa.Column("opened_by", sa.Text, nullable=False),
        sa.Column("closed", sa.Double),
        sa.Column("closed_by", sa.Text),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "leases",
        sa.Column("name", sa.Text, autoincrement=False, nullable=False),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("until", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "mutes",
        sa.Column("repo", sa.Text, autoincrement=False, nullable=False),
        sa.Column("test_key", sa.BigInteger, autoincrement=False, nullable=False),
        sa.Column("test", sa.Text, nullable=False),
        sa.Column("until", sa.Double, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("repo", "test_key"),
    )
    op.create_table(
        "notices",
        sa.Column("id", ID, nullable=False),
        sa.Column("repo", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("sent", sa.Double),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("one_notice_per_key", "notices", ["key"], unique=True)
    op.create_table(
        "outbox",
        sa.Column("id", ID, nullable=False),
        sa.Column("repo", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("post", sa.Text, nullable=False),
        sa.Column("urgency", sa.Integer, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("due", sa.Double),
        sa.Column("sent", sa.Double),
        sa.Column("pace", sa.Text),
        sa.Column("remote_id", sa.BigInteger),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("error", sa.Text, nullable=False),
        sa.Column("changed", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("one_post_per_key", "outbox", ["repo", "key"], unique=True)
    op.create_index(
        "unsent_posts",
        "outbox",
        ["repo", "urgency", "due"],
        sqlite_where=sa.text("due IS NOT NULL"),
        postgresql_where=sa.text("due IS NOT NULL"),
    )
    op.create_table(
        "pulls",
        sa.Column("repo", sa.Text, autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger, autoincrement=False, nullable=False),
        sa.Column("queue", sa.Text, autoincrement=False, nullable=False),
        sa.Column("head", sa.Text, nullable=False),
        sa.Column("open", sa.Boolean, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("looked", sa.Double, nullable=False),
        sa.Column("changes", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("repo", "number", "queue"),
    )
    op.create_index(
        "changed_pulls",
        "pulls",
        ["repo"],
        sqlite_where=sa.text("changes > 0"),
        postgresql_where=sa.text("changes > 0"),
    )
    op.create_index(
        "open_pulls",
        "pulls",
        ["repo"],
        sqlite_where=sa.text("open"),
        postgresql_where=sa.text("open"),
    )
    op.create_index("pulls_by_head", "pulls", ["repo", "head"])
    op.create_table(
        "refs",
        sa.Column("repo", sa.Text, autoincrement=False, nullable=False),
        sa.Column("ref", sa.Text, autoincrement=False, nullable=False),
        sa.Column("commit", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("repo", "ref"),
    )
    op.create_table(
        "runs",
        sa.Column("id", ID, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("repo", sa.Text, nullable=False),
        sa.Column("flow", sa.Text, nullable=False),
        sa.Column("commit", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("branch", sa.Text),
        sa.Column("tag", sa.Text),
        sa.Column("pr", sa.BigInteger),
        sa.Column("fork", sa.Boolean, nullable=False),
        sa.Column("base_branch", sa.Text),
        sa.Column("target", sa.Text),
        sa.Column("base", sa.Text),
        sa.Column("snapshot", sa.Boolean, nullable=False),
        sa.Column("purpose", sa.Text, nullable=False),
        sa.Column("priority", sa.Text, nullable=False),
        sa.Column("key", sa.Text),
        sa.Column("avoid", sa.Text, nullable=False),
        sa.Column("secrets", sa.Boolean, nullable=False),
        sa.Column("rerun_of", ID),
        sa.Column("options", sa.Text, nullable=False),
        sa.Column("inputs", sa.Text, nullable=False),
        sa.Column("partial", sa.Boolean, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("blocking", sa.Boolean, nullable=False),
        sa.Column("cancelled_by", sa.Text),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("finished", sa.Double),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("one_run_per_key", "runs", ["key"], unique=True)
    op.create_index("runs_by_branch", "runs", ["repo", "branch", "id"])
    op.create_index("runs_by_commit", "runs", ["repo", "commit"])
    op.create_index("runs_by_flow", "runs", ["repo", "flow", "id"])
    op.create_index("runs_by_pull", "runs", ["repo", "pr", "id"])
    op.create_index("runs_by_revision", "runs", ["revision"])
    op.create_index(
        "unfinished_runs",
        "runs",
        ["scope"],
        sqlite_where=sa.text("finished IS NULL"),
        postgresql_where=sa.text("finished IS NULL"),
    )
    op.create_table(
        "schedules",
        sa.Column("id", ID, nullable=False),
        sa.Column("repo", sa.Text, nullable=False),
        sa.Column("flow", sa.Text, nullable=False),
        sa.Column("cron", sa.Text, nullable=False),
        sa.Column("timezone", sa.Text, nullable=False),
        sa.Column("served", sa.Double, nullable=False),
        sa.Column("last_tick", sa.Double),
        sa.Column("last_run", ID),
        sa.Column("paused_by", sa.Text),
        sa.Column("trouble", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "one_row_per_schedule", "schedules", ["repo", "flow", "cron", "timezone"], unique=True
    )
    op.create_table(
        "series",
        sa.Column("variant", sa.BigInteger, autoincrement=False, nullable=False),
        sa.Column("test_key", sa.BigInteger, autoincrement=False, nullable=False),
        sa.Column("repo", sa.Text, nullable=False),
        sa.Column("flow", sa.Text, nullable=False),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("inputs", sa.Text, nullable=False),
        sa.Column("soc", sa.Text),
        sa.Column("virtual", sa.Boolean, nullable=False),
        sa.Column("test", sa.Text, nullable=False),
        sa.Column("runs", sa.Integer, nullable=False),
        sa.Column("flakes", sa.Integer, nullable=False),
        sa.Column("branch_runs", sa.Integer, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("duration", sa.Double),
        sa.Column("failing_since", sa.Text),
        sa.Column("failing_since_run", ID),
        sa.Column("branch_run", ID, nullable=False),
        sa.Column("last_seen", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("variant", "test_key"),
    )
    op.create_index("series_by_test", "series", ["test_key"])
    op.create_table(
        "tokens",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("revoked", sa.Double),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "one_token_per_name",
        "tokens",
        ["name"],
        unique=True,
        sqlite_where=sa.text("revoked IS NULL"),
        postgresql_where=sa.text("revoked IS NULL"),
    )
    op.create_index("tokens_by_digest", "tokens", ["digest"], unique=True)
    op.create_table(
        "watched",
        sa.Column("repo", sa.Text, autoincrement=False, nullable=False),
        sa.Column("flow", sa.Text, autoincrement=False, nullable=False),
        sa.Column("event", sa.Text, autoincrement=False, nullable=False),
        sa.Column("branch", sa.Text, autoincrement=False, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("repo", "flow", "event", "branch"),
    )
    op.create_table(
        "withdrawals",
        sa.Column("serial", sa.Text, autoincrement=False, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("serial"),
    )
    op.create_table(
        "workers",
        sa.Column("scope", sa.Text, autoincrement=False, nullable=False),
        sa.Column("name", sa.Text, autoincrement=False, nullable=False),
        sa.Column("instance", sa.Text, nullable=False),
        sa.Column("replaced", sa.Text),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("slots", sa.Integer, nullable=False),
        sa.Column("labels", sa.Text, nullable=False),
        sa.Column("forks", sa.Boolean, nullable=False),
        sa.Column("online", sa.Boolean, nullable=False),
        sa.Column("draining", sa.Boolean, nullable=False),
        sa.Column("drained_by", sa.Text),
        sa.Column("trouble", sa.Text, nullable=False),
        sa.Column("seen", sa.Double, nullable=False),
        sa.Column("deaf_since", sa.Double),
        sa.PrimaryKeyConstraint("scope", "name"),
    )
    op.create_table(
        "bisections",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("job_id", ID, nullable=False),
        sa.Column("tests", sa.Text, nullable=False),
        sa.Column("in_company", sa.Boolean, nullable=False),
        sa.Column("marks", sa.Text, nullable=False),
        sa.Column("probe", ID),
        sa.Column("deadline", sa.Double),
        sa.Column("finished", sa.Boolean, nullable=False),
        sa.Column("candidates", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id"),
    )
    op.create_index(
        "open_bisections",
        "bisections",
        ["scope"],
        sqlite_where=sa.text("NOT finished"),
        postgresql_where=sa.text("NOT finished"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("spec", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text),
        sa.Column("unstable", sa.Boolean, nullable=False),
        sa.Column("stage", sa.Text, nullable=False),
        sa.Column("dirty", sa.Boolean, nullable=False),
        sa.Column("halt", sa.Text),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("blocking", sa.Boolean, nullable=False),
        sa.Column("usable", sa.Boolean, nullable=False),
        sa.Column("source_id", ID),
        sa.Column("findings", sa.Text, nullable=False),
        sa.Column("queued", sa.Double),
        sa.Column("finished", sa.Double),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "dirty_jobs",
        "jobs",
        ["scope", "id"],
        sqlite_where=sa.text("dirty"),
        postgresql_where=sa.text("dirty"),
    )
    op.create_index("jobs_by_fingerprint", "jobs", ["fingerprint"])
    op.create_index("jobs_by_run", "jobs", ["run_id", "stage"])
    op.create_index(
        "jobs_by_source",
        "jobs",
        ["source_id"],
        sqlite_where=sa.text("source_id IS NOT NULL"),
        postgresql_where=sa.text("source_id IS NOT NULL"),
    )
    op.create_table(
        "attempts",
        sa.Column("id", ID, nullable=False),
        sa.Column("job_id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("shard", sa.Integer, nullable=False),
        sa.Column("worker", sa.Text, nullable=False),
        sa.Column("device", sa.Text),
        sa.Column("soc", sa.Text),
        sa.Column("virtual", sa.Boolean, nullable=False),
        sa.Column("live", sa.Boolean, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("nonce", sa.Text),
        sa.Column("stopping", sa.Boolean, nullable=False),
        sa.Column("placed", sa.Double, nullable=False),
        sa.Column("started", sa.Double),
        sa.Column("finished", sa.Double),
        sa.Column("lease_until", sa.Double, nullable=False),
        sa.Column("steps", sa.Text, nullable=False),
        sa.Column("metrics", sa.Text, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("attempts_by_device", "attempts", ["device", "id"])
    op.create_index("attempts_by_end", "attempts", ["finished"])
    op.create_index("attempts_by_job", "attempts", ["job_id"])
    op.create_index(
        "live_attempts_by_worker",
        "attempts",
        ["scope", "worker"],
        sqlite_where=sa.text("live"),
        postgresql_where=sa.text("live"),
    )
    op.create_index(
        "one_live_attempt_per_device",
        "attempts",
        ["scope", "device"],
        unique=True,
        sqlite_where=sa.text("live"),
        postgresql_where=sa.text("live"),
    )
    op.create_index(
        "one_live_attempt_per_shard",
        "attempts",
        ["job_id", "shard"],
        unique=True,
        sqlite_where=sa.text("live"),
        postgresql_where=sa.text("live"),
    )
    op.create_table(
        "experiments",
        sa.Column("id", ID, nullable=False),
        sa.Column("job_id", ID, nullable=False),
        sa.Column("experiment", sa.Text, nullable=False),
        sa.Column("run_id", ID),
        sa.Column("trouble", sa.Text),
        sa.Column("deadline", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("experiments_by_job", "experiments", ["job_id"])
    op.create_index("experiments_by_run", "experiments", ["run_id"])
    op.create_table(
        "inquiries",
        sa.Column("job_id", ID, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job_id"),
    )
    op.create_table(
        "needs",
        sa.Column("job_id", ID, nullable=False),
        sa.Column("needed_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["needed_id"], ["jobs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job_id", "needed_id"),
    )
    op.create_index("needs_by_needed", "needs", ["needed_id"])
    op.create_table(
        "queue",
        sa.Column("job_id", ID, nullable=False),
        sa.Column("shard", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("demand", sa.Text, nullable=False),
        sa.Column("rank", sa.Double, nullable=False),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("patience", sa.Double, nullable=False),
        sa.Column("unserved_since", sa.Double),
        sa.Column("files", sa.Text, nullable=False),
        sa.Column("kin", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job_id", "shard"),
    )
    op.create_index("queue_lines", "queue", ["scope", "demand", "rank", "job_id", "shard"])
    op.create_index(
        "unserved_entries",
        "queue",
        ["scope", "demand"],
        sqlite_where=sa.text("unserved_since IS NOT NULL"),
        postgresql_where=sa.text("unserved_since IS NOT NULL"),
    )
    op.create_table(
        "shard_durations",
        sa.Column("job_id", ID, nullable=False),
        sa.Column("durations", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job_id"),
    )
    op.create_table(
        "artifacts",
        sa.Column("attempt_id", ID, nullable=False),
        sa.Column("position", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("mode", sa.Integer, nullable=False),
        sa.ForeignKeyConstraint(["attempt_id"], ["attempts.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("attempt_id", "position"),
    )
    op.create_index("artifacts_by_content", "artifacts", ["sha256"])
    op.create_table(
        "results",
        sa.Column("attempt_id", ID, nullable=False),
        sa.Column("position", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("test", sa.Text, nullable=False),
        sa.Column("test_key", sa.BigInteger, nullable=False),
        sa.Column("group", sa.Text, nullable=False),
        sa.Column("step", sa.BigInteger, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("alone", sa.Boolean, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("duration", sa.Double),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("file", sa.Text),
        sa.Column("line", sa.BigInteger),
        sa.Column("log_offset", sa.BigInteger),
        sa.ForeignKeyConstraint(["attempt_id"], ["attempts.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("attempt_id", "position"),
    )
    op.create_index("results_by_test", "results", ["test_key", "attempt_id"])
