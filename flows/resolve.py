"""From one combination of a job in the file to the definition that a worker runs."""

from collections.abc import Mapping

from flows import expressions
from flows.definition import DeviceNeed, JobDefinition, MetricRule, StepDefinition, StepKind
from flows.flow import Flow, JobTemplate
from flows.matrix import Combination
from flows.schema.job import Job, Metric
from flows.schema.step import Step
from flows.yamlfile import FileError, Problem

_DEFAULT_RETRIES = {StepKind.GTEST: 2, StepKind.PYTEST: 2, StepKind.TEST: 0}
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


def _traced(flow: Flow, problem: Problem) -> Problem:
    """Says so where the faulty value is not the one that the reader will see in the file."""
    written = flow.document.find(problem.place)[2]
    if isinstance(written, str) and "${{" in written and "unknown key" not in problem.message:
        return Problem(problem.place, f"{problem.message} (the value comes from {written[:100]!r})")
    return problem


def _step(step: Step, job: Job) -> StepDefinition:
    kind = step.kind
    command = step.run or step.test or step.pytest or ""
    globs = step.gtest or step.deploy or step.pull or ()
    retries = 0
    if kind.runs_tests:
        choices = (step.retries, job.retries, _DEFAULT_RETRIES[kind])
        retries = next(choice for choice in choices if choice is not None)
    return StepDefinition(
        kind=kind,
        name=step.name or _name(command or f"{kind} {step.locate or ' '.join(globs)}"),
        command=command,
        globs=globs,
        env=step.env,
        timeout=step.timeout,
        always=step.always,
        on_device=step.on_device,
        shell=step.shell,
        working_directory=step.working_directory,
        report=step.report,
        format=step.format,
        args=step.args,
        retries=retries,
        test_timeout=step.test_timeout,
        allow_empty=True if step.allow_empty is None else step.allow_empty or False,
        to=step.to,
        variable=step.locate or "",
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
