"""What a job costs the server, beside an earlier release: CPU, and statements in the write turn."""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.overhead import with_rigci, work
from tests.e2e.farm import RIGCI, Farm
from tests.programs import ROOT
from tests.waiting import until

TARGET = 0.5


class CountedFarm(Farm):
    """Of the release whose source is at `env["PYTHONPATH"]`."""

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.server.command[: len(RIGCI)] = [sys.executable, "-P", f"{ROOT}/benchmarks/counted.py"]

    def token(self, name, role):
        self.server.wait_until_ready()
        command = [*RIGCI, "token", "create", name, "--role", role, "--config", self.config]
        env = os.environ | self.env
        return subprocess.check_output(command, cwd=self.folder, env=env, text=True).strip()


def cpu(rigci):
    """Milliseconds for a job: of the server, and of the worker with all that it starts."""
    services = [psutil.Process(one.pid) for one in (rigci.farm.server, rigci.farm.workers["one"])]
    before = [sum(one.cpu_times()[:4]) for one in services]
    rigci.many()
    after = [sum(one.cpu_times()[:4]) for one in services]
    return [1000 * (new - old) / work.JOBS for old, new in zip(before, after, strict=True)]


def statements(rigci):
    file = rigci.farm.folder / "statements"
    os.kill(rigci.farm.server.pid, signal.SIGUSR1)
    until(file.exists)
    rigci.many()
    return file.stat().st_size / work.JOBS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="a9800eb", help="a commit of this clone")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as running:
        earlier = with_rigci.source_of(options.against, Path(name))
        both = []
        for folder, source in ((Path(name, "now"), ROOT), (Path(name, "then"), earlier)):
            folder.mkdir()
            env = {"PYTHONPATH": str(source)}
            both.append(running.enter_context(with_rigci.running(folder, None, CountedFarm, env)))
            both[-1].chain()
        # In turns, since the machine's speed drifts.
        rounds = [[cpu(rigci) for rigci in both] for _ in range(options.rounds)]
        server, worker = (
            [statistics.median(one[side][part] for one in rounds) for side in (0, 1)]
            for part in (0, 1)
        )
        figures = {
            "server CPU for a job, ms": server,
            "statements in the write turn": [statements(rigci) for rigci in both],
            "worker CPU for a job, ms": worker,
        }
    for title, (now, then) in figures.items():
        verdict = f", target {TARGET}: {'met' if now / then <= TARGET else 'MISSED'}"
        line = f"{title:30} now {now:5.1f}   {options.against} {then:5.1f}   ratio {now / then:.2f}"
        print(line + verdict * (not title.startswith("worker")))


main()
