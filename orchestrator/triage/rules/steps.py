"""Failures that name no test: a build that breaks, a timeout, a report that is cut off."""

from collections.abc import Sequence

from rigci.flows.wire.status import Reason, Status, Verdict
from rigci.orchestrator.model.triage import Experiment, Question, Side, Unavailable
from rigci.orchestrator.triage.rules.causes import unshared_line
from rigci.orchestrator.triage.rules.devices import BadDevice
from rigci.orchestrator.triage.rules.facts import (
    Answer,
    Facts,
    Result,
    Ruling,
    Step,
    headline,
    times,
)

TURNS = 3
"""A step gives one try for each run of the job, so the devices take turns this often."""
LONG_TIMEOUT = 900
"""A step that timed out after more seconds is not run again, which could take hours."""
_ON_A_PEER = (Reason.STEP_FAILED, Reason.INCOMPLETE)
_FLAKY = Ruling(Verdict.FLAKY, "the step passed when the job ran again on this commit")


def examine_step(step: Step, facts: Facts) -> Ruling | BadDevice:
    if step.took_down:
        return _takedown(step, facts)
    if not step.repeatable:
        if facts.stored and step.reason is Reason.STEP_FAILED:
            return _compare([step], facts.stored, facts)
        why = "only a run of the flow keeps artifacts and outputs, so there is nothing to compare"
        return Ruling(Verdict.UNCLASSIFIED, why)
    again = _experiment(step, Question.WHOLE)
    if step.device and facts.peers(step.device) and step.reason in _ON_A_PEER:
        on_peer = _experiment(step, Question.PEER, avoid=(step.device,))
        if _status(step, facts.answers.get(on_peer)) is Status.PASSED:
            return _across_devices(step, step.device, facts)
        again = again if isinstance(facts.answers.get(on_peer), Unavailable) else on_peer
    if facts.base is None:
        waiting = again.question is Question.PEER and again not in facts.answers
        return Ruling(Verdict.UNCLASSIFIED, facts.no_base, (again,) if waiting else ())
    if step.reason is Reason.TIMEOUT and step.seconds > LONG_TIMEOUT:
        return Ruling(Verdict.UNCLASSIFIED, "so long a timeout is not tried again on either side")
    answer = facts.answers.get(again)
    if _status(step, answer) is Status.PASSED:
        return _FLAKY
    ours = [step, *_failed(step, [answer] if isinstance(answer, Result) else [])]
    ruling = _against_base(ours, facts)
    if answer is None:
        return Ruling(ruling.verdict, ruling.evidence, (again, *ruling.wanted))
    if len(ours) < 2 and not ruling.wanted and ruling.verdict is not Verdict.UNCLASSIFIED:
        why = answer.why if isinstance(answer, Unavailable) else "the job did not get as far"
        return Ruling(Verdict.UNCLASSIFIED, f"it failed once, and could not be tried again: {why}")
    return ruling


def _takedown(step: Step, facts: Facts) -> Ruling:
    """The lab is at fault, unless the base gets through the step twice and loses no device."""
    devices = ", ".join(dict.fromkeys(step.took_down))
    lost = f"it took down its device {times(len(step.took_down))} ({devices})"
    if facts.base is None:
        # A bad cable explains the losses of one device, but not those of two at the same step.
        verdict = Verdict.UNCLASSIFIED if len(set(step.took_down)) > 1 else Verdict.INFRA
        return Ruling(verdict, f"{lost}; {facts.no_base}")
    for turn in (1, 2):
        asked = _experiment(step, Question.WHOLE, Side.BASE, turn)
        if (answer := facts.answers.get(asked)) is None:
            return Ruling(Verdict.UNCLASSIFIED, f"{lost}; {facts.base_name} is next", (asked,))
        if isinstance(answer, Unavailable) or answer.lost_a_device or not survived(step, answer):
            return Ruling(Verdict.INFRA, lost)
    return Ruling(Verdict.NEW, f"{lost}; {facts.base_name} ran twice, and took down none")


def survived(step: Step, result: Result) -> bool:
    """Whether the job got through the step, or to its end where it has no such step."""
    theirs = [other for other in result.steps if other.name == step.name]
    return all(other.ran and not other.broke for other in theirs) if theirs else result.complete


def _experiment(
    step: Step,
    question: Question,
    side: Side = Side.HEAD,
    turn: int = 1,
    on: str | None = None,
    avoid: tuple[str, ...] = (),
) -> Experiment:
    steps = frozenset([step.name])
    return Experiment(question=question, side=side, turn=turn, steps=steps, on=on, avoid=avoid)


def _across_devices(step: Step, device: str, facts: Facts) -> Ruling | BadDevice:
    for turn in range(1, TURNS + 1):
        there = _experiment(step, Question.PEER, turn=turn, avoid=(device,))
        here = _experiment(step, Question.HERE, turn=turn, on=device)
        for experiment, expected in ((there, Status.PASSED), (here, Status.FAILED)):
            if experiment not in facts.answers:
                return Ruling(Verdict.INFRA, "the step passed on another device", (experiment,))
            if _status(step, facts.answers[experiment]) is not expected:
                return _FLAKY
    return BadDevice(
        device,
        f"{step.name} failed {times(TURNS + 1)} on {device} "
        f"and passed {times(TURNS)} on other devices",
    )


def _status(step: Step, answer: Answer | None) -> Status | None:
    """How the step ended in all shards, if they agree."""
    others = answer.steps if isinstance(answer, Result) else ()
    statuses = {other.status for other in others if other.name == step.name}
    return statuses.pop() if len(statuses) == 1 else None


def _failed(step: Step, results: Sequence[Result]) -> list[Step]:
    steps = (other for result in results for other in result.steps)
    return [other for other in steps if other.name == step.name and other.status is Status.FAILED]


def _against_base(ours: list[Step], facts: Facts) -> Ruling:
    step, base = ours[0], facts.base_name
    if facts.base_steps is not None and step.own and step.name not in facts.base_steps:
        sound = all(result.complete for result in facts.stored)
        verdict = Verdict.NEW if sound else Verdict.UNCLASSIFIED
        return Ruling(verdict, f"the job has no such step on {base}")
    asked = [_experiment(step, Question.WHOLE, Side.BASE, turn) for turn in (1, 2)]
    answers = [facts.answers[one] for one in asked if one in facts.answers]
    for trouble in (answer for answer in answers if isinstance(answer, Unavailable)):
        return Ruling(Verdict.UNCLASSIFIED, trouble.why)
    fresh = [answer for answer in answers if isinstance(answer, Result)]
    # A stored result serves as the second try, if the base still does the same.
    agreeing = [r for r in facts.stored if all(_status(step, r) is _status(step, f) for f in fresh)]
    results = [*fresh, *agreeing]
    needed = asked[: 1 if agreeing else 2]
    wanted = tuple(one for one in needed if one not in facts.answers)
    ruling = _compare(ours, results, facts)
    return Ruling(ruling.verdict, ruling.evidence, wanted)


def _compare(ours: list[Step], results: Sequence[Result], facts: Facts) -> Ruling:
    step, base = ours[0], facts.base_name
    passes = sum(_status(step, result) is Status.PASSED for result in results)
    theirs = _failed(step, results)
    if not results:
        return Ruling(Verdict.UNCLASSIFIED, f"it is being tried on {base}")
    if passes == len(results):
        return Ruling(Verdict.NEW, f"the step passed on {base}, {times(passes)}")
    if passes:
        return Ruling(Verdict.UNCLASSIFIED, f"the step passes and fails by turns on {base}")
    if not theirs:
        if not step.own and all(result.complete for result in results):
            return Ruling(Verdict.NEW, f"the job ran to its end on {base}")
        return Ruling(Verdict.UNCLASSIFIED, f"the job did not get as far as this step on {base}")
    return _both_fail(ours, theirs, facts)


def _both_fail(ours: list[Step], theirs: list[Step], facts: Facts) -> Ruling:
    step, too = ours[0], f"the step fails on {facts.base_name} too"
    if step.reason is Reason.TIMEOUT and all(other.reason is Reason.TIMEOUT for other in theirs):
        late = f"it times out on {facts.base_name} too, but a timeout leaves the change untested"
        return Ruling(Verdict.UNCLASSIFIED, late)
    if step.exhaustive:
        here, there = ([one.output for one in side if one.output] for side in (ours, theirs))
    else:
        here, there = ([one.causes for one in side if one.causes] for side in (ours, theirs))
    if len(here) < len(ours) or not there:
        return Ruling(Verdict.UNCLASSIFIED, f"{too}, but nothing shows that the cause is the same")
    if (line := unshared_line(here, there)) is not None:
        verdict = Verdict.NEW if step.exhaustive else Verdict.UNCLASSIFIED
        return Ruling(verdict, f"{too}, but without this error: {headline(line)}")
    # A crash leaves no line, so it could hide behind an error that the base has too.
    if not {(s.reason, s.exit_code) for s in ours} <= {(s.reason, s.exit_code) for s in theirs}:
        ending = headline(theirs[0].message)
        return Ruling(Verdict.UNCLASSIFIED, f"{too}, but ends in another way there: {ending}")
    same = f"the step failed with the same errors on {facts.base_name}"
    return Ruling(Verdict.BROKEN_TRUNK, same + facts.handicap)
