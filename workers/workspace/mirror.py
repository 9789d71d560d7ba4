"""A worker's copy of the commits that it has been asked to check out."""

import contextlib
import os
import re
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

from rigci.flows.git import GitError
from rigci.workers.agent.uplink import CHUNK_BYTES, SLOW_ANSWER, Channel, StoppedError
from rigci.workers.process import system
from rigci.workers.workspace.git import Git, make_repository
from rigci.workers.workspace.workdir import locked

_COMMITS_TO_NAME = 50
_MOST_PACKS = 50


class WorkerMirror:
    """A bare repository with one ref for each commit that it holds completely.

    Its `packed-refs` holds the tags and nothing else, so a workspace takes a copy of that file.
    """

    def __init__(self, path: Path, git: Git) -> None:
        self.path = path
        self._git = git
        self._refs = path / "refs" / "rigci"
        self._tags = path / "packed-refs"

    def has(self, commit: str) -> bool:
        return (self._refs / commit).exists()

    def fetch_from_server(self, commit: str, channel: Channel, seed: "WorkerMirror") -> None:
        """Get a commit, and the tags as they are now.

        `seed` is a mirror of more trusted code, from which a new one starts.
        """
        with self._locked():
            if seed.path != self.path and seed.path.exists() and not self.path.exists():
                self._copy(seed)
            self._create(commit)
            pack = self.path / "incoming.pack"
            try:
                with pack.open("wb") as file:
                    download = partial(self._download, channel, self._held(commit), file)
                    tags, shallow = channel.transfer(download, self._git.stop)
                if pack.stat().st_size:
                    self._git(self.path, "index-pack", "--stdin", stdin=pack)
            finally:
                pack.unlink(missing_ok=True)
            self._add_boundaries(shallow)
            if tags != self._listed_tags():
                _replace(self._tags, tags)
            if not self.has(commit):
                self._mark(commit)

    def fetch_from(self, commit: str, urls: Sequence[str], settings: Sequence[str]) -> None:
        """Fetch a submodule's commit, with the tags, from the first of `urls` that has it."""
        if self.has(commit) and self._tags.exists():
            return
        # Some hosts hand out only what a branch or tag leads to.
        tries = [(url, commit) for url in urls]
        tries.append((urls[-1], "+refs/heads/*:refs/heads/*"))
        fetch = ("fetch", "-q", "--no-tags", "--prune", "--update-shallow", "--")
        with self._locked():
            self._create(commit)
            for url, wanted in tries:
                try:
                    self._git(self.path, *settings, *fetch, url, wanted, "+refs/tags/*:refs/tags/*")
                    if not self._git(self.path, "rev-list", "--ignore-missing", "-n1", commit):
                        raise GitError("its repository lacks that commit; push it there")
                    self._git(self.path, "pack-refs")
                    self._mark(commit)
                    return
                except GitError as error:
                    failure = error
            raise failure

    def discard(self) -> None:
        with self._locked():
            system.remove(self.path)

    def _locked(self) -> contextlib.AbstractContextManager[None]:
        return locked(self.path.with_suffix(".lock"), self._git.stop)

    def _create(self, commit: str) -> None:
        if not self._refs.exists():
            make_repository(self.path, commit, bare=True)
            self._refs.mkdir()

    def _copy(self, seed: "WorkerMirror") -> None:
        """Packs never change, so they are shared as hard links and cost no space.

        Submodules are left out: they were fetched with credentials that a fork does not have.
        """

        def link_or_copy(source: str, target: str) -> None:
            (os.link if Path(source).parent.name == "pack" else shutil.copy2)(source, target)

        unfinished = self.path.with_suffix(".new")
        with seed._locked(), contextlib.suppress(OSError):
            system.remove(unfinished)
            shutil.copytree(
                seed.path,
                unfinished,
                copy_function=link_or_copy,
                ignore=shutil.ignore_patterns("modules"),
            )
            unfinished.rename(self.path)

    def _listed_tags(self) -> bytes:
        return self._tags.read_bytes() if self._tags.exists() else b""

    def _held(self, commit: str) -> list[str]:
        """Objects that it has with all that they lead to."""
        commits = [commit] if self.has(commit) else []
        commits += [ref.name for ref in self._newest_first()[:_COMMITS_TO_NAME]]
        tagged = re.findall(rb"^[0-9a-f]{40,64}", self._listed_tags(), re.MULTILINE)
        return [*commits, *map(bytes.decode, tagged)]

    def _download(
        self, channel: Channel, have: list[str], pack: BinaryIO
    ) -> tuple[bytes, list[str]]:
        """Returns the list of tags, and the commits at which the server's history stops."""
        pack.seek(0)
        pack.truncate()
        tags = bytearray()
        with channel.send(
            "POST", "/source", {"have": have}, timeout=SLOW_ANSWER, stream=True
        ) as answer:
            length = int(answer.headers["X-Rigci-Tags"])
            for chunk in answer.iter_content(CHUNK_BYTES):
                if self._git.stop():
                    raise StoppedError
                owed = length - len(tags)
                tags += chunk[:owed]
                pack.write(chunk[owed:])
        return bytes(tags), answer.headers.get("X-Rigci-Shallow", "").split()

    def _add_boundaries(self, commits: list[str]) -> None:
        """Record the commits whose parents the server does not have."""
        file = self.path / "shallow"
        known = file.read_text().split() if file.exists() else []
        if set(commits) - set(known):
            _replace(file, "".join(f"{one}\n" for one in sorted({*known, *commits})).encode())

    def _mark(self, commit: str) -> None:
        # A killed git leaves its lock, and this mirror's own lock says that no other is running.
        (self._refs / f"{commit}.lock").unlink(missing_ok=True)
        self._git(self.path, "update-ref", f"refs/rigci/{commit}", commit)
        if len(list(self.path.glob("objects/pack/*.pack"))) > _MOST_PACKS:
            for ref in self._newest_first()[10 * _COMMITS_TO_NAME :]:
                ref.unlink()
            # Unreachable objects stay, since a running job may have checked them out.
            self._git(self.path, "repack", "-adq", "--keep-unreachable", "--no-write-bitmap-index")

    def _newest_first(self) -> list[Path]:
        refs = [ref for ref in self._refs.iterdir() if not ref.suffix]
        return sorted(refs, key=lambda ref: ref.stat().st_mtime, reverse=True)


def _replace(file: Path, content: bytes) -> None:
    draft = file.with_suffix(".draft")
    draft.write_bytes(content)
    draft.replace(file)
