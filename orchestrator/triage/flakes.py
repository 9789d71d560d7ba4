"""Does a failed test also pass on this commit, in a way that counts?"""

from flows.wire.cases import CaseStatus
from flows.wire.status import Verdict
from orchestrator.triage.evidence import Evidence, Need, Ruling, away_from
from orchestrator.triage.facts import Facts, Purpose
from orchestrator.triage.messages import symptom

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
    if can_flake and not passed_alone and Purpose.MORE_TRIES not in evidence.asked:
        return Need(Purpose.MORE_TRIES, repeat=evidence.tries_needed, avoid=avoid)
    if not passed_alone and not _may_need_company(evidence):
        return None
    # Most flakes pass at once, and the company may be long, so one try comes first.
    if Purpose.COMPANY not in evidence.asked:
        return Need(Purpose.COMPANY, retries=0, avoid=avoid)
    if Purpose.COMPANY_AGAIN not in evidence.asked:
        return Need(Purpose.COMPANY_AGAIN, repeat=COMPANY_TRIES - 1, avoid=avoid)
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
