"""Copying a checkout's commits and working tree into a mirror, writing nothing in the checkout."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from flows.errors import InputError
from rigci.checkout import Checkout, GitError, git, line

TITLE = "Uncommitted changes"
_SUBMODULE = b"160000"


def copy_commit(checkout: Checkout, mirror: Path, commit: str, *, or_alone: bool = False) -> None:
    """Copy a commit and its history; with `or_alone`, without it if a partial clone lacks that."""
    # A shallow mirror follows a checkout that has been deepened since.
    whole = "--unshallow" if (mirror / "shallow").exists() else "--update-shallow"
    for depth in [whole, "--depth=1"] if or_alone else [whole]:
        try:
            _fetch(checkout, mirror, commit, depth)
            return
        except GitError:
            if not checkout.is_partial():
                raise
    raise InputError(
        f"{checkout.root} is a partial clone that lacks files of {commit[:10]} or its history; "
        "get them with `git fetch --refetch --no-filter`"
    )


def snapshot(
    checkout: Checkout, mirror: Path, *, replace: Mapping[str, Path | None], without: Path
) -> str:
    """A commit in the mirror that holds the working tree: HEAD itself, if nothing differs.

    `replace` puts files at paths of the snapshot, or with None leaves a path out. The folder
    `without` is left out if it lies in the checkout.
    """
    head = checkout.head()
    if head:
        copy_commit(checkout, mirror, head, or_alone=True)
    _copy_staged(checkout, mirror, head)
    tree = _write_tree(checkout, mirror, replace, without)

    date = "@0 +0000"
    if head:
        shown = git(mirror, "log", "-1", "--no-show-signature", "--format=%T @%ct +0000", head)
        head_tree, date = line(shown).split(" ", 1)
        if tree == head_tree:
            return head
    # With a fixed author and date, the same changes make the same commit.
    author = {"NAME": "rigci", "EMAIL": "rigci@localhost", "DATE": date}
    env = {f"GIT_{role}_{key}": author[key] for role in ("AUTHOR", "COMMITTER") for key in author}
    parents = ["-p", head] if head else []
    commit = line(git(mirror, "commit-tree", "--no-gpg-sign", *parents, "-m", TITLE, tree, env=env))
    git(mirror, "update-ref", f"refs/local/{commit}", commit)
    return commit


def _fetch(checkout: Checkout, mirror: Path, commit: str, depth: str) -> None:
    git(
        mirror,
        *("-c", "protocol.version=2", "-c", "protocol.file.allow=always", "fetch", "--quiet"),
        *("--no-tags", "--no-auto-gc", "--no-write-fetch-head", "--no-recurse-submodules", depth),
        str(checkout.root),
        f"+{commit}:refs/local/{commit}",
    )


def _copy_staged(checkout: Checkout, mirror: Path, head: str | None) -> None:
    """`git add` will trust the index, so the mirror needs what is staged and not committed."""
    base = head or line(git(checkout.root, "hash-object", "-t", "tree", "--stdin"))
    options = ("--cached", "--no-renames", "--diff-filter=AMT", "--ita-invisible-in-index")
    changes = git(checkout.root, "diff-index", *options, base, "--").splitlines()
    blobs = [fields[3] for fields in map(bytes.split, changes) if fields[1] != _SUBMODULE]
    if blobs:
        pack = git(checkout.root, "pack-objects", "--stdout", "-q", stdin=b"\n".join([*blobs, b""]))
        git(mirror, "unpack-objects", "-q", stdin=pack)


def _write_tree(
    checkout: Checkout, mirror: Path, replace: Mapping[str, Path | None], without: Path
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


def _reveal(checkout: Checkout, stage: Callable[..., bytes]) -> None:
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


def _excluding(checkout: Checkout, folder: Path) -> list[str]:
    if not folder.is_relative_to(checkout.root):
        return []
    if folder == checkout.root:
        raise InputError(f"RIGCI_HOME is the checkout {folder} itself; give it a folder of its own")
    try:
        git(checkout.root, "check-ignore", "--quiet", str(folder))
    except GitError:
        return [f":(exclude,literal){folder.relative_to(checkout.root).as_posix()}"]
    return []  # Git refuses to hear of an ignored path, even to exclude it.
