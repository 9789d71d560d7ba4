"""Bytes of a log in, clean lines out, however the bytes are cut into chunks."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from workers.results.limits import LINE_BYTES

SLICE_BYTES = LINE_BYTES // 2
"""Even as UTF-16, so many bytes cannot hold a line that is over the limit."""

_SNIFFED_BYTES = 16
_UTF16 = {
    "utf-16-le": re.compile(rb"\xff\xfe|(?:[^\0]\0){8}"),
    "utf-16-be": re.compile(rb"\xfe\xff|(?:\0[^\0]){8}"),
}
_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]"
    r"|\][^\a\x1b\r\n]{0,2048}(?:\a|\x1b\\)|[()][0-9A-Z]|[=>78M])?"
)
_DATE = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ]|\d\d-\d\d |[A-Z][a-z]{2} [ \d]\d )"
_TIME = rf"{_DATE}?\d\d:\d\d:\d\d(?:[.,]\d{{1,9}})?(?:Z| UTC| ?[+-]\d\d:?\d\d)?"
_STAMP = rf"\[{_TIME}\]|\({_TIME}\)|{_TIME}(?: \d\d[OE]\b)?|\[ {{0,8}}\d{{1,10}}\.\d{{3,9}}\]"
# Anchored on the newline, since a search for a literal is several times faster than one for `^`.
_PREFIX = re.compile(rf"\n(?=[\d\[(]|[A-Z][a-z][a-z] )(?:{_STAMP})(?:[ \t]|(?=\n)|\Z)")
_LEADING_JUNK = re.compile("\n\ufffd+")
_RETURNS = re.compile(r"\r+\n?")
_LINE_END = re.compile(rb"\r+\n?|\n")


class Line(NamedTuple):
    text: str
    number: int
    """From 1. A lone carriage return starts a new line with the same number."""
    offset: int
    """The byte of the input at which it starts."""


def clean(text: str) -> str:
    """Whole lines without colour codes, NULs, byte order marks, returns and leading times."""
    if "\r" in text:
        text = _RETURNS.sub("\n", text)
    text = "\n" + text.replace("\0", "").replace("\ufeff", "")
    # A log that was copied from a web page has no-break spaces.
    text = text.replace("\xa0", " ")
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    if "\ufffd" in text:
        text = _LEADING_JUNK.sub("\n", text)
    return _PREFIX.sub("\n", text)[1:]


def utf16_codec(head: bytes) -> str | None:
    return next((codec for codec, start in _UTF16.items() if start.match(head)), None)


@dataclass(frozen=True, slots=True)
class Block:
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

    def __init__(self, *, line: int = 1, offset: int = 0) -> None:
        self._number = line
        self._offset = offset
        self._head: bytes | None = b""
        self._utf16: codecs.IncrementalDecoder | None = None
        self._open = bytearray()
        self._open_size = 0

    def feed(self, data: bytes) -> list[Block]:
        if self._head is not None:
            data = self._head = self._head + data
            doubtful = len(data) < 2 or any(byte in b"\0\xfe\xff" for byte in data[:2])
            if doubtful and len(data) < _SNIFFED_BYTES:
                return []
            self._choose_encoding(data)
        return self._split(data)

    def finish(self) -> list[Block]:
        blocks = []
        if head := self._head:
            self._choose_encoding(head)
            blocks = self._split(head)
        if self._open:
            self._open += b"\n"
            blocks.append(self._close_line())
        return blocks

    def _choose_encoding(self, head: bytes) -> None:
        self._head = None
        if codec := utf16_codec(head):
            self._utf16 = codecs.getincrementaldecoder(codec)("replace")

    def _split(self, data: bytes) -> list[Block]:
        blocks: list[Block] = []
        for start in range(0, len(data), SLICE_BYTES):
            piece = data[start : start + SLICE_BYTES]
            blocks += self._split_slice(
                self._utf16.decode(piece).encode() if self._utf16 else piece
            )
        return blocks

    def _split_slice(self, data: bytes) -> Iterator[Block]:
        if self._open.endswith(b"\r") and data[:1] not in b"\r\n":
            yield self._close_line()
        # Returns at the very end may be the start of CR LF, so they end no line yet.
        settled = data.rstrip(b"\r")
        last = max(settled.rfind(b"\n"), settled.rfind(b"\r")) + 1
        if first := _LINE_END.search(data, 0, last):
            self._extend_line(data[: first.end()])
            yield self._close_line()
            if whole := data[first.end() : last]:
                yield self._block(whole, _source_size(whole, bool(self._utf16)))
        self._extend_line(data[last:])

    def _extend_line(self, data: bytes) -> None:
        self._open += data
        self._open_size += _source_size(data, bool(self._utf16))
        if len(self._open) > LINE_BYTES:
            del self._open[LINE_BYTES // 2 : -LINE_BYTES // 2]

    def _close_line(self) -> Block:
        block = self._block(bytes(self._open), self._open_size)
        self._open, self._open_size = bytearray(), 0
        return block

    def _block(self, data: bytes, size: int) -> Block:
        block = Block(data, self._number, self._offset, bool(self._utf16))
        self._number += data.count(b"\n")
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
