"""Where a flake began: a search in which a failure is strong evidence, and a pass is weak.

Commits are numbered back from the failing one. Each is the guess "it began here", and the last is
the guess "it began no later than this". Bayes' rule weighs the guesses, and a favourite is named
only after a trial against its parent, which uses none of the tries that made it the favourite.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from math import ceil, comb, exp, log, log1p

from rigci.orchestrator.model.bisection import Batch
from rigci.orchestrator.model.triage import Mark
from rigci.orchestrator.triage.rules.evidence import STUCK
from rigci.orchestrator.triage.rules.facts import Observation

RUNS, HOURS, UNTESTABLE = 100, 4, 20
"""The budget: runs, hours of their steps, and runs that do not get as far as the test."""
SHOWN = 3
"""So many failures show that a commit has the flake."""
_FAVOURITE, _RANGE, _CHANCE = 0.9, 0.99, 0.0003
"""The odds that earn a trial, the odds that a range holds, and how rarely chance may convict."""
_RATES = (0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.45, 0.6, 0.8, 0.95)
_EARLIER = {1e-6: 0.85, 0.05: 0.07, 0.15: 0.05, 0.35: 0.03}
"""The share of its rate that a test may have had all along, and how likely each is."""
_FREAK = 0.03
"""The share of runs that something else decides, such as a busy host."""


def counted(batch: Batch, observed: Iterable[Observation]) -> Batch:
    """Failures to the very end come from what one try left behind, so they count once at most."""
    failed = [seen.failed for seen in observed if seen.failed or seen.passed]
    start = max((place + 1 for place, one in enumerate(failed) if not one), default=0)
    if stuck := len(failed) - start >= STUCK:
        failed = failed[: start + (start != 1)]
    return batch._replace(tries=len(failed), failures=sum(failed), broken=stuck and not start)


def tally(batches: Collection[Batch]) -> tuple[int, int]:
    return sum(one.failures for one in batches), sum(one.tries for one in batches)


def is_spent(batches: Collection[Batch]) -> bool:
    return (
        len(batches) >= RUNS
        or sum(one.seconds for one in batches) >= HOURS * 3600
        or sum(not one.tries for one in batches) >= UNTESTABLE
    )


def _stands_out(here: Sequence[Batch], there: Sequence[Batch]) -> bool:
    """A permutation test of whole runs, as a busy minute can fail many tries of any one run."""
    (failures, tries), (old_failures, old_tries) = tally(here), tally(there)
    if failures * old_tries <= 2 * old_failures * tries:
        return False
    ours, theirs = ([50 * b.failures // b.tries for b in side if b.tries] for side in (here, there))
    ways = Counter({(0, 0): 1})
    for score in ours + theirs:
        ways += {(n + 1, total + score): w for (n, total), w in ways.items() if n < len(ours)}
    lopsided = sum(w for (n, total), w in ways.items() if n == len(ours) and total >= sum(ours))
    return lopsided <= _CHANCE * comb(len(ours) + len(theirs), len(ours))


@dataclass(frozen=True)
class Wanted:
    commit: str
    repeat: int
    trial: str | None = None


@dataclass(frozen=True, kw_only=True)
class Onset:
    candidates: tuple[str, ...]
    """Newest first."""
    parent: str | None
    """The commit before them. None if the flake may be older than every commit that was tried."""
    here: Sequence[Batch]
    there: Sequence[Batch]
    """The tries after it began and before, from the newest commit to the oldest."""
    settled: bool
    """Otherwise the budget ran out."""


class Search:
    """`batches` were all run alike, and show the flake on the first commit.

    `marks` has the commits that lack the test as good, and those that cannot be planned.
    """

    def __init__(
        self,
        commits: Sequence[str],
        batches: Iterable[Batch],
        marks: Mapping[str, Mark],
        symptoms: Collection[str],
    ) -> None:
        self._commits = commits
        places = {commit: place for place, commit in enumerate(commits)}
        self._tried: dict[int, list[Batch]] = {}
        for batch in (one for one in batches if one.commit in places):
            self._tried.setdefault(places[batch.commit], []).append(batch)
        marked = {places[commit]: mark for commit, mark in marks.items() if commit in places}
        absent = [place for place, mark in marked.items() if mark is Mark.GOOD]
        self._end = min(absent, default=len(commits))
        self._skipped = {place for place, mark in marked.items() if mark is Mark.SKIP}
        self._skipped |= {at for at in self._tried if at and self._is_unlike(at, symptoms)}
        self._testable = [place for place in range(self._end) if place not in self._skipped]
        self._tried = {at: self._tried[at] for at in self._testable if at in self._tried}
        self._odds = self._weigh()
        self._has_it = [*accumulate(reversed(self._odds))][::-1]

    def _is_unlike(self, place: int, symptoms: Collection[str]) -> bool:
        """It does not build, or is broken in a way that would hide the flake or pass for it."""
        own, top = self._tried[place], self._tried[0]
        failures, tries = tally(own)
        ours = {*symptoms}.union(*(one.symptoms for one in top))
        otherwise = failures >= SHOWN and all(ours.isdisjoint(one.symptoms) for one in own)
        rate = (tally(top)[0] + 1) / (tally(top)[1] + 2)
        no_luck = rate ** (STUCK * len(own)) < 1e-4 and not any(one.broken for one in top)
        return not tries or otherwise or (no_luck and all(one.broken for one in own))

    def _weigh(self) -> list[float]:
        worlds = [(rate, rate * share) for rate in _RATES for share in _EARLIER]
        fits = [log(prior) for _ in _RATES for prior in _EARLIER.values()]
        for batch in (batch for own in self._tried.values() for batch in own):
            fits = [fit + _fit(batch, old) for fit, (_, old) in zip(fits, worlds, strict=True)]
        logs, overall = [], 0.0
        for place in range(self._end):
            for batch in self._tried.get(place, ()):
                gains = (_fit(batch, new) - _fit(batch, old) for new, old in worlds)
                fits = [fit + gain for fit, gain in zip(fits, gains, strict=True)]
                most = max(fits)
                overall = most + log(sum(exp(fit - most) for fit in fits))
            # A flake shows within a few runs, so recent commits are the likelier.
            logs.append(overall - log(place + 5))
        if self._end == len(self._commits):
            logs[-1] = overall + log(log1p(self._end / 5) / 3)
        most = max(logs)
        weights = [exp(one - most) for one in logs]
        total = sum(weights)
        return [weight / total for weight in weights]

    def next_step(self, *, spent: bool) -> Wanted | Onset:
        spans = pairwise([*self._testable, self._end])
        first, parent = max(spans, key=lambda span: sum(self._odds[span[0] : span[1]]))
        if sum(self._odds[first:parent]) < _FAVOURITE:
            return self._range() if spent else self._wanted(self._most_telling())
        if parent == self._end:
            reached = first in self._tried
            return (
                self._onset(first, parent, settled=reached)
                if reached or spent
                else self._wanted(first)
            )
        culprit = self._commits[first]
        here, there = (
            [one for one in self._tried.get(place, ()) if one.trial == culprit]
            for place in (first, parent)
        )
        if _stands_out(here, there):
            return self._onset(first, parent, settled=True, trial=(here, there))
        if spent:
            return self._range()
        # In the order A B B A, so that a world that drifts treats both alike.
        turn = len(here) + len(there)
        return self._wanted(first if turn % 4 in (0, 3) else parent, culprit)

    def _most_telling(self) -> int:
        # Only the failing commit tells how often a commit that has the flake fails.
        if 6 * len(self._tried[0]) < sum(map(len, self._tried.values())):
            return 0
        builds = dict.fromkeys(self._tried, 1.0) | dict.fromkeys(self._skipped, 0.1)
        builds.setdefault(self._end, builds[max(builds)])
        for left, right in pairwise(sorted(builds)):
            slope = (builds[right] - builds[left]) / (right - left)
            builds |= {at: builds[left] + slope * (at - left) for at in range(left + 1, right)}

        def worth(place: int) -> float:
            doubt = self._has_it[place] * (1 - self._has_it[place])
            return doubt * builds[place] * (1.1 if place in self._tried else 1)

        return max(self._testable, key=worth)

    def _wanted(self, place: int, trial: str | None = None) -> Wanted:
        """So many tries that a commit with the flake fails one in nine runs of ten."""
        flaky = [b for at, own in self._tried.items() if self._has_it[at] > 0.5 for b in own]
        failures, tries = tally(flaky)
        repeat = ceil(2.5 * (tries + 2) / (failures + 1))
        return Wanted(self._commits[place], min(max(repeat, 6), 50), trial)

    def _range(self) -> Onset:
        tail = (1 - _RANGE) / 2
        first = max(at for at, odds in enumerate(self._has_it) if odds >= 1 - tail)
        parent = 1 + max(at for at, odds in enumerate(self._has_it) if odds >= tail)
        if parent == first + 1 < self._end:  # Without a trial no commit is named alone.
            older = parent + 1 < self._end or not first
            first, parent = (first, parent + 1) if older else (first - 1, parent)
        return self._onset(first, parent, settled=False)

    def _onset(
        self,
        first: int,
        parent: int,
        *,
        settled: bool,
        trial: tuple[list[Batch], list[Batch]] | None = None,
    ) -> Onset:
        here, there = trial or (
            [batch for at, own in self._tried.items() if at <= first for batch in own],
            [batch for at, own in self._tried.items() if at >= parent for batch in own],
        )
        return Onset(
            candidates=tuple(self._commits[first:parent]),
            parent=self._commits[parent] if parent < self._end else None,
            here=here,
            there=there,
            settled=settled,
        )


def _fit(batch: Batch, rate: float) -> float:
    return _log_likelihood(batch.failures, batch.tries, rate)


@lru_cache(maxsize=20_000)
def _log_likelihood(failures: int, tries: int, rate: float) -> float:
    usual = log(comb(tries, failures)) + failures * log(rate) + (tries - failures) * log1p(-rate)
    return log((1 - _FREAK) * exp(usual) + _FREAK / (tries + 1))
