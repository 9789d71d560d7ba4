"""Who may do what, who did what, the lab's workers and devices, and the servers' duties."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table

from rigci.flows.wire.lab import Held
from rigci.flows.wire.worker import DeviceReport
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.store.tables.columns import (
    Choice,
    Id,
    Json,
    Time,
    Words,
    key,
    metadata,
    numbered,
    optional,
    partial_index,
    required,
)

workers = Table(
    "workers",
    metadata,
    key("scope", Words),
    key("name", Words),
    required("instance", Words),
    optional("replaced", Words),
    required("sequence", BigInteger),
    required("version", Words),
    required("protocol", Integer),
    required("slots", Integer),
    required("labels", Json(tuple[str, ...])),
    required("capabilities", Json(tuple[str, ...])),
    required("forks", Boolean),
    required("online", Boolean),
    required("draining", Boolean),
    optional("drained_by", Words),
    required("trouble", Words),
    required("seen", Time),
    required("renewed_until", Time),
    optional("deaf_since", Time),
    required("repos", Json(tuple[str, ...])),
    # Triggers raise it, whenever placement must read the worker and its devices again.
    Column("revision", BigInteger, nullable=False, server_default="0"),
    Index("workers_by_revision", "scope", "revision"),
)

devices = Table(
    "devices",
    metadata,
    key("scope", Words),
    key("serial", Words),
    required("worker", Words),
    required("report", Json(DeviceReport)),
    required("present", Boolean),
    required("healthy", Boolean),
    optional("unchecked", Id),
    optional("quarantine", Words),
    optional("reserved_by", Words),
    optional("reserved_until", Time),
    required("note", Words),
    optional("held", Json(Held)),
    required("access", Words),
    required("last_kin", Words),
    Index("devices_by_worker", "scope", "worker"),
    partial_index("reserved_devices", "scope", where="reserved_by IS NOT NULL"),
)

tokens = numbered(
    "tokens",
    required("name", Words),
    required("role", Choice(Role)),
    required("digest", Words),
    required("created", Time),
    optional("revoked", Time),
    required("repos", Json(tuple[str, ...])),
    optional("expires", Time),
    Index("tokens_by_digest", "digest", unique=True),
    partial_index("one_token_per_name", "name", where="revoked IS NULL", unique=True),
)

people = Table(
    "people",
    metadata,
    key("name", Words),
    required("subject", Words),
    required("groups", Json(tuple[str, ...])),
    required("grant", Words),
    required("checked", Time),
    Index("people_by_subject", "subject", unique=True),
)

sessions = Table(
    "sessions",
    metadata,
    key("digest", Words),
    required("name", Words),
    required("in_browser", Boolean),
    required("expires", Time),
)

approvals = Table(
    "approvals",
    metadata,
    key("repo", Words),
    key("commit", Words),
    required("actor", Words),
    required("time", Time),
)

waivers = Table(
    "waivers",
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
