"""The console output of pytest: quiet, plain or verbose, with xdist, subtests and reruns."""

import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field, replace
from itertools import chain
from sys import intern
from typing import ClassVar

from rigci.flows.wire.cases import Case, CaseStatus, Counts
from rigci.workers.results.report import Message, Reading, shorten
from rigci.workers.results.search import SPACE, finder

_FAILING = {"FAILED", "ERROR", "SUBFAIL", "SUBFAILED"}
_PASSING = {"PASSED", "XPASS"}
_SKIPPING = {"SKIPPED", "XFAIL"}
_REPORT_TITLE = re.compile(r"(?:ERROR (?:at (\w+) of|collecting) )?(.*?)(?: [\[(].*)?$")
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
    """Adds up what one session says of its tests in progress lines, reports and totals."""

    def __init__(self) -> None:
        self.current = ""
        """The test that started last, while its result is still in doubt."""
        self.stopped = ""
        self.verbose: bool | None = None
        """It names each test, so any dots are other output. Its first sure progress line tells."""
        self._dots: Counter[str] = Counter()
        self._tests: defaultdict[str, _Test] = defaultdict(_Test)
        self._output = Message()
        self._guess_alone = False
        self._reports: defaultdict[str, deque[Message]] = defaultdict(deque)
        self._report: Message | None = None
        self._failed_teardowns: set[str] = set()

    def add_dots(self, dots: str, *, sure: bool) -> None:
        self._dots.update(dots)
        if sure:
            self.verbose = False

    def _note_verbose(self) -> None:
        if self.verbose is None:
            self.verbose = True
            self._dots.clear()

    def begin(self, id: str) -> None:
        if ".py::" in id:
            self._note_verbose()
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

    def add_outputs(self, text: str) -> None:
        if self.current:
            self._output.add_lines(text, _as_output)

    def result(self, id: str, word: str, reason: str) -> None:
        self._note_verbose()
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
        title = title.removeprefix("[doctest] ")
        parts = _PARAMETRISED.match(title) or _REPORT_TITLE.match(title)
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

    def add_details(self, text: str) -> None:
        if self._report:
            self._report.add_lines(text, _trimmed)

    def reading(self, totals: dict[str, int] | None) -> Reading:
        """`totals` is None where the session's last line is missing."""
        if totals is None and self.current and not self._guess_alone:
            self._tests[self.current].guess = ""
        had_reports = bool(self._reports)
        results = {id: test.results() for id, test in self._tests.items()}
        failed = [id for id, words in results.items() if not _FAILING.isdisjoint(words)]
        titles = Counter(map(_title, failed))
        # A test with no result in a session that ended is left to the totals.
        cases = [
            self._case(id, words, titles)
            for id, words in results.items()
            if words or totals is None
        ]
        counted = Counter(totals) if totals is not None else self._dot_totals()
        unnamed = self._unnamed(counted, results, failed)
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
        return Counter({word: sum(self._dots[dot] for dot in dots) for word, dots in words.items()})

    def _unnamed(
        self, totals: Counter[str], results: dict[str, list[str]], failures: list[str]
    ) -> Counts:
        passed = totals["passed"] + totals["xpassed"]
        failed = totals["failed"] + totals["error"] + totals["errors"] + totals["subtests failed"]
        skipped = totals["skipped"] + totals["xfailed"]
        for word, count in Counter(chain.from_iterable(results.values())).items():
            passed -= count * (word in _PASSING)
            failed -= count * (word in _FAILING)
            skipped -= count * (word in _SKIPPING or word.startswith("SUBSKIP"))
        for id in failures:
            # pytest also counts a pass for a test that failed only in its teardown or a subtest.
            if not {"PASSED", "FAILED"} & set(results[id]):
                passed -= "ERROR" not in results[id] or _title(id) in self._failed_teardowns
        return Counts(passed=max(passed, 0), failed=max(failed, 0), skipped=max(skipped, 0))

    def _case(self, id: str, words: list[str], titles: Counter[str]) -> Case:
        test = self._tests[id]
        file = intern(id.partition("::")[0])
        message, line = test.reason, None
        if not _FAILING.isdisjoint(words):
            status = CaseStatus.FAILED
            message = self._take_report(_title(id), titles) or message
            place = re.search(rf"^{re.escape(file)}:(\d{{1,9}}): ", message, re.MULTILINE)
            line = int(place[1]) if place else None
        elif not _PASSING.isdisjoint(words):
            status = CaseStatus.FLAKY if "RERUN" in words else CaseStatus.PASSED
        elif not _SKIPPING.isdisjoint(words):
            status = CaseStatus.SKIPPED
        else:
            status = CaseStatus.FAILED
            output = self._output if id == self.current else ""
            message = f"This test started and has no result.\n{output}".strip()
        return Case(
            id=id,
            status=status,
            duration=test.duration,
            message=message and shorten(message),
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


def _title(id: str) -> str:
    path, bracket, parameters = id.partition("[")
    return (".".join(path.split("::")[1:]) or path) + bracket + parameters


_WORD = r"(PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS|RERUN|SUB(?:PASS|FAIL|SKIP|XFAIL)(?:ED|PED)?)"
_PERCENT = re.compile(r" \[ *(?:\d+%|\d+ ?/ ?\d+)\]$| \d[\d.]*[mu]?s$")
_SECTION = re.compile(r"=+ (.+) =+$")
_TITLE = re.compile(r"_+ (?!_ _ )(.+) _+$")
_TOTALS = re.compile(r"(no tests ran|\d[\w ,/()]*|no tests collected.*) in [\d.]+(?:s| seconds)")
_TALLY = re.compile(r"(?:^|, )(\d{1,9}) ([a-z]+(?: [a-z]+)?)")
_OWN_TALLIES = {
    "passed",
    "failed",
    "error",
    "errors",
    "skipped",
    "xfailed",
    "xpassed",
    "deselected",
}
_NODE = re.compile(r"[^\s:\[][^:\[]{0,500}?\.\w++::[^\s\[]++")
_PARAMETERS_END = re.compile(rf"\](?= {_WORD}| <- | - |$)")
_RESULT = re.compile(rf"(?:<- \S+ )?{_WORD}(?: \((.*)\)?$)?")
_LATE_RESULT = re.compile(rf"{_WORD}(?:(?: \((.*))?$|(?<=^PASSED))")
_XDIST = re.compile(rf"\[gw\d+\] (?:\[[ \d%/]+\] )?{_WORD}(.*)")
_SUMMARY = re.compile(rf"(?:[\[(].*? )?{_WORD}(.*)")
_DOTS = re.compile(r"(?:\S+\.\w+ )?([.FEsxXRu,-]+)")
_DOTS_SIGN = rf"\n(?:[^ \n]+ )?[.FEsxXRu,-]+(?:{SPACE}{{2}}|{SPACE}?\n| [\[\d])"
_DOTS_END = r"[.FEsxXRu,-]\n|[\] \t\v\f\x1c-\x1f]\n"
_SIGNS = r"\n(?:=+ .+ =|!+ |INTERNALERROR)"
_TIME_SIGN = r" in [\d.]+(?:s| seconds)"
_TOTALS_SIGN = rf"\n(?:no tests |\d).*{_TIME_SIGN}"
_PERCENT_SIGN = r" \[ *\d+%\]"
_PERCENT_END = rf"%\]{SPACE}*\n"
_DURATION_SIGN = r"\n\d+\.\d+s "
_DURATION = re.compile(r"(\d{1,9}\.\d+)s (?:setup|call|teardown) +(\S.*)")
_STOPPED = re.compile(
    r"!+ ((?:\S*Interrupt|stopping after|_pytest\.|session-timeout).*) !+$|(INTERNALERROR)>"
)
STOPPED_EARLY = "pytest stopped early"
_REPORTS = ("FAILURES", "ERRORS")
_SHORT_SUMMARY = "short test summary info"
_LONGEST = 2000


class Pytest:
    CUES: ClassVar[tuple[str, ...]] = (
        *("\n=", "\n_", "\n!", "::", "PASS", "FAIL", "ERROR", "SKIP", "RERUN"),
    )

    def __init__(self) -> None:
        self.running = False
        self.named = 0
        self._readings: list[Reading] = []
        self._session = Session()
        self._section = ""
        self._framed = False
        """The session began with a banner, so its totals are framed by `=` too."""
        self._quoted_sessions = 0
        self._after_totals = False

    def read(self, line: str) -> None:
        line = _trimmed(line)
        if self._framed and not self._section and not line.startswith(("=", "!", "INTERNALERROR")):
            self._progress(line)
            return
        after_totals, self._after_totals = self._after_totals, False
        section = _SECTION.match(line)
        title = section[1] if section else ""
        totals = _totals(title or line, self.running) if section or not self._framed else None
        if title == "test session starts":
            self._start()
        elif self._quoted_sessions:
            self._quoted_sessions -= totals is not None
            self._session.add_detail(line)
        elif totals is not None:
            self._close(totals)
            self._after_totals = True
        elif title in (*_REPORTS, _SHORT_SUMMARY) or self._is_later_section(title):
            self._section, self.running = title, True
            self._session.end_report()
        elif stopped := _STOPPED.match(line):
            self._stop(f"{STOPPED_EARLY}: {stopped[1] or stopped[2]}", after_totals)
        elif self._section:
            self._after_tests(line)
        else:
            self._progress(line)

    def must_read(self, text: str) -> bool:
        if not self._framed and (finder(_SIGNS)(text) or _may_have_totals(text)):
            return True
        if self._section:
            return self._section not in _REPORTS and finder(_DURATION_SIGN)(text)
        if self.running:
            return not self._session.verbose and _may_have_dots(text)
        return _may_have_percentage(text)

    def skim(self, text: str) -> None:
        self._after_totals = False
        if self._quoted_sessions or self._section in _REPORTS:
            self._session.add_details(text)
        elif self.running and not self._section:
            self._session.add_outputs(text)

    def finish(self) -> list[Reading]:
        if self.running:
            self._close(None)
        return self._readings

    def _is_later_section(self, title: str) -> bool:
        known = title in ("PASSES", "XFAILURES", "XPASSES") or title.endswith("durations")
        return self.running and (known or title.startswith("warnings summary"))

    def _start(self) -> None:
        if self._section in (*_REPORTS, "PASSES"):
            self._quoted_sessions += 1
            return
        if self.running:
            self._close(None)
        self.running = self._framed = True

    def _stop(self, problem: str, after_totals: bool) -> None:
        if after_totals:
            # With a status of its own, `pytest.exit` is reported after the totals.
            self._readings[-1] = replace(self._readings[-1], complete=False, problems=(problem,))
        else:
            # With -q, this may be the first sure sign of a session.
            self._session.stopped, self.running = problem, True

    def _close(self, totals: dict[str, int] | None) -> None:
        self._readings.append(self._session.reading(totals))
        self._session, self._section = Session(), ""
        self.running = self._framed = False

    def _progress(self, line: str) -> None:
        text, certain = _without_progress(line)
        if not self.running and not certain:
            return
        if line.startswith("[gw") and (xdist := _XDIST.match(line)):
            if id := _find_node(xdist[2])[0]:
                self._result(id, xdist[1])
        elif "::" in text and (node := _split_node(text))[0]:
            self._verbose(*node)
        elif not self._session.verbose and (dots := _DOTS.fullmatch(text)):
            self._session.add_dots(dots[1], sure=certain or ".py " in text)
            self.running = True
        else:
            self._late_result(text)

    def _verbose(self, id: str, rest: str) -> None:
        if result := _RESULT.match(rest) or _SUMMARY.match(rest):
            self._result(id, result[1], _reason(result[2]))
        elif self._session.awaits_result and not id.partition("::")[0].endswith(".py"):
            # Such as `driver.cc::open`, in the output of the test that is running.
            self._late_result(f"{id} {rest}")
        elif self.running and " " not in id.partition("::")[0]:
            self._session.begin(id)
            self._late_result(rest)

    def _late_result(self, text: str) -> None:
        """Without capture, a test's own output comes between its id and its result."""
        if not self._session.current:
            return
        if result := _LATE_RESULT.search(text):
            self._session.guess(result[1], _reason(result[2]), alone=text == result[1])
        else:
            self._session.add_output(text)

    def _result(self, id: str, word: str, reason: str = "") -> None:
        self._session.result(id, word, reason)
        self.named += 1
        self.running = True

    def _after_tests(self, line: str) -> None:
        if self._section == _SHORT_SUMMARY:
            self._summary(line)
        elif self._section in _REPORTS:
            if title := _TITLE.match(line):
                self._session.begin_report(title[1])
            else:
                self._session.add_detail(line)
        elif duration := _DURATION.match(line):
            self._session.add_duration(duration[2], float(duration[1]))

    def _summary(self, line: str) -> None:
        summary = _SUMMARY.match(line)
        if not summary or summary[2].startswith(" ["):
            return
        id, rest = _find_node(summary[2]) if summary[1].startswith("SUB") else ("", "")
        if not id:
            id, rest = _split_node(summary[2].strip())
        if not id and summary[1] == "ERROR":
            id, _, rest = summary[2].strip().partition(" - ")
        if id:
            self._session.listed(id, summary[1], rest.removeprefix("- "))
            self.named += 1


def _trimmed(line: str) -> str:
    return line[:_LONGEST].rstrip()


def _as_output(line: str) -> str:
    return _without_progress(_trimmed(line))[0]


def _without_progress(line: str) -> tuple[str, bool]:
    """And whether that was a percentage, which only pytest prints so."""
    if line.endswith(("]", "s")) and (percent := _PERCENT.search(line)):
        return line[: percent.start()].rstrip(), percent[0].endswith("%]")
    return line, False


def _may_have_totals(text: str) -> bool:
    return finder(_TIME_SIGN)(text) and finder(_TOTALS_SIGN)(text)


def _may_have_percentage(text: str) -> bool:
    """At a line's end. CMake prints them too, but at the start."""
    return finder(_PERCENT_SIGN)(text) and (finder(_PERCENT_END)(text) or _has_long_line(text))


def _may_have_dots(text: str) -> bool:
    """No word gives a line of dots away."""
    # The search for their ends is the quicker, since it need not stop at each line.
    ends = not text.isascii() or finder(_DOTS_END)(text)
    return _has_long_line(text) or (ends and finder(_DOTS_SIGN)(text))


def _has_long_line(text: str) -> bool:
    """It has another end when it is trimmed."""
    at = 0
    while 0 <= at < len(text) - _LONGEST:
        at = text.rfind("\n", at + 1, at + _LONGEST)
    return at < 0


def _totals(text: str, running: bool) -> dict[str, int] | None:
    totals = _TOTALS.match(text)
    if not totals:
        return None
    tally = {word: int(count) for count, word in _TALLY.findall(totals[1])}
    # Other programs collect things too.
    collected = "collected" in text and (running or " deselected" in text or " error" in text)
    own = tally.keys() & _OWN_TALLIES or totals[1].startswith("no tests ran") or collected
    return tally if own else None


def _reason(text: str | None) -> str:
    return (text or "").removesuffix(")")


def _split_node(text: str) -> tuple[str, str]:
    """The node id that starts the text, and the rest. Parameters may hold spaces and brackets."""
    node = _NODE.match(text)
    if not node:
        return "", ""
    end = node.end()
    if text.startswith("[", end):
        closing = _PARAMETERS_END.search(text, end)
        end = closing.end() if closing else text.find("] ", end) + 1 or len(text)
    return text[:end], text[end:].strip()


def _find_node(text: str) -> tuple[str, str]:
    """Likewise, after a subtest's description."""
    if text.startswith(" ") and not text.startswith((" [", " (")):
        return _split_node(text.strip())
    before = text.partition(".py::")[0]
    return _split_node(text[before.rfind(" ") + 1 :])
