"""Everything that triage may know about one job, and what a rule may answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from rigci.flows.wire.cases import Case, CaseStatus
from rigci.flows.wire.outcome import ErrorLine, Reach
from rigci.flows.wire.spec import MetricRule
from rigci.flows.wire.status import Reason, Status, Verdict
from rigci.orchestrator.model.triage import (
    Allowance,
    Experiment,
    Gauge,
    Hardware,
    History,
    Noise,
    Unavailable,
)


@dataclass(frozen=True, kw_only=True, slots=True)
class Observation:
    """One try of one test."""

    step: str
    status: CaseStatus
    message: str = ""
    clean: bool = True
    """No earlier try of the test can have left anything behind in its workspace."""
    alone: bool = False
    """Some test that ran before it when it failed did not run before it this time."""
    device: str | None = None
    hardware: Hardware = Hardware()  # noqa: RUF009 - a tuple

    @property
    def failed(self) -> bool:
        return self.status is CaseStatus.FAILED

    @property
    def passed(self) -> bool:
        return self.status is CaseStatus.PASSED

    @property
    def faithful(self) -> bool:
        """It was made as the job itself makes a first try."""
        return self.clean and not self.alone


@dataclass(frozen=True, kw_only=True)
class Step:
    """How one step of one attempt ended."""

    name: str
    """Unique within its job."""
    status: Status
    reason: Reason | None = None
    message: str = ""
    exit_code: int | None = None
    errors: tuple[ErrorLine, ...] = ()
    own: bool = True
    """False for one that the worker adds, such as the checkout."""
    checks: bool = True
    """False for a step that only moves files or sets a variable."""
    repeatable: bool = True
    """False for the keeping of artifacts, which no experiment does."""
    reach: Reach | None = None
    unreached: str = ""
    exhaustive: bool = False
    output: str | None = None
    """All that it printed, if it failed, is exhaustive, and printed no more than can be read."""
    measured: bool = False
    executed: int = 0
    unnamed_skipped: int = 0
    seconds: float = 0
    attempt: int | None = None
    device: str | None = None
    log_offset: int | None = None
    took_down: tuple[str, ...] = ()
    """The device of each attempt, if every one was lost in this step."""
    running: str = ""
    """The test that was running each time."""

    @property
    def ran(self) -> bool:
        return self.status in (Status.PASSED, Status.FAILED)

    @property
    def broke(self) -> bool:
        """It failed, and its failed tests are not the whole reason."""
        return self.status is Status.FAILED and self.reason is not Reason.TESTS_FAILED

    @property
    def causes(self) -> str:
        """The lines of its output that say why it failed."""
        return "\n".join(line.text for line in self.errors if line.specific)

    @property
    def may_be_cut(self) -> bool:
        """A failed test may have kept the rest of the step from running."""
        if self.exhaustive and self.reach is not Reach.STOPPED:
            return False
        return self.reach is not Reach.END if self.reach else self.reason is Reason.TESTS_FAILED


@dataclass(frozen=True, kw_only=True)
class Result:
    """What one run of the job showed, over all its shards."""

    commit: str = ""
    steps: tuple[Step, ...] = ()
    tests: Mapping[str, tuple[Observation, ...]] = field(default_factory=dict)
    """At least every test under suspicion that it ran."""
    metrics: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    devices: frozenset[str] = frozenset()
    lost_a_device: bool = False
    """In an attempt that was then redone."""
    unasked: frozenset[str] = frozenset()
    """The tests that it ran although others were selected, as a `test` step may."""
    missed: tuple[str, ...] = ()
    """Its tests that the change did not execute, without those that the diff accounts for.

    Of the change's own second run, those that passed only then.
    """
    hidden: tuple[str, ...] = ()
    """Its tests that a failure may have kept from running, since the diff does not remove them."""
    missed_unnamed: int = 0
    """The same as a count, where a runner does not name the tests that pass."""

    @cached_property
    def step_names(self) -> frozenset[str]:
        """Of the job's own steps."""
        return frozenset(step.name for step in self.steps if step.own)

    @property
    def complete(self) -> bool:
        """Every step ran, and nothing but tests failed."""
        return bool(self.steps) and not any(
            step.broke or (step.checks and not step.ran) for step in self.steps
        )

    @property
    def whole(self) -> bool:
        """A test that was asked for and is not here does not exist."""
        return self.complete and not any(step.may_be_cut for step in self.steps)

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)


Answer = Result | Unavailable


@dataclass(frozen=True, eq=False)
class Lineup:
    """The tests of one process, in the order of their first tries."""

    tests: tuple[str, ...]
    partial: bool = False
    """Its runner only counted those that passed, so only a whole run has all the company."""


@dataclass(frozen=True, kw_only=True)
class Suspect:
    """A test that failed at least once in one step of one of the job's own attempts."""

    case: Case
    """Its first failure."""
    attempt: int
    tries: tuple[Observation, ...]
    lineup: Lineup
    position: int
    """The tests before this place in the lineup are its company."""
    log_offset: int | None = None
    after_crash: bool = False
    """It first ran in a process that was resumed after another test had crashed."""
    suite: tuple[str, ...] = ()
    """The tests of its suite, class or file, if rigci gave some of them to another shard."""

    @property
    def step(self) -> str:
        return self.tries[0].step

    @property
    def device(self) -> str | None:
        return self.tries[0].device

    @property
    def hardware(self) -> Hardware:
        return self.tries[0].hardware

    @property
    def key(self) -> tuple[int, str, str]:
        return (self.attempt, self.step, self.case.id)


@dataclass(frozen=True, kw_only=True)
class Yardstick:
    """What a metric is held to."""

    level: str | None = None
    """On the default branch, the accepted commit. A change is held to its base."""
    gauge: Gauge | None = None
    noise: Noise = Noise()  # noqa: RUF009 - a tuple
    lost: bool = False
    """An earlier run has confirmed a loss, and none has shown a recovery."""
    waived: tuple[Allowance, ...] = ()
    same_files: bool = False
    """The level's commit has the files that were tested."""


@dataclass(frozen=True, kw_only=True)
class Facts:
    head: Result
    suspects: tuple[Suspect, ...] = ()
    chosen: bool = False
    """The run asked for some tests only."""
    base: str | None = None
    """The merge base."""
    no_base: str = "there is no base to compare with"
    base_steps: frozenset[str] | None = None
    """The names of the job's steps there; None if it cannot be planned there."""
    base_has_tests: bool = False
    stored: tuple[Result, ...] = ()
    """Earlier results of the whole job on the base."""
    last_whole: Result | None = None
    """The newest stored result, on the base or before it, in which every step ran to its end."""
    answers: Mapping[Experiment, Answer] = field(default_factory=dict)
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The base's name for each variable that the change renames."""
    history: Mapping[str, History] = field(default_factory=dict)
    devices: Mapping[str, Hardware] = field(default_factory=dict)
    """The devices that the job ran on, and those that it could run on now."""
    muted: Mapping[str, str] = field(default_factory=dict)
    """The words of each mute, by test id."""
    waived_by: str | None = None
    """The maintainer who accepts what this commit leaves untested."""
    withheld: tuple[str, ...] = ()
    """The secrets that the job asks for, and gets neither here nor on the base."""
    tried: bool = False
    """It is a try. Its experiments have a try's sandbox too, but `stored` results need not."""
    unstable: bool = False
    """As the target branch has it."""
    flaky_blocks: bool = False
    metrics: Mapping[str, MetricRule] = field(default_factory=dict)
    yardsticks: Mapping[str, Yardstick] = field(default_factory=dict)

    @property
    def base_name(self) -> str:
        return (self.base or "")[:7]

    @property
    def handicap(self) -> str:
        """Why a job that fails on the base for this run may pass on the branch itself."""
        return f"; both ran without the secret {', '.join(self.withheld)}" if self.withheld else ""

    def peers(self, device: str | None) -> set[str]:
        own = self.devices.get(device or "")
        return {serial for serial, kind in self.devices.items() if kind == own} - {device or ""}


@dataclass(frozen=True)
class Ruling:
    """While it wants experiments, its verdict is only the likely one."""

    verdict: Verdict
    evidence: str
    wanted: tuple[Experiment, ...] = ()


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def headline(message: str, limit: int = 120) -> str:
    text = " ".join(message.split())
    return text if len(text) <= limit else text[: limit - 1] + "…"
