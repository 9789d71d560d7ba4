"""One start of a test program: what runs after what, for how long, and what a sudden end means."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rigci.flows.wire.cases import Case, CaseStatus
from rigci.flows.wire.status import Reason
from rigci.workers.process.commands import Exit
from rigci.workers.steps.context import StepContext
from rigci.workers.steps.suites.ledger import Ledger


class Process:
    """The tests that one process has begun, in order."""

    def __init__(self, *, resumed: bool) -> None:
        self.resumed = resumed
        self.order: list[str] = []
        self._begun: set[str] = set()
        self._repeated: Counter[Process] = Counter()

    def add(self, test: str) -> None:
        self.order.append(test)
        self._begun.add(test)

    def has_repeated(self, other: "Process", count: int) -> bool:
        """Whether the other's first `count` tests have all run here. Linear over all calls."""
        reached = self._repeated[other]
        while reached < count and other.order[reached] in self._begun:
            reached += 1
        self._repeated[other] = reached
        return reached >= count


class Company:
    def __init__(self) -> None:
        self._first: dict[str, tuple[Process, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._first)

    def begin(self, test: str, process: Process) -> bool:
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
class Running:
    case: Case
    """Failed, until the test says otherwise."""
    since: float
    alone: bool
    log_offset: int


class Launch:
    """A lane is one process of the program: there are several under xdist."""

    def __init__(
        self, context: StepContext, ledger: Ledger, company: Company, tests: Sequence[str] | None
    ) -> None:
        self.tests = tests
        """What to run. None leaves that to the program, whose suite then fills it in."""
        self.results: dict[str, CaseStatus] = {}
        self.running: dict[str, Running] = {}
        self.halted = False
        """The program stopped at a failure because the user asked it to."""
        self.unreachable: set[str] = set()
        """Tests whose set-up kills the program, so starting it again would not reach them."""
        self._context = context
        self._ledger = ledger
        self._company = company
        self._resumed = bool(company)
        self._processes: dict[str, Process] = {}
        self._hung: Running | None = None

    @property
    def any_failed(self) -> bool:
        return CaseStatus.FAILED in self.results.values()

    @property
    def being_stopped(self) -> bool:
        return self._hung is not None or self._context.stop()

    def begin(self, case: Case, log_offset: int, lane: str = "") -> None:
        if lane not in self._processes:
            self._processes[lane] = Process(resumed=self._resumed)
        alone = self._company.begin(case.id, self._processes[lane])
        self.running[lane] = Running(case, time.monotonic(), alone, log_offset)

    def end(self, case: Case, lane: str = "") -> None:
        running = self.running.pop(lane)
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

    def fail(self, lane: str, cause: str, output: str) -> None:
        """Fail the test that was running when its process ended."""
        running = self.running[lane]
        self._context.say(f"{running.case.id}: {cause}")
        message = f"{cause}\nLast output:\n{output}" if output else cause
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
                self.fail(lane, f"the test did not finish: {ended.describe()}", last_output(lane))
            elif self._context.stop():
                # A cancel, or the step's own timeout, is no verdict on this test.
                self._ledger.problem(Reason.INCOMPLETE, f"stopped during {running.case.id}")
        return interrupted or ended.stopped
