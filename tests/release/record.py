"""Pin a release: have it write data, and note what it answers and offers.

    python -m tests.release.record PATH/TO/ITS/VENV/bin/rigci

This writes tests/release/VERSION/. The release runs with its clock in the past, so the data is old
from the first day, and no test of it can begin to fail when some period runs out.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from tests.faults.clock import Clock
from tests.gitea import running_gitea
from tests.postgres import Postgres
from tests.programs import need
from tests.release import interface
from tests.release.farm import ADMIN_TOKEN, WORKER_TOKEN, Farm
from tests.waiting import until

FIRST_DAY = datetime(2025, 1, 6, 12, tzinfo=UTC)
TESTS = ("relu", "pool", "conv", "driver", "timer")
CI = """
on: pull_request
inputs:
  precision: {default: int8}
jobs:
  build:
    reuse: {unless-changed: "src/**"}
    steps:
      - run: mkdir out && cp src/kernel.sh out/ && echo "built for $INPUT_PRECISION"
    artifacts: out
  unit:
    needs: build
    device: {soc: SM8650, allow-virtual: true}
    queue-timeout: 18250d
    steps:
      - test: sh unit.sh
        format: tap
        retries: 1
"""
NIGHTLY = """
on:
  schedule: [{cron: "0 3 * * *", timezone: Europe/Berlin}]
jobs:
  soak:
    steps:
      - run: echo soaked
"""
SPARE = """
jobs:
  check:
    runs-on: %s
    queue-timeout: 18250d
    steps:
      - test: echo 1..1; echo "%s 1 - gelu"
        format: tap
"""
UNIT = """
echo "1..$(wc -l < tests.txt)"
number=0
while read -r name state; do
  number=$((number + 1))
  # Only on the very first try of the farm's first run.
  if [ "$name $RIGCI_RUN $RIGCI_TESTS" = "timer 1 " ]; then state=broken; fi
  if [ "$state" = sound ]; then echo "ok $number - $name"; else echo "not ok $number - $name"; fi
done < tests.txt
"""


def listing(*broken, without=None):
    lines = (f"{t} {'broken' if t in broken else 'sound'}\n" for t in TESTS if t != without)
    return {"tests.txt": "".join(lines)}


FILES = {
    ".rigci/ci.yml": CI,
    ".rigci/nightly.yml": NIGHTLY,
    ".rigci/spare.yml": SPARE % ("spare", "ok"),
    ".rigci/unserved.yml": SPARE % ("nowhere", "ok"),
    "src/kernel.sh": "#!/bin/sh\necho 42\n",
    "unit.sh": UNIT,
    **listing(),
}


def write_history(project):
    """Returns commits by name. `main` breaks `pool`, and each branch has a use of its own."""
    work = project.work
    commits = {"first": work.git("rev-parse", "HEAD")}
    commits["untested"] = work.commit({"README.md": "Kernels\n"}, "Add a README")
    commits["breaks pool"] = work.commit(listing("pool"), "Fuse pooling")
    commits["main"] = work.commit({"README.md": "Fast kernels\n"}, "Reword the README")
    for branch, start, files in (
        ("topic", "untested", listing("relu")),
        ("next", "first", listing("driver")),
        ("side", "first", {"README.md": "A side line\n"}),
        ("fewer", "side", listing(without="conv")),
        ("gelu", "first", {".rigci/spare.yml": SPARE % ("linux", "not ok")}),
        ("faster", "main", listing("relu", "pool", "driver")),
        ("typo", "main", {"README.md": "Quick kernels\n"}),
    ):
        work.git("checkout", "-q", "-b", branch, commits[start])
        commits[branch] = work.commit(files, f"Work on {branch}")
        if branch != "typo":
            project.push(branch)
    return commits


def create_token(farm, name, role, token):
    """The release makes and stores it, from random letters that are plainly no secret."""
    (farm.folder / "sitecustomize.py").write_text(
        f"import secrets\nsecrets.token_urlsafe = lambda _: {token.removeprefix('rigci_')!r}\n"
    )
    words = ("token", "create", name, "--role", role, "--config", farm.config)
    assert farm.rigci(*words, env={"PYTHONPATH": str(farm.folder)}).strip() == token


def use(farm, project, clock):
    """Two days of a farm. Returns what the tests need to know of them."""
    client, commits = farm.client, write_history(project)
    create_token(farm, "admin", "admin", ADMIN_TOKEN)
    create_token(farm, "lab-1", "worker", WORKER_TOKEN)
    farm.serve()
    farm.work(["lab"])
    runs = {"green": farm.finish("ci")["id"]}
    project.work.git("checkout", "-q", "main")
    project.push("main")
    farm.rigci("tests", "mute", "driver", "--until", "2099-01-01", "--reason", "a driver bug")
    farm.rigci("incidents", "open", "The lab is moving")
    farm.finish("ci", ref="side", jobs=["unit"])
    runs["topic"] = farm.finish("ci", ref="topic", base="main")["id"]

    def open_pull(name, branch, user):
        project.work.git("checkout", "-q", branch)
        number = project.open_pull(branch, user, title=f"Make it {branch}")
        runs[name] = until(lambda: client.runs(pr=number))[0]["id"]

    runs["red"] = farm.finish("ci")["id"]
    farm.rigci("bisect", runs["red"])
    open_pull("pull", "faster", "maintainer")
    farm.wait(runs["pull"])
    project.fork()
    open_pull("fork", "typo", "contributor")
    until(lambda: "failure" in project.statuses(commits["faster"]).values())

    farm.stop("worker")
    farm.stop("server")
    farm.stop("redis")
    clock.skew(int(FIRST_DAY.timestamp() + 86400 - time.time()))
    farm.serve()
    farm.work(["lab", "again"])
    runs["nightly"] = farm.wait(until(lambda: client.runs(flow="nightly"))[0]["id"])["id"]
    finished = [n for n in range(1, runs["nightly"] + 1) if n != runs["fork"]]

    # These two are left under way: the worker lacks the label of one's base, and then stops.
    runs["in triage"] = client.trigger("project", "spare", ref="gelu", base="main")["id"]
    until(lambda: any(one["run"] != runs["in triage"] for one in client.queue()))
    farm.stop("worker")
    waiting = len(client.queue())
    client.request("POST", f"/runs/{runs['topic']}/bisection")
    until(lambda: len(client.queue()) > waiting)

    question = {"runs": finished, "tests": TESTS, "bisected": [runs["red"]]}
    answers = farm.answers(question)
    return {"commits": commits, "runs": runs, "question": question, "answers": answers}


def pack(data, file):
    def anonymous(member):
        if member.name.endswith((".key", ".lock", "FETCH_HEAD")):
            return None
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        member.mtime = int(FIRST_DAY.timestamp())
        return member

    with tarfile.open(file, "w:gz") as tar:
        for path in sorted(data.iterdir()):
            tar.add(path, path.name, filter=anonymous)


def dump_postgres(rigci, folder, release):
    """The release moves the farm to PostgreSQL, so one set of answers holds for both."""
    with Postgres() as postgres:
        url = postgres.new_database()
        with Farm(rigci, folder, database=url) as farm:
            farm.rigci("restore", release / "backup.tar.gz", "--config", farm.config)
        dump = subprocess.check_output([need("pg_dump"), "--no-owner", url], text=True)
    # Comments, and the lines that only some versions of psql and PostgreSQL know.
    unwanted = r"^(--.*|\\(un)?restrict .*|SET transaction_timeout.*|)\n"
    (release / "postgres.sql").write_text(re.sub(unwanted, "", dump, flags=re.MULTILINE))


def record(rigci, folder):
    version = subprocess.check_output([rigci, "--version"], text=True).split()[-1]
    release = Path(__file__).absolute().with_name(version)
    if release.exists():
        sys.exit(f"{release} exists, and what a release wrote is never replaced")
    draft = folder / version
    draft.mkdir()
    clock = Clock(folder, "release")
    clock.skew(int(FIRST_DAY.timestamp() - time.time()))
    with running_gitea() as gitea:
        project = gitea.project(folder / "clone", FILES)
        env = {**clock.env, "GITEA_TOKEN": gitea.tokens["bot"]}
        forge = {"clone": project.clone, "forge": project.forge_settings(), "poll": "2s"}
        with Farm(rigci, folder / "farm", env, project=forge) as farm:
            notes = {"answers": use(farm, project, clock)}
            farm.rigci("backup", draft / "backup.tar.gz", "--config", farm.config)
            farm.stop("server")
            pack(farm.data, draft / "data.tar.gz")
    project.work.git("bundle", "create", draft / "project.bundle", "--branches")
    dump_postgres(rigci, folder / "postgres", draft)
    with Farm(rigci, folder / "interface") as farm:
        notes |= interface.describe(farm, draft, notes["answers"]["runs"])
    for name, value in notes.items():
        (draft / f"{name}.json").write_text(json.dumps(value, indent=1) + "\n")
    shutil.copytree(draft, release, copy_function=shutil.copyfile)
    print(f"Wrote {release}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    os.environ |= {"LOGNAME": "admin", "GIT_CONFIG_GLOBAL": os.devnull, "TZ": "UTC"}
    for role in ("AUTHOR", "COMMITTER"):
        os.environ |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.org"}
    # Logs name the workspace, so it lies in a folder that says nothing about this machine.
    with tempfile.TemporaryDirectory(prefix="rigci-", dir="/tmp") as scratch:
        record(Path(sys.argv[1]).absolute(), Path(scratch))
