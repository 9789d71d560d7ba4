"""Blame on real projects: python -m benchmarks.replay --work FOLDER

It downloads the projects, makes seeded changes, finds their guilt by running the tests directly,
and asks `rigci run --base`. It needs CMake, Ninja, ccache, a C++ compiler and googletest.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle
from pathlib import Path

from benchmarks.replay.changes import NoneFoundError
from benchmarks.replay.direct import Bench
from benchmarks.replay.edits import HARMLESS
from benchmarks.replay.figures import report
from benchmarks.replay.projects import PROJECTS, download
from benchmarks.replay.scene import Scene, Stage

ROUND = ("opencc", "pathspec", "more-itertools", "opencc", "sqlparse", "pathspec")
"""The projects take turns, the cheap ones more often, so a run that ends early is a fair sample."""
MAINS = ((False, True), (True, True), (False, False), (True, False))
"""Whether main is sound, and whether its result is stored."""


def scenes(seed: int, rounds: int) -> Iterator[Scene]:
    draw = random.Random(seed)

    def deck(*cards: str) -> Iterator[str]:
        return cycle(draw.sample(cards, len(cards)))

    harmless, rates = deck(*HARMLESS), deck("0.1", "0.2", "0.3", "0.5", "0.1")
    rare = {name: deck("order", "hidden-skip", "bug") for name in PROJECTS}
    turns = {name: count() for name in PROJECTS}
    for number, project in enumerate(ROUND * rounds):
        turn = next(turns[project])
        sound, stored = MAINS[(turn + list(PROJECTS).index(project)) % len(MAINS)]
        kinds = [f"{next(harmless)}+", "bug", next(harmless), next(rare[project])]
        kinds += [f"race {next(rates)}"] * (sound or stored) + ["second-bug"] * (not sound)
        yield Scene(f"{seed}-{number}-{project}", project, turn, sound, stored, tuple(kinds))


def environment(work: Path) -> dict[str, str]:
    meter = work / "meter.so"
    source = Path(__file__).with_name("meter.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", meter, source], check=True)
    return {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(work),
        "LANG": "C.UTF-8",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "CCACHE_DIR": str(work / "ccache"),
        # OpenCC passes its folders to every file, and none of those that are built reads them.
        "CCACHE_IGNOREOPTIONS": "-DPROJECT_BINARY_DIR=* -DCMAKE_SOURCE_DIR=*",
        "REPLAY_PRELOAD": str(meter),
    }


def replay(chosen: list[Scene], options: argparse.Namespace, verdicts: Path) -> None:
    work, end = options.work.resolve(), time.monotonic() + options.minutes * 60
    folder = work / f"seed-{options.seed}"
    shutil.rmtree(folder, ignore_errors=True)
    releases = {name: download(PROJECTS[name], work) for name in {s.project for s in chosen}}
    env, benches = environment(work), {}

    def play(scene: Scene) -> None:
        if time.monotonic() > end:
            return
        if (key := f"{scene.project}-{threading.get_ident()}") not in benches:
            project = PROJECTS[scene.project]
            benches[key] = Bench(project, releases[scene.project], folder / key, env)
        try:
            for row in Stage(scene, benches[key], folder / scene.name, env).play():
                print(json.dumps(row) + "\n", end="", file=out, flush=True)
        except NoneFoundError:
            print(f"{scene.name}: no bug was found for its main", file=sys.stderr)

    with verdicts.open("w") as out, ThreadPoolExecutor(options.jobs) as pool:
        for done in [pool.submit(play, scene) for scene in chosen]:
            if error := done.exception():
                print(f"A scene ended early: {error!r}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="for downloads, runs and verdicts")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=4, help="each has about 200 verdicts")
    parser.add_argument("--minutes", type=float, default=600, help="start no scene after this")
    parser.add_argument("--jobs", type=int, default=2, help="how many scenes run at once")
    parser.add_argument("--only", nargs="+", default=[""], help="scenes whose names have these")
    parser.add_argument("--report", type=int, nargs="+", help="only read these seeds' verdicts")
    options = parser.parse_args()
    files = [options.work / f"verdicts-{seed}.jsonl" for seed in options.report or [options.seed]]
    if not options.report:
        options.work.mkdir(parents=True, exist_ok=True)
        planned = scenes(options.seed, options.rounds)
        replay([s for s in planned if any(w in s.name for w in options.only)], options, files[0])
    lines = (line for file in files for line in file.read_text().splitlines())
    print("\n".join(report([*map(json.loads, lines)])))


if __name__ == "__main__":
    main()
