"""Globs over a list of names: a device's files, a job's artifacts, or those in a cache."""

import fnmatch
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from rigci.flows.errors import InputError
from rigci.flows.paths import is_relative

WILDCARD = re.compile(r"[*?\[]")


def select(files: Sequence[str], patterns: Sequence[str], *, folders: bool = False) -> list[str]:
    """The files that match, in order; with `folders`, also all in a folder that does."""
    found: dict[str, None] = {}
    for pattern in patterns:
        parts = parts_of(pattern.removeprefix("!"))
        if pattern.startswith("!"):
            found = {name: None for name in found if not covers(parts, name.split("/"))}
        else:
            takes = covers if folders else _matches
            found |= {name: None for name in files if takes(parts, name.split("/"))}
    return list(found)


@lru_cache(maxsize=256)
def parts_of(glob: str) -> tuple[str, ...]:
    if not glob or not is_relative(glob):
        raise InputError(f"the glob {glob!r} must be a path within the job's folder, without `..`")
    return PurePosixPath(glob).parts


def fits(name: str, part: str) -> bool:
    return name == part or fnmatch.fnmatchcase(name, part)


def _matches(parts: Sequence[str], names: Sequence[str]) -> bool:
    return len(names) in _depths(parts, names)


def covers(parts: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a glob matches a path, or a folder that holds it."""
    return bool(_depths(parts, names))


def _depths(parts: Sequence[str], names: Sequence[str]) -> Sequence[int]:
    """Each number of a path's leading names that the glob matches. It never backtracks."""
    depths: Sequence[int] = [0]
    # A closing `**` means what is in a folder, so it does not match a file of the folder's name.
    for part in [*parts, "*"] if parts and parts[-1] == "**" else parts:
        if part == "**":
            depths = range(depths[0], len(names) + 1)
        else:
            depths = [n + 1 for n in depths if n < len(names) and fits(names[n], part)]
        if not depths:
            break
    return depths
