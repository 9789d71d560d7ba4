"""Whether two failures are the same, once what varies between runs is taken out."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from rigci.flows.wire.outcome import ErrorLine

# Plain numbers stay: "expected 3, got 4" and "expected 3, got 900" are different failures.
# Every pattern starts at a literal or a boundary, so that a long line is read in linear time.
_VARYING = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<id>"),
        (r"\b\d{4}-\d\d-\d\d(?:T|\b)", "<date> "),
        (r"\b\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?", "<time>"),
        (r"\b[IWEF]\d{4,8} <time> +\d+", "<time>"),
        (r"\b0x[0-9a-f]{9,}\b", "<address>"),
        (r"(\bat |\bpc |\baddress |\+)0x[0-9a-f]+\b", r"\1<address>"),
        (r"\b(?=[0-9]*[a-f])[0-9a-f]{32,64}\b", "<id>"),
        (r"(?<![\w.:/\\-])(?:[a-z]:)?(?:[/\\][\w.@+~=-]+)+[/\\]", ""),
        (r"\btmp[._]?(?=[a-z_]*\d)\w{6,10}\b|\btmp[a-z_]{8}\b|\btmp\.\w{10}\b", "<temporary>"),
        (r"\bcc\w{6}\.o\b", "<temporary>"),
        (r"(\.[a-z+]{1,5})(?::\d+){1,2}\b", r"\1"),
        (r"(\.[a-z+]{1,5})\(\d+(?:,\d+)?\)", r"\1"),
        (r"\b(line|pid|tid|process|thread|port)[ =:]+\d+", r"\1"),
        (r"\b(localhost|127\.0\.0\.1):\d+", r"\1"),
        (r"==\d+==|\[gw\d+\]|\[ *\d+(?:%|/\d+)\]", ""),
        (r"(?<![\w.])\d+(?:\.\d+)? ?(?:[mnuµ]?s|secs?|seconds?)\b", "<duration>"),
        (r"\s+", " "),
    )
]
_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


@lru_cache(maxsize=4096)
def essence(message: str) -> str:
    """A message without addresses, times, folders, line numbers and the like."""
    for pattern, replacement in _VARYING:
        message = pattern.sub(replacement, message)
    return message.strip()


def symptom(message: str) -> str:
    """A short name for a kind of failure, whatever numbers it has."""
    shape = _NUMBER.sub("#", essence(message))
    return hashlib.sha256(shape.encode(errors="replace")).hexdigest()[:16]


def same_failure(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    return not {essence(text) for text in ours}.isdisjoint(essence(text) for text in theirs)


def numbers_vary(messages: Iterable[str]) -> frozenset[str]:
    """The symptoms that one commit was seen to give with differing numbers."""
    seen: dict[str, set[str]] = {}
    for message in messages:
        seen.setdefault(symptom(message), set()).add(essence(message))
    return frozenset(name for name, forms in seen.items() if len(forms) > 1)


def same_errors(ours: Iterable[ErrorLine], theirs: Iterable[ErrorLine]) -> bool:
    """We have specific error lines, and none more often than they do.

    Line numbers are left out, so only the count shows that an error is made in a second place.
    """
    here, there = (
        Counter(essence(line.text) for line in lines if line.specific) for lines in (ours, theirs)
    )
    return bool(here) and here <= there


def headline(message: str, limit: int = 120) -> str:
    text = " ".join(message.split())
    return text if len(text) <= limit else text[: limit - 1] + "…"
