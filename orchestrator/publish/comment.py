"""The summary comment of a pull request."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rigci.flows.wire.status import Status, Verdict
from rigci.orchestrator.forges.protocol import COMMENT_BYTES, State
from rigci.orchestrator.pulls.checks import LABEL
from rigci.orchestrator.pulls.outbox import OWN_MARKER
from rigci.orchestrator.pulls.state import MergeCheck, Omission, Start
from rigci.orchestrator.pulls.view import PullView, lead
from rigci.orchestrator.reports import digest, markdown
from rigci.orchestrator.reports.markdown import block, code, join, link, table, text
from rigci.orchestrator.reports.wording import plural, shorten

MARKER = f"{OWN_MARKER} summary -->"
_SIGNS = {State.SUCCESS: "✅", State.PENDING: "⏳", State.ERROR: "❌", State.FAILURE: "❌"}
_LIMITS = ((200, 20), (200, 3), (100, 3), (50, 3), (25, 2), (10, 1), (3, 1), (1, 1))
"""Entries in a section of blocking failures and in any other, tried until the comment fits."""


@dataclass(frozen=True)
class Preview:
    """An HTML artifact."""

    name: str
    url: str


def draw(view: PullView, previews: Sequence[Preview] = ()) -> str:
    for major, minor in _LIMITS:
        body = join([_top(view), *_sections(view, previews, major, minor), _foot(view)])
        if len(body.encode()) <= COMMENT_BYTES:
            return body
    return join([_top(view), "The rest is too long for a comment.", _foot(view)])


def _headline(view: PullView) -> str:
    answer = lead(view)
    return f"{_SIGNS[answer.state]} {text(shorten(answer.description, 200))}"


def _top(view: PullView) -> str:
    pull, run = view.state.pull, view.oldest
    base = run.base if run else view.state.base
    commits, branch = f"Commit {code(pull.head[:10])}", code(pull.base_branch)
    if run and base and run.tested != run.commit:
        commits += (
            f", tested as its merge {code(run.tested[:10])} with {code(base[:10])} of {branch}"
        )
    elif base and not view.conflicts:
        commits += f", compared with merge base {code(base[:10])} of {branch}"
    if view.behind:
        distance = plural(view.behind, "commit")
        commits += f". That is {distance} behind {branch}; `@rigci rerun` merges afresh"
    return f"{MARKER}\n## {_headline(view)}\n\n{commits}. {link('Full report', view.url)}"


def _foot(view: PullView) -> str:
    links = [
        f"{text(each.keyword)}: {link(code(each.text), each.url)}" for each in view.state.links
    ]
    help_line = "<sub>rigci keeps this comment up to date. `@rigci help` lists its commands.</sub>"
    return join([" · ".join(links), help_line])


def _sections(view: PullView, previews: Sequence[Preview], major: int, minor: int) -> list[str]:
    runs = view.runs
    blocking = {failure.verdict for _, _, failure in digest.failures(runs) if failure.blocking}
    problems = [
        *view.state.problems,
        *(run.message for run in runs if run.blocking and not (run.jobs or run.conflicts)),
    ]
    return [
        _incidents(view, minor),
        _conflicts(view, major),
        _titled("Cannot run", [block(shorten(each, 2000)) for each in problems[:major]]),
        _approval(view),
        *(
            # Those that do not block keep a good share, since they carry the evidence for that.
            markdown.failure_section(
                runs, verdict, major if verdict in blocking else major // 2 + 1
            )
            for verdict in Verdict
        ),
        markdown.untested_section(runs, minor),
        _waivable(view, minor),
        _omissions(view, minor),
        _titled("Merge checks", [_bullets(_checks(view.state.checks))]),
        markdown.target_rules_section(runs, minor),
        markdown.lost_tests_section(runs, max(minor, major // 4)),
        markdown.pending_section(runs, minor),
        _titled("Flows", [_flows(view)]),
        markdown.left_out_section(runs, minor),
        markdown.soc_table(runs),
        markdown.metrics_table(runs, minor),
        _titled("Previews", [_bullets(link(code(each.name), each.url) for each in previews)]),
        markdown.summaries_section(runs, minor),
    ]


def _incidents(view: PullView, limit: int) -> str:
    notices = []
    for incident in sorted(view.incidents, key=lambda incident: not incident.blocking)[:limit]:
        title = link(text(incident.title), incident.url) if incident.url else text(incident.title)
        effect = ", which pauses merging" if incident.blocking else ""
        notices.append(f"> **Incident{effect}:** {title}")
    return join(notices)


def _conflicts(view: PullView, limit: int) -> str:
    if not (files := view.conflicts):
        return ""
    branch = code(view.state.pull.base_branch)
    return (
        f"`merge-conflict`: this commit conflicts with {branch} in "
        f"{_some(files[:limit], len(files))}, so there is no merge to test. "
        f"Merge {branch} into it or rebase it, and push."
    )


def _approval(view: PullView) -> str:
    waiting = next((run for run in view.runs if run.status is Status.AWAITING_APPROVAL), None)
    if waiting is None:
        return ""
    return join(
        [
            "### Awaiting approval",
            "This code comes from a fork. Anyone with write permission on this repository can "
            "read it, and then let it run with this comment:",
            block(f"@rigci approve {view.state.pull.head}"),
            f"An admin of rigci can also run `rigci approve {waiting.id}`. "
            "A new push needs a new approval.",
        ]
    )


def _waivable(view: PullView, limit: int) -> str:
    names = view.waivable
    if not names:
        return ""
    worse = any(one.regressed for _, job in digest.jobs(view.runs) for one in job.metrics)
    what = "a worse metric, or what did not run," if worse else "what did not run"
    return join(
        [
            f"Only {what} blocks {_some(names[:limit], len(names))}. "
            "Someone with write permission can accept that, for this commit, with this comment:",
            block(f"@rigci waive {view.state.pull.head}"),
        ]
    )


def _omissions(view: PullView, limit: int) -> str:
    parts = []
    if omissions := view.omissions:
        parts += [
            f"{code(view.state.pull.base_branch)} would run these jobs for this change, "
            "and the change's own flows do not:",
            _bullets(_omission(view, omission, limit) for omission in omissions),
            "If that is meant, someone with write permission can accept it with this comment:",
            block(f"@rigci waive {view.state.pull.head}"),
        ]
    if waiver := view.state.waiver:
        parts += [
            f"{code(waiver.by)} has accepted that these do not run:",
            _bullets(_jobs(omission, limit) for omission in waiver.omissions),
        ]
    return _titled("Jobs left out", parts)


def _omission(view: PullView, omission: Omission, limit: int) -> str:
    advice = "; added after the merge base, so rebase"
    if view.state.onto:
        advice = "; added after the tested merge, so comment `@rigci rerun`"
    return _jobs(omission, limit) + advice * omission.behind


def _jobs(omission: Omission, limit: int) -> str:
    return f"{code(omission.flow)}: {_some(omission.jobs[:limit], len(omission.jobs))}"


def _checks(checks: Iterable[MergeCheck]) -> Iterable[str]:
    for check in checks:
        line = f"{_SIGNS[check.state]} {check.name}: {text(check.text)}"
        if check.name == LABEL and check.state is not State.SUCCESS:
            line += ', as with `@rigci label "NAME"`'
        yield f"{line} ({link('how to sign', check.url)})" if check.url else line


def _flows(view: PullView) -> str:
    causes = {start.flow: _cause(start) for start in view.state.starts}
    rows = [
        [
            link(text(run.flow), run.url),
            digest.headline([run]) if run.status.finished else _stage(run.status),
            causes.get(run.flow) or f"asked for by {code(run.actor)}",
        ]
        for run in view.runs
    ]
    rows += [
        [text(flow), f"No run; {code(f'@rigci run {shlex.quote(flow)}')} starts one", causes[flow]]
        for flow in view.unstarted
    ]
    return table(["Flow", "Result", "Started by"], rows) if rows else ""


def _stage(status: Status) -> str:
    return "Awaiting approval" if status is Status.AWAITING_APPROVAL else "In progress"


def _cause(start: Start) -> str:
    if start.label:
        return f"label {code(start.label)}"
    return _some(start.files, start.file_count) or "every pull request"


def _some(names: Sequence[str], total: int) -> str:
    shown = ", ".join(code(shorten(name, 200)) for name in names)
    return f"{shown} and {plural(total - len(names), 'other')}" if total > len(names) else shown


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _titled(title: str, parts: Sequence[str]) -> str:
    return join([f"### {title}", *parts]) if any(parts) else ""
