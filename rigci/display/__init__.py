"""Showing a run to a person: a live table on a terminal, plain lines in a pipe."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.live import Live

from rigci.display.progress import RunTable, events, heading
from rigci.display.summary import ending
from rigci.flows.wire.report import RunReport
from rigci.home import farm_url
from rigci.output import say

if TYPE_CHECKING:
    from rigci.client import Client


class Screen(Console):
    """A console that prints text as it is."""

    def __init__(self) -> None:
        super().__init__(markup=False, emoji=False, highlight=False)


def follow(client: "Client", run_id: int) -> dict[str, Any]:
    """Show a run until it ends, then what failed. Returns the finished run."""
    screen = Screen()
    changes, local = client.watch(run_id), client.url != farm_url()
    if screen.is_interactive:
        run = _follow_live(screen, changes)
        show(run, local=local)
    else:
        run = _follow_in_lines(changes)
        _print_ending(screen, RunReport.model_validate(run), local)
    return run


def show(run: dict[str, Any], *, local: bool = True) -> None:
    """Print a run as it stands."""
    screen, report = Screen(), RunReport.model_validate(run)
    for line in RunTable(report).lines(screen.width if screen.is_terminal else None):
        screen.print(line, soft_wrap=True)
    _print_ending(screen, report, local)


def _follow_live(screen: Screen, changes: Iterable[dict[str, Any]]) -> dict[str, Any]:
    with Live(console=screen, transient=True, refresh_per_second=10) as live:
        for run in changes:
            live.update(RunTable(RunReport.model_validate(run)))
    return run


def _follow_in_lines(changes: Iterable[dict[str, Any]]) -> dict[str, Any]:
    said: set[object] = set()
    for run in changes:
        report = RunReport.model_validate(run)
        for key, line in [("heading", heading(report).plain), *events(report)]:
            if key not in said:
                said.add(key)
                say(line)
    return run


def _print_ending(screen: Screen, report: RunReport, local: bool) -> None:
    for line in ending(report, local):
        # Unwrapped, so that a command or a path can be copied whole.
        screen.print(line, soft_wrap=True)
