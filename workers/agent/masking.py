"""Replacing secrets with `***`: in text, in a stream that arrives in pieces, and in logging."""

import contextlib
import logging
import re
import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from ahocorasick_rs import BytesAhoCorasick, Implementation

from rigci.workers.agent.pieces import SHORTEST_BARE, Piece, for_output
from rigci.workers.agent.renderings import NOISE, UNFINISHED, Rendering, Span, renderings

MASK = b"***"
_LOOK_BACK = 1024
"""Bytes of a stream that are read again with the next, for a piece that lies across the border."""
_MOST_HELD = 256
_SHORTEST_HELD = 4
"""Of a secret's middle. Almost any line ends in fewer."""
_LONG_TEXT = 16 << 10
_MOST_FOR_A_TABLE = 30_000
"""Bytes of needles. A full table is over twice as fast, but takes 500 bytes for each."""
_LONGEST_FOR_A_TABLE = 256
"""For a needle that repeats itself, making the table takes quadratic time."""
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_LINE_TEXT = re.compile(rb"\S(?:[^\n]*\S)?")


class Needles:
    """One pass over a text finds them all, however many they are."""

    def __init__(self, texts: Sequence[bytes]) -> None:
        self._texts = texts
        self._small = BytesAhoCorasick(texts, implementation=Implementation.ContiguousNFA)

    def find(self, text: bytes) -> list[tuple[int, int, int]]:
        """Each find's index, start and end, in the order of their ends."""
        pays = len(text) >= _LONG_TEXT and self._suits_a_table
        if pays and self._halves and not self._halves.find_matches_as_indexes(text[::2]):
            return []
        return (self._fast if pays else self._small).find_matches_as_indexes(text, overlapping=True)

    @cached_property
    def _suits_a_table(self) -> bool:
        sizes = [len(text) for text in self._texts]
        return sum(sizes) <= _MOST_FOR_A_TABLE and max(sizes, default=0) <= _LONGEST_FOR_A_TABLE

    @cached_property
    def _halves(self) -> BytesAhoCorasick | None:
        """The even bytes of a text with a needle hold the needle's even bytes or its odd ones."""
        if min(map(len, self._texts), default=0) < SHORTEST_BARE:
            return None
        halves = {text[start::2] for text in self._texts for start in (0, 1)}
        return BytesAhoCorasick(list(halves), implementation=Implementation.DFA)

    @cached_property
    def _fast(self) -> BytesAhoCorasick:
        return BytesAhoCorasick(self._texts, implementation=Implementation.DFA)


class _Finder:
    def __init__(self, pieces: Sequence[Piece], *, bare: bool) -> None:
        self._bare = bare
        self._texts = sorted({piece.text for piece in pieces})
        self._firsts = sorted({piece.text for piece in pieces if piece.first})
        telling = {piece.text for piece in pieces if piece.telling}
        self._telling = [text in telling for text in self._texts]
        self._longest = max(map(len, self._texts))
        self._needles = Needles(self._texts)

    def spans(self, rendering: Rendering) -> list[Span]:
        rendering = rendering.bare() if self._bare else rendering
        found = [(start, end) for start, end, telling in self._runs(rendering.text) if telling]
        return found and rendering.origin(found)

    def open_end(self, rendering: Rendering) -> list[Span]:
        """The end of a text that more could make into a piece, with the pieces that lead to it."""
        spaced = rendering.text.endswith(b" ")
        rendering = rendering.bare() if self._bare else rendering
        text = rendering.text
        for start in range(max(len(text) - self._longest, 0), len(text)):
            end = text[start:]
            short = len(end) < _SHORTEST_HELD
            if short and spaced and self._bare:
                break
            among = self._firsts if short else self._texts
            if (at := bisect_right(among, end)) < len(among) and among[at].startswith(end):
                leading = [first for first, past, _ in self._runs(text) if past > start]
                return rendering.origin([(min([start, *leading]), len(text))])
        return []

    def _runs(self, text: bytes) -> list[tuple[int, int, bool]]:
        """Pieces that overlap make one run."""
        runs: list[tuple[int, int, bool]] = []
        first, past, telling = 0, 0, False
        for index, start, end in self._needles.find(text):
            if start >= past:
                runs.append((first, past, telling))
                first, telling = start, False
            elif start < first:
                first = start
            past, telling = end, telling or self._telling[index]
        return [*runs, (first, past, telling)][1:]


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        bare, exact = [], []
        for piece in {piece for value in values for piece in for_output(value)}:
            if len(text := piece.text.translate(None, NOISE)) >= SHORTEST_BARE:
                bare.append(Piece(text, piece.telling, piece.first))
            elif piece.telling:
                exact.append(piece)
        self._finders = [_Finder(some, bare=some is bare) for some in (bare, exact) if some]

    def mask(self, text: str, limit: int | None = None) -> str:
        """Text fit to store: masked, valid Unicode without NUL, and at most `limit` characters."""
        data = text.encode(errors="replace").replace(b"\0", b"")
        text = Masker(self).feed(data, last=True).decode(errors="replace")
        if limit is None or len(text) <= limit:
            return text
        # A traceback has its cause at the end, and most other messages at the start.
        cut = "\n[…]\n"
        half = (limit - len(cut)) // 2
        return text[:half] + cut + text[-half:]

    def spans(self, data: bytes) -> list[Span]:
        shown = renderings(data) if self._finders else ()
        return sorted(span for one in shown for by in self._finders for span in by.spans(one))

    def open_end(self, data: bytes) -> int:
        """Where an end of the last, unfinished line begins that may be the start of a secret."""
        line = data.rfind(b"\n") + 1
        if line == len(data) or not self._finders:
            return len(data)
        offset = max(len(data) - _MOST_HELD, 0)
        tails = {data[offset:], UNFINISHED.sub(b"", data[offset:])}
        shown = [one for tail in tails for one in renderings(tail)]
        starts = (start for one in shown for by in self._finders for start, _ in by.open_end(one))
        return max(line, offset + min(starts, default=len(data) - offset))


class Masker:
    """Masks one stream. It never holds back a whole line."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._given = b""
        """The end of what has been given out, as it came in."""
        self._held = b""
        self._in_mask = False

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        position, data = len(self._given), self._given + self._held + data
        cut = len(data) if last else max(position, self._secrets.open_end(data))
        pieces = []
        for start, end in self._secrets.spans(data):
            if start >= cut:
                break
            if end > position:
                hidden = _hide(data[max(start, position) : end])
                goes_on = start < position and self._in_mask
                pieces += [data[position:start], hidden.removeprefix(MASK) if goes_on else hidden]
                position, cut, self._in_mask = end, max(cut, end), True
        self._in_mask &= position == cut
        self._given, self._held = data[max(cut - _LOOK_BACK, 0) : cut], data[cut:]
        return b"".join([*pieces, data[position:cut]])


def _hide(data: bytes) -> bytes:
    """What follows keeps its line and its colour."""
    return b"".join([_LINE_TEXT.sub(MASK, data), *_COLOUR.findall(data)[-1:]])


_changing_filters = threading.Lock()


@contextlib.contextmanager
def masked_logging(secrets: Secrets) -> Iterator[None]:
    """Meanwhile the secrets are masked in this process's own log, whichever thread writes it."""

    def mask(record: logging.LogRecord) -> bool:
        # Most jobs have only the worker's own secrets, and then share one search.
        if id(secrets) in (done := vars(record).setdefault("masked_of", [])):
            return True
        done.append(id(secrets))
        record.msg, record.args = secrets.mask(record.getMessage()), None
        if record.exc_info:
            traceback = record.exc_text or logging.Formatter().formatException(record.exc_info)
            record.exc_text = secrets.mask(traceback)
        return True

    # The lists are replaced and never changed, since another thread may be going through one.
    handlers = [*logging.root.handlers, *filter(None, [logging.lastResort])]
    with _changing_filters:
        for handler in handlers:
            handler.filters = [*handler.filters, mask]
    try:
        yield
    finally:
        with _changing_filters:
            for handler in handlers:
                handler.filters = [other for other in handler.filters if other is not mask]
