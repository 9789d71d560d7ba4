"""Which controls can work on a thing as it stands. A page offers only those; a route insists.

A form also says what its reader saw, so that it never acts on what has changed since.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rigci.flows.errors import ConflictError
from rigci.flows.loader import Flow
from rigci.flows.wire.history import BisectionReport, Mute
from rigci.flows.wire.lab import DeviceInfo, WorkerInfo
from rigci.flows.wire.report import JobReport, RunReport
from rigci.flows.wire.status import Status, Verdict
from rigci.orchestrator.reports import digest
from rigci.orchestrator.reports.html.render import utc
from rigci.orchestrator.reports.lab import ScheduleInfo
from rigci.orchestrator.web.visits import Visit


@dataclass(frozen=True)
class Controls:
    state: str
    """How the thing stands, as a sentence."""
    basis: object
    """What a decision about it rests on. A job that comes or goes is no part of that."""
    works: Mapping[str, object]
    """For each action, whether it can work for this visitor."""

    def __contains__(self, action: str) -> bool:
        return bool(self.works.get(action))

    @property
    def seen(self) -> str:
        return hashlib.sha256(ascii(self.basis).encode()).hexdigest()[:16]

    def require(self, action: str, form: Mapping[str, str]) -> None:
        if action not in self or form.get("seen") != self.seen:
            raise ConflictError(f"nothing was done, since {self.state}")


def gone(name: str) -> Controls:
    return Controls(f"{name} is gone", None, {})


def of_run(
    visit: Visit,
    run: RunReport,
    bisections: Sequence[BisectionReport] = (),
    *,
    experiment: bool = False,
) -> Controls:
    state = f"run {run.id} of {run.commit[:7]} is {digest.state(run)}"
    if run.finished:
        state = f"run {run.id} of {run.commit[:7]} has ended: {digest.state(run)}"
    if run.cancelled_by:
        state += f" by {run.cancelled_by}"
    elif bisections:
        state += ", and has a bisection"
    going = not (run.finished or run.cancelled_by)
    again = run.finished and run.jobs and not experiment and visit.may_start(run.repo)
    green = run.status is Status.PASSED and not run.blocking
    traced = any(not one.flaky for one in bisections)
    traceable = run.status is Status.FAILED and any(map(_can_be_traced, run.jobs))
    works = {
        "approve": going and run.status is Status.AWAITING_APPROVAL and visit.is_admin,
        "cancel": going and visit.is_user,
        "rerun": again,
        "rerun-failed": again and not green and any(map(_would_run_again, run.jobs)),
        "bisect": again and traceable and not (traced or run.fork),
    }
    return Controls(state, run.commit, works)


def _would_run_again(job: JobReport) -> bool:
    return job.status is not Status.PASSED or job.blocking


def _can_be_traced(job: JobReport) -> bool:
    regressed = [metric.name for metric in job.metrics if metric.regressed]
    return job.status is Status.FAILED and any(
        one.verdict is not Verdict.INFRA
        and (one.test or one.verdict is not Verdict.FLAKY)
        and one.metric in (None, *regressed)
        for one in job.failures
    )


def of_flow(visit: Visit, repo: str, ref: str, flow: Flow | None) -> Controls:
    """A branch may move on meanwhile, or another be typed, as long as it takes the same inputs."""
    if flow is None:
        return Controls(f"{ref} has no such flow", None, {})
    if not visit.may_start(repo):
        return Controls("this server has no worker; use `rigci run`", None, {})
    inputs = [(name, one.default, one.required, one.options) for name, one in flow.inputs.items()]
    return Controls(f"{flow.name} takes other inputs on {ref}", inputs, {"start": True})


def of_test(visit: Visit, mutes: Sequence[Mute]) -> Controls:
    how = " and ".join(f"by {one.actor} until {utc(one.until)}" for one in mutes)
    works = {"unmute" if mutes else "mute": visit.is_admin}
    return Controls(f"the test is muted {how}" if mutes else "the test is not muted", how, works)


def _stands(name: str, info: DeviceInfo | WorkerInfo) -> str:
    return f"{name} is {info.state}" + (f" ({info.detail})" if info.detail else "")


def of_device(visit: Visit, device: DeviceInfo) -> Controls:
    state, holder = _stands(device.serial, device), device.reserved_by
    if holder and device.reserved_until:
        state += f", and {holder} holds it until {utc(device.reserved_until)}"
    mine = holder == visit.some_user().name
    works = {
        "reserve": device.state not in ("offline", "quarantined") and (mine or not holder),
        "release": holder and (mine or visit.is_admin),
        "quarantine": not device.restorable and visit.is_admin,
        "restore": device.restorable and visit.is_admin,
    }
    basis = (holder, device.restorable and device.detail)
    return Controls(state, basis, works if visit.farm.mode.workers_join else {})


def of_worker(visit: Visit, worker: WorkerInfo) -> Controls:
    managed = visit.farm.mode.workers_join and visit.is_admin and not worker.stopping
    works = {"resume" if worker.drained_by else "drain": managed}
    return Controls(_stands(worker.name, worker), worker.drained_by, works)


def of_schedules(visit: Visit, of_one_flow: Sequence[ScheduleInfo]) -> Controls:
    """A flow's schedules are paused together."""
    first, times = of_one_flow[0], [one.cron for one in of_one_flow]
    state = f"paused by {first.paused_by}" if first.paused else f"run at {' and '.join(times)}"
    works = {"resume" if first.paused else "pause": visit.manages(first.repo)}
    return Controls(f"{first.flow} is {state}", (first.paused_by, times), works)
