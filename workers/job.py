"""One job on this host, from its device and checkout to its artifacts."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path

from flows.wire.outcome import Outcome
from flows.wire.spec import Artifact
from flows.wire.status import Reason, Status
from flows.wire.worker import Assignment
from workers import artifacts, globs, order
from workers.checkout import Checkout
from workers.devices.lease import Lease
from workers.git import Git
from workers.host import Host
from workers.processes import Background, deadline
from workers.sequence import Halt, Sequence, timed_out
from workers.spool import Spool
from workers.steps.context import JobContext, StepEnd
from workers.timeline import Timeline, describe, end_of, fault
from workers.uplink import Channel, StoppedError
from workers.workdir import Slot

_FULL_DISK_BYTES = 8 << 20
"""A step that fails with less than this left has probably failed for that."""


class Job:
    def __init__(
        self, host: Host, assignment: Assignment, channel: Channel, spool: Spool, orders: Halt
    ) -> None:
        self.timeline = Timeline(spool)
        self._host = host
        self._assignment = assignment
        self._definition = assignment.spec.job
        self._channel = channel
        self._spool = spool
        self._orders = orders
        self._late = deadline(self._definition.timeout)
        self._sequence: Sequence | None = None
        self._artifacts: tuple[Artifact, ...] = ()
        self._device_logs: dict[str, Path] = {}

    def run(self) -> Outcome:
        """By the time this returns, the job's processes have ended and its device is free."""
        self._aside("checkout", "Prepare the workspace", self._occupy_slot)
        if self._spool.fault and not self._ended_with(Status.ERROR):
            self._aside("upload", "Keep the log", self._halt)
        results = self.timeline.results
        decisive = order.decisive(results)
        sequence = self._sequence
        return Outcome(
            status=decisive.status if decisive else Status.PASSED,
            reason=decisive.reason if decisive else None,
            message=decisive.message if decisive else "",
            steps=results,
            artifacts=self._artifacts,
            metrics={name: tuple(xs) for name, xs in sequence.metrics.items()} if sequence else {},
            summary=sequence.summary if sequence else "",
        )

    def _halt(self) -> StepEnd | None:
        if self._spool.fault:
            return fault(describe(self._spool.fault))
        if ordered := self._orders():
            return ordered
        return timed_out("job", self._definition.timeout) if self._late() else None

    def _stop(self) -> bool:
        return self._halt() is not None

    def _occupy_slot(self) -> StepEnd | None:
        if self._assignment.spec.trust.fork and not (self._host.config.forks or self._host.local):
            return fault("this worker takes no fork's code; its config has `forks: false`")
        # The server counts slots too, but frees that of a lost attempt before it has ended here.
        while not self._host.slots.acquire(timeout=0.05):
            if self._stop():
                raise StoppedError
        try:
            with self._host.workdir.slot(self._assignment) as slot:
                slot.prepare(checkout=self._definition.checkout)
                self._work(slot)
        finally:
            self._host.slots.release()
        return None

    def _work(self, slot: Slot) -> None:
        assignment, host = self._assignment, self._host
        if assignment.spec.trust.fork:
            (slot.scratch / "home").mkdir()
        environ = host.environ(assignment, slot)
        paths = {
            "RIGCI_CACHE": str(slot.cache),
            "RIGCI_WORKSPACE": str(slot.workspace),
            "RIGCI_PYTHON": sys.executable,
        }
        job = JobContext(
            assignment=assignment,
            reach=host.reach(assignment, slot),
            scratch=slot.scratch,
            spool=self._spool,
            host_env={**environ, **paths},
            background=Background(self._spool.log.side_stream),
            wrapper=host.wrapper(slot),
        )
        for name in assignment.withheld_secrets:
            why = "is not set in the environment" if host.local else "is not granted to this run"
            self._spool.log.say(f"rigci: the secret {name} {why}")
        self._sequence = Sequence(job, self.timeline, self._halt, self._disk_full)
        with contextlib.ExitStack() as held:

            def lease() -> None:
                assert assignment.device is not None
                name = f"attempt-{assignment.attempt}"
                taken = host.rack.lease(assignment.device, name, job.wrapper)
                job.lease = held.enter_context(taken)

            if assignment.device:
                self._aside("device", f"Take the device {assignment.device}", lease)
            self._fill_workspace(slot, Git(environ, self._stop))
            filled = not order.decisive(self.timeline.results)
            try:
                self._sequence.run()
            finally:
                job.background.end()
            if job.lease and filled:
                self._check_device(job.lease, slot)
        if filled:
            self._keep_artifacts(job.reach)

    def _fill_workspace(self, slot: Slot, git: Git) -> None:
        assignment = self._assignment

        def download() -> None:
            transfers = artifacts.Transfers(self._channel, self._stop)
            for artifact in assignment.spec.artifacts:
                transfers.download(artifact, slot.workspace)

        if self._definition.checkout and not order.decisive(self.timeline.results):
            checkout = Checkout(assignment, slot, self._channel, git)
            self._own_step("checkout", f"Check out {assignment.commit[:12]}", checkout.run)
        if assignment.spec.artifacts and not order.decisive(self.timeline.results):
            self._own_step("download", "Fetch the needed jobs' artifacts", download)

    def _check_device(self, lease: Lease, slot: Slot) -> None:
        def still_there() -> StepEnd | None:
            # A harness that calls adb itself gets exit status 0 from a phone that has dropped.
            dropped = lease.dropped()
            return StepEnd(Status.ERROR, Reason.DEVICE_LOST, dropped) if dropped else None

        harnessed = any(step.runs_on_host for step in self._definition.steps)
        # Also after a failure: triage may excuse that, and the later steps' passes then count.
        if harnessed and not (self._ended_with(Status.ERROR) or self._ended_with(Status.CANCELLED)):
            self._aside("device", f"Check the device {lease.serial}", still_there)
        decisive = order.decisive(self.timeline.results)
        if not decisive or decisive.reason in (Reason.CANCELLED, Reason.WORKER_LOST):
            return
        if text := lease.device_log().decode(errors="replace"):
            file = slot.folder / "device.log"
            with contextlib.suppress(OSError):
                file.write_text(self._spool.secrets.mask(text), encoding="utf-8")
                self._device_logs[f"device-logs/attempt-{self._assignment.attempt}.log"] = file

    def _keep_artifacts(self, reach: globs.Reach) -> None:
        """Also after a failure or a timeout, since that is when people want to see them."""
        patterns = () if self._ended_with(Status.ERROR) else self._definition.artifacts

        def upload() -> None:
            files = {**artifacts.collect(reach, patterns), **self._device_logs}
            for pattern in patterns:
                if not pattern.startswith("!") and not globs.expand(reach.workspace, [pattern]):
                    self._spool.log.say(f"rigci: no file matches the artifacts glob {pattern}")
            transfers = artifacts.Transfers(self._channel, lambda: self._orders() is not None)
            self._artifacts = transfers.upload(files, self._assignment.limits.artifact)

        if (patterns or self._device_logs) and not self._ended_with(Status.CANCELLED):
            self._own_step("upload", "Keep the artifacts", upload)

    def _own_step(self, kind: str, name: str, work: Callable[[], StepEnd | None]) -> None:
        self.timeline.begin(kind, name)
        self.timeline.end(self._end_of(work))

    def _aside(self, kind: str, name: str, work: Callable[[], StepEnd | None]) -> None:
        """Work that shows as a step only if it fails."""
        if (end := self._end_of(work)).reason:
            self._own_step(kind, name, lambda: end)

    def _end_of(self, work: Callable[[], StepEnd | None]) -> StepEnd:
        end = end_of(work)
        return (self._halt() or end) if end.status is Status.CANCELLED else end

    def _ended_with(self, status: Status) -> bool:
        return any(result.status is status for result in self.timeline.results)

    def _disk_full(self) -> bool:
        return self._host.workdir.free_bytes() < _FULL_DISK_BYTES
