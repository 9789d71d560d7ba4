"""Which processor a deployed program is for, and running it through an emulator."""

import platform
import re
import shlex
import shutil
from pathlib import Path

from rigci.workers.devices.config import AUTO

_ELF_MACHINES = {
    3: "i386",
    21: "ppc64",
    22: "s390",
    40: "arm",
    62: "x86_64",
    164: "hexagon",
    183: "aarch64",
    243: "riscv64",
}
_UNAME_MACHINES = {"arm64": "aarch64", "amd64": "x86_64", "i686": "i386"}
_LIBRARY = re.compile(r"\.so(\.\d+)*$")
# As dash, busybox, mksh, bash and qemu say it.
_CANNOT_RUN = re.compile(
    rb"exec format error|syntax error|not executable|cannot execute|invalid ELF|\x7fELF",
    re.IGNORECASE,
)


def machine_of(path: Path) -> str | None:
    """The architecture of an ELF program; None for a library, a script or data."""
    with path.open("rb") as file:
        header = file.read(20)
    if header[:4] != b"\x7fELF" or len(header) < 20 or _LIBRARY.search(path.name):
        return None
    number = int.from_bytes(header[18:20], "big" if header[5] == 2 else "little")
    return _ELF_MACHINES.get(number, f"ELF machine {number}")


def normal_machine(uname: str) -> str:
    name = uname.lower()
    return "arm" if name.startswith("armv") else _UNAME_MACHINES.get(name, name)


def emulator_for(machine: str, configured: tuple[str, ...]) -> tuple[str, ...]:
    if configured != AUTO:
        return configured
    if machine == normal_machine(platform.machine()):
        return ()
    found = shutil.which(f"qemu-{machine}") or shutil.which(f"qemu-{machine}-static")
    return (found,) if found else ()


def hidden_name(path: str) -> str:
    """Where a program lies while a launcher has its name. Beside it, so that $ORIGIN holds."""
    folder, slash, name = path.rpartition("/")
    return f"{folder}{slash}.{name}.emulated"


def is_hidden(path: str) -> bool:
    return re.search(r"(^|/)\.[^/]+\.emulated$", path) is not None


def launcher(emulator: tuple[str, ...], program: str, machine: str) -> bytes:
    lines = ["#!/bin/sh", 'export QEMU_ARGV0="$0"']
    # Where Debian's cross compilers keep the libraries of a dynamically linked program.
    libraries = Path(f"/usr/{machine}-linux-gnu")
    if libraries.is_dir():
        lines.append(f'export QEMU_LD_PREFIX="${{QEMU_LD_PREFIX:-{libraries}}}"')
    lines.append(f'exec {shlex.join([*emulator, program])} "$@"\n')
    return "\n".join(lines).encode(errors="surrogateescape")


def refused(programs: dict[str, str], machine: str, output: bytes) -> tuple[str, str] | None:
    """The name and architecture of a foreign program that `output` says could not be run."""
    for line in filter(_CANNOT_RUN.search, output.splitlines()):
        for name, built_for in programs.items():
            if built_for != machine and name.encode(errors="surrogateescape") in line:
                return name, built_for
    return None
