"""Which step runs after which result, and what the results add up to. Pure."""

from collections.abc import Sequence

from flows.wire.outcome import StepResult
from flows.wire.spec import StepDefinition, StepKind
from flows.wire.status import Reason, Status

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
