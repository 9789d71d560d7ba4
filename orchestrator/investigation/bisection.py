"""Finding the first commit on which a run's failure shows, by hidden runs of the failing tests."""

import logging
from dataclasses import replace

from flows.errors import ConflictError, NotFoundError
from flows.wire.history import BisectionReport
from flows.wire.status import Status, Verdict
from orchestrator.farm import Farm
from orchestrator.investigation.probes import Prober
from orchestrator.scheduling.reading import Reading
from orchestrator.store import inquiries, jobs, rollups, runs
from orchestrator.store.database import DatabaseError, Db, signal
from orchestrator.store.inquiries import TRIAGE, Bisection
from orchestrator.store.records import Job, Purpose, Run

logger = logging.getLogger(__name__)


def start(farm: Farm, db: Db, run_id: int) -> None:
    """At low priority. Asking again changes nothing, unless no culprit was found.

    Raises ConflictError for a run that has nothing to bisect.
    """
    run = runs.get(db, run_id)
    known = inquiries.find_bisection(db, run_id)
    if known and (len(known.candidates) == 1 if known.finished else known.scope == farm.scope):
        return
    if run.purpose is not Purpose.FLOW:
        raise ConflictError(f"run {run_id} is one of triage's own; `rigci runs` lists the others")
    if not run.finished:
        raise ConflictError(f"run {run_id} is {run.status}; only a finished run can be bisected")
    if run.fork and not farm.local:
        raise ConflictError(f"run {run_id} is a fork's, whose earlier commits nobody has approved")
    job, tests = _subject(db, run)
    fresh = Bisection(run_id=run_id, scope=farm.scope, job_id=job.id, tests=tests, marks={})
    inquiries.save_bisection(db, fresh)
    signal(db, TRIAGE)


def _subject(db: Db, run: Run) -> tuple[Job, tuple[str, ...]]:
    """The newest breakage: an older one in the same run has a culprit of its own."""
    choices: list[tuple[tuple[bool, bool, int], Job, str | None]] = []
    for job in jobs.of_run(db, run.id):
        if job.status is not Status.FAILED:
            continue
        since: dict[str, int] = {}
        for hardware in Reading(db, job).hardware:
            since |= rollups.failing_since_runs(db, job.spec, hardware)
        for failure in job.findings.failures:
            if failure.verdict not in (Verdict.FLAKY, Verdict.INFRA) and not failure.metric:
                began = min(since.get(failure.test or "", run.id), run.id)
                rank = (failure.blocking, failure.verdict is Verdict.NEW, began)
                choices.append((rank, job, failure.test))
    if not choices:
        raise ConflictError(f"run {run.id} ({run.status}) has no failed test or step to bisect")
    best, job, _ = max(choices, key=lambda choice: choice[0])
    return job, tuple(test for rank, of, test in choices if test and rank == best and of is job)


def report(db: Db, run_id: int) -> BisectionReport | None:
    bisection = inquiries.find_bisection(db, run_id)
    return _report(db, bisection) if bisection else None


def newest(db: Db, repo: str, limit: int = 20) -> list[BisectionReport]:
    return [_report(db, one) for one in inquiries.newest_bisections(db, repo, limit)]


def _report(db: Db, bisection: Bisection) -> BisectionReport:
    run = runs.get(db, bisection.run_id)
    return BisectionReport(
        run=run.id,
        repo=run.repo,
        flow=run.flow,
        job=jobs.get(db, bisection.job_id).name,
        tests=bisection.tests,
        finished=bisection.finished,
        culprit=bisection.candidates[0] if len(bisection.candidates) == 1 else None,
        title=bisection.title,
        candidates=bisection.candidates,
        marks=dict(bisection.marks),
        message=bisection.message,
    )


def advance_all(farm: Farm) -> None:
    with farm.read() as db:
        due = [one for one in inquiries.open_bisections(db, farm.scope) if _is_due(farm, db, one)]
    for bisection in due:
        try:
            _advance(farm, bisection)
        except DatabaseError:
            raise
        except Exception as error:
            logger.error("run %s cannot be bisected", bisection.run_id, exc_info=error)
            with farm.write() as db:
                message = f"rigci failed to bisect this run: {error}"
                _save(farm, db, bisection, replace(bisection, finished=True, message=message))


def _is_due(farm: Farm, db: Db, bisection: Bisection) -> bool:
    if bisection.probe is None or (bisection.deadline and bisection.deadline <= farm.now()):
        return True
    try:
        return runs.get(db, bisection.probe).finished is not None
    except NotFoundError:
        return True


def _advance(farm: Farm, stored: Bisection) -> None:
    while True:
        with farm.read() as db:
            prober = Prober(farm, db, stored)
            state, draft = prober.next_probe()
        with farm.write() as db:
            if inquiries.find_bisection(db, stored.run_id) != stored:
                return
            if draft:
                state = prober.launch(db, state, draft)
            _save(farm, db, stored, state)
            # A probe that another bisection has already made needs no waiting for.
            if state.finished or state.probe is None or not _is_due(farm, db, state):
                return
        stored = state


def _save(farm: Farm, db: Db, before: Bisection, after: Bisection) -> None:
    if after != before:
        inquiries.save_bisection(db, after)
    if after.finished:
        runs.update(db, after.run_id, farm.now())
