"""Copying files from a job's folder on a device to the host."""

import os
import re
import shlex
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from flows.errors import InputError
from workers.devices import digests
from workers.devices.device import one_line
from workers.devices.errors import DeviceLostError
from workers.devices.health import megabytes
from workers.devices.lease import Lease
from workers.processes import Stop

_ARCHIVE = "outgoing.tar"
_NAMES_PER_ARCHIVE = 1000
"""They are arguments of `tar`, and a command can be only so long."""


def retrieve(lease: Lease, names: Sequence[str], target: Path, limit: int, stop: Stop) -> int:
    """Copy files to the same paths under `target`, and return their bytes. `stop` cuts it short."""
    total = 0
    for start in range(0, len(names), _NAMES_PER_ARCHIVE):
        packed = _pack(lease, names[start : start + _NAMES_PER_ARCHIVE], stop)
        if packed is None:
            break
        digest, size = packed
        if total + size > limit:
            raise InputError(f"the files to pull are over the limit of {megabytes(limit)}")
        with tempfile.TemporaryDirectory(prefix=".rigci-", dir=target) as scratch:
            archive = Path(scratch, _ARCHIVE)
            lease.receive(_ARCHIVE, size, archive, stop)
            if stop():
                break
            if digests.compute(archive) != digest:
                raise DeviceLostError(f"files from device {lease.serial} arrived damaged")
            total += _unpack(archive, target)
    return total


def _pack(lease: Lease, names: Sequence[str], stop: Stop) -> tuple[str, int] | None:
    archive = f"jobs/{lease.job}/own/{_ARCHIVE}"
    members = shlex.join(f"./{name}" for name in names)
    status, output = lease.chore(
        [
            f"(cd {shlex.quote(lease.folder)} && tar -cf - {members}) >{archive}",
            f"digest {archive}",
            f"wc -c <{archive}",
        ],
        stop,
    )
    if status is None:
        return None
    found = re.search(rb"([0-9a-f]{64})\D+(\d+)\s*$", output)
    if status or not found:
        raise InputError(f"cannot read the files on the device: {one_line(output)}")
    return found[1].decode(), int(found[2])


def _unpack(archive: Path, target: Path) -> int:
    total = 0
    with tarfile.open(archive) as tar:
        for member in tar:
            name = os.path.normpath(member.name)
            try:
                tarfile.data_filter(member, str(target))
                # The workspace's own file may be read-only, or a link to another.
                (target / name).unlink(missing_ok=True)
                tar.extract(member, target, filter="data")
            except tarfile.SpecialFileError:
                raise InputError(f"cannot pull {name}: it is not a regular file") from None
            except tarfile.FilterError:
                raise InputError(f"cannot pull {name}: it leads out of the workspace") from None
            except (IsADirectoryError, NotADirectoryError, FileExistsError, PermissionError) as bad:
                raise InputError(f"cannot pull {name} to the workspace: {bad.strerror}") from None
            total += member.size
    return total
