"""The one decision: a job's verdicts, or the experiments that they still depend on."""

from dataclasses import dataclass, field

from rigci.flows.wire.cases import holder_of
from rigci.flows.wire.report import Failure, MetricChange
from rigci.flows.wire.status import Reason, Status, Verdict
from rigci.orchestrator.model.triage import Experiment
from rigci.orchestrator.triage.rules.devices import device_fault, device_needs
from rigci.orchestrator.triage.rules.evidence import Evidence, Need, Ruling, experiments, gather
from rigci.orchestrator.triage.rules.facts import Facts, Step, Suspect
from rigci.orchestrator.triage.rules.holders import stands_for_tests
from rigci.orchestrator.triage.rules.metrics import examine_metric
from rigci.orchestrator.triage.rules.steps import BadDevice, examine_step
from rigci.orchestrator.triage.rules.tests import against_base, as_flake, flake_need

_UNSTABLE = Ruling(Verdict.UNSTABLE, "the target branch marks this job unstable")
_UNDECIDED = Ruling(Verdict.UNCLASSIFIED, "still being looked into")
_BLAMED = (Verdict.NEW, Verdict.UNCLASSIFIED)


@dataclass(frozen=True, kw_only=True)
class Decision:
    """Final only if nothing is wanted and no device is bad."""

    status: Status
    reason: Reason | None
    message: str
    blocking: bool
    usable: bool
    """The jobs that need this one may run."""
    failures: tuple[Failure, ...]
    metrics: tuple[MetricChange, ...]
    wanted: tuple[Experiment, ...]
    bad_devices: tuple[BadDevice, ...]
    """To be quarantined, and their attempts redone."""


@dataclass
class _Findings:
    failures: list[Failure] = field(default_factory=list)
    reasons: list[tuple[Reason, str]] = field(default_factory=list)
    metrics: list[MetricChange] = field(default_factory=list)
    wanted: list[Experiment] = field(default_factory=list)
    bad_devices: list[BadDevice] = field(default_factory=list)


def decide(facts: Facts) -> Decision:
    """Ask again, with their answers among the facts, once all wanted experiments have ended."""
    found = _Findings()
    _examine_steps(facts, found)
    _examine_tests(facts, found)
    _examine_metrics(facts, found)
    untested = [step.name for step in facts.head.steps if _never_ran(step)]
    if untested:
        found.reasons.append((Reason.INCOMPLETE, f"{untested[0]} did not run"))
    reason, message = found.reasons[0] if found.reasons else (None, "")
    blocking = any(failure.blocking for failure in found.failures)
    if untested and not blocking and not facts.unstable:
        blocking = True
        message = f"the failure is excused, but it kept {untested[0]} from running"
    only_excused_tests = not untested and all(
        failure.test is not None and failure.verdict not in _BLAMED for failure in found.failures
    )
    return Decision(
        status=Status.FAILED if reason else Status.PASSED,
        reason=reason,
        message=message,
        blocking=blocking,
        usable=only_excused_tests,
        failures=tuple(found.failures),
        metrics=tuple(found.metrics),
        wanted=() if found.bad_devices else tuple(dict.fromkeys(found.wanted)),
        bad_devices=tuple(found.bad_devices),
    )


def _never_ran(step: Step) -> bool:
    return step.checks and step.status not in (Status.PASSED, Status.FAILED)


def _examine_steps(facts: Facts, found: _Findings) -> None:
    explained = {(s.attempt, s.step) for s in facts.suspects if any(t.failed for t in s.tries)}
    for step in facts.head.steps:
        unexplained = step.status is Status.FAILED and (step.attempt, step.name) not in explained
        if not step.broke and not unexplained:
            continue
        outcome = _UNSTABLE if facts.unstable else examine_step(step, facts)
        if isinstance(outcome, Experiment):
            found.wanted.append(outcome)
        elif isinstance(outcome, BadDevice):
            found.bad_devices.append(outcome)
        ruling = outcome if isinstance(outcome, Ruling) else _UNDECIDED
        reason = step.reason or Reason.STEP_FAILED
        # After a timeout or a report that is cut off or empty, nobody knows what else is broken.
        cut_short = reason is not Reason.STEP_FAILED and not facts.unstable
        cause = next((line.text for line in step.errors if line.specific), "")
        found.reasons.append((reason, f"{step.name}: {step.message or 'failed'}"))
        found.failures.append(
            Failure(
                test=None,
                step=step.name,
                verdict=ruling.verdict,
                blocking=cut_short or _blocks(ruling, facts),
                message=cause if cause and reason is Reason.STEP_FAILED else step.message,
                evidence=ruling.evidence,
                attempt=step.attempt,
                log_offset=step.log_offset,
                errors=step.errors,
            )
        )


def _examine_tests(facts: Facts, found: _Findings) -> None:
    cases = [gather(suspect, facts) for suspect in facts.suspects]
    needs = _examine_devices([case for case in cases if not _waiver(case, facts)], facts, found)
    in_doubt = {suspect.device for suspect, _ in needs}
    failures: dict[tuple[str, str], Failure] = {}
    for case in cases:
        outcome = _UNDECIDED if case.suspect.device in in_doubt else _examine_test(case, facts)
        if isinstance(outcome, Need):
            needs.append((case.suspect, outcome))
        failure = _test_failure(case, outcome if isinstance(outcome, Ruling) else _UNDECIDED, facts)
        # A command that does not split itself runs a test in every shard. The worst one counts.
        key = (case.suspect.step, case.suspect.case.id)
        failures[key] = max(failures.get(key, failure), failure, key=_gravity)
    found.wanted += experiments(needs)
    found.failures += failures.values()
    failed = {f.test for f in failures.values() if f.verdict is not Verdict.FLAKY}
    if failed:
        count = "1 test" if len(failed) == 1 else f"{len(failed)} tests"
        found.reasons.append((Reason.TESTS_FAILED, f"{count} failed"))


def _examine_devices(
    cases: list[Evidence], facts: Facts, found: _Findings
) -> list[tuple[Suspect, Need]]:
    needs = []
    for device in sorted({case.suspect.device for case in cases if case.suspect.device}):
        here = [case for case in cases if case.suspect.device == device]
        if why := device_fault(device, here, facts):
            found.bad_devices.append(BadDevice(device, why))
        needs += device_needs(device, here, facts)
    return needs


def _examine_test(case: Evidence, facts: Facts) -> Ruling | Need:
    return (
        as_flake(case)
        or _waiver(case, facts)
        or flake_need(case, facts)
        or against_base(case, facts)
    )


def _waiver(case: Evidence, facts: Facts) -> Ruling | None:
    if facts.unstable:
        return _UNSTABLE
    test = case.suspect.case.id
    words = facts.muted.get(test) or facts.muted.get(holder_of(test))
    return None if words is None else Ruling(Verdict.UNSTABLE, words)


def _test_failure(case: Evidence, ruling: Ruling, facts: Facts) -> Failure:
    suspect = case.suspect
    untested = ruling.verdict is Verdict.BROKEN_TRUNK and stands_for_tests(suspect.case)
    return Failure(
        test=suspect.case.id,
        step=suspect.step,
        verdict=ruling.verdict,
        blocking=(untested or _blocks(ruling, facts)) and not _waiver(case, facts),
        message=suspect.case.message,
        evidence=ruling.evidence
        + ("; it blocks, since its tests have no result" if untested else ""),
        file=suspect.case.file,
        line=suspect.case.line,
        attempt=suspect.attempt,
        log_offset=suspect.log_offset,
        needs_company=ruling.verdict is not Verdict.FLAKY
        and any(seen.passed for seen in case.head),
        fixed_in=case.history.fixed_in if ruling.verdict is Verdict.BROKEN_TRUNK else None,
    )


def _examine_metrics(facts: Facts, found: _Findings) -> None:
    for name in sorted({*facts.metrics, *facts.head.metrics}):
        measured = examine_metric(name, facts)
        found.metrics.append(measured.change)
        found.wanted += measured.wanted
        if measured.ruling and measured.reason:
            ruling = _UNSTABLE if facts.unstable else measured.ruling
            found.reasons.append((measured.reason, measured.message))
            found.failures.append(
                Failure(
                    test=None,
                    metric=name,
                    verdict=ruling.verdict,
                    blocking=_blocks(ruling, facts),
                    message=measured.message,
                    evidence=ruling.evidence,
                )
            )


def _blocks(ruling: Ruling, facts: Facts) -> bool:
    return ruling.verdict in _BLAMED or (ruling.verdict is Verdict.FLAKY and facts.flaky_blocks)


def _gravity(failure: Failure) -> tuple[bool, bool]:
    return (failure.blocking, failure.verdict is not Verdict.FLAKY)
