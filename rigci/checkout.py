"""The user's git checkout, which is only ever read."""

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from flows.errors import InputError, NotFoundError, RigciError
from flows.paths import GIT_LOCATIONS
from orchestrator.reports.wording import printable

# Each of these could otherwise write in the user's .git.
_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "core.splitIndex=false")
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}


class GitError(InputError):
    """Git refused, in its own words."""


def git(
    folder: Path, *args: str, env: Mapping[str, str] | None = None, stdin: bytes | IO[bytes] = b""
) -> bytes:
    inherited = {name: value for name, value in os.environ.items() if name not in GIT_LOCATIONS}
    try:
        done = subprocess.run(
            ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *args],
            cwd=folder,
            env={**inherited, **_VARIABLES, **(env or {})},
            input=stdin if isinstance(stdin, bytes) else None,
            stdin=None if isinstance(stdin, bytes) else stdin,
            capture_output=True,
        )
    except FileNotFoundError as error:
        raise RigciError(f"cannot run git in {folder}; check that git is installed") from error
    if done.returncode:
        raise GitError(f"git says: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def line(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")


@dataclass(frozen=True)
class Checkout:
    root: Path
    common: Path
    """The .git folder that all of the repository's worktrees share."""
    index: Path

    @classmethod
    def find(cls, folder: Path) -> "Checkout":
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
        except GitError as error:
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

    def untracked_repositories(self) -> list[str]:
        """Git lists these as folders, and every other untracked file by itself."""
        listing = git(self.root, "ls-files", "--others", "--exclude-standard", "-z")
        return [name for name in os.fsdecode(listing).split("\0") if name.endswith("/")]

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
        except GitError:
            return None
        return line(found)
