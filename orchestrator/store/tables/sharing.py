"""What runs share: concurrency groups, and keyed caches."""

from sqlalchemy import BigInteger, Boolean, Index

from rigci.orchestrator.store.tables.columns import (
    Id,
    Time,
    Words,
    numbered,
    optional,
    owner,
    partial_index,
    required,
)

turns = numbered(
    "turns",
    owner("run_id", "runs"),
    optional("job_id", Id),
    required("scope", Words),
    required("span", Words),
    required("group", Words),
    required("cancels", Boolean),
    required("waits", Boolean),
    Index("turns_by_run", "run_id"),
    Index("turns_by_group", "group"),
    partial_index("waiting_turns", "scope", where="waits"),
)

caches = numbered(
    "caches",
    required("repo", Words),
    required("shelf", Words),
    required("key", Words),
    required("commit", Words),
    required("lasting", Boolean),
    required("sha256", Words),
    required("size", BigInteger),
    required("used", Time),
    Index("caches_by_shelf", "repo", "shelf"),
)
