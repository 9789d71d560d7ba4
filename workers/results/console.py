"""Reads a console log, in which runs of several formats may follow or quote each other."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Protocol

from rigci.workers.results import report
from rigci.workers.results.interruptions import KERNEL, Mender, mark_kernel_lines
from rigci.workers.results.lines import Block, BlockReader
from rigci.workers.results.report import Reading, merge

_CONTEXT_LINES = 8


class Format(Protocol):
    MARKERS: ClassVar[tuple[str, ...]]
    """Text without any of these cannot start a run, so it need not be read line by line."""
    running: bool
    """A run has started and not ended. What other formats find in it is only quoted."""
    named: int
    """How many cases it has collected."""

    def read(self, line: str) -> None: ...

    def finish(self) -> list[Reading]:
        """One reading for each run."""


class ConsoleReader:
    def __init__(self, formats: Sequence[Format]) -> None:
        self._formats = formats
        self._blocks = BlockReader()
        self._mender = Mender()
        self._owner: Format | None = None
        self._in_kernel = False
        """The owner's run began on a line of the kernel's, so such lines are not foreign to it."""
        self._marked: list[Format] = []
        self._awake: list[Format] = []
        self._context: list[str] = []
        self._full = False

    def feed(self, data: bytes) -> None:
        if not self._full:
            self._read(self._blocks.feed(data))
            self._full = sum(each.named for each in self._formats) > report.REPORT_CASES

    def finish(self) -> Reading | None:
        if not self._full:
            self._read(self._blocks.finish())
            self._read_text("".join(f"{line}\n" for line in self._mender.finish()))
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
        if text and self._mender.has_work(text):
            text = "".join(f"{line}\n" for line in self._mender.mend(text[:-1].split("\n")))
        self._read_text(text)

    def _read_text(self, text: str) -> None:
        if not text:
            return
        plain = "\n" + text.replace(KERNEL, "")
        self._wake(plain)
        if self._awake:
            self._dispatch(text[:-1].split("\n"))
        self._context = plain[:-1].rsplit("\n", _CONTEXT_LINES)[1:]

    def _wake(self, text: str) -> None:
        """A format also reads a little before its marker, and the block after it."""
        marked = [each for each in self._formats if any(mark in text for mark in each.MARKERS)]
        for each in marked:
            if each not in self._awake and not self._owner:
                for line in self._context:
                    each.read(line)
        wanted = [*marked, *self._marked, self._owner]
        self._awake = [each for each in self._formats if each in wanted]
        self._marked = marked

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
