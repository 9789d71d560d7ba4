"""The jobs of one run: a flow, for an event and its options, resolved and put in order."""

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rigci.flows import expressions
from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.flow import Flow, JobTemplate
from rigci.flows.matrix import Combination
from rigci.flows.schema.job import Job, Metric
from rigci.flows.schema.step import Step
from rigci.flows.wire.report import LeftOut
from rigci.flows.wire.spec import (
    DeviceNeed,
    JobDefinition,
    MetricRule,
    RunOptions,
    StepDefinition,
)
from rigci.flows.wire.status import Event
from rigci.flows.yamlfile import FileError, Mistake, describe, suggest


class JobNames:
    """The names by which a flow's jobs can be called in a run for one event."""

    def __init__(self, flow: Flow, event: Event) -> None:
        self._flow = flow
        self._event = event
        self._meanings: dict[str, list[str]] = {}
        self.keys: dict[str, str] = {}
        """The key in the file for each full name."""
        for job in flow.jobs.values():
            for combination in job.combinations[event]:
                self.keys[combination.name] = job.key
                for name in {job.key, combination.long_name}:
                    self._meanings.setdefault(name, []).append(combination.name)
        self._meanings.update({name: [name] for name in self.keys})

    def get(self, name: str) -> list[str]:
        return self._meanings.get(name, [])

    def why_not(self, name: str) -> str:
        events = [event for event in Event if JobNames(self._flow, event).get(name)]
        if events:
            return f"{name!r} exists only for {', '.join(events)}, not for a {self._event} run"
        return f"there is no job {describe(name)}; {suggest(name, self._meanings, 'jobs')}"


def link(
    flow: Flow, event: Event, needs: Mapping[str, Sequence[str]]
) -> dict[str, tuple[str, ...]]:
    """Each job's needs by full name. Jobs come after their needs, and otherwise as declared."""
    names = JobNames(flow, event)
    linked = {}
    for job, wanted in needs.items():
        for index, name in enumerate(wanted):
            if not names.get(name):
                message = names.why_not(name)
                if message.startswith(repr(name)):
                    message += "; give this job the same `only`, or drop the need"
                raise flow.document.error(("jobs", names.keys[job], "needs", index), message)
        linked[job] = tuple(dict.fromkeys(full for name in wanted for full in names.get(name)))

    sorter = graphlib.TopologicalSorter(linked)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise flow.document.error(
            ("jobs", names.keys[cycle[0]], "needs"),
            f"the needs form a cycle, {' -> '.join(cycle)}; remove one of them",
        ) from None
    declared = {job: index for index, job in enumerate(linked)}
    order: list[str] = []
    while ready := sorter.get_ready():
        order += sorted(ready, key=declared.__getitem__)
        sorter.done(*ready)
    return {job: linked[job] for job in order}


_NAME_LENGTH = 60


def resolve(
    flow: Flow, template: JobTemplate, combination: Combination, inputs: Mapping[str, str]
) -> JobDefinition:
    """Its `needs` are still as the file has them."""
    if any(inputs[name] != flow.inputs[name].default for name in template.inputs):
        return _resolve(flow, template, combination, inputs)
    key = (template.key, *combination.values.items())
    if key not in flow.resolved:
        flow.resolved[key] = _resolve(flow, template, combination, inputs)
    return flow.resolved[key]


def _resolve(
    flow: Flow, template: JobTemplate, combination: Combination, inputs: Mapping[str, str]
) -> JobDefinition:
    values = {"matrix": combination.values, "inputs": inputs}
    body = expressions.fill(template.body, values)
    try:
        job = flow.document.validate(Job, body, ("jobs", template.key))
    except FileError as error:
        raise flow.document.errors(_traced(flow, problem) for problem in error.problems) from None
    flow_env = {name: str(text) for name, text in expressions.fill(flow.env, values).items()}
    limits = {"timeout": job.timeout, "queue_timeout": job.queue_timeout}
    return JobDefinition(
        name=combination.name,
        key=template.key,
        steps=tuple(_step(step, job) for step in job.steps),
        matrix=combination.values,
        runs_on=job.runs_on,
        container=job.container,
        needs=job.needs,
        device=DeviceNeed(**vars(job.device)) if job.device else None,
        shards=job.shards,
        flaky=job.flaky,
        checkout=job.checkout is not None,
        submodules=job.checkout is not None and job.checkout.submodules,
        env=flow_env | job.env,
        secrets=job.secrets,
        artifacts=job.artifacts,
        reuse=job.reuse is not None,
        unless_changed=(job.reuse and job.reuse.unless_changed) or (),
        unstable=job.unstable,
        metrics={name: _metric(metric) for name, metric in job.metrics.items()},
    ).model_copy(update={name: limit for name, limit in limits.items() if limit})


def _traced(flow: Flow, problem: Mistake) -> Mistake:
    """Says so where the faulty value is not the one that the reader will see in the file."""
    written = flow.document.find(problem.place)[2]
    if isinstance(written, str) and "${{" in written and "unknown key" not in problem.message:
        return Mistake(problem.place, f"{problem.message} (the value comes from {written[:100]!r})")
    return problem


def _step(step: Step, job: Job) -> StepDefinition:
    kind = step.kind
    value, takes = getattr(step, kind), kind.traits.takes
    command = value if takes in ("command", "component") else ""
    globs = value if takes == "globs" else ()
    folder = value if takes == "folder" else ""
    variable = value if takes == "variable" else ""
    retries = 0
    if kind.runs_tests:
        choices = (step.retries, job.retries, kind.traits.retries)
        retries = next(choice for choice in choices if choice is not None)
    operand = f"{kind} {' '.join(globs) or value}"
    return StepDefinition(
        kind=kind,
        name=step.name or _name(command if takes == "command" else operand),
        command=command,
        globs=globs,
        folder=folder,
        env=step.env,
        timeout=step.timeout,
        always=step.always,
        exhaustive=step.exhaustive,
        on_device=step.on_device or (kind.runs_tests and kind.traits.needs_device),
        shell=step.shell,
        working_directory=step.working_directory,
        report=step.report,
        format=step.format,
        args=step.args,
        retries=retries,
        test_timeout=step.test_timeout,
        allow_empty=True if step.allow_empty is None else step.allow_empty or False,
        to=step.to,
        variable=variable,
        fallback=step.fallback,
    )


def _name(text: str) -> str:
    line = " ".join(text.replace("\\\n", " ").strip().partition("\n")[0].split())
    return line if len(line) <= _NAME_LENGTH else line[: _NAME_LENGTH - 3] + "..."


def _metric(metric: Metric) -> MetricRule:
    relative = metric.tolerance.endswith("%")
    amount = float(metric.tolerance.rstrip("% "))
    tolerance = amount / 100 if relative else amount
    return MetricRule(better=metric.better, tolerance=tolerance, relative=relative)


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
            f"flow {flow.name!r} has no job for a run started by hand; add `manual` to an `only`, "
            f"or name an event with --event: {', '.join(e for e in Event if flow.has_jobs_for(e))}"
        )
    jobs = [_with_needs(resolved[name], needed) for name, needed in needs.items()]
    if options.repeat > 1 and not any(job.runs_tests for job in jobs):
        raise InputError("no job of this run has a test step, so --repeat has nothing to repeat")
    if options.device:
        jobs = _on_device(jobs, options.device)
    return Plan(tuple(jobs), inputs)


def left_out(flow: Flow, event: Event, planned: Sequence[JobDefinition]) -> tuple[LeftOut, ...]:
    """The flow's other jobs, as it declares them."""
    names = {each: JobNames(flow, each).keys for each in Event}
    present, found = {job.name for job in planned}, []
    for name in flow.job_names():
        if name not in names[event]:
            events = ", ".join(each for each in Event if name in names[each])
            found.append(LeftOut(name=name, reason="only", message=f"only for {events}"))
        elif name not in present:
            found.append(LeftOut(name=name, reason="not-chosen", message="not chosen with --job"))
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
