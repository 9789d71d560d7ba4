"""Buildbot 4.3 in its own environment: a master on SQLite, and a worker with four builders."""

import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import requests

from benchmarks.overhead import work
from tests.e2e.farm import Service
from tests.programs import TOOLS
from tests.waiting import accepts, free_port

BIN = TOOLS / "buildbot-env" / "bin"
PACKAGES = ["buildbot==4.3.0", "buildbot-worker==4.3.0", "buildbot-www==4.3.0"]
MASTER = """
from buildbot.plugins import schedulers, steps, util, worker

commands = {commands!r}
slots = [name for name in commands if name.startswith("slot")]
forced = [schedulers.ForceScheduler(name="many", builderNames=slots)]
forced += [schedulers.ForceScheduler(name=n, builderNames=[n]) for n in ("stamp", "log", "link0")]
links = forced[-1:]
for name in [name for name in commands if name.startswith("link")][1:]:
    links.append(schedulers.Dependent(name=name, upstream=links[-1], builderNames=[name]))

BuildmasterConfig = dict(
    buildbotNetUsageData=None,
    collapseRequests=False,
    db=dict(db_url="sqlite:///state.sqlite"),
    protocols=dict(pb=dict(port="tcp:{pb}:interface=127.0.0.1")),
    www=dict(port="tcp:{www}:interface=127.0.0.1"),
    buildbotURL="http://127.0.0.1:{www}/",
    workers=[worker.Worker("one", "loopback")],
    schedulers=forced + links[1:],
    builders=[
        util.BuilderConfig(
            name=name,
            workernames=["one"],
            factory=util.BuildFactory([steps.ShellCommand(command=command, logEnviron=False)]),
        )
        for name, command in commands.items()
    ],
)
"""


class Buildbot:
    def __init__(self, port, stamp):
        self.api, self.stamp = f"http://127.0.0.1:{port}/api/v2", stamp
        self.session = requests.Session()
        self.session.trust_env = False
        self.builds = 0

    def get(self, path, **query):
        response = self.session.get(f"{self.api}/{path}", params=query)
        response.raise_for_status()
        return response.json()

    def force(self, scheduler):
        call = {"jsonrpc": "2.0", "id": 1, "method": "force", "params": {}}
        self.session.post(f"{self.api}/forceschedulers/{scheduler}", json=call).raise_for_status()

    def finish(self, builds, every=0.1):
        """Wait for that many more builds to pass. Each poll reads one row, newest first."""
        self.builds += builds
        while self.session.get(f"{self.api}/builds/{self.builds}").status_code != 200:
            time.sleep(every)
        while self.get("builds", complete="false")["builds"]:
            time.sleep(0.02)

    def all_passed(self):
        return [build["results"] for build in self.get("builds")["builds"]] == [0] * self.builds

    def many(self):
        def run():
            for _ in range(work.JOBS // work.SLOTS):
                self.force("many")
            self.finish(work.JOBS, every=0.5)

        return work.timed(run)

    def first_command(self):
        return work.seconds_to_stamp(
            lambda: self.force("stamp"), self.stamp, lambda _: self.finish(1)
        )

    def chain(self):
        return work.timed(lambda: (self.force("link0"), self.finish(work.CHAIN)))

    def log(self):
        def store_and_read_the_end():
            self.force("log")
            self.finish(1)
            steps = self.get(f"builds/{self.builds}/steps")["steps"]
            log = self.get(f"steps/{steps[-1]['stepid']}/logs")["logs"][0]
            end = self.get(f"logs/{log['logid']}/contents", offset=log["num_lines"] - 10, limit=10)
            assert log["num_lines"] >= work.LOG_BYTES // 100
            assert "x" * 99 in end["logchunks"][0]["content"]

        return work.timed(store_and_read_the_end)


@contextmanager
def running(folder):
    def call(*command):
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    folder.mkdir()
    if not (BIN / "buildbot-worker").exists():
        call(sys.executable, "-m", "venv", BIN.parent)
        call(BIN / "pip", "install", "--quiet", *PACKAGES)
    pb, www, stamp = free_port(), free_port(), folder / "stamp"
    commands = {f"slot{n}": work.NO_OP for n in range(work.SLOTS)}
    commands |= {f"link{n}": work.NO_OP for n in range(work.CHAIN)}
    commands |= {"stamp": work.stamp_command(stamp), "log": work.PRINT}
    call(BIN / "buildbot", "create-master", "master")
    (folder / "master/master.cfg").write_text(MASTER.format(commands=commands, pb=pb, www=www))
    call(BIN / "buildbot-worker", "create-worker", "worker", f"127.0.0.1:{pb}", "one", "loopback")
    buildbot = Buildbot(www, stamp)
    with ExitStack() as stack:
        for program, name, ready in [
            ("buildbot", "master", lambda: accepts(www) and accepts(pb)),
            (
                "buildbot-worker",
                "worker",
                lambda: buildbot.get("workers")["workers"][0]["connected_to"],
            ),
        ]:
            command = [BIN / program, "start", "--nodaemon", name]
            service = Service(command, folder / f"{name}.log", ready)
            stack.callback(service.close)
            service.start()
        yield buildbot
        assert buildbot.all_passed()
