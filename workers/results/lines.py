"""Bytes of a log in, clean lines out, however the bytes are cut into chunks.

A serial console also prints kernel messages between a program's lines and inside them.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rigci.flows.text import decoder
from rigci.workers.results.report import LINE_BYTES
from rigci.workers.results.search import finder

SLICE_BYTES = LINE_BYTES
"""So many bytes of UTF-8 cannot hold a line that is over the limit."""

_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]"
    r"|\][^\a\x1b\r\n]{0,2048}(?:\a|\x1b\\)|[()][0-9A-Z]|[=>78M])?"
)
_DATE = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ]|\d\d-\d\d |[A-Z][a-z]{2} [ \d]\d )"
_TIME = rf"{_DATE}?\d\d:\d\d:\d\d(?:[.,]\d{{1,9}})?(?:Z| UTC| ?[+-]\d\d:?\d\d)?"
_STAMP = rf"\[{_TIME}\]|\({_TIME}\)|{_TIME}(?: \d\d[OE]\b)?|\[ {{0,8}}\d{{1,10}}\.\d{{3,9}}\]"
# Anchored on the newline, since a search for a literal is several times faster than one for `^`.
_PREFIX = re.compile(rf"\n(?=[\d\[(]|[A-Z][a-z][a-z] )(?:{_STAMP})(?:[ \t]|(?=\n)|\Z)")
_PREFIX_START = rf"\n(?:[\[(]?{_DATE}?\d\d:\d|\[ *\d+\.\d)"
_LEADING_JUNK = re.compile("\n\ufffd+")
_RETURNS = re.compile(r"\r[\r\0]*\n?")
_LINE_END = re.compile(rb"\r[\r\0]*\n?|\n")


class Line(NamedTuple):
    text: str
    number: int
    """From 1. A lone carriage return starts a new line with the same number."""
    offset: int
    """The byte of the input at which it starts."""


def clean(text: str) -> str:
    """Whole lines without colour codes, NULs, byte order marks, returns and leading times."""
    return _clean("\n" + text)[1:]


def _clean(text: str) -> str:
    """The text starts with a newline."""
    if "\r" in text:
        text = _RETURNS.sub("\n", text)
    if "\0" in text:
        text = text.replace("\0", "")
    text = text.replace("\ufeff", "")
    # A log that was copied from a web page has no-break spaces.
    text = text.replace("\xa0", " ")
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    if "\ufffd" in text:
        text = _LEADING_JUNK.sub("\n", text)
    if finder(_PREFIX_START)(text):
        text = _PREFIX.sub("\n", text)
    return text


class Block(NamedTuple):
    """Whole lines in UTF-8. Cleaning them together is much faster than one by one."""

    data: bytes
    number: int
    offset: int
    wide: bool

    def text(self) -> str:
        return clean(self.data.decode(errors="replace"))

    def lines(self) -> Iterator[Line]:
        number, offset, start = self.number, self.offset, 0
        texts = self.text().split("\n")
        for text, end in zip(texts, _LINE_END.finditer(self.data), strict=False):
            yield Line(text, number, offset)
            number += end[0].endswith(b"\n")
            offset += _source_size(self.data[start : end.end()], self.wide)
            start = end.end()


class BlockReader:
    """Cuts a stream at line ends. Of a line over the limit it keeps both ends."""

    def __init__(self, *, line: int = 1, offset: int = 0, numbered: bool = True) -> None:
        self._number = line
        self._numbered = numbered
        self._offset = offset
        self._decoder = decoder()
        self._undecided = b""
        self._wide = False
        self._open = bytearray()
        self._open_size = 0

    def feed(self, data: bytes) -> list[Block]:
        blocks: list[Block] = []
        data = self._as_utf8(data)
        for start in range(0, len(data), SLICE_BYTES):
            blocks += self._split_slice(data[start : start + SLICE_BYTES])
        return blocks

    def finish(self) -> list[Block]:
        blocks = list(self._split_slice(self._undecided))
        if self._open:
            self._open += b"\n"
            blocks.append(self._close_line())
        return blocks

    def _as_utf8(self, data: bytes) -> bytes:
        """UTF-8 is passed on as it came, so that offsets stay true around a bad byte."""
        if self._decoder.encoding:
            return self._decoder.decode(data).encode() if self._wide else data
        text = self._decoder.decode(data)
        self._undecided += data
        if not self._decoder.encoding:
            return b""
        data, self._undecided = self._undecided, b""
        self._wide = self._decoder.encoding.name != "utf-8"
        # The mark counts towards the offsets.
        return f"\ufeff{text}".encode() if self._wide else data

    def _split_slice(self, data: bytes) -> Iterator[Block]:
        if data[:1] not in b"\r\n\0" and self._open.rstrip(b"\0").endswith(b"\r"):
            yield self._close_line()
        # Returns at the very end may be the start of CR LF, so they end no line yet.
        settled = data.rstrip(b"\r\0")
        last = settled.rfind(b"\n") + 1
        last = settled.rfind(b"\r", last) + 1 or last
        if first := _LINE_END.search(data, 0, last):
            self._extend_line(data[: first.end()])
            yield self._close_line()
            if whole := data[first.end() : last]:
                yield self._block(whole, _source_size(whole, self._wide))
        self._extend_line(data[last:])

    def _extend_line(self, data: bytes) -> None:
        self._open += data
        self._open_size += _source_size(data, self._wide)
        if len(self._open) > LINE_BYTES:
            del self._open[LINE_BYTES // 2 : -LINE_BYTES // 2]

    def _close_line(self) -> Block:
        block = self._block(bytes(self._open), self._open_size)
        self._open, self._open_size = bytearray(), 0
        return block

    def _block(self, data: bytes, size: int) -> Block:
        block = Block(data, self._number, self._offset, self._wide)
        self._number += self._numbered and data.count(b"\n")
        self._offset += size
        return block


class LineReader:
    """Gives each line as soon as it has ended. `line` and `offset` place the first byte."""

    def __init__(self, *, line: int = 1, offset: int = 0) -> None:
        self._blocks = BlockReader(line=line, offset=offset)

    def feed(self, data: bytes) -> list[Line]:
        return [line for block in self._blocks.feed(data) for line in block.lines()]

    def finish(self) -> list[Line]:
        return [line for block in self._blocks.finish() for line in block.lines()]


def _source_size(data: bytes, wide: bool) -> int:
    return len(data.decode(errors="replace").encode("utf-16-le")) if wide else len(data)


KERNEL = "\x1f"
"""Starts a line that had the kernel's time stamp, which cleaning takes off."""

_KERNEL_STAMP = r"\[ {0,4}[0-9]{1,10}\.[0-9]{6}\]"
_LEADING_STAMP = re.compile(rf"(?<=[\r\n])(?=(?:<[0-9]>)?{_KERNEL_STAMP})")
_MESSAGE = re.compile(rf"(?:<\d>)?{_KERNEL_STAMP}(?:\[ *[TC]\d+\])? ?")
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


class TextReader:
    """Gives the clean lines that have ended, between newlines, with the kernel's marked."""

    def __init__(self) -> None:
        self._blocks = BlockReader(numbered=False)
        self._joiner = LineJoiner()

    def feed(self, data: bytes) -> str:
        return self._text(self._blocks.feed(data))

    def finish(self) -> str:
        return self._text(self._blocks.finish()) + _ended(self._joiner.finish())

    def _text(self, blocks: list[Block]) -> str:
        text = b"".join([b"\n", *[block.data for block in blocks]]).decode(errors="replace")
        if finder(_KERNEL_STAMP)(text):
            text = _LEADING_STAMP.sub(KERNEL, text)
        text = _clean(text)
        if self._joiner.has_work(text):
            return "\n" + _ended(self._joiner.mend(text.split("\n")[1:-1]))
        return text


def _ended(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


class LineJoiner:
    """Joins the halves of a result that a kernel message has split.

    A test may also quote such a message, so halves are joined only if they make a runner's line.
    """

    def __init__(self) -> None:
        self._held = ""
        self._start = ""
        """The part of the held line that comes before the message."""
        self._stamped = False

    def has_work(self, text: str) -> bool:
        return bool(self._held) or finder(_KERNEL_STAMP)(text)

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
