"""Boards that have only a console, and so no shell."""

import os
from pathlib import Path
from typing import NoReturn

from rigci.flows.errors import InputError
from rigci.workers.devices.config import SerialConfig
from rigci.workers.devices.device import Wrapper
from rigci.workers.process.commands import Sink, Stop

NO_SHELL = "it has only a console, and so takes no commands or files"


class BareDevice:
    root = ""
    platform = "none"

    def __init__(self, config: SerialConfig) -> None:
        self._serial = config.serial
        address = config.console or ""
        self.identity = f"serial-{address if '://' in address else os.path.normpath(address)}"
        self.env: dict[str, str] = {}

    def run(self, line: str, output: Sink, stop: Stop, wrapper: Wrapper | None = None) -> str:
        self._refuse()

    def client(self, line: str, *, terminal: bool) -> tuple[list[str], dict[str, str]]:
        self._refuse()

    def push(self, local: Path, remote: str, stop: Stop) -> None:
        self._refuse()

    def pull(self, remote: str, local: Path, stop: Stop) -> None:
        self._refuse()

    def connect(self, *, afresh: bool) -> None:
        """Its console opens by itself."""

    def reboot(self) -> bool:
        return False

    def close(self) -> None:
        """It holds nothing."""

    def _refuse(self) -> NoReturn:
        raise InputError(f"device {self._serial}: {NO_SHELL}")
