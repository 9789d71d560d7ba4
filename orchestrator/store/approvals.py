"""Which forks' commits a maintainer has allowed to run."""

from datetime import datetime

from sqlalchemy import select

from orchestrator.store import audit
from orchestrator.store.database import Db
from orchestrator.store.tables.service import approvals


def approver(db: Db, repo: str, commit: str) -> str | None:
    query = select(approvals.c.actor).where(approvals.c.repo == repo, approvals.c.commit == commit)
    return db.scalars(query).first()


def add(db: Db, repo: str, commit: str, actor: str, now: datetime) -> None:
    if approver(db, repo, commit) is None:
        db.execute(approvals.insert().values(repo=repo, commit=commit, actor=actor, time=now))
        audit.record(db, now, actor, "approve", f"{repo}@{commit}")
