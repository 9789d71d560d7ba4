"""The layout of a worker's folder, and the locks that let several processes share it.

repos/REPO/TRUST/        an area: all that code of one trust may write
    mirror/  cache/
    slot-1.lock  slot-1/{work/FOLDER, scratch, indexes, parked}
"""

import contextlib
import logging
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

from flows.wire.spec import Trust
from flows.wire.worker import Assignment
from workers import system
from workers.processes import Stop
from workers.uplink import StoppedError

BRANCH_AREA = Trust().key
TRASH = ".rigci-trash-"
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Slot:
    """The folders of one running job."""

    workdir: "Workdir"
    folder: Path
    workspace: Path

    @property
    def mirror(self) -> Path:
        return self.folder.parent / "mirror"

    @property
    def branch_mirror(self) -> Path:
        return self.folder.parent.parent / BRANCH_AREA / "mirror"

    @property
    def cache(self) -> Path:
        return self.folder.parent / "cache"

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"

    @property
    def indexes(self) -> Path:
        """Git's record of the files that it checked out, kept where no step is sent."""
        return self.folder / "indexes"

    def prepare(self, *, checkout: bool) -> None:
        """A job without a checkout gets the same path, empty, while the files wait next door."""
        parked = self.folder / "parked"
        if self.workspace.is_symlink():
            self.workspace.unlink()
        if checkout and parked.exists():
            self.workdir.clear(self.workspace)
            parked.rename(self.workspace)
        elif not checkout:
            if not parked.exists() and os.path.exists(self.workspace / ".git"):
                self.workspace.rename(parked)
            self.workdir.clear(self.workspace)
        self.workdir.clear(self.scratch)
        for folder in (self.workspace, self.scratch, self.cache):
            folder.mkdir(parents=True, exist_ok=True)


class Workdir:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.repos = self.path / "repos"
        self.entrance = FileLock(self.path / "repos.lock", poll_interval=0.002)
        """Held for a moment by whoever enters an area or takes one away."""

    def free_bytes(self) -> int:
        self.path.mkdir(parents=True, exist_ok=True)
        return shutil.disk_usage(self.path).free

    def clear(self, folder: Path) -> None:
        """Free a folder's name, even if a container has left files of root's in it."""
        try:
            system.remove(folder)
        except PermissionError as error:
            _log.warning("cannot delete %s; moving it to %s*", error.filename, self.path / TRASH)
            self.throw_away(folder)

    def throw_away(self, folder: Path) -> None:
        """Renaming is quick, needs no free space, and leaves nothing half deleted in use."""
        folder.rename(self.path / f"{TRASH}{os.urandom(8).hex()}")

    @contextlib.contextmanager
    def slot(self, assignment: Assignment) -> Iterator[Slot]:
        """The first free slot of the job's area, which is also the likeliest to be warm."""
        area = self.repos / _folder_name(assignment.spec.repo) / assignment.spec.trust.key
        with self.entrance:
            area.mkdir(parents=True, exist_ok=True)
            os.utime(area)
            number = 1
            while not (lock := try_lock(area / f"slot-{number}.lock")):
                number += 1
        folder = area / f"slot-{number}"
        slot = Slot(self, folder, folder / "work" / _folder_name(assignment.folder))
        try:
            yield slot
        finally:
            # It may hold secrets. What cannot go now goes before the slot's next job.
            with contextlib.suppress(OSError):
                system.remove(slot.scratch)
            lock.release()


def try_lock(path: Path) -> FileLock | None:
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


@contextlib.contextmanager
def locked(path: Path, stop: Stop) -> Iterator[None]:
    lock = FileLock(path)
    while not lock.is_locked:
        if stop():
            raise StoppedError
        with contextlib.suppress(Timeout):
            lock.acquire(timeout=0.05, poll_interval=0.005)
    try:
        yield
    finally:
        lock.release()


def _folder_name(name: str) -> str:
    quoted = re.sub(r"[^\w.~ +@-]", lambda found: quote(found[0], safe=""), name)
    return quoted if quoted.strip(".") else f"%{quoted}"
