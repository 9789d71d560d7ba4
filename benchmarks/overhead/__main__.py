"""Runs the contenders one after another, and prints medians and ratios."""

import argparse
import itertools
import tempfile
from pathlib import Path

from benchmarks.overhead import floor, with_buildbot, with_rigci, work
from tests.repos import Repo

# For each work: its title, rounds, Buildbot's rounds, and how many times quicker rigci should be.
RACES = {
    "many": (f"{work.JOBS} no-op jobs", 5, 1, 40),
    "first_command": ("trigger to first command", 21, 21, 15),
    "chain": (f"chain of {work.CHAIN} jobs", 9, 5, 10),
    "log": ("100 MB log", 5, 1, 50),
}
FILES = 20_000


def verdict(met):
    return "met" if met else "MISSED"


def race(contender, *, slow=False):
    contender.first_command()
    return {
        name: work.median_of(few if slow else rounds, getattr(contender, name), warm_up=not slow)
        for name, (_, rounds, few, _) in RACES.items()
    }


def large_repository(folder):
    """Returns its path, and two commits that differ in 20 files."""
    repo = Repo(folder / "large")
    repo.git("config", "gc.auto", "0")
    files = {f"src/{n // 100}/{n}.txt": f"file {n}\n" * 20 for n in range(FILES)}
    first = repo.commit(files | with_rigci.flows(checkout={"j": {"steps": [{"run": work.NO_OP}]}}))
    return repo, [first, repo.commit(dict.fromkeys(list(files)[:: FILES // 20], "changed\n"))]


def against_floor(title, ours, bare, target):
    ratio = ours / bare
    figures = f"rigci {ours:7.3f} s   floor {bare:7.3f} s   {ratio:4.2f} times the floor"
    print(f"{title:28} {figures}, target {target}: {verdict(ratio <= target)}", flush=True)


def race_rigci(folder):
    folder.mkdir()
    with with_rigci.running(folder) as rigci:
        rigci.many()
        before = rigci.peak_megabytes()
        times = race(rigci)
        for name, old, new in zip(
            ("server", "worker"), before, rigci.peak_megabytes(), strict=True
        ):
            print(f"peak memory of the {name}: {old:.0f} MB before the logs, {new:.0f} MB after")
    return times


def against_floors(folder):
    large, commits = large_repository(folder)
    with with_rigci.running(folder, large.path) as rigci:
        ours, theirs = itertools.cycle(commits), itertools.cycle(commits)
        against_floor(
            f"warm checkout, {FILES:,} files",
            work.median_of(9, lambda: rigci.checkout(next(ours))),
            work.median_of(9, lambda: floor.checkout(large.path, next(theirs))),
            1.5,
        )


def against_peers(folder, *, quick):
    with floor.running(folder / "floor") as celery:
        bare = race(celery)
    theirs = {}
    if not quick:
        with with_buildbot.running(folder / "buildbot") as buildbot:
            theirs = race(buildbot, slow=True)
    ours = race_rigci(folder / "rigci")
    for name, (title, _, _, target) in RACES.items():
        line = f"{title:28} rigci {ours[name]:7.3f} s   floor {bare[name]:7.3f} s"
        if theirs:
            ratio = theirs[name] / ours[name]
            line += f"   Buildbot {theirs[name]:7.3f} s   {ratio:4.1f} times quicker"
            line += f", target {target}: {verdict(ratio >= target)}"
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out Buildbot")
    parser.add_argument("--only", choices=["peers", "floors"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rigci-bench-") as name:
        if options.only != "floors":
            against_peers(Path(name), quick=options.quick)
        if options.only != "peers":
            against_floors(Path(name))


main()
