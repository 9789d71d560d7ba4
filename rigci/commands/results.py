"""`rigci results`: read test reports and console logs."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rigci.flows.wire.cases import CaseStatus, Counts
from rigci.orchestrator.reports.wording import telling_lines
from rigci.output import JsonFlag, print_json, say

if TYPE_CHECKING:
    from rigci.workers.results import Reading

app = typer.Typer()

SHOWN_CASES = 50
SHOWN_LINES = 12
FORMAT_HELP = (
    "junit, gtest, bazel, unittest, pytest, tap, ztest or instrumentation. "
    "Default: detected for each file."
)


@app.command()
def results(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Reports or logs.")],
    format: Annotated[str | None, typer.Option(help=FORMAT_HELP)] = None,
    json: JsonFlag = False,
) -> None:
    """Read test reports or console logs, and say whether they prove a pass."""
    from rigci.workers.results import read_file
    from rigci.workers.results.twins import tell_apart

    readings = [(path, read_file(path, format)) for path in files]
    if json:
        print_json(_as_json(readings))
    else:
        for path, reading in readings:
            _show(path, tell_apart(reading))
        if len(readings) > 1:
            total = sum((reading.counts for _, reading in readings), Counts())
            say(f"In all: {_tally(total)}")
    if not all(reading.green for _, reading in readings):
        raise typer.Exit(1)


def _as_json(readings: list[tuple[Path, "Reading"]]) -> dict[str, Any]:
    from rigci.workers.results import merge
    from rigci.workers.results.twins import tell_apart

    whole = tell_apart(merge([reading.found_in(path.as_posix()) for path, reading in readings]))
    return {
        "format": whole.format,
        "complete": whole.complete,
        "tests": asdict(whole.counts),
        "unnamed": asdict(whole.unnamed),
        "binaries": {name: asdict(counts) for name, counts in whole.groups.items()},
        "problems": [
            f"{path}: {text}" for path, reading in readings for text in _problems(reading)
        ],
        "cases": [{key: getattr(case, key) for key in case.__slots__} for case in whole.cases],
    }


def _problems(reading: "Reading") -> list[str]:
    empty = [
        f"{name} executed no test ({reading.groups[name].skipped} skipped)"
        for name in reading.empty_groups
    ]
    if not empty and not reading.counts.executed:
        empty = ["no test executed"]
    return [*reading.problems, *empty]


def _show(path: Path, reading: "Reading") -> None:
    state = "" if reading.complete else ", incomplete"
    say(f"{path} ({reading.format}{state}): {_tally(reading.counts)}")
    notable = [case for case in reading.cases if case.status is CaseStatus.FAILED]
    notable += [case for case in reading.cases if case.status is CaseStatus.FLAKY]
    for case in notable[:SHOWN_CASES]:
        place = f" ({case.file}:{case.line})" if case.file and case.line else ""
        say(f"  {case.status} {case.id}{place}")
        for line in telling_lines(case.message, SHOWN_LINES):
            say(f"      {line}")
    if len(notable) > SHOWN_CASES:
        say(f"  and {len(notable) - SHOWN_CASES} more; --json lists them all")
    if reading.unnamed.failed:
        say(f"  {reading.unnamed.failed} failed that the report does not name")
    for problem in _problems(reading):
        say(f"  problem: {problem}")


def _tally(counts: Counts) -> str:
    parts = [f"{count} {status}" for status, count in asdict(counts).items() if count]
    return ", ".join(parts) or "no tests"
