"""Whether the target's flow would skip the steps that a pull request's job skipped.

Often that can be read off the two flows. Nothing tells what a command reads, so where a condition
reads what the job's steps or files give, the target's job is run as far as that condition.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from rigci.flows.expressions.context import Context, as_template, truth
from rigci.flows.expressions.syntax import Use, lookup, parse, parse_template, spell, uses
from rigci.flows.strictness import work_of
from rigci.flows.wire.spec import JobDefinition
from rigci.flows.wire.steps import StepDefinition, StepKind
from rigci.orchestrator.triage.results import step_names

_ALL_IS_WELL = Context(
    {
        **dict.fromkeys(("success", "always"), lambda: True),
        **dict.fromkeys(("failure", "cancelled"), lambda: False),
        "job": {"status": "success"},
    }
)
_RAN = "!= 'skipped' || ''"
_SET_BY_RIGCI = re.compile(
    r"rigci_((tested_)?commit|(base_)?branch|tag|event|pr|run|job|shards?|experiment"
    r"|artifacts_url|cache_hit(_\d+)?)"
)


class Doubt(NamedTuple):
    """A step of the target's job, which the pull request's job skipped."""

    name: str
    at: int
    after: int | None
    """How many steps must run before its condition can be asked. None if it plainly holds."""


def doubts_of(
    own: JobDefinition, passed_over: Collection[str], theirs: JobDefinition
) -> Iterator[Doubt]:
    """The target's own condition may skip a step, on grounds that no change can reach."""
    ours = dict(zip(step_names(own), own.steps, strict=True))
    unfailed = [_having(theirs, outcome) for outcome in ("success", "skipped")]
    for at, (name, step) in enumerate(zip(step_names(theirs), theirs.steps, strict=True)):
        same_work = (n for n in ours if work_of(ours[n]) == work_of(step))
        like = [name] if name in ours else list(same_work)
        if not like or not set(like) <= set(passed_over):
            continue
        conditions = list(map(parse, _conditions(step)))
        if any(all(truth(c.reduce(one)) is False for c in unfailed) for one in conditions):
            continue  # It is for failures alone, or it never runs.
        if all(truth(_ALL_IS_WELL.reduce(one)) for one in conditions):
            yield Doubt(name, at, None)
            continue
        read = _read_by(step)
        after = max((n + 1 for n in range(at) if _feeds(theirs, theirs.steps[n], read)), default=0)
        edited = _grounds(theirs, step) != _grounds(own, ours[like[0]])
        if after or edited or any(use.name == "hashFiles" for use in read):
            yield Doubt(name, at, after)


def trial(job: JobDefinition, doubts: Sequence[Doubt]) -> JobDefinition:
    """A job with an output by each step's position, which is empty if every shard skips it."""
    asked, after = {doubt.at for doubt in doubts}, max(doubt.after or 0 for doubt in doubts)
    name, steps, outputs = f"{job.name} (conditions)", [], {}
    for at, step in enumerate(job.steps):
        if at in asked:
            kept = {key: getattr(step, key) for key in ("condition", "gates", "env", "late_env")}
            own = step.id or f"step {at}"
            steps.append(
                StepDefinition(kind=StepKind.RUN, name=step.name, command="exit 0", id=own, **kept)
            )
            outputs[str(at)] = as_template(
                parse(f"{spell(lookup('steps', own, 'outcome'))} {_RAN}")
            )
        elif at < after:
            # A test that is broken on the target must not pass for a condition that is false.
            steps.append(
                step.model_copy(update={"continue_on_error": True}) if step.runs_tests else step
            )
    groups = tuple(
        one.model_copy(update={"span": name}) for one in job.groups if one.span == job.name
    )
    shards = job.shards if any(step.runs_tests for step in steps) else 1
    nothing_kept = {
        "artifacts": (),
        "metrics": {},
        "reuse": False,
        "shards": shards,
        "groups": groups,
    }
    fresh = {"name": name, "steps": tuple(steps), "outputs": outputs, "unstable": False}
    return job.model_copy(update=fresh | nothing_kept)


def _having(job: JobDefinition, outcome: str) -> Context:
    """In which each step that may not fail has ended so."""
    unknown = lookup("steps")
    ended = {"outcome": outcome, "conclusion": outcome, "outputs": unknown}
    gates = {gate.id: ended for step in job.steps for gate in step.gates}
    steps = {step.id: unknown if step.continue_on_error else ended for step in job.steps}
    return _ALL_IS_WELL.knowing(steps=gates | steps)


def _conditions(step: StepDefinition) -> list[str]:
    return [one for one in (step.condition, *(gate.condition for gate in step.gates)) if one]


def _read_by(step: StepDefinition) -> list[Use]:
    """By its conditions. A variable of the step's own stands for what its value reads."""
    own = {name.lower(): "" for name in step.env} | {k.lower(): v for k, v in step.late_env.items()}
    read: list[Use] = []
    for use in (use for text in _conditions(step) for use in uses(parse(text))):
        is_own = use.name == "env" and _key(use) in own
        read += uses(parse_template(own[_key(use)])) if is_own else [use]
    return read


def _key(use: Use) -> str:
    return use.keys[0].lower() if use.keys else ""


def _grounds(job: JobDefinition, step: StepDefinition) -> object:
    """All in the flow, apart from earlier steps, that decides whether the step runs."""
    read = [*_read_by(step), *(use for text in _conditions(step) for use in uses(parse(text)))]
    names = {_key(use) for use in read if use.name == "env"}
    values = [
        {name: value for name, value in env.items() if names & {"", name.lower()}}
        for env in (job.env, job.late_env, step.env, step.late_env)
    ]
    asks_the_host = any(use.name == "runner" for use in read)
    return _conditions(step), values, (job.runs_on, job.container) if asks_the_host else ()


def _feeds(job: JobDefinition, step: StepDefinition, read: Sequence[Use]) -> bool:
    """Any step may set a variable or write a file."""
    ids = {one.lower() for one in (step.id, *(gate.id for gate in step.gates)) if one}
    for use in read:
        key = _key(use)
        given = _SET_BY_RIGCI.fullmatch(key) or key in map(str.lower, job.secrets)
        if use.name == "hashFiles" or (use.name == "env" and not given):
            return True
        if use.name == "steps" and (key in ids or (ids and not key)):
            return True
    return False
