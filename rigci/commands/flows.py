"""`rigci init`, `import`, `lint` and `schema`."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from rigci.flows.errors import InputError
from rigci.orchestrator.reports.wording import plural
from rigci.output import JsonFlag, note, print_json, say

app = typer.Typer()

Force = Annotated[bool, typer.Option("--force", help="Replace files that differ.")]


@app.command()
def init(
    stack: Annotated[
        str | None,
        typer.Argument(
            help="onnx-qnn, executorch-qnn, litert-qnn or gtest-adb. "
            "Without one, GitHub workflows are imported, "
            "or a CMake, Bazel or pytest project gets a flow that fits it."
        ),
    ] = None,
    force: Force = False,
    as_json: JsonFlag = False,
) -> None:
    """Write flows into .rigci/: one that fits this project, or a stack's."""
    from rigci.flows.library import STACKS, stack_files
    from rigci.flows.library.starter import starter_flow
    from rigci.flows.loader import FLOW_FOLDER

    recognised: list[str] = []
    if stack is not None:
        files = stack_files(stack)
    elif any((_repository_root() / ".github/workflows").glob("*.y*ml")):
        _import([], None, force, as_json, stack=None, recognised=["github-actions"])
        return
    elif found := starter_flow(_repository_root()):
        recognised, files = found[0], {"ci.yml": found[1]}
    else:
        raise InputError(
            f"{_repository_root()} has no CMakeLists.txt, Bazel workspace or pytest tests; "
            f"write a flow in {FLOW_FOLDER}/, or name a stack: {', '.join(STACKS)}"
        )
    written = _write(files, force)
    if as_json:
        print_json({"stack": stack, "recognised": recognised, "written": list(written)})
        return
    if recognised:
        say(f"Found a project for {' and '.join(recognised)}.")
    for path, how in written.items():
        say(f"{how} {path}")
    if not written:
        say(f"{FLOW_FOLDER} already has this {'stack' if stack else 'flow'}.")
    say(f"Try it: {STACKS[stack] if stack else 'rigci run ci'}")


@app.command("import")
def import_(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Workflow files. By default, all of .github/workflows/."),
    ] = None,
    repo: Annotated[
        str | None,
        typer.Option(metavar="OWNER/NAME", help="Its name on GitHub, if no remote tells it."),
    ] = None,
    force: Force = False,
    as_json: JsonFlag = False,
) -> None:
    """Turn workflows of GitHub Actions into flows in .rigci/."""
    if repo is not None and not re.fullmatch(r"[\w.-]+/[\w.-]+", repo):
        raise InputError(f"--repo {repo!r} is not OWNER/NAME")
    _import(files or [], repo, force, as_json)


def _import(files: list[Path], repo: str | None, force: bool, as_json: bool, **more: Any) -> None:
    from rigci.importer import import_workflows
    from rigci.importer.source import WORKFLOWS, Repository

    repository = Repository(root := _repository_root(), repo)
    paths = [Path(os.path.relpath(file, root)).as_posix() for file in files]
    if not (paths := paths or repository.workflows()):
        raise InputError(
            f"{root} has no workflow in {WORKFLOWS}/; name a file, or run `rigci init`"
        )
    found = import_workflows(repository, paths)
    written = _write({k.partition("/")[2]: data for k, data in found.files.items()}, force)
    if as_json:
        lists = {key: [one._asdict() for one in getattr(found, key)] for key in ("left", "notes")}
        needed = {"labels": found.labels, "secrets": found.secrets, "written": list(written)}
        print_json(more | {"jobs": found.jobs, "converted": found.converted, **lists, **needed})
        return
    for path, how in written.items():
        say(f"{how} {path}")
    for why, count in Counter(one.why for one in found.notes).items():
        file, line, _ = next(one for one in found.notes if one.why == why)
        say(f"note: {file}:{line}{f' and {count - 1} more' * (count > 1)}: {why}")
    for file, line, why in found.left:
        say(f"left: {file}:{line}: {why}")
    rest = " What is left is a step that fails, and says what to do." * bool(found.left)
    say(f"Converted {found.converted} of {plural(found.jobs, 'job')}.{rest}")
    for what, names in (("workers with the labels", found.labels), ("the secrets", found.secrets)):
        if names:
            say(f"A farm needs {what} {', '.join(names)}.")


def _write(files: dict[str, bytes], force: bool) -> dict[str, str]:
    """All of them into .rigci/, or none. Says of each that differed whether it replaced one."""
    from rigci.flows.library import write_files
    from rigci.flows.loader import FLOW_FOLDER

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
    paths = (str(folder / name) for name in wanted)
    return {path: "replaced" if path in in_the_way else "wrote" for path in paths}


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
