"""Is it the device? A failure is confirmed on a peer; if it passes there, both are tried alike."""

from collections.abc import Sequence
from math import comb

from rigci.orchestrator.model.triage import Question
from rigci.orchestrator.triage.rules.evidence import Evidence, Need, tries_on_head
from rigci.orchestrator.triage.rules.facts import Facts, Observation, Result, Suspect
from rigci.orchestrator.triage.rules.tests import fails_alike

CONTROL_TRIES = 5
CONTROL_TESTS = 10
MANY = 3
"""So many tests flaking for the first time in one attempt point at the device."""
SIGNIFICANCE = 0.005
"""Five failures here against five passes there is just enough."""


def device_needs(
    device: str, cases: Sequence[Evidence], facts: Facts
) -> list[tuple[Suspect, Need]]:
    """`cases` are the suspects that failed on this device."""
    if not facts.peers(device):
        return []
    stubborn = [case for case in cases if not any(seen.passed for seen in case.suspect.tries)]
    unconfirmed = [
        case
        for case in stubborn
        if Question.PEER not in case.asked and not _fails_elsewhere_on_base(case, device)
    ]
    if unconfirmed:
        return [(case.suspect, Need(Question.PEER, avoid=(device,))) for case in unconfirmed]
    if any(Question.CONTROL_HERE in case.asked for case in cases):
        return []
    disputed = [case for case in stubborn if _only_fails_on(device, case)]
    novel = [
        case
        for case in cases
        if not case.history.flakes and any(seen.passed for seen in case.suspect.tries)
    ]
    chosen = (disputed + novel if len(novel) >= MANY else disputed)[:CONTROL_TESTS]
    here = Need(Question.CONTROL_HERE, repeat=CONTROL_TRIES, on=device)
    there = Need(Question.CONTROL_PEER, repeat=CONTROL_TRIES, avoid=(device,))
    return [(case.suspect, need) for case in chosen for need in (here, there)]


def device_fault(device: str, cases: Sequence[Evidence], facts: Facts) -> str | None:
    """Why the device is bad, if it is.

    Only the controls are counted: the first failures are what chose the tests, so they would
    make any flake look like the device's fault.
    """
    pairs = {
        case.suspect.case.id: (
            _control(Question.CONTROL_HERE, case.suspect, facts),
            _control(Question.CONTROL_PEER, case.suspect, facts),
        )
        for case in cases
        if Question.CONTROL_HERE in case.asked
    }
    for test, (here, there) in pairs.items():
        if _fails_more(here, there):
            return _comparison(test, device, here, there)
    here = [seen for tries, _ in pairs.values() for seen in tries]
    there = [seen for _, tries in pairs.values() for seen in tries]
    if _fails_more(here, there):
        return _comparison(f"{len(pairs)} tests", device, here, there)
    return None


def _fails_elsewhere_on_base(case: Evidence, device: str) -> bool:
    elsewhere = any(seen.failed and seen.device != device for seen in case.base)
    return elsewhere and fails_alike(case) and not any(seen.passed for seen in case.base)


def _only_fails_on(device: str, case: Evidence) -> bool:
    passes = {seen.device for seen in case.head if seen.passed}
    return bool(passes) and device not in passes


def _control(purpose: Question, suspect: Suspect, facts: Facts) -> list[Observation]:
    return [
        seen
        for experiment, answer in facts.answers.items()
        if experiment.purpose is purpose and suspect.key in experiment.subjects
        if isinstance(answer, Result)
        for seen in tries_on_head(suspect, answer)
        if seen.passed or seen.failed
    ]


def _fails_more(here: Sequence[Observation], there: Sequence[Observation]) -> bool:
    """Fisher's exact test: would equal devices rarely put this many of the failures here?"""
    ours = sum(seen.failed for seen in here)
    failures = ours + sum(seen.failed for seen in there)
    as_lopsided = sum(
        comb(len(here), count) * comb(len(there), failures - count)
        for count in range(ours, failures + 1)
    )
    return as_lopsided / comb(len(here) + len(there), failures) < SIGNIFICANCE


def _comparison(
    what: str, device: str, here: Sequence[Observation], there: Sequence[Observation]
) -> str:
    peers = ", ".join(sorted({seen.device or "" for seen in there}))
    return (
        f"{what} failed {sum(seen.failed for seen in here)} of {len(here)} tries on {device} "
        f"and {sum(seen.failed for seen in there)} of {len(there)} on {peers}"
    )
