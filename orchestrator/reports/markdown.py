"""A run as Markdown, in which users' text stays text: no markup, @mention or #reference.

Each section takes several runs, so that a pull request's comment shares it.

A section with nothing to say is the empty string. `limit` bounds its entries.
"""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from rigci.flows.wire.report import Failure, JobReport, LeftOut, RunReport
from rigci.flows.wire.status import Reason, Status, Verdict
from rigci.orchestrator.reports import digest
from rigci.orchestrator.reports.causes import Cause, by_cause
from rigci.orchestrator.reports.wording import counts, one_line, printable, shorten

# Forges look for mentions and references after they have read the Markdown, so a backslash does
# not stop them. A space of no width does.
_GAP = "\u200b"

_REFERENCE = re.compile(r"@|[#!](?=\d)|GH(?=\\?-\d)", re.IGNORECASE)

_AUTOLINK = re.compile(r":(?=\S)|www(?=\.)", re.IGNORECASE)

_SPECIAL = re.compile(r"[\\`*_\[\]~$]|^[#+=-]|#$")

_LIST_NUMBER = re.compile(r"^\d+(?=[.)](?:\s|$))")

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def text(value: str) -> str:
    """Plain text on one line."""
    value = _gap_after(_AUTOLINK, _gap_after(_REFERENCE, one_line(value).strip()))
    value = _LIST_NUMBER.sub(r"\g<0>\\", _SPECIAL.sub(r"\\\g<0>", value))
    return value.translate(_ENTITIES)


def code(value: str) -> str:
    """A code span on one line."""
    value = one_line(value).strip() or " "
    ticks = "`" * (_longest_ticks(value) + 1)
    padding = " " if "`" in value else ""
    return f"{ticks}{padding}{value}{padding}{ticks}"


def block(value: str, language: str = "text") -> str:
    fence = "`" * max(3, _longest_ticks(value := printable(value)) + 1)
    return f"{fence}{language}\n{value}\n{fence}"


def link(label: str, url: str) -> str:
    """`label` is Markdown already."""
    return f"[{label}]({quote(url, safe=':/?#&=%+,;@')})"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """The cells are Markdown already."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def details(summary: str, body: str) -> str:
    """A folded section. `summary` is plain text, and `body` Markdown."""
    label = _gap_after(_AUTOLINK, _gap_after(_REFERENCE, one_line(summary))).translate(_ENTITIES)
    return f"<details><summary>{label}</summary>\n\n{body}\n\n</details>"


def quoted(markdown: str) -> str:
    """Markdown that a job wrote, without HTML, images or mentions.

    It stands in a quotation, whose end closes any fence or list that it left open.
    """
    markdown = _gap_after(re.compile(r"<|&(?=#?\w+;)|!(?=\[)|#(?=\\)"), printable(markdown))
    return "\n".join(f"> {line}" for line in _gap_after(_REFERENCE, markdown).splitlines())


def _gap_after(pattern: re.Pattern[str], value: str) -> str:
    return pattern.sub(rf"\g<0>{_GAP}", value)


def _longest_ticks(value: str) -> int:
    return max(map(len, re.findall("`+", value)), default=0)


LIMIT = 200
_MOST_OF_A_CAUSE = 25

_TITLES = {
    Verdict.NEW: "New failures",
    Verdict.UNCLASSIFIED: "Unclassified failures",
    Verdict.BROKEN_TRUNK: "Broken on trunk",
    Verdict.FLAKY: "Flaky tests",
    Verdict.INFRA: "Infrastructure",
    Verdict.UNSTABLE: "Unstable",
}


def render(report: RunReport) -> str:
    runs = [report]
    base = f", compared with {code(report.base[:10])}" if report.base else ""
    if report.tested != report.commit:
        base = f", tested as its merge {code(report.tested[:10])}{base}"
    sections = [
        f"## {text(report.flow)}: {digest.headline(runs)}",
        f"{link(f'Run {report.id}', report.url)} of {code(report.repo)} at "
        f"{code(report.commit[:10])}{base}: **{digest.state(report)}**",
        block(report.message) if report.message else "",
        *(failure_section(runs, verdict) for verdict in Verdict),
        untested_section(runs),
        _job_table(report),
        left_out_section(runs),
        soc_table(runs),
        metrics_table(runs),
        target_rules_section(runs),
        lost_tests_section(runs),
        summaries_section(runs),
    ]
    return join(sections) + "\n"


def join(sections: Iterable[str]) -> str:
    return "\n\n".join(filter(None, sections))


def failure_section(runs: Sequence[RunReport], verdict: Verdict, limit: int = LIMIT) -> str:
    """The failures with one verdict, by cause and with evidence. It is folded if none blocks."""
    found = [item for item in digest.failures(runs) if item[2].verdict == verdict]
    if not found:
        return ""
    causes = by_cause(found)
    shown = causes[:limit]
    entries = (_cause(one, min(limit // len(shown), _MOST_OF_A_CAUSE)) for one in shown)
    body = join([*entries, _more(len(found), sum(len(one.places) for one in shown))])
    title = f"{_TITLES[verdict]} ({len(found):,})"
    if any(failure.blocking for _, _, failure in found):
        return f"### {title}\n\n{body}"
    return details(f"{title}, not blocking", body)


def untested_section(runs: Sequence[RunReport], limit: int = LIMIT) -> str:
    """Jobs that block with no failure to show, such as cancelled ones."""
    entries = [
        f"{_job(run, job)}: {_brief(digest.ending(job))}"
        for run, job in digest.jobs(runs)
        if digest.untested(job)
    ]
    return _listed(f"### Not fully tested ({len(entries):,})", entries, limit)


def pending_section(runs: Sequence[RunReport], limit: int = LIMIT) -> str:
    entries = [
        f"{_job(run, job)}: {_brief(digest.waiting(job) or job.status)}"
        for run, job in digest.jobs(runs)
        if not job.status.finished and run.status != Status.AWAITING_APPROVAL
    ]
    return details(f"Pending ({len(entries):,})", _listed("", entries, limit)) if entries else ""


def left_out_section(runs: Sequence[RunReport], limit: int = LIMIT) -> str:
    entries = [
        f"{code(shorten(f'{run.flow} / {job.name}', 200))}: {text(job.message)}"
        for run in runs
        for job in _not_run(run)
    ]
    title = f"Left out, not blocking ({len(entries):,})"
    return details(title, _listed("", entries, limit)) if entries else ""


def _not_run(run: RunReport) -> list[JobReport | LeftOut]:
    owed = {job.name for job in run.left_out if job.reason == "condition"}
    found: list[JobReport | LeftOut] = [job for job in run.jobs if job.reason is Reason.CONDITION]
    return [job for job in (*found, *run.left_out) if job.name not in owed]


def soc_table(runs: Sequence[RunReport]) -> str:
    rows = [
        [text(target), tests.passed, tests.failed, tests.flaky, tests.skipped]
        for target, tests in digest.tests_by_target(runs).items()
    ]
    return table(["Tested on", "Passed", "Failed", "Flaky", "Skipped"], rows) if rows else ""


def metrics_table(runs: Sequence[RunReport], limit: int = LIMIT) -> str:
    """Regressed and missing metrics first."""
    found = [(run, job, metric) for run, job in digest.jobs(runs) for metric in job.metrics]
    found.sort(key=lambda item: not (item[2].regressed or item[2].value is None))
    rows = [
        [code(shorten(metric.name, 200)), _job(run, job), text(digest.metric_change(metric))]
        for run, job, metric in found[:limit]
    ]
    return join(
        [table(["Metric", "Job", "Median"], rows) if rows else "", _more(len(found), limit)]
    )


def target_rules_section(runs: Sequence[RunReport], limit: int = LIMIT) -> str:
    entries = [
        f"{_job(run, job)}: {_brief(rule)}"
        for run, job in digest.jobs(runs)
        for rule in job.target_rules
    ]
    return _listed(f"### Rules kept from the target branch ({len(entries):,})", entries, limit)


def lost_tests_section(runs: Sequence[RunReport], limit: int = LIMIT) -> str:
    """Tests that ran on the base and did not run here."""
    entries = [
        f"{code(shorten(test, 300))} in {_job(run, job)}: {what}"
        for run, job in digest.jobs(runs)
        for what, tests in digest.omissions(run, job).items()
        for test in tests
    ]
    return _listed(f"### Removed or newly skipped tests ({len(entries):,})", entries, limit)


def summaries_section(runs: Sequence[RunReport], limit: int = LIMIT) -> str:
    """What steps wrote to `RIGCI_SUMMARY`, from the last attempt of each shard."""
    entries = [
        details(f"{run.flow} / {job.name}", quoted(shorten(attempt.summary, 4000)))
        for run, job in digest.jobs(runs)
        for attempt in {attempt.shard: attempt for attempt in job.attempts}.values()
        if attempt.summary.strip()
    ]
    return join(["### Summaries", *entries[:limit], _more(len(entries), limit)]) if entries else ""


def _cause(cause: Cause, limit: int) -> str:
    run, failure = cause.run, cause.failure
    parts = [_subject(run, cause.job, failure)]
    if failure.evidence:
        parts[0] += f": {_brief(failure.evidence)}"
    if failure.verdict == Verdict.BROKEN_TRUNK and run.tested != run.commit:
        if failure.fixed_in:
            parts.append(f"It passes on {code(failure.fixed_in[:10])}; rerun to merge that in.")
        else:
            parts.append("No fix is known yet; rerun once the target branch has one.")
    elif failure.verdict == Verdict.BROKEN_TRUNK and failure.fixed_in:
        parts.append(f"Rebase onto {code(failure.fixed_in[:10])} or later, where it passes.")
    elif failure.verdict == Verdict.BROKEN_TRUNK:
        parts.append("No fix is known yet; rebase once the target branch has one.")
    if excerpt := digest.excerpt(failure, 8):
        parts.append(block("\n".join(excerpt)))
    if failure.reproduce:
        parts.append(block(failure.reproduce, "sh"))
    if cause.others:
        rows = "\n".join(f"- {_other(cause, *place)}" for place in cause.others[:limit])
        parts += [_brief(cause.others_heading), rows, _more(len(cause.others), limit)]
    return "- " + join(parts).replace("\n", "\n  ")


def _other(cause: Cause, job: JobReport, failure: Failure) -> str:
    facts = [_subject(cause.run, job, failure)]
    if failure.evidence not in ("", cause.failure.evidence):
        facts.append(_brief(failure.evidence))
    if difference := cause.difference(failure):
        facts.append(code(shorten(difference, 200)))
    return ": ".join(facts)


def _subject(run: RunReport, job: JobReport, failure: Failure) -> str:
    return f"{code(shorten(digest.subject(failure), 300))} in {_job(run, job)}"


def _job_table(report: RunReport) -> str:
    rows = [
        [
            link(text(job.name), job.url),
            job.status + (" (cached)" if job.cached else ""),
            text(digest.target(job)),
            counts(job.tests),
        ]
        for job in report.jobs
    ]
    return table(["Job", "Status", "On", "Tests"], rows) if rows else ""


def _job(run: RunReport, job: JobReport) -> str:
    name = link(text(shorten(f"{run.flow} / {job.name}", 200)), job.url)
    return f"{name} (virtual device)" if job.virtual else name


def _brief(sentence: str) -> str:
    return text(shorten(sentence, 400))


def _listed(title: str, entries: Sequence[str], limit: int) -> str:
    if not entries:
        return ""
    items = "\n".join(f"- {entry}" for entry in entries[:limit])
    return join([title, items, _more(len(entries), limit)])


def _more(count: int, limit: int) -> str:
    return f"… and {count - limit:,} more, in the full report." if count > limit else ""
