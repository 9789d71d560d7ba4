"""Restarts within a job: waiting for the device, and saying whose fault it is if it stays away."""

import time
from collections.abc import Callable
from dataclasses import replace

from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.steps import StepDefinition, StepKind
from rigci.workers.devices.board import Board
from rigci.workers.devices.console import SETTLED
from rigci.workers.devices.device import DeviceLostError
from rigci.workers.devices.lease import Lease
from rigci.workers.steps.context import StepContext, StepEnd, StepError

_SHOWN_LINES = 200


def lease_with(context: StepContext, capability: str) -> Lease:
    lease = context.lease
    if lease is None:
        raise StepError(f"`{capability}` needs a device; give its job a `device`")
    if capability not in lease.config.capabilities:
        raise StepError(f"the config of device {lease.serial} allows no `{capability}`")
    return lease


def refuse_a_fork(context: StepContext, board: Board) -> None:
    if context.assignment.spec.trust.fork and not board.config.good_image:
        raise StepError(
            "a fork or a try may flash a device or type on its console only if the device has a "
            "`good-image`, which undoes that"
        )


def follow(context: StepContext) -> bool:
    """As `context.stop`, and it copies the console to the log."""
    if context.lease and context.lease.board:
        context.write(context.lease.board.transcript.unshown())
    return context.stop()


def with_console(context: StepContext, end: StepEnd, start: int) -> StepEnd:
    """A crash fails the step. A failure shows what the console printed meanwhile."""
    board = context.lease and context.lease.board
    if not (board and board.console):
        return end
    if (crash := _unread_crash(context, board)) and end.reason in (None, Reason.TESTS_FAILED):
        message = f"the device crashed: {crash}"
        end = replace(end, status=Status.FAILED, reason=Reason.STEP_FAILED, message=message)
    if end.reason in (None, Reason.CANCELLED):
        return end
    lines = board.transcript.unshown().splitlines(keepends=True)
    if lines and not context.step.kind.traits.on_board:
        context.say("rigci: the console has printed:")
    context.write(b"".join(lines[-_SHOWN_LINES:]))
    text = board.transcript
    crashes = [] if end.reason is Reason.TESTS_FAILED else text.crashes(start, text.size)
    if not crashes or (crash := text.line_at(crashes[0])) in end.message:
        return end
    return replace(end, message=f"{end.message}; its console printed: {crash}")


def _unread_crash(context: StepContext, board: Board) -> str:
    """One that is the job's, and that no console step will judge."""
    step, text = context.step, board.transcript
    text.crash_is_meant &= not step.on_device
    later = context.assignment.spec.job.steps[context.index + 1 :]
    reader = next((one for one in later if always_talks(one) or _restarts(one)), None)
    if step.kind is StepKind.CONSOLE or (reader and always_talks(reader) and not step.reconnects):
        return ""
    time.sleep(SETTLED)
    start, end = text.vetted, text.size
    text.vetted = end if step.reconnects else start + text.between(start, end).rfind(b"\n") + 1
    flashed = context.lease and context.lease.tether.flashed
    # Until then it runs another job's image, which this one has yet to touch.
    inherited = any(one.kind is StepKind.FLASH for one in later) and not (flashed or step.on_device)
    if step.reconnects or text.crash_is_meant or inherited:  # A panic is one way to restart.
        return ""
    if not (crashes := text.crashes(start, end)):
        return ""
    text.vetted = end
    return text.line_at(crashes[0])


def _restarts(step: StepDefinition) -> bool:
    return step.reconnects or step.kind in (StepKind.FLASH, StepKind.REBOOT)


def await_boot(context: StepContext, lease: Lease, *, then: int | None = None) -> None:
    """`then` is the step that comes next, if it is not the following one."""
    board, tether = lease.board, lease.tether

    def panicked() -> bool:
        return bool(board and board.transcript.ends_in_panic(board.transcript.boot))

    def stop() -> bool:
        return follow(context) or (tether.flashed and panicked())

    try:
        if not (board and tether.bare):
            tether.rejoin(stop)
        elif not (tether.flashed and _waits(context, context.index + 1 if then is None else then)):
            board.await_ready(stop)
    except DeviceLostError as error:
        # `good-image` is tried when the job ends, and overrules this if it does not boot either.
        if board and tether.flashed and (tether.bare or board.config.good_image):
            raise StepError("the image did not boot" + f": {error}" * (not panicked())) from None
        if context.stop():
            raise StepError(f"the device has not come back: {error}") from None
        raise DeviceLostError(f"device {lease.serial} did not come back: {error}") from None


def _waits(context: StepContext, index: int) -> bool:
    """Whether that step says what the job's image prints, which need not be `ready`."""
    for step in context.assignment.spec.job.steps[index : index + 1]:
        acts = (one for one in step.dialogue if one.waits or one.sends)
        return always_talks(step) and all(act.waits for act in [*acts][:1])
    return False


def always_talks(step: StepDefinition) -> bool:
    asked = step.condition or any(gate.condition for gate in step.gates)
    return step.kind is StepKind.CONSOLE and not asked


def across_restart(context: StepContext, run: Callable[[StepContext], StepEnd]) -> StepEnd:
    """Run a step that has `reconnects`."""
    lease, on_device = context.lease, context.step.on_device
    if lease is None:
        raise StepError("`reconnects` needs a device; give its job a `device`")
    if lease.tether.away:
        return run(context)
    with lease.tether.expecting_restart():
        try:
            end = run(context)
        except DeviceLostError:
            if not on_device:
                raise
            end = StepEnd(Status.PASSED)
        if lease.tether.drops_soon(context.stop):
            context.say(f"rigci: waiting for {lease.serial} to come back")
            await_boot(context, lease)
            if on_device and end.exit_code is None:  # The shutdown killed it.
                end = StepEnd(Status.PASSED)
    return end
