"""All that a kind of device has to provide, and what can go wrong with one."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from rigci.flows.errors import RigciError
from rigci.workers.process.commands import UNCONFINED, Background, Sandbox, Sink, Stop, run_process


class DeviceLostError(RigciError):
    """The device dropped, froze or filled up. The job is redone on another."""


class DeviceRefusedError(DeviceLostError):
    """The device cannot be used until a person acts, so rebooting it would be pointless."""


class DeviceUnavailableError(RigciError):
    """The device could not be leased. Nothing ran on it."""


class Wrapper(NamedTuple):
    """How a command on a job's files is run by a device that runs it on the host."""

    sandbox: Sandbox = UNCONFINED
    background: Background | None = None


class Device(Protocol):
    """A way to reach one device. What runs over it is the same for every kind."""

    identity: str
    """Equal wherever the same physical device is meant. It names the host lock."""
    root: str
    """The folder on the device that rigci owns."""
    platform: str
    """Which sensors and log it has: `android`, `linux` or `virtual` in housekeeping.sh."""
    env: dict[str, str]
    """What a step on the host needs to reach it."""

    def run(self, line: str, output: Sink, stop: Stop, wrapper: Wrapper | None = None) -> str:
        """Give a line to its shell, and return the client's complaint, if any.

        No exit status is returned, since not every client's can be trusted.
        """

    def client(self, line: str, *, terminal: bool) -> tuple[list[str], dict[str, str]]:
        """The program, with its variables, that runs a line with a person's input and output."""

    def push(self, local: Path, remote: str, stop: Stop) -> None:
        """Copy a file to a path relative to `root`, or raise DeviceLostError."""

    def pull(self, remote: str, local: Path, stop: Stop) -> None:
        """Copy a file from a path relative to `root`, or raise DeviceLostError."""

    def connect(self, *, afresh: bool) -> None:
        """Try to make it reachable; `afresh` drops the present connection first."""

    def reboot(self) -> bool:
        """Whether it accepted the order to reboot."""

    def close(self) -> None:
        """Give up what it holds on the host."""


def client_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "RIGCI_TOKEN"}


def run_client(
    argv: Sequence[str],
    output: Sink,
    stop: Stop,
    *,
    stdin: Path | None = None,
    env: Mapping[str, str] | None = None,
    wrapper: Wrapper | None = None,
) -> str:
    """Run adb, ssh or a shell. Return why it failed, or nothing if it did not."""
    errors = bytearray()
    sandbox, background = wrapper or Wrapper()
    end = run_process(
        argv,
        output=output,
        errors=errors.extend,
        stop=stop,
        stdin=stdin,
        env=env,
        background=background,
        sandbox=sandbox,
    )
    if end.ok:
        return ""
    if end.stopped:
        return "it did not answer in time"
    return one_line(errors) or f"{argv[0]}: {end.describe()}"


def one_line(output: bytes | bytearray) -> str:
    """The end of some output, fit for a message."""
    return " ".join(output[-500:].decode(errors="replace").split())
