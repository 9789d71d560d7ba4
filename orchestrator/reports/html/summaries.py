"""The Markdown that steps write, as HTML that runs nothing and loads nothing."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from markdown_it import MarkdownIt
from markupsafe import Markup

from flows.wire.report import AttemptReport, JobReport
from orchestrator.reports.wording import printable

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
