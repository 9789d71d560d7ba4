"""One level of TAP results, and which of them the comments and subtests between them belong to.

Perl and bats explain a failure after its result, and the kernel's tests before it. Nothing in the
protocol says which, so a level is settled only once all of it has been read.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from rigci.flows.wire.cases import SUBTEST, Case, CaseStatus
from rigci.workers.results.report import Message, Reading, shorten
from rigci.workers.results.twins import tell_apart

_DIRECTIVE = re.compile(r"(?<![^ ])# ?(skip|todo|xfail)\S*+ ?(.*)", re.IGNORECASE)
_CAUSE = re.compile(r"(?<![^ ])# ((?:exit=\d+$|TIMEOUT\b|ERROR\b|timeout after \d+ ?s$).*)")
"""kselftest, KTAP and bats add this to the name of a test only when it fails."""
_BATS_TIME = re.compile(r" in (\d{1,12})ms$| # in (\d{1,12}) ms$")
_TIME = re.compile(r"(?:# time=|^ *duration_ms: )(\d{1,12}(?:\.\d{1,20})?)(?:ms)?$")
_FILE = re.compile(
    r"^ *+(?:file|fileName|location): ['\"]?([^\s'\":]+)(?::(\d{1,9}))?", re.MULTILINE
)
_LINE = re.compile(r"^ *+(?:line|lineNumber): (\d{1,9})$", re.MULTILINE)
_SAID_FIRST = re.compile(r"Totals: pass:|RUN {3}|Starting \d+ tests from |rng-seed: ")
_SAID_AFTER = re.compile(r"Failed (?:\(TODO\) )?test\b|\((?:in test file|from function) ")
_BOOKKEEPING = re.compile(
    r"Subtest\b|Looks like you failed |\S+: pass:\d+ fail:\d+|Starting \d+ tests from "
    r"|(?:FAILED|PASSED): \d+ / \d+ tests passed|rng-seed: |timeout set to \d+$"
    r"|(?:tests|suites|pass|fail|failed|cancelled|skipped|todo) +\d+$"
    r"|error: '\d+ subtests? failed'$"
)
"""It changes with the other tests, so it is part of no failure."""


@dataclass(slots=True)
class Between:
    """What stands between two results."""

    comments: Message | None = None
    first_comment: str = ""
    subtests: "Level | None" = None
    announced: bool = False
    """A `# Subtest` line says that they are those of the next result."""


@dataclass(slots=True)
class Point:
    number: int | None
    name: str
    status: CaseStatus
    ok: bool
    directive: str
    reason: str
    duration: float | None
    yaml: Message | None = None
    before: Between | None = None
    subtests: "Level | None" = None
    """Those in braces after it."""

    @classmethod
    def of(cls, line: re.Match[str]) -> Self:
        text, word, reason = line[3] or "", "", ""
        milliseconds = None
        if time := _TIME.search(text):
            text, milliseconds = text[: time.start()].rstrip(), time[1]
        if directive := _DIRECTIVE.search(text):
            text, word, reason = text[: directive.start()], directive[1].lower(), directive[2]
        elif cause := _CAUSE.search(text):
            text, reason = text[: cause.start()], cause[1]
        # bats puts no dash before a name. After one, `in 5ms` is the author's own words.
        dashed = "-" in line.string[line.start() : line.start(3)]
        if not dashed and (time := _BATS_TIME.search(text.rstrip())):
            text, milliseconds = text[: time.start()], time[1] or time[2]
        status = CaseStatus.FAILED if line[1] else CaseStatus.PASSED
        if word in ("skip", "xfail") or (word == "todo" and line[1]):
            status = CaseStatus.SKIPPED
        return cls(
            number=int(line[2]) if line[2] else None,
            name=text.strip().replace("\\#", "#"),
            status=status,
            ok=not line[1],
            directive=word,
            reason=reason.strip(),
            duration=float(milliseconds) / 1000 if milliseconds else None,
        )

    @property
    def is_bare_pass(self) -> bool:
        return self.ok and self.number is None


@dataclass
class Level:
    indent: int
    plan: int | None = None
    points: list[Point] = field(default_factory=list)
    numbered: bool = False
    notes_first: bool = False
    notes_follow: bool = False
    quoting: bool = False
    """Until the next result, comments are the output of the program that it is about."""
    _pending: Between | None = None
    _bare: int = 0
    """How many of the last points are passes without a number."""
    _planned_last: bool = False

    @property
    def reported(self) -> int:
        return len(self.points) - (self._bare if self.numbered else 0)

    @property
    def has_failure(self) -> bool:
        return any(point.status is CaseStatus.FAILED for point in self.points)

    @property
    def has_orphan_failure(self) -> bool:
        orphans = self._pending and self._pending.subtests
        return bool(orphans and (orphans.has_failure or orphans.has_orphan_failure))

    @property
    def continues_comment(self) -> bool:
        return bool(self.notes_first and self._pending and self._pending.comments)

    @property
    def opens_braces(self) -> bool:
        return bool(self.points) and self.points[-1].name.endswith("{")

    def numbers(self) -> set[int]:
        return {point.number or place for place, point in enumerate(self.points, 1)}

    def add(self, point: Point) -> None:
        if point.number is not None:
            if point.number == len(self.points) - self._bare + 1:
                self._drop_bare()
            self.numbered = True
        self._bare = self._bare + 1 if point.is_bare_pass else 0
        point.before, self._pending = self._pending, None
        self.quoting = self._planned_last = False
        last = self.points[-1] if self.points else None
        if between := point.before:
            about = between.first_comment.partition(": ")[0]
            if about and about == point.name and not (last and last.name == about):
                self.notes_first = True
            if last and last.ok and point.ok and not (point.is_bare_pass or between.subtests):
                between.comments, between.first_comment = None, ""
        self.points.append(point)

    def set_plan(self, count: int) -> None:
        self.plan, self._planned_last = count, bool(self.points)
        if self._pending and not self.points:
            self._pending.comments, self._pending.first_comment = None, ""

    def add_comment(self, text: str) -> None:
        self.notes_first |= bool(_SAID_FIRST.match(text))
        self.notes_follow |= bool(_SAID_AFTER.match(text))
        if text.startswith("Subtest"):
            self._between().announced = True
        elif text and not self._planned_last and not _BOOKKEEPING.match(text):
            between = self._between()
            between.comments = between.comments or Message()
            between.comments.add_line(text)
            between.first_comment = between.first_comment or text

    def continue_comment(self, text: str) -> None:
        """KUnit puts `#` only before the first line of a failed expectation."""
        if self.notes_first and self._pending and self._pending.comments:
            self._pending.comments.add_line(text)

    def add_yaml(self, line: str) -> None:
        if not self.points:
            return
        point = self.points[-1]
        if time := _TIME.match(line):
            point.duration = float(time[1]) / 1000
        elif not point.ok and not _BOOKKEEPING.match(line):
            point.yaml = point.yaml or Message()
            point.yaml.add_line(line)

    def adopt(self, inner: "Level") -> None:
        """Take a level that has ended. One without results held only indented comments."""
        between, left = self._between(), inner._pending
        if not inner.points and not inner.plan:
            between.subtests = between.subtests or (left.subtests if left else None)
            self.notes_follow |= inner.notes_follow
            if left and left.comments:
                for line in str(left.comments).splitlines():
                    self.add_comment(line)
            return
        if self.quoting and not inner.notes_follow:
            inner.notes_first = True
        if between.subtests:
            between.subtests.points += inner.points
        else:
            between.subtests = inner
        between.announced |= self.quoting or inner.notes_first

    def close_braces(self) -> None:
        if self.opens_braces and self._pending:
            self.points[-1].subtests, self._pending.subtests = self._pending.subtests, None

    def successor(self) -> "Level":
        """The level of a run that follows unannounced, with the subtests that came first in it."""
        following = Level(self.indent)
        if self._pending and self._pending.subtests and not self._subtests_follow():
            following._pending = Between(subtests=self._pending.subtests)
            self._pending.subtests = None
        return following

    def cases(self) -> list[Case]:
        """Each test, followed by its subtests."""
        return [
            found
            for case, subtests in self._settle()
            for found in (case, *(replace(s, id=f"{case.id}{SUBTEST}{s.id}]") for s in subtests))
        ]

    def _between(self) -> Between:
        self._pending = self._pending or Between()
        return self._pending

    def _drop_bare(self) -> None:
        """Among numbered results, a bare `ok` that the numbers leave no room for is foreign."""
        while self._bare:
            self._bare -= 1
            if earlier := self.points.pop().before:
                between = self._between()
                between.subtests = between.subtests or earlier.subtests
                between.first_comment = earlier.first_comment or between.first_comment
                if earlier.comments:
                    earlier.comments.add_line(str(between.comments or ""))
                    between.comments = earlier.comments

    def _gaps(self) -> list[Between]:
        """One more than there are points."""
        nothing = Between()
        return [*(point.before or nothing for point in self.points), self._pending or nothing]

    def _subtests_follow(self) -> bool:
        gaps = self._gaps()
        if gaps[0].subtests or any(gap.announced for gap in gaps) or self.notes_first:
            return False
        if gaps[-1].subtests:
            return len(self.points) >= (self.plan or 1)
        # Otherwise a failed subtest shows which of its neighbours it belongs to.
        sides = {
            (last.ok, following.ok)
            for last, following, gap in zip(self.points, self.points[1:], gaps[1:], strict=False)
            if gap.subtests and gap.subtests.has_failure
        }
        return (False, True) in sides and (True, False) not in sides

    def _comment_sides(self, gaps: list[Between]) -> tuple[bool, bool]:
        """Whether a failure's comments are those before it, and those after it."""
        if self.notes_follow or self.notes_first:
            return not self.notes_follow, self.notes_follow
        failures = {
            (bool(gaps[place].comments), bool(gaps[place + 1].comments))
            for place, point in enumerate(self.points)
            if not point.ok and not point.yaml
        }
        if (False, True) in failures or not any(before for before, _ in failures):
            return False, True
        if (True, False) in failures:
            return True, False
        # Where nothing tells, a message that says too much cannot excuse another failure.
        return bool(gaps[0].comments) and not gaps[-1].comments, True

    def _settle(self) -> Iterator[tuple[Case, list[Case]]]:
        if self.numbered:
            self._drop_bare()
        gaps, follow = self._gaps(), self._subtests_follow()
        before, after = self._comment_sides(gaps)
        for place, point in enumerate(self.points):
            notes = [point.yaml]
            if not point.yaml:
                notes = [gaps[place].comments] if before else []
                notes += [gaps[place + 1].comments] if after else []
            inner = point.subtests or gaps[place + follow].subtests
            yield _test(point, point.number or place + 1, notes, inner)
        if follow and self._pending:
            self._pending.subtests = None

    def as_subtests(self) -> list[Case]:
        settled = list(self._settle())
        named = tell_apart(Reading(format="tap", cases=[case for case, _ in settled])).cases
        return [
            found
            for case, (_, inner) in zip(named, settled, strict=True)
            for found in (case, *(replace(each, id=f"{case.id} > {each.id}") for each in inner))
        ]

    def unfinished(self) -> tuple[str, str]:
        """How these subtests fall short of a pass, if so, and what came after the last of them."""
        missing = (self.plan or 0) - len(self.points)
        fault = f"{missing} of its subtests printed no result" if missing > 0 else ""
        if self.has_orphan_failure:
            fault = "a subtest failed, and its parent has no result"
        left = self._pending and not self._comment_sides(self._gaps())[1] and self._pending.comments
        return fault, str(left or "")


def _test(
    point: Point, number: int, notes: list[Message | None], inner: Level | None
) -> tuple[Case, list[Case]]:
    """A test's message leaves out its subtests' failures, which are compared by themselves."""
    status, message = point.status, point.reason
    subtests = inner.as_subtests() if inner else []
    fault, last_words = inner.unfinished() if inner else ("", "")
    found = {case.status for case in subtests}
    if status is CaseStatus.SKIPPED and (point.ok or point.directive != "skip"):
        subtests = [
            replace(case, status=status) if case.status is CaseStatus.FAILED else case
            for case in subtests
        ]
    elif CaseStatus.FAILED in found or (fault and status is not CaseStatus.SKIPPED):
        status = CaseStatus.FAILED
    elif found == {CaseStatus.SKIPPED} and status is CaseStatus.PASSED:
        status = CaseStatus.SKIPPED
    if status is CaseStatus.FAILED:
        blamed = "a subtest failed" if CaseStatus.FAILED in found else ""
        parts = (blamed, message, fault, last_words, *(str(note or "") for note in notes))
        message = "\n".join(filter(None, parts))
    file, line = (_FILE.search(message), _LINE.search(message)) if message else (None, None)
    line_number = line[1] if line else file and file[2]
    case = Case(
        id=point.name or f"test {number}",
        status=status,
        duration=point.duration,
        message=shorten(message),
        file=file[1] if file else None,
        line=int(line_number) if line_number else None,
    )
    return case, subtests
