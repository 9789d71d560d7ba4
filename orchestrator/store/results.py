"""Queries about what attempts produced: tries of tests, and artifacts. Neither is ever edited."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import Row, select

from flows.wire.cases import Case, CaseStatus, Try
from flows.wire.spec import Artifact
from orchestrator.store.database import Db
from orchestrator.store.tables.columns import hash_key
from orchestrator.store.tables.runs import artifacts, results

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


def as_try(row: Row[Any]) -> Try:
    case = Case(
        id=row.test,
        status=row.status,
        duration=row.duration,
        message=row.message,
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


def add_artifacts(db: Db, attempt_id: int, files: Sequence[Artifact], held: int = 0) -> None:
    rows = [
        {"attempt_id": attempt_id, "position": position, **file.model_dump()}
        for position, file in enumerate(files, held)
    ]
    db.execute(artifacts.insert(), rows)


def artifacts_of(db: Db, attempt_ids: Collection[int], **equal: str) -> list[tuple[int, Artifact]]:
    """Each with its attempt's id, oldest attempt first."""
    query = (
        select(artifacts)
        .where(artifacts.c.attempt_id.in_(attempt_ids))
        .filter_by(**equal)
        .order_by(artifacts.c.attempt_id, artifacts.c.position)
    )
    return [
        (row.attempt_id, Artifact(path=row.path, sha256=row.sha256, size=row.size, mode=row.mode))
        for row in db.execute(query)
    ]
