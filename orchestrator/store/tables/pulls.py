"""What has been seen on remotes and forges, and what is still to be told to them."""

from sqlalchemy import BigInteger, Boolean, Index, Integer, Table

from rigci.orchestrator.store.tables.columns import (
    Time,
    Words,
    key,
    metadata,
    numbered,
    optional,
    partial_index,
    required,
)

refs = Table("refs", metadata, key("repo", Words), key("ref", Words), required("commit", Words))

pulls = Table(
    "pulls",
    metadata,
    key("repo", Words),
    key("number", BigInteger),
    key("queue", Words),
    required("head", Words),
    required("open", Boolean),
    required("state", Words),
    required("looked", Time),
    required("changes", BigInteger, default=0),
    Index("pulls_by_head", "repo", "head"),
    partial_index("open_pulls", "repo", where="open"),
    partial_index("changed_pulls", "repo", where="changes > 0"),
)

deliveries = numbered(
    "deliveries",
    required("repo", Words),
    required("delivery", Words),
    required("event", Words),
    required("hint", Words),
    required("received", Time),
    required("pending", Boolean),
    Index("one_row_per_delivery", "repo", "delivery", unique=True),
    partial_index("pending_deliveries", "repo", where="pending"),
)

outbox = numbered(
    "outbox",
    required("repo", Words),
    required("key", Words),
    required("post", Words),
    required("urgency", Integer),
    required("version", BigInteger),
    optional("due", Time),
    optional("sent", Time),
    optional("pace", Words),
    optional("remote_id", BigInteger),
    required("failures", Integer, default=0),
    required("error", Words, default=""),
    required("changed", Time),
    Index("one_post_per_key", "repo", "key", unique=True),
    partial_index("unsent_posts", "repo", "urgency", "due", where="due IS NOT NULL"),
)

incidents = numbered(
    "incidents",
    optional("repo", Words),
    required("title", Words),
    optional("url", Words),
    required("blocking", Boolean),
    required("opened", Time),
    required("opened_by", Words),
    optional("closed", Time),
    optional("closed_by", Words),
)
