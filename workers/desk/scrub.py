"""Taking a job's secrets out of what is held of it: its variables, and its folder on the device."""

import os
import shlex
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import IO

from rigci.workers.agent.masking import Secrets
from rigci.workers.devices.device import DeviceLostError, one_line
from rigci.workers.devices.lease import Lease
from rigci.workers.devices.transfers import retrieve
from rigci.workers.process import system
from rigci.workers.process.commands import Stop
from rigci.workers.workspace.leaks import Leaks

_MOST_BYTES = 4 * 10**9


def without_secrets(
    env: Mapping[str, str], secrets: Mapping[str, str], masks: Secrets
) -> dict[str, str]:
    """Less those too that a step has made of a secret, and those that no shell could take."""
    return {
        name: value
        for name, value in env.items()
        if name not in secrets and masks.mask(value) == value
        if name.isascii() and name.isidentifier() and "\0" not in value
    }


def scrub(lease: Lease, secrets: Mapping[str, str], stop: Stop) -> list[str]:
    """Search every file as an artifact is searched, and remove those that hold one."""
    if lease.tether.bare:
        return []

    def chore(*lines: str) -> bytes:
        status, output = lease.chore(lines, stop)
        if status != 0:
            raise DeviceLostError(one_line(output))
        return output

    enter = f"cd {shlex.quote(lease.folder)}"
    chore("remove_apps")  # Their data cannot be searched.
    listing = chore(enter, "rm -rf ../tmp/* ../tmp/.[!.]* ../tmp/..?*", "find . -type f -print0")
    names = [os.fsdecode(name[2:]) for name in listing.split(b"\0")[:-1]]
    with tempfile.TemporaryDirectory(dir=system.private_temp()) as scratch:
        copies, leaks = Path(scratch, "files"), Leaks(secrets, Path(scratch), stop)
        retrieve(lease, names, copies, _MOST_BYTES, stop, Path(scratch))
        gone = [name for name in names if leaks.holds_secret(name, partial(_read, copies / name))]
    chore(enter, *(f"rm -f {shlex.quote(f'./{name}')}" for name in gone))
    masks = Secrets(list(secrets.values()))
    return [masks.mask(name) for name in gone]


def _read(file: Path) -> IO[bytes]:
    return file.open("rb")
