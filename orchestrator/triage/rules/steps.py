"""Failures that name no test: a build that breaks, a timeout, a report that is cut off."""

from dataclasses import dataclass

from rigci.flows.wire.status import Reason, Status, Verdict
from rigci.orchestrator.model.triage import Experiment, Question, Unavailable
from rigci.orchestrator.triage.rules.evidence import Ruling, times
from rigci.orchestrator.triage.rules.facts import Facts, Result, Step
from rigci.orchestrator.triage.rules.messages import headline, same_errors

TURNS = 3
"""A step gives one try for each run of the job, so the devices take turns this often."""

_CONFIRMED = (Reason.STEP_FAILED, Reason.INCOMPLETE)
"""On a peer. A timeout is not, since that could hold two devices for hours."""


@dataclass(frozen=True)
class BadDevice:
    serial: str
    why: str


def examine_step(step: Step, facts: Facts) -> Ruling | Experiment | BadDevice:
    if step.device and facts.peers(step.device) and step.reason in _CONFIRMED:
        outcome = _across_devices(step, step.device, facts)
        if outcome:
            return outcome
    return _against_base(step, facts)


def _across_devices(
    step: Step, device: str, facts: Facts
) -> Ruling | Experiment | BadDevice | None:
    for turn in range(1, TURNS + 1):
        there = Experiment(purpose=Question.STEP_PEER, avoid=(device,), turn=turn)
        here = Experiment(purpose=Question.STEP_HERE, on=device, turn=turn)
        for experiment, expected in ((there, Status.PASSED), (here, Status.FAILED)):
            answer = facts.answers.get(experiment)
            if answer is None:
                return experiment
            if _status(step, answer) is expected:
                continue
            if experiment is there and turn == 1:
                return None
            return Ruling(Verdict.FLAKY, "the step passed when the job ran again on this commit")
    return BadDevice(
        device,
        f"{step.name} failed {times(TURNS + 1)} on {device} "
        f"and passed {times(TURNS)} on other devices",
    )


def _status(step: Step, answer: Result | Unavailable) -> Status | None:
    """How the step ended in all shards, if they agree."""
    if isinstance(answer, Unavailable):
        return None
    statuses = {other.status for other in answer.steps if other.name == step.name}
    return statuses.pop() if len(statuses) == 1 else None


def _against_base(step: Step, facts: Facts) -> Ruling | Experiment:
    if facts.base is None:
        return Ruling(Verdict.UNCLASSIFIED, facts.no_base)
    if facts.stored:
        return _compare(step, facts.stored, facts)
    whole = Experiment(purpose=Question.BASE_WHOLE)
    answer = facts.answers.get(whole)
    if answer is None:
        return whole
    if isinstance(answer, Unavailable):
        return Ruling(Verdict.UNCLASSIFIED, answer.why)
    return _compare(step, (answer,), facts)


def _compare(step: Step, results: tuple[Result, ...], facts: Facts) -> Ruling:
    base = facts.base_name
    if any(_status(step, result) is Status.PASSED for result in results):
        return Ruling(Verdict.NEW, f"the step passed on {base}")
    theirs = [other for result in results for other in result.steps if other.name == step.name]
    if not theirs and any(result.complete for result in results):
        return Ruling(Verdict.NEW, f"the job has no such step on {base}, and ran to its end there")
    failed = [other for other in theirs if other.status is Status.FAILED]
    if not failed:
        return Ruling(Verdict.UNCLASSIFIED, f"the job did not get as far as this step on {base}")
    return _both_fail(step, failed, facts)


def _both_fail(step: Step, failed: list[Step], facts: Facts) -> Ruling:
    base = facts.base_name
    alike = [o for o in failed if o.reason is step.reason and same_errors(step.errors, o.errors)]
    if any(other.exit_code == step.exit_code for other in alike):
        same = f"the step failed with the same errors on {base}"
        return Ruling(Verdict.BROKEN_TRUNK, same + facts.handicap)
    if alike:
        # A crash leaves no specific line, so it could hide behind an error that the base has too.
        ending = headline(alike[0].message)
        return Ruling(
            Verdict.UNCLASSIFIED,
            f"the step gives the same errors on {base}, but ends in another way there: {ending}",
        )
    if step.reason is Reason.TIMEOUT and all(o.reason is Reason.TIMEOUT for o in failed):
        late = f"it times out on {base} too, but a timeout leaves the change untested"
        return Ruling(Verdict.UNCLASSIFIED, late)
    if not any(line.specific for line in step.errors):
        vague = f"the step fails on {base} too, but no error line shows that the cause is the same"
        return Ruling(Verdict.UNCLASSIFIED, vague)
    theirs = failed[0].errors
    if same_errors(theirs, step.errors) and not same_errors(step.errors, theirs):
        return Ruling(Verdict.UNCLASSIFIED, f"the step fails on {base} too, but with fewer errors")
    lines = [line.text for line in theirs if line.specific]
    other = headline(lines[0] if lines else failed[0].message)
    return Ruling(
        Verdict.UNCLASSIFIED, f"the step fails on {base} too, but in another way: {other}"
    )
