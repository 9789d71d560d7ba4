"""Kernel messages, which a serial console prints between a program's lines and inside them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from rigci.workers.results.lines import Block

KERNEL = "\x1f"
"""Starts a line that had the kernel's time stamp, which cleaning takes off."""

_STAMP = r"\[ {0,4}\d{1,10}\.\d{6}\]"
_ANY_STAMP = re.compile(_STAMP.encode())
_LEADING_STAMP = re.compile(rf"(?:(?<=[\r\n])|\A)(?=(?:<\d>)?{_STAMP})".encode())
_MESSAGE = re.compile(rf"(?:<\d>)?{_STAMP}(?:\[ *[TC]\d+\])? ?")
_OTHER_RUNNERS = (
    r"1\.\.\d+|K?TAP version \d|Bail out!"
    r"|\[(?:={10}|-{10}| RUN {6}| {7}OK |  [A-Z]+ {1,2})\] "
    r"|[^\s:]+\.\w+::\S|\[gw\d+\] |(?:FAILED|ERROR) \S+\.py|=+ .* =+$|_+ .* _+$"
    r"|\w+ \([\w.]+\)|(?:FAIL|ERROR): |Ran \d+ test|={70}$"
    r"|//\S*:\S|Executed \d+ out of "
)
_TAP_WORDS = re.compile(
    r" *(?:(?:not )?ok \d|1\.\.\d|---$|#(?! ?(?:(?i:skip|todo|xfail)|exit=|TIMEOUT)))"
)
_FIRST_WORDS = re.compile(rf" *(?:{_OTHER_RUNNERS})")
"""These two start a line, and so are not the rest of one."""
_BEFORE_NAME = re.compile(
    r"(?:(?:FAIL|ERROR): \w*|(?:\[gw\d+\] .*)?(?:PASSED|FAILED) \S*|(?:not )?ok \d+ (?:- )?\S*)"
)
"""What follows is a test's name, though it may look like the start of a line."""
_RESULT = re.compile(
    rf" *(?:# +)*(?:(?:not )?ok\b|{_OTHER_RUNNERS})"
    r"|OK\b|FAILED\b|PASSED\b|\d+ (?:passed|failed|skipped)|(?:\S+ )?[.FEsxXR]+ +\[ *\d+%\]$"
)
_NUMBERS = re.compile(r" *(?:(?:not )?ok \d|1\.\.\d)")
_VERDICT = re.compile(r"\] (?:PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\b")
_LONGEST_START = 2000


def is_kernel_message(text: str) -> bool:
    return bool(_MESSAGE.match(text))


def mark_kernel_lines(block: Block) -> Block:
    if not _ANY_STAMP.search(block.data):
        return block
    return replace(block, data=_LEADING_STAMP.sub(KERNEL.encode(), block.data))


class Mender:
    """Joins the halves of a result that a kernel message has split.

    A test may also quote such a message, so halves are joined only if they make a runner's line.
    """

    def __init__(self) -> None:
        self._held = ""
        self._start = ""
        """The part of the held line that comes before the message."""
        self._stamped = False

    def has_work(self, text: str) -> bool:
        return bool(self._held or _ANY_STAMP.search(text.encode()))

    def mend(self, lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            stamp = _MESSAGE.match(line, line.startswith(KERNEL))
            text = line[stamp.end() :] if stamp else line
            if self._held and stamp and not self._stamped:
                yield KERNEL + text
                continue
            stamped = bool(stamp)
            if self._held and self._continues(text):
                text, stamped, self._held = self._start + text, self._stamped, ""
            yield from self.finish()
            line = KERNEL + text if stamped else text
            inside = _MESSAGE.search(text, 0, _LONGEST_START) if "]" in text else None
            start = text[: inside.start()] if inside else ""
            if (
                inside
                and start.strip() != "#"
                and start
                and not _VERDICT.search(text, inside.end())
            ):
                self._held, self._start, self._stamped = line, start, stamped
            else:
                yield line

    def finish(self) -> Iterator[str]:
        held, self._held = self._held, ""
        if held:
            yield held

    def _continues(self, rest: str) -> bool:
        start, rest = self._start, rest[:_LONGEST_START]
        if start.isspace():
            return bool(_NUMBERS.match(rest))
        if start.lstrip("# ") in ("not", "not "):
            return rest.lstrip().startswith("ok")
        if _BEFORE_NAME.fullmatch(start) and not _TAP_WORDS.match(rest):
            return True
        both_whole = _RESULT.match(start) and (_TAP_WORDS.match(rest) or _FIRST_WORDS.match(rest))
        return not both_whole and bool(_RESULT.match(start + rest))
