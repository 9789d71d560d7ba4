"""Adds up what one pytest session says of its tests in progress lines, reports and totals."""

import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from sys import intern

from rigci.flows.wire.cases import Case, CaseStatus, Counts
from rigci.workers.results.report import Message, Reading, shorten

_FAILING = {"FAILED", "ERROR", "SUBFAIL", "SUBFAILED"}
_PASSING = {"PASSED", "XPASS"}
_SKIPPING = {"SKIPPED", "XFAIL"}
_TITLE = re.compile(r"(?:ERROR (?:at (\w+) of|collecting) )?(.*?)(?: [\[(].*)?$")
_PARAMETRISED = re.compile(r"(?:ERROR at (\w+) of )?([^\s\[]+\[.*\])$")


@dataclass(slots=True)
class _Test:
    words: list[str] = field(default_factory=list)
    """Its results in the progress lines: a teardown, a subtest and a rerun each add one."""
    listed: list[str] = field(default_factory=list)
    """Its results in the short summary."""
    guess: str = ""
    """The last result word in its uncaptured output."""
    reason: str = ""
    duration: float | None = None

    def results(self) -> list[str]:
        """The fuller of the two accounts, and whatever only the other has."""
        words = [*self.words, self.guess] if self.guess else self.words
        return list((Counter(words) | Counter(self.listed)).elements()) if self.listed else words


class Session:
    def __init__(self) -> None:
        self.current = ""
        """The test that started last, while its result is still in doubt."""
        self.stopped = ""
        self.dots: Counter[str] = Counter()
        self._tests: defaultdict[str, _Test] = defaultdict(_Test)
        self._output = Message()
        self._guess_alone = False
        self._reports: defaultdict[str, deque[Message]] = defaultdict(deque)
        self._report: Message | None = None
        self._failed_teardowns: set[str] = set()

    def begin(self, id: str) -> None:
        test = self._tests[id]
        if test.guess:
            test.words.append(test.guess)
        self.current, self._output, test.guess = id, Message(), ""

    @property
    def awaits_result(self) -> bool:
        return bool(self.current) and not self._tests[self.current].guess

    def guess(self, word: str, reason: str, *, alone: bool) -> None:
        """A word that is `alone` on its line outweighs one in some other program's sentence."""
        test = self._tests[self.current]
        if alone or not test.guess or not self._guess_alone or word not in _PASSING:
            test.guess, test.reason, self._guess_alone = word, reason, alone

    def add_output(self, line: str) -> None:
        self._output.add_line(line)

    def result(self, id: str, word: str, reason: str) -> None:
        test = self._tests[id]
        test.words.append(intern(word))
        test.reason = reason if word in _SKIPPING else test.reason
        self.current = ""

    def listed(self, id: str, word: str, reason: str) -> None:
        test = self._tests[id]
        test.listed.append(word)
        test.reason = reason or test.reason

    def add_duration(self, id: str, seconds: float) -> None:
        if test := self._tests.get(id):
            test.duration = (test.duration or 0) + seconds

    def begin_report(self, title: str) -> None:
        parts = _PARAMETRISED.match(title) or _TITLE.match(title)
        assert parts
        reports = self._reports[parts[2]]
        # A subtest's or a teardown's report belongs with the others of its test.
        if not reports or parts[2] == title:
            reports.append(Message())
        self._report = reports[-1]
        if parts[2] != title:
            self._report.add_line(title)
        if parts[1] == "teardown":
            self._failed_teardowns.add(parts[2])

    def end_report(self) -> None:
        self._report = None

    def add_detail(self, line: str) -> None:
        if self._report:
            self._report.add_line(line)

    def reading(self, totals: dict[str, int] | None) -> Reading:
        """`totals` is None where the session's last line is missing."""
        if totals is None and self.current and not self._guess_alone:
            self._tests[self.current].guess = ""
        had_reports = bool(self._reports)
        titles = Counter(_title(id) for id, test in self._tests.items() if _failed(test))
        # A test with no result in a session that ended is left to the totals.
        cases = [
            self._case(id, test, titles)
            for id, test in self._tests.items()
            if totals is None or test.results()
        ]
        unnamed = self._unnamed(Counter(totals) if totals is not None else self._dot_totals())
        problems = []
        if self.stopped:
            problems.append(self.stopped)
        elif totals is None:
            problems.append("the output lacks pytest's closing totals")
        elif had_reports and not titles and not unnamed.failed:
            problems.append("pytest prints a failure that its totals do not count")
        return Reading(
            format="pytest",
            cases=cases,
            unnamed=unnamed,
            complete=not problems,
            problems=tuple(problems),
        )

    def _dot_totals(self) -> Counter[str]:
        words = {"passed": ".X", "failed": "FE", "skipped": "sx"}
        return Counter({word: sum(self.dots[dot] for dot in dots) for word, dots in words.items()})

    def _unnamed(self, totals: Counter[str]) -> Counts:
        passed = totals["passed"] + totals["xpassed"]
        failed = totals["failed"] + totals["error"] + totals["errors"] + totals["subtests failed"]
        skipped = totals["skipped"] + totals["xfailed"]
        for id, test in self._tests.items():
            results = test.results()
            passed -= sum(word in _PASSING for word in results)
            failed -= sum(word in _FAILING for word in results)
            skipped -= sum(word in _SKIPPING or word.startswith("SUBSKIP") for word in results)
            # pytest also counts a pass for a test that failed only in its teardown or a subtest.
            if _failed(test) and not {"PASSED", "FAILED"} & set(results):
                passed -= "ERROR" not in results or _title(id) in self._failed_teardowns
        return Counts(passed=max(passed, 0), failed=max(failed, 0), skipped=max(skipped, 0))

    def _case(self, id: str, test: _Test, titles: Counter[str]) -> Case:
        results = set(test.results())
        file = intern(id.partition("::")[0])
        message, line = test.reason, None
        if results & _FAILING:
            status = CaseStatus.FAILED
            message = self._take_report(_title(id), titles) or message
            place = re.search(rf"^{re.escape(file)}:(\d{{1,9}}): ", message, re.MULTILINE)
            line = int(place[1]) if place else None
        elif results & _PASSING:
            status = CaseStatus.FLAKY if "RERUN" in results else CaseStatus.PASSED
        elif results & _SKIPPING:
            status = CaseStatus.SKIPPED
        else:
            status = CaseStatus.FAILED
            output = self._output if id == self.current else ""
            message = f"This test started and has no result.\n{output}".strip()
        return Case(
            id=id,
            status=status,
            duration=test.duration,
            message=shorten(message),
            file=file,
            line=line,
            group=file,
        )

    def _take_report(self, title: str, titles: Counter[str]) -> str:
        """A title lacks the file, so tests that share one take its reports in order."""
        reports = self._reports[title]
        if titles[title] == 1:
            return "\n\n".join(map(str, reports))
        return str(reports.popleft()) if reports else ""


def _failed(test: _Test) -> bool:
    return not _FAILING.isdisjoint(test.results())


def _title(id: str) -> str:
    path, bracket, parameters = id.partition("[")
    return (".".join(path.split("::")[1:]) or path) + bracket + parameters
