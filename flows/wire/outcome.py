"""What a worker reports about an attempt."""

from enum import StrEnum

from pydantic import Field

from rigci.flows.wire.cases import Try
from rigci.flows.wire.record import Record
from rigci.flows.wire.spec import Artifact, ImageDigest
from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.worker import Presence

MAX_OUTPUTS = 500_000
"""Characters, in all of a job's outputs."""


class ErrorLine(Record):
    """A line of the log that says why a step failed."""

    text: str
    line: int | None = None
    """In the attempt's log, from 1."""
    offset: int | None = None
    """The byte of that log at which the line starts."""
    specific: bool = True
    """False for a line, such as `exit code 1`, that unrelated failures share."""


class Reach(StrEnum):
    """Whether a test step's first run went on to its end, although a test failed in it."""

    END = "end"
    UNKNOWN = "unknown"
    """The command does not show it, as a script does not."""
    DOUBTFUL = "doubtful"
    """The command is of a kind that stops at a failure, as `make` is."""
    STOPPED = "stopped"


class StepResult(Record):
    index: int | None = None
    """Its place among the job's steps; None for the worker's own, such as the checkout."""
    kind: str
    """A step kind, or `checkout`, `download`, `container`, `device` or `upload`."""
    name: str
    status: Status
    reason: Reason | None = None
    message: str = ""
    exit_code: int | None = None
    start: float = 0
    """Seconds since the claim: a worker's own clock is never trusted."""
    duration: float = 0
    log_offset: int = 0
    log_line: int = 1
    errors: tuple[ErrorLine, ...] = ()
    executed: dict[str, int] = {}
    """Executed tests in each part that must not be empty: a binary by name, or the step as ''.

    A shard may be empty, so the orchestrator adds these up and decides `no-tests`.
    """
    listing: str = ""
    """A digest of the tests that a shard listed. If shards differ, tests fell between them."""
    unnamed_passed: int = Field(default=0, ge=0, lt=2**31)
    unnamed_skipped: int = Field(default=0, ge=0, lt=2**31)
    """Tests that a log counts without naming them."""
    reach: Reach | None = None
    """None where no test failed."""
    unreached: str = ""
    """What a step that `STOPPED` did not run, in words."""
    running: str = ""
    """The test that was running when the device was lost."""
    needless: bool = False
    """It is skipped by its condition, and would be so had nothing failed."""
    measured: bool = False
    """It wrote a metric."""
    workspace: str = ""
    """For a failed exhaustive step, the folder that its output may name."""


class Progress(Record):
    """The steps so far, the running one last."""

    steps: tuple[StepResult, ...]


class TryBatch(Record):
    first: int = Field(default=0, ge=0, lt=2**31)
    """How many tries of the attempt came before these, which makes a repeated batch harmless."""
    tries: tuple[Try, ...] = ()


class LogPiece(Record):
    offset: int = Field(default=0, ge=0)
    text: str = ""


class Outcome(Record):
    status: Status
    """`failed` is the code's fault; `error` is the worker's or the device's."""
    reason: Reason | None = None
    message: str = ""
    steps: tuple[StepResult, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
    metrics: dict[str, tuple[float, ...]] = {}
    summary: str = ""
    outputs: dict[str, str] = {}
    image: ImageDigest = ""
    """What the tag of the job's `container` stood for."""
    kept: bool = False
    """Its folder was left on the device, as `Assignment.hold` asked."""
    log: LogPiece = LogPiece()
    """The log's unsent end. Its offset must be reached, so a finished log has no gap."""
    tries: TryBatch = TryBatch()
    """The last batch, likewise."""
    presence: Presence | None = None
    """Sent when the device's state has changed, so that nothing is placed on a dead one."""
