"""Single-process mode: the farm's own server and worker, on SQLite and an in-memory broker."""

import errno
import os
import secrets
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rigci import sources
from rigci.checkout import LocalCheckout, find_flow
from rigci.client import Client, Json
from rigci.flows.errors import ConflictError, RigciError
from rigci.flows.wire.spec import JobSpec, RunOptions
from rigci.flows.yamlfile import load_file
from rigci.home import home, repositories, user
from rigci.orchestrator.config.server import local_config
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.runs import cancel, create
from rigci.orchestrator.runs.plan import draft_run
from rigci.orchestrator.server import Server
from rigci.orchestrator.store import jobs
from rigci.orchestrator.store.database import DatabaseError
from rigci.signals import cancelling, interrupting

if TYPE_CHECKING:
    from rigci.workers.agent.worker import Worker
    from rigci.workers.devices.config import DeviceConfig

DEFAULT_SLOTS = 4
_MIN_FREE = 20_000_000
_PROBE_BYTES = 256 << 10
_PROBE_SECONDS = 0.5
_FULL_PROBES = 6
"""A test may fill the disk for a moment, and free it again."""
_NO_ROOM = 507


class _LocalClient(Client):
    """It does not wait for a server that cannot go on."""

    failure: RigciError | None = None

    def _poll(self, run_id: int, after: int | None, wait: float) -> Json:
        if self.failure:
            raise self.failure
        return super()._poll(run_id, after, wait)


@contextmanager
def local_farm(
    checkout: LocalCheckout | None = None, *, listen: str | None = None, only_runs: bool = False
) -> Iterator["LocalFarm"]:
    """A server on the local runs. With `listen` it also has pages there, with no sign-in."""
    folder = home()
    config = local_config(folder, repositories(folder), listen)
    with ExitStack() as stack:
        stack.enter_context(interrupting())
        scope = f"local-{secrets.token_hex(4)}"
        server = Server(config, scope=scope, open_to_owner=bool(listen), only_runs=only_runs)
        stack.enter_context(server)
        client = stack.enter_context(_LocalClient(server.url, server.token(user(), Role.ADMIN)))
        yield LocalFarm(server, client, checkout, stack)


class LocalFarm:
    def __init__(
        self, server: Server, client: _LocalClient, checkout: LocalCheckout | None, stack: ExitStack
    ) -> None:
        self.server = server
        self.client = client
        self._farm = server.farm
        self._checkout = checkout
        self._stack = stack
        self._started: list[int] = []
        self._workers: list[Worker] = []

    def start_worker(
        self,
        *,
        devices: Sequence["DeviceConfig"] = (),
        slots: int | None = None,
        fork: bool = False,
    ) -> None:
        from rigci.workers.agent.worker import Worker
        from rigci.workers.config import WorkerConfig
        from rigci.workers.sandbox.policy import Policy

        config = WorkerConfig.model_construct(
            name=self._farm.scope,
            server=self.server.url,
            broker=self._farm.config.broker,
            workdir=self._farm.config.data / "worker",
            slots=slots or max(DEFAULT_SLOTS, len(devices)),
            forks=True,
            min_free=_MIN_FREE,
            devices=tuple(devices),
        )
        Policy(config, local=True).check(fork=fork)
        worker = Worker(config, self.server.token(config.name, Role.WORKER), local=True)
        self._stack.callback(worker.stop)
        # First, or the server would take the stopped jobs for lost ones and try them again.
        self._stack.callback(self._cancel_started)
        self._workers.append(worker)
        threading.Thread(target=self._watch_disk, name="rigci-disk", daemon=True).start()
        worker.start()

    def _watch_disk(self) -> None:
        """A farm's worker waits until the server has room, or is mended. Here nobody would come."""
        folder, full = self._farm.config.data, 0
        while not self._farm.stopping.wait(_PROBE_SECONDS):
            if damage := self._farm.database.damage:
                self._fail(damage)
            full = full + 1 if _is_full(folder) else 0
            if full >= _FULL_PROBES or self.server.app.state.responses[_NO_ROOM]:
                remedy = "free some space, or set RIGCI_HOME to a folder on another disk"
                message = f"the disk that holds {folder} is full, so the run was stopped; {remedy}"
                self._fail(RigciError(message))

    def _fail(self, failure: RigciError) -> None:
        """End the jobs and the command, without needing to store anything."""
        self.client.failure = failure
        self._farm.stopping.set()
        for worker in self._workers:
            worker.give_up(failure)

    def start_worker_for(self, run_id: int, virtual: Sequence[str] = ()) -> None:
        """A worker that can redo a stored run; by default with the virtual devices that it had."""
        with self._farm.read() as db:
            specs = [job.spec for job in jobs.of_run(db, run_id)]
        socs = virtual or sources.virtual_socs(self.client.run(run_id))
        self.start_worker(devices=_devices(specs, socs), fork=any(one.trust.fork for one in specs))

    def start(self, flow: str, options: RunOptions | None = None, base: str | None = None) -> int:
        """Start a flow on the checkout's working tree as it is now. Returns the run's id."""
        assert self._checkout is not None
        chosen = find_flow(self._checkout, flow)
        source = sources.working_tree(self._farm, self._checkout, chosen, options, base)
        return self._start(source)

    def start_with_worker(
        self, source: sources.Source, virtual: Sequence[str], slots: int | None
    ) -> int:
        draft = draft_run(self._farm, source.origin, source.flow, source.options)
        devices = _devices(draft.specs, virtual or source.virtual)
        self.start_worker(devices=devices, slots=slots, fork=source.origin.fork)
        return self._start(source)

    def cancelling(self, run_id: int) -> AbstractContextManager[None]:
        self._started.append(run_id)
        return cancelling(run_id, lambda: self._cancel(run_id))

    def _start(self, source: sources.Source) -> int:
        run_id = create.start_run(self._farm, source.origin, source.flow, source.options)
        self._started.append(run_id)
        return run_id

    def _cancel_started(self) -> None:
        while self._started:
            self._cancel(self._started.pop())

    def _cancel(self, run_id: int) -> None:
        try:
            with suppress(ConflictError):  # It has ended.
                cancel.cancel_run(self._farm, run_id, user())
        except DatabaseError as error:
            self._fail(self.client.failure or error)


def _is_full(folder: Path) -> bool:
    """By trying, since a quota or a lack of inodes does not show in the free space."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return False


def _devices(specs: Sequence[JobSpec], virtual: Sequence[str]) -> Sequence["DeviceConfig"]:
    from rigci.workers.devices.config import DevicesFile
    from rigci.workers.devices.pool import local_devices

    if (file := os.environ.get("RIGCI_DEVICES")) and not virtual:
        return load_file(file, DevicesFile).devices if any(s.job.device for s in specs) else ()
    # Looking for phones starts an adb server, so it waits until a job wants one.
    return local_devices(virtual) if any(spec.job.device for spec in specs) else ()
