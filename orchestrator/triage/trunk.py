"""Does a test that is no flake fail without the change too?"""

from flows.wire.cases import CaseStatus
from flows.wire.status import Verdict
from orchestrator.triage.evidence import Evidence, Need, Ruling, away_from, times
from orchestrator.triage.facts import Facts, Purpose, Result
from orchestrator.triage.loading import is_selectable, stands_for_tests
from orchestrator.triage.messages import headline, numbers_vary, same_failure, symptom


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
    if Purpose.BASE_WHOLE in asked:
        return None
    if not is_selectable(evidence.suspect.case.id):
        return Need(Purpose.BASE_WHOLE)
    if not order_bug and not asked & {Purpose.BASE, Purpose.BASE_COMPANY}:
        return Need(Purpose.BASE)
    if (order_bug or evidence.base) and Purpose.BASE_COMPANY not in asked:
        return Need(Purpose.BASE_COMPANY, retries=0)
    # A command may refuse the id of a test that it does not have.
    return Need(Purpose.BASE_WHOLE)


def _never_reached(evidence: Evidence, facts: Facts) -> str:
    if evidence.base:
        return f"on {facts.base_name} it could only be run alone, which proves nothing"
    for experiment, answer in facts.answers.items():
        if experiment.purpose is Purpose.BASE_WHOLE and isinstance(answer, Result):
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
    if Purpose.BASE_AGAIN not in evidence.asked and (missing > 0 or (avoid and not alike)):
        return Need(Purpose.BASE_AGAIN, repeat=max(missing, 1), retries=0, avoid=avoid)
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
