"""A search for the commit that brought a breakage, as it is stored between its runs."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from rigci.orchestrator.model.triage import Mark, Measurement


class Batch(NamedTuple):
    """One run that repeats a test on a commit. It has no tries if the test did not run."""

    commit: str
    tries: int = 0
    failures: int = 0
    seconds: float = 0
    symptoms: frozenset[str] = frozenset()
    broken: bool = False
    """Every try failed. They count as one, since the first may have spoiled the rest."""
    device: str | None = None
    in_company: bool = False
    trial: str | None = None
    """The commit that it was run to convict."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Bisection:
    run_id: int
    number: int = 0
    """0 for the run's newest breakage, and more for each test or metric that was named."""
    scope: str
    job_id: int
    tests: tuple[str, ...]
    unasked: bool = False
    flaky: bool = False
    """Its one test fails only now and then, so commits are judged by `batches`."""
    in_company: bool = False
    """The tests fail only after those that ran before them, so those run too."""
    marks: dict[str, Mark]
    probe: int | None = None
    """The hidden run that it waits for."""
    deadline: datetime | None = None
    finished: bool = False
    candidates: tuple[str, ...] = ()
    title: str = ""
    message: str = ""
    metric: str | None = None
    samples: tuple[Measurement, ...] = ()
    """The runs so far for the commit that is being marked."""
    batches: tuple[Batch, ...] = ()
    awaited: Batch | None = None
    """What the probe was asked."""
    before: float | None = None
    after: float | None = None
    """The figures, or the rates of failure, of the culprit's parent and of the culprit."""
    evidence: str = ""
    pull: int | None = None
    """The pull request that brought the culprit, or 0. None until the forge has been asked."""

    @property
    def culprit(self) -> str | None:
        return self.candidates[0] if len(self.candidates) == 1 else None
