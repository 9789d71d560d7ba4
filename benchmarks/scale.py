"""A large lab: the real server, PostgreSQL and Redis, with scripted workers that run nothing."""

import argparse
import asyncio
import base64
import json
import random
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

import psutil
from redis.asyncio import Redis

from rigci import VERSION
from rigci.flows.wire.protocol import HEADER, NEXT_NONCE, PROTOCOL, known_keys
from rigci.flows.wire.worker import DeviceReport, queue_name
from rigci.orchestrator.model.records import Device, Role, Worker
from rigci.orchestrator.store import tokens
from rigci.orchestrator.store.tables import service
from rigci.orchestrator.store.tables.runs import jobs, queue, runs
from tests.e2e.farm import Farm
from tests.orchestrator.harness import Rig
from tests.postgres import Postgres

SOCS = ["SM8450", "SM8550", "SM8650", "SM8750", "SM8850"]
LABELS = ["root", "npu", "gpu", "dsp"]
JOB_SECONDS, BEAT_SECONDS, READING_SECONDS, TARGET_MS = 600, 5, 30, 50
STEP = {"checkout": False, "queue-timeout": "24h", "steps": [{"run": "true"}]}
FLOW = {
    "jobs": {
        "test": {
            "matrix": {"soc": SOCS, "label": LABELS, "n": list(range(10))},
            "device": {"soc": "${{ matrix.soc }}", "labels": ["${{ matrix.label }}"]},
            **STEP,
        },
        "absent": {"device": {"soc": "none"}, **STEP},
    }
}
JOBS_PER_RUN = 200
FACTS = {"version": VERSION, "protocol": PROTOCOL, "instance": "1", "slots": len(SOCS) + 1}
FACTS |= {"capabilities": tuple(known_keys())}


def reports(worker, reading=0):
    facts = {"kind": "adb", "labels": LABELS, "temperature": 30 + reading}
    return [DeviceReport(serial=f"{worker}-{soc}", soc=soc, **facts) for soc in SOCS]


def seed(rig, workers, queued):
    """One run is planned and queued by rigci, and SQL copies it. Returns what each worker holds."""
    rig.repo.commit({".rigci/ci.yml": json.dumps(FLOW)})
    rig.time = now = rig.farm.database.now()
    rig.trigger()
    names, busy = [f"w{n}" for n in range(workers)], workers * len(SOCS)
    with rig.farm.write() as db:
        sql = db.exec_driver_sql
        sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        hosts = [Worker(scope="", name=name, seen=now, **FACTS) for name in names]
        db.execute(service.workers.insert(), [asdict(host) for host in hosts])
        devices = [
            vars_of(Device(scope="", serial=report.serial, worker=name, report=report))
            for name in names
            for report in reports(name)
        ]
        db.execute(service.devices.insert(), devices)
        common = {"role": Role.WORKER, "created": now, "repos": ()}
        keys = [{"name": name, "digest": tokens.digest(name), **common} for name in names]
        db.execute(service.tokens.insert(), keys)
        size, more = JOBS_PER_RUN + 1, (busy + queued) // JOBS_PER_RUN
        # The rig's clock stands still, and a real one would not.
        sql("UPDATE queue SET rank = rank + job_id * 0.0001")
        copy(db, runs, more, id="id + n")
        copy(db, jobs, more, id=f"id + n * {size}", run_id="run_id + n")
        copy(db, queue, more, job_id=f"job_id + n * {size}", run_id="run_id + n", rank="rank + n")
        sql(f"""
            WITH first AS (
              SELECT job_id, run_id, demand::json ->> 'soc' AS soc,
                row_number() OVER (PARTITION BY demand::json ->> 'soc' ORDER BY job_id) - 1 AS n
              FROM queue WHERE run_id <= {busy // JOBS_PER_RUN + 1})
            INSERT INTO attempts (job_id, run_id, scope, shard, worker, device, soc, virtual, live,
              status, message, nonce, stopping, placed, started, lease_until, steps, metrics,
              summary, tries)
            SELECT job_id, run_id, '', 1, 'w' || n, 'w' || n || '-' || soc, soc, false, true,
              'running', '', 'first', false, {now.timestamp()}, {now.timestamp()},
              {now.timestamp() + 3600}, '[]', '{{}}', '', 0
            FROM first WHERE n < {workers} AND soc <> 'none'
        """)
        sql("DELETE FROM queue WHERE job_id IN (SELECT job_id FROM attempts)")
        # The last job of each run has a concurrency group, for which the one before it waits.
        sql(f"""
            INSERT INTO turns (run_id, job_id, scope, span, "group", cancels, waits)
            SELECT run_id, id, '', name, 'group ' || run_id, false, mod(id, {size}) <> 0
            FROM jobs WHERE mod(id + 1, {size}) <= 1 ORDER BY id DESC
        """)
        held = {name: {} for name in names}
        for worker, attempt in sql("SELECT worker, id FROM attempts"):
            held[worker][attempt] = "first"
        sql("ANALYZE")
    return held


def vars_of(record):
    return {name: getattr(record, name) for name in record.__slots__}


def copy(db, table, times, **changed):
    names = ", ".join(f'"{name}"' for name in table.c.keys())  # noqa: SIM118 - not a dict
    values = ", ".join(changed.get(one.name, f'"{one.name}"') for one in table.c)
    db.exec_driver_sql(
        f"INSERT INTO {table.name} ({names})"
        f" SELECT {values} FROM generate_series(1, {times}) n, {table.name} ORDER BY n"
    )


class Host:
    """A scripted worker. It speaks HTTP by hand, since a library would cost too much."""

    def __init__(self, name, held, farm, redis):
        self.name, self.held, self.port, self.redis = name, held, farm.port, redis
        self.connections, self.busy = [], False

    async def post(self, path, body, **headers):
        opened = self.connections.pop() if self.connections else None
        reader, writer = opened or await asyncio.open_connection("127.0.0.1", self.port)
        headers |= {"Host": "lab", "Authorization": f"Bearer {self.name}", HEADER: PROTOCOL}
        headers |= {"Content-Type": "application/json", "Content-Length": len(body)}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        writer.write(f"POST /api/v1/worker{path} HTTP/1.1\r\n{head}\r\n{body}".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        length = head.partition(b"content-length: ")[2].partition(b"\r")[0]
        answer = await reader.readexactly(int(length or 0))
        self.connections.append((reader, writer))
        assert head[9:10] == b"2", (path, head, answer)
        return json.loads(answer or "null")

    async def beat(self, start, waits):
        await asyncio.sleep(start)
        facts, last = json.dumps({"name": self.name, **FACTS})[:-1], None
        phase = int(self.name[1:]) % (READING_SECONDS // BEAT_SECONDS)
        for number in range(10**9):
            if (reading := (number + phase) * BEAT_SECONDS // READING_SECONDS) != last:
                devices = ",".join(one.model_dump_json() for one in reports(self.name, reading))
                last = reading
            began = time.perf_counter()
            news = f'"sequence": {number}, "attempts": {list(self.held)}, "devices": [{devices}]'
            orders = await self.post("/heartbeat", f"{facts}, {news}}}")
            assert not orders["lost"], orders
            waits.append(time.perf_counter() - began)
            await asyncio.sleep(BEAT_SECONDS)

    async def turn_over(self, chance):
        """End a job. Returns the seconds until this worker has the assignment of the next."""
        attempt, began = chance.choice(list(self.held)), time.perf_counter()
        nonce = f"after-{attempt}"
        headers = {"X-Rigci-Nonce": self.held[attempt], NEXT_NONCE: nonce}
        assigned = await self.post(f"/attempts/{attempt}/finish", '{"status": "passed"}', **headers)
        del self.held[attempt]
        while not assigned:
            _, message = await self.redis.brpop([queue_name(self.name)])
            offered = json.loads(base64.b64decode(json.loads(message)["body"]))[0][0]
            if offered > attempt and offered not in self.held:
                path = f"/attempts/{offered}/claim"
                assigned = await self.post(path, "", **{"X-Rigci-Nonce": nonce})
        self.held[assigned["attempt"]], self.busy = nonce, False
        return time.perf_counter() - began


async def end_jobs(hosts, rate, count, chance):
    """They end by chance, however long the server takes over the earlier ones."""
    turns = []
    for _ in range(count):
        await asyncio.sleep(chance.expovariate(rate))
        while (host := chance.choice(hosts)).busy:
            await asyncio.sleep(0)
        host.busy = True
        turns.append(asyncio.create_task(host.turn_over(chance)))
    return await asyncio.gather(*turns)


def cpu_seconds(pid):
    process = psutil.Process(pid)
    return sum(sum(one.cpu_times()[:4]) for one in (process, *process.children()))


def spread(seconds):
    ordered = sorted(1000 * one for one in seconds)
    return ordered[len(ordered) // 2], ordered[int(len(ordered) * 0.99) - 1], ordered[-1]


async def measure(farm, postgres, held, samples):
    chance, beats = random.Random(1), []
    rate = len(held) * len(SOCS) / JOB_SECONDS
    async with Redis.from_url(farm.broker) as redis, asyncio.TaskGroup() as group:
        hosts = [Host(name, own, farm, redis) for name, own in held.items()]
        hearts = [
            group.create_task(host.beat(BEAT_SECONDS * n / len(hosts), beats))
            for n, host in enumerate(hosts)
        ]
        while len(beats) < 2 * len(hosts):  # A cold server looks up each token, and reads the lab.
            await asyncio.sleep(0.5)
        await end_jobs(hosts, rate, int(rate * BEAT_SECONDS), chance)
        beats.clear()
        pids = (farm.server.pid, postgres.process.pid)
        began, before = time.perf_counter(), [cpu_seconds(pid) for pid in pids]
        median, p99, worst = spread(await end_jobs(hosts, rate, samples, chance))
        seconds = time.perf_counter() - began
        used = [(cpu_seconds(pid) - was) / seconds for pid, was in zip(pids, before, strict=True)]
        for heart in hearts:
            heart.cancel()
    print(
        f"a freed device has its next job in {median:.0f} ms; 99th percentile {p99:.0f} ms"
        f" ({'met' if p99 < TARGET_MS else 'MISSED'} {TARGET_MS}); slowest {worst:.0f} ms\n"
        f"{samples / seconds:.0f} jobs and {len(beats) / seconds:.0f} heartbeats a second;"
        f" a heartbeat takes {spread(beats)[0]:.0f} ms, and {spread(beats)[2]:.0f} ms at most\n"
        f"the server uses {used[0]:.0%} of a core and"
        f" {psutil.Process(pids[0]).memory_info().rss / 2**20:.0f} MB, and PostgreSQL {used[1]:.0%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2000, help="each has five devices")
    parser.add_argument("--queued", type=int, default=100_000)
    parser.add_argument("--samples", type=int, default=1000)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rigci-bench-")))
        postgres = stack.enter_context(Postgres(durable=True))
        url = postgres.new_database()
        with closing(Rig(folder, url)) as rig:
            held = seed(rig, arguments.workers, arguments.queued)
            with rig.farm.read() as db:
                db.exec_driver_sql("CHECKPOINT")
        print(f"{len(held) * len(SOCS):,} devices, {arguments.queued:,} queued jobs", flush=True)
        # All these workers have one address.
        settings = {"database_url": url, "lease": "60s", "limits": {"anonymous-rate": 10_000}}
        farm = stack.enter_context(Farm(folder, {"project": rig.repo.path}, **settings))
        asyncio.run(measure(farm, postgres, held, arguments.samples))
        assert "Traceback" not in farm.server.output(), farm.server.output()


if __name__ == "__main__":
    main()
