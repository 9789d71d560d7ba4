"""Routine heartbeats, which a large lab sends by the hundred each second, in batches."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from rigci.flows.wire.worker import Orders, Presence, heartbeat_interval
from rigci.orchestrator.api.access import SignInError, bearer_of
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab import leases
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.store import tokens

_PAUSE = 0.1
"""Between two batches, so that they leave most of the write turns to jobs."""
_ALWAYS = 20
"""So many may be answered in any batch."""
_HASTE = 1.25
_COURTESIES = 20
"""While reports are being stored, a batch waits for up to one more pause, in so many parts."""


@dataclass(frozen=True)
class Beat:
    digest: str
    """Of the token that came with it."""
    presence: Presence
    answer: asyncio.Future[Orders | None] = field(default_factory=asyncio.Future)


class Heartbeats:
    def __init__(self, farm: Farm, jobs_wait: Callable[[], bool] = bool) -> None:
        self._jobs_wait = jobs_wait
        self._farm = farm
        self._waiting: list[Beat] = []
        self._task: asyncio.Task[None] | None = None
        self._gists: dict[str, int] = {}
        self._last: dict[str, leases.Routine] = {}
        # On the routes' threads a batch would wait behind requests, on the loop's behind uploads.
        self._thread = ThreadPoolExecutor(1, "heartbeats")

    async def answer(self, token: str, presence: Presence) -> Orders | None:
        """None if it needs a transaction of its own, for its news or to be refused."""
        digest = tokens.digest(token)
        # Only a hint, so that news, such as a device that is ready again, waits for no batch.
        devices = ((one.serial, one.state, one.holds) for one in presence.devices)
        gist = hash((presence.draining, presence.leaving, presence.trouble, *devices))
        known, self._gists[digest] = self._gists.get(digest, gist), gist
        if known != gist:
            return None
        self._waiting.append(beat := Beat(digest, presence))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())
        return await asyncio.shield(beat.answer)

    async def _work(self) -> None:
        """A worker's next heartbeat follows its answer, so even answers spread a crowd out."""
        seconds = _PAUSE
        while self._waiting:
            began = time.monotonic()
            due = len(self._gists) * seconds / heartbeat_interval(self._farm.config.lease)
            size = max(_ALWAYS, int(due * _HASTE))
            batch, self._waiting = self._waiting[:size], self._waiting[size:]
            beats = {beat.digest: beat.presence for beat in batch}
            try:
                answering = self._thread.submit(answer_all, self._farm, beats, self._last)
                orders = await asyncio.wrap_future(answering)
            except Exception:
                orders = {}  # Each tries by itself, and is then told what is wrong.
            for beat in batch:
                is_last = beats[beat.digest] is beat.presence
                beat.answer.set_result(orders.get(beat.digest) if is_last else None)
            await asyncio.sleep(_PAUSE)
            for _ in range(_COURTESIES):
                if self._jobs_wait():
                    await asyncio.sleep(_PAUSE / _COURTESIES)
            seconds = time.monotonic() - began


def answer_all(
    farm: Farm, beats: dict[str, Presence], last: dict[str, leases.Routine]
) -> dict[str, Orders]:
    """By the digest of a token. Whatever is not routine is left out. `last` is kept up to date."""
    with farm.glance() as db:  # What changes meanwhile shows in a worker's stamp.
        callers = {digest: farm.guests.get(digest) for digest in beats}
        for digest, token in tokens.bearers(db, beats).items():
            with suppress(SignInError):
                callers[digest] = bearer_of(farm, token)
        workers = {
            caller.name: (digest, tuple(caller.repos))
            for digest, caller in callers.items()
            if caller and caller.name == beats[digest].name and caller.reach(Role.WORKER) != []
        }
        presences = {name: beats[digest] for name, (digest, _) in workers.items()}
        repos = {name: limits for name, (_, limits) in workers.items()}
        routine = leases.routine_heartbeats(farm, db, presences, repos, last)
    if not routine:
        return {}
    with farm.write() as db:
        noted = leases.note_routine(farm, db, routine)
    last.update(noted)
    return {workers[name][0]: beat.orders for name, beat in noted.items()}
