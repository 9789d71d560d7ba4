"""Failures by cause, as the terminal, the reports, the comment and the pages all group them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from rigci.flows.wire.report import Failure, JobReport, RunReport
from rigci.orchestrator.reports import digest
from rigci.orchestrator.triage.rules.causes import symptom, without_name

_SILENT = symptom("")
_excerpt = lru_cache(maxsize=1024)(digest.excerpt)
"""A live page asks again every second."""


@dataclass(frozen=True)
class Cause:
    key: str
    """Names it in an address."""
    run: RunReport
    places: Sequence[tuple[JobReport, Failure]]

    @property
    def failure(self) -> Failure:
        return self.places[0][1]

    @property
    def job(self) -> JobReport:
        return self.places[0][0]

    @property
    def others(self) -> Sequence[tuple[JobReport, Failure]]:
        return self.places[1:]

    @property
    def others_heading(self) -> str:
        shared = f", all with {', '.join(self.common)}" if self.common else ""
        return f"{len(self.others):,} more with this cause{shared}:"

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
        first, *rest = (traits_of(job, attempt) for (_, attempt), job in ours.items())
        everywhere = [traits_of(job, one.id) for job in self.run.jobs for one in job.attempts]
        shared: dict[str, str] = {}
        for name, value in first.items():
            elsewhere = any(traits.get(name, value) != value for traits in everywhere)
            if elsewhere and all(traits.get(name) == value for traits in rest):
                shared.setdefault(value, f"{name} {value}")
        return list(shared.values())

    def difference(self, failure: Failure) -> str:
        """A line of another failure's message that the first one's lacks."""
        shown = without_name(self.failure.test, digest.explanation(self.failure))
        lines = _excerpt(failure, 3) if failure.message != self.failure.message else ()
        own = (line for line in lines if without_name(failure.test, line) not in shown)
        return next((line for line in own if not line.startswith("…")), "")


def traits_of(job: JobReport, attempt: int | None) -> Mapping[str, str]:
    traits = {"SoC": job.soc, **{f"{key} =": value for key, value in job.matrix.items()}}
    for one in job.attempts:
        if one.id == attempt:
            traits |= {"SoC": one.soc, "device": one.device, "worker": one.worker}
    return {name: value for name, value in traits.items() if value}


def by_cause(found: Iterable[digest.Found]) -> list[Cause]:
    """In the order of their first failures."""
    alike: dict[tuple[object, ...], list[digest.Found]] = defaultdict(list)
    for item in found:
        alike[_kind(item[0], item[2])].append(item)
    return [
        Cause(_key(kind), same[0][0], [one[1:] for one in same]) for kind, same in alike.items()
    ]


def _kind(run: RunReport, failure: Failure) -> tuple[object, ...]:
    """Only tests share one, and only if their messages say something."""
    said = failure.symptom or symptom(without_name(failure.test, digest.explanation(failure)))
    subject = "" if failure.test and said != _SILENT else digest.subject(failure)
    return run.id, failure.verdict, failure.blocking, failure.confirming, subject, said


def _key(kind: tuple[object, ...]) -> str:
    return hashlib.sha256(ascii(kind).encode()).hexdigest()[:12]
