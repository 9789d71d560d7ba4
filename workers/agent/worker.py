"""A worker: its queue, its devices, the attempts that it holds, and its heartbeat."""

import contextlib
import itertools
import logging
import secrets
import threading
import time
from collections.abc import Callable

from pydantic import ValidationError

from rigci import VERSION
from rigci.flows.aging import READING_SECONDS
from rigci.flows.errors import InputError, NotAllowedError, RigciError
from rigci.flows.fields import IN_MEMORY
from rigci.flows.wire.calls import CALL_TASK
from rigci.flows.wire.protocol import PROTOCOL, known_keys
from rigci.flows.wire.transport import RefusedError, UnreachableError
from rigci.flows.wire.worker import (
    ATTEMPT_TASK,
    LONGEST_INTERVAL,
    POKE_TASK,
    DeviceState,
    Orders,
    Presence,
    heartbeat_interval,
)
from rigci.workers.agent.listener import Listener, MemoryListener
from rigci.workers.agent.uplink import Uplink
from rigci.workers.config import WorkerConfig
from rigci.workers.devices.pool import DevicePool
from rigci.workers.job.attempt import Attempt
from rigci.workers.job.environment import Host
from rigci.workers.job.sequence import describe
from rigci.workers.process import system
from rigci.workers.workspace.workdir import Workdir, ages_of, sweep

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
        self._interval = LONGEST_INTERVAL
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
        self._interval = heartbeat_interval(orders.lease)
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


STOP_SECONDS = 15.0
"""How long stopped jobs get to end and to report, before the server is left to notice."""

_SWEEP_SECONDS = 3600.0


class Worker:
    def __init__(self, config: WorkerConfig, token: str, *, local: bool = False) -> None:
        self._config = config
        self._uplink = Uplink(config.server, token)
        self._heartbeat = Heartbeat(self._uplink, self._presence, self._obey, self.give_up)
        self._listener = self._make_listener()
        workdir = Workdir(config.workdir)
        self._host = Host(
            config=config,
            token=token,
            local=local,
            workdir=workdir,
            devices=DevicePool(config.devices, workdir.path, self._heartbeat.soon, config.min_free),
            slots=threading.Semaphore(config.slots),
        )
        self._desk = self._host.desk
        self._instance = secrets.token_hex(8)
        self._sequence = itertools.count()
        self._attempts: dict[int, Attempt] = {}
        self._changed = threading.Condition()
        self._draining = False
        self._stopping = False
        self._failure: RigciError | None = None
        self._sweep_wanted = threading.Event()
        self._disk_trouble = ""
        self._closing = threading.Lock()
        self._closed = False

    def _make_listener(self) -> Listener:
        tasks: dict[str, Callable[..., None]] = {
            ATTEMPT_TASK: self._take,
            POKE_TASK: self._heartbeat.soon,
            CALL_TASK: self._answer,
        }
        if self._config.broker == IN_MEMORY:
            return MemoryListener(self._config, tasks)
        from rigci.workers.agent.consumer import CeleryListener  # Slow to import.

        return CeleryListener(self._config, tasks)

    def start(self) -> None:
        """Return once the worker takes jobs, or has been told to leave."""
        try:
            self._host.workdir.free_bytes()
        except OSError as error:
            raise InputError(f"cannot use the `workdir`: {describe(error)}") from error
        if not self._host.local:
            for fork in {False, self._config.forks}:
                self._host.policy.check(fork=fork)
        self._listener.start()
        self._host.devices.start()
        while not (self._listener.tried.wait(0.05) or self._draining):
            pass
        self._heartbeat.start()
        while not (self._heartbeat.accepted.wait(0.05) or self._draining):
            pass
        if self._failure:
            self.wait()
        threading.Thread(target=self._sweep, name="rigci-retention", daemon=True).start()

    @property
    def ready(self) -> bool:
        return self._heartbeat.accepted.is_set() and not (self._listener.trouble or self._draining)

    def drain(self) -> None:
        """Take no new job. `wait` returns when the running ones have ended."""
        self._host.shutdown.note_signal()
        with self._changed:
            self._draining = True
            self._changed.notify_all()
            if self._attempts:
                self._heartbeat.soon()

    def stop(self) -> None:
        """End the running jobs, so that the server has them redone, and leave."""
        with self._changed:
            self._stopping = True
            self.drain()
            for attempt in self._attempts.values():
                attempt.interrupt()
            if not self._changed.wait_for(lambda: not self._attempts, STOP_SECONDS):
                for attempt in self._attempts.values():
                    attempt.drop()
                self._changed.wait_for(lambda: not self._attempts, STOP_SECONDS)
        self._close()

    def wait(self) -> None:
        """Block until the worker has left. Raises RigciError if the server turned it away."""
        with self._changed:
            while not (self._closed or (self._draining and not self._attempts)):
                self._changed.wait(0.5)  # On Windows, no signal interrupts a wait.
        self._close()
        if self._failure:
            raise self._failure

    def _close(self) -> None:
        with self._closing:
            if self._closed:
                return
            self._listener.close()
            self._sweep_wanted.set()
            self._heartbeat.end()
            self._desk.release(self._desk.tickets(), "the device's worker is stopping")
            self._host.devices.stop()
            self._uplink.close()
            with self._changed:
                self._closed = True
                self._changed.notify_all()

    def _take(self, number: int) -> None:
        """The attempt task. A message may come twice, or long after it was meant."""
        with self._changed:
            leaving = self._stopping or (self._draining and not self._attempts)
            if leaving or number in self._attempts:
                return
            attempt = self._attempts[number] = Attempt(number, self._host, self._uplink)
        while successor := self._run(attempt):
            attempt = successor

    def _run(self, attempt: Attempt) -> Attempt | None:
        reported = False
        try:
            reported = attempt.run(self._news_of, lambda: self.ready)
        finally:
            with self._changed:
                del self._attempts[attempt.number]
                successor, attempt.successor = None if self._failure else attempt.successor, None
                if successor:
                    self._attempts[successor.number] = successor
                    if self._stopping:
                        successor.interrupt()
                if self._draining:
                    self._changed.notify_all()
            if not reported:
                # The server keeps its slot and device out of service until it is off the list.
                self._heartbeat.soon()
        return successor

    def _answer(self, serial: str, call_id: str) -> None:
        """On a thread of its own, since a shell may stay open for days."""
        from rigci.workers.desk.calls import answer

        devices = self._host.devices
        if not self._stopping and serial in [report.serial for report in devices.reports()]:
            call = (self._uplink, devices, self._desk.seat(serial), call_id)
            threading.Thread(target=answer, args=call, name="rigci-call", daemon=True).start()

    def _release(self, tickets: tuple[str, ...]) -> None:
        self._desk.release(tickets)
        self._heartbeat.soon()

    def _obey(self, orders: Orders) -> None:
        if orders.released:
            threading.Thread(target=self._release, args=[orders.released], daemon=True).start()
        if orders.spared is not None:
            self._host.devices.spare(orders.spared)
        with self._changed:
            for number in self._attempts.keys() & set(orders.cancel):
                self._attempts[number].cancel()
            for number in self._attempts.keys() & set(orders.lost):
                self._attempts[number].drop()

    def give_up(self, failure: RigciError) -> None:
        """End the running jobs, and report nothing more of them."""
        with self._changed:
            self._failure = failure
            self._stopping = True
            for attempt in self._attempts.values():
                attempt.drop()
            self.drain()

    def _presence(self) -> Presence:
        trouble = self._check_disk() or self._listener.trouble
        with self._changed:
            # Its lease is left to run out, so that the job is redone elsewhere.
            stuck = [number for number, attempt in self._attempts.items() if attempt.stuck]
            if stuck:
                trouble = f"stuck in attempt {stuck[0]}; check its disks and mounts"
            return Presence(
                name=self._config.name,
                version=VERSION,
                protocol=PROTOCOL,
                instance=self._instance,
                sequence=next(self._sequence),
                slots=self._config.slots,
                labels=tuple(dict.fromkeys((*system.labels(), *self._config.labels))),
                capabilities=(*self._host.policy.capabilities, *known_keys()),
                forks=self._config.forks,
                draining=self._draining,
                trouble=trouble,
                devices=self._host.devices.reports(),
                attempts=tuple(number for number in self._attempts if number not in stuck),
                kept=self._desk.tickets(),
            )

    def _news_of(self, serial: str | None) -> Presence | None:
        """A heartbeat to go with an outcome, if the next job must not come to the same place."""
        reports = self._host.devices.reports() if serial else ()
        ready = [report.serial for report in reports if report.state is DeviceState.READY]
        if (serial and serial not in ready) or self._check_disk():
            return self._presence()
        return None

    def _check_disk(self) -> str:
        try:
            free = self._host.workdir.free_bytes()
            trouble = f"its disk is nearly full, with {free // 10**6} MB free (see `min-free`)"
            trouble = trouble if free < self._config.min_free else ""
        except OSError as error:
            trouble = f"cannot use its workdir: {describe(error)}"
        if trouble and not self._disk_trouble:
            _log.warning("the worker takes no job: %s", trouble)
            self._sweep_wanted.set()
        self._disk_trouble = trouble
        return trouble

    def _sweep(self) -> None:
        config, workdir, due = self._config, self._host.workdir, 0.0
        while not self._listener.closed.is_set():
            try:
                if self._disk_trouble or time.monotonic() >= due:
                    due = time.monotonic() + _SWEEP_SECONDS
                    sweep(workdir, config.keep, config.min_free, time.time())
                else:
                    ages_of(workdir, time.time())
            except OSError as error:
                _log.warning("cannot clear out old workspaces: %s", describe(error))
            if self._disk_trouble:
                self._heartbeat.soon()
            self._sweep_wanted.wait(10 if self._disk_trouble else READING_SECONDS)
            self._sweep_wanted.clear()
