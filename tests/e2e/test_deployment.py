"""docker-compose.yml and the systemd units, with no Docker engine and no systemd.

The services' own commands, scripts and config files run as plain processes. Only their places
change: a volume becomes a folder, and a service's address a loopback port.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg
import pytest

from rigci import Client
from rigci.orchestrator.config.server import StorageConfig
from rigci.orchestrator.files.s3.bucket import Bucket
from rigci.orchestrator.operations.storage import try_out
from tests.e2e.farm import Service
from tests.programs import ROOT, need
from tests.seaweed import PARTS, VARIABLES, remove_sockets
from tests.waiting import free_port, until

PASSWORDS = {"POSTGRES_PASSWORD": "database-password", "REDIS_PASSWORD": "broker-password"}


def compose(folder, **env):
    """On a copy, so that a developer's own .env is not read."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    shutil.copytree(ROOT / "deploy/compose", folder / "deploy/compose", dirs_exist_ok=True)
    command = [need("docker-compose"), "--profile", "*", "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


@pytest.fixture
def services(tmp_path):
    done = compose(tmp_path, **PASSWORDS, WORKER_SEATS="2")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("missing", PASSWORDS)
def test_no_password_has_a_default(tmp_path, missing):
    done = compose(tmp_path, **PASSWORDS | {missing: ""})
    assert (done.returncode != 0, missing in done.stderr) == (True, True)


def test_no_service_is_root_or_more_open_than_it_must_be(services):
    for name, service in services.items():
        assert service["user"] in ("rigci", "postgres", "redis", "seaweed")
        assert (service["cap_drop"], service.get("privileged")) == (["ALL"], None)
        assert name == "seats" or service["healthcheck"]["test"]
        published = [port["host_ip"] for port in service.get("ports", [])]
        assert published == (["127.0.0.1"] if name == "server" else [])
    for worker in (services["worker"], services["phones"]):
        assert worker["init"]
        assert {"seccomp=unconfined", "no-new-privileges:true"} <= set(worker["security_opt"])
        for store in ("postgres", "seaweedfs"):
            assert not worker["networks"].keys() & services[store]["networks"].keys()
        assert PASSWORDS["POSTGRES_PASSWORD"] not in json.dumps(worker)
        assert "data" not in [volume["source"] for volume in worker["volumes"]]


class Container:
    """One replica of a service."""

    def __init__(self, folder, name, service, places):
        self.home = folder / name
        self.home.mkdir()
        # What no volume covers is the container's own.
        self.places, files = places | {"/var/lib/rigci": str(self.home)}, []
        for volume in service.get("volumes", []):
            if volume["type"] == "volume":
                place = folder / "volumes" / volume["source"]
                place.mkdir(parents=True, exist_ok=True)
            else:
                place = shutil.copytree(volume["source"], self.home / "etc")
                files += place.iterdir()
            self.places[volume["target"]] = str(place)
        for file in files:
            file.write_text(self.placed(file.read_text()))
        self.service = service
        self.env = {key: self.placed(value) for key, value in service["environment"].items()}
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.env |= {"HOME": str(self.home), "PATH": path}

    def placed(self, text):
        pattern = "|".join(map(re.escape, sorted(self.places, key=len, reverse=True)))
        return re.sub(pattern, lambda found: self.places[found[0]], text)

    def run(self, *command):
        words = [self.placed(word) for word in command or self.service["command"]]
        return subprocess.run(words, env=os.environ | self.env, capture_output=True, text=True)

    def healthy(self):
        kind, program, *words = self.service["healthcheck"]["test"]
        assert kind == "CMD"
        return self.run(need(program), *words).returncode == 0

    def start(self, *more, ready=None):
        command = [*map(self.placed, self.service["command"]), *more]
        self.process = Service(command, self.home / "log", ready or self.healthy, self.env)
        return closing(self.process.start(wait=False))


def test_the_services_run_a_job_as_plain_processes(services, postgres, repo, tmp_path):
    need("redis-server")
    look = f"env; cat {tmp_path}/volumes/seats/* {tmp_path}/worker-*/worker.yml || echo hidden"
    repo.commit({".rigci/ci.yml": json.dumps({"jobs": {"hello": {"steps": [{"run": look}]}}})})
    with (tmp_path / "deploy/compose/server/server.yml").open("a") as config:
        config.write(f"  project: {{clone: {json.dumps(str(repo.path))}}}\n")
    # The image's own entry point does this, and nothing else of that service is ours.
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {services['postgres']['environment']['POSTGRES_DB']}")
    web, redis_port = f"127.0.0.1:{free_port()}", free_port()
    places = {f"{host}:8700": web for host in ("0.0.0.0", "127.0.0.1", "server")}
    places |= {"redis:6379": f"127.0.0.1:{redis_port}", "6379": str(redis_port)}
    places |= {"postgres:5432": f"127.0.0.1:{postgres.port}", "5432": str(postgres.port)}

    def container(kind, number=1):
        return Container(tmp_path, f"{kind}-{number}", services[kind], places)

    redis, server, seats = map(container, ("redis", "server", "seats"))
    workers = [container("worker", number) for number in (1, 2)]
    assert container("postgres").healthy()
    assert not server.healthy()
    with ExitStack() as running:
        running.enter_context(redis.start("--bind", "127.0.0.1")).wait_until_ready()
        stranger = redis.run("env", "-u", "REDISCLI_AUTH", "redis-cli", "-p", "6379", "ping")
        assert "NOAUTH" in stranger.stdout + stranger.stderr
        running.enter_context(server.start()).wait_until_ready()
        assert seats.run().stdout.count("Made a token") == 2
        for worker in workers:
            running.enter_context(worker.start())
        again = seats.run()
        assert (again.returncode, again.stdout) == (0, "")
        create = "rigci token create ada --role admin --config /etc/rigci/server.yml"
        token = server.run(*create.split()).stdout.strip()
        client = running.enter_context(Client(f"http://{web}", token))
        until(lambda: [one["name"] for one in client.workers()] == ["worker-1", "worker-2"])
        assert "Every seat is taken" in container("worker", 3).run().stderr
        run = client.wait(client.trigger("project", "ci")["id"])
        assert run["status"] == "passed"
        assert workers[0].healthy()
        backup = "rigci backup /var/lib/rigci/data/farm.tar.gz --config /etc/rigci/server.yml"
        assert "runs: 1" in server.run(*backup.split()).stdout
        attempt = run["jobs"][0]["attempts"][0]
        until(lambda: any("ended" in worker.process.output() for worker in workers))
    (log,) = tmp_path.glob("volumes/data/logs/*/*.log")
    assert log.read_text().endswith("hidden\n")
    assert "***" not in log.read_text()
    about = {"run": run["id"], "attempt": attempt["id"], "worker": attempt["worker"]}
    for output in (server.process.output(), "".join(one.process.output() for one in workers)):
        lines = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
        assert any(about.items() <= line.items() for line in lines), output
        assert not re.search(r"rigci_[\w-]{43}|-password", output + log.read_text())


def test_the_store_starts_only_with_a_key_and_passes_the_doctor(services, tmp_path, monkeypatch):
    ports = {f"{part}.port{kind}": free_port() for part in PARTS for kind in ("", ".grpc")}
    places = {"0.0.0.0": "127.0.0.1", "8333": str(ports["s3.port"]), "$$": "$"}
    store = Container(tmp_path, "store", services["seaweedfs"], places)
    store.env["PATH"] += os.pathsep + str(Path(need("weed")).parent)
    store.env |= dict.fromkeys(VARIABLES, "")
    assert "set it in deploy/s3.env" in store.run().stderr
    store.env |= VARIABLES
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    flags = [f"-{name}={port}" for name, port in ports.items()]
    with store.start(*flags, "-filer.localSocket=f.sock", "-s3.localSocket=s.sock") as process:
        try:
            process.wait_until_ready()
            endpoint = f"http://127.0.0.1:{ports['s3.port']}"
            try_out(Bucket(StorageConfig(url="s3://rigci", endpoint=endpoint)))
        finally:
            remove_sockets(ports)


def test_the_systemd_units_are_valid(tmp_path):
    for unit in (ROOT / "deploy/systemd").iterdir():
        here = unit.read_text().replace("/opt/rigci/bin", str(Path(sys.executable).parent))
        (tmp_path / unit.name).write_text(here)
    command = [need("systemd-analyze"), "verify", *tmp_path.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "rigci-" in done.stderr) == (0, False), done.stderr
