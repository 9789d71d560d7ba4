"""A run as plain text to paste: what failed, then each SoC's results binary by binary."""

from collections.abc import Iterator

from rigci.flows.wire.cases import Counts
from rigci.flows.wire.report import GroupCounts, JobReport, RunReport
from rigci.orchestrator.reports import digest
from rigci.orchestrator.reports.causes import Cause, by_cause
from rigci.orchestrator.reports.wording import counts, duration, first_lines, one_line, printable

MESSAGE_LINES = 12


def render(report: RunReport) -> str:
    lines = list(_heading(report))
    targets: dict[str, list[JobReport]] = {}
    for job in report.jobs:
        targets.setdefault(digest.target(job), []).append(job)
    for target, jobs in targets.items():
        lines += ["", f" {one_line(target)} ".center(72, "=")]
        for job in jobs:
            lines += _job(report, job)
        if total := counts(sum((job.tests for job in jobs), Counts())):
            lines.append(f"Total on {one_line(target)}: {total}")
    if found := digest.failures([report]):
        lines += ["", " Failures ".center(72, "=")]
        for cause in by_cause(found):
            lines += _cause(cause)
    return printable("\n".join(lines)).rstrip() + "\n"


def _heading(report: RunReport) -> Iterator[str]:
    yield one_line(f"{report.repo} / {report.flow}, run {report.id}: {digest.state(report)}")
    yield digest.headline([report])
    yield one_line(f"Commit {report.commit[:10]} {report.title}").rstrip()
    if report.tested != report.commit:
        yield f"Tested as its merge {report.tested[:10]}"
    if report.base:
        yield f"Compared with {report.base[:10]}"
    if report.tried_by:
        yield one_line(f"A try of {report.tried_by}'s")
    elif report.partial:
        yield "Partial run: only the chosen jobs, tests, devices, inputs or event"
    for why, names in digest.left_out(report).items():
        yield one_line(f"Left out, {why}: {', '.join(names)}")
    yield from first_lines(report.message, MESSAGE_LINES)
    yield report.url


def _job(report: RunReport, job: JobReport) -> Iterator[str]:
    facts = [digest.ending(job), "cached" if job.cached else "", "unstable" if job.unstable else ""]
    devices = sorted({attempt.device for attempt in job.attempts if attempt.device})
    place = f" on {', '.join(devices)}" if devices else ""
    yield one_line(f"{job.name}{place}: {', '.join(filter(None, facts))}")
    names = [one_line(group.name) or "(tests)" for group in job.groups]
    width = min(max(map(len, names), default=0), 72)
    for name, group in zip(names, job.groups, strict=True):
        yield f"  {name:{width}}  {_group(group)}"
    if job.tests.total and not job.groups:
        yield f"  {counts(job.tests)}"
    for metric in job.metrics:
        yield f"  {one_line(metric.name)}: {digest.metric_change(metric)}"
    yield from (f"  the target branch's rule: {one_line(rule)}" for rule in job.target_rules)
    for what, tests in digest.omissions(report, job).items():
        yield from (f"  {what}: {one_line(test)}" for test in tests)


def _group(group: GroupCounts) -> str:
    tests = group.tests
    if not tests.executed:
        return f"{'NOTHING EXECUTED':16}  {counts(tests) or 'no tests'}"
    result = "FAILED" if tests.failed else "FLAKY" if tests.flaky else "PASSED"
    time = f" in {duration(float(group.duration))}" if group.duration else ""
    return f"{result:16}  {counts(tests)}{time}"


def _cause(cause: Cause) -> Iterator[str]:
    failure = cause.failure
    weight = "blocks" if failure.blocking else "does not block"
    yield one_line(f"{digest.subject(failure)} in {cause.job.name}: {failure.verdict}, {weight}")
    if failure.evidence:
        yield f"  Evidence: {one_line(failure.evidence)}"
    yield from (f"  | {line}" for line in digest.excerpt(failure, MESSAGE_LINES))
    if failure.reproduce:
        yield f"  Reproduce: {one_line(failure.reproduce)}"
    if cause.others:
        yield one_line(f"  {cause.others_heading}")
    for job, other in cause.others:
        facts = (other.evidence * (other.evidence != failure.evidence), cause.difference(other))
        yield one_line(
            ": ".join([f"    {digest.subject(other)} in {job.name}", *filter(None, facts)])
        )
    yield ""
