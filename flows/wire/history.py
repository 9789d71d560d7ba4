"""What the API serves about tests over time, bisections, levels and green commits."""

from datetime import datetime

from pydantic import AwareDatetime, ConfigDict, Field

from rigci.flows.wire.cases import CaseStatus, Counts
from rigci.flows.wire.record import Record


class Series(Record):
    """One test in one job, with one set of inputs, on one class of device."""

    repo: str
    flow: str
    job: str
    inputs: dict[str, str]
    soc: str | None
    virtual: bool
    test: str
    runs: int
    """In which it executed."""
    flakes: int
    failures: int
    """On the default branch: a change that fails is no mark against the test."""
    duration: float | None
    """Seconds, as an average in which recent runs weigh most."""
    failing_since: str | None
    """The first commit of its present failure on the default branch."""
    failing_since_run: int | None
    last_seen: datetime


class Mute(Record):
    repo: str
    test: str
    until: datetime
    actor: str
    reason: str


class MuteRequest(Record):
    model_config = ConfigDict(extra="forbid")

    test: str = Field(min_length=1)
    until: AwareDatetime
    repo: str | None = None
    """Needed only if the test's history does not tell."""
    reason: str = Field(default="", max_length=500)


class Overview(Record):
    flakiest: tuple[Series, ...]
    slowest: tuple[Series, ...]
    failing: tuple[Series, ...]
    muted: tuple[Mute, ...]


class Execution(Record):
    """One test in one attempt, over all its tries."""

    repo: str
    flow: str
    run: int
    commit: str
    branch: str | None
    pr: int | None
    job: str
    job_id: int
    attempt: int
    time: datetime
    device: str | None
    soc: str | None
    virtual: bool
    withdrawn: bool
    """The attempt was lost, or its device was found to be bad."""
    status: CaseStatus
    tries: int
    duration: float | None
    message: str


class OnDevice(Record):
    """How a test's latest executions went on one device; None is a worker's own host."""

    device: str | None
    soc: str | None
    virtual: bool
    tests: Counts


class CaseHistory(Record):
    test: str
    series: tuple[Series, ...]
    devices: tuple[OnDevice, ...]
    executions: tuple[Execution, ...]
    """Newest first."""
    muted: tuple[Mute, ...]


class Rate(Record):
    failures: int
    tries: int


class BisectionReport(Record):
    run: int
    repo: str
    flow: str
    job: str
    tests: tuple[str, ...]
    """Empty where a step fails with no test."""
    finished: bool
    culprit: str | None
    title: str
    """The culprit's subject."""
    candidates: tuple[str, ...]
    """The commits that may be the first bad one, newest first."""
    marks: dict[str, str]
    """`good`, `bad` or `skip`, for each commit looked at."""
    message: str
    metric: str | None = None
    before: float | None = None
    after: float | None = None
    """On the culprit's parent and on the culprit: a metric's figures, or a flake's rates."""
    flaky: bool = False
    """The test fails only now and then, so `rates` has the commits that were tried."""
    rates: dict[str, Rate] = {}
    evidence: str = ""
    """How the culprit and its parent did, in words."""


class BisectionRequest(Record):
    model_config = ConfigDict(extra="forbid")

    metric: str | None = Field(default=None, min_length=1)
    test: str | None = Field(default=None, min_length=1)


class AcceptRequest(Record):
    model_config = ConfigDict(extra="forbid")

    metrics: tuple[str, ...] = ()
    """By default, all that the run's jobs declare."""


class AcceptedMetric(Record):
    job: str
    name: str
    value: float
    base: float | None
    """What the run compared it with."""


class Acceptance(Record):
    run: int
    commit: str
    metrics: tuple[AcceptedMetric, ...]
    rerun: int | None
    """The run that repeats the jobs which the old level made fail."""


class Green(Record):
    repo: str
    branch: str
    commit: str | None
