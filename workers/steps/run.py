"""`run`: a shell command."""

from rigci.flows.wire.status import Reason, Status
from rigci.workers.steps.context import StepContext, StepEnd


def run(context: StepContext) -> StepEnd:
    ended = context.shell(context.step.command)
    if ended.ok:
        return StepEnd(Status.PASSED, exit_code=0)
    return StepEnd(Status.FAILED, Reason.STEP_FAILED, ended.describe(), ended.code)
