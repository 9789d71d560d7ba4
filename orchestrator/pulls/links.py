"""Trailers and references, such as `Differential Revision: D123` and `Fixes #4`, as links."""

import re
from collections.abc import Iterable, Iterator

from orchestrator.config.forge import LinkRule
from orchestrator.pulls.state import Link

MOST_LINKS = 20
_NUMBERS = r"(#\d{1,10}\b(?:(?:, ?|,? and )#\d{1,10}\b)*)"
# The id may stand alone, in brackets or at the end of an address. Only the id is ever used.
_ID = r"(?:https?://[^\s)]{1,200}/|[\[#])?(\w[\w-]{0,99})"


def find_links(rules: Iterable[LinkRule], text: str, pull_url: str) -> tuple[Link, ...]:
    links = (link for rule in rules for link in _links(rule, text, pull_url))
    return tuple(dict.fromkeys(links))[:MOST_LINKS]


def _links(rule: LinkRule, text: str, pull_url: str) -> Iterator[Link]:
    keyword = rule.keyword.rstrip(": ")
    start = rf"(?<!\w){re.escape(keyword)}(?::[ \t]*|[ \t]+)"
    for found in re.findall(start + (_ID if rule.url else _NUMBERS), text, re.IGNORECASE):
        if rule.url is None:
            # Both forges redirect from an issue's address to the pull request of that number.
            issues = pull_url.rsplit("/", 2)[0] + "/issues"
            for number in re.findall(r"\d+", found):
                yield Link(keyword=keyword, text=f"#{number}", url=f"{issues}/{number}")
        elif any(map(str.isdigit, found)):
            yield Link(keyword=keyword, text=found, url=rule.url.replace("{id}", found))
