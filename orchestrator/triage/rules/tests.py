"""Does a failed test also pass on this commit, and does it fail without the change?"""

from rigci.flows.wire.cases import CaseStatus
from rigci.flows.wire.status import Verdict
from rigci.orchestrator.model.triage import Question
from rigci.orchestrator.triage.rules.evidence import Evidence, Need, Ruling, away_from, times
from rigci.orchestrator.triage.rules.facts import Facts, Result
from rigci.orchestrator.triage.rules.holders import is_selectable, stands_for_tests
from rigci.orchestrator.triage.rules.messages import headline, numbers_vary, same_failure, symptom

COMPANY_TRIES = 5
"""Further failures in its company after which a test that passes alone has an order bug."""


def as_flake(evidence: Evidence) -> Ruling | None:
    passes = [(number, seen) for number, seen in enumerate(evidence.head, 1) if seen.passed]
    for number, seen in passes:
        if seen.status is CaseStatus.FLAKY:
            return _flaky("its own runner saw it fail and then pass", evidence)
        if not seen.alone:
            rerun = number > len(evidence.suspect.tries) and evidence.suspect.position > 0
            company = ", after the same tests as when it failed" if rerun else ""
            return _flaky(f"passed on try {number}{company}", evidence)
    if passes and _flakes_like_this(evidence):
        return _flaky(f"passed on try {passes[0][0]}, alone", evidence)
    return None


def flake_need(evidence: Evidence, facts: Facts) -> Need | None:
    """The next experiment that could still show the test to be flaky."""
    passed_alone = any(seen.passed for seen in evidence.head)
    wavers_on_base = {True, False} <= {s.passed for s in evidence.base if s.passed or s.failed}
    can_flake = evidence.history.flakes > 0 or wavers_on_base
    avoid = away_from(evidence.head, facts)
    if can_flake and not passed_alone and Question.MORE_TRIES not in evidence.asked:
        return Need(Question.MORE_TRIES, repeat=evidence.tries_needed, avoid=avoid)
    if not passed_alone and not _may_need_company(evidence):
        return None
    # Most flakes pass at once, and the company may be long, so one try comes first.
    if Question.COMPANY not in evidence.asked:
        return Need(Question.COMPANY, retries=0, avoid=avoid)
    if Question.COMPANY_AGAIN not in evidence.asked:
        return Need(Question.COMPANY_AGAIN, repeat=COMPANY_TRIES - 1, avoid=avoid)
    return None


def _may_need_company(evidence: Evidence) -> bool:
    """A test that depends on an earlier one always fails alone, which hides that it can pass."""
    alone = {symptom(seen.message) for seen in evidence.head if seen.failed and seen.alone}
    first = symptom(evidence.suspect.case.message)
    return bool(alone) and (first not in alone or _flakes_like_this(evidence))


def _flakes_like_this(evidence: Evidence) -> bool:
    """An old flake must not cover for a new order bug that fails the test in another way."""
    return symptom(evidence.suspect.case.message) in evidence.history.symptoms


def _flaky(how: str, evidence: Evidence) -> Ruling:
    history = evidence.history
    if history.flakes:
        record = f"it flaked in {history.flakes} of {history.runs} runs on the branch"
    else:
        record = "this is the first time it flakes, so check that the change is not the cause"
    return Ruling(Verdict.FLAKY, f"{how}; {record}")


def against_base(evidence: Evidence, facts: Facts) -> Ruling | Need:
    outcome = _compare(evidence, facts)
    if isinstance(outcome, Need) or not any(seen.passed for seen in evidence.head):
        return outcome
    failures = sum(seen.failed and not seen.alone for seen in evidence.head)
    order = f"passes only alone: it failed {times(failures)} after the tests that run before it"
    return Ruling(outcome.verdict, f"{order}; {outcome.evidence}")


def fails_alike(evidence: Evidence) -> bool:
    """Tries in company are compared, since a test that needs its company always fails alone."""
    ours = [seen.message for seen in evidence.head if seen.failed and not seen.alone]
    theirs = [seen.message for seen in evidence.base if seen.failed and not seen.alone]
    if same_failure(ours, theirs):
        return True
    noisy = numbers_vary(seen.message for seen in evidence.base if seen.failed)
    return bool(noisy & set(map(symptom, ours)) & set(map(symptom, theirs)))


def _compare(evidence: Evidence, facts: Facts) -> Ruling | Need:
    base = facts.base_name
    if facts.base is None:
        return Ruling(Verdict.UNCLASSIFIED, facts.no_base)
    if _passes_on_base(evidence):
        failures = sum(seen.failed for seen in evidence.base)
        also = f", where it also failed {times(failures)}" if failures else ""
        return Ruling(Verdict.NEW, f"passed on {base}{also}")
    if evidence.absent_on_base:
        # A file that cannot be loaded is a case only where it fails.
        holder = stands_for_tests(evidence.suspect.case)
        absent = "there is no such error" if holder else "the test does not exist"
        return Ruling(Verdict.NEW, f"{absent} on {base}")
    if holder_id := evidence.unloaded_on_base:
        return Ruling(
            Verdict.UNCLASSIFIED, f"it could not be run on {base}: {holder_id} fails there"
        )
    if evidence.base and all(seen.status is CaseStatus.SKIPPED for seen in evidence.base):
        return Ruling(Verdict.UNCLASSIFIED, f"the test was skipped on {base}")
    if evidence.base_trouble:
        return Ruling(Verdict.UNCLASSIFIED, evidence.base_trouble.why)
    if any(seen.failed and not seen.alone for seen in evidence.base):
        return _fails_on_base(evidence, facts)
    return _first_need(evidence) or Ruling(Verdict.UNCLASSIFIED, _never_reached(evidence, facts))


def _passes_on_base(evidence: Evidence) -> bool:
    if any(seen.passed and not seen.alone for seen in evidence.base):
        return True
    if not any(seen.passed for seen in evidence.base) or any(s.passed for s in evidence.head):
        return False
    # It passed only alone there. That is still better than here, unless here it was never alone.
    fails_in_company = any(seen.failed and not seen.alone for seen in evidence.base)
    return not fails_in_company or any(seen.failed and seen.alone for seen in evidence.head)


def _first_need(evidence: Evidence) -> Need | None:
    """The test by itself is cheapest, and a pass settles it. A failure needs its company."""
    asked = evidence.asked
    order_bug = any(seen.passed for seen in evidence.head)
    if Question.BASE_WHOLE in asked:
        return None
    if not is_selectable(evidence.suspect.case.id):
        return Need(Question.BASE_WHOLE)
    if not order_bug and not asked & {Question.BASE, Question.BASE_COMPANY}:
        return Need(Question.BASE)
    if (order_bug or evidence.base) and Question.BASE_COMPANY not in asked:
        return Need(Question.BASE_COMPANY, retries=0)
    # A command may refuse the id of a test that it does not have.
    return Need(Question.BASE_WHOLE)


def _never_reached(evidence: Evidence, facts: Facts) -> str:
    if evidence.base:
        return f"on {facts.base_name} it could only be run alone, which proves nothing"
    for experiment, answer in facts.answers.items():
        if experiment.purpose is Question.BASE_WHOLE and isinstance(answer, Result):
            for step in answer.steps:
                if step.broke:
                    return f"it could not be run on {facts.base_name}: {step.name} failed there"
    return f"the job did not get as far as this test on {facts.base_name}"


def _fails_on_base(evidence: Evidence, facts: Facts) -> Ruling | Need:
    base = facts.base_name
    failures = [seen for seen in evidence.base if seen.failed and not seen.alone]
    can_pass = evidence.history.flakes > 0 or any(s.passed for s in evidence.head + evidence.base)
    missing = (evidence.tries_needed if can_pass else 1) - len(failures)
    alike = fails_alike(evidence)
    # Another failure there may be the fault of the device that the base ran on.
    avoid = away_from(failures, facts)
    if Question.BASE_AGAIN not in evidence.asked and (missing > 0 or (avoid and not alike)):
        return Need(Question.BASE_AGAIN, repeat=max(missing, 1), retries=0, avoid=avoid)
    if not alike:
        other = headline(failures[-1].message) or "no message"
        return Ruling(Verdict.UNCLASSIFIED, f"it fails on {base} too, but in another way: {other}")
    if missing > 0:
        few = f"it can flake, and failing {times(len(failures))} on {base} may be chance"
        return Ruling(Verdict.UNCLASSIFIED, few)
    count = sum(seen.failed for seen in evidence.base)
    fixed = evidence.history.fixed_in
    advice = f"; it passes again on {fixed[:7]}" if fixed else facts.handicap
    return Ruling(Verdict.BROKEN_TRUNK, f"failed the same way on {base}, {times(count)}{advice}")
