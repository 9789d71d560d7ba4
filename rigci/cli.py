"""The `rigci` command: finds the module of a subcommand, and turns errors into exit statuses."""

import atexit
import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from rigci import VERSION
from rigci.flows.errors import InputError, RigciError
from rigci.output import note

BAD_INPUT = 2
COULD_NOT = 3
CLOSED_PIPE = 141

# By heading of `rigci --help`: each command, and its module in rigci.commands.
HEADINGS = {
    "On one machine": {
        "demo": "demo",
        "init": "flows",
        "import": "flows",
        "lint": "flows",
        "schema": "flows",
        "run": "start",
        "results": "results",
    },
    "Signing in": {"login": "login", "logout": "login"},
    "Runs": {
        "try": "start",
        "trigger": "start",
        "runs": "runs",
        "show": "runs",
        "wait": "runs",
        "logs": "files",
        "artifacts": "files",
        "report": "runs",
        "cancel": "runs",
        "rerun": "runs",
        "approve": "runs",
    },
    "History": {"tests": "history", "metrics": "history", "bisect": "history", "green": "history"},
    "The lab": {
        "devices": "devices",
        "workers": "lab",
        "queue": "lab",
        "schedules": "lab",
        "incidents": "operate",
    },
    "Operating a farm": {
        "serve": "serve",
        "worker": "serve",
        "token": "operate",
        "doctor": "operate",
        "backup": "operate",
        "restore": "operate",
        "storage": "operate",
        "audit": "operate",
    },
}
MODULES = {name: module for commands in HEADINGS.values() for name, module in commands.items()}


class Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [name for name in MODULES if name in self.commands]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for heading, names in HEADINGS.items():
            for name in names.keys() & self.commands.keys():
                self.commands[name].rich_help_panel = heading  # type: ignore[attr-defined]
        super().format_help(ctx, formatter)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
        _collect_less_garbage()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = _dispatch(list(arguments))
        sys.stdout.flush()
    except BrokenPipeError:
        status = CLOSED_PIPE
    except RigciError as error:
        note(f"error: {error}")
        status = BAD_INPUT if isinstance(error, InputError) else COULD_NOT
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        note(f"error: {place}{error.strerror or error}")
        status = COULD_NOT
    except Exception:
        # Python's own status for a crash is 1, which a script would read as a failed test.
        traceback.print_exc()
        note("error: this is a fault in rigci; please report it with the lines above")
        status = COULD_NOT
    _drop_unwritable_output()
    return status


def _collect_less_garbage() -> None:
    """Searching freshly imported modules for garbage, then again at exit, is a third of a run."""
    gc.set_threshold(500_000)  # More objects than a command starts with.
    gc.callbacks.append(lambda *_: gc.set_threshold(50_000))
    atexit.register(gc.freeze)


def _dispatch(arguments: list[str]) -> int:
    app = typer.Typer(
        cls=Commands,
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    wanted = MODULES.get(arguments[0]) if arguments else None
    for module in [wanted] if wanted else dict.fromkeys(MODULES.values()):
        app.add_typer(import_module(f"rigci.commands.{module}").app)
    command = typer.main.get_command(app)
    _show_flags_bare(command)
    try:
        command.main(arguments, prog_name="rigci")
    except SystemExit as end:
        # Typer and Rich answer a closed pipe with status 1, which here means that something blocks.
        if isinstance(end.__context__, BrokenPipeError):
            return CLOSED_PIPE
        return int(end.code or 0)
    return 0


def _show_flags_bare(command: Any) -> None:
    """Typer's help puts `<bool>` beside a flag, as if it took a value."""
    make_help = command.get_help_option

    def bare(option: Any) -> Any:
        if getattr(option, "is_flag", False):
            option.metavar = ""
        return option

    command.get_help_option = lambda context: bare(make_help(context))
    for option in command.params:
        bare(option)
    for subcommand in getattr(command, "commands", {}).values():
        _show_flags_bare(subcommand)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rigci {VERSION}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """CI for software that must be proved on hardware. New here? Try `rigci demo`."""


def _drop_unwritable_output() -> None:
    """Python flushes again as it exits, and would complain of a closed pipe or a full disk."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
