"""Pull requests, merge groups and refs as they were last seen, with webhooks and approvals."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, bindparam, func, select, text

from rigci.orchestrator.store import audit
from rigci.orchestrator.store.database import Db, records, signal
from rigci.orchestrator.store.tables.pulls import deliveries, pulls, refs
from rigci.orchestrator.store.tables.runs import artifacts
from rigci.orchestrator.store.tables.service import approvals

PULL_CHANGED = "pull-changed"
_PENDING = (
    select(deliveries)
    .where(deliveries.c.repo == bindparam("repo"), text("pending"))
    .order_by(deliveries.c.id)
    .limit(500)
)


@dataclass(frozen=True, kw_only=True, slots=True)
class PullRow:
    repo: str
    number: int
    queue: str
    """The branch of a merge group that ends with this pull request; empty for the request."""
    head: str
    open: bool
    state: str
    """A `PullState`, as JSON."""
    looked: datetime
    changes: int = 0
    """How many changes have not been drawn yet."""


def _fetch(db: Db, *conditions: ColumnElement[bool], **equal: object) -> list[PullRow]:
    query = select(pulls).where(*conditions).filter_by(**equal).order_by(pulls.c.looked)
    return records(PullRow, db, query)


def get(db: Db, repo: str, number: int, queue: str = "") -> PullRow | None:
    return next(iter(_fetch(db, repo=repo, number=number, queue=queue)), None)


def open_ones(db: Db, repo: str, **equal: str | int) -> list[PullRow]:
    """Those that were looked at longest ago come first."""
    return _fetch(db, pulls.c.open, repo=repo, **equal)


def changed(db: Db, repo: str) -> list[PullRow]:
    query = select(pulls).where(pulls.c.repo == repo, text("changes > 0"))
    return records(PullRow, db, query)


def _is(row: PullRow) -> Sequence[ColumnElement[bool]]:
    return pulls.c.repo == row.repo, pulls.c.number == row.number, pulls.c.queue == row.queue


def save(db: Db, row: PullRow) -> None:
    before = get(db, row.repo, row.number, row.queue)
    values = {"head": row.head, "open": row.open, "state": row.state, "looked": row.looked}
    if before is None:
        db.execute(
            pulls.insert(), {"repo": row.repo, "number": row.number, "queue": row.queue} | values
        )
    else:
        db.execute(pulls.update().where(*_is(row)).values(values))
    if before is None or before.state != row.state:
        touch(db, repo=row.repo, number=row.number, queue=row.queue)
    if before and before.head != row.head:
        # Another pull request may have shared that commit, and so its status.
        touch(db, repo=row.repo, head=before.head, open=True)


def touch(db: Db, **equal: str | int | bool) -> None:
    """Have these pull requests drawn again."""
    db.execute(pulls.update().filter_by(**equal).values(changes=pulls.c.changes + 1))
    signal(db, PULL_CHANGED)


def mark_drawn(db: Db, row: PullRow) -> None:
    """A change since the row was read leaves it to be drawn again."""
    unchanged = pulls.c.changes == row.changes
    db.execute(pulls.update().where(*_is(row), unchanged).values(changes=0))


def html_artifacts(db: Db, attempt_ids: Sequence[int]) -> dict[int, str]:
    """For each attempt that kept HTML, the page that is most likely its front page."""
    path = artifacts.c.path
    query = select(artifacts.c.attempt_id, path).where(
        artifacts.c.attempt_id.in_(attempt_ids), path.like("%.html")
    )
    best_last = query.order_by(path.like("%index.html"), func.length(path).desc(), path.desc())
    return {row.attempt_id: row.path for row in db.execute(best_last)}


def seen_ref(db: Db, repo: str, ref: str) -> str | None:
    commit: str | None = db.scalar(select(refs.c.commit).filter_by(repo=repo, ref=ref))
    return commit


def seen_refs(db: Db, repo: str) -> dict[str, str]:
    rows = db.execute(select(refs.c.ref, refs.c.commit).where(refs.c.repo == repo))
    return {row.ref: row.commit for row in rows}


def set_ref(db: Db, repo: str, ref: str, commit: str | None) -> None:
    db.execute(refs.delete().where(refs.c.repo == repo, refs.c.ref == ref))
    if commit:
        db.execute(refs.insert(), {"repo": repo, "ref": ref, "commit": commit})


def delivery_topic(repo: str) -> str:
    return f"delivery:{repo}"


def add_delivery(db: Db, repo: str, delivery: str, event: str, hint: str, now: datetime) -> bool:
    """False for a repeat."""
    if db.scalar(select(deliveries.c.id).filter_by(repo=repo, delivery=delivery)):
        return False
    values = {"repo": repo, "delivery": delivery, "event": event, "hint": hint}
    db.execute(deliveries.insert(), {**values, "received": now, "pending": True})
    signal(db, delivery_topic(repo))
    return True


def pending_deliveries(db: Db, repo: str) -> dict[int, str]:
    """Their hints by id, oldest first."""
    return {row.id: row.hint for row in db.execute(_PENDING, {"repo": repo})}


def mark_handled(db: Db, ids: Collection[int]) -> None:
    db.execute(deliveries.update().where(deliveries.c.id.in_(ids)).values(pending=False))


def forget_deliveries_before(db: Db, time: datetime) -> None:
    db.execute(deliveries.delete().where(deliveries.c.received < time))


def approver(db: Db, repo: str, commit: str) -> str | None:
    query = select(approvals.c.actor).where(approvals.c.repo == repo, approvals.c.commit == commit)
    return db.scalars(query).first()


def add_approval(db: Db, repo: str, commit: str, actor: str, now: datetime) -> None:
    if approver(db, repo, commit) is None:
        db.execute(approvals.insert().values(repo=repo, commit=commit, actor=actor, time=now))
        audit.record(db, now, actor, "approve", f"{repo}@{commit}")
