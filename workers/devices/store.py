"""What a device's store keeps and gives up. The store itself is in housekeeping.sh."""

from collections.abc import Collection, Iterable, Mapping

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
