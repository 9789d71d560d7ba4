"""Printing for people and for programs. Users' text is never read as markup or escape codes."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Annotated

import typer

from rigci.flows.errors import InputError
from rigci.orchestrator.reports.wording import duration, one_line, printable

JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]

# Cells that are exactly one of these words are coloured on a terminal.
COLOURS = {
    **dict.fromkeys(("passed", "nothing blocks", "ready", "online"), "green"),
    **dict.fromkeys(("failed", "new", "unclassified", "quarantined", "offline", "troubled"), "red"),
    **dict.fromkeys(("error", "infra"), "magenta"),
    **dict.fromkeys(("running", "busy"), "cyan"),
    **dict.fromkeys(("flaky", "broken-trunk", "unstable", "cancelled"), "yellow"),
    **dict.fromkeys(("awaiting-approval", "draining", "reserved", "resting"), "yellow"),
}


def filled(option: typer.CallbackParam, value: str | None) -> str | None:
    """An option's callback: an unset shell variable must not quietly choose the default."""
    if value == "":
        raise InputError(f"{option.opts[0]} is empty; give it a value, or leave it out")
    return value


def handed_on(context: typer.Context, json: bool) -> bool:
    """Whether a listing command has a subcommand, which then gets a `--json` given before it."""
    if context.invoked_subcommand and json:
        context.default_map = {context.invoked_subcommand: {"json": True}}
    return context.invoked_subcommand is not None


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    """A remark on standard error, where it cannot spoil JSON or a report."""
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "Nothing to show."
) -> None:
    """One line for each row, never cut, so that ids can be copied. `empty` says what to do next."""
    cells = [["" if cell is None else one_line(str(cell)) for cell in row] for row in rows]
    if not cells:
        say(empty)
        return
    header = [column.upper() for column in columns]
    widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
    print(_styled("  ".join(map(str.ljust, header, widths)).rstrip(), bold=True))
    for row in cells:
        padded = [
            _styled(cell, colour=COLOURS.get(cell)) + " " * (width - len(cell))
            for cell, width in zip(row, widths, strict=True)
        ]
        print("  ".join(padded).rstrip())


def ago(moment: str | None) -> str:
    """An ISO time from the API as `5m ago`, or as `in 2h` if it is still to come."""
    if moment is None:
        return ""
    seconds = (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds()
    span = duration(max(1, round(abs(seconds))))
    return f"{span} ago" if seconds > -1 else f"in {span}"


def _styled(text: str, *, colour: str | None = None, bold: bool = False) -> str:
    if (colour or bold) and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        return typer.style(text, fg=colour, bold=bold)
    return text
