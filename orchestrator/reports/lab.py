"""Reports of workers, devices, the queue and schedules.

Given `repos`, one shows only the workers that may run their jobs, and names no other's job.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime

from rigci.flows.wire.lab import DeviceInfo, Holder, QueuedJob, WorkerInfo
from rigci.flows.wire.protocol import standing
from rigci.flows.wire.record import Record
from rigci.flows.wire.status import Status
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.lab.devices import devices_for
from rigci.orchestrator.lab.queue import shortage
from rigci.orchestrator.lab.roster import roster_of
from rigci.orchestrator.model.records import Demand, Device, Entry, Worker
from rigci.orchestrator.runs.cron import next_tick
from rigci.orchestrator.store import attempts, lab, queue, runs, schedules
from rigci.orchestrator.store.database import Db

Repos = Collection[str] | None


class Waits:
    """Says what entries wait for. It looks at the lab only if asked."""

    def __init__(self, db: Db) -> None:
        self._db = db
        self._known: dict[tuple[str, Demand], str] = {}

    def explain(self, entry: Entry) -> str:
        line = (entry.scope, entry.demand)
        if line not in self._known:
            with roster_of(self._db, entry.scope) as roster:
                self._known[line] = shortage(roster, entry.demand).words
        return self._known[line]


def queued_jobs(db: Db, limit: int, repos: Repos = None) -> list[QueuedJob]:
    waits = Waits(db)
    return [
        QueuedJob(
            run=entry.run_id,
            repo=repo,
            job_id=entry.job_id,
            job=name,
            shard=entry.shard,
            since=entry.since,
            waiting_for=waits.explain(entry),
        )
        for entry, repo, name in queue.front(db, limit, repos)
    ]


def _shown(holders: Iterable[Holder | None], repos: Repos) -> list[Holder]:
    return [one for one in holders if one and (repos is None or one.repo in repos)]


def worker_infos(db: Db, repos: Repos = None) -> list[WorkerInfo]:
    holders: dict[tuple[str, str], list[Holder]] = defaultdict(list)
    for row in attempts.holders(db):
        holders[row["scope"], row["worker"]].append(Holder(**row))
    workers = [worker for worker in lab.all_workers(db) if worker.serves(repos)]
    return [_worker_info(w, holders[w.scope, w.name], repos) for w in workers]


def _worker_state(worker: Worker) -> tuple[str, str]:
    drained = f"drained by {worker.drained_by}" if worker.drained_by else ""
    if not worker.online:
        return "offline", drained
    if worker.trouble:
        return "troubled", "; ".join(filter(None, [worker.trouble, drained]))
    if worker.draining:
        return "draining", "; ".join(filter(None, ["by a signal, and then it exits", drained]))
    return ("draining", f"by {worker.drained_by}") if drained else ("online", "")


def _worker_info(worker: Worker, holders: list[Holder], repos: Repos) -> WorkerInfo:
    state, detail = _worker_state(worker)
    detail = "; ".join(filter(None, [detail, standing(worker.protocol, worker.version)]))
    as_stored = ("name", "version", "protocol", "slots", "labels", "capabilities", "forks")
    facts = {name: getattr(worker, name) for name in (*as_stored, "drained_by")}
    return WorkerInfo.model_validate(
        facts
        | {"state": state, "detail": detail, "seen": worker.seen}
        | {"stopping": worker.online and worker.draining}
        | {"busy": len(holders), "holders": _shown(holders, repos)}
    )


def device_infos(db: Db, repos: Repos = None, **equal: str) -> list[DeviceInfo]:
    holders = {(row["scope"], row["device"]): Holder(**row) for row in attempts.holders(db)}
    hosts = {(worker.scope, worker.name): worker for worker in lab.all_workers(db)}
    infos = []
    for device in devices_for(db, repos, **equal):
        holder = holders.get((device.scope, device.serial))
        state, detail = _device_state(device, holder, hosts.get((device.scope, device.worker)))
        holder = next(iter(_shown([holder], repos)), None)
        facts = dict(device.report) | {"state": state, "detail": detail, "holder": holder}
        facts |= {
            name: getattr(device, name) for name in ("worker", "reserved_by", "reserved_until")
        }
        facts["restorable"] = device.quarantine is not None
        if device.held and (repos is None or device.held.repo in repos):
            facts["held"] = device.held
        infos.append(DeviceInfo.model_validate(facts))
    return infos


def _device_state(device: Device, holder: Holder | None, host: Worker | None) -> tuple[str, str]:
    if device.quarantine is not None:
        return "quarantined", device.quarantine
    if not (host and host.online):
        return "offline", f"its worker {device.worker} is offline"
    if not device.present:
        return "offline", "detached"
    if holder:
        return "busy", ""
    if device.reserved_by:
        return "reserved", device.note
    if device.report.state == "ready" and (device.unchecked or not device.healthy):
        return "checking", "its worker has yet to clean and check it"
    if device.report.state == "ready" and not host.in_service:
        state, why = _worker_state(host)
        return state, f"its worker {host.name} is {state}{':' * bool(host.trouble)} {why}"
    return device.report.state, device.report.detail


class ScheduleInfo(Record):
    repo: str
    flow: str
    cron: str
    timezone: str
    paused: bool
    paused_by: str | None
    last: datetime | None
    last_run: int | None
    last_status: Status | None
    last_blocking: bool = False
    next: datetime | None
    trouble: str
    """Why its flow cannot be read now."""


def schedule_infos(farm: Farm, db: Db, repos: Repos = None) -> list[ScheduleInfo]:
    shown = farm.config.repos if repos is None else repos
    found = [schedule for schedule in schedules.search(db) if schedule.repo in shown]
    last_runs = runs.get_many(db, [schedule.last_run for schedule in found if schedule.last_run])
    return [
        ScheduleInfo(
            repo=one.repo,
            flow=one.flow,
            cron=one.cron,
            timezone=one.timezone,
            paused=one.paused_by is not None,
            paused_by=one.paused_by,
            last=one.last_tick,
            last_run=one.last_run if one.last_run in last_runs else None,
            last_status=last_runs[one.last_run].status if one.last_run in last_runs else None,
            last_blocking=one.last_run in last_runs and last_runs[one.last_run].blocking,
            next=None if one.paused_by else next_tick(one.cron, one.timezone, farm.now()),
            trouble=one.trouble,
        )
        for one in found
    ]
