"""Failures as cards: one for each cause, with what its failures have in common."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from rigci.flows.wire.report import Failure, JobReport, RunReport
from rigci.orchestrator.reports import digest
from rigci.orchestrator.triage.rules.causes import symptom

ROWS = 25
"""The failures that a card lists."""
MOST_ROWS = 2000
"""On the page of its cause alone, and in a report."""

_SILENT = symptom("")
_MOST_SYMPTOMS = 50_000
_symptoms: dict[bytes, str] = {}


@dataclass(frozen=True)
class Card:
    cause: str
    """Names it in an address."""
    run: RunReport
    places: Sequence[tuple[JobReport, Failure]]
    echo: str
    """Names a card above that shows the same message."""

    @property
    def failure(self) -> Failure:
        return self.places[0][1]

    @cached_property
    def subjects(self) -> int:
        return len({digest.subject(failure) for _, failure in self.places})

    @cached_property
    def jobs(self) -> list[tuple[JobReport, int]]:
        """Each with how many of the failures it has."""
        counts = Counter(job.id for job, _ in self.places)
        return [(job, counts[job.id]) for job in self.run.jobs if job.id in counts]

    @cached_property
    def common(self) -> list[str]:
        """Such as `SoC SM8650`: what all its failures share, and some of the run does not."""
        if len(self.places) == 1:
            return []
        ours = {(job.id, failure.attempt): job for job, failure in self.places}
        first, *rest = (_traits(job, attempt) for (_, attempt), job in ours.items())
        everywhere = [_traits(job, one.id) for job in self.run.jobs for one in job.attempts]
        shared: dict[str, str] = {}
        for name, value in first.items():
            elsewhere = any(traits.get(name, value) != value for traits in everywhere)
            if elsewhere and all(traits.get(name) == value for traits in rest):
                shared.setdefault(value, f"{name} {value}")
        return list(shared.values())

    def difference(self, failure: Failure) -> str:
        """A line of another failure's message that the card's own lacks."""
        shown = _without_name(self.failure, digest.explanation(self.failure))
        lines = digest.excerpt(failure, 3) if failure.message != self.failure.message else ()
        own = (line for line in lines if _without_name(failure, line) not in shown)
        return next((line for line in own if not line.startswith("…")), "")


def _traits(job: JobReport, attempt: int | None) -> Mapping[str, str]:
    traits = {"SoC": job.soc, **{f"{key} =": value for key, value in job.matrix.items()}}
    for one in job.attempts:
        if one.id == attempt:
            traits |= {"SoC": one.soc, "device": one.device, "worker": one.worker}
    return {name: value for name, value in traits.items() if value}


@dataclass(frozen=True)
class Cards:
    """One page of cards, those that block first."""

    shown: Sequence[Card]
    rows: int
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
    rows: int = ROWS,
    job: int | None = None,
    words: str = "",
    cause: str = "",
) -> Cards:
    """Given a job, words or a cause, only the failures that have each of them."""
    alike: dict[str, list[digest.Found]] = defaultdict(list)
    for item in digest.failures(runs):
        run, of, failure = item
        if job in (None, of.id) and _holds(of, failure, words):
            text = _without_name(failure, digest.explanation(failure))
            key = _cause(run, failure, _symptom(text))
            if cause in ("", key):
                alike[key].append(item)
    groups = list(alike.items())
    page = groups[skip : skip + limit]
    echoes = digest.echoes(group[0] for _, group in page)
    return Cards(
        shown=[
            Card(key, group[0][0], [(of, failure) for _, of, failure in group], echo)
            for (key, group), echo in zip(page, echoes, strict=True)
        ],
        rows=MOST_ROWS if cause else rows,
        blocking=sum(len(group) for _, group in groups if group[0][2].blocking),
        excused=sum(len(group) for _, group in groups if not group[0][2].blocking),
        later=sum(len(group) for _, group in groups[skip + limit :]),
    )


def _holds(job: JobReport, failure: Failure, words: str) -> bool:
    if not words:
        return True
    own = (digest.subject(failure), digest.explanation(failure), failure.file or "", job.name)
    text = "\n".join([*own, failure.verdict, *_traits(job, failure.attempt).values()]).casefold()
    return all(word in text for word in words.casefold().split())


def _without_name(failure: Failure, text: str) -> str:
    """A crash's output names the test, which is no part of its cause. A short id may be chance."""
    return text.replace(failure.test, "test") if failure.test and len(failure.test) > 4 else text


def _symptom(text: str) -> str:
    """A live page asks again every second. A digest is the key, since messages are large."""
    key = hashlib.sha256(text.encode(errors="replace")).digest()
    if len(_symptoms) > _MOST_SYMPTOMS:
        _symptoms.clear()
    return _symptoms.get(key) or _symptoms.setdefault(key, symptom(text))


def _cause(run: RunReport, failure: Failure, symptom: str) -> str:
    """Only tests share one, and only if their messages say something."""
    subject = "" if failure.test and symptom != _SILENT else digest.subject(failure)
    kind = (run.id, failure.verdict, failure.blocking, failure.confirming, subject, symptom)
    return hashlib.sha256(ascii(kind).encode()).hexdigest()[:12]
