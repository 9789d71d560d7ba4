"""The life of an attempt on a worker: claim it, run it, report it."""

import contextlib
import logging
from collections.abc import Callable

from flows.assignment import Assignment
from flows.presence import Presence
from flows.status import Reason, Status
from workers.delivery import Delivery
from workers.host import Host
from workers.job import Job
from workers.spool import Spool
from workers.steps.context import StepEnd
from workers.uplink import Channel, RefusedError, StoppedError, Uplink

News = Callable[[str | None], Presence | None]
"""Given the device of a job that has ended, a heartbeat that cannot wait."""
_log = logging.getLogger(__name__)


class Attempt:
    def __init__(self, number: int, host: Host, uplink: Uplink) -> None:
        self.number = number
        self._host = host
        self._channel = Channel(uplink, number)
        self._order: StepEnd | None = None

    def cancel(self) -> None:
        self._order = self._order or StepEnd(Status.CANCELLED, Reason.CANCELLED, "cancelled")

    def interrupt(self) -> None:
        """Stop, and have the server give the job to another worker."""
        message = f"the worker {self._host.config.name} was stopped"
        self._order = StepEnd(Status.ERROR, Reason.WORKER_LOST, message)

    def drop(self) -> None:
        """Stop, and send nothing more."""
        self._channel.gone.set()

    def run(self, news_of: News) -> bool:
        """Whether the server took the outcome."""
        try:
            claim = self._channel.patiently(lambda: self._channel.send("POST", "/claim"))
        except (StoppedError, RefusedError) as error:
            _log.debug("attempt %d is not this worker's to claim: %r", self.number, error)
            return False
        assignment = self._host.admit(Assignment.model_validate_json(claim.content))
        about = f"attempt {self.number} ({assignment.spec.job.name}, run {assignment.run})"
        _log.info("%s started", about)
        try:
            _log.info("%s ended: %s", about, self._run(assignment, news_of))
        except StoppedError:
            _log.warning("%s was dropped, since this worker no longer holds its lease", about)
        except RefusedError as error:
            _log.warning("%s was dropped, since the server refuses it: %s", about, error)
        else:
            return True
        return False

    def _run(self, assignment: Assignment, news_of: News) -> str:
        host = self._host
        spool = Spool(host.workdir.path, host.secrets(assignment), assignment.limits.log)
        job = Job(host, assignment, self._channel, spool, self._orders)
        delivery = Delivery(self._channel, spool, lambda: job.timeline.results)
        with contextlib.closing(spool), contextlib.closing(delivery):
            outcome = job.run()
            delivery.finish(outcome.model_copy(update={"presence": news_of(assignment.device)}))
        if outcome.status is Status.ERROR:
            return f"{outcome.status} ({outcome.message})"
        return outcome.status

    def _orders(self) -> StepEnd | None:
        if self._channel.gone.is_set():
            return StepEnd(Status.ERROR, Reason.WORKER_LOST, "the lease is gone")
        return self._order
