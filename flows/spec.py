"""The job spec: everything that decides a job's result."""

import hashlib
import json
from typing import Annotated

from pydantic import Field

from flows.definition import JobDefinition
from flows.record import Record

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Artifact(Record):
    path: str
    """Relative to the workspace, with forward slashes."""
    sha256: Digest
    size: int = Field(ge=0, lt=2**62)
    mode: int = Field(default=0o644, ge=0, le=0o777)


class Trust(Record):
    """Whose code this is. The default is code on one of the repository's own branches or tags."""

    pull: int | None = None
    fork: bool = False

    @property
    def key(self) -> str:
        """Names the results, caches and workspaces that such code may write."""
        if self.fork:
            return f"fork-{self.pull or 0}"
        return f"pull-{self.pull}" if self.pull else "branch"


class Selection(Record):
    """Which tests run, and how often."""

    tests: tuple[str, ...] = ()
    """Exact ids; none means all."""
    repeat: int = 1
    """How many times the selected tests run. Above 1 there are no retries."""
    retries: int | None = None
    """Replaces every step's own `retries`."""


class JobSpec(Record):
    repo: str
    flow: str
    tree: str
    """The git tree, or with `reuse: {unless-changed}` a hash of those files."""
    job: JobDefinition
    inputs: dict[str, str] = {}
    artifacts: tuple[Artifact, ...] = ()
    """What the needed jobs made; known once they have ended."""
    selection: Selection = Selection()
    trust: Trust = Trust()

    @property
    def fingerprint(self) -> str:
        # Without defaults, so that a field added by a later release changes no stored fingerprint.
        fields = self.model_dump(mode="json", exclude_defaults=True)
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
