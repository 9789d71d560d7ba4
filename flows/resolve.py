"""One combination of a job, from its text to its definition, with the steps that it uses."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

from rigci.flows.expressions import variable_name
from rigci.flows.expressions.context import Context, as_template, truth
from rigci.flows.expressions.scope import FIXED, LATE, STEP
from rigci.flows.expressions.syntax import (
    Node,
    asks_status,
    call,
    literal,
    lookup,
    parse_condition,
    parse_template,
    spell,
    uses,
)
from rigci.flows.expressions.values import Value, text
from rigci.flows.fields import one_or_more
from rigci.flows.fill import UNKNOWN, Filler, Mistakes
from rigci.flows.flow import Flow, JobTemplate, Usable
from rigci.flows.schema.job import MAX_STEPS, Job, Metric
from rigci.flows.schema.sharing import Concurrency
from rigci.flows.schema.step import Step
from rigci.flows.wire.spec import Cache, DeviceNeed, Group, JobDefinition, MetricRule
from rigci.flows.wire.steps import NEVER, ConsoleAct, Gate, StepDefinition
from rigci.flows.yamlfile import BadValueError, Place

_NAME_LENGTH = 60
_MAX_REMEMBERED = 2000
_MAX_LATE_INPUT = 21_000
_LATE_STEP_KEYS = [key for key, readable in STEP.items() if "steps" in readable]
_ALWAYS = Context({"always": lambda: True})
_A_STEP = [{"run": UNKNOWN}]


def read_job(template: JobTemplate, filler: Filler) -> Job | None:
    """Its own keys. The planner reads `matrix`, `needs` and `if`, and steps are read one by one."""
    at, body = ("jobs", template.key), dict(template.body)
    apart = {key: body.pop(key) for key in ("if", "outputs", "steps", "uses") if key in body}
    body = {key: value for key, value in body.items() if key not in ("matrix", "needs", "only")}
    if isinstance(apart.get("steps"), list) and apart["steps"]:
        apart["steps"] = _A_STEP
    return filler.check(Job, filler.section(body, at, ["cache", "env"]) | apart, at)


def resolve(flow: Flow, template: JobTemplate, filler: Filler) -> JobDefinition:
    """It has no name, matrix or needs yet."""
    known, before = filler.context.known, len(filler.mistakes.found)
    key = (template.key, *(repr(known.get(name)) for name in FIXED & template.reads))
    if key in flow.resolved:
        return flow.resolved[key]
    job = _resolve(flow, template, filler)
    doubtful = filler.lenient or filler.unknown or filler.mistakes.found[before:]
    if template.reads <= FIXED | LATE and not doubtful and len(flow.resolved) < _MAX_REMEMBERED:
        flow.resolved[key] = job
    return job


def _resolve(flow: Flow, template: JobTemplate, filler: Filler) -> JobDefinition:
    at, written = ("jobs", template.key), template.body.get("steps")
    job = read_job(template, filler) or Job.model_construct()
    expansion = _Steps(job, filler, has_device="device" in template.body)
    steps = tuple(expansion.of(flow, written, (*at, "steps"), filler.context, _Around()))
    if expansion.count > MAX_STEPS:
        filler.report((*at, "steps"), f"too many entries; the limit is {MAX_STEPS}")
    filler.context = filler.context.knowing(steps=expansion.ids)
    outputs = {n: filler.reduce(value, (*at, "outputs", n)) for n, value in job.outputs.items()}
    flow_env = {k: str(text) for k, text in filler.fill(flow.env, ("env",), late=True).items()}
    env = _variables(flow_env, filler, ("env",)) | _variables(job.env, filler, (*at, "env"))
    limits = {"timeout": job.timeout, "queue_timeout": job.queue_timeout}
    return JobDefinition(
        name=job.name or "",
        key=template.key,
        steps=steps,
        outputs={name: as_template(node) for name, node in outputs.items()},
        outputs_read=template.key in flow.producers,
        runs_on=job.runs_on,
        container=job.container,
        caches=tuple(_caches(template, job, filler)),
        groups=groups_of(job.concurrency, ""),
        device=DeviceNeed(**vars(job.device)) if job.device else None,
        shards=job.shards,
        flaky=job.flaky,
        checkout=job.checkout is not None,
        submodules=job.checkout is not None and job.checkout.submodules,
        env={name: text(node.value) for name, node in env.items() if node.known},
        late_env={name: as_template(node) for name, node in env.items() if not node.known},
        github=flow.github,
        secrets=job.secrets,
        artifacts=job.artifacts,
        reuse=job.reuse is not None,
        unless_changed=(job.reuse and job.reuse.unless_changed) or (),
        unstable=job.unstable,
        metrics={name: _metric(metric) for name, metric in job.metrics.items()},
    ).model_copy(update={name: limit for name, limit in limits.items() if limit})


def _caches(template: JobTemplate, job: Job, filler: Filler) -> Iterator[Cache]:
    at, written = ("jobs", template.key, "cache"), template.body.get("cache", {})
    for place, node in filler.late.items():
        if place[:3] == at and "paths" in place[3:] and LATE & {use.name for use in uses(node)}:
            filler.report(
                place, "`paths` must be known before the job runs; only the keys can wait"
            )
    listed = isinstance(written, list)
    for index, cache in enumerate(job.cache):
        body, place = (written[index], (*at, index)) if listed else (written, at)
        texts = (body["key"], *one_or_more(body.get("restore-keys") or ()))
        key, *others = (as_template(filler.reduce(one, place)) for one in texts)
        yield Cache(paths=cache.paths, key=key, restore_keys=tuple(others))


def groups_of(concurrency: Concurrency | None, span: str) -> tuple[Group, ...]:
    if concurrency is None:
        return ()
    return (Group(name=concurrency.group, cancels=concurrency.cancel_in_progress, span=span),)


def check_steps(file: Usable, mistakes: Mistakes) -> None:
    """A list of steps by itself, whatever job may use it."""
    filler = Filler(file.document, Context({}), mistakes)
    steps = _Steps(Job.model_construct(), filler, has_device=True)
    list(steps.of(file, file.document.root["steps"], ("steps",), filler.context, _Around()))


def inputs_of(
    used: Usable, given: Mapping[str, str], filler: Filler, at: Place
) -> dict[str, Value]:
    """The `inputs` context of a used file. `at` is the place of the `with`."""
    found: dict[str, Value] = {}
    for name, declared in used.inputs.items():
        try:
            if node := filler.late.get((*at, name)):
                found[name] = node
                if len(spell(node)) > _MAX_LATE_INPUT:
                    raise BadValueError("the expression is too long once its inputs are put in")
            else:
                found[name] = declared.read(given.get(name) or declared.fallback)
        except BadValueError as error:
            found[name] = lookup("run")
            if not filler.lenient and name in given:
                filler.report((*at, name), f"input {name!r} {error}")
    return found


def input_variables(used: Usable, given: Mapping[str, str]) -> dict[str, str]:
    return {
        variable_name("inputs", name): given.get(name) or declared.fallback
        for name, declared in used.inputs.items()
    }


@dataclass(frozen=True)
class _Around:
    """What the steps of a used file take from the steps that use it."""

    prefix: str = ""
    gates: tuple[Gate, ...] = ()
    env: Mapping[str, Node] = field(default_factory=dict)
    timeout: float | None = None
    never: bool = False


class _Steps:
    def __init__(self, job: Job, filler: Filler, *, has_device: bool) -> None:
        self._job, self._whole, self._has_device = job, filler, has_device
        self._used: Counter[str] = Counter()
        self.count = 0
        self.ids: dict[str, Value] = {}
        """The `steps` context after the list that was read last."""

    def of(
        self, file: Usable, written: Any, start: Place, context: Context, around: _Around
    ) -> Iterator[StepDefinition]:
        ids: dict[str, Value] = {}
        for index, body in enumerate(written if isinstance(written, list) else ()):
            if self.count > MAX_STEPS:
                break
            at, whole = (*start, index), self._whole
            filler = Filler(file.document, context.knowing(steps=dict(ids)), whole.mistakes)
            filler.lenient = whole.lenient or around.never
            step, condition = self._read(body, at, filler)
            never = around.never or truth(condition) is False
            is_used = step and step.uses in file.used
            self.count += not is_used
            if step and is_used:
                inner = replace(around, never=never, timeout=step.timeout or around.timeout)
                yield from self._use(file.used[step.uses or ""], step, condition, at, filler, inner)
                ids |= {step.id: self.ids} if step.id else {}
            elif step and not step.uses:
                yield self._define(step, condition, at, filler, replace(around, never=never))
                ids |= {step.id: lookup("steps", around.prefix + step.id)} if step.id else {}
            whole.unknown |= set() if never else filler.unknown
        self.ids = ids

    def _read(self, body: Any, at: Place, filler: Filler) -> tuple[Step | None, Node]:
        if not isinstance(body, dict):
            return filler.check(Step, body, at), literal(True)
        condition = filler.condition(body.get("if"), (*at, "if"))
        filler.lenient |= truth(condition) is False
        apart = {key: body[key] for key in ("if", "uses") if key in body}
        if _varies(body.get("name")):
            apart["name"] = body["name"]
        rest = {key: value for key, value in body.items() if key not in apart}
        step = filler.check(Step, filler.section(rest, at, _LATE_STEP_KEYS) | apart, at)
        if step and is_explicit(step.condition):
            step = step.model_copy(update={"always": True})
        return step, _ALWAYS.reduce(condition)

    def _define(
        self, step: Step, condition: Node, at: Place, filler: Filler, around: _Around
    ) -> StepDefinition:
        flag = "on-device" if step.on_device else "reconnects" * step.reconnects
        if not self._has_device and (flag or step.kind.traits.needs_device):
            key = flag or step.kind.value
            remedy = "give the job one, as in `device: {soc: SM8650}`"
            filler.report((*at, key), f"`{key}` needs a device; {remedy}")
        env = {**around.env, **_variables(step.env, filler, (*at, "env"))}
        late = {name: as_template(node) for name, node in env.items() if not node.known}
        folder = filler.late.get((*at, "working-directory"))
        return _step(step, self._job).model_copy(
            update={
                "id": step.id and around.prefix + step.id,
                "condition": NEVER if around.never else _spelled(condition),
                "gates": () if around.never else around.gates,
                "env": {name: text(node.value) for name, node in env.items() if node.known},
                "late_env": {} if around.never else late,
                "late_directory": as_template(folder) if folder else "",
                "timeout": step.timeout or around.timeout,
                "continue_on_error": step.continue_on_error,
            }
        )

    def _use(
        self, used: Usable, step: Step, condition: Node, at: Place, filler: Filler, around: _Around
    ) -> Iterator[StepDefinition]:
        """Leaves in `ids` what the step's own id stands for."""
        # The name does not depend on the step's position, which a change may shift.
        name = around.prefix + (step.id or PurePosixPath(used.document.source).name)
        self._used[name] += 1
        name += f" {self._used[name]}" if self._used[name] > 1 else ""
        gate = Gate(id=name, condition=_spelled(condition), always=step.always)
        inputs = inputs_of(used, step.given, filler, (*at, "with"))
        env = {**around.env, **_variables(step.env, filler, (*at, "env"))}
        env |= {key: literal(value) for key, value in input_variables(used, step.given).items()}
        env |= {variable_name("inputs", k): v for k, v in inputs.items() if isinstance(v, Node)}
        needed = step.id or gate.condition or gate.always
        gates = (*around.gates, gate) if needed else around.gates
        inner = replace(around, prefix=f"{name}/", gates=gates, env=env)
        context = filler.context.knowing(inputs=inputs)
        filler.mistakes.size += len(repr(used.document.root))
        steps = list(self.of(used, used.document.root["steps"], ("steps",), context, inner))
        if not needed and any(one.outlasts_failure for one in steps):
            steps = [_behind(gate, len(gates), one) for one in steps]
        yield from steps
        ending = Filler(used.document, context.knowing(steps=self.ids), filler.mistakes)
        ending.lenient = filler.lenient
        outputs = {key: ending.reduce(one, ("outputs", key)) for key, one in used.outputs.items()}
        self.ids = {key: lookup("steps", name, key) for key in ("outcome", "conclusion")}
        self.ids["outputs"] = {key: _as_text(node, name, around) for key, node in outputs.items()}


def _behind(gate: Gate, depth: int, step: StepDefinition) -> StepDefinition:
    """The gate tells the worker where a list begins, which its `always` steps depend on."""
    gates = () if step.condition == NEVER else (*step.gates[:depth], gate, *step.gates[depth:])
    return step.model_copy(update={"gates": gates})


def _as_text(output: Node, gate: str, around: _Around) -> Node:
    """A list of steps that did not run has no outputs."""
    if around.never:
        return literal("")
    ran = Node("!=", parts=(lookup("steps", gate, "outcome"), literal("skipped")))
    value = Node("&&", parts=(ran, call("format", literal("{0}"), output)))
    return Node("||", parts=(value, literal("")))


def _variables(env: Mapping[str, str], filler: Filler, at: Place) -> dict[str, Node]:
    return {name: filler.late.get((*at, name)) or literal(value) for name, value in env.items()}


def _varies(name: Any) -> bool:
    """Triage finds a step on the base by its name, so results must not be put into that."""
    try:
        read = uses(parse_template(name)) if isinstance(name, str) else ()
    except BadValueError:
        return False
    return any(use.name in LATE | {"needs"} or use == ("run", ("commit",)) for use in read)


def is_explicit(condition: Any) -> bool:
    """Whether the text of an `if` decides by itself what an earlier failure means."""
    try:
        return isinstance(condition, str) and asks_status(parse_condition(condition))
    except BadValueError:
        return False


def _spelled(condition: Node) -> str:
    return "" if truth(condition) else spell(condition)


def _step(step: Step, job: Job) -> StepDefinition:
    kind = step.kind
    value, takes = getattr(step, kind), kind.traits.takes
    command = value if takes in ("command", "component") else ""
    globs = value if takes == "globs" else (value,) if takes == "image" else ()
    acts = value if takes == "dialogue" else ()
    folder = value if takes == "folder" else ""
    variable = value if takes == "variable" else ""
    retries = 0
    if kind.runs_tests or step.format:
        choices = (step.retries, job.retries, kind.traits.retries, 0)
        retries = next(choice for choice in choices if choice is not None)
    operand = f"{kind} {' '.join(globs) or value}"
    if takes in ("flag", "dialogue"):
        words = [act.send for act in acts] + [act.expect or act.match for act in acts]
        operand = f"{kind} {next(filter(None, words), step.format or '')}"
    return StepDefinition(
        kind=kind,
        name=step.name or _name(command if takes == "command" else operand),
        command=command,
        globs=globs,
        dialogue=tuple(ConsoleAct(**act.model_dump(exclude_none=True)) for act in acts),
        reconnects=step.reconnects,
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
