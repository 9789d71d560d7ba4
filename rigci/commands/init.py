"""`rigci init`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from flows.errors import InputError
from rigci.output import JsonFlag, print_json, say

app = typer.Typer()


@app.command()
def init(
    stack: Annotated[
        str, typer.Argument(help="onnx-qnn, executorch-qnn, litert-qnn or gtest-adb.")
    ],
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a stack's ready flows into .rigci/."""
    from flows.library import STACKS, stack_files, write_files
    from flows.loader import FLOW_FOLDER

    files = stack_files(stack)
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
        print_json({"stack": stack, "written": written})
        return
    for path in written:
        say(f"{'replaced' if path in in_the_way else 'wrote'} {path}")
    if not written:
        say(f"{folder} already has this stack.")
    say(f"Try it: {STACKS[stack]}")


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
