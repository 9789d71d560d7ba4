"""Turning a flow at a commit into job specs. This reads git, so it precedes the transaction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from flows.errors import InputError
from flows.plan import plan
from flows.wire.spec import JobDefinition, JobSpec, RunOptions, Selection
from flows.wire.status import Event
from orchestrator.farm import Farm
from orchestrator.mirrors import Mirror
from orchestrator.scheduling.watched import Tree
from orchestrator.store.records import Origin


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A run that is ready to be stored."""

    origin: Origin
    flow: str
    title: str
    options: RunOptions = field(default_factory=RunOptions)
    inputs: dict[str, str] = field(default_factory=dict)
    partial: bool = False
    specs: tuple[JobSpec, ...] = ()
    unstable: frozenset[str] = frozenset()
    problem: str = ""
    """Why the flow cannot be planned. Such a run fails at once."""


def draft_run(
    farm: Farm,
    origin: Origin,
    flow_name: str,
    options: RunOptions | None = None,
    selection: Selection | None = None,
) -> Draft:
    """Plan a flow of a commit that the mirror has. `selection` replaces that of the options."""
    options = options or RunOptions()
    selection = selection or Selection(tests=options.tests, repeat=options.repeat)
    mirror = farm.mirror(origin.repo)
    flow = mirror.flows(origin.commit).find(flow_name)
    planned = plan(flow, origin.event, options)
    chosen = [job for job in planned.jobs if _is_chosen(job, options)]
    if options.tests and not any(job.runs_tests for job in chosen):
        raise InputError(
            f"--test selects nothing: the chosen jobs of {flow.name} have no test step"
        )
    specs = tuple(
        JobSpec(
            repo=origin.repo,
            flow=flow.name,
            tree=tree,
            job=job,
            inputs=planned.inputs,
            selection=selection if job.runs_tests and _is_chosen(job, options) else Selection(),
            trust=origin.trust,
        )
        for job, tree in _with_trees(mirror, origin.commit, planned.jobs)
    )
    usual_inputs = all(
        name in flow.inputs and flow.inputs[name].default == value
        for name, value in options.inputs.items()
    )
    return Draft(
        origin=origin,
        flow=flow.name,
        title=mirror.commit(origin.commit).title,
        options=options,
        inputs=planned.inputs,
        partial=not usual_inputs or options != RunOptions(inputs=options.inputs),
        specs=specs,
        unstable=unstable_jobs(mirror, origin, flow.name, planned.jobs),
    )


def draft_or_problem(farm: Farm, origin: Origin, flow_name: str) -> Draft:
    """For runs that nobody waits on: a flow that cannot be planned becomes a failed run."""
    try:
        return draft_run(farm, origin, flow_name)
    except InputError as error:
        title = farm.mirror(origin.repo).commit(origin.commit).title
        return Draft(origin=origin, flow=flow_name, title=title, problem=str(error))


def _is_chosen(job: JobDefinition, options: RunOptions) -> bool:
    """False for a job that is there only because a chosen one needs it."""
    return not options.jobs or job.name in options.jobs or job.key in options.jobs


def _with_trees(
    mirror: Mirror, commit: str, jobs: Sequence[JobDefinition]
) -> Iterator[tuple[JobDefinition, str]]:
    """Each job with its `JobSpec.tree`. One that depends on what git lacks loses its `reuse`."""
    whole = mirror.commit(commit).tree
    trees: dict[tuple[str, ...], str | None] = {}
    files = cache(lambda: Tree(mirror, commit))
    for job in jobs:
        globs = job.unless_changed
        if job.reuse and globs not in trees:
            if globs:
                trees[globs] = files().digest(job.name, globs)
            else:
                trees[globs] = whole if files().is_closed() else None
        tree = trees[globs] if job.reuse else whole
        yield (job, tree) if tree else (job.model_copy(update={"reuse": False}), whole)


def latest_target(mirror: Mirror, origin: Origin) -> str | None:
    """The target branch's tip as last fetched, which may be later than when the run began."""
    if origin.target is None or origin.base_branch is None:
        return origin.target
    return mirror.refs().get(f"refs/heads/{origin.base_branch}", origin.target)


def unstable_jobs(
    mirror: Mirror, origin: Origin, flow_name: str, own: tuple[JobDefinition, ...]
) -> frozenset[str]:
    """A change cannot excuse itself: where there is a target branch, its flow decides."""
    if origin.target is None:
        trusted = origin.pr is None and not origin.fork and origin.event != Event.PULL_REQUEST
        return frozenset(job.name for job in own if job.unstable and trusted)
    try:
        theirs = plan(mirror.flows(origin.target).find(flow_name), origin.event).jobs
    except InputError:
        return frozenset()
    return frozenset(job.name for job in theirs if job.unstable)
