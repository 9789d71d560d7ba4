"""A farm of real processes on loopback: Redis, servers and workers.

with Farm(folder, repos={"project": checkout}) as farm:
    farm.add_worker("lab-1", slots=2)
    run = farm.client.wait(farm.client.trigger("project", "build")["id"])
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import psutil
import requests

from rigci import Client
from rigci.commands.operate import create_token
from tests.programs import need
from tests.waiting import accepts, free_port, until

RIGCI = (sys.executable, "-m", "rigci")


class Service:
    """One process, which can be killed, frozen and started again. Its output is in `log`."""

    def __init__(self, command, log, ready, env=None):
        self.command = [str(word) for word in command]
        self.log = log
        self.ready = ready
        self.env = env or {}
        self.process = None
        self.started = None

    @property
    def pid(self):
        return self.process.pid

    @property
    def alive(self):
        return self.process is not None and self.process.poll() is None

    def start(self, wait=True):
        self.started = time.time()
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.log.parent,
                env=os.environ | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if wait:
            self.wait_until_ready()
        return self

    def wait_until_ready(self):
        until(lambda: not self.alive or self.ready(), what=f"{self.log.stem} to be ready")
        assert self.alive, f"{self.log.stem} ended:\n{self.output()}"

    def kill(self):
        """As `kill -9` does: the process alone, with no chance to clean up."""
        if self.alive:
            self.process.kill()
            self.process.wait()

    def terminate(self):
        self.process.terminate()

    def wait(self):
        """Its exit status."""
        return self.process.wait(timeout=90)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def restart(self, wait=True):
        self.kill()
        return self.start(wait)

    def output(self):
        return self.log.read_text(errors="replace")

    def close(self):
        """End it and all that it started."""
        if not self.alive:
            return
        children = psutil.Process(self.pid).children(recursive=True)
        self.kill()
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()


class Farm:
    """`repos` maps names to paths or to whole config entries; `settings` are server config keys."""

    def __init__(self, folder, repos, *, database_url=None, lease="20s", env=None, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.env = env or {}
        self.redis_port = free_port()
        self.broker = f"redis://127.0.0.1:{self.redis_port}/0"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {
            "url": self.url,
            "data": "./data",
            "broker": self.broker,
            "lease": lease,
            "repos": {
                name: repo if isinstance(repo, dict) else {"clone": str(repo)}
                for name, repo in repos.items()
            },
            **({"database": database_url} if database_url else {}),
            **settings,
        }
        self.redis = Service(
            [need("redis-server"), "--bind", "127.0.0.1", "--port", self.redis_port, "--save", ""],
            self.folder / "redis.log",
            lambda: accepts(self.redis_port),
        )
        self.services = [self.redis]
        self.workers = {}
        self.config = self.folder / "server.yml"
        self.server = self._server("server", self.port)

    def __enter__(self):
        try:
            self.redis.start()
            self.server.start(wait=False)
            self.admin_token = self.token("admin", "admin")
            self.client = Client(self.url, self.admin_token)
            self.server.wait_until_ready()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception):
        self.client.close()
        self.close()

    def close(self):
        for service in reversed(self.services):
            service.close()

    def token(self, name, role):
        return create_token(self.config, name, role)

    def add_server(self, name, *, start=True, **own):
        """Another server with the same config, but for its `own` keys. Its address is in `.url`."""
        server = self._server(name, free_port(), **own)
        return server.start() if start else server

    def add_worker(self, name, *, start=True, wait=True, env=None, **settings):
        """`settings` are worker config keys: `slots`, `devices`, or a proxy as `server`."""
        defaults = {"server": self.url, "broker": self.broker, "workdir": f"./{name}", "slots": 1}
        config = self._write(name, {"name": name, **defaults, **settings})
        worker = Service(
            [*RIGCI, "worker", "--config", config],
            self.folder / f"{name}.log",
            lambda: self._has_joined(name),
            {**self.env, **(env or {}), "RIGCI_TOKEN": self.token(name, "worker")},
        )
        self.workers[name] = worker
        self.services.append(worker)
        return worker.start(wait) if start else worker

    def client_env(self):
        return {"RIGCI_URL": self.url, "RIGCI_TOKEN": self.admin_token}

    def _server(self, name, port, **own):
        url = f"http://127.0.0.1:{port}"
        config = self._write(name, {"listen": f"127.0.0.1:{port}", **self.settings, **own})
        command = [*RIGCI, "serve", "--config", config]
        server = Service(command, self.folder / f"{name}.log", lambda: healthy(url), self.env)
        server.url = url
        self.services.append(server)
        return server

    def _write(self, name, settings):
        file = self.folder / f"{name}.yml"
        file.write_text(json.dumps(settings, indent=2, default=str))  # JSON is YAML.
        return file

    def _has_joined(self, name):
        """After a restart the server may still be showing the heartbeat of the earlier process."""
        try:
            workers = self.client.workers()
        except Client.Error:
            return False
        return any(
            worker["name"] == name
            and worker["state"] != "offline"
            and datetime.fromisoformat(worker["seen"]).timestamp() > self.workers[name].started
            for worker in workers
        )


def healthy(url):
    with requests.Session() as session:
        session.trust_env = False
        try:
            return session.get(f"{url}/healthz", timeout=5).status_code == 200
        except requests.RequestException:
            return False
