"""Handing many small artifacts to the next job, beside packing and unpacking them with tar.

A real Redis, server and worker do the work. The time runs from the end of the step that makes the
files to the start of the next job's step, so it holds all that the server does between the two.
"""

import json
import random
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.overhead.work import stamp_command, timed
from tests.e2e.farm import Farm
from tests.repos import Repo

COUNTS = (1_000, 10_000)
FILES_PER_FOLDER = 100
ROUNDS = 5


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
    make = f'cp -rl "$INPUT_FOLDER/out" .; cd "$INPUT_FOLDER"; {stamp_command("made")}'
    use = f'(cd "$INPUT_FOLDER"; {stamp_command("received")}); diff -r out "$INPUT_FOLDER/out"'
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


def main():
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        repo = Repo(top / "project")
        repo.commit({".rigci/flow.yml": flow()})
        with Farm(top / "farm", {"project": repo.path}, lease="60s") as farm:
            for label in ("sender", "receiver"):
                farm.add_worker(label, labels=[label])
            for count in COUNTS:
                times = []
                for seed in range(ROUNDS):
                    folder = top / f"{count}-{seed}"
                    make_files(folder / "out", count, seed)
                    times.append((with_tar(folder), with_rigci(farm, folder)))
                tar, rigci = map(statistics.median, zip(*times, strict=True))
                print(f"{count:,} files: {rigci:.2f} s; tar: {tar:.2f} s; ratio {rigci / tar:.1f}")


if __name__ == "__main__":
    main()
