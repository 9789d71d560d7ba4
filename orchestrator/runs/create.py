"""Every way in which a run starts or is released. All pass the gate for forks' code."""

from dataclasses import fields, replace
from typing import Any

from rigci.flows.errors import ConflictError, InputError
from rigci.flows.wire.spec import RunOptions, RunRequest
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator import lifecycle
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.lab.secrets import missing_secret
from rigci.orchestrator.model.records import Job, Origin, Purpose, Run
from rigci.orchestrator.runs.plan import Draft, draft_run, latest_target
from rigci.orchestrator.store import jobs, pulls, runs
from rigci.orchestrator.store.database import RUN_FINISHED, Db, signal

_ORIGIN = [field.name for field in fields(Origin)]


def origin_of(run: Run) -> Origin:
    return Origin(**{name: getattr(run, name) for name in _ORIGIN})


def trigger(farm: Farm, request: RunRequest, actor: str) -> int:
    """Start a flow by hand, on the latest state of a ref."""
    config = farm.repo(request.repo)
    mirror = farm.mirror(request.repo)
    refs = mirror.fetch()
    head = mirror.resolve(request.ref or config.default_branch, refs)
    origin = Origin(
        repo=request.repo,
        commit=head.commit,
        actor=actor,
        branch=head.branch,
        tag=head.tag,
        pr=head.pull,
        fork=not (head.branch or head.tag or _is_trusted(farm, mirror, head.commit)),
    )
    if request.base:
        target = mirror.resolve(request.base, refs)
        if not (target.branch or target.tag or _is_trusted(farm, mirror, target.commit)):
            raise InputError(f"the base {request.base} is on no branch or tag of {request.repo}")
        origin = against(mirror, origin, target.commit, request.base, target.branch)
    options = RunOptions(**request.model_dump(include=set(RunOptions.model_fields)))
    return start_run(farm, origin, request.flow, options)


def _is_trusted(farm: Farm, mirror: Mirror, commit: str) -> bool:
    return not farm.mode.guards_forks or mirror.is_own(commit)


def against(mirror: Mirror, origin: Origin, target: str, name: str, branch: str | None) -> Origin:
    """The same origin, to be triaged against its merge base with the commit `target`."""
    base = mirror.merge_base(origin.commit, target)
    if base is None:
        remedy = (
            "the clone is shallow, so fetch more with `git fetch --unshallow`"
            if mirror.shallow()
            else "their histories are unrelated"
        )
        raise InputError(f"{origin.commit[:7]} and the base {name} have no merge base: {remedy}")
    return replace(origin, base=base, target=target, base_branch=branch)


def start_run(farm: Farm, origin: Origin, flow: str, options: RunOptions | None = None) -> int:
    draft = draft_run(farm, origin, flow, options)
    if not draft.specs:
        raise InputError(f"the flow {draft.flow} has no job for the event `{origin.event}`")
    _require_secrets(farm, draft)
    with farm.write() as db:
        return create_run(farm, db, draft)


def _require_secrets(farm: Farm, draft: Draft) -> None:
    if problem := missing_secret(farm, draft.origin, draft.specs):
        raise InputError(problem)


def create_run(farm: Farm, db: Db, draft: Draft, carried: dict[str, Job] | None = None) -> int:
    """Store a run, or return the one that has its key. `carried` jobs keep their earlier result."""
    origin, now = draft.origin, farm.now()
    if origin.key and (existing := runs.with_key(db, origin.key)):
        return existing
    if origin.purpose is Purpose.FLOW and (problem := missing_secret(farm, origin, draft.specs)):
        draft = replace(draft, specs=(), problem=problem)
    held = origin.fork and pulls.approver(db, origin.repo, origin.commit) is None
    state: dict[str, Any] = {"status": Status.AWAITING_APPROVAL if held else Status.QUEUED}
    if draft.problem:
        state = {"status": Status.FAILED, "reason": Reason.INVALID_FLOW, "message": draft.problem}
    elif not draft.specs:
        state = {"status": Status.SKIPPED, "blocking": False, "message": "no job is for this event"}
    run_id = runs.insert(
        db,
        **{name: getattr(origin, name) for name in _ORIGIN} | state,
        scope=farm.scope,
        flow=draft.flow,
        title=draft.title,
        options=draft.options,
        inputs=draft.inputs,
        partial=draft.partial,
        created=now,
        finished=None if draft.specs else now,
    )
    if not draft.specs:
        signal(db, RUN_FINISHED)
        return run_id
    lifecycle.create(
        db,
        run_id,
        farm.scope,
        draft.specs,
        held=held,
        unstable=draft.unstable,
        carried=carried or {},
    )
    return run_id


def rerun(farm: Farm, run_id: int, actor: str, *, failed_only: bool = False) -> int:
    """A new run of the same jobs on the same commit, for the target branch as it is now."""
    with farm.read() as db:
        run, earlier = runs.get(db, run_id), jobs.of_run(db, run_id)
    if not run.status.finished:
        raise ConflictError(f"run {run_id} is {run.status}; wait for it, or cancel it first")
    if not earlier or run.purpose != Purpose.FLOW:
        raise ConflictError(f"run {run_id} has no jobs of its own to run again. {run.message}")
    target = latest_target(farm.mirror(run.repo), run)
    origin = replace(origin_of(run), actor=actor, key=None, rerun_of=run_id, target=target)
    if target == run.target:
        draft = Draft(
            origin=origin,
            flow=run.flow,
            title=run.title,
            options=run.options,
            inputs=run.inputs,
            partial=run.partial,
            specs=tuple(job.spec.model_copy(update={"artifacts": ()}) for job in earlier),
            unstable=frozenset(job.name for job in earlier if job.unstable),
        )
    else:
        draft = draft_run(farm, origin, run.flow, run.options)
    planned = {spec.job.name: spec.job for spec in draft.specs}
    under_same_rules = [job for job in earlier if job.spec.job == planned.get(job.name)]
    carried = _still_good(under_same_rules) if failed_only else {}
    if len(carried) == len(earlier):
        raise ConflictError(f"no job of run {run_id} failed; leave out --failed to run them all")
    _require_secrets(farm, draft)
    with farm.write() as db:
        return create_run(farm, db, draft, carried)


def _still_good(earlier: list[Job]) -> dict[str, Job]:
    """Jobs that passed, on needs that are not run again. They are stored needs first."""
    good: dict[str, Job] = {}
    for job in earlier:
        passed = job.status == Status.PASSED and not job.blocking
        if passed and all(name in good for name in job.spec.job.needs):
            good[job.name] = job
    return good


def approve(farm: Farm, db: Db, repo: str, commit: str, actor: str) -> None:
    """Allow one commit to run, now and later. The caller has checked the actor's permission."""
    now = farm.now()
    pulls.add_approval(db, repo, commit, actor, now)
    for run in runs.unfinished(db, repo=repo, commit=commit, status=Status.AWAITING_APPROVAL):
        lifecycle.approve(db, run.id)
        runs.update(db, run.id, now, status=Status.QUEUED)


def approve_run(farm: Farm, run_id: int, actor: str) -> None:
    with farm.write() as db:
        run = runs.get(db, run_id)
        if run.status != Status.AWAITING_APPROVAL:
            raise ConflictError(f"run {run_id} is {run.status}, and awaits no approval")
        approve(farm, db, run.repo, run.commit, actor)
