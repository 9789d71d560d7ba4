"""How many new flakes of the default branch are traced to their commit, and at what cost.

Every push holds 1 to 8 commits. After some quiet pushes, a test starts to fail one try in five.
Pushes go on until rigci has bisected it, unasked. With `--race`, the `rigci` command bisects a
real race between two processes instead.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from rigci.orchestrator.store import runs, triage
from rigci.orchestrator.triggers import pushes
from tests.orchestrator.harness import Rig, phone
from tests.orchestrator.project import BUILT, DEVICE, Turn, breaks, passes
from tests.orchestrator.triage.flaky import FlakyBranch
from tests.repos import Repo

RATE, RARE, UNBUILDABLE, TARGET = 0.2, 0.02, 0.15, 0.9
QUIET_PUSHES, MOST_PUSHES = 8, 40
KINDS = {
    "plain": "a commit causes it",
    "company": "it needs the test before it",
    "rare": "it flaked at 2% all along",
    "unbuildable": "15% of commits do not build",
    "device": "one of two devices causes it",
    "outside": "the world outside causes it",
}
INNOCENT = ("device", "outside")

RACE_FLOW = "jobs: {test: {retries: 2, steps: [{test: sh race.sh, format: tap}]}}"
RACE = """\
rm -f ready
env touch ready &
{}
echo 1..1
test -e ready && echo ok 1 - race || echo not ok 1 - race
wait
"""


class Case:
    def __init__(self, rig: Rig, kind: str, draw: random.Random) -> None:
        self.rig, self.kind, self.draw = rig, kind, draw
        rig.worker("lab", phone("p1"), phone("p2"))
        self.branch = FlakyBranch(rig, BUILT if kind == "unbuildable" else DEVICE)
        self.tip, self.guilty = self.branch.add(), ""
        self.flaky: set[str] = set()

    def behave(self, turn: Turn) -> str | None:
        has_it = {
            "company": turn.assignment.commit in self.flaky and "a" in turn.after,
            "device": self.flaky and turn.assignment.device == "p1",
            "outside": self.flaky,
        }.get(self.kind, turn.assignment.commit in self.flaky)
        rate = RATE if has_it else RARE * (self.kind == "rare")
        return "timed out" if self.draw.random() < rate else None

    def push(self, *, guilty: bool = False) -> None:
        scripts, count = self.branch.scripts, self.draw.randint(1, 8)
        stream = f"reset refs/heads/main\nfrom {self.tip}\n"
        for number in range(1, count + 1):
            stream += f"commit refs/heads/main\nmark :{number}\n"
            stream += "committer rigci <rigci@example.org> now\ndata 6\nChange\n"
            stream += f"M 644 inline serial\ndata <<END\n{len(scripts) + number}\nEND\n"
            stream += f"\nget-mark :{number}\n"
        command = ["git", "-C", self.rig.repo.path, "fast-import", "--quiet", "--date-format=now"]
        commits = subprocess.check_output(command, input=stream, text=True).split()
        self.guilty = self.draw.choice(commits) if guilty else self.guilty
        scripts[self.tip] = ({"a": passes, "t": self.behave}, *scripts[self.tip][1:])
        self.tip = commits[-1]
        for commit in commits:
            if self.flaky or commit == self.guilty:
                self.flaky.add(commit)
            broken = commit != self.tip and self.draw.random() < UNBUILDABLE
            steps = {"make": breaks("error: no x")} if broken else {}
            scripts[commit] = ({"a": passes, "t": self.behave}, steps, lambda _: {})
        for move in pushes.find_moves(self.rig.farm, "project"):
            pushes.follow(self.rig.farm, "project", move)
        self.branch.play()

    def play(self) -> Counter[str]:
        for _ in range(QUIET_PUSHES):
            self.push()
        found: list[Any] = []
        for number in range(MOST_PUSHES):
            self.push(guilty=not number)
            with self.rig.farm.read() as db:
                (run,) = runs.search(db, limit=1)
                found = triage.bisections_of(db, run.id)
            if found:
                break
        with self.rig.farm.read() as db:
            every = triage.ended_bisections(db, "project", pull=None)
        cause = None if self.kind in INNOCENT else self.guilty
        tally = Counter([outcome(found[0].candidates, cause) if found else "unnoticed"])
        tally["wrong"] += sum(one.culprit not in (None, cause) for one in every if one not in found)
        batches = [batch for one in every for batch in one.batches]
        return tally + Counter(runs=len(batches), tries=sum(batch.tries for batch in batches))


def outcome(candidates: Any, cause: str | None) -> str:
    if len(candidates) == 1:
        return "exact" if candidates[0] == cause else "wrong"
    return "no commit" if not candidates else "range" if cause in candidates else "wrong range"


def race(folder: Path, draw: random.Random) -> Counter[str]:
    """The guilty commit starts another program in place of waiting for the first."""
    repo = Repo(folder / "project")
    repo.commit({".rigci/ci.yml": RACE_FLOW, "race.sh": RACE.format("wait")})
    for _ in range(draw.randint(5, 20)):
        repo.commit()
    guilty = repo.commit({"race.sh": RACE.format("env env true")})
    for _ in range(draw.randint(0, 20)):
        repo.commit()

    def rigci(*words: str) -> Any:
        env = os.environ | {"RIGCI_HOME": str(folder / "home"), "RIGCI_URL": ""}
        command = [sys.executable, "-m", "rigci", *words, "--json"]
        done = subprocess.run(command, cwd=repo.path, env=env, capture_output=True, check=False)
        return json.loads(done.stdout)

    found = rigci("bisect", str(rigci("run", "ci")["id"]), "--test", "race")
    print(" ", found["evidence"] or found["message"], file=sys.stderr)
    tries = sum(rate["tries"] for rate in found["rates"].values())
    return Counter([outcome(found["candidates"], guilty)]) + Counter(tries=tries)


def one_case(kind: str, draw: random.Random) -> Counter[str]:
    with tempfile.TemporaryDirectory(prefix="rigci-flakes-") as folder:
        if kind == "race":
            return race(Path(folder), draw)
        with closing(Rig(Path(folder))) as rig:
            return Case(rig, kind, draw).play()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=40, help="of the plain kind, or of the race")
    parser.add_argument("--others", type=int, default=6, help="cases of each other kind")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--race", action="store_true")
    options, met = parser.parse_args(), True
    for kind, words in ({"race": "a real race"} if options.race else KINDS).items():
        count = options.cases if kind in ("plain", "race") else options.others
        draw = random.Random(f"{options.seed} {kind}")
        tally = sum((one_case(kind, draw) for _ in range(count)), Counter[str]())
        costs = [f"{tally.pop(key) / count:.0f} {key}" for key in ("runs", "tries") if key in tally]
        print(f"{words}: {dict(tally)} in {count} cases; on average {', '.join(costs)}", flush=True)
        met &= not tally["wrong"] and (kind != "plain" or tally["exact"] >= TARGET * count)
    print("targets met" if met else "a target is missed")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
