"""Jobs on a farm of real processes, under a seeded rain of faults, and then a check of it all.

The seed fixes the faults, their targets and lengths. Where they land in a job is up to timing.
"""

import argparse
import contextlib
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.e2e.farm import healthy
from tests.faults import kinds
from tests.faults.lab import Lab
from tests.faults.sabotage import SAFEGUARDS
from tests.faults.workload import FILES, JOBS_PER_RUN, Checker, lines_of
from tests.postgres import Postgres
from tests.waiting import until

LEASE = 4
WORKERS = 4
FAULTS_AT_ONCE = 3
PAUSE = 0.7
STUCK_SECONDS = 90
"""With every fault mended, a farm in which no run changes for so long is stuck."""

Kind = Callable[..., contextlib.AbstractContextManager[None]]
KINDS: tuple[Kind, ...] = (
    kinds.redis_killed,
    kinds.redis_wiped,
    kinds.redis_frozen,
    kinds.server_killed,
    kinds.server_disk_full,
    kinds.server_clock_skewed,
    kinds.database_restarted,
    kinds.worker_killed,
    kinds.worker_frozen,
    kinds.worker_cut_from_server,
    kinds.worker_cut_from_redis,
    kinds.worker_cut_from_both,
    kinds.worker_disk_full,
    kinds.worker_clock_skewed,
    kinds.worker_answers_lost,
)


@dataclass(frozen=True)
class Fault:
    kind: Kind
    target: str
    """Faults with one target take turns."""
    seconds: float
    arguments: dict[str, Any] = field(default_factory=dict)


def draw(seed: int, count: int, lab: Lab, choice: Sequence[Kind]) -> Iterator[Fault]:
    """Every kind comes once before any comes again."""
    chance = random.Random(seed)
    choice = [kind for kind in choice if lab.postgres or kind is not kinds.database_restarted]
    deck: list[Kind] = []
    for _ in range(count):
        deck = deck or chance.sample(choice, len(choice))
        kind = deck.pop()
        target, arguments = kind.__name__.partition("_")[0], {}
        if target == "worker":
            arguments["station"] = station = chance.choice(lab.stations)
            target = station.name
        if "cut" in kind.__name__:
            arguments["silently"] = chance.random() < 0.5
        if "clock" in kind.__name__:
            arguments["seconds"] = chance.choice((-86400, -30, 30, 86400))
        # Some end within a lease, and some outlast one.
        yield Fault(kind, target, chance.uniform(0.5, 1.75 * LEASE), arguments)


class Rain:
    """Starts faults in their order, and mends each when its time is up."""

    def __init__(self, lab: Lab) -> None:
        self.fallen: Counter[str] = Counter()
        self._lab = lab
        self._active: dict[str, tuple[float, contextlib.ExitStack]] = {}

    def start(self, fault: Fault) -> None:
        self.wait(lambda: fault.target not in self._active and len(self._active) < FAULTS_AT_ONCE)
        if station := fault.arguments.get("station"):
            self._await_job(station)
        with (self._lab.folder / "faults.log").open("a") as diary:
            print(time.strftime("%T"), fault.kind.__name__, fault.target, fault.seconds, file=diary)
        mend = contextlib.ExitStack()
        mend.enter_context(fault.kind(self._lab, **fault.arguments))
        self._active[fault.target] = (time.monotonic() + fault.seconds, mend)
        self.fallen[fault.kind.__name__.replace("_", " ")] += 1
        end = time.monotonic() + PAUSE
        self.wait(lambda: time.monotonic() > end)

    def wait(self, condition: Callable[[], bool]) -> None:
        while not condition():
            for target, (end, mend) in list(self._active.items()):
                if time.monotonic() > end:
                    mend.close()
                    del self._active[target]
            self._lab.supervise()
            time.sleep(0.05)

    def await_progress(self, jobs: int) -> None:
        """On a slow machine the faults would otherwise be over long before the jobs."""
        end, completed = time.monotonic() + 3 * LEASE, self._lab.witness / "completed"
        self.wait(lambda: len(lines_of(completed)) >= jobs or time.monotonic() > end)

    def end(self) -> None:
        self.wait(lambda: not self._active)

    def _await_job(self, station: Any) -> None:
        """A fault should hit a worker at work; it waits a lease for that at most."""
        end = time.monotonic() + LEASE
        self.wait(lambda: self._lab.is_working(station) or time.monotonic() > end)


def feed(lab: Lab, runs: int, accepted: list[int], share: Callable[[], float]) -> None:
    """Keep the farm a few runs ahead of the faults, so that there is work until the last."""
    while len(accepted) < runs:
        if len(accepted) < 3 + runs * share():
            lab.repo.commit({"version": str(len(accepted))})
            accepted.append(lab.patiently(lambda: lab.client.trigger("project", "chaos"))["id"])
        else:
            time.sleep(0.1)


def await_quiet(lab: Lab) -> None:
    """Until no run is unfinished and every device is back, or until nothing moves any more."""
    last, changed = None, time.monotonic()
    while time.monotonic() - changed < STUCK_SECONDS:
        runs = lab.patiently(lambda: lab.client.runs(limit=200))
        devices = {device["state"] for device in lab.patiently(lab.client.devices)}
        idle = not any(map(lab.is_working, lab.stations))
        if all(run["finished"] for run in runs) and devices == {"ready"} and idle:
            return
        # Triage's own runs are not listed, but their jobs leave evidence like any other.
        state = [run["revision"] for run in runs], len(lines_of(lab.witness / "completed"))
        if state != last:
            last, changed = state, time.monotonic()
        time.sleep(2)


def storm(
    lab: Lab, *, jobs: int, faults: int, seed: int, choice: Sequence[Kind] = KINDS
) -> tuple[Checker, Counter[str]]:
    lab.repo.commit(FILES)
    accepted: list[int] = []
    rain, runs = Rain(lab), jobs // JOBS_PER_RUN
    arguments = (lab, runs, accepted, lambda: rain.fallen.total() / faults)
    feeder = threading.Thread(target=feed, args=arguments, daemon=True)
    feeder.start()
    for number, fault in enumerate(draw(seed, faults, lab, choice)):
        rain.await_progress(jobs * number // faults - JOBS_PER_RUN)
        rain.start(fault)
    rain.end()
    rain.wait(lambda: not feeder.is_alive())
    until(lambda: lab.supervise() or all(healthy(server.url) for server in lab.servers))
    await_quiet(lab)
    checker = Checker(lab)
    if len(accepted) < runs:
        checker.problems.append(f"unended: the server took only {len(accepted)} of {runs} runs")
    for run in accepted:
        checker.check_run(run)
    checker.check_devices()
    checker.check_processes()
    checker.check_services()
    return checker, rain.fallen


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=("sqlite", "postgres"), default="sqlite")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="100 jobs and 15 faults")
    parser.add_argument("--disable", choices=SAFEGUARDS, help="the check should then fail")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    jobs, faults = (100, 15) if options.quick else (1000, 120)
    folder, started = Path(tempfile.mkdtemp(prefix="rigci-chaos-")), time.monotonic()
    with contextlib.ExitStack() as stack:
        postgres = None
        if options.database == "postgres":
            postgres = stack.enter_context(Postgres(durable=True))
        lab = Lab(
            folder,
            lease=LEASE,
            workers=WORKERS,
            postgres=postgres,
            disk="384m",
            disable=options.disable,
        )
        checker, fallen = storm(
            stack.enter_context(lab), jobs=jobs, faults=faults, seed=options.seed
        )
    print(
        f"{jobs} jobs, {WORKERS} workers, {2 * WORKERS} devices, {fallen.total()} faults, "
        f"{options.database}, seed {options.seed}: {time.monotonic() - started:.0f} s"
    )
    for name, count in [*sorted(fallen.items()), *sorted(checker.tally.items())]:
        print(f"{count:6} {name}")
    print(*checker.problems[:30], sep="\n")
    verdict = "missed" if checker.problems else "met"
    print(f"{len(checker.problems)} broken invariants, target 0: {verdict}")
    if checker.problems:
        print(f"the processes' logs are in {folder}")
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
