"""A real server and real workers in this process, with a proxy between them."""

import contextlib
import json
import secrets

from rigci import Client
from rigci.orchestrator.config.server import load_config
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.server import Server
from rigci.workers.agent.worker import Worker
from rigci.workers.config import WorkerConfig
from tests.databases import copy_schema
from tests.proxy import Proxy
from tests.repos import Repo


class Pair(contextlib.ExitStack):
    def __init__(self, folder, **settings):
        super().__init__()
        self.folder = folder
        self.repo = Repo(folder / "project")
        # The in-memory broker is one per process, so no two tests may share a queue.
        self.name = f"w-{secrets.token_hex(4)}"
        repos = {"project": {"clone": str(self.repo.path)}}
        settings = {"listen": "127.0.0.1:0", "repos": repos, **settings}
        (folder / "server.yml").write_text(json.dumps(settings))
        config = load_config(folder / "server.yml").model_copy(update={"broker": "memory://"})
        copy_schema(config.data)
        self.server = self.enter_context(Server(config))
        self.client = Client(self.server.url, self.server.token("admin", Role.ADMIN))
        self.callback(self.client.close)
        self.proxy = Proxy(int(self.server.url.rpartition(":")[2]))
        self.callback(self.proxy.close)

    def worker(self, *, token=None, start=True, **settings):
        defaults = {"server": self.proxy.url, "broker": "memory://", "min_free": 0}
        settings = {"name": self.name, "workdir": self.folder / "work", **defaults, **settings}
        config = WorkerConfig(**settings)
        worker = Worker(config, token or self.server.token(config.name, Role.WORKER))
        self.callback(worker.stop)
        if start:
            worker.start()
        return worker

    def start(self, jobs, files=None):
        """Commit a flow and start it. A job is its keys, with text for a `run` step."""
        flow = {
            name: {**job, "steps": [{"run": s} if isinstance(s, str) else s for s in job["steps"]]}
            for name, job in jobs.items()
        }
        self.repo.commit({".rigci/flow.yml": json.dumps({"jobs": flow}), **(files or {})})
        return self.client.trigger("project", "flow")["id"]

    def run(self, jobs, files=None):
        return self.client.wait(self.start(jobs, files), timeout=120)

    def job(self, *steps, files=None, **keys):
        return self.run({"job": {"steps": steps, **keys}}, files)["jobs"][0]

    def log(self, job):
        return b"".join(self.client.log(job["attempts"][-1]["id"]))

    def printed(self, job):
        lines = self.log(job).decode().splitlines()
        return [line for line in lines if not line.startswith("==> ")]

    def output(self, *steps, **keys):
        """What a job prints, which must pass."""
        job = self.job(*steps, **keys)
        assert job["status"] == "passed", self.log(job).decode()
        return self.printed(job)
