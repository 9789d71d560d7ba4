"""Jobs on a farm of real processes, under a seeded rain of faults, and then a check of it all.

The seed fixes the faults, their targets and lengths. Where they land in a job is up to timing.
"""

import argparse
import contextlib
import itertools
import math
import os
import random
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from rigci import Client
from tests.faults import kinds
from tests.faults.evidence import Evidence
from tests.faults.lab import Lab
from tests.faults.network import HUB, Network, leave_the_machine_s_network
from tests.faults.release import Release
from tests.faults.sabotage import SAFEGUARDS
from tests.faults.workload import (
    FILES,
    JOBS,
    JOBS_PER_COMMIT,
    Accepted,
    Checker,
    files_of,
    lines_of,
)
from tests.postgres import Postgres
from tests.seaweed import Seaweed

LEASE = 4
FAULTS_AT_ONCE = 4
PAUSE = 0.2
COMMITS_AHEAD = 5
STUCK_SECONDS = 90
"""With every fault mended, a farm in which no run changes for so long is stuck."""

Kind = Callable[..., contextlib.AbstractContextManager[None]]
# Of a hundred faults. Those that stop the whole farm are rare, or others would find nothing to hit.
KINDS: dict[Kind, int] = {
    kinds.redis_killed: 1,
    kinds.redis_wiped: 3,
    kinds.redis_frozen: 1,
    kinds.database_restarted: 1,
    kinds.store_killed: 1,
    kinds.store_frozen: 2,
    kinds.server_killed: 2,
    kinds.server_partitioned: 2,
    kinds.server_disk_full: 2,
    kinds.server_clock_skewed: 3,
    kinds.worker_killed: 6,
    kinds.worker_frozen: 10,
    kinds.worker_partitioned: 14,
    kinds.worker_cut_from_server: 9,
    kinds.worker_cut_from_redis: 6,
    kinds.worker_cut_from_both: 6,
    kinds.worker_disk_full: 5,
    kinds.worker_clock_skewed: 10,
    kinds.worker_answers_lost: 16,
}


@dataclass(frozen=True)
class Fault:
    kind: Kind
    target: str
    """Faults with one target take turns."""
    seconds: float
    arguments: dict[str, Any] = field(default_factory=dict)


def draw(seed: int, count: int, lab: Lab, choice: Mapping[Kind, int]) -> Iterator[Fault]:
    """The last are one of each kind, so that a short run has them all, and after the upgrade."""
    chance = random.Random(seed)
    each = [kind for kind in choice if lab.postgres or kind is not kinds.database_restarted]
    deck = chance.choices(each, [choice[kind] for kind in each], k=count)
    targets: list[str] = []
    for kind in [*deck, *chance.sample(each, len(each))][-count:]:
        target, arguments = kind.__name__.partition("_")[0], {}
        if target == "worker":
            rested = [one for one in lab.stations if one.name not in targets]
            arguments["station"] = station = chance.choice(rested)
            target = station.name
            targets = [target, *targets][: len(lab.stations) * 2 // 3]
        if "cut" in kind.__name__:
            arguments["silently"] = chance.random() < 0.5
        if "clock" in kind.__name__:
            arguments["seconds"] = chance.choice((-86400, -30, 30, 86400))
        # Most end within a lease, and a quarter outlast one.
        least, most = (LEASE, 1.5 * LEASE) if chance.random() < 0.25 else (0.3, LEASE / 3)
        yield Fault(kind, target, chance.uniform(least, most), arguments)


def is_listening(server: Any) -> bool:
    address = urlsplit(server.url)
    with (
        contextlib.suppress(OSError),
        socket.create_connection((address.hostname, address.port), 1),
    ):
        return True
    return False


class Rain:
    """Starts faults in their order, and mends each when its time is up."""

    def __init__(self, lab: Lab, evidence: Evidence, flag: Callable[[str], None]) -> None:
        self.fallen: Counter[str] = Counter()
        self.hits = 0
        """Faults of a worker that found a job running there."""
        self.done = 0
        self._lab, self._note, self._flag = lab, evidence.note, flag
        self._active: dict[str, tuple[Callable[[], bool], contextlib.ExitStack]] = {}
        self._started = self._looked = self._told = time.monotonic()

    def pour(self, faults: Sequence[Fault], jobs: int, seconds: float, last: int) -> None:
        """After so many seconds, it skips to the `last` faults."""
        lab, count = self._lab, len(faults)
        # Over the first quarter of the faults, or the first 70.
        old = lab.stations if lab.release else []
        upgrades = [(min(count / 4, 70) * n / len(old), one) for n, one in enumerate(old, 1)]
        for number, fault in enumerate(faults):
            late = time.monotonic() > self._started + seconds
            if late and number < count - last:
                continue
            # On a slow machine the faults would otherwise be over long before the jobs.
            due = jobs * self.fallen.total() // count - min(JOBS_PER_COMMIT, jobs // 10)
            self.wait(lambda due=due: self.done >= due, 2 if late else STUCK_SECONDS / 3)
            while upgrades and number >= upgrades[0][0]:
                # As the changelog says, one worker goes with the servers.
                if (station := upgrades.pop(0)[1]) is old[0]:
                    self.upgrade_servers()
                self.upgrade(station)
            self.start(fault)

    def start(self, fault: Fault) -> None:
        lab = self._lab
        self.wait(lambda: fault.target not in self._active and len(self._active) < FAULTS_AT_ONCE)
        if fault.target == "server":
            self.wait(lambda: all(map(is_listening, lab.servers)), STUCK_SECONDS)
        if fault.target == "store":
            self.wait(lambda: is_listening(lab.store), STUCK_SECONDS)
        if station := fault.arguments.get("station"):
            self.hits += self.wait(partial(lab.is_working, station), 2 * PAUSE)
        mend = contextlib.ExitStack()
        mend.enter_context(fault.kind(lab, **fault.arguments))
        end = time.monotonic() + fault.seconds
        self._active[fault.target] = (lambda: time.monotonic() > end, mend)
        self.fallen[name := fault.kind.__name__.replace("_", " ")] += 1
        how = [f"{key}={value}" for key, value in fault.arguments.items() if key != "station"]
        if fault.target == "server":
            how.append(f"(the servers are now {[one.log.stem for one in lab.servers]})")
        self._note(f"{fault.target}: {name} for {fault.seconds:.1f} s", *how)
        self.wait(lambda: False, PAUSE)

    def upgrade_servers(self) -> None:
        self.wait(lambda: self.done > JOBS_PER_COMMIT / 2, STUCK_SECONDS)
        self.end()
        self._lab.store.wait_until_ready()
        self._note("servers upgraded")
        self._lab.upgrade_servers()

    def upgrade(self, station: Any) -> None:
        self.wait(lambda: station.name not in self._active)
        self._note(f"{station.name}: worker upgraded")
        mend = contextlib.ExitStack()
        mend.enter_context(kinds.worker_upgraded(self._lab, station))
        end = time.monotonic() + STUCK_SECONDS - 1

        def has_left() -> bool:
            if station.service.alive and time.monotonic() > end:
                self._flag(f"unended: {station.name} was told to drain, and stayed")
                station.service.kill()
            return not station.service.alive

        self._active[station.name] = (has_left, mend)

    def wait(self, condition: Callable[[], bool], seconds: float = STUCK_SECONDS) -> bool:
        end = time.monotonic() + seconds
        while not (met := condition()) and time.monotonic() < end:
            for target, (is_over, _) in list(self._active.items()):
                if is_over():
                    self._active.pop(target)[1].close()
                    self._note(f"{target}: mended")
            if time.monotonic() > self._looked + 0.3:
                self._look()
            time.sleep(0.1)
        return met

    def end(self) -> None:
        self.wait(lambda: not self._active)

    def tell(self, progress: str) -> None:
        """Every 15 s."""
        if (now := time.monotonic()) > self._told + 15:
            self._told, busy = now, psutil.cpu_percent()
            print(f"{now - self._started:4.0f} s: {progress}; CPU {busy:.0f}% busy", flush=True)

    def _look(self) -> None:
        lab, self._looked = self._lab, time.monotonic()
        for service, status, words in lab.supervise():
            self._note(f"{service.log.stem} has exited {status}, and starts again")
            # A server that starts while its database is down exits 3.
            if not (service in lab.servers and status == 3 and "database" in words):
                self._flag(f"crash: {service.log.stem} exited {status}: {words}")
        if "server" not in self._active:
            lab.route_to(*list(filter(is_listening, lab.servers)) or lab.servers)
        self.done = len(lines_of(lab.witness / "completed"))
        self.tell(f"{self.done} jobs, {self.fallen.total()} faults")


class Feeder(threading.Thread):
    """Keeps the farm a few commits ahead of the faults, so that there is work until the last."""

    def __init__(
        self,
        lab: Lab,
        evidence: Evidence,
        flows: Sequence[str],
        jobs: int,
        share: Callable[[], float],
    ) -> None:
        super().__init__(daemon=True)
        self.accepted: list[Accepted] = []
        self.enough = threading.Event()
        self.failed = True
        self._lab, self._note, self._flows, self._share = lab, evidence.note, flows, share
        self._commits = jobs // sum(JOBS[flow] for flow in flows)

    def run(self) -> None:
        lab = self._lab
        # To excuse a failure, triage looks up to four commits back for a run that got to its end.
        for _ in range(4):
            lab.repo.commit(FILES | files_of(-1))
        git = lab.repo.git
        git("switch", "-qc", "work")
        base = lab.repo.commit(files_of(0))
        for number in itertools.takewhile(self._await_turn, range(1, self._commits + 1)):
            commit = lab.repo.commit(files_of(number))
            # The last release's workers take only the default branch's jobs from today's server.
            git(
                "branch",
                "-f",
                "main",
                git("commit-tree", "-p", "main", "-m", "Copy", "work^{tree}"),
            )
            for flow in self._flows:
                where = {"ref": commit, "base": base} if flow == "blamed" else {"ref": "main"}
                trigger = partial(lab.client.trigger, "project", flow, **where)
                self.accepted.append(Accepted(lab.patiently(trigger)["id"], flow, number))
                self._note(f"run {self.accepted[-1].run} is {flow} on commit {number}")
            base = commit
        self.failed = False

    def _await_turn(self, number: int) -> bool:
        ahead = min(COMMITS_AHEAD, 1 + self._commits / 8)
        while (
            early := number > ahead + self._commits * self._share()
        ) and not self.enough.is_set():
            time.sleep(0.1)
        return not early


def await_quiet(lab: Lab, rain: Rain) -> None:
    """Until no run is unfinished and every device is back, or until nothing moves any more."""
    last, changed = None, time.monotonic()
    while time.monotonic() - changed < STUCK_SECONDS:
        runs = [
            run
            for status in ("queued", "running")
            for run in lab.patiently(partial(lab.client.runs, status=status))
        ]
        devices = {device["state"] for device in lab.patiently(lab.client.devices)}
        if not runs and devices == {"ready"} and not any(map(lab.is_working, lab.stations)):
            return
        # Triage's own runs are not listed, but their jobs leave evidence like any other.
        state = [run["revision"] for run in runs], len(lines_of(lab.witness / "experiments"))
        if state != last:
            last, changed = state, time.monotonic()
        rain.wait(lambda: False, 1)


def storm(
    lab: Lab,
    *,
    jobs: int,
    faults: int,
    seed: int,
    minutes: float = math.inf,
    choice: Mapping[Kind, int] = KINDS,
    flows: Sequence[str] = tuple(JOBS),
) -> tuple[Checker, Rain]:
    """Whatever cuts the rain short, such as Ctrl-C, what has run so far is still checked."""
    evidence = Evidence(lab)
    checker = Checker(lab, evidence)
    rain = Rain(lab, evidence, checker.flag)
    feeder = Feeder(lab, evidence, flows, jobs, lambda: rain.fallen.total() / faults)
    feeder.start()
    try:
        rain.pour(list(draw(seed, faults, lab, choice)), jobs, 60 * minutes, len(choice))
    except BaseException:
        checker.flag(f"cut short: {traceback.format_exc()}")
    try:
        feeder.enough.set()
        rain.end()
        services = [*lab.servers, *filter(None, [lab.store])]
        rain.wait(lambda: not feeder.is_alive(), STUCK_SECONDS)
        rain.wait(lambda: all(one.ready() for one in services), STUCK_SECONDS)
        await_quiet(lab, rain)
        check(lab, feeder, checker, rain)
    finally:
        evidence.keep_records()
    return checker, rain


def check(lab: Lab, feeder: Feeder, checker: Checker, rain: Rain) -> None:
    """Each server is asked for its share of the runs."""
    accepted = list(feeder.accepted)
    if feeder.failed:
        checker.flag(f"unended: the server took no run after {len(accepted)}")
    checker.hear_the_witness()
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client(one.url, lab.token)) for one in lab.servers]
        threads = ThreadPoolExecutor(len(clients) + 1)
        stack.callback(threads.shutdown, cancel_futures=True)
        runs = threads.map(checker.fetch, itertools.cycle(clients), accepted)
        for number, (one, run) in enumerate(zip(accepted, runs, strict=True)):
            rain.tell(f"checked {number} of {len(accepted)} runs, {len(checker.problems)} problems")
            checker.check_run(one, run)
    checker.check_services()
    checker.check_processes()
    checker.check_devices()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000, help="without triage's own")
    parser.add_argument("--faults", type=int, default=1000, help=f"{len(KINDS)} give one of each")
    parser.add_argument("--minutes", type=float, default=math.inf, help="then skip to the end")
    parser.add_argument("--workers", type=int, default=6)
    parser.add_argument("--database", choices=("sqlite", "postgres"), default="postgres")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-upgrade", action="store_true", help="start with today's code")
    parser.add_argument("--disable", nargs="+", choices=SAFEGUARDS, help="the check must then fail")
    parser.add_argument("--folder", type=Path, help="a new one, which stays also if all is well")
    options = parser.parse_args()
    leave_the_machine_s_network()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if options.folder:
        options.folder.mkdir(parents=True)
    folder = Path(options.folder or tempfile.mkdtemp(prefix="rigci-chaos-")).resolve()
    started = time.monotonic()
    print(f"the evidence is in {folder}, and stays there if the check fails", flush=True)
    with contextlib.ExitStack() as stack:
        parts = {"network": stack.enter_context(contextlib.closing(Network()))}
        parts["store"] = store = stack.enter_context(contextlib.closing(Seaweed(folder / "store")))
        store.command.append("-s3.ip.bind=0.0.0.0")
        store.start(wait=False)
        if options.database == "postgres":
            parts["postgres"] = stack.enter_context(Postgres(host=HUB))
        else:
            parts["disk"] = "512m"
        if not (options.no_upgrade or options.disable):
            parts["release"] = Release(folder / "release")
        store.wait_until_ready()
        size = {"workers": options.workers, "slots": 3}
        lab = Lab(folder, lease=LEASE, disable=options.disable, **size, **parts)
        plan = {name: getattr(options, name) for name in ("jobs", "faults", "seed", "minutes")}
        checker, rain = storm(stack.enter_context(lab), **plan)
    jobs = sum(count for name, count in checker.tally.items() if name.startswith("jobs"))
    print(
        f"{jobs} jobs, {options.workers} workers, {rain.fallen.total()} faults, "
        f"{options.database}, seed {options.seed}: {time.monotonic() - started:.0f} s, "
        f"{sum(os.times()[:4]):.0f} s of CPU"
    )
    checker.tally["faults of a worker that hit a running job"] = rain.hits
    broken = Counter(problem.partition(":")[0].upper() for problem in checker.problems)
    for counts in (rain.fallen, checker.tally, broken):
        print("".join(f"{counts[name]:6} {name}\n" for name in sorted(counts)), end="")
    if broken:
        print(*checker.problems[:30], f"{folder}/problems.txt tells of each", sep="\n")
    print(f"{broken.total()} broken invariants, target 0: {'missed' if broken else 'met'}")
    if not (broken or options.folder):
        shutil.rmtree(folder)
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
