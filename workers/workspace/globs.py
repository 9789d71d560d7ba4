"""Globs over a workspace, and how far the links in it may lead."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rigci.flows.errors import InputError
from rigci.flows.paths import is_relative

_WILDCARD = re.compile(r"[*?\[]")


def expand(root: Path, patterns: Iterable[str]) -> list[Path]:
    """The files and folders that match, in the patterns' order and sorted within each.

    `*`, `?` and `[...]` stay within a name, `**` crosses folders, and `!` takes earlier matches
    out again. Links are followed and paths keep the link's name. No wildcard matches `.git`.
    """
    found: dict[Path, None] = {}
    for pattern in patterns:
        matches = sorted(set(_match(root, _parts(pattern.removeprefix("!")))))
        if pattern.startswith("!"):
            found = dict.fromkeys(_without(found, set(matches)))
        else:
            found.update(dict.fromkeys(matches))
    return list(found)


def files(paths: Iterable[Path]) -> list[Path]:
    """The regular files among and under `paths`, each once."""
    found: dict[Path, None] = {}
    for path in paths:
        found.update(dict.fromkeys(filter(os.path.isfile, [path, *_below(path)])))
    return list(found)


@dataclass(frozen=True, kw_only=True, slots=True)
class Reach:
    """Where a link may lead when the worker itself reads a file for a job."""

    workspace: Path
    roots: tuple[Path, ...] = ()
    """Other folders that links may lead into."""
    confined: bool = False
    """The job may be able to read less than the worker, so no link is taken on its name alone."""

    def check(self, paths: Iterable[Path]) -> None:
        """Raise InputError for the first of `paths` that leads out."""
        # Only its parent is resolved: a job may have put a link in the workspace's own place.
        own = self.workspace.parent.resolve() / self.workspace.name
        roots = [own, *(root.parent.resolve() / root.name for root in self.roots)]
        for path in paths:
            target = path.resolve()
            if not any(map(target.is_relative_to, [*roots, *self._bazel_outputs(path)])):
                raise InputError(
                    f"{os.path.relpath(path, self.workspace)} leads out of the workspace, to "
                    f"{target}; copy the file in, or add its folder to the worker's `link-roots`"
                )

    def _bazel_outputs(self, path: Path) -> Iterator[Path]:
        if self.confined:
            return
        for link in path.parents:
            if link.name.startswith("bazel-") and link.is_symlink():
                target = link.resolve()
                # Bazel's outputs link to each other all over its output base.
                bases = (up.parent for up in target.parents if up.name == "execroot")
                yield next(bases, target)


def _parts(pattern: str) -> tuple[str, ...]:
    if not pattern or not is_relative(pattern):
        raise InputError(f"the glob {pattern!r} must be a path within the workspace, without `..`")
    return PurePosixPath(pattern).parts


def _match(path: Path, parts: Sequence[str]) -> Iterator[Path]:
    if not parts:
        if os.path.exists(path):
            yield path
        return
    part, rest = parts[0], parts[1:]
    if part == "**" and not rest:
        yield from filter(os.path.isfile, _below(path))
    elif part == "**":
        for folder in [path, *filter(os.path.isdir, _below(path))]:
            yield from _match(folder, rest)
    elif _WILDCARD.search(part):
        for name in _names(path):
            if name == part or fnmatch.fnmatchcase(name, part):
                yield from _match(path / name, rest)
    else:
        yield from _match(path / part, rest)


def _names(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if name != ".git")
    except OSError:
        return []


def _below(top: Path) -> Iterator[Path]:
    """Everything under a folder. A link back to a folder above it is not entered."""
    pending: list[tuple[Path, frozenset[tuple[int, int]]]] = [(top, frozenset())]
    while pending:
        folder, above = pending.pop()
        if not os.path.isdir(folder):
            continue
        status = folder.stat()
        identity = (status.st_dev, status.st_ino)
        if identity not in above:
            entries = [folder / name for name in _names(folder)]
            yield from entries
            pending.extend((entry, above | {identity}) for entry in reversed(entries))


def _without(paths: Iterable[Path], excluded: set[Path]) -> Iterator[Path]:
    """A folder that holds something excluded gives way to its other files."""
    holders = {parent for path in excluded for parent in path.parents}
    for path in paths:
        for kept in files([path]) if path in holders else [path]:
            if kept not in excluded and excluded.isdisjoint(kept.parents):
                yield kept
