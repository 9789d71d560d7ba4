"""Metrics: the median against the base's on the same device, measured twice before it blocks."""

from dataclasses import dataclass, replace
from math import isclose
from statistics import median

from rigci.flows.wire.report import MetricChange
from rigci.flows.wire.spec import MetricRule
from rigci.flows.wire.status import Reason, Verdict
from rigci.orchestrator.model.triage import ANY_AGE, Experiment, Question, Side, Unavailable
from rigci.orchestrator.triage.rules.facts import Answer, Facts, Result, Ruling


@dataclass(frozen=True)
class Measured:
    change: MetricChange
    reason: Reason | None = None
    message: str = ""
    ruling: Ruling | None = None
    wanted: tuple[Experiment, ...] = ()


def is_worse(rule: MetricRule, value: float, base: float) -> bool:
    loss = value - base if rule.better == "lower" else base - value
    allowed = rule.tolerance * abs(base) if rule.relative else rule.tolerance
    return loss > allowed and not isclose(loss, allowed)


def examine_metric(name: str, facts: Facts) -> Measured:
    value = _median(name, facts.head)
    rule = facts.metrics.get(name)
    plain = MetricChange(name=name, value=value, better=rule.better if rule else None)
    if value is None:
        return _missing(plain, facts)
    stored = next((r for r in facts.stored if _comparable(name, r, facts.head)), None)
    if rule is None or facts.base is None or facts.unstable:
        return Measured(plain.model_copy(update={"base": _median(name, stored)}))
    first = replace(_measurement(facts, Side.BASE, 1), age=ANY_AGE)
    # Shards' devices differ in speed, so their values say nothing against one device's.
    together = _measurement(facts, Side.HEAD, 1)
    answer = facts.answers.get(first, stored)
    own = facts.answers.get(together) if len(facts.head.devices) > 1 else facts.head
    if answer is None or own is None:
        pairs = ((first, answer), (together, own))
        return Measured(plain, wanted=tuple(asked for asked, got in pairs if got is None))
    base, value = _median(name, answer), _median(name, own)
    if base is None:
        return _nothing_to_compare(plain, answer, facts)
    if value is None:
        return _not_compared(plain, f"it could not be measured on {_device(facts)} alone")
    compared = plain.model_copy(update={"value": value, "base": base})
    if not is_worse(rule, value, base):
        return Measured(compared)
    return _measure_again(compared, rule, facts)


def _measure_again(first: MetricChange, rule: MetricRule, facts: Facts) -> Measured:
    """Both sides, since a device that has grown warm or old slows the base as well."""
    again = [_measurement(facts, side, 2) for side in Side]
    if wanted := tuple(experiment for experiment in again if experiment not in facts.answers):
        return Measured(first, wanted=wanted)
    value, base = (_median(first.name, facts.answers[experiment]) for experiment in again)
    if value is None or base is None:
        answers = (facts.answers[experiment] for experiment in again)
        why = next((f": {one.why}" for one in answers if isinstance(one, Unavailable)), "")
        ruling = Ruling(Verdict.UNCLASSIFIED, f"it could not be measured again{why}")
    elif is_worse(rule, value, base):
        where = f" on {_device(facts)}" if _device(facts) else ""
        evidence = f"measured again{where}: {value:g} against {base:g} on {facts.base_name}"
        ruling = Ruling(Verdict.NEW, evidence)
    else:
        return Measured(first.model_copy(update={"value": value, "base": base}))
    allowed = f"{rule.tolerance * 100:g}%" if rule.relative else f"{rule.tolerance:g}"
    return Measured(
        first.model_copy(update={"regressed": True}),
        Reason.METRIC_REGRESSED,
        f"{first.name} went from {first.base:g} to {first.value:g}; the tolerance is {allowed}",
        ruling,
    )


def _missing(change: MetricChange, facts: Facts) -> Measured:
    if any(result.metrics.get(change.name) for result in facts.stored):
        ruling = Ruling(Verdict.NEW, f"it was measured on {facts.base_name}")
    else:
        ruling = Ruling(Verdict.UNCLASSIFIED, "a metric that the job declares must be measured")
    message = f"no step wrote {change.name} to $RIGCI_METRICS"
    return Measured(change, Reason.METRIC_MISSING, message, ruling)


def _nothing_to_compare(change: MetricChange, answer: Answer, facts: Facts) -> Measured:
    """A change may add a metric, but a base that could not be measured proves nothing."""
    if isinstance(answer, Unavailable):
        why = None if answer.absent else answer.why
    else:
        why = None if answer.complete else f"the job did not run to its end on {facts.base_name}"
    return Measured(change) if why is None else _not_compared(change, why)


def _not_compared(change: MetricChange, why: str) -> Measured:
    message = f"{change.name} could not be compared with the base"
    return Measured(change, Reason.METRIC_MISSING, message, Ruling(Verdict.UNCLASSIFIED, why))


def _comparable(name: str, base: Result, head: Result) -> bool:
    same_device = base.devices == head.devices and len(head.devices) <= 1
    return same_device and bool(base.metrics.get(name))


def _measurement(facts: Facts, side: Side, turn: int) -> Experiment:
    steps = [step for step in facts.head.steps if step.own]
    names = frozenset(step.name for step in [s for s in steps if s.measured] or steps)
    return Experiment(
        question=Question.METRICS, side=side, turn=turn, steps=names, on=_device(facts)
    )


def _device(facts: Facts) -> str | None:
    return min(facts.head.devices, default=None)


def _median(name: str, answer: Answer | None) -> float | None:
    values = answer.metrics.get(name) if isinstance(answer, Result) else None
    return median(values) if values else None
