"""The lines of a failure's message that say why: the statement, its place and the assertion.

Workers keep them when they cut a long message, and reports show them first.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile

GAP = "[... cut ...]"

PYTEST_ERROR = re.compile(r"E(?: {3}|$)")
_PYTEST_PLACE = re.compile(r"[^\s>][^:]{0,500}(?::\\[^:]{1,500})?:\d+(?::$|: (in )?\S*$|$)")
_DEFINITION = re.compile(r" +(?:async )?def \w")
_FRAME = re.compile(r'  File ".*", line \d+(?:, in |$)')
LIBRARY = re.compile(r'(?i)[/\\](?:site-packages|dist-packages|lib[/\\](?:python|unittest))|"<')
_TRACEBACK_END = re.compile(r"Traceback \(|During handling |The above exception |[-=]{20}|E   ")
GTEST_PLACE = re.compile(
    r"(?::\d+|^unknown file): Failure$|\(\d+\): error: |^\S+\.(?:c|h)\w{0,2}:\d+$|^unknown file$"
)
_GTEST_DETAIL = re.compile(r"\s|Expected|Value of|Actual|Failed|The difference|\S.* evaluates to ")
_GTEST_MARK = re.compile(r"\[[ =-][ A-Z=-]{8}[ =-]\] ")
COMPLAINT = re.compile(
    r"Assertion .{0,500} failed|Check failed: |(?:ERROR|SUMMARY): \w+Sanitizer|: (?:\w+ )?error: "
    r"|:\d+: FAILED:| panicked at |^ +what\(\): |^\[  FAILED  \] .* ms\)$"
)
_HINTS = (
    *("\nE   ", '  File "', ": Failure", "error: ", " failed", "Sanitizer", "FAILED"),
    *(" panicked", "what()", ".cc:", ".cpp:"),
)
"""A text with none of these is not worth reading line by line."""
_REACH = 60
_SEARCHED = 1000
_MOST_PASSAGES = 50
_BACKGROUND = 100
"""From this depth on, a line is worth storing but not showing."""


@dataclass
class _Passage:
    """Lines by their index, each with its depth. Those at depth 0 cannot be done without."""

    own: dict[int, int]
    callers: dict[int, int] = field(default_factory=dict)


def shorten(message: str, limit: int) -> str:
    """At most `limit` characters: the lines that say why, and both ends."""
    if len(message) <= limit:
        return message
    ranked: list[int] = []
    if any(hint in message for hint in _HINTS):
        lines = [_both_ends(line, limit // 10, f" {GAP} ") for line in message.split("\n")]
        ranked = list(_depths(lines))
    if not ranked:
        return _both_ends(message, limit, f"\n{GAP}\n")
    kept: set[int] = set()
    room = limit - len(GAP) - 1
    every = range(len(lines))
    for order, spare in ((ranked, limit // 4), (every, limit // 8), (reversed(every), 0)):
        for index in order:
            if index not in kept:
                alone = index - 1 not in kept and index + 1 not in kept
                cost = len(lines[index]) + 1 + alone * (len(GAP) + 1)
                if room - cost < spare:
                    break
                kept.add(index)
                room -= cost
    return "\n".join(_with_gaps(lines, sorted(kept), GAP))


def excerpt(message: str, limit: int) -> tuple[list[str], int]:
    """The `limit` lines that say most, with `…` between them, and how many are left out."""
    lines = _without_echo([line for line in _filled(message) if _is_code(line) and line != "E"])
    if len(lines) <= limit:
        return lines, 0
    depths = {index: depth for index, depth in _depths(lines).items() if depth < _BACKGROUND}
    sure = any(_passages(lines, sure=True))
    # The first line may tell of a crash or a timeout, and the last of what ended the test.
    for step in range(1 if sure else limit):
        for index in (step, len(lines) - 1 - step):
            depths[index] = min(depths.get(index, _BACKGROUND), step + 1)
    kept = sorted(sorted(depths, key=depths.__getitem__)[:limit])
    return list(_with_gaps(lines, kept, "…")), len(lines) - len(kept)


def place_of(message: str) -> str:
    """The line that names the file and line of the failure."""
    lines = _filled(message)
    for passage in islice(_passages(lines, sure=False), 1):
        for line in (lines[index] for index in passage.own):
            marks = (GTEST_PLACE.search, _FRAME.match, _PYTEST_PLACE.match, COMPLAINT.search)
            if not line.startswith(("E ", ">", "    ")) and any(mark(line) for mark in marks):
                return line
    return ""


def telling(lines: Sequence[str]) -> list[int]:
    """The indexes of the lines that a failed assertion or an exception cannot do without."""
    found = (passage.own.items() for passage in _passages(lines, sure=True))
    return [index for own in found for index, depth in own if not depth]


def _filled(message: str) -> list[str]:
    return [line.rstrip() for line in message.splitlines() if line.strip()]


def _both_ends(text: str, limit: int, gap: str) -> str:
    if len(text) <= limit:
        return text
    return text[: limit // 2] + gap + text[limit // 2 + len(gap) - limit :]


def _with_gaps(lines: Sequence[str], kept: Sequence[int], gap: str) -> Iterator[str]:
    for before, index in zip([kept[0] - 1, *kept], kept, strict=False):
        if index > before + 1 and GAP not in (lines[before], lines[index]):
            yield gap
        yield lines[index]


def _without_echo(lines: list[str]) -> list[str]:
    """pytest's headline repeats the lines that it marks with `E`."""
    said = [line[1:].strip() for line in lines if PYTEST_ERROR.match(line) and line[1:]]
    echoes = {*said, *(f"AssertionError: {text}" for text in said)}
    rest = lines[sum(1 for _ in takewhile(lambda line: line.strip() in echoes, lines)) :]
    phase = rest and re.match(r'(error in \w+): (.*)|(failed on \w+) with "(.*?)"?$', rest[0])
    if phase and (phase[2] or phase[4]) in echoes:
        rest[0] = phase[1] or phase[3]
    return rest


def _depths(lines: Sequence[str]) -> dict[int, int]:
    """Each line that tells something, the most telling first."""
    depths: dict[int, int] = {}
    for order, passage in enumerate(_passages(lines, sure=False)):
        for index, depth in (passage.callers | passage.own).items():
            depths.setdefault(index, depth + 2 * order)
    return dict(sorted(depths.items(), key=lambda item: item[1]))


def _passages(lines: Sequence[str], *, sure: bool) -> Iterator[_Passage]:
    """googletest's first failure matters most, and the last of a chain of Python's exceptions."""
    seen = set()
    for passage in _candidates([line[:_SEARCHED] for line in lines], sure):
        text = tuple(lines[index] for index, depth in passage.own.items() if depth < _BACKGROUND)
        if text not in seen:
            seen.add(text)
            yield passage
        if len(seen) == _MOST_PASSAGES:
            return


def _candidates(lines: Sequence[str], sure: bool) -> Iterator[_Passage]:
    yield from (_gtest(lines, at) for at, line in enumerate(lines) if GTEST_PLACE.search(line))
    at = len(lines)
    while (at := at - 1) >= 0:
        if PYTEST_ERROR.match(lines[at]):
            passage, at = _pytest(lines, at)
            if len(passage.own) > 1:
                yield passage
        elif _FRAME.match(lines[at]):
            passage, at = _traceback(lines, at)
            yield passage
    for at, line in enumerate(() if sure else lines):
        if COMPLAINT.search(line):
            following = takewhile(lambda n: not _GTEST_MARK.match(lines[n]), _after(lines, at))
            yield _Passage({n: n - at for n in (at, *islice(following, 3))})


def _after(lines: Sequence[str], at: int) -> range:
    return range(at + 1, min(at + _REACH, len(lines)))


def _is_code(line: str) -> bool:
    """Python draws carets under the part of a statement that failed."""
    return bool(line.strip(" ^~"))


def _gtest(lines: Sequence[str], at: int) -> _Passage:
    """Nothing marks the end of an assertion's text, of which one line may be the test's own."""
    own, strange = {at: 0}, 0
    for index in _after(lines, at):
        line = lines[index]
        if _GTEST_MARK.match(line) or GTEST_PLACE.search(line) or line == GAP:
            break
        strange += not _GTEST_DETAIL.match(line)
        own[index] = max(index - at - 5, 0) if strange < 2 else _BACKGROUND + index - at
    return _Passage(own)


def _pytest(lines: Sequence[str], last: int) -> tuple[_Passage, int]:
    """The frame whose `E` lines end at `last`, and the index at which its traceback starts."""
    first = last
    while first and (PYTEST_ERROR.match(lines[first - 1]) or lines[first - 1] == GAP):
        first -= 1
    own = {index: (index - first) // 2 for index in range(first, min(last, first + _REACH))}
    # A SyntaxError, or a traceback from another process, names its exception last.
    quotes = any('  File "' in lines[index] for index in own)
    own[last] = 1 if quotes else min((last - first) // 2, _REACH)
    start = first
    while start and not PYTEST_ERROR.match(lines[start - 1]):
        start -= 1
    frames = [*_pytest_frames(lines, start, first)]
    callers: dict[int, int] = {}
    for number, frame in enumerate(frames[:-1]):
        foreign = any(LIBRARY.search(lines[index]) for index in frame)
        depth = _BACKGROUND + number if foreign else 1 + number
        callers |= {index: depth + within for index, within in frame.items()}
    inner = frames[-1] if frames else {}
    if any(lines[index].startswith(">") for index in inner):
        place = next((n for n in _after(lines, last) if _PYTEST_PLACE.match(lines[n])), None)
        own |= {} if place is None else {place: 0}
    # With few lines to spare, the assertion's first line and the place come before its second.
    own |= {first + 1: 1} if last > first else {}
    return _Passage(inner | own, callers), start


def _pytest_frames(lines: Sequence[str], start: int, end: int) -> Iterator[dict[int, int]]:
    """A long frame is source with a `>` and then its place; a short one, a place and source."""
    frame: dict[int, int] = {}
    definition, statement = None, 0
    for index in range(start, end):
        line = lines[index]
        place = _PYTEST_PLACE.match(line)
        marked = line.startswith(">   ")
        if marked or (place and place[1]):
            if frame:
                yield frame
            frame, statement = {index: 0}, 1 + marked
            frame |= {definition: 2} if marked and definition is not None else {}
            definition = None
        elif place and statement:
            frame[index], statement = 0, 0
        elif statement and line.startswith(" "):
            if _is_code(line) and statement < _REACH:
                frame[index] = statement - 1
                statement += 1
        elif definition is None and _DEFINITION.match(line):
            definition = index
    if frame:
        yield frame


def _traceback(lines: Sequence[str], at: int) -> tuple[_Passage, int]:
    """The traceback whose last frame is at `at`, and the index at which it starts."""
    own, told = _frame(lines, at), 0
    for index in _after(lines, at):
        if told and (_TRACEBACK_END.match(lines[index]) or lines[index] == GAP):
            break
        if told or not lines[index].startswith(" "):
            own[index] = told if told < 8 else _BACKGROUND + told
            told += 1
    start = at
    while start and (lines[start - 1].startswith("  ") or lines[start - 1] == GAP):
        start -= 1
    callers: dict[int, int] = {}
    depth = 0
    for index in range(start, at):
        if _FRAME.match(lines[index]):
            foreign = bool(LIBRARY.search(lines[index]))
            depth += not foreign
            callers |= {
                n: depth + foreign * _BACKGROUND + d for n, d in _frame(lines, index).items()
            }
    return _Passage(own, callers), start


def _frame(lines: Sequence[str], at: int) -> dict[int, int]:
    source = takewhile(lambda index: lines[index].startswith("    "), _after(lines, at))
    code = (index for index in source if _is_code(lines[index]))
    return {at: 0} | {index: depth for depth, index in enumerate(code)}
