"""What a chat is told, in Slack's markup."""

from collections.abc import Collection

from flows.wire.report import RunReport
from flows.wire.status import Event
from orchestrator.reports.wording import one_line, shorten

_LISTED = 10
# Slack reads these three as links and mentions; its relatives also read a bare @channel.
_INERT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "'", "@": "@\u200b"})


def _code(text: str) -> str:
    return f"`{shorten(one_line(text), 200).translate(_INERT)}`"


def _subject(run: RunReport) -> str:
    scheduled = "The scheduled flow" if run.event == Event.SCHEDULE else "The flow"
    return f"{scheduled} {_code(run.flow)} on {_code(f'{run.repo}/{run.branch}')}"


def _link(run: RunReport) -> str:
    return f"<{run.url}|run {run.id}>"


def broke(run: RunReport, breakages: Collection[str], *, already: bool) -> str:
    verb = "has new failures" if already else "broke"
    lines = [f"{_subject(run)} {verb} at {run.commit[:10]} ({_link(run)}):"]
    lines += [f"• {_code(name)}" for name in sorted(breakages)[:_LISTED]]
    if len(breakages) > _LISTED:
        lines.append(f"and {len(breakages) - _LISTED:,} more")
    return "\n".join(lines)


def recovered(run: RunReport) -> str:
    return f"{_subject(run)} recovered at {run.commit[:10]} ({_link(run)})."


def culprit(run: RunReport, commit: str, title: str) -> str:
    return f"{_subject(run)}: the first bad commit for {_link(run)} is {commit} {_code(title)}."
