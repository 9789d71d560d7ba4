"""What output may show as, on a terminal or a page, and which of its bytes each part came from."""

import html
import re
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import TypeVar

Span = tuple[int, int]
_Cells = TypeVar("_Cells", bytearray, "array[int]")

NOISE = bytes(range(33)) + b"\x7f\\'\"`*"
"""What wrapping, quoting, Markdown and UTF-16 put between the characters of a text."""
_IS_SIGNAL = bytes(byte not in NOISE for byte in range(256))

_CODE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|[ -/]*[0-~])")
_OVERWRITES = re.compile(rb"\r[^\r\n]")
_REDRAWN_LINE = re.compile(rb"(?m)^[^\n\r\x08]*+[\r\x08].*")
_ESCAPE = re.compile(
    rb"%[0-9A-Fa-f]{2}|&(?:\w{2,24};|#\d{1,8};?|#[xX][0-9A-Fa-f]{1,6};?)"
    rb"|\\(?:[\\nrt]|[0-3][0-7]{2}|x[0-9A-Fa-f]{2}|U000[0-9A-Fa-f]{5}"
    rb"|u[dD][89abAB][0-9A-Fa-f]{2}\\u[0-9A-Fa-f]{4}|u[0-9A-Fa-f]{4})"
    rb"|</?(?:span|code|em|strong|w?br|[biu])(?: [^<>\n]{0,200})?/?>"
    rb"|\xe2\x80[\x8b-\x8f]|\xe2\x81\xa0|\xef\xbb\xbf|\xc2\xad"
)
_ESCAPE_STARTS = b"%&\\<\xe2\xef\xc2"
UNFINISHED = re.compile(rb"(?:\x1b[\[0-?]{0,40}|%\w?|&#?\w{0,8}|\\\w{0,4})\Z")


@dataclass(frozen=True, slots=True)
class Rendering:
    text: bytes
    origin: Callable[[list[Span]], list[Span]] = list
    """For spans of `text`, those of the output. It is much slower than making the text."""

    def bare(self) -> "Rendering":
        def origin(spans: list[Span]) -> list[Span]:
            places = array("I", compress(range(len(self.text)), self.text.translate(_IS_SIGNAL)))
            return self.origin([(places[start], places[end - 1] + 1) for start, end in spans])

        return Rendering(self.text.translate(None, NOISE), origin)

    def replaced(
        self, pattern: re.Pattern[bytes], meaning: Callable[[re.Match[bytes]], bytes] | None = None
    ) -> "Rendering":
        def origin(spans: list[Span]) -> list[Span]:
            starts, edits, shift = [0], [(0, 0, 0)], 0
            for found in pattern.finditer(self.text):
                size = len(meaning(found)) if meaning else 0
                starts.append(found.start() - shift)
                edits.append((starts[-1] + size, *found.span()))
                shift += len(found[0]) - size

            def place(at: int) -> Span:
                past, start, end = edits[bisect_right(starts, at) - 1]
                return (start, end) if at < past else (end + at - past, end + at - past + 1)

            return self.origin([(place(start)[0], place(end - 1)[1]) for start, end in spans])

        return Rendering(pattern.sub(meaning or b"", self.text), origin)

    def unescaped(self) -> "Rendering":
        escapes = any(byte in self.text for byte in _ESCAPE_STARTS)
        return self.replaced(_ESCAPE, lambda found: _meaning(found[0])) if escapes else self

    def drawn(self) -> "Rendering":
        def origin(spans: list[Span]) -> list[Span]:
            places = _draw(self.text, array("I", range(len(self.text))))
            return self.origin([(min(places[a:b]), max(places[a:b]) + 1) for a, b in spans])

        return Rendering(bytes(_draw(self.text, bytearray(self.text))), origin)


def renderings(output: bytes) -> Iterator[Rendering]:
    """The output itself is one too, since a secret may hold what looks like an escape."""
    yield (rendering := Rendering(output))
    if b"\x1b" in output:
        yield (rendering := rendering.replaced(_CODE))
    if b"\b" in output or (b"\r" in output and _OVERWRITES.search(rendering.text)):
        yield rendering.drawn()
    for _ in range(2):  # An address in a page, or JSON in JSON, is escaped twice.
        if len((inner := rendering.unescaped()).text) == len(rendering.text):
            return
        yield (rendering := inner)


@lru_cache(maxsize=1024)
def _meaning(escape: bytes) -> bytes:
    if escape.startswith((b"%", b"\\x")):
        return bytes([int(escape[-2:], 16)])
    if escape.startswith(b"&"):
        return html.unescape(escape.decode()).encode()
    if not escape.startswith(b"\\"):
        return b""
    text = escape.decode("unicode_escape")
    if escape[1:].isdigit():
        return text.encode("latin-1")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def _draw(text: bytes, cells: _Cells) -> _Cells:
    """The cells, one for each byte, that carriage returns and backspaces leave on a screen."""
    shown, done = cells[:0], 0
    for line in _REDRAWN_LINE.finditer(text):
        row, end = cells[:0], line.end()
        for stroke in reversed(line[0].split(b"\r")):
            if len(stroke) > len(row):
                row += _type(stroke, cells[end - len(stroke) : end])[len(row) :]
            end -= len(stroke) + 1
        shown += cells[done : line.start()] + row
        done = line.end()
    return shown + cells[done:]


def _type(stroke: bytes, cells: _Cells) -> _Cells:
    row, cursor, at = cells[:0], 0, 0
    for size in map(len, stroke.split(b"\b")):
        row[cursor : cursor + size] = cells[at : at + size]
        cursor, at = max(cursor + size - 1, 0), at + size + 1
    return row
