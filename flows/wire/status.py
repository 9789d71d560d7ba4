"""The words for what happened, why, and whose fault it is."""

from collections.abc import Iterable
from enum import StrEnum


class Event(StrEnum):
    PULL_REQUEST = "pull_request"
    PUSH = "push"
    SCHEDULE = "schedule"
    MANUAL = "manual"


class Status(StrEnum):
    AWAITING_APPROVAL = "awaiting-approval"
    QUEUED = "queued"
    RUNNING = "running"
    SKIPPED = "skipped"
    PASSED = "passed"
    CANCELLED = "cancelled"
    ERROR = "error"
    FAILED = "failed"

    @property
    def finished(self) -> bool:
        return self in _BEST_TO_WORST


_BEST_TO_WORST = (Status.SKIPPED, Status.PASSED, Status.CANCELLED, Status.ERROR, Status.FAILED)


def worst(statuses: Iterable[Status]) -> Status:
    """The worst of some finished statuses; `skipped` for none, since nothing ran."""
    return max(statuses, key=_BEST_TO_WORST.index, default=Status.SKIPPED)


class Reason(StrEnum):
    """Why a step, attempt or job did not pass."""

    STEP_FAILED = "step-failed"
    TESTS_FAILED = "tests-failed"
    NO_TESTS = "no-tests"
    TESTS_LOST = "tests-lost"
    INCOMPLETE = "incomplete"
    TIMEOUT = "timeout"
    NEEDS_FAILED = "needs-failed"
    CONDITION = "condition"
    METRIC_REGRESSED = "metric-regressed"
    METRIC_MISSING = "metric-missing"
    ARTIFACT_CONFLICT = "artifact-conflict"
    INVALID_FLOW = "invalid-flow"
    MERGE_CONFLICT = "merge-conflict"
    CANCELLED = "cancelled"
    NO_WORKER = "no-worker"
    NO_DEVICE = "no-device"
    WORKER_LOST = "worker-lost"
    WORKER_FAULT = "worker-fault"
    DEVICE_LOST = "device-lost"
    DEVICE_FAULT = "device-fault"
    DEVICE_UNAVAILABLE = "device-unavailable"


class Verdict(StrEnum):
    NEW = "new"
    UNCLASSIFIED = "unclassified"
    BROKEN_TRUNK = "broken-trunk"
    FLAKY = "flaky"
    INFRA = "infra"
    UNSTABLE = "unstable"
