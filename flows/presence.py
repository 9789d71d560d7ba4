"""The heartbeat: what a worker has, and the server's orders in return."""

from enum import StrEnum

from pydantic import Field

from flows.record import Record


class DeviceState(StrEnum):
    """A device's health as its host sees it. Leases and reservations are the server's to know."""

    READY = "ready"
    CHECKING = "checking"
    """Being cleaned, checked or brought back."""
    RESTING = "resting"
    """Hot or flat."""
    LOCKED = "locked"
    """Another rigci process on the host holds it."""
    QUARANTINED = "quarantined"
    """Dead, unauthorised or full after every remedy; it returns once it passes a check."""


class DeviceReport(Record):
    serial: str
    kind: str
    soc: str | None = None
    labels: tuple[str, ...] = ()
    virtual: bool = False
    state: DeviceState = DeviceState.READY
    detail: str = ""
    """Why it is not ready."""
    battery: float | None = None
    temperature: float | None = None
    free_bytes: int | None = Field(default=None, ge=0, lt=2**62)
    holds: tuple[str, ...] = ()
    """The SHA-256 of each file in its store."""


class Presence(Record):
    name: str
    version: str
    instance: str
    """Random for each start of the worker's process."""
    sequence: int = Field(default=0, ge=0, lt=2**62)
    """Counts up within an instance, so that a late heartbeat cannot undo a newer one."""
    slots: int = Field(ge=1, le=10_000)
    labels: tuple[str, ...] = ()
    forks: bool = False
    draining: bool = False
    leaving: bool = False
    """The last heartbeat of a worker that exits."""
    trouble: str = ""
    """Why it can take no job now, such as a full disk."""
    devices: tuple[DeviceReport, ...] = ()
    attempts: tuple[int, ...] = ()
    """Every attempt that it is claiming, running, cleaning up or still uploading."""


class Orders(Record):
    lease: float
    """Seconds for which a heartbeat keeps the listed attempts alive."""
    cancel: tuple[int, ...] = ()
    """Stop these, and report them as cancelled."""
    lost: tuple[int, ...] = ()
    """Stop these and drop their spool: the lease is gone."""
    spared: tuple[str, ...] | None = None
    """The devices that people have taken out, which must not be rebooted. None: as before."""
