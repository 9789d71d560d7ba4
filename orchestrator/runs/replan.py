"""Planning a run's pending jobs, once the jobs whose results they read have ended."""

from collections.abc import Iterable

from rigci.flows.conditions import Ending
from rigci.flows.errors import InputError
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator import lifecycle
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab.secrets import missing_secret
from rigci.orchestrator.model.records import Job, Judgement, Stage
from rigci.orchestrator.runs.advance import conclude, end_if_done
from rigci.orchestrator.runs.plan import draft_run, occasion_of
from rigci.orchestrator.store import attempts, jobs, runs, triage
from rigci.orchestrator.store.database import SCHEDULE, Db, signal


def endings(db: Db, of: Iterable[Job]) -> dict[str, Ending]:
    """What expressions see of those that have ended. A failure that is excused is a success."""
    ended = [job for job in of if job.stage is Stage.DONE]
    history = attempts.of_jobs(db, [job.result_id for job in ended])
    words = {Status.SKIPPED: "skipped", Status.CANCELLED: "cancelled"}
    return {
        job.name: Ending(
            "success" if job.usable else words.get(job.status, "failure"),
            attempts.outputs(one for one in history if one.job_id == job.result_id),
            hindered=not job.usable and job.reason is not Reason.CONDITION,
        )
        for job in ended
    }


def replan(farm: Farm, job: Job) -> None:
    """Plan all that can now be planned, of which `job` must be one. This reads git."""
    with farm.read() as db:
        run, before = runs.get(db, job.run_id), jobs.of_run(db, job.run_id)
        ended = endings(db, before)
    pending = _pending(before)
    fixed = {one.name for one in before} - {one.name for one in pending}
    try:
        occasion = occasion_of(farm.mirror_for(run), run, ended)
        draft = draft_run(farm, run, run.flow, run.options, occasion)
        specs = [spec for spec in draft.specs if spec.job.name not in fixed]
        problem = missing_secret(farm, run, specs)
        if any(spec.job.pending and spec.job.name == job.name for spec in specs):
            problem = "an expression of this job reads a value that is never known"
    except InputError as error:
        problem = str(error)
    with farm.write() as db:
        now = _pending(jobs.of_run(db, run.id))
        if job.id not in {one.id for one in now}:
            triage.close(db, job.id)
        elif [(one.id, one.spec, one.halt) for one in now] != [
            (p.id, p.spec, None) for p in pending
        ]:
            return
        elif problem:
            triage.close(db, job.id)
            failed = Judgement(status=Status.FAILED, reason=Reason.INVALID_FLOW, message=problem)
            conclude(farm, db, job, failed)
        else:
            for one in pending:
                triage.close(db, one.id)
            lifecycle.replan(db, pending, specs, draft.unstable)
        end_if_done(farm, db, runs.get(db, run.id))
        signal(db, SCHEDULE)


def _pending(of_run: Iterable[Job]) -> list[Job]:
    return [job for job in of_run if job.spec.job.pending and job.stage is Stage.WAITING]
