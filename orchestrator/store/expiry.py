"""Queries for retention.

A job with only some of its tries would tell triage that the other tests do not exist. So a run
is first retired, whole, to where no query for evidence finds it, and only then deleted in pieces.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from sqlalchemy import exists, or_, select, text

from rigci.flows.aging import Cutoff
from rigci.flows.wire.status import Status
from rigci.orchestrator.model.records import Attempt, Purpose
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.tables.history import bisections, experiments, levels
from rigci.orchestrator.store.tables.pulls import pulls
from rigci.orchestrator.store.tables.runs import attempts, jobs, results, runs
from rigci.orchestrator.store.tables.service import notices

TRIES_AT_ONCE = 5000
_RUNS_AT_ONCE = 20
_ATTEMPTS_AT_ONCE = 500
_RETIRED = ""
"""In place of a run's repository."""

TryRange = tuple[int, int]
"""An attempt, and the position below which its tries go."""

_users = jobs.alias("users")
_WANTED = (
    exists().where(jobs.c.run_id == runs.c.id, _users.c.source_id == jobs.c.id),
    exists().where(experiments.c.run_id == runs.c.id),
    exists().where(
        text("NOT bisections.finished"),
        (bisections.c.run_id == runs.c.id) | (bisections.c.probe == runs.c.id),
    ),
    exists().where(pulls.c.repo == runs.c.repo, pulls.c.head == runs.c.commit, pulls.c.open),
)


def old_runs(db: Db, cutoff: Cutoff) -> list[int]:
    """Some runs to delete: those that an earlier sweep left, or else old ones that nothing needs.

    It may look at every run, since under a wrong clock ids do not grow with time.
    """
    some = select(runs.c.id).order_by(runs.c.id).limit(_RUNS_AT_ONCE)
    if left := list(db.scalars(some.where(runs.c.repo == _RETIRED))):
        return left
    old = [runs.c.finished < moment(cutoff.time)]
    old += [~runs.c.finished.between(moment(start), moment(end)) for start, end in cutoff.spared]
    return list(db.scalars(some.where(*old, *(~want for want in _WANTED))))


def moment(stamp: float) -> datetime:
    return datetime.fromtimestamp(max(stamp, 0), UTC)


def retire_runs(db: Db, old: Sequence[int]) -> list[int]:
    """Returns those that nothing has come to need meanwhile."""
    free = (runs.c.repo == _RETIRED) | ~or_(*_WANTED)
    ids = list(db.scalars(select(runs.c.id).where(runs.c.id.in_(old), free).order_by(runs.c.id)))
    hidden = {"repo": _RETIRED, "key": None, "purpose": Purpose.EXPERIMENT}
    db.execute(runs.update().where(runs.c.id.in_(ids)).values(hidden))
    db.execute(jobs.update().where(jobs.c.run_id.in_(ids)).values(fingerprint=None))
    return ids


def try_batches(of_retired_run: Iterable[Attempt]) -> Iterator[list[TryRange]]:
    """Full batches. The rest are few enough to go with their run."""
    batch: list[TryRange] = []
    size = 0
    for attempt in of_retired_run:
        for start in range(0, attempt.tries, TRIES_AT_ONCE):
            end = min(start + TRIES_AT_ONCE, attempt.tries)
            batch.append((attempt.id, end))
            if (size := size + end - start) >= TRIES_AT_ONCE:
                yield batch
                batch, size = [], 0


def delete_tries(db: Db, batch: Sequence[TryRange]) -> None:
    for attempt_id, end in batch:
        db.execute(
            results.delete().where(results.c.attempt_id == attempt_id, results.c.position < end)
        )


def delete_run(db: Db, run_id: int) -> None:
    db.execute(runs.delete().where(runs.c.id == run_id))


def attempts_ended(db: Db, since: datetime, before: datetime) -> tuple[list[int], datetime]:
    """The first few that ended in that span, and the whole second up to which that is all."""
    ended = attempts.c.finished
    far = select(ended).where(ended >= since).order_by(ended).offset(_ATTEMPTS_AT_ONCE).limit(1)
    if last := db.scalar(far):
        before = min(before, last + timedelta(seconds=1))
    reached = before.replace(microsecond=0)
    return list(db.scalars(select(attempts.c.id).where(ended >= since, ended < reached))), reached


def last_use(db: Db) -> float | None:
    created = db.scalar(select(runs.c.created).order_by(runs.c.id.desc()).limit(1))
    return created.timestamp() if created else None


def oldest_active_run(db: Db) -> datetime | None:
    active = (runs.c.finished.is_(None), runs.c.status != Status.AWAITING_APPROVAL)
    return min(db.scalars(select(runs.c.created).where(*active)), default=None)


def needed_commits(db: Db, repo: str) -> set[str]:
    """Those that a run, an open pull request or a metric's level names."""
    columns = runs.c["commit", "merge", "base", "target"]
    named = select(*columns).where(runs.c.repo == repo).distinct()
    heads = select(pulls.c.head).where(pulls.c.repo == repo, pulls.c.open)
    held_to = select(levels.c.commit).where(levels.c.repo == repo)
    of_runs = {commit for row in db.execute(named) for commit in row if commit}
    return of_runs | {*db.scalars(heads), *db.scalars(held_to)}


def forget_notices(db: Db, before: datetime) -> None:
    db.execute(notices.delete().where(notices.c.created < before))
