"""Putting shards in the queue, placing them, and giving up on those that nothing could serve."""

import heapq
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from rigci.flows.wire.protocol import spec_demands
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator import lifecycle
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab.placement import Shortage, explain
from rigci.orchestrator.lab.roster import Roster, roster_of
from rigci.orchestrator.model.records import (
    Attempt,
    Demand,
    Device,
    Entry,
    Job,
    Priority,
    Purpose,
    Run,
)
from rigci.orchestrator.store import jobs, lab, queue, runs
from rigci.orchestrator.store.database import SCHEDULE, Db, signal

# A lower priority counts as having arrived later, so it ages into first place and never starves.
HANDICAP = {
    Priority.PULL: timedelta(0),
    Priority.BRANCH: timedelta(minutes=10),
    Priority.SCHEDULE: timedelta(minutes=30),
    Priority.BISECTION: timedelta(minutes=60),
}
CLAIM_TIME = timedelta(seconds=10)
_RETURN_SECONDS = 300
"""Long enough for a worker to restart, or a phone to be plugged in again."""
_LARGE_FILE = 1 << 20
_MOST_PLACED = 100
"""In one pass, which keeps all other writes waiting."""
_DEVICE_FAULTS = (Reason.DEVICE_LOST, Reason.DEVICE_FAULT)


def entry_for(
    farm: Farm, run: Run, job: Job, shard: int, lost: Sequence[Attempt], shun: tuple[str, ...] = ()
) -> Entry:
    """A shard's place in the queue, away from the workers and devices that lost it before."""
    definition, need, mode = job.spec.job, job.spec.job.device, farm.mode
    bad_devices = {one.device for one in lost if one.device and one.reason in _DEVICE_FAULTS}
    bad_workers = {one.worker for one in lost if one.reason not in _DEVICE_FAULTS}
    demand = Demand(
        labels=tuple(sorted(definition.runs_on)) if mode.matches_labels else (),
        capabilities=spec_demands(job.spec),
        fork=run.fork and mode.guards_forks,
        avoid_workers=tuple(sorted({*bad_workers, *shun})),
        repo=run.repo,
    )
    if need:
        demand = demand.model_copy(
            update={
                "device": True,
                "soc": need.soc,
                "serial": need.serial,
                "device_labels": tuple(sorted(need.labels)) if mode.matches_labels else (),
                "device_capabilities": definition.device_capabilities,
                "needs_shell": definition.needs_shell,
                "allow_virtual": need.allow_virtual or mode.always_allows_virtual,
                "avoid_devices": tuple(sorted({*bad_devices, *run.avoid})),
                "holder": run.holder,
                "holds": bool(run.hold),
            }
        )
    patience = definition.queue_timeout if mode.workers_join else 0
    if lost and lost[-1].reason in _DEVICE_FAULTS:
        # The last device has just been quarantined: say so now, not in an hour.
        patience = min(patience, CLAIM_TIME.total_seconds(), farm.config.lease)
    if run.purpose is Purpose.EXPERIMENT and definition.metrics and need and need.serial:
        # A measurement can use no other phone, and a verdict waits for it.
        patience = min(patience, _RETURN_SECONDS)
    since = job.queued or farm.now()
    large = sorted((f for f in job.spec.artifacts if f.size >= _LARGE_FILE), key=lambda f: -f.size)
    return Entry(
        job_id=job.id,
        shard=shard,
        run_id=run.id,
        scope=job.scope,
        demand=demand,
        rank=since + HANDICAP[run.priority],
        since=since,
        patience=patience,
        files=tuple(file.sha256 for file in large[:16]) if need else (),
        kin=f"{run.repo}/{run.flow}/{job.name}" if need else "",
    )


class Claimant(NamedTuple):
    """A worker that claims the first attempt which it is given, as it is made."""

    worker: str
    nonce: str
    run_id: int
    """One that it has just worked for, which is running and has a new revision already."""


def place_entries(farm: Farm, db: Db, claimants: Sequence[Claimant] = ()) -> list[Attempt]:
    """Make an attempt for shards that can start now."""
    if not (lines := queue.lines(db, farm.scope)) and claimants:
        return []
    # Also with nothing queued, so that the next job does not wait for the roster to catch up.
    with roster_of(db, farm.scope, writing=True) as roster:
        roster.lines = lines
        chosen = list(islice(_placements(db, farm.scope, lines, roster), _MOST_PLACED))
    if len(chosen) == _MOST_PLACED:
        signal(db, SCHEDULE)
    now, placed = farm.now(), []
    until = now + min(farm.lease, CLAIM_TIME)
    waiting, running = list(claimants), {one.run_id for one in claimants}
    for entry, worker, device in chosen:
        if claimant := next((one for one in waiting if one.worker == worker), None):
            waiting.remove(claimant)
            lease = now + farm.lease
            placed.append(lifecycle.offer(db, entry, worker, device, now, lease, claimant.nonce))
            if entry.run_id not in running:
                runs.update(db, entry.run_id, now, status=Status.RUNNING)
                running.add(entry.run_id)
        else:
            placed.append(lifecycle.offer(db, entry, worker, device, now, until))
        if device and device.last_kin != entry.kin:
            lab.update_device(db, farm.scope, device.serial, last_kin=entry.kin)
    return placed


def _placements(
    db: Db, scope: str, lines: dict[Demand, datetime], roster: Roster
) -> Iterator[tuple[Entry, str, Device | None]]:
    """In order of rank. A line is read only if there is room for it when its first is due."""
    due: list[tuple[datetime, int, int, Demand | Entry]] = [
        (rank, 0, number, demand) for number, (demand, rank) in enumerate(lines.items())
    ]
    heapq.heapify(due)
    while due:
        *_, first = heapq.heappop(due)
        if isinstance(first, Entry):
            if taken := roster.take(first):
                yield first, *taken
        elif room := roster.room(first):
            for entry in queue.head(db, scope, first, min(room, _MOST_PLACED)):
                heapq.heappush(due, (entry.rank, entry.job_id, entry.shard, entry))


def review(farm: Farm, db: Db) -> None:
    """Run the clock of each line that nothing is fit to serve, and end its overdue jobs."""
    lines = queue.lines(db, farm.scope)
    timed = queue.lines(db, farm.scope, unserved=True) if lines else {}
    with roster_of(db, farm.scope, writing=True) as roster:
        for demand in lines:
            if roster.is_stalled(demand):
                _review_line(farm, db, roster, demand)
            elif demand in timed:
                queue.mark_served(db, farm.scope, demand)


def needs_review(farm: Farm, db: Db) -> bool:
    """Whether `review` may have something to do. It only reads."""
    lines = queue.lines(db, farm.scope)
    timed = queue.lines(db, farm.scope, unserved=True) if lines else {}
    # Also with nothing queued, so that the roster stays fresh for triage and pages.
    with roster_of(db, farm.scope) as roster:
        roster.lines = lines
        stalled = {demand for demand in lines if roster.is_stalled(demand)}
    return stalled != timed.keys() or any(
        demand.avoid_workers
        or demand.avoid_devices
        or queue.has_due_entries(db, farm.scope, demand, farm.now())
        for demand in stalled
    )


def _review_line(farm: Farm, db: Db, roster: Roster, demand: Demand) -> None:
    possible = roster.could_serve(demand)
    overdue = queue.mark_unserved(db, farm.scope, demand, farm.now())
    if possible and not (overdue := _past_queue_timeout(farm, db, overdue)):
        return
    plain = demand.model_copy(update={"avoid_workers": (), "avoid_devices": ()})
    if roster.could_serve(plain) and not (possible and roster.is_stalled(plain)):
        # Going elsewhere was a preference, and there is nowhere else.
        queue.replace_demand(db, farm.scope, demand, plain)
    elif overdue:
        lack = shortage(roster, plain, idle=False)
        for entry in overdue:
            lifecycle.halt(db, entry.job_id, lack.reason, f"it needs {lack.words}")


def shortage(roster: Roster, demand: Demand, *, idle: bool = True) -> Shortage:
    workers = [roster.workers[name] for name in sorted(roster.workers)]
    devices = [roster.devices[serial] for serial in sorted(roster.devices if demand.device else ())]
    return explain(demand, workers, devices, roster.idle if idle else ())


def _past_queue_timeout(farm: Farm, db: Db, entries: Sequence[Entry]) -> list[Entry]:
    """A device that may yet come back is worth the whole timeout, however short the patience."""
    ids = {entry.job_id for entry in entries}
    timeouts = {job_id: jobs.get(db, job_id).spec.job.queue_timeout for job_id in ids}
    now = farm.now()
    return [
        entry
        for entry in entries
        if (now - (entry.unserved_since or now)).total_seconds() >= timeouts[entry.job_id]
    ]
