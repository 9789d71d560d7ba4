"""The jobs of one run: a flow, for an event and its options, resolved and put in order."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache

from rigci.flows.conditions import Occasion
from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.expressions.syntax import lookup
from rigci.flows.expressions.values import Value
from rigci.flows.fill import Mistakes
from rigci.flows.flow import Flow, Usable
from rigci.flows.planner import Planner
from rigci.flows.wire.report import LeftOut
from rigci.flows.wire.spec import JobDefinition, RunOptions
from rigci.flows.wire.status import Event
from rigci.flows.yamlfile import BadValueError, describe, suggest

MAX_INPUT_LENGTH = 32_000
EVERY_JOB = Occasion(every=True)

_NO_OPTIONS = RunOptions.model_construct()


@dataclass(frozen=True)
class Plan:
    jobs: tuple[JobDefinition, ...]
    """Each after the ones it needs. Empty only if `only` leaves none for an automatic event."""
    inputs: dict[str, str]
    chosen: frozenset[str]
    """Not those that are there only because a chosen one needs them."""
    left_out: tuple[LeftOut, ...]


def plan(
    flow: Flow, event: Event, options: RunOptions = _NO_OPTIONS, occasion: Occasion = EVERY_JOB
) -> Plan:
    inputs = _inputs(flow, options.inputs)
    typed = _typed(flow, inputs, options.inputs)
    diff = occasion.changed and [occasion.changed() if _may_read_the_diff(flow) else None]
    facts = repr((typed, replace(occasion, changed=None), diff))
    planner, every = _every_job(_Question(flow, event, facts, typed, occasion))
    chosen = {job for name in options.jobs for job in _named(flow, planner, every, name)}
    jobs = _with_needs(every, chosen) if options.jobs else every
    if not jobs and event == Event.MANUAL:
        raise InputError(
            f"flow {flow.name!r} has no job for a run started by hand; add `manual` to an `only`, "
            f"or name an event with --event: {', '.join(e for e in Event if flow.has_jobs_for(e))}"
        )
    if options.repeat > 1 and not any(job.runs_tests for job in jobs):
        raise InputError("no job of this run has a test step, so --repeat has nothing to repeat")
    if options.device:
        jobs = _on_device(jobs, options.device)
    names = frozenset(chosen or (job.name for job in jobs))
    return Plan(tuple(jobs), inputs, names, _left_out(flow, event, every, jobs))


@dataclass(frozen=True)
class _Question:
    flow: Flow
    event: Event
    facts: str
    """All that the flow can read of the two below."""
    inputs: Mapping[str, Value] = field(compare=False)
    occasion: Occasion = field(compare=False)


@lru_cache(maxsize=16)
def _every_job(question: _Question) -> tuple[Planner, Sequence[JobDefinition]]:
    """Triage plans the same flow on the same base for each job of a run."""
    planner = Planner(question.event, question.occasion, Mistakes())
    every = planner.jobs(question.flow, question.inputs)
    planner.mistakes.check()
    return planner, every


@lru_cache(maxsize=256)
def _may_read_the_diff(file: Usable) -> bool:
    own = "changed" in repr(file.document.root).lower()
    return own or any(map(_may_read_the_diff, file.used.values()))


def sketch(
    flow: Flow, event: Event, mistakes: Mistakes, given: Mapping[str, str] = {}
) -> list[JobDefinition]:
    """Every job, as far as it is known without a run."""
    inputs: dict[str, Value] = {name: lookup("run") for name in flow.inputs}
    for name, declared in flow.inputs.items():
        if (value := given.get(name, declared.default)) is not None:
            with suppress(BadValueError):
                inputs[name] = declared.read(value)
    return Planner(event, EVERY_JOB, mistakes).jobs(flow, inputs)


def secret_names(flow: Flow, given: Mapping[str, str]) -> set[str]:
    """Of every job, for any event, with these inputs and with the defaults."""
    found = set(flow.secrets)
    for event in Event if given.keys() & flow.inputs.keys() else ():
        with suppress(InputError):
            found.update(*(job.secrets for job in sketch(flow, event, Mistakes(), given)))
    return found


def _left_out(
    flow: Flow, event: Event, every: Sequence[JobDefinition], kept: Sequence[JobDefinition]
) -> tuple[LeftOut, ...]:
    names = flow.names
    planned, present = ({job.name for job in jobs} for jobs in (every, kept))
    found = []
    for name in dict.fromkeys([*flow.job_names(), *(job.name for job in every)]):
        if name in planned and name not in present:
            found.append(LeftOut(name=name, reason="not-chosen", message="not chosen with --job"))
        elif name not in planned and name not in names[event]:
            events = ", ".join(each for each in Event if name in names[each])
            found.append(LeftOut(name=name, reason="only", message=f"only for {events}"))
    return tuple(found)


def _inputs(flow: Flow, given: Mapping[str, str]) -> dict[str, str]:
    for name, value in given.items():
        if name not in flow.inputs:
            remedy = suggest(name, flow.inputs, "inputs")
            raise InputError(f"flow {flow.name!r} has no input {describe(name)}; {remedy}")
        if "\0" in value or len(value) > MAX_INPUT_LENGTH or _has_surrogates(value):
            raise InputError(
                f"input {name!r} must be UTF-8 text of at most {MAX_INPUT_LENGTH:,} characters, "
                "without NUL"
            )
    inputs = {}
    for name, declared in flow.inputs.items():
        if declared.required and declared.default is None and name not in given:
            raise InputError(f"flow {flow.name!r} needs input {name!r}; add --input {name}=VALUE")
        inputs[name] = given.get(name, declared.fallback)
    return inputs


def _typed(flow: Flow, inputs: Mapping[str, str], given: Mapping[str, str]) -> dict[str, Value]:
    typed = {}
    for name, value in inputs.items():
        try:
            typed[name] = flow.inputs[name].read(value, may_be_empty=name not in given)
        except BadValueError as error:
            raise InputError(f"input {name!r} {error}") from None
    return typed


def _has_surrogates(text: str) -> bool:
    return any("\ud800" <= character <= "\udfff" for character in text)


def _named(flow: Flow, planner: Planner, jobs: Sequence[JobDefinition], name: str) -> list[str]:
    if any(job.name == name for job in jobs):
        return [name]
    if found := planner.meanings.get(name):
        return found
    # It may be a combination of a matrix that is not known yet.
    key = name.partition(" (")[0]
    unknown = [job for job in jobs if job.unexpanded]
    alike = [job for job in unknown if key in (job.key, job.key.partition(" / ")[0])]
    renamed = [job for job in unknown if "name" in flow.jobs[job.key.partition(" / ")[0]].body]
    if alike or renamed:
        return [job.name for job in alike or renamed]
    events = [event for event, own in flow.names.items() if name in (*own, *own.values())]
    if events and planner.event not in events:
        only = ", ".join(events)
        raise NotFoundError(f"{name!r} exists only for {only}, not for a {planner.event} run")
    remedy = suggest(name, planner.meanings, "jobs")
    raise NotFoundError(f"there is no job {describe(name)}; {remedy}")


def _with_needs(jobs: Sequence[JobDefinition], chosen: set[str]) -> list[JobDefinition]:
    kept = set(chosen)
    for job in reversed(jobs):
        if job.name in kept:
            kept.update(job.needs)
    return [job for job in jobs if job.name in kept]


def _on_device(jobs: Sequence[JobDefinition], serial: str) -> list[JobDefinition]:
    if not any(job.device for job in jobs):
        raise InputError(f"no job of this run has a `device`, so --device {serial} has no use")
    pin = {"serial": serial, "allow_virtual": True}
    return [
        job.model_copy(update={"device": job.device.model_copy(update=pin)}) if job.device else job
        for job in jobs
    ]
