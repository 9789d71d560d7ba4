"""`rigci lint` and `rigci schema`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from flows.errors import InputError
from orchestrator.reports.wording import plural
from rigci.output import JsonFlag, note, print_json, say

app = typer.Typer()


@app.command()
def lint(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Flow files or folders. By default, this repository's .rigci/."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check flow files."""
    by_folder: dict[Path, list[Path]] = {}
    for given in files or [_flow_folder()]:
        for file in _flows_in(given) if given.is_dir() else [given]:
            by_folder.setdefault(file.parent, []).append(file)
    results = [result for group in by_folder.values() for result in _check(group)]
    if as_json:
        print_json(results)
    else:
        for result in results:
            if result["error"]:
                note(result["error"])
            else:
                say(f"{result['file']}: ok, {plural(len(result['jobs']), 'job')}")
    if any(result["error"] for result in results):
        raise typer.Exit(2)


@app.command()
def schema(_: JsonFlag = False) -> None:
    """Print the JSON Schema of flow files, for editors."""
    from flows.schema.flow import json_schema

    print_json(json_schema())


def _flow_folder() -> Path:
    from flows.loader import FLOW_FOLDER

    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / FLOW_FOLDER).is_dir():
            return Path(os.path.relpath(folder / FLOW_FOLDER))
        if (folder / ".git").exists():
            break
    raise InputError(f"there is no {FLOW_FOLDER}/ here; name a file, or run `rigci init STACK`")


def _flows_in(folder: Path) -> list[Path]:
    from flows.loader import FLOW_FOLDER, SUFFIXES

    if (folder / FLOW_FOLDER).is_dir():
        folder /= FLOW_FOLDER
    found = sorted(file for file in folder.iterdir() if file.suffix in SUFFIXES)
    if not found:
        raise InputError(f"{folder} has no .yml file; write a flow, or run `rigci init STACK`")
    return found


def _check(files: list[Path]) -> Iterator[dict[str, Any]]:
    """The files of one folder are checked together, since their flows' names must differ."""
    from flows.loader import load_flows
    from flows.yamlfile import read_bytes

    contents, errors = {}, {}
    for file in files:
        try:
            contents[str(file)] = read_bytes(file)
        except InputError as error:
            errors[str(file)] = str(error)
    found = load_flows(contents)
    for name, path in found.paths.items():
        yield {"file": path, "flow": name, "jobs": found.flows[name].job_names(), "error": None}
    for path, message in (errors | found.errors).items():
        yield {"file": path, "flow": None, "jobs": [], "error": message}
