"""`rigci init`, `lint` and `schema`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from rigci.flows.errors import InputError
from rigci.orchestrator.reports.wording import plural
from rigci.output import JsonFlag, note, print_json, say

app = typer.Typer()


@app.command()
def init(
    stack: Annotated[
        str | None,
        typer.Argument(
            help="onnx-qnn, executorch-qnn, litert-qnn or gtest-adb. "
            "Without one, a CMake, Bazel or pytest project gets a flow that fits it."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write flows into .rigci/: one that fits this project, or a stack's."""
    from rigci.flows.library import STACKS, stack_files, write_files
    from rigci.flows.library.starter import starter_flow
    from rigci.flows.loader import FLOW_FOLDER

    recognised: list[str] = []
    if stack is not None:
        files = stack_files(stack)
    elif found := starter_flow(_repository_root()):
        recognised, files = found[0], {"ci.yml": found[1]}
    else:
        raise InputError(
            f"{_repository_root()} has no CMakeLists.txt, Bazel workspace or pytest tests; "
            f"write a flow in {FLOW_FOLDER}/, or name a stack: {', '.join(STACKS)}"
        )
    folder = Path(os.path.relpath(_repository_root() / FLOW_FOLDER))
    for name in files:
        _check_place(folder / name)
    wanted = {name: content for name, content in files.items() if not _has(folder / name, content)}
    in_the_way = [str(folder / name) for name in wanted if os.path.lexists(folder / name)]
    if in_the_way and not force:
        raise InputError(
            f"nothing was written, since these exist and differ: {', '.join(in_the_way)}; "
            "move them away, or replace them with --force"
        )
    for path in in_the_way:
        os.unlink(path)
    write_files(wanted, folder)

    written = [str(folder / name) for name in wanted]
    if as_json:
        print_json({"stack": stack, "recognised": recognised, "written": written})
        return
    if recognised:
        say(f"Found a project for {' and '.join(recognised)}.")
    for path in written:
        say(f"{'replaced' if path in in_the_way else 'wrote'} {path}")
    if not written:
        say(f"{folder} already has this {'stack' if stack else 'flow'}.")
    say(f"Try it: {STACKS[stack] if stack else 'rigci run ci'}")


def _repository_root() -> Path:
    """The current folder, where there is no repository yet."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)


def _check_place(file: Path) -> None:
    if file.is_dir():
        raise InputError(f"nothing was written, since {file} is a folder; move it away")
    for folder in file.parents:
        if os.path.lexists(folder) and not folder.is_dir():
            raise InputError(f"nothing was written, since {folder} is not a folder; move it away")
    twin = file.with_suffix(".yaml")
    if file.suffix == ".yml" and twin.exists():
        raise InputError(f"nothing was written, since {twin} has a flow's name; rename it")


def _has(file: Path, content: bytes) -> bool:
    return file.is_file() and file.read_bytes() == content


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
                what = plural(len(result["jobs"]), "job") if result["flow"] else "a list of steps"
                say(f"{result['file']}: ok, {what}")
    if any(result["error"] for result in results):
        raise typer.Exit(2)


@app.command()
def schema(_: JsonFlag = False) -> None:
    """Print the JSON Schema of flow files, for editors."""
    from rigci.flows.schema.flow import json_schema

    print_json(json_schema())


def _flow_folder() -> Path:
    from rigci.flows.loader import FLOW_FOLDER

    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / FLOW_FOLDER).is_dir():
            return Path(os.path.relpath(folder / FLOW_FOLDER))
        if (folder / ".git").exists():
            break
    raise InputError(f"there is no {FLOW_FOLDER}/ here; name a file, or run `rigci init`")


def _flows_in(folder: Path) -> list[Path]:
    from rigci.flows.loader import FLOW_FOLDER, SUFFIXES

    if (folder / FLOW_FOLDER).is_dir():
        folder /= FLOW_FOLDER
    found = sorted(file for file in folder.iterdir() if file.suffix in SUFFIXES)
    if not found:
        raise InputError(f"{folder} has no .yml file; write a flow, or run `rigci init`")
    return found


def _check(files: list[Path]) -> Iterator[dict[str, Any]]:
    """The files of one folder are checked together, since their flows' names must differ."""
    from rigci.flows.loader import FLOW_FOLDER, files_under, load_flows
    from rigci.flows.yamlfile import read_bytes

    contents, errors = {}, {}
    for file in files:
        try:
            contents[str(file)] = read_bytes(file)
        except InputError as error:
            errors[str(file)] = str(error)
    around = files[0].absolute().parents
    roots = (one for one in around if (one / FLOW_FOLDER).is_dir() or (one / ".git").exists())
    found = load_flows(contents, files_under(next(roots, _repository_root())))
    for path in found.step_lists:
        yield {"file": path, "flow": None, "jobs": [], "error": None}
    for name, path in found.paths.items():
        yield {"file": path, "flow": name, "jobs": found.flows[name].job_names(), "error": None}
    for path, message in (errors | found.errors).items():
        yield {"file": path, "flow": None, "jobs": [], "error": message}
