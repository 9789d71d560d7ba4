"""Keyed caches, which workers share: which entry a job starts from, and which are kept."""

import hashlib
import json
from collections.abc import Collection
from functools import cache

from rigci.flows.errors import InputError
from rigci.flows.wire.caches import CacheAnswer, CacheRequest
from rigci.flows.wire.spec import Artifact
from rigci.flows.wire.worker import DEFAULT_CACHE
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab.caches import cache_of, starts_warm
from rigci.orchestrator.lab.secrets import granted_secrets
from rigci.orchestrator.model.records import Attempt, Purpose, Run
from rigci.orchestrator.store import caches, jobs, runs
from rigci.orchestrator.store.caches import CacheEntry
from rigci.orchestrator.store.database import Db

_CANDIDATES = 20
"""For each key. Each may cost a call of git."""


class Shelves:
    """The entries that one cache of an attempt's job may read and write."""

    def __init__(self, farm: Farm, db: Db, attempt: Attempt, request: CacheRequest) -> None:
        self._farm, self._attempt = farm, attempt
        self._run = run = runs.get(db, attempt.run_id)
        job = jobs.get(db, attempt.job_id)
        definition = job.spec.job
        if request.index >= len(definition.caches):
            raise InputError(f"the job has no cache {request.index + 1}")
        self._keys, self._key = request.keys, request.keys[0]
        paths = definition.caches[request.index].paths
        self._contents = [paths, request.platform, definition.container]
        granted = (
            granted_secrets(farm, run, job) if farm.mode.grants_secrets else definition.secrets
        )
        self._secrets = sorted(granted)
        self._own = self._shelf(_writer(farm, run), self._secrets)

    def _shelf(self, writer: str, secrets: list[str]) -> str:
        return hashlib.sha256(json.dumps([writer, secrets, self._contents]).encode()).hexdigest()

    def find(self) -> CacheAnswer:
        """An entry holds what was built from its commit, so it serves only that commit's heirs.

        Otherwise a base, or a commit that bisection tries, could run the change's build.
        """
        farm, run, limit = self._farm, self._run, self._farm.config.limits.caches
        shelves = [self._own]
        if starts_warm(farm, run) or not (farm.mode.mirrors_branches or run.fork):
            shelves += [self._shelf(DEFAULT_CACHE, secrets) for secrets in (self._secrets, [])]
        with farm.read() as db:
            candidates = [
                entry
                for shelf in dict.fromkeys(shelves)
                for key in self._keys
                for entry in caches.starting_with(db, run.repo, shelf, key, _CANDIDATES)
            ]
        # The merges of a pull request, and the snapshots of a working tree, follow no other.
        loose = self._own if run.pr or run.snapshot or run.tried_by else None
        precedes = cache(lambda one: farm.mirror_for(run).merge_base(one, run.tested) == one)
        # The exact key is the best start, whoever has it.
        for entry in sorted(candidates, key=lambda entry: entry.key != self._key):
            if (entry.shelf == loose or precedes(entry.commit)) and farm.blobs.keep([entry.sha256]):
                with farm.write() as db:
                    caches.mark_used(db, entry, farm.now())
                archive = Artifact(path="cache", sha256=entry.sha256, size=entry.size)
                farm.blobs.note_sender(reader(self._attempt), entry.sha256)
                return CacheAnswer(limit=limit, key=entry.key, archive=archive)
        return CacheAnswer(limit=limit)

    def save(self, archive: Artifact) -> CacheAnswer:
        """Only the default branch's entries can push out the default branch's."""
        farm, run, limit = self._farm, self._run, self._farm.config.limits.caches
        if run.purpose is Purpose.EXPERIMENT:
            raise InputError("an experiment keeps no cache")
        sent = farm.blobs.sent_by(self._attempt.worker, [archive.sha256])
        if not sent or farm.blobs.size(archive.sha256) != archive.size:
            raise InputError("the cache's archive has not been uploaded")
        lasting = _writer(farm, run) == DEFAULT_CACHE
        place = {"repo": run.repo, "shelf": self._own, "key": self._key, "commit": run.tested}
        with farm.write() as db:
            if caches.search(db, repo=run.repo, sha256=archive.sha256):
                return CacheAnswer(limit=limit, key=self._key)  # The answer had got lost.
            others, dropped = caches.search(db, repo=run.repo), caches.search(db, **place)
            others = [entry for entry in others if entry not in dropped]
            excess = archive.size + sum(entry.size for entry in others) - limit
            for entry in others:
                if excess > 0 and (lasting or not entry.lasting):
                    dropped.append(entry)
                    excess -= entry.size
            if excess <= 0:
                caches.remove(db, dropped)
                about = {"sha256": archive.sha256, "size": archive.size, "lasting": lasting}
                caches.add(db, used=farm.now(), **place, **about)
        if excess > 0:
            farm.blobs.delete(archive.sha256)
            return CacheAnswer(limit=limit)
        _delete_archives(farm, dropped)
        return CacheAnswer(limit=limit, key=self._key)


def reader(attempt: Attempt) -> str:
    """The name on the receipt by which an attempt fetches an entry. No worker can have it."""
    return f"attempt\0{attempt.id}"


def forget(farm: Farm, entries: Collection[CacheEntry]) -> None:
    with farm.write() as db:
        caches.remove(db, entries)
    _delete_archives(farm, entries)


def _delete_archives(farm: Farm, entries: Collection[CacheEntry]) -> None:
    """Each has a random name in it, and so shares its blob with nothing."""
    for entry in entries:
        farm.blobs.delete(entry.sha256)


def _writer(farm: Farm, run: Run) -> str:
    """As for `RIGCI_CACHE`, but that a local run's uncommitted changes are kept apart."""
    if farm.mode.mirrors_branches:
        name = cache_of(farm, run)
    else:
        name = "snapshot" if run.snapshot else DEFAULT_CACHE
    return f"{run.trust.key} {name}" if run.pr or run.fork else name
