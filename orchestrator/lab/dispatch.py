"""The broker: telling workers about their attempts through Celery, and asking Redis who it is."""

import logging
import queue
import re
import threading
from typing import TYPE_CHECKING

from rigci.flows.fields import IN_MEMORY
from rigci.flows.wire.worker import ATTEMPT_TASK, POKE_TASK, RECEIVERS, celery_settings, queue_name
from rigci.orchestrator.config.server import broker_url
from rigci.orchestrator.farm import Farm

if TYPE_CHECKING:
    from celery import Celery
    from redis import Redis

logger = logging.getLogger(__name__)

_IDENTITY_SECONDS = 3

Message = tuple[str, str, tuple[object, ...]]
"""A worker's name, a task and its arguments."""


class Dispatcher:
    """Publishes on a thread of its own, so that a frozen broker stalls nothing else.

    A message that cannot be sent is dropped: the sweep sends again whatever is unclaimed.
    """

    def __init__(self, farm: Farm) -> None:
        self._farm = farm
        self._url = broker_url(farm.config)
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        deliver = self._hand_over if self._url == IN_MEMORY else self._publish
        self._thread = threading.Thread(target=deliver, name="dispatch", daemon=True)
        self.reached = threading.Event()
        """Set once the broker has answered."""
        farm.tell = lambda worker, task, *arguments: self._outbox.put((worker, task, arguments))

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._outbox.put(None)
        self._thread.join(timeout=1)

    def send(self, worker: str, attempt_id: int | None) -> None:
        poke = attempt_id is None
        self._outbox.put((worker, POKE_TASK, ()) if poke else (worker, ATTEMPT_TASK, (attempt_id,)))

    def _hand_over(self) -> None:
        self.reached.set()
        while message := self._outbox.get():
            worker, task, arguments = message
            if receive := RECEIVERS.get(worker):
                receive(task, *arguments)

    def _publish(self) -> None:
        from celery import Celery  # A local run would only wait for it.

        app = Celery("rigci", set_as_current=False, fixups=[])
        app.conf.update(celery_settings(self._url))
        while True:
            try:
                self._publish_until_stopped(app)
                return
            except Exception as error:  # Each transport raises its own kinds.
                self._note(f"the broker {re.sub('//.*@', '//', self._url)} is unreachable: {error}")
            if self._discard_backlog():
                return

    def _publish_until_stopped(self, app: "Celery") -> None:
        with app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
            producer = app.amqp.Producer(connection, auto_declare=False)
            self._note("")
            self.reached.set()
            while message := self._outbox.get():
                worker, task, arguments = message
                app.send_task(
                    task,
                    args=arguments,
                    queue=queue_name(worker),
                    producer=producer,
                    retry=False,
                    ignore_result=True,
                )

    def _discard_backlog(self) -> bool:
        """Pause before the next connection. Returns whether the dispatcher was told to stop."""
        try:
            while self._outbox.get(timeout=0.25):
                if self._outbox.empty():
                    return False
        except queue.Empty:
            return False
        return True

    def _note(self, trouble: str) -> None:
        if trouble and not self._farm.broker_trouble:
            logger.error("%s Jobs wait until it answers.", trouble.rstrip(".") + ".")
        elif self._farm.broker_trouble and not trouble:
            logger.warning("the broker answers again")
        self._farm.broker_trouble = trouble


def connect(url: str, seconds: float) -> "Redis":
    """A client that tries once."""
    # Imported here, since a local run has no Redis and would only wait for it.
    from redis import Redis, backoff, retry

    waits = {"socket_timeout": seconds, "socket_connect_timeout": seconds}
    return Redis.from_url(url, retry=retry.Retry(backoff.NoBackoff(), 0), **waits)


def identity(url: str) -> str | None:
    """The same for all addresses of one Redis database. None if it does not say."""
    from redis import RedisError

    try:
        with connect(url, _IDENTITY_SECONDS) as client:
            process = client.info("server").get("run_id")
            number = client.get_connection_kwargs().get("db", 0)
    except (RedisError, ValueError):
        return None
    return f"{process}/{number}" if process else None
