"""What a step is given, and what it hands back."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from rigci.flows.errors import InputError
from rigci.flows.wire.cases import Try
from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.worker import Assignment
from rigci.workers.agent.spool import Spool
from rigci.workers.job import environment
from rigci.workers.process.commands import Background, Exit, Sink, Stop, run_process, shell_argv
from rigci.workers.workspace import globs

if TYPE_CHECKING:
    from rigci.workers.devices.lease import Lease

STEP_FILES = {"RIGCI_ENV": "env", "RIGCI_METRICS": "metrics", "RIGCI_SUMMARY": "summary"}
DEVICE_FILES = {variable: f".rigci-{file}" for variable, file in STEP_FILES.items()}
_NO_VARIABLES: Mapping[str, str] = MappingProxyType({})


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


@dataclass(kw_only=True)
class JobContext:
    """What the steps of one attempt share."""

    assignment: Assignment
    reach: globs.Reach
    scratch: Path
    spool: Spool
    host_env: Mapping[str, str]
    """What only commands on the host see: the worker's environment, and its folders."""
    background: Background
    wrapper: tuple[str, ...] = ()
    lease: Lease | None = None
    exports: dict[str, str] = field(default_factory=dict)


class StepContext:
    def __init__(self, job: JobContext, index: int, stop: Stop) -> None:
        self._job = job
        self.index = index
        self.assignment = job.assignment
        self.step = job.assignment.spec.job.steps[index]
        self.lease = job.lease
        self.stop = stop
        """True once the job is cancelled, lost or out of time, or this step is."""
        self.workspace = job.reach.workspace
        self.scratch = job.scratch
        """A folder outside the workspace that lasts as long as the job."""
        on_host = None if self.step.on_device else self.step.working_directory
        self.cwd = self.workspace / (on_host or "")

    @property
    def env(self) -> dict[str, str]:
        """The whole environment of a command on the host."""
        files = {name: str(self.scratch / file) for name, file in STEP_FILES.items()}
        variables = self._variables(self._job.exports)
        return {**self._job.host_env, "PWD": str(self.cwd), **variables, **files}

    @property
    def device_env(self) -> dict[str, str]:
        """What a command on the device gets on top of the device's own environment."""
        folder = self._device().folder
        files = {name: f"{folder}/{file}" for name, file in DEVICE_FILES.items()}
        # A step that extends the host's PATH must not cost the device its own.
        exports = {name: value for name, value in self._job.exports.items() if name != "PATH"}
        return {**self._variables(exports), **files}

    @property
    def log_offset(self) -> int:
        return self._job.spool.log.size

    def write(self, data: bytes) -> None:
        self._job.spool.log.write(data)

    def say(self, text: str) -> None:
        """Write a whole line to the log."""
        self._job.spool.log.say(text)

    def record(self, tries: Iterable[Try]) -> None:
        self._job.spool.tries.record(tries)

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
        self._job.reach.check(globs.files(paths, self.stop))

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
            argv = shell_argv(self.step.shell, command, self.scratch)
            return self.execute(argv, env=env, output=output, stop=stop)
        return self._device().shell(
            command,
            env={**self.device_env, **env},
            cwd=self.step.working_directory,
            output=output or self.write,
            stop=self._either(stop),
        )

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
            return self._device().execute(
                argv,
                env={**self.device_env, **env},
                cwd=self.step.working_directory,
                output=output or self.write,
                stop=self._either(stop),
            )
        if not os.path.isdir(self.cwd):
            folder = self.step.working_directory or "the workspace"
            raise StepError(f"the working directory does not exist: {folder}")
        return run_process(
            [*self._job.wrapper, *argv],
            env={**self.env, **env},
            cwd=self.cwd,
            output=output or self.write,
            stop=self._either(stop),
            background=self._job.background,
        )

    def _variables(self, exports: Mapping[str, str]) -> dict[str, str]:
        return {
            **environment.job_variables(self.assignment),
            **exports,
            **self.step.env,
            **environment.run_variables(self.assignment),
            **(self.lease.env if self.lease else {}),
        }

    def _device(self) -> Lease:
        if self.lease is None:
            raise StepError("this step needs a device; give its job a `device`")
        return self.lease

    def _either(self, stop: Stop | None) -> Stop:
        if stop is None:
            return self.stop
        return lambda: self.stop() or stop()
