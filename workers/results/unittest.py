"""The console output of Python's unittest, verbose or not. Subtests fold into their test."""

import re
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import ClassVar

from rigci.flows.wire.cases import Case, CaseStatus, Counts
from rigci.workers.results.report import Message, Reading
from rigci.workers.results.search import SPACES, finder

_OWNER = r"\(([^\W\d][\w.<>-]*+)\)"
# Before Python 3.11 a test with a failed subtest ends no line, so several can start on one.
_START = re.compile(rf"(?<![\w.])([\w.]++) {_OWNER}(?: \.\.\.(?: |$)|$)")
_SUBTEST = re.compile(rf"  ([\w.]++) {_OWNER} [(\[]")
_RESULT = re.compile(r"(?:ok|FAIL|ERROR|expected failure|unexpected success|skipped u?['\"](.*))$")
_HEADING = re.compile(
    rf"(?:FAIL|ERROR|UNEXPECTED SUCCESS)(?: \[[\d.]+s\])?: (.+?)(?: {_OWNER}(.*))?$"
)
_FRAME = re.compile(r'  File "(.+)", line (\d{1,9}), in (\S+)')
_RAN = re.compile(r"Ran (\d{1,9}) tests? in [\d.]+s")
_VERDICT = re.compile(r"(OK|FAILED|NO TESTS RAN)(?: \(([\w =,]*)\))?$")
_TALLY = re.compile(r"(?:^|, )([a-z ]+)=(\d{1,9})")
_DOTS = re.compile(r"[.sxuFE]+")
_FIXTURES = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")
_THICK_RULE, _THIN_RULE = "=" * 70, "-" * 70
_SIGNS = rf"\nRan \d|\n{_THICK_RULE}[^=]"
_START_SIGNS = r" \.\.\.|\ntest"
_START_END = re.compile(
    r"\((?<= \()(?!\d)(?:[^ ().\n]*+\.|(?<=Class \()|(?<=Module \())[^ ()\n]*+\)"
    r"(?: \.\.\.|[^\S\n]*+\n)"
)
"""What may follow a test's name. It is found far more quickly than the name."""
_LONGEST = 2000
_RECENT_LINES = 8
_FOREIGN_LINES = 5
"""Fewer than this may come between a rule and its heading."""
_STATUSES = {"ok": CaseStatus.PASSED, "expected failure": CaseStatus.SKIPPED}


@dataclass(slots=True)
class _TestMethod:
    id: str
    status: CaseStatus | None = None
    settled: bool = False
    """Its result was on its own line, so what follows belongs to something else."""
    blurred: bool = False
    """Its result ended a line of other output, which may have said `ok` by itself."""
    listed: bool = False
    """It is among the failures at the end, which its own output cannot imitate."""
    message: Message | None = None
    file: str | None = None
    line: int | None = None


@dataclass
class _SuiteRun:
    tests: list[_TestMethod] = field(default_factory=list)
    by_id: dict[str, _TestMethod] = field(default_factory=dict)
    verbose: bool = False
    listed_failures: int = 0
    subtest_skips: int = 0
    """Skips that the totals count beyond one for each skipped test."""
    dots: str = ""
    ran: int | None = None


class Unittest:
    CUES: ClassVar[tuple[str, ...]] = (
        *(f"ok{end}" for end in SPACES + "\n"),
        *(" (", "FAIL", "ERROR", "expected failure", "unexpected success", "skipped "),
        *("Ran ", _THICK_RULE, _THIN_RULE),
    )

    def __init__(self) -> None:
        self.running = False
        self.named = 0
        self._readings: list[Reading] = []
        self._run = _SuiteRun()
        self._current: _TestMethod | None = None
        self._since_rule = _FOREIGN_LINES
        self._recent: deque[str] = deque(maxlen=_RECENT_LINES)
        """The lines before a run, which may turn out to have been its first."""

    def read(self, line: str) -> None:
        line = line.rstrip()
        self._since_rule = 0 if line == _THICK_RULE else self._since_rule + 1
        run = self._run
        if run.ran is not None and (verdict := _VERDICT.match(line)):
            self._close(verdict)
        elif ran := _RAN.match(line):
            if run.ran is not None:
                self._close(None)
            self._begin()
            self._run.ran, self._current = int(ran[1]), None
        elif self._since_rule < _FOREIGN_LINES and (heading := self._heading(line)):
            self._since_rule = _FOREIGN_LINES
            self._failure(heading)
        elif self._current and self._current.listed:
            _add_detail(self._current, line)
        elif line and (self.running or self._may_begin(line)):
            self._progress(line)
        if not self.running and run is self._run:
            self._recent.append(line)

    def must_read(self, text: str) -> bool:
        if self._since_rule < _FOREIGN_LINES or self._run.ran is not None:
            return True
        if self._current:
            return self._current.listed
        before = self._recent[-1] if self._recent else ""
        return finder(_SIGNS)(text) or (
            finder(_START_SIGNS)(text) and _names_test(f"\n{before}{text}")
        )

    def skim(self, text: str) -> None:
        if not (test := self._current):
            self._recent.extend(map(str.rstrip, text.rsplit("\n", _RECENT_LINES + 1)[1:-1]))
        elif not test.settled:
            test.message = test.message or Message()
            test.message.add_lines(text, lambda line: line.rstrip() or None)

    def finish(self) -> list[Reading]:
        if self.running:
            self._close(None)
        return self._readings

    def _heading(self, line: str) -> re.Match[str] | None:
        heading = _HEADING.match(line[:_LONGEST])
        return heading if heading and (heading[2] or self._since_rule == 1) else None

    def _may_begin(self, line: str) -> bool:
        """Any program may print a test's name, but unittest goes on with ` ...`.

        Where the test has a docstring, that is on the next line.
        """
        if " ..." in line and self._recent and not any(map(_is_test, _START.finditer(line))):
            self._progress(self._recent[-1])
        return self.running or ") ..." in line or line.startswith("test")

    def _begin(self) -> None:
        if self._recent:
            self._run.dots = next(filter(_DOTS.fullmatch, reversed(self._recent)), "")
            self._recent.clear()
        self.running = True

    def _progress(self, line: str) -> None:
        if self._current and _SUBTEST.match(line):
            self._subtest(self._current, line)
            return
        searched = rest = 0
        while line.find(" (", searched) >= 0 and (start := _START.search(line, searched)):
            searched = start.end()
            if _is_test(start):
                if self._run.ran is not None:
                    self._close(None)
                if self._current and self._current.status is CaseStatus.PASSED:
                    self._current.message = None
                self._current = self._add(_id(start[1], start[2]))
                self._run.verbose, rest = True, searched
        if self._current and not self._current.settled:
            _note_result(self._current, line[rest:], on_own_line=rest > 0)

    def _subtest(self, test: _TestMethod, line: str) -> None:
        if " ... skipped " in line:
            self._run.subtest_skips += test.status is not None
            test.status = test.status or CaseStatus.SKIPPED
        elif line.endswith(("FAIL", "ERROR")):
            self._run.subtest_skips += test.status is CaseStatus.SKIPPED
            test.status = CaseStatus.FAILED
        test.settled = test.status is not None

    def _add(self, id: str) -> _TestMethod:
        test = self._run.by_id[id] = _TestMethod(id)
        self._run.tests.append(test)
        self.named += 1
        self._begin()
        return test

    def _failure(self, heading: re.Match[str]) -> None:
        id = _id(heading[1], heading[2]) if heading[2] else heading[1]
        test = self._current = self._run.by_id.get(id) or self._add(id)
        if not test.listed:
            test.status, test.listed, test.message = CaseStatus.FAILED, True, None
        if heading[0].startswith("UNEXPECTED"):
            _add_detail(test, "unexpected success")
        _add_detail(test, (heading[3] or "").strip())
        self._run.listed_failures += 1

    def _close(self, verdict: re.Match[str] | None) -> None:
        run, self._run, self._current, self.running = self._run, _SuiteRun(), None, False
        self._readings.append(_reading(run, verdict))


def is_runnable(id: str) -> bool:
    """unittest reports a failed fixture or import under an id that it cannot be asked to run."""
    return id.rpartition(".")[2] not in _FIXTURES and "._FailedTest." not in id


def _is_test(start: re.Match[str]) -> bool:
    """Other programs print `name (word) ...` too."""
    name, owner = start[1], start[2]
    if name in _FIXTURES or owner.endswith((f".{name}", "._FailedTest")):
        return True
    return "." in owner and name.startswith(("test", "runTest"))


def _names_test(text: str) -> bool:
    for end in _START_END.finditer(text):
        name = text.rfind(" ", 0, end.start() - 1) + 1
        if (start := _START.search(text[name : end.end()].rstrip())) and _is_test(start):
            return True
    return False


def _id(name: str, owner: str) -> str:
    return owner if owner.endswith(f".{name}") else f"{owner}.{name}"


def _note_result(test: _TestMethod, text: str, *, on_own_line: bool) -> None:
    result = _RESULT.search(text[-_LONGEST:])
    if not result:
        if text:
            _add_detail(test, text)
        return
    test.settled = on_own_line and result.start() == 0 and result[0] not in ("ok", "FAIL", "ERROR")
    test.blurred = result.start() > 0
    if result[1] is not None:
        test.status, test.message = CaseStatus.SKIPPED, None
        _add_detail(test, result[1][:-1])
    elif test.status is not CaseStatus.PASSED or result[0] != "ERROR":
        # An ERROR after a pass is that of the next class's fixture; the list at the end tells.
        test.status = _STATUSES.get(result[0], CaseStatus.FAILED)
        if test.status is CaseStatus.PASSED:
            test.message = None


def _add_detail(test: _TestMethod, line: str) -> None:
    if line in (_THICK_RULE, _THIN_RULE):
        return
    test.message = test.message or Message()
    test.message.add_line(line)
    frame = _FRAME.match(line[:_LONGEST]) if test.listed else None
    if frame and (test.file is None or test.id.endswith(f".{frame[3]}")):
        test.file, test.line = frame[1], int(frame[2])


def _reading(run: _SuiteRun, verdict: re.Match[str] | None) -> Reading:
    if verdict is None or run.ran is None:
        return _incomplete(run, "the output lacks unittest's closing `Ran ...` and verdict")
    tally = Counter({word: int(n) for word, n in _TALLY.findall(verdict[2] or "")})
    failures = tally["failures"] + tally["errors"] + tally["unexpected successes"]
    skips = tally["skipped"] + tally["expected failures"]
    counted = [test for test in run.tests if not test.id.endswith(_FIXTURES)]
    # Python 3.12.1 leaves skipped tests out of `Ran`.
    if len(counted) > run.ran + skips:
        return _incomplete(run, f"{len(counted)} tests started, but unittest counts {run.ran}")
    dots = run.dots if len(run.dots) >= run.ran and not run.verbose else ""
    skips = max(skips, dots.count("s") + dots.count("x")) - run.subtest_skips
    skips -= sum(test.status is CaseStatus.SKIPPED for test in run.tests)
    failures, skips = _settle(run.tests, failures - run.listed_failures, skips)
    # A skipped class or subtest is a skip that `Ran` does not count, but dots are exact.
    passed = max(run.ran - len(counted) - failures - skips, min(dots.count("."), run.ran))
    cases = [_case(test) for test in run.tests]
    silent = verdict[1] == "FAILED" and not failures
    silent = silent and all(case.status is not CaseStatus.FAILED for case in cases)
    return Reading(
        format="unittest",
        cases=cases,
        unnamed=Counts(passed=passed, failed=failures, skipped=skips),
        problems=("unittest says FAILED, but names no failure",) if silent else (),
    )


def _settle(tests: list[_TestMethod], failures: int, skips: int) -> tuple[int, int]:
    """Decide the tests whose own output blurred their result; return what stays unexplained."""
    for test in tests:
        if test.listed or test.status in (CaseStatus.PASSED, CaseStatus.SKIPPED):
            continue
        if test.status is CaseStatus.FAILED and failures > 0:
            failures -= 1
        elif skips > 0:
            test.status = CaseStatus.SKIPPED
            skips -= 1
        else:
            test.status = CaseStatus.PASSED
    return max(failures, 0), max(skips, 0)


def _incomplete(run: _SuiteRun, why: str) -> Reading:
    if run.tests and run.ran is None and (last := run.tests[-1]).blurred and not last.listed:
        last.status = None
    cases = [_case(test) for test in run.tests]
    return Reading(format="unittest", cases=cases, complete=False, problems=(why,))


def _case(test: _TestMethod) -> Case:
    message = "" if test.status is CaseStatus.PASSED else str(test.message or "")
    if test.status is None:
        message = f"This test started and has no result.\n{message}".strip()
    status = test.status or CaseStatus.FAILED
    return Case(id=test.id, status=status, message=message, file=test.file, line=test.line)
