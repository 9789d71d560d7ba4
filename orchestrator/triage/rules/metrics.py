"""Metrics: a run's figure raises a suspicion, and rounds on one device settle it."""

from dataclasses import dataclass, replace
from math import sqrt
from statistics import median

from rigci.flows.wire.report import MetricChange
from rigci.flows.wire.spec import MetricRule
from rigci.flows.wire.status import Reason, Status, Verdict
from rigci.orchestrator.model.triage import (
    ANY_AGE,
    Experiment,
    Gauge,
    Noise,
    Question,
    Side,
    Unavailable,
)
from rigci.orchestrator.triage.rules.comparison import (
    Comparison,
    Scale,
    Standing,
    beyond,
    margin,
    order,
    typical,
    went,
)
from rigci.orchestrator.triage.rules.facts import Answer, Facts, Result, Ruling, Yardstick

_NEWEST_RUN = 0.25
"""Its weight in a device's usual figure."""
RUNS_WITHOUT_ROUNDS = 20
"""A device that became quicker just as the code became slower raises no suspicion."""


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """What the default branch keeps of a run."""

    standing: Standing | None = None
    """None where there was nothing to compare with."""
    gauge: Gauge | None = None
    noise: Noise | None = None


@dataclass(frozen=True)
class Measured:
    change: MetricChange
    reason: Reason | None = None
    message: str = ""
    ruling: Ruling | None = None
    wanted: tuple[Experiment, ...] = ()
    lesson: Lesson | None = None


def figure(name: str, answer: Answer | None) -> float | None:
    values = answer.metrics.get(name) if isinstance(answer, Result) else None
    return median(values) if values else None


def measuring_steps(result: Result) -> frozenset[str]:
    steps = [step for step in result.steps if step.own]
    return frozenset(step.name for step in [s for s in steps if s.measured] or steps)


def examine_metric(name: str, facts: Facts) -> Measured:
    value, rule = figure(name, facts.head), facts.metrics.get(name)
    yardstick = facts.yardsticks.get(name, Yardstick())
    plain = MetricChange(name=name, value=value, better=rule.better if rule else None)
    if value is None:
        return _missing(plain, facts)
    against = yardstick.level or facts.base
    if rule is None or against is None or facts.unstable:
        base = figure(name, _stored(name, facts))
        lesson = Lesson() if rule and not facts.unstable else None
        return Measured(plain.model_copy(update={"base": base}), lesson=lesson)
    if yardstick.same_files:
        return Measured(plain, lesson=Lesson(standing=Standing.SAME))
    note = f"waived by {yardstick.waived[-1].actor}" if yardstick.waived else ""
    change = plain.model_copy(update={"against": against, "note": note})
    return _Examination(change, rule, yardstick, facts).result()


class _Examination:
    def __init__(
        self, change: MetricChange, rule: MetricRule, yardstick: Yardstick, facts: Facts
    ) -> None:
        self.change, self.rule, self.yardstick, self.facts = change, rule, yardstick, facts
        self.name, self.other = change.name, (change.against or "")[:7]
        self.device = min(facts.head.devices, default=None)
        # A run in which something failed may be quick for that very reason.
        self.gains = yardstick.level is not None and all(
            step.status is not Status.FAILED for step in facts.head.steps
        )

    def result(self) -> Measured:
        facts, gauge = self.facts, self.yardstick.gauge
        needed: dict[Experiment, Answer | None] = {}
        first = replace(self._measurement(Side.BASE, 0), age=ANY_AGE)
        if gauge is None:
            needed[first] = facts.answers.get(first, _stored(self.name, facts))
        # Shards' devices differ in speed, so their values say nothing against one device's.
        together = self._measurement(Side.HEAD, 0)
        if len(facts.head.devices) > 1:
            needed[together] = facts.answers.get(together)
        if wanted := tuple(asked for asked, answer in needed.items() if answer is None):
            return Measured(self.change, wanted=wanted)
        if gauge is None:
            if (base := figure(self.name, needed[first])) is None:
                return self._nothing_to_compare(needed[first])
            gauge = Gauge(base, base, base)
        value = figure(self.name, needed.get(together, facts.head))
        if value is None:
            return self._not_compared(f"it could not be measured on {self.device} alone")
        self.change = self.change.model_copy(update={"value": value, "base": gauge.level})
        usual = (1 - _NEWEST_RUN) * gauge.usual + _NEWEST_RUN * value
        if self.yardstick.lost or self._is_suspect(value, gauge, usual):
            return self._rounds(value, gauge)
        is_due = gauge.runs >= RUNS_WITHOUT_ROUNDS
        if is_due and (routine := self._rounds(value, gauge)).reason is not Reason.METRIC_MISSING:
            return routine
        gauge = gauge._replace(usual=usual, runs=0 if is_due else gauge.runs + 1)
        return Measured(self.change, lesson=Lesson(standing=Standing.SAME, gauge=gauge))

    def _is_suspect(self, value: float, gauge: Gauge, usual: float) -> bool:
        """A step away from the latest runs, or all of them together away from the level."""
        yardstick = self.yardstick
        scale = Scale(self.rule, gauge.level, yardstick.waived)
        tolerance = scale.tolerance
        # Two deviations: of two runs' difference, or of one run from an average.
        spread = 2 * sqrt(yardstick.noise.variance / (2 if yardstick.gauge else 1))
        # Noise can make a loss of twice the tolerance look that much smaller.
        step = max(0, min(tolerance, 2 * tolerance - spread))
        if beyond(scale.loss(value, gauge.usual), step if yardstick.noise.rounds else step / 2):
            return True
        return any(
            beyond(abs(loss) if self.gains else loss, bound)
            for loss, bound in (
                (scale.loss(value, gauge.level), tolerance + spread),
                (scale.loss(usual, gauge.level) if not yardstick.waived else 0, tolerance),
            )
        )

    def _rounds(self, own: float, gauge: Gauge) -> Measured:
        """The run's own figure takes no part: it was picked for looking bad."""
        answers, yardstick = self.facts.answers, self.yardstick
        rounds: list[tuple[float, float]] = []
        while True:
            turn = len(rounds) + 1
            asked = {side: self._measurement(side, turn) for side in order(turn)}
            if wanted := tuple(one for one in asked.values() if one not in answers):
                # A device takes one job at a time, but a host would run both at once.
                return Measured(self.change, wanted=wanted if self.device else wanted[:1])
            value, base = (figure(self.name, answers[asked[side]]) for side in Side)
            if value is None or base is None:
                return self._interrupted(answers[asked[Side.HEAD if value is None else Side.BASE]])
            rounds.append((value, base))
            compared = Comparison(
                rule=self.rule, rounds=rounds, known=yardstick.noise, waived=yardstick.waived
            )
            if standing := compared.standing(gains=self.gains, lost=yardstick.lost):
                break
        figures = {"value": compared.value, "base": compared.base, "rounds": len(rounds)}
        self.change = self.change.model_copy(update=figures)
        if standing is Standing.WORSE:
            return self._regressed(compared, gauge)
        if standing is Standing.BETTER:
            gain = self.change.model_copy(update={"note": "a confirmed gain"})
            return Measured(gain, lesson=Lesson(standing=standing))
        return self._unchanged(compared, own, gauge)

    def _regressed(self, compared: Comparison, gauge: Gauge) -> Measured:
        rule, count = self.rule, len(compared.rounds)
        allowed = f"{rule.tolerance * 100:g}%" if rule.relative else f"{rule.tolerance:g}"
        beside = f", beside what was {self.change.note}" if self.change.note else ""
        figures = went(self.name, compared.base, compared.value)
        other = f"{self.other}, the accepted level," if self.yardstick.level else self.other
        where = f" on {self.device}" if self.device else ""
        rounds = "1 round" if count == 1 else f"{count} rounds"
        rounds += "; an earlier run found this loss" * self.yardstick.lost
        return Measured(
            self.change.model_copy(update={"regressed": True, "note": ""}),
            Reason.METRIC_REGRESSED,
            f"{figures}; the tolerance is {allowed}{beside}",
            Ruling(Verdict.NEW, f"this commit and {other} were measured in turn{where}, {rounds}"),
            lesson=Lesson(standing=Standing.WORSE, gauge=gauge),
        )

    def _unchanged(self, compared: Comparison, own: float, gauge: Gauge) -> Measured:
        change, level, usual = self.change, compared.base, compared.value
        if abs(compared.loss) <= compared.margin() and not self.yardstick.waived:
            level = usual = typical([own, *(one for both in compared.rounds for one in both)])
        if compared.is_last and beyond(compared.loss + compared.margin(), compared.scale.tolerance):
            note = f"known only to ±{compared.margin():.1%} after {len(compared.rounds)} rounds"
            change = change.model_copy(update={"note": note})
        scale = Scale(self.rule, gauge.first)
        drift = scale.loss(level, gauge.first)
        moved = beyond(abs(drift), max(scale.tolerance, margin(compared.noise, 1, 0.01)))
        gauge = Gauge(level, usual, level if moved else gauge.first)
        lesson = Lesson(standing=Standing.SAME, gauge=gauge, noise=compared.noise)
        if not (moved and drift > 0):
            return Measured(change, lesson=lesson)
        message = f"{self.device or 'the machine'} has become worse for both commits"
        evidence = f"on {self.other} itself, {went(self.name, scale.figure, level)}"
        return Measured(change, None, message, Ruling(Verdict.INFRA, evidence), lesson=lesson)

    def _interrupted(self, answer: Answer) -> Measured:
        why = answer.why if isinstance(answer, Unavailable) else "a run did not write it"
        return self._not_compared(f"it could not be measured again: {why}")

    def _nothing_to_compare(self, answer: Answer | None) -> Measured:
        """A change may add a metric, but a commit that could not be measured proves nothing."""
        if isinstance(answer, Unavailable) and not answer.absent:
            return self._not_compared(answer.why)
        if isinstance(answer, Result) and not answer.complete:
            return self._not_compared(f"the job did not run to its end on {self.other}")
        return Measured(self.change.model_copy(update={"against": None}), lesson=Lesson())

    def _not_compared(self, why: str) -> Measured:
        other = "the base"
        if self.yardstick.level:
            other = f"its level, {self.other}; `rigci metrics accept` sets a new one"
        message = f"{self.name} could not be compared with {other}"
        ruling = Ruling(Verdict.UNCLASSIFIED, why)
        return Measured(self.change, Reason.METRIC_MISSING, message, ruling)

    def _measurement(self, side: Side, turn: int) -> Experiment:
        return Experiment(
            question=Question.METRICS,
            side=side,
            turn=turn,
            steps=measuring_steps(self.facts.head),
            on=self.device,
            commit=self.yardstick.level if side is Side.BASE else None,
        )


def _missing(change: MetricChange, facts: Facts) -> Measured:
    if any(result.metrics.get(change.name) for result in facts.stored):
        ruling = Ruling(Verdict.NEW, f"it was measured on {facts.base_name}")
    else:
        ruling = Ruling(Verdict.UNCLASSIFIED, "a metric that the job declares must be measured")
    message = f"no step wrote {change.name} to $RIGCI_METRICS"
    return Measured(change, Reason.METRIC_MISSING, message, ruling)


def _stored(name: str, facts: Facts) -> Result | None:
    """An earlier result of the base that has the metric from the same device."""
    devices = facts.head.devices
    alike = (one for one in facts.stored if one.devices == devices and len(devices) <= 1)
    return next((one for one in alike if one.metrics.get(name)), None)
