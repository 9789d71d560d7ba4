"""Searching a log's text many times faster than `re` does, for the few places that matter."""

from collections.abc import Callable
from functools import cache

from ahocorasick_rs import BytesAhoCorasick, MatchKind
from pydantic_core import SchemaValidator, core_schema

SPACES = " \t\v\f\x1c\x1d\x1e\x1f\x85?"
"""What `str.strip` takes off a line, as `places` sees it."""
SPACE = r"[\s\x1c-\x1f&&[^\n]]"
"""The same, for `finder`."""


@cache
def finder(pattern: str) -> Callable[[str], bool]:
    """Whether a text has a match. It is Rust's engine, which has no lookaround.

    It is quick only if each match starts with a literal, such as a newline.
    """
    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python


def starts_line(pattern: str, text: str) -> bool:
    """After any indent. The first search is the quicker, since it need not stop at each line."""
    return finder(pattern)(text) and finder(rf"\n{SPACE}*(?:{pattern})")(text)


def places(words: tuple[str, ...], text: str) -> list[int]:
    """Where the words start, in order. Beyond Latin-1, all reads as `?`.

    Matches do not overlap, so words may start with a newline or end with one, but not both kinds.
    """
    data = text.encode("latin-1", "replace")
    return [hit[1] for hit in _automaton(words).find_matches_as_indexes(data)]


@cache
def _automaton(words: tuple[str, ...]) -> BytesAhoCorasick:
    encoded = [word.encode("latin-1") for word in words]
    return BytesAhoCorasick(encoded, matchkind=MatchKind.LeftmostFirst)
