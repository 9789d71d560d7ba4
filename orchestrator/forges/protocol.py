"""What rigci reads from a forge and writes to it."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Protocol

from pydantic import Field

from rigci.flows.errors import RigciError
from rigci.flows.wire.record import Record

COMMENT_BYTES = 65_000
"""GitHub takes 65,536 characters in a comment and 65,535 bytes in a check's summary."""
ANNOTATIONS = 50
"""In one request for a check run."""

Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


class ForgeError(RigciError):
    pass


class ForgeUnavailableError(ForgeError):
    """The forge is down or rate-limiting, so every call would fail."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait
        """The seconds of silence that the forge asks for."""


class ForgeRefusedError(ForgeError):
    """The forge refused this one call."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Pull(Record):
    number: int
    url: str
    title: str
    body: str
    author: str
    open: bool
    head: Sha
    branch: str
    base_branch: str
    fork: bool
    labels: tuple[str, ...]
    updated: datetime
    merged_as: Sha | None = None
    """Once it is merged, the commit that its target then had."""


class Comment(Record):
    id: int
    author: str
    body: str
    created: datetime


class Stance(StrEnum):
    APPROVES = "approves"
    OBJECTS = "objects"
    WITHDRAWN = "withdrawn"


class Review(Record):
    author: str
    stance: Stance


class State(StrEnum):
    SUCCESS = "success"
    PENDING = "pending"
    ERROR = "error"
    FAILURE = "failure"


class Annotation(Record):
    path: str
    line: int
    title: str
    message: str
    blocking: bool


class Check(Record):
    """A commit status, or for a GitHub App a check run, which alone shows the last two fields."""

    commit: str
    name: str
    state: State
    description: str
    url: str
    summary: str = ""
    annotations: tuple[Annotation, ...] = ()


class Hint(Record):
    """Where a webhook says to look."""

    refs: bool = False
    """A branch or tag has moved."""
    pull: Annotated[int, Field(gt=0, lt=2**31)] | None = None
    commit: Sha | None = None
    """Concerns the pull requests whose head this is."""
    status: str | None = None
    """The name of the commit's status that has changed, if that is all."""
    rerun_by: str | None = None
    """Who pressed GitHub's "Re-run" button."""


class Webhook(Record):
    delivery: str
    """The same when the forge sends it again."""
    event: str
    repo: str
    """The sender's OWNER/NAME, in lower case."""
    hint: Hint


class Forge(Protocol):
    """One repository on a forge, to read. Every method may raise a `ForgeError`."""

    def open_pulls(self) -> list[Pull]: ...

    def pull(self, number: int) -> Pull: ...

    def merged_pull(self, commit: str, later: Sequence[str]) -> Pull | None:
        """The one whose merge brought a commit to a branch, on which `later` come after it."""

    def comments(self, number: int) -> list[Comment]:
        """Oldest first."""

    def reviews(self, number: int) -> list[Review]:
        """Oldest first, without those that only comment."""

    def logins(self, number: int) -> dict[str, str]:
        """The accounts of a pull request's commit authors, by lower-case e-mail address."""

    def full_name(self) -> str:
        """OWNER/NAME as it is now, which after a rename is not the config's."""

    def labels(self) -> list[str]: ...

    def can_write(self, login: str) -> bool: ...

    def state_of(self, commit: str, name: str) -> State | None:
        """What another service has said about a commit."""

    def git_authorization(self) -> str:
        """The `Authorization` header with which git may fetch and push over HTTP."""


class WritableForge(Forge, Protocol):
    """Only the outbox is handed one, so that every write is kept, paced and retried."""

    def put_comment(self, number: int, body: str, known: int | None) -> int:
        """Edit rigci's comment that has the same first line, or else add one. Returns its id."""

    def put_check(self, check: Check, known: int | None) -> int | None:
        """Returns what to pass as `known` when the same check changes."""

    def add_label(self, number: int, label: str) -> None: ...


def cut(text: str, limit: int) -> str:
    """At most `limit` bytes of UTF-8."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    return data[: limit - 3].decode(errors="ignore") + "…"
