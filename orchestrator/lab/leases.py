"""Heartbeats, which keep attempts' leases alive, and what happens when they stop."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rigci.flows.errors import ConflictError
from rigci.flows.wire.status import Reason
from rigci.flows.wire.worker import DeviceState, Orders, Presence, ticket_of
from rigci.orchestrator import lifecycle
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab.holds import tickets
from rigci.orchestrator.lab.placement import could_serve
from rigci.orchestrator.lab.queue import entry_for
from rigci.orchestrator.model.records import Attempt, Device, Phase, Stage, Worker
from rigci.orchestrator.store import attempts, jobs, lab, queue, runs
from rigci.orchestrator.store.database import SCHEDULE, Db, signal

logger = logging.getLogger(__name__)


def heartbeat(farm: Farm, db: Db, presence: Presence) -> Orders:
    known = lab.find_worker(db, farm.scope, presence.name)
    restarted = known is not None and known.instance != presence.instance
    if known and known.online and known.replaced == presence.instance:
        raise ConflictError(f"another process now works as {presence.name}; give each its own name")
    if known and not restarted and presence.sequence < known.sequence:
        return Orders(lease=farm.config.lease)
    _note_worker(farm, db, presence, known)
    live = attempts.live_on(db, farm.scope, presence.name)
    for attempt in live:
        if attempt.id in presence.attempts:
            continue
        if attempt.nonce and (restarted or presence.leaving):
            lose(farm, db, attempt, f"the worker {presence.name} stopped while it ran the job")
        elif not attempt.nonce and (presence.draining or presence.leaving or presence.trouble):
            take_back(farm, db, attempt)
    held = {one.id: one for one in live if one.id in presence.attempts}
    attempts.renew(db, [one.id for one in held.values() if one.nonce], farm.now() + farm.lease)
    known_devices = _note_devices(farm, db, presence)
    # One that has just been reported is not lost, though it is no longer live.
    gone = [one for one in presence.attempts if one not in held]
    wanted = {ticket_of(one.id) for one in live}.union(*map(tickets, known_devices))
    return Orders(
        lease=farm.config.lease,
        released=tuple(ticket for ticket in presence.kept if ticket not in wanted),
        cancel=tuple(one.id for one in held.values() if one.stopping),
        lost=tuple(one for one in gone if not ((a := attempts.find(db, one)) and a.nonce)),
        spared=tuple(d.serial for d in known_devices if d.reserved_by or d.quarantine is not None),
    )


def _note_worker(farm: Farm, db: Db, presence: Presence, known: Worker | None) -> None:
    facts = presence.model_dump(
        include={"version", "slots", "labels", "capabilities", "forks", "draining", "trouble"}
    )
    facts |= {"protocol": presence.protocol, "instance": presence.instance}
    facts |= {"online": not presence.leaving}
    if known is None:
        lab.add_worker(db, Worker(scope=farm.scope, name=presence.name, seen=farm.now(), **facts))
    elif known.instance != presence.instance:
        facts["replaced"] = known.instance
    if known is None or any(getattr(known, name) != value for name, value in facts.items()):
        signal(db, SCHEDULE)
    lab.update_worker(
        db, farm.scope, presence.name, seen=farm.now(), sequence=presence.sequence, **facts
    )


def note_refusal(farm: Farm, db: Db, name: str, protocol: int, version: str) -> None:
    """So that the lab shows why the worker is missing."""
    if lab.find_worker(db, farm.scope, name) is None:
        new = Worker(scope=farm.scope, name=name, instance="", slots=0, seen=farm.now())
        lab.add_worker(db, new)
    lab.update_worker(
        db, farm.scope, name, protocol=protocol, version=version, online=False, seen=farm.now()
    )


def _note_devices(farm: Farm, db: Db, presence: Presence) -> list[Device]:
    """Returns them as they were."""
    reports = {report.serial: report for report in presence.devices}
    known = {d.serial: d for d in lab.devices_of(db, farm.scope, presence.name, reports)}
    for serial, device in known.items():
        if serial not in reports and device.present:
            lab.update_device(db, farm.scope, serial, present=False)
    for serial, report in reports.items():
        healthy, old = report.state == DeviceState.READY, known.get(serial)
        if old is None:
            new = Device(
                scope=farm.scope,
                serial=serial,
                worker=presence.name,
                report=report,
                healthy=healthy,
            )
            lab.add_device(db, new)
            signal(db, SCHEDULE)
            continue
        if old.worker != presence.name and _is_hosted(farm, db, old):
            continue
        cleaned = healthy and old.unchecked not in presence.attempts
        facts = {"worker": presence.name, "present": True, "healthy": healthy}
        facts |= {"unchecked": None if cleaned else old.unchecked}
        usable_changed = any(getattr(old, name) != value for name, value in facts.items())
        if usable_changed or report != old.report:
            lab.update_device(db, farm.scope, serial, report=report, **facts)
        if usable_changed:
            signal(db, SCHEDULE)
    return list(known.values())


def _is_hosted(farm: Farm, db: Db, device: Device) -> bool:
    """Of two workers that see one device, the first keeps it for as long as it can use it."""
    host = lab.find_worker(db, farm.scope, device.worker)
    working = device.present and device.report.state != DeviceState.QUARANTINED
    return bool(host and host.online and working)


def expire(farm: Farm, db: Db) -> None:
    """Deal with the workers and attempts whose time has run out."""
    now = farm.now()
    lab.mark_silent_workers(db, farm.scope, now - farm.lease)
    for attempt in attempts.expired(db, farm.scope, now):
        if attempt.nonce:
            lose(farm, db, attempt, f"the worker {attempt.worker} was silent for a whole lease")
        else:
            _went_unclaimed(farm, db, attempt)


def _went_unclaimed(farm: Farm, db: Db, attempt: Attempt) -> None:
    """A worker on another broker beats and never claims. Its jobs must not circle for ever."""
    now, job = farm.now(), jobs.get(db, attempt.job_id)
    workers = lab.all_workers(db, scope=farm.scope)
    since = next(one.deaf_since for one in workers if one.name == attempt.worker)
    complaint = f"{attempt.worker} claims no attempt; it must reach the same `broker` as the server"
    if since is None:
        logger.warning("the worker %s", complaint, extra={"worker": attempt.worker})
        lab.update_worker(db, farm.scope, attempt.worker, deaf_since=now)
    elif (now - max(since, job.queued or now)).total_seconds() >= job.spec.job.queue_timeout:
        demand = entry_for(farm, runs.get(db, job.run_id), job, attempt.shard, ()).demand
        hearing = [one for one in workers if one.deaf_since is None]
        if not could_serve(demand, hearing, lab.all_devices(db, scope=farm.scope)):
            lifecycle.halt(db, job.id, Reason.NO_WORKER, f"the worker {complaint}")
    take_back(farm, db, attempt, shun=[attempt.worker])


def lose(farm: Farm, db: Db, attempt: Attempt, message: str) -> None:
    """End a claimed attempt without its worker, which can write nothing more."""
    about = {"run": attempt.run_id, "attempt": attempt.id, "worker": attempt.worker}
    logger.warning(
        "attempt %s of run %s is lost: %s", attempt.id, attempt.run_id, message, extra=about
    )
    lifecycle.lose(db, attempt, message, farm.now())
    if attempt.device:
        # Its process may still be running there.
        lab.update_device(db, attempt.scope, attempt.device, unchecked=attempt.id)


def take_back(
    farm: Farm, db: Db, attempt: Attempt, shun: Sequence[str] = (), demands: tuple[str, ...] = ()
) -> None:
    """Return to the queue a shard of which nothing has run. That is no failed attempt."""
    lifecycle.take_back(db, attempt)
    farm.log(attempt.id).delete(db)
    job = jobs.get(db, attempt.job_id)
    if job.stage is Stage.ACTIVE and not job.halt:
        lost = [one for one in attempts.of_job(db, job.id) if one.shard == attempt.shard]
        run = runs.get(db, job.run_id)
        entry = entry_for(farm, run, job, attempt.shard, lost, tuple(shun))
        if demands:
            entry = replace(entry, demand=entry.demand.model_copy(update={"capabilities": demands}))
        queue.add(db, [entry])


def stop_attempts(db: Db, of_halted_jobs: Iterable[Attempt]) -> None:
    for attempt in of_halted_jobs:
        if attempt.phase is Phase.OFFERED:
            lifecycle.take_back(db, attempt)
        elif attempt.phase is Phase.CLAIMED:
            lifecycle.stop(db, attempt)
