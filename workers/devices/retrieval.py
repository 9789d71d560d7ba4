"""Copying files from a job's folder on a device to the host."""

import os
import re
import shlex
import shutil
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
    target.mkdir(parents=True, exist_ok=True)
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
            total += _unpack(archive, target.resolve())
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
    with tarfile.open(archive) as tar:
        for member in tar:
            try:
                _extract(tar, member, target)
            except (IsADirectoryError, NotADirectoryError, FileExistsError, PermissionError) as bad:
                raise _refusal(member, f"the workspace has no place for it: {bad}") from None
        return sum(member.size for member in tar)


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, target: Path) -> None:
    path = Path(os.path.normpath(target / member.name))
    reached = [path.parent, path.parent / member.linkname] if member.issym() else [path.parent]
    if not all(Path(os.path.realpath(each)).is_relative_to(target) for each in reached):
        raise _refusal(member, "it leads out of the workspace")
    path.parent.mkdir(parents=True, exist_ok=True)
    # The workspace's own file may be read-only, or a link to another.
    path.unlink(missing_ok=True)
    if member.issym():
        path.symlink_to(member.linkname)
    elif content := tar.extractfile(member):
        with path.open("wb") as file:
            shutil.copyfileobj(content, file, 1 << 20)
        path.chmod(member.mode & 0o777)
    else:
        raise _refusal(member, "it is not a regular file")


def _refusal(member: tarfile.TarInfo, cause: str) -> InputError:
    return InputError(f"cannot pull {member.name.removeprefix('./')}: {cause}")
