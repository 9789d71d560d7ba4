"""Who may do what, who did what, and where the servers' duties stand."""

from sqlalchemy import BigInteger, Index, Table

from orchestrator.model.records import Role
from orchestrator.store.tables.columns import (
    Choice,
    Id,
    Time,
    Words,
    key,
    metadata,
    numbered,
    optional,
    partial_index,
    required,
)

tokens = numbered(
    "tokens",
    required("name", Words),
    required("role", Choice(Role)),
    required("digest", Words),
    required("created", Time),
    optional("revoked", Time),
    Index("tokens_by_digest", "digest", unique=True),
    partial_index("one_token_per_name", "name", where="revoked IS NULL", unique=True),
)

approvals = Table(
    "approvals",
    metadata,
    key("repo", Words),
    key("commit", Words),
    required("actor", Words),
    required("time", Time),
)

audit = numbered(
    "audit",
    required("time", Time),
    required("actor", Words),
    required("action", Words),
    required("subject", Words),
    required("detail", Words),
)

leases = Table(
    "leases",
    metadata,
    key("name", Words),
    required("holder", Words),
    required("until", Time),
)

cursors = Table("cursors", metadata, key("name", Words), required("revision", BigInteger))

schedules = numbered(
    "schedules",
    required("repo", Words),
    required("flow", Words),
    required("cron", Words),
    required("timezone", Words),
    required("served", Time),
    optional("last_tick", Time),
    optional("last_run", Id),
    optional("paused_by", Words),
    required("trouble", Words, default=""),
    Index("one_row_per_schedule", "repo", "flow", "cron", "timezone", unique=True),
)

watched = Table(
    "watched",
    metadata,
    key("repo", Words),
    key("flow", Words),
    key("event", Words),
    key("branch", Words),
    required("run_id", Id),
)

notices = numbered(
    "notices",
    required("repo", Words),
    required("key", Words),
    required("text", Words),
    required("created", Time),
    optional("sent", Time),
    Index("one_notice_per_key", "key", unique=True),
)
