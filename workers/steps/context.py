"""What a step is given, and what it hands back."""

from __future__ import annotations

import os
import posixpath
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from rigci.flows.errors import InputError
from rigci.flows.wire.cases import Try
from rigci.flows.wire.outcome import Reach
from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.steps import StepDefinition
from rigci.flows.wire.worker import Assignment
from rigci.workers.agent.spool import Spool
from rigci.workers.job import environment, github
from rigci.workers.process import system
from rigci.workers.process.commands import (
    UNCONFINED,
    Background,
    Exit,
    Sandbox,
    Shutdown,
    Sink,
    Stop,
    deadline,
    run_process,
)
from rigci.workers.process.shells import shell_argv
from rigci.workers.workspace import globs

if TYPE_CHECKING:
    from rigci.workers.devices.lease import Lease

STEP_FILES = {
    "RIGCI_ENV": "env",
    "RIGCI_METRICS": "metrics",
    "RIGCI_OUTPUT": "output",
    "RIGCI_SUMMARY": "summary",
}
HOST_FILES = {**STEP_FILES, "GITHUB_PATH": "path"}
DEVICE_FILES = {variable: f".rigci-{file}" for variable, file in STEP_FILES.items()}
FAIL_FAST_VARIABLES = ("GTEST_FAIL_FAST", "TESTBRIDGE_TEST_RUNNER_FAIL_FAST")
_NO_VARIABLES: Mapping[str, str] = MappingProxyType({})
_HELD_BYTES = 1 << 20


class StepError(InputError):
    """Fails the step with this message."""


@dataclass(frozen=True, slots=True)
class StepEnd:
    status: Status
    reason: Reason | None = None
    message: str = ""
    exit_code: int | None = None
    executed: Mapping[str, int] = field(default_factory=dict)
    unnamed_passed: int = 0
    unnamed_skipped: int = 0
    listing: str = ""
    reach: Reach | None = None
    unreached: str = ""
    running: str = ""
    measured: bool = False
    workspace: str = ""


@dataclass(kw_only=True)
class JobContext:
    """What the steps of one attempt share."""

    assignment: Assignment
    bounds: globs.Bounds
    scratch: Path
    spool: Spool
    host_env: Mapping[str, str]
    """What only commands on the host see: the worker's environment, and its folders."""
    background: Background
    sandbox: Sandbox = UNCONFINED
    """Where its commands on the host run."""
    shell: str | None = None
    """For steps on the host that name none, where the usual one is missing."""
    lease: Lease | None = None
    exports: dict[str, str] = field(default_factory=dict)
    python_hook: str = ""
    """A folder that stays on PYTHONPATH, whatever the flow sets that to."""
    temp: str = ""
    """The job's own temporary folder."""
    shutdown: Shutdown = field(default_factory=Shutdown)
    began: float = field(default_factory=time.monotonic)

    @property
    def folders(self) -> list[tuple[str, str]]:
        """Those that differ from one job to the next, by the names that results use for them."""
        folders = {
            "<workspace>": str(self.bounds.workspace),
            "<device>": posixpath.dirname(self.lease.folder) if self.lease else "",
            "<temp>": self.temp,
            "<scratch>": str(self.scratch),
            "<cache>": self.host_env.get("RIGCI_CACHE", ""),
        }
        return [(name, path) for name, path in folders.items() if path]

    def portable(self, text: str) -> str:
        """A message as it would be in any slot."""
        text = _named(text, self.spellings)
        return text.replace("<workspace>", ".").replace("<device>/work", ".")

    @property
    def spellings(self) -> list[tuple[str, str]]:
        """CMake gives a Windows path forward slashes, and a quoted string doubles its own."""
        return [
            (name, form)
            for name, path in self.folders
            for form in dict.fromkeys(path.replace("\\", slash) for slash in ("\\", "/", "\\\\"))
        ]


def _named(text: str, folders: Iterable[tuple[str, str]]) -> str:
    for name, path in folders:
        text = text.replace(path, name)
    return text


class StepContext:
    def __init__(
        self, job: JobContext, index: int, stop: Stop, step: StepDefinition | None = None
    ) -> None:
        """`step` replaces the job's own, once its expressions are finished."""
        self._job = job
        self.index = index
        self.assignment = job.assignment
        self.step = step or job.assignment.spec.job.steps[index]
        if job.shell and not (self.step.shell or self.step.on_device):
            self.step = self.step.model_copy(update={"shell": job.shell})
        self.lease = job.lease
        self.stop = stop
        """True once the job is cancelled, lost or out of time, or this step is."""
        self.workspace = job.bounds.workspace
        self.open = job.bounds.open
        self.scratch = job.scratch
        """A folder outside the workspace that lasts as long as the job."""
        on_host = None if self.step.on_device else self.step.working_directory
        self.cwd = self.workspace / (on_host or "")
        self.began = time.monotonic()
        self.running = ""
        """The test that has begun and not ended, where the step knows it."""
        self._folders, self._spellings = job.folders, job.spellings
        self._held: bytearray | None = None
        self._overrides: dict[str, str] = {}
        if self.assignment.keep_going and self.step.kind.runs_tests:
            self._overrides = dict.fromkeys(FAIL_FAST_VARIABLES, "0")

    @property
    def selected(self) -> list[str]:
        """The tests that the run asks for, by the ids that they have here."""
        return list(map(self.local_id, self.assignment.spec.selection.tests))

    def local_id(self, test: str) -> str:
        for name, path in self._folders:
            test = test.replace(name, path)
        return test

    def portable_id(self, test: str) -> str:
        return _named(test, self._folders)

    @property
    def seconds_left(self) -> float:
        """Before the step or its job times out."""
        ends = self._job.began + self.assignment.spec.job.timeout
        return min(ends, self.began + (self.step.timeout or ends)) - time.monotonic()

    @property
    def is_aside(self) -> bool:
        return self._held is not None

    @contextmanager
    def aside(self, seconds: float) -> Iterator[bytearray]:
        """For commands that the flow did not ask for. Their output is handed back, not logged."""
        stop, overrides, late = self.stop, self._overrides, deadline(seconds)
        nowhere = "/dev/null" if self.step.on_device else os.devnull
        self._overrides = {**overrides, **dict.fromkeys(STEP_FILES, nowhere), "GTEST_OUTPUT": ""}
        if not self.step.on_device:
            self._overrides["COVERAGE_FILE"] = str(self.scratch / "coverage")
        self.stop, self._held = lambda: stop() or late(), bytearray()
        try:
            yield self._held
        finally:
            self.stop, self._overrides, self._held = stop, overrides, None

    @property
    def env(self) -> dict[str, str]:
        """The whole environment of a command on the host."""
        files = {name: str(self.scratch / file) for name, file in STEP_FILES.items()}
        files |= self._overrides
        if self.assignment.spec.job.github:
            files |= {name: files[own] for name, own in github.FILES.items()}
            path = self.scratch / HOST_FILES["GITHUB_PATH"]
            files["GITHUB_PATH"] = os.devnull if self.is_aside else str(path)
        variables = self._variables(self._job.exports)
        return {**self._job.host_env, "PWD": str(self.cwd), **variables, **files}

    @property
    def device_env(self) -> dict[str, str]:
        """What a command on the device gets on top of the device's own environment."""
        lease = self._device()
        folder, temp = lease.folder, (lease.virtual and self._job.temp) or lease.temp
        files = {name: f"{folder}/{file}" for name, file in DEVICE_FILES.items()}
        # A step that extends the host's PATH must not cost the device its own.
        exports = {name: value for name, value in self._job.exports.items() if name != "PATH"}
        return {"TMPDIR": temp, **self._variables(exports), **files, **self._overrides}

    @property
    def log_offset(self) -> int:
        return self._job.spool.log.size + len(self._held or b"")

    def write(self, data: bytes) -> None:
        if self._held is None:
            self._job.spool.log.write(data)
        elif len(self._held) < _HELD_BYTES:
            self._held += data

    def say(self, text: str) -> None:
        """Write a whole line to the log."""
        if self._held is None:
            self._job.spool.log.say(text)
        else:
            self.write(f"{text}\n".encode(errors="replace"))

    def record(self, tries: Iterable[Try]) -> None:
        self._job.spool.tries.record(map(self._portable, tries))

    def _portable(self, one: Try) -> Try:
        case, portable = one.case, self._job.portable
        said = f"{case.id}{case.group}{case.file}{case.message}"
        if not any(path in said for _, path in self._spellings):
            return one
        file = case.file and portable(case.file).replace(os.sep, "/").removeprefix("./")
        test, group = self.portable_id(case.id), self.portable_id(case.group)
        case = replace(case, id=test, group=group, file=file, message=portable(case.message))
        return replace(one, case=case)

    def export(self, name: str, value: str) -> None:
        """Set a variable for later steps."""
        self._job.exports[name] = value

    def glob(self, patterns: Iterable[str], root: Path | None = None) -> list[Path]:
        """The files and folders under `root` (default: `cwd`) that match, if none leads out."""
        found = globs.expand(root or self.cwd, patterns, self.stop)
        self.check_links(found)
        return found

    def check_links(self, paths: Iterable[Path]) -> None:
        """Raise InputError if a file among or under `paths` is one that the job may not hand on."""
        self._job.bounds.check(globs.files(paths, self.stop))

    def shell(
        self,
        command: str,
        *,
        env: Mapping[str, str] = _NO_VARIABLES,
        output: Sink | None = None,
        stop: Stop | None = None,
    ) -> Exit:
        """Run a command line in the step's shell, on the host or on its device."""
        if not self.step.on_device:
            usual = not self.step.shell and system.DEFAULT_SHELL == "bash"
            command = "set +o pipefail; " * (usual and self.assignment.spec.job.github) + command
            argv = shell_argv(self.step.shell, command, self.scratch)
            return self.execute(argv, env=env, output=output, stop=stop)
        ended = self._device().shell(
            command,
            env={**self.device_env, **env},
            cwd=self.step.working_directory,
            output=output or self.write,
            stop=self._either(stop),
        )
        return self._with_crash_logged(ended)

    def execute(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] = _NO_VARIABLES,
        output: Sink | None = None,
        stop: Stop | None = None,
    ) -> Exit:
        """Run a program, on the host or on the step's device."""
        if self.step.on_device:
            ended = self._device().execute(
                argv,
                env={**self.device_env, **env},
                cwd=self.step.working_directory,
                output=output or self.write,
                stop=self._either(stop),
            )
            return self._with_crash_logged(ended)
        if not os.path.isdir(self.cwd):
            folder = self.step.working_directory or "the workspace"
            raise StepError(f"the working directory does not exist: {folder}")
        ended = run_process(
            argv,
            env={**self.env, **env},
            cwd=self.cwd,
            output=output or self.write,
            stop=self._either(stop),
            background=self._job.background,
            sandbox=self._job.sandbox,
        )
        if not (ended.ok or ended.stopped):
            self._job.shutdown.check(ended, self.stop)
        return ended

    def _with_crash_logged(self, ended: Exit) -> Exit:
        if ended.crash:
            self.say(ended.crash)
        return ended

    def _variables(self, exports: Mapping[str, str]) -> dict[str, str]:
        variables = {
            **environment.job_variables(self.assignment),
            **exports,
            **self.step.env,
            **environment.run_variables(self.assignment),
            **(self.lease.env if self.lease else {}),
        }
        hook, inherited = self._job.python_hook, self._job.host_env
        if not hook or (self.step.on_device and not self._device().virtual):
            return variables
        if self.step.on_device:  # A virtual device runs the host's programs.
            inherited = {"PATH": inherited.get("PATH", os.defpath)}
            variables = inherited | variables
        rest = variables.get("PYTHONPATH", inherited.get("PYTHONPATH"))
        return variables | {"PYTHONPATH": os.pathsep.join([hook, rest]) if rest else hook}

    def _device(self) -> Lease:
        if self.lease is None:
            raise StepError("this step needs a device; give its job a `device`")
        return self.lease

    def _either(self, stop: Stop | None) -> Stop:
        if stop is None:
            return self.stop
        return lambda: self.stop() or stop()
