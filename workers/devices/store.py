"""What a device's store keeps and gives up, by digest. The store itself is in housekeeping.sh."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

_MOST = 20_000

_known: dict[tuple[int, ...], str] = {}


def digest(path: Path) -> str:
    key = _key(path)
    if known := _known.get(key):
        return known
    value = compute(path)
    _keep(key, value)
    return value


def remember(path: Path, sha256: str) -> None:
    """Note the hash of a file that was just verified and is in its final place and mode."""
    _keep(_key(path), sha256)


def compute(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _key(path: Path) -> tuple[int, ...]:
    # A program can set a file's modification time, but not its change time.
    status = path.stat()
    return (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _keep(key: tuple[int, ...], value: str) -> None:
    if len(_known) >= _MOST:
        _known.clear()
    # A file system that counts whole seconds would hide a change within the same one.
    if key[-1] % 10**9:
        _known[key] = value


STORED_FROM = 256 << 10
"""Smaller files are quicker to send again, all in one archive, than to look up."""

LENT_FROM = 100 << 20
"""Larger files are moved into a job's folder and back, since a copy would take seconds."""


def evictions(
    held: Mapping[str, int], limit: int, shortfall: int, keep: Collection[str] = ()
) -> list[str]:
    """Which files must go for the store to fit `limit` and to free `shortfall` bytes.

    `held` has sizes by hash, the most recently used first. The least recently used go first,
    but before them any file that could never fit.
    """
    excess = max(sum(held.values()) - limit, shortfall)
    oldest_first = [digest for digest in reversed(list(held)) if digest not in keep]
    evicted = []
    for digest in sorted(oldest_first, key=lambda digest: held[digest] <= limit):
        if excess <= 0:
            break
        evicted.append(digest)
        excess -= held[digest]
    return evicted


def removal(digests: Iterable[str]) -> str:
    """A command that removes them. By prefix, since an old phone takes only 4 KB of command."""
    prefixes = " ".join(digest[:10] for digest in digests)
    return f"for old in {prefixes}; do rm -f store/$old* altered/$old*; done"
