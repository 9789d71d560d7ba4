"""The end of a run: what failed, whose fault it is, and where to look next."""

import shlex
from collections.abc import Iterator

from rich.text import Text

from flows.report import Failure, RunReport
from flows.status import Reason, Status, Verdict
from orchestrator.reports import digest
from orchestrator.reports.wording import counts, duration, first_lines, one_line, plural
from rigci.connect import farm_url
from rigci.display.facts import MARKS
from rigci.output import COLOURS

SHOWN_FAILURES = 20
SHOWN_JOBS = 4
MESSAGE_LINES = 12


def ending(report: RunReport, local: bool) -> Iterator[Text]:
    # With RIGCI_URL set, a bare `rigci logs` would look for a local run on the farm.
    rigci = "RIGCI_URL= rigci" if local and farm_url() else "rigci"
    alike = _alike(report)
    for same in alike[:SHOWN_FAILURES]:
        yield Text()
        # Several shards of one job may fail alike.
        yield from _failure(list(dict.fromkeys(job.name for _, job, _ in same)), same[0][2])
    if rest := sum(map(len, alike[SHOWN_FAILURES:])):
        yield Text()
        more = plural(rest, "more failure")
        yield Text(f"… and {more}; `{rigci} report {report.id}` lists them all")
    for job in report.jobs:
        # A skipped or cancelled job has said all there is to say in its own row.
        if digest.untested(job) and job.status in (Status.FAILED, Status.ERROR):
            yield Text()
            yield Text.assemble((f"{MARKS[job.status]} ", "red"), (one_line(job.name), "bold"))
            yield from _quoted(job.message or job.status)
    if notes := list(_notes(report, local)):
        yield Text()
        yield from notes
    yield Text()
    yield from _summary(report)
    for label, text in _next_steps(report, rigci, local):
        yield Text.assemble((f"  {label}: ", "dim"), one_line(text))


def _alike(report: RunReport) -> list[list[digest.Found]]:
    """The failures, with those together that read the same in several jobs of a matrix."""
    groups: dict[object, list[digest.Found]] = {}
    for found in digest.failures([report]):
        failure = found[2]
        verdict = (failure.verdict, failure.blocking, failure.evidence, failure.fixed_in)
        key = (digest.subject(failure), digest.explanation(failure), verdict)
        groups.setdefault(key, []).append(found)
    return list(groups.values())


def _failure(jobs: list[str], failure: Failure) -> Iterator[Text]:
    names = ", ".join(jobs[:SHOWN_JOBS])
    if len(jobs) > SHOWN_JOBS:
        names += f" and {len(jobs) - SHOWN_JOBS} more"
    colour = "red" if failure.blocking else COLOURS[failure.verdict]
    yield Text.assemble(
        ("✗ " if failure.blocking else "~ ", colour),
        "step " if digest.subject(failure) == failure.step else "",
        (one_line(digest.subject(failure)), "bold"),
        one_line(f" in {names}"),
        (
            one_line(f"  {failure.file}:{failure.line}") if failure.file and failure.line else "",
            "dim",
        ),
    )
    weight = "blocks" if failure.blocking else "does not block"
    yield Text.assemble(
        (f"  {failure.verdict}, {weight}", colour),
        one_line(f": {failure.evidence}") if failure.evidence else "",
    )
    yield from _quoted(digest.explanation(failure), MESSAGE_LINES if failure.blocking else 3)
    if failure.verdict == Verdict.BROKEN_TRUNK and failure.fixed_in:
        yield Text(f"  rebase onto {failure.fixed_in[:10]} or later, where it passes")
    if failure.blocking and failure.reproduce:
        yield Text.assemble(("  reproduce: ", "dim"), one_line(failure.reproduce))


def _quoted(text: str, limit: int = MESSAGE_LINES) -> Iterator[Text]:
    for line in first_lines(text, limit):
        yield Text.assemble(("  │ ", "dim"), line)


def _notes(report: RunReport, local: bool) -> Iterator[Text]:
    yield from map(Text, first_lines(report.message, MESSAGE_LINES))
    lacking = dict.fromkeys(
        job.soc or "SOC" for job in report.jobs if job.reason == Reason.NO_DEVICE
    )
    if lacking and local:
        flags = shlex.join(word for soc in lacking for word in ("--virtual", soc))
        yield Text(one_line(f"Attach a phone that `adb devices` lists, or add: {flags}"), "yellow")
    for job in report.jobs:
        for metric in job.metrics:
            yield Text(one_line(f"{job.name}: {metric.name} {digest.metric_change(metric)}"))
        for what, tests in digest.omissions(report, job).items():
            names = ", ".join(tests[:3]) + (", …" if len(tests) > 3 else "")
            count = plural(len(tests), "test")
            yield Text(one_line(f"{job.name}: {count} {what}: {names}"), "yellow")


def _summary(report: RunReport) -> Iterator[Text]:
    colour = COLOURS.get(report.status, "default")
    if report.status.finished and report.status != Status.PASSED and not report.blocking:
        colour = "yellow"
    seconds = (report.finished - report.created).total_seconds() if report.finished else None
    time = "" if seconds is None else f" in {duration(seconds)}"
    headline = digest.headline([report])
    yield Text.assemble(
        (f"{MARKS[report.status]} {headline}", f"bold {colour}"),
        (f"  run {report.id} {report.status}{time}", "dim"),
    )
    for target, tests in digest.tests_by_target([report]).items():
        yield Text(one_line(f"  tests on {target}: {counts(tests)}"))


def _next_steps(report: RunReport, rigci: str, local: bool) -> Iterator[tuple[str, str]]:
    if report.status == Status.AWAITING_APPROVAL:
        yield "approve", f"{rigci} approve {report.id}"
    if any(job.attempts for job in report.jobs):
        found = digest.failures([report])
        first = [job.name for _, job, failure in found if failure.blocking and job.attempts][:1]
        yield "logs", f"{rigci} {shlex.join(['logs', str(report.id), *first])}"
    if not local:
        yield "pages", report.url
