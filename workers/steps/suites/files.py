"""A step's files, wherever it runs: in the workspace, or in the job's folder on its device."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from rigci.flows.globs import select
from rigci.workers.process import system
from rigci.workers.process.commands import deadline
from rigci.workers.steps.context import StepContext, StepError
from rigci.workers.workspace.globs import expand

_STAT_SECONDS = 300


class Files(Protocol):
    """Paths are relative to the step's working directory, with forward slashes."""

    place: str

    def find(self, globs: Sequence[str]) -> list[str]: ...

    def program(self, path: str) -> str:
        """The path as the first word of a command."""

    def write(self, name: str, text: str) -> str:
        """Make a file that no glob finds, and return its absolute path."""

    def stamps(self, paths: Sequence[str], *, before: bool) -> dict[str, object]:
        """For each file, a value that changes when the file is written."""

    def fetch(self, path: str) -> Path:
        """The file on this host, valid until the next call."""


def files_of(context: StepContext) -> Files:
    return DeviceFiles(context) if context.step.on_device else HostFiles(context)


def unmatched(files: Files, globs: Sequence[str], found: Sequence[str]) -> list[str]:
    """`found` is what they match together, which mostly spares asking a device again."""
    wanted = (glob for glob in globs if not glob.startswith("!"))
    return [glob for glob in wanted if not select(found, [glob]) and not files.find([glob])]


class HostFiles:
    def __init__(self, context: StepContext) -> None:
        self.place = context.step.working_directory or "the workspace"
        self._context = context

    def find(self, globs: Sequence[str]) -> list[str]:
        cwd = self._context.cwd
        found = expand(cwd, globs, self._context.stop)
        return [path.relative_to(cwd).as_posix() for path in found if path.is_file()]

    def program(self, path: str) -> str:
        return str(self._context.cwd / path)

    def write(self, name: str, text: str) -> str:
        path = self._context.scratch / name
        system.write_anew(path, text.encode(errors="surrogateescape"))
        return str(path)

    def stamps(self, paths: Sequence[str], *, before: bool) -> dict[str, object]:
        found = {path: (self._context.cwd / path).stat() for path in paths}
        return {path: (stat.st_ino, stat.st_size, stat.st_mtime_ns) for path, stat in found.items()}

    def fetch(self, path: str) -> Path:
        self._context.check_links([self._context.cwd / path])
        return self._context.cwd / path


class DeviceFiles:
    def __init__(self, context: StepContext) -> None:
        if context.lease is None:
            raise StepError("this step needs a device; give its job a `device`")
        self.place = "the job's folder on the device"
        self._context = context
        self._lease = context.lease
        self._cwd = context.step.working_directory

    def find(self, globs: Sequence[str]) -> list[str]:
        return self._lease.glob(globs, self._cwd)

    def program(self, path: str) -> str:
        return f"./{path}"

    def write(self, name: str, text: str) -> str:
        return self._lease.write(name, text.encode(errors="surrogateescape"))

    def stamps(self, paths: Sequence[str], *, before: bool) -> dict[str, object]:
        if not paths:
            return {}
        # macOS has another `stat`, and `ls` tells only minutes, so old files are first dated back.
        age = 'touch -t 200001010000 "$file"; ' if before else ""
        names = shlex.join(map(self.program, paths))
        facts = 'facts=$(ls -dilnL "$file"); set -- $facts; echo "$1,$6,$7,$8,$9"'
        line = f"set -f; for file in {names}; do {age}{facts}; done"
        answer = bytearray()
        # Not under the step's own stop: what a timed-out command wrote is still wanted.
        stop = deadline(_STAT_SECONDS)
        ended = self._lease.shell(line, env={}, cwd=self._cwd, output=answer.extend, stop=stop)
        stamps = answer.split()
        if not ended.ok or len(stamps) != len(paths):
            said = answer.decode(errors="replace").strip() or ended.describe()
            raise StepError(f"cannot tell which reports on the device are new: {said}")
        return dict(zip(paths, stamps, strict=True))

    def fetch(self, path: str) -> Path:
        copy = self._context.scratch / "device-report"
        system.write_anew(copy, self._lease.read(f"{self._cwd or '.'}/{path}") or b"")
        return copy
