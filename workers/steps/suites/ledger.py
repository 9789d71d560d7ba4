"""All that a test step has seen: what to try again, and how the step ends."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from flows.patterns import matches
from flows.wire.cases import Case, CaseStatus, Counts, Try, overall
from flows.wire.spec import StepDefinition
from flows.wire.status import Reason, Status
from workers.steps.context import StepContext, StepEnd

_NAMES_SHOWN = 5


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


class Ledger:
    def __init__(self, context: StepContext) -> None:
        self._context = context
        self._statuses: dict[str, list[CaseStatus]] = {}
        self._unsent: list[Try] = []
        self._problems: dict[str, Reason] = {}
        self.exit_code: int | None = None

    @property
    def has_problems(self) -> bool:
        return bool(self._problems)

    def add(self, case: Case, *, alone: bool, log_offset: int | None = None) -> None:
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
        if text not in self._problems:
            self._problems[text] = reason
            self._context.say(text)

    def failed(self, tests: Iterable[str]) -> list[str]:
        return [test for test in tests if self._status(test) is CaseStatus.FAILED]

    def executed(self, tests: Iterable[str]) -> int:
        return Counts.of(map(self._status, tests)).executed

    def further_rounds(self, tests: Collection[str]) -> Iterator[list[str]]:
        """The tests of each round after the first: all for `--repeat`, else those still failing."""
        selection = self._context.assignment.spec.selection
        repeating = selection.repeat > 1
        retries = self._context.step.retries if selection.retries is None else selection.retries
        last = selection.repeat if repeating else retries + 1
        for number in range(2, last + 1):
            again = list(tests) if repeating else self.failed(tests)
            if self._context.stop() or not (again or repeating):
                return
            what = "all tests" if repeating else some(again)
            self._context.say(f"try {number} of {last}: {what}")
            yield again

    def end(
        self, executed: dict[str, int], *, unnamed: Counts = Counts(), listing: str = ""
    ) -> StepEnd:
        """`tests-failed` promises that the named tests are the whole story, so problems win."""
        self.flush()
        failed = self.failed(self._statuses)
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
        )

    def _status(self, test: str) -> CaseStatus:
        return overall(self._statuses.get(test, ()))
