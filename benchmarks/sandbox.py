"""What the sandbox adds to a job: the same empty job on a worker with and without one."""

import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

from rigci.flows.wire.spec import Trust
from tests import podman
from tests.workers.bench import Rig

ROUNDS, CONTAINER_ROUNDS = 101, 5
BUDGET = 15


def cpu_seconds():
    kinds = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return sum(sum(resource.getrusage(kind)[:2]) for kind in kinds)


def measure(rig, steps, **fields):
    """Milliseconds on the clock and of CPU, until the last of its processes has ended."""
    began, used = time.perf_counter(), cpu_seconds()
    assert rig.run(*["true"] * steps, **fields).status == "passed", rig.log
    return 1000 * (time.perf_counter() - began), 1000 * (cpu_seconds() - used)


def compare(title, rounds, bare, confined, steps=1, **fields):
    # In turns, since the machine's speed drifts.
    pairs = [(measure(bare, steps), measure(confined, steps, **fields)) for _ in range(rounds + 1)]
    without, within, cpu = (
        statistics.median(map(pick, pairs[1:]))
        for pick in (lambda p: p[0][0], lambda p: p[1][0], lambda p: p[1][1] - p[0][1])
    )
    verdict = f"budget {BUDGET}: {'met' if within - without <= BUDGET else 'MISSED'}"
    verdict = "" if steps > 1 or "job" in fields else verdict
    print(
        f"{title:24} without {without:6.1f} ms   with {within:6.1f} ms   "
        f"{within - without:+7.1f} ms, {cpu:+7.1f} ms of CPU   {verdict}"
    )


def main():
    print(f"load before: {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bare, confined = Rig(folder / "bare", sandbox="none"), Rig(folder / "confined", forks=True)
        compare("own code, 1 step", ROUNDS, bare, confined)
        compare("own code, 10 steps", ROUNDS // 3, bare, confined, steps=10)
        compare("a fork, 1 step", ROUNDS // 3, bare, confined, trust=Trust(pull=1, fork=True))
        with podman.running(folder) as registry:
            job = {"container": f"{registry.address}/tools@{registry.push('tools:1')}"}
            compare("a container, 1 step", CONTAINER_ROUNDS, bare, confined, job=job)
            compare("a container, 10 steps", CONTAINER_ROUNDS, bare, confined, steps=10, job=job)
    print(f"load after: {os.getloadavg()[0]:.1f}")


main()
