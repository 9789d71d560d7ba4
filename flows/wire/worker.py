"""What a worker is told, and what it says of itself: Celery's messages, claims and heartbeats."""

from collections.abc import Callable
from enum import StrEnum

from pydantic import Field

from rigci.flows.wire.record import Record
from rigci.flows.wire.spec import JobSpec
from rigci.flows.wire.status import Event

ATTEMPT_TASK = "rigci.attempt"
"""Its only argument is an attempt's id."""

POKE_TASK = "rigci.poke"
"""Asks for a heartbeat now, because the server has orders waiting."""

DEFAULT_CACHE = "default"
"""The default branch's, from which others start."""

RECEIVERS: dict[str, Callable[..., None]] = {}
"""The in-memory broker: by name, how each worker in this process takes a task and its arguments."""


LONGEST_INTERVAL = 5.0


def heartbeat_interval(lease: float) -> float:
    """Seconds from the answer to one heartbeat until the next."""
    return min(lease / 4, LONGEST_INTERVAL)


def queue_name(worker: str) -> str:
    return f"rigci.worker.{worker}"


def celery_settings(broker: str) -> dict[str, object]:
    """Messages are hints that may be lost or repeated, so Celery's own guarantees are all off."""
    redis_options = {
        # With emulation, a worker that holds a message exits when Redis drops.
        "ack_emulation": False,
        # Without timeouts, publishing to a frozen Redis blocks for over 30 s.
        "socket_timeout": 5,
        "socket_connect_timeout": 2,
        "socket_keepalive": True,
        "health_check_interval": 5,
    }
    return {
        "broker_url": broker,
        # Unlike `broker_url`, these are not overridden by a stray CELERY_BROKER_URL.
        "broker_read_url": broker,
        "broker_write_url": broker,
        # Left alone, kombu verifies no certificate. Options in the address replace this one, and
        # leave it to redis-py, which verifies.
        "broker_use_ssl": broker.lower().startswith("rediss:") and {"ssl_cert_reqs": "required"},
        "broker_transport_options": redis_options,
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "broker_channel_error_retry": True,
        "task_acks_late": False,
        "task_ignore_result": True,
        "worker_prefetch_multiplier": 0,
        "worker_enable_prefetch_count_reduction": False,
        "worker_enable_remote_control": False,
    }


class Limits(Record):
    """In bytes. The server refuses what goes past them, so a worker stops short."""

    log: int = 2 << 30
    artifact: int = 16 << 30
    """All of one attempt's artifacts together."""


class Assignment(Record):
    attempt: int
    run: int
    spec: JobSpec
    commit: str
    merge: str | None = None
    """The merge of a pull request's `commit` with its target, which is checked out in its place."""
    event: Event
    branch: str | None = None
    base_branch: str | None = None
    tag: str | None = None
    shard: int = 1
    shards: int = 1
    device: str | None = None
    """The serial of the leased device."""
    hold: bool = False
    """After a failure, its folder stays on the device."""
    kept: tuple[str, ...] = ()
    """The tickets of the folders that the device's holder has there. All others go first."""
    folder: str
    """The name of the workspace folder."""
    origin: str = ""
    """The repository's address without credentials, against which submodule addresses resolve."""
    secrets: dict[str, str] = {}
    withheld_secrets: tuple[str, ...] = ()
    """Secrets that the job names and this run is not granted."""
    known_secrets: tuple[str, ...] = ()
    """In a local run, the variables that any job of the repository takes a secret from."""
    cache: str = ""
    """Which of its trust's caches the job has."""
    warm: bool = False
    """A new cache may start as a copy of the default branch's."""
    durations: dict[str, float] = {}
    """Recorded seconds by test id. Every shard and attempt of a job gets the same ones."""
    experiment: bool = False
    """Triage or bisection runs it."""
    keep_going: bool = False
    """A failure may yet be excused, so a test step runs the rest where it can."""
    edited: tuple[str, ...] = ()
    """Words in and around the lines that the change edits. Tests of these names are repeated."""
    artifacts_url: str = ""
    direct: bool = False
    """Large blobs may go straight to and from the farm's store."""
    limits: Limits = Limits()

    @property
    def tested(self) -> str:
        return self.merge or self.commit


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
    capabilities: tuple[str, ...] = ()
    """Which of the steps `console`, `flash` and `reboot` it can run."""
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
    protocol: int = Field(default=1, ge=0, lt=2**31)
    instance: str
    """Random for each start of the worker's process."""
    sequence: int = Field(default=0, ge=0, lt=2**62)
    """Counts up within an instance, so that a late heartbeat cannot undo a newer one."""
    slots: int = Field(ge=1, le=10_000)
    labels: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()
    """What its host can do, and the keys that it knows. One of the first release names none."""
    forks: bool = False
    draining: bool = False
    leaving: bool = False
    """The last heartbeat of a worker that exits."""
    trouble: str = ""
    """Why it can take no job now, such as a full disk."""
    devices: tuple[DeviceReport, ...] = ()
    attempts: tuple[int, ...] = ()
    """Every attempt that it is claiming, running, cleaning up or still uploading."""
    kept: tuple[str, ...] = ()
    """The ticket of each folder that it keeps on a device for a person."""


def ticket_of(attempt: int) -> str:
    return f"attempt-{attempt}"


class Orders(Record):
    lease: float
    """Seconds for which a heartbeat keeps the listed attempts alive."""
    cancel: tuple[int, ...] = ()
    """Stop these, and report them as cancelled."""
    lost: tuple[int, ...] = ()
    """Stop these and drop their spool: the lease is gone."""
    released: tuple[str, ...] = ()
    """Remove the folders with these tickets: their reservations have ended."""
    spared: tuple[str, ...] | None = None
    """The devices that people have taken out, which must not be rebooted. None: as before."""
