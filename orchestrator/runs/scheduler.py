"""The scheduler: it advances dirty jobs, places shards, and sweeps up what was lost."""

import logging
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta

from rigci.orchestrator.farm import Duty, Farm
from rigci.orchestrator.lab import holds, leases
from rigci.orchestrator.lab.queue import Claimant, needs_review, place_entries, review
from rigci.orchestrator.model.records import Attempt, Entry, Job, Run
from rigci.orchestrator.runs import concurrency
from rigci.orchestrator.runs.advance import Judge, advance, end_if_done, fail
from rigci.orchestrator.store import attempts, jobs, lab, queue, runs
from rigci.orchestrator.store.database import (
    SCHEDULE,
    STOPPING,
    Db,
    is_outage,
    is_signalled,
    signal,
)

logger = logging.getLogger(__name__)

_BATCH = 64
"""Jobs in one pass. The first of a large run then start while the others are still queued."""
_RESEND = timedelta(seconds=2)


class _JobError(Exception):
    def __init__(self, job: Job) -> None:
        self.job = job


class Scheduler:
    def __init__(self, farm: Farm, send: Callable[[str, int | None], None], judge: Judge) -> None:
        self._judge = judge
        self._farm = farm
        self._send = send
        self._last_sweep: datetime | None = None
        self._grace_until = farm.now()
        self._looked_up_to = 0

    def duties(self) -> list[Duty]:
        sweep_time = min(1, self._farm.config.lease / 8)
        return [
            Duty(name="schedule", step=self.schedule, every=1, topics=(SCHEDULE,)),
            Duty(name="sweep", step=self.sweep, every=sweep_time, topics=(STOPPING,)),
        ]

    def schedule(self) -> None:
        """One pass. Whatever it leaves dirty signals the next."""
        try:
            with self._farm.write() as db:
                placed = self._pass(db)
        except _JobError as failure:
            self._give_up(failure.job, failure.__cause__)
            return
        for attempt in placed:
            self._send(attempt.worker, attempt.id)

    def follow(
        self, db: Db, job_ids: Iterable[int], claimants: Sequence[Claimant]
    ) -> list[Attempt]:
        """A pass for attempts that have just ended, on any server. Returns the new ones."""
        farm, touched = self._farm, {}
        for job_id in dict.fromkeys(job_ids):
            job, run = jobs.with_run(db, job_id)
            if job.spec.job.groups:
                jobs.wake(db, job_id)
                continue
            if entries := advance(farm, db, run, job, self._judge):
                queue.add(db, entries)
            touched[run.id] = run
        for run in touched.values():
            end_if_done(farm, db, run)
        if is_signalled(db, SCHEDULE):
            return self._pass(db, claimants)
        return place_entries(farm, db, claimants)

    def _pass(self, db: Db, claimants: Sequence[Claimant] = ()) -> list[Attempt]:
        farm = self._farm
        entries = self._advance_jobs(db)
        if any(_is_doubtful(entry) for entry in entries):
            review(farm, db)
        return place_entries(farm, db, claimants)

    def _advance_jobs(self, db: Db) -> list[Entry]:
        farm = self._farm
        touched: dict[int, Run] = {}
        queued: list[Entry] = []
        budget = _BATCH
        while budget > 0 and (dirty := jobs.dirty(db, farm.scope, budget)):
            budget -= len(dirty)
            entries: list[Entry] = []
            for job in dirty:
                if job.run_id not in touched:
                    touched[job.run_id] = runs.get(db, job.run_id)
                try:
                    entries += advance(farm, db, touched[job.run_id], job, self._judge)
                except Exception as error:
                    if is_outage(error):
                        raise
                    raise _JobError(job) from error
            if entries:
                queue.add(db, entries)
                queued += entries
        if budget <= 0:
            signal(db, SCHEDULE)
        for run in touched.values():
            end_if_done(farm, db, run)
        concurrency.settle(farm, db, touched)
        return queued

    def _give_up(self, job: Job, error: BaseException | None) -> None:
        """A fault in dealing with one job must not stop the farm, nor let that job pass."""
        about = {"run": job.run_id, "job": job.id}
        logger.error(
            "job %s of run %s cannot be advanced", job.id, job.run_id, exc_info=error, extra=about
        )
        message = f"rigci failed to handle this job ({error!r}); the server's log has more"
        with self._farm.write() as db:
            fail(self._farm, db, job.id, message)

    def sweep(self) -> None:
        """It looks outside the write transaction, which therefore usually has nothing to do."""
        farm = self._farm
        with farm.read() as db:
            lapsed = leases.has_lapses(farm, db)
            overdue = lab.overdue_devices(db, farm.scope, farm.now())
            doubtful = needs_review(farm, db)
            unsettled, looked_up_to = concurrency.look_further(farm, db, self._looked_up_to)
        with farm.write() as db:
            now = farm.now()
            since_last = now - self._last_sweep if self._last_sweep else farm.lease
            if not timedelta(0) <= since_last < farm.lease / 2:
                # After a start, an outage or a jump of the clock, the silence is not the workers'.
                self._grace_until = now + farm.lease
                leases.limit_to_one_lease(farm, db)
            if lapsed and now >= self._grace_until:
                leases.expire(farm, db)
            if overdue:
                holds.end_overdue(farm, db)
            if doubtful or lapsed:
                review(farm, db)
            concurrency.settle(farm, db, unsettled)
        self._last_sweep, self._looked_up_to = now, looked_up_to
        with farm.glance() as db:
            waiting = attempts.unclaimed_or_stopping(db, farm.scope)
        for attempt in waiting:
            if attempt.stopping:
                self._send(attempt.worker, None)
            elif abs(now - attempt.placed) >= _RESEND:
                self._send(attempt.worker, attempt.id)


def _is_doubtful(entry: Entry) -> bool:
    """Whether it should not wait for the sweep to learn that nothing could serve it."""
    return not entry.patience or bool(entry.demand.avoid_devices or entry.demand.avoid_workers)
