"""Everything that triage may know about one job."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rigci.flows.wire.cases import Case, CaseStatus
from rigci.flows.wire.outcome import ErrorLine
from rigci.flows.wire.spec import MetricRule
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator.model.triage import Experiment, Hardware, History, Unavailable


@dataclass(frozen=True, kw_only=True, slots=True)
class Observation:
    """One try of one test."""

    step: str
    status: CaseStatus
    message: str = ""
    alone: bool = False
    device: str | None = None
    hardware: Hardware = Hardware()  # noqa: RUF009 - a tuple

    @property
    def failed(self) -> bool:
        return self.status is CaseStatus.FAILED

    @property
    def passed(self) -> bool:
        return self.status in (CaseStatus.PASSED, CaseStatus.FLAKY)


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
    checks: bool = True
    """False for a step that only moves files or sets a variable."""
    attempt: int | None = None
    device: str | None = None
    log_offset: int | None = None

    @property
    def broke(self) -> bool:
        """It failed, and its failed tests are not the whole reason."""
        return self.status is Status.FAILED and self.reason is not Reason.TESTS_FAILED


@dataclass(frozen=True, kw_only=True)
class Result:
    """What one run of the job showed, over all its shards."""

    steps: tuple[Step, ...] = ()
    tests: Mapping[str, tuple[Observation, ...]] = field(default_factory=dict)
    """At least every test under suspicion that it ran."""
    metrics: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    devices: frozenset[str] = frozenset()
    unasked: frozenset[str] = frozenset()
    """The tests that it ran although others were selected, as a `test` step may."""

    @property
    def complete(self) -> bool:
        """A test that was asked for and is not here does not exist."""
        return bool(self.steps) and not any(
            step.broke or (step.checks and step.status not in (Status.PASSED, Status.FAILED))
            for step in self.steps
        )


Answer = Result | Unavailable


@dataclass(frozen=True, eq=False)
class Lineup:
    """The tests of one process, in the order of their first tries."""

    tests: tuple[str, ...]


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
class Facts:
    head: Result
    suspects: tuple[Suspect, ...] = ()
    base: str | None = None
    """The merge base."""
    no_base: str = "there is no base to compare with"
    stored: tuple[Result, ...] = ()
    """Earlier results of the whole job on the base."""
    answers: Mapping[Experiment, Answer] = field(default_factory=dict)
    history: Mapping[str, History] = field(default_factory=dict)
    devices: Mapping[str, Hardware] = field(default_factory=dict)
    """The devices that the job ran on, and those that it could run on now."""
    muted: Mapping[str, str] = field(default_factory=dict)
    """The words of each waiver, by test id."""
    withheld: tuple[str, ...] = ()
    """The secrets that the job asks for, and gets neither here nor on the base."""
    unstable: bool = False
    """As the target branch has it."""
    flaky_blocks: bool = False
    metrics: Mapping[str, MetricRule] = field(default_factory=dict)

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
