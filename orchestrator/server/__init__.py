"""A running server: its parts put together, started and stopped."""

from contextlib import suppress
from functools import partial
from types import TracebackType
from typing import Self

from starlette.requests import Request
from starlette.responses import JSONResponse

from rigci import VERSION
from rigci.orchestrator.api.app import create_app
from rigci.orchestrator.config.server import ServerConfig
from rigci.orchestrator.farm import Duty, Farm
from rigci.orchestrator.lab.dispatch import Dispatcher
from rigci.orchestrator.lab.secrets import warn_of_unset_secrets
from rigci.orchestrator.model.records import FARM, Caller, Role
from rigci.orchestrator.operations import retention
from rigci.orchestrator.runs.scheduler import Scheduler
from rigci.orchestrator.server import loops
from rigci.orchestrator.server.listener import HttpListener, bind
from rigci.orchestrator.server.loops import Loop
from rigci.orchestrator.store import tokens
from rigci.orchestrator.store.database import DatabaseError
from rigci.orchestrator.triage import judge


class Server:
    def __init__(
        self,
        config: ServerConfig,
        *,
        scope: str = FARM,
        open_to_owner: bool = False,
        only_runs: bool = False,
    ) -> None:
        """With `open_to_owner`, requests at the loopback address need no token."""
        self.farm = farm = Farm(config, scope)
        if farm.mode.serves_others:
            from rigci.orchestrator.operations import storage

            storage.prepare(farm)
        self._dispatcher = Dispatcher(farm)
        self.app = create_app(farm, open_to_owner=open_to_owner, only_runs=only_runs)
        self.app.add_route("/healthz", self._health, include_in_schema=False)
        pages = open_to_owner or farm.mode.serves_others
        if pages:
            # Imported here, as are a farm's duties, so that a local run does not wait for them.
            from rigci.orchestrator import web

            web.mount(self.app, farm)
        duties = self._scheduling_duties(lasting=pages)
        host, port = config.address
        listening = bind(host, port)
        port = listening.getsockname()[1]
        host = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(
            host, f"[{host}]" if ":" in host else host
        )
        self.url = f"http://{host}:{port}"
        """Where it listens. Links use `farm.url`."""
        farm.url = (config.url or self.url).rstrip("/")
        self._listener = HttpListener(self.app, listening, sockets=farm.mode.serves_others)
        self._election = loops.Election(farm, port, self._wake_duties)
        self._scope_lock = loops.scope_lock(farm, scope)
        signals = farm.database.signals
        self._loops = [Loop(duty, signals, self.schedules) for duty in duties]
        self._loops += [Loop(duty, signals, lambda: True) for duty in self._own_duties()]

    def _scheduling_duties(self, *, lasting: bool) -> list[Duty]:
        """What only the server that schedules does."""
        farm = self.farm
        duties = [
            *Scheduler(farm, self._dispatcher.send, judge.judge).duties(),
            *judge.duties(farm),
        ]
        if farm.bucket:
            from rigci.orchestrator.operations.storage import log_duty

            duties.append(log_duty(farm))
        else:
            duties.append(retention.duty(farm, lasting=lasting))
        if farm.mode.follows_forges:
            from rigci.orchestrator.server.duties import repository_duties

            warn_of_unset_secrets(farm)
            duties += repository_duties(farm)
        return duties

    def _own_duties(self) -> list[Duty]:
        """What every server does, whether it schedules or not."""
        farm = self.farm
        if not farm.mode.elects_scheduler:
            return [Duty(name="scopes", step=partial(loops.close_dead_scopes, farm), every=2)]
        duties = [Duty(name="election", step=self._election.stand, every=farm.config.lease / 8)]
        if not farm.database.is_sqlite:
            relay = partial(farm.database.relay_signals, self.farm.stopping)
            duties.append(Duty(name="signals", step=relay, every=0))
        if farm.bucket:
            from rigci.orchestrator.operations.storage import mirror_duties

            # Each has mirrors of its own to keep up to date, and to pack.
            duties += [*mirror_duties(farm), retention.duty(farm, lasting=True)]
            # Before any visitor needs it, since the store may be out by then.
            duties.append(Duty(name="pages' key", step=self.app.state.tickets.load_key, every=5))
        return duties

    def schedules(self) -> bool:
        return not self.farm.mode.elects_scheduler or self._election.leading()

    def token(self, name: str, role: Role) -> str:
        """A token that is not stored, and ends with this process."""
        token = tokens.generate()
        self.farm.guests[tokens.digest(token)] = Caller(name=name, role=role)
        return token

    def start(self) -> None:
        if not self.farm.mode.elects_scheduler:
            self._scope_lock.acquire()
            loops.close_dead_scopes(self.farm)
        self._listener.start()
        self._dispatcher.start()
        for loop in self._loops:
            loop.start()

    def stop(self) -> None:
        self.farm.stopping.set()
        for loop in self._loops:
            loop.stop()
        self._listener.stop(wait=self.farm.mode.serves_others)
        self._dispatcher.stop()
        for loop in self._loops:
            loop.join(seconds=5)
        with suppress(DatabaseError):
            if self.farm.mode.elects_scheduler:
                self._election.resign()
            else:
                loops.close_scope(self.farm, self.farm.scope, self._scope_lock)
        self.farm.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        self.stop()

    def _wake_duties(self) -> None:
        for loop in self._loops:
            loop.wake()

    def _health(self, _: Request) -> JSONResponse:
        """A broker that fails later leaves it ready, since running jobs still need the server."""
        with self.farm.read():
            ready = self._dispatcher.reached.is_set()
        broker = "ok" if ready and not self.farm.broker_trouble else "unreachable"
        facts = {
            "ready": ready,
            "version": VERSION,
            "schedules": self.schedules(),
            "broker": broker,
        }
        return JSONResponse(facts, 200 if ready else 503)
