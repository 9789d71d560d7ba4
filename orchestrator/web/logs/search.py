"""Finding words in a log. One call reads for a moment, and says where the next goes on."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.files.logs import Log

_MOST_HITS = 50
_SECONDS = 0.06
_BLOCK = 1 << 20
_CONTEXT = 120
_COLOUR = re.compile(rb"\x1b\[[0-9;:]*[mK]")


@dataclass(frozen=True, slots=True)
class Hit:
    line: int
    before: str
    match: str
    after: str


@dataclass(frozen=True)
class Found:
    hits: Sequence[Hit]
    resume: int | None
    """The byte at which to go on; None at the log's end."""


def search(log: Log, words: str, start: int = 0) -> Found:
    """Each line that holds the words, whatever its colour codes and the case of A to Z."""
    wanted, size = words.encode(errors="replace").lower(), log.size
    deadline = time.monotonic() + _SECONDS
    hits: list[Hit] = []
    while start < size:
        block = log.read(start, _BLOCK)
        if start + len(block) >= size:
            step = _BLOCK
        elif step := block.rfind(b"\n") + 1:
            block = block[:step]
        else:
            step = _BLOCK - len(wanted) + 1
        for hit in _hits(log, start, block, wanted):
            hits.append(hit)
            if len(hits) == _MOST_HITS:
                resume = log.offset_of(hit.line + 1)
                return Found(hits, resume if resume < size else None)
        start += step
        if time.monotonic() > deadline:
            break
    return Found(hits, start if start < size else None)


def _hits(log: Log, start: int, block: bytes, wanted: bytes) -> Iterator[Hit]:
    plain = _COLOUR.sub(b"", block) if b"\x1b" in block else block
    plain = plain.replace(b"\0", b"")
    lowered = plain.lower()
    at = lowered.find(wanted)
    line, counted = log.line_at(start) if at >= 0 else 0, 0
    while at >= 0:
        line, counted = line + plain.count(b"\n", counted, at), at
        end = at + len(wanted)
        before = plain[max(0, at - _CONTEXT) : at].rpartition(b"\n")[2]
        after = plain[end : end + _CONTEXT].partition(b"\n")[0]
        pieces = (piece.replace(b"\r", b"") for piece in (before, plain[at:end], after))
        yield Hit(line, *(piece.decode(errors="replace") for piece in pieces))
        line_end = plain.find(b"\n", end)
        at = lowered.find(wanted, line_end) if line_end >= 0 else -1
