"""Queries about the accepted levels of metrics, and the losses that pull requests were allowed."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import func, select

from rigci.flows.wire.spec import JobSpec
from rigci.orchestrator.model.triage import Allowance, Cause, Gauge, Loss, Noise
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.tables.history import allowances, levels


@dataclass(frozen=True, kw_only=True, slots=True)
class Level:
    """The commit that the default branch holds a metric to, since figures differ by device."""

    id: int | None = None
    variant: int
    metric: str
    repo: str
    flow: str
    job: str
    commit: str
    job_id: int
    """The job whose figure it is."""
    cause: Cause
    actor: str = ""
    value: float
    gauges: dict[str, Gauge] = field(default_factory=dict)
    noise: Noise = Noise()  # noqa: RUF009 - a tuple
    loss: Loss | None = None
    """The latest that was confirmed against it."""


def of_variant(db: Db, variant: int) -> dict[str, list[Level]]:
    """By metric, newest first."""
    query = select(levels).where(levels.c.variant == variant).order_by(levels.c.id.desc())
    found: dict[str, list[Level]] = defaultdict(list)
    for row in db.execute(query).mappings():
        found[row["metric"]].append(Level(**row))
    return found


def present(db: Db, repo: str, **equal: str) -> list[Level]:
    """Each metric's newest."""
    newest = select(func.max(levels.c.id)).filter_by(repo=repo, **equal)
    newest = newest.group_by(levels.c.variant, levels.c.metric)
    rows = db.execute(select(levels).where(levels.c.id.in_(newest))).mappings()
    return [Level(**row) for row in rows]


def last_change(db: Db, spec: JobSpec) -> int:
    """The newest job that moved one of these metrics' levels, or fell short of one."""
    found = present(db, spec.repo, flow=spec.flow, job=spec.job.name)
    return max((max(one.job_id, one.loss.job_id if one.loss else 0) for one in found), default=0)


def add(db: Db, level: Level) -> None:
    """It takes the place of the metric's present level, which no longer needs its gauges."""
    db.execute(
        levels.update().filter_by(variant=level.variant, metric=level.metric).values(gauges={})
    )
    db.execute(levels.insert(), {k: v for k, v in _values(level).items() if k != "id"})


def update(db: Db, level: Level) -> None:
    db.execute(levels.update().filter_by(id=level.id).values(_values(level)))


def _values(level: Level) -> dict[str, object]:
    return {column.name: getattr(level, column.name) for column in levels.c}


def allowed(db: Db, variant: int) -> list[tuple[str, Allowance]]:
    """Each with the commit that carries it, oldest first."""
    query = select(*allowances.c["commit", "allowance"]).filter_by(variant=variant)
    return [(commit, one) for commit, one in db.execute(query.order_by(allowances.c.id))]


def allow(db: Db, repo: str, commit: str, variant: int, allowance: Allowance) -> None:
    values = {"repo": repo, "commit": commit, "variant": variant, "allowance": allowance}
    if (commit, allowance) not in allowed(db, variant):
        db.execute(allowances.insert(), values)


def carry(db: Db, repo: str, commits: Collection[str], to: str) -> None:
    """What these commits were allowed, a commit that holds their changes is allowed too."""
    query = select(allowances).filter_by(repo=repo).where(allowances.c.commit.in_(commits))
    for row in db.execute(query.order_by(allowances.c.id)).all():
        allow(db, repo, to, row.variant, row.allowance)
