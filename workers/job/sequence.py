"""A job's steps one after another: which of them run, and whose fault a failure is."""

import dataclasses
import errno
import logging
import os
import time
from collections.abc import Callable, Sequence

from rigci.flows.errors import InputError, RigciError
from rigci.flows.wire.outcome import ErrorLine, StepResult
from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.steps import NEVER, StepDefinition, StepKind
from rigci.flows.wire.transport import RefusedError
from rigci.workers.agent.spool import MESSAGE_CHARACTERS, Spool
from rigci.workers.agent.uplink import StoppedError
from rigci.workers.devices.device import DeviceLostError, DeviceUnavailableError
from rigci.workers.job import github, stepfiles
from rigci.workers.job.conditions import Conditions
from rigci.workers.process.commands import ShutdownError, Stop, deadline
from rigci.workers.steps import runner
from rigci.workers.steps.booting import across_restart, with_console
from rigci.workers.steps.context import JobContext, StepContext, StepEnd

PASSED = StepEnd(Status.PASSED)
_ON_BOARD = {kind.value for kind in StepKind if kind.traits.on_board}
_log = logging.getLogger(__name__)


def fault(message: str) -> StepEnd:
    return StepEnd(Status.ERROR, Reason.WORKER_FAULT, message)


def end_of(work: Callable[[], StepEnd | None]) -> StepEnd:
    """Do some work, and turn whatever it raises into an end that says whose fault it was."""
    try:
        return work() or PASSED
    except InputError as error:
        return StepEnd(Status.FAILED, Reason.STEP_FAILED, str(error))
    except DeviceUnavailableError as error:
        return StepEnd(Status.ERROR, Reason.DEVICE_UNAVAILABLE, str(error))
    except DeviceLostError as error:
        return StepEnd(Status.ERROR, Reason.DEVICE_LOST, str(error))
    except ShutdownError as error:
        return StepEnd(Status.ERROR, Reason.WORKER_LOST, str(error))
    except StoppedError:
        return StepEnd(Status.CANCELLED, Reason.CANCELLED, "stopped")
    except RefusedError as error:
        if error.status == 413:
            return StepEnd(Status.FAILED, Reason.STEP_FAILED, str(error))
        return fault(f"the server refused: {error}")
    except RigciError as error:
        return fault(str(error))
    except OSError as error:
        return fault(describe(error))
    except Exception as error:
        _log.exception("a step broke; this is a fault in rigci")
        return fault(f"a fault in rigci: {error!r}; the worker's own log has the traceback")


def describe(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "the worker's disk is full"
    return f"{error.filename or 'the worker'}: {error.strerror or error}"


class Timeline:
    """The steps as they happen: their place in the log, their time, and how each ended."""

    def __init__(self, spool: Spool) -> None:
        self.results: tuple[StepResult, ...] = ()
        """Replaced and never changed, so that another thread may read it."""
        self._spool = spool
        self._claimed = time.monotonic()

    def begin(self, kind: str, name: str, index: int | None = None) -> None:
        log = self._spool.log
        log.end_line()
        result = self._new(kind, name, index, Status.RUNNING)
        self.results += (result,)
        log.say(f"==> {result.name}")

    def skip(self, kind: str, name: str, index: int, *, needless: bool = False) -> None:
        result = self._new(kind, name, index, Status.SKIPPED)
        why = {"needless": True, "message": "its condition is false"}
        self.results += (result.model_copy(update=why) if needless else result,)

    def end(self, end: StepEnd, portable: Callable[[str], str] = str) -> None:
        *earlier, running = self.results
        mask = self._spool.secrets.mask
        passed = end.status is Status.PASSED
        self._spool.log.end_line()
        ended = {
            "status": end.status,
            "reason": None if passed else end.reason or Reason.STEP_FAILED,
            "message": mask(portable(end.message), MESSAGE_CHARACTERS),
            "exit_code": end.exit_code,
            "duration": time.monotonic() - self._claimed - running.start,
            "errors": self._errors(running, portable) if end.status is Status.FAILED else (),
            "running": mask(end.running, MESSAGE_CHARACTERS),
            "executed": {mask(part): count for part, count in end.executed.items()},
            "unnamed_passed": end.unnamed_passed,
            "unnamed_skipped": end.unnamed_skipped,
            "listing": end.listing,
            "reach": end.reach,
            "unreached": mask(end.unreached, MESSAGE_CHARACTERS),
            "measured": end.measured,
            "workspace": end.workspace,
        }
        result = running.model_copy(update=ended)
        if result.status is Status.FAILED and result.kind in _ON_BOARD:
            # A sound boot prints errors too, so only rigci's own words tell the cause.
            around = (line.model_copy(update={"specific": False}) for line in result.errors)
            result = result.model_copy(update={"errors": (*around, ErrorLine(text=result.message))})
        self.results = (*earlier, result)
        if not passed:
            self._spool.log.say(f"==> {end.status}: {ended['message'] or ended['reason']}")

    def _new(self, kind: str, name: str, index: int | None, status: Status) -> StepResult:
        return StepResult(
            index=index,
            kind=kind,
            name=self._spool.secrets.mask(name).strip().partition("\n")[0][:200],
            status=status,
            start=time.monotonic() - self._claimed,
            log_offset=self._spool.log.size,
            log_line=self._spool.log.line,
        )

    def _errors(self, step: StepResult, portable: Callable[[str], str]) -> tuple[ErrorLine, ...]:
        from rigci.workers.results.errors import find_errors

        # The header is left out: it quotes the command, which may well hold the word "error".
        start = step.log_offset + len(f"==> {step.name}\n".encode())
        if start >= self._spool.log.size:
            return ()
        found = find_errors(self._spool.log.chunks(start), line=step.log_line + 1, offset=start)
        # Taking out colour codes can join the halves of a secret.
        mask = self._spool.secrets.mask
        return tuple(line.model_copy(update={"text": mask(portable(line.text))}) for line in found)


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


def _lacks_its_rig(results: Sequence[StepResult]) -> bool:
    """There is no workspace or no device to run in."""
    return any(one.reason and (one.index is None or one.status is Status.ERROR) for one in results)


def should_run(step: StepDefinition, earlier: Sequence[StepResult]) -> bool:
    unpassed = [result for result in earlier if result.reason is not None]
    if step.always or not unpassed:
        return True
    if step.kind.traits.on_board:  # It may need what a skipped step would have made or loaded.
        only_tests = all(result.reason is Reason.TESTS_FAILED for result in unpassed)
        return only_tests and all(
            one.needless or one.status is not Status.SKIPPED for one in earlier
        )
    return step.kind.runs_tests and all(
        StepKind(result.kind).runs_tests or result.reason is Reason.TESTS_FAILED
        for result in unpassed
    )


def _as_reached(
    step: StepDefinition, steps: Sequence[StepDefinition], results: Sequence[StepResult]
) -> StepDefinition:
    """`always` does not count inside a list that a failure has kept from starting."""
    own = results
    for depth, gate in enumerate(step.gates):
        inside = [
            one
            for one in results
            if one.index is not None and any(gate.id == its.id for its in steps[one.index].gates)
        ]
        if gate.always:
            own = inside
        elif any(one.reason for one in own) and all(r.status is Status.SKIPPED for r in inside):
            inner = (one.model_copy(update={"always": False}) for one in step.gates[depth:])
            return step.model_copy(update={"always": False, "gates": (*step.gates[:depth], *inner)})
    return step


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
        self.begun: dict[int | None, StepDefinition] = {}
        """By index, with their expressions finished."""
        self._job = job
        self._timeline = timeline
        self._halt = halt
        self._disk_full = disk_full
        self._cleanup_over: Stop | None = None
        self._conditions = Conditions(job, lambda: self._halted() is not None)
        # Now, since the keys of caches may read them.
        self._variables = end_of(self._set_variables)

    def _set_variables(self) -> None:
        job, definition = self._job, self._job.assignment.spec.job
        if definition.github:
            job.exports.update(github.variables(job.assignment, job.host_env, job.temp))
        job.exports.update({k: self._conditions.text(v) for k, v in definition.late_env.items()})

    def run(self) -> None:
        if self._variables.reason:
            self._timeline.begin("checkout", "Set the variables")
            self._timeline.end(self._variables)
        for index, step in enumerate(self._job.assignment.spec.job.steps):
            self._take_turn(index, step)
        if not _lacks_its_rig(results := self._timeline.results):
            end = end_of(lambda: self._job.spool.outputs.update(self._conditions.outputs(results)))
            if end.reason and not self._halted():
                self._timeline.begin("upload", "Keep the outputs")
                self._timeline.end(end)

    def _take_turn(self, index: int, step: StepDefinition) -> None:
        timeline, conditions, results = self._timeline, self._conditions, self._timeline.results
        step = _as_reached(step, self._job.assignment.spec.job.steps, results)
        if not self._can_run(step):
            timeline.skip(step.kind, step.name, index, needless=step.condition == NEVER)
            return
        ready: list[StepDefinition] = []

        def prepare() -> None:
            if not (should_run(step, results) or any(gate.always for gate in step.gates)):
                return  # Its condition may read what the failed step did not write.
            earlier = conditions.allow(step, results)
            if earlier is not None and should_run(step, earlier):
                ready.append(conditions.finish(step, results))

        end = end_of(prepare)
        if ready or end.reason:
            timeline.begin(step.kind, step.name, index)
            end = self._tolerate(index, self._run(index, ready[0])) if ready else end
            timeline.end(end, self._job.portable)
        else:
            timeline.skip(
                step.kind, step.name, index, needless=conditions.is_needless(step, results)
            )

    def _tolerate(self, index: int, end: StepEnd) -> StepEnd:
        step = self._job.assignment.spec.job.steps[index]
        if not step.continue_on_error or end.status is not Status.FAILED or self._halted():
            return end
        self._conditions.tolerated.add(index)
        message = f"{end.message or 'it failed'}, which `continue-on-error` allows"
        self._job.spool.log.say(f"rigci: {message}")
        return StepEnd(Status.PASSED, message=message, exit_code=end.exit_code)

    def _can_run(self, step: StepDefinition) -> bool:
        results = self._timeline.results
        if _lacks_its_rig(results):
            return False
        halted = self._halt()
        if halted and any(result.reason is halted.reason for result in results):
            self._cleanup_over = self._cleanup_over or deadline(CLEANUP_SECONDS)
            return step.outlasts_failure and not self._halted()
        return True

    def _halted(self) -> StepEnd | None:
        lease = self._job.lease
        if lease and lease.lost and not lease.tether.expects_restart:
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

        self.begun[index] = step
        context, lease = StepContext(self._job, index, stop, step), self._job.lease
        unread = lease.board.transcript.cursor if lease and lease.board else 0

        def work() -> StepEnd:
            self._disk_full()  # It remembers, in case there is room again when the step has failed.
            stepfiles.create(self._job.scratch)
            run = runner(step.kind)
            return across_restart(context, run) if step.reconnects else run(context)

        end = stopped[0] if stop() else end_of(work)
        if stopped and end.reason is not Reason.DEVICE_LOST:
            end = _overrule(end, stopped[0])
        samples = sum(map(len, self.metrics.values()))
        if end.status is not Status.ERROR:
            taken = end_of(lambda: self._take_files(index, step))
            if taken.reason and end.reason in (None, Reason.TESTS_FAILED):
                end = _overrule(end, taken)
        if end.status is Status.FAILED and (excuse := end_of(self._check_rig)).reason:
            end = _overrule(end, excuse)
        if end.reason is Reason.DEVICE_LOST and (test := context.portable_id(context.running)):
            end = dataclasses.replace(end, running=test, message=f"{end.message}, during {test}")
        end = with_console(context, end, unread)
        folder = lease.folder if lease and step.on_device else str(self._job.bounds.workspace)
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
        return fault("the worker's disk was full") if self._disk_full() else None

    def _take_files(self, index: int, step: StepDefinition) -> None:
        job, mask = self._job, self._job.spool.secrets.mask
        if step.on_device and job.lease and job.lease.tether.away:
            return
        if step.on_device and job.lease:
            written = stepfiles.take_from_device(job.lease)
        else:
            written = stepfiles.take_from_host(job.scratch, job.bounds)
        if summary := stepfiles.text(written.get("RIGCI_SUMMARY", b"")).strip():
            self.summary = mask(f"{self.summary}\n\n{summary}".lstrip(), _SUMMARY_CHARACTERS)
        job.exports.update(stepfiles.variables(written.get("RIGCI_ENV", b"")))
        if folders := stepfiles.text(written.get("GITHUB_PATH", b"")):
            known = {**job.host_env, **job.assignment.spec.job.env, **job.exports}
            job.exports["PATH"] = github.extended_path(folders, known.get("PATH", os.defpath))
        outputs = stepfiles.variables(written.get("RIGCI_OUTPUT", b""), "RIGCI_OUTPUT")
        self._conditions.written[index] = outputs
        for name, value in stepfiles.metrics(written.get("RIGCI_METRICS", b"")):
            self.metrics.setdefault(mask(name), []).append(value)


def _overrule(end: StepEnd, other: StepEnd) -> StepEnd:
    """Keep what the step counted, and give it another result."""
    return dataclasses.replace(end, status=other.status, reason=other.reason, message=other.message)
