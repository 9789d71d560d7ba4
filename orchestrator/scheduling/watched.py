"""Which tracked files a job with `reuse` depends on, once symbolic links are followed."""

import hashlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Sequence

from flows.errors import InputError
from flows.patterns import matches, progress_into
from orchestrator.mirrors import Mirror

_LINK = "120000"
_MOST_HOPS = 40
"""Where Linux gives up on a chain of links."""
_LONGEST_TARGET = 4096
_MOST_WAYS = 100
"""Into one folder, each of which the globs treat differently."""


class _UnknowableError(Exception):
    """Git cannot tell whether what the globs reach has changed."""


class Tree:
    """The tracked files of one commit. A folder's path ends in a slash, and the top one is ''."""

    def __init__(self, mirror: Mirror, commit: str) -> None:
        self._files = mirror.files(commit)
        self._sorted = sorted(self._files)
        links = {p: about.split()[2] for p, about in self._files.items() if about.startswith(_LINK)}
        asked = "".join(f"{oid}\n" for oid in links.values()).encode()
        answer = mirror.run("cat-file", "--batch=%(objectsize)", stdin=asked) if links else b""
        self._targets: dict[str, str] = {}
        end = -1
        for path in links:
            start = answer.index(b"\n", end + 1) + 1
            end = start + int(answer[end + 1 : start])
            self._targets[path] = answer[start:end].decode(errors="replace")

    def is_closed(self) -> bool:
        """Whether no link leads out of the tree."""
        try:
            for link in self._targets:
                self._resolve(link)
        except _UnknowableError:
            return False
        return True

    def digest(self, job: str, globs: Sequence[str]) -> str | None:
        """A hash of all that the globs reach, or None if some of that is not in git."""
        for glob in globs:
            if not glob.startswith("!") and not self._may_match(glob):
                raise InputError(f"job {job}: `unless-changed: {glob}` matches no tracked file")
        try:
            matched, crossed = self._matched(globs)
            watched = self._with_targets(matched) | crossed
        except _UnknowableError:
            return None
        parts = [f"{path}\0{about}" for path, about in self._files.items() if path in watched]
        if not watched.isdisjoint(self._targets):
            # Results of 0.1.0 hashed only the link, which looks the same as a deleted target.
            parts.append("links followed")
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()

    def _may_match(self, glob: str) -> bool:
        try:
            return any(matches([glob], p) for p in self._files) or bool(self._matched([glob])[0])
        except _UnknowableError:
            return True

    def _matched(self, globs: Sequence[str]) -> tuple[set[str], set[str]]:
        """The files that match under any of their names, and the links that the globs enter."""
        matched, crossed = set(), set()
        ways: dict[str, set[Hashable]] = defaultdict(set)
        pending = [("", "")]
        while pending:
            folder, alias = pending.pop()
            for path in self._under(folder):
                name = alias + path.removeprefix(folder)
                if matches(globs, name):
                    matched.add(path)
                elif path in self._targets and (progress := progress_into(globs, name)):
                    target, passed = self._resolve(path)
                    if any(" commit " in self._files[one] for one in passed):
                        matched |= passed  # A submodule's files are not listed, and may match.
                    elif target is not None and target.removesuffix("/") not in self._files:
                        crossed |= passed
                        if progress not in ways[target]:
                            ways[target].add(progress)
                            pending.append((target, f"{name}/"))
                        if len(ways[target]) > _MOST_WAYS:
                            raise _UnknowableError
        return matched, crossed

    def _with_targets(self, paths: set[str]) -> set[str]:
        """The paths, and all that their links lead to."""
        found, pending = set(paths), list(paths)
        entered = set()
        while pending:
            if (path := pending.pop()) in self._targets:
                target, reached = self._resolve(path)
                if target is not None and target not in entered:
                    entered.add(target)
                    reached.update(self._under(target))
                pending += reached - found
                found |= reached
        return found

    def _resolve(self, link: str) -> tuple[str | None, set[str]]:
        """Where a link ends, written as a folder, and the tracked files on the way and at the end.

        A circle of links ends at None.
        """
        place: list[str] = []
        ahead, passed, hops = link.split("/")[::-1], set(), 0
        while ahead:
            part = ahead.pop()
            if part == ".." and place:
                place.pop()
            elif part in ("..", ".git"):
                raise _UnknowableError
            elif part not in ("", "."):
                path = "/".join([*place, part])
                if path in self._files:
                    passed.add(path)
                if (target := self._targets.get(path)) is None:
                    place.append(part)
                elif target.startswith("/") or len(target) > _LONGEST_TARGET:
                    raise _UnknowableError
                elif (hops := hops + 1) > _MOST_HOPS:
                    return None, passed
                else:
                    ahead += reversed(target.split("/"))
        return "".join(f"{part}/" for part in place), passed

    def _under(self, folder: str) -> list[str]:
        if not folder:
            return self._sorted
        # "0" is the character after "/".
        start, end = (bisect_left(self._sorted, edge) for edge in (folder, f"{folder[:-1]}0"))
        return self._sorted[start:end]
