"""Failures as a page sets them out: one card for the same failure in several jobs."""

from collections.abc import Sequence
from dataclasses import dataclass

from flows.report import AttemptReport, Failure, JobReport, RunReport
from flows.status import Status, Verdict
from orchestrator.reports import digest


@dataclass(frozen=True)
class Card:
    run: RunReport
    places: Sequence[tuple[JobReport, Failure]]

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
    blocking = sum(failure.blocking for _, _, failure in found)
    return Cards(
        shown=[
            Card(group[0][0], [(job, failure) for _, job, failure in group])
            for group in groups[skip : skip + limit]
        ],
        blocking=blocking,
        excused=len(found) - blocking,
        later=sum(map(len, groups[skip + limit :])),
    )


def as_judged(job: JobReport) -> JobReport:
    """The job, with what failed only in the end marked on its attempts and steps.

    A worker calls an empty test step or a slow metric a pass, since it sees one shard and no base.
    """
    if job.status is not Status.FAILED:
        return job
    known = {s.name for one in job.attempts for s in one.steps if s.status is Status.FAILED}
    late = {f.step for f in job.failures if not (f.test or f.metric or f.verdict is Verdict.INFRA)}
    unexplained = all(one.status is not Status.FAILED for one in job.attempts)
    failed = {"status": Status.FAILED}

    def judged(attempt: AttemptReport) -> AttemptReport:
        steps = tuple(
            step.model_copy(update=failed)
            if step.status is Status.PASSED and step.name in late - known
            else step
            for step in attempt.steps
        )
        blamed = attempt.status is Status.PASSED and (unexplained or steps != attempt.steps)
        return attempt.model_copy(update={"steps": steps, **(failed if blamed else {})})

    return job.model_copy(update={"attempts": tuple(map(judged, job.attempts))})
