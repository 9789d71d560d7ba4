"""One try of one test, and counts of tests."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

TWIN = " [twin: "
"""Starts the part of an id that tells a test from others of its name."""
SUBTEST = " [subtest: "
"""Starts the part of an id that names a subtest of the test before it."""


class CaseStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    FLAKY = "flaky"


@dataclass(frozen=True, kw_only=True, slots=True)
class Case:
    """A test's result as a report gives it. It is `flaky` only where the report says so."""

    id: str
    status: CaseStatus
    duration: float | None = None
    message: str = ""
    file: str | None = None
    line: int | None = None
    group: str = ""
    """The binary, Bazel target or test file that holds the test."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Try:
    """One execution of a test in an attempt. An attempt's tries are sent in running order."""

    case: Case
    step: int
    number: int = 1
    """From 1; retries and repeats count up."""
    alone: bool = False
    """Some test that ran before it on its first try did not run before it this time."""
    log_offset: int | None = None
    """The byte of the attempt's log at which a failing test's output starts."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Counts:
    """Exclusive counts: each test is in exactly one."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    flaky: int = 0

    @classmethod
    def of(cls, statuses: Iterable[CaseStatus]) -> "Counts":
        return cls(**{status.value: n for status, n in Counter(statuses).items()})

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            passed=self.passed + other.passed,
            failed=self.failed + other.failed,
            skipped=self.skipped + other.skipped,
            flaky=self.flaky + other.flaky,
        )

    @property
    def executed(self) -> int:
        return self.passed + self.failed + self.flaky

    @property
    def total(self) -> int:
        return self.executed + self.skipped


def holder_of(test: str) -> str:
    """The id of the test that holds a subtest. Any other id is its own."""
    return test.partition(SUBTEST)[0]


def runner_name(test: str) -> str:
    """The name under which a test's own runner knows it."""
    return holder_of(test).partition(TWIN)[0]


def overall(statuses: Iterable[CaseStatus]) -> CaseStatus:
    """A test's status over several tries. A skip never cancels a failure."""
    executed = set(statuses) - {CaseStatus.SKIPPED}
    if len(executed) > 1:
        return CaseStatus.FLAKY
    return executed.pop() if executed else CaseStatus.SKIPPED
