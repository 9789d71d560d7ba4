"""The jobs of one run: a flow, for an event, with the options that it was started with."""

from collections.abc import Mapping
from dataclasses import dataclass

from flows.definition import JobDefinition
from flows.errors import InputError, NotFoundError
from flows.flow import Flow
from flows.graph import JobNames, link
from flows.request import RunOptions
from flows.resolve import resolve
from flows.status import Event
from flows.yamlfile import describe, suggest

MAX_INPUT_LENGTH = 32_000
_NO_OPTIONS = RunOptions.model_construct()


@dataclass(frozen=True)
class Plan:
    jobs: tuple[JobDefinition, ...]
    """Each after the ones it needs. Empty only if `only` leaves none for an automatic event."""
    inputs: dict[str, str]


def plan(flow: Flow, event: Event, options: RunOptions = _NO_OPTIONS) -> Plan:
    inputs = _inputs(flow, options.inputs)
    resolved = {
        combination.name: resolve(flow, template, combination, inputs)
        for template in flow.jobs.values()
        for combination in template.combinations[event]
    }
    needs = link(flow, event, {name: job.needs for name, job in resolved.items()})
    if options.jobs:
        needs = _chosen(JobNames(flow, event), needs, options.jobs)
    if not needs and event == Event.MANUAL:
        raise InputError(
            f"flow {flow.name!r} has no job for a run started by hand; add `manual` to an `only`"
        )
    jobs = [_with_needs(resolved[name], needed) for name, needed in needs.items()]
    if options.repeat > 1 and not any(job.runs_tests for job in jobs):
        raise InputError("no job of this run has a test step, so --repeat has nothing to repeat")
    if options.device:
        jobs = _on_device(jobs, options.device)
    return Plan(tuple(jobs), inputs)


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
        options = flow.inputs[name].options
        if options and value not in options:
            raise InputError(
                f"input {name!r} cannot be {describe(value)}; use one of {', '.join(options)}"
            )
    inputs = {}
    for name, declared in flow.inputs.items():
        if declared.required and declared.default is None and name not in given:
            raise InputError(f"flow {flow.name!r} needs input {name!r}; add --input {name}=VALUE")
        inputs[name] = given.get(name, declared.default or "")
    return inputs


def _has_surrogates(text: str) -> bool:
    return any("\ud800" <= character <= "\udfff" for character in text)


def _chosen(
    names: JobNames, needs: dict[str, tuple[str, ...]], wanted: tuple[str, ...]
) -> dict[str, tuple[str, ...]]:
    kept: set[str] = set()
    for name in wanted:
        if not names.get(name):
            raise NotFoundError(names.why_not(name))
        kept.update(names.get(name))
    for name in reversed(needs):
        if name in kept:
            kept.update(needs[name])
    return {name: needed for name, needed in needs.items() if name in kept}


def _with_needs(job: JobDefinition, needs: tuple[str, ...]) -> JobDefinition:
    return job if job.needs == needs else job.model_copy(update={"needs": needs})


def _on_device(jobs: list[JobDefinition], serial: str) -> list[JobDefinition]:
    if not any(job.device for job in jobs):
        raise InputError(f"no job of this run has a `device`, so --device {serial} has no use")
    pin = {"serial": serial, "allow_virtual": True}
    return [
        job.model_copy(update={"device": job.device.model_copy(update=pin)}) if job.device else job
        for job in jobs
    ]
