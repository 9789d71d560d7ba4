"""Failures as a page sets them out: one card for the same failure in several jobs."""

from collections.abc import Sequence
from dataclasses import dataclass

from flows.wire.report import Failure, JobReport, RunReport
from orchestrator.reports import digest


@dataclass(frozen=True)
class Card:
    run: RunReport
    places: Sequence[tuple[JobReport, Failure]]
    echo: str
    """Names the card above that shows the same cause."""

    @property
    def failure(self) -> Failure:
        return self.places[0][1]


@dataclass(frozen=True)
class Cards:
    """One page of cards, those that block first."""

    shown: Sequence[Card]
    blocking: int
    excused: int
    """These two count failures, on every page together."""
    later: int
    """Failures on later pages."""


def cards(runs: Sequence[RunReport], limit: int, skip: int = 0) -> Cards:
    found = digest.failures(runs)
    alike: dict[tuple[object, ...], list[digest.Found]] = {}
    for item in found:
        run, _, failure = item
        key = (run.id, digest.subject(failure), failure.verdict, failure.blocking, failure.message)
        alike.setdefault((*key, *(error.text for error in failure.errors)), []).append(item)
    groups = list(alike.values())
    page = groups[skip : skip + limit]
    blocking = sum(failure.blocking for _, _, failure in found)
    return Cards(
        shown=[
            Card(group[0][0], [(job, failure) for _, job, failure in group], echo)
            for group, echo in zip(page, digest.echoes(group[0] for group in page), strict=True)
        ],
        blocking=blocking,
        excused=len(found) - blocking,
        later=sum(map(len, groups[skip + limit :])),
    )
