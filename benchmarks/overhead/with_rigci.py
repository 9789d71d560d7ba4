"""rigci: real Redis, a server on SQLite and a worker, all with their defaults."""

import json
import subprocess
from contextlib import contextmanager

from benchmarks.overhead import work
from tests.e2e.farm import Farm
from tests.programs import ROOT
from tests.repos import Repo


def job(command, **keys):
    return {"checkout": False, "steps": [{"run": command}], **keys}


def flows(**by_name):
    return {f".rigci/{name}.yml": json.dumps({"jobs": jobs}) for name, jobs in by_name.items()}


class Rigci:
    def __init__(self, farm, stamp):
        self.farm, self.client, self.stamp = farm, farm.client, stamp

    def start(self, flow, repo="small", **options):
        return self.client.trigger(repo, flow, **options)["id"]

    def finish(self, run_id):
        run = self.client.wait(run_id)
        assert run["status"] == "passed", self.client.report(run_id)
        return run

    def many(self):
        return work.timed(lambda: self.finish(self.start("many")))

    def first_command(self):
        return work.seconds_to_stamp(lambda: self.start("stamp"), self.stamp, self.finish)

    def chain(self):
        return work.timed(lambda: self.finish(self.start("chain")))

    def log(self):
        def store_and_read_the_end():
            attempt = self.finish(self.start("log"))["jobs"][0]["attempts"][0]["id"]
            assert b"x" * 99 in b"".join(self.client.log(attempt, offset=work.LOG_BYTES - 1000))

        return work.timed(store_and_read_the_end)

    def peak_megabytes(self):
        return [
            work.peak_megabytes(one.pid) for one in (self.farm.server, self.farm.workers["one"])
        ]

    def checkout(self, commit):
        attempt = self.finish(self.start("checkout", "large", ref=commit))["jobs"][0]["attempts"][0]
        return next(step["duration"] for step in attempt["steps"] if step["kind"] == "checkout")


@contextmanager
def running(folder, large=None, kind=Farm, env=None):
    small, stamp = Repo(folder / "small"), folder / "stamp"
    chain = {f"j{n}": job(work.NO_OP, needs=[f"j{n - 1}"] * bool(n)) for n in range(work.CHAIN)}
    small.commit(
        flows(
            many={"j": job(work.NO_OP, matrix={"n": list(range(work.JOBS))})},
            stamp={"j": job(work.stamp_command(stamp))},
            chain=chain,
            log={"j": job(work.PRINT)},
        )
    )
    repos = {"small": small.path, "large": large or small.path}
    with kind(folder / "farm", repos, lease="60s", env=env) as farm:
        farm.add_worker("one", slots=work.SLOTS)
        yield Rigci(farm, stamp)


def source_of(commit, folder):
    """An earlier rigci, to put on PYTHONPATH."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    (source := folder / "source").mkdir()
    subprocess.run(["tar", "-xC", source], input=archive, check=True)
    return source
