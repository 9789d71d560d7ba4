"""Git for a job's checkout, which ends when the job is stopped."""

import os
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from rigci.flows.git import GitError, git_command, git_environment
from rigci.workers.agent.uplink import StoppedError
from rigci.workers.process import system
from rigci.workers.process.commands import UNCONFINED, Sandbox, StartError, Stop, run_process

_SETTINGS = (
    "core.untrackedCache=false",
    "index.version=2",  # With whole names, which a search of its bytes can find.
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
)


class Git:
    def __init__(
        self, environ: Mapping[str, str], stop: Stop, sandbox: Sandbox = UNCONFINED
    ) -> None:
        self.stop = stop
        self._sandbox = sandbox
        self._env = git_environment(environ)
        for name in ("GIT_LFS_SKIP_SMUDGE", "GIT_LFS_SKIP_DOWNLOAD_ERRORS"):
            self._env.pop(name, None)

    def within(self, sandbox: Sandbox) -> "Git":
        return Git(self._env, self.stop, sandbox)

    @cached_property
    def has_lfs(self) -> bool:
        return shutil.which("git-lfs", path=self._env.get("PATH")) is not None

    def __call__(self, folder: Path, *args: str, stdin: Path | None = None) -> str:
        """Run git in a work tree or a bare repository, and return its output."""
        output, errors = bytearray(), bytearray()
        # Named outright, or git would go on to a repository that holds the worker's folder.
        repository = ".git" if os.path.exists(folder / ".git") else "."
        try:
            ended = run_process(
                git_command(f"--git-dir={repository}", *args, settings=_SETTINGS),
                output=output.extend,
                errors=errors.extend,
                stop=self.stop,
                env=self._env,
                cwd=folder,
                stdin=stdin,
                sandbox=self._sandbox,
            )
        except StartError as error:
            raise GitError(str(error)) from error
        if ended.stopped:
            raise StoppedError
        if not ended.ok:
            raise GitError.quoting(errors, ended.describe())
        return os.fsdecode(bytes(output))

    def settings(self, folder: Path, file: str) -> dict[str, str]:
        listing = self(folder, "config", "--file", file, "--list", "-z")
        return {key: value for key, _, value in (x.partition("\n") for x in listing.split("\0"))}


def make_repository(folder: Path, commit: str, *, bare: bool, origin: str = "") -> None:
    """Write an empty repository for ids like `commit`, in a tenth of the time of `git init`."""
    for part in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info", "hooks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    lines = ["[core]", "repositoryformatversion = 1", f"bare = {str(bare).lower()}"]
    lines += system.GIT_CORE_SETTINGS
    if len(commit) == 64:
        lines += ["[extensions]", "objectformat = sha256"]
    if origin:
        url = origin.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        lines += ['[remote "origin"]', f'url = "{url}"']
        lines += ["fetch = +refs/heads/*:refs/remotes/origin/*"]
    (folder / "config").write_bytes(os.fsencode("\n".join(lines) + "\n"))
    (folder / "HEAD").write_bytes(b"ref: refs/heads/main\n")
