"""Rows as frozen records. Each has the fields of its table."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer

from rigci.flows.wire.lab import Held
from rigci.flows.wire.outcome import StepResult
from rigci.flows.wire.record import Record
from rigci.flows.wire.report import Findings, LeftOut
from rigci.flows.wire.spec import JobSpec, RunOptions, Trust
from rigci.flows.wire.status import Event, Reason, Status
from rigci.flows.wire.worker import DeviceReport

FARM = ""
"""The scope of a farm's runs, workers and devices. Each single-process rigci has its own."""


class Purpose(StrEnum):
    FLOW = "flow"
    EXPERIMENT = "experiment"
    """Started by triage or bisection, and left out of lists and checks."""


class Priority(StrEnum):
    PULL = "pull"
    BRANCH = "branch"
    SCHEDULE = "schedule"
    BISECTION = "bisection"


class Stage(StrEnum):
    """A job's state."""

    HELD = "held"
    """For approval."""
    WAITING = "waiting"
    """For the jobs it needs."""
    ACTIVE = "active"
    """Its shards are queued or running, or triage waits for evidence."""
    DONE = "done"


class Phase(StrEnum):
    """An attempt's state, which follows from its `live` and its `nonce`."""

    OFFERED = "offered"
    CLAIMED = "claimed"
    REPORTED = "reported"
    LOST = "lost"


@dataclass(frozen=True, kw_only=True, slots=True)
class Origin:
    """Which code a run tests, and on whose behalf."""

    repo: str
    commit: str
    actor: str
    event: Event = Event.MANUAL
    branch: str | None = None
    tag: str | None = None
    pr: int | None = None
    fork: bool = False
    base_branch: str | None = None
    target: str | None = None
    """The tip of the branch that the change is meant for; its flow says which jobs are unstable."""
    base: str | None = None
    """The tip of the target that a pull request is merged with, or else the merge base."""
    merge: str | None = None
    """The merge of `commit` with `base`, which is tested in its place."""
    conflicts: tuple[str, ...] = ()
    """The files that keep that merge from being made. Nothing then runs."""
    labels: tuple[str, ...] = ()
    """Those that its pull request had."""
    since: str | None = None
    """For a push, the commit that the branch had before."""
    snapshot: bool = False
    """The commit was made from a working tree, and is on no branch."""
    tried_by: str | None = None
    """Who sent that working tree to the farm."""
    pack: str | None = None
    """The blob with those of its git objects that no branch or tag has."""
    holder: str | None = None
    """Whose reserved devices its jobs may use."""
    hold: float = 0
    """Seconds for which a failure's device is reserved for the holder."""
    replay: bool = False
    """It runs what an earlier run had, and so is no news of the branch that it names."""
    purpose: Purpose = Purpose.FLOW
    priority: Priority = Priority.PULL
    key: str | None = None
    """At most one run ever has a given key."""
    avoid: tuple[str, ...] = ()
    """Devices to use only if no other could serve."""
    secrets: bool = True
    rerun_of: int | None = None
    message: str = ""

    @property
    def trust(self) -> Trust:
        return Trust(pull=self.pr, fork=self.fork, user=self.tried_by)

    @property
    def tested(self) -> str:
        """Files come from this commit. Approvals, waivers and statuses belong to `commit`."""
        return self.merge or self.commit


@dataclass(frozen=True, kw_only=True, slots=True)
class Run(Origin):
    id: int
    scope: str
    flow: str
    title: str
    options: RunOptions
    inputs: dict[str, str]
    partial: bool
    left_out: tuple[LeftOut, ...]
    auditing: bool = False
    """It has yet to be compared with what its target would run, and cannot end before that."""
    status: Status
    reason: Reason | None
    blocking: bool
    cancelled_by: str | None
    created: datetime
    admitted: datetime | None
    finished: datetime | None
    revision: int
    overtaken: bool = False
    """Several later runs on its commit, and an earlier one, were just like it and ended alike."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Job:
    id: int
    run_id: int
    scope: str
    name: str
    spec: JobSpec
    fingerprint: str | None
    unstable: bool
    stage: Stage
    dirty: bool
    """Something happened to it that the scheduler has yet to look at."""
    halt: Reason | None
    """Why it gets no further attempt."""
    status: Status
    reason: Reason | None
    message: str
    blocking: bool
    usable: bool
    """The jobs that need it may run."""
    source_id: int | None
    """The earlier job whose attempts and artifacts stand for this one's."""
    findings: Findings
    queued: datetime | None
    finished: datetime | None

    @property
    def result_id(self) -> int:
        """The job that holds its attempts."""
        return self.source_id or self.id


@dataclass(frozen=True, kw_only=True, slots=True)
class Judgement:
    """How a job ends."""

    status: Status
    reason: Reason | None = None
    message: str = ""
    blocking: bool = True
    usable: bool = False
    findings: Findings = Findings()  # noqa: RUF009 - a frozen record


@dataclass(frozen=True, kw_only=True, slots=True)
class Attempt:
    id: int
    job_id: int
    run_id: int
    scope: str
    shard: int
    worker: str
    device: str | None
    soc: str | None
    virtual: bool
    live: bool
    """It holds a slot, and its device."""
    status: Status
    reason: Reason | None
    message: str
    nonce: str | None
    """Proves the claim. It is cleared when the lease is lost, which shuts the worker out."""
    stopping: bool
    placed: datetime
    started: datetime | None
    finished: datetime | None
    lease_until: datetime
    steps: tuple[StepResult, ...]
    metrics: dict[str, tuple[float, ...]]
    summary: str
    outputs: dict[str, str] = field(default_factory=dict)
    tries: int

    @property
    def phase(self) -> Phase:
        if self.live:
            return Phase.OFFERED if self.nonce is None else Phase.CLAIMED
        return Phase.LOST if self.nonce is None else Phase.REPORTED


_ALWAYS_IN_A_DEMAND = (
    *("labels", "fork", "device", "soc", "serial", "device_labels", "allow_virtual"),
    *("avoid_workers", "avoid_devices"),
)


class Demand(Record):
    """What a shard asks of a worker and a device. Shards that ask the same form one line."""

    labels: tuple[str, ...] = ()
    fork: bool = False
    device: bool = False
    soc: str | None = None
    serial: str | None = None
    device_labels: tuple[str, ...] = ()
    device_capabilities: tuple[str, ...] = ()
    needs_shell: bool = False
    allow_virtual: bool = False
    avoid_workers: tuple[str, ...] = ()
    avoid_devices: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()
    repo: str = ""
    holder: str | None = None
    """A device that is reserved for this person will do, if the job names it."""
    holds: bool = False
    """So will any that `--hold` reserved for them, or a run would wait behind its own failure."""

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """SQL finds a line by this text, so shards that an earlier release queued must keep it.

        A later field is therefore written last, and only where it is not at its default.
        """
        values, known = dump(self), type(self).model_fields
        later = (
            name
            for name in sorted(values.keys() - _ALWAYS_IN_A_DEMAND)
            if getattr(self, name) != known[name].get_default(call_default_factory=True)
        )
        return {name: values[name] for name in (*_ALWAYS_IN_A_DEMAND, *later)}


@dataclass(frozen=True, kw_only=True, slots=True)
class Entry:
    """A shard in the queue."""

    job_id: int
    shard: int
    run_id: int
    scope: str
    demand: Demand
    rank: datetime
    """The lowest goes first."""
    since: datetime
    patience: float
    """Seconds that it waits while nothing could serve it."""
    unserved_since: datetime | None = None
    files: tuple[str, ...] = ()
    """Digests of the large artifacts that it will probably deploy."""
    kin: str = ""
    """The same for all runs of one job, which probably deploy the same files."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Worker:
    scope: str
    name: str
    instance: str
    replaced: str | None = None
    """The instance from which this one took the name."""
    sequence: int = 0
    version: str = ""
    protocol: int = 1
    slots: int
    labels: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()
    forks: bool = False
    online: bool = True
    draining: bool = False
    drained_by: str | None = None
    trouble: str = ""
    seen: datetime
    renewed_until: datetime = datetime.fromtimestamp(0, UTC)  # noqa: RUF009 - it cannot change
    """No lease that it has claimed ends earlier, whatever the attempt's own row says."""
    deaf_since: datetime | None = None
    """When it first let an attempt go unclaimed, if it has claimed none since."""
    repos: tuple[str, ...] = ()
    """Those that its token is limited to, if it is."""
    revision: int = 0

    def serves(self, repos: Collection[str] | None) -> bool:
        """Whether it may run jobs of any of them. None stands for all."""
        return repos is None or not self.repos or any(repo in repos for repo in self.repos)

    @property
    def in_service(self) -> bool:
        return self.online and not (self.draining or self.drained_by or self.trouble)


@dataclass(frozen=True, kw_only=True, slots=True)
class Device:
    scope: str
    serial: str
    worker: str
    report: DeviceReport
    present: bool = True
    healthy: bool = True
    """Its host reports it ready."""
    unchecked: int | None = None
    """The attempt that lost its lease on it, until the host has cleaned up after that."""
    quarantine: str | None = None
    """Why a person or triage took it out of service; only a person puts it back."""
    reserved_by: str | None = None
    reserved_until: datetime | None = None
    note: str = ""
    held: Held | None = None
    access: str = ""
    """A secret of the reservation, made when its holder first uses the device."""
    last_kin: str = ""


class Role(StrEnum):
    ADMIN = "admin"
    USER = "user"
    WORKER = "worker"


@dataclass(frozen=True, kw_only=True, slots=True)
class Caller:
    name: str
    role: Role | None
    """On the whole farm."""
    repos: Mapping[str, Role] = field(default_factory=dict)
    """Its roles in single repositories."""

    def reach(self, role: Role) -> list[str] | None:
        """The repositories in which it has the role, or None if it has it on the whole farm."""
        enough = (role, Role.ADMIN) if role is Role.USER else (role,)
        if self.role in enough:
            return None
        return sorted(repo for repo, held in self.repos.items() if held in enough)

    def has(self, role: Role, repo: str | None = None) -> bool:
        """Without a repository, on the whole farm."""
        reach = self.reach(role)
        return reach is None or repo in reach

    @property
    def rights(self) -> str:
        """Such as "the role user, and the role admin in runtime"."""
        words = [f"the role {self.role}"] if self.role else []
        for role in Role:
            if repos := sorted(repo for repo, held in self.repos.items() if held is role):
                words.append(f"the role {role} in {', '.join(repos)}")
        return ", and ".join(words) or "no role"
