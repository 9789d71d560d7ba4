"""Queries about the latest verdict of each branch's flows, and the messages that tell of it."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select

from rigci.orchestrator.model.records import Run
from rigci.orchestrator.store.database import Db, records, signal
from rigci.orchestrator.store.tables.service import notices, watched

NOTICE = "notice"


@dataclass(frozen=True, kw_only=True, slots=True)
class Notice:
    id: int
    repo: str
    text: str
    created: datetime


def _line(run: Run) -> dict[str, str]:
    return {"repo": run.repo, "flow": run.flow, "event": run.event, "branch": run.branch or ""}


def latest_run(db: Db, like: Run) -> int | None:
    """The last run of the same flow, event and branch that has been looked at."""
    return db.scalars(select(watched.c.run_id).filter_by(**_line(like))).first()


def set_latest_run(db: Db, run: Run) -> None:
    if not db.execute(watched.update().filter_by(**_line(run)).values(run_id=run.id)).rowcount:
        db.execute(watched.insert().values(run_id=run.id, **_line(run)))


def add_notice(db: Db, repo: str, key: str, text: str, now: datetime) -> None:
    """Of notices with the same key, only the first is ever sent."""
    if not was_noticed(db, key):
        db.execute(notices.insert().values(repo=repo, key=key, text=text, created=now))
        signal(db, NOTICE)


def was_noticed(db: Db, key: str) -> bool:
    return db.scalar(select(notices.c.id).where(notices.c.key == key)) is not None


def unsent_notices(db: Db, repo: str) -> list[Notice]:
    query = select(*notices.c["id", "repo", "text", "created"])
    query = query.where(notices.c.repo == repo, notices.c.sent.is_(None)).order_by(notices.c.id)
    return records(Notice, db, query)


def mark_sent(db: Db, notice: Notice, now: datetime) -> None:
    db.execute(notices.update().where(notices.c.id == notice.id).values(sent=now))
