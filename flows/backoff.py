"""Pauses that grow while something keeps failing, or keeps not being ready."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count


@dataclass(frozen=True, kw_only=True)
class Backoff:
    """In seconds. Iterating gives each pause in turn, without end."""

    first: float
    longest: float
    growth: float = 2.0

    def after(self, earlier: int) -> float:
        """The pause that follows so many earlier ones."""
        try:
            return min(self.first * self.growth**earlier, self.longest)
        except OverflowError:
            return self.longest

    def __iter__(self) -> Iterator[float]:
        return map(self.after, count())
