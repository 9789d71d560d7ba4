"""The job spec: everything that decides a job's result, and what a person may ask of it."""

import hashlib
import json
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from rigci.flows.wire.record import Record
from rigci.flows.wire.status import Event, Reason
from rigci.flows.wire.steps import StepDefinition


class DeviceNeed(Record):
    soc: str | None = None
    serial: str | None = None
    labels: tuple[str, ...] = ()
    allow_virtual: bool = False


class MetricRule(Record):
    better: Literal["lower", "higher"]
    tolerance: float = 0
    relative: bool = True
    """Whether `tolerance` is a fraction of the base's value, or in the metric's own unit."""
    required: bool = True
    """False for a rule of the target branch that counts only if the job writes the metric."""


class Skip(Record):
    """Why a job ends without running."""

    reason: Reason = Reason.CONDITION
    message: str


class Take(Record):
    """Which artifacts of some needed jobs a job gets, and where."""

    jobs: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ("**",)
    into: str = ""
    separate: bool = False


class Cache(Record):
    paths: tuple[str, ...]
    key: str
    restore_keys: tuple[str, ...] = ()
    """These and `key` hold expressions for the worker to finish. One may give several lines."""


class Group(Record):
    """A concurrency group."""

    name: str
    cancels: bool = False
    span: str = ""
    """The job's own name; or for a flow's group, how the names of all that flow's jobs start."""


class JobDefinition(Record):
    name: str
    """With its matrix values: `test (SM8650)`."""
    key: str
    """As the file has it: `test`."""
    steps: tuple[StepDefinition, ...]
    matrix: dict[str, str] = {}
    runs_on: tuple[str, ...] = ()
    container: str = ""
    needs: tuple[str, ...] = ()
    """Full names, one for each combination."""
    takes: tuple[Take, ...] = ()
    """A needed job that none names gives all its artifacts."""
    caches: tuple[Cache, ...] = ()
    groups: tuple[Group, ...] = ()
    """The outermost first."""
    device: DeviceNeed | None = None
    shards: int = 1
    timeout: float = 7200
    queue_timeout: float = 3600
    flaky: Literal["allow", "block"] = "allow"
    checkout: bool = True
    submodules: bool = False
    env: dict[str, str] = {}
    """The flow's variables, overlaid with the job's."""
    late_env: dict[str, str] = {}
    """Those of them that hold expressions for the worker to finish."""
    github: bool = False
    """Its steps get the variables and the default shell of GitHub's runner."""
    secrets: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()
    reuse: bool = False
    unless_changed: tuple[str, ...] = ()
    unstable: bool = False
    metrics: dict[str, MetricRule] = {}
    outputs: dict[str, str] = {}
    """Expressions for the worker to finish. Without any, all that its steps write is an output."""
    outputs_read: bool = False
    callers: dict[str, dict[str, str]] = {}
    """The name and matrix values of each job whose `uses` led to it."""
    despite: tuple[str, ...] = ()
    """The needs that do not have to pass."""
    skip: Skip | None = None
    pending: str = ""
    """What is left of its `if`, while it must be planned again. Until then it is only a sketch."""
    unexpanded: bool = False
    """It stands for all the combinations of a matrix that is not known."""

    @property
    def runs_tests(self) -> bool:
        return any(step.runs_tests for step in self.steps)

    @property
    def device_capabilities(self) -> tuple[str, ...]:
        return tuple(sorted({step.kind.value for step in self.steps if step.kind.traits.on_board}))

    @property
    def needs_shell(self) -> bool:
        """A harness on the host that takes any device at all is taken to call adb or ssh."""
        others = [step for step in self.steps if not step.kind.traits.on_board]
        any_device = self.device == DeviceNeed() and not self.device_capabilities
        return any_device or any(step.on_device or step.kind.traits.needs_device for step in others)


Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


ImageDigest = Annotated[str, Field(pattern=r"^(sha256:[0-9a-f]{64})?$")]

CONTAINER, FORK_CONTAINER = "container", "fork-container"
TRY, TRY_CONTAINER = "try", "try-container"
CAPABILITIES = {
    CONTAINER: "runs containers (with podman or docker)",
    FORK_CONTAINER: "runs forks' containers (with podman and the sandbox)",
    TRY: "takes tries (`rigci doctor` says why one does not)",
    TRY_CONTAINER: "runs tries' containers (with podman and the sandbox)",
}
"""What only some hosts can do, in words that complete "a worker that".

A new key or kind of step needs no entry: `protocol.py` makes a capability of each by itself.
"""


class Artifact(Record):
    path: str
    """Relative to the workspace, with forward slashes."""
    sha256: Digest
    size: int = Field(ge=0, lt=2**62)
    mode: int = Field(default=0o644, ge=0, le=0o777)
    bundle: Digest | None = None
    """The blob that holds it among other small files; None if it is a blob of its own."""
    start: int = Field(default=0, ge=0, lt=2**31)
    """Its first byte in the bundle."""

    @property
    def blob(self) -> str:
        return self.bundle or self.sha256


class Trust(Record):
    """Whose code this is. The default is code on one of the repository's own branches or tags."""

    pull: int | None = None
    fork: bool = False
    user: str | None = None
    """Who sent it from a working tree, with `rigci try`. A worker runs it as a fork's."""

    @property
    def key(self) -> str:
        """Names the results, caches and workspaces that such code may write."""
        if self.user:
            return f"try-{hashlib.sha256(self.user.encode()).hexdigest()[:16]}"
        if self.fork:
            return f"fork-{self.pull or 0}"
        return f"pull-{self.pull}" if self.pull else "branch"


class Selection(Record):
    """Which tests run, and how often."""

    tests: tuple[str, ...] = ()
    """Exact ids; none means all."""
    watched: tuple[str, ...] = ()
    """Where a runner names only its failures, one of these that it does not name has passed."""
    repeat: int = 1
    """How many times the selected tests run. Above 1 there are no retries."""
    retries: int | None = None
    """Replaces every step's own `retries`."""
    seconds: float | None = None
    """After a step's second round, another begins only while its rounds have taken less."""
    list_only: bool = False
    """A step that can list its tests reports each as skipped, and runs none."""


class JobSpec(Record):
    repo: str
    flow: str
    tree: str
    """The git tree, or with `reuse: {unless-changed}` a hash of those files."""
    job: JobDefinition
    inputs: dict[str, str] = {}
    artifacts: tuple[Artifact, ...] = ()
    """What the needed jobs made; known once they have ended."""
    image: ImageDigest = ""
    """What the tag of the job's `container` stands for; known once an attempt has ended."""
    selection: Selection = Selection()
    trust: Trust = Trust()
    overruled: tuple[str, ...] = ()
    """In words, each rule in `job` that is the target branch's and not the change's own."""
    formerly: tuple[str, str] | None = None
    """The names of its flow and of itself on the merge base, if the change renames either."""

    @property
    def demands(self) -> tuple[str, ...]:
        """Those of `CAPABILITIES` that its worker must have."""
        trust = self.trust
        container = TRY_CONTAINER if trust.user else FORK_CONTAINER if trust.fork else CONTAINER
        needed = {container: self.job.container, TRY: trust.user}
        return tuple(sorted(name for name in needed if needed[name]))

    @property
    def fingerprint(self) -> str:
        # Without defaults, so that a field added by a later release changes no stored fingerprint.
        fields = self.model_dump(
            mode="json", exclude_defaults=True, exclude={"overruled", "formerly"}
        )
        # When it runs, and from which entry of a cache it starts, decide nothing.
        for name in ("groups", "caches"):
            fields["job"].pop(name, None)
        for file in fields.get("artifacts", ()):
            # Where a file is stored decides nothing.
            file.pop("bundle", None)
            file.pop("start", None)
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


class RunOptions(Record):
    """The flags that `run` and `trigger` share."""

    model_config = ConfigDict(extra="forbid")

    inputs: dict[str, str] = {}
    jobs: tuple[str, ...] = ()
    """Only these jobs, and the ones they need."""
    device: str | None = None
    tests: tuple[str, ...] = ()
    repeat: int = Field(default=1, ge=1, le=10_000)


Hold = Annotated[float, Field(ge=0, le=30 * 86400)]
"""Seconds for which a failure's device is reserved for the caller; 0 holds none."""


class RunRequest(RunOptions):
    repo: str
    flow: str
    ref: str | None = None
    """A branch, tag or commit; by default the repository's default branch."""
    base: str | None = None
    event: Event = Event.MANUAL
    """Plan the jobs as for this event."""
    hold: Hold = 0
