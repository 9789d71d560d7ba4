"""The report of a run: the JSON that the API serves, and the source of every other form."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from rigci.flows.wire.cases import CaseStatus, Counts
from rigci.flows.wire.outcome import ErrorLine, StepResult
from rigci.flows.wire.record import Record
from rigci.flows.wire.status import Event, Reason, Status, Verdict


class Failure(Record):
    """A failed test or step, with its verdict and the evidence for it."""

    test: str | None
    verdict: Verdict
    blocking: bool
    message: str = ""
    evidence: str = ""
    step: str | None = None
    metric: str | None = None
    file: str | None = None
    line: int | None = None
    attempt: int | None = None
    log_offset: int | None = None
    errors: tuple[ErrorLine, ...] = ()
    fixed_in: str | None = None
    """For `broken-trunk`, a later commit of the target branch on which the test passes."""
    needs_company: bool = False
    """The test passes when run alone."""
    confirming: bool = False
    """The verdict is only the likely one, and experiments are under way."""
    reproduce: str = ""
    """A shell command, quoted."""
    symptom: str = ""
    """Equal for tests that failed alike. Where it is empty, the message decides."""


class MetricChange(Record):
    name: str
    value: float | None
    """The median; None where a declared metric was never written."""
    base: float | None = None
    better: str | None = None
    regressed: bool = False
    against: str | None = None
    """The commit that `base` is of: the merge base, or the default branch's accepted level."""
    rounds: int = 0
    """How often both were measured in turn. The figures are then those of these rounds."""
    note: str = ""


class GroupCounts(Record):
    """The tests of one binary, Bazel target or test file."""

    name: str
    tests: Counts
    duration: float = 0
    may_be_empty: bool = True
    """False if executing nothing here fails the job."""


class Findings(Record):
    """What is known about a job's tests once it has been judged."""

    tests: Counts = Counts()
    groups: tuple[GroupCounts, ...] = ()
    failures: tuple[Failure, ...] = ()
    metrics: tuple[MetricChange, ...] = ()
    removed_tests: tuple[str, ...] = ()
    newly_skipped_tests: tuple[str, ...] = ()
    omissions_since: str | None = None
    """The commit that those two lists compare with: the merge base, or an ancestor of it."""
    untested: tuple[str, ...] = ()
    """Tests that should have run and did not, which blocks unless a maintainer waives it."""
    waivable: bool = False
    """A maintainer's waiver would lift all that blocks."""


class AttemptReport(Record):
    id: int
    shard: int
    worker: str
    device: str | None
    soc: str | None
    virtual: bool
    status: Status
    reason: Reason | None
    message: str
    placed: datetime
    started: datetime | None
    finished: datetime | None
    steps: tuple[StepResult, ...]
    summary: str
    """Markdown that the job's steps wrote; not to be trusted."""


class JobReport(Findings):
    id: int
    name: str
    url: str
    status: Status
    reason: Reason | None
    message: str
    """The reason in words."""
    blocking: bool
    cached: bool
    """Its result and attempts are an earlier job's."""
    unstable: bool
    target_rules: tuple[str, ...] = ()
    """In words, the target branch's rules that replaced more lenient ones of the change."""
    needs: tuple[str, ...]
    outputs: dict[str, str] = {}
    matrix: dict[str, str] = {}
    soc: str | None
    virtual: bool
    shards: int
    waiting_for: str
    queued: datetime | None
    finished: datetime | None
    attempts: tuple[AttemptReport, ...]


class LeftOut(Record):
    """A job of the flow that a run does not have."""

    name: str
    reason: Literal["only", "not-chosen", "condition"]
    """`condition` blocks a pull request: the target branch would run the job or step."""
    message: str
    """The reason in words."""


class RunSummary(Record):
    id: int
    url: str
    repo: str
    flow: str
    event: Event
    commit: str
    tested: str = Field(default_factory=lambda fields: fields.get("commit"))
    """The commit that is checked out: `commit`, or a pull request's merge with `base`."""
    base: str | None
    """What failures are compared with: the tip that was merged, or else the merge base."""
    conflicts: tuple[str, ...] = ()
    """The files that keep `commit` from being merged with `base`."""
    status: Status
    blocking: bool
    reason: Reason | None
    message: str
    """Why the run has no jobs, or no base."""
    title: str
    """The commit's subject."""
    branch: str | None
    base_branch: str | None
    tag: str | None
    pr: int | None
    fork: bool
    labels: tuple[str, ...] = ()
    since: str | None = None
    """For a push, the commit that the branch had before."""
    actor: str
    tried_by: str | None = None
    """Whose working tree it tests, if `rigci try` sent one."""
    inputs: dict[str, str]
    partial: bool
    """Its jobs, tests, devices, inputs or event were chosen, so it does not vouch for a commit."""
    left_out: tuple[LeftOut, ...] = ()
    rerun_of: int | None
    cancelled_by: str | None = None
    """A name or a cause. The run ends once its workers have stopped its jobs."""
    created: datetime
    admitted: datetime | None = Field(default_factory=lambda fields: fields.get("created"))
    """Since when it may run: `created`, or the approval of a fork's commit."""
    finished: datetime | None
    revision: int
    """Grows with every change to the run."""


class HeldDevice(Record):
    serial: str
    kind: str
    job: str
    folder: bool
    """The job's folder is still on it."""
    reserved_by: str
    until: datetime


class RunReport(RunSummary):
    jobs: tuple[JobReport, ...]
    held: tuple[HeldDevice, ...] = ()
    """The devices that `--hold` has reserved after this run's failures, while that lasts."""


class CaseReport(Record):
    """One test of a job, over all its tries."""

    id: str
    group: str
    status: CaseStatus
    duration: float | None
    message: str
    file: str | None
    line: int | None
    tries: int


class ArtifactReport(Record):
    job: str
    job_id: int
    path: str
    sha256: str
    size: int
    mode: int
    url: str
