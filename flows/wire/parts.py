"""How a worker is told to reach the store itself. An address is a credential: never log one."""

from pydantic import Field

from rigci.flows.wire.record import Record

PART_BYTES = 8 << 20
"""A blob of this size or more travels in parts, and need not pass through a server."""


class Source(Record):
    address: str = Field(repr=False)


class Part(Source):
    start: int
    size: int


class Parts(Record):
    missing: tuple[Part, ...]
