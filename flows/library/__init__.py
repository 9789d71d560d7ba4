"""Ready flows. Each folder is one stack: what `rigci init` copies into `.rigci/`."""

from pathlib import Path

from rigci.flows.errors import NotFoundError
from rigci.flows.yamlfile import describe

# Each stack, and a first command to try with it.
STACKS = {
    "onnx-qnn": "rigci run simulator",
    "executorch-qnn": "rigci run simulator",
    "litert-qnn": "rigci run simulator",
    "gtest-adb": "rigci run on-device",
}


def stack_files(stack: str) -> dict[str, bytes]:
    if stack not in STACKS:
        raise NotFoundError(
            f"there is no stack {describe(stack)}; the stacks are {', '.join(STACKS)}"
        )
    return files_under(Path(__file__).parent / stack)


def files_under(folder: Path) -> dict[str, bytes]:
    """By relative path, without the bytecode that an installer leaves beside scripts."""
    return {
        file.relative_to(folder).as_posix(): file.read_bytes()
        for file in sorted(folder.rglob("*"))
        if file.is_file() and file.parent.name != "__pycache__"
    }


def write_files(files: dict[str, bytes], folder: Path) -> None:
    """Scripts become executable here, since a package need not keep its files' modes."""
    for name, content in files.items():
        file = folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        if content.startswith(b"#!"):
            file.chmod(file.stat().st_mode | 0o111)
