"""What servers with `storage` share in place of a folder. The others leave these tables empty."""

from sqlalchemy import BigInteger, Double, LargeBinary, Table

from rigci.orchestrator.store.tables.columns import (
    Id,
    Time,
    Words,
    key,
    metadata,
    optional,
    partial_index,
    required,
)

blobs = Table(
    "blobs",
    metadata,
    key("digest", Words),
    required("key", Words),
    required("size", BigInteger),
    required("used", Double),
)

receipts = Table("receipts", metadata, key("name", Words), required("used", Double))

uploads = Table(
    "uploads",
    metadata,
    key("attempt_id", Id),
    key("name", Words),
    required("size", BigInteger),
    optional("key", Words),
    optional("multipart", Words),
)

log_pieces = Table(
    "log_pieces",
    metadata,
    key("attempt_id", Id),
    key("start", BigInteger),
    required("end", BigInteger),
    required("lines", BigInteger),
    optional("key", Words),
    optional("data", LargeBinary),
    partial_index("log_tails", "attempt_id", where="key IS NULL"),
)

strays = Table("strays", metadata, key("key", Words), optional("due", Time))

settings = Table("settings", metadata, key("name", Words), required("value", Words))

merges = Table(
    "merges",
    metadata,
    key("repo", Words),
    key("commit", Words),
    required("tip", Words),
    required("head", Words),
    required("pack", Words),
    required("made", Time),
)

OF_THE_STORE = (blobs, receipts, uploads, log_pieces, strays, settings)
"""A backup has the files themselves, and so fits a farm with or without `storage`."""
