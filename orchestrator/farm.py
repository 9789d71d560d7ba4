"""What every part of a server works on: its mode, config, database, files and mirrors."""

import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from rigci.flows.errors import NotFoundError, RigciError
from rigci.flows.git import GitError
from rigci.orchestrator.config.server import RepoConfig, ServerConfig, database_url
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.files.places import Place
from rigci.orchestrator.model.records import FARM, Caller, Origin, Run
from rigci.orchestrator.store import merges
from rigci.orchestrator.store.database import Database
from rigci.orchestrator.store.migrations import migrate


@dataclass(frozen=True, kw_only=True)
class Mode:
    """What differs between a farm's server and that of a single-process rigci."""

    workers_join: bool
    """Workers come and go, so a job waits for one. Otherwise a command starts the only one."""
    matches_labels: bool
    """A job goes only to a worker and a device that have the labels that it names."""
    always_allows_virtual: bool
    """A virtual device may serve a job whatever the flow says."""
    guards_forks: bool
    """A commit that is on no branch or tag is a stranger's. Otherwise all code is the user's."""
    grants_secrets: bool
    """Secrets come from the server's config. Otherwise a job reads the user's variables."""
    keeps_folder_name: bool
    """A workspace is named as the user's checkout is, and not after the configured repository."""
    mirrors_branches: bool
    """A mirror has the branches. Otherwise it has only tested commits, and the runs tell."""
    follows_forges: bool
    """It watches repositories, keeps schedules, shows pull requests and sends alerts."""
    elects_scheduler: bool
    """Servers share the scope, and elect one to schedule. Otherwise its runs end with it."""
    serves_others: bool
    """It always has pages, and answers open requests before it stops."""


FARM_MODE = Mode(
    workers_join=True,
    matches_labels=True,
    always_allows_virtual=False,
    guards_forks=True,
    grants_secrets=True,
    keeps_folder_name=False,
    mirrors_branches=True,
    follows_forges=True,
    elects_scheduler=True,
    serves_others=True,
)
LOCAL_MODE = Mode(
    workers_join=False,
    matches_labels=False,
    always_allows_virtual=True,
    guards_forks=False,
    grants_secrets=False,
    keeps_folder_name=True,
    mirrors_branches=False,
    follows_forges=False,
    elects_scheduler=False,
    serves_others=False,
)


def mode_of(scope: str) -> Mode:
    return FARM_MODE if scope == FARM else LOCAL_MODE


class Farm:
    def __init__(self, config: ServerConfig, scope: str = FARM) -> None:
        self.config = config
        self.scope = scope
        self.mode = mode_of(scope)
        self.url = (config.url or f"http://{config.listen}").rstrip("/")
        self.lease = timedelta(seconds=config.lease)
        try:
            config.data.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise RigciError(
                f"cannot make the data folder {config.data}: {error.strerror}"
            ) from None
        self.database = Database(database_url(config))
        migrate(self.database)
        self.database.set_clock()
        self.read, self.write = self.database.read, self.database.write
        self.glance = self.database.glance
        self.now: Callable[[], datetime] = self.database.now
        place = Place(config.data, config.storage, self.database, lambda: self.now())
        self.bucket, self.blobs, self.log = place.bucket, place.blobs, place.log
        self.guests: dict[str, Caller] = {}
        """By digest, tokens that last only as long as this process."""
        self.broker_trouble = ""
        self.tell: Callable[..., None] = lambda worker, task, *arguments: None
        """Sends a worker a hint, without waiting. It may be lost."""
        self.stopping = threading.Event()
        self._mirrors: dict[str, Mirror] = {}
        self._fetched: dict[str, datetime] = {}
        self._lock = threading.Lock()

    def repo(self, name: str) -> RepoConfig:
        if name not in self.config.repos:
            known = ", ".join(self.config.repos) or "none"
            raise NotFoundError(f"there is no repository {name!r}; this server has: {known}")
        return self.config.repos[name]

    def mirror(self, repo: str) -> Mirror:
        """The mirror of a configured repository, or of one that a stored run names."""
        with self._lock:
            if repo not in self._mirrors:
                path = self.config.data / "mirrors" / f"{repo}.git"
                self._mirrors[repo] = Mirror(path, self.config.repos.get(repo))
                if self.bucket:
                    self._mirrors[repo].share = partial(self._share, repo)
            return self._mirrors[repo]

    def mirror_for(self, run: Origin) -> Mirror:
        """The mirror, with the run's commits and tags also if another server took the run in."""
        mirror = self.mirror(run.repo)
        if not (self.mode.mirrors_branches and mirror.config):
            return mirror
        whole = all(map(mirror.has, filter(None, (run.commit, run.target, run.merge))))
        if not whole or (self.bucket and isinstance(run, Run) and self._is_news(run)):
            self.fetch(run.repo)
        if not whole:
            if run.pack and not mirror.has(run.commit):
                self._take_try(mirror, run.pack)
            for commit in filter(None, (run.commit, run.target, run.merge, run.base, run.since)):
                self._obtain(run.repo, commit)
        return mirror

    def fetch(self, repo: str) -> None:
        began = self.now()
        with suppress(GitError):  # While the forge is down, what is here may do.
            self.mirror(repo).fetch()
        self._fetched[repo] = began

    def _is_news(self, run: Run) -> bool:
        """A run that lies in the future was made before the clock was set back."""
        fetched = self._fetched.get(run.repo)
        return fetched is None or fetched < run.created < self.now() + self.lease

    def _take_try(self, mirror: Mirror, digest: str) -> None:
        if not (size := self.blobs.keep([digest]).get(digest)):
            raise NotFoundError("the files of that try are no longer kept; try it again")
        with tempfile.TemporaryFile(dir=self.config.data) as pack:
            pack.writelines(self.blobs.chunks(digest, 0, size))
            pack.seek(0)
            mirror.take(pack)

    def _obtain(self, repo: str, commit: str) -> None:
        if (mirror := self.mirror(repo)).has(commit):
            return
        with self.read() as db:
            merged = merges.find(db, repo, commit)
        with suppress(GitError):
            if merged:
                self._obtain(repo, merged.tip)
                self._obtain(repo, merged.head)
                mirror.take(merged.pack)
            else:
                mirror.fetch_commit(commit)

    def _share(self, repo: str, commit: str, tip: str, head: str) -> None:
        """Another release of git might merge otherwise, so the other servers get the objects."""
        with self.read() as db:
            if merges.find(db, repo, commit):
                return
        pack = b"".join(self.mirror(repo).pack([commit], [tip, head], "--thin"))
        with self.write() as db:
            merges.add(db, repo, commit, merges.Merged(tip, head, pack), self.now())

    def close(self) -> None:
        self.database.close()


@dataclass(frozen=True, kw_only=True)
class Duty:
    """Work that the scheduling server repeats on a thread of its own.

    A step may be cut short at any point, or briefly run on two servers, and must be safe then.
    """

    name: str
    step: Callable[[], object]
    every: float
    """Seconds between steps when no topic is signalled."""
    topics: tuple[str, ...] = ()
    pause: float = 0
    """The least time between steps, so that a burst of signals is dealt with at once."""
