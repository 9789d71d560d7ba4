"""Jinja and steps' Markdown, set up so that what a page prints runs nothing and loads nothing."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from rigci.flows.wire.report import AttemptReport, Failure, JobReport, RunReport
from rigci.flows.wire.status import Status
from rigci.orchestrator.model.records import Run
from rigci.orchestrator.reports import digest, wording
from rigci.orchestrator.reports.wording import printable
from rigci.orchestrator.store.listings import Cell

_PAGE_CHARACTERS = 16_000
"""Markdown is slow to read, so a page reads only this much."""

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])

_MARKDOWN.disable("image")


@dataclass(frozen=True)
class Summary:
    job: JobReport
    attempt: AttemptReport
    html: Markup
    cut: bool


def summaries(written: Iterable[tuple[JobReport, AttemptReport]]) -> list[Summary]:
    found, room = [], _PAGE_CHARACTERS
    for job, attempt in written:
        if attempt.summary.strip():
            text = attempt.summary[:room]
            room -= len(text)
            found.append(Summary(job, attempt, as_html(text), cut=text != attempt.summary))
    return found


@lru_cache(maxsize=256)
def as_html(markdown: str) -> Markup:
    tokens = _MARKDOWN.parse(printable(markdown))
    for token in tokens:
        # The pages' policy refuses the `style` attribute that aligns a column.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).removeprefix("text-align:")
        if token.type.startswith("heading_"):
            token.tag = "h4"
        for child in token.children or ():
            if child.type == "link_open":
                child.attrs["rel"] = "nofollow noreferrer"
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


STYLE = Path(__file__).with_name("report.css")


@cache
def environment(*more_templates: Path) -> Environment:
    jinja = Environment(
        loader=FileSystemLoader([*more_templates, Path(__file__).with_name("templates")]),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.filters.update(
        abridge=wording.abridge,
        counts=wording.counts,
        distance=distance,
        duration=duration,
        first_lines=wording.first_lines,
        number="{:,}".format,
        place_in_log=place_in_log,
        plural=wording.plural,
        quantity=quantity,
        shorten=wording.shorten,
        size=size,
        utc=utc,
    )
    jinja.tests.update(untested=digest.untested, web_address=_is_web_address)
    jinja.globals.update(digest=digest, look=look, query=query, waiting=waiting)
    jinja.globals.update(standing=wording.standing, WORDS=wording.WORDS)
    return jinja


def _printable(value: object) -> object:
    if value is None:
        return ""
    # Markup is a kind of str too, and has been made safe already.
    return wording.printable(value) if type(value) is str else value


def _is_web_address(value: str | None) -> bool:
    return bool(value and value.startswith(("http://", "https://")))


def look(item: Run | RunReport | JobReport | Cell) -> str:
    """The status to draw. Nothing that blocks is ever drawn as a plain pass."""
    if isinstance(item, Run | RunReport):
        cancelled = bool(item.cancelled_by)
        return wording.standing(item.status, blocking=item.blocking, cancelled=cancelled)
    if item.status is Status.FAILED and not item.blocking:
        return "excused"
    return "blocked" if item.status is Status.PASSED and item.blocking else item.status


def waiting(job: JobReport) -> str:
    """What its status leaves unsaid about why it waits."""
    if not job.waiting_for or job.status is Status.AWAITING_APPROVAL:
        return ""
    who = "a shard " if job.status is Status.RUNNING and job.shards > 1 else ""
    return who + digest.waiting(job)


def query(**values: object) -> str:
    """`?a=1&b=2`, without the values that are None or empty."""
    given = {name: value for name, value in values.items() if value not in (None, "")}
    return f"?{urlencode(given, errors='replace')}" if given else ""


def place_in_log(failure: Failure) -> str:
    """The end of a job page's address. That page looks for a test's failure from `at` on."""
    errors = [] if failure.test else sorted(failure.errors, key=lambda error: not error.specific)
    offsets = (*(error.offset for error in errors), failure.log_offset)
    offset = next((at for at in offsets if at is not None), None)
    return f"{query(attempt=failure.attempt, at=offset, test=failure.test)}#focus"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    return wording.duration(seconds).removesuffix(" 00s").removesuffix(" 00m")


def distance(time: datetime, now: datetime) -> str:
    """`5 min ago`, or `in 4 h 57 min`."""
    minutes = int(abs((time - now).total_seconds()) // 60)
    if not minutes:
        return "just now" if time <= now else "in under a minute"
    days, hours = divmod(minutes // 60, 24)
    parts = {"d": days, "h": hours} if days else {"h": hours, "min": minutes % 60}
    amount = " ".join(f"{count} {unit}" for unit, count in parts.items() if count)
    return f"{amount} ago" if time < now else f"in {amount}"


def utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def quantity(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def size(count: float) -> str:
    if count < 1000:
        return f"{count:.0f} B"
    for unit in ("kB", "MB", "GB"):
        count /= 1000
        if count < 999.95:
            return f"{count:.1f} {unit}"
    return f"{count / 1000:,.1f} TB"
