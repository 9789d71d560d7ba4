"""Packing mirrors, and dropping the commits that nothing needs any more."""

import logging
import shutil
import time
from collections.abc import Collection

from filelock import FileLock

from orchestrator.farm import Farm
from orchestrator.files.mirrors import GitError, Mirror
from orchestrator.operations.duties import ages_of
from orchestrator.store import expiry

logger = logging.getLogger(__name__)

_ANCHOR = "refs/rigci/kept"


def pack_mirrors(farm: Farm) -> None:
    lifetime = farm.config.keep.mirrors
    # Git stamps its files by this host's clock, which need not be the database's.
    cutoff = min(ages_of(farm).cutoff(lifetime).safe_time(), time.time() - lifetime)
    for path in sorted(farm.config.data.glob("mirrors/*.git")):
        with farm.read() as db:
            needed = expiry.needed_commits(db, path.stem)
        if not (needed or path.stem in farm.config.repos) and path.stat().st_mtime < cutoff:
            shutil.rmtree(path)
            logger.info("retention deleted the mirror of %s", path.stem, extra={"repo": path.stem})
            continue
        try:
            _pack(farm.mirror(path.stem), needed, cutoff)
        except GitError as error:
            logger.error("cannot pack %s: %s", path, error, extra={"repo": path.stem})


def _pack(mirror: Mirror, needed: Collection[str], cutoff: float) -> None:
    with FileLock(f"{mirror.path}.lock"):
        _anchor(mirror, needed)
        listed = mirror.git(
            "for-each-ref", "--format=%(objectname) %(refname)", "refs/pull", "refs/local"
        )
        refs = (line.split() for line in listed.splitlines())
        unneeded = "".join(f"delete {ref}\n" for commit, ref in refs if commit not in needed)
        mirror.git("update-ref", "--stdin", stdin=unneeded.encode())
    # Outside the lock, since it may take minutes; git spares what a fetch adds meanwhile.
    mirror.git("gc", "--quiet", f"--prune=@{int(max(cutoff, 1))} +0000")
    mirror.git("update-ref", "-d", _ANCHOR)


def _anchor(mirror: Mirror, commits: Collection[str]) -> None:
    """One commit with all the others as its parents; a ref for each would slow every fetch."""
    found = mirror.git("cat-file", "--batch-check", stdin="\n".join(commits).encode())
    lines = [
        f"tree {mirror.git('mktree')}",
        *(f"parent {line.split()[0]}" for line in found.splitlines() if " commit " in line),
        *(f"{role} rigci <rigci@localhost> 0 +0000" for role in ("author", "committer")),
        "\nThe commits of kept runs\n",
    ]
    text = "\n".join(lines).encode()
    anchor = mirror.git("hash-object", "-t", "commit", "-w", "--stdin", stdin=text)
    mirror.git("update-ref", _ANCHOR, anchor)
