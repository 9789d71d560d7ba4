"""What people ask about tests. Lists read the rollups, and one test's history reads an index.

`repos` limits an answer to those repositories; None means all.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, func, select, true

from rigci.flows.wire.cases import CaseStatus, Counts, overall
from rigci.flows.wire.history import CaseHistory, Execution, Mute, OnDevice, Overview, Series
from rigci.flows.wire.status import Status
from rigci.orchestrator.model.records import Purpose
from rigci.orchestrator.store.database import Db, records
from rigci.orchestrator.store.tables.columns import hash_key
from rigci.orchestrator.store.tables.history import mutes, series
from rigci.orchestrator.store.tables.runs import attempts, jobs, results, runs

Repos = Collection[str] | None

_CURRENT = timedelta(days=30)
"""A test that has not run for this long is left out of lists, since it is probably gone."""
_TRIES_READ = 5000


def _within(column: ColumnElement[str], repos: Repos) -> ColumnElement[bool]:
    return true() if repos is None else column.in_(repos)


def _select(repos: Repos) -> Select[*tuple[Any, ...]]:
    return select(*series.c[tuple(Series.model_fields)]).where(_within(series.c.repo, repos))


def _fetch(db: Db, query: Select[*tuple[Any, ...]]) -> tuple[Series, ...]:
    return tuple(records(Series, db, query))


def overview(
    db: Db, now: datetime, repos: Repos = None, *, search: str = "", limit: int = 10
) -> Overview:
    """The flakiest, slowest and longest-failing tests whose ids hold `search`."""
    query = _select(repos).where(series.c.last_seen > now - _CURRENT).limit(limit)
    if search:
        query = query.where(series.c.test.icontains(search, autoescape=True))
    # One flake in one run is not worse than 30 in 100.
    rate = series.c.flakes * 1.0 / (series.c.runs + 3)
    flaky = query.where(series.c.flakes > 0).order_by(rate.desc(), series.c.test)
    slow = query.where(series.c.duration.is_not(None)).order_by(series.c.duration.desc())
    failing = query.where(series.c.failing_since.is_not(None))
    muted = active_mutes(db, now, repos)
    return Overview(
        flakiest=_fetch(db, flaky),
        slowest=_fetch(db, slow),
        failing=_fetch(db, failing.order_by(series.c.failing_since_run, series.c.test)),
        muted=tuple(mute for mute in muted if search.lower() in mute.test.lower()),
    )


def search(db: Db, words: str, repos: Repos = None, limit: int = 50) -> tuple[Series, ...]:
    query = _select(repos).where(series.c.test.icontains(words, autoescape=True))
    return _fetch(db, query.order_by(series.c.test, series.c.job).limit(limit))


def of_test(db: Db, now: datetime, test: str, repos: Repos = None, limit: int = 200) -> CaseHistory:
    """Everything is empty for an id that never ran. Devices are counted over `limit` executions."""
    own = _select(repos).where(series.c.test_key == hash_key(test))
    executions = _executions(db, test, repos, limit)
    statuses: dict[tuple[str, bool, str], list[CaseStatus]] = defaultdict(list)
    for one in executions:
        statuses[one.soc or "", one.virtual, one.device or ""].append(one.status)
    return CaseHistory(
        test=test,
        series=_fetch(db, own.order_by(series.c.repo, series.c.flow, series.c.job)),
        devices=tuple(
            OnDevice(device=device or None, soc=soc or None, virtual=virtual, tests=Counts.of(seen))
            for (soc, virtual, device), seen in sorted(statuses.items())
        ),
        executions=executions,
        muted=tuple(mute for mute in active_mutes(db, now, repos) if mute.test == test),
    )


def _executions(db: Db, test: str, repos: Repos, limit: int) -> tuple[Execution, ...]:
    # The limit is inside, so that the index decides the order of the joins.
    latest = (
        select(*results.c["attempt_id", "position", "step", "status", "duration", "message"])
        .where(results.c.test_key == hash_key(test))
        .order_by(results.c.attempt_id.desc())
        .limit(min(limit * 10, _TRIES_READ))
        .subquery()
    )
    query = (
        select(
            latest,
            *runs.c["repo", "flow", "commit", "branch", "pr"],
            *attempts.c["run_id", "job_id", "placed", "device", "soc", "virtual"],
            attempts.c.status.label("ending"),
            jobs.c.name,
        )
        .join_from(latest, attempts, attempts.c.id == latest.c.attempt_id)
        .join(runs, runs.c.id == attempts.c.run_id)
        .join(jobs, jobs.c.id == attempts.c.job_id)
        .where(runs.c.purpose == Purpose.FLOW, _within(runs.c.repo, repos))
    )
    tries: dict[tuple[int, int], list[Row[*tuple[Any, ...]]]] = defaultdict(list)
    for row in sorted(db.execute(query), key=lambda row: (-row.attempt_id, row.position)):
        tries[row.attempt_id, row.step].append(row)
    return tuple(_execution(rows) for rows in list(tries.values())[:limit])


def _execution(tries: Sequence[Row[*tuple[Any, ...]]]) -> Execution:
    row = next((row for row in tries if row.status is CaseStatus.FAILED), tries[0])
    as_stored = ("repo", "flow", "commit", "branch", "pr", "job_id", "device", "soc", "virtual")
    return Execution(
        **{name: getattr(row, name) for name in as_stored},
        run=row.run_id,
        job=row.name,
        attempt=row.attempt_id,
        time=row.placed,
        withdrawn=row.ending is Status.ERROR,
        status=overall(one.status for one in tries),
        tries=len(tries),
        duration=row.duration,
        message=row.message,
    )


def repos_with(db: Db, test: str) -> list[str]:
    query = select(series.c.repo).where(series.c.test_key == hash_key(test))
    return sorted(db.scalars(query.distinct()))


def similar_ids(db: Db, words: str, repos: Repos = None, limit: int = 5) -> list[str]:
    query = select(series.c.test).where(
        _within(series.c.repo, repos), series.c.test.icontains(words, autoescape=True)
    )
    return list(
        db.scalars(query.group_by(series.c.test).order_by(func.length(series.c.test)).limit(limit))
    )


def active_mutes(db: Db, now: datetime, repos: Repos = None) -> list[Mute]:
    query = select(*mutes.c[tuple(Mute.model_fields)]).order_by(mutes.c.until, mutes.c.test)
    query = query.where(mutes.c.until > now, _within(mutes.c.repo, repos))
    return records(Mute, db, query)


def add_mute(db: Db, mute: Mute) -> None:
    remove_mute(db, mute.repo, mute.test)
    db.execute(mutes.insert(), {**dict(mute), "test_key": hash_key(mute.test)})


def remove_mute(db: Db, repo: str, test: str) -> None:
    db.execute(mutes.delete().where(mutes.c.repo == repo, mutes.c.test_key == hash_key(test)))
