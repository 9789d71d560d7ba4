"""Long polls, which wait for a signal without holding a thread."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from starlette.concurrency import run_in_threadpool

from rigci.flows.wire.report import RunReport
from rigci.orchestrator.api.access import may_read
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Caller
from rigci.orchestrator.reports.run import run_report
from rigci.orchestrator.store import runs
from rigci.orchestrator.store.database import RUN_CHANGED, RUN_FINISHED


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


async def awaited_report(
    farm: Farm, reader: Caller | None, run_id: int, wait: float, after: int | None
) -> RunReport:
    def has_news() -> bool:
        with farm.read() as db:
            run = runs.get(db, run_id)
        may_read(farm, reader, run.repo)
        return run.status.finished or (after is not None and run.revision > after)

    def report() -> RunReport:
        with farm.read() as db:
            return run_report(farm, db, run_id)

    if after is None:
        await wait_until(farm, has_news, wait, RUN_FINISHED)
    else:
        await wait_until(farm, has_news, wait, RUN_CHANGED, pause=0.02)
    return await run_in_threadpool(report)
