"""Reading what a googletest binary prints, as it prints it."""

import json
import re
from contextlib import suppress
from dataclasses import replace

from flows.text import decode
from flows.wire.cases import Case, CaseStatus
from workers.results.gtest_lines import (
    ENVIRONMENT_UP,
    Result,
    common_name,
    find_failure,
    find_mark,
    find_suite,
)
from workers.results.interruptions import KERNEL, Mender
from workers.steps.suites.launch import Launch
from workers.steps.suites.output import Output

_LISTED_SUITE = re.compile(r"(?:.*?(?:\.\.\.|: |\] ) *)??([\w/]+)\.(?:  # TypeParam = .*)?")
"""It may follow other output that did not end its line."""
_LISTED_TEST = re.compile(r"  (\S.*?)(?:  # GetParam\(\) = .*)?")
_PLAIN_NAME = re.compile(r"[\w/]+")
_LONGEST_NAME = 2000
_FAILURE_LINES = 100
_STRAY_LINES = 4


class Listing:
    """The names that `--gtest_list_tests` gives.

    Other output can look just like the printed list, so that is used only without a written one.
    """

    def __init__(self) -> None:
        self.names: dict[str, None] = {}
        self.output = Output(self._follow)
        self._suite = ""
        self._interrupted = False
        self._programs = 0

    def take_written(self, data: bytes) -> None:
        # A script that starts several binaries leaves only the list of the last in the file.
        if self._programs > 1:
            return
        with suppress(ValueError, KeyError, TypeError):
            self.names = {
                f"{suite['name']}.{test['name']}": None
                for suite in json.loads(decode(data), strict=False)["testsuites"]
                for test in suite["testsuite"]
            }

    def _follow(self, text: str, _offset: int) -> None:
        self._programs += text.startswith("Running main() from")
        if suite := _LISTED_SUITE.fullmatch(text[-_LONGEST_NAME:]):
            self._suite, self._interrupted = suite[1], False
        elif not (test := _LISTED_TEST.fullmatch(text)):
            self._interrupted = True
            if text.endswith((":", "...")):
                self._suite = ""
        elif self._suite and (not self._interrupted or _PLAIN_NAME.fullmatch(test[1])):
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
        self.before_suites = False
        """The global environment was set up, and no suite has begun since."""
        self.stray_failure: list[str] = []
        """A failed assertion outside any test, and the lines after it."""
        self._launch = launch
        self._binary = binary
        self._fail_fast = fail_fast
        self._name = ""
        self._failure: list[str] = []
        self._findings_before = 0
        self._mender = Mender()
        self._listed = set(launch.tests or ())

    def _follow(self, text: str, offset: int) -> None:
        for line in self._mender.mend([text]):
            self._read(line.removeprefix(KERNEL), offset)

    def _read(self, text: str, offset: int) -> None:
        mark = find_mark(text)
        # While a test runs only its own end counts, since it may print another binary's output.
        if self._name:
            result = mark and mark.result
            if result and common_name(self._name, result.name) == self._name:
                self._end(result)
            elif len(self._failure) < _FAILURE_LINES and (self._failure or find_failure(text)):
                self._failure.append(text)
        elif mark and mark.kind == "RUN":
            self._begin(self._listed_name(mark.rest), offset)
        elif mark and mark.ran is not None:
            self.complete = True
        elif (suite := find_suite(text)) is not None:
            self.suite, self.before_suites = suite, False
        elif ENVIRONMENT_UP in text:
            self.before_suites = True
        elif self.stray_failure:
            if len(self.stray_failure) < _STRAY_LINES and not text.startswith("["):
                self.stray_failure.append(text)
        elif find_failure(text):
            self.stray_failure.append(text)

    def _listed_name(self, text: str) -> str:
        """Other output may run on from a test's name."""
        for end in range(min(len(text), _LONGEST_NAME), 0, -1):
            if f"{self._binary}::{text[:end]}" in self._listed:
                return common_name(text[:end], text) or text
        return text

    def _begin(self, name: str, offset: int) -> None:
        # With fail-fast, googletest reports all that follow a failure as skipped. They are owed.
        if self._launch.halted:
            return
        self._name, self._failure, self.complete = name, [], False
        self._findings_before = len(self.output.findings)
        self.output.forget()
        case = Case(id=f"{self._binary}::{name}", status=CaseStatus.FAILED, group=self._binary)
        self._launch.begin(case, max(offset + self.log_shift, 0))

    def _end(self, result: Result) -> None:
        status = result.status
        case = replace(self._launch.running[""].case, status=status, duration=result.seconds)
        if status is not CaseStatus.PASSED:
            lines = self._failure or self.output.last().splitlines()[:-1]
            case = replace(case, message="\n".join(lines).strip())
        if status is CaseStatus.FAILED:
            del self.output.findings[self._findings_before :]
            self._launch.halted = self._fail_fast
            if self._failure and (place := find_failure(self._failure[0])):
                case = replace(case, file=place.file, line=place.line)
        self._launch.end(case)
        self._name = ""
