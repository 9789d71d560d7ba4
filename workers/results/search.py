"""Searching a log's text many times faster than `re` does, for the few places that matter."""

from collections.abc import Callable
from functools import cache
from itertools import groupby

from ahocorasick_rs import BytesAhoCorasick, MatchKind
from pydantic_core import SchemaValidator, core_schema

SPACES = " \t\v\f\x1c\x1d\x1e\x1f\x85?"
"""What `str.strip` takes off a line, as `lines_with` sees it."""
_DENSE = 100
"""With a word every so many characters, picking out their lines gains nothing."""


@cache
def finder(pattern: str) -> Callable[[str], bool]:
    """Whether a text has a match. It is Rust's engine, which has no lookaround."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python


def lines_with(words: tuple[str, ...], text: str) -> list[tuple[int, int]]:
    """The stretches of lines that may hold a word, each from the newline before it to its last.

    The text starts and ends with a newline, and so may a word. Beyond Latin-1, all reads as `?`.
    """
    data = text.encode("latin-1", "replace")
    hits = [hit for each in _automata(words) for hit in each.find_matches_as_indexes(data)]
    last = len(text) - 1
    if len(hits) * _DENSE > last:
        return [(0, last)]
    stretches: list[tuple[int, int]] = []
    for start, end in sorted(hit[1:] for hit in hits):
        # Matches do not overlap, so one that ends a line may hide one that starts the next.
        start, end = data.rfind(b"\n", 0, start + 1), data.find(b"\n", min(end, last))
        if stretches and start <= stretches[-1][1]:
            start, reached = stretches.pop()
            end = max(end, reached)
        stretches.append((start, end))
    return stretches


@cache
def _automata(words: tuple[str, ...]) -> list[BytesAhoCorasick]:
    """An automaton skips ahead by as many bytes of each word as its shortest has, up to four."""
    ordered = sorted(sorted({word.encode("latin-1") for word in words}), key=len)
    return [
        BytesAhoCorasick(list(group), matchkind=MatchKind.LeftmostFirst)
        for _, group in groupby(ordered, key=lambda word: min(len(word), 4))
    ]
