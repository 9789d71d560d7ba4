"""Long polls, which wait for a signal without holding a thread."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from fastapi import Query
from fastapi.concurrency import run_in_threadpool

from rigci.orchestrator.farm import Farm

Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for news.")]


async def wait_until(
    farm: Farm,
    ready: Callable[[], bool],
    seconds: float,
    topic: str,
    *,
    pause: float = 0,
    every: float = 0.5,
) -> None:
    """Return when `ready`, after `seconds`, or when the server stops.

    A burst of signals costs one look per `pause`.
    """
    loop, woken = asyncio.get_running_loop(), asyncio.Event()
    end = loop.time() + seconds

    def wake() -> None:
        with suppress(RuntimeError):  # The server is stopping.
            loop.call_soon_threadsafe(woken.set)

    with farm.database.signals.listening([topic], wake):
        while not await run_in_threadpool(ready):
            if loop.time() >= end or farm.stopping.is_set():
                return
            await asyncio.sleep(pause)
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), min(every, end - loop.time()))
            woken.clear()
