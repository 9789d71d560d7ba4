"""What a person or program asks for when it starts a run."""

from pydantic import ConfigDict, Field

from flows.record import Record


class RunOptions(Record):
    """The flags that `run` and `trigger` share."""

    model_config = ConfigDict(extra="forbid")

    inputs: dict[str, str] = {}
    jobs: tuple[str, ...] = ()
    """Only these jobs, and the ones they need."""
    device: str | None = None
    tests: tuple[str, ...] = ()
    repeat: int = Field(default=1, ge=1, le=10_000)


class RunRequest(RunOptions):
    repo: str
    flow: str
    ref: str | None = None
    """A branch, tag or commit; by default the repository's default branch."""
    base: str | None = None
