"""Making a workspace hold exactly one commit, whatever the last job did to it.

Files stay from job to job, so only those that differ are written. `.git` never stays: a step could
have left a hook or a filter there, which the worker would run for the next job. Git works on the
workspace, and fetches submodules and large files, in the job's sandbox.
"""

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Container, Iterator
from pathlib import Path

from rigci.flows.git import GitError
from rigci.flows.wire.worker import Assignment
from rigci.workers.agent.uplink import Channel
from rigci.workers.process import system
from rigci.workers.process.commands import UNCONFINED, Sandbox
from rigci.workers.workspace import lfs
from rigci.workers.workspace.git import Git, make_repository
from rigci.workers.workspace.mirror import WorkerMirror
from rigci.workers.workspace.workdir import Slot, Workdir

_DEEPEST_SUBMODULE = 10
_GITLINK = (0o160000).to_bytes(4)
"""The mode of a submodule, as the index spells it."""


class Checkout:
    def __init__(
        self,
        assignment: Assignment,
        slot: Slot,
        channel: Channel,
        git: Git,
        sandbox: Sandbox = UNCONFINED,
    ) -> None:
        self._assignment = assignment
        self._slot = slot
        self._channel = channel
        self._sandbox = sandbox
        self._outside = git
        self._chores = sandbox.for_chores()
        self._git = self._fetching = git.within(self._chores)
        self.pointers: list[Path] = []
        """The files that the repository's own settings keep Git LFS from fetching."""

    def run(self) -> None:
        commit, origin = self._assignment.tested, self._assignment.origin
        mirror = WorkerMirror(self._slot.mirror, self._outside)
        seed = WorkerMirror(self._slot.branch_mirror, self._outside)
        try:
            mirror.fetch_from_server(commit, self._channel, seed)
            self._chores.warm_up()  # Not earlier: it shows the mirror only if that exists.
            self._fill(self._slot.workspace, mirror, commit, origin)
        except GitError:
            # A power cut can leave a mirror with a ref whose objects never reached the disk.
            if self._is_sound(mirror):
                raise
            mirror.discard()
            self._sandbox.close()  # It shows the mirror that is gone.
            mirror.fetch_from_server(commit, self._channel, seed=mirror)
            self._fill(self._slot.workspace, mirror, commit, origin)
        self._fetch_large_files(self._slot.workspace, [origin])
        with self._sandbox.for_chores(self._slot.mirror / "modules") as fetching:
            self._fetching = self._git.within(fetching)
            self._submodules(self._slot.workspace, depth=1)

    def _is_sound(self, mirror: WorkerMirror) -> bool:
        try:
            self._git(mirror.path, "fsck", "--no-dangling", "--no-progress")
        except GitError:
            return False
        return True

    def _fill(self, folder: Path, mirror: WorkerMirror, commit: str, origin: str) -> None:
        index = self._kept_index(folder)
        try:
            self._update(folder, mirror, commit, origin, index)
        except (GitError, OSError):
            # Git gives up on, for one, files that a container has left as root's.
            self._slot.workdir.clear(folder)
            system.remove(index)
            self._update(folder, mirror, commit, origin, index)

    def _update(
        self, folder: Path, mirror: WorkerMirror, commit: str, origin: str, index: Path
    ) -> None:
        repository = folder / ".git"
        if folder.is_symlink():
            folder.unlink()
        system.remove(repository)
        make_repository(repository, commit, bare=False, origin=origin)
        alternates = repository / "objects" / "info" / "alternates"
        alternates.write_bytes(os.fsencode(mirror.path / "objects") + b"\n")
        # The index keeps its time, by which git knows which files need a closer look.
        copies = {name: mirror.path / name for name in ("shallow", "packed-refs")}
        for name, kept in {"index": index, **copies}.items():
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(kept, repository / name)
        pointers = lfs.without_downloads(self._git)
        check_out = (*pointers, "checkout", "-q", "--force", "--detach", commit, "--")
        attributes = self._attributes(folder) if index.exists() else None
        _tidy(folder, stat.S_IMODE(repository.stat().st_mode), self._slot.workdir)
        self._git(folder, *check_out)
        self._git(folder, "clean", "-qffdx")
        if attributes is not None and attributes != self._attributes(folder):
            # Git does not write a file again just because its line ends or its filter changed.
            system.remove(repository / "index")
            self._git(folder, *check_out)
        self._keep_index(folder)

    def _kept_index(self, folder: Path) -> Path:
        return self._slot.indexes / _digest(str(folder))

    def _keep_index(self, folder: Path) -> None:
        index = self._kept_index(folder)
        index.parent.mkdir(exist_ok=True)
        shutil.copy2(folder / ".git" / "index", index.with_suffix(".new"))
        index.with_suffix(".new").replace(index)

    def _fetch_large_files(self, folder: Path, origins: list[str]) -> None:
        if _may_list(folder, b".gitattributes"):
            left = lfs.fill(self._git, folder, origins, fork=self._assignment.spec.trust.fork)
            self.pointers += [folder.relative_to(self._slot.workspace) / name for name in left]
            self._keep_index(folder)

    def _attributes(self, folder: Path) -> str:
        """The ids of the index's `.gitattributes` files."""
        if not _may_list(folder, b".gitattributes"):
            return ""
        return self._git(folder, "ls-files", "--stage", "--", "*.gitattributes")

    def _submodules(self, folder: Path, depth: int) -> None:
        """Git cleans no submodule's folder, even where `.gitmodules` does not name it."""
        links = list(self._links(folder)) if _may_list(folder, _GITLINK) else []
        if not links:
            return
        if depth > _DEEPEST_SUBMODULE:
            raise GitError(f"submodules are nested more than {_DEEPEST_SUBMODULE} deep")
        urls = self._urls(folder, dict(links)) if self._assignment.spec.job.submodules else {}
        for path, commit in links:
            inner = folder / path
            if inner.parent.resolve() != folder.resolve() / Path(path).parent:
                raise GitError(f"the submodule {path} lies behind a link")
            if path in urls:
                self._submodule(inner, commit, urls[path])
                self._submodules(inner, depth + 1)
            else:
                self._slot.workdir.clear(inner)
                inner.mkdir()

    def _submodule(self, folder: Path, commit: str, url: str) -> None:
        (modules := self._slot.mirror / "modules").mkdir(exist_ok=True)
        mirror = WorkerMirror(modules / _digest(url), self._fetching)
        fork = self._assignment.spec.trust.fork
        local = not fork and os.path.isdir(self._assignment.origin)
        # Only a repository that is itself a folder here may name others by path.
        allowed = ["http", "https", "git", *["ssh"] * (not fork), *["file"] * local]
        settings = ["-c", "protocol.allow=never"]
        for protocol in allowed:
            settings += ["-c", f"protocol.{protocol}.allow=always"]
        # The user's own checkout of the submodule has the commits that are not pushed yet.
        name = folder.relative_to(self._slot.workspace)
        trees = _worktrees(Path(self._assignment.origin)) if local else []
        at_hand = [str(tree / name) for tree in trees if os.path.exists(tree / name / ".git")]
        try:
            mirror.fetch_from(commit, [*at_hand, url], settings)
            self._fill(folder, mirror, commit, url)
        except GitError as error:
            if not self._is_sound(mirror):
                mirror.discard()
            raise GitError(f"cannot get {commit[:12]} for the submodule {name}: {error}") from error
        self._fetch_large_files(folder, [*at_hand, url])

    def _links(self, folder: Path) -> Iterator[tuple[str, str]]:
        for entry in self._git(folder, "ls-files", "--stage", "-z").split("\0"):
            if entry.startswith("160000 "):
                facts, path = entry.split("\t", 1)
                yield path, facts.split()[1]

    def _urls(self, folder: Path, present: Container[str]) -> dict[str, str]:
        """Each submodule's address by its path. Git resolves those that are relative."""
        if not os.path.isfile(folder / ".gitmodules"):
            return {}
        declared = self._git.settings(folder, ".gitmodules")
        paths = {key[: -len("path")]: declared[key] for key in declared if key.endswith(".path")}
        # By name, since git refuses a nested clone that was committed with no address.
        if named := [f":(literal){path}" for path in paths.values() if path in present]:
            self._git(folder, "submodule", "--quiet", "init", "--", *named)
        resolved = self._git.settings(folder, ".git/config")
        return {
            path: resolved[f"{section}url"]
            for section, path in paths.items()
            if f"{section}url" in resolved and resolved.get(f"{section}update") != "none"
        }


def _tidy(top: Path, mode: int, workdir: Workdir) -> None:
    """Undo what git does not see: a folder's mode, a pipe or socket, and any inner `.git`."""
    own, folders = str(top / ".git"), [str(top)]
    for folder in folders:
        if stat.S_IMODE(os.stat(folder).st_mode) != mode:
            os.chmod(folder, mode)
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name == ".git":
                    if entry.path != own:
                        workdir.clear(Path(entry.path))
                elif entry.is_file() or entry.is_symlink():
                    continue
                elif entry.is_dir():
                    folders.append(entry.path)
                else:
                    os.unlink(entry.path)


def _may_list(folder: Path, sign: bytes) -> bool:
    """A search of the index's bytes, which mostly spares running git."""
    return sign in (folder / ".git" / "index").read_bytes()


def _worktrees(main: Path) -> list[Path]:
    trees = [main] if main.is_absolute() else []
    with contextlib.suppress(OSError):
        for link in main.glob(".git/worktrees/*/gitdir"):
            trees.append((link.parent / os.fsdecode(link.read_bytes().rstrip(b"\n"))).parent)
    return trees


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
