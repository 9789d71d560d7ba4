"""Cancelling a run, and ending those of a local rigci that is gone."""

from dataclasses import replace

from rigci.flows.errors import ConflictError
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator import lifecycle
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab.leases import stop_attempts
from rigci.orchestrator.model.records import Judgement, Run, Stage
from rigci.orchestrator.store import attempts, jobs, queue, runs
from rigci.orchestrator.store.database import RUN_FINISHED, Db, signal


def cancel(farm: Farm, db: Db, run: Run, by: str) -> None:
    """Stop what is left of a run. It ends once its workers have stopped its processes.

    `by` completes "cancelled by ...": a name, or a cause such as "a newer push".
    """
    if run.finished or run.cancelled_by:
        return
    runs.update(db, run.id, farm.now(), cancelled_by=by)
    lifecycle.cancel(db, run.id)
    stop_attempts(db, attempts.of_runs(db, [run.id], ()))


def cancel_run(farm: Farm, run_id: int, actor: str) -> None:
    with farm.write() as db:
        run = runs.get(db, run_id)
        if run.finished and run.status != Status.CANCELLED:
            raise ConflictError(f"run {run_id} has already ended: {run.status}")
        cancel(farm, db, run, actor)


def abandon(farm: Farm, db: Db, scope: str) -> None:
    """End the runs of a single-process rigci that is gone, since no scheduler will."""
    now, message = farm.now(), "the rigci process that ran it ended first"
    ending = Judgement(status=Status.CANCELLED, reason=Reason.CANCELLED, message=message)
    for attempt in attempts.live(db, scope):
        lifecycle.abandon(db, attempt, message, now)
    for run in runs.unfinished(db, scope=scope):
        queue.remove_run(db, run.id)
        for job in jobs.of_run(db, run.id):
            if job.stage != Stage.DONE:
                lifecycle.end(db, job, replace(ending, findings=job.findings), now)
        runs.update(
            db,
            run.id,
            now,
            finished=now,
            status=ending.status,
            reason=ending.reason,
            message=message,
        )
        signal(db, RUN_FINISHED)
