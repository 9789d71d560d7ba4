"""Running a shard's share of a suite to its end: resumed after crashes, retried or repeated."""

import hashlib
import heapq
import statistics
from collections.abc import Callable, Collection, Mapping, Sequence

from rigci.flows.wire.status import Reason
from rigci.workers.steps.context import StepContext
from rigci.workers.steps.suites.launch import Company, Launch
from rigci.workers.steps.suites.ledger import Ledger, count_tests, some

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


def take_share(context: StepContext, listed: Collection[str]) -> tuple[set[str], str]:
    """This shard's tests, and the digest by which the server compares the shards' listings."""
    assignment = context.assignment
    if assignment.shards == 1:
        return set(listed), ""
    mine = share(listed, assignment.durations, assignment.shard, assignment.shards)
    context.say(
        f"shard {assignment.shard} of {assignment.shards} "
        f"takes {len(mine)} of {count_tests(len(listed))}"
    )
    return mine, digest(listed)


class ManagedRun:
    """`start` runs the program once on `launch.tests`, and tells the launch what it sees."""

    def __init__(
        self, context: StepContext, ledger: Ledger, start: Callable[[Launch], None]
    ) -> None:
        self._context = context
        self._ledger = ledger
        self._start = start
        self._company = Company()
        self._seen: dict[str, None] = {}

    def run(self, tests: Sequence[str] | None) -> int:
        """Account for every test, and return how many executed. None lets the program choose."""
        repeating = self._context.assignment.spec.selection.repeat > 1
        while True:
            reached, left, halted = self._round(tests, may_halt=not repeating)
            for again in self._ledger.further_rounds(reached):
                _, missed, _ = self._round(again, may_halt=False)
                # A retry that misses a test leaves it failed; a repeat has promised a result.
                left += missed if repeating else []
            if not (halted and left) or self._ledger.failed(reached):
                break
            # The failure that it stopped at was a flake, so the rest are owed their run.
            tests = left
        if left:
            left = list(dict.fromkeys(left))
            why = " after the first failure" if halted else ""
            text = f"{count_tests(len(left))} did not run{why}: {some(left)}"
            self._ledger.problem(Reason.INCOMPLETE, text)
        return self._ledger.executed(self._seen)

    def _round(
        self, tests: Sequence[str] | None, *, may_halt: bool
    ) -> tuple[list[str], list[str], bool]:
        """One try of each test: those it reached, those it did not, and whether it halted."""
        reached: list[str] = []
        unreachable: list[str] = []
        halted = False
        while (tests is None or tests) and not halted and not self._context.stop():
            launch = Launch(self._context, self._ledger, self._company, tests)
            try:
                self._start(launch)
            finally:
                self._ledger.flush()
            wanted = launch.tests or ()
            self._seen.update(dict.fromkeys(launch.results))
            reached += [test for test in wanted if test in launch.results]
            waiting = [test for test in wanted if test not in launch.results]
            unreachable += [test for test in waiting if test in launch.unreachable]
            tests = [test for test in waiting if test not in launch.unreachable]
            halted = may_halt and launch.halted
            if len(tests) == len(wanted):
                break
            if tests and not halted and not self._context.stop():
                self._context.say(f"resuming with the remaining {count_tests(len(tests))}")
        return reached, [*unreachable, *(tests or ())], halted
