"""The `pull` step: copy files from the job's folder on the device into the workspace."""

from rigci.flows.globs import select
from rigci.flows.wire.status import Reason, Status
from rigci.workers.devices.health import megabytes
from rigci.workers.devices.transfers import retrieve
from rigci.workers.steps.context import STEP_FILES, StepContext, StepEnd, StepError

_OWN_FILES = {f".rigci-{name}" for name in STEP_FILES.values()}
_SHOWN = 10


def run(context: StepContext) -> StepEnd:
    lease, patterns = context.lease, context.step.globs
    if lease is None:
        raise StepError("`pull` needs a device; give its job a `device`")
    if not context.cwd.resolve().is_relative_to(
        context.workspace.parent.resolve() / context.workspace.name
    ):
        raise StepError(f"cannot pull into {context.cwd}: it leads out of the workspace")
    present = [name for name in lease.files() if name not in _OWN_FILES]
    names = select(present, patterns, folders=True)
    # What does exist is pulled all the same: after a crash, it is the evidence.
    limit = context.assignment.limits.artifact
    size = retrieve(lease, names, context.cwd, limit, context.stop, spare=context.scratch.parent)
    if context.stop():
        return StepEnd(Status.FAILED, Reason.STEP_FAILED, "the pull was stopped")
    if names:
        files = "1 file" if len(names) == 1 else f"{len(names)} files"
        context.say(f"Pulled {files} from {lease.serial} ({megabytes(size)})")
    for pattern in patterns:
        if not pattern.startswith("!") and not select(present, [pattern], folders=True):
            shown = ", ".join(present[:_SHOWN]) + (", ..." if len(present) > _SHOWN else "")
            raise StepError(
                f"nothing in the job's folder on {lease.serial} matches {pattern!r}; "
                f"it holds {shown or 'no file'}"
            )
    return StepEnd(Status.PASSED)
