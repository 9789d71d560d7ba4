"""Pieces of Markdown in which users' text stays text: no markup, @mention or #reference."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from orchestrator.reports.wording import one_line, printable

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
