"""Workers and devices, as their heartbeats describe them."""

from sqlalchemy import BigInteger, Boolean, Index, Integer, Table

from flows.wire.worker import DeviceReport
from orchestrator.store.tables.columns import (
    Id,
    Json,
    Time,
    Words,
    key,
    metadata,
    optional,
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
    required("slots", Integer),
    required("labels", Json(tuple[str, ...])),
    required("forks", Boolean),
    required("online", Boolean),
    required("draining", Boolean),
    optional("drained_by", Words),
    required("trouble", Words),
    required("seen", Time),
    optional("deaf_since", Time),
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
    required("last_kin", Words),
    Index("devices_by_worker", "scope", "worker"),
)
