"""Awkward runs: very many failures, how soon the base is built, and many runs."""

import argparse
import gc
import json
import os
import resource
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from timeit import repeat
from xml.sax.saxutils import escape

from benchmarks.pages.visits import visitor
from rigci.orchestrator.config.server import ServerConfig
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.store import runs as run_queries
from rigci.orchestrator.store.tables.runs import jobs, runs
from rigci.orchestrator.triage.green import last_green
from tests.e2e.farm import RIGCI
from tests.orchestrator.harness import Rig
from tests.postgres import Postgres
from tests.repos import Repo

SECONDS = 8
"""That a build takes, and the tests that go on after the failure."""


def run(repo, folder, *arguments):
    """Returns what the process used."""
    env = os.environ | {"RIGCI_HOME": str(folder / "home")}
    with (folder / "output").open("w") as output:
        command = [*RIGCI, "run", "ci", *arguments]
        process = subprocess.Popen(command, cwd=repo.path, env=env, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 1, (folder / "output").read_text()
    return usage


def trace(number):
    """About 16,000 characters, the most that a message keeps. There are 20 causes."""
    frames = (
        f'  File "runtime/graph/passes/lowering_{depth}.py", line {depth + number}, in lower\n'
        f"    return self.visit(node.inputs[{depth}], context=context, layout=layout)\n"
        for depth in range(110)
    )
    error = f"Kernel{chr(65 + number % 20)}Error: tensor {number} has no layout"
    return f"Traceback (most recent call last):\n{''.join(frames)}{error}"


def many_failures(folder, count):
    with (folder / "report.xml").open("w") as report:
        report.write("<testsuite>")
        for n in range(count):
            failure = f"<failure>{escape(trace(n))}</failure>"
            report.write(f'<testcase classname="ops" name="test_{n}">{failure}</testcase>')
        report.write("</testsuite>")
    step = {"test": "cp report.xml out.xml; false", "report": "out.xml", "retries": 0}
    repo = Repo(folder / "many")
    (folder / "report.xml").rename(repo.path / "report.xml")
    repo.commit({".rigci/ci.yml": json.dumps({"jobs": {"test": {"steps": [step]}}})})
    usage = run(repo, folder)
    cpu = usage.ru_utime + usage.ru_stime
    print(
        f"{count:,} failures: `rigci run` needs {usage.ru_maxrss / 1024:.0f} MB, {cpu:.1f} s of CPU"
    )
    config = ServerConfig().model_copy(update={"data": folder / "home"})
    with closing(Farm(config)) as farm, visitor(farm) as visit:
        visit("/")
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for which in ("first", "second"):
            cpu = time.process_time()
            seconds, _ = visit("/runs/1")
            cpu = time.process_time() - cpu
            print(f"  its page, {which} visit: {seconds * 1e3:.0f} ms, {cpu * 1e3:.0f} ms of CPU")
        more = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        print(f"  the page adds {more / 1024:.0f} MB to the server")


def early_build(folder):
    """The first shard fails at once, and the second goes on."""
    tap = 'echo 1..1; echo "$(cat verdict) 1 - shard$RIGCI_SHARD"; echo "# boom"'
    slow = f'[ -n "${{RIGCI_TESTS:-}}" -o ! -e slow ] || sleep {SECONDS}; echo 1..1; echo ok 1 - b'
    test = f'if [ "$RIGCI_SHARD" = 1 ]; then {tap}; else {slow}; fi'
    build = {"steps": [{"run": f"test ! -e slow || exit 0; sleep {SECONDS}"}]}
    both = {"build": build, "test": {"needs": "build", "shards": 2, "steps": [{"test": test}]}}
    repo = Repo(folder / "early")
    base = repo.commit({".rigci/ci.yml": json.dumps({"jobs": both}), "verdict": "ok"})
    repo.git("checkout", "-q", "-b", "change")
    repo.commit({"verdict": "not ok", "slow": ""})
    run(repo, folder, "--base", "main")
    config = ServerConfig().model_copy(update={"data": folder / "home"})
    with closing(Farm(config)) as farm, farm.read() as db:
        ask = db.exec_driver_sql
        failed = ask("SELECT min(finished) FROM attempts WHERE status = 'failed'").scalar()
        built = ask(
            "SELECT min(a.started) FROM attempts a JOIN runs r ON r.id = a.run_id"
            ' WHERE r."commit" = ?',
            (base,),
        ).scalar()
        ended = ask("SELECT finished FROM runs WHERE id = 1").scalar()
    print(
        f"with {SECONDS} s of tests to go and a build of {SECONDS} s, the base's build starts"
        f" {built - failed:.1f} s after the first failure, and the run ends {ended - failed:.1f} s"
        " after it"
    )


def many_runs(folder, count, database):
    """One real run on the branch's tip, and SQL's copies of it."""
    folder.mkdir()
    with closing(Rig(folder, database)) as rig:
        commit = rig.repo.commit({".rigci/ci.yml": "on: push\njobs: {a: {steps: [run: make]}}"})
        rig.worker("w")
        rig.trigger()
        rig.play()
        with visitor(rig.farm) as visit:
            for total in (1, count):
                copy_run(rig.farm, total)
                assert last_green(rig.farm, "project").commit == commit
                works = (lambda: visit("/repos/project"), lambda: last_green(rig.farm, "project"))
                board, green = (1e3 * min(repeat(work, number=1, repeat=25)) for work in works)
                name = "PostgreSQL" if database else "SQLite"
                print(f"{name}, {total:,} runs: the board {board:.1f} ms, green {green:.1f} ms")


def copy_run(farm, total):
    """The last copy ends as a run does."""
    if total == 1:
        return
    with farm.write() as db:
        for table in (runs, jobs):
            row = db.execute(table.select()).mappings().one()
            ids = [name for name in ("id", "run_id") if name in row]
            copies = [{**row, **dict.fromkeys(ids, n)} for n in range(2, total + 1)]
            db.execute(table.insert(), copies)
        run_queries.update(db, total, farm.now(), finished=farm.now())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["failures", "build", "runs"])
    parser.add_argument("--count", type=int, default=5000, help="of failures, or runs")
    arguments = parser.parse_args()
    gc.set_threshold(50_000)  # As the `rigci` command does.
    with tempfile.TemporaryDirectory(prefix="rigci-bench-") as name:
        if arguments.what == "failures":
            many_failures(Path(name), arguments.count)
        elif arguments.what == "runs":
            many_runs(Path(name, "sqlite"), arguments.count, None)
            with Postgres() as postgres:
                many_runs(Path(name, "postgres"), arguments.count, postgres.new_database())
        else:
            early_build(Path(name))


if __name__ == "__main__":
    main()
