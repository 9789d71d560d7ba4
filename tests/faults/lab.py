"""A farm of real processes in which every link can be cut, every disk filled, every clock set."""

import contextlib
import os
import secrets
from dataclasses import dataclass

import psutil
import redis

from rigci import Client
from tests.e2e.farm import Farm, Service
from tests.faults.clock import Clock
from tests.faults.disks import Disks
from tests.programs import ROOT
from tests.proxy import Proxy
from tests.repos import Repo
from tests.waiting import until

SOC = "SM8650"
HEALTH = {"min-free": "1MB", "recheck": "1s"}


@dataclass
class Station:
    """A worker, with what can fail around it."""

    name: str
    service: Service
    to_server: Proxy
    to_broker: Proxy
    clock: Clock


class Lab(contextlib.ExitStack):
    """With `postgres` it has two servers, and the proxies play their load balancer.

    `disable` names a safeguard that its servers and workers go without.
    """

    def __init__(self, folder, *, lease, workers, postgres=None, disk="128m", disable=None):
        super().__init__()
        self.folder = folder
        self.lease = lease
        self.postgres = postgres
        self.repo = Repo(folder / "project")
        self.repo.commit()
        self.witness = folder / "witness"
        """A folder that every job can write to, as `$WITNESS`, and that no fault touches."""
        self.witness.mkdir()
        self._disable = disable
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
        tokens = {name: farm.token(name, "worker") for name in names}
        admin = farm.token("admin", "admin")
        farm.token = lambda name, _: tokens[name]
        self.disks = Disks({self.folder / "data": disk, **{self.folder / n: "48m" for n in names}})
        self.callback(self.disks.close)
        self.callback(self._end_strays)
        self.callback(farm.close)
        farm.redis.start()
        self.servers = [farm.server]
        if self.postgres:
            self.servers.append(farm.add_server("standby", start=False))
        self.server_clock = Clock(self.folder, "server")
        self._confine(farm.server, self.server_clock.env)
        for standby in self.servers[1:]:
            self._confine(standby, {})
        self.front = self._proxy(farm.port)
        self.client = farm.client = Client(self.front.url, admin)
        self.callback(self.client.close)
        self.stations = [self._station(name) for name in names]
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
            broker=f"redis://127.0.0.1:{to_broker.port}/0",
            slots=2,
            labels=[name],
            devices=[
                {"kind": "virtual", "serial": f"{name}-{x}", "soc": SOC, "health": HEALTH}
                for x in "ab"
            ],
            **{"min-free": "10MB"},
        )
        clock = Clock(self.folder, name)
        self._confine(service, clock.env)
        return Station(name, service, to_server, to_broker, clock)

    def _proxy(self, port):
        return self.enter_context(contextlib.closing(Proxy(port)))

    def _confine(self, service, env):
        if self._disable:
            service.command[2:3] = ["tests.faults.sabotage", self._disable]
            env = {**env, "PYTHONPATH": str(ROOT)}
        service.command[:0] = self.disks.prefix
        service.env = {**service.env, **env}

    def supervise(self):
        """A server that starts while its database is down exits 3, and systemd would try again."""
        for server in self.servers:
            if server.process.poll() == 3:
                server.start(wait=False)

    def redis(self):
        return redis.Redis("127.0.0.1", self.farm.redis_port)

    def route_to(self, server):
        for proxy in (self.front, *(station.to_server for station in self.stations)):
            proxy.target_port = int(server.url.rpartition(":")[2])

    def patiently(self, question):
        """Ask the server until it answers."""

        def answer():
            with contextlib.suppress(Client.Error):
                return [question()]

        return until(answer, what="the server to answer")[0]

    def is_working(self, station):
        """Whether a step is running there."""
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(station.service.pid).children(recursive=True)
            return any(child.cmdline()[:1] in (["bash"], ["/bin/bash"]) for child in children)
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
