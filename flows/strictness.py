"""A change does not set its own rules: its jobs get the stricter of its own and the target's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from rigci.flows.conditions import Occasion
from rigci.flows.errors import InputError
from rigci.flows.flow import Flow
from rigci.flows.patterns import matches
from rigci.flows.plan import EVERY_JOB, plan
from rigci.flows.wire.spec import JobDefinition, JobSpec, MetricRule, RunOptions
from rigci.flows.wire.status import Event
from rigci.flows.wire.steps import StepDefinition

Flows = Mapping[str, Flow]
Place = tuple[str, str]
"""The names of a flow and of a job in it."""
AllowEmpty = bool | tuple[str, ...]


class TargetRules:
    """The merge base speaks where the target's flow is broken, or has lost the job since."""

    def __init__(
        self,
        *,
        head: Flows,
        base: Flows,
        target: Flows,
        event: Event,
        given: Mapping[str, str],
        occasion: Occasion = EVERY_JOB,
    ) -> None:
        self._head, self._base, self._target = head, base, target
        self._event, self._given = event, given
        self._occasion = replace(occasion, every=True)
        self._planned: dict[tuple[Flow, Event], dict[str, JobDefinition]] = {}

    def tighten(self, spec: JobSpec, whole_tree: str) -> JobSpec:
        if spec.job.skip:
            return spec
        own, place = spec.job, (spec.flow, spec.job.name)
        named = self._rules_at(place)
        others = {place: named} if named else self._likest(own)
        job, notes = own, list[str]()
        for at, other in others.items():
            # What the target has gained since the merge base, this code may not measure yet.
            before = self._find(self._base, at) if named or _is_renamed(own, other) else None
            job = _with_metrics(job, other, before.metrics if before else {}, notes)
            if other.flaky == "block" and job.flaky != "block":
                job = job.model_copy(update={"flaky": "block"})
                notes.append("a flaky test blocks")
        tree = spec.tree
        if job.reuse and job.unless_changed and any(_watches_more(o, job) for o in others.values()):
            job, tree = job.model_copy(update={"reuse": False}), whole_tree
            notes.append("`unless-changed` does not count yet")
        job = _with_steps(job, list(others.values()), notes)
        renamed = [at for at, other in others.items() if not named and _is_renamed(own, other)]
        found = {"overruled": tuple(notes), "formerly": renamed[0] if len(renamed) == 1 else None}
        return spec.model_copy(update={"job": job, "tree": tree, **found})

    def _rules_at(self, place: Place) -> JobDefinition | None:
        return self._find(self._target, place) or self._find(self._base, place)

    def _find(self, flows: Flows, place: Place) -> JobDefinition | None:
        """A job that the change extends to this event has its rules from the other events."""
        found = (self._jobs(flows.get(place[0]), event) for event in (self._event, *Event))
        return next((jobs[place[1]] for jobs in found if place[1] in jobs), None)

    def _likest(self, job: JobDefinition) -> dict[Place, JobDefinition]:
        """A job with a new name may be any that the change takes away."""
        likeness = {
            place: (_is_renamed(job, other), _has_same_matrix(job, other))
            for place, other in self._gone.items()
        }
        best = max(likeness.values(), default=None)
        return {at: other for at, other in self._gone.items() if likeness[at] == best}

    @cached_property
    def _gone(self) -> dict[Place, JobDefinition]:
        return {
            (name, job.name): self._rules_at((name, job.name)) or job
            for name, flow in self._base.items()
            if self._head.get(name) is not flow
            for job in self._jobs(flow, self._event).values()
            if job.name not in self._jobs(self._head.get(name), self._event)
        }

    def _jobs(self, flow: Flow | None, event: Event) -> dict[str, JobDefinition]:
        if flow is None:
            return {}
        if (flow, event) not in self._planned:
            self._planned[flow, event] = {job.name: job for job in self._plan(flow, event)}
        return self._planned[flow, event]

    def _plan(self, flow: Flow, event: Event) -> Sequence[JobDefinition]:
        """A default is the flow's own, since a change to it is a change to the rules."""
        required = {
            name: next(iter(one.options), "")
            for name, one in flow.inputs.items()
            if one.required and one.default is None
        }
        given = {name: value for name, value in self._given.items() if name in flow.inputs}
        for inputs in (required | given, required):
            with suppress(InputError):
                return plan(flow, event, RunOptions(inputs=inputs), self._occasion).jobs
        return ()


def work_of(step: StepDefinition) -> tuple[object, ...]:
    place = (step.shell, step.working_directory, step.on_device)
    return step.kind, step.command, step.globs, step.folder, step.args, step.dialogue, place


def _is_renamed(job: JobDefinition, other: JobDefinition) -> bool:
    same_work = [work_of(step) for step in job.steps] == [work_of(step) for step in other.steps]
    return same_work or job.key == other.key or not job.metrics.keys().isdisjoint(other.metrics)


def _has_same_matrix(job: JobDefinition, other: JobDefinition) -> bool:
    """Or has gained or lost an axis."""
    ours, theirs = set(job.matrix.values()), set(other.matrix.values())
    return ours <= theirs or theirs <= ours


def _watches_more(other: JobDefinition, job: JobDefinition) -> bool:
    return not other.reuse or other.unless_changed != job.unless_changed


def _with_metrics(
    job: JobDefinition, other: JobDefinition, owed: Mapping[str, MetricRule], notes: list[str]
) -> JobDefinition:
    metrics = dict(job.metrics)
    for name, theirs in other.metrics.items():
        ours = metrics.get(name)
        if ours and _is_as_strict(ours, theirs):
            continue
        required = name in owed or bool(ours and ours.required)
        metrics[name] = theirs.model_copy(update={"required": required})
        amount = f"{theirs.tolerance * 100:g}%" if theirs.relative else f"{theirs.tolerance:g}"
        rule = f"{theirs.better} is better, and the tolerance is {amount}"
        notes.append(f"{name} {'must be measured' if required else 'counts if measured'}; {rule}")
    return job.model_copy(update={"metrics": metrics})


def _is_as_strict(ours: MetricRule, theirs: MetricRule) -> bool:
    """A percentage and an amount cannot be compared before the base is measured."""
    comparable = ours.relative == theirs.relative or not ours.tolerance
    return ours.better == theirs.better and comparable and ours.tolerance <= theirs.tolerance


def _with_steps(
    job: JobDefinition, others: Sequence[JobDefinition], notes: list[str]
) -> JobDefinition:
    steps = []
    for step in job.steps:
        allowed = step.allow_empty
        for other in others if allowed else ():
            for theirs in _counterparts(step, _tests(job), _tests(other)):
                if not _is_within(allowed, theirs.allow_empty):
                    allowed = theirs.allow_empty
        if allowed != step.allow_empty:
            only = f", except in {', '.join(allowed)}" if isinstance(allowed, tuple) else ""
            notes.append(f"the step {step.name} must execute tests{only}")
        # It is a fact about a command, so an edited command has to earn it again.
        exhaustive = step.exhaustive and any(
            one.exhaustive
            and work_of(one) == work_of(step)
            and (one.env, one.late_env) == (step.env, step.late_env)
            for other in others
            for one in other.steps
        )
        if exhaustive != step.exhaustive:
            notes.append(f"the step {step.name} is not `exhaustive` yet")
        every = (other.steps for other in others if step.continue_on_error)
        likes = [one for theirs in every for one in _counterparts(step, job.steps, theirs)]
        tolerated = step.continue_on_error and any(o.continue_on_error for o in likes or [step])
        if tolerated != step.continue_on_error:
            notes.append(f"a failure of the step {step.name} counts")
        rules = {"allow_empty": allowed, "exhaustive": exhaustive, "continue_on_error": tolerated}
        steps.append(step.model_copy(update=rules))
    return job.model_copy(update={"steps": tuple(steps)})


def _tests(job: JobDefinition) -> list[StepDefinition]:
    return [step for step in job.steps if step.runs_tests]


def _counterparts(
    step: StepDefinition, ours: Sequence[StepDefinition], theirs: Sequence[StepDefinition]
) -> Iterator[StepDefinition]:
    """The likest of theirs. One that is like none may be any that has no like among ours."""
    best = max((_likeness(step, one) for one in theirs), default=0)
    for one in theirs:
        if _likeness(step, one) == best and (best or not any(_likeness(o, one) for o in ours)):
            yield one


def _likeness(step: StepDefinition, other: StepDefinition) -> int:
    same_work = work_of(step) == work_of(other)
    return 4 * same_work + 2 * (step.name == other.name) + (same_work and step.env == other.env)


def _is_within(ours: AllowEmpty, theirs: AllowEmpty) -> bool:
    """Whether `ours` provably allows no more."""
    if ours is False or theirs is True or ours == theirs:
        return True
    if ours is True or theirs is False:
        return False
    excludes = any(glob.startswith("!") for glob in theirs)
    return all(
        glob.startswith("!")
        or (glob in theirs and not excludes)
        or (not re.search(r"[*?+\[\\]", glob) and matches(theirs, glob))
        for glob in ours
    )
