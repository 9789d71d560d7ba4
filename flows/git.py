"""Running git, so that no hook, prompt or enclosing repository has a say in what it does."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from rigci.flows.errors import RigciError

GIT_LOCATIONS = (
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
)
"""Git sets these for hooks, and they would point every git command at the user's repository."""

# Each of these could otherwise run a program, or write in a repository that is only being read.
_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "core.splitIndex=false")
_LONGEST_COMPLAINT = 2000
_HOUR = 3600


class GitError(RigciError):
    """Git failed. The message never holds the credentials of an address."""

    def __init__(self, message: str, output: bytes = b"") -> None:
        super().__init__(re.sub(r"//[^/\s]*@", "//", message))
        self.output = output
        """What it printed, if it ended with 1, by which some commands only answer no."""

    @classmethod
    def quoting(cls, errors: bytes | bytearray, otherwise: str) -> "GitError":
        """In git's own words, which end with the cause."""
        said = str(cls(errors.decode(errors="replace").strip()))
        return cls(said[-_LONGEST_COMPLAINT:] or otherwise)


def git_command(*args: str, settings: tuple[str, ...] = ()) -> list[str]:
    return ["git", *(word for one in (*_SETTINGS, *settings) for word in ("-c", one)), *args]


def git_environment(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Git's messages are in English, since callers tell its failures apart by them."""
    inherited = {name: value for name, value in environ.items() if name not in GIT_LOCATIONS}
    return {**inherited, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


def run_git(
    *args: str,
    cwd: Path | None = None,
    env: Mapping[str, str] = {},
    stdin: bytes | IO[bytes] = b"",
    detached: bool = False,
) -> bytes:
    """Git's output. With `detached` it has no terminal, so ssh cannot ask and Ctrl-C spares it."""
    try:
        done = subprocess.run(
            git_command(*args),
            cwd=cwd,
            env={**git_environment(), **env},
            input=stdin if isinstance(stdin, bytes) else None,
            stdin=None if isinstance(stdin, bytes) else stdin,
            capture_output=True,
            timeout=_HOUR,
            start_new_session=detached,
        )
    except FileNotFoundError as error:
        if error.filename and error.filename != "git":
            raise
        raise RigciError("git is not installed, or not on the PATH") from None
    except subprocess.TimeoutExpired:
        raise GitError("it did not end within an hour") from None
    if done.returncode:
        said = GitError.quoting(done.stderr, f"exit code {done.returncode}")
        raise GitError(str(said), done.stdout if done.returncode == 1 else b"")
    return done.stdout


def full_ref(pull: int | None, tag: str | None, branch: str | None) -> str:
    """What a run is about, as GitHub names it. Empty for a bare commit."""
    if pull:
        return f"refs/pull/{pull}/merge"
    return f"refs/tags/{tag}" if tag else f"refs/heads/{branch}" if branch else ""
