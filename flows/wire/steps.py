"""The kinds of step, and a step as a worker gets it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Self

from rigci.flows.wire.record import Record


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
    def outlasts_failure(self) -> bool:
        return self.always or any(gate.always for gate in self.gates)

    @property
    def runs_on_host(self) -> bool:
        """Whether it starts the user's own program on the worker."""
        return self.kind.runs_program and not self.on_device
