"""How well a lab uses its devices: busy time, sharding, and deploying a large file again.

It runs a farm of real processes, with loopback phones behind the real adb client.
"""

import argparse
import json
import os
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

from rigci import Client
from tests import googletest
from tests.e2e.farm import Farm
from tests.phone import Lab
from tests.repos import Repo

JOB_SECONDS = 2
DEVICE = {"soc": "SM8650", "allow-virtual": True}


@contextmanager
def lab(repo: Repo, jobs: dict, devices: int, virtual: bool) -> Iterator[Client]:
    repo.commit({".rigci/bench.yml": json.dumps({"jobs": jobs})})
    folder = Path(tempfile.mkdtemp(dir=repo.path.parent))
    with ExitStack() as running:
        if virtual:
            configs = [
                {"kind": "virtual", "serial": f"sim-{n}", "soc": "SM8650"} for n in range(devices)
            ]
        else:
            phones = running.enter_context(Lab(folder / "phones"))
            configs = [
                {"kind": "adb", "serial": phones.phone().serial, "adb-server": phones.address}
                for _ in range(devices)
            ]
        farm = running.enter_context(Farm(folder / "farm", {"project": repo.path}))
        farm.add_worker("lab", slots=devices, devices=configs)
        yield farm.client


def run(client: Client, at_least: float = 0) -> dict:
    """The report of a new run, which must pass."""
    report = client.trigger("project", "bench")
    # Asking about a hundred jobs takes processor time from the phones.
    time.sleep(at_least)
    while not report["finished"]:
        time.sleep(2)
        report = client.run(report["id"])
    if report["status"] != "passed":
        raise RuntimeError(client.report(report["id"]))
    return report


def seconds(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


def show(name: str, figure: str, target: str, met: bool) -> None:
    print(f"{name}: {figure}, target {target}: {'met' if met else 'missed'}", flush=True)


def busy(repo: Repo, virtual: bool, devices: int, jobs_each: int) -> None:
    job = {
        "matrix": {"n": list(range(devices * jobs_each))},
        "device": DEVICE,
        "checkout": False,
        "steps": [{"run": f"sleep {JOB_SECONDS}", "on-device": True}],
    }
    with lab(repo, {"work": job}, devices, virtual) as client:
        report = run(client, JOB_SECONDS * jobs_each)
    by_device = defaultdict(list)
    for attempt in (attempt for job in report["jobs"] for attempt in job["attempts"]):
        by_device[attempt["device"]].append(attempt)
    span = held = 0.0
    for attempts in by_device.values():
        span += seconds(min(a["placed"] for a in attempts), max(a["finished"] for a in attempts))
        held += sum(seconds(a["started"], a["finished"]) for a in attempts)
    own = JOB_SECONDS * len(report["jobs"])
    print(f"{len(report['jobs'])} jobs of {JOB_SECONDS} s on {devices} devices")
    show("  time with a running job", f"{held / span:.1%}", "95% or more", held / span >= 0.95)
    show("  time in the job's own command", f"{own / span:.1%}", "97% or more", own / span >= 0.97)


def sharding(repo: Repo, virtual: bool, total: float) -> None:
    # A long tail: the slowest of 200 tests takes about a ninth of the suite.
    weights = [1 / rank**0.85 for rank in range(1, 201)]
    random.Random(1).shuffle(weights)
    source = "#include <unistd.h>\n" + "".join(
        f"TEST(Op, Case{n}) {{ usleep({round(weight / sum(weights) * total * 1e6)}); }}\n"
        for n, weight in enumerate(weights)
    )
    googletest.build(source, repo.path / "ops_test")
    job = {
        "device": DEVICE,
        "shards": 1,
        "steps": [{"deploy": "ops_test"}, {"gtest": "ops_test", "on-device": True}],
    }
    with lab(repo, {"test": job}, 8, virtual) as client:
        # The run on one device also records the durations that the shards are cut by.
        reports = [run(client)]
        repo.commit({".rigci/bench.yml": json.dumps({"jobs": {"test": job | {"shards": 8}}})})
        reports.append(run(client))
    one, eight = (seconds(report["created"], report["finished"]) for report in reports)
    print(f"A skewed suite of {total:g} s: {one:.1f} s on one device, {eight:.1f} s on 8")
    show("  speed-up", f"{one / eight:.2f}", "7 or more", one / eight >= 7)


def deploying(repo: Repo, virtual: bool, megabytes: int) -> None:
    model = repo.path.parent / "model.bin"
    with model.open("wb") as file:
        file.writelines(os.urandom(10**6) for _ in range(megabytes))
    jobs = {
        "build": {"steps": [{"run": f"cp '{model}' ."}], "artifacts": "model.bin"},
        "test": {"needs": "build", "device": DEVICE, "steps": [{"deploy": "model.bin"}]},
    }
    with lab(repo, jobs, 1, virtual) as client:
        attempts = [run(client)["jobs"][-1]["attempts"][-1] for _ in range(2)]
    first, again = (
        next(step["duration"] for step in attempt["steps"] if step["kind"] == "deploy")
        for attempt in attempts
    )
    print(f"Deploying {megabytes} MB: {first:.2f} s at first, {again:.2f} s again")
    show("  again against first", f"{again / first:.3f}", "0.1 or less", again / first <= 0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="about a fifth of the size")
    parser.add_argument("--virtual", action="store_true", help="virtual devices, not phones")
    parser.add_argument("--only", choices=["busy", "sharding", "deploy"])
    options = parser.parse_args()
    quick, virtual = options.quick, options.virtual
    parts = {
        "busy": lambda repo: busy(repo, virtual, 4, 5 if quick else 25),
        "sharding": lambda repo: sharding(repo, virtual, 48 if quick else 240),
        "deploy": lambda repo: deploying(repo, virtual, 120 if quick else 500),
    }
    for name, part in parts.items():
        if options.only in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                part(Repo(Path(folder, "project")))


if __name__ == "__main__":
    main()
