"""A whole `rigci run` of one step, in turns with an earlier release's."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.overhead import with_rigci, work
from tests.programs import ROOT
from tests.repos import Repo

TARGET = 2 / 3


def run(source, repo, home):
    """Seconds on the clock, and of CPU with all that it starts."""
    env = os.environ | {"PYTHONPATH": str(source), "RIGCI_HOME": str(home)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, "-m", "rigci", "run", "one"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds = work.timed(
        lambda: subprocess.run(command, cwd=repo.path, env=env, check=True, capture_output=True)
    )
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="a9800eb", help="a commit of this clone")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        repo = Repo(folder / "project")
        repo.commit(with_rigci.flows(one={"j": {"steps": [{"run": work.NO_OP}]}}))
        sources = {"now": ROOT, "then": with_rigci.source_of(options.against, folder)}
        # In turns, since the machine's speed drifts. The first round makes databases and bytecode.
        rounds = [
            [run(source, repo, folder / side) for side, source in sources.items()]
            for _ in range(1 + options.rounds)
        ][1:]
    for part, title in enumerate(["on the clock", "CPU"]):
        now, then = (statistics.median(one[side][part] for one in rounds) for side in (0, 1))
        verdict = f", target {TARGET:.2f}: {'met' if now / then <= TARGET else 'MISSED'}"
        line = f"{title:12} now {now:.2f} s   {options.against} {then:.2f} s"
        print(f"{line}   ratio {now / then:.2f}{verdict * (not part)}")


main()
