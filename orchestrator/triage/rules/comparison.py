"""Whether two commits differ in a metric: the same, different, or another round.

A round is one run of each commit, in turn on one device. Only the difference within a round
counts, so the device may drift. A run counts once however many values it wrote, since they share
its luck.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from math import expm1, fsum, inf, isclose, sqrt
from statistics import NormalDist, mean
from sys import float_info

from rigci.flows.wire.spec import MetricRule
from rigci.orchestrator.model.triage import Allowance, Noise, Side

MOST_ROUNDS = 20
_FEWEST_TO_DIFFER = 3
_REMEMBERED_ROUNDS = 30
_LARGEST_LOSS = 1e12

# How often chance alone may lead to each conclusion, in one round.
_DIFFERS, _WITHIN, _BEYOND = 0.001, 0.01, 0.05


class Standing(StrEnum):
    SAME = "same"
    WORSE = "worse"
    BETTER = "better"


def order(turn: int) -> tuple[Side, Side]:
    """The commits take turns to go first, so that neither always gets the warmer device."""
    return (Side.BASE, Side.HEAD) if turn % 2 else (Side.HEAD, Side.BASE)


def beyond(amount: float, bound: float) -> bool:
    return amount > bound and not isclose(amount, bound)


def margin(noise: Noise, rounds: int, doubt: float) -> float:
    """Chance moves the mean of so many rounds further than this with the probability `doubt`."""
    if not (free := noise.rounds):
        return inf
    # Student's t from the normal quantile, after Peizer and Pratt. It errs on the wide side.
    z = NormalDist().inv_cdf(1 - doubt)
    t = sqrt(free * expm1(z**2 * (free - 5 / 6) / (free - 2 / 3) ** 2))
    return t * sqrt(noise.variance / rounds)


def typical(values: Sequence[float]) -> float:
    """The mean without the outermost values, so that one disturbed run decides nothing."""
    kept = _inner(values)
    return mean(kept)


def _inner(values: Sequence[float]) -> list[float]:
    cut = max(0, (len(values) - 3) // 4)
    return sorted(values)[cut : len(values) - cut]


@dataclass(frozen=True)
class Scale:
    """Losses as fractions of a figure, so that slow and fast devices have the same noise."""

    rule: MetricRule
    figure: float
    waived: Sequence[Allowance] = ()

    @property
    def unit(self) -> float:
        return abs(self.figure) or 1

    @property
    def tolerance(self) -> float:
        if self.rule.relative:
            return self.rule.tolerance if self.figure else 0
        return self.rule.tolerance / self.unit

    def loss(self, value: float, base: float) -> float:
        """Below zero for a gain. What was waived is no loss."""
        for one in self.waived:
            in_proportion = self.rule.relative and one.base
            base += (one.value - one.base) * (abs(base / one.base) if in_proportion else 1)
        loss = (value - base if self.rule.better == "lower" else base - value) / self.unit
        return max(-_LARGEST_LOSS, min(_LARGEST_LOSS, loss))


@dataclass(frozen=True, kw_only=True)
class Comparison:
    rule: MetricRule
    rounds: Sequence[tuple[float, float]]
    """In each, the commit's figure and that of the commit that it is compared with."""
    known: Noise = Noise()  # noqa: RUF009 - a tuple
    """From earlier comparisons."""
    waived: Sequence[Allowance] = ()

    @cached_property
    def base(self) -> float:
        return _tidy(typical([base for _, base in self.rounds]))

    @property
    def value(self) -> float:
        """As far from `base` as the rounds say, which the runs' own mean need not be."""
        halves = typical([value / 2 - base / 2 for value, base in self.rounds])
        return _tidy(self.base + halves + halves)

    @cached_property
    def scale(self) -> Scale:
        return Scale(self.rule, self.base, self.waived)

    @cached_property
    def loss(self) -> float:
        return typical(self._losses)

    @cached_property
    def noise(self) -> Noise:
        """Of these rounds and the earlier ones together."""
        own, known = self._own_noise, self.known
        rounds = own.rounds + known.rounds
        total = own.variance * own.rounds + known.variance * known.rounds
        return Noise(total / max(rounds, 1), min(rounds, _REMEMBERED_ROUNDS))

    @property
    def is_last(self) -> bool:
        return len(self.rounds) >= MOST_ROUNDS

    def margin(self, doubt: float = _WITHIN) -> float:
        return margin(self.noise, len(self.rounds), doubt)

    def standing(self, *, gains: bool, lost: bool) -> Standing | None:
        """None calls for another round. After a confirmed loss, recovery is what needs proof."""
        tolerance, loss = self.scale.tolerance, self.loss
        size = abs(loss) if gains else loss
        if beyond(size, tolerance):
            if lost and loss > self.margin(_DIFFERS):
                return Standing.WORSE
            if self._differs() and (self.is_last or size - self.margin(_BEYOND) > tolerance):
                return Standing.WORSE if loss > 0 else Standing.BETTER
        # No number of rounds can show that a noisy metric is within a tolerance of nothing.
        deviation = sqrt(self.noise.variance)
        sought = (tolerance if lost else 2 * tolerance) or deviation
        small = not beyond(size, max(tolerance, deviation / sqrt(len(self.rounds))))
        ruled_out = small and not beyond(loss + self.margin(), sought)
        return Standing.SAME if ruled_out or self.is_last else None

    def exceeds(self, bound: float) -> bool | None:
        """On which side of the bound the loss lies. None calls for another round."""
        clear = self.is_last or abs(self.loss - bound) >= self.margin()
        return beyond(self.loss, bound) if clear else None

    def _differs(self) -> bool:
        """Earlier rounds do not vouch for these, since a commit may have added noise."""
        count, own = len(self.rounds), self._own_noise
        noise = Noise(max(own.variance, self.known.variance), own.rounds)
        return count >= _FEWEST_TO_DIFFER and abs(self.loss) > margin(noise, count, _DIFFERS)

    @cached_property
    def _losses(self) -> list[float]:
        return [self.scale.loss(value, base) for value, base in self.rounds]

    @cached_property
    def _own_noise(self) -> Noise:
        """The Winsorised variance, which is the one that belongs to a trimmed mean."""
        count, kept = len(self.rounds), _inner(self._losses)
        if kept[0] == kept[-1]:
            return Noise(0, len(kept) - 1)
        pulled_in = [max(kept[0], min(kept[-1], loss)) for loss in self._losses]
        middle = fsum(pulled_in) / count
        squares = fsum((loss - middle) ** 2 for loss in pulled_in)
        return Noise(squares * count / (len(kept) * (len(kept) - 1)), len(kept) - 1)


def _tidy(figure: float) -> float:
    """Without the last digits, which are only the rounding of the sums."""
    return max(-float_info.max, min(float_info.max, float(f"{figure:.14g}")))


def went(name: str, base: float, value: float) -> str:
    """Such as `latency_ms went from 10 to 12 (+20.0%)`."""
    least = min(max(4, len(f"{abs(base):.0f}")), 14)
    digits = next((n for n in range(least, 15) if f"{base:.{n}g}" != f"{value:.{n}g}"), least)
    before, after = (f"{figure:.{digits}g}" for figure in (base, value))
    share = (value - base) / abs(base) if base else 0
    return f"{name} went from {before} to {after}" + f" ({share:+.1%})" * (abs(share) >= 0.0005)
