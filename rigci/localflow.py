"""Finding the flow that `rigci run` names, in the working tree or anywhere on disk."""

from dataclasses import dataclass
from pathlib import Path

from rigci.checkout import Checkout
from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.loader import FLOW_FOLDER, SUFFIXES, Flow, load_flow, load_flows
from rigci.flows.yamltree import MAX_FILE_SIZE


@dataclass(frozen=True)
class LocalFlow:
    flow: Flow
    files: dict[str, Path | None]
    """What a snapshot must hold or lack for this flow to be in it, even if git ignores it."""


def find_flow(checkout: Checkout, name_or_path: str | None) -> LocalFlow:
    folder = checkout.root / FLOW_FOLDER
    files = {
        f"{FLOW_FOLDER}/{file.name}": file
        for file in (folder.iterdir() if folder.is_dir() else ())
        if file.suffix in SUFFIXES and file.is_file()
    }
    known = load_flows({path: _read(file) for path, file in files.items()})

    if not name_or_path:
        names = ", ".join([*known.flows, *known.errors]) or "none yet; see `rigci init`"
        raise InputError(f"name the flow to run; {checkout.root.name} has: {names}")
    given = Path(name_or_path)
    looks_like_path = given.suffix in SUFFIXES or len(given.parts) > 1
    if name_or_path in known.flows or not (looks_like_path and given.exists()):
        if looks_like_path and name_or_path not in (*files, *known.flows) and given.parent.name:
            raise NotFoundError(f"there is no file {name_or_path}")
        flow = known.find(name_or_path)
        path = known.paths[flow.name]
        return LocalFlow(flow, {path: files[path].resolve()})

    flow = load_flow(_read(given), name_or_path)
    # A file from elsewhere takes the place of the repository's flow of that name.
    replaced: dict[str, Path | None] = {}
    if flow.name in known.paths:
        replaced[known.paths[flow.name]] = None
    name = given.name if given.suffix in SUFFIXES else f"{given.stem}.yml"
    return LocalFlow(flow, replaced | {f"{FLOW_FOLDER}/{name}": given.resolve()})


def _read(file: Path) -> bytes:
    """One byte past the limit is enough for the loader to refuse a file."""
    try:
        with file.open("rb") as stream:
            return stream.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise InputError(f"cannot read the flow {file}: {error.strerror}") from error
