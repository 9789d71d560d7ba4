"""Linux boards, through the OpenSSH client."""

import shlex
import shutil
import tempfile
from math import ceil
from pathlib import Path
from urllib.parse import quote

from rigci.workers.devices.config import SshConfig
from rigci.workers.devices.device import (
    DeviceLostError,
    DeviceRefusedError,
    Wrapper,
    client_environment,
    run_client,
)
from rigci.workers.process import system
from rigci.workers.process.commands import Sink, Stop, deadline

_REFUSALS = {
    "Permission denied (": "it refused the login: check `user`, and authorise the worker's key",
    "Host key verification failed": "its host key changed: correct the worker's known_hosts",
}


class SshDevice:
    platform = "linux"

    def __init__(self, config: SshConfig, serial: str) -> None:
        self._config = config
        # A socket's path has to be short, which the worker's folder need not be.
        self._sockets = tempfile.mkdtemp(prefix="rigci-ssh-")
        host = config.host.lower().replace("localhost", "127.0.0.1")
        self.identity = f"ssh-{host}:{config.port or 22}"
        self.root = (config.folder or f".rigci/{quote(serial, safe='')}").removeprefix("~/")
        self.env = {"RIGCI_SSH_HOST": config.host}
        if config.port:
            self.env["RIGCI_SSH_PORT"] = str(config.port)
        if config.user:
            self.env["RIGCI_SSH_USER"] = config.user

    def run(self, line: str, output: Sink, stop: Stop, wrapper: Wrapper | None = None) -> str:
        complaint = run_client(self._argv(line), output, stop)
        for sign, remedy in _REFUSALS.items():
            if sign in complaint:
                raise DeviceRefusedError(remedy)
        return complaint

    def client(self, line: str, *, terminal: bool) -> tuple[list[str], dict[str, str]]:
        return self._argv(line, terminal=terminal), client_environment()

    def push(self, local: Path, remote: str, stop: Stop) -> None:
        # Small boards often have neither scp nor an SFTP server.
        argv = self._argv(f"cat > {shlex.quote(f'{self.root}/{remote}')}")
        if complaint := run_client(argv, lambda _: None, stop, stdin=local):
            raise DeviceLostError(complaint)

    def pull(self, remote: str, local: Path, stop: Stop) -> None:
        argv = self._argv(f"cat {shlex.quote(f'{self.root}/{remote}')}")
        with local.open("wb") as file:
            complaint = run_client(argv, lambda data: file.writelines([data]), stop)
        if complaint:
            raise DeviceLostError(complaint)

    def connect(self, *, afresh: bool) -> None:
        """Outside a job every command makes its own connection."""

    def reboot(self) -> bool:
        if not self._config.reboot:
            return False
        # The reboot may cut the connection, so only the echo tells that the order arrived.
        answer = bytearray()
        line = f"echo rebooting; {self._config.reboot}"
        self.run(line, answer.extend, deadline(self._config.health.timeout))
        return b"rebooting" in answer

    def close(self) -> None:
        shutil.rmtree(self._sockets, ignore_errors=True)

    def _argv(self, line: str, *, terminal: bool = False) -> list[str]:
        config = self._config
        if not shutil.which("ssh"):
            raise DeviceRefusedError("ssh is not installed: install the OpenSSH client")
        # ssh takes the first value that it is given, so the user's options win.
        options = [
            *config.options,
            "BatchMode=yes",
            "StrictHostKeyChecking=accept-new",
            "LogLevel=ERROR",
            f"ConnectTimeout={ceil(config.health.timeout)}",
        ]
        # A job's commands all share the connection of its watchdog. Windows' client cannot.
        if system.NAME != "windows":
            options += ["ControlMaster=auto", "ControlPersist=no", f"ControlPath={self._sockets}/s"]
        argv = [
            "ssh",
            "-tt" if terminal else "-T",
            "-enone",
            *(f"-o{option}" for option in options),
        ]
        for flag, value in (("-p", config.port), ("-l", config.user), ("-i", config.identity_file)):
            if value:
                argv += [flag, str(value)]
        return [*argv, config.host, f"exec sh -c {shlex.quote(line)}"]
