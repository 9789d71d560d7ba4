"""The life of an attempt on a worker: claim it, run it, report it, and take the next."""

import contextlib
import logging
import secrets
import time
from collections.abc import Callable

from pydantic import ValidationError

from rigci.flows.errors import RigciError
from rigci.flows.wire.outcome import Outcome
from rigci.flows.wire.protocol import NEXT_NONCE
from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.transport import RefusedError
from rigci.flows.wire.worker import Assignment, Presence
from rigci.workers.agent.masking import masked_logging
from rigci.workers.agent.spool import Delivery, Spool
from rigci.workers.agent.uplink import Channel, StoppedError, Uplink
from rigci.workers.job.environment import Host
from rigci.workers.job.sequence import (
    fault,
)
from rigci.workers.job.work import Job
from rigci.workers.steps.context import StepEnd

News = Callable[[str | None], Presence | None]
"""Given the device of a job that has ended, a heartbeat that cannot wait."""

STUCK_SECONDS = 3600.0

_log = logging.getLogger(__name__)


class Attempt:
    def __init__(self, number: int, host: Host, uplink: Uplink, nonce: str = "") -> None:
        self.number = number
        self.successor: Attempt | None = None
        """The one that the server handed over when it took this one's outcome."""
        self._host = host
        self._uplink = uplink
        self._channel = Channel(uplink, number, nonce)
        self._handed: Assignment | None = None
        self._order: StepEnd | None = None
        self._asked: float | None = None

    @property
    def stuck(self) -> bool:
        """A job asks for its orders whenever it waits. One that hangs in the kernel cannot."""
        asked = self._asked
        return asked is not None and time.monotonic() - asked > STUCK_SECONDS

    def cancel(self) -> None:
        self._order = self._order or StepEnd(Status.CANCELLED, Reason.CANCELLED, "cancelled")

    def interrupt(self) -> None:
        """Stop, and have the server give the job to another worker."""
        message = f"the worker {self._host.config.name} was stopped"
        self._order = StepEnd(Status.ERROR, Reason.WORKER_LOST, message)

    def drop(self) -> None:
        """Stop, and send nothing more."""
        self._channel.gone.set()

    def run(self, news_of: News, takes_more: Callable[[], bool]) -> bool:
        """Whether the server took the outcome."""
        assignment = self._host.admit(self._handed) if self._handed else self._claim()
        if assignment is None:
            return False
        job = assignment.spec.job.name
        facts = {"run": assignment.run, "attempt": self.number, "job": job}
        log = logging.LoggerAdapter(_log, {**facts, "device": assignment.device})
        about = f"attempt {self.number} ({job}, run {assignment.run})"
        log.info("%s started", about)
        try:
            log.info("%s ended: %s", about, self._run(assignment, news_of, takes_more))
        except StoppedError:
            log.warning("%s was dropped, since this worker no longer holds its lease", about)
        except RefusedError as error:
            log.warning("%s was dropped, since the server refuses it: %s", about, error)
        else:
            return True
        return False

    def _claim(self) -> Assignment | None:
        channel = self._channel
        try:
            answer = channel.patiently(
                lambda: channel.send("POST", "/claim"), lambda: self._order is not None
            )
            return self._host.admit(Assignment.model_validate_json(answer.content))
        except (StoppedError, RefusedError, ValidationError) as error:
            # A validation error would quote the assignment, with its secrets.
            why = error if isinstance(error, RefusedError) else "the answer is unreadable"
            end = self._order or fault(f"the worker could not claim the job: {why}")
        # The server may have counted the claim. Told nothing, it waits for the lease to run out.
        with contextlib.suppress(StoppedError, RigciError):
            outcome = Outcome(status=end.status, reason=end.reason, message=end.message)
            channel.send("POST", "/finish", outcome, timeout=5)
        return None

    def _run(self, assignment: Assignment, news_of: News, takes_more: Callable[[], bool]) -> str:
        host = self._host
        spool = Spool(host.workdir.path, host.secrets(assignment), assignment.limits.log)
        job = Job(host, assignment, self._channel, spool, self._orders)
        delivery = Delivery(self._channel, spool, lambda: job.timeline.results)
        with masked_logging(spool.secrets), contextlib.closing(spool), contextlib.closing(delivery):
            self._asked = time.monotonic()
            outcome = job.run()
            self._asked = None
            outcome = outcome.model_copy(update={"presence": news_of(assignment.device)})
            nonce, asking = secrets.token_hex(16), dict[str, str]()

            def headers() -> dict[str, str]:
                """Once it has asked, the server may have claimed an attempt for it."""
                asking.update({NEXT_NONCE: nonce} if takes_more() else {})
                return asking

            answer = delivery.finish(outcome, headers)
        # One that is unreadable is left to its lease.
        with contextlib.suppress(ValidationError):
            if answer and (handed := Assignment.model_validate_json(answer)):
                self.successor = Attempt(handed.attempt, host, self._uplink, nonce)
                self.successor._handed = handed
        if outcome.status is Status.ERROR:
            return f"{outcome.status} ({outcome.message})"
        return outcome.status

    def _orders(self) -> StepEnd | None:
        self._asked = time.monotonic()
        if self._channel.gone.is_set():
            return StepEnd(Status.ERROR, Reason.WORKER_LOST, "the lease is gone")
        return self._order
