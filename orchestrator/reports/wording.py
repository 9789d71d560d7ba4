"""Phrases that every form of a report shares. Light enough for any command to import."""

import re

from rigci.flows import excerpts
from rigci.flows.wire.cases import Counts
from rigci.flows.wire.status import Status

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
# Control characters, marks that reverse text, and what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


WORDS = {
    "cleared": "nothing blocks",
    "excused": "failed, not blocking",
    "blocked": "passed, but blocks",
    "stopping": "being cancelled",
}
"""For the standings that are no status."""


def standing(status: Status, *, blocking: bool, cancelled: bool = False) -> str:
    """How a run stands, on every surface: its status, unless that would mislead."""
    if not status.finished:
        return "stopping" if cancelled else status
    if status in (Status.FAILED, Status.ERROR) and not blocking:
        return "cleared"
    return "blocked" if status is Status.PASSED and blocking else status


def printable(text: str) -> str:
    """Users' text without escape codes, and with nothing that a terminal or XML would act on."""
    text = _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub("\ufffd", text)


def one_line(text: str) -> str:
    if text.isprintable():
        return text
    return " ".join(printable(text).replace("\t", " ").splitlines())


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def abridge(text: str, limit: int) -> str:
    """Cut in the middle, since the names of a matrix's jobs differ at their ends."""
    half = limit // 2
    return text if len(text) <= limit else f"{text[:half]}…{text[1 - half :]}"


def first_lines(text: str, limit: int, width: int = 300) -> list[str]:
    """The start of a message, without its blank lines."""
    lines = [line.rstrip() for line in printable(text).splitlines() if line.strip()]
    shown = [shorten(line, width) for line in lines[:limit]]
    if len(lines) > limit:
        shown.append(f"… {plural(len(lines) - limit, 'more line')}")
    return shown


def telling_lines(text: str, limit: int, width: int = 300) -> list[str]:
    """The lines of a test's message that say why it failed. A long one keeps both its ends."""
    lines, hidden = excerpts.excerpt(printable(text), limit)
    shown = [abridge(line, width) for line in lines]
    return [*shown, f"… {plural(hidden, 'more line')}"] if hidden else shown


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def duration(seconds: float) -> str:
    if seconds < 10 and not isinstance(seconds, int):
        return f"{max(seconds, 0):.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h"
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def counts(tests: Counts) -> str:
    """`40 passed, 1 failed`; empty for no tests."""
    named = {
        "passed": tests.passed,
        "failed": tests.failed,
        "flaky": tests.flaky,
        "skipped": tests.skipped,
    }
    return ", ".join(f"{count:,} {name}" for name, count in named.items() if count)
