"""The user's git checkout, which is only ever read: its flows, and snapshots of it in a mirror."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.git import GitError, run_git
from rigci.orchestrator.reports.wording import printable
from rigci.output import note

if TYPE_CHECKING:
    from rigci.flows.loader import Flow

_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}


class CheckoutError(InputError):
    """Git refused something in the user's own repository, which is theirs to mend."""


def git(
    folder: Path, *args: str, env: Mapping[str, str] | None = None, stdin: bytes | IO[bytes] = b""
) -> bytes:
    try:
        return run_git(*args, cwd=folder, env={**_VARIABLES, **(env or {})}, stdin=stdin)
    except GitError as error:
        raise CheckoutError(f"git says: {error}") from None


def line(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")


@dataclass(frozen=True)
class LocalCheckout:
    root: Path
    common: Path
    """The .git folder that all of the repository's worktrees share."""
    index: Path

    @classmethod
    def find(cls, folder: Path) -> "LocalCheckout":
        """The checkout that holds `folder`."""
        asked = (
            "--show-object-format",
            "--show-toplevel",
            "--git-common-dir",
            "--git-path",
            "index",
        )
        try:
            hashing, *answers = line(git(folder, "rev-parse", *asked)).split("\n")
        except CheckoutError as error:
            if "not a git repository" not in str(error):
                raise
            raise InputError(
                f"{folder} is not in a git repository; "
                "run rigci in your project's checkout, or make one with `git init`"
            ) from error
        if hashing != "sha1":
            raise InputError(f"the repository at {folder} uses {hashing} ids; rigci needs sha1")
        return cls(*((folder / answer).resolve() for answer in answers))

    @property
    def main(self) -> Path:
        """The main worktree, which names the repository, so that all share their history."""
        return self.common.parent if self.common.name == ".git" else self.root

    def is_partial(self) -> bool:
        """Whether it was cloned with `--filter`, and so may lack the files of older commits."""
        return any((self.common / "objects" / "pack").glob("*.promisor"))

    def branch(self) -> str | None:
        return printable(line(git(self.root, "branch", "--show-current"))) or None

    def branch_named(self, ref: str) -> str | None:
        """`main` for `main` or `origin/main`; None for a tag or a commit."""
        full = line(git(self.root, "rev-parse", "--symbolic-full-name", ref))
        found = re.fullmatch(r"refs/(?:heads|remotes/[^/]+)/(.+)", full)
        return printable(found[1]) if found else None

    def edited_submodules(self) -> list[str]:
        if not (self.root / ".gitmodules").exists():
            return []
        options = ("--no-renames", "-unormal", "--ignore-submodules=none")
        status = git(self.root, "status", "--porcelain=v2", "-z", *options)
        entries = (entry.split(" ", 8) for entry in os.fsdecode(status).split("\0"))
        return [entry[8] for entry in entries if entry[0] == "1" and entry[2][2:] != ".."]

    def untracked(self) -> list[str]:
        """Each file by itself, but a repository as a folder, whose name ends in a slash."""
        listing = git(self.root, "ls-files", "--others", "--exclude-standard", "-z")
        return os.fsdecode(listing).split("\0")[:-1]

    def warn_of_omissions(self, home: Path) -> None:
        for submodule in self.edited_submodules():
            note(f"warning: uncommitted changes in the submodule {submodule} are not in this run")
        for folder in self.untracked():
            if folder.endswith("/") and not (self.root / folder).is_relative_to(home):
                note(f"warning: {folder} is a git repository of its own, and is not in this run")

    def head(self) -> str | None:
        """None before the first commit."""
        return self._commit("HEAD")

    def resolve(self, ref: str) -> str:
        if commit := self._commit(ref):
            return commit
        raise NotFoundError(
            f"{self.root} has no branch, tag or commit {ref!r}; "
            "check the name, or get it with `git fetch`"
        )

    def _commit(self, ref: str) -> str | None:
        try:
            found = git(self.root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        except CheckoutError:
            return None
        return line(found)


@dataclass(frozen=True)
class LocalFlow:
    flow: "Flow"
    files: dict[str, Path | None]
    """What a snapshot must hold or lack for this flow to be in it, even if git ignores it."""


def find_flow(checkout: LocalCheckout, name_or_path: str | None) -> LocalFlow:
    from rigci.flows.loader import FLOW_FOLDER, SUFFIXES, files_under, load_flow, load_flows

    folder = checkout.root / FLOW_FOLDER
    files = {
        f"{FLOW_FOLDER}/{file.name}": file
        for file in (folder.iterdir() if folder.is_dir() else ())
        if file.suffix in SUFFIXES and file.is_file()
    }
    read = files_under(checkout.root)
    known = load_flows({path: _read(file) for path, file in files.items()}, read)

    def used_by(flow: "Flow") -> dict[str, Path | None]:
        return {path: (checkout.root / path).resolve() for path in flow.files}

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
        return LocalFlow(flow, used_by(flow) | {path: files[path].resolve()})

    flow = load_flow(_read(given), name_or_path, read)
    # A file from elsewhere takes the place of the repository's flow of that name.
    replaced = used_by(flow)
    if flow.name in known.paths:
        replaced[known.paths[flow.name]] = None
    name = given.name if given.suffix in SUFFIXES else f"{given.stem}.yml"
    return LocalFlow(flow, replaced | {f"{FLOW_FOLDER}/{name}": given.resolve()})


def _read(file: Path) -> bytes:
    """One byte past the limit is enough for the loader to refuse a file."""
    from rigci.flows.yamltree import MAX_FILE_SIZE

    try:
        with file.open("rb") as stream:
            return stream.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise InputError(f"cannot read the flow {file}: {error.strerror}") from error


TITLE = "Uncommitted changes"

_SUBMODULE = b"160000"
_LIST_TAGS = ("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
_REFETCH = "get them with `git fetch --refetch --no-filter`"


def copy_commit(
    checkout: LocalCheckout, mirror: Path, commit: str, *, or_alone: bool = False
) -> None:
    """Copy a commit and its history; with `or_alone`, without it if a partial clone lacks that."""
    # A shallow mirror follows a checkout that has been deepened since.
    whole = "--unshallow" if (mirror / "shallow").exists() else "--update-shallow"
    for depth in [whole, "--depth=1"] if or_alone else [whole]:
        try:
            _fetch(checkout, mirror, f"+{commit}:refs/local/{commit}", depth)
            return
        except CheckoutError:
            if not checkout.is_partial():
                raise
    raise InputError(
        f"{checkout.root} is a partial clone that lacks files of {commit[:10]} or its history; "
        f"{_REFETCH}"
    )


def snapshot(
    checkout: LocalCheckout, mirror: Path, *, replace: Mapping[str, Path | None], without: Path
) -> str:
    """A commit in the mirror that holds the working tree: HEAD itself, if nothing differs.

    `replace` puts files at paths of the snapshot, or with None leaves a path out. The folder
    `without` is left out if it lies in the checkout.
    """
    head = checkout.head()
    if head:
        copy_commit(checkout, mirror, head, or_alone=True)
    _copy_tags(checkout, mirror)
    _copy_staged(checkout, mirror, head)
    tree = write_tree(checkout, mirror, replace, without)
    commit = commit_tree(partial(git, mirror), tree, head)
    if commit != head:
        git(mirror, "update-ref", f"refs/local/{commit}", commit)
    return commit


def commit_tree(run: Callable[..., bytes], tree: str, head: str | None) -> str:
    date = "@0 +0000"
    if head:
        shown = run("log", "-1", "--no-show-signature", "--format=%T @%ct +0000", head)
        head_tree, date = line(shown).split(" ", 1)
        if tree == head_tree:
            return head
    # With a fixed author and date, the same changes make the same commit.
    author = {"NAME": "rigci", "EMAIL": "rigci@localhost", "DATE": date}
    env = {f"GIT_{role}_{key}": author[key] for role in ("AUTHOR", "COMMITTER") for key in author}
    parents = ["-p", head] if head else []
    return line(run("commit-tree", "--no-gpg-sign", *parents, "-m", TITLE, tree, env=env))


def drop_other_tags(mirror: Path, listing: bytes) -> dict[bytes, bytes]:
    """Keep only the tags of a list of ids and refs. Returns the ids of those still to be added."""
    wanted, held = set(listing.splitlines()), set(git(mirror, *_LIST_TAGS).splitlines())
    if stale := [b"delete %s\n" % tag.split(b" ")[1] for tag in held - wanted]:
        git(mirror, "update-ref", "--stdin", stdin=b"".join(stale))
    return {ref: sha for sha, ref in (tag.split(b" ") for tag in wanted - held)}


def _copy_tags(checkout: LocalCheckout, mirror: Path) -> None:
    if drop_other_tags(mirror, git(checkout.root, *_LIST_TAGS)):
        try:
            _fetch(checkout, mirror, "+refs/tags/*:refs/tags/*", "--update-shallow")
        except CheckoutError:
            if not checkout.is_partial():
                raise
            note(f"warning: tags are left out, as this partial clone lacks their files; {_REFETCH}")


def _fetch(checkout: LocalCheckout, mirror: Path, refspec: str, depth: str) -> None:
    git(
        mirror,
        *("-c", "protocol.version=2", "-c", "protocol.file.allow=always", "fetch", "--quiet"),
        *("--no-tags", "--no-auto-gc", "--no-write-fetch-head", "--no-recurse-submodules", depth),
        str(checkout.root),
        refspec,
    )


def _copy_staged(checkout: LocalCheckout, mirror: Path, head: str | None) -> None:
    """`git add` will trust the index, so the mirror needs what is staged and not committed."""
    base = head or line(git(checkout.root, "hash-object", "-t", "tree", "--stdin"))
    options = ("--cached", "--no-renames", "--diff-filter=AMT", "--ita-invisible-in-index")
    changes = git(checkout.root, "diff-index", *options, base, "--").splitlines()
    blobs = [fields[3] for fields in map(bytes.split, changes) if fields[1] != _SUBMODULE]
    if blobs:
        pack = git(checkout.root, "pack-objects", "--stdout", "-q", stdin=b"\n".join([*blobs, b""]))
        git(mirror, "unpack-objects", "-q", stdin=pack)


def write_tree(
    checkout: LocalCheckout, mirror: Path, replace: Mapping[str, Path | None], without: Path
) -> str:
    with tempfile.TemporaryDirectory(dir=mirror) as folder:
        index = Path(folder, "index")
        if checkout.index.exists():
            # The copy spares hashing unchanged files. Git needs its time to tell which those are.
            shutil.copy2(checkout.index, index)
        env = {"GIT_INDEX_FILE": str(index), "GIT_OBJECT_DIRECTORY": str(mirror / "objects")}
        # Each of these would have git refuse some files.
        lenient = ("-c", "core.sparseCheckout=false", "-c", "core.safecrlf=false")
        stage = partial(git, checkout.root, *lenient, env=env)
        _reveal(checkout, stage)
        stage("add", "--all", "--", ".", *_excluding(checkout, without))
        for path, file in replace.items():
            if file is None:
                stage("update-index", "--force-remove", "--", path)
            elif file == checkout.root / path:
                stage("update-index", "--add", "--", path)
            else:
                blob = line(stage("hash-object", "-w", "--stdin", stdin=file.read_bytes()))
                stage("update-index", "--add", "--replace", "--cacheinfo", "100644", blob, path)
        return line(stage("write-tree"))


def _reveal(checkout: LocalCheckout, stage: Callable[..., bytes]) -> None:
    """Have git look at the files that it was told to overlook, since their edits count too."""
    assumed, skipped = [], []
    for entry in stage("ls-files", "-v", "-z").split(b"\0"):
        tag, path = entry[:1], entry[2:] + b"\0"
        if tag.islower():
            assumed.append(path)
        # One that a sparse checkout leaves out has not been deleted.
        if tag in (b"S", b"s") and os.path.lexists(checkout.root / os.fsdecode(entry[2:])):
            skipped.append(path)
    for flag, paths in (("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)):
        if paths:
            stage("update-index", flag, "-z", "--stdin", stdin=b"".join(paths))


def _excluding(checkout: LocalCheckout, folder: Path) -> list[str]:
    if not folder.is_relative_to(checkout.root):
        return []
    if folder == checkout.root:
        raise InputError(f"RIGCI_HOME is the checkout {folder} itself; give it a folder of its own")
    try:
        git(checkout.root, "check-ignore", "--quiet", str(folder))
    except CheckoutError:
        return [f":(exclude,literal){folder.relative_to(checkout.root).as_posix()}"]
    return []  # Git refuses to hear of an ignored path, even to exclude it.
