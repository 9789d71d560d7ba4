"""What a worker is told about an attempt: the Celery messages, and the answer to a claim."""

from flows.record import Record
from flows.spec import JobSpec
from flows.status import Event

ATTEMPT_TASK = "rigci.attempt"
"""Its only argument is an attempt's id."""
POKE_TASK = "rigci.poke"
"""Asks for a heartbeat now, because the server has orders waiting."""


def queue_name(worker: str) -> str:
    return f"rigci.worker.{worker}"


def celery_settings(broker: str) -> dict[str, object]:
    """Messages are hints that may be lost or repeated, so Celery's own guarantees are all off."""
    if in_memory := broker.startswith("memory:"):
        broker = "memory://localhost"  # kombu warns of an address without a host.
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
        "broker_transport_options": {"polling_interval": 0.01} if in_memory else redis_options,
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
    event: Event
    branch: str | None = None
    base_branch: str | None = None
    tag: str | None = None
    shard: int = 1
    shards: int = 1
    device: str | None = None
    """The serial of the leased device."""
    folder: str
    """The name of the workspace folder."""
    origin: str = ""
    """The repository's address without credentials, against which submodule addresses resolve."""
    secrets: dict[str, str] = {}
    withheld_secrets: tuple[str, ...] = ()
    """Secrets that the job names and this run is not granted."""
    durations: dict[str, float] = {}
    """Recorded seconds by test id. Every shard and attempt of a job gets the same ones."""
    artifacts_url: str = ""
    limits: Limits = Limits()
