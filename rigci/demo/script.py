"""What the demo stages, and whether triage told it apart."""

from typing import NamedTuple

from flows.wire.report import RunReport
from flows.wire.status import Status, Verdict

UNPLUGGED_SOC, FLAKY_SOC = SOCS = ("SM8650", "SM8750")


class Staged(NamedTuple):
    what: str
    test: str | None
    verdict: Verdict
    socs: tuple[str, ...]


STAGED = (
    Staged("Your change clips the 8-bit model.", "models.dense_int8", Verdict.NEW, SOCS),
    Staged("Someone else broke main.", "models.conv_relu", Verdict.BROKEN_TRUNK, SOCS),
    Staged("A check fails once.", "storage.keeps_a_write", Verdict.FLAKY, (FLAKY_SOC,)),
    Staged("A device drops in the middle of the job.", None, Verdict.INFRA, (UNPLUGGED_SOC,)),
)


def departures(change: RunReport) -> list[str]:
    """Every way in which the verdicts on the change differ from what was staged."""
    expected = {
        (soc, each.test, each.verdict, each.verdict == Verdict.NEW)
        for each in STAGED
        for soc in each.socs
    }
    found = {
        (job.soc or job.name, failure.test, failure.verdict, failure.blocking)
        for job in change.jobs
        for failure in job.failures
    }
    problems = [f"missing: {_in_words(*each)}" for each in expected - found]
    problems += [f"not expected: {_in_words(*each)}" for each in found - expected]
    if change.status != Status.FAILED or not change.blocking:
        problems.append(f"run {change.id} should have failed and blocked")
    return sorted(problems)


def _in_words(where: str, test: str | None, verdict: Verdict, blocking: bool) -> str:
    return f"{test or 'a failure'} on {where} as {verdict}{', blocking' if blocking else ''}"
