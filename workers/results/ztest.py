"""The console output of Zephyr's ztest, from Zephyr 3.2 on. Ids are `suite.test`."""

import re
from typing import ClassVar

from rigci.flows.wire.cases import Case, CaseStatus, Counts
from rigci.workers.results.report import Message, Reading
from rigci.workers.results.search import finder

# None is anchored at the start of a line, since a test's last output may lack its newline.
_SUITE = re.compile(r"Running TESTSUITE (\w+)$")
_SUITE_END = re.compile(r"TESTSUITE (\w+) (succeeded|failed\.)$")
_START = re.compile(r"START - (\S+)$")
_RESULT = re.compile(r"(PASS|FAIL|SKIP) - (\S+) in (\d{1,9}\.\d{1,9}) seconds$")
_TOTALS = re.compile(r"% \[(\w+)\]: pass = (\d{1,9}), fail = (\d{1,9}), skip = (\d{1,9}), ")
_SUMMARY = re.compile(r"- (PASS|FAIL|SKIP|FLAKY) - \[(\w+)\.(\S+)\] ")
_END = re.compile(r"PROJECT EXECUTION (SUCCESSFUL|FAILED)")
_PLACE = re.compile(r"(?:Assertion|Expectation) failed at (?:[A-Z_]+(?:DIR|BASE)/)?(\S+):(\d{1,9})")
_LONGEST_LINE = 1000
"""Only so much of a line's end is searched."""

_STATUS = {
    "PASS": CaseStatus.PASSED,
    "FAIL": CaseStatus.FAILED,
    "FLAKY": CaseStatus.FAILED,  # It failed one of ztest's repeats, which fails the image.
    "SKIP": CaseStatus.SKIPPED,
}
_MILD_TO_GRAVE = (CaseStatus.SKIPPED, CaseStatus.PASSED, CaseStatus.FAILED)


class Ztest:
    CUES: ClassVar[tuple[str, ...]] = (
        "TESTSUITE ",
        "START - ",
        " seconds",
        "]: pass",
        " - [",
        "PROJECT ",
    )

    def __init__(self) -> None:
        self.named = 0
        self._readings: list[Reading] = []
        self._begin()

    def _begin(self) -> None:
        self.running = False
        self._suite = ""
        self._test = ""
        self._output = Message()
        self._cases: dict[str, Case] = {}
        self._cut: dict[str, Case] = {}
        """Tests that began and have no result. That of a watchdog resets, and then begins again."""
        self._totals: dict[str, Counts] = {}

    def read(self, line: str) -> None:
        text = line.rstrip()[-_LONGEST_LINE:]
        if found := _SUITE.search(text):
            self._leave_test()
            self.running, self._suite = True, found[1]
        elif not self.running:
            return
        elif found := _START.search(text):
            self._leave_test()
            self._test = found[1]
        elif found := _RESULT.search(text):
            self._output.add(text[: found.start()])
            self._result(found[2], _STATUS[found[1]], float(found[3]))
        elif found := _SUITE_END.search(text):
            self._leave_test()
            self._suite = ""
        elif found := _TOTALS.search(text):
            passed, failed, skipped = map(int, found.groups()[1:])
            self._totals[found[1]] = Counts(passed=passed, failed=failed, skipped=skipped)
        elif found := _SUMMARY.search(text):
            self._add(Case(id=f"{found[2]}.{found[3]}", status=_STATUS[found[1]]))
        elif found := _END.search(text):
            self._close(found[1])
        elif self._test:
            self._output.add_line(line)

    def must_read(self, text: str) -> bool:
        return not self.running and finder("Running TESTSUITE ")(text)

    def skim(self, text: str) -> None:
        if self._test:
            self._output.add_lines(text)

    def finish(self) -> list[Reading]:
        if self.running:
            self._close(None)
        return self._readings

    def _case(self, name: str, status: CaseStatus, message: str, seconds: float | None) -> Case:
        place = _PLACE.search(message) if message else None
        return Case(
            id=f"{self._suite}.{name}",
            status=status,
            duration=seconds,
            message=message,
            file=place[1] if place else None,
            line=int(place[2]) if place else None,
        )

    def _result(self, name: str, status: CaseStatus, seconds: float) -> None:
        if name != self._test:
            self._leave_test()
        message = str(self._output) if status is CaseStatus.FAILED else ""
        case = self._case(name, status, message, seconds)
        if (cut := self._cut.pop(case.id, None)) and "FATAL ERROR" in cut.message:
            self._add(cut)
        self._add(case)
        self._test, self._output = "", Message()

    def _leave_test(self) -> None:
        if self._test:
            message = f"it never ended\n{self._output}".strip()
            case = self._case(self._test, CaseStatus.FAILED, message, None)
            self._cut.setdefault(case.id, case)
        self._test, self._output = "", Message()

    def _add(self, case: Case) -> None:
        """Of a test's repeats and its line in the summary, the first of the worst counts."""
        known = self._cases.setdefault(case.id, case)
        if known is case:
            self.named += 1
        elif _MILD_TO_GRAVE.index(case.status) > _MILD_TO_GRAVE.index(known.status):
            self._cases[case.id] = case

    def _close(self, verdict: str | None) -> None:
        self._leave_test()
        for test, case in self._cut.items():
            # Where the summary has its result, only the line was lost.
            if test not in self._cases or not self._totals:
                self._add(case)
        cases, problems = list(self._cases.values()), []
        named, counted = Counts.of(c.status for c in cases), sum(self._totals.values(), Counts())
        unnamed = Counts(
            passed=max(counted.passed - named.passed - max(named.failed - counted.failed, 0), 0),
            failed=max(counted.failed - named.failed, 0),
            skipped=max(counted.skipped - named.skipped, 0),
        )
        if verdict is None:
            problems.append("ztest did not get to `PROJECT EXECUTION`")
        elif self._suite:
            problems.append(f"ztest stopped in the suite {self._suite}")
        complete = not problems
        if verdict == "FAILED" and complete and not (named.failed or unnamed.failed):
            problems.append("ztest failed, though no test did, as after a failed `zassume`")
        self._readings.append(
            Reading(
                format="ztest",
                cases=cases,
                unnamed=unnamed,
                complete=complete,
                problems=tuple(problems),
            )
        )
        self._begin()
