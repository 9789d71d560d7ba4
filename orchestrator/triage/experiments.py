"""Experiments: a job once more, on any commit, as a hidden run that all who ask for it share."""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from math import inf

from rigci.flows.wire.spec import JobDefinition, JobSpec, Selection
from rigci.flows.wire.status import Status
from rigci.flows.wire.steps import StepDefinition, StepKind
from rigci.orchestrator.farm import LOCAL_MODE, Farm, mode_of
from rigci.orchestrator.lab.caches import may_build_on
from rigci.orchestrator.lab.placement import EVERY_DEVICE, is_open_to
from rigci.orchestrator.lab.queue import entry_for
from rigci.orchestrator.lab.roster import roster_of
from rigci.orchestrator.lab.secrets import granted_secrets
from rigci.orchestrator.model.records import Attempt, Job, Origin, Purpose, Run, Stage
from rigci.orchestrator.model.triage import Experiment, Question, Side, Unavailable
from rigci.orchestrator.runs.advance import artifacts_of
from rigci.orchestrator.runs.create import create_run, origin_of
from rigci.orchestrator.runs.plan import Draft
from rigci.orchestrator.store import jobs, results, runs
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.triage.results import Reading, hardware_of, step_names
from rigci.orchestrator.triage.rules.facts import headline

_CLEANS = re.compile(
    r"(?i)(?<![a-z])(?:clean(?:up)?|stop|p?kill|killall|(?:shut|tear)?down|rm|remove|delete|destroy"
    r"|terminate|unlock|un?mount|uninstall|disconnect|restore|reset|off)(?![a-z])"
)
_AFTER_A_TAKEDOWN = 300
"""The seconds to wait for a device, when the job may have left none alive."""
_SENDS = re.compile(r"(?i)publish|deploy|upload|push|notify")


@dataclass(frozen=True)
class Probe:
    """The run that a bisection needs next."""

    draft: Draft
    experiment: Experiment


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
    """The target branch's code. It gets no secret that the run which asks for it lacks.

    A try's base stays its sender's, so that it has the same sandbox and is no branch's evidence.
    """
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
        merge=None,
        branch=run.base_branch if theirs <= ours else None,
        tag=None,
        pr=None,
        fork=False,
        snapshot=False,
        pack=None,
        base_branch=None,
        secrets=run.secrets and not run.fork,
    )


def same_jobs(farm: Farm, db: Db, origin: Origin, spec: JobSpec, scope: str) -> list[Job]:
    """Jobs on the origin's commit that ran, or are running, all of this spec. Newest first."""
    place = (spec.repo, spec.flow, origin.commit, spec.job.name)
    found = results.jobs_on(db, *place, origin.trust, origin.merge)
    return [
        job
        for job in found
        if mode_of(job.scope) is mode_of(scope)
        and (job.spec.job, job.spec.inputs) == (spec.job, spec.inputs)
        and job.spec.selection == Selection()
        and spec.image in ("", job.spec.image)
        and may_build_on(farm, origin, theirs := runs.get(db, job.run_id))
        and _had_same_secrets(farm, origin, theirs, job)
    ]


def _had_same_secrets(farm: Farm, origin: Origin, theirs: Run, job: Job) -> bool:
    """A test that needs a secret passes with it and fails without, whatever the change."""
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
            alike = reading.hardware == head.hardware and reading.needless <= head.needless
            if reading.whole and alike:
                found[job.result_id] = reading
    return [reading for reading in found.values() if not withdrawals.taint(reading.final)]


def draft_again(db: Db, run: Run, job: Job) -> Draft:
    """The job on its own commit, after the needed jobs whose artifacts it had."""
    specs = [
        _changed(one.spec, needs=(), pending="") for one in jobs.finished_needs(db, job.id) or ()
    ]
    return Draft(
        origin=hidden_origin(run),
        flow=run.flow,
        title=run.title,
        inputs=run.inputs,
        partial=True,
        specs=(*specs, job.spec),
    )


def builds_for(farm: Farm, db: Db, draft: Draft, *, use: bool = True) -> dict[str, Job] | None:
    """The needed jobs that were already run on that commit. None while a hidden run is at one.

    To `use` them keeps their artifacts from retention, and needs a write transaction.
    """
    done = {}
    for spec in draft.specs[:-1]:
        same = same_jobs(farm, db, draft.origin, spec, farm.scope)
        # What a branch has built had more of its worker than a try has.
        same = [job for job in same if job.spec.trust.user == draft.origin.tried_by]
        kept = (
            job
            for job in same
            if job.stage is Stage.DONE and job.usable
            if farm.blobs.keep_all(db, artifacts_of(db, job), renew=use)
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


def devices_like(farm: Farm, db: Db, run: Run, head: Reading, own: Attempt) -> list[str]:
    """The devices of the attempt's class that could run the job now."""
    if own.device is None:
        return []
    demand = entry_for(farm, run, head.job, 1, ()).demand
    with roster_of(db, farm.scope) as roster:
        able = [roster.devices[serial] for serial in roster.serving(demand)]
    return sorted(
        device.serial
        for device in able
        if (device.report.soc, device.report.virtual) == (own.soc, own.virtual)
        and is_open_to(demand, device)
    )


def patience(draft: Draft) -> timedelta:
    """Time to wait in the queue once, and for each job to run to its timeout."""
    running = sum(spec.job.timeout for spec in draft.specs)
    return timedelta(seconds=min(draft.specs[-1].job.queue_timeout + running, 7 * 86400))


def start(
    farm: Farm, db: Db, draft: Draft, experiment: Experiment, head: Reading, builds: dict[str, Job]
) -> int:
    """The hidden run of a `shaped` draft: a new one, or one that another job asked for."""
    origin, like = draft.origin, _like(experiment, head)
    hardware = hardware_of(like)
    label = f"{experiment.question} {experiment.turn} "
    # Another try of the change, or a second measurement, must be this job's own.
    remeasured = experiment.question is Question.METRICS and not experiment.age
    if remeasured or experiment.side is Side.HEAD:
        label += f"{head.job.id} {[attempt.id for attempt in head.sound]} {like.id}"
    # Another person's experiment may be waiting for the very device that this one holds.
    label += f" {origin.holder} {bool(origin.hold)}" if origin.holder else ""
    code = (origin.tested, origin.branch, origin.secrets, origin.event, farm.mode is LOCAL_MODE)
    in_common = json.dumps([code, draft.specs[-1].fingerprint, experiment.avoid, hardware, label])
    key = "experiment-" + hashlib.sha256(in_common.encode()).hexdigest()
    since = (head.job.queued or farm.now()) - timedelta(seconds=experiment.age)
    if (shared := runs.with_key(db, key)) and not _can_serve(farm, db, runs.get(db, shared), since):
        runs.update(db, shared, farm.now(), key=None)
    # A bisection that takes no earlier run wants each of its own to be a new one.
    fresh = experiment.question is Question.BISECTION and not experiment.age
    # A job that allows virtual devices takes real ones too, and the result must be of one class.
    avoid = tuple(sorted({*experiment.avoid, EVERY_DEVICE[not hardware.virtual]}))
    origin = replace(origin, key=None if fresh else key, avoid=avoid)
    return create_run(farm, db, replace(draft, origin=origin), builds)


def _like(experiment: Experiment, head: Reading) -> Attempt:
    """The job's own attempt whose conditions the experiment repeats."""
    concerned = {attempt_id for attempt_id, _, _ in experiment.subjects}
    places = {experiment.on, *experiment.avoid} - {None}
    return max(
        head.sound, key=lambda a: (a.id in concerned, a.device in places, a.status is Status.FAILED)
    )


def _can_serve(farm: Farm, db: Db, run: Run, since: datetime) -> bool:
    if not run.finished:
        return run.scope == farm.scope and not run.cancelled_by
    answer = outcome(db, run) if run.finished >= since else None
    return isinstance(answer, Reading) and not results.withdrawn(db).taint(answer.final)


def outcome(db: Db, run: Run, *, takedowns: bool = False) -> Reading | Unavailable:
    """What the last job of a finished hidden run found."""
    *needed, job = jobs.of_run(db, run.id)
    reading = Reading(db, job, takedowns=takedowns)
    if reading.whole:
        return reading
    commit = run.commit[:7]
    broken = [one for one in needed if not one.usable and one.status is not Status.SKIPPED]
    cause = broken[0] if broken else job
    detail = f" ({headline(cause.message)})" if cause.message else ""
    if cause.status is Status.FAILED and broken:
        why = f"{commit} does not build: the job {cause.name} fails there{detail}"
        return Unavailable(why, broken=True)
    return Unavailable(f"the job could not be run on {commit}{detail}")


def shaped(draft: Draft, experiment: Experiment, head: Reading) -> Draft:
    """The drafted job as the experiment runs it: no further than its evidence, keeping nothing."""
    *needed, spec = draft.specs
    job, own = _with_steps_of(head, spec.job), head.job.spec
    repeats_the_job = experiment.side is Side.HEAD and not experiment.subjects
    selection = own.selection if repeats_the_job else experiment.selection
    evidence = _evidence_steps(job, experiment)
    end = max(evidence, default=len(job.steps)) + 1
    cleaners = filter(_cleans_up, job.steps[end:])
    steps = (*job.steps[:end], *(one.model_copy(update={"only_cleans": True}) for one in cleaners))
    # A `test` step chooses its share by RIGCI_SHARD, so there the shards must stay.
    chosen = selection.tests or selection.list_only
    managed = evidence and all(steps[index].kind.traits.lists_tests for index in evidence)
    shards = 1 if chosen and managed else job.shards

    def longer(seconds: float) -> float:
        once = seconds * job.shards / shards
        return min(once * selection.repeat, 3 * once + (selection.seconds or inf))

    hardware = hardware_of(_like(experiment, head))
    serial = experiment.on or (own.job.device.serial if own.job.device else None)
    device = {"soc": hardware.soc or None, "serial": serial, "allow_virtual": hardware.virtual}
    spec = _changed(
        spec,
        shards=shards,
        timeout=longer(job.timeout),
        queue_timeout=min(job.queue_timeout, _AFTER_A_TAKEDOWN if head.downed else inf),
        steps=tuple(
            s.model_copy(update={"timeout": s.timeout and longer(s.timeout)}) for s in steps
        ),
        device=job.device and job.device.model_copy(update=device),
        artifacts=(),
        outputs={},
        outputs_read=False,
        reuse=False,
    )
    return replace(draft, specs=(*needed, spec.model_copy(update={"selection": selection})))


def _with_steps_of(head: Reading, job: JobDefinition) -> JobDefinition:
    """No condition hides the evidence of a step that ran, unless it asks for files or a failure."""
    ran = {step.name for step in head.steps if step.ran}

    def freed(step: StepDefinition) -> StepDefinition:
        conditions = (step.condition, *(gate.condition for gate in step.gates))
        always = step.always or any(gate.always for gate in step.gates)
        if (
            not any(conditions)
            or (always and not step.kind.runs_tests)
            or "hashFiles" in str(conditions)
        ):
            return step
        gates = tuple(gate.model_copy(update={"condition": ""}) for gate in step.gates)
        return step.model_copy(update={"condition": "", "gates": gates})

    named = zip(step_names(job), job.steps, strict=True)
    return job.model_copy(update={"steps": tuple(freed(s) if n in ran else s for n, s in named)})


def _cleans_up(step: StepDefinition) -> bool:
    """A server or a board that an experiment left running would be a side effect too."""
    if not step.always or step.kind is not StepKind.RUN or _SENDS.search(step.name + step.command):
        return False
    own_name = step.name.removesuffix("...") not in " ".join(step.command.split())
    commands = filter(str.strip, re.split(r"&&|[;\n]", step.command))
    return bool(own_name and _CLEANS.search(step.name)) or all(map(_CLEANS.search, commands))


def _evidence_steps(job: JobDefinition, experiment: Experiment) -> list[int]:
    names = step_names(job)
    named = [index for index, name in enumerate(names) if name in experiment.steps]
    if named and len(named) == len(experiment.steps):
        return named
    if experiment.steps and not experiment.subjects:
        return []  # That commit has no step of the name, so any may give the evidence.
    return [index for index, step in enumerate(job.steps) if step.runs_tests]


def _changed(spec: JobSpec, **values: object) -> JobSpec:
    return spec.model_copy(update={"job": spec.job.model_copy(update=values), "artifacts": ()})
