"""Globs over a workspace, and how far links may lead."""

import os
import stat
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rigci.flows.errors import InputError
from rigci.flows.globs import WILDCARD, covers, fits, parts_of
from rigci.workers.agent.uplink import StoppedError
from rigci.workers.process import system
from rigci.workers.process.commands import Stop, deadline

_MOST_REPEATS = 100_000
"""Links with no cycle among them can still give a few files millions of names."""
_LEAST_SECONDS = 2.0
"""A search gets this long whatever happens: a step that timed out still has reports to read."""
_CYCLE = "is part of a cycle of links"


def expand(root: Path, patterns: Iterable[str], stop: Stop = bool) -> list[Path]:
    """The files and folders that match, in the patterns' order and sorted within each.

    `*`, `?` and `[...]` stay within a name, `**` crosses folders, and `!` takes earlier matches
    out again. Links are followed and paths keep the link's name. No wildcard matches `.git`.
    """
    return [Path(path) for path in Search(stop).expand(root, patterns)]


def files(paths: Iterable[Path], stop: Stop = bool) -> list[Path]:
    """The regular files among and under `paths`, each once."""
    return [Path(path) for path in Search(stop).files(map(str, paths))]


@dataclass(frozen=True, kw_only=True, slots=True)
class Bounds:
    """Where a link may lead when the worker itself reads a file for a job."""

    workspace: Path
    own: tuple[Path, ...] = ()
    """The job's other folders."""
    roots: tuple[Path, ...] = ()
    """Other folders that links may lead into."""
    confined: bool = False
    """The job may be able to read less than the worker, so no link is taken on its name alone."""
    hidden: tuple[Path, ...] = ()
    """What its sandbox keeps from a job that sees the rest of the host."""

    def open(self, path: Path) -> BinaryIO:
        """It checks what it has opened, since a job's process may be changing a link meanwhile."""
        if sys.platform != "linux" or not (self.confined or self.hidden):
            return path.open("rb")
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            target = system.place_of(file.fileno()).readlink()
            regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            if refusal := self.refusal(path, target) if regular else "is not a regular file":
                raise InputError(f"{os.path.relpath(path, self.workspace)} {refusal}")
            return open(os.dup(file.fileno()), "rb")

    def check(self, paths: Iterable[Path]) -> None:
        """Raise InputError for the first of `paths` that leads out."""
        for path in paths:
            if refusal := self.refusal(path):
                raise InputError(f"{os.path.relpath(path, self.workspace)} {refusal}")

    def refusal(self, path: Path, target: Path | None = None) -> str | None:
        """Why the worker may not read a file or folder, in words that follow its name."""
        # Only their parents are resolved: a job may have put a link in the workspace's own place.
        own = (root.parent.resolve() / root.name for root in (self.workspace, *self.own))
        target = target or Path(os.path.realpath(path))
        if any(map(target.is_relative_to, own)):
            return None
        if any(target.is_relative_to(one) or one.is_relative_to(target) for one in self.hidden):
            return f"leads to {target}, which is or holds what the sandbox hides"
        if any(map(target.is_relative_to, chain(self.roots, self._bazel_outputs(path)))):
            return None
        return (
            f"leads out of the workspace, to {target}; "
            "copy the file in, or add its folder to the worker's `link-roots`"
        )

    def _bazel_outputs(self, path: Path) -> Iterator[Path]:
        if self.confined:
            return
        for link in (path, *path.parents):
            if link.name.startswith("bazel-") and link.is_symlink() and link.is_dir():
                target = link.resolve()
                # Bazel's outputs link to each other all over its output base.
                bases = (up.parent for up in target.parents if up.name == "execroot")
                yield next(bases, target)


class _Entry(NamedTuple):
    name: str
    folder: str | None = None
    """The real path of the folder that it is or leads to. Without one or a flaw, it is a file."""
    link: bool = False
    flaw: str | None = None


class Search:
    """One look at files that do not change meanwhile. It reads each folder once.

    With `bounds`, it leaves out what lies beyond. Paths are text, which is many times quicker.
    """

    def __init__(self, stop: Stop, bounds: Bounds | None = None) -> None:
        self.left_out: dict[str, str] = {}
        """The links that would have matched, or were not entered, each with why."""
        self.unmatched: list[str] = []
        self._stop = stop
        self._due = deadline(_LEAST_SECONDS)
        self._bounds = bounds
        self._listings: dict[str, list[_Entry]] = {}
        self._entries: dict[str, _Entry] = {}
        self._circles: dict[str, str] = {}
        self._repeats = 0

    def expand(self, root: Path, patterns: Iterable[str]) -> list[str]:
        top = str(root)
        found: dict[str, None] = {}
        for pattern in patterns:
            parts = parts_of(pattern.removeprefix("!"))
            if pattern.startswith("!"):
                found = dict.fromkeys(self._without(found, top, parts))
            elif matches := set(self._match(top, parts)):
                found.update(dict.fromkeys(sorted(matches, key=lambda path: path.split(os.sep))))
            else:
                self.unmatched.append(pattern)
        return list(found)

    def files(self, paths: Iterable[str]) -> list[str]:
        found: dict[str, None] = {}
        covered: set[str] = set()
        for top in paths:
            if top not in covered:
                for path, entry in [(top, self._entry(top)), *self._below(top)]:
                    covered.add(path)
                    if self._is_sound(path, entry) and not entry.folder:
                        found[path] = None
        return list(found)

    def _match(self, path: str, parts: Sequence[str]) -> Iterator[str]:
        self._obey()
        if not parts:
            if os.path.lexists(path) and self._is_sound(path, self._entry(path)):
                yield path
            return
        part, rest = parts[0], parts[1:]
        if part == "**":
            yield from self._match_below(path, rest)
        elif not WILDCARD.search(part):
            yield from self._match(os.path.join(path, part), rest)
        elif os.path.isdir(path):
            for entry in self._listing(path, os.path.realpath(path)):
                if fits(entry.name, part):
                    yield from self._match(os.path.join(path, entry.name), rest)

    def _match_below(self, top: str, parts: Sequence[str]) -> Iterator[str]:
        if parts:
            yield from self._match(top, parts)
        for path, entry in self._below(top):
            if not parts:
                if self._is_sound(path, entry) and not entry.folder:
                    yield path
            elif entry.folder and entry.flaw != _CYCLE and self._is_sound(path, entry):
                yield from self._match(path, parts)

    def _without(self, paths: Iterable[str], top: str, parts: Sequence[str]) -> Iterator[str]:
        """A folder that holds something excluded gives way to its other files."""

        def stays(path: str) -> bool:
            return not covers(parts, path[len(top) + 1 :].split(os.sep))

        for path in filter(stays, paths):
            if all(stays(inner) for inner, _ in self._below(path)):
                yield path
            else:
                yield from filter(stays, self.files([path]))
        self.left_out = {path: why for path, why in self.left_out.items() if stays(path)}

    def _below(self, top: str) -> Iterator[tuple[str, _Entry]]:
        """Everything under a folder. Within a cycle, each folder is entered by one name only."""
        start = self._entry(top)
        if not (start.folder and self._is_sound(top, start)):
            return
        self._find_circles(top, start.folder)
        entered: set[str] = set()
        # Links wait for all real folders, so that a folder goes by its plainest name.
        pending = deque([(top, start.folder, set[str](), False)])
        while pending:
            self._obey()
            path, folder, circle, linked = pending.popleft()
            entry = _Entry(os.path.basename(path), folder, linked)
            if folder in circle:
                yield path, entry._replace(flaw=_CYCLE)
                continue
            if linked and folder in entered and self._repeats > _MOST_REPEATS:
                yield path, entry._replace(flaw="is one of too many links to the same files")
                continue
            if path != top:
                yield path, self._entries.setdefault(path, entry)
            listing = self._listing(path, folder)
            self._repeats += len(listing) * (folder in entered)
            entered.add(folder)
            circle.add(folder)
            real = []
            for entry in listing:
                inner = f"{path}{os.sep}{entry.name}"
                if entry.flaw or not entry.folder:
                    self._entries[inner] = entry
                    yield inner, entry
                elif entry.link:
                    cyclic = self._circles[entry.folder] == self._circles[folder]
                    pending.append((inner, entry.folder, circle if cyclic else set(), True))
                else:
                    real.append((inner, entry.folder, circle, False))
            pending.extendleft(reversed(real))

    def _find_circles(self, top: str, start: str) -> None:
        """Give folders that lead to each other one name in `_circles`, by Kosaraju's algorithm."""
        sources: dict[str, list[str]] = defaultdict(list)
        finished, seen = [], set()
        stack: list[tuple[str | None, str]] = [(top, start)]
        while stack:
            path, folder = stack.pop()
            if path is None:
                finished.append(folder)
            elif folder not in seen and folder not in self._circles:
                seen.add(folder)
                stack.append((None, folder))
                for entry in self._listing(path, folder):
                    if entry.folder and not entry.flaw:
                        sources[entry.folder].append(folder)
                        stack.append((f"{path}{os.sep}{entry.name}", entry.folder))
        for leader in reversed(finished):
            members = [leader]
            for member in members:
                if member not in self._circles:
                    self._circles[member] = leader
                    members += sources[member]

    def _listing(self, path: str, folder: str) -> list[_Entry]:
        if folder not in self._listings:
            self._obey()
            try:
                with os.scandir(folder) as scanned:
                    found = sorted(scanned, key=lambda one: one.name)
            except OSError:
                found = []
            listing = []
            for one in (one for one in found if one.name != ".git"):
                if one.is_symlink():
                    entry = self._examine(os.path.join(path, one.name))
                    if entry.folder and Path(folder).is_relative_to(entry.folder):
                        entry = entry._replace(flaw=entry.flaw or _CYCLE)
                    listing.append(entry)
                elif one.is_dir():
                    listing.append(_Entry(one.name, one.path))
                elif one.is_file():
                    listing.append(_Entry(one.name))
            self._listings[folder] = listing
        return self._listings[folder]

    def _entry(self, path: str) -> _Entry:
        """What a path is when a pattern names it outright, even if `**` would pass it by."""
        known = self._entries.get(path)
        if known is None or known.flaw:
            parent, name = os.path.split(path)
            if self._bounds and os.path.isfile(path) and not os.path.islink(path):
                known = _Entry(name, flaw=self._entry(parent).flaw)
            else:
                known = self._examine(path)
            self._entries[path] = known
        return known

    def _examine(self, path: str) -> _Entry:
        self._obey()
        name, link = os.path.basename(path), os.path.islink(path)
        folder = os.path.realpath(path) if os.path.isdir(path) else None
        if folder or os.path.isfile(path):
            refusal = self._bounds.refusal(Path(path)) if self._bounds else None
            return _Entry(name, folder, link, refusal)
        what = f"a link to {os.readlink(path)}, which is " if link else ""
        return _Entry(name, flaw=f"is {what}no file or folder on this worker")

    def _is_sound(self, path: str, entry: _Entry) -> bool:
        if entry.flaw:
            self.left_out[path] = entry.flaw
        return not entry.flaw

    def _obey(self) -> None:
        if self._due() and self._stop():
            raise StoppedError
