"""A Linux board: a real sshd on loopback, whose commands run with busybox."""

import contextlib
import getpass
import os
import shlex
import subprocess
from pathlib import Path

import psutil

from tests.programs import need
from tests.waiting import accepts, free_port, until

TOOLS = "cat chmod cp df find grep head ln ls mkdir mv od rm setsid sh sha256sum sleep stat tail"
TOOLS += " tar touch uname wc which env"


class Board:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.home = self.folder / "home"
        self.port = free_port()
        self.serial = "board-1"
        self.config = {
            "kind": "ssh",
            "serial": self.serial,
            "soc": "QCS9100",
            "host": "127.0.0.1",
            "port": self.port,
            "user": getpass.getuser(),
            "identity-file": str(self.folder / "client"),
            "options": [f"UserKnownHostsFile={self.folder}/known_hosts", "IdentitiesOnly=yes"],
        }

    def __enter__(self):
        tools = self.folder / "bin"
        tools.mkdir(parents=True)
        self.home.mkdir()
        for name in TOOLS.split():
            (tools / name).symlink_to(need("busybox"))
        for key in ("host", "client", "stranger"):
            keygen = [need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key]
            subprocess.run(keygen, check=True)
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # As root, sshd insists on it.
        enter = f"cd {shlex.quote(str(self.home))} && PATH={shlex.quote(str(tools))}"
        settings = [
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {self.folder}/host",
            f"AuthorizedKeysFile {self.folder}/client.pub",
            f'ForceCommand {enter} exec sh -c "$SSH_ORIGINAL_COMMAND"',
            # The default exchange takes a good part of a second on a busy machine.
            "KexAlgorithms curve25519-sha256",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
            f"SetEnv HOME={self.home}",
            "StrictModes no",
            "PidFile none",
        ]
        (self.folder / "sshd_config").write_text("\n".join(settings) + "\n")
        argv = [need("sshd"), "-D", "-e", "-f", self.folder / "sshd_config"]
        self._sshd = subprocess.Popen(argv, stderr=subprocess.DEVNULL)
        until(lambda: accepts(self.port), what="sshd")
        return self

    def __exit__(self, *_):
        self._kill(psutil.Process(self._sshd.pid).children(recursive=True))
        self._sshd.kill()
        self._sshd.wait()

    def drop(self):
        """Break every connection. What runs on the board keeps running."""
        children = psutil.Process(self._sshd.pid).children(recursive=True)
        self._kill(children, named="sshd")

    def _kill(self, processes, named=""):
        for process in processes:
            with contextlib.suppress(psutil.Error):
                if process.name().startswith(named):
                    process.kill()
