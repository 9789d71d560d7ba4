"""The least that the work can cost: bare Celery on Redis, and git and the disk by themselves."""

import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import redis
from celery import Celery

from benchmarks.overhead import work
from rigci.flows.wire.worker import celery_settings
from tests.e2e.farm import Service
from tests.programs import ROOT, need
from tests.waiting import accepts, free_port

app = Celery("floor")


def connect(broker):
    app.conf.update(celery_settings(broker))
    app.done = redis.Redis.from_url(broker)


@app.task(name="run")
def run(command, log=os.devnull, more=0):
    with open(log, "wb") as output:
        subprocess.run(["bash", "-c", command], stdout=output, check=True)
    if more:
        run.delay(command, log, more - 1)
    else:
        app.done.rpush("done", 1)


class BareCelery:
    def __init__(self, folder):
        self.folder, self.stamp = folder, folder / "stamp"

    def finish(self, tasks=1):
        for _ in range(tasks):
            assert app.done.blpop(["done"], 4)

    def many(self):
        return work.timed(
            lambda: self.finish(len([run.delay(work.NO_OP) for _ in range(work.JOBS)]))
        )

    def first_command(self):
        command = work.stamp_command(self.stamp)
        return work.seconds_to_stamp(
            lambda: run.delay(command), self.stamp, lambda _: self.finish()
        )

    def chain(self):
        return work.timed(lambda: (run.delay(work.NO_OP, more=work.CHAIN - 1), self.finish()))

    def log(self):
        return work.timed(lambda: (run.delay(work.PRINT, str(self.folder / "log")), self.finish()))


@contextmanager
def running(folder):
    folder.mkdir()
    port = free_port()
    broker = f"redis://127.0.0.1:{port}/0"
    connect(broker)
    log = folder / "celery.log"
    server = [need("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    worker = [sys.executable, "-m", __name__, broker]
    with ExitStack() as stack:
        for service in [
            Service(server, folder / "redis.log", lambda: accepts(port)),
            Service(worker, log, lambda: "ready" in log.read_text(), {"PYTHONPATH": str(ROOT)}),
        ]:
            stack.callback(service.close)
            service.start()
        yield BareCelery(folder)


def checkout(clone, commit):
    def by_hand():
        subprocess.run(["git", "checkout", "-q", "--force", commit], cwd=clone, check=True)
        subprocess.run(["git", "clean", "-qffdx"], cwd=clone, check=True)

    return work.timed(by_hand)


def copy_and_hash(file):
    copy = file.with_suffix(".copy")

    def by_hand():
        shutil.copyfile(file, copy)
        with copy.open("rb") as data:
            hashlib.file_digest(data, "sha256")

    seconds = work.timed(by_hand)
    copy.unlink()
    return seconds


if __name__ == "__main__":
    connect(sys.argv[1])
    quiet = ["--without-mingle", "--without-gossip", "--without-heartbeat", "--loglevel=INFO"]
    app.worker_main(["worker", "--pool=threads", f"--concurrency={work.SLOTS}", *quiet])
