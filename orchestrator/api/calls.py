"""The two WebSockets of a call: the holder's of a device, and its worker's."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from rigci.flows.errors import InputError, NotFoundError, RigciError
from rigci.flows.wire.calls import (
    CALL_TASK,
    PULSE_SECONDS,
    SILENCE_SECONDS,
    Call,
    Ending,
    Frame,
    HungUpError,
    Order,
)
from rigci.orchestrator.api.access import PREFIX, identify, require_somewhere
from rigci.orchestrator.api.polling import wait_until
from rigci.orchestrator.config.server import broker_url
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab import calls
from rigci.orchestrator.lab.calls import Relay
from rigci.orchestrator.lab.devices import known_device
from rigci.orchestrator.lab.holds import tickets
from rigci.orchestrator.model.records import Caller, Device, Role
from rigci.orchestrator.store.lab import RELEASED

router = APIRouter(prefix=PREFIX)

_RINGS, _RING_SECONDS = 8, 2
_GONE = (WebSocketDisconnect, RuntimeError, TimeoutError)


@router.websocket("/devices/{serial:path}/call")
async def call_device(socket: WebSocket, serial: str) -> None:
    farm: Farm = socket.app.state.farm

    def allowed() -> Device:
        caller = _caller(socket, Role(farm.config.desk))
        with farm.read() as db:
            return calls.reserved_for(farm, db, serial, caller)

    def admit(text: bytes) -> tuple[Call, Device]:
        try:
            call, caller = Call.model_validate_json(text), _caller(socket, Role(farm.config.desk))
        except ValidationError as error:
            raise InputError(f"this is no call: {error.errors()[0]['msg']}") from None
        with farm.write() as db:
            return call, calls.admit(farm, db, serial, caller, call)

    await run_in_threadpool(allowed)
    async with _answering(farm, socket) as redis:
        call, device = await run_in_threadpool(admit, await _receive(socket))
        call_id = secrets.token_hex(16)
        relay = Relay(redis, device, call_id, of_worker=False)
        await relay.put(Order(call=call, tickets=tickets(device)).model_dump_json().encode())
        for _ in range(_RINGS):
            farm.tell(device.worker, CALL_TASK, serial, call_id)
            if await relay.get(_RING_SECONDS) is not None:
                return await _bridge(farm, socket, relay, device, allowed)
        await relay.withdraw()
        raise RigciError(f"the worker {device.worker} does not answer; its log may say why")


@router.websocket("/worker/devices/{serial:path}/calls/{call_id}")
async def answer_call(socket: WebSocket, serial: str, call_id: str) -> None:
    farm: Farm = socket.app.state.farm

    def allowed() -> Device:
        worker = _caller(socket, Role.WORKER)
        with farm.read() as db:
            device = known_device(farm, db, serial)
        if device.worker != worker.name or not device.access:
            raise NotFoundError(f"nobody calls {serial} on this worker")
        return device

    device = await run_in_threadpool(allowed)
    async with _answering(farm, socket) as redis:
        relay = Relay(redis, device, call_id, of_worker=True)
        if order := await relay.get(1):
            await relay.put(b"")
            await socket.send_bytes(order)
            await _bridge(farm, socket, relay, device, allowed)


def _caller(socket: WebSocket, role: Role) -> Caller:
    """Never by a cookie, which a browser would send for any site that opens a WebSocket."""
    token = socket.headers.get("authorization", "").removeprefix("Bearer ")
    return require_somewhere(identify(socket.app.state.farm, token) if token else None, role)


@asynccontextmanager
async def _answering(farm: Farm, socket: WebSocket) -> AsyncIterator[Redis]:
    """Whatever goes wrong meanwhile is the socket's last frame."""
    await socket.accept()
    with suppress(*_GONE):
        try:
            # A repeated command could store a frame twice.
            once = Retry(NoBackoff(), 0)
            async with Redis.from_url(broker_url(farm.config), retry=once, socket_timeout=10) as r:
                yield r
        except (RigciError, RedisError) as error:
            words = f"the broker failed: {error}" if isinstance(error, RedisError) else str(error)
            ending = Ending(error=words, mistake=isinstance(error, InputError))
            await asyncio.wait_for(socket.send_bytes(Frame.END.holding(ending)), PULSE_SECONDS)
        await asyncio.wait_for(socket.close(), PULSE_SECONDS)


async def _receive(socket: WebSocket) -> bytes:
    """Empty if nothing has come for a pulse."""
    try:
        async with asyncio.timeout(PULSE_SECONDS):
            message = await socket.receive()
    except TimeoutError:
        return b""
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return message.get("bytes") or b""


async def _bridge(
    farm: Farm, socket: WebSocket, relay: Relay, device: Device, allowed: Callable[[], Device]
) -> None:
    """Pass frames on until a party hangs up, or the reservation or the token ends."""

    async def up() -> None:
        while True:
            await relay.put(await _receive(socket))

    async def down() -> None:
        while (message := await relay.get(SILENCE_SECONDS)) is not None:
            await socket.send_bytes(message)
        raise HungUpError

    def is_over() -> bool:
        with suppress(InputError):
            return allowed().access != device.access
        return True

    async def guard() -> None:
        await wait_until(farm, is_over, float("inf"), RELEASED, every=1)
        stopping = farm.stopping.is_set()
        raise RigciError("the server is stopping" if stopping else "the reservation has ended")

    tasks = [asyncio.create_task(work()) for work in (up, down, guard)]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    error = next(iter(done)).exception()
    why = str(error) if isinstance(error, RigciError) else "the device's worker has hung up"
    await relay.put(Frame.END.holding(Ending(error=why)), patient=False)
    if error:
        raise error
