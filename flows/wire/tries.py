"""How `rigci try` learns what the farm lacks of a working tree, and sends that."""

from typing import Annotated

from pydantic import Field

from rigci.flows.wire.record import Record
from rigci.flows.wire.spec import RunRequest

LARGEST_TRY = 10**9
"""In bytes, of a request with its pack."""
MOST_IDS = 5000

ObjectId = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]


class Offer(Record):
    repo: str | None = None
    """By default the caller's only one, or the one that has some of the commits."""
    folder: str = ""
    """The checkout's name, which decides between repositories that share their history."""
    commits: tuple[ObjectId, ...] = Field(default=(), max_length=MOST_IDS)
    objects: tuple[ObjectId, ...] = Field(default=(), max_length=MOST_IDS)


class Known(Record):
    repo: str
    commits: tuple[str, ...]
    """Those that a branch or tag reaches, which every server therefore has or can get."""
    objects: tuple[str, ...]
    """Those that the server that answers has."""


class TryRequest(RunRequest):
    """One line of JSON, which a git pack follows."""

    ref: ObjectId
    from_run: int | None = Field(default=None, ge=1, lt=2**31)
    """The run that tested `ref`, whose inputs and base it takes. There is then no pack."""
