"""The Test Anything Protocol, versions 12 to 14. Subtests are folded into their parent."""

import re
from dataclasses import dataclass, field, replace
from typing import ClassVar

from flows.cases import Case, CaseStatus
from workers.results.limits import Message, shorten
from workers.results.reading import Reading

_POINT = re.compile(r"(not )?ok(?: +(\d{1,9})\b)?(?:$| +(?:-(?: +|$))?(.*))")
_PLAN = re.compile(r"1\.\.(\d{1,9})\s*+(?:#.*)?$")
_VERSION = re.compile(r"K?TAP version \d+")
_DIRECTIVE = re.compile(r"(?<![^ ])# ?(skip|todo)\S*+ ?(.*)", re.IGNORECASE)
_TIME = re.compile(r"(?:# time=|^ *duration_ms: )(\d{1,12}(?:\.\d{1,20})?)(?:ms)?$")
_FILE = re.compile(
    r"^ *+(?:file|fileName|location): ['\"]?([^\s'\":]+)(?::(\d{1,9}))?", re.MULTILINE
)
_LINE = re.compile(r"^ *+(?:line|lineNumber): (\d{1,9})$", re.MULTILINE)


@dataclass
class _Run:
    certain: bool = False
    """Other programs print `ok` too, so it takes a version, a plan or a numbered test."""
    plan: int | None = None
    ended: bool = False
    cases: list[Case] = field(default_factory=list)
    numbers: set[int] = field(default_factory=set)
    gaps: list[str] = field(default_factory=list)
    subtests: set[CaseStatus] = field(default_factory=set)
    subtest_output: Message = field(default_factory=Message)


class Tap:
    MARKERS: ClassVar[tuple[str, ...]] = ("\nok", "not ok", "\n1..", "TAP version", "Bail out!")

    def __init__(self) -> None:
        self.running = False
        self.named = 0
        self._readings: list[Reading] = []
        self._run = _Run()
        self._notes: Message | None = None
        """The diagnostics that follow a test that did not pass."""
        self._yaml_indent: int | None = None

    def read(self, line: str) -> None:
        line = line.rstrip()
        if line.startswith((" ", "\t")):
            self._indented(line)
            return
        if not line:
            return
        self._yaml_indent = None
        if line.startswith("#"):
            if self._notes and not line.startswith("# Subtest"):
                self._notes.add_line(line[1:].strip())
        elif point := _POINT.match(line):
            self._point(point)
        elif plan := _PLAN.match(line):
            self._plan(int(plan[1]))
        elif _VERSION.match(line):
            self._close()
            self._run.certain = self.running = True
        elif line.startswith("Bail out!"):
            self._bail_out(line)

    def finish(self) -> list[Reading]:
        self._close()
        return self._readings

    def _indented(self, line: str) -> None:
        text = line.lstrip()
        indent = len(line) - len(text)
        run = self._run
        if self._yaml_indent is not None and indent >= self._yaml_indent:
            if text == "..." and indent == self._yaml_indent:
                self._yaml_indent = None
            else:
                self._yaml(line[self._yaml_indent :])
        elif text == "---":
            self._yaml_indent = indent
        elif text.startswith("Bail out!"):
            self._bail_out(text)
        elif point := _POINT.match(text):
            self._attach_notes()
            status = _status(point)
            run.subtests.add(status)
            if status is CaseStatus.FAILED:
                run.subtest_output.add_line(text)

    def _yaml(self, line: str) -> None:
        run = self._run
        if run.subtests:
            if CaseStatus.FAILED in run.subtests:
                run.subtest_output.add_line(line)
        elif run.cases and (time := _TIME.match(line)):
            run.cases[-1] = replace(run.cases[-1], duration=float(time[1]) / 1000)
        elif self._notes:
            self._notes.add_line(line)

    def _point(self, point: re.Match[str]) -> None:
        self._attach_notes()
        full = self._run.plan is not None and len(self._run.cases) >= self._run.plan
        if full and not (point[1] or point[2]):
            return
        if self._run.ended or (point[2] == "1" and (full or not self._run.certain)):
            self._next_run()
        run = self._run
        run.certain |= bool(point[2])
        number = int(point[2] or len(run.cases) + 1)
        run.numbers.add(number)
        run.cases.append(_case(point, number, run))
        run.subtests, run.subtest_output = set(), Message()
        self.named += 1
        if run.cases[-1].status is CaseStatus.FAILED:
            self._notes = Message()
        if run.plan is not None:
            self.running = len(run.cases) < run.plan

    def _plan(self, count: int) -> None:
        self._attach_notes()
        run = self._run
        if run.plan is not None or (not run.certain and len(run.cases) != count):
            self._next_run()
            run = self._run
        run.plan, run.certain = count, True
        run.ended = bool(run.cases) or count == 0
        self.running = not run.ended

    def _bail_out(self, line: str) -> None:
        self._run.gaps.append(line[:500])
        self._run.certain = True
        self.running = False

    def _attach_notes(self) -> None:
        notes, self._notes = str(self._notes or ""), None
        if not notes:
            return
        case = self._run.cases[-1]
        file, line = _FILE.search(notes), _LINE.search(notes)
        number = line[1] if line else file and file[2]
        self._run.cases[-1] = replace(
            case,
            message=shorten(f"{case.message}\n{notes}".strip()),
            file=file[1] if file else None,
            line=int(number) if number else None,
        )

    def _next_run(self) -> None:
        """Start again without a version line. Stray `ok` lines are dropped, failures are not."""
        last = self._run
        last.certain |= any(case.status is CaseStatus.FAILED for case in last.cases)
        following = _Run(subtests=last.subtests, subtest_output=last.subtest_output)
        last.subtests = set()
        self._close()
        self._run = following

    def _close(self) -> None:
        self._attach_notes()
        run, self._run, self.running = self._run, _Run(), False
        if not run.certain:
            return
        if run.plan is None:
            run.gaps.append("the TAP output has no plan (`1..N`)")
        elif len(run.cases) != run.plan:
            run.gaps.append(f"the plan is {run.plan} tests, but {len(run.cases)} are reported")
        elif run.numbers != set(range(1, run.plan + 1)):
            run.gaps.append(f"the tests are not numbered 1 to {run.plan}")
        if CaseStatus.FAILED in run.subtests and not run.ended:
            run.gaps.append("a subtest failed, and its parent has no result")
        self._readings.append(
            Reading(format="tap", cases=run.cases, complete=not run.gaps, problems=tuple(run.gaps))
        )


def _status(point: re.Match[str]) -> CaseStatus:
    directive = _DIRECTIVE.search(point[3] or "")
    word = directive[1].lower() if directive else ""
    if point[1]:
        return CaseStatus.SKIPPED if word == "todo" else CaseStatus.FAILED
    return CaseStatus.SKIPPED if word == "skip" else CaseStatus.PASSED


def _case(point: re.Match[str], number: int, run: _Run) -> Case:
    text, status, message = point[3] or "", _status(point), ""
    if time := _TIME.search(text):
        text = text[: time.start()]
    if directive := _DIRECTIVE.search(text):
        text, message = text[: directive.start()], directive[2].strip()
    if CaseStatus.FAILED in run.subtests and status is not CaseStatus.SKIPPED:
        status, message = CaseStatus.FAILED, str(run.subtest_output)
    elif run.subtests == {CaseStatus.SKIPPED} and status is CaseStatus.PASSED:
        status = CaseStatus.SKIPPED
    return Case(
        id=text.strip().replace("\\#", "#") or f"test {number}",
        status=status,
        duration=float(time[1]) / 1000 if time else None,
        message=shorten(message),
    )
