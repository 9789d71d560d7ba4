"""Memory, open files and threads of a server and a worker over 10,000 jobs."""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.e2e.farm import Farm
from tests.repos import Repo

JOBS_PER_RUN = 100
MOST_GROWTH = 0.10
SPARE_HANDLES = 12
"""Pools of connections and threads swell and shrink with the load."""

# A tenth of the jobs go the long way: checkout, device, test results and an artifact.
FLOW = f"""
jobs:
  short:
    matrix: {{n: {list(range(90))}}}
    checkout: false
    steps: [{{run: seq 100}}]
  long:
    matrix: {{n: {list(range(10))}}}
    device: {{soc: SM8650, allow-virtual: true}}
    steps:
      - run: sleep 600 & echo "$RIGCI_RUN $RIGCI_JOB" > model
      - deploy: model
      - test: test -s model && echo 1..1 && echo ok 1 - arrived
        on-device: true
    artifacts: model
"""


class Usage(NamedTuple):
    megabytes: float
    files: int
    threads: int


def usage(pid: int) -> Usage:
    process = psutil.Process(pid)
    return Usage(process.memory_info().rss / 1e6, process.num_fds(), process.num_threads())


def is_flat(early: Usage, late: Usage) -> bool:
    return (
        late.megabytes <= early.megabytes * (1 + MOST_GROWTH)
        and late.files <= early.files + SPARE_HANDLES
        and late.threads <= early.threads + SPARE_HANDLES
    )


def measure(folder: Path, jobs: int) -> dict[str, list[Usage]]:
    """Each process's usage after every run."""
    repo = Repo(folder / "project")
    repo.commit({".rigci/soak.yml": FLOW})
    with Farm(folder, {"project": repo.path}) as farm:
        devices = [{"kind": "virtual", "serial": f"sim-{n}", "soc": "SM8650"} for n in (1, 2)]
        services = {"server": farm.server, "worker": farm.add_worker("w", slots=4, devices=devices)}
        samples: dict[str, list[Usage]] = {name: [] for name in services}
        for _ in range(jobs // JOBS_PER_RUN):
            run = farm.client.wait(farm.client.trigger("project", "soak")["id"])
            if run["status"] != "passed":
                raise SystemExit(farm.client.report(run["id"]))
            for name, service in services.items():
                samples[name].append(usage(service.pid))
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="1,000 jobs")
    jobs = 1000 if parser.parse_args().quick else 10_000
    with tempfile.TemporaryDirectory(prefix="rigci-soak-") as folder:
        samples = measure(Path(folder), jobs)
    missed = False
    for name, series in samples.items():
        # The first fifth fills the caches and pools.
        warm = len(series) // 5
        early, late = series[warm - 1], series[-1]
        flat = is_flat(early, late)
        missed |= not flat
        print(
            f"{name}, from job {warm * JOBS_PER_RUN} to job {jobs}: "
            f"{early.megabytes:.0f} to {late.megabytes:.0f} MB, {early.files} to {late.files} "
            f"open files, {early.threads} to {late.threads} threads; target at most "
            f"{MOST_GROWTH:.0%} and {SPARE_HANDLES} more: {'met' if flat else 'missed'}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
