"""One main branch of one project, and the verdicts that `rigci run` gives changes to it."""

import json
import random
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.replay.changes import Author, Change, NoneFoundError
from benchmarks.replay.direct import Bench, Files
from benchmarks.replay.edits import HARMLESS
from benchmarks.replay.projects import Way, commands, flow, ways_of

Row = dict[str, Any]

_RACED = {"gtest": 10, "unittest": 2, "pytest": 1}
"""In how many ways a race is run, by the project's runner. Each repeat starts a process."""


@dataclass(frozen=True)
class Scene:
    name: str
    project: str
    turn: int
    """How many scenes of this project come before it."""
    sound: bool
    stored: bool
    """Main has been run. Otherwise each change meets a commit of main that rigci never saw."""
    kinds: tuple[str, ...]
    """A harmless kind that ends in `+` edits a test too, and a race ends in its rate."""


class Stage:
    """The repository and the `RIGCI_HOME` of one scene."""

    def __init__(self, scene: Scene, bench: Bench, folder: Path, env: Mapping[str, str]) -> None:
        self._scene, self._bench, self._project = scene, bench, bench.project
        self._draw = random.Random(scene.name)
        self._repo, self._meter = folder / scene.project, folder / "meter"
        self._env = {**env, "RIGCI_HOME": str(folder / "home")}

    def play(self) -> Iterator[Row]:
        scene, count = self._scene, self._project.at_once
        ways = ways_of(self._project)
        ways = [ways[(scene.turn * count + n) % len(ways)] for n in range(min(count, len(ways)))]
        author = Author(self._bench, self._draw, sound=scene.sound)
        self._start(ways)
        self._advance_main(author.main.files, "first")
        if scene.stored:
            yield from self._judge(author.main, author.main, ways, "main")
        for number, kind in enumerate(scene.kinds):
            try:
                change, chosen = self._change(author, kind, ways)
            except NoneFoundError:
                continue
            if not scene.stored:
                self._advance_main(author.main.files, str(number))
            self._git("checkout", "-qB", branch := f"change-{number}", "main")
            self._commit(change.files, kind)
            if chosen:
                yield from self._judge(author.main, change, chosen, branch)

    def _change(self, author: Author, kind: str, ways: list[Way]) -> tuple[Change, list[Way]]:
        if kind.rstrip("+") in HARMLESS:
            return author.harmless(kind.rstrip("+"), edits_tests=kind.endswith("+")), ways
        if kind.startswith("race"):
            count = min(_RACED[self._project.runner], len(ways))
            return author.race(float(kind.split()[1])), self._draw.sample(ways, count)
        if kind == "order":
            change = author.order_bug()
            return change, [way for way in ways if author.shows(change, way)]
        makers = {"bug": author.bug, "second-bug": author.second_bug}
        return makers.get(kind, author.hidden_skip)(), ways

    def _start(self, ways: list[Way]) -> None:
        shutil.copytree(self._bench.release, self._repo)
        (self._repo / ".rigci").mkdir()
        env = {"LD_PRELOAD": self._env["REPLAY_PRELOAD"], "REPLAY_METER": str(self._meter)}
        self._git("init", "-qb", "main")
        recipe = "".join(f"\t{command}\n" for command in commands(self._project))
        text = json.dumps(flow(self._project, ways, env), indent=1)
        self._commit({".rigci/ci.yml": text, "checks.mk": f"check:\n{recipe}"}, "The release")
        self._git("tag", "release")

    def _advance_main(self, files: Files, news: str) -> None:
        self._git("checkout", "-qB", "main", "release")
        self._commit({**files, "NEWS.txt": news}, "Work on main")

    def _commit(self, files: Files, message: str) -> None:
        for path, text in files.items():
            (self._repo / path).write_text(text)
        self._git("add", "-A")
        self._git("commit", "-qm", message)

    def _git(self, *args: str) -> None:
        author = ["-c", "user.name=replay", "-c", "user.email=replay@example.org"]
        subprocess.run(["git", *author, *args], cwd=self._repo, env=self._env, check=True)

    def _judge(self, main: Change, change: Change, ways: list[Way], branch: str) -> Iterator[Row]:
        command = ["rigci", "run", "ci", "--json", "--slots", "2", "--virtual", "SM8650"]
        command += [] if change is main else ["--base", "main"]
        if change.kind in ("race", "order"):
            command += [f"--job={way.name}" for way in ways]
        self._meter.write_text("")
        ended = subprocess.run(command, cwd=self._repo, env=self._env, capture_output=True)
        if ended.returncode not in (0, 1):
            raise RuntimeError(f"{self._scene.name}, {branch}: {ended.stderr.decode()}")
        run = json.loads(ended.stdout)
        jobs = {job["name"]: job for job in run["jobs"]}
        seconds: dict[str, list[float]] = defaultdict(list)
        for name, spent in map(str.split, self._meter.read_text().splitlines()):
            seconds[name].append(float(spent))
        for way in ways:
            job = jobs[way.name]
            if not job["attempts"]:
                raise RuntimeError(f"{self._scene.name}, {branch}: {way.name}: {job['message']}")
            yield {
                "scene": self._scene.name,
                "branch": branch,
                "run": run["id"],
                "project": self._project.name,
                "sound": self._scene.sound,
                "stored": self._scene.stored,
                "kind": change.kind,
                "edits_tests": change.edits_tests,
                "way": way.name,
                "can_end": self._can_end(change, way),
                "blocked": job["blocking"],
                "message": job["message"],
                "failures": [[f["test"], f["verdict"], f["evidence"]] for f in job["failures"]],
                "processes": len(seconds[way.name]),
                "test_seconds": round(sum(seconds[way.name]), 4),
            }

    def _can_end(self, change: Change, way: Way) -> bool:
        """By the direct run: nothing ends the step early where rigci could not go on."""
        failed = [outcome for outcome in change.outcomes.values() if outcome.failed]
        if not way.resumes and any(outcome.status == "crashed" for outcome in failed):
            return False
        if way.name == "make":
            return all(outcome.part == len(self._project.parts) - 1 for outcome in failed)
        return not (failed and way.name == "run")
