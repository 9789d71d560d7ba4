"""Is it the device? A failure is tried on a peer; if it passes there, both are tried alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from rigci.flows.wire.spec import Selection
from rigci.orchestrator.model.triage import Experiment, Question, Side
from rigci.orchestrator.triage.rules.evidence import Evidence, chance
from rigci.orchestrator.triage.rules.facts import Facts, Observation, Suspect
from rigci.orchestrator.triage.rules.tests import REPEATS

CONTROL_TRIES = 5
CONTROL_TESTS = 10
MANY = 3
"""So many tests flaking for the first time in one attempt point at the device."""
SIGNIFICANCE = 0.005
"""Five failures here against five passes there is just enough."""


@dataclass(frozen=True)
class BadDevice:
    serial: str
    why: str


def peer_tries(
    device: str, cases: Sequence[Evidence], facts: Facts
) -> list[tuple[Suspect, Experiment]]:
    """`cases` are the suspects that failed on this device."""
    alone = Experiment(question=Question.ALONE, selection=REPEATS, avoid=(device,))
    return [
        (case.suspect, alone)
        for case in cases
        if facts.peers(device) and _never_passed(case) and not case.asked(Side.HEAD, Question.ALONE)
    ]


def controls(
    device: str, cases: Sequence[Evidence], facts: Facts
) -> list[tuple[Suspect, Experiment]]:
    if not facts.peers(device) or any(case.asked(Side.HEAD, Question.HERE) for case in cases):
        return []
    disputed = [case for case in cases if _never_passed(case) and _passes_elsewhere(device, case)]
    novel = [case for case in cases if not case.history.flakes and not _never_passed(case)]
    chosen = (disputed + novel if len(novel) >= MANY else disputed)[:CONTROL_TESTS]
    repeats = Selection(repeat=CONTROL_TRIES)
    here = Experiment(question=Question.HERE, selection=repeats, on=device)
    there = Experiment(question=Question.PEER, selection=repeats, avoid=(device,))
    return [(case.suspect, one) for case in chosen for one in (here, there)]


def device_fault(device: str, cases: Sequence[Evidence]) -> BadDevice | None:
    """Only the controls count: the first failures chose the tests, so any flake would convict."""
    pairs = {
        case.suspect.case.id: (_control(case, Question.HERE), _control(case, Question.PEER))
        for case in cases
        if case.asked(Side.HEAD, Question.HERE)
    }
    together = (
        [seen for tries, _ in pairs.values() for seen in tries],
        [seen for _, tries in pairs.values() for seen in tries],
    )
    # No test is named, since those who read a device's state may be of another repository.
    alone = [("one test", pair) for pair in pairs.values()]
    for what, (here, there) in (*alone, (f"{len(pairs)} tests", together)):
        ours, theirs = [seen.failed for seen in here], [seen.failed for seen in there]
        if chance(ours, theirs) < SIGNIFICANCE:
            peers = ", ".join(sorted({seen.device or "" for seen in there}))
            return BadDevice(
                device,
                f"{what} failed {sum(ours)} of {len(ours)} tries on {device} "
                f"and {sum(theirs)} of {len(theirs)} on {peers}",
            )
    return None


def _never_passed(case: Evidence) -> bool:
    return not any(seen.passed for seen in case.suspect.tries)


def _passes_elsewhere(device: str, case: Evidence) -> bool:
    passes = {seen.device for seen in case.head if seen.passed}
    return bool(passes) and device not in passes


def _control(case: Evidence, question: Question) -> list[Observation]:
    return [seen for seen in case.tries(Side.HEAD, question) if seen.passed or seen.failed]
