"""Showing and searching a log of any size, a bounded piece at a time."""

import colorsys
import io
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from markupsafe import Markup, escape

from rigci.flows.wire.outcome import StepResult
from rigci.flows.wire.report import AttemptReport
from rigci.flows.wire.status import Status
from rigci.orchestrator.files.logs import Log
from rigci.orchestrator.reports.wording import printable

_CODE = re.compile(r"\x1b\[([0-9;:]{0,60})m")

_NAMES = ("grey", "red", "green", "yellow", "blue", "magenta", "cyan", "")

_BY_HUE = ("red", "yellow", "green", "cyan", "blue", "magenta")

_EFFECTS = {1: "bold", 2: "faint", 3: "italic", 4: "underline"}

_ENDS = {22: ("bold", "faint"), 23: ("italic",), 24: ("underline",), 39: ("ink",), 49: ("paper",)}


class Pen:
    """It keeps its colour from line to line, as a terminal does."""

    def __init__(self) -> None:
        self._classes: dict[str, str] = {}

    def write(self, line: str) -> Markup:
        # Without its NULs, most of what Windows tools write as UTF-16 can be read.
        line = line.replace("\0", "")
        # A progress bar draws itself over and over; its last state is what a terminal shows.
        *erased, last = line.rstrip("\r\n").split("\r")
        for code in _CODE.findall("".join(erased)):
            self._apply(code)
        html = []
        for index, piece in enumerate(_CODE.split(last)):
            if index % 2:
                self._apply(piece)
            elif piece:
                text = escape(printable(piece))
                classes = " ".join(filter(None, self._classes.values()))
                html.append(f'<span class="{classes}">{text}</span>' if classes else text)
        return Markup("".join(html))

    def _apply(self, code: str) -> None:
        numbers = (int(part or 0) for part in re.split(";|:+", code))
        for number in numbers:
            if number == 0:
                self._classes.clear()
            elif number in _EFFECTS:
                self._classes[_EFFECTS[number]] = _EFFECTS[number]
            elif number in _ENDS:
                self._classes.update(dict.fromkeys(_ENDS[number], ""))
            elif number // 10 in (3, 9):
                self._classes["ink"] = _colour(number, numbers)
            elif number // 10 in (4, 10):
                self._classes["paper"] = "marked" if _colour(number, numbers) else ""


def _colour(number: int, following: Iterator[int]) -> str:
    """The nearest of a few colours that can be read in both themes."""
    if number % 10 < 8:
        return _NAMES[number % 10]
    if next(following, 0) == 2:
        return _nearest(*(min(next(following, 0), 255) / 255 for _ in "rgb"))
    index = next(following, 0)
    if index < 16:
        return _NAMES[index % 8]
    if index < 232:
        return _nearest(*((index - 16) // place % 6 / 5 for place in (36, 6, 1)))
    return "grey"


def _nearest(*rgb: float) -> str:
    hue, saturation, _ = colorsys.rgb_to_hsv(*rgb)
    return _BY_HUE[round(hue * 6) % 6] if saturation > 0.25 else ""


LINES = 400

_BYTES = 48 << 10
"""On each side of the place asked for. A longer line is shown in pieces."""


@dataclass(frozen=True, slots=True)
class LogLine:
    number: int
    start: int
    end: int
    html: Markup
    continued: bool


@dataclass(frozen=True)
class Excerpt:
    """Of the bytes from `start` to `end`, those before and after `lines` are yet to be fetched."""

    start: int
    end: int
    lines: Sequence[LogLine] = ()


@dataclass(frozen=True)
class Fold:
    step: StepResult
    excerpt: Excerpt
    open: bool


def excerpt(log: Log, start: int, end: int, around: int, mark_to: int | None = None) -> Excerpt:
    """The bytes from `around` to `mark_to` are marked, as a search's hit."""
    end = min(end, log.size)
    if start >= end:
        return Excerpt(end, end)
    around = min(max(around, start), end)
    low, high = max(start, around - _BYTES), min(end, around + _BYTES)
    data = log.read(low, high - low)
    anchor = data.rfind(b"\n", 0, around - low) + 1
    before, after = io.BytesIO(data[:anchor]).readlines(), io.BytesIO(data[anchor:]).readlines()
    if low > start and len(before) > 1:
        del before[0]
    if high < end and len(after) > 1:
        del after[-1]
    before = before[-max(LINES // 4, LINES - len(after)) :]
    offset = low + anchor - sum(map(len, before))
    continued = offset > 0 and log.read(offset - 1, 1) != b"\n"
    pen, lines = Pen(), []
    for number, raw in enumerate([*before, *after][:LINES], log.line_at(offset)):
        if mark_to and offset <= around < min(mark_to, offset + len(raw)):
            cuts = pairwise([0, around - offset, mark_to - offset, len(raw)])
            parts = (pen.write(raw[a:b].decode(errors="replace")) for a, b in cuts)
            html = Markup('{}<mark id="hit">{}</mark>{}').format(*parts)
        else:
            html = pen.write(raw.decode(errors="replace"))
        lines.append(LogLine(number, offset, offset + len(raw), html, continued))
        offset, continued = offset + len(raw), False
    return Excerpt(start, end, lines)


def folds(log: Log, attempt: AttemptReport, focus: int | None, mark_to: int | None) -> list[Fold]:
    """One for each step. The step that holds the focus is open, and so is the one at work."""
    size = log.size
    steps = attempt.steps or (StepResult(kind="run", name="Output", status=attempt.status),)
    found, start = [], 0
    for index, step in enumerate(steps):
        last = index == len(steps) - 1
        end = size if last else min(max(steps[index + 1].log_offset, start), size)
        focused = focus is not None and start <= focus < end
        is_open = focused or (last and not (attempt.finished and attempt.steps))
        if focused and focus is not None:
            shown = excerpt(log, start, end, focus, mark_to)
        elif is_open or size <= _BYTES:
            shown = excerpt(log, start, end, end)
        else:
            shown = Excerpt(start, end)
        if step.status is Status.RUNNING and attempt.finished:
            step = step.model_copy(update={"status": attempt.status})
        found.append(Fold(step, shown, is_open))
        start = end
    return found


_MOST_HITS = 50

_SECONDS = 0.06

_BLOCK = 1 << 20

_CONTEXT = 120

_UNSEEN = re.compile(rb"\x1b\[[0-9;:]*[mK]|\0+")


@dataclass(frozen=True, slots=True)
class Hit:
    line: int
    start: int
    end: int
    """The bytes of the match."""
    before: str
    match: str
    after: str


@dataclass(frozen=True)
class Hits:
    hits: Sequence[Hit]
    resume: int
    """The byte at which to go on. At the log's end that is its last line, which may yet grow."""
    size: int
    whole: bool


def search(log: Log, words: str, start: int = 0) -> Hits:
    """Each line that holds the words, whatever its colour codes and the case of A to Z."""
    wanted, size = words.encode(errors="replace").lower(), log.size
    deadline = time.monotonic() + _SECONDS
    hits: list[Hit] = []
    while start < size:
        block = log.read(start, min(_BLOCK, size - start))
        if start + len(block) >= size:
            step = _BLOCK
        elif step := block.rfind(b"\n") + 1:
            block = block[:step]
        else:
            step = _BLOCK - len(wanted) + 1
        for hit in _hits(log, start, block, wanted):
            hits.append(hit)
            if len(hits) == _MOST_HITS:
                step, deadline = log.offset_of(hit.line + 1) - start, 0
                break
        start += step
        if time.monotonic() > deadline:
            break
    whole = start >= size
    return Hits(hits, log.offset_of(log.line_at(size)) if whole else start, size, whole)


def _hits(log: Log, start: int, block: bytes, wanted: bytes) -> Iterator[Hit]:
    plain = _UNSEEN.sub(b"", block) if b"\x1b" in block or b"\0" in block else block
    unseen, skipped = _UNSEEN.finditer(block if plain is not block else b""), 0
    ahead = next(unseen, None)

    def in_log(at: int) -> int:
        """Where a byte of the plain text is. Each call must ask for a later one."""
        nonlocal ahead, skipped
        while ahead and ahead.start() - skipped <= at:
            skipped, ahead = skipped + len(ahead[0]), next(unseen, None)
        return start + at + skipped

    lowered = plain.lower()
    at = lowered.find(wanted)
    line, counted = log.line_at(start) if at >= 0 else 0, 0
    while at >= 0:
        line, counted = line + plain.count(b"\n", counted, at), at
        end = at + len(wanted)
        before = plain[max(0, at - _CONTEXT) : at].rpartition(b"\n")[2]
        after = plain[end : end + _CONTEXT].partition(b"\n")[0]
        pieces = (piece.replace(b"\r", b"") for piece in (before, plain[at:end], after))
        texts = (piece.decode(errors="replace") for piece in pieces)
        yield Hit(line, in_log(at), in_log(end - 1) + 1, *texts)
        line_end = plain.find(b"\n", end)
        at = lowered.find(wanted, line_end) if line_end >= 0 else -1
