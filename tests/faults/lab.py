"""A farm of real processes in which every link can be cut, every disk filled, every clock set."""

import contextlib
import json
import os
import secrets
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import redis

from rigci import Client
from tests.e2e.farm import RIGCI, Farm, Service, healthy
from tests.faults.clock import Clock
from tests.faults.disks import Disks
from tests.faults.network import HUB
from tests.programs import ROOT
from tests.proxy import Proxy
from tests.repos import Repo
from tests.waiting import until

SOC = "SM8650"
DEVICE = {
    "kind": "virtual",
    "soc": SOC,
    "health": {"min-free": "1MB", "recheck": "1s"},
    "store-size": "10MB",  # It is on the worker's small disk.
}


@dataclass
class Station:
    """A worker, with what can fail around it."""

    name: str
    service: Service
    to_server: Proxy
    to_broker: Proxy


def _amend(service, **settings):
    config = Path(service.command[-1])
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))


class Lab(contextlib.ExitStack):
    """With `postgres` it has two servers, and the proxies play their load balancer.

    Each server and worker has a `clock`, and with `network` a `host`. With `store` the servers
    share no folder. With `release` all start as that release, and the upgrade brings the store.
    `disable` names safeguards that servers and workers go without.
    """

    def __init__(
        self,
        folder,
        *,
        lease,
        workers,
        slots=2,
        postgres=None,
        network=None,
        store=None,
        release=None,
        disk="128m",
        disable=(),
    ):
        super().__init__()
        self.folder = folder
        self.lease = lease
        self.postgres, self.network, self.store, self.release = postgres, network, store, release
        self.repo = Repo(folder / "project")
        self.repo.commit()
        self.witness = folder / "witness"
        """A folder that every job can write to, as `$WITNESS`, and that no fault touches."""
        self.witness.mkdir()
        self.stopped = set()
        """The services that a fault is keeping down."""
        self._slots, self._disable = slots, disable
        self._hub = HUB if network else "127.0.0.1"
        self._badge = secrets.token_hex(8)
        self.farm = Farm(
            folder,
            {"project": self.repo.path},
            database_url=postgres and postgres.new_database(),
            lease=f"{lease}s",
            env={"WITNESS": str(self.witness), "LAB_BADGE": self._badge},
        )
        try:
            self._start([f"lab-{number + 1}" for number in range(workers)], disk)
        except BaseException:
            self.close()
            raise

    def _start(self, names, disk):
        farm = self.farm
        # Tokens come first, since this process cannot open a database on the servers' small disk.
        if self.release:
            tokens = self.release.tokens(farm.config, ["admin", *names])
        else:
            tokens = {name: farm.token(name, "worker") for name in names}
            tokens["admin"] = farm.token("admin", "admin")
        farm.token = lambda name, _: tokens[name]
        self.disks = Disks({self.folder / "data": disk, **{self.folder / n: "96m" for n in names}})
        self.callback(self.disks.close)
        self.callback(self._end_strays)
        self.callback(farm.close)
        if self.network:
            farm.redis.command += ["--bind", "127.0.0.1", HUB, "--protected-mode", "no"]
        farm.redis.start()
        self.servers = [farm.server]
        if self.postgres:
            self.servers.append(farm.add_server("standby", start=False))
        for server in self.servers:
            self._confine(server)
            if self.network:
                self._move_to_its_host(server)
        if self.store and not self.release:
            self._use_store()
        self.token = tokens["admin"]
        self.front = self._proxy(farm.port)
        self.client = farm.client = Client(self.front.url, self.token)
        self.callback(self.client.close)
        self.stations = [self._station(name) for name in names]
        self.route_to(farm.server)
        farm.server.start()
        others = [*self.servers[1:], *(station.service for station in self.stations)]
        for service in others:
            service.start(wait=False)
        for service in others:
            service.wait_until_ready()

    def _station(self, name):
        to_server, to_broker = self._proxy(self.farm.port), self._proxy(self.farm.redis_port)
        service = self.farm.add_worker(
            name,
            start=False,
            server=to_server.url,
            broker=f"redis://{self._hub}:{to_broker.port}/0",
            slots=self._slots,
            labels=[name],
            devices=[DEVICE | {"serial": f"{name}-{x}"} for x in "ab"],
            **{"min-free": "10MB"},
        )
        self._confine(service)
        return Station(name, service, to_server, to_broker)

    def _proxy(self, port):
        return self.enter_context(contextlib.closing(Proxy(port, self._hub)))

    def _confine(self, service):
        service.clock = Clock(self.folder, service.log.stem)
        service.env = service.env | service.clock.env | (self.release.env if self.release else {})
        if self._disable:
            service.command[2:3] = ["tests.faults.sabotage", ",".join(self._disable)]
            service.env["PYTHONPATH"] = str(ROOT)
        service.command[:0] = self.disks.prefix
        if self.network:
            service.host = self.network.host()
            service.command[:0] = service.host.prefix

    def _move_to_its_host(self, server):
        listen = f"{server.host.address}:{urlsplit(server.url).port}"
        _amend(server, listen=listen, broker=f"redis://{HUB}:{self.farm.redis_port}/0")
        server.url, server.ready = f"http://{listen}", lambda: healthy(server.url)

    def _use_store(self):
        storage = self.store.storage(f"http://{self._hub}:{self.store.port}")
        for server in self.servers:
            _amend(server, storage=storage)
            server.env |= self.store.variables
            if server is not self.farm.server:
                _amend(server, data="./data-of-standby")

    def upgrade_servers(self):
        """As the manual says, and the files move to the store meanwhile."""
        for server in self.servers:
            server.terminate()
        for server in self.servers:
            server.wait()
            self.release.replace(server)
        self._use_store()
        move = [*self.disks.prefix, *RIGCI, "storage", "move", "--config", self.farm.config]
        subprocess.run(move, env=os.environ | self.store.variables, check=True)
        for server in self.servers:
            server.start(wait=False)

    def supervise(self):
        """Start again what has ended by itself, as systemd would.

        Yields each such service, with its exit status and its last line.
        """
        for service in filter(None, [*self.farm.services, self.store]):
            if service not in self.stopped and (status := service.process.poll()) is not None:
                words = service.output().rstrip().rpartition("\n")[2]
                yield service.start(wait=False), status, words

    def redis(self):
        return redis.Redis("127.0.0.1", self.farm.redis_port)

    def route_to(self, *servers):
        """New connections, with the workers shared out among the servers."""
        for n, proxy in enumerate((self.front, *(one.to_server for one in self.stations))):
            address = urlsplit(servers[n % len(servers)].url)
            proxy.target = (address.hostname, address.port)

    def patiently(self, question):
        """Ask the server until it answers."""

        def answer():
            with contextlib.suppress(Client.Error):
                return [question()]

        return until(answer, what="the server to answer")[0]

    def is_working(self, station):
        """Whether a job is running there."""
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(station.service.pid).children(recursive=True)
            return any(child.name() in ("bash", "bwrap", "work.sh") for child in children)
        return False

    def strays(self):
        """The processes that the lab's services have started, whoever their parent is now."""
        services = {service.pid for service in self.farm.services if service.alive}
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                ours = process.environ().get("LAB_BADGE") == self._badge
                if ours and process.pid not in {*services, os.getpid()}:
                    found.append(process)
        return found

    def _end_strays(self):
        for process in self.strays():
            with contextlib.suppress(psutil.Error):
                process.kill()
