"""The lines that googletest prints, for the log reader and for the step that follows a binary."""

import re
from typing import NamedTuple

from rigci.flows.wire.cases import CaseStatus

PLACE_CHARACTERS = 1000
ENVIRONMENT_UP = "[----------] Global test environment set-up."
ENVIRONMENT_DOWN = "[----------] Global test environment tear-down"
"""With no suite between the two, the environment skipped all, and the totals claim passes."""

# Not anchored: a mark follows on the same line whatever a test printed without a newline.
_MARK = re.compile(r"\[(={10}| RUN {6}| {7}OK |  (?:FAILED|SKIPPED|PASSED) {1,2})\] ")
_BANNER = re.compile(r"Running (\d{1,9}) tests? from ")
_RAN = re.compile(r"(\d{1,9}) tests? (?:from \d+ test \w+ )?ran\.")
_TOTAL = re.compile(r"(\d{1,9}) tests?[.,]")
_TIME = re.compile(r" \((\d{1,12}) ms\)")
_NAME = re.compile(r"[\w/]+\.[\w/]+")
_SUITE = re.compile(r"\[-{10}\] \d+ tests? from ")
_FAILURE = re.compile(r"(?:(.+):(\d{1,9})|unknown file): Failure$|(.+)\((\d{1,9})\): error: ")
_STATUSES = {"OK": CaseStatus.PASSED, "FAILED": CaseStatus.FAILED, "SKIPPED": CaseStatus.SKIPPED}


class Result(NamedTuple):
    name: str
    status: CaseStatus
    seconds: float | None


class Mark(NamedTuple):
    """`before[ kind ] rest`."""

    before: str
    kind: str
    rest: str

    @property
    def announced(self) -> int | None:
        """How many tests are about to run."""
        return self._number(_BANNER) if self.kind.startswith("=") else None

    @property
    def ran(self) -> int | None:
        return self._number(_RAN) if self.kind.startswith("=") else None

    @property
    def total(self) -> int | None:
        """How many tests ended as `kind` says."""
        return None if self.kind.startswith("=") else self._number(_TOTAL)

    @property
    def result(self) -> Result | None:
        if self.kind not in _STATUSES or not self.rest:
            return None
        time = _TIME.search(self.rest, max(self.rest.rfind(" ("), 0))
        name = (self.rest[: time.start()] if time else self.rest).partition(", where ")[0]
        return Result(name, _STATUSES[self.kind], int(time[1]) / 1000 if time else None)

    def _number(self, pattern: re.Pattern[str]) -> int | None:
        found = pattern.match(self.rest)
        return int(found[1]) if found else None


class Place(NamedTuple):
    """Where an assertion failed."""

    text: str
    file: str | None
    line: int | None


def find_mark(line: str) -> Mark | None:
    mark = _MARK.search(line) if "] " in line else None
    return mark and Mark(line[: mark.start()], mark[1].strip(), line[mark.end() :].strip())


def common_name(begun: str, ended: str) -> str | None:
    """The test that both lines are about, though other output ran on from its name in one."""
    if begun == ended:
        return begun
    short, long = sorted((begun, ended), key=len)
    runs_on = "." in short and long.startswith(short) and not _NAME.fullmatch(long)
    return short if runs_on else None


def find_failure(line: str) -> Place | None:
    if "Failure" not in line and "): error: " not in line:
        return None
    if not (found := _FAILURE.match(line[-PLACE_CHARACTERS:])):
        return None
    number = found[2] or found[4]
    return Place(found[0], found[1] or found[3], int(number) if number else None)


def find_suite(line: str) -> str | None:
    """The suite that this line opens, or '' if it closes one."""
    if not (found := _SUITE.search(line)):
        return None
    return "" if line.endswith(" ms total)") else line[found.end() :].partition(", where ")[0]
