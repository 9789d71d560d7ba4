"""Every way in which a run starts or is released. All pass the gate for forks' code."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from rigci.flows.conditions import Ending
from rigci.flows.errors import ConflictError, InputError, NotFoundError
from rigci.flows.flow import match_push
from rigci.flows.git import GitError
from rigci.flows.wire.spec import JobDefinition, RunOptions, RunRequest
from rigci.flows.wire.status import Event, Reason, Status
from rigci.orchestrator import lifecycle
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.merges import merge
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.lab.secrets import missing_secret
from rigci.orchestrator.model.records import Job, Judgement, Origin, Purpose, Run
from rigci.orchestrator.runs.plan import (
    Draft,
    draft_run,
    has_conditions,
    latest_target,
    occasion_of,
)
from rigci.orchestrator.runs.replan import endings
from rigci.orchestrator.store import jobs, pulls, runs
from rigci.orchestrator.store.database import RUN_FINISHED, Db, signal

_ORIGIN = [field.name for field in fields(Origin)]
_CONFLICTS_NAMED = 10


def origin_of(run: Run) -> Origin:
    return Origin(**{name: getattr(run, name) for name in _ORIGIN})


def trigger(farm: Farm, request: RunRequest, actor: str, key: str | None = None) -> int:
    """Start a flow by hand, on the latest state of a ref. Requests with one key get one run."""
    config = farm.repo(request.repo)
    mirror = farm.mirror(request.repo)
    refs = mirror.fetch()
    head = mirror.resolve(request.ref or config.default_branch, refs)
    origin = Origin(
        repo=request.repo,
        commit=head.commit,
        actor=actor,
        event=request.event,
        branch=head.branch,
        tag=head.tag,
        pr=head.pull,
        key=key,
        fork=not (head.branch or head.tag or _is_trusted(farm, mirror, head.commit)),
    )
    origin = held_for(origin, request.hold, request.device)
    if request.base:
        origin = against_ref(farm, origin, request.base, refs)
        if origin.target and _tests_merge(farm, origin):
            origin = merged(mirror, origin, origin.target)
    options = RunOptions(**request.model_dump(include=set(RunOptions.model_fields)))
    draft = draft_run(farm, origin, request.flow, options)
    return start_draft(
        farm, draft if origin.event is Event.MANUAL else _for_named_event(farm, draft)
    )


def held_for(origin: Origin, hold: float, device: str | None) -> Origin:
    """A run that names a device, or will hold one, may use what its actor has reserved."""
    return replace(origin, hold=hold, holder=origin.actor if hold or device else None)


def against_ref(farm: Farm, origin: Origin, base: str, refs: Mapping[str, str]) -> Origin:
    mirror = farm.mirror(origin.repo)
    target = mirror.resolve(base, refs)
    if not (target.branch or target.tag or _is_trusted(farm, mirror, target.commit)):
        raise InputError(f"the base {base} is on no branch or tag of {origin.repo}")
    return against(mirror, origin, target.commit, base, target.branch)


def _for_named_event(farm: Farm, draft: Draft) -> Draft:
    """Naming an event gains nothing, unless the event itself would start just this run."""
    origin = draft.origin
    flow = farm.mirror(origin.repo).flows(origin.tested).find(draft.flow)
    on_trunk = origin.branch == farm.repo(origin.repo).default_branch
    would_start = {
        Event.SCHEDULE: on_trunk and flow.on.schedule,
        Event.PUSH: (on_trunk or origin.tag)
        and match_push(flow, branch=origin.branch, tag=origin.tag, changed=None),
    }
    usual = all(flow.inputs[name].default == given for name, given in draft.options.inputs.items())
    if would_start.get(origin.event) and usual and not origin.base:
        return draft
    by_hand: dict[str, JobDefinition] = {}
    with suppress(InputError):
        options = RunOptions(inputs=draft.options.inputs)
        same = draft_run(farm, replace(origin, event=Event.MANUAL), flow.name, options)
        by_hand = {spec.job.name: spec.job for spec in same.specs if not spec.job.skip}

    def is_gained(job: JobDefinition) -> bool:
        other = by_hand.get(job.name)
        return other is None or bool(job.pending) or job.steps != other.steps

    gains = any(spec.job.secrets and is_gained(spec.job) for spec in draft.specs)
    return replace(draft, partial=True, origin=replace(origin, secrets=not gains))


def _is_trusted(farm: Farm, mirror: Mirror, commit: str) -> bool:
    return not farm.mode.guards_forks or mirror.is_own(commit)


def against(mirror: Mirror, origin: Origin, target: str, name: str, branch: str | None) -> Origin:
    """The same origin, to be triaged against its merge base with the commit `target`."""
    base = mirror.merge_base(origin.tested, target)
    if base is None:
        remedy = (
            "the clone is shallow, so fetch more with `git fetch --unshallow`"
            if mirror.shallow()
            else "their histories are unrelated"
        )
        raise InputError(f"{origin.commit[:7]} and the base {name} have no merge base: {remedy}")
    return replace(origin, base=base, target=target, base_branch=branch)


def _tests_merge(farm: Farm, origin: Origin) -> bool:
    config = farm.config.repos.get(origin.repo)
    if not (origin.pr and origin.base_branch and farm.mode.mirrors_branches):
        return False
    with farm.read() as db:
        # A merge group's commit is the very one that will land.
        is_group = origin.branch and pulls.get(db, origin.repo, origin.pr, origin.branch)
    return config is not None and config.test == "merge" and not is_group


def merged(mirror: Mirror, origin: Origin, tip: str) -> Origin:
    """The same origin, to be tested as its merge with `tip`, unless that has taken it in."""
    if mirror.merge_base(origin.commit, tip) == origin.commit:
        return origin
    found = merge(mirror, tip, origin.commit)
    return replace(origin, base=tip, merge=found.commit, conflicts=found.conflicts)


def start_run(farm: Farm, origin: Origin, flow: str, options: RunOptions | None = None) -> int:
    return start_draft(farm, draft_run(farm, origin, flow, options))


def start_draft(farm: Farm, draft: Draft) -> int:
    if not draft.specs:
        raise InputError(f"the flow {draft.flow} has no job for the event `{draft.origin.event}`")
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
    if origin.conflicts:
        state = {"status": Status.FAILED, "reason": Reason.MERGE_CONFLICT}
        state["message"] = _conflict_message(origin)
    elif draft.problem:
        state = {"status": Status.FAILED, "reason": Reason.INVALID_FLOW, "message": draft.problem}
    elif not draft.specs:
        state = {"status": Status.SKIPPED, "blocking": False, "message": "no job is for this event"}
    ended = state["status"].finished
    run_id = runs.insert(
        db,
        **{name: getattr(origin, name) for name in _ORIGIN} | state,
        scope=farm.scope,
        flow=draft.flow,
        title=draft.title,
        options=draft.options,
        inputs=draft.inputs,
        partial=draft.partial,
        left_out=draft.left_out,
        auditing=draft.auditing and not (ended or draft.partial),
        created=now,
        admitted=None if held else now,
        finished=now if ended else None,
    )
    if draft.specs:
        lifecycle.create(
            db,
            run_id,
            farm.scope,
            draft.specs,
            held=held,
            unstable=frozenset() if ended else draft.unstable,
            carried=carried or {},
        )
    if ended:
        why = "there is no merge to test"
        unrun = Judgement(status=Status.SKIPPED, reason=Reason.MERGE_CONFLICT, message=why)
        for job in jobs.of_run(db, run_id):
            lifecycle.end(db, job, unrun, now)
        signal(db, RUN_FINISHED)
    return run_id


def _conflict_message(origin: Origin) -> str:
    files, rest = origin.conflicts[:_CONFLICTS_NAMED], len(origin.conflicts) - _CONFLICTS_NAMED
    return (
        f"{origin.commit[:7]} conflicts with {(origin.base or '')[:7]} of {origin.base_branch} in "
        f"{', '.join(files)}{f' and {rest:,} more' if rest > 0 else ''}; "
        f"merge {origin.base_branch} into it or rebase it, and push"
    )


def rerun(
    farm: Farm,
    run_id: int,
    actor: str,
    *,
    failed_only: bool = False,
    afresh: bool = True,
    hold: float = 0,
    key: str | None = None,
) -> int:
    """A new run of the same jobs on the same commit, for the target branch as it is now.

    With `afresh`, a pull request is merged with the tip that its target has now.
    """
    with farm.read() as db:
        run, earlier = runs.get(db, run_id), jobs.of_run(db, run_id)
    if not run.status.finished:
        raise ConflictError(f"run {run_id} is {run.status}; wait for it, or cancel it first")
    mirror, afresh = farm.mirror_for(run), afresh and _tests_merge(farm, run)
    if not (earlier or afresh) or run.purpose != Purpose.FLOW:
        raise ConflictError(f"run {run_id} has no jobs of its own to run again. {run.message}")
    if afresh:
        with suppress(GitError):  # While the forge is down, the last known tip will do.
            mirror.fetch()
    target = latest_target(mirror, run)
    origin = replace(origin_of(run), actor=actor, key=key, rerun_of=run_id, target=target)
    origin = replace(merged(mirror, origin, target) if afresh and target else origin, message="")
    origin = held_for(origin, hold, run.options.device)
    same_code = (origin.tested, origin.base) == (run.tested, run.base)
    same_rules = earlier and same_code and target == run.target
    if same_rules and not has_conditions(mirror, origin, run.flow):
        draft = Draft(
            origin=origin,
            flow=run.flow,
            title=run.title,
            options=run.options,
            inputs=run.inputs,
            partial=run.partial,
            specs=tuple(job.spec.model_copy(update={"artifacts": ()}) for job in earlier),
            left_out=run.left_out,
            unstable=frozenset(job.name for job in earlier if job.unstable),
        )
    else:
        with farm.read() as db:
            ended = endings(db, _still_good(earlier).values() if failed_only and same_code else ())
        draft = _draft_anew(farm, origin, run, ended)
        images = {
            (job.name, job.spec.job.container): job.spec.image for job in earlier if same_rules
        }
        specs = (
            spec.model_copy(update={"image": images.get((spec.job.name, spec.job.container), "")})
            for spec in draft.specs
        )
        draft = replace(draft, specs=tuple(specs))
    planned = {spec.job.name: spec.job for spec in draft.specs}
    under_same_rules = [job for job in earlier if job.spec.job == planned.get(job.name)]
    carried = _still_good(under_same_rules) if failed_only else {}
    if earlier and len(carried) == len(earlier):
        raise ConflictError(f"no job of run {run_id} failed; leave out --failed to run them all")
    _require_secrets(farm, draft)
    with farm.write() as db:
        # What passed on one merge says nothing of another.
        return create_run(farm, db, draft, carried if same_code else {})


def _draft_anew(farm: Farm, origin: Origin, run: Run, ended: Mapping[str, Ending]) -> Draft:
    try:
        farm.mirror(run.repo).flows(origin.tested).find(run.flow)
    except NotFoundError:
        # The target has deleted it, and its last run must not go on blocking.
        return Draft(origin=origin, flow=run.flow, title=run.title, partial=run.partial)
    occasion = occasion_of(farm.mirror(run.repo), origin, ended)
    draft = draft_run(farm, origin, run.flow, run.options, occasion)
    return replace(draft, partial=draft.partial or run.partial)


def _still_good(earlier: list[Job]) -> dict[str, Job]:
    """Jobs that passed, on needs that are not run again. They are stored needs first."""
    good: dict[str, Job] = {}
    for job in earlier:
        passed = (
            job.status == Status.PASSED and not job.blocking
        ) or job.reason is Reason.CONDITION
        if passed and all(name in good for name in job.spec.job.needs):
            good[job.name] = job
    return good


def approve(farm: Farm, db: Db, repo: str, commit: str, actor: str) -> None:
    """Allow one commit to run, now and later. The caller has checked the actor's permission."""
    now = farm.now()
    pulls.add_approval(db, repo, commit, actor, now)
    for run in runs.unfinished(db, repo=repo, commit=commit, status=Status.AWAITING_APPROVAL):
        lifecycle.approve(db, run.id)
        runs.update(db, run.id, now, status=Status.QUEUED, admitted=now)


def approve_run(farm: Farm, run_id: int, actor: str) -> None:
    with farm.write() as db:
        run = runs.get(db, run_id)
        if run.status != Status.AWAITING_APPROVAL:
            raise ConflictError(f"run {run_id} is {run.status}, and awaits no approval")
        approve(farm, db, run.repo, run.commit, actor)
