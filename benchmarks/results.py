"""Reading a report of 1,000,000 cases and a console log of 1 GB: linear time, bounded memory."""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rigci.workers.results import read_file

LOG_MEMORY_MB = 200
# A size is compared with a quarter of it, so quadratic time would give 4.
MOST_SLOWDOWN = 1.5
NOISE = "I0102 03:04:05.678901 4242 graph.cc:117] prepared node conv2d_17, 4096 bytes of VTCM\n"
BYTES_PER_TEST = 20_000
MOST_LOOPS = 2
MOST_BUILD_LOOPS = 5
BUILD = """\
Requirement already satisfied: numpy>=1.26 in ./venv/lib/python3.11/site-packages (from ops) (2.1.0)
  Building wheel for ops (pyproject.toml) ... done
Setting up libfmt-dev:amd64 (9.1.0+ds1-2) ...
-- Detecting CXX compiler ABI info - done
[ 42%] Building CXX object ops/CMakeFiles/ops.dir/relu.cc.o
[17/240] Linking CXX executable tests/relu_test
[1,204 / 2,310] Compiling ops/relu.cc; 2s linux-sandbox ... (4 actions running)
#12 3.141 [ 43%] Built target ops
In file included from ../ops/relu.cc:3:
../ops/tensor.h:88:21: warning: comparison of integers of different signs [-Wsign-compare]
   88 |   for (int i = 0; i < shape.size(); ++i) {
      |                   ~~^~~~~~~~~~~~~~
#include <stdint.h>
# define OPS_RANK 4
// See https://example.org/ops for the layout.
static int clamp (int value, ...) {
  if (value < 0) {
    return 0;
  }
}

  This program is provided in the hope that it is of use, but it does
not come with a warranty. Look at the licence before you pass it on.
"""
INDENTED = """\
  {
    "node": "conv2d_17",
    "inputs": ["image", "weights", "bias"], "bytes of VTCM": 4096
  }
    at Graph.prepare (/src/graph.js:117:9)
"""
_STATUS = "INSTRUMENTATION_STATUS: class=a.Op\nINSTRUMENTATION_STATUS: test=t{n}\n"
# By format: how a run starts, one test, and how it ends.
TALK = {
    "gtest": (
        "[==========] Running {n} tests from 1 test suite.\n",
        "[ RUN      ] Op.t{n}\n{noise}[       OK ] Op.t{n} (1 ms)\n",
        "[==========] {n} tests from 1 test suite ran. (1 ms total)\n[  PASSED  ] {n} tests.\n",
    ),
    "pytest": (
        "=== test session starts ===\n",
        "test_op.py::test_{n} {noise}PASSED\n",
        "=== {n} passed in 1.00s ===\n",
    ),
    "unittest": ("", "test_{n} (op.Op.test_{n}) ... {noise}ok\n", "Ran {n} tests in 1.0s\n\nOK\n"),
    "tap": ("1..{n}\n", "{noise}ok {n} - op\n", ""),
    "bazel": (
        "INFO: Found {n} test targets...\n",
        f"{'=' * 20} Test output for //op:t{{n}}:\n{{noise}}{'=' * 80}\n",
        "Executed {n} out of {n} tests: {n} tests pass.\n",
    ),
    "ztest": (
        "Running TESTSUITE op\n",
        "START - t{n}\n{noise} PASS - t{n} in 0.001 seconds\n",
        "TESTSUITE op succeeded\nPROJECT EXECUTION SUCCESSFUL\n",
    ),
    "instrumentation": (
        "",
        f"{_STATUS}INSTRUMENTATION_STATUS: log={{noise}}INSTRUMENTATION_STATUS_CODE: 0\n",
        "INSTRUMENTATION_CODE: -1\n",
    ),
}


def write_report(path: Path, cases: int) -> int:
    with path.open("w") as file:
        file.write('<testsuites><testsuite name="ops">\n')
        for n in range(cases):
            failure = "" if n % 100 else '<failure message="unequal">ops.cc:7\n1 != 2</failure>'
            file.write(f'<testcase classname="Op" name="t{n}" time="0.01">{failure}</testcase>\n')
        file.write("</testsuite></testsuites>\n")
    return cases


def write_log(path: Path, megabytes: int) -> int:
    """Half of it is build noise, and half a googletest run whose tests print a lot."""
    tests = megabytes * 10**6 // 2 // BYTES_PER_TEST
    noise = NOISE * (BYTES_PER_TEST // len(NOISE))
    with path.open("w") as file:
        file.writelines(noise for _ in range(tests))
        file.write(f"[==========] Running {tests} tests from 1 test suite.\n")
        for n in range(tests):
            file.write(f"[ RUN      ] Op.t{n}\n{noise}[       OK ] Op.t{n} (1 ms)\n")
        file.write(f"[==========] {tests} tests from 1 test suite ran. (1 ms total)\n")
        file.write(f"[  PASSED  ] {tests} tests.\n")
    return tests


def write_talk(path: Path, format: str, tests: int, said: str = NOISE) -> None:
    """A run of passing tests that print a lot."""
    start, test, end = TALK[format]
    noise = said * (BYTES_PER_TEST // len(said))
    with path.open("w") as file:
        file.write(start.format(n=tests))
        file.writelines(test.format(n=n + 1, noise=noise) for n in range(tests))
        file.write(end.format(n=tests))


def bare_loop(path: Path) -> float:
    start = time.process_time()
    with path.open(encoding="utf-8") as file:
        for _ in file:
            pass
    return time.process_time() - start


def compare(format: str, megabytes: int) -> None:
    tests = megabytes * 10**6 // BYTES_PER_TEST
    against_loop(format, lambda path: write_talk(path, format, tests), tests, MOST_LOOPS)


def compare_builds(megabytes: int) -> None:
    size = megabytes * 10**6
    log = BUILD * (size // len(BUILD)) + "".join(TALK["gtest"]).format(n=1, noise="")
    against_loop("a build before one test", lambda path: path.write_text(log), 1, MOST_BUILD_LOOPS)
    tests = size // BYTES_PER_TEST
    write = partial(write_talk, format="tap", tests=tests, said=INDENTED)
    against_loop("indented output in TAP", write, tests, MOST_BUILD_LOOPS)


def against_loop(name: str, write: Callable[[Path], object], tests: int, most: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "log"))
        rounds = [(read(path, tests)[0], bare_loop(path)) for _ in range(9)]
    ours, floor = map(statistics.median, zip(*rounds, strict=True))
    # A shared machine's speed changes between rounds, so each is compared with its own loop.
    ratio = statistics.median(seconds / loop for seconds, loop in rounds)
    show(f"{name}, {ours:.2f} s against {floor:.2f} s", ratio, most)


def read(path: Path, cases: int) -> tuple[float, float]:
    """CPU seconds, and the process's peak memory in MB."""
    start = time.process_time()
    reading = read_file(path)
    seconds = time.process_time() - start
    if not reading.complete or reading.counts.total != cases:
        raise RuntimeError(f"wrote {cases} cases, but read {reading.counts}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (10**6 if sys.platform == "darwin" else 10**3)


def measure(write: Callable[[Path, int], int], size: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        cases = write(path, size)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(read, (path, cases))


def show(name: str, figure: float, target: float) -> None:
    print(
        f"  {name}: {figure:.2f}, target under {target}: {'met' if figure < target else 'missed'}"
    )


def scale(name: str, write: Callable[[Path, int], int], size: int) -> float:
    quarter, _ = measure(write, size // 4)
    seconds, memory = measure(write, size)
    print(f"{name.format(size)}: {seconds:.1f} CPU s, {memory:.0f} MB")
    show("time per unit against a quarter of the size", seconds / quarter / 4, MOST_SLOWDOWN)
    return memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the size")
    parts = ("report", "log", "formats", "build")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    divisor = 10 if options.quick else 1
    if "report" in options.only:
        scale("JUnit report of {:,} cases", write_report, 1_000_000 // divisor)
    if "log" in options.only:
        memory = scale("Console log of {:,} MB", write_log, 1000 // divisor)
        show("peak memory in MB", memory, LOG_MEMORY_MB)
    if "formats" in options.only:
        print("A log that is mostly tests' own output, against a bare loop over its lines")
        for format in TALK:
            compare(format, 100 // divisor)
    if "build" in options.only:
        print("Other programs' output in short lines, against a bare loop over them")
        compare_builds(100 // divisor)


if __name__ == "__main__":
    main()
