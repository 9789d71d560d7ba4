"""Cancelling a run, and ending those of a local rigci that is gone."""

from rigci.flows.errors import ConflictError
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Run, Stage
from rigci.orchestrator.store import attempts, jobs, queue, runs
from rigci.orchestrator.store.database import RUN_FINISHED, STOPPING, Db, signal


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
