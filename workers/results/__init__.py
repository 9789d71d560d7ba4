"""Readers of test reports and console logs, and the choice between them."""

import re
from collections.abc import Callable
from pathlib import Path

from rigci.flows.errors import InputError
from rigci.flows.text import decode
from rigci.workers.results.bazel import Bazel, target_of
from rigci.workers.results.console import ConsoleReader, Format
from rigci.workers.results.gtest import Gtest
from rigci.workers.results.junit import JunitReader
from rigci.workers.results.lines import SLICE_BYTES, clean
from rigci.workers.results.pytest import Pytest
from rigci.workers.results.report import Reading, merge
from rigci.workers.results.tap import Tap
from rigci.workers.results.unittest import Unittest

__all__ = ["FORMATS", "OutputReader", "Reading", "merge", "read_file"]

CONSOLE_FORMATS: dict[str, Callable[[], Format]] = {
    "bazel": Bazel,
    "gtest": Gtest,
    "pytest": Pytest,
    "unittest": Unittest,
    "tap": Tap,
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


def read_file(path: Path, format: str | None = None) -> Reading:
    """Raises InputError for a file that is no readable report. An empty one is incomplete."""
    reader = OutputReader(format, target=target_of(path))
    blank = True
    try:
        with path.open("rb") as file:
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
