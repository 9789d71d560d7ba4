"""Git LFS: turning a checkout's pointers into real files, or saying why that cannot be done.

A checkout first writes pointers, so that the repository's `.lfsconfig` is looked at before it is
obeyed, and a failed download is not taken for a damaged workspace.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from rigci.flows.git import GitError
from rigci.workers.workspace.git import Git

_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\n(.*\n)*oid sha256:")
_LONGEST_POINTER = 1024
_FILTER = {
    "clean": "git-lfs clean -- %f",
    "smudge": "git-lfs smudge -- %f",
    "process": "git-lfs filter-process",
    "required": "true",
}
_CHOICES = ("lfs.fetchinclude", "lfs.fetchexclude")


def without_downloads(git: Git) -> list[str]:
    """Options for a git command that writes pointers, whatever the worker's user has set up."""
    if git.has_lfs:
        return _options({"filter.lfs.process": "git-lfs filter-process --skip"})
    off = {"clean": "", "smudge": "", "process": "", "required": "false"}
    return _options({f"filter.lfs.{key}": value for key, value in off.items()})


def fill(git: Git, folder: Path, origins: Sequence[str], *, fork: bool) -> list[str]:
    """Fetch from the first of `origins` that can. Returns what `.lfsconfig` leaves out."""
    tracked = git(folder, "ls-files", "-z", "--", ":(attr:filter=lfs)").split("\0")[:-1]
    if tracked and git.has_lfs:
        # As in a clone, so that a step's `git status` finds nothing changed.
        with (folder / ".git" / "config").open("a", newline="\n") as config:
            config.write('[filter "lfs"]\n')
            config.writelines(f"{key} = {value}\n" for key, value in _FILTER.items())
    if not (pointers := _pointers(folder, tracked)):
        return []
    if not git.has_lfs:
        raise GitError(f"{pointers[0]} is in Git LFS, and this worker has no git-lfs; install it")
    own = git.settings(folder, ".lfsconfig") if (folder / ".lfsconfig").is_file() else {}
    for key, url in own.items():
        if fork and key.endswith("url") and not url.startswith(("https://", "http://")):
            raise GitError(f"a fork's .lfsconfig must use https or http, and its {key} is {url}")
    settings = {key: own.get(key, "") for key in _CHOICES} | {"lfs.skipdownloaderrors": "false"}
    _fetch(git, folder, pointers, origins, _options(settings))
    left = _pointers(folder, pointers)
    if left and not any(map(own.get, _CHOICES)):
        raise GitError(f"git-lfs left {left[0]} as a pointer, and did not say why")
    return left


def _fetch(
    git: Git, folder: Path, pointers: Sequence[str], origins: Sequence[str], options: Sequence[str]
) -> None:
    for origin in origins:
        for name in pointers:
            (folder / name).unlink(missing_ok=True)
        try:
            git(folder, *options, "-c", f"remote.origin.url={origin}", "checkout", "-q", "--force")
        except GitError as error:
            failure = error
        else:
            return
    said = [line for line in str(failure).splitlines() if line.startswith("Error downloading")]
    raise GitError(f"cannot get the files in Git LFS from {origin}: {said[0] if said else failure}")


def _pointers(folder: Path, names: Sequence[str]) -> list[str]:
    def is_pointer(file: Path) -> bool:
        small = os.path.isfile(file) and file.stat().st_size < _LONGEST_POINTER
        return small and not file.is_symlink() and bool(_POINTER.match(file.read_bytes()))

    return [name for name in names if is_pointer(folder / name)]


def _options(settings: dict[str, str]) -> list[str]:
    return [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
