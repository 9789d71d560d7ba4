"""Marking commits by a metric: each is measured in turn with the one that the run lost to."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from rigci.flows.errors import ConflictError
from rigci.flows.wire.status import Status
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.bisection import Bisection
from rigci.orchestrator.model.records import Run
from rigci.orchestrator.model.triage import (
    Experiment,
    Mark,
    Measurement,
    Question,
    Side,
    Unavailable,
)
from rigci.orchestrator.runs.plan import Draft
from rigci.orchestrator.store import results
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.triage.experiments import Probe, devices_like
from rigci.orchestrator.triage.levels import Levels
from rigci.orchestrator.triage.results import Reading
from rigci.orchestrator.triage.rules.comparison import Comparison, Scale, order, went
from rigci.orchestrator.triage.rules.metrics import figure, measuring_steps


class Slowdown:
    """A `bisect.Marker`."""

    def __init__(
        self,
        farm: Farm,
        db: Db,
        run: Run,
        head: Reading,
        name: str,
        draft: Callable[[str], Draft | Unavailable],
    ) -> None:
        self._farm, self._db, self._run, self._head = farm, db, run, head
        self._name, self._draft = name, draft
        self._rule = head.job.spec.job.metrics[name]
        self._levels = Levels(farm, db, run, head)
        self._change = next(one for one in head.job.findings.metrics if one.name == name)
        self._against = self._change.against or run.base or ""

    def note(self, state: Bisection, commit: str, reading: Reading | None) -> Bisection:
        result = reading.result() if reading else None
        device = self._device(state)
        if reading is None and state.samples and state.samples[0].device != device:
            return replace(state, samples=())  # Its device has left; another starts afresh.
        measurement = Measurement(
            device=min(result.devices, default=None) if result else device,
            figure=figure(self._name, result),
            complete=bool(result and result.complete),
        )
        same_device = all(one.device == measurement.device for one in state.samples)
        return replace(state, samples=(*state.samples, measurement) if same_device else ())

    def lead(self, commits: Sequence[str]) -> str | None:
        """The newest commit whose run passed, or else the one that the run was compared with."""
        run = self._run
        vouching = results.vouching_runs(self._db, run.repo, commits, run.flow)
        passed = {r.commit for r in vouching if r.status is Status.PASSED and r.event is run.event}
        return next((one for one in commits if one in passed or one == self._against), None)

    def mark(self, state: Bisection, commit: str) -> Mark | Probe:
        if commit == self._run.commit:
            return Mark.BAD
        mirror = self._farm.mirror(self._run.repo)
        if commit == self._against or mirror.precedes(commit, self._against):
            return Mark.GOOD
        compared = self._compare(state, commit, self._against)
        if not isinstance(compared, Comparison):
            return compared
        # Half way is the easiest place to tell the two sides apart, and finds the larger step.
        value, base = self._change.value or 0, self._change.base or 0
        waived = self._levels.waived(self._name, self._against, self._run.commit)
        half = Scale(self._rule, base, waived).loss(value, base) / 2
        worse = compared.exceeds(max(compared.scale.tolerance, half))
        if worse is None:
            return self._probe(state, commit, self._against)
        return Mark.BAD if worse else Mark.GOOD

    def confirm(self, state: Bisection, culprit: str, parent: str) -> Bisection | Probe:
        """One wrong mark would name a wrong commit, so the culprit must lose to its own parent."""
        compared = self._compare(state, culprit, parent)
        if isinstance(compared, Probe):
            return compared
        if isinstance(compared, Mark):
            raise ConflictError(f"it seems to be {culprit[:7]}, which could not be measured again")
        if len(compared.rounds) >= 3 and compared.loss > compared.margin():
            return replace(state, before=compared.base, after=compared.value)
        if not compared.is_last:
            return self._probe(state, culprit, parent)
        figures = went(self._name, compared.base, compared.value)
        raise ConflictError(
            f"it passes the tolerance near {culprit[:7]}, but there {figures}, "
            "which is within the noise; it may have crept up over many commits"
        )

    def _compare(self, state: Bisection, commit: str, other: str) -> Comparison | Probe | Mark:
        """A mark if the commit cannot be measured, and a probe while a round is not whole."""
        figures: dict[Side, list[float]] = {side: [] for side in Side}
        for place, measurement in enumerate(state.samples):
            side = order(place // 2 + 1)[place % 2]
            if measurement.figure is not None:
                figures[side].append(measurement.figure)
            elif side is Side.HEAD:
                return Mark.GOOD if measurement.complete else Mark.SKIP
            else:
                raise ConflictError(f"{other[:7]}, which it is compared with, cannot be measured")
        if not state.samples or len(state.samples) % 2:
            return self._probe(state, commit, other)
        return Comparison(
            rule=self._rule,
            rounds=list(zip(figures[Side.HEAD], figures[Side.BASE], strict=True)),
            known=self._levels.noise(self._name),
            waived=self._levels.waived(self._name, other, commit),
        )

    def _probe(self, state: Bisection, commit: str, other: str) -> Probe:
        turn, place = divmod(len(state.samples), 2)
        experiment = Experiment(
            question=Question.BISECTION,
            side=Side.BASE,
            steps=measuring_steps(self._head.result()),
            on=self._device(state),
        )
        next_one = commit if order(turn + 1)[place] is Side.HEAD else other
        draft = self._draft(next_one)
        if isinstance(draft, Unavailable):
            raise ConflictError(draft.why)
        return Probe(draft, experiment)

    def _device(self, state: Bisection) -> str | None:
        """That of the rounds so far, or the job's own, or any of its class that is in service."""
        own = min(self._head.sound, key=lambda one: one.device or "")
        fit = devices_like(self._farm, self._db, self._run, self._head, own)
        preferred = [*(one.device for one in state.samples[:1]), own.device, *fit]
        return next((serial for serial in preferred if serial in fit), preferred[0])
