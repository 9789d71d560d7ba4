"""A job: its attempts, their logs and its tests."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from rigci.flows.errors import NotFoundError
from rigci.flows.wire.cases import CaseStatus
from rigci.flows.wire.report import AttemptReport, JobReport
from rigci.flows.wire.status import Status
from rigci.orchestrator.api.content import ContentResponse
from rigci.orchestrator.api.downloads import INERT
from rigci.orchestrator.api.routing import RowId
from rigci.orchestrator.model.records import Attempt
from rigci.orchestrator.operations.retention import is_expired
from rigci.orchestrator.reports.html.cards import cards
from rigci.orchestrator.reports.html.render import summaries
from rigci.orchestrator.reports.run import run_reports
from rigci.orchestrator.store import attempts, jobs, listings, runs
from rigci.orchestrator.triage.results import Reading
from rigci.orchestrator.triage.verdicts import settled
from rigci.orchestrator.web.logs import Excerpt, excerpt, folds, search
from rigci.orchestrator.web.places import first_error, of_test
from rigci.orchestrator.web.visits import Number, Skip, TheVisit, Visit, Words, page

router = APIRouter()

_FAILURES = 10
_FILES = 8
_TESTS = 200

Offset = Annotated[int, Query(ge=0, lt=2**53)]


@router.get("/jobs/{job_id}")
def show_job(
    visit: TheVisit,
    job_id: RowId,
    attempt: Number = None,
    at: Number = None,
    line: Number = None,
    to: Number = None,
    test: str = "",
    q: Words = "",
    start: Offset = 0,
) -> Response:
    with visit.farm.read() as db:
        run = runs.get(db, listings.run_of(db, job_id))
        visit.may_read(run.repo)
        (report,) = run_reports(visit.farm, db, [run])
        files = listings.files(db, run.id, job_id, limit=_FILES)
    job = next(one for one in report.jobs if one.id == job_id)
    shown = _attempt_to_show(job, attempt)
    if shown and test:
        named = (one for one in job.failures if (one.test, one.attempt) == (test, shown.id))
        own = min(named, key=lambda one: one.log_offset != at, default=None)
        at = of_test(visit.farm.log(shown.id), shown, test, own.message if own else "", at)
    return page(
        visit,
        "job.html",
        200,
        repo=run.repo,
        run=report,
        job=job,
        cards=cards([report], _FAILURES, job=job_id),
        files=files,
        attempt=shown,
        **(_log_of(visit, job, shown, at, to, line, q, start) if shown else {}),
    )


def _attempt_to_show(job: JobReport, asked: int | None) -> AttemptReport | None:
    """Unless one is asked for, the one with most to say among each shard's latest."""
    if asked is not None:
        found = next((one for one in job.attempts if one.id == asked), None)
        if found is None:
            raise NotFoundError(f"the job {job.name} has no attempt {asked}")
        return found
    blamed = {failure.attempt for failure in job.failures if failure.blocking}
    return min(
        {one.shard: one for one in job.attempts}.values(),
        key=lambda one: (one.id not in blamed, one.status is Status.PASSED, one.shard),
        default=None,
    )


def _log_of(
    visit: Visit,
    job: JobReport,
    attempt: AttemptReport,
    at: int | None,
    to: int | None,
    line: int | None,
    words: str,
    start: int,
) -> dict[str, object]:
    log = visit.farm.log(attempt.id)
    error = first_error(log, attempt, job.failures)
    asked = log.offset_of(line) if line else at
    focus = error if asked is None else min(asked, log.size - 1)
    return {
        "size": log.size,
        "expired": is_expired(log),
        "error": error,
        "focus": focus,
        "folds": folds(log, attempt, focus, to),
        "words": words,
        "start": start,
        "found": search(log, words, start) if words else None,
        "summaries": summaries([(job, attempt)]),
    }


def _readable(visit: Visit, attempt_id: int) -> Attempt:
    with visit.farm.read() as db:
        attempt = attempts.get(db, attempt_id)
        visit.may_read(runs.get(db, attempt.run_id).repo)
    return attempt


@router.get("/attempts/{attempt_id}/lines")
def get_lines(
    visit: TheVisit, attempt_id: RowId, start: Offset, end: Offset, at: Number = None
) -> Response:
    """Without `at`, only the gap that stands for them."""
    attempt = _readable(visit, attempt_id)
    log = visit.farm.log(attempt_id)
    found = Excerpt(start, end) if at is None else excerpt(log, start, end, at)
    return page(visit, "lines.html", attempt=attempt, excerpt=found)


@router.get("/attempts/{attempt_id}/matches")
def get_matches(
    visit: TheVisit,
    attempt_id: RowId,
    q: Annotated[str, Query(min_length=1, max_length=500)],
    start: Offset = 0,
) -> Response:
    attempt = _readable(visit, attempt_id)
    found = search(visit.farm.log(attempt_id), q, start)
    return page(visit, "matches.html", attempt=attempt, words=q, found=found, start=start)


@router.get("/attempts/{attempt_id}/log")
def get_raw_log(visit: TheVisit, attempt_id: RowId) -> Response:
    _readable(visit, attempt_id)
    log = visit.farm.log(attempt_id)
    name = f"attempt-{attempt_id}.log"
    return ContentResponse(
        lambda start, size: log.chunks(start, start + size), log.size, "text/plain", INERT, name
    )


@router.get("/attempts/{attempt_id}/summary")
def get_summary(visit: TheVisit, attempt_id: RowId) -> Response:
    return PlainTextResponse(_readable(visit, attempt_id).summary, headers=INERT)


@router.get("/jobs/{job_id}/tests")
def list_tests(
    visit: TheVisit,
    job_id: RowId,
    q: Words = "",
    status: CaseStatus | Literal[""] = "",
    skip: Skip = 0,
) -> Response:
    with visit.farm.read() as db:
        job = jobs.get(db, job_id)
        visit.may_read(job.spec.repo)
        reading = Reading(db, job)
        tests = settled(reading, job.findings.failures) if status else {}
        found = listings.tries(
            db,
            [attempt.id for attempt in reading.final],
            words=q,
            status=status or None,
            counted={key: one.status for key, one in tests.items()},
            limit=_TESTS + 1,
            skip=skip,
        )
    return page(
        visit,
        "job_tests.html",
        repo=job.spec.repo,
        job=job,
        tries=found[:_TESTS],
        later=skip + _TESTS if len(found) > _TESTS else None,
        words=q,
        status=status,
    )
