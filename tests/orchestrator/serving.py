"""A real server and worker in this process, for one repository."""

import contextlib

from rigci.orchestrator.config.server import ServerConfig
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.server import Server
from rigci.workers.agent.worker import Worker
from rigci.workers.config import WorkerConfig


def server_for(folder, repo):
    settings = {"listen": "127.0.0.1:0", "broker": "memory://", "repos": {"runtime": repo}}
    config = ServerConfig.model_validate(settings).model_copy(update={"data": folder / "data"})
    return Server(config)


@contextlib.contextmanager
def working(server, folder, **settings):
    # The in-memory broker is shared by the whole process, and a queue is named after its worker.
    name = f"lab-{server.url.rpartition(':')[2]}"
    usual = {"name": name, "server": server.url, "broker": "memory://", "forks": True}
    config = WorkerConfig.model_validate(usual | {"workdir": str(folder / "work")} | settings)
    worker = Worker(config, server.token(name, Role.WORKER))
    worker.start()
    try:
        yield
    finally:
        worker.stop()
