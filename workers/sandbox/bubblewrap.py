"""One bubblewrap sandbox for a job's whole life, made when its first command needs it."""

import contextlib
import functools
import os
import shutil
import signal
import socket
import struct
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import IO

import psutil

from rigci.flows.errors import RigciError
from rigci.workers.devices.programs import machine_of
from rigci.workers.process import system
from rigci.workers.process.commands import (
    GRACE,
    Command,
    Running,
    Sandbox,
    marked,
    new_mark,
)
from rigci.workers.sandbox.network import Network
from rigci.workers.sandbox.view import INIT, View

# The job's own variables reach only its commands: one such as LD_PRELOAD would act outside.
_OWN_VARIABLES = ("PATH", "LD_LIBRARY_PATH")
_ANSWER_SECONDS = 60
_CAP_SYS_ADMIN = 21
# What installing packages takes. Without the others, root cannot lift the mounts that hide files.
_ROOT_KEEPS = "CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETGID SETUID SYS_CHROOT"
_SYSTEM_CALLS = {
    # recvmsg, setsid, execve
    "x86_64": "47 112 59",
    "aarch64": "212 157 221",
    "riscv64": "212 157 221",
    "arm": "297 66 11",
    "i386": "372 66 11",
    "ppc64": "342 66 11",
    "s390": "372 66 11",
}


class SandboxError(RigciError):
    """The worker cannot make a sandbox, or has lost one."""


class Bubblewrap(Sandbox):
    counts_processes = True

    def __init__(self, view: View, network: Network | None = None) -> None:
        """Without a `network`, it has the host's."""
        self._view = view
        self._network = network
        self._held = contextlib.ExitStack()
        self._open: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._used = False

    def warm_up(self) -> None:
        self._open = self._open or self._launch()

    def for_chores(self, *writable: Path) -> Sandbox:
        network = self._network and replace(self._network, phone=None)
        return Bubblewrap(self._view.plus(View(writable=writable)), network) if writable else self

    def start(self, command: Command) -> Running:
        orders = _orders(command)
        process, control = self._open = self._open or self._launch()
        first, self._used = not self._used, True
        try:
            child = _Child(control, command)
        except OSError:
            self._open = None
            said = _end(process, control).decode(errors="replace")
            self.close()
            what = "cannot be made" if first else "has ended"
            raise SandboxError(f"the job's sandbox {what}: {said or 'it was killed'}") from None
        if first and self._network:
            try:
                self._held.enter_context(self._network.attach(process.pid, user_is_root=True))
            except BaseException:
                child.close()
                self.close()
                raise
        child.send(orders)
        return child

    def close(self) -> None:
        with self._held:
            if self._open:
                _end(*self._open)
            self._open, self._used = None, False

    def _launch(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        bwrap = _bubblewrap(os.environ.get("PATH"))
        argv = [bwrap, "--unshare-pid", "--as-pid-1", "--new-session", "--cap-drop", "ALL"]
        if self._network:
            # The network belongs to an outer user namespace, so that the job cannot change it.
            argv = ["unshare", "--map-root-user", "--net", *argv]
            argv += ["--unshare-user", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
            argv += ["--uid", str(os.getuid()), "--gid", str(os.getgid())]
        elif os.getuid() == 0:
            argv += [] if _may_mount() else ["--unshare-user"]  # Which bubblewrap adds for others.
            argv += [word for name in _ROOT_KEEPS.split() for word in ("--cap-add", f"CAP_{name}")]
        argv += [*self._view.arguments(), "--chdir", "/", *_init()]
        env = {name: os.environ[name] for name in _OWN_VARIABLES if name in os.environ}
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                argv,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=marked(env, new_mark()),
                **system.DETACHED,
            )
        return process, ours


@functools.cache
def _bubblewrap(search_path: str | None) -> str:
    if not (program := shutil.which("bwrap", path=search_path)):
        raise SandboxError("bubblewrap is not installed")
    return program


@functools.cache
def _init() -> list[str]:
    """With the system's own Perl, which every sandbox shows."""
    if not (perl := shutil.which("perl", path=os.defpath) or shutil.which("perl")):
        raise SandboxError("perl is not installed")
    if (machine := machine_of(Path(perl))) not in _SYSTEM_CALLS:
        raise SandboxError(f"{perl} is built for none of {', '.join(_SYSTEM_CALLS)}")
    return [perl, str(INIT), *_SYSTEM_CALLS[machine].split()]


@functools.cache
def _may_mount() -> bool:
    """Root in a container may not."""
    held = Path("/proc/self/status").read_bytes().partition(b"CapEff:")[2].split()[0]
    return bool(int(held, 16) >> _CAP_SYS_ADMIN & 1)


def _end(process: subprocess.Popen[bytes], control: socket.socket) -> bytes:
    """Once its process 1 has gone, so have all the others. Returns bubblewrap's complaint."""
    assert process.stderr
    control.close()
    with process:
        if not system.wait_for_exit(process.pid, GRACE):
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(process.pid).children():
                    child.kill()
        os.set_blocking(process.stderr.fileno(), False)
        return (process.stderr.read(2000) or b"").strip()


def _orders(command: Command) -> bytes:
    argv = [os.fsencode(word) for word in command.argv]
    env = [os.fsencode(f"{name}={value}") for name, value in command.env.items()]
    folders = [""] if b"/" in argv[0] else os.get_exec_path(command.env)
    programs = [os.path.join(os.fsencode(folder), argv[0]) for folder in folders]
    counts = (b"%d" % len(programs), b"%d" % len(argv))
    words = [os.fsencode(command.cwd or "/"), *counts, *programs, *argv, *env]
    if b"\0" in b"".join(words):
        raise command.refusal("embedded null byte")
    return b"\0".join(words)


class _Child:
    """A command in the sandbox. Whatever comes from there is a job's word, and only a number."""

    def __init__(self, control: socket.socket, command: Command) -> None:
        self.returncode: int | None = None
        self.was_last = False
        self.stdout: IO[bytes] | None = None
        self.stderr: IO[bytes] | None = None
        self._command = command
        self._line, theirs = socket.socketpair()
        with contextlib.ExitStack() as failing:
            failing.callback(self.close)
            self._line.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            self._line.settimeout(_ANSWER_SECONDS)
            with theirs, contextlib.ExitStack() as given:
                self.stdout, output = _pipe(given)
                self.stderr, errors = _pipe(given) if command.split else (None, output)
                streams = [theirs.fileno(), command.stdin.fileno(), output, errors]
                socket.send_fds(control, [b"!"], streams)
            said, attached, _, _ = self._line.recvmsg(1, socket.CMSG_SPACE(12))
            if said != b"!":
                raise ConnectionError
            # The kernel gives the sender's id as this namespace knows it.
            self.pid: int = struct.unpack("3i", attached[0][2])[0]
            failing.pop_all()

    def send(self, orders: bytes) -> None:
        system.stamp(self.pid, self._command.mark)
        with contextlib.suppress(OSError):  # It was killed, which its status will say.
            self._line.sendall(orders)
            self._line.shutdown(socket.SHUT_WR)

    def exit_descriptor(self) -> int | None:
        return os.dup(self._line.fileno())

    def poll(self) -> int | None:
        return self.wait() if system.readable([self._line.fileno()], 0) else self.returncode

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            self.returncode = -signal.SIGKILL  # With the whole sandbox, unless it says otherwise.
            with contextlib.suppress(OSError, ValueError, OverflowError):
                what, _, rest = self._line.recv(100).partition(b" ")
                if rest:
                    why = os.strerror(int(rest.partition(b" ")[0]))
                    raise self._command.refusal(why, of_folder=what == b"folder")
                self.returncode = max(-signal.SIGRTMAX, min(int(what.rstrip(b"+")), 255))
                self.was_last = not what.endswith(b"+")
        return self.returncode

    def close(self) -> None:
        for file in (self._line, self.stdout, self.stderr):
            if file:
                file.close()


def _pipe(given: contextlib.ExitStack) -> tuple[IO[bytes], int]:
    reader, writer = os.pipe()
    given.callback(os.close, writer)
    return open(reader, "rb", buffering=0), writer
