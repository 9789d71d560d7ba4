"""Jobs' durations and metrics over a branch's latest runs."""

from dataclasses import dataclass, field

from sqlalchemy import select

from flows.wire.status import Reason, Status
from orchestrator.store.database import Db
from orchestrator.store.listings import latest_runs
from orchestrator.store.tables.runs import attempts, jobs


@dataclass(kw_only=True)
class Measured:
    """One job on one commit."""

    commit: str
    job: str
    job_id: int
    status: Status
    reason: Reason | None
    seconds: float = 0
    """Of its longest shard."""
    metrics: dict[str, list[float]] = field(default_factory=dict)


def trend(db: Db, repo: str, flow: str, branch: str) -> list[Measured]:
    """Oldest first. A job that reused a result measured nothing, and is left out."""
    ended = [Status.PASSED, Status.FAILED]
    latest = latest_runs(repo, flow, branch, ended).subquery()
    query = (
        select(
            latest.c.commit,
            *jobs.c["id", "name", "status", "reason"],
            *attempts.c["started", "finished", "metrics"],
        )
        .join_from(latest, jobs, jobs.c.run_id == latest.c.id)
        .join(attempts, attempts.c.job_id == jobs.c.id)
        .where(attempts.c.status.in_(ended))
        .order_by(latest.c.place, jobs.c.id)
    )
    found: dict[int, Measured] = {}
    for commit, job_id, job, status, reason, started, finished, metrics in db.execute(query):
        fresh = Measured(commit=commit, job=job, job_id=job_id, status=status, reason=reason)
        one = found.setdefault(job_id, fresh)
        one.seconds = max(one.seconds, (finished - started).total_seconds())
        for name, values in metrics.items():
            one.metrics.setdefault(name, []).extend(values)
    return list(found.values())
