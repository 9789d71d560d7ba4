"""One row for each test in each setting, kept up as jobs are judged, so that lists are quick."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from importlib import import_module

from sqlalchemy import Executable, bindparam, case, func, select
from sqlalchemy.dialects.sqlite import Insert

from rigci.flows.wire.cases import CaseStatus
from rigci.flows.wire.spec import JobSpec
from rigci.orchestrator.model.records import Run
from rigci.orchestrator.model.triage import RECENT_RUNS, Hardware, History
from rigci.orchestrator.store import runs
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.tables.columns import hash_key
from rigci.orchestrator.store.tables.history import flakes, series

_NEW_WEIGHT = 0.3
_DOUBTED = timedelta(days=7)
"""How long before its quarantine a device may have been making tests look flaky."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Sample:
    """How one test did in one job."""

    test: str
    status: CaseStatus
    duration: float | None
    symptom: str = ""
    device: str | None = None


def variant(spec: JobSpec, hardware: Hardware) -> int:
    """With a test's id, its identity. The shard, worker and serial are no part of it.

    It is stored, so each part is spelled out: a new field of `Hardware` must not change it.
    """
    parts = [spec.repo, spec.flow, spec.job.name, spec.inputs, [hardware.soc, hardware.virtual]]
    return hash_key(json.dumps(parts, sort_keys=True))


def record(
    db: Db,
    run: Run,
    spec: JobSpec,
    hardware: Hardware,
    samples: Collection[Sample],
    now: datetime,
    *,
    on_branch: bool,
) -> None:
    """Only what happened `on_branch` is ever evidence; the rest fills lists and balances shards."""
    # A rerun of an old commit is no news of the branch, so it has the place of what it repeats.
    first = run
    while first.rerun_of and (earlier := runs.get_many(db, [first.rerun_of])):
        first = earlier[first.rerun_of]
    place = 0 if first.rerun_of else first.id
    shared = {
        "variant": variant(spec, hardware),
        "repo": spec.repo,
        "flow": spec.flow,
        "job": spec.job.name,
        "inputs": spec.inputs,
        "soc": hardware.soc or None,
        "virtual": hardware.virtual,
        "runs": 1,
        "branch_runs": int(on_branch),
        "branch_run": place if on_branch else 0,
        "last_seen": now,
    }
    rows = []
    for sample in samples:
        failing = on_branch and sample.status is CaseStatus.FAILED
        own = {
            "test_key": hash_key(sample.test),
            "test": sample.test,
            "flakes": int(sample.status is CaseStatus.FLAKY),
            "failures": int(failing),
            "duration": sample.duration,
            "failing_since": run.commit if failing else None,
            "failing_since_run": run.id if failing else None,
        }
        rows.append(shared | own)
    if rows:
        db.execute(_upsert(db.dialect.name), rows)
    for sample in samples:
        if sample.status is CaseStatus.FLAKY:
            add_flake(db, variant(spec, hardware), sample, now, on_branch)


@cache
def _upsert(dialect: str) -> Executable:
    # Only the dialect in use is imported, which a local run's start gains by.
    insert: Insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(series)
    old, new = series.c, insert.excluded
    # Runs end in any order; only a later one may start or end a spell of failure.
    stale = new.branch_run < old.branch_run
    average = old.duration * (1 - _NEW_WEIGHT) + new.duration * _NEW_WEIGHT
    sums = {name: old[name] + new[name] for name in ("runs", "flakes", "branch_runs", "failures")}
    spell = {
        name: case(
            (stale, old[name]), (new.failures > 0, func.coalesce(old[name], new[name])), else_=None
        )
        for name in ("failing_since", "failing_since_run")
    }
    return insert.on_conflict_do_update(
        index_elements=["variant", "test_key"],
        set_={
            **sums,
            **spell,
            "duration": func.coalesce(average, new.duration, old.duration),
            "branch_run": case((stale, old.branch_run), else_=new.branch_run),
            "last_seen": new.last_seen,
        },
    )


def add_flake(db: Db, key: int, sample: Sample, now: datetime, on_branch: bool) -> None:
    which = {"variant": key, "test_key": hash_key(sample.test)}
    count = db.scalar(select(series.c.branch_runs).filter_by(**which)) if on_branch else None
    what = {"branch_runs": count, "symptom": sample.symptom, "device": sample.device, "time": now}
    db.execute(flakes.insert(), which | what)


def withdraw_flakes(db: Db, serial: str, now: datetime) -> None:
    doubted = (flakes.c.device == serial, flakes.c.time > now - _DOUBTED)
    gone = db.execute(
        flakes.delete().where(*doubted).returning(flakes.c.variant, flakes.c.test_key)
    )
    lower = series.update().values(flakes=series.c.flakes - 1)
    lower = lower.where(series.c.variant == bindparam("of"), series.c.test_key == bindparam("key"))
    if rows := [{"of": of, "key": key} for of, key in gone]:
        db.execute(lower, rows)


def histories(
    db: Db, spec: JobSpec, hardware: Hardware, tests: Iterable[str]
) -> dict[str, History]:
    key, found = variant(spec, hardware), {}
    ever_flaked = select(*series.c["test", "test_key", "branch_runs"]).where(
        series.c.variant == key, series.c.flakes > 0
    )
    wanted = set(tests)
    for row in db.execute(ever_flaked).all():
        if row.test not in wanted:
            continue
        query = select(*flakes.c["symptom", "branch_runs"]).filter_by(
            variant=key, test_key=row.test_key
        )
        seen = db.execute(query.where(flakes.c.branch_runs.is_not(None))).all()
        recent = [symptom for symptom, when in seen if row.branch_runs - when < RECENT_RUNS]
        found[row.test] = History(
            runs=row.branch_runs, flakes=len(seen), symptoms=frozenset(recent)
        )
    return found


def flake_ages(db: Db, spec: JobSpec, hardware: Hardware, test: str) -> tuple[int, list[int]]:
    """How often the test has run on the branch, and how many runs ago each of its flakes was."""
    which = {"variant": variant(spec, hardware), "test_key": hash_key(test)}
    count = db.scalar(select(series.c.branch_runs).filter_by(**which)) or 0
    times = db.scalars(select(flakes.c.branch_runs).filter_by(**which))
    return count, [count - when for when in times if when is not None]


def failing_since_runs(db: Db, spec: JobSpec, hardware: Hardware) -> dict[str, int]:
    query = select(series.c.test, series.c.failing_since_run).where(
        series.c.variant == variant(spec, hardware), series.c.failing_since_run.is_not(None)
    )
    return dict(db.execute(query).all())


def backdate(db: Db, spells: Mapping[str, int], culprit: str, later: Collection[str]) -> None:
    """Tests that were first seen failing on one of the `later` commits began at the culprit.

    `spells` has the run in which each was first seen failing, perhaps in several jobs.
    """
    for test, run_id in spells.items():
        spell = series.update().filter_by(test_key=hash_key(test), failing_since_run=run_id)
        db.execute(spell.where(series.c.failing_since.in_(later)).values(failing_since=culprit))


def durations(db: Db, spec: JobSpec, choices: Iterable[Hardware]) -> dict[str, float]:
    """From the first class of device that has any."""
    for hardware in choices:
        query = select(series.c.test, series.c.duration).where(
            series.c.variant == variant(spec, hardware), series.c.duration.is_not(None)
        )
        if found := dict(db.execute(query).all()):
            return found
    return {}


def forget_before(db: Db, moment: datetime) -> None:
    """Drop the tests that have not run since then."""
    old = select(series.c.test_key).where(
        series.c.variant == flakes.c.variant,
        series.c.test_key == flakes.c.test_key,
        series.c.last_seen < moment,
    )
    db.execute(flakes.delete().where(old.exists()))
    db.execute(series.delete().where(series.c.last_seen < moment))
