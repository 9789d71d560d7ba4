"""Who may use a reserved device, and the way of their frames between two servers."""

import asyncio
import hashlib
import itertools
import secrets
import shlex
from dataclasses import replace
from datetime import timedelta
from typing import cast

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from redis.asyncio import Redis

from rigci.flows.errors import ConflictError, NotAllowedError, RigciError
from rigci.flows.wire.calls import SILENCE_SECONDS, Call
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab.devices import known_device
from rigci.orchestrator.model.records import Caller, Device, Role
from rigci.orchestrator.store import attempts, audit, lab
from rigci.orchestrator.store.database import Db

_WINDOW = 32
"""How many frames may wait in Redis for their reader."""
_ADB_SITTING = timedelta(minutes=10)


def reserved_for(farm: Farm, db: Db, serial: str, caller: Caller) -> Device:
    """Not even an admin gets in, since the holder's files and commands are there."""
    device = known_device(farm, db, serial, caller.reach(Role(farm.config.desk)))
    if not (device.reserved_until and device.reserved_until > farm.now()):
        remedy = f"`rigci devices reserve {shlex.quote(serial)}` reserves it"
        raise ConflictError(f"{serial} is not reserved; {remedy}")
    if device.reserved_by != caller.name:
        raise NotAllowedError(f"{serial} is reserved by {device.reserved_by}, who alone may use it")
    if device.held and not caller.has(Role.USER, device.held.repo):
        raise NotAllowedError(f"{serial} holds a job of a repository that is not yours; release it")
    return device


def admit(farm: Farm, db: Db, serial: str, caller: Caller, call: Call) -> Device:
    device = reserved_for(farm, db, serial, caller)
    worker = lab.find_worker(db, farm.scope, device.worker)
    if not (worker and worker.online and device.present):
        raise RigciError(f"{serial} is offline; `rigci devices` says why")
    if "kept" not in worker.capabilities:
        raise RigciError(f"the worker {worker.name} needs an upgrade to let anyone in")
    if any(one.device == serial for one in attempts.live_on(db, farm.scope, device.worker)):
        raise ConflictError(f"a job is running on {serial}; try again once it has ended")
    if not device.access:
        device = replace(device, access=secrets.token_hex(32))
        lab.update_device(db, farm.scope, serial, access=device.access)
    entry, now = (caller.name, call.kind, serial), farm.now()
    # A debugger opens hundreds of adb's streams.
    last = audit.newest(db, 20) if call.kind == "adb" else []
    if entry not in [(e.actor, e.action, e.subject) for e in last if now - e.time < _ADB_SITTING]:
        detail = f"{call.name} to {call.subject}" if call.kind == "push" else call.subject
        audit.record(db, now, *entry, "" if call.kind == "adb" else detail[:1000])
    return device


class Relay:
    """One end of a pair of lists in Redis, since the two parties may reach different servers.

    Every worker can read and write Redis, so frames are sealed with a key that only servers have.
    """

    def __init__(self, redis: Redis, device: Device, call_id: str, *, of_worker: bool) -> None:
        self._redis, self._side = redis, of_worker
        self._cipher = AESGCM(hashlib.sha256(f"{device.access} {call_id}".encode()).digest())
        self._out, self._in = (
            f"rigci.call.{call_id}.{one:d}" for one in (of_worker, not of_worker)
        )
        self._sent, self._heard = itertools.count(), itertools.count()

    async def put(self, message: bytes, *, patient: bool = True) -> None:
        """Returns once there is room for another."""
        sealed = self._cipher.encrypt(_nonce(self._side, next(self._sent)), message, None)
        steps, pause = self._redis.pipeline(), 0.002
        steps.rpush(self._out, sealed)
        while True:
            steps.expire(self._out, SILENCE_SECONDS)
            if (await steps.execute())[0] <= _WINDOW or not patient:
                return
            await asyncio.sleep(pause := min(2 * pause, 0.2))
            steps.llen(self._out)

    async def get(self, seconds: int) -> bytes | None:
        for _ in range(seconds):  # One long wait would outlast the socket's timeout.
            if found := await self._redis.blpop([self._in], 1):
                nonce = _nonce(not self._side, next(self._heard))
                try:
                    return self._cipher.decrypt(nonce, cast(bytes, found[1]), None)
                except InvalidTag:
                    raise RigciError("the broker has lost or altered part of the stream") from None
        return None

    async def withdraw(self) -> None:
        """A worker that comes too late must find no order."""
        await self._redis.delete(self._out)


def _nonce(side: bool, number: int) -> bytes:
    return bytes([side]) + number.to_bytes(11)
