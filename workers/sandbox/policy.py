"""Which sandbox a job gets on this worker, and what the job sees and reaches from there."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from rigci.flows.errors import InputError, RigciError
from rigci.flows.wire.spec import CONTAINER, FORK_CONTAINER, TRY, TRY_CONTAINER
from rigci.flows.wire.worker import Assignment
from rigci.workers.config import WorkerConfig
from rigci.workers.devices.adb import AdbServer
from rigci.workers.devices.config import AdbConfig, BoardConfig, SshConfig
from rigci.workers.devices.lease import Lease
from rigci.workers.process import system
from rigci.workers.process.commands import (
    UNCONFINED,
    Command,
    Running,
    Sandbox,
    deadline,
    run_process,
)
from rigci.workers.sandbox import view
from rigci.workers.sandbox.adbgate import Phone
from rigci.workers.sandbox.bubblewrap import Bubblewrap
from rigci.workers.sandbox.container import Container, Image, engine_of
from rigci.workers.sandbox.network import Address, Network, has_programs, resolver_settings
from rigci.workers.sandbox.view import View
from rigci.workers.workspace.workdir import Slot

_PORTS = {"http": 80, "https": 443, "git": 9418}
_REDIS_PORT = 6379
_PLACEHOLDERS = ("workspace", "scratch", "cache", "mirror")


class NoSandboxError(InputError):
    """Its arguments are the cause and the remedy."""

    def __str__(self) -> str:
        return "; ".join(self.args)


class Wrapped(Sandbox):
    """The operator's own sandbox: a command that goes before each of the job's."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = words

    def start(self, command: Command) -> Running:
        return super().start(replace(command, argv=[*self._words, *command.argv]))


class Policy:
    def __init__(
        self,
        config: WorkerConfig,
        serials: Callable[[], Iterable[str]] = tuple,
        *,
        local: bool = False,
    ) -> None:
        self._config = config
        self._serials = serials
        self._local = local

    def uses_bubblewrap(self, *, fork: bool) -> bool:
        if self._config.wrapper or self._config.sandbox == "none":
            return False
        return fork or (sys.platform == "linux" and not self._local)

    @cached_property
    def engine(self) -> str | None:
        return engine_of(self._config)

    @property
    def _trusts_tries(self) -> bool:
        return self._config.tries == "trusted"

    @cached_property
    def takes_tries(self) -> bool:
        """And shells on its virtual devices, which also run any user's commands on the host."""
        if self._config.tries != "auto":
            return self._trusts_tries
        return self._config.forks or (self.uses_bubblewrap(fork=False) and has_programs())

    @cached_property
    def capabilities(self) -> tuple[str, ...]:
        # The network of docker's containers is root's, so no fork's could be confined.
        for_forks = self.engine == "podman" and self.uses_bubblewrap(fork=True)
        able = {
            CONTAINER: self.engine,
            FORK_CONTAINER: self._config.forks and for_forks,
            TRY: self.takes_tries,
            TRY_CONTAINER: self.takes_tries and (self.engine if self._trusts_tries else for_forks),
        }
        return tuple(name for name in able if able[name])

    @cached_property
    def hidden(self) -> tuple[Path, ...]:
        """What no job sees, but for its own folders."""
        config = self._config
        paths = (config.workdir, system.private_temp(), *config.hide, *view.service_sockets())
        return tuple(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))

    @cached_property
    def _shown(self) -> tuple[Path, ...]:
        return tuple(Path(os.path.realpath(path)) for path in self._config.show)

    def wholly_shown(self) -> list[Path]:
        """What the repository's own jobs see of hidden folders, with nothing hidden in it again."""
        return [one for one in self._shown if not any(one in up.parents for up in self.hidden)]

    def check(self, *, fork: bool) -> None:
        """Make such a sandbox, or raise NoSandboxError."""
        if not self.uses_bubblewrap(fork=fork):
            return
        said = bytearray()
        try:
            if sys.platform != "linux":
                raise RigciError("bubblewrap runs only on Linux")
            with tempfile.TemporaryDirectory(dir=system.private_temp()) as folder:
                seen = self._fork_view(Path(folder), {}) if fork else self._own_view()
                with Bubblewrap(seen, Network() if fork else None) as sandbox:
                    argv, stop = ["sh", "-c", ":"], deadline(60)
                    ended = run_process(
                        argv, output=said.extend, stop=stop, env={}, sandbox=sandbox
                    )
            if not ended.ok:
                raise RigciError(said.decode(errors="replace") or ended.describe())
        except (RigciError, OSError) as error:
            whose = "a fork's code" if fork else "jobs"
            raise NoSandboxError(f"no sandbox for {whose}: {error}", self._remedy(fork)) from None

    def _remedy(self, fork: bool) -> str:
        needs = "bubblewrap, perl, slirp4netns and iproute2" if fork else "bubblewrap and perl"
        remedy = f"install {needs}, and allow unprivileged user namespaces"
        if not self._local:
            remedy += ", or give the worker a `wrapper`, or `sandbox: none` if it needs none"
        return f"{remedy} (see docs/how-to/sandbox.md)"

    @contextmanager
    def confining(
        self, assignment: Assignment, slot: Slot, env: Mapping[str, str], lease: Lease | None
    ) -> Iterator[Sandbox]:
        """`env` holds the job's variables, which name its temporary folder and its SDKs."""
        with self._sandbox(assignment, slot, env, lease) as sandbox:
            if lease and assignment.spec.trust.fork and isinstance(sandbox, Bubblewrap):
                # It has a server of its own.
                for name in ("ADB_SERVER_SOCKET", "ANDROID_ADB_SERVER_PORT", "RIGCI_ADB_HOST"):
                    lease.env.pop(name, None)
            with lease.confined(sandbox) if lease and lease.virtual else nullcontext():
                yield sandbox

    def _sandbox(
        self, assignment: Assignment, slot: Slot, env: Mapping[str, str], lease: Lease | None
    ) -> Sandbox:
        if words := self._config.wrapper:
            for name in _PLACEHOLDERS:
                words = tuple(one.replace(f"{{{name}}}", str(getattr(slot, name))) for one in words)
            return Wrapped(words)
        if not self.uses_bubblewrap(fork=assignment.spec.trust.fork):
            return UNCONFINED
        own = self._own_folders(assignment, slot, env["TMPDIR"], lease)
        if not assignment.spec.trust.fork:
            own = replace(own, stand_ins=tuple(view.ssh_settings(slot.folder)))
            return Bubblewrap(self._own_view().plus(own))
        return Bubblewrap(
            self._fork_view(slot.folder, env).plus(own), self._network(assignment, lease)
        )

    def container(
        self, image: Image, assignment: Assignment, slot: Slot, temp: str, lease: Lease | None
    ) -> Container:
        assert self.engine
        seen, network = self._own_folders(assignment, slot, temp, lease), None
        if assignment.spec.trust.fork:
            resolver = (_resolver(slot.folder), Path("/etc/resolv.conf"))
            seen, network = replace(seen, stand_ins=(resolver,)), self._network(assignment, lease)
        return Container(self.engine, image, seen, slot.folder / "pipes", network)

    def _own_folders(
        self, assignment: Assignment, slot: Slot, temp: str, lease: Lease | None
    ) -> View:
        """Other jobs use the mirror, and a device's chores run outside, so neither is written."""
        # With its parent, since a checkout may replace the workspace, and builds write beside it.
        writable = (slot.workspace.parent, slot.scratch, slot.cache, Path(temp))
        own = View(writable=writable, readable=(slot.mirror,) * assignment.spec.job.checkout)
        return own.plus(_device_folders(lease)) if lease and lease.virtual else own

    def at_desk(self, folder: Path, lease: Lease, fork: bool) -> Sandbox:
        """For a person's commands on a virtual device: a try's, without a workspace or a cache."""
        if not self.takes_tries:
            raise RigciError(
                f"a shell on {lease.serial} would run on the worker {self._config.name}, which "
                "takes no tries; `rigci doctor` there says why"
            )
        fork = fork or not self._trusts_tries
        if words := self._config.wrapper:
            for name in _PLACEHOLDERS:
                words = tuple(one.replace(f"{{{name}}}", str(folder)) for one in words)
            return Wrapped(words)
        if not self.uses_bubblewrap(fork=fork):
            return UNCONFINED
        if not fork:
            return Bubblewrap(self._own_view().plus(_device_folders(lease)))
        seen = self._fork_view(folder, {"PATH": os.environ.get("PATH", "")})
        network = Network(closed=list(self._lab_services(None)))
        return Bubblewrap(seen.plus(_device_folders(lease)), network)

    def _network(self, assignment: Assignment, lease: Lease | None) -> Network:
        """A fork's."""
        phone = None
        if lease and isinstance(lease.config, AdbConfig):
            phone = Phone(AdbServer(lease.config).address, lease.serial)
        forge = urlsplit(assignment.origin)
        port = forge.scheme in _PORTS and (forge.port or _PORTS[forge.scheme])
        return Network(
            closed=list(self._lab_services(assignment.device)),
            open=[(forge.hostname, port)] if forge.hostname and port else [],
            phone=phone,
        )

    def _lab_services(self, leased: str | None) -> Iterator[Address]:
        broker = urlsplit(self._config.broker)
        if broker.scheme != "memory" and broker.hostname:
            yield broker.hostname, broker.port or _REDIS_PORT
        for device in self._config.devices:
            address = device.console or "" if isinstance(device, BoardConfig) else ""
            if address.startswith(("socket:", "rfc2217:")):
                yield (console := urlsplit(address)).hostname or "", console.port
            if isinstance(device, AdbConfig):
                yield AdbServer(device).address
            elif isinstance(device, SshConfig) and device.serial != leased:
                yield device.host, None
        for host, _, port in (serial.rpartition(":") for serial in self._serials()):
            if host and port.isdecimal():  # A phone on the network.
                yield host, int(port)

    def _own_view(self) -> View:
        return View(whole_host=True, hidden=self.hidden, writable=self._shown)

    def _fork_view(self, folder: Path, env: Mapping[str, str]) -> View:
        place = Path(os.path.realpath("/etc/resolv.conf"))
        inherited = {name: env[name] for name in env if not name.startswith(("RIGCI_", "TMPDIR"))}
        tools = [path for path in view.tool_folders(inherited) if not self._hides(path.resolve())]
        return View(
            hidden=(*self.hidden, *self._private_settings),
            readable=(*tools, *(path.absolute() for path in self._config.fork_mounts)),
            stand_ins=((_resolver(folder), place),) if place.exists() else (),
        )

    def _hides(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.hidden))

    @cached_property
    def _private_settings(self) -> list[Path]:
        return list(view.private_settings())


def _device_folders(lease: Lease) -> View:
    root, folders = Path(lease.root), (Path(lease.folder), Path(lease.temp))
    return View(readable=(root,), hidden=(root / "store",), writable=folders)


def _resolver(folder: Path) -> Path:
    (file := folder / "resolv.conf").write_text(resolver_settings())
    return file
