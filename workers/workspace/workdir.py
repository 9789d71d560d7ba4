"""A worker's folder: its layout, the locks by which processes share it, and its retention.

repos/REPO/TRUST/        an area: all that code of one trust may write
    mirror/  cache[-NAME][+SECRETS]/
    slot-1.lock  slot-1/{work/FOLDER, scratch, indexes, parked, cache-name}
"""

import contextlib
import hashlib
import itertools
import logging
import math
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

from rigci.flows.aging import Ages, read_clock
from rigci.flows.wire.spec import Trust
from rigci.flows.wire.worker import DEFAULT_CACHE, Assignment
from rigci.workers.agent.uplink import StoppedError
from rigci.workers.config import Keep
from rigci.workers.process import system
from rigci.workers.process.commands import Stop

BRANCH_AREA = Trust().key

TRASH = ".rigci-trash-"

_FULL_BYTES = 8 << 20
"""A step that fails with less than this left has probably failed for that."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Slot:
    """The folders of one running job."""

    workdir: "Workdir"
    folder: Path
    workspace: Path
    cache: Path

    @property
    def mirror(self) -> Path:
        return self.folder.parent / "mirror"

    @property
    def branch_mirror(self) -> Path:
        return self.folder.parent.parent / BRANCH_AREA / "mirror"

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
        # Tools look for settings in the folders above, where another branch's job could write.
        for left in (self.scratch, *self.workspace.parent.glob("*")):
            if left != self.workspace:
                self.workdir.clear(left)
        for folder in (self.workspace, self.scratch, self.cache):
            folder.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(PermissionError):
            os.utime(self.cache)


class Workdir:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.repos = self.path / "repos"
        self.entrance = FileLock(self.path / "repos.lock", poll_interval=0.002)
        """Held for a moment by whoever enters an area or takes one away."""
        self._taken: set[Path] = set()
        """The slots of this process's jobs, whose locks need not be tried."""
        self._last_full = -math.inf

    def free_bytes(self) -> int:
        self.path.mkdir(parents=True, exist_ok=True)
        if (free := shutil.disk_usage(self.path).free) < _FULL_BYTES:
            self._last_full = time.monotonic()
        return free

    def was_full(self, since: float) -> bool:
        """Also if there is room again, as there is soon after `sweep` has seen the lack."""
        self.free_bytes()
        return self._last_full >= since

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
        cache = area / cache_name(assignment.cache, assignment.secrets)
        with contextlib.ExitStack() as held:
            with self.entrance:
                area.mkdir(parents=True, exist_ok=True)
                os.utime(area)
                folders = (area / f"slot-{number}" for number in itertools.count(1))
                tried = ((f, try_lock(Path(f"{f}.lock"))) for f in folders if f not in self._taken)
                folder, lock = next((one, lock) for one, lock in tried if lock)
                self._taken.add(folder)
                held.callback(self._taken.discard, folder)
                held.callback(lock.release)
                folder.mkdir(exist_ok=True)
                # A file that is written over is flushed to the disk, and a new one is not.
                system.write_anew(folder / "cache-name", cache.name.encode())
            slot = Slot(self, folder, folder / "work" / _folder_name(assignment.folder), cache)
            try:
                yield slot
            finally:
                # It may hold secrets. What cannot go now goes before the slot's next job.
                with contextlib.suppress(OSError):
                    system.remove(slot.scratch)

    def users(self, folder: Path) -> dict[Path, int]:
        """The slots whose jobs have this area or cache, and since when. Hold the entrance."""
        is_area, found = folder.parent.parent == self.repos, {}
        for path in (folder if is_area else folder.parent).glob("slot-*.lock"):
            note = path.with_suffix("") / "cache-name"
            if lock := try_lock(path):
                lock.release()
            elif not note.exists():
                found[note.parent] = time.time_ns()
            elif is_area or note.read_text() == folder.name:
                found[note.parent] = note.stat().st_mtime_ns
        return found


def cache_name(name: str, secrets: Iterable[str]) -> str:
    """What a job leaves there may hold its secrets, so it shares with jobs that get the same."""
    names = " ".join(sorted(secrets)).encode()
    suffix = f"+{hashlib.sha256(names).hexdigest()[:16]}" if names else ""
    return _folder_name(f"cache-{name}" if name else "cache") + suffix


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


def ages_of(workdir: Workdir, now: float) -> Ages:
    return read_clock(workdir.path, now, lambda: max(_last_uses(workdir).values(), default=None))


def _last_uses(workdir: Workdir) -> dict[Path, float]:
    return {area: area.stat().st_mtime for area in workdir.repos.glob("*/*")}


def sweep(workdir: Workdir, keep: Keep, min_free: int, now: float) -> None:
    """Never touches what a running job has, in this process or another."""
    _empty_trash(workdir)
    ages, used = ages_of(workdir, now), _last_uses(workdir)
    for cache in workdir.repos.glob("*/*/cache*"):
        with contextlib.suppress(FileNotFoundError):
            if size_of(cache) > keep.cache_size:
                _discard(workdir, cache)
            elif cache.parent.name == BRANCH_AREA:
                used[cache] = cache.stat().st_mtime
    # What lasts long goes last, and the longest unused first.
    for folder in sorted(used, key=lambda folder: (_lasts(folder), used[folder])):
        lifetime = keep.branches if _lasts(folder) else keep.pulls
        if ages.cutoff(lifetime).is_old(used[folder]) or workdir.free_bytes() < min_free:
            _discard(workdir, folder)


def _lasts(folder: Path) -> bool:
    name = folder.name.partition("+")[0]
    return name in (BRANCH_AREA, cache_name("", ()), cache_name(DEFAULT_CACHE, ()))


def _discard(workdir: Workdir, folder: Path) -> None:
    with workdir.entrance:
        if folder.exists() and not workdir.users(folder):
            workdir.throw_away(folder)
    _empty_trash(workdir)


def _empty_trash(workdir: Workdir) -> None:
    for trash in workdir.path.glob(f"{TRASH}*"):
        with contextlib.suppress(OSError):
            system.remove(trash)


def size_of(top: Path) -> int:
    total = 0
    for folder, _, names in os.walk(top):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.lstat(os.path.join(folder, name)).st_size
    return total
