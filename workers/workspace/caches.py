"""Starting a new cache as a copy of the default branch's."""

import contextlib
import os
import shutil
import stat
import time
from collections.abc import Callable
from pathlib import Path

from rigci.flows.errors import InputError
from rigci.flows.wire.worker import DEFAULT_CACHE, Assignment
from rigci.workers.agent.uplink import CHUNK_BYTES, StoppedError
from rigci.workers.process.commands import Stop, deadline
from rigci.workers.workspace.globs import Bounds
from rigci.workers.workspace.workdir import BRANCH_AREA, Slot, cache_name, locked, size_of

TIED_TO_THEIR_PLACE = {
    *("pyvenv.cfg", "conda-meta", "CMakeCache.txt", "config.status", "meson-private"),
    "DO_NOT_BUILD_HERE",  # Bazel's output base.
}
"""A folder with one of these holds its own path, so its copy would use the original, or fail."""
SHARE_OF_TIMEOUT = 0.25


def warm(slot: Slot, assignment: Assignment, stop: Stop, say: Callable[[str], None]) -> None:
    """A job never starts from the cache of one that had a secret which it lacks."""
    area, workdir = slot.folder.parent, slot.workdir
    names = (cache_name(DEFAULT_CACHE, secrets) for secrets in (assignment.secrets, ()))
    source = next(filter(Path.is_dir, (area.with_name(BRANCH_AREA) / name for name in names)), None)
    if not (assignment.warm and source) or slot.cache.exists():
        return
    late = deadline(assignment.spec.job.timeout * SHARE_OF_TIMEOUT)
    draft = slot.scratch.with_name("new-cache")
    try:
        with locked(area / "warming.lock", lambda: stop() or late()):
            if slot.cache.exists():
                return
            if size_of(source) > workdir.free_bytes() / 2:
                raise OSError("a copy would take over half of the free space")
            workdir.clear(draft)
            with workdir.entrance:
                before = min([time.time_ns(), *workdir.users(source).values()])
            first = source.stat()
            _Copy(source, slot.cache, before, lambda: stop() or late()).folder(source, draft)
            with workdir.entrance:
                # Meanwhile a sweep may have taken the one, or a job that gave up made the other.
                if os.path.samestat(first, source.stat()) and not slot.cache.exists():
                    draft.mkdir(exist_ok=True)
                    draft.rename(slot.cache)
    except (StoppedError, OSError, InputError) as error:
        if stop():
            raise StoppedError from error
        why = str(error) or "a copy takes over a quarter of the job's timeout"
        say(f"rigci: the cache starts empty, and not as the default branch's: {why}")
        with workdir.entrance:
            slot.cache.mkdir(exist_ok=True)
    finally:
        workdir.clear(draft)


class _Copy:
    """It leaves out what has changed from the time `before` on, which may be half written."""

    def __init__(self, top: Path, final: Path, before: int, stop: Stop) -> None:
        self._top, self._final, self._before, self._stop = top, final, before, stop
        self._bounds = Bounds(workspace=top, confined=True)

    def folder(self, source: Path, target: Path) -> None:
        names = os.listdir(source)
        if not TIED_TO_THEIR_PLACE.isdisjoint(names):
            return
        target.mkdir()
        for name in names:
            self._go_on()
            with contextlib.suppress(FileNotFoundError):
                self._entry(source / name, target / name)
        # An empty folder would pass for what a running job is putting there, or one left out.
        if os.listdir(target) or (not names and self._is_old(source)):
            shutil.copystat(source, target)
        else:
            target.rmdir()

    def _entry(self, source: Path, target: Path) -> None:
        mode = source.lstat().st_mode
        if stat.S_ISDIR(mode):
            self.folder(source, target)
        elif stat.S_ISLNK(mode) and self._is_old(source):
            to = source.readlink()
            inside = to.is_relative_to(self._top)
            target.symlink_to(self._final / to.relative_to(self._top) if inside else to)
        elif stat.S_ISREG(mode) and self._is_old(source):
            with self._bounds.open(source) as original:
                with target.open("wb") as copy:
                    for chunk in iter(lambda: original.read(CHUNK_BYTES), b""):
                        self._go_on()
                        copy.write(chunk)
                status = os.fstat(original.fileno())
            if status.st_ctime_ns < self._before:
                os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
                target.chmod(status.st_mode & 0o777)
            else:
                target.unlink()

    def _go_on(self) -> None:
        if self._stop():
            raise StoppedError

    def _is_old(self, path: Path) -> bool:
        return path.lstat().st_ctime_ns < self._before
