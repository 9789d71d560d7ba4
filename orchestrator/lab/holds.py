"""`--hold`: reserving a failed job's device, and which folders a reservation keeps on one."""

import hashlib
from datetime import timedelta

from rigci.flows.wire.lab import Held
from rigci.flows.wire.status import Status
from rigci.flows.wire.worker import POKE_TASK, ticket_of
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Attempt, Device, Purpose, Run
from rigci.orchestrator.store import attempts, audit, jobs, lab, runs
from rigci.orchestrator.store.database import Db


def device_to_hold(db: Db, run: Run, attempt: Attempt) -> Device | None:
    """The attempt's, unless the run holds one of that SoC: one bad change must not take the lab."""
    if not (run.hold and run.purpose is Purpose.FLOW and attempt.device):
        return None
    if any(one.report.soc == attempt.soc for one in _held_by(db, run)):
        return None
    own = lab.all_devices(db, scope=attempt.scope, serial=attempt.device)
    return next((one for one in own if one.reserved_by in (None, run.holder)), None)


def _held_by(db: Db, run: Run) -> list[Device]:
    return [one for one in lab.reserved_devices(db) if one.held and one.held.run == run.id]


def hold(farm: Farm, db: Db, run: Run, attempt: Attempt, *, folder: bool) -> None:
    if not (run.holder and (device := device_to_hold(db, run, attempt))):
        return
    job = jobs.get(db, attempt.job_id).name
    held = Held(run=run.id, job=job, repo=run.repo, attempt=attempt.id if folder else None)
    lab.update_device(db, device.scope, device.serial, reserved_by=run.holder, held=held)
    _renew(farm, db, run, device)
    audit.record(db, farm.now(), run.holder, "hold", device.serial, f"{job} of run {run.id}")


def begin_holding(farm: Farm, db: Db, run: Run) -> None:
    """The time counts from the run's end. A slow metric, say, shows only after its folder went."""
    for job in jobs.of_run(db, run.id):
        if job.status is Status.FAILED:
            for attempt in attempts.latest_by_shard(attempts.of_job(db, job.id)).values():
                hold(farm, db, run, attempt, folder=False)
    for device in _held_by(db, run):
        _renew(farm, db, run, device)


def end_overdue(farm: Farm, db: Db) -> None:
    for device in lab.overdue_devices(db, farm.scope, farm.now()):
        run = runs.get_many(db, [device.held.run]).get(device.held.run) if device.held else None
        if run and not run.finished:
            _renew(farm, db, run, device)
        else:
            end_reservation(farm, db, device)


def end_reservation(farm: Farm, db: Db, device: Device) -> None:
    lab.end_reservation(db, device.scope, device.serial)
    if tickets(device):
        # Its heartbeat waits for this transaction, and is then told to clean up.
        farm.tell(device.worker, POKE_TASK)


def _renew(farm: Farm, db: Db, run: Run, device: Device) -> None:
    until = max(farm.now() + timedelta(seconds=run.hold), device.reserved_until or farm.now())
    lab.update_device(db, device.scope, device.serial, reserved_until=until)


def tickets(device: Device) -> tuple[str, ...]:
    """By these its worker knows the folders that may stay. The holder's shell opens the last."""
    own = [hashlib.sha256(device.access.encode()).hexdigest()[:16]] if device.access else []
    attempt = device.held and device.held.attempt
    return (*own, ticket_of(attempt)) if attempt else tuple(own)
