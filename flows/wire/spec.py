"""The job spec: everything that decides a job's result, and what a person may ask of it."""

import hashlib
import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field

from rigci.flows.wire.record import Record
from rigci.flows.wire.status import Event, Reason


@dataclass(frozen=True, kw_only=True)
class StepTraits:
    """What the flow language, the server and workers know of a kind of step."""

    takes: Literal[
        "command", "globs", "image", "flag", "dialogue", "folder", "variable", "component"
    ] = "command"
    """What follows the kind's own key, and so which field of `StepDefinition` holds it."""
    description: str = ""
    keys: tuple[str, ...] = ()
    """Those that it takes beside the keys of any step."""
    retries: int | None = None
    """The default for a failed test; None if it runs no tests."""
    lists_tests: bool = False
    """rigci lists its tests, and so chooses those of each shard."""
    process_per_group: bool = False
    needs_device: bool = False
    on_board: bool = False
    """The device must have the capability of the kind's name, and need have no shell."""


_TEST_KEYS = ("working-directory", "retries", "allow-empty")


# The one declaration of each kind. The module of its name in `workers/steps` runs it.
class StepKind(StrEnum):
    traits: StepTraits

    def __new__(cls, key: str, traits: StepTraits = StepTraits()) -> Self:
        kind = str.__new__(cls, key)
        kind._value_, kind.traits = key, traits
        return kind

    RUN = (
        "run",
        StepTraits(
            description="A shell command.",
            keys=("on-device", "reconnects", "shell", "working-directory"),
        ),
    )
    TEST = (
        "test",
        StepTraits(
            description="A shell command whose test results are read.",
            keys=("on-device", "reconnects", "shell", "report", "format", *_TEST_KEYS),
            retries=0,
        ),
    )
    GTEST = (
        "gtest",
        StepTraits(
            takes="globs",
            description="googletest binaries to list, shard and run.",
            keys=("on-device", "args", "test-timeout", *_TEST_KEYS),
            retries=2,
            lists_tests=True,
            process_per_group=True,
        ),
    )
    PYTEST = (
        "pytest",
        StepTraits(
            description="A pytest command line to shard and run.",
            keys=("reconnects", "shell", "test-timeout", *_TEST_KEYS),
            retries=2,
            lists_tests=True,
        ),
    )
    CTEST = (
        "ctest",
        StepTraits(
            takes="folder",
            description="A CMake build folder whose tests to list, shard and run.",
            keys=("args", "test-timeout", *_TEST_KEYS),
            retries=2,
            lists_tests=True,
        ),
    )
    INSTRUMENT = (
        "instrument",
        StepTraits(
            takes="component",
            description="Android instrumentation tests to list, shard and run: PACKAGE/RUNNER.",
            keys=("args", "test-timeout", "retries", "allow-empty"),
            retries=2,
            lists_tests=True,
            needs_device=True,
        ),
    )
    INSTALL = (
        "install",
        StepTraits(
            takes="globs",
            description="APKs to install on the phone until the job ends.",
            keys=("args",),
            needs_device=True,
        ),
    )
    DEPLOY = (
        "deploy",
        StepTraits(
            takes="globs",
            description="Files or folders to copy to the device.",
            keys=("to",),
            needs_device=True,
        ),
    )
    PULL = (
        "pull",
        StepTraits(takes="globs", description="Files to copy from the device.", needs_device=True),
    )
    FLASH = (
        "flash",
        StepTraits(
            takes="image",
            description="An image to write to the device, and boot.",
            needs_device=True,
            on_board=True,
        ),
    )
    REBOOT = (
        "reboot",
        StepTraits(
            takes="flag",
            description="Restart the device, and wait until it is ready.",
            needs_device=True,
            on_board=True,
        ),
    )
    CONSOLE = (
        "console",
        StepTraits(
            takes="dialogue",
            description="What to expect of the device's serial console, and what to send to it.",
            keys=("format", "reconnects", "retries", "allow-empty"),
            needs_device=True,
            on_board=True,
        ),
    )
    LOCATE = (
        "locate",
        StepTraits(
            takes="variable",
            description="A variable to set to an executable's path.",
            keys=("fallback",),
        ),
    )

    @property
    def runs_tests(self) -> bool:
        return self.traits.retries is not None

    @property
    def runs_program(self) -> bool:
        """Whether it starts a program of the user's. The other kinds only prepare for one."""
        return self.traits.takes == "command" or self.runs_tests


NEVER = "false"
"""The condition of a step that is known not to run before its job starts."""


class Gate(Record):
    """A step that `uses` others. Its condition is asked once, before the first of them."""

    id: str
    condition: str = ""
    always: bool = False
    """Its steps are held back only by one another's failures."""


class ConsoleAct(Record):
    """It waits, or sends, or only adds a `fail`."""

    expect: str = ""
    match: str = ""
    fail: str = ""
    timeout: float | None = None
    send: str | None = None
    send_env: str = ""

    @property
    def waits(self) -> bool:
        return bool(self.expect or self.match)

    @property
    def sends(self) -> bool:
        return self.send is not None or bool(self.send_env)


class StepDefinition(Record):
    """Durations are in seconds. A field that the kind does not take keeps its default."""

    kind: StepKind
    name: str
    command: str = ""
    """Or the component of an `instrument` step."""
    globs: tuple[str, ...] = ()
    folder: str = ""
    env: dict[str, str] = {}
    timeout: float | None = None
    always: bool = False
    on_device: bool = False
    shell: str | None = None
    working_directory: str | None = None
    report: tuple[str, ...] = ()
    format: str | None = None
    args: tuple[str, ...] = ()
    retries: int = 0
    test_timeout: float | None = None
    allow_empty: bool | tuple[str, ...] = False
    to: str | None = None
    variable: str = ""
    fallback: str | None = None
    dialogue: tuple[ConsoleAct, ...] = ()
    reconnects: bool = False
    exhaustive: bool = False
    """It reports all its errors before it ends."""
    id: str = ""
    condition: str = ""
    """What is left of its `if`, for the worker to ask."""
    gates: tuple[Gate, ...] = ()
    late_env: dict[str, str] = {}
    late_directory: str = ""
    """These two hold expressions for the worker to finish. No other text is read for them."""
    continue_on_error: bool = False
    only_cleans: bool = False
    """An experiment runs it after its evidence, of which the step's own end is no part."""

    @property
    def runs_tests(self) -> bool:
        return self.kind.runs_tests or (self.kind is StepKind.CONSOLE and self.format is not None)

    @property
    def runs_on_host(self) -> bool:
        """Whether it starts the user's own program on the worker."""
        return self.kind.runs_program and not self.on_device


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
