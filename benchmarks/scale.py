"""A large lab, with simulated workers on the real API and database.

The workers claim and finish over HTTP but run nothing, and are told of attempts directly.
"""

import argparse
import itertools
import json
import queue
import statistics
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import requests
from sqlalchemy import func, select

from rigci import VERSION
from rigci.orchestrator.config.server import RepoConfig, ServerConfig
from rigci.orchestrator.lab.dispatch import Dispatcher
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.server import Server
from rigci.orchestrator.store.tables.runs import attempts, jobs, runs
from tests.postgres import Postgres
from tests.repos import Repo

SOCS = ["SM8450", "SM8550", "SM8650", "SM8750", "SM8850"]
DEVICES_PER_WORKER = 5
JOBS_PER_RUN = 250
FLOW = {
    "jobs": {
        "test": {
            "matrix": {"soc": SOCS, "n": list(range(JOBS_PER_RUN // len(SOCS)))},
            "device": {"soc": "${{ matrix.soc }}"},
            "checkout": False,
            "steps": [{"run": "true"}],
        }
    }
}


class Lab:
    def __init__(self, server, workers, sent):
        self.server, self.sent = server, sent
        self.tokens = {f"w{n}": server.token(f"w{n}", Role.WORKER) for n in range(workers)}
        self.admin = server.token("admin", Role.ADMIN)
        self.held = {name: set() for name in self.tokens}
        self.running = []
        self.sessions = threading.local()
        self.stopped = threading.Event()

    def post(self, token, path, body=None):
        if not hasattr(self.sessions, "one"):
            self.sessions.one = requests.Session()
            self.sessions.one.trust_env = False
        headers = {"Authorization": f"Bearer {token}", "X-Rigci-Version": VERSION}
        url = f"{self.server.url}/api/v1{path}"
        response = self.sessions.one.post(url, json=body, headers=headers | {"X-Rigci-Nonce": "n"})
        assert response.ok or response.status_code == 410, response.text
        return response.ok

    def beat(self, name):
        devices = [{"serial": f"{name}-{soc}", "kind": "adb", "soc": soc} for soc in SOCS]
        presence = {"name": name, "version": VERSION, "instance": "1", "slots": len(devices)}
        presence |= {"devices": devices, "attempts": list(self.held[name])}
        self.post(self.tokens[name], "/worker/heartbeat", presence)

    def keep_beating(self):
        """Every worker beats every five seconds, as real ones do."""
        for name in itertools.cycle(self.tokens):
            if self.stopped.wait(5 / len(self.tokens)):
                return
            self.beat(name)

    def submit(self, job_count):
        for _ in range(job_count // JOBS_PER_RUN):
            self.post(self.admin, "/runs", {"repo": "lab", "flow": "ci"})

    def claim_next(self):
        """Returns when the attempt was placed. A message that is sent again is passed over."""
        while True:
            worker, attempt, placed = self.sent.get(timeout=120)
            if attempt not in self.held[worker]:
                self.held[worker].add(attempt)
                if self.post(self.tokens[worker], f"/worker/attempts/{attempt}/claim"):
                    self.running.append((worker, attempt))
                    return placed

    def turn_over(self):
        """End the oldest job, and return the seconds until its device has the next."""
        worker, attempt = self.running.pop(0)
        began = time.perf_counter()
        self.post(self.tokens[worker], f"/worker/attempts/{attempt}/finish", {"status": "passed"})
        self.held[worker].discard(attempt)
        return self.claim_next() - began

    def measure(self, count):
        cpu = time.process_time()
        waits = sorted(self.turn_over() for _ in range(count))
        cost = (time.process_time() - cpu) / count
        return statistics.median(waits), waits[int(count * 0.99) - 1], cost


def add_history(farm, count):
    """Copies of a finished job and its attempt, in finished runs."""

    def first(db, table, *where):
        return dict(db.execute(select(table).where(*where).limit(1)).mappings().one())

    for _ in range(count // JOBS_PER_RUN):
        with farm.write() as db:
            attempt = first(db, attempts, attempts.c.status == "passed")
            job = first(db, jobs, jobs.c.id == attempt["job_id"])
            run = first(db, runs)
            del run["id"], job["id"], attempt["id"]
            run |= {"status": "passed", "finished": farm.now()}
            owned = {"run_id": db.scalar(runs.insert().returning(runs.c.id), run)}
            ids = db.scalars(jobs.insert().returning(jobs.c.id), [job | owned] * JOBS_PER_RUN).all()
            db.execute(attempts.insert(), [attempt | owned | {"job_id": one} for one in ids])


def wait_until_queued(lab):
    def dirty():
        with lab.server.farm.read() as db:
            return db.scalar(select(func.count()).where(jobs.c.dirty))

    while dirty():
        time.sleep(0.2)


def run(lab, queued, samples):
    devices = len(lab.tokens) * DEVICES_PER_WORKER
    for name in lab.tokens:
        lab.beat(name)
    threading.Thread(target=lab.keep_beating, daemon=True).start()
    for _ in range(devices // JOBS_PER_RUN):
        lab.submit(JOBS_PER_RUN)
        for _ in range(JOBS_PER_RUN):
            lab.claim_next()
    costs, waiting, history = [], 0, 0
    for size in (queued // 10, queued, queued * 10):
        lab.submit(size + samples + JOBS_PER_RUN - waiting)
        wait_until_queued(lab)
        lab.measure(JOBS_PER_RUN)
        add_history(lab.server.farm, size - history)
        waiting = history = size
        median, p99, cost = lab.measure(samples)
        print(
            f"{devices:,} devices, {size:,} queued, {size:,} finished: a freed device is placed in "
            f"{median * 1e3:.1f} ms, p99 {p99 * 1e3:.1f} ms ({'met' if p99 < 0.05 else 'MISSED'}"
            f" 50 ms); {cost * 1e3:.1f} ms of CPU a job, with the simulated workers'",
            flush=True,
        )
        costs.append(cost)
    for smaller, larger in itertools.pairwise(costs):
        growth = larger / smaller
        print(f"tenfold: {growth:.2f} times the cost ({'met' if growth <= 1.5 else 'MISSED'} 1.5)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--postgres", action="store_true")
    arguments = parser.parse_args()
    sent = queue.SimpleQueue()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rigci-bench-")))
        repo = Repo(folder / "lab")
        repo.commit({".rigci/ci.yml": json.dumps(FLOW)})
        settings = {"listen": "127.0.0.1:0", "broker": "memory://", "data": folder / "data"}
        settings["repos"] = {"lab": RepoConfig(clone=str(repo.path))}
        if arguments.postgres:
            settings["database"] = stack.enter_context(Postgres(durable=True)).new_database()
        stack.enter_context(
            mock.patch.object(
                Dispatcher, "send", lambda _, *to: sent.put((*to, time.perf_counter()))
            )
        )
        server = stack.enter_context(Server(ServerConfig().model_copy(update=settings)))
        lab = Lab(server, 50 if arguments.quick else 200, sent)
        stack.callback(lab.stopped.set)
        run(lab, *((2500, 250) if arguments.quick else (10_000, 1000)))


if __name__ == "__main__":
    main()
