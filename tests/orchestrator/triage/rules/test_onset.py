import random

import pytest

from rigci.flows.wire.cases import CaseStatus
from rigci.orchestrator.model.bisection import Batch
from rigci.orchestrator.triage.rules.facts import Observation
from rigci.orchestrator.triage.rules.onset import SHOWN, Search, Wanted, counted, is_spent, tally

COMMITS = [str(place) for place in range(40)]


def observed(outcomes):
    statuses = {".": CaseStatus.PASSED, "F": CaseStatus.FAILED, "s": CaseStatus.SKIPPED}
    return [Observation(step="tests", status=statuses[one]) for one in outcomes]


def search(seed, rate_at, symptom_at=lambda place: "ours"):
    draw, batches = random.Random(seed), []

    def run(commit, repeat, trial=None):
        rate, symptoms = rate_at(int(commit), draw), frozenset([symptom_at(int(commit))])
        tries = observed("F" if draw.random() < rate else "." for _ in range(repeat))
        batches.append(counted(Batch(commit, symptoms=symptoms, trial=trial), tries))

    while tally(batches)[0] < SHOWN:
        run("0", 20)
    while True:
        step = Search(COMMITS, batches, {}, ["ours"]).next_step(spent=is_spent(batches))
        if not isinstance(step, Wanted):
            return step
        run(step.commit, step.repeat, step.trial)


@pytest.mark.parametrize("earlier", [0, 0.02])
@pytest.mark.parametrize("first", [0, 1, 17, 38])
def test_the_first_flaky_commit_is_found(first, earlier):
    found = search(first, lambda place, _: 0.2 if place <= first else earlier)
    assert (found.candidates, found.parent) == ((str(first),), str(first + 1))


@pytest.mark.parametrize("seed", range(4))
def test_bursts_that_strike_any_commit_convict_none(seed):
    found = search(seed, lambda _, draw: 0.5 if draw.random() < 0.1 else 0.03)
    assert found.parent is None or len(found.candidates) > 1


def test_a_commit_that_only_rewords_the_failure_is_not_named():
    found = search(1, lambda at, _: 0.3 * (at <= 9), lambda at: "ours" if at <= 6 else "other")
    assert "9" in found.candidates
    assert len(found.candidates) > 1


def test_an_old_breakage_is_not_taken_for_the_flake():
    found = search(1, lambda place, _: 0.2 if place <= 3 else float(8 <= place <= 20))
    assert found.candidates == ("3",)


@pytest.mark.parametrize(
    ("outcomes", "counts"),
    [
        ("..F.sF", (2, 5)),
        ("..FFFFF", (1, 3)),
        (".FFFFF", (0, 1)),
        ("FFFFFF", (1, 1)),
        ("s", (0, 0)),
    ],
)
def test_failures_to_the_end_count_once_at_most(outcomes, counts):
    assert tally([counted(Batch("0"), observed(outcomes))]) == counts
