"""Which of the listed tests a shard runs."""

import hashlib
import heapq
import statistics
from collections.abc import Collection, Mapping

_LEAST_SECONDS = 0.001
"""Instant tests still cost something, or one shard would get them all."""


def share(
    tests: Collection[str], durations: Mapping[str, float], shard: int, shards: int
) -> set[str]:
    """One part of a partition that every shard computes alike, whatever the listing's order."""
    known = [durations[test] for test in tests if test in durations]
    typical = statistics.median(known) if known else 1.0
    cost = {test: max(durations.get(test, typical), _LEAST_SECONDS) for test in tests}
    loads = [(0.0, number) for number in range(1, shards + 1)]
    mine = set()
    for test in sorted(cost, key=lambda test: (-cost[test], test)):
        load, lightest = loads[0]
        heapq.heapreplace(loads, (load + cost[test], lightest))
        if lightest == shard:
            mine.add(test)
    return mine


def digest(tests: Collection[str]) -> str:
    """Shards' parts add up to the whole only if their listings have the same digest."""
    return hashlib.sha256("\n".join(sorted(tests)).encode()).hexdigest()[:16]
