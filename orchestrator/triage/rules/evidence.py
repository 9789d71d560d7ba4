"""All the tries of one suspect on both sides, and the experiments that fetch more."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from math import comb

from rigci.orchestrator.model.triage import (
    Experiment,
    Hardware,
    History,
    Question,
    Side,
    Unavailable,
)
from rigci.orchestrator.triage.rules.facts import Facts, Lineup, Observation, Result, Suspect
from rigci.orchestrator.triage.rules.holders import failed_holder

STUCK = 5
"""So many failures to the very end of a run are taken for what one try left behind."""
RATES = (Question.RATE, Question.RATE_IN_COMPANY)
_WITH_COMPANY = (Question.COMPANY, Question.NOISE, Question.RATE_IN_COMPANY)


@dataclass(frozen=True)
class ExperimentBatch:
    """What one experiment showed of the suspect. It has no tries if it could not be run."""

    tries: tuple[Observation, ...]
    seconds: float = 0


@dataclass(frozen=True, kw_only=True)
class Evidence:
    suspect: Suspect
    batches: Mapping[tuple[Side, Question], Sequence[ExperimentBatch]]
    head: tuple[Observation, ...]
    """Its own tries, then those of experiments other than rates and whole suites."""
    base: tuple[Observation, ...]
    """The tries that were made there for this failure, likewise."""
    stored: tuple[Observation, ...]
    """Earlier tries on the base, which say nothing about the world as it is now."""
    history: History
    absent_on_base: bool
    unloaded_on_base: str | None
    """The file or class that failed there before the test could run."""
    trouble: Mapping[Side, Unavailable]

    def asked(self, side: Side, question: Question) -> int:
        return len(self.batches.get((side, question), ()))

    def tries(self, side: Side, question: Question) -> list[Observation]:
        return [seen for batch in self.batches.get((side, question), ()) for seen in batch.tries]


def gather(suspect: Suspect, facts: Facts) -> Evidence:
    batches: dict[tuple[Side, Question], list[ExperimentBatch]] = defaultdict(list)
    sides = {Side.HEAD: list(suspect.tries), Side.BASE: []}
    on_base: list[Result] = []
    trouble: dict[Side, Unavailable] = {}
    for experiment, answer in facts.answers.items():
        side, question = experiment.side, experiment.question
        if suspect.key not in experiment.subjects:
            continue
        if isinstance(answer, Unavailable):
            batches[side, question].append(ExperimentBatch(()))
            trouble |= {} if question is Question.PEER else {side: answer}
            continue
        tries = _placed(_tries_in(suspect, answer, facts), suspect, experiment, answer)
        inferred = suspect.lineup.partial and side is Side.HEAD
        if inferred and _ran_less(experiment, answer, facts.head, suspect.step):
            tries = tuple(seen for seen in tries if not seen.passed)
        batches[side, question].append(ExperimentBatch(tries, answer.seconds))
        sides[side] += () if question in (*RATES, Question.SUITE) else tries
        on_base += [answer] if side is Side.BASE else []
    ran_there = any(b.tries for (side, _), own in batches.items() if side is Side.BASE for b in own)
    asked_in_vain = (*on_base, *facts.stored) if on_base and not ran_there else ()
    holders = (failed_holder(suspect.case.id, result) for result in asked_in_vain)
    unloaded = next(filter(None, holders), None)
    return Evidence(
        suspect=suspect,
        batches=batches,
        head=tuple(sides[Side.HEAD]),
        base=tuple(sides[Side.BASE]),
        stored=tuple(seen for one in facts.stored for seen in _tries_in(suspect, one, facts)),
        history=facts.history.get(suspect.case.id, History()),
        absent_on_base=not (ran_there or unloaded) and any(result.whole for result in on_base),
        unloaded_on_base=unloaded,
        trouble=trouble,
    )


def _tries_in(suspect: Suspect, result: Result, facts: Facts) -> tuple[Observation, ...]:
    """Two steps may run one id with different settings, unless the change renamed the step."""
    steps = frozenset([suspect.step])
    if result.step_names and suspect.step not in result.step_names:
        steps = result.step_names - facts.head.step_names or result.step_names
    return tuple(
        seen
        for seen in result.tests.get(suspect.case.id, ())
        if seen.hardware == suspect.hardware and seen.step in steps
    )


def _ran_less(experiment: Experiment, result: Result, head: Result, step: str) -> bool:
    """A test that a quiet runner no longer names may then have been skipped, or not reached."""
    now, before = ([own for own in one.steps if own.name == step] for one in (result, head))
    fewer = sum(one.executed for one in now) < sum(one.executed for one in before)
    skips = sum(one.unnamed_skipped for one in now) > sum(one.unnamed_skipped for one in before)
    return skips or (fewer and not experiment.selected)


def _placed(
    tries: tuple[Observation, ...], suspect: Suspect, experiment: Experiment, result: Result
) -> tuple[Observation, ...]:
    """A worker knows only the company within an experiment; the original one is what counts."""
    if not experiment.selected:
        return tries
    ran = _unbroken(suspect.lineup, experiment.selected, result.unasked)
    if ran >= suspect.position and not suspect.lineup.partial:
        return tries
    return tuple(replace(seen, alone=True) for seen in tries)


@lru_cache(maxsize=64)
def _unbroken(lineup: Lineup, selected: frozenset[str], unasked: frozenset[str]) -> int:
    """How many tests from the lineup's start all ran."""
    ran = selected | unasked
    gaps = (place for place, test in enumerate(lineup.tests) if test not in ran)
    return next(gaps, len(lineup.tests))


def combined(wanted: Iterable[tuple[Suspect, Experiment]]) -> list[Experiment]:
    """One experiment for all who want the same, and for each attempt where company matters."""
    groups: dict[tuple[Experiment, Hardware, int | None], list[Suspect]] = defaultdict(list)
    for suspect, experiment in wanted:
        attempt = suspect.attempt if experiment.question in _WITH_COMPANY else None
        groups[experiment, suspect.hardware, attempt].append(suspect)
    return [
        replace(
            experiment,
            selection=experiment.selection.model_copy(
                update={
                    "tests": _tests(experiment, own),
                    "watched": tuple(sorted({s.case.id for s in own if s.lineup.partial})),
                }
            ),
            steps=frozenset(suspect.step for suspect in own),
            subjects=frozenset(suspect.key for suspect in own),
        )
        for (experiment, _, _), own in groups.items()
    ]


def _tests(experiment: Experiment, suspects: Sequence[Suspect]) -> tuple[str, ...]:
    if experiment.question is Question.WHOLE:
        return ()
    tests = {suspect.case.id for suspect in suspects}
    if experiment.question is Question.SUITE:
        tests.update(*{suspect.suite for suspect in suspects})
    if experiment.question in _WITH_COMPANY:
        if any(suspect.lineup.partial for suspect in suspects):
            return ()
        tests.update(company_of(suspects))
    # A `test` step may run them in the order given, and an order bug shows only in the job's own.
    ordered = chain(*(lineup.tests for lineup in dict.fromkeys(s.lineup for s in suspects)))
    return tuple(dict.fromkeys([*filter(tests.__contains__, ordered), *sorted(tests)]))


def company_of(suspects: Iterable[Suspect]) -> list[str]:
    """The tests that ran before any of them, in the order in which they ran."""
    last = {s.lineup: s.position for s in sorted(suspects, key=lambda s: s.position)}
    return [test for lineup, position in last.items() for test in lineup.tests[:position]]


def away_from(tries: Iterable[Observation], facts: Facts) -> tuple[str, ...]:
    """The devices on which these tries failed, as far as that leaves another to run on."""
    avoid: list[str] = []
    for device in dict.fromkeys(seen.device for seen in tries if seen.failed):
        if device is not None and facts.peers(device) - set(avoid):
            avoid.append(device)
    return tuple(sorted(avoid))


def chance(here: Sequence[bool], there: Sequence[bool]) -> float:
    """Fisher's exact test: how often equal sides would put this many of the failures here."""
    failures = sum(here) + sum(there)
    as_lopsided = sum(
        comb(len(here), count) * comb(len(there), failures - count)
        for count in range(sum(here), failures + 1)
    )
    return as_lopsided / comb(len(here) + len(there), failures)
