"""Deleting the workspaces, mirrors and caches that are old, too large, or in a full disk's way."""

import contextlib
import os
from pathlib import Path

from flows.aging import Ages, read_clock
from workers import system
from workers.config import Keep
from workers.workdir import BRANCH_AREA, TRASH, Workdir, try_lock


def ages_of(workdir: Workdir, now: float) -> Ages:
    return read_clock(workdir.path, now, lambda: max(_last_uses(workdir).values(), default=None))


def _last_uses(workdir: Workdir) -> dict[Path, float]:
    return {area: area.stat().st_mtime for area in workdir.repos.glob("*/*")}


def sweep(workdir: Workdir, keep: Keep, min_free: int, now: float) -> None:
    """Never touches an area in which a job runs, in this process or another."""
    _empty_trash(workdir)
    ages, used = ages_of(workdir, now), _last_uses(workdir)
    # Pull requests go before branches, and the longest unused first.
    for area in sorted(used, key=lambda area: (area.name == BRANCH_AREA, used[area])):
        lifetime = keep.branches if area.name == BRANCH_AREA else keep.pulls
        if ages.cutoff(lifetime).is_old(used[area]) or workdir.free_bytes() < min_free:
            _discard(workdir, area, area)
        elif _size(area / "cache") > keep.cache_size:
            _discard(workdir, area, area / "cache")


def _discard(workdir: Workdir, area: Path, folder: Path) -> None:
    with workdir.entrance:
        for path in area.glob("slot-*.lock"):
            if not (lock := try_lock(path)):
                return
            lock.release()
        workdir.throw_away(folder)
    _empty_trash(workdir)


def _empty_trash(workdir: Workdir) -> None:
    for trash in workdir.path.glob(f"{TRASH}*"):
        with contextlib.suppress(OSError):
            system.remove(trash)


def _size(top: Path) -> int:
    total = 0
    for folder, _, names in os.walk(top):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.lstat(os.path.join(folder, name)).st_size
    return total
