"""Failures as cards: one for each cause, searched and cut into pages."""

from collections.abc import Sequence
from dataclasses import dataclass

from rigci.flows.wire.report import Failure, JobReport, RunReport
from rigci.orchestrator.reports import digest
from rigci.orchestrator.reports.causes import Cause, by_cause, traits_of

_ROWS_OF_A_PAGE = 200
"""The failures that a live page lists. Each row needs a look at its message."""
_FEWEST_ROWS, _MOST_ROWS = 4, 25


@dataclass(frozen=True)
class Cards:
    """One page of cards, those that block first."""

    shown: Sequence[Cause]
    rows: int
    """The failures that a card lists."""
    skipped: int
    """Those that earlier pages have listed, where a cause has pages of its own."""
    blocking: int
    excused: int
    """These two count failures, on every page together."""
    later: int
    """Failures on later pages."""


def cards(
    runs: Sequence[RunReport],
    limit: int,
    skip: int = 0,
    *,
    rows: int | None = None,
    job: int | None = None,
    words: str = "",
    cause: str = "",
) -> Cards:
    """Given a job, words or a cause, only the failures that have each of them.

    `skip` counts causes, or else the failures of the given one.
    """
    found = digest.failures(runs)
    chosen = (one for one in found if job in (None, one[1].id) and _holds(*one[1:], words))
    causes = [one for one in by_cause(chosen) if cause in ("", one.key)]
    shown = causes if cause else causes[skip : skip + limit]
    share = min(max(_ROWS_OF_A_PAGE // (len(shown) or 1), _FEWEST_ROWS), _MOST_ROWS)
    return Cards(
        shown=shown,
        rows=rows or (_ROWS_OF_A_PAGE if cause else share),
        skipped=skip if cause else 0,
        blocking=sum(len(one.places) for one in causes if one.failure.blocking),
        excused=sum(len(one.places) for one in causes if not one.failure.blocking),
        later=sum(len(one.places) for one in causes[skip + limit :]),
    )


def _holds(job: JobReport, failure: Failure, words: str) -> bool:
    if not words:
        return True
    own = (digest.subject(failure), digest.explanation(failure), failure.file or "", job.name)
    text = "\n".join([*own, failure.verdict, *traits_of(job, failure.attempt).values()]).casefold()
    return all(word in text for word in words.casefold().split())
