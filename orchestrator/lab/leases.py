"""Heartbeats, which keep attempts' leases alive, and what happens when they stop."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rigci.flows.errors import ConflictError
from rigci.flows.wire.status import Reason
from rigci.flows.wire.worker import DeviceReport, DeviceState, Orders, Presence, ticket_of
from rigci.orchestrator import lifecycle
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab.holds import tickets
from rigci.orchestrator.lab.placement import READINGS
from rigci.orchestrator.lab.queue import entry_for
from rigci.orchestrator.lab.roster import roster_of
from rigci.orchestrator.model.records import Attempt, Device, Phase, Stage, Worker
from rigci.orchestrator.store import attempts, jobs, lab, queue, runs
from rigci.orchestrator.store.database import SCHEDULE, Db, signal

logger = logging.getLogger(__name__)

_SAID = ("version", "protocol", "instance", "slots", "labels", "capabilities", "forks")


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
    claimed = [one.id for one in live if one.nonce and one.id in presence.attempts]
    attempts.renew(db, claimed, farm.now() + farm.lease)
    return _orders(farm, db, presence, live, _note_devices(farm, db, presence))


@dataclass(frozen=True, slots=True)
class Routine:
    """A heartbeat that changes nothing but its leases and its devices' readings."""

    presence: Presence
    repos: tuple[str, ...]
    """Those that its token is limited to."""
    stamp: lab.Stamp
    """The worker's, before this heartbeat."""
    readings: list[DeviceReport]
    orders: Orders
    settled: bool
    """The worker lists just the attempts that are its own, so the answer may serve again."""


def routine_heartbeats(
    farm: Farm,
    db: Db,
    presences: Mapping[str, Presence],
    repos: Mapping[str, tuple[str, ...]],
    last: Mapping[str, Routine] = {},
) -> dict[str, Routine]:
    """Those that have no news, found in a few statements for all. It only reads.

    The mappings are by worker. `last` has the heartbeats that this server noted before.
    """
    stamps = lab.stamps(db, farm.scope, presences)
    found = {
        name: again
        for name, stamp in stamps.items()
        if name in last and (again := _repeated(last[name], presences[name], repos[name], stamp))
    }
    if not (rest := stamps.keys() - found):
        return found
    live: dict[str, list[lab.Lease]] = defaultdict(list)
    for lease in lab.leases_on(db, farm.scope, rest):
        live[lease.worker].append(lease)
    devices: dict[str, list[Device]] = defaultdict(list)
    for device in lab.devices_on(db, farm.scope, rest):
        devices[device.worker].append(device)
    for known in lab.workers_named(db, farm.scope, rest):
        name, presence = known.name, presences[known.name]
        if known.repos == repos[name] and _is_routine(presence, known, live[name]):
            present = [device for device in devices[name] if device.present]
            changed = _new_readings(presence, [device.report for device in present])
            if changed is not None and all(map(_is_as_reported, present)):
                orders = _orders(farm, db, presence, live[name], devices[name])
                settled = {one.id for one in live[name]} == set(presence.attempts)
                found[name] = Routine(presence, known.repos, stamps[name], changed, orders, settled)
    return found


def _repeated(
    last: Routine, presence: Presence, repos: tuple[str, ...], stamp: lab.Stamp
) -> Routine | None:
    """The same answer, if neither the worker nor the database has anything new to say."""
    said, aside = last.presence, {"sequence": 0, "devices": ()}
    if (
        last.settled
        and (stamp, repos) == ((last.stamp.revision, said.sequence), last.repos)
        and presence.sequence >= said.sequence
        and vars(presence) | aside == vars(said) | aside
        and (changed := _new_readings(presence, said.devices)) is not None
    ):
        return Routine(presence, repos, stamp, changed, last.orders, settled=True)
    return None


def note_routine(farm: Farm, db: Db, beats: Mapping[str, Routine]) -> dict[str, Routine]:
    """A worker that has changed since it was read is left out."""
    stamps = lab.stamps(db, farm.scope, beats)
    own = {name: beat for name, beat in beats.items() if beat.stamp == stamps.get(name)}
    if sequences := {name: beat.presence.sequence for name, beat in own.items()}:
        now = farm.now()
        lab.note_beats(db, farm.scope, sequences, now, now + farm.lease)
        lab.note_readings(db, farm.scope, [one for beat in own.values() for one in beat.readings])
    return own


def _is_routine(presence: Presence, known: Worker, live: Sequence[lab.Lease]) -> bool:
    takes_more = not (presence.draining or presence.leaving or presence.trouble)
    return (
        presence.sequence >= known.sequence
        and all(getattr(known, name) == value for name, value in _facts(presence).items())
        and all(one.id in presence.attempts or (takes_more and not one.nonce) for one in live)
    )


def _is_as_reported(device: Device) -> bool:
    return not device.unchecked and device.healthy == (device.report.state == DeviceState.READY)


def _new_readings(presence: Presence, known: Sequence[DeviceReport]) -> list[DeviceReport] | None:
    """The reports that have changed, or None if more than a device's readings has."""
    old = {report.serial: vars(report) for report in known}
    if old.keys() != {report.serial for report in presence.devices}:
        return None
    changed = [report for report in presence.devices if vars(report) != old[report.serial]]
    if any(vars(report) | READINGS != old[report.serial] | READINGS for report in changed):
        return None
    return changed


def _orders(
    farm: Farm,
    db: Db,
    presence: Presence,
    live: Sequence[Attempt | lab.Lease],
    known_devices: Sequence[Device],
) -> Orders:
    held = {one.id: one for one in live if one.id in presence.attempts}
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


def _facts(presence: Presence) -> dict[str, Any]:
    said = {name: getattr(presence, name) for name in (*_SAID, "draining", "trouble")}
    return said | {"online": not presence.leaving}


def _note_worker(farm: Farm, db: Db, presence: Presence, known: Worker | None) -> None:
    facts = _facts(presence)
    if known is None:
        lab.add_worker(db, Worker(scope=farm.scope, name=presence.name, seen=farm.now(), **facts))
    elif known.instance != presence.instance:
        facts["replaced"] = known.instance
    if known is None or any(getattr(known, name) != value for name, value in facts.items()):
        signal(db, SCHEDULE)
    if known:  # The clock may have been set back.
        facts["renewed_until"] = min(known.renewed_until, farm.now() + farm.lease)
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


def has_lapses(farm: Farm, db: Db) -> bool:
    now = farm.now()
    silent = lab.has_silent_workers(db, farm.scope, now - farm.lease)
    return silent or bool(attempts.expired(db, farm.scope, now))


def limit_to_one_lease(farm: Farm, db: Db) -> None:
    """What was granted before the clock was set back would otherwise outlast a dead worker."""
    now = farm.now()
    attempts.shorten_leases(db, farm.scope, now + farm.lease)
    lab.backdate_beats(db, farm.scope, now, now + farm.lease)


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
    worker = lab.find_worker(db, farm.scope, attempt.worker)
    since = worker.deaf_since if worker else None
    complaint = f"{attempt.worker} claims no attempt; it must reach the same `broker` as the server"
    if since is None:
        logger.warning("the worker %s", complaint, extra={"worker": attempt.worker})
        lab.update_worker(db, farm.scope, attempt.worker, deaf_since=now)
    elif (now - max(since, job.queued or now)).total_seconds() >= job.spec.job.queue_timeout:
        demand = entry_for(farm, runs.get(db, job.run_id), job, attempt.shard, ()).demand
        with roster_of(db, farm.scope, writing=True) as roster:
            able = roster.serving(demand)
            hosts = {roster.devices[one].worker if demand.device else one for one in able}
        if hosts <= lab.deaf_workers(db, farm.scope):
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
        others = attempts.of_job(db, job.id)
        if attempt.nonce and not any(one.started for one in others):
            lifecycle.unclaim(db, job)
            runs.update(db, job.run_id, farm.now())
        lost = [one for one in others if one.shard == attempt.shard]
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
