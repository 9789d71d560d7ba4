"""The console output of googletest binaries: full, brief, or only the closing totals.

The `gtest` step follows a running binary by the same lines.
"""

import re
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

from rigci.flows.wire.cases import Case, CaseStatus, Counts
from rigci.workers.results.report import Message, Origin, Reading
from rigci.workers.results.search import finder

PLACE_CHARACTERS = 1000
UNFINISHED = "The output ends while this test is running."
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


_UNITTEST_END = re.compile(r"Ran \d+ tests? in ")
_BINARY = re.compile(r"//\S*:\S+|\./\S+|\S*(?:[_-](?:unit)?tests?|[a-z]Tests?)(?:\.exe)?|test_\S+")
_HEADING = re.compile(r"(\S{1,100}): //[^\s:]{0,500}:(\S{1,200})\s*")
"""As in `SM8650: //ops:relu_test`, which a summary puts above each binary's totals."""
_SANITIZER = re.compile(r"ERROR: \w+Sanitizer: [\w -]{0,80}")
_SIGNS = r"\[(?:={10}\]| RU| {7}OK|  [FPS])|: //[^ \n:]*:|: Failure|Sanitizer: |\nRan \d"
_MOST_SILENT = 1000
_RECENT_LINES = 6
_OWN_PREAMBLE = ("Running main() from", "Note: ", "Repeating all tests")
_REPEAT = re.compile(r"Repeating all tests \(iteration (?!1\))")


@dataclass
class _BinaryRun:
    """One execution of one binary."""

    label: str
    announced: int | None = None
    ran: int | None = None
    totals: dict[str, int] = field(default_factory=dict)
    cases: list[Case] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    test: str = ""
    """The test that has started and not ended."""
    output: Message = field(default_factory=Message)
    place: Place | None = None
    """The first failed assertion in `output`."""
    problems: list[str] = field(default_factory=list)
    repeat: bool = False
    """A later iteration of `--gtest_repeat`, so its tests are those of the run before."""
    before_suites: bool = False
    skipped_whole: bool = False
    """Its global environment let no test start."""


class Gtest:
    CUES: ClassVar[tuple[str, ...]] = (
        *("[==", "[--", "[ RUN", "OK ] ", "[  FAIL", "[  PASS", "[  SKIP"),
        *("Failure", "): error: "),
    )

    def __init__(self) -> None:
        self.running = False
        self.named = 0
        self._runs: list[_BinaryRun] = []
        self._recent: deque[str] = deque(maxlen=_RECENT_LINES)
        self._suspended: dict[str, int] = {}
        """Tests that other runs began inside, with their run. They crashed, unless they end."""
        self._unclaimed: Place | None = None
        """A failed assertion since the last mark, where brief output shows no run under way."""
        self._heading: tuple[str, str] | None = None
        self._silent: list[tuple[str, str]] = []
        """Headings with no run under them."""
        self._prefixes: set[str] = set()
        """Those of the headings that had a run. Any other is some other program's output."""

    def read(self, line: str) -> None:
        mark = find_mark(line)
        if not mark:
            self._output(line)
            return
        if mark.before:
            self._output(mark.before)
        if mark.kind == "RUN":
            self._begin(mark.rest)
        elif (total := mark.total) is not None:
            self._total(mark.kind, total)
        elif result := mark.result:
            self._result(result)
        else:
            self._banner(mark.announced, mark.ran)
        self._recent.clear()
        self._unclaimed = None
        if self._runs:
            run = self._runs[-1]
            self.running = bool(run.test) or (run.announced is not None and run.ran is None)

    def must_read(self, text: str) -> bool:
        return not self.running and finder(_SIGNS)(text)

    def skim(self, text: str) -> None:
        self._recent.extend(text.rsplit("\n", _RECENT_LINES + 1)[1:-1])
        if self.running and self._runs[-1].test:
            self._runs[-1].output.add_lines(text)

    def finish(self) -> list[Reading]:
        uses: Counter[str] = Counter()
        readings: list[Reading] = []
        for number, run in enumerate(self._runs, 1):
            uses[run.label] += 1
            if not run.label:
                name = f"binary {number}" if len(self._runs) > 1 else ""
            else:
                name = run.label + (f" ({uses[run.label]})" if uses[run.label] > 1 else "")
            reading = _reading(run, name)
            if run.repeat and readings:
                reading = _with_repeat(readings.pop(), reading)
            readings.append(reading)
        self._replace_heading(None)
        silent = [name for prefix, name in self._silent if prefix in self._prefixes]
        if silent:
            problems = tuple(f"{name} printed no results" for name in silent)
            readings.append(Reading(format="gtest", complete=False, problems=problems))
        return readings

    def _output(self, line: str) -> None:
        self._recent.append(line)
        if not self.running:
            self._between_runs(line)
            return
        run = self._runs[-1]
        if run.test:
            run.output.add_line(line)
        elif not run.cases:
            _follow_environment(run, line)
        run.place = run.place or find_failure(line)

    def _between_runs(self, line: str) -> None:
        if heading := _HEADING.fullmatch(line):
            self._replace_heading((heading[1], heading[2]))
        elif line.endswith(": Failure"):
            self._unclaimed = self._unclaimed or find_failure(line)
        elif not self._runs:
            return
        elif _UNITTEST_END.match(line):
            self._drop_imitation()
        elif "Sanitizer: " in line and (found := _SANITIZER.search(line)):
            run = self._runs[-1]
            # Before the totals it is a test's own output, as in brief mode.
            if run.totals and not run.problems:
                run.problems.append(f"after the last test, {found[0]}")

    def _replace_heading(self, heading: tuple[str, str] | None) -> None:
        if self._heading and len(self._silent) < _MOST_SILENT:
            self._silent.append(self._heading)
        self._heading = heading

    def _drop_imitation(self) -> None:
        """absltest prints googletest's lines for each test, and then unittest's full ending."""
        run = self._runs[-1]
        if run.announced is None and run.ran is None and not run.totals and not self._suspended:
            self._runs.pop()

    def _new_run(self) -> _BinaryRun:
        if self._runs and self._runs[-1].test:
            self._suspended[self._runs[-1].test] = len(self._runs) - 1
        label = _label(self._recent)
        if self._heading:
            prefix, name = self._heading
            self._prefixes.add(prefix)
            label, self._heading = label or name, None
        self._runs.append(_BinaryRun(label, repeat=any(map(_REPEAT.match, self._recent))))
        return self._runs[-1]

    def _open_run(self) -> _BinaryRun:
        """The run that is under way. Brief output and cut logs have no banner to start one."""
        return self._runs[-1] if self._runs and self._runs[-1].ran is None else self._new_run()

    def _banner(self, announced: int | None, ran: int | None) -> None:
        if announced is not None:
            self._new_run().announced = announced
        elif ran is not None and not (run := self._open_run()).test:
            run.place = run.place or self._unclaimed
            _note_stray_failure(run)
            run.ran = ran

    def _begin(self, name: str) -> None:
        run = self._open_run()
        if run.test:
            run = self._new_run()
        _note_stray_failure(run)
        run.test, run.output = name, Message()

    def _total(self, kind: str, count: int) -> None:
        if not self._runs or kind in self._runs[-1].totals:
            self._new_run()
        if not self._runs[-1].test:
            self._runs[-1].totals[kind] = count

    def _result(self, result: Result) -> None:
        name, status, seconds = result
        timed = seconds is not None
        run = self._runs[-1] if self._runs else None
        if timed and name in self._suspended and run and run.test != name:
            run = self._resume(name)
        if run and run.test:
            if not (common := common_name(run.test, name)):
                return
            run.test = common
        if name.endswith("SetUpTestSuite or TearDownTestSuite"):
            if run and not run.problems:
                run.problems.append(f"{name} failed")
            return
        if run and run.test:
            self._add(run, _end_test(run, status, seconds))
        elif "." in name and (timed or (run and status.name in run.totals)):
            run = run if run and not timed else self._open_run()
            if timed or name not in run.names:
                self._add(run, self._unannounced(name, status, seconds))

    def _resume(self, name: str) -> _BinaryRun:
        """The test did not crash: the runs since it began were its own output."""
        index = self._suspended.pop(name)
        for quoted in self._runs[index + 1 :]:
            self._suspended.pop(quoted.test, None)
        del self._runs[index + 1 :]
        return self._runs[-1]

    def _unannounced(self, name: str, status: CaseStatus, seconds: float | None) -> Case:
        if seconds is None:
            return Case(id=name, status=status)
        run = self._runs[-1]
        run.test, run.output, run.place = name, Message(), None
        for line in self._recent:
            run.output.add_line(line)
            run.place = run.place or find_failure(line)
        return _end_test(run, status, seconds)

    def _add(self, run: _BinaryRun, case: Case) -> None:
        self.named += 1
        run.cases.append(case)
        if case.status is not CaseStatus.PASSED:
            run.names.add(case.id)


def _label(lines: deque[str]) -> str:
    """googletest never prints its binary's name, but scripts do, just before they run it."""
    before = [line for line in lines if line.strip() and not line.startswith(_OWN_PREAMBLE)]
    words = before[-1][:PLACE_CHARACTERS].split() if before else []
    for word in words:
        word = word.strip("'\":,").removesuffix("...")
        if _BINARY.fullmatch(word) and not word.startswith("-"):
            return re.split(r"[/:\\]", word)[-1]
    return ""


def _follow_environment(run: _BinaryRun, line: str) -> None:
    if ENVIRONMENT_UP in line:
        run.before_suites = True
    elif ENVIRONMENT_DOWN in line:
        run.skipped_whole = run.before_suites
    elif find_suite(line) is not None:
        run.before_suites = False


def _note_stray_failure(run: _BinaryRun) -> None:
    if run.place and not run.problems:
        run.problems.append(f"a failure outside any test: {run.place.text}")
    run.place = None


def _end_test(run: _BinaryRun, status: CaseStatus, duration: float | None) -> Case:
    place = run.place if status is CaseStatus.FAILED else None
    case = Case(
        id=run.test,
        status=status,
        duration=duration,
        message="" if status is CaseStatus.PASSED else str(run.output),
        file=place.file if place else None,
        line=place.line if place else None,
        group=run.label,
    )
    run.test, run.place = "", None
    return case


def _with_repeat(first: Reading, again: Reading) -> Reading:
    """Each test keeps one result, and no iteration cancels the failure of another."""
    cases = {case.id: case for case in first.cases}
    for case in again.cases:
        earlier = cases.setdefault(case.id, case)
        if earlier.status is not CaseStatus.FAILED and case.status is not CaseStatus.SKIPPED:
            cases[case.id] = replace(case, group=earlier.group)
    unnamed = replace(first.unnamed, failed=max(first.unnamed.failed, again.unnamed.failed))
    counts = Counts.of(case.status for case in cases.values()) + unnamed
    return Reading(
        format="gtest",
        cases=list(cases.values()),
        origins=[*first.origins[:1]] * len(cases),
        unnamed=unnamed,
        groups=dict.fromkeys(first.groups, counts),
        complete=first.complete and again.complete,
        problems=(*first.problems, *again.problems),
    )


def _reading(run: _BinaryRun, name: str) -> Reading:
    if run.test:
        crashed = _end_test(run, CaseStatus.FAILED, None)
        message = f"{UNFINISHED}\n{crashed.message}".strip()
        run.cases.append(replace(crashed, message=message))
    named = Counts.of(case.status for case in run.cases)
    unnamed = Counts(
        passed=0 if run.skipped_whole else max(run.totals.get("PASSED", 0) - named.passed, 0),
        failed=max(run.totals.get("FAILED", 0) - named.failed, 0),
        skipped=max(run.totals.get("SKIPPED", 0) - named.skipped, 0),
    )
    counts = named + unnamed
    missing = max(run.ran or 0, run.announced or 0) - counts.total
    gap = ""
    if run.ran is None or "PASSED" not in run.totals:
        gap = "the output lacks googletest's closing totals"
    elif missing > 0 and counts.executed:
        gap = f"{missing} of {missing + counts.total} tests have no result"
    elif missing > 0:
        unnamed += Counts(skipped=missing)
    if "FAILED" in run.totals and not counts.failed and not run.problems:
        run.problems.append("googletest reports a failure outside any test")
    problems = [gap, *run.problems] if gap else run.problems
    return Reading(
        format="gtest",
        cases=[case if case.group == name else replace(case, group=name) for case in run.cases],
        origins=[Origin(run.label)] * len(run.cases),
        unnamed=unnamed,
        groups={name: named + unnamed} if name else {},
        complete=not gap,
        problems=tuple(f"{name}: {text}" if name else text for text in problems),
    )
