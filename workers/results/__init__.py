"""Readers of test reports and console logs, and the choice between them."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, ClassVar, Protocol

from rigci.flows.errors import InputError
from rigci.flows.text import decode
from rigci.workers.results import report
from rigci.workers.results.bazel import Bazel, target_of
from rigci.workers.results.gtest import Gtest
from rigci.workers.results.instrumentation import Instrumentation
from rigci.workers.results.junit import JunitReader
from rigci.workers.results.lines import KERNEL, SLICE_BYTES, TextReader, clean
from rigci.workers.results.pytest import Pytest
from rigci.workers.results.report import Reading, merge
from rigci.workers.results.search import places
from rigci.workers.results.tap import Tap
from rigci.workers.results.unittest import Unittest
from rigci.workers.results.ztest import Ztest

__all__ = ["FORMATS", "OutputReader", "Reading", "merge", "read_file"]

_WINDOW = 16 * 1024
"""Between runs, a format reads or skims about so many characters at a time."""
_PIECE = 400
"""Text that a format cannot skim is halved until it is so short, and only then read."""
_FROM_KERNEL = "\n" + KERNEL


class Format(Protocol):
    """Skimming must leave a format just as reading each line would, so no result depends on it."""

    CUES: ClassVar[tuple[str, ...]]
    """During a run, each line with one of these is read."""
    running: bool
    """A run has started and not ended. What other formats find in it is only quoted."""
    named: int
    """How many cases it has collected."""

    def read(self, line: str) -> None: ...

    def must_read(self, text: str) -> bool:
        """Whether these lines, which stand between newlines, are more than it can skim.

        Between runs it is asked about all lines, and during one about those without a cue.
        """

    def skim(self, text: str) -> None: ...

    def finish(self) -> list[Reading]:
        """One reading for each run."""


class ConsoleReader:
    """Reads a console log, in which runs of several formats may follow or quote each other.

    Every format gets each line until one starts a run, and then that one alone until the run ends.
    """

    def __init__(self, formats: Sequence[Format]) -> None:
        self._formats = formats
        self._text = TextReader()
        self._owner: Format | None = None
        self._in_kernel = False
        """The owner's run began on a line of the kernel's, so such lines are not foreign to it."""
        self._full = False

    def feed(self, data: bytes) -> None:
        if not self._full:
            self._read(self._text.feed(data))
            self._full = sum([each.named for each in self._formats]) > report.REPORT_CASES

    def finish(self) -> Reading | None:
        if not self._full:
            self._read(self._text.finish())
        readings = [reading for each in self._formats for reading in each.finish()]
        if not readings:
            return None
        reading = merge(readings)
        if self._full:
            problem = f"the log has over {report.REPORT_CASES:,} cases; the rest was not read"
            return replace(reading, complete=False, problems=(problem, *reading.problems))
        return reading

    def _read(self, text: str) -> None:
        """The text starts and ends with a newline. `done` is the one before the next line."""
        done, last = 0, len(text) - 1
        stops: dict[Format, list[int]] = {}
        while done < last:
            if not (owner := self._owner):
                end = text.find("\n", min(done + _WINDOW, last))
                done += self._await_run(self._formats, text[done : end + 1])[1]
                continue
            if owner not in stops:
                stops[owner] = [*places(owner.CUES, text), last]
                if KERNEL in text:
                    stops[owner] = sorted(stops[owner] + places((_FROM_KERNEL,), text))
            done = self._follow_run(owner, text, done, stops[owner])

    def _await_run(self, formats: Sequence[Format], text: str) -> tuple[int, int]:
        """The newlines around the line that starts a run. If none does, both are the last."""
        plain = _unmarked(text)
        readers = [each for each in formats if each.must_read(plain)]
        start = end = len(text) - 1
        if readers:
            start, end = self._find_start(readers, text)
            plain = _unmarked(text[: end + 1])
        for each in formats:
            if each is self._owner:
                plain = _unmarked(text[: start + 1])
            elif plain != "\n" and each not in readers:
                each.skim(plain)
        return start, end

    def _find_start(self, readers: Sequence[Format], text: str) -> tuple[int, int]:
        if middle := _middle(text):
            start, end = self._await_run(readers, text[: middle + 1])
            if self._owner:
                return start, end
            start, end = self._await_run(readers, text[middle:])
            return middle + start, middle + end
        end = 0
        for line in text.split("\n")[1:-1]:
            start, end = end, end + len(line) + 1
            for each in readers:
                each.read(line.removeprefix(KERNEL))
                if each.running:
                    self._owner, self._in_kernel = each, line.startswith(KERNEL)
                    return start, end
        return end, end

    def _follow_run(self, owner: Format, text: str, done: int, stops: list[int]) -> int:
        """Returns how far it got. A stop is in a line that must be read, or ends the text."""
        last = stops[-1]
        while done < last:
            stop = stops[bisect_left(stops, done)]
            start = text.rfind("\n", done, stop + 1)
            if start > done:
                done += _follow_plain(owner, text[done : start + 1])
            if owner.running and done < last:
                start, done = done + 1, text.find("\n", done + 1)
                if text[start] != KERNEL:
                    owner.read(text[start:done])
                elif self._in_kernel:
                    owner.read(text[start + 1 : done])
            if not owner.running:
                self._owner = None
                break
        return done


def _follow_plain(owner: Format, text: str) -> int:
    """Returns how far it got in lines without a cue: to their end, or to that of the run."""
    if not owner.must_read(text):
        owner.skim(text)
        return len(text) - 1
    if middle := _middle(text):
        done = _follow_plain(owner, text[: middle + 1])
        return middle + _follow_plain(owner, text[middle:]) if owner.running else done
    done = 0
    for line in text.split("\n")[1:-1]:
        owner.read(line)
        done += len(line) + 1
        if not owner.running:
            break
    return done


def _middle(text: str) -> int:
    """The newline at which to halve the text, or 0."""
    return max(text.find("\n", len(text) // 2, -1), 0) if len(text) > _PIECE else 0


def _unmarked(text: str) -> str:
    return text.replace(_FROM_KERNEL, "\n") if KERNEL in text else text


CONSOLE_FORMATS: dict[str, Callable[[], Format]] = {
    "bazel": Bazel,
    "gtest": Gtest,
    "pytest": Pytest,
    "unittest": Unittest,
    "tap": Tap,
    "ztest": Ztest,
    "instrumentation": Instrumentation,
}
FORMATS = ("junit", *CONSOLE_FORMATS)

_XML_START = re.compile(r"\s*<(?:\?xml|!--|!DOCTYPE|(?:\w+:)?testsuite)")


class OutputReader:
    """Reads a report as it is printed. `target` is the Bazel target that an XML report is of."""

    def __init__(self, format: str | None = None, *, target: str = "") -> None:
        if format is not None and format not in FORMATS:
            raise InputError(f"there is no format {format!r}; use one of {', '.join(FORMATS)}")
        self._format = format
        self._target = target
        self._waiting = bytearray()
        self._reader: ConsoleReader | JunitReader | None = None

    def feed(self, data: bytes) -> None:
        # Slices of one size make even a report past a limit independent of how the bytes arrive.
        if len(data) == SLICE_BYTES and not self._waiting:
            self._pass_on(data)
            return
        self._waiting += data
        while len(self._waiting) >= SLICE_BYTES:
            self._pass_on(bytes(self._waiting[:SLICE_BYTES]))
            del self._waiting[:SLICE_BYTES]

    def finish(self) -> Reading | None:
        """None if there was no report; `refusal` then says why."""
        rest, self._waiting = bytes(self._waiting), bytearray()
        return self._pass_on(rest).finish()

    @property
    def refusal(self) -> str:
        if isinstance(self._reader, JunitReader):
            return f"not a JUnit report: {self._reader.fault}"
        return f"found no test results in it (looked for {self._format or ', '.join(FORMATS)})"

    def _pass_on(self, data: bytes) -> ConsoleReader | JunitReader:
        self._reader = self._reader or self._choose(data)
        self._reader.feed(data)
        return self._reader

    def _choose(self, head: bytes) -> ConsoleReader | JunitReader:
        text = clean(decode(head))
        if self._format == "junit" or (self._format is None and _XML_START.match(text)):
            return JunitReader(head, self._target)
        names = [self._format] if self._format else list(CONSOLE_FORMATS)
        return ConsoleReader([CONSOLE_FORMATS[name]() for name in names])


def read_file(
    path: Path, format: str | None = None, opener: Callable[[Path], BinaryIO] | None = None
) -> Reading:
    """Raises InputError for a file that is no readable report. An empty one is incomplete."""
    reader = OutputReader(format, target=target_of(path))
    blank = True
    try:
        with opener(path) if opener else path.open("rb") as file:
            while data := file.read(SLICE_BYTES):
                blank = blank and not data.strip(b" \t\r\n\0\xef\xbb\xbf\xfe\xff")
                reader.feed(data)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if blank:
        return Reading(format=format or "unknown", complete=False, problems=("the file is empty",))
    reading = reader.finish()
    if reading is None:
        raise InputError(f"{path}: {reader.refusal}")
    return reading
