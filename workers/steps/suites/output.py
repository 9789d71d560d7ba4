"""A test program's output on its way to the log, and the judging of its exit."""

import re
from collections import deque
from collections.abc import Callable, Container

from flows.wire.status import Reason
from workers.processes import Exit
from workers.results.lines import LineReader
from workers.steps.suites.ledger import Ledger

_LAST_LINES = 40
_LAST_CHARACTERS = 2500
_SANITIZER = re.compile(r"(?:ERROR|WARNING): \w+Sanitizer: [\w -]{0,80}")
_RUNNER_FRAME = re.compile(r'  File "(?:<|.*[/\\](?:_?pytest|pluggy|xdist|execnet)[/\\])')
"""Dozens of these end a Python stack dump, and would crowd out the test's own frames."""
_MOST_FINDINGS = 100
_EDGE_BYTES = 200


class Output:
    """Splits output into clean lines, and keeps the last ones and what sanitizers found."""

    def __init__(self, follow: Callable[[str, int], None] | None = None) -> None:
        self.findings: list[str] = []
        self._follow = follow
        self._edge = b""
        self._lines = LineReader()
        self._last: deque[str] = deque(maxlen=_LAST_LINES)

    def feed(self, data: bytes) -> None:
        for line in self._lines.feed(data):
            self._take(line.text, line.offset)

    def scan(self, data: bytes) -> None:
        """Look only for findings, which is much faster than splitting a long log into lines."""
        if b"Sanitizer: " in self._edge + data:
            self.feed(self._edge + data + b"\n")
        self._edge = (self._edge + data)[-_EDGE_BYTES:].rpartition(b"\n")[2]

    def finish(self) -> None:
        for line in self._lines.finish():
            self._take(line.text, line.offset)

    def last(self) -> str:
        """Only whole lines, since half a secret would not be masked."""
        text = "\n".join(self._last).strip()
        return text[text.rfind("\n", 0, -_LAST_CHARACTERS) + 1 :]

    def forget(self) -> None:
        """What came so far belongs to an earlier test."""
        self._last.clear()

    def _take(self, text: str, offset: int) -> None:
        if not _RUNNER_FRAME.match(text):
            self._last.append(text)
        found = "Sanitizer: " in text and _SANITIZER.search(text)
        if found and len(self.findings) < _MOST_FINDINGS:
            self.findings.append(found[0])
        if self._follow:
            self._follow(text, offset)


def judge_exit(
    ledger: Ledger, name: str, ended: Exit, explained: Container[int], findings: list[str]
) -> None:
    """Note a problem unless the exit is 0, or one that the named failures explain.

    A sanitizer exits with the same 1 as a failed test, so its findings are asked for too.
    """
    if ended.ok:
        return
    ledger.exit_code = ended.code
    if findings:
        ledger.problem(Reason.STEP_FAILED, f"{name}: outside any test, {findings[0]}")
    elif ended.code not in explained:
        text = f"{name}: {ended.describe()}, which no failed test explains"
        ledger.problem(Reason.STEP_FAILED, text)
