"""A job's steps one after another: which of them run, and whose fault a failure is."""

import dataclasses
from collections.abc import Callable, Sequence

from rigci.flows.wire.outcome import StepResult
from rigci.flows.wire.spec import StepDefinition, StepKind
from rigci.flows.wire.status import Reason, Status
from rigci.workers.job import stepfiles
from rigci.workers.job.timeline import Timeline, end_of, fault
from rigci.workers.process.commands import Stop, deadline
from rigci.workers.steps import runner
from rigci.workers.steps.context import JobContext, StepContext, StepEnd

# Triage can excuse the later ones, so they must never hide one that says that work went untested.
_GRAVEST_FIRST = (
    Reason.DEVICE_LOST,
    Reason.DEVICE_UNAVAILABLE,
    Reason.WORKER_LOST,
    Reason.WORKER_FAULT,
    Reason.CANCELLED,
    Reason.TIMEOUT,
    Reason.INCOMPLETE,
    Reason.NO_TESTS,
    Reason.STEP_FAILED,
    Reason.TESTS_FAILED,
)


def should_run(step: StepDefinition, earlier: Sequence[StepResult]) -> bool:
    unpassed = [result for result in earlier if result.reason is not None]
    if any(result.index is None or result.status is Status.ERROR for result in unpassed):
        return False  # There is no workspace or no device to run in.
    if step.always or not unpassed:
        return True
    return step.kind.runs_tests and all(StepKind(result.kind).runs_tests for result in unpassed)


def decisive(results: Sequence[StepResult]) -> StepResult | None:
    """The step whose end is the attempt's; None if all passed."""
    for reason in _GRAVEST_FIRST:
        for result in results:
            if result.reason is reason:
                return result
    return next((result for result in results if result.reason is not None), None)


Halt = Callable[[], StepEnd | None]
"""Says how the job ends if it must end now."""

CLEANUP_SECONDS = 30
"""What the `always` steps get, all together, once the job is cancelled or out of time."""

_SUMMARY_CHARACTERS = 60_000


def timed_out(what: str, seconds: float) -> StepEnd:
    units = (("h", 3600), ("m", 60))
    whole = [f"{seconds / size:g}{unit}" for unit, size in units if seconds % size == 0]
    limit = whole[0] if whole else f"{seconds:g}s"
    return StepEnd(Status.FAILED, Reason.TIMEOUT, f"the {what} timed out after {limit}")


class Steps:
    def __init__(self, job: JobContext, timeline: Timeline, halt: Halt, disk_full: Stop) -> None:
        self.metrics: dict[str, list[float]] = {}
        self.summary = ""
        self._job = job
        self._timeline = timeline
        self._halt = halt
        self._disk_full = disk_full
        self._cleanup_over: Stop | None = None

    def run(self) -> None:
        for index, step in enumerate(self._job.assignment.spec.job.steps):
            if self._runs(step):
                self._timeline.begin(step.kind, step.name, index)
                self._timeline.end(self._run(index, step), self._job.portable)
            else:
                self._timeline.skip(step.kind, step.name, index)

    def _runs(self, step: StepDefinition) -> bool:
        results = self._timeline.results
        halted = self._halt()
        if halted and any(result.reason is halted.reason for result in results):
            self._cleanup_over = self._cleanup_over or deadline(CLEANUP_SECONDS)
            if not step.always or self._halted():
                return False
        return should_run(step, results)

    def _halted(self) -> StepEnd | None:
        lease = self._job.lease
        if lease and lease.lost:
            return StepEnd(Status.ERROR, Reason.DEVICE_LOST, lease.lost)
        halted = self._halt()
        if halted and halted.status is not Status.ERROR and self._cleanup_over:
            return halted if self._cleanup_over() else None
        return halted

    def _run(self, index: int, step: StepDefinition) -> StepEnd:
        late = deadline(step.timeout) if step.timeout else None
        stopped: list[StepEnd] = []

        def stop() -> bool:
            # A step that was told to stop may have left work undone, whatever it then reports.
            if halted := self._halted():
                stopped[:] = [halted]
            elif step.timeout and late and late():
                stopped[:] = [timed_out("step", step.timeout)]
            return bool(stopped)

        def work() -> StepEnd:
            stepfiles.create(self._job.scratch)
            return runner(step.kind)(StepContext(self._job, index, stop))

        end = stopped[0] if stop() else end_of(work)
        if stopped and end.reason is not Reason.DEVICE_LOST:
            end = _overrule(end, stopped[0])
        samples = sum(map(len, self.metrics.values()))
        if end.status is not Status.ERROR:
            taken = end_of(lambda: self._take_files(step))
            if taken.reason and end.reason in (None, Reason.TESTS_FAILED):
                end = _overrule(end, taken)
        if end.status is Status.FAILED and (excuse := end_of(self._check_rig)).reason:
            end = _overrule(end, excuse)
        lease = self._job.lease
        folder = lease.folder if lease and step.on_device else str(self._job.reach.workspace)
        return dataclasses.replace(
            end,
            measured=sum(map(len, self.metrics.values())) > samples,
            workspace=folder if step.exhaustive and end.status is Status.FAILED else "",
        )

    def _check_rig(self) -> StepEnd | None:
        """A step may have failed through no fault of the code."""
        self._job.shutdown.check()
        if self._job.lease and (trouble := self._job.lease.fault()):
            return StepEnd(Status.ERROR, Reason.DEVICE_LOST, trouble)
        return fault("the worker's disk is full") if self._disk_full() else None

    def _take_files(self, step: StepDefinition) -> None:
        job, mask = self._job, self._job.spool.secrets.mask
        if step.on_device and job.lease:
            written = stepfiles.take_from_device(job.lease)
        else:
            written = stepfiles.take_from_host(job.scratch)
        if summary := stepfiles.text(written.get("RIGCI_SUMMARY", b"")).strip():
            self.summary = mask(f"{self.summary}\n\n{summary}".lstrip(), _SUMMARY_CHARACTERS)
        job.exports.update(stepfiles.variables(written.get("RIGCI_ENV", b"")))
        for name, value in stepfiles.metrics(written.get("RIGCI_METRICS", b"")):
            self.metrics.setdefault(mask(name), []).append(value)


def _overrule(end: StepEnd, other: StepEnd) -> StepEnd:
    """Keep what the step counted, and give it another result."""
    return dataclasses.replace(end, status=other.status, reason=other.reason, message=other.message)
