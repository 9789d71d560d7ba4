"""Reading a failure's message for its causes.

What is known to be no part of a cause is taken out: quoted source, line numbers, callers and a
runner's own lines. All else counts, so an unknown format errs towards a difference.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise, takewhile
from textwrap import dedent
from typing import NamedTuple

from rigci.flows.excerpts import COMPLAINT, GAP, GTEST_PLACE, LIBRARY, PYTEST_ERROR

Words = tuple[str, ...]


class FailureCause(NamedTuple):
    kind: Words
    """Where it came from, the exception, the signal or exit status: never taken for noise."""
    values: Words
    """Its lines."""
    summary: Words
    """Those that name the failure, without those that only spell out its values."""


SEARCHED = 500
"""Patterns that may backtrack see only so many characters of a line."""
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_SLOT = re.compile(r"(?<![\w.:/\\~+@%=-])[\w.:/\\~+@%=-]*[-.]\d+(?=[/\\]+(?:work|scratch)\b)")
"""A job's own folder on its worker, as in `/srv/rigci/repos/ops/branch/slot-2/work`."""
LINE_NUMBER = re.compile(
    r"(\.(?!(?:com|org|net|io|local)\b)[A-Za-z][\w+]{0,7}|file(?=:\d))"
    r"(?:(?::\d+){1,2}|\(\d+(?:, ?\d+)?\)(?=:)|\"?,? line \d+)|\+0x[\da-f]+(?=\))"
)
_SHELLS_NOTE = re.compile(r"(?m)^\S{1,500}: line \d+: +\d+ ([A-Z][a-z]+(?: [a-z/]+)*).*")
"""How bash reports a crash: with its own line, the process id and the command's source."""
_TOMBSTONE = re.compile(r"^Tombstone: (signal \d+).*((?:\n  \S.*)*)", re.MULTILINE)
_OWN_FRAME = re.compile(r"#\d+ pc \w+ +([^\s/<\[]\S*+)(?<!dex)(?<!\.oat)(?: \((.*)\+\d+\))?")
"""Workers take the folder off the files of jobs and apps. What Java compiles varies by the run."""


def crash_site(message: str) -> Words | None:
    """The signal of a tombstone, and the innermost function that is not the system's."""
    if not (tombstone := _TOMBSTONE.search(message)):
        return None
    frame = _OWN_FRAME.search(tombstone[2])
    return tombstone[1], *(frame.groups("") if frame else ())


def plain(text: str) -> str:
    text = _SHELLS_NOTE.sub(r"\1", _COLOUR.sub("", text.replace("\r\n", "\n")))
    text = _TOMBSTONE.sub("", text)
    return _SLOT.sub("", text) if "work" in text or "scratch" in text else text


_PYTEST_SECTIONS = re.compile(
    r"^-+ (?:Captured|generated|coverage:|benchmark)\b.*-$"
    r"(?:\n(?![_=]{3}|ERROR at \w+ of |(?=[\w.]*?test)\S++ [(\[]).*)*"
    r"|^=+ (?:test session starts|short test summary).*(?:\n(?!===).+)*"
    r"|^=+ (?:warnings summary|tests coverage).*(?:\n(?!===).*)*",
    re.MULTILINE,
)
"""Those that tell of no failure."""
_PYTEST_PLACE = re.compile(r"^(<frozen [\w.]+>|\S+):\d+:(?: in (\S+)| \w*)?$", re.MULTILINE)
_DOCSTRING = re.compile(r"(?:[(\[].*\n)?([^(\[\s]\S* .*\n)(?=Traceback \()")
_SANITIZER = re.compile(r"(?:ERROR|WARNING): \w+Sanitizer: ")
_GTEST_MARK = re.compile(r"\[(={10}|-{10}| RUN {6}| {7}OK |  [FPS][A-Z]+ +| DISABLED )\] ?(\S*)")
_GTEST_SOURCE = re.compile(
    r"Expected equality of these values:\n.*|(?:Value of|Death test): .*"
    r"|Expected: .*(?=, actual)|The difference between .*(?= is )"
)
C_ASSERTION = re.compile(r"Assertion |Check failed: |\b(?:CHECK|REQUIRE)\w*\(")
_C_STRINGS = re.compile(r'((?<![\\\'])"(?:\\.|[^"\\])*+"(?: ?"(?:\\.|[^"\\])*+")*+)')
PYTHON_FRAME = re.compile(r' *File "(?P<file>[^"]*)", line \d+(?:, in ?(?P<function>.*))?$')
_INNER_FIRST_FRAMES = (
    re.compile(r' *File "(?P<file>[^"]*)", line \d+ in (?P<function>.*)'),
    re.compile(r"\s+at (?P<function>[^()]*)\((?P<file>[^()]*(?::\d+|Method|Source))\)(?: {)?$"),
    re.compile(r"\s+at (?P<function>)(?P<file>\S+:\d+)(?: {)?$"),
    re.compile(r" *#\d+ (?:0x\w+ )?(?:in )?(?P<function>.*) (?P<file>\S+:\d+|\(\S+\+0x\w+\))"),
)
_FOREIGN = re.compile(
    r"\b(?:org\.(?:junit|opentest4j|assertj|hamcrest)|java|jdk|sun)[./]\w|node:|^/usr/|sanitizer"
)
_ANONYMOUS = re.compile(r"$|<(?!module)")
_CHAINED = ("The above exception was", "During handling of the above")
_LABEL = re.compile(r"(?:(?=[\w.]*?test)\S++ )?[(\[].*[)\]]$|ERROR at \w+ of |___")
_RUNNERS_OWN = re.compile(
    r"\s*$|[-=_ ]{20,}$|\s*\? [-+^\s]*$|\s*Traceback\b|Last output:$|[-+ ]*Exception Group Trace"
    r"|\s*\[Previous line repeated|\s*\.\.\. \d+ more$|\s*duration_ms:|\[gw\d+\] "
    r"|\s*\d+ FAILED TESTS?$|\s*YOU HAVE \d|Ran \d+ tests? in |FAILED \(\w+=\d|=+ .* =+$"
    r"|\S+\.py(?:::.*| [.FEsxX]*(?: +\[ *\d+%\])?)?$|[.FEsxX]+(?: +\[ *\d+%\])?$|.* \.\.\. ok$"
    r"|Extension modules: |Current thread 0x|exec \$\{PAGER|Executing tests from "
    r"|(?i:\W*(?:(?:a sub)?test )?(?:fail(?:ed|ure)?|error|not ok(?: \d+)?)(?: in [\d.]+s)?\W*$)"
    r"|This test started and has no result|The output ends while this test"
    r"|exited with an error status$|contains \d+ failed subtests?$"
)
"""The rules, progress and totals of runners, and words that say no more than "it failed"."""
_ENDING = re.compile(
    r"\bSIG[A-Z]{2,6}\b|\bsignal:? \d+|Sanitizer: [A-Za-z][\w-]+|^timed out\b"
    r"|\bexit(?:ed)?(?: with)?(?: error)?(?: code| status):? -?\d+"
)
_EXCEPTION = re.compile(r"[A-Za-z_][\w.<>]*(?=:|$)")


@lru_cache(maxsize=128)
def causes_in(message: str) -> tuple[FailureCause, ...]:
    text = _PYTEST_SECTIONS.sub("", plain(message))
    # unittest puts the first line of a test's docstring above each of its tracebacks.
    if (docstring := _DOCSTRING.match(text)) and not _ENDING.search(docstring[1]):
        text = text.replace(f"{docstring[1]}Traceback (", "Traceback (")
    text = re.sub(rf"{_GTEST_MARK.pattern}|Fatal Python error: ", r"\n\g<0>", text)
    lines: Iterable[str] = [line.rstrip() for line in text.split("\n")]
    if "\nE   " in text and ("\n>   " in f"\n{text}" or _PYTEST_PLACE.search(text)):
        lines = _from_pytest(list(lines))
    if re.search(r"^(?:\d{3,}|\?{3}) +>>> ", text, re.MULTILINE):
        lines = (line for line in lines if not re.match(r"(?:\d{3,}|\?{3})(?: |$)", line))
    if "Sanitizer: " in text:
        lines = _from_sanitizer(lines)
    if "Exception Group Traceback" in text:
        lines = (re.sub(r"^ +\|(?: |$)", "", line) for line in lines)
    reader = _Reader()
    for line in lines:
        reader.read(line)
    return reader.finish()


def _from_pytest(lines: Sequence[str]) -> Iterator[str]:
    """pytest's long and short tracebacks as Python would print them, without their source."""
    echoes = {line[1:].strip() for line in lines if PYTEST_ERROR.match(line)}
    echoes |= {f"AssertionError: {text}" for text in echoes}
    error: list[str] = []
    quoted: list[str] = []
    """A frame's arguments, source and local variables."""
    long = False
    for above, line in pairwise(["", *lines]):
        if PYTEST_ERROR.match(line):
            error.append(f" {line[1:]}")
        elif line == GAP:
            error += [" " * SEARCHED + GAP] if PYTEST_ERROR.match(above) else []
        elif re.match(r"[\s>@]|(?:async )?def |[\w.]+ += |$", line) or (
            long and error and not _PYTEST_PLACE.match(line)
        ):
            quoted.append(line)
            long |= line.startswith(">")
        else:
            yield from _frame_and_error(_PYTEST_PLACE.match(line), quoted, error)
            echo = re.sub(r'^(?:error in \w+: |failed on \w+ with ")|^_ _ .*', "", line)
            if not _PYTEST_PLACE.match(line) and echoes.isdisjoint((echo, echo.removesuffix('"'))):
                yield echo and line
            error, quoted, long = [], [], False
    yield from _frame_and_error(None, quoted, error)


def _frame_and_error(place: re.Match[str] | None, quoted: list[str], error: list[str]) -> list[str]:
    # pytest leaves out the `AssertionError` unless a value has quotes in it.
    raised = re.sub(r"^(?=assert )", "AssertionError: ", dedent("\n".join(error))).splitlines()
    if not place:
        return raised
    # A short frame names its place above its source and error, and a long one below them.
    if place[2]:
        return [*raised, f'  File "{place[1]}", line 0, in {place[2]}']
    defined = re.search(r"^>? *(?:async )?def (\w+)", "\n".join(quoted), re.MULTILINE)
    if raised == ["AssertionError"]:
        # Outside test files, only the function's arguments show what an `assert` compared.
        raised += takewhile(re.compile(r"\w+ += |$").match, quoted)
    return [f'  File "{place[1]}", line 0, in {defined[1] if defined else ""}', *raised]


def _from_sanitizer(lines: Iterable[str]) -> Iterator[str]:
    """Of each report, the summary and the first stack. The rest depends on the heap's layout."""
    held: list[str] = []
    shadow = False
    for line in lines:
        shadow = line.startswith("Shadow bytes") or (shadow and line.startswith((" ", "=", "Sha")))
        if re.match(r"SUMMARY: \w+Sanitizer: ", line):
            start = next((n for n, text in enumerate(held) if _SANITIZER.search(text)), None)
            if start is None:  # Only the end of a crashed test's output is kept.
                yield from held[:1]
            else:
                runs = groupby(held[start:], lambda text: text.lstrip().startswith("#"))
                yield from held[:start]
                yield from next((list(run) for frames, run in runs if frames), [])
            yield line
            held = []
        elif not shadow and not re.fullmatch(r"==\d+==ABORTING", line):
            held.append(line)
    yield from held


class _Reader:
    """Splits a message into its failures, and keeps of each what belongs to the cause."""

    def __init__(self) -> None:
        self._causes: list[FailureCause] = []
        self._kind: list[str] = []
        self._lines: list[str] = []
        self._frames: list[tuple[str, str]] = []
        """Those of the stack that is being read, the innermost first."""
        self._inner_first = True
        self._raised: list[str] = []
        self._chained = False
        self._gtest_file = self._gtest = ""
        self._source_from: int | None = None
        """Lines that are indented further than this are quoted source."""

    def read(self, line: str) -> None:
        start, indent = line[:SEARCHED], len(line) - len(line.lstrip())
        if frame := PYTHON_FRAME.match(line):
            if self._raised and not self._frames and not self._chained:
                label = [self._lines.pop()] if _LABEL.match(self._lines[-1]) else []
                self._close()
                self._lines = label
            self._enter(frame, inner_first=False)
            self._source_from, self._chained = indent, False
        elif not line or (self._source_from is not None and indent > self._source_from):
            return
        elif frame := next(filter(None, (one.match(start) for one in _INNER_FIRST_FRAMES)), None):
            self._enter(frame, inner_first=True)
        elif line.strip() == GAP and (self._frames or not self._lines):
            return
        else:
            # doctest quotes the example that failed.
            self._source_from = indent if line == "Failed example:" else None
            if not self._googletest(line):
                self._text(line)

    def finish(self) -> tuple[FailureCause, ...]:
        self._close()
        self._next_gtest("", ended=False)
        return tuple(self._causes)

    def _enter(self, frame: re.Match[str], *, inner_first: bool) -> None:
        self._frames.append((frame["file"], (frame["function"] or "").strip()))
        self._inner_first = inner_first

    def _text(self, line: str) -> None:
        if line.startswith(_CHAINED):
            self._chained = True
        elif self._frames and not self._inner_first:
            self._raised.append(line.strip())
            self._kind += _EXCEPTION.findall(line.strip()[:SEARCHED].partition(" ")[0])[:1]
            self._lines.append(line)
        elif not _RUNNERS_OWN.match(line[:SEARCHED]):
            self._lines.append(line)
        self._end_stack()

    def _googletest(self, line: str) -> bool:
        mark = _GTEST_MARK.match(line)
        if not mark and not GTEST_PLACE.search(line[:SEARCHED]):
            return False
        if not self._gtest_file:
            # What is printed before an assertion fails, or by tests that pass, is only a log.
            self._lines = [*filter(_is_alarming, self._lines)]
        self._close()
        if not mark:
            place, _, said = line.partition(": error: ")
            self._gtest_file, self._lines = _file_name(place), [said] if said else []
        elif mark[1].strip() == "RUN":
            self._next_gtest(mark[2], ended=False)
        else:
            if mark[1].strip() == "FAILED" and self._gtest:
                self._causes.append(FailureCause((self._gtest, "failed"), (), ()))
            self._next_gtest("", ended=True)
        return True

    def _next_gtest(self, name: str, *, ended: bool) -> None:
        if self._gtest and not ended:
            self._causes.append(FailureCause((self._gtest, "did not finish"), (), ()))
        self._gtest = name

    def _end_stack(self) -> None:
        """A failure comes from its innermost frame, and from the innermost of the project's own."""
        frames = self._frames if self._inner_first else self._frames[::-1]
        for stack in filter(None, (frames, [*filter(_is_own, frames)])):
            named = (function for _, function in stack if not _ANONYMOUS.match(function))
            self._kind.append(f"{_file_name(stack[0][0])} {next(named, '')}")
        self._frames = []

    def _close(self) -> None:
        self._end_stack()
        lines = [LINE_NUMBER.sub(r"\1", line) for line in self._lines]
        if self._gtest_file:
            source = _GTEST_SOURCE.match("\n".join(lines[:2]))
            self._kind += [self._gtest_file, unformatted(source[0]) if source else ""]
        endings = sorted({ending for line in lines for ending in _ENDING.findall(line)})
        if self._gtest_file or any(map(C_ASSERTION.search, lines)):
            lines = [*map(unformatted, lines)]
        # googletest repeats a literal as its own value once a formatter has split it.
        lines = [line for above, line in pairwise(["", *lines]) if line != f"Which is:{above}"]
        if self._kind or lines:
            kind = (self._gtest, *self._kind, *endings)
            self._causes.append(FailureCause(kind, tuple(lines), tuple(self._raised or lines)))
        self._kind, self._lines, self._raised, self._gtest_file = [], [], [], ""


def _is_alarming(line: str) -> bool:
    return bool(COMPLAINT.search(line[:SEARCHED]) or _ENDING.search(line))


def _is_own(frame: tuple[str, str]) -> bool:
    return not LIBRARY.search(f'"{frame[0]}') and not _FOREIGN.search(" ".join(frame))


def _file_name(place: str) -> str:
    return re.split(r"[:+(\[]", re.split(r"[/\\]", place)[-1].lstrip("("))[0]


def unformatted(code: str) -> str:
    """C++ as a macro quotes it, without the spaces and the split strings of a formatter."""
    parts = _C_STRINGS.split(code)
    parts[::2] = [re.sub(r"(?<!\w) | (?!\w)", "", " ".join(part.split())) for part in parts[::2]]
    parts[1::2] = [re.sub(r'(?<=.)(?<!\\)" ?"(?=.)', "", part) for part in parts[1::2]]
    return "".join(parts)
