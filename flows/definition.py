"""A job as it will run: one matrix combination, with expressions and defaults resolved."""

from enum import StrEnum
from typing import Literal

from flows.record import Record


class StepKind(StrEnum):
    RUN = "run"
    TEST = "test"
    GTEST = "gtest"
    PYTEST = "pytest"
    DEPLOY = "deploy"
    PULL = "pull"
    LOCATE = "locate"

    @property
    def runs_tests(self) -> bool:
        return self in (StepKind.TEST, StepKind.GTEST, StepKind.PYTEST)


class StepDefinition(Record):
    """Durations are in seconds. A field that the kind does not take keeps its default."""

    kind: StepKind
    name: str
    command: str = ""
    globs: tuple[str, ...] = ()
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

    @property
    def runs_on_host(self) -> bool:
        """Whether it starts the user's own program on the worker."""
        return (self.kind is StepKind.RUN or self.kind.runs_tests) and not self.on_device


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


class JobDefinition(Record):
    name: str
    """With its matrix values: `test (SM8650)`."""
    key: str
    """As the file has it: `test`."""
    steps: tuple[StepDefinition, ...]
    matrix: dict[str, str] = {}
    runs_on: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    """Full names, one for each combination."""
    device: DeviceNeed | None = None
    shards: int = 1
    timeout: float = 7200
    queue_timeout: float = 3600
    flaky: Literal["allow", "block"] = "allow"
    checkout: bool = True
    submodules: bool = False
    env: dict[str, str] = {}
    """The flow's variables, overlaid with the job's."""
    secrets: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()
    reuse: bool = False
    unless_changed: tuple[str, ...] = ()
    unstable: bool = False
    metrics: dict[str, MetricRule] = {}

    @property
    def runs_tests(self) -> bool:
        return any(step.kind.runs_tests for step in self.steps)
