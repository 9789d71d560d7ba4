"""The lab as the API shows it: workers, devices and the queue."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from rigci.flows.wire.record import Record


class Holder(Record):
    """The attempt that occupies a slot or a device."""

    attempt: int
    run: int
    job_id: int
    job: str
    repo: str
    since: datetime


class Held(Record):
    """The failed job for which `--hold` reserved a device."""

    run: int
    job: str
    repo: str
    attempt: int | None
    """The one whose folder was left on the device, if any was."""


class WorkerInfo(Record):
    name: str
    state: Literal["online", "draining", "troubled", "offline"]
    detail: str
    version: str
    protocol: int = 1
    slots: int
    busy: int
    labels: tuple[str, ...]
    capabilities: tuple[str, ...] = ()
    forks: bool
    seen: datetime
    holders: tuple[Holder, ...]
    drained_by: str | None = None
    stopping: bool = False
    """It has had a signal, and exits once its jobs have ended."""


class DeviceInfo(Record):
    serial: str
    kind: str
    soc: str | None
    labels: tuple[str, ...]
    virtual: bool
    worker: str
    state: Literal[
        "ready",
        "busy",
        "reserved",
        "checking",
        "resting",
        "locked",
        "quarantined",
        "offline",
        "draining",
        "troubled",
    ]
    detail: str
    """Why it is in that state."""
    restorable: bool = False
    """A person or triage has quarantined it, so it does not return by itself."""
    battery: float | None
    temperature: float | None
    free_bytes: int | None
    holder: Holder | None
    reserved_by: str | None
    reserved_until: datetime | None
    held: Held | None = None


class QueuedJob(Record):
    run: int
    repo: str
    job_id: int
    job: str
    shard: int
    since: datetime
    waiting_for: str


class Reservation(Record):
    soc: str | None = None
    serial: str | None = None
    seconds: float = Field(default=3600, gt=0, le=30 * 86400)
    note: str = Field(default="", max_length=500)
