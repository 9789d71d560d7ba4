"""Quarantining a bad device, and taking back what it has said."""

from rigci.flows.wire.status import Status
from rigci.orchestrator import lifecycle
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab.devices import known_device
from rigci.orchestrator.model.records import Stage
from rigci.orchestrator.store import attempts, audit, jobs, lab, results, rollups, triage
from rigci.orchestrator.store.database import Db


def withdraw_evidence(farm: Farm, db: Db, serial: str, reason: str) -> None:
    """Its results so far excuse and accuse nothing, and jobs under triage are redone elsewhere."""
    results.withdraw(db, serial, farm.now(), reason)
    rollups.withdraw_flakes(db, serial, farm.now())
    for job_id in triage.open_on_device(db, farm.scope, serial):
        if jobs.get(db, job_id).stage is Stage.ACTIVE:
            redo_withdrawn(db, job_id)


def redo_withdrawn(db: Db, job_id: int) -> None:
    """The scheduler redoes a shard whose last attempt is an `error`, away from its device."""
    withdrawals = results.withdrawn(db)
    for attempt in attempts.latest_by_shard(attempts.of_job(db, job_id)).values():
        reason = withdrawals.reason(attempt)
        if reason is None or attempt.status is Status.ERROR:
            continue
        message = f"{attempt.device} was quarantined" + (f": {reason}" if reason else "")
        lifecycle.withdraw(db, attempt, message)
        triage.close(db, job_id)


def quarantine(farm: Farm, db: Db, serial: str, reason: str, actor: str) -> None:
    known_device(farm, db, serial)
    lab.update_device(db, farm.scope, serial, quarantine=reason or f"by {actor}")
    withdraw_evidence(farm, db, serial, reason)
    audit.record(db, farm.now(), actor, "quarantine", serial, reason)
