"""Telling the server, again and again, what this worker has, and passing its orders on."""

import contextlib
import logging
import threading
from collections.abc import Callable

from pydantic import ValidationError

from flows.errors import NotAllowedError, RigciError
from flows.wire.worker import Orders, Presence
from workers.uplink import RefusedError, UnreachableError, Uplink

_LONGEST_INTERVAL = 5.0
_RETRY_SECONDS = 0.5
_log = logging.getLogger(__name__)


class Heartbeat:
    def __init__(
        self,
        uplink: Uplink,
        presence: Callable[[], Presence],
        obey: Callable[[Orders], None],
        give_up: Callable[[RigciError], None],
    ) -> None:
        self.accepted = threading.Event()
        self._uplink = uplink
        self._presence = presence
        self._obey = obey
        self._give_up = give_up
        self._interval = _LONGEST_INTERVAL
        self._wake = threading.Event()
        self._ended = False
        self._failing = False
        self._thread = threading.Thread(target=self._run, name="rigci-heartbeat", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def soon(self) -> None:
        self._wake.set()

    def end(self) -> None:
        """Say goodbye once. A server that misses it notices the silence."""
        self._ended = True
        self._wake.set()
        if self.accepted.is_set():
            last = self._presence().model_copy(update={"leaving": True})
            with contextlib.suppress(RigciError):
                self._uplink.send("POST", "/heartbeat", last, timeout=2)

    def _run(self) -> None:
        while not self._ended:
            self._wake.clear()
            try:
                self._beat()
            except UnreachableError as error:
                self._complain(f"cannot reach the server at {self._uplink.server}: {error}")
            except RefusedError as refusal:
                if fatal := self._fatal(refusal):
                    self._give_up(fatal)
                    return
                self._complain(f"the server at {self._uplink.server} refuses: {refusal}")
            except ValidationError:
                self._complain(f"the answer from {self._uplink.server} is not a rigci server's")
            except Exception:
                # Without heartbeats every job here would be lost, so this thread never dies.
                _log.exception("a heartbeat broke; this is a fault in rigci")
            self._wake.wait(_RETRY_SECONDS if self._failing else self._interval)

    def _beat(self) -> None:
        # One that hangs must leave time for another before the lease runs out.
        timeout = 2 * self._interval
        answer = self._uplink.send("POST", "/heartbeat", self._presence(), timeout=timeout)
        orders = Orders.model_validate_json(answer.content)
        self._interval = min(orders.lease / 4, _LONGEST_INTERVAL)
        if self._failing:
            _log.info("connected to the server at %s", self._uplink.server)
        self._failing = False
        self.accepted.set()
        self._obey(orders)

    def _complain(self, message: str) -> None:
        if not self._failing and not self._ended:
            _log.warning("%s; trying again until it works", message)
        self._failing = True

    def _fatal(self, refusal: RefusedError) -> RigciError | None:
        """What waiting will not mend."""
        server = self._uplink.server
        if refusal.status in (401, 403):
            return NotAllowedError(
                f"the server at {server} refuses the token in RIGCI_TOKEN: {refusal}"
            )
        if refusal.status in (409, 426):
            return RigciError(f"the server at {server} refuses this worker: {refusal}")
        # Once it has worked, a proxy's 404 is more likely an outage than a wrong address.
        if not self.accepted.is_set():
            return RigciError(f"{server} answers {refusal}; check `server` in the worker's config")
        return None
