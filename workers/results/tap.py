"""The Test Anything Protocol, versions 12 to 14, and the kernel's KTAP and kselftest."""

import re
from typing import ClassVar

from rigci.flows.wire.cases import CaseStatus
from rigci.workers.results.lines import is_kernel_message
from rigci.workers.results.report import Origin, Reading
from rigci.workers.results.search import SPACE, finder, starts_line
from rigci.workers.results.tap_levels import Level, Point

_POINT = re.compile(r"(not )?ok(?: +(\d{1,9})\b)?(?:$| +(?:-(?: +|$))?(.*))")
_BURIED_POINT = re.compile(r"(?:not )?ok (\d{1,9}) ")
_BURIED_START = re.compile(r"K?TAP version \d+$")
_CUT_NOT = re.compile(r"not (?:[\[<(\dA-Z]|.*?: )")
"""`not `, and then what looks like the start of another program's line."""
_PLAN = re.compile(r"1\.\.(\d{1,9})\s*+(?:#.*)?$")
_VERSION = re.compile(r"K?TAP version \d+")
_PROGRAM = "selftests: "
"""kselftest's runner names a program thus, and puts `# ` before each line that it prints."""
_FILE = re.compile(r"(\S{1,500}) \.{2,}|(?:\+ )?\./(\S{1,500})")
"""How `prove`, or a script, names the file that it is about to run."""
_DIRECTIVE = (
    r"(?:(?:if|elif|else|error|warning)\b|\d+ (?:\d+\.\d|\[|DONE|CACHED|sha256:)"
    r"|[ \t]*+(?:(?:define|undef|ifn?def|pragma)[ \t]+\w|include\w* ?[<\"]|endif\b|error \""
    r"|(?:el)?if (?:defined|[!(_])|else[^\S\n]*+(?:/|(?!.))))"
)
"""Outside a run, these words after `#` are the C preprocessor's or Docker's, and no comment."""
_NO_COMMENT = re.compile(_DIRECTIVE)
_COMMENT = re.compile(rf"\n[^\S\n]*+#(?!{_DIRECTIVE})")
_FIRST_WORDS = rf"ok[\s\x1c-\x1f]|not ok|1\.\.\d|---{SPACE}*\n"
_START_SIGNS = rf"TAP version |Bail out!|\n(?:\+ )?\./[^ \n]+{SPACE}*\n"
_INDENT = rf"\n{SPACE}"
_FILE_END = rf" \.\.+{SPACE}*\n"
_FILE_SIGN = rf"\n[^ \n]+{_FILE_END}"
_BURIED_SIGNS = r"\nnot (?:[\[<(\dA-Z]|.*: )|ok \d"
_DEEPEST = 32


class Tap:
    CUES: ClassVar[tuple[str, ...]] = ("ok", "1..", "---", "\nnot ", "TAP version", "Bail out!")

    def __init__(self) -> None:
        self.running = False
        self.named = 0
        self._readings: list[Reading] = []
        self._next_file = ""
        self._begin()

    def _begin(self) -> None:
        self._file = ""
        self._levels = [Level(0)]
        self._certain = False
        """Other programs print `ok` too, so it takes a version, a plan or a numbered test."""
        self._ended = False
        self._problems: list[str] = []
        self._yaml_indent: int | None = None
        self._cut_not = False
        self._cut_quote = False
        """A kernel message came after kselftest's `# `, so the next line may be the rest."""
        self._buried: Point | None = None
        """The next result, it seems, at the end of another program's unfinished line."""

    def read(self, line: str) -> None:
        line = line.rstrip()
        if not (text := line.lstrip()):
            return
        cut, self._cut_quote = self._cut_quote, False
        if cut and not text.startswith("#") and _PROGRAM not in text:
            self._read(2, text, quoted=1)
            return
        self._read(len(line) - len(text), text, quoted=0)
        self._cut_quote = self._levels[0].quoting and is_kernel_message(text[1:].lstrip())

    def must_read(self, text: str) -> bool:
        if self._cut_quote or self._levels[0].quoting:
            return True
        in_yaml = self._yaml_indent is not None
        for level in self._levels:
            if (level.continues_comment or (in_yaml and level.points)) and finder(_INDENT)(text):
                return True
        if (in_yaml or self._has_subtests()) and starts_line(r"[#}]|\.\.\.", text):
            return True
        if self.running:
            return "#" in text and starts_line("#", text)
        return (
            starts_line(_FIRST_WORDS, text)
            or finder(_START_SIGNS)(text)
            or (finder(_FILE_END)(text) and finder(_FILE_SIGN)(text))
            or (self._certain and finder(_BURIED_SIGNS)(text))
            or (starts_line("#", text) and bool(_COMMENT.search(text)))
        )

    def skim(self, text: str) -> None:
        """TAP keeps nothing of other output."""

    def finish(self) -> list[Reading]:
        self._close()
        return self._readings

    def _read(self, indent: int, text: str, *, quoted: int) -> None:
        """`quoted` counts the `# ` that were taken off the line and stand as its indent."""
        if self._yaml_indent is not None and indent >= self._yaml_indent:
            if text == "..." and indent == self._yaml_indent:
                self._yaml_indent = None
            else:
                levels = (level for level in reversed(self._levels) if level.points)
                if level := next(levels, None):
                    level.add_yaml(" " * (indent - self._yaml_indent) + text)
        elif text.startswith("#"):
            self._comment(indent, text[1:], quoted)
        elif (point := _POINT.match(text)) and (point[2] or not quoted):
            self._point(indent, Point.of(point))
        elif plan := _PLAN.match(text):
            self._plan(indent, int(plan[1]))
        elif _VERSION.match(text) or (not self.running and _BURIED_START.search(text[-30:])):
            self._version(indent, text)
        elif quoted:
            self._level_at(indent).add_comment(text)
        elif text == "---" and indent:
            self._yaml_indent = indent
        elif text.startswith("Bail out!"):
            self._problems.append(text[:500])
            self._certain, self.running = True, False
        else:
            self._other(indent, text)

    def _comment(self, indent: int, rest: str, quoted: int) -> None:
        text, self._yaml_indent = rest.strip(), None
        if not (self.running or quoted or self._levels[0].quoting) and _NO_COMMENT.match(rest):
            return
        level = self._level_at(indent)
        if text.startswith(_PROGRAM) and not level.quoting:
            level.quoting = level.notes_first = True
            return
        if not level.notes_follow and (_VERSION.fullmatch(text) or _PLAN.match(text)):
            level.quoting = True
        if not level.quoting or quoted >= _DEEPEST:
            level.add_comment(text)
        elif text:
            self._read(indent + max(len(rest) - len(rest.lstrip()), 1) + 1, text, quoted=quoted + 1)

    def _other(self, indent: int, text: str) -> None:
        if text == "}":
            self._yaml_indent = None
            if self._has_subtests():
                self._leave(indent).close_braces()
        elif indent:
            self._level_around(indent).continue_comment(text)
        elif not self.running and (file := _FILE.fullmatch(text)):
            self._next_file = file[1] or file[2]
        elif self._certain and _CUT_NOT.match(text):
            self._cut_not = True
        elif self._certain and (found := _BURIED_POINT.search(text)):
            point = _POINT.match(text, found.start())
            is_next = int(found[1]) == len(self._levels[0].points) + 1
            if point and is_next and "not" not in text[: found.start()]:
                self._buried = Point.of(point)

    def _has_subtests(self) -> bool:
        """Whether a `}` has anything to end."""
        top, *inner = self._levels
        return top.opens_braces or any(level.points or level.plan for level in inner)

    def _level_around(self, indent: int) -> Level:
        return next(level for level in reversed(self._levels) if level.indent <= indent)

    def _level_at(self, indent: int) -> Level:
        if indent > self._levels[-1].indent and len(self._levels) < _DEEPEST:
            self._levels.append(Level(indent))
        return self._level_around(indent)

    def _leave(self, indent: int) -> Level:
        """End the subtests that are indented further."""
        self._yaml_indent = None
        while self._levels[-1].indent > indent:
            inner = self._levels.pop()
            self._level_at(max(indent, self._levels[-1].indent)).adopt(inner)
        return self._level_at(indent)

    def _version(self, indent: int, text: str) -> None:
        if not indent:
            self._close()
            self._certain = self.running = True
        self._level_at(indent).notes_first |= "KTAP" in text

    def _point(self, indent: int, point: Point) -> None:
        if indent:
            self._leave(indent).add(point)
            self.named += 1
            return
        top = self._levels[0]
        self._unearth(point.number - 1 if point.number else None)
        full = top.plan is not None and top.reported >= top.plan
        in_subtests = top.quoting or (top.numbered and len(self._levels) > 1)
        if point.is_bare_pass and (full or in_subtests):
            return
        if self._cut_not and point.status is CaseStatus.PASSED:
            number = point.number or len(top.points) + 1
            self._problems.append(f"other output hides whether test {number} is `ok` or `not ok`")
            point.status = CaseStatus.FAILED
        self._cut_not = False
        self._leave(0)
        # A plan that only bare `ok` lines have filled is still waiting for its first test.
        if self._ended or (
            point.number == 1
            and (not self._certain or (full and (top.numbered or top.has_failure)))
        ):
            top = self._next_run()
        self._certain |= point.number is not None
        if not top.points:
            self._file, self._next_file = self._next_file, ""
        top.add(point)
        self.named += 1
        if top.plan is not None:
            self.running = top.reported < top.plan

    def _unearth(self, reported: int | None) -> None:
        """Take a buried result only if the count that follows shows it to be missing."""
        if reported is None:
            return
        buried, self._buried = self._buried, None
        if buried and buried.number == reported:
            self._levels[0].add(buried)

    def _plan(self, indent: int, count: int) -> None:
        level = self._leave(indent)
        if indent:
            level.set_plan((level.plan or 0) + count)
            return
        self._unearth(count if level.plan is None else None)
        if level.plan is not None or (not self._certain and len(level.points) != count):
            level = self._next_run()
        level.set_plan(count)
        self._certain = True
        self._ended = bool(level.points) or count == 0
        self.running = not self._ended

    def _next_run(self) -> Level:
        """Start again without a version line. Stray `ok` lines are dropped, failures are not."""
        last = self._levels[0]
        self._certain |= last.has_failure
        following = last.successor()
        self._close()
        self._levels = [following]
        return following

    def _close(self) -> None:
        top, problems = self._leave(0), self._problems
        if self._buried and self._buried.status is CaseStatus.FAILED:
            self._unearth(len(top.points) + 1)
        certain, ended, origin = self._certain, self._ended, Origin(file=self._file)
        self._begin()
        self.running = False
        if not certain:
            return
        cases = top.cases()
        if top.plan is None:
            problems.append("the TAP output has no plan (`1..N`)")
        elif len(top.points) != top.plan:
            problems.append(f"the plan is {top.plan} tests, but {len(top.points)} are reported")
        elif top.numbers() != set(range(1, top.plan + 1)):
            problems.append(f"the tests are not numbered 1 to {top.plan}")
        if top.has_orphan_failure and not ended:
            problems.append("a subtest failed, and its parent has no result")
        self._readings.append(
            Reading(
                format="tap",
                cases=cases,
                origins=[origin] * len(cases),
                complete=not problems,
                problems=tuple(problems),
            )
        )
