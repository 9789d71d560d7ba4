"""Each page within 300 ms, with 10,000 runs, 5,000,000 results, 100,000 tests and a 1 GB log."""

import argparse
import gc
import statistics
import tempfile
import time
from contextlib import closing
from dataclasses import astuple
from pathlib import Path

from benchmarks.pages.visits import pages, visitor
from benchmarks.pages.world import Size, fill, open_farm

TARGET_MS = 300
VISITS = 5


def measure(folder: Path, size: Size) -> None:
    filled = (folder / "data").exists()
    with closing(open_farm(folder)) as farm:
        if not filled:
            print(f"Storing {size}", flush=True)
            fill(farm, size)
        print(f"The median of {VISITS} visits after a first; target under {TARGET_MS} ms")
        with visitor(farm) as visit:
            for name, path in pages(farm).items():
                first, queries = visit(path)
                cpu = time.process_time()
                median = 1000 * statistics.median(visit(path)[0] for _ in range(VISITS))
                cpu = 1000 * (time.process_time() - cpu) / VISITS
                print(
                    f"  {name:26} {median:5.0f} ms  {'met' if median < TARGET_MS else 'missed':6}"
                    f"  (first {1000 * first:.0f} ms, CPU {cpu:.0f} ms, {queries} queries)",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a fiftieth of the size")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the data there for reuse")
    arguments = parser.parse_args()
    gc.set_threshold(50_000)  # As the `rigci` command does.
    size = Size(*(n // 50 for n in astuple(Size()))) if arguments.quick else Size()
    with tempfile.TemporaryDirectory() as folder:
        measure((arguments.keep or Path(folder)).absolute(), size)


if __name__ == "__main__":
    main()
