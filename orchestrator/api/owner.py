"""Whether a connection over loopback comes from the user who runs this process."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil

Address = tuple[str, int]

_MAPPED = bytes(10) + b"\xff\xff"


def is_own(client: Address, server: Address) -> bool:
    if sys.platform != "linux":
        return is_held_by_own_process(client, server)
    # The kernel may skip a row while the table changes.
    return any(_in_table(client, server, os.geteuid()) for _ in range(3))


def _in_table(client: Address, server: Address, own: int) -> bool:
    """Unlike a list of processes, it also shows whose the sockets of an SSH tunnel are."""
    for name, prefix in (("tcp", b""), ("tcp6", _MAPPED)):
        ends = f" {_as_listed(client, prefix)} {_as_listed(server, prefix)} "
        with suppress(FileNotFoundError), Path("/proc/net", name).open() as table:
            for row in filter(lambda row: ends in row, table):
                user, _, inode = row.split()[7:10]
                # A socket that its process has closed has no inode, and is listed as root's.
                if inode != "0":
                    return user == str(own)
    return False


def _as_listed(address: Address, prefix: bytes) -> str:
    words = memoryview(prefix + socket.inet_aton(address[0])).cast("I")
    return "".join(f"{word:08X}" for word in words) + f":{address[1]:04X}"


def is_held_by_own_process(client: Address, server: Address) -> bool:
    user = psutil.Process().username()
    for process in psutil.process_iter(["username"]):
        with suppress(psutil.Error):
            sockets = process.net_connections("tcp4") if process.info["username"] == user else ()
            if any((one.laddr, one.raddr) == (client, server) for one in sockets):
                return True
    return False
