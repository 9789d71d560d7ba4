"""Fuzz each parser under atheris, and then time it on long repeats of what the fuzzer kept.

It needs `pip install atheris`. FOLDER keeps the inputs for the next run, and one for each finding.
"""

import argparse
import contextlib
import gc
import os
import random
import re
import signal
import sys
import time
import traceback
import types
import zlib
from collections.abc import Callable
from pathlib import Path

from benchmarks.fuzz.parsers import PARSERS, REPORTS, Parser
from rigci.flows.errors import InputError

LONGEST = 3000
HANG_SECONDS = 2
FUZZING = 0.7
"""The share of the time that is not for repeats."""


class Hang(BaseException):
    pass


def _hang(*_: object) -> None:
    raise Hang


def attempt(read: Callable[[bytes], object], data: bytes) -> float:
    """The CPU seconds that it took. A failure is kept, by the shortest input for its place."""
    started = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
    try:
        with contextlib.suppress(InputError):
            read(data)
    except (Exception, Hang) as error:
        signal.setitimer(signal.ITIMER_PROF, 0)
        frames = traceback.extract_tb(error.__traceback__)
        own = [one for one in frames if "/lib/python" not in one.filename and one.name != "_hang"]
        name = f"{type(error).__name__}-{Path(own[-1].filename).stem}-{own[-1].lineno}"
        keep(name, data)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return time.process_time() - started


def keep(name: str, data: bytes) -> None:
    file = Path("found", name)
    if not file.exists() or len(data) < file.stat().st_size:
        file.write_bytes(data)


def leave(count: int) -> None:
    Path("count").write_text(str(count))
    os._exit(0)


def fuzz(parser: Parser, seconds: float, reports: Path) -> None:
    import atheris

    samples = {sample[:LONGEST] for sample in parser.samples(reports)}
    lines = sorted({line for sample in samples for line in sample.splitlines()})
    words = sorted({word for line in lines for word in line.split()})
    for sample in samples:
        Path("inputs", f"{zlib.crc32(sample):08x}").write_bytes(sample)
    for one in gc.get_objects():
        if type(one) is types.FunctionType and re.match(parser.modules, one.__module__ or ""):
            atheris.instrument_func(one)
    count = 0

    def test(data: bytes) -> None:
        nonlocal count
        count += 1
        attempt(parser.check or parser.read, data)
        if sum(os.times()[:4]) > seconds:
            leave(count)

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        """Coverage cannot see into a regular expression, so whole lines and words move too."""
        chance = random.Random(seed)
        if chance.random() < 0.4:
            return atheris.Mutate(data, most)
        separator, pool = chance.choice([(b"\n", lines), (b" ", words)])
        parts = data.split(separator)
        at = chance.randrange(len(parts))
        new = chance.choice([pool, pool, parts])
        parts[at : at + chance.randrange(2)] = chance.choices(new, k=chance.randrange(3))
        return separator.join(parts)[:most]

    atheris.Setup(["fuzz", "inputs", f"-max_len={LONGEST}"], test, custom_mutator=mutate)
    atheris.Fuzz()


def repeat(parser: Parser, seconds: float, _: Path) -> None:
    """Four times the repeats of a piece should take four times as long, and not sixteen."""
    inputs = list(filter(None, map(Path.read_bytes, sorted(Path("inputs").iterdir()))))
    chance, count = random.Random(), 0
    gc.disable()
    while sum(os.times()[:4]) < seconds:
        data = chance.choice(inputs)
        unit = chance.choice([rb"(?s).", rb"(?s).{1,4}", rb"\s*\S+|\s+", rb".*\n|.+"])
        pieces = list(re.finditer(unit, data))
        at = chance.randrange(len(pieces))
        start, end = pieces[at].start(), pieces[at : at + chance.choice([1, 1, 2, 4])][-1].end()
        rest, times = chance.choice([data[end:], data[end:], b"!"]), []
        for size in (4000, 16_000, 64_000):
            long = data[:start] + data[start:end] * (size // (end - start)) + rest
            times.append(attempt(parser.read, long))
            count += 1
            if times[-1] < size / 2e6 or (times[1:] and times[-1] < 8 * times[-2]):
                break
        else:
            if attempt(parser.read, long + b" ") > 8 * times[-2]:  # Not just a busy moment.
                keep(f"superlinear-{zlib.crc32(data[start:end]):08x}", long)
        gc.collect(0)
    leave(count)


def measure(phase: Callable[..., None], folder: Path, *arguments: object) -> tuple[int, float]:
    """Executions and CPU seconds, in a process of its own, which libFuzzer never returns from."""
    if not (child := os.fork()):
        os.chdir(folder)
        os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
        signal.signal(signal.SIGPROF, _hang)
        phase(*arguments)
    _, status, usage = os.wait4(child, 0)
    if status:
        sys.exit(f"the fuzzer itself failed; see {folder / 'log'}")
    return int((folder / "count").read_text()), usage.ru_utime + usage.ru_stime


def main() -> int:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("folder", type=Path)
    arguments.add_argument("--only", nargs="+", choices=PARSERS, default=list(PARSERS))
    arguments.add_argument("--seconds", type=float, default=180, help="of CPU, for each parser")
    arguments.add_argument("--reports", type=Path, default=REPORTS, help="more first inputs")
    options = arguments.parse_args()
    findings = 0
    for name in options.only:
        folder = options.folder.absolute() / name
        for part in ("inputs", "found"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        (runs, first), (repeats, second) = (
            measure(phase, folder, PARSERS[name], options.seconds * share, options.reports)
            for phase, share in ((fuzz, FUZZING), (repeat, 1 - FUZZING))
        )
        found = sorted((folder / "found").iterdir())
        findings += len(found)
        print(f"{name}: {runs} executions and {repeats} long ones in {first + second:.0f} s of CPU")
        print("".join(f"  {file}\n" for file in found), end="", flush=True)
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
