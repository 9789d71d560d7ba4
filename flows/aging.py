"""How old stored things are, by a clock that may be wrong.

A clock that has leapt a year looks just like a year in which nothing ran. So what it has shown is
written down. A leap counts only once the clock has gone on from there for some days, and whatever
was stamped while the clock was set back counts from the time that it showed before.
"""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

READING_SECONDS = 60
"""How often a process that stores things should read the clock."""
DOUBTED_DAYS = 4
_DAY = 86400
_STEP = 2 * 3600
"""A clock that has moved by more since it was last read has leapt."""
_MOST_SPANS = 200


class Span(NamedTuple):
    """A stretch of up to a day through which the clock ran without a leap."""

    first: float
    last: float
    latest: float
    """The latest time that the clock had shown by then."""

    @property
    def behind(self) -> bool:
        return self.latest - self.last > _STEP


_SPANS = TypeAdapter(list[Span])


@dataclass(frozen=True)
class Cutoff:
    """What is stamped before `time` is old, unless its stamp is within one of `spared`."""

    time: float
    spared: tuple[tuple[float, float], ...] = ()

    def is_old(self, stamp: float) -> bool:
        return stamp < self.time and not any(start <= stamp <= end for start, end in self.spared)

    def safe_time(self, since: float = 0) -> float:
        """All that is stamped from `since` to this time is old."""
        return min([self.time, *(start for start, end in self.spared if end >= since)])


@dataclass(frozen=True)
class Ages:
    now: float
    """It is at least this late."""
    behind: tuple[Span, ...] = ()

    def cutoff(self, lifetime: float) -> Cutoff:
        time = self.now - lifetime
        young = (span for span in self.behind if span.first - _STEP < time <= span.latest + _STEP)
        return Cutoff(time, tuple((span.first - _STEP, span.last + _STEP) for span in young))


def read_clock(folder: Path, now: float, last_use: Callable[[], float | None]) -> Ages:
    """Note the time in the folder's record. `last_use` starts a record where there is none."""
    file = folder / "clock.json"
    with FileLock(folder / "clock.lock"):
        ages, record = note_time(file.read_bytes() if file.exists() else b"", now, last_use)
        # A full disk is when deleting is needed most.
        with contextlib.suppress(OSError):
            draft = file.with_suffix(".new")
            draft.write_bytes(record)
            draft.replace(file)
    return ages


def note_time(
    record: bytes, now: float, last_use: Callable[[], float | None]
) -> tuple[Ages, bytes]:
    """Also returns the record to keep for the next reading."""
    try:
        spans = _SPANS.validate_json(record)
    except ValidationError:
        spans = []
    if not spans:
        start = last_use() or now
        spans = [Span(start, start, start)]
    believed, spans = _weigh(_extended(spans, now))
    ages = Ages(min(believed, now), tuple(span for span in spans if span.behind))
    return ages, _SPANS.dump_json(spans)


def _extended(spans: Sequence[Span], now: float) -> list[Span]:
    *earlier, span = spans
    latest = max(now, span.latest)
    if abs(now - span.last) > _STEP:
        return [*spans, Span(now, now, latest)]
    if span.last - span.first >= _DAY and now > span.last:
        return [*spans, Span(span.last, now, latest)]
    return [*earlier, Span(min(span.first, now), max(span.last, now), latest)]


def _weigh(spans: list[Span]) -> tuple[float, list[Span]]:
    """The time to believe, and the spans that still matter.

    It is the time of some days' readings ago, plus what the clock was seen to run through since.
    """
    now = believed = bound = day = spans[-1].last
    seen, days, set_back = 0.0, 0, False
    for index, span in reversed(list(enumerate(spans))):
        if span.last > bound:
            set_back = True
            continue
        believed, bound = span.last + seen, span.first
        seen += span.last - span.first
        if span.last <= day - _DAY:
            day, days = span.last, days + 1
        if days == DOUBTED_DAYS:
            if not set_back:
                # Days of agreement: any later time that the clock once showed was the wrong one.
                spans = [one._replace(latest=min(one.latest, now)) for one in spans]
            spans = [one for one in spans[:index] if one.behind] + spans[index:]
            break
    return believed, spans[-_MOST_SPANS:]
