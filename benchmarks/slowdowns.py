"""How many slowdowns of the default branch are traced through noise, and at what cost.

Every push holds 1 to 8 commits. After some quiet pushes, one commit costs 10% more against a
tolerance of 5%, and once that is found the loss is accepted or reverted. Each run of the job
writes one value, with normal noise of 3%, on a device that drifts.
"""

import argparse
import math
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

from rigci import Client
from rigci.orchestrator.publish import alerts
from rigci.orchestrator.store import runs
from rigci.orchestrator.triage import bisect, levels
from rigci.orchestrator.triggers import pushes
from tests.e2e.farm import Farm
from tests.orchestrator.harness import Rig, passed, phone
from tests.repos import Repo
from tests.waiting import until

NOISE, STEP = 0.03, 1.10
WAVE, WAVE_RUNS = 0.05, 200
"""The device's speed swings by so much, once in so many runs."""
JUMP, JUMP_RUNS = 1.10, 300
"""About once in so many runs it also becomes that much slower at a stroke, or quick again."""
QUIET_PUSHES, PUSHES_TO_NOTICE = 8, 3
TRACED, FALSE_ALARMS = 0.95, 1 / 200

# The nth run on the device takes the nth line of the tape, and `used` has a line for each run.
FLOW = """\
on: push
jobs:
  bench:
    device: {{soc: SM8650, allow-virtual: true}}
    metrics: {{ms: {{better: lower, tolerance: 5%}}}}
    steps:
      - run: |
          echo >> '{folder}/used'
          awk -v n="$(wc -l < '{folder}/used')" 'NR == 1 {{cost = $1}} NR == n + 1 {{
            print "ms", cost * $1; exit }}' cost '{folder}/tape' >> "$RIGCI_METRICS"
"""

Json = dict[str, Any]


def tape(draw: random.Random, length: int) -> list[float]:
    """What each run on the device multiplies a commit's cost by."""
    factors, slow = [], False
    for run in range(length):
        slow ^= draw.random() < 1 / JUMP_RUNS
        speed = (1 + WAVE * math.sin(2 * math.pi * run / WAVE_RUNS)) * (JUMP if slow else 1)
        factors.append(speed * draw.gauss(1, NOISE))
    return factors


class Branch:
    def __init__(self, repo: Repo, folder: Path) -> None:
        self.repo, self.accepted = repo, 100.0
        self.tip = repo.commit({".rigci/ci.yml": FLOW.format(folder=folder), "cost": "100\n"})
        self.costs = {self.tip: self.accepted}

    def push(self, costs: list[float]) -> list[str]:
        """The commits appear together, as in one push."""
        stream = f"reset refs/heads/main\nfrom {self.tip}\n"
        for number, cost in enumerate(costs, 1):
            stream += f"commit refs/heads/main\nmark :{number}\n"
            stream += "committer rigci <rigci@example.org> now\ndata 6\nChange\n"
            for name, text in (("cost", cost), ("serial", len(self.costs) + number)):
                stream += f"M 644 inline {name}\ndata <<END\n{text}\nEND\n"
            stream += f"\nget-mark :{number}\n"
        command = ["git", "-C", self.repo.path, "fast-import", "--quiet", "--date-format=now"]
        commits = subprocess.check_output(command, input=stream, text=True).split()
        self.costs |= zip(commits, costs, strict=True)
        self.tip = commits[-1]
        return commits


class Lab(Protocol):
    branch: Branch

    def run_of_tip(self) -> Json: ...
    def culprit(self, run: int) -> str | None: ...
    def accept(self, run: int) -> None: ...
    def device_runs(self) -> int: ...


class Processes:
    """Redis, a server that polls the repository, and a worker that runs the flow's step."""

    def __init__(self, branch: Branch, client: Client, folder: Path) -> None:
        self.branch, self.client, self.folder = branch, client, folder

    def run_of_tip(self) -> Json:
        def started() -> list[Json]:
            return [run for run in self.client.runs(limit=1) if run["commit"] == self.branch.tip]

        return self.client.wait(until(started, what="the push to be seen")[0]["id"])

    def culprit(self, run: int) -> str | None:
        def ended() -> Json | None:
            time.sleep(1)
            try:
                found = self.client.request("GET", f"/runs/{run}/bisection")
            except Client.NotFoundError:
                return None
            return found if found["finished"] else None

        return until(ended, timeout=1800, what="the bisection")["culprit"]

    def accept(self, run: int) -> None:
        self.client.wait(self.client.accept_metrics(run)["rerun"])

    def device_runs(self) -> int:
        return (self.folder / "used").stat().st_size


class Scripted:
    """The server's own duties in one thread, with a worker that only reads the tape."""

    def __init__(self, rig: Rig, folder: Path, factors: list[float]) -> None:
        self.rig, self.factors, self.used = rig, factors, 0
        self.branch = Branch(rig.repo, folder)
        rig.worker("lab", phone("p1"))
        rig.duties.append(lambda: alerts.step(rig.farm))

    def _play(self) -> None:
        def measure(assignment: Any) -> Any:
            self.used += 1
            value = self.branch.costs[assignment.commit] * self.factors[self.used - 1]
            return passed(metrics={"ms": [value]})

        while self.rig.play(measure):
            pass

    def run_of_tip(self) -> Json:
        farm = self.rig.farm
        for move in pushes.find_moves(farm, "project"):
            pushes.follow(farm, "project", move)
        self._play()
        with farm.read() as db:
            (run,) = runs.search(db, limit=1)
        return self.rig.report(run.id).model_dump()

    def culprit(self, run: int) -> str | None:
        self._play()
        with self.rig.farm.read() as db:
            return bisect.report(db, run).culprit

    def accept(self, run: int) -> None:
        levels.accept(self.rig.farm, run, "benchmark")
        self._play()

    def device_runs(self) -> int:
        return self.used


@contextmanager
def open_lab(folder: Path, factors: list[float], *, scripted: bool) -> Iterator[Lab]:
    if scripted:
        with closing(Rig(folder)) as rig:
            yield Scripted(rig, folder, factors)
        return
    (folder / "tape").write_text("".join(f"{factor}\n" for factor in factors))
    branch = Branch(Repo(folder / "project"), folder)
    with Farm(folder, {"project": {"clone": str(branch.repo.path), "poll": "1s"}}) as farm:
        farm.add_worker("lab", devices=[{"kind": "virtual", "serial": "p1", "soc": "SM8650"}])
        yield Processes(branch, farm.client, folder)


def episode(lab: Lab, draw: random.Random, tally: Counter[str]) -> None:
    """Its first push reverts the last episode's loss, unless that was accepted."""
    branch, start = lab.branch, lab.device_runs()
    cost = branch.accepted
    for _ in range(QUIET_PUSHES):
        branch.push([cost] * draw.randint(1, 8))
        run = lab.run_of_tip()
        tally["quiet"] += 1
        tally["false alarms"] += run["blocking"]
    tally["quiet runs"] += lab.device_runs() - start
    count, start = draw.randint(1, 8), lab.device_runs()
    place = draw.randrange(count)
    guilty = branch.push([cost] * place + [cost * STEP] * (count - place))[place]
    waited = 1
    while not (run := lab.run_of_tip())["blocking"] and waited < PUSHES_TO_NOTICE:
        branch.push([cost * STEP] * draw.randint(1, 8))
        waited += 1
    tally["steps"] += 1
    if not run["blocking"]:
        tally["unnoticed"] += 1
        return
    tally["at once"] += waited == 1
    culprit = lab.culprit(run["id"])
    tally[{guilty: "traced", None: "unnamed"}.get(culprit, "misnamed")] += 1
    tally["tracing runs"] += lab.device_runs() - start - waited
    tally["confirming runs"] += 2 * run["jobs"][0]["metrics"][0]["rounds"]
    if draw.random() < 0.5:
        lab.accept(run["id"])
        branch.accepted = cost * STEP


def report(tally: Counter[str]) -> bool:
    steps, quiet = tally["steps"], tally["quiet"]
    noticed = max(steps - tally["unnoticed"], 1)
    met = tally["traced"] >= TRACED * steps and tally["false alarms"] <= FALSE_ALARMS * quiet
    print(f"traced to the exact commit: {tally['traced']} of {steps}; target {TRACED:.0%}")
    print(", ".join(f"{key}: {tally[key]}" for key in ("misnamed", "unnamed", "unnoticed")))
    print(f"red in the first run that had the step: {tally['at once']}")
    print(f"false alarms: {tally['false alarms']} in {quiet} runs; target 1 in 200")
    print(f"runs on the device for a quiet push: {tally['quiet runs'] / quiet:.2f}")
    tracing, confirming = (tally[f"{what} runs"] / noticed for what in ("tracing", "confirming"))
    print(f"more runs for a slowdown: {tracing:.0f}, of which {confirming:.0f} to confirm it")
    print("targets met" if met else "a target is missed")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100, help="how many slowdowns")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scripted", action="store_true", help="no Redis, HTTP, checkout or shell")
    options = parser.parse_args()
    draw, tally = random.Random(options.seed), Counter[str]()
    factors = tape(random.Random(draw.random()), 1000 * options.steps)
    with (
        tempfile.TemporaryDirectory(prefix="rigci-slowdowns-") as folder,
        open_lab(Path(folder), factors, scripted=options.scripted) as lab,
    ):
        lab.run_of_tip()
        for done in range(1, options.steps + 1):
            episode(lab, draw, tally)
            print(f"{tally['traced']} of {done} traced so far", end="\r", file=sys.stderr)
    return int(not report(tally))


if __name__ == "__main__":
    sys.exit(main())
