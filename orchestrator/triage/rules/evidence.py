"""All that is known about one suspect, and what a rule may answer about it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil, log

from rigci.flows.wire.spec import Selection
from rigci.flows.wire.status import Verdict
from rigci.orchestrator.model.triage import Experiment, Hardware, History, Question, Unavailable
from rigci.orchestrator.triage.rules.facts import Facts, Lineup, Observation, Result, Suspect
from rigci.orchestrator.triage.rules.holders import failed_holder

CHANCE = 0.001
"""How rarely a flaky test may fail so often in a row that it is taken for a broken one."""
_WITH_COMPANY = (
    Question.COMPANY,
    Question.COMPANY_AGAIN,
    Question.BASE_COMPANY,
    Question.BASE_AGAIN,
)


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    evidence: str


@dataclass(frozen=True)
class Need:
    """Tries of a suspect that a rule wants. Equal needs share one experiment."""

    purpose: Question
    repeat: int = 1
    retries: int | None = None
    on: str | None = None
    avoid: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Evidence:
    suspect: Suspect
    head: tuple[Observation, ...]
    """Its own tries, then those of experiments."""
    base: tuple[Observation, ...]
    asked: frozenset[Question]
    history: History
    absent_on_base: bool
    unloaded_on_base: str | None
    """The file or class that failed there before the test could run."""
    base_trouble: Unavailable | None

    @property
    def tries_needed(self) -> int:
        """How many failures in a row are no longer bad luck, for a test that can flake."""
        # A few runs say little about a rate, so assume a high one.
        rate = min(max(self.history.flakes / (self.history.runs + 2), 0.3), 0.7)
        return ceil(log(CHANCE) / log(rate))


def gather(suspect: Suspect, facts: Facts) -> Evidence:
    head = list(suspect.tries)
    base = [seen for result in facts.stored for seen in tries_on_base(suspect, result)]
    results = list(facts.stored)
    asked = set()
    trouble = None
    for experiment, answer in facts.answers.items():
        on_base = experiment.purpose.side == "base"
        if suspect.key not in experiment.subjects and experiment.purpose is not Question.BASE_WHOLE:
            continue
        asked.add(experiment.purpose)
        if isinstance(answer, Unavailable):
            trouble = answer if on_base else trouble
        elif on_base:
            base += _placed(tries_on_base(suspect, answer), suspect, experiment, answer)
            results.append(answer)
        else:
            head += _placed(tries_on_head(suspect, answer), suspect, experiment, answer)
    holders = (failed_holder(suspect.case.id, result) for result in results if not base)
    unloaded = next(filter(None, holders), None)
    return Evidence(
        suspect=suspect,
        head=tuple(seen for seen in head if seen.hardware == suspect.hardware),
        base=tuple(seen for seen in base if seen.hardware == suspect.hardware),
        asked=frozenset(asked),
        history=facts.history.get(suspect.case.id, History()),
        absent_on_base=not base and not unloaded and any(result.complete for result in results),
        unloaded_on_base=unloaded,
        base_trouble=trouble,
    )


def tries_on_head(suspect: Suspect, result: Result) -> list[Observation]:
    """Two steps may run one id with different settings, so a pass in one proves nothing."""
    return [seen for seen in result.tests.get(suspect.case.id, ()) if seen.step == suspect.step]


def tries_on_base(suspect: Suspect, result: Result) -> list[Observation]:
    """As on the head, unless the change renamed the step."""
    if any(step.name == suspect.step for step in result.steps):
        return tries_on_head(suspect, result)
    return list(result.tests.get(suspect.case.id, ()))


def _placed(
    tries: list[Observation], suspect: Suspect, experiment: Experiment, result: Result
) -> list[Observation]:
    """A worker knows only the company within an experiment; the original one is what counts."""
    if not experiment.selected:
        return tries
    if _reach(suspect.lineup, experiment.selected, result.unasked) >= suspect.position:
        return tries
    return [replace(seen, alone=True) for seen in tries]


@lru_cache(maxsize=64)
def _reach(lineup: Lineup, selected: frozenset[str], unasked: frozenset[str]) -> int:
    """How many tests from the lineup's start all ran."""
    ran = selected | unasked
    gaps = (place for place, test in enumerate(lineup.tests) if test not in ran)
    return next(gaps, len(lineup.tests))


def experiments(needs: Iterable[tuple[Suspect, Need]]) -> list[Experiment]:
    """One experiment for each need, and for each attempt where its company matters."""
    groups: dict[tuple[Need, Hardware, int | None], list[Suspect]] = {}
    for suspect, need in needs:
        attempt = suspect.attempt if need.purpose in _WITH_COMPANY else None
        groups.setdefault((need, suspect.hardware, attempt), []).append(suspect)
    return [_experiment(need, suspects) for (need, _, _), suspects in groups.items()]


def _experiment(need: Need, suspects: Sequence[Suspect]) -> Experiment:
    if need.purpose is Question.BASE_WHOLE:
        return Experiment(purpose=need.purpose)
    tests = {suspect.case.id for suspect in suspects}
    if need.purpose in _WITH_COMPANY:
        last = {s.lineup: s.position for s in sorted(suspects, key=lambda s: s.position)}
        for lineup, position in last.items():
            tests.update(lineup.tests[:position])
    return Experiment(
        purpose=need.purpose,
        selection=Selection(tests=tuple(sorted(tests)), repeat=need.repeat, retries=need.retries),
        on=need.on,
        avoid=need.avoid,
        subjects=frozenset(suspect.key for suspect in suspects),
    )


def away_from(tries: Iterable[Observation], facts: Facts) -> tuple[str, ...]:
    """The devices on which these tries failed, as far as that leaves another to run on."""
    avoid: list[str] = []
    for device in dict.fromkeys(seen.device for seen in tries if seen.failed):
        if device is not None and facts.peers(device) - set(avoid):
            avoid.append(device)
    return tuple(sorted(avoid))


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
