"""What a worker and the server say to each other about one of a job's keyed caches."""

from typing import Annotated

from pydantic import Field

from rigci.flows.wire.record import Record
from rigci.flows.wire.spec import Artifact

MAX_KEY = 512


class CacheRequest(Record):
    index: int = Field(ge=0)
    """Its place among the job's caches."""
    keys: tuple[Annotated[str, Field(min_length=1, max_length=MAX_KEY)], ...] = Field(
        min_length=1, max_length=100
    )
    """Its `key` and then its `restore-keys`, which only the worker can work out."""
    platform: str = Field(max_length=200)
    """What one kind of host has built is of no use to another."""
    archive: Artifact | None = None
    """To be kept, once it has been uploaded. Without one, the worker asks what there is."""


class CacheAnswer(Record):
    limit: int
    """The most bytes that an entry's files may have."""
    key: str | None = None
    archive: Artifact | None = None
