"""Running a shard's share of a suite to its end: resumed after crashes, retried or repeated."""

import hashlib
import heapq
import statistics
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from rigci.flows.wire.cases import Case, CaseStatus
from rigci.flows.wire.outcome import Reach
from rigci.flows.wire.status import Reason
from rigci.workers.process.commands import Exit
from rigci.workers.steps.context import StepContext
from rigci.workers.steps.suites.ledger import Ledger, Repeatable, count_tests, some


class ProcessOrder:
    """The tests that one process has begun, in order."""

    def __init__(self, *, resumed: bool) -> None:
        self.resumed = resumed
        self.order: list[str] = []
        self._begun: set[str] = set()
        self._repeated: Counter[ProcessOrder] = Counter()

    def add(self, test: str) -> None:
        self.order.append(test)
        self._begun.add(test)

    def has_repeated(self, other: "ProcessOrder", count: int) -> bool:
        """Whether the other's first `count` tests have all run here. Linear over all calls."""
        reached = self._repeated[other]
        while reached < count and other.order[reached] in self._begun:
            reached += 1
        self._repeated[other] = reached
        return reached >= count


class Company:
    def __init__(self) -> None:
        self._first: dict[str, tuple[ProcessOrder, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._first)

    def begin(self, test: str, process: ProcessOrder) -> bool:
        """Note that a test begins, and say whether it is alone.

        A first try is alone in a process that took over from a dead one: its pass says
        nothing about what the earlier tests would have done to it.
        """
        if test in self._first:
            alone = not process.has_repeated(*self._first[test])
        else:
            self._first[test] = (process, len(process.order))
            alone = process.resumed
        process.add(test)
        return alone


@dataclass(frozen=True, slots=True)
class RunningTest:
    case: Case
    """Failed, until the test says otherwise."""
    since: float
    alone: bool
    log_offset: int


class Launch:
    """One start of a test program. A lane is one of its processes: xdist has several."""

    def __init__(
        self, context: StepContext, ledger: Ledger, company: Company, tests: Sequence[str] | None
    ) -> None:
        self.tests = tests
        """What to run. None leaves that to the program, whose suite then fills it in."""
        self.results: dict[str, CaseStatus] = {}
        self.running: dict[str, RunningTest] = {}
        self.halted = False
        """The program stopped at a failure because the user asked it to."""
        self.unreachable: set[str] = set()
        """Tests whose set-up kills the program, so starting it again would not reach them."""
        self._context = context
        self._ledger = ledger
        self._company = company
        self._resumed = bool(company)
        self._processes: dict[str, ProcessOrder] = {}
        self._hung: RunningTest | None = None

    @property
    def any_failed(self) -> bool:
        return CaseStatus.FAILED in self.results.values()

    @property
    def being_stopped(self) -> bool:
        return self._hung is not None or self._context.stop()

    def begin(self, case: Case, log_offset: int, lane: str = "") -> None:
        if lane not in self._processes:
            self._processes[lane] = ProcessOrder(resumed=self._resumed)
        alone = self._company.begin(case.id, self._processes[lane])
        self.running[lane] = RunningTest(case, time.monotonic(), alone, log_offset)
        self._context.running = case.id

    def end(self, case: Case, lane: str = "") -> None:
        running, self._context.running = self.running.pop(lane), ""
        self.add(case, alone=running.alone, log_offset=running.log_offset)

    def add(self, case: Case, *, alone: bool = False, log_offset: int | None = None) -> None:
        """A second result for one id is no retry: it may worsen the first, and never mend it."""
        earlier = self.results.get(case.id)
        if earlier in (case.status, CaseStatus.FAILED):
            return
        if earlier and case.status is CaseStatus.SKIPPED:
            return
        if earlier in (CaseStatus.PASSED, CaseStatus.FLAKY) and case.status is CaseStatus.FAILED:
            self._ledger.problem(Reason.STEP_FAILED, f"{case.id} passed and failed in one run")
        self.results[case.id] = case.status
        self._ledger.add(case, alone=alone, log_offset=log_offset)

    def overdue(self) -> bool:
        """Whether to end the program, because a test has run past `test-timeout`."""
        limit = self._context.step.test_timeout
        if limit is not None and self._hung is None:
            latest = time.monotonic() - limit
            self._hung = next((r for r in self.running.values() if r.since < latest), None)
        return self._hung is not None

    def fail(self, lane: str, cause: str, output: str, crash: str = "") -> None:
        """Fail the test that was running when its process ended."""
        running = self.running[lane]
        self._context.say(f"{running.case.id}: {cause}")
        message = "\n".join(filter(None, [cause, crash, output and f"Last output:\n{output}"]))
        duration = time.monotonic() - running.since
        self.end(replace(running.case, message=message, duration=duration), lane)

    def close(self, ended: Exit, last_output: Callable[[str], str]) -> bool:
        """Settle the tests that never ended. True if that leaves nothing to ask of the exit."""
        if ended.code:
            self._ledger.exit_code = ended.code
        interrupted = bool(self.running)
        for lane, running in list(self.running.items()):
            if running is self._hung:
                cause = f"timed out after {self._context.step.test_timeout:g} s"
                self.fail(lane, cause, last_output(lane))
            elif not ended.stopped:
                cause = f"the test did not finish: {ended.describe()}"
                self.fail(lane, cause, last_output(lane), ended.crash)
            elif self._context.stop():
                # A cancel, or the step's own timeout, is no verdict on this test.
                self._ledger.problem(Reason.INCOMPLETE, f"stopped during {running.case.id}")
        return interrupted or ended.stopped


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
    ids = {context.portable_id(test): test for test in listed}
    mine = share(ids, assignment.durations, assignment.shard, assignment.shards)
    context.say(
        f"shard {assignment.shard} of {assignment.shards} "
        f"takes {len(mine)} of {count_tests(len(listed))}"
    )
    return {ids[test] for test in mine}, digest(ids)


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
        self._overhead = 0.0

    @property
    def repeatable(self) -> Repeatable:
        return Repeatable(self._seen, partial(self._round, may_halt=False), self._overhead)

    def run(self, tests: Sequence[str] | None, time_share: float = 1) -> int:
        """Account for every test, and return how many executed. None lets the program choose."""
        repeating = self._context.assignment.spec.selection.repeat > 1
        while True:
            began = time.monotonic()
            reached, left, halted = self._round(tests, may_halt=not repeating)
            self._overhead = max(time.monotonic() - began - self._ledger.seconds(reached), 0)
            for again in self._ledger.further_rounds(reached, began, time_share):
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
            self._ledger.note_reach(Reach.STOPPED, some(list(map(self._context.portable_id, left))))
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
