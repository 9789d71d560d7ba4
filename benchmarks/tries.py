"""`rigci try` of a one-line edit in a large tree, from the command's start to the job's first."""

import os
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.overhead import with_rigci
from tests.e2e.farm import RIGCI, Farm
from tests.repos import Repo

FILES, ROUNDS, TARGET = 20_000, 7, 2


def cpu_seconds(farm):
    """Of the command, Redis, the server and the worker, with all that they have started."""
    ended = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return ended + sum(sum(psutil.Process(one.pid).cpu_times()[:4]) for one in farm.services)


def measure(farm, desk, line):
    with (desk / "src/7/700.txt").open("a") as file:
        file.write(f"{line}\n")
    env = os.environ | farm.client_env() | {"RIGCI_HOME": str(farm.folder / "home")}
    before, began = cpu_seconds(farm), time.time()
    subprocess.run([*RIGCI, "try", "ci"], cwd=desk, env=env, stdout=subprocess.PIPE, check=True)
    [stamp] = farm.folder.glob("one/repos/large/try-*/cache*/stamp")
    return float(stamp.read_text()) - began, cpu_seconds(farm) - before


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        repo, desk = Repo(folder / "large"), folder / "desk"
        repo.git("config", "gc.auto", "0")
        files = {f"src/{n // 100}/{n}.txt": f"file {n}\n" * 20 for n in range(FILES)}
        step = {"run": 'date +%s.%N > "$RIGCI_CACHE/stamp"'}
        repo.commit(files | with_rigci.flows(ci={"j": {"steps": [step]}}))
        repo.git("clone", "-q", "--no-local", ".", str(desk))
        with Farm(folder / "farm", {"large": repo.path}) as farm:
            farm.add_worker("one")
            farm.client.wait(farm.client.trigger("large", "ci")["id"])
            first, *rest = (measure(farm, desk, f"edit {n}") for n in range(ROUNDS + 1))
    seconds, cpu = map(statistics.median, zip(*rest, strict=True))
    verdict = f"target {TARGET} s: {'met' if seconds < TARGET else 'MISSED'}"
    print(f"a person's first try  {first[0]:5.2f} s, {first[1]:5.2f} s of CPU for the whole run")
    print(f"each later one        {seconds:5.2f} s, {cpu:5.2f} s of CPU; {verdict}")
    print(f"quickest {min(rest)[0]:.2f} s; load {os.getloadavg()[0]:.1f}")


main()
