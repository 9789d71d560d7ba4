"""A test that fails and also passes from a clean start: did the change make it flaky?

Both sides repeat it in growing batches until their counts differ by more than chance, the base
shows the flake too, or the budget is spent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import ceil

from rigci.flows.wire.spec import Selection
from rigci.flows.wire.status import Verdict
from rigci.orchestrator.model.triage import Experiment, Question, Side
from rigci.orchestrator.triage.rules.causes import symptom
from rigci.orchestrator.triage.rules.evidence import RATES, STUCK, Evidence, ExperimentBatch, chance
from rigci.orchestrator.triage.rules.facts import Facts, Ruling

BATCHES = (12, 16, 20, 32, 50, 90)
"""Tries on each side. A test that fails one try in ten shows enough failures in 130."""
QUIET = 45
"""A test that fails one try in ten passes this many in a row less than once in a hundred times."""
SHARE, LEAST_SECONDS = 0.5, 300
"""Each side's budget: a share of the job's time, and at least so many seconds."""
_CLEAR, _AT_THE_END, _WORSE = 0.01, 0.04, 0.001
"""How unlikely by chance the counts must be: so far, at the budget's end, and if both flake."""
_REMEMBERED = 86400


@dataclass(frozen=True)
class Flake(Ruling):
    on_base: bool = False
    """The base has just shown it, which the branch's record should keep."""
    only_repeated: bool = False
    """It is no flake: the test cannot run twice in one workspace, and rigci tried that."""


def passes_cleanly(evidence: Evidence) -> bool:
    """A pass alone may lack an order bug's cause, and a retry may rest on the failed try."""
    return any(seen.passed and seen.faithful for seen in evidence.head)


def examine_flake(evidence: Evidence, facts: Facts) -> Flake:
    history, first = evidence.history, evidence.suspect.tries[0]
    how = "it passed, and failed when repeated" if first.passed else "passed from a clean start"
    if symptom(evidence.suspect.case.message) in history.symptoms:
        record = f"the branch has seen this flake ({history.flakes} in {history.runs} runs)"
        return Flake(Verdict.FLAKY, f"{how}; {record}")
    if facts.base is None:
        return Flake(Verdict.FLAKY, f"{how}; this is its first such flake, and {facts.no_base}")
    if first.passed and _cannot_be_repeated(evidence):
        words = "it passes from a clean start, and fails whenever it runs again in that workspace"
        return Flake(Verdict.FLAKY, words, only_repeated=True)
    if first.passed and _needs_company(evidence):
        words = "it passes after the tests before it, and fails whenever it runs without them"
        return Flake(Verdict.FLAKY, words, only_repeated=True)
    return _by_rates(evidence, facts, how)


def _by_rates(evidence: Evidence, facts: Facts, how: str) -> Flake:
    here, there = (_failures(evidence, side, RATES) for side in Side)
    base = facts.base_name
    counts = f"{sum(here)} of {len(here)} here, {sum(there)} of {len(there)} on the base {base}"
    new = Flake(Verdict.NEW, f"the change made it flaky: it failed {counts}")
    if any(there) and not all(there):
        if chance(here, there) < _WORSE:
            return new
        return Flake(Verdict.FLAKY, f"it flakes without the change too: {counts}", on_base=True)
    if evidence.absent_on_base and any(here):
        added = f"it failed {sum(here)} of {len(here)} more tries, and does not exist on {base}"
        return Flake(Verdict.NEW, f"the change adds a flaky test: {added}")
    if chance(here, there) < _CLEAR:
        return new
    if wanted := _next_batch(evidence, facts):
        return Flake(Verdict.FLAKY, f"{how}; it is being repeated on both sides", wanted)
    if chance(here, there) < _AT_THE_END:
        return new
    if not there and any(here) and not evidence.absent_on_base:
        trouble = evidence.trouble.get(Side.BASE)
        why = trouble.why if trouble else f"it could not be repeated on {base}"
        return Flake(
            Verdict.UNCLASSIFIED, f"it failed {sum(here)} of {len(here)} more tries; {why}"
        )
    return Flake(Verdict.FLAKY, f"{how}; repeating it ended without an answer: it failed {counts}")


def _next_batch(evidence: Evidence, facts: Facts) -> tuple[Experiment, ...]:
    budget = max(ceil(SHARE * facts.head.seconds / 60) * 60, LEAST_SECONDS)
    question = Question.RATE_IN_COMPANY if _wants_company(evidence, budget) else Question.RATE
    here, turn = _failures(evidence, Side.HEAD, [question]), evidence.asked(Side.HEAD, question)
    left = budget - _seconds(evidence, RATES)
    batches = evidence.batches.get((Side.HEAD, question), ())
    fruitless = (batches and not batches[-1].tries) or (len(here) >= QUIET and not any(here))
    if fruitless or left <= 0 or turn >= len(BATCHES):
        return ()
    selection = Selection(repeat=BATCHES[turn], seconds=min(budget // 3, ceil(left)))
    only_here = evidence.absent_on_base or Side.BASE in evidence.trouble
    if only_here and not evidence.absent_on_base and any(here):
        return ()
    return tuple(
        Experiment(
            question=question,
            side=side,
            turn=turn + 1,
            selection=selection,
            # The first batch is always new, in case the world has changed.
            age=_REMEMBERED if side is Side.BASE and turn else 0,
        )
        for side in ([Side.HEAD] if only_here else Side)
    )


def _wants_company(evidence: Evidence, budget: float) -> bool:
    """By itself the test has not flaked, so it may take the tests that run before it."""
    tries = evidence.tries(Side.HEAD, Question.RATE)
    if not evidence.asked(Side.HEAD, Question.RATE) or any(not seen.alone for seen in tries):
        return False
    if not any(seen.passed for seen in tries):
        return True
    here = _failures(evidence, Side.HEAD, [Question.RATE])
    enough = len(here) >= QUIET or _seconds(evidence, [Question.RATE]) >= budget / 3
    return enough and not any(here)


def _seconds(evidence: Evidence, questions: Sequence[Question]) -> float:
    return sum(batch.seconds for batch in _batches(evidence, Side.HEAD, questions))


def _batches(
    evidence: Evidence, side: Side, questions: Sequence[Question]
) -> list[ExperimentBatch]:
    return [batch for one in questions for batch in evidence.batches.get((side, one), ())]


def _failures(evidence: Evidence, side: Side, questions: Sequence[Question]) -> list[bool]:
    """For each repeat that counts, whether it failed as the job's own tries did."""
    symptoms = {symptom(seen.message) for seen in evidence.head if seen.failed and not seen.alone}
    symptoms.add(symptom(evidence.suspect.case.message))
    found: list[bool] = []
    for batch in _batches(evidence, side, questions):
        tries = [seen for seen in batch.tries if seen.passed or seen.failed]
        # Failures to the very end come from what one try left behind, so they count once at most.
        if (stuck := _stuck(batch)) >= STUCK:
            start = len(tries) - stuck
            tries = tries[: start + (start > 1 or (start == 0 and not tries[0].alone))]
        found += [seen.failed and symptom(seen.message) in symptoms for seen in tries]
    return found


def _stuck(batch: ExperimentBatch) -> int:
    return sum(1 for _ in takewhile(lambda seen: seen.failed, reversed(batch.tries)))


def _cannot_be_repeated(evidence: Evidence) -> bool:
    batches = _batches(evidence, Side.HEAD, RATES)
    return bool(batches) and all(STUCK <= _stuck(one) == len(one.tries) - 1 for one in batches)


def _needs_company(evidence: Evidence) -> bool:
    """Its only failures were made alone, and alone it never passes."""
    alone = evidence.tries(Side.HEAD, Question.RATE)
    failures = [seen for seen in (*evidence.head, *alone) if seen.failed]
    never_passes = len(alone) >= STUCK and all(seen.failed for seen in alone)
    return never_passes and all(seen.alone for seen in failures)
