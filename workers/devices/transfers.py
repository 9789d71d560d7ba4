"""Copying files to and from a device: small ones in one archive, large ones through its store."""

import io
import math
import os
import posixpath
import re
import shlex
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rigci.flows.errors import InputError
from rigci.workers.devices import programs, store
from rigci.workers.devices.device import DeviceLostError, one_line
from rigci.workers.devices.health import megabytes
from rigci.workers.devices.lease import Lease
from rigci.workers.devices.store import LENT_FROM, STORED_FROM, evictions, removal
from rigci.workers.process import system
from rigci.workers.process.commands import Stop

_DAMAGED = 3


@dataclass(frozen=True, kw_only=True)
class Deployed:
    folder: str
    files: int
    sent: int
    """Bytes that crossed the cable."""
    held: int
    """Bytes that the device already had."""


@dataclass(frozen=True, kw_only=True)
class _File:
    source: Path
    name: str
    size: int
    mode: int


class _DeployStoppedError(Exception):
    pass


def deploy(lease: Lease, paths: Mapping[str, Path], to: str | None, stop: Stop) -> Deployed | None:
    """Put each file or empty folder at its name, in the job's folder or in `to`.

    Returns None if `stop` ended it.
    """
    if to and posixpath.isabs(to) and lease.virtual:
        raise InputError(
            f"cannot deploy to {to}: {lease.serial} is a virtual device, which has only the job's "
            "folder; give `to` a relative path"
        )
    try:
        return _Deployment(lease, to or "", stop).run(paths)
    except _DeployStoppedError:
        return None


class _Deployment:
    def __init__(self, lease: Lease, to: str, stop: Stop) -> None:
        self._lease = lease
        self._stop = stop
        self._folder = posixpath.normpath(posixpath.join(lease.folder, to))
        # What lies outside the job's folder outlasts the job, so the store cannot lend it.
        self._lent_from = math.inf if posixpath.isabs(to) else LENT_FROM
        self._launchers: dict[str, bytes] = {}

    def run(self, paths: Mapping[str, Path]) -> Deployed:
        files = [self._describe(name, path) for name, path in paths.items() if path.is_file()]
        small = [file for file in files if file.size < STORED_FROM]
        large: dict[str, list[_File]] = {}
        for file in files:
            if file.size >= STORED_FROM:
                self._check_stop()
                large.setdefault(store.digest(file.source), []).append(file)
        missing = self._make_room(large, sum(file.size for file in small))
        for digest in missing:
            self._send(large[digest][0].source, "admit", digest)
        folders = [name for name, path in paths.items() if path.is_dir()]
        if small or folders or self._launchers:
            self._send_archive(small, folders)
        if large:
            self._chore([line for digest in large for line in self._place(digest, large[digest])])
        sent = sum(file.size for file in small) + sum(large[digest][0].size for digest in missing)
        held = sum(file.size for file in files) - sent
        return Deployed(folder=self._folder, files=len(files), sent=sent, held=held)

    def _describe(self, name: str, source: Path) -> _File:
        try:
            status, machine = source.stat(), programs.machine_of(source)
            mode = system.mode_of(source, status)
        except OSError as error:
            raise InputError(f"cannot read {source}: {error.strerror}") from None
        if machine:
            self._lease.programs[posixpath.basename(name)] = machine
            emulator = programs.emulator_for(machine, self._lease.emulator)
            if emulator:
                hidden = programs.hidden_name(name)
                launcher = programs.launcher(emulator, f"{self._folder}/{hidden}", machine)
                self._launchers[name] = launcher
                name, mode = hidden, mode | 0o500
        return _File(source=source, name=name, size=status.st_size, mode=mode)

    def _make_room(self, large: Mapping[str, Sequence[_File]], small: int) -> list[str]:
        """Evict what must go, and return the hashes that have to be sent."""
        lease = self._lease
        sizes = {digest: files[0].size for digest, files in large.items()}
        if lent := [digest for digest in sizes if digest in lease.lent]:
            self._chore([f"restock {lease.job} {digest}" for digest in lent])
        health = lease.health(sensors=False)
        missing = {name: size for name, size in sizes.items() if health.store.get(name) != size}
        lendable = sum(size for size in sizes.values() if size >= self._lent_from)
        copies = sum(sizes[digest] * len(files) for digest, files in large.items()) - lendable
        # The archive of small files lies beside them while it is unpacked.
        need = sum(missing.values()) + copies + 2 * small
        shortfall = 0 if health.free is None else need + lease.config.health.min_free - health.free
        limit = lease.config.store_size
        # A file that could never fit only passes through, and should not push the others out.
        staying = {name: size for name, size in missing.items() if size <= limit}
        evicted = evictions(health.store | staying, limit, shortfall, keep=sizes)
        room = (health.free or 0) + sum(health.store[digest] for digest in evicted)
        if health.free is not None and need > room:
            raise DeviceLostError(
                f"device {lease.serial} is full: the files need {megabytes(need)}, "
                f"and it has {megabytes(room)} free"
            )
        if evicted:
            self._chore([removal(evicted)])
        return list(missing)

    def _place(self, digest: str, files: Sequence[_File]) -> list[str]:
        lines = []
        for file in files:
            target = f"{self._folder}/{file.name}"
            words = ["copy", digest, f"{file.mode:o}", target]
            if file is files[-1] and file.size >= self._lent_from:
                words = ["lend", *words[1:], self._lease.job]
                self._lease.lent.add(digest)
            lines += [shlex.join(["mkdir", "-p", posixpath.dirname(target)]), shlex.join(words)]
        return lines

    def _send_archive(self, files: Sequence[_File], folders: Sequence[str]) -> None:
        names = [*folders, *self._launchers, *(file.name for file in files)]
        parents = {str(parent) for name in names for parent in PurePosixPath(name).parents}
        with tempfile.TemporaryDirectory(dir=system.private_temp()) as scratch:
            archive = Path(scratch, "files.tar")
            with tarfile.open(archive, "w", format=tarfile.GNU_FORMAT) as tar:
                for name in sorted({*folders, *parents} - {"."}):
                    tar.addfile(_member(name, 0, 0o755, kind=tarfile.DIRTYPE))
                for name, text in self._launchers.items():
                    tar.addfile(_member(name, len(text), 0o755), io.BytesIO(text))
                for file in files:
                    with file.source.open("rb") as content:
                        member = _member(file.name, file.size, file.mode)
                        member.mtime = int(os.fstat(content.fileno()).st_mtime)
                        tar.addfile(member, content)
            self._send(archive, "unpack", store.compute(archive), self._folder)

    def _send(self, source: Path, chore: str, digest: str, *arguments: str) -> None:
        for _ in range(2):
            arrived = self._lease.send(source, "incoming", self._stop)
            self._check_stop()
            if self._chore([shlex.join([chore, arrived, digest, *arguments])], _DAMAGED) == 0:
                return
            if store.compute(source) != digest:
                raise InputError(f"{source} changed while it was being deployed")
        raise DeviceLostError(
            f"device {self._lease.serial} received {source.name} damaged, twice: check its cable"
        )

    def _chore(self, lines: Sequence[str], tolerated: int = 0) -> int | None:
        status, output = self._lease.chore(lines, self._stop)
        self._check_stop()
        if status not in (0, tolerated):
            raise InputError(f"cannot deploy to {self._folder}: {one_line(output)}")
        return status

    def _check_stop(self) -> None:
        if self._stop():
            raise _DeployStoppedError


def _member(name: str, size: int, mode: int, kind: bytes = tarfile.REGTYPE) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.type = size, mode, kind
    return member


_ARCHIVE = "outgoing.tar"

_NAMES_PER_ARCHIVE = 1000
"""They are arguments of `tar`, and a command can be only so long."""


def retrieve(
    lease: Lease,
    names: Sequence[str],
    target: Path,
    limit: int,
    stop: Stop,
    spare: Path | None = None,
) -> int:
    """Copy files to the same paths under `target`, and return their bytes. `stop` cuts it short.

    They wait in `spare`, which should be out of the job's reach.
    """
    total = 0
    target.mkdir(parents=True, exist_ok=True)
    for start in range(0, len(names), _NAMES_PER_ARCHIVE):
        packed = _pack(lease, names[start : start + _NAMES_PER_ARCHIVE], stop)
        if packed is None:
            break
        digest, size = packed
        if total + size > limit:
            raise InputError(f"the files to pull are over the limit of {megabytes(limit)}")
        with tempfile.TemporaryDirectory(dir=spare or target) as scratch:
            archive = Path(scratch, _ARCHIVE)
            lease.receive(_ARCHIVE, size, archive, stop)
            if stop():
                break
            if store.compute(archive) != digest:
                raise DeviceLostError(f"files from device {lease.serial} arrived damaged")
            total += _unpack(archive, target.parent.resolve() / target.name)
    return total


def _pack(lease: Lease, names: Sequence[str], stop: Stop) -> tuple[str, int] | None:
    archive = f"jobs/{lease.job}/own/{_ARCHIVE}"
    # Without the variable, macOS adds a `._` file for each that has attributes.
    tar = "COPYFILE_DISABLE=1 tar -cf - " + shlex.join(f"./{name}" for name in names)
    status, output = lease.chore(
        [
            f"(cd {shlex.quote(lease.folder)} && {tar}) >{archive}",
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
    with _pinned(path.parent) as folder:
        if not folder.resolve().is_relative_to(target):
            raise _refusal(member, "it leads out of the workspace")
        # The workspace's own file may be read-only, or a link to another.
        (path := folder / path.name).unlink(missing_ok=True)
        if member.issym():
            path.symlink_to(member.linkname)
        elif content := tar.extractfile(member):
            with path.open("xb") as file:
                shutil.copyfileobj(content, file, 1 << 20)
                os.chmod(path if sys.platform == "win32" else file.fileno(), member.mode & 0o777)
        else:
            raise _refusal(member, "it is not a regular file")


@contextmanager
def _pinned(folder: Path) -> Iterator[Path]:
    """What a job has left running could put a link in a folder's place at any moment."""
    if sys.platform != "linux":
        yield folder
        return
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield system.place_of(descriptor)
    finally:
        os.close(descriptor)


def _refusal(member: tarfile.TarInfo, cause: str) -> InputError:
    return InputError(f"cannot pull {member.name.removeprefix('./')}: {cause}")
