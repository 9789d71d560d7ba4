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
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tests.faults import kinds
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
COMMITS_AHEAD = 3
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

    def __init__(self, lab: Lab) -> None:
        self.fallen: Counter[str] = Counter()
        self.hits = 0
        """Faults of a worker that found a job running there."""
        self.done = 0
        self._lab = lab
        self._active: dict[str, tuple[Callable[[], bool], contextlib.ExitStack]] = {}
        self._started = self._looked = self._told = time.monotonic()

    def start(self, fault: Fault) -> None:
        self.wait(lambda: fault.target not in self._active and len(self._active) < FAULTS_AT_ONCE)
        if fault.target == "server":
            self.wait(lambda: all(map(is_listening, self._lab.servers)), STUCK_SECONDS)
        if station := fault.arguments.get("station"):
            self.hits += self.wait(partial(self._lab.is_working, station), 2 * PAUSE)
        self._note(fault.kind.__name__, fault.target, fault.seconds, fault.arguments.get("seconds"))
        mend = contextlib.ExitStack()
        mend.enter_context(fault.kind(self._lab, **fault.arguments))
        end = time.monotonic() + fault.seconds
        self._active[fault.target] = (lambda: time.monotonic() > end, mend)
        self.fallen[fault.kind.__name__.replace("_", " ")] += 1
        self.wait(lambda: False, PAUSE)

    def upgrade_servers(self) -> None:
        self.wait(lambda: self.done > JOBS_PER_COMMIT / 2, STUCK_SECONDS)
        self.end()
        self._lab.store.wait_until_ready()
        self._note("servers upgraded")
        self._lab.upgrade_servers()

    def upgrade(self, station: Any) -> None:
        self.wait(lambda: station.name not in self._active)
        self._note("worker upgraded", station.name)
        mend = contextlib.ExitStack()
        mend.enter_context(kinds.worker_upgraded(self._lab, station))
        self._active[station.name] = (lambda: not station.service.alive, mend)

    def wait(self, condition: Callable[[], bool], seconds: float = 10 * STUCK_SECONDS) -> bool:
        end = time.monotonic() + seconds
        while not (met := condition()) and time.monotonic() < end:
            for target, (is_over, mend) in list(self._active.items()):
                if is_over():
                    mend.close()
                    del self._active[target]
            if time.monotonic() > self._looked + 0.3:
                self._look()
            time.sleep(0.1)
        return met

    def end(self) -> None:
        self.wait(lambda: not self._active)

    def _look(self) -> None:
        lab, self._looked = self._lab, time.monotonic()
        lab.supervise()
        if "server" not in self._active:
            lab.route_to(*list(filter(is_listening, lab.servers)) or lab.servers)
        self.done = len(lines_of(lab.witness / "completed"))
        if self._looked > self._told + 15:
            self._told, seconds = self._looked, self._looked - self._started
            print(f"{seconds:4.0f} s: {self.done} jobs, {self.fallen.total()} faults", flush=True)

    def _note(self, *words: object) -> None:
        with (self._lab.folder / "faults.log").open("a") as diary:
            print(time.strftime("%T"), *filter(None, words), file=diary)


class Feeder(threading.Thread):
    """Keeps the farm a few commits ahead of the faults, so that there is work until the last."""

    def __init__(
        self, lab: Lab, flows: Sequence[str], jobs: int, share: Callable[[], float]
    ) -> None:
        super().__init__(daemon=True)
        self.accepted: list[Accepted] = []
        self.enough = threading.Event()
        self.failed = True
        self._lab, self._flows, self._share = lab, flows, share
        self._commits = jobs // sum(JOBS[flow] for flow in flows)

    def run(self) -> None:
        lab = self._lab
        # To excuse a failure, triage looks up to four commits back for a run that got to its end.
        for _ in range(4):
            lab.repo.commit(FILES | files_of(-1))
        lab.repo.git("switch", "-qc", "work")
        base = lab.repo.commit(files_of(0))
        for number in itertools.takewhile(self._await_turn, range(1, self._commits + 1)):
            commit = lab.repo.commit(files_of(number))
            for flow in self._flows:
                against = base if flow == "blamed" else None
                trigger = partial(lab.client.trigger, "project", flow, ref=commit, base=against)
                self.accepted.append(Accepted(lab.patiently(trigger)["id"], flow, number))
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
    rain, late = Rain(lab), time.monotonic() + 60 * minutes
    feeder = Feeder(lab, flows, jobs, lambda: rain.fallen.total() / faults)
    feeder.start()
    # The servers and then the workers, over the first quarter of the faults, or the first 70.
    old = [None, *lab.stations] if lab.release else []
    upgrades = [(min(faults / 4, 70) * n / len(old), one) for n, one in enumerate(old, 1)]
    for number, fault in enumerate(draw(seed, faults, lab, choice)):
        if time.monotonic() > late and number < faults - len(choice):
            continue
        # On a slow machine the faults would otherwise be over long before the jobs.
        due = jobs * rain.fallen.total() // faults - min(JOBS_PER_COMMIT, jobs // 10)
        rain.wait(lambda due=due: rain.done >= due, STUCK_SECONDS / 3)
        while upgrades and number >= upgrades[0][0]:
            station = upgrades.pop(0)[1]
            rain.upgrade(station) if station else rain.upgrade_servers()
        rain.start(fault)
    rain.end()
    feeder.enough.set()
    services = [*lab.servers, *filter(None, [lab.store])]
    rain.wait(lambda: not feeder.is_alive() and all(one.ready() for one in services), STUCK_SECONDS)
    await_quiet(lab, rain)
    return check(lab, feeder), rain


def check(lab: Lab, feeder: Feeder) -> Checker:
    checker, accepted = Checker(lab), list(feeder.accepted)
    print(f"checking {len(accepted)} runs", flush=True)
    if feeder.failed:
        checker.problems.append(f"unended: the server took no run after {len(accepted)}")
    with ThreadPoolExecutor(3) as threads:
        for one, run in zip(accepted, threads.map(checker.fetch, accepted), strict=True):
            checker.check_run(one, run)
    checker.check_devices()
    checker.check_processes()
    checker.check_services()
    return checker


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
    options = parser.parse_args()
    leave_the_machine_s_network()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, started = Path(tempfile.mkdtemp(prefix="rigci-chaos-")), time.monotonic()
    print(f"the processes' logs are in {folder}, and stay there if the check fails", flush=True)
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
    print("".join(f"{problem}\n" for problem in checker.problems[:30]), end="")
    print(f"{broken.total()} broken invariants, target 0: {'missed' if broken else 'met'}")
    if not broken:
        shutil.rmtree(folder)
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
