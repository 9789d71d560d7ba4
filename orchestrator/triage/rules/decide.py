"""The one decision: a job's verdicts, and the experiments that they still depend on."""

from dataclasses import dataclass, field

from rigci.flows.wire.cases import holder_of
from rigci.flows.wire.report import Failure, MetricChange
from rigci.flows.wire.status import Reason, Status, Verdict
from rigci.orchestrator.model.triage import Experiment
from rigci.orchestrator.triage.rules.devices import BadDevice, controls, device_fault, peer_tries
from rigci.orchestrator.triage.rules.evidence import Evidence, combined, gather
from rigci.orchestrator.triage.rules.facts import Facts, Ruling, Step, Suspect
from rigci.orchestrator.triage.rules.flakes import Flake, examine_flake, passes_cleanly
from rigci.orchestrator.triage.rules.holders import stands_for_tests
from rigci.orchestrator.triage.rules.metrics import Lesson, examine_metric
from rigci.orchestrator.triage.rules.steps import examine_step
from rigci.orchestrator.triage.rules.tests import examine_test
from rigci.orchestrator.triage.rules.untested import Gap, lost_tests, rest_of_steps

_UNSTABLE = Ruling(Verdict.UNSTABLE, "the target branch marks this job unstable")
_ONLY_AS_A_TRY = "the base's own run passed it, so it may need what a try's sandbox hides"
_BLAMED = (Verdict.NEW, Verdict.UNCLASSIFIED)


@dataclass(kw_only=True)
class Decision:
    """Final only if nothing is wanted and no device is bad."""

    failures: list[Failure] = field(default_factory=list)
    metrics: list[MetricChange] = field(default_factory=list)
    lessons: dict[str, Lesson] = field(default_factory=dict)
    reasons: list[tuple[Reason, str]] = field(default_factory=list)
    gap: Gap = field(default_factory=Gap)
    """What did not run, although no failure blocks."""
    waived_by: str | None = None
    waivable: bool = False
    """A maintainer's waiver would lift all that blocks."""
    flakes_on_base: list[Suspect] = field(default_factory=list)
    wanted: list[Experiment] = field(default_factory=list)
    bad_devices: list[BadDevice] = field(default_factory=list)
    """To be quarantined, and their attempts redone."""

    @property
    def status(self) -> Status:
        return Status.FAILED if self.reason else Status.PASSED

    @property
    def reason(self) -> Reason | None:
        return self.reasons[0][0] if self.reasons else None

    @property
    def message(self) -> str:
        if self.gap.reason and self.waived_by:
            return f"{self.gap.message}; waived by {self.waived_by}"
        return self.reasons[0][1] if self.reasons else ""

    @property
    def blames_the_lab(self) -> bool:
        return any(one.verdict is Verdict.INFRA and not one.confirming for one in self.failures)

    @property
    def blocking(self) -> bool:
        untested = self.gap.reason is not None and not self.waived_by
        return untested or any(failure.blocking for failure in self.failures)

    @property
    def usable(self) -> bool:
        """The jobs that need this one may run."""
        return bool(self.waived_by or not self.gap.reason) and all(
            failure.verdict not in _BLAMED
            if failure.test is not None
            else failure.verdict is Verdict.INFRA
            for failure in self.failures
        )


def decide(facts: Facts) -> Decision:
    """Ask again, with their answers among the facts, once all wanted experiments have ended."""
    found = Decision(waived_by=facts.waived_by)
    _examine_steps(facts, found)
    _examine_tests(facts, found)
    _examine_metrics(facts, found)
    _examine_gaps(facts, found)
    found.wanted = [] if found.bad_devices else list(dict.fromkeys(found.wanted))
    return found


def _examine_gaps(facts: Facts, found: Decision) -> None:
    skipped = next((step for step in facts.head.steps if step.checks and not step.ran), None)
    if skipped:
        found.reasons.append((Reason.INCOMPLETE, f"{skipped.name} did not run"))
    blocking = [failure for failure in found.failures if failure.blocking]
    if facts.unstable or blocking or found.wanted:
        regressed = {change.name for change in found.metrics if change.regressed}
        others = [failure for failure in blocking if failure.metric not in regressed]
        found.waivable = bool(blocking) and not any(
            failure.verdict in (*_BLAMED, Verdict.FLAKY) for failure in others
        )
        return
    base_fails = any(failure.verdict is Verdict.BROKEN_TRUNK for failure in found.failures)
    gap = rest_of_steps(facts, base_fails=base_fails)
    found.gap = gap = gap if gap.reason or gap.wanted else lost_tests(facts)
    found.wanted += gap.wanted
    if gap.reason and not facts.waived_by:
        keeps = found.reason if gap.reason is Reason.INCOMPLETE else None
        found.reasons.insert(0, (keeps or gap.reason, gap.message))
        found.waivable = True


def _examine_steps(facts: Facts, found: Decision) -> None:
    explained = {(s.attempt, s.step) for s in facts.suspects if any(t.failed for t in s.tries)}
    for step in facts.head.steps:
        unexplained = step.status is Status.FAILED and (step.attempt, step.name) not in explained
        if not step.broke and not unexplained:
            continue
        ruling = _UNSTABLE if facts.unstable else examine_step(step, facts)
        if isinstance(ruling, BadDevice):
            found.bad_devices.append(ruling)
            continue
        found.wanted += ruling.wanted
        reason = step.reason or Reason.STEP_FAILED
        found.reasons.append((reason, f"{step.name}: {step.message or 'failed'}"))
        found.failures.append(_step_failure(step, reason, ruling, facts))


def _step_failure(step: Step, reason: Reason, ruling: Ruling, facts: Facts) -> Failure:
    doubt = ""
    if ruling.verdict in (Verdict.BROKEN_TRUNK, Verdict.FLAKY):
        stored = (one for result in facts.stored for one in result.steps if one.name == step.name)
        old = ruling.verdict is Verdict.BROKEN_TRUNK
        if old and facts.tried and any(one.status is Status.PASSED for one in stored):
            doubt = _ONLY_AS_A_TRY
        elif reason is not Reason.STEP_FAILED:
            doubt = "it did not get to its end"
        elif not step.exhaustive:
            doubt = "only a step that the target branch marks `exhaustive` shows all its errors"
        elif ruling.verdict is Verdict.FLAKY:
            doubt = "nothing shows that it flakes without the change"
    cause = next((line.text for line in step.errors if line.specific), "")
    return _failure(ruling, facts, doubt).model_copy(
        update={
            "step": step.name,
            "test": step.running or None,
            "message": cause if cause and reason is Reason.STEP_FAILED else step.message,
            "attempt": step.attempt,
            "log_offset": step.log_offset,
            "errors": step.errors,
        }
    )


def _failure(ruling: Ruling, facts: Facts, doubt: str = "") -> Failure:
    """`doubt` says why the verdict, which excuses the failure, leaves the change untested."""
    evidence = ruling.evidence
    waived = facts.waived_by and ruling.verdict is Verdict.BROKEN_TRUNK
    if doubt:
        evidence += f"; waived by {facts.waived_by}" if waived else f"; it blocks, since {doubt}"
    only_repeated = isinstance(ruling, Flake) and ruling.only_repeated
    flake = ruling.verdict is Verdict.FLAKY and not only_repeated
    return Failure(
        test=None,
        verdict=ruling.verdict,
        blocking=ruling.verdict in _BLAMED
        or (flake and facts.flaky_blocks)
        or bool(doubt and not waived),
        evidence=f"being confirmed: {evidence}" if ruling.wanted else evidence,
        confirming=bool(ruling.wanted),
    )


def _examine_tests(facts: Facts, found: Decision) -> None:
    cases = [gather(suspect, facts) for suspect in facts.suspects]
    wanted, in_doubt = _examine_devices([c for c in cases if not _waiver(c, facts)], facts, found)
    failures: dict[tuple[str, str], Failure] = {}
    for case in cases:
        ruling = _examine_test(case, facts)
        if case.suspect.device in in_doubt:
            doubt = f"{case.suspect.device} is being compared with another device"
            ruling = Ruling(Verdict.UNCLASSIFIED, doubt, (wanted[0][1],))
        else:
            wanted += [(case.suspect, experiment) for experiment in ruling.wanted]
        if isinstance(ruling, Flake) and ruling.on_base:
            found.flakes_on_base.append(case.suspect)
        failure = _test_failure(case, ruling, facts)
        # A command that does not split itself runs a test in every shard. The worst one counts.
        key = (case.suspect.step, case.suspect.case.id)
        failures[key] = max(failures.get(key, failure), failure, key=_gravity)
    found.wanted += combined(wanted)
    found.failures += failures.values()
    failed = {f.test for f in failures.values() if f.verdict is not Verdict.FLAKY}
    if failed:
        count = "1 test" if len(failed) == 1 else f"{len(failed)} tests"
        found.reasons.append((Reason.TESTS_FAILED, f"{count} failed"))


def _examine_devices(
    cases: list[Evidence], facts: Facts, found: Decision
) -> tuple[list[tuple[Suspect, Experiment]], set[str]]:
    """The tries that the devices call for, and the devices that are being compared."""
    wanted, in_doubt = [], set()
    for device in sorted({case.suspect.device for case in cases if case.suspect.device}):
        here = [case for case in cases if case.suspect.device == device]
        if fault := device_fault(device, here):
            found.bad_devices.append(fault)
        if on_a_peer := peer_tries(device, here, facts):
            wanted += on_a_peer
        elif pairs := controls(device, here, facts):
            wanted += pairs
            in_doubt.add(device)
    return wanted, in_doubt


def _examine_test(case: Evidence, facts: Facts) -> Ruling:
    if waiver := _waiver(case, facts):
        if any(seen.passed for seen in case.head):
            return Ruling(Verdict.FLAKY, f"it passed on another try; {waiver.evidence}")
        return waiver
    return examine_flake(case, facts) if passes_cleanly(case) else examine_test(case, facts)


def _waiver(case: Evidence, facts: Facts) -> Ruling | None:
    if facts.unstable:
        return _UNSTABLE
    test = case.suspect.case.id
    words = facts.muted.get(test) or facts.muted.get(holder_of(test))
    return None if words is None else Ruling(Verdict.UNSTABLE, words)


def _test_failure(case: Evidence, ruling: Ruling, facts: Facts) -> Failure:
    suspect, old = case.suspect, ruling.verdict is Verdict.BROKEN_TRUNK
    doubt = "its tests have no result" if old and stands_for_tests(suspect.case) else ""
    if old and facts.tried and any(seen.passed for seen in case.stored):
        doubt = _ONLY_AS_A_TRY
    failure = _failure(ruling, facts, doubt)
    return failure.model_copy(
        update={
            "test": suspect.case.id,
            "step": suspect.step,
            "blocking": failure.blocking and not _waiver(case, facts),
            "message": suspect.case.message,
            "file": suspect.case.file,
            "line": suspect.case.line,
            "attempt": suspect.attempt,
            "log_offset": suspect.log_offset,
            "needs_company": ruling.verdict is not Verdict.FLAKY
            and not passes_cleanly(case)
            and any(seen.passed and seen.alone for seen in case.head),
            "fixed_in": case.history.fixed_in if old else None,
        }
    )


def _examine_metrics(facts: Facts, found: Decision) -> None:
    required = (name for name, rule in facts.metrics.items() if rule.required)
    for name in sorted({*required, *facts.head.metrics}):
        measured = examine_metric(name, facts)
        found.metrics.append(measured.change)
        found.wanted += measured.wanted
        if measured.lesson:
            found.lessons[name] = measured.lesson
        if measured.reason:
            found.reasons.append((measured.reason, measured.message))
        if measured.ruling:
            failure = _failure(_UNSTABLE if facts.unstable else measured.ruling, facts)
            found.failures.append(
                failure.model_copy(update={"metric": name, "message": measured.message})
            )


def _gravity(failure: Failure) -> tuple[bool, bool]:
    return (failure.blocking, failure.verdict is not Verdict.FLAKY)
