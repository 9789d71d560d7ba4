"""Readers of test reports and console logs, and the choice between them."""

import re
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
from rigci.workers.results.lines import (
    KERNEL,
    SLICE_BYTES,
    Block,
    BlockReader,
    LineJoiner,
    clean,
    mark_kernel_lines,
)
from rigci.workers.results.pytest import Pytest
from rigci.workers.results.report import Reading, merge
from rigci.workers.results.search import lines_with
from rigci.workers.results.tap import Tap
from rigci.workers.results.unittest import Unittest
from rigci.workers.results.ztest import Ztest

__all__ = ["FORMATS", "OutputReader", "Reading", "merge", "read_file"]

_CONTEXT_LINES = 8


class Format(Protocol):
    MARKERS: ClassVar[tuple[str, ...]]
    """Text without any of these cannot start a run, so it need not be read line by line."""
    CUES: ClassVar[tuple[str, ...]]
    """A line with none of these and no marker is plain: it neither starts nor ends anything."""
    running: bool
    """A run has started and not ended. What other formats find in it is only quoted."""
    named: int
    """How many cases it has collected."""

    def read(self, line: str) -> None: ...

    def skim(self, text: str) -> bool:
        """Take plain lines, each after a newline, just as `read` would, or else return False."""

    def finish(self) -> list[Reading]:
        """One reading for each run."""


class ConsoleReader:
    """Reads a console log, in which runs of several formats may follow or quote each other."""

    def __init__(self, formats: Sequence[Format]) -> None:
        self._formats = formats
        self._blocks = BlockReader(numbered=False)
        self._joiner = LineJoiner()
        self._owner: Format | None = None
        self._in_kernel = False
        """The owner's run began on a line of the kernel's, so such lines are not foreign to it."""
        self._marked: list[Format] = []
        self._awake: list[Format] = []
        self._words = self._markers = tuple(mark for each in formats for mark in each.MARKERS)
        self._context: list[str] = []
        self._full = False

    def feed(self, data: bytes) -> None:
        if not self._full:
            self._read(self._blocks.feed(data))
            self._full = sum(each.named for each in self._formats) > report.REPORT_CASES

    def finish(self) -> Reading | None:
        if not self._full:
            self._read(self._blocks.finish())
            self._read_text("".join(f"{line}\n" for line in self._joiner.finish()))
        readings = [reading for each in self._formats for reading in each.finish()]
        if not readings:
            return None
        reading = merge(readings)
        if self._full:
            problem = f"the log has over {report.REPORT_CASES:,} cases; the rest was not read"
            return replace(reading, complete=False, problems=(problem, *reading.problems))
        return reading

    def _read(self, blocks: list[Block]) -> None:
        text = "".join(mark_kernel_lines(block).text() for block in blocks)
        if text and self._joiner.has_work(text):
            text = "".join(f"{line}\n" for line in self._joiner.mend(text[:-1].split("\n")))
        self._read_text(text)

    def _read_text(self, text: str) -> None:
        if not text:
            return
        text = "\n" + text
        if KERNEL in text:
            self._wake(text.replace(KERNEL, ""))
            stretches = [(0, len(text) - 1)]
        else:
            stretches = lines_with(words := self._words, text)
            self._wake("".join(text[start : end + 1] for start, end in stretches))
            if words != self._words:
                stretches = lines_with(self._words, text)
        if self._awake:
            done = 0
            for start, end in stretches:
                self._skim(text[done:start])
                self._dispatch(text[start:end].split("\n")[1:])
                done = end
            self._skim(text[done:-1])
        last = text.rsplit("\n", _CONTEXT_LINES + 1)[1:-1]
        # Earlier lines are kept only if they had no marker, or they might be read twice.
        unread = [] if self._awake else self._context
        self._context = [*unread, *(line.replace(KERNEL, "") for line in last)][-_CONTEXT_LINES:]

    def _wake(self, text: str) -> None:
        """A format also reads a little before its marker, and the block after it.

        One that has found a test reads on, since TAP's need not be in a run that has started.
        """
        marked = [each for each in self._formats if any(mark in text for mark in each.MARKERS)]
        for each in marked:
            if each not in self._awake and not self._owner:
                for line in self._context:
                    each.read(line)
        wanted = [*marked, *self._marked, self._owner]
        self._awake = [each for each in self._formats if each in wanted or each.named]
        self._marked = marked
        self._words = (*self._markers, *(cue for each in self._awake for cue in each.CUES))

    def _skim(self, text: str) -> None:
        if not text:
            return
        if not self._owner and any(each.running for each in self._awake):
            self._dispatch(text.split("\n")[1:])
            return
        for each in [self._owner] if self._owner else self._awake:
            if not each.skim(text):
                for line in text.split("\n")[1:]:
                    each.read(line)

    def _dispatch(self, lines: list[str]) -> None:
        owner = self._owner
        for line in lines:
            if from_kernel := line.startswith(KERNEL):
                if owner and not self._in_kernel:
                    continue
                line = line[1:]
            if owner:
                owner.read(line)
                if not owner.running:
                    owner = None
                continue
            for each in self._awake:
                each.read(line)
                if each.running:
                    owner, self._in_kernel = each, from_kernel
                    break
        self._owner = owner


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
        # Slices of one size make the result independent of how the bytes arrive.
        self._waiting += data
        while len(self._waiting) >= SLICE_BYTES:
            self._pass_on()

    def finish(self) -> Reading | None:
        """None if there was no report; `refusal` then says why."""
        return self._pass_on().finish()

    @property
    def refusal(self) -> str:
        if isinstance(self._reader, JunitReader):
            return f"not a JUnit report: {self._reader.fault}"
        return f"found no test results in it (looked for {self._format or ', '.join(FORMATS)})"

    def _pass_on(self) -> ConsoleReader | JunitReader:
        data = bytes(self._waiting[:SLICE_BYTES])
        del self._waiting[:SLICE_BYTES]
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
