"""A job's keyed caches: unpacked before its steps, and packed after they have passed.

An archive's names are those of the flow: `~/.cache/pip/a` is in the job's home folder, and any
other is in the workspace. No link is ever followed, in either direction.
"""

import contextlib
import gzip
import os
import secrets
import stat
import tarfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath

from rigci.flows import globs
from rigci.flows.errors import InputError, RigciError
from rigci.flows.paths import is_below
from rigci.flows.wire.caches import MAX_KEY, CacheAnswer, CacheRequest
from rigci.flows.wire.spec import Artifact, Cache
from rigci.flows.wire.worker import Assignment
from rigci.workers.agent.uplink import CHUNK_BYTES, Channel, StoppedError
from rigci.workers.process import system
from rigci.workers.process.commands import Stop, deadline
from rigci.workers.workspace.artifacts import ArtifactTransfers
from rigci.workers.workspace.caches import SHARE_OF_TIMEOUT, TIED_TO_THEIR_PLACE
from rigci.workers.workspace.leaks import Leaks
from rigci.workers.workspace.workdir import Slot

HOME = "~"
_PARTIAL = "rigci.partial"
_TROUBLE = (StoppedError, RigciError, OSError, EOFError, tarfile.TarError)


class Files:
    """Those that one cache's `paths` name."""

    def __init__(self, paths: Sequence[str], workspace: Path, home: Path, stop: Stop) -> None:
        self._paths, self._workspace, self._home, self.stop = paths, workspace, home, stop
        self.restored: list[Path] = []
        self.newest = 0.0
        """The latest time among them."""
        self._real: set[str] = set()
        self._starts = ["/".join(_start(path)) for path in paths if not path.startswith("!")]
        self._given = {name for name, status in self._walk() if not stat.S_ISDIR(status.st_mode)}
        """Of the checkout, the needed jobs and earlier caches, which are no part of this one."""

    def _place(self, name: str) -> Path:
        top, _, rest = name.partition("/")
        return self._home / rest if top == HOME else self._workspace / name

    def _covers(self, name: str) -> bool:
        parts = name.split("/")
        own = [
            path for path in self._paths if path.lstrip("!").startswith("~/") == (parts[0] == HOME)
        ]
        plain = is_below(name) and {"", "."}.isdisjoint(parts)
        return (
            plain and parts[0].lower() != ".git" and bool(globs.select([name], own, folders=True))
        )

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        """Each folder before what is in it."""
        pending = [one for one in self._starts if _is_real(self._place(one).parent)]
        seen = {".git"}
        while pending:
            if self.stop():
                raise StoppedError
            if (name := pending.pop()) in seen or not os.path.lexists(place := self._place(name)):
                continue
            seen.add(name)
            status = place.lstat()
            if stat.S_ISDIR(status.st_mode):
                inner = [one for one in os.listdir(place) if name or one != HOME]
                pending += [f"{name}/{one}".lstrip("/") for one in sorted(inner, reverse=True)]
            if self._covers(name):
                yield name, status

    def pack(self, target: Path, limit: int) -> list[str]:
        """Returns the folders that are left out. Raises InputError if there is nothing to keep."""
        kinds = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        found = {n: s for n, s in self._walk() if stat.S_IFMT(s.st_mode) in kinds}
        splits = (name.rpartition("/") for name in found if name not in self._given)
        tied = tuple({f"{up}/" for up, _, last in splits if last in TIED_TO_THEIR_PLACE})
        found = {
            name: status
            for name, status in found.items()
            if name not in self._given and not f"{name}/".startswith(tied)
        }
        if all(stat.S_ISDIR(status.st_mode) for status in found.values()):
            why = f"{min(tied)} works only at its own path" if tied else "the job made no such file"
            raise InputError(why)
        size = sum(status.st_size for status in found.values() if stat.S_ISREG(status.st_mode))
        if size > limit:
            raise InputError(f"it has {size:,} bytes, and `limits.caches` is {limit:,}")
        headers = {_PARTIAL: "true"} if tied else {}
        with (
            target.open("wb") as file,
            gzip.GzipFile(secrets.token_hex(16), "wb", 1, file) as packed,
            tarfile.open(fileobj=packed, mode="w", pax_headers=headers) as archive,
        ):
            for name, status in found.items():
                self._add(archive, name, status)
        return sorted(tied)

    def _add(self, archive: tarfile.TarFile, name: str, status: os.stat_result) -> None:
        if self.stop():
            raise StoppedError
        member, place = tarfile.TarInfo(name), self._place(name)
        member.mode, member.mtime = status.st_mode & 0o777, int(status.st_mtime)
        if stat.S_ISREG(status.st_mode):
            member.size = status.st_size
            with place.open("rb") as file:
                archive.addfile(member, file)
            return
        member.type = tarfile.DIRTYPE
        if stat.S_ISLNK(status.st_mode):
            member.type, member.linkname = tarfile.SYMTYPE, os.readlink(place)
            for top, mark in ((self._workspace, ""), (self._home, HOME)):
                if (to := Path(member.linkname)).is_relative_to(top):
                    # Another job has these folders at other paths.
                    inner = PurePosixPath(mark, to.relative_to(top)).as_posix()
                    member.pax_headers = {"rigci.to": inner}
        archive.addfile(member)

    def unpack(self, source: Path) -> bool:
        """It replaces nothing, and leaves nothing if it fails. Returns whether all was kept."""
        now = time.time() - 2
        try:
            with tarfile.open(source, "r:gz") as archive:
                for member in archive:
                    if self.stop():
                        raise StoppedError
                    if not self._covers(member.name):
                        raise InputError(f"it holds {member.name!r}, which is not among its paths")
                    member.mtime = min(member.mtime, now)
                    self.newest = max(self.newest, member.mtime)
                    self._extract(archive, member)
                return _PARTIAL not in archive.pax_headers
        except BaseException:
            for place in self.restored:
                with contextlib.suppress(OSError):
                    system.remove(place)
            raise

    def _extract(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        place = self._place(member.name)
        if (folder := member.name.rpartition("/")[0]) not in self._real:
            if not _is_real(place.parent):
                raise InputError(f"{member.name} would be written through a link")
            place.parent.mkdir(parents=True, exist_ok=True)
            self._real.add(folder)  # It stays so, since nothing is ever replaced.
        if os.path.lexists(place):
            return
        self.restored.append(place)
        if member.isdir():
            place.mkdir(member.mode & 0o777 | 0o700)
        elif member.issym():
            to = member.pax_headers.get("rigci.to")
            place.symlink_to(self._place(to) if to else member.linkname)
        elif member.isfile() and (content := archive.extractfile(member)):
            with place.open("xb") as file:
                while chunk := content.read(CHUNK_BYTES):
                    if self.stop():
                        raise StoppedError
                    file.write(chunk)
            place.chmod(member.mode & 0o777)
            os.utime(place, (member.mtime, member.mtime))


def renew_sources(workspace: Path, caches: Sequence[Files]) -> None:
    """A checkout keeps old times, so make would take another commit's objects as up to date."""
    restored = {place for files in caches for place in files.restored}
    newest = max((files.newest for files in caches), default=0)
    for folder, inner, names in os.walk(workspace) if restored else ():
        inner[:] = [one for one in inner if one != ".git" and Path(folder, one) not in restored]
        for file in {Path(folder, name) for name in names} - restored:
            status = file.lstat()
            if stat.S_ISREG(status.st_mode) and status.st_mtime <= newest + 1:
                os.utime(file)


def _start(glob: str) -> tuple[str, ...]:
    """The names that lead to all that it matches."""
    return tuple(takewhile(lambda part: not globs.WILDCARD.search(part), globs.parts_of(glob)))


def _is_real(folder: Path) -> bool:
    return os.path.realpath(folder) == str(folder)


class KeyedCaches:
    """A cache only saves time, so no trouble with one fails the job."""

    def __init__(
        self, assignment: Assignment, slot: Slot, channel: Channel, say: Callable[[str], None]
    ) -> None:
        self._assignment, self._slot, self._channel, self._say = assignment, slot, channel, say
        self._home = slot.scratch / "home"
        self._folder = slot.folder / "archive"
        self.variables: dict[str, str] = {}
        """For the steps on the host."""
        self._files: list[Files] = []
        self._keys: dict[int, str] = {}
        self._unsaved: list[tuple[int, Cache, Files, int]] = []

    def restore(
        self, env: Mapping[str, str], finish: Callable[[str], str], stop: Stop
    ) -> dict[str, str]:
        """Returns the variables that say which were found. `finish` works out a key."""
        job, hits = self._assignment.spec.job, []
        late = deadline(job.timeout * SHARE_OF_TIMEOUT)
        places = [path for cache in job.caches for path in cache.paths if path.startswith("~/")]
        if places:
            _make_home(self._home, env.get(system.HOME_VARIABLE), places)
            self.variables[system.HOME_VARIABLE] = str(self._home)
        # All keys first, so that none hashes what another cache brings.
        for index, cache in enumerate([_finished(cache, finish) for cache in job.caches]):
            hits.append(False)
            try:
                hits[-1] = self._restore(index, cache, lambda: stop() or late())
            except _TROUBLE as error:
                if stop():
                    raise StoppedError from error
                why = str(error) or "it takes over a quarter of the job's timeout"
                self._say(f"rigci: the cache {cache.key} is not restored: {why}")
            finally:
                system.remove(self._folder)
        renew_sources(self._slot.workspace, self._files)
        variables = {f"RIGCI_CACHE_HIT_{n}": hit for n, hit in enumerate(hits, 1)}
        variables["RIGCI_CACHE_HIT"] = all(hits)
        keys = {f"RIGCI_CACHE_KEY_{n + 1}": self._keys.get(n, "") for n in range(len(hits))}
        return keys | {name: str(hit).lower() for name, hit in variables.items()}

    def _restore(self, index: int, cache: Cache, late: Stop) -> bool:
        files = Files(cache.paths, self._slot.workspace, self._home, late)
        self._files.append(files)
        answer = self._ask(index, cache, late)
        self._unsaved.append((index, cache, files, answer.limit))
        if not answer.archive:
            self._say(f"rigci: there is no cache {cache.key} yet")
            return False
        self._folder.mkdir(exist_ok=True)
        self._transfers(late).download([answer.archive], self._folder)
        whole = files.unpack(self._folder / answer.archive.path)
        self._say(f"rigci: restored the cache {answer.key}")
        self._keys[index] = answer.key or ""
        if answer.key == cache.key:
            self._unsaved.pop()
        return whole and answer.key == cache.key

    def save(self, stop: Stop, *, passed: bool) -> None:
        if not passed or self._assignment.experiment or self._assignment.shard > 1:
            return
        for index, cache, files, limit in self._unsaved:
            try:
                files.stop = stop
                self._save(index, cache, files, limit, stop)
            except _TROUBLE as error:
                why = str(error) or "the job's time is up"
                self._say(f"rigci: the cache {cache.key} is not saved: {why}")
            finally:
                system.remove(self._folder)

    def _save(self, index: int, cache: Cache, files: Files, limit: int, stop: Stop) -> None:
        self._folder.mkdir(exist_ok=True)
        for folder in files.pack(file := self._folder / "cache", limit):
            self._say(f"rigci: the cache leaves out {folder}, which works only at its own path")
        leaks = Leaks(self._assignment.secrets, self._folder, stop)
        transfers = self._transfers(stop)
        sent = transfers.upload({"cache": str(file)}, self._assignment.limits.artifact, leaks)
        if leaks.found:
            raise InputError(f"it holds the secret {leaks.found['cache']}")
        if self._ask(index, cache, stop, sent[0]).key is None:
            raise InputError("the default branch's caches leave no room for it (`limits.caches`)")
        self._say(f"rigci: saved the cache {cache.key} ({sent[0].size:,} bytes)")

    def _transfers(self, stop: Stop) -> ArtifactTransfers:
        return ArtifactTransfers(self._channel, stop, direct=self._assignment.direct)

    def _ask(
        self, index: int, cache: Cache, stop: Stop, archive: Artifact | None = None
    ) -> CacheAnswer:
        keys, platform = (cache.key, *cache.restore_keys), "-".join(system.labels())
        request = CacheRequest(index=index, keys=keys, platform=platform, archive=archive)
        answer = self._channel.transfer(lambda: self._channel.send("POST", "/cache", request), stop)
        return CacheAnswer.model_validate_json(answer.content)


def _finished(cache: Cache, finish: Callable[[str], str]) -> Cache:
    key = finish(cache.key).strip()
    lines = (line.strip() for one in cache.restore_keys for line in finish(one).splitlines())
    others = tuple(filter(None, lines))[:10]
    for one in (key, *others):
        if not (0 < len(one) <= MAX_KEY and one.isprintable()):
            raise InputError(
                f"the cache's key {one[:80]!r} must be a line of 1 to {MAX_KEY} characters"
            )
    return Cache(paths=cache.paths, key=key, restore_keys=others)


def _make_home(home: Path, usual: str | None, paths: Sequence[str]) -> None:
    """A home folder in which the cached places are the job's own, and start empty.

    The worker's is shared by jobs of every trust. Links lead to all else that is in it.
    """
    tops = {_start(path)[1:] for path in paths}
    ways = {top[:depth] for top in tops for depth in range(len(top))}
    has_own = home.exists()
    for way in sorted(ways, key=len):
        if (folder := home.joinpath(*way)).is_symlink():
            folder.unlink()
        folder.mkdir(exist_ok=True)
        if usual and not has_own and not any(way[: len(top)] == top for top in tops):
            for entry in Path(usual).joinpath(*way).glob("*"):
                if (*way, entry.name) not in tops | ways:
                    with contextlib.suppress(OSError):  # Windows lets few users make links.
                        (folder / entry.name).symlink_to(entry, entry.is_dir())
    for top in tops:
        if (link := home.joinpath(*top)).is_symlink():
            link.unlink()
