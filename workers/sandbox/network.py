"""A fork's network: connections go out through slirp4netns, and not to the lab's own services."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from rigci.flows.errors import RigciError
from rigci.workers.devices.config import ADB_PORT
from rigci.workers.process import system
from rigci.workers.sandbox.adbgate import AdbGate, Phone

Address = tuple[str, int | None]
"""A host, and one of its ports or all of them."""

# slirp4netns takes this range for the host itself, and relays DNS at the one address.
_OWN_RANGE, _RESOLVER = "10.0.2.0/24", "10.0.2.3"
_LINK_LOCAL = "169.254.0.0/16"
"""Where clouds hand out a machine's credentials."""
_BRING_UP = """link set lo up
link set tap0 mtu 65520 up
address add 10.0.2.100/24 dev tap0
route add default via 10.0.2.2 dev tap0 onlink
"""
_SECONDS = 30
_LISTEN = (
    f"import socket; server = socket.create_server(('127.0.0.1', {ADB_PORT}));"
    "socket.send_fds(socket.socket(fileno=0), [b'!'], [server.fileno()])"
)


@dataclass(frozen=True, kw_only=True)
class Network:
    closed: Sequence[Address] = ()
    """Besides the host's own addresses."""
    open: Sequence[Address] = ()
    """Exceptions, such as a forge on this host."""
    phone: Phone | None = None
    """The only one that an adb client finds."""

    @contextlib.contextmanager
    def attach(self, pid: int, *, user_is_root: bool) -> Iterator[None]:
        """Connect a process's empty network namespace, which it must not be able to change.

        `user_is_root` says whether the worker's user is root in that process's user namespace.
        """
        enter = [_program("nsenter", "util-linux"), f"--target={pid}", "--net"]
        if not os.path.samefile(f"/proc/{pid}/ns/user", "/proc/self/ns/user"):
            enter += ["--user", *["--preserve-credentials"] * user_is_root]
        ip = [*enter, _program("ip", "iproute2"), "-batch", "-"]
        with contextlib.ExitStack() as held:
            held.enter_context(_slirp(pid))
            _finish(_start(ip), "\n".join([*self._rules(), _BRING_UP]).encode())
            if self.phone:
                ours, theirs = socket.socketpair()
                with ours, theirs:
                    _finish(_start([*enter, sys.executable, "-ISc", _LISTEN], theirs.fileno()))
                    listener = socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])
                held.callback(AdbGate(listener, self.phone).close)
            yield

    def _rules(self) -> Iterator[str]:
        own = [
            (one.address, None)
            for addresses in psutil.net_if_addrs().values()
            for one in addresses
            if one.family == socket.AF_INET
        ]
        for priority, action, places in (
            (1, "lookup main", [f"{_RESOLVER} dport 53"]),
            (2, "prohibit", [_OWN_RANGE, _LINK_LOCAL, *_resolved(self.closed)]),
            (3, "lookup main", _resolved(self.open)),
            (4, "prohibit", _resolved(own)),
        ):
            for place in dict.fromkeys(places):
                yield f"rule add priority {priority} to {place} {action}"


def has_programs() -> bool:
    """Whether the host has what such a network takes. Making one to see costs far more."""
    programs = ("unshare", "nsenter", "ip", "slirp4netns")
    return all(map(_find, programs)) and os.access("/dev/net/tun", os.R_OK | os.W_OK)


def resolver_settings() -> str:
    """For /etc/resolv.conf. The host's own may name a server on its loopback address."""
    lines = []
    with contextlib.suppress(OSError):
        lines = Path("/etc/resolv.conf").read_text(errors="replace").splitlines()
    kept = [line for line in lines if line.startswith(("search", "domain", "options"))]
    return "\n".join([f"nameserver {_RESOLVER}", *kept, ""])


def _resolved(addresses: Sequence[Address]) -> list[str]:
    places = []
    for host, port in addresses:
        with contextlib.suppress(OSError, UnicodeError):  # A board that is off may have no address.
            found = {str(one[4][0]) for one in socket.getaddrinfo(host, None, socket.AF_INET)}
            places += [f"{ip} dport {port}" if port else ip for ip in found if ip[:4] != "127."]
    return places


@contextlib.contextmanager
def _slirp(pid: int) -> Iterator[None]:
    """It ends when its standard input does, and so with the worker."""
    options = ["--mtu=65520", "--disable-host-loopback", "--enable-seccomp"]
    ours, theirs = socket.socketpair()
    with theirs:
        fd = theirs.fileno()
        argv = [_program("slirp4netns", "slirp4netns"), *options, f"--ready-fd={fd}", "--exit-fd=0"]
        process = _start([*argv, str(pid), "tap0"], keep=[fd])
    with ours, process:
        if not (system.readable([ours.fileno()], _SECONDS) and ours.recv(1)):
            _finish(process)
            raise RigciError("a fork's network cannot be made: slirp4netns did not start")
        assert process.stderr
        process.stderr.close()
        try:
            yield
        finally:
            process.kill()


def _find(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")


def _program(name: str, package: str) -> str:
    if found := _find(name):
        return found
    raise RigciError(f"a fork's network cannot be made: {package} is not installed")


def _start(
    argv: Sequence[str], stdin: int = subprocess.PIPE, keep: Sequence[int] = ()
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        argv,
        stdin=stdin,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        pass_fds=keep,
        restore_signals=False,  # So that slirp4netns outlives the pipe of its complaints.
        **system.DETACHED,
    )


def _finish(process: subprocess.Popen[bytes], stdin: bytes | None = None) -> None:
    try:
        said = process.communicate(stdin, _SECONDS)[1].decode(errors="replace")
    except subprocess.TimeoutExpired:
        process.kill()
        said = "it did not end in time"
    if process.wait():
        raise RigciError(f"a fork's network cannot be made: {' '.join(said.split())}")
