"""What some runs add up to: the headline, and the facts that each form of report sets out."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import islice

from rigci.flows.wire.cases import Counts
from rigci.flows.wire.report import Failure, JobReport, MetricChange, RunReport, RunSummary
from rigci.flows.wire.status import Reason, Status, Verdict
from rigci.orchestrator.reports import wording
from rigci.orchestrator.reports.wording import first_lines, plural, telling_lines

Found = tuple[RunReport, JobReport, Failure]
_MOST_COMPARED = 200


def failures(runs: Sequence[RunReport]) -> list[Found]:
    """Every failure, those that block first."""
    found = [(run, job, failure) for run, job in jobs(runs) for failure in told_once(job.failures)]
    return sorted(found, key=lambda item: (not item[2].blocking, _RANKS[item[2].verdict]))


def told_once(of_job: Sequence[Failure]) -> Iterator[Failure]:
    """A step's error lines come from its whole log, and so may be those of its failed tests."""
    for failure in of_job:
        if failure.errors:
            tests = (one.message for one in of_job if one.test and one.step == failure.step)
            said = "\n".join(islice(tests, _MOST_COMPARED))
            errors = tuple(error for error in failure.errors if error.text not in said)
            failure = failure.model_copy(update={"errors": errors})
        yield failure


def jobs(runs: Sequence[RunReport]) -> Iterator[tuple[RunReport, JobReport]]:
    return ((run, job) for run in runs for job in run.jobs)


def untested(job: JobReport) -> bool:
    """It has ended and blocks, and no failure of its own says why."""
    explained = any(failure.blocking for failure in job.failures)
    explained = explained or job.reason is Reason.MERGE_CONFLICT  # Its run says why.
    return job.status.finished and job.blocking and not explained


def standing(run: RunSummary) -> str:
    return wording.standing(run.status, blocking=run.blocking, cancelled=bool(run.cancelled_by))


def state(run: RunSummary) -> str:
    """Its standing in words."""
    return wording.WORDS.get(standing(run), run.status)


def headline(runs: Sequence[RunReport]) -> str:
    """Such as `2 new failures, 1 unrelated`. It says `passed` only if nothing blocks."""
    if conflicts := {file for run in runs for file in run.conflicts}:
        return f"Merge conflict in {plural(len(conflicts), 'file')}"
    return _results(runs)


def _results(runs: Sequence[RunReport]) -> str:
    found = [failure for _, _, failure in failures(runs)]
    blocking = [failure.verdict for failure in found if failure.blocking]
    every_job = [job for _, job in jobs(runs)]
    started = [job for run, job in jobs(runs) if run.status != Status.AWAITING_APPROVAL]
    parts = [
        plural(blocking.count(verdict), _NOUNS[verdict])
        for verdict in Verdict
        if verdict in blocking
    ]
    if parts and any(failure.confirming for failure in found if failure.blocking):
        parts[-1] += " (being confirmed)"
    if not_tested := sum(map(untested, every_job)):
        parts.append(f"{plural(not_tested, 'job')} not fully tested")
    if empty := sum(run.status.finished and run.blocking and not run.jobs for run in runs):
        parts.append(f"{plural(empty, 'flow')} could not run")
    if waiting := sum(run.status == Status.AWAITING_APPROVAL for run in runs):
        parts.append(f"{plural(waiting, 'flow')} awaiting approval")
    if pending := sum(not job.status.finished for job in started):
        parts.append(f"{plural(pending, 'job')} pending")
    unrelated = len(found) - len(blocking)
    if parts:
        return ", ".join([*parts, f"{unrelated:,} unrelated"] if unrelated else parts)
    if not all(run.status.finished for run in runs):
        return "Triage pending"
    if any(run.blocking for run in runs):
        return "Not fully tested"
    return f"Nothing blocks, {_excused(found)}" if unrelated else _all_clear(every_job)


def _all_clear(every_job: Sequence[JobReport]) -> str:
    if not every_job:
        return "No jobs to run"
    if all(job.status == Status.PASSED for job in every_job):
        return "1 job passed" if len(every_job) == 1 else f"All {len(every_job):,} jobs passed"
    if all(job.status == Status.PASSED or job.reason is Reason.CONDITION for job in every_job):
        passed = sum(job.status == Status.PASSED for job in every_job)
        ran = f"{plural(passed, 'job')} passed" if passed else "No job ran"
        return f"{ran}, {len(every_job) - passed:,} skipped by a condition"
    return "Nothing blocks"


def _excused(found: Sequence[Failure]) -> str:
    """A flake is named as one, since one too rare to show again may still be the change's."""
    flaky = sum(failure.verdict is Verdict.FLAKY for failure in found)
    counts = {"unrelated failure": len(found) - flaky, "flaky test": flaky}
    return ", ".join(plural(count, noun) for noun, count in counts.items() if count)


def target(job: JobReport) -> str:
    """Where a job's tests ran: `SM8650`, `SM8650 (virtual)` or `host`."""
    devices = (attempt.device for attempt in reversed(job.attempts) if attempt.device)
    name = job.soc or next(devices, "host")
    return f"{name} (virtual)" if job.virtual else name


def tests_by_target(runs: Sequence[RunReport]) -> dict[str, Counts]:
    totals: dict[str, Counts] = {}
    for _, job in jobs(runs):
        if job.tests.total:
            totals[target(job)] = totals.get(target(job), Counts()) + job.tests
    return dict(sorted(totals.items()))


def omissions(run: RunReport, job: JobReport) -> dict[str, tuple[str, ...]]:
    """Tests that no longer run, under `removed` or `newly skipped`, and since when."""
    earlier = job.omissions_since
    since = f" since {earlier[:10]}" if earlier and earlier != run.base else ""
    kinds = {"removed": job.removed_tests, "newly skipped": job.newly_skipped_tests}
    return {kind + since: tests for kind, tests in kinds.items() if tests}


def left_out(run: RunReport) -> dict[str, list[str]]:
    """The names of the flow's other jobs, by why the run does not have them."""
    found: dict[str, list[str]] = {}
    for job in run.left_out:
        found.setdefault(job.message, []).append(job.name)
    return found


def waiting(job: JobReport) -> str:
    return f"waits for {job.waiting_for}" if job.waiting_for else ""


def ending(job: JobReport) -> str:
    """Its status and why, such as `cancelled by ada` or `error, no-device`."""
    why = job.message or job.reason or waiting(job)
    return why if why.startswith(job.status) else ", ".join(filter(None, [job.status, why]))


def way_in(serial: str, kind: str) -> str:
    """The command with which a device's holder gets onto it."""
    return shlex.join(["rigci", "devices", "console" if kind == "serial" else "shell", serial])


def subject(failure: Failure) -> str:
    """What failed: a test, a metric or a step."""
    return failure.test or failure.metric or failure.step or "the job"


def explanation(failure: Failure) -> str:
    """The failure's message, then the lines of the log that say why."""
    lines = [error.text for error in failure.errors if error.text not in failure.message]
    return "\n".join([failure.message, *lines]).strip("\n")


def excerpt(failure: Failure, limit: int, width: int = 300) -> list[str]:
    """A step's lines were picked from its log already, and its first error matters most."""
    pick = telling_lines if failure.test else first_lines
    return pick(explanation(failure), limit, width)


def metric_change(metric: MetricChange) -> str:
    """Such as `12.5 (base 10, +25.0%), regressed`."""
    if metric.value is None:
        return "missing"
    text = f"{metric.value:g}"
    if metric.base:
        text += f" (base {metric.base:g}, {(metric.value - metric.base) / abs(metric.base):+.1%})"
    elif metric.base is not None:
        text += " (base 0)"
    return ", ".join(filter(None, [text, "regressed" * metric.regressed, metric.note]))


_RANKS = {verdict: rank for rank, verdict in enumerate(Verdict)}
_NOUNS = {
    Verdict.NEW: "new failure",
    Verdict.UNCLASSIFIED: "unclassified failure",
    Verdict.BROKEN_TRUNK: "trunk failure",
    Verdict.FLAKY: "flaky test",
    Verdict.INFRA: "infrastructure failure",
    Verdict.UNSTABLE: "unstable failure",
}
