"""Globs over a list of a device's files, with the meaning that they have in a workspace."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from rigci.flows.errors import InputError
from rigci.flows.paths import is_relative


def select(files: Sequence[str], patterns: Sequence[str], *, folders: bool = False) -> list[str]:
    """The files that match, in the patterns' order; with `folders`, also all in one that does."""
    found: dict[str, None] = {}
    for pattern in patterns:
        glob = pattern.removeprefix("!")
        if not glob or not is_relative(glob):
            raise InputError(
                f"the glob {glob!r} must be a path within the job's folder on the device, "
                "without `..`"
            )
        excludes = pattern.startswith("!")
        parts = PurePosixPath(glob).parts + (("**",) if folders or excludes else ())
        matches = dict.fromkeys(name for name in files if _matches(name.split("/"), parts))
        if excludes:
            found = {name: None for name in found if name not in matches}
        else:
            found |= matches
    return list(found)


def _matches(names: Sequence[str], parts: Sequence[str]) -> bool:
    if not parts:
        return not names
    if parts[0] == "**":
        return any(_matches(names[skip:], parts[1:]) for skip in range(len(names) + 1))
    if not names or not (names[0] == parts[0] or fnmatchcase(names[0], parts[0])):
        return False
    return _matches(names[1:], parts[1:])
