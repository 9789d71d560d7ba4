"""Virtual devices: a folder on the worker."""

import itertools
import os
import shutil
import sys
from pathlib import Path
from urllib.parse import quote

from filelock import BaseFileLock, FileLock, Timeout

from rigci.workers.devices.config import AUTO, VirtualConfig
from rigci.workers.devices.device import DeviceLostError, DeviceRefusedError, Wrapper, run_client
from rigci.workers.process.commands import Sink, Stop

# A real device sees nothing of the worker's environment, so this one sees only what it must.
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "SYSTEMROOT")
_CHUNK = 4 << 20


class VirtualDevice:
    platform = "virtual"

    def __init__(self, config: VirtualConfig, serial: str, workdir: Path) -> None:
        self._emulator = config.emulator
        self._folder, self._claim = _claim_folder(workdir.resolve() / "devices", serial)
        self.root = str(self._folder)
        self.identity = f"virtual-{self.root}"
        self.env = {"RIGCI_VIRTUAL_ROOT": self.root, "RIGCI_PYTHON": sys.executable}

    def run(self, line: str, output: Sink, stop: Stop, wrapper: Wrapper | None = None) -> str:
        if self._emulator not in ((), AUTO) and not shutil.which(self._emulator[0]):
            raise DeviceRefusedError(f"its emulator {self._emulator[0]} is not installed")
        argv, env = self.client(line, terminal=False)
        return run_client(argv, output, stop, env=env, wrapper=wrapper)

    def client(self, line: str, *, terminal: bool) -> tuple[list[str], dict[str, str]]:
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        return ["sh", "-c", line], env

    def push(self, local: Path, remote: str, stop: Stop) -> None:
        _copy(local, self._folder / remote, stop)

    def pull(self, remote: str, local: Path, stop: Stop) -> None:
        _copy(self._folder / remote, local, stop)

    def connect(self, *, afresh: bool) -> None:
        """A folder needs no connection."""

    def reboot(self) -> bool:
        return False

    def close(self) -> None:
        self._claim.release()


def _claim_folder(parent: Path, serial: str) -> tuple[Path, BaseFileLock]:
    """The serial's own folder, or a numbered one while another process has a device so named."""
    parent.mkdir(parents=True, exist_ok=True)
    name = quote(serial, safe="").replace(".", "%2E")
    for number in itertools.count(1):
        folder = parent / (name if number == 1 else f"{name}.{number}")
        claim = FileLock(f"{folder}.lock", thread_local=False)
        try:
            claim.acquire(timeout=0)
        except Timeout:
            continue
        break
    return folder, claim


def _copy(source: Path, target: Path, stop: Stop) -> None:
    try:
        with source.open("rb") as reader, target.open("wb") as writer:
            while chunk := reader.read(_CHUNK):
                if stop():
                    raise DeviceLostError("the copy was stopped")
                writer.write(chunk)
    except OSError as error:
        raise DeviceLostError(str(error)) from None
