"""Deleting what is older than the config's `keep` allows, and packing the mirrors."""

import logging
import shutil
import time
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, cast

from filelock import FileLock

from rigci.flows.aging import READING_SECONDS, Ages, Cutoff, note_time, read_clock
from rigci.flows.git import GitError
from rigci.orchestrator.config.server import DAY
from rigci.orchestrator.farm import Duty, Farm
from rigci.orchestrator.files.logs import Log
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.lab import keyed
from rigci.orchestrator.store import (
    attempts,
    caches,
    duties,
    expiry,
    log_pieces,
    merges,
    outbox,
    pulls,
    rollups,
    settings,
)

if TYPE_CHECKING:
    from rigci.orchestrator.files.s3.blobs import BucketBlobs

logger = logging.getLogger(__name__)

_ANCHOR = "refs/rigci/kept"
_HOUR = 3600


def duty(farm: Farm, *, lasting: bool) -> Duty:
    """Without `lasting` the process is one command, which must not wait for the work."""
    work = partial(_step, farm, lasting=lasting)
    return Duty(name="retention", step=work, every=READING_SECONDS)


def ages_of(farm: Farm) -> Ages:
    def last_use() -> float | None:
        with farm.read() as db:
            return expiry.last_use(db)

    if not farm.bucket:
        return read_clock(farm.config.data, farm.now().timestamp(), last_use)
    with farm.write() as db:
        record = settings.get(db, "clock").encode()
        ages, record = note_time(record, farm.now().timestamp(), partial(expiry.last_use, db))
        settings.put(db, "clock", record.decode())
    return ages


LOCK = "retention"
"""Held by retention, and by a backup so that nothing vanishes under it."""


def _step(farm: Farm, *, lasting: bool) -> None:
    ages_of(farm)
    with farm.database.lock(LOCK, wait=False) as held:
        if held and (_is_due_on_the_farm if farm.bucket else _is_due)(farm, "swept", _HOUR):
            sweep(farm, seconds=_HOUR / 2 if lasting else 0.3)
        if held and lasting and _is_due(farm, "packed", DAY):
            pack_mirrors(farm)


def _is_due(farm: Farm, name: str, interval: float) -> bool:
    """By the age of a file, which outlasts restarts. A new data folder has nothing to delete."""
    stamp = farm.config.data / f"last-{name}"
    due = stamp.exists() and abs(time.time() - stamp.stat().st_mtime) >= interval
    if due or not stamp.exists():
        stamp.touch()
    return due


def _is_due_on_the_farm(farm: Farm, name: str, interval: float) -> bool:
    with farm.write() as db:
        now = farm.now().timestamp()
        if due := abs(now - float(settings.get(db, name) or 0)) >= interval:
            settings.put(db, name, str(now))
    return due


def pack_mirrors(farm: Farm) -> None:
    lifetime = farm.config.keep.mirrors
    # Git stamps its files by this host's clock, which need not be the database's.
    cutoff = min(ages_of(farm).cutoff(lifetime).safe_time(), time.time() - lifetime)
    for path in sorted(farm.config.data.glob("mirrors/*.git")):
        with farm.read() as db:
            needed = expiry.needed_commits(db, path.stem)
        if farm.bucket:
            with farm.write() as db:
                merges.forget(db, path.stem, expiry.moment(cutoff), needed)
        if not (needed or path.stem in farm.config.repos) and path.stat().st_mtime < cutoff:
            shutil.rmtree(path)
            logger.info("retention deleted the mirror of %s", path.stem, extra={"repo": path.stem})
            continue
        try:
            _pack(farm.mirror(path.stem), needed, cutoff)
        except GitError as error:
            logger.error("cannot pack %s: %s", path, error, extra={"repo": path.stem})


def _pack(mirror: Mirror, needed: Collection[str], cutoff: float) -> None:
    with FileLock(f"{mirror.path}.lock"):
        _anchor(mirror, needed)
        listed = mirror.git(
            "for-each-ref", "--format=%(objectname) %(refname)", "refs/pull", "refs/local"
        )
        refs = (line.split() for line in listed.splitlines())
        unneeded = "".join(f"delete {ref}\n" for commit, ref in refs if commit not in needed)
        mirror.git("update-ref", "--stdin", stdin=unneeded.encode())
    # Outside the lock, since it may take minutes; git spares what a fetch adds meanwhile.
    mirror.git("gc", "--quiet", f"--prune=@{int(max(cutoff, 1))} +0000")
    mirror.git("update-ref", "-d", _ANCHOR)


def _anchor(mirror: Mirror, commits: Collection[str]) -> None:
    """One commit with all the others as its parents; a ref for each would slow every fetch."""
    found = mirror.git("cat-file", "--batch-check", stdin="\n".join(commits).encode())
    lines = [
        f"tree {mirror.git('mktree')}",
        *(f"parent {line.split()[0]}" for line in found.splitlines() if " commit " in line),
        *(f"{role} rigci <rigci@localhost> 0 +0000" for role in ("author", "committer")),
        "\nThe commits of kept runs\n",
    ]
    text = "\n".join(lines).encode()
    anchor = mirror.git("hash-object", "-t", "commit", "-w", "--stdin", stdin=text)
    mirror.git("update-ref", _ANCHOR, anchor)


LOG_NOTE = b"rigci: this log is no longer kept (the server's `keep.logs`)\n"

_POSTS_KEPT = 30 * DAY

_LOG_CURSOR = "expired-logs"

_CLOCKS_DIFFER = timedelta(minutes=10)
"""By how much a shared folder's clock may be behind the database's."""

Deletions = Iterator[str | None]
"""The kind of each thing deleted, or None for other progress. The work may stop after any."""


def sweep(farm: Farm, seconds: float) -> Counter[str]:
    """Returns how many of each kind were deleted. The next sweep does what time did not allow."""
    end, deleted = time.monotonic() + seconds, Counter[str]()
    keep, ages = farm.config.keep, ages_of(farm)
    for kind in chain(
        _uploads(farm),
        _runs(farm, ages.cutoff(keep.runs)),
        _logs(farm, ages.cutoff(keep.logs)),
        _history(farm, ages),
        _caches(farm, ages.cutoff(keep.caches)),
        _artifacts(farm, ages.cutoff(keep.artifacts)),
        _strays(farm),
    ):
        if kind:
            deleted[kind] += 1
        if time.monotonic() > end:
            break
    if deleted:
        logger.info("retention deleted %s", ", ".join(f"{k}: {n}" for k, n in deleted.items()))
    return deleted


def _runs(farm: Farm, cutoff: Cutoff) -> Deletions:
    while True:
        with farm.read() as db:
            old = expiry.old_runs(db, cutoff)
        if not old:
            return
        with farm.write() as db:
            retired = expiry.retire_runs(db, old)
        for run_id in retired:
            yield from _delete_run(farm, run_id)


def _delete_run(farm: Farm, run_id: int) -> Deletions:
    with farm.read() as db:
        own = attempts.of_runs(db, [run_id], [])
    for attempt in own:
        farm.log(attempt.id).delete()
    for batch in expiry.try_batches(own):
        with farm.write() as db:
            expiry.delete_tries(db, batch)
        # Locks are not fair, and the scheduler must get its turn.
        time.sleep(0.01)
        yield None
    with farm.write() as db:
        expiry.delete_run(db, run_id)
    time.sleep(0.002)
    yield "runs"


def _logs(farm: Farm, cutoff: Cutoff) -> Deletions:
    while True:
        with farm.read() as db:
            cursor = duties.cursor(db, _LOG_CURSOR)
            # One that lies in the future was left by a wrong clock.
            since = expiry.moment(cursor if cursor <= farm.now().timestamp() else 0)
            until = expiry.moment(cutoff.safe_time(since.timestamp()))
            ended, reached = expiry.attempts_ended(db, since, until)
        if reached <= since:
            return
        for log in map(farm.log, ended):
            if log.size > len(LOG_NOTE):
                log.delete()
                log.append(0, LOG_NOTE)
                yield "logs"
        with farm.write() as db:
            duties.set_cursor(db, _LOG_CURSOR, int(reached.timestamp()))
        yield None


def is_expired(log: Log) -> bool:
    return log.size == len(LOG_NOTE) and log.read(0, log.size) == LOG_NOTE


def _history(farm: Farm, ages: Ages) -> Deletions:
    cutoff = expiry.moment(ages.cutoff(farm.config.keep.runs).safe_time())
    posted = expiry.moment(ages.cutoff(_POSTS_KEPT).safe_time())
    with farm.write() as db:
        rollups.forget_before(db, cutoff)
        expiry.forget_notices(db, cutoff)
        pulls.forget_deliveries_before(db, posted)
        outbox.forget_before(db, posted)
    yield None


def _uploads(farm: Farm) -> Deletions:
    # Listed first: an attempt that starts meanwhile is then not among them.
    for attempt_id in farm.blobs.uploading():
        with farm.read() as db:
            attempt = attempts.find(db, attempt_id)
        if not (attempt and attempt.live):
            farm.blobs.discard_uploads(attempt_id)
            yield "unfinished uploads"


def _caches(farm: Farm, cutoff: Cutoff) -> Deletions:
    with farm.read() as db:
        entries = caches.search(db)
    for entry in entries:
        # A restored backup has the entries without their contents.
        if cutoff.is_old(entry.used.timestamp()) or not farm.blobs.size(entry.sha256):
            keyed.forget(farm, [entry])
            yield "caches"


def _artifacts(farm: Farm, cutoff: Cutoff) -> Deletions:
    """A blob's time is that of the last attempt that made it, or the last job that reused it."""
    with farm.read() as db:
        # So whatever a run under way may yet need is younger than the run.
        if oldest := expiry.oldest_active_run(db):
            cutoff = replace(cutoff, time=min(cutoff.time, (oldest - _CLOCKS_DIFFER).timestamp()))
    for deleted in farm.blobs.expire(cutoff):
        yield "artifacts" if deleted else None


def _strays(farm: Farm) -> Deletions:
    """All else has only dropped rows, and so works while the store is down."""
    if farm.bucket:
        with farm.read() as db:
            ownerless = log_pieces.without_attempts(db)
        for attempt_id in ownerless:
            farm.log(attempt_id).delete()
        yield from cast("BucketBlobs", farm.blobs).delete_strays()
