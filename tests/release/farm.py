"""A farm of any installed release, used only as its documentation allows."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import requests

from rigci import Client
from tests.programs import need
from tests.waiting import accepts, free_port, until

TODAY = Path(sys.executable).with_name("rigci")
RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/answers.json"))
ADMIN_TOKEN = "rigci_test-token-of-the-admin-0000000000000000000"
WORKER_TOKEN = "rigci_test-token-of-the-worker-000000000000000000"
FIFTY_YEARS = "18250d"


class Farm:
    """Redis, a server and one worker, for the repository `project`. `settings` are config keys."""

    def __init__(self, rigci, folder, env=None, **settings):
        self.program, self.folder = rigci, folder
        self.data, self.config = folder / "data", folder / "server.yml"
        self.checkout = folder / "project"
        self.url = f"http://127.0.0.1:{free_port()}"
        self._redis_port = free_port()
        self._broker = f"redis://127.0.0.1:{self._redis_port}/0"
        self._processes = {}
        self.client = Client(self.url, ADMIN_TOKEN)
        self.env = {
            **os.environ,
            "RIGCI_HOME": str(folder / "home"),
            "RIGCI_URL": self.url,
            "RIGCI_TOKEN": ADMIN_TOKEN,
            **(env or {}),
        }
        project = {"clone": str(self.checkout), "public": True, "green": {"flows": ["ci"]}}
        config = {
            "listen": self.url.removeprefix("http://"),
            # Reports have links, which must not depend on the port.
            "url": "http://ci.example.org",
            "data": "./data",
            "broker": self._broker,
            "keep": dict.fromkeys(("logs", "artifacts", "runs", "mirrors"), FIFTY_YEARS),
            "repos": {"project": project | settings.pop("project", {})},
            **settings,
        }
        folder.mkdir(parents=True, exist_ok=True)
        self.config.write_text(json.dumps(config))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        for name in reversed(list(self._processes)):
            process = self._processes.pop(name)
            if process.poll() is None:
                for one in (process, *psutil.Process(process.pid).children(recursive=True)):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        one.kill()
            process.wait()

    def rigci(self, *words, env=None, cwd=None, exits=(0,)):
        """What the command prints."""
        done = subprocess.run(
            [self.program, *map(str, words)],
            cwd=cwd or self.folder,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode in exits, f"rigci {words}: {done.returncode}\n{done.stderr}"
        return done.stdout

    def get(self, path, **params):
        return self.client.request("GET", path, params=params)

    def page(self, path):
        answer = requests.get(self.url + path, timeout=60)
        answer.raise_for_status()
        return answer.text

    def finish(self, flow, **options):
        return self.wait(self.client.trigger("project", flow, **options)["id"])

    def wait(self, run_id):
        return self.client.wait(run_id, timeout=150)

    def bisection(self, run_id):
        """Once it has ended."""
        path = f"/runs/{run_id}/bisection"
        until(lambda: self.get(path)["finished"], timeout=150, what=path)
        return self.get(path)

    def serve(self):
        redis = [need("redis-server"), "--bind", "127.0.0.1", "--port", self._redis_port]
        self._start("redis", [*redis, "--save", ""], lambda: accepts(self._redis_port), os.environ)
        command = [self.program, "serve", "--config", self.config]
        self._start("server", command, self._is_healthy, self.env)

    def work(self, labels):
        config = {
            "name": "lab-1",
            "server": self.url,
            "broker": self._broker,
            "workdir": "./work",
            "slots": 2,
            "labels": labels,
            "devices": [{"kind": "virtual", "serial": "sim-1", "soc": "SM8650"}],
        }
        (self.folder / "worker.yml").write_text(json.dumps(config))
        self._start(
            "worker",
            [self.program, "worker", "--config", "worker.yml"],
            lambda: any(set(labels) <= set(one["labels"]) for one in self.client.workers()),
            self.env | {"RIGCI_TOKEN": WORKER_TOKEN},
        )

    def stop(self, name):
        self._processes[name].terminate()
        self._processes[name].wait(timeout=90)

    def _start(self, name, command, ready, env):
        log = self.folder / f"{name}.log"
        with log.open("ab") as output:
            self._processes[name] = process = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        until(lambda: process.poll() is not None or ready(), what=f"the {name}")
        assert process.poll() is None, log.read_text()

    def _is_healthy(self):
        try:
            return requests.get(f"{self.url}/healthz", timeout=30).ok
        except requests.ConnectionError:
            return False

    def clone(self, release):
        """Make the repository that the release's runs are of."""
        bundle = release / "project.bundle"
        for words in (
            ["init", "-q", "-b", "main"],
            ["fetch", "-q", "--update-head-ok", bundle, "refs/heads/*:refs/heads/*"],
            ["reset", "-q", "--hard"],
        ):
            self.checkout.mkdir(exist_ok=True)
            subprocess.run(["git", *words], cwd=self.checkout, check=True)

    def unpack(self, release):
        self.data.mkdir()
        subprocess.run(["tar", "-xzf", release / "data.tar.gz"], cwd=self.data, check=True)

    def answers(self, question):
        """What the server says of its past: of the runs, tests and bisections in `question`."""
        client = self.client
        runs = {str(number): client.run(number) for number in question["runs"]}
        jobs = [job for run in runs.values() for job in run["jobs"]]
        attempts = sorted({attempt["id"] for job in jobs for attempt in job["attempts"]})
        artifacts = {number: client.artifacts(int(number)) for number in runs}
        return {
            "runs": runs,
            "cases": {str(job["id"]): client.cases(job["id"]) for job in jobs},
            "logs": {str(number): b"".join(client.log(number)).decode() for number in attempts},
            "artifacts": artifacts,
            "files": {one["url"]: self._text(one) for some in artifacts.values() for one in some},
            "tests": {test: self.get("/tests/history", test=test) for test in question["tests"]},
            "bisections": {str(n): self.get(f"/runs/{n}/bisection") for n in question["bisected"]},
            "green": self.get("/repos/project/green"),
            "incidents": self.get("/incidents"),
            "audit": client.audit(),
        }

    def _text(self, artifact):
        self.client.download(artifact, self.folder / "download")
        return (self.folder / "download").read_text()
