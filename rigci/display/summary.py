"""The end of a run: what failed, whose fault it is, and where to look next."""

import shlex
from collections.abc import Iterable, Iterator

from rich.text import Text

from rigci.display.progress import MARKS
from rigci.flows.wire.report import RunReport
from rigci.flows.wire.status import Event, Reason, Status, Verdict
from rigci.home import farm_url
from rigci.orchestrator.reports import digest
from rigci.orchestrator.reports.causes import Cause, by_cause
from rigci.orchestrator.reports.wording import counts, duration, first_lines, one_line, plural
from rigci.output import COLOURS, ago

SHOWN_FAILURES = 20
SHOWN_NAMES = 4
MESSAGE_LINES = 12
_LIKE = {"cleared": Status.PASSED, "blocked": Status.FAILED}


def ending(report: RunReport, local: bool) -> Iterator[Text]:
    # With RIGCI_URL set, a bare `rigci logs` would look for a local run on the farm.
    rigci = "RIGCI_URL= rigci" if local and farm_url() else "rigci"
    causes = by_cause(digest.failures([report]))
    for cause in causes[:SHOWN_FAILURES]:
        yield Text()
        yield from _cause(cause, f"{rigci} report {report.id}")
    if rest := sum(len(cause.places) for cause in causes[SHOWN_FAILURES:]):
        yield Text()
        more = plural(rest, "more failure")
        yield Text(f"… and {more}; `{rigci} report {report.id}` lists them all")
    for job in report.jobs:
        # A skipped or cancelled job has said all there is to say in its own row.
        if digest.untested(job) and job.status in (Status.FAILED, Status.ERROR):
            yield Text()
            yield Text.assemble((f"{MARKS[job.status]} ", "red"), (one_line(job.name), "bold"))
            yield from _quoted(first_lines(job.message or job.status, MESSAGE_LINES))
    if notes := list(_notes(report, local)):
        yield Text()
        yield from notes
    yield Text()
    yield from _summary(report)
    for label, text in _next_steps(report, rigci, local):
        yield Text.assemble((f"  {label}: ", "dim"), one_line(text))


def _some(names: Iterable[str], shown: int = SHOWN_NAMES) -> str:
    # Several shards of one job may fail alike.
    distinct = list(dict.fromkeys(names))
    hidden = len(distinct) - shown
    return ", ".join(distinct[:shown]) + (f" and {hidden} more" if hidden > 0 else "")


def _cause(cause: Cause, whole: str) -> Iterator[Text]:
    failure = cause.failure
    subject = digest.subject(failure)
    names = _some(job.name for job, one in cause.places if digest.subject(one) == subject)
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
    yield from _quoted(digest.excerpt(failure, MESSAGE_LINES if failure.blocking else 3))
    if cause.subjects > 1 or any(cause.difference(one) for _, one in cause.others):
        yield Text(one_line(f"  {cause.others_heading}"), "dim")
        for job, one in cause.others[:SHOWN_NAMES]:
            name = one_line(f"    {digest.subject(one)} in {job.name}")
            difference = one_line(cause.difference(one)).strip()
            yield Text.assemble(name, (difference and f"  {difference}", "dim"))
        if rest := cause.others[SHOWN_NAMES:]:
            yield Text(f"    … and {len(rest):,} more; `{whole}` lists them all", "dim")
    if failure.verdict == Verdict.BROKEN_TRUNK and failure.fixed_in:
        remedy = "rebase onto" if cause.run.tested == cause.run.commit else "rerun, to merge with"
        yield Text(f"  {remedy} {failure.fixed_in[:10]} or later, where it passes")
    if failure.blocking and failure.reproduce:
        yield Text.assemble(("  reproduce: ", "dim"), one_line(failure.reproduce))


def _quoted(lines: list[str]) -> Iterator[Text]:
    for line in lines:
        yield Text.assemble(("  │ ", "dim"), line)


def left_out(report: RunReport) -> Iterator[str]:
    for why, names in digest.left_out(report).items():
        yield one_line(f"Left out, {why}: {_some(names, SHOWN_FAILURES)}")
    if report.event is Event.MANUAL and any(job.reason == "only" for job in report.left_out):
        yield "To run the jobs of another event, name it with --event."


def _notes(report: RunReport, local: bool) -> Iterator[Text]:
    yield from map(Text, first_lines(report.message, MESSAGE_LINES, width=1000))
    yield from map(Text, left_out(report))
    lacking = dict.fromkeys(
        job.soc or "SOC" for job in report.jobs if job.reason == Reason.NO_DEVICE
    )
    if lacking and local:
        flags = shlex.join(word for soc in lacking for word in ("--virtual", soc))
        yield Text(one_line(f"Attach a phone that `adb devices` lists, or add: {flags}"), "yellow")
    for job in report.jobs:
        for metric in job.metrics:
            yield Text(one_line(f"{job.name}: {metric.name} {digest.metric_change(metric)}"))
        for rule in job.target_rules:
            yield Text(one_line(f"{job.name}: by the target branch's rules, {rule}"), "yellow")
        for what, tests in digest.omissions(report, job).items():
            names = ", ".join(tests[:3]) + (", …" if len(tests) > 3 else "")
            count = plural(len(tests), "test")
            yield Text(one_line(f"{job.name}: {count} {what}: {names}"), "yellow")


def _summary(report: RunReport) -> Iterator[Text]:
    standing = digest.standing(report)
    like = _LIKE.get(standing, report.status)
    took = report.finished - report.admitted if report.finished and report.admitted else None
    time = "" if took is None else f" in {duration(took.total_seconds())}"
    # Where its status would mislead, the headline says how it ended.
    state = "ended" if standing in _LIKE else digest.state(report)
    yield Text.assemble(
        (f"{MARKS[like]} {digest.headline([report])}", f"bold {COLOURS.get(like, 'default')}"),
        (f"  run {report.id} {state}{time}", "dim"),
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
    for one in report.held:
        folder = f"with the folder of {one.job}" if one.folder else f"after {one.job}"
        yield (
            "held",
            f"{one.serial} for {one.reserved_by}, {folder}; ends {ago(one.until.isoformat())}",
        )
        yield "next", digest.way_in(one.serial, one.kind)
