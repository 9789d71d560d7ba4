"""All that a test step has seen of its tests and their output, and how the step ends."""

import re
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf

from rigci.flows.patterns import matches
from rigci.flows.wire.cases import Case, CaseStatus, Counts, Try, overall, runner_name
from rigci.flows.wire.outcome import Reach
from rigci.flows.wire.spec import Selection
from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.steps import StepDefinition
from rigci.workers.process.commands import Exit
from rigci.workers.results.lines import LineReader
from rigci.workers.steps.context import StepContext, StepEnd

_NAMES_SHOWN = 5
_SHARE, _LEAST_SECONDS, _MOST_REPEATS = 0.1, 1, 20
"""For repeats of the tests that a change edits: a share of the step's time, and its bounds."""


def some(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_NAMES_SHOWN])
    hidden = len(names) - _NAMES_SHOWN
    return f"{shown} and {hidden} more" if hidden > 0 else shown


def count_tests(number: int) -> str:
    return "1 test" if number == 1 else f"{number} tests"


def may_be_empty(step: StepDefinition, binary: str) -> bool:
    """Whether `allow-empty` names a binary, by its path or Bazel label or by the end of that."""
    if isinstance(step.allow_empty, bool):
        return step.allow_empty
    names = (binary, re.split("[/:]", binary)[-1])
    return any(matches(step.allow_empty, name) for name in names)


def worst(reaches: Iterable[Reach]) -> Reach:
    return max(reaches, key=list(Reach).index, default=Reach.END)


@dataclass
class Repeatable:
    """A program that has run, and can run some of its tests again."""

    tests: Collection[str]
    start: Callable[[list[str]], object]
    overhead: float
    """The seconds that a start takes beyond its tests' own."""


def _name_words(test: str) -> set[str]:
    """The words of a test's own name, without its suite and parameters."""
    plain = re.sub(r"(?:\[.*|/\d+)$", "", runner_name(test), flags=re.DOTALL)
    name = re.split(r"::|[.#]", plain)[-1]
    return set(re.findall(r"\w+", name.partition("/")[0] or name))


class Ledger:
    def __init__(self, context: StepContext) -> None:
        self._context = context
        self._statuses: dict[str, list[CaseStatus]] = {}
        self._unsent: list[Try] = []
        self._problems: dict[str, Reason] = {}
        self._seconds: dict[str, float] = {}
        self._repeated: set[str] = set()
        self._reach, self._unreached = Reach.END, ""
        self.exit_code: int | None = None

    @property
    def has_problems(self) -> bool:
        return bool(self._problems)

    def add(self, case: Case, *, alone: bool, log_offset: int | None = None) -> None:
        if self._context.is_aside and case.id not in self._repeated:
            return
        self._seconds.setdefault(case.id, case.duration or 0)
        statuses = self._statuses.setdefault(case.id, [])
        statuses.append(case.status)
        self._unsent.append(
            Try(
                case=case,
                step=self._context.index,
                number=len(statuses),
                alone=alone,
                log_offset=log_offset if case.status is CaseStatus.FAILED else None,
            )
        )

    def flush(self) -> None:
        if self._unsent:
            tries, self._unsent = self._unsent, []
            self._context.record(tries)

    def problem(self, reason: Reason, text: str) -> None:
        """Note a failure that no named test explains. No retry cancels it."""
        # A check of the whole suite, such as its coverage, may well fail in a repeat of a part.
        if text not in self._problems and not self._context.is_aside:
            self._problems[text] = reason
            self._context.say(text)

    def note_reach(self, reach: Reach, unreached: str = "") -> None:
        if worst([reach, self._reach]) is not self._reach:
            self._reach, self._unreached = reach, unreached if reach is Reach.STOPPED else ""

    def seconds(self, tests: Iterable[str]) -> float:
        return sum(self._seconds.get(test, 0) for test in tests)

    def failed(self, tests: Iterable[str]) -> list[str]:
        return [test for test in tests if self._status(test) is CaseStatus.FAILED]

    def executed(self, tests: Iterable[str]) -> int:
        return Counts.of(map(self._status, tests)).executed

    def further_rounds(
        self, tests: Collection[str], began: float, share: float = 1
    ) -> Iterator[list[str]]:
        """The tests of each round after the first: all for `--repeat`, else those still failing.

        `share` is this program's part of the step's time for rounds.
        """
        selection = self._context.assignment.spec.selection
        repeating = selection.repeat > 1
        retries = self._context.step.retries if selection.retries is None else selection.retries
        last = selection.repeat if repeating else retries + 1
        latest = began + share * (inf if selection.seconds is None else selection.seconds)
        for number in range(2, last + 1):
            if number > 2 and time.monotonic() >= latest:
                self._context.say(f"no time is left for try {number} of {last}")
                return
            again = list(tests) if repeating else self.failed(tests)
            if self._context.stop() or not (again or repeating):
                return
            what = "all tests" if repeating else some(again)
            self._context.say(f"try {number} of {last}: {what}")
            yield again

    def repeat_edited(self, programs: Sequence[Repeatable]) -> None:
        """Give the tests that the change adds or edits more chances to show that they flake."""
        context, words = self._context, set(self._context.assignment.edited)
        chosen = context.assignment.spec.selection != Selection()
        if not words or chosen or self._problems or context.assignment.experiment:
            return
        edited = [
            [test for test in program.tests if (own := _name_words(test)) and own <= words]
            for program in programs
        ]
        now, exit_code = time.monotonic(), self.exit_code
        budget = min(max(_SHARE * (now - context.began), _LEAST_SECONDS), context.seconds_left / 4)
        latest, counts = now + budget, Counter[str]()
        for _ in range(_MOST_REPEATS):
            for program, tests in zip(programs, edited, strict=True):
                if tests := self._fitting(tests, latest - time.monotonic() - program.overhead):
                    counts.update(tests)
                    # One that takes far longer than its first try is ended, and has no result.
                    self._repeat(program, tests, latest + budget - time.monotonic())
        self.exit_code = exit_code
        if counts:
            repeats = some([f"{test} ({count})" for test, count in counts.items()])
            context.say(f"more tries of the tests that the change edits: {repeats}")

    def _fitting(self, tests: list[str], seconds: float) -> list[str]:
        """As many of those that always passed as there is time for, in their order."""
        passing = [test for test in tests if self._status(test) is CaseStatus.PASSED]
        fitting = set()
        for test in sorted(passing, key=self._seconds.__getitem__):
            if (seconds := seconds - self._seconds[test]) > 0:
                fitting.add(test)
        return [] if self._context.stop() else [test for test in tests if test in fitting]

    def _repeat(self, program: Repeatable, tests: list[str], seconds: float) -> None:
        self._repeated, began = set(tests), time.monotonic()
        with self._context.aside(seconds) as output:
            program.start(tests)
        program.overhead = max(time.monotonic() - began - self.seconds(tests), 0)
        if flaky := [test for test in tests if self._status(test) is not CaseStatus.PASSED]:
            self._context.write(bytes(output))
            self._context.say(f"{some(flaky)} passed, and failed when repeated")

    def end_with_list(self, tests: Iterable[str], listing: str) -> StepEnd:
        for test in tests:
            case = Case(id=test, status=CaseStatus.SKIPPED, group=test.partition("::")[0])
            self.add(case, alone=False)
        self._context.say(f"listed {count_tests(len(self._statuses))}, and ran none")
        return self.end({}, listing=listing)

    def end(
        self, executed: dict[str, int], *, unnamed: Counts = Counts(), listing: str = ""
    ) -> StepEnd:
        """`tests-failed` promises that the named tests are the whole story, so problems win."""
        self.flush()
        failed = list(map(self._context.portable_id, self.failed(self._statuses)))
        self.note_reach(Reach.DOUBTFUL if self._problems else Reach.END)
        any_failed = any(tries[0] is CaseStatus.FAILED for tries in self._statuses.values())
        parts = [text.partition("\n")[0] for text in self._problems][:_NAMES_SHOWN]
        if failed:
            parts.append(f"{count_tests(len(failed))} failed: {some(failed)}")
        reasons = {*self._problems.values(), *([Reason.TESTS_FAILED] if failed else [])}
        by_weight = (Reason.INCOMPLETE, Reason.STEP_FAILED, Reason.TESTS_FAILED)
        reason = next((reason for reason in by_weight if reason in reasons), None)
        return StepEnd(
            status=Status.FAILED if reason else Status.PASSED,
            reason=reason,
            message="; ".join(parts),
            exit_code=self.exit_code if reason else 0,
            executed=executed,
            unnamed_passed=unnamed.passed,
            unnamed_skipped=unnamed.skipped,
            listing=listing,
            reach=self._reach if any_failed or failed else None,
            unreached=self._unreached if any_failed or failed else "",
        )

    def _status(self, test: str) -> CaseStatus:
        return overall(self._statuses.get(test, ()))


_LAST_LINES = 40

_LAST_CHARACTERS = 2500

_SANITIZER = re.compile(r"(?:ERROR|WARNING): \w+Sanitizer: [\w -]{0,80}")

_RUNNER_FRAME = re.compile(r'  File "(?:<|.*[/\\](?:_?pytest|pluggy|xdist|execnet)[/\\])')
"""Dozens of these end a Python stack dump, and would crowd out the test's own frames."""

_MOST_FINDINGS = 100

_EDGE_BYTES = 200


class Output:
    """Splits output into clean lines, and keeps the last ones and what sanitizers found."""

    def __init__(self, follow: Callable[[str, int], None] | None = None) -> None:
        self.findings: list[str] = []
        self._follow = follow
        self._edge = b""
        self._lines = LineReader()
        self._last: deque[str] = deque(maxlen=_LAST_LINES)

    def feed(self, data: bytes) -> None:
        for line in self._lines.feed(data):
            self._take(line.text, line.offset)

    def scan(self, data: bytes) -> None:
        """Look only for findings, which is much faster than splitting a long log into lines."""
        if b"Sanitizer: " in self._edge + data:
            self.feed(self._edge + data + b"\n")
        self._edge = (self._edge + data)[-_EDGE_BYTES:].rpartition(b"\n")[2]

    def finish(self) -> None:
        for line in self._lines.finish():
            self._take(line.text, line.offset)

    def last(self) -> str:
        """Only whole lines, since half a secret would not be masked."""
        text = "\n".join(self._last).strip()
        return text[text.rfind("\n", 0, -_LAST_CHARACTERS) + 1 :]

    def forget(self) -> None:
        """What came so far belongs to an earlier test."""
        self._last.clear()

    def _take(self, text: str, offset: int) -> None:
        if not _RUNNER_FRAME.match(text):
            self._last.append(text)
        found = "Sanitizer: " in text and _SANITIZER.search(text)
        if found and len(self.findings) < _MOST_FINDINGS:
            self.findings.append(found[0])
        if self._follow:
            self._follow(text, offset)


def judge_exit(
    ledger: Ledger, name: str, ended: Exit, explained: Container[int], findings: list[str]
) -> None:
    """Note a problem unless the exit is 0, or one that the named failures explain.

    A sanitizer exits with the same 1 as a failed test, so its findings are asked for too.
    """
    if ended.ok:
        return
    ledger.exit_code = ended.code
    if findings:
        ledger.problem(Reason.STEP_FAILED, f"{name}: outside any test, {findings[0]}")
    elif ended.code not in explained:
        text = f"{name}: {ended.describe()}, which no failed test explains"
        ledger.problem(Reason.STEP_FAILED, text)


def judge_failures(ledger: Ledger, failures: Sequence[tuple[str, int]], explained: int) -> None:
    """In a script that went on, one command's failed test must not answer for another's exit."""
    if len(failures) > max(explained, 1):
        commands = some([f"{command} (exit code {code})" for command, code in failures])
        text = f"failed tests do not explain why each of these failed: {commands}"
        ledger.problem(Reason.STEP_FAILED, text)
