"""Reading what a googletest binary prints, as it prints it."""

import re
from dataclasses import replace

from flows.cases import Case, CaseStatus
from workers.steps.suites.launch import Launch
from workers.steps.suites.output import Output

_LISTED_SUITE = re.compile(r"(\S+)\.|(\S.*?)\.  # TypeParam = .*")
_LISTED_TEST = re.compile(r"  (\S.*?)(?:  # GetParam\(\) = .*)?")
_BEGIN = "[ RUN      ] "
_END = re.compile(
    r"\[(       OK |  FAILED  |  SKIPPED )\] (.+?)(?:, where .*?)?(?: \((\d+) ms\))?$"
)
_STATUSES = {"OK": CaseStatus.PASSED, "FAILED": CaseStatus.FAILED, "SKIPPED": CaseStatus.SKIPPED}
_SUITE = re.compile(r"\[-{10}\] \d+ tests? from (.+?)(?:, where TypeParam.*|( \(\d+ ms total\)))?$")
_SUMMARY = re.compile(r"\[={10}\] \d+ tests? from \d+ test \w+ ran\.")
_FAILURE = re.compile(r"(?:(.+):(\d+)|unknown file): Failure$|(.+)\((\d+)\): error: ")
_FAILURE_LINES = 100
_STRAY_LINES = 4


class Listing:
    """The names in the output of `--gtest_list_tests`, which a library may interrupt."""

    def __init__(self) -> None:
        self.names: dict[str, None] = {}
        self.output = Output(self._follow)
        self._suite = ""
        self._interrupted = False

    def _follow(self, text: str, _offset: int) -> None:
        if suite := _LISTED_SUITE.fullmatch(text):
            self._suite, self._interrupted = suite[1] or suite[2], False
        elif not (test := _LISTED_TEST.fullmatch(text)):
            self._interrupted = True
        elif self._suite and not (self._interrupted and " " in test[1]):
            self.names[f"{self._suite}.{test[1]}"] = None


class Follower:
    """Tells a launch of each test as it begins and ends."""

    def __init__(self, launch: Launch, binary: str, *, fail_fast: bool) -> None:
        self.output = Output(self._follow)
        self.log_shift = 0
        """An offset in this output, plus this, is an offset in the log."""
        self.complete = False
        self.suite = ""
        """The suite that is being set up, run or torn down."""
        self.stray_failure: list[str] = []
        """A failed assertion outside any test, and the lines after it."""
        self._launch = launch
        self._binary = binary
        self._fail_fast = fail_fast
        self._name = ""
        self._failure: list[str] = []
        self._findings_before = 0

    def _follow(self, text: str, offset: int) -> None:
        # While a test runs only its own end counts, since it may print another binary's output.
        if self._name:
            self._inside_test(text)
        elif _BEGIN in text:
            self._begin(text.partition(_BEGIN)[2].strip(), offset)
        elif suite := _SUITE.search(text):
            self.suite = "" if suite[2] else suite[1]
        elif _SUMMARY.search(text):
            self.complete = True
        elif self.stray_failure:
            if len(self.stray_failure) < _STRAY_LINES and not text.startswith("["):
                self.stray_failure.append(text)
        elif _FAILURE.match(text):
            self.stray_failure.append(text)

    def _begin(self, name: str, offset: int) -> None:
        # With fail-fast, googletest reports all that follow a failure as skipped. They are owed.
        if self._launch.halted:
            return
        self._name, self._failure, self.complete = name, [], False
        self._findings_before = len(self.output.findings)
        self.output.forget()
        case = Case(id=f"{self._binary}::{name}", status=CaseStatus.FAILED, group=self._binary)
        self._launch.begin(case, max(offset + self.log_shift, 0))

    def _inside_test(self, text: str) -> None:
        end = _END.search(text) if self._name in text else None
        if end and end[2] == self._name:
            self._end(_STATUSES[end[1].strip()], int(end[3]) / 1000 if end[3] else None)
        elif len(self._failure) < _FAILURE_LINES and (self._failure or _FAILURE.match(text)):
            self._failure.append(text)

    def _end(self, status: CaseStatus, duration: float | None) -> None:
        case = replace(self._launch.running[""].case, status=status, duration=duration)
        if status is not CaseStatus.PASSED:
            lines = self._failure or self.output.last().splitlines()[:-1]
            case = replace(case, message="\n".join(lines).strip())
        if status is CaseStatus.FAILED:
            del self.output.findings[self._findings_before :]
            self._launch.halted = self._fail_fast
            if self._failure and (place := _FAILURE.match(self._failure[0])):
                line = place[2] or place[4]
                case = replace(case, file=place[1] or place[3], line=int(line) if line else None)
        self._launch.end(case)
        self._name = ""
