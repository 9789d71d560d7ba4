"""Hosts on a bridge, each a network namespace whose cable can be pulled.

The bridge is in a namespace of its own too, so the machine's network is never touched. None has a
name, so the kernel removes each with its last process, however the run ends.
"""

import os
import subprocess
import sys

from tests.programs import need

HUB = "10.77.0.1"
_OUTSIDE = "CHAOS_OUTER_NETWORK"


def _own():
    return os.readlink("/proc/self/ns/net")


def leave_the_machine_s_network():
    """Start this program again in an empty namespace, unless that has been done."""
    if _OUTSIDE not in os.environ:
        rights = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
        command = [need("unshare"), "--net", *rights, sys.executable, *sys.orig_argv[1:]]
        os.execve(command[0], command, os.environ | {_OUTSIDE: _own(), "no_proxy": "*"})


def _ip(*commands, prefix=()):
    subprocess.run([*prefix, need("ip"), "-b", "-"], input="\n".join(commands).encode(), check=True)


class Host:
    """Commands run there after `prefix`."""

    def __init__(self, number):
        self.address = f"10.77.0.{number}"
        self._cable = f"cable{number}"
        self._holder = subprocess.Popen(
            [need("unshare"), "--net", "sh", "-c", "echo; read _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._holder.stdout.readline()
        self.prefix = [need("nsenter"), f"--net=/proc/{self._holder.pid}/ns/net"]
        _ip(
            f"link add name {self._cable} type veth peer name eth0 netns {self._holder.pid}",
            f"link set dev {self._cable} master hub up",
        )
        up = (f"link set dev {name} up" for name in ("lo", "eth0"))
        _ip(f"address add {self.address}/24 dev eth0", *up, prefix=self.prefix)

    def unplug(self):
        _ip(f"link set dev {self._cable} down")

    def plug(self):
        _ip(f"link set dev {self._cable} up")

    def close(self):
        self._holder.communicate()


class Network:
    """This process, and all that it starts on no host, are at `HUB`."""

    def __init__(self):
        assert os.environ.get(_OUTSIDE, _own()) != _own(), "this is the machine's own network"
        self._hosts = []
        _ip(
            "link set dev lo up",
            "link add name hub address 02:00:00:00:00:01 type bridge",
            f"address add {HUB}/24 dev hub",
            "link set dev hub up",
        )

    def host(self):
        self._hosts.append(Host(len(self._hosts) + 2))
        return self._hosts[-1]

    def close(self):
        for host in self._hosts:
            host.close()
