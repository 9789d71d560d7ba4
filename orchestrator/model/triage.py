"""What triage stores: experiments, a test's history, a bisection's marks and metrics' levels."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from rigci.flows.wire.spec import Selection

ANY_AGE = 10**9
RECENT_RUNS = 50
"""A flake stays on the branch's record for this many runs of its test."""


class Hardware(NamedTuple):
    """A class of devices. A result on one class says nothing about another."""

    soc: str = ""
    virtual: bool = False


class Side(StrEnum):
    HEAD = "head"
    BASE = "base"


class Question(StrEnum):
    """Each is asked a bounded number of times for a test, step or metric, so triage ends."""

    ALONE = "alone"
    """How do the failed tests end by themselves?"""
    COMPANY = "company"
    """How do they end after the tests that ran before them?"""
    NOISE = "noise"
    """Which parts of their messages vary?"""
    RATE = "rate"
    RATE_IN_COMPANY = "rate-in-company"
    WHOLE = "whole"
    """How do the steps end with no test chosen?"""
    EARLIER = "earlier"
    """Which tests ran before the branch broke?"""
    LIST = "list"
    """Which tests does the base have?"""
    LOST = "lost"
    """Do the tests that the change no longer runs execute on the base?"""
    HERE = "here"
    PEER = "peer"
    """With `HERE`: is it the device?"""
    METRICS = "metrics"
    SUITE = "suite"
    """The test with its whole suite, which the job's shards split."""
    BISECTION = "bisection"


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """A job once more, from a clean start, on the change or on its base."""

    question: Question
    side: Side = Side.HEAD
    turn: int = 1
    """Tells apart the repetitions of one question."""
    selection: Selection = Selection()
    steps: frozenset[str] = frozenset()
    """The steps that give the evidence; none means every test step. Later ones do not run."""
    on: str | None = None
    avoid: tuple[str, ...] = ()
    back: int = 0
    """Run it this many commits before the base."""
    commit: str | None = None
    """Run it on this earlier commit of the run's own branch, in place of the base."""
    age: float = 0
    """A run that someone else asked for serves, if it began at most so many seconds earlier."""
    subjects: frozenset[tuple[int, str, str]] = frozenset()
    """The keys of the suspects that it is run for."""

    @cached_property
    def selected(self) -> frozenset[str]:
        return frozenset(self.selection.tests)


@dataclass(frozen=True)
class Unavailable:
    """An experiment that could not be run."""

    why: str
    absent: bool = False
    """The commit has no such flow or job."""
    broken: bool = False
    """The commit's own flow or build is at fault, and not the lab."""


@dataclass(frozen=True, kw_only=True)
class History:
    """What the repository's own branches have seen of a test."""

    runs: int = 0
    flakes: int = 0
    symptoms: frozenset[str] = frozenset()
    """The `causes.symptom` of its recent flakes."""
    fixed_in: str | None = None
    """A commit after the base on which it passes."""


class Mark(StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIP = "skip"
    """It does not build, or could not be run."""


class Measurement(NamedTuple):
    """One run of a bisection by a metric."""

    device: str | None
    figure: float | None
    complete: bool


class Noise(NamedTuple):
    """How much two runs of a metric differ by chance, as a fraction of its figure."""

    variance: float = 0
    rounds: int = 0
    """The degrees of freedom behind it."""


class Gauge(NamedTuple):
    """A metric's figures on one device."""

    level: float
    """Of the level's commit, when it was last measured."""
    usual: float
    """An average of the latest runs that passed."""
    first: float
    """Of the level's commit, before the device last changed its speed."""
    runs: int = 0
    """Since the last round."""


class Cause(StrEnum):
    """Why a commit became a metric's level."""

    FIRST = "first"
    GAIN = "gain"
    ACCEPTED = "accepted"
    WAIVED = "waived"


@dataclass(frozen=True, kw_only=True)
class Loss:
    """The default branch fell short of a level."""

    commit: str
    run_id: int
    """The run that first confirmed it."""
    job_id: int
    """The job that last did."""
    until: str | None = None
    """The commit on which it had recovered."""


@dataclass(frozen=True, kw_only=True)
class Allowance:
    """A loss that a maintainer has waived on a pull request."""

    metric: str
    pull: int
    actor: str
    value: float
    base: float
