"""How a run ends: when its last job has, or because someone cancels it."""

from flows.errors import ConflictError
from flows.wire.status import Reason, Status, worst
from orchestrator.farm import Farm
from orchestrator.store import attempts, jobs, queue, results, runs
from orchestrator.store.database import Db, signal
from orchestrator.store.records import Job, Purpose, Run, Stage
from orchestrator.store.signals import RUN_FINISHED, STOPPING


def end_if_done(farm: Farm, db: Db, run: Run) -> None:
    now = farm.now()
    if run.finished or not jobs.all_done(db, run.id):
        runs.update(db, run.id, now)
        return
    if run.options.tests and run.purpose == Purpose.FLOW:
        _require_selected_tests(db, run, jobs.of_run(db, run.id))
    outcomes = jobs.outcomes(db, run.id)
    cancelled = any(status == Status.CANCELLED for status, _ in outcomes)
    runs.update(
        db,
        run.id,
        now,
        status=Status.CANCELLED if cancelled else worst(status for status, _ in outcomes),
        blocking=cancelled or any(blocking for _, blocking in outcomes),
        finished=now,
    )
    signal(db, RUN_FINISHED)


def _require_selected_tests(db: Db, run: Run, done: list[Job]) -> None:
    """A job need not hold the tests that `--test` names, but some job must have executed each."""
    testing = [job for job in done if job.spec.selection.tests]
    ids = [attempt.id for attempt in attempts.of_jobs(db, [job.result_id for job in testing])]
    missing = sorted(set(run.options.tests) - results.executed_tests(db, ids))
    if missing and not any(job.blocking for job in testing):
        message = f"no job executed the test {', '.join(missing)}; check the id given to --test"
        for job in testing:
            failure = {"status": Status.FAILED, "reason": Reason.NO_TESTS, "message": message}
            jobs.update(db, job.id, blocking=True, usable=False, **failure)


def cancel(farm: Farm, db: Db, run: Run, by: str) -> None:
    """Stop what is left of a run. It ends once its workers have stopped its processes.

    `by` completes "cancelled by ...": a name, or a cause such as "a newer push".
    """
    if run.finished or run.cancelled_by:
        return
    runs.update(db, run.id, farm.now(), cancelled_by=by)
    jobs.wake_unfinished(db, run.id, halt=Reason.CANCELLED)
    queue.remove_run(db, run.id)
    for attempt in attempts.live(db, run.scope):
        if attempt.run_id != run.id:
            continue
        if attempt.nonce is None:
            attempts.delete(db, attempt.id)
        else:
            attempts.update(db, attempt.id, stopping=True)
            signal(db, STOPPING)


def cancel_run(farm: Farm, run_id: int, actor: str) -> None:
    with farm.write() as db:
        run = runs.get(db, run_id)
        if run.finished and run.status != Status.CANCELLED:
            raise ConflictError(f"run {run_id} has already ended: {run.status}")
        cancel(farm, db, run, actor)


def abandon(farm: Farm, db: Db, scope: str) -> None:
    """End the runs of a single-process rigci that is gone, since no scheduler will."""
    now, message = farm.now(), "the rigci process that ran it ended first"
    ended = {"status": Status.CANCELLED, "reason": Reason.CANCELLED, "message": message}
    for attempt in attempts.live(db, scope):
        attempts.update(db, attempt.id, live=False, nonce=None, finished=now, **ended)
    for run in runs.unfinished(db, scope=scope):
        queue.remove_run(db, run.id)
        for job in jobs.of_run(db, run.id):
            if job.stage != Stage.DONE:
                jobs.update(db, job.id, stage=Stage.DONE, dirty=False, finished=now, **ended)
        runs.update(db, run.id, now, finished=now, **ended)
        signal(db, RUN_FINISHED)
