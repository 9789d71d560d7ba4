"""What attempts produced, which is never edited, and which of it may serve as evidence."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import ColumnElement, Row, and_, bindparam, func, or_, select

from rigci.flows.wire.cases import Case, CaseStatus, Try
from rigci.flows.wire.spec import Artifact, Trust
from rigci.flows.wire.status import Status
from rigci.orchestrator.model.records import Attempt, Job, Purpose, Run, Stage
from rigci.orchestrator.store import jobs as job_queries
from rigci.orchestrator.store import runs as run_queries
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.tables.columns import hash_key
from rigci.orchestrator.store.tables.history import withdrawals
from rigci.orchestrator.store.tables.runs import artifacts, jobs, results, runs

_LARGEST = 2**62


def _bounded(number: int | None) -> int | None:
    """A report may name any line number; the column holds 64 bits."""
    return None if number is None else max(0, min(number, _LARGEST))


def add_tries(db: Db, attempt_id: int, first: int, tries: Sequence[Try]) -> None:
    rows = [
        {
            "attempt_id": attempt_id,
            "position": position,
            "test": one.case.id,
            "test_key": hash_key(one.case.id),
            "group": one.case.group,
            "step": _bounded(one.step),
            "number": _bounded(one.number),
            "alone": one.alone,
            "status": one.case.status,
            "duration": one.case.duration,
            "message": one.case.message,
            "file": one.case.file,
            "line": _bounded(one.case.line),
            "log_offset": _bounded(one.log_offset),
        }
        for position, one in enumerate(tries, first)
    ]
    db.execute(results.insert(), rows)


def as_try(row: Row[Any], message: str | None = None) -> Try:
    case = Case(
        id=row.test,
        status=row.status,
        duration=row.duration,
        message=row.message if message is None else message,
        file=row.file,
        line=row.line,
        group=row.group,
    )
    return Try(
        case=case, step=row.step, number=row.number, alone=row.alone, log_offset=row.log_offset
    )


def tries(db: Db, attempt_id: int) -> Iterator[Try]:
    """In running order."""
    query = select(results).where(results.c.attempt_id == attempt_id).order_by(results.c.position)
    return map(as_try, db.execute(query))


def executed_tests(db: Db, attempt_ids: Collection[int]) -> set[str]:
    ran = (results.c.attempt_id.in_(attempt_ids), results.c.status != CaseStatus.SKIPPED)
    return set(db.scalars(select(results.c.test).where(*ran).distinct()))


def add_artifacts(db: Db, attempt_id: int, files: Sequence[Artifact], first: int = 0) -> None:
    rows = [
        {"attempt_id": attempt_id, "position": position, **vars(file)}
        for position, file in enumerate(files, first)
    ]
    db.execute(artifacts.insert(), rows)


def artifacts_of(db: Db, attempt_ids: Collection[int], **equal: str) -> list[tuple[int, Artifact]]:
    """Each with its attempt's id, oldest attempt first."""
    query = (
        select(*artifacts.c["attempt_id", "path", "sha256", "size", "mode", "bundle", "start"])
        .where(artifacts.c.attempt_id.in_(attempt_ids))
        .filter_by(**equal)
        .order_by(artifacts.c.attempt_id, artifacts.c.position)
    )
    return [
        (
            attempt_id,
            Artifact(path=path, sha256=sha256, size=size, mode=mode, bundle=bundle, start=start),
        )
        for attempt_id, path, sha256, size, mode, bundle, start in db.execute(query).all()
    ]


NO_PULL = func.coalesce(runs.c.pr, 0) == 0
"""Given `pr IS NULL`, SQLite would walk the index of pull requests through every other run."""

_KEYS_AT_ONCE = 500
_messages: WeakKeyDictionary[object, dict[str, str]] = WeakKeyDictionary()
"""By transaction. Triage reads a test's tries more than once, and most say the same."""

_NEWEST = 20


class Brief(NamedTuple):
    """A try without its words, light enough to read a million."""

    test: str
    group: str
    step: int
    number: int
    status: CaseStatus
    duration: float | None


@dataclass(frozen=True)
class Withdrawals:
    """When and why each device was last quarantined."""

    by_serial: dict[str, tuple[datetime, str]]

    def reason(self, attempt: Attempt) -> str | None:
        """Why the attempt proves nothing, if so. Putting the device back does not change that."""
        entry = self.by_serial.get(attempt.device or "")
        return entry[1] if entry and attempt.placed <= entry[0] else None

    def taint(self, attempts: Collection[Attempt]) -> bool:
        return any(self.reason(attempt) is not None for attempt in attempts)


def withdrawn(db: Db) -> Withdrawals:
    return Withdrawals({r.serial: (r.time, r.reason) for r in db.execute(select(withdrawals))})


def withdraw(db: Db, serial: str, now: datetime, reason: str) -> None:
    db.execute(withdrawals.delete().where(withdrawals.c.serial == serial))
    db.execute(withdrawals.insert(), {"serial": serial, "time": now, "reason": reason})


_of_attempt = results.c.attempt_id == bindparam("attempt_id")
_BRIEFS = select(*results.c[Brief._fields]).where(_of_attempt).order_by(results.c.position)
_TRIES = select(results).where(results.c.test_key.in_(bindparam("keys")), _of_attempt)


def briefs(db: Db, attempt_id: int) -> Iterator[Brief]:
    """In running order."""
    return (Brief(*row) for row in db.execute(_BRIEFS, {"attempt_id": attempt_id}))


def tries_of(db: Db, attempt_id: int, tests: Collection[str]) -> Iterator[Try]:
    """Each test's tries are in running order."""
    keys, known = map(hash_key, tests), _messages.setdefault(db.get_transaction(), {})
    while some := list(islice(keys, _KEYS_AT_ONCE)):
        rows = db.execute(_TRIES, {"keys": some, "attempt_id": attempt_id})
        for row in sorted(rows, key=lambda row: row.position):
            yield as_try(row, known.setdefault(row.message, row.message))


def _serves(trust: Trust) -> ColumnElement[bool]:
    """What a pull request made serves only that pull request, and a try only its sender."""
    own_code = and_(NO_PULL, ~runs.c.fork, runs.c.tried_by.is_(None))
    if trust.user:
        return or_(own_code, runs.c.tried_by == trust.user)
    if trust.pull is None:
        return own_code
    return or_(own_code, and_(runs.c.pr == trust.pull, runs.c.fork == trust.fork))


def jobs_on(
    db: Db, repo: str, flow: str, commit: str, name: str, trust: Trust, merge: str | None = None
) -> list[Job]:
    """The newest jobs of that name on the commit or its merge, hidden and unfinished ones too."""
    there = select(runs.c.id).filter_by(repo=repo, commit=commit, merge=merge, flow=flow)
    there = there.where(_serves(trust))
    query = select(jobs).where(jobs.c.run_id.in_(there), jobs.c.name == name)
    return job_queries.fetch(db, query.order_by(jobs.c.id.desc()).limit(_NEWEST))


def passes_with(db: Db, fingerprints: Collection[str]) -> list[Job]:
    """The newest jobs that really ran one of these specs and passed."""
    query = select(jobs).where(
        jobs.c.fingerprint.in_(fingerprints),
        jobs.c.stage == Stage.DONE,
        jobs.c.status == Status.PASSED,
        jobs.c.source_id.is_(None),
    )
    return job_queries.fetch(db, query.order_by(jobs.c.id.desc()).limit(_NEWEST))


def vouching_runs(
    db: Db, repo: str, commits: Collection[str], flow: str | None = None
) -> list[Run]:
    """Whole, finished runs of the repository's own code on these commits, oldest first."""
    query = select(runs).where(
        runs.c.repo == repo,
        runs.c.commit.in_(commits),
        runs.c.purpose == Purpose.FLOW,
        runs.c.status.in_([Status.PASSED, Status.FAILED, Status.ERROR]),
        ~runs.c.partial,
        _serves(Trust()),
    )
    if flow:
        query = query.where(runs.c.flow == flow)
    return sorted(run_queries.fetch(db, query), key=lambda run: run.id)
