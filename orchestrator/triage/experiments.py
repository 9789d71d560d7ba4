"""Experiments: a job once more, on any commit, as a hidden run that all who ask for it share."""

import hashlib
from dataclasses import dataclass, replace
from datetime import timedelta

from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.wire.spec import JobDefinition, JobSpec, RunOptions, Selection
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator.farm import LOCAL_MODE, Farm, mode_of
from rigci.orchestrator.lab.secrets import granted_secrets
from rigci.orchestrator.model.records import Job, Origin, Purpose, Run, Stage
from rigci.orchestrator.model.triage import Hardware, Unavailable
from rigci.orchestrator.runs.advance import artifacts_of
from rigci.orchestrator.runs.create import create_run, origin_of
from rigci.orchestrator.runs.plan import Draft, draft_run
from rigci.orchestrator.store import jobs, lab, results, runs
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.triage.results import Reading
from rigci.orchestrator.triage.rules.messages import headline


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
    found = results.jobs_on(db, spec.repo, spec.flow, origin.commit, spec.job.name, origin.trust)
    return [
        job
        for job in found
        if mode_of(job.scope) is mode_of(scope)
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
    withdrawals = results.withdrawn(db)
    found: dict[int, Reading] = {}
    for job in same_jobs(farm, db, draft.origin, draft.specs[-1], head.job.scope):
        if job.stage is Stage.DONE and job.status in (Status.PASSED, Status.FAILED):
            reading = Reading(db, job)
            if reading.whole and reading.hardware == head.hardware:
                found[job.result_id] = reading
    return [reading for reading in found.values() if not withdrawals.taint(reading.final)]


@dataclass(frozen=True, kw_only=True)
class Wish:
    """How a drafted job is to be run."""

    selection: Selection
    hardware: Hardware
    serial: str | None = None
    avoid: tuple[str, ...] = ()
    one_shard: bool = False
    label: str
    """Wishes for one spec share a run only if their labels are equal."""


def splits_itself(job: JobDefinition, steps: set[int]) -> bool:
    """Whether these steps choose their tests by `RIGCI_SHARD`, so that the shards must stay."""
    return not any(
        job.steps[index].kind.traits.lists_tests for index in steps if index < len(job.steps)
    )


def draft_again(db: Db, run: Run, job: Job) -> tuple[Draft, dict[str, Job]]:
    """The job on its own commit, and the needed jobs whose artifacts it had."""
    needed = {one.name: one for one in jobs.finished_needs(db, job.id) or ()}
    specs = [_changed(one.spec, needs=()) for one in needed.values()]
    draft = Draft(
        origin=hidden_origin(run),
        flow=run.flow,
        title=run.title,
        inputs=run.inputs,
        partial=True,
        specs=(*specs, job.spec),
    )
    return draft, needed


def builds_for(farm: Farm, db: Db, draft: Draft) -> dict[str, Job] | None:
    """The needed jobs that were already run on that commit. None while a hidden run is at one."""
    done = {}
    for spec in draft.specs[:-1]:
        same = same_jobs(farm, db, draft.origin, spec, farm.scope)
        kept = (
            job
            for job in same
            if job.stage is Stage.DONE and job.usable
            if farm.blobs.keep_all(artifacts_of(db, job))
        )
        if earlier := next(kept, None):
            done[spec.job.name] = earlier
        elif any(_is_under_way(farm, db, job, draft) for job in same):
            return None
    return done


def _is_under_way(farm: Farm, db: Db, job: Job, draft: Draft) -> bool:
    if job.stage is Stage.DONE or job.halt or job.scope != farm.scope:
        return False
    run = runs.get(db, job.run_id)
    return run.purpose is Purpose.EXPERIMENT and run.priority is draft.origin.priority


def patience(draft: Draft, wish: Wish) -> timedelta:
    """Time to wait in the queue once, and for each job to run to its timeout."""
    *needed, last = draft.specs
    running = sum(spec.job.timeout for spec in needed) + _shaped(last, wish).job.timeout
    return timedelta(seconds=min(last.job.queue_timeout + running, 7 * 86400))


def start(farm: Farm, db: Db, draft: Draft, wish: Wish, carried: dict[str, Job]) -> int:
    """A run whose last job fulfils the wish: a new one, or one that another job asked for."""
    spec = _shaped(draft.specs[-1], wish)
    origin = draft.origin
    key = experiment_key(origin, spec, wish, local=farm.mode is LOCAL_MODE)
    if (shared := runs.with_key(db, key)) and not _can_serve(farm, db, runs.get(db, shared)):
        runs.update(db, shared, farm.now(), key=None)
    # A job that allows virtual devices takes real ones too, and the result must be of one class.
    unlike = [
        device.serial
        for device in lab.all_devices(db, scope=farm.scope)
        if device.report.virtual != wish.hardware.virtual
    ]
    origin = replace(origin, key=key, avoid=tuple(sorted({*wish.avoid, *unlike})))
    draft = replace(draft, origin=origin, specs=(*draft.specs[:-1], spec))
    return create_run(farm, db, draft, carried)


def experiment_key(origin: Origin, spec: JobSpec, wish: Wish, *, local: bool) -> str:
    """What all who may share a hidden run have in common.

    Keys are stored, so the text is a fixed format: its words name no class or field in the code,
    and only plain strings, booleans and None are put into it.
    """
    event, hardware = origin.event.value, wish.hardware
    text = (
        f"(({origin.commit!r}, {origin.branch!r}, {origin.secrets}, "
        f"<Event.{event.upper()}: {event!r}>, {local}), "
        f"{spec.fingerprint!r}, {tuple(wish.avoid)!r}, "
        f"Hardware(soc={hardware.soc!r}, virtual={hardware.virtual}), {wish.label!r})"
    )
    return "experiment-" + hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _can_serve(farm: Farm, db: Db, run: Run) -> bool:
    if not run.finished:
        return run.scope == farm.scope and not run.cancelled_by
    answer = outcome(db, run)
    return isinstance(answer, Reading) and not results.withdrawn(db).taint(answer.final)


def outcome(db: Db, run: Run) -> Reading | Unavailable:
    """What the last job of a finished hidden run found."""
    *needed, job = jobs.of_run(db, run.id)
    reading = Reading(db, job)
    if reading.whole:
        return reading
    commit = run.commit[:7]
    broken = [one for one in needed if not one.usable and one.reason is not Reason.NEEDS_FAILED]
    cause = broken[0] if broken else job
    detail = f" ({headline(cause.message)})" if cause.message else ""
    if cause.status is Status.FAILED and broken:
        return Unavailable(f"{commit} does not build: the job {cause.name} fails there{detail}")
    return Unavailable(f"the job could not be run on {commit}{detail}")


def _shaped(spec: JobSpec, wish: Wish) -> JobSpec:
    job = spec.job
    shards = 1 if wish.one_shard else job.shards
    longer = wish.selection.repeat * job.shards / shards
    steps = tuple(
        step.model_copy(update={"timeout": step.timeout * longer}) if step.timeout else step
        for step in job.steps
    )
    device = job.device and job.device.model_copy(
        update={
            "soc": wish.hardware.soc or None,
            "serial": wish.serial,
            "allow_virtual": wish.hardware.virtual,
        }
    )
    shaped = _changed(
        spec, shards=shards, timeout=job.timeout * longer, steps=steps, device=device, reuse=False
    )
    return shaped.model_copy(update={"selection": wish.selection})


def _changed(spec: JobSpec, **values: object) -> JobSpec:
    return spec.model_copy(update={"job": spec.job.model_copy(update=values), "artifacts": ()})
