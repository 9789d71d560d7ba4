"""The same job on another commit: how that commit's own flow has it, and what is stored of it."""

from dataclasses import replace

from flows.errors import InputError, NotFoundError
from flows.wire.spec import JobSpec, RunOptions, Selection
from flows.wire.status import Status
from orchestrator.farm import Farm
from orchestrator.scheduling.claims import granted_secrets
from orchestrator.scheduling.drafts import Draft, draft_run
from orchestrator.scheduling.reading import Reading
from orchestrator.scheduling.starting import origin_of
from orchestrator.store import evidence, runs
from orchestrator.store.database import Db
from orchestrator.store.records import FARM, Job, Origin, Purpose, Run, Stage
from orchestrator.triage.facts import Unavailable


def hidden_origin(run: Run) -> Origin:
    """The run's own code, trust and priority, for a run that gets no triage."""
    return replace(
        origin_of(run),
        purpose=Purpose.EXPERIMENT,
        base=None,
        target=None,
        key=None,
        rerun_of=None,
        message="",
    )


def base_origin(farm: Farm, run: Run, job: Job, base: str) -> Origin:
    """The target branch's code. It gets no secret that the run which asks for it lacks."""
    on_target = replace(run, branch=run.base_branch, tag=None)
    repo = farm.config.repos.get(run.repo)
    asking_for_all = job.spec.job.model_copy(
        update={"secrets": tuple(repo.secrets if repo else ())}
    )
    greedy = replace(job, spec=job.spec.model_copy(update={"job": asking_for_all}))
    theirs, ours = (granted_secrets(farm, one, greedy).keys() for one in (on_target, run))
    return replace(
        hidden_origin(run),
        commit=base,
        branch=run.base_branch if theirs <= ours else None,
        tag=None,
        pr=None,
        fork=False,
        snapshot=False,
        base_branch=None,
        secrets=run.secrets and not run.fork,
    )


def draft_counterpart(farm: Farm, origin: Origin, run: Run, job: Job) -> Draft | Unavailable:
    """The job, last in the draft, and those that it needs. This reads git."""
    commit = origin.commit[:7]
    try:
        flow = farm.mirror(origin.repo).flows(origin.commit).find(run.flow)
    except NotFoundError:
        return Unavailable(f"{commit} has no flow {run.flow}", absent=True)
    except InputError as error:
        return Unavailable(f"the flow is invalid on {commit}: {error}")
    # Inputs that were not given keep that commit's defaults: a change to one is part of the change.
    inputs = {name: value for name, value in run.options.inputs.items() if name in flow.inputs}
    try:
        draft = draft_run(farm, origin, run.flow, RunOptions(inputs=inputs, jobs=(job.name,)))
    except NotFoundError:
        draft = None
    except InputError as error:
        return Unavailable(f"the job cannot be planned on {commit}: {error}")
    # Where the commit has a matrix and this job has none, its name picks every combination.
    if draft is None or not draft.specs or draft.specs[-1].job.name != job.name:
        return Unavailable(f"the flow has no job {job.name} on {commit}", absent=True)
    return draft


def same_jobs(farm: Farm, db: Db, origin: Origin, spec: JobSpec, scope: str) -> list[Job]:
    """Jobs on the origin's commit that ran, or are running, all of this spec. Newest first."""
    found = evidence.jobs_on(db, spec.repo, spec.flow, origin.commit, spec.job.name, origin.trust)
    return [
        job
        for job in found
        if (job.scope == FARM) == (scope == FARM)
        and (job.spec.job, job.spec.inputs) == (spec.job, spec.inputs)
        and job.spec.selection == Selection()
        and _had_same_secrets(farm, db, origin, job)
    ]


def _had_same_secrets(farm: Farm, db: Db, origin: Origin, job: Job) -> bool:
    """A test that needs a secret passes with it and fails without, whatever the change."""
    if not job.spec.job.secrets:
        return True
    theirs = runs.get(db, job.run_id)
    ours = replace(
        theirs, branch=origin.branch, tag=origin.tag, fork=origin.fork, secrets=origin.secrets
    )
    return granted_secrets(farm, theirs, job).keys() == granted_secrets(farm, ours, job).keys()


def stored_readings(farm: Farm, db: Db, draft: Draft, head: Reading) -> list[Reading]:
    """Results of the drafted job that are whole, not withdrawn, and from the head's hardware."""
    withdrawals = evidence.withdrawn(db)
    found: dict[int, Reading] = {}
    for job in same_jobs(farm, db, draft.origin, draft.specs[-1], head.job.scope):
        if job.stage is Stage.DONE and job.status in (Status.PASSED, Status.FAILED):
            reading = Reading(db, job)
            if reading.whole and reading.hardware == head.hardware:
                found[job.result_id] = reading
    return [reading for reading in found.values() if not withdrawals.taint(reading.final)]
