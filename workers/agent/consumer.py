"""The Celery worker, embedded: it reads this worker's queue and runs each task on a thread."""

import contextlib
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from celery import Celery
from celery.concurrency.thread import TaskPool
from celery.worker import WorkController
from celery.worker.consumer import Consumer
from kombu.utils.url import sanitize_url

from rigci.flows.wire.calls import CALL_TASK
from rigci.flows.wire.transport import cause
from rigci.flows.wire.worker import ATTEMPT_TASK, POKE_TASK, celery_settings, queue_name
from rigci.workers.agent.listener import Listener

_RETRY_SECONDS = 0.5
_log = logging.getLogger(__name__)


class _ClosedError(Exception):
    """Unwinds Celery's loop."""


class CeleryListener(Listener):
    """Unlike `celery worker`, it sets no signal handler and no global, and stops at once.

    It pokes the worker when the broker comes or goes.
    """

    def start(self) -> None:
        threading.Thread(target=self._consume, name="rigci-consumer", daemon=True).start()

    def report(self, error: BaseException | None) -> None:
        broker = sanitize_url(self._config.broker)
        if error is None and self.tried.is_set():
            _log.info("connected to the broker at %s", broker)
        trouble = f"cannot use the broker at {broker}: {cause(error)}" if error else ""
        if trouble and not (self.trouble and self.tried.is_set()):
            _log.warning("%s; trying again until it works", trouble)
        changed, self.trouble = bool(trouble) != bool(self.trouble), trouble
        if changed and self.tried.is_set():
            self._tasks[POKE_TASK]()
        self.tried.set()

    def _consume(self) -> None:
        while not self.closed.is_set():
            try:
                self._run_celery()
            except _ClosedError:
                return
            except Exception as error:
                self.report(error)
                self.closed.wait(_RETRY_SECONDS)

    def _run_celery(self) -> None:
        config = self._config
        app = Celery("rigci", fixups=[])
        app.conf.update(celery_settings(config.broker))

        @app.task(name=ATTEMPT_TASK, shared=False)
        def attempt(number: int) -> None:
            self._tasks[ATTEMPT_TASK](int(number))

        @app.task(name=POKE_TASK, shared=False)
        def poke() -> None:
            self._tasks[POKE_TASK]()

        @app.task(name=CALL_TASK, shared=False)
        def call(serial: str, call_id: str) -> None:
            self._tasks[CALL_TASK](str(serial), str(call_id))

        controller: Any = WorkController(
            app=app,
            hostname=f"rigci@{config.name}",
            queues=[queue_name(config.name)],
            pool_cls=_Pool,
            concurrency=self._threads,
            consumer_cls=_Consumer,
            # Celery's event loop is one per process, and a process may have several workers.
            use_eventloop=False,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        )
        controller.consumer.listener = self
        try:
            controller.blueprint.start(controller)
        finally:
            controller.pool.executor.shutdown(wait=False)
            with contextlib.suppress(Exception):
                controller.consumer.shutdown()
            app.close()


class _Pool(TaskPool):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # A task is looked up in the thread's current app, which by default is the process's.
        self.executor = ThreadPoolExecutor(self.limit, "rigci-task", self.app.set_current)


class _Consumer(Consumer):
    listener: CeleryListener

    def loop(self, _: Any, connection: Any, consumer: Any, *rest: Any) -> None:
        consumer.on_message = self.create_task_handler()
        consumer.consume()
        self.listener.report(None)
        while not self.listener.closed.is_set():
            self.perform_pending_operations()
            with contextlib.suppress(TimeoutError):
                connection.drain_events(timeout=1)
        raise _ClosedError

    def ensure_connected(self, conn: Any) -> Any:
        # Celery would back off for up to half a minute, and log every try.
        while not self.listener.closed.is_set():
            try:
                return conn.ensure_connection(max_retries=0, reraise_as_library_errors=False)
            except Exception as error:
                self.listener.report(error)
                self.listener.closed.wait(_RETRY_SECONDS)
        raise _ClosedError

    def on_connection_error_before_connected(self, exc: Exception) -> None:
        self.listener.report(exc)

    def on_connection_error_after_connected(self, exc: Exception) -> None:
        self.listener.report(exc)
        connection, self.connection = self.connection, None
        with contextlib.suppress(Exception):
            if connection:
                connection.collect(socket_timeout=1)
        self.listener.closed.wait(_RETRY_SECONDS / 2)
