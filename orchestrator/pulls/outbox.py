"""Every write to a forge: kept in SQL until it is sent, coalesced, paced and retried."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from enum import IntEnum

from rigci.flows.backoff import Backoff
from rigci.flows.wire.record import Record
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.forges.protocol import (
    Check,
    ForgeRefusedError,
    ForgeUnavailableError,
    Hint,
    WritableForge,
)
from rigci.orchestrator.store import outbox, pulls
from rigci.orchestrator.store.database import Db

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


def urgency_of(pace: Pace | None, gist: Gist) -> Urgency:
    if pace is None or pace.gist.result != gist.result:
        return Urgency.RESULT
    if pace.gist.news != gist.news and pace.news_edits < NEWS_EDITS:
        return Urgency.NEWS
    return Urgency.PROGRESS


def gap(pace: Pace | None, gist: Gist) -> float:
    """Seconds since the last edit. They grow, so a run's cost hardly depends on its length."""
    kind = urgency_of(pace, gist)
    if pace is None or kind is Urgency.RESULT:
        return 0
    if kind is Urgency.NEWS:
        return 1.5**pace.news_edits
    return 15 * 3.0 ** min(pace.progress_edits, 9)


def after_sending(pace: Pace | None, gist: Gist) -> Pace:
    kind = urgency_of(pace, gist)
    if pace is None or kind is Urgency.RESULT:
        return Pace(gist=gist)
    return Pace(
        gist=gist,
        news_edits=pace.news_edits + (kind is Urgency.NEWS),
        progress_edits=pace.progress_edits + (kind is Urgency.PROGRESS),
    )


class Quota:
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


log = logging.getLogger(__name__)

POSTS_PER_STEP = 20

AFTER_OUTAGE = Backoff(first=1, longest=60)

AFTER_REFUSAL = Backoff(first=5, longest=3600)


OWN_MARKER = "<!-- rigci:"
"""Starts each comment that rigci writes."""


class CommentText(Record):
    number: int
    body: str


class NewLabel(Record):
    number: int
    label: str


Content = Check | CommentText | NewLabel


class Post(Record):
    content: Content
    gist: Gist


def put(
    farm: Farm, db: Db, repo: str, key: str, post: Post, urgency: Urgency | None = None
) -> None:
    """Have the forge show this under the key. What it shows already costs nothing."""
    text, now = post.model_dump_json(), farm.now()
    entry = outbox.get(db, repo, key)
    if entry and entry.post == text:
        return
    # An earlier release may have written the same content with other keys, or another gist.
    if entry and not entry.due and Post.model_validate_json(entry.post).content == post.content:
        return
    pace = _pace(entry) if entry else None
    due = now
    if entry and entry.sent:
        due = max(now, entry.sent + timedelta(seconds=gap(pace, post.gist)))
    if urgency is None:
        urgency = urgency_of(pace, post.gist)
    if entry and entry.due:
        # The version that this replaces may be on its way, and must then be corrected as quickly.
        urgency = min(urgency, Urgency(entry.urgency))
        due = entry.due if entry.failures else min(due, entry.due)
    outbox.put(db, repo, key, text, urgency=urgency, due=due, now=now)


def _pace(entry: outbox.OutboxRow) -> Pace | None:
    return Pace.model_validate_json(entry.pace) if entry.pace else None


class Sender:
    """Sends one repository's posts. Repositories with one credential share a `Quota`."""

    def __init__(
        self,
        farm: Farm,
        repo: str,
        forge: WritableForge,
        quota: Quota,
        clock: Callable[[], float],
    ) -> None:
        self._farm = farm
        self._repo = repo
        self._forge = forge
        self._quota = quota
        self._clock = clock
        self._outages = 0
        self._silent_until = 0.0

    def step(self) -> None:
        for _ in range(POSTS_PER_STEP):
            if self._clock() < self._silent_until:
                return
            with self._farm.read() as db:
                entry = outbox.next_due(db, self._repo, self._farm.now())
            if entry is None or not self._quota.take(Urgency(entry.urgency), self._clock()):
                return
            try:
                self._send(entry)
                self._outages = 0
            except ForgeUnavailableError as error:
                wait = error.wait or AFTER_OUTAGE.after(self._outages)
                self._outages += 1
                self._silent_until = self._clock() + wait
                # It goes to the back, in case it is this very post that the forge chokes on.
                self._postpone(entry, error, wait + AFTER_OUTAGE.after(entry.failures))
            except ForgeRefusedError as error:
                self._postpone(entry, error, AFTER_REFUSAL.after(entry.failures))

    def _send(self, entry: outbox.OutboxRow) -> None:
        post = Post.model_validate_json(entry.post)
        content, remote_id = post.content, None
        if isinstance(content, Check):
            remote_id = self._forge.put_check(content, entry.remote_id)
        elif isinstance(content, CommentText):
            remote_id = self._forge.put_comment(content.number, content.body, entry.remote_id)
        else:
            self._forge.add_label(content.number, content.label)
        pace = after_sending(_pace(entry), post.gist)
        with self._farm.write() as db:
            now = self._farm.now()
            outbox.mark_sent(db, entry, now, pace.model_dump_json(), remote_id)
            if isinstance(content, NewLabel):
                hint = Hint(pull=content.number).model_dump_json()
                pulls.add_delivery(db, self._repo, entry.key, "own label", hint, now)

    def _postpone(self, entry: outbox.OutboxRow, error: Exception, seconds: float) -> None:
        log.warning("%s: cannot post %s yet: %s", self._repo, entry.key, error)
        with self._farm.write() as db:
            outbox.mark_failed(db, entry, str(error), self._farm.now() + timedelta(seconds=seconds))
