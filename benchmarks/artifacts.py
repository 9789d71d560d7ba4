"""Handing artifacts to the next job: small ones beside tar, and 1 GB beside a copy and a hash.

With the argument `small` or `large` it measures only those.

A real Redis, server and worker do the work. The time runs from the end of the step that makes the
files to the start of the next job's step, so it holds all that the server does between the two.
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

from benchmarks.overhead.floor import copy_and_hash
from benchmarks.overhead.work import stamp_command, timed
from tests.e2e.farm import Farm
from tests.repos import Repo

COUNTS = (1_000, 10_000)
FILES_PER_FOLDER = 100
ROUNDS = 5
LARGE_MB = 1000


def make_files(folder, count, seed):
    """Each has its own content, of up to 4 KiB, so that no round finds it on the server."""
    chance = random.Random(f"{count} {seed}")
    for number in range(count):
        file = folder / str(number // FILES_PER_FOLDER) / f"{number}.bin"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(chance.randbytes(chance.randint(16, 4096)))


def with_tar(folder):
    (folder / "unpacked").mkdir()
    tar = partial(subprocess.run, cwd=folder, check=True)
    pack, unpack = ["tar", "-cf", "out.tar", "out"], ["tar", "-xf", "out.tar", "-C", "unpacked"]
    return timed(lambda: (tar(pack), tar(unpack)))


def with_rigci(farm, folder):
    run = farm.client.trigger("project", "flow", inputs={"folder": str(folder)})
    assert farm.client.wait(run["id"])["status"] == "passed", farm.client.report(run["id"])
    return float((folder / "received").read_text()) - float((folder / "made").read_text())


def flow():
    # The receiver moves its files away, or the next round's time would include deleting them.
    # A large file is on the disk first, or the server's `fsync` would wait for it too.
    copy = 'cp -r "$INPUT_FOLDER/out" .; find out -type f -size +1M -exec sync {} +'
    make = f'{copy}; cd "$INPUT_FOLDER"; {stamp_command("made")}'
    use = f'(cd "$INPUT_FOLDER"; {stamp_command("received")})'
    jobs = {
        "make": {"runs-on": "sender", "steps": [{"run": make}], "artifacts": "out"},
        "use": {
            "runs-on": "receiver",
            "needs": "make",
            "steps": [{"run": f'{use}; mv out "$INPUT_FOLDER/copy"'}],
        },
    }
    jobs = {name: {"checkout": False, **job} for name, job in jobs.items()}
    return json.dumps({"inputs": {"folder": {}}, "jobs": jobs})


def check(folder):
    subprocess.run(["diff", "-r", "out", "copy"], cwd=folder, check=True)


def small(farm, top):
    for count in COUNTS:
        times = []
        for seed in range(ROUNDS):
            folder = top / f"{count}-{seed}"
            make_files(folder / "out", count, seed)
            times.append((with_tar(folder), with_rigci(farm, folder)))
            check(folder)
        tar, rigci = map(statistics.median, zip(*times, strict=True))
        print(f"{count:,} files: {rigci:.2f} s; tar: {tar:.2f} s; ratio {rigci / tar:.1f}")


def large(farm, top):
    def cpu():
        services = (farm.workers["sender"], farm.server, farm.workers["receiver"])
        return [sum(psutil.Process(one.pid).cpu_times()[:2]) for one in services]

    (file := top / "large/out/model").parent.mkdir(parents=True)
    file.write_bytes(os.urandom(10**6) * LARGE_MB)
    rounds = []
    for _ in range(3):
        with file.open("r+b") as content:
            content.write(os.urandom(16))  # The server must not have it already.
            os.fsync(content.fileno())
        began = time.process_time()
        floor = copy_and_hash(file), time.process_time() - began
        before, seconds = cpu(), with_rigci(farm, top / "large")
        rounds.append((*floor, seconds, *(b - a for a, b in zip(before, cpu(), strict=True))))
        check(top / "large")
        shutil.rmtree(top / "large/copy")
    floor, floor_cpu, rigci, *used = map(statistics.median, zip(*rounds, strict=True))
    print(f"1 GB: {rigci:.2f} s; a copy and a hash: {floor:.2f} s; ratio {rigci / floor:.1f}")
    shares = "sender {:.2f}, server {:.2f}, receiver {:.2f}".format(*used)
    print(f"CPU: {sum(used):.2f} s ({shares}); a copy and a hash: {floor_cpu:.2f} s")


PARTS = {"small": small, "large": large}


def main():
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        repo = Repo(top / "project")
        repo.commit({".rigci/flow.yml": flow()})
        with Farm(top / "farm", {"project": repo.path}, lease="60s") as farm:
            for label in ("sender", "receiver"):
                farm.add_worker(label, labels=[label])
            for part in sys.argv[1:] or PARTS:
                PARTS[part](farm, top)


if __name__ == "__main__":
    main()
