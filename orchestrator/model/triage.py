"""What triage stores: experiments, a test's history and a bisection's marks."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Literal, NamedTuple

from rigci.flows.wire.spec import Selection

RECENT_RUNS = 50
"""A flake is recent, and may vouch for a pass alone, for this many runs of its test."""


class Hardware(NamedTuple):
    """A class of devices. A result on one class says nothing about another."""

    soc: str = ""
    virtual: bool = False


@dataclass(frozen=True)
class Unavailable:
    """An experiment that could not be run."""

    why: str
    absent: bool = False
    """The commit has no such flow or job."""


class Question(StrEnum):
    """Each is asked at most once for a test, step or metric, which is why triage ends."""

    PEER = "peer"
    CONTROL_HERE = "control-here"
    CONTROL_PEER = "control-peer"
    MORE_TRIES = "more-tries"
    COMPANY = "company"
    COMPANY_AGAIN = "company-again"
    BASE = "base"
    BASE_COMPANY = "base-company"
    BASE_AGAIN = "base-again"
    BASE_WHOLE = "base-whole"
    STEP_PEER = "step-peer"
    STEP_HERE = "step-here"
    BASE_METRICS = "base-metrics"
    METRICS_AGAIN = "metrics-again"
    BASE_METRICS_AGAIN = "base-metrics-again"

    @property
    def side(self) -> Literal["head", "base"]:
        return "base" if self.startswith("base") else "head"

    @property
    def needs_peer(self) -> bool:
        return self.endswith("peer")


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """This job once more, on the head or the base."""

    purpose: Question
    selection: Selection = Selection()
    on: str | None = None
    avoid: tuple[str, ...] = ()
    subjects: frozenset[tuple[int, str, str]] = frozenset()
    """The keys of the suspects that it is run for."""
    turn: int = 1
    """Tells apart repetitions of an experiment on a whole job."""

    @cached_property
    def selected(self) -> frozenset[str]:
        return frozenset(self.selection.tests)


@dataclass(frozen=True, kw_only=True)
class History:
    """What the repository's own branches have seen of a test."""

    runs: int = 0
    flakes: int = 0
    symptoms: frozenset[str] = frozenset()
    """The `messages.symptom` of its recent flakes."""
    fixed_in: str | None = None
    """A commit after the base on which it passes."""


class Mark(StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIP = "skip"
    """It does not build, or could not be run."""
