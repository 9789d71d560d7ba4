"""`reboot`: restart the job's device, and wait until it is ready."""

from rigci.flows.wire.status import Status
from rigci.workers.steps.booting import await_boot, lease_with
from rigci.workers.steps.context import StepContext, StepEnd


def run(context: StepContext) -> StepEnd:
    lease = lease_with(context, "reboot")
    lease.tether.restart(context.stop)
    await_boot(context, lease)
    return StepEnd(Status.PASSED)
