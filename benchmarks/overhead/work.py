"""The work that every contender does, and how it is timed."""

import shlex
import statistics
import time
from pathlib import Path

import psutil

SLOTS = 4
JOBS = 200
CHAIN = 10
LOG_BYTES = 100_000_000
NO_OP = "true"
PRINT = f"(yes {'x' * 99} || true) | head -c {LOG_BYTES}"


def stamp_command(file):
    return f"date +%s.%N > {shlex.quote(str(file))}"


def seconds_to_stamp(start, file: Path, finish):
    """From calling `start` until the job's command ran, by the clock that the command read."""
    file.unlink(missing_ok=True)
    began = time.time()
    handle = start()
    # Asking for the result too early would take time from the contender.
    while not file.exists():
        time.sleep(0.02)
    finish(handle)
    return float(file.read_text()) - began


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def median_of(rounds, measure, *, warm_up=True):
    """Each round starts on a machine that has been idle for a moment."""
    if warm_up:
        measure()
    values = []
    for _ in range(rounds):
        time.sleep(0.3)
        values.append(measure())
    return statistics.median(values)


def peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status")
    if not status.exists():
        return psutil.Process(pid).memory_info().rss / 1e6
    line = next(line for line in status.read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1000
