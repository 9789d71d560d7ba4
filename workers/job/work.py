"""The work of one attempt, from its slot and checkout to its artifacts."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from functools import partial

from rigci.flows.wire.outcome import Outcome
from rigci.flows.wire.spec import Artifact
from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.worker import Assignment, ticket_of
from rigci.workers.agent.spool import Spool
from rigci.workers.agent.uplink import Channel, StalledError, StoppedError
from rigci.workers.desk.scrub import without_secrets
from rigci.workers.devices.device import DeviceLostError
from rigci.workers.devices.lease import Lease
from rigci.workers.job.conditions import Conditions
from rigci.workers.job.environment import Host, own_home
from rigci.workers.job.sequence import (
    CLEANUP_SECONDS,
    Halt,
    Steps,
    Timeline,
    describe,
    end_of,
    fault,
    timed_out,
)
from rigci.workers.job.sequence import decisive as decisive_of
from rigci.workers.process import system
from rigci.workers.process.commands import Background, Sandbox, deadline
from rigci.workers.sandbox.container import get_image
from rigci.workers.steps.context import JobContext, StepContext, StepEnd
from rigci.workers.workspace import artifacts, caches, globs
from rigci.workers.workspace.checkout import Checkout
from rigci.workers.workspace.git import Git
from rigci.workers.workspace.keyed import KeyedCaches
from rigci.workers.workspace.leaks import Leaks
from rigci.workers.workspace.redirect import Redirect
from rigci.workers.workspace.workdir import Slot

_FILES_TO_NAME = 1000
_KEEP_APART = "Keep the job out of your checkout"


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
        self._sequence: Steps | None = None
        self._artifacts: tuple[Artifact, ...] = ()
        self._image = ""
        self._device_logs: dict[str, str] = {}

    def run(self) -> Outcome:
        """By the time this returns, the job's processes on the host have ended."""
        self._aside("checkout", "Prepare the workspace", self._occupy_slot)
        if self._spool.fault and not self._ended_with(Status.ERROR):
            self._aside("upload", "Keep the log", self._halt)
        results = self.timeline.results
        decisive = decisive_of(results)
        sequence = self._sequence
        return Outcome(
            status=decisive.status if decisive else Status.PASSED,
            reason=decisive.reason if decisive else None,
            message=decisive.message if decisive else "",
            steps=results,
            artifacts=self._artifacts,
            image=self._image,
            kept=ticket_of(self._assignment.attempt) in self._host.desk.tickets(),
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
        trust = self._assignment.spec.trust
        if trust.fork and not (trust.user or self._host.config.forks or self._host.local):
            return fault("this worker takes no fork's code; its config has `forks: false`")
        if lacking := set(self._assignment.spec.demands) - set(self._host.policy.capabilities):
            return fault(f"this worker lacks the capability {', '.join(sorted(lacking))}")
        # The server counts slots too, but frees that of a lost attempt before it has ended here.
        while not self._host.slots.acquire(timeout=0.05):
            if self._stop():
                raise StoppedError
        try:
            with self._host.workdir.slot(self._assignment) as slot:
                caches.warm(slot, self._assignment, self._stop, self._spool.log.say)
                slot.prepare(checkout=self._definition.checkout)
                with self._host.temporary_folder(slot) as temp:
                    self._work(slot, temp)
        finally:
            self._host.slots.release()
        return None

    def _work(self, slot: Slot, temp: str) -> None:
        assignment, host = self._assignment, self._host
        environ = host.environ(assignment, slot)
        paths = {
            "RIGCI_CACHE": str(slot.cache),
            "RIGCI_WORKSPACE": str(slot.workspace),
            "RIGCI_PYTHON": sys.executable,
            **dict.fromkeys(system.TEMP_VARIABLES, temp),
        }
        job = JobContext(
            assignment=assignment,
            bounds=host.bounds(assignment, slot, temp),
            scratch=slot.scratch,
            spool=self._spool,
            host_env={**environ, **paths},
            background=Background(self._spool.log.side_stream),
            temp=temp,
            shutdown=host.shutdown,
        )
        for name in assignment.withheld_secrets:
            why = "is not set in the environment" if host.local else "is not granted to this run"
            self._spool.log.say(f"rigci: the secret {name} {why}")
        disk_full = partial(host.workdir.was_full, since=time.monotonic())
        self._sequence = Steps(job, self.timeline, self._halt, disk_full)
        with contextlib.ExitStack() as held:

            def lease() -> None:
                assert assignment.device is not None
                seat = host.desk.seat(assignment.device)
                job.lease = held.enter_context(seat.lease(assignment, lambda: bool(self._orders())))
                if job.lease.board and assignment.spec.trust.fork:
                    job.lease.board.alter()  # It may write to flash in ways of its own.

            if assignment.device:
                self._aside("device", f"Take the device {assignment.device}", lease)
            job.sandbox = held.enter_context(
                host.policy.confining(assignment, slot, job.host_env, job.lease)
            )
            git = Git(environ, self._stop)
            self._fill_workspace(slot, git, job.sandbox)
            redirect: Redirect | None = None

            def keep_apart() -> None:
                nonlocal redirect
                redirect = Redirect(host.checkouts, assignment, slot, environ, git)
                job.host_env, job.python_hook = redirect.prepare(job.host_env), redirect.hook

            if (image := self._definition.container) and not decisive_of(self.timeline.results):
                start = partial(self._enter_container, job, slot, held)
                self._own_step("container", f"Start a container of {image}", start)
            elif host.local and not decisive_of(self.timeline.results):
                self._aside("checkout", _KEEP_APART, keep_apart)
            keyed = KeyedCaches(assignment, slot, self._channel, self._spool.log.say)
            self._aside("download", "Restore the caches", partial(self._restore, job, keyed))
            filled = not decisive_of(self.timeline.results)
            try:
                self._sequence.run()
            finally:
                job.background.end()
                self._spool.log.end_side_streams()
            if redirect:
                self._aside("checkout", _KEEP_APART, redirect.check)
            if job.lease and filled:
                self._check_device(job.lease, slot)
                self._hold(job, job.lease)
                job.lease.passed = not decisive_of(self.timeline.results)
        if filled:
            self._keep_artifacts(job.bounds, slot)
            keyed.save(self._stop, passed=not decisive_of(self.timeline.results))

    def _restore(self, job: JobContext, keyed: KeyedCaches) -> None:
        if self._definition.caches and not decisive_of(self.timeline.results):
            finish = Conditions(job, self._stop).text
            job.exports.update(keyed.restore(job.host_env, finish, self._stop))
            job.host_env = {**job.host_env, **keyed.variables}

    def _enter_container(self, job: JobContext, slot: Slot, held: contextlib.ExitStack) -> None:
        """The steps on the host get the image's variables, in place of the worker's."""
        policy, name = self._host.policy, self._definition.container
        assert policy.engine
        image = get_image(policy.engine, name, self._assignment.spec.image, self._stop)
        self._image = "" if "@" in name else self._assignment.spec.image or image.digest
        self._spool.log.say(f"rigci: the image is {self._image or name.partition('@')[2]}")
        container = policy.container(image, self._assignment, slot, job.temp, job.lease)
        job.sandbox = held.enter_context(container)
        container.open(self._stop)
        folders = {one: job.host_env[one] for one in ("RIGCI_CACHE", "RIGCI_WORKSPACE", "TMPDIR")}
        job.host_env = image.env | own_home(slot) | folders
        job.shell = None if container.shell == system.DEFAULT_SHELL else container.shell

    def _fill_workspace(self, slot: Slot, git: Git, sandbox: Sandbox) -> None:
        assignment = self._assignment

        def check_out() -> None:
            checkout = Checkout(assignment, slot, self._channel, git, sandbox)
            checkout.run()
            if left := checkout.pointers:
                note = f"{len(left):,} of the files in Git LFS as pointers, such as {left[0]}"
                self._spool.log.say(f"rigci: .lfsconfig leaves {note}")

        def download() -> None:
            transfers = artifacts.ArtifactTransfers(
                self._channel, self._stop, direct=assignment.direct
            )
            transfers.download(assignment.spec.artifacts, slot.workspace)

        if self._definition.checkout and not decisive_of(self.timeline.results):
            self._own_step("checkout", f"Check out {assignment.tested[:12]}", check_out)
        if assignment.spec.artifacts and not decisive_of(self.timeline.results):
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
        decisive = decisive_of(self.timeline.results)
        if not decisive or decisive.reason in (Reason.CANCELLED, Reason.WORKER_LOST):
            return
        self._keep_log(slot, "", lease.device_log())
        self._keep_log(slot, "-console", lease.board.transcript.between(0) if lease.board else b"")
        only_tests = decisive.reason is Reason.TESTS_FAILED
        if lease.tether.away and decisive.status is Status.FAILED and not only_tests:
            self._aside("device", f"Check the device {lease.serial}", partial(self._prove, lease))

    def _prove(self, lease: Lease) -> None:
        """Nothing else can tell whether a device that has no shell now is still sound."""
        try:
            lease.tether.prove(lambda: self._orders() is not None)
        except DeviceLostError:
            if self._orders():
                raise StoppedError from None
            raise
        if lease.tether.flashed and lease.board and lease.board.config.good_image:
            self._spool.log.say(f"rigci: {lease.serial} boots its `good-image`, so it is sound")

    def _keep_log(self, slot: Slot, suffix: str, text: bytes) -> None:
        name = f"attempt-{self._assignment.attempt}{suffix}.log"
        file = slot.folder / f"device{suffix}.log"
        if text:
            with contextlib.suppress(OSError):
                file.write_text(self._spool.secrets.mask(text.decode(errors="replace")), "utf-8")
                self._device_logs[f"device-logs/{name}"] = str(file)

    def _hold(self, job: JobContext, lease: Lease) -> None:
        assignment, failure = self._assignment, decisive_of(self.timeline.results)
        if assignment.hold and failure and failure.status is Status.FAILED:
            plain = self._definition.steps[0].model_copy(update={"env": {}})
            begun = self._sequence.begun if self._sequence else {}
            step = StepContext(job, 0, bool, begun.get(failure.index, plain))
            env = without_secrets(step.device_env, assignment.secrets, self._spool.secrets)
            if not step.step.on_device:
                env.pop("PATH", None)
            self._host.desk.seat(lease.serial).hold(assignment, lease, env)

    def _keep_artifacts(self, bounds: globs.Bounds, slot: Slot) -> None:
        """Also after a failure or a timeout, since that is when people want to see them."""
        patterns = () if self._ended_with(Status.ERROR) else self._definition.artifacts

        grace = deadline(CLEANUP_SECONDS)

        def stop() -> bool:
            return self._orders() is not None or (self._late() and grace())

        def upload() -> StepEnd | None:
            search = globs.Search(stop, bounds)
            files = {**artifacts.collect(search, bounds.workspace, patterns), **self._device_logs}
            self._name_omissions(search, bounds)
            transfers = artifacts.ArtifactTransfers(
                self._channel, stop, direct=self._assignment.direct
            )
            leaks = Leaks(self._assignment.secrets, slot.folder, stop)
            self._artifacts = transfers.upload(files, self._assignment.limits.artifact, leaks)
            return self._name_leaks(leaks.found) if leaks.found else None

        if (patterns or self._device_logs) and not self._ended_with(Status.CANCELLED):
            self._own_step("upload", "Keep the artifacts", upload)

    def _name_leaks(self, found: dict[str, str]) -> StepEnd:
        """The job fails, so that none that needs it runs without a file, and passes for that."""
        lines = [f"{path} is not kept: it holds the secret {name}" for path, name in found.items()]
        for line in lines[:_FILES_TO_NAME]:
            self._spool.log.say(f"rigci: {line}")
        more = f", and {len(lines) - 1:,} more files hold one" if len(lines) > 1 else ""
        remedy = "keep the secret out of the file, or the file out of `artifacts`"
        return StepEnd(Status.FAILED, Reason.STEP_FAILED, f"{lines[0]}{more}; {remedy}")

    def _name_omissions(self, search: globs.Search, bounds: globs.Bounds) -> None:
        say = self._spool.log.say
        for pattern in search.unmatched:
            say(f"rigci: no file matches the artifacts glob {pattern}")
        for path, why in list(search.left_out.items())[:_FILES_TO_NAME]:
            say(f"rigci: {os.path.relpath(path, bounds.workspace)} is not kept: it {why}")
        if (more := len(search.left_out) - _FILES_TO_NAME) > 0:
            say(f"rigci: {more:,} more links are not kept")

    def _own_step(self, kind: str, name: str, work: Callable[[], StepEnd | None]) -> None:
        self.timeline.begin(kind, name)
        self.timeline.end(self._end_of(work))

    def _aside(self, kind: str, name: str, work: Callable[[], StepEnd | None]) -> None:
        """Work that shows as a step only if it fails."""
        if (end := self._end_of(work)).reason:
            self._own_step(kind, name, lambda: end)

    def _end_of(self, work: Callable[[], StepEnd | None]) -> StepEnd:
        def blameless() -> StepEnd | None:
            try:
                return work()
            except StalledError:
                if self._orders():
                    raise
                return fault("the job's time ran out while the server was out of reach")

        end = end_of(blameless)
        return (self._halt() or end) if end.status is Status.CANCELLED else end

    def _ended_with(self, status: Status) -> bool:
        return any(result.status is status for result in self.timeline.results)
