"""When a post may go out: results at once, and everything within the forge's write limits."""

import threading
from collections import deque
from enum import IntEnum

from flows.wire.record import Record

NEWS_EDITS = 14
MINUTE_WRITES = 75
"""GitHub allows 80 writes a minute and 500 an hour."""


class Urgency(IntEnum):
    RESULT = 0
    NEWS = 1
    PROGRESS = 2


_HOUR_WRITES = {Urgency.RESULT: 490, Urgency.NEWS: 400, Urgency.PROGRESS: 250}


class Gist(Record):
    """Digests of what matters in a post. Two posts with one gist differ only in progress."""

    result: str
    """Such as which flows have ended, and how."""
    news: str = ""
    """Such as the failures so far."""


class Pace(Record):
    """The post that was last sent under a key, and the edits since its result changed."""

    gist: Gist
    news_edits: int = 0
    progress_edits: int = 0


def urgency(pace: Pace | None, gist: Gist) -> Urgency:
    if pace is None or pace.gist.result != gist.result:
        return Urgency.RESULT
    if pace.gist.news != gist.news and pace.news_edits < NEWS_EDITS:
        return Urgency.NEWS
    return Urgency.PROGRESS


def gap(pace: Pace | None, gist: Gist) -> float:
    """Seconds since the last edit. They grow, so a run's cost hardly depends on its length."""
    kind = urgency(pace, gist)
    if pace is None or kind is Urgency.RESULT:
        return 0
    if kind is Urgency.NEWS:
        return 1.5**pace.news_edits
    return 15 * 3.0 ** min(pace.progress_edits, 9)


def after_sending(pace: Pace | None, gist: Gist) -> Pace:
    kind = urgency(pace, gist)
    if pace is None or kind is Urgency.RESULT:
        return Pace(gist=gist)
    return Pace(
        gist=gist,
        news_edits=pace.news_edits + (kind is Urgency.NEWS),
        progress_edits=pace.progress_edits + (kind is Urgency.PROGRESS),
    )


class Allowance:
    """The last hour's writes with one credential. The less urgent give way first."""

    def __init__(self) -> None:
        self._writes: deque[float] = deque(maxlen=max(_HOUR_WRITES.values()))
        self._lock = threading.Lock()

    def take(self, kind: Urgency, now: float) -> bool:
        """Count a write, if there is room for one of this kind."""
        limits = ((MINUTE_WRITES, 60), (_HOUR_WRITES[kind], 3600))
        with self._lock:
            if any(len(self._writes) >= n and now - self._writes[-n] <= span for n, span in limits):
                return False
            self._writes.append(now)
            return True
