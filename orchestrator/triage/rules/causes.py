"""Whether two failures have the same cause, and whether a step's output has a new complaint.

What varies from run to run is learned from the tries of each side.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from functools import reduce
from itertools import chain, pairwise
from operator import and_, or_
from typing import NamedTuple

from rigci.flows.excerpts import GAP
from rigci.orchestrator.triage.rules.messages import (
    C_ASSERTION,
    LINE_NUMBER,
    PYTHON_FRAME,
    SEARCHED,
    Words,
    causes_in,
    crash_site,
    plain,
    unformatted,
)


class Likeness(StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    UNSURE = "unsure"
    """More tries of both sides may show that the difference is noise."""
    SILENT = "silent"
    """The messages say nothing, which proves nothing."""


_MANY = 4
"""So many tries of each side show that something varies, even if it does not look like an id."""
_ENOUGH = 6
"""A difference that outlasts so many tries of each side is no chance."""

_MOST_SYMPTOMS = 50_000
_symptoms: dict[tuple[bytes, bool], str] = {}

_WORDING = re.compile(r"\w+|[<>=!]")
_VALUE = re.compile(
    r"""(?<!\w)b?(?:'(?:\\.|[^'\\])*+'?|"(?:\\.|[^"\\])*+"?)|\[[^][]*+\]|\{[^{}]*+\}|<\w[^<>]*+>"""
    r"|(?<![\w./\\-])(?=[\w.-]*?[\d/\\])[\w./\\-]+|(?:Which ?is|actual):.*"
)


def compare(ours: Sequence[str], theirs: Sequence[str]) -> Likeness:
    """SAME if every failure in the messages of our tries is one that their tries show."""
    here, there = ([_by_kind(text) for text in side] for side in (ours, theirs))
    if not any(here) or not there:
        return Likeness.SILENT
    (mine, known), tries = (_series(here), _series(there)), min(len(here), len(there))
    if not mine.keys() <= known.keys():
        steady = all(one.keys() == side[0].keys() for side in (here, there) for one in side)
        return Likeness.DIFFERENT if steady or tries >= _ENOUGH else Likeness.UNSURE
    if not all(_same_failures(series, known[kind]) for kind, series in mine.items()):
        return Likeness.DIFFERENT if tries >= _ENOUGH else Likeness.UNSURE
    return _compare_crashes(ours, theirs) if all(here) else Likeness.SILENT


def _compare_crashes(ours: Sequence[str], theirs: Sequence[str]) -> Likeness:
    """Not every phone keeps tombstones, and a damaged heap crashes anywhere.

    So they tell failures apart only if each side always crashes in a place of its own.
    """
    here, there = ({crash_site(text) for text in side} - {None} for side in (ours, theirs))
    if len(here) != 1 or len(there) != 1 or here == there:
        return Likeness.SAME
    return Likeness.DIFFERENT if min(len(ours), len(theirs)) >= _MANY else Likeness.UNSURE


def symptom(message: str, *, with_values: bool = False) -> str:
    """A short name for a message's causes. Without their values, it is the same in every try."""
    # Triage and a live page ask again and again. A digest is the key, since messages are large.
    key = hashlib.sha256(message.encode(errors="replace")).digest(), with_values
    if len(_symptoms) > _MOST_SYMPTOMS:
        _symptoms.clear()
    return _symptoms.get(key) or _symptoms.setdefault(key, _symptom(message, with_values))


def without_name(test: str | None, text: str) -> str:
    """A crash's output names the test, which is no part of its cause. A short id may be chance."""
    return text.replace(test, "test") if test and len(test) > 4 else text


def _symptom(message: str, with_values: bool) -> str:
    names = set()
    for cause in causes_in(message):
        wording = {" ".join(_WORDING.findall(_VALUE.sub("", line))) for line in cause.summary}
        names.add("\n".join([*cause.kind, *(cause.values if with_values else sorted(wording))]))
    return hashlib.sha256("\0".join(sorted(names)).encode(errors="replace")).hexdigest()[:16]


def unshared_line(ours: Sequence[str], theirs: Sequence[str]) -> str | None:
    """The first line of our tries' output that their output does not account for."""
    here, there = ([list(_complaints(text)) for text in side] for side in (ours, theirs))
    counts = [Counter(line.key for line in lines) for lines in there] or [Counter()]
    most, steady = reduce(or_, counts), reduce(and_, counts)
    our_words, their_words = _steady_words(here), _steady_words(there)
    varying = ((count - steady).elements() for count in counts)
    noise = reduce(or_, (Counter(_blur(key, their_words) for key in keys) for keys in varying))
    tallies: Counter[str] = Counter()
    for line in chain(*there):
        tallies[line.key] = max(tallies[line.key], line.tally)
    for lines in here:
        left, spare = most.copy(), noise.copy()
        for text, key, tally in lines:
            if left[key] and tally <= tallies[key]:
                left[key] -= 1
            elif not tally and spare[blurred := _blur(key, our_words)]:
                spare[blurred] -= 1
            else:
                return text
    return None


# Comparing values.

_CLOCK = r"(?:\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_UNIT = r"(?:[mnuµ]?s|(?:milli|micro|nano)?sec(?:ond)?s?|min(?:ute)?s?)\b"
_DECIMAL = r"\d{1,30}+(?:\.\d{1,30}+)?(?:e[-+]\d\d?)?"
_NUMBER = re.compile(rf"({_DECIMAL})( ?{_UNIT})?")
_TOKEN = re.compile(rf"{_CLOCK}|{_DECIMAL}(?: ?{_UNIT}|\b)|\w+|\s+|.")
_NAMES_A_THING = re.compile(r"(?i)(?:(?:\b[ptu]?|_)id|\bport|process|thread)\W*$|(?:host|\.\d+):$")


def _by_kind(message: str) -> dict[Words, Counter[Words]]:
    found: dict[Words, Counter[Words]] = defaultdict(Counter)
    for cause in causes_in(message):
        found[cause.kind][cause.values] += 1
    return found


def _series(tries: Iterable[dict[Words, Counter[Words]]]) -> dict[Words, list[Counter[Words]]]:
    found = defaultdict(list)
    for kind, failures in chain.from_iterable(one.items() for one in tries):
        found[kind].append(failures)
    return found


def _same_failures(ours: Sequence[Counter[Words]], theirs: Sequence[Counter[Words]]) -> bool:
    """The failures of one kind in each try. We may have fewer, since a change may fix some."""
    if all(any(mine <= other for other in theirs) for mine in ours):
        return True
    counts = {other.total() for other in theirs}
    if len(counts) == 1 and max(mine.total() for mine in ours) > max(counts):
        return False
    tries = [[*chain.from_iterable(one.elements())] for one in (*ours, *theirs)]
    tokens = [[tuple(_TOKEN.findall(line)) for line in lines] for lines in _uncut(tries)]
    return _same_values(tokens[: len(ours)], tokens[len(ours) :])


def _uncut(tries: Sequence[list[str]]) -> Sequence[list[str]]:
    """How much of a long message survives the cut depends on its quoted source."""
    gaps = [[at for at, line in enumerate(lines) if line.strip() == GAP] for lines in tries]
    if not all(gaps):
        return tries
    head = min(cuts[0] for cuts in gaps)
    tail = min(len(lines) - cuts[-1] - 1 for lines, cuts in zip(tries, gaps, strict=True))
    return [lines[:head] + lines[len(lines) - tail :] for lines in tries]


def _same_values(ours: Sequence[list[Words]], theirs: Sequence[list[Words]]) -> bool:
    """Each try is lines of tokens. They may differ only as their tries differ among themselves."""
    if all(lines in theirs for lines in ours):
        return True
    here, there = ([Counter(chain(*lines)) for lines in side] for side in (ours, theirs))
    known = reduce(or_, there)
    if reduce(and_, here) - known or reduce(and_, there) - reduce(or_, here):
        return False
    new_words = Counter(word for bag in here for word in bag.keys() - known if word.isalpha())
    if max(new_words.values(), default=0) > 0.75 * len(ours):
        return False
    varies = any(lines != theirs[0] for lines in theirs)
    if all(bag == known for bag in (*here, *there)):
        return varies  # Only the order differs, as that of a set does.
    many = varies and min(len(ours), len(theirs)) >= _MANY
    places, irregular = _places([*ours, *theirs])
    return (many or not irregular) and all(
        _same_value(tokens[: len(ours)], tokens[len(ours) :], before, many=many)
        for before, tokens in places
    )


def _places(tries: Sequence[list[Words]]) -> tuple[list[tuple[str, Words]], bool]:
    """What each try has at one place, after which text, and whether some lines do not line up.

    Lines line up by their punctuation. Of the others, the largest numbers after one word do.
    """
    layouts: list[dict[str, list[str]]] = [defaultdict(list) for _ in tries]
    for layout, lines in zip(layouts, tries, strict=True):
        for line in lines:
            layout["".join("w" if t[0].isalnum() or t[0] == "_" else t[0] for t in line)] += line
    places, rest = [], [list[str]() for _ in tries]
    for outline in dict.fromkeys(chain(*layouts)):
        rows = [layout[outline] for layout in layouts]
        if len(set(map(len, rows))) == 1:
            for at, tokens in enumerate(zip(*rows, strict=True)):
                if len(set(tokens)) > 1:
                    places.append(("".join(rows[0][max(at - 4, 0) : at]), tokens))
        else:
            for unaligned, row in zip(rest, rows, strict=True):
                unaligned += row
    largest = [_largest_numbers(tokens) for tokens in rest]
    for word in set(largest[0]).intersection(*largest):
        if len(set(tokens := tuple(numbers[word][1] for numbers in largest))) > 1:
            places.append((word, tokens))
    return places, any(rest)


def _largest_numbers(tokens: Iterable[str]) -> dict[str, tuple[float, str]]:
    found: dict[str, tuple[float, str]] = {}
    word = ""
    for token in tokens:
        if word and (number := _NUMBER.fullmatch(token)):
            found[word] = max(found.get(word, (0, "0")), (float(number[1]), token))
        if token[0].isalnum():
            word = token if token.isalpha() and len(token) > 1 else ""
    return found


def _same_value(ours: Words, theirs: Words, before: str, *, many: bool) -> bool:
    every, varies = (*ours, *theirs), len(set(theirs)) > 1
    numbers = [number for token in every if (number := _NUMBER.fullmatch(token))]
    if len(numbers) == len(every) and not _NAMES_A_THING.search(before):
        sizes, units = [float(n[1]) for n in numbers], [n[2] for n in numbers]
        if len(set(units)) > 1:
            return set(units) == set(units[len(ours) :])
        timed = bool(units[0])
        return (varies or timed) and _near(sizes[: len(ours)], sizes[len(ours) :], timed=timed)
    if set(ours) <= set(theirs) or all(re.fullmatch(_CLOCK, token) for token in every):
        return True
    lengths = [len(token) for token in every]
    coded = all(re.fullmatch(r"[\da-fA-F]+|\w{8,}", token) for token in every)
    return varies and (many or (coded and max(lengths) - min(lengths) <= 2))


def _near(ours: Sequence[float], theirs: Sequence[float], *, timed: bool) -> bool:
    """Hosts differ in speed, so a duration may be up to three times what their tries show."""
    every = [*ours, *theirs]
    whole = all(number.is_integer() for number in every)
    spread = max(max(side) - min(side) for side in (ours, theirs))
    # One slow start is no part of what a side shows.
    sides = [sorted(side)[1:-1] if len(side) >= _ENOUGH else side for side in (ours, theirs)]
    if max(sides[0]) > 10 * max(*theirs, whole):
        return False
    low, high = sorted(sides, key=min)
    gap, size = min(high) - max(low), max(*low, whole)
    # Clocks and counters drift by more than they spread.
    drift = 2 * size if timed else size / 4 if whole or size > 1e6 else 0
    return gap <= 2 * size and gap <= max(drift, 5 * spread)


# Reading a step's output.


class _Complaint(NamedTuple):
    text: str
    key: str
    """What is compared of it."""
    tally: int = 0
    """How many faults it counts, as `Found 3 errors` does."""


_POSITION = re.compile(r"^\s*\d+:\d+\b|(?<=\bline )\d+|^@@ .* @@|(?<=[A-Za-z]):\d+(?::\d+)?(?=:)")
_MYPY_WRAPPED = re.compile(
    r"^(?=\S+?\.pyi?:\d)\S++ error:.*(?:\n(?!\S+:\d)\S.*)+(?=\n    )", re.MULTILINE
)
_GUTTER = re.compile(r"[> ]*+\d*+ *+(?:\+\+\+ )?[|│]")
_IN_GUTTER = re.compile(r"(?: *+\d++)? ++[-+](?: |$)|\s*\.\.\.$")
_CARETS = re.compile(r"\s*+[-~]*+\^[-~^]*+")
_PROGRESS = re.compile(
    r"\[ *\d+(?:%|/\d+)\] (?:Buil|Link)|(?:In file included| +) from \S+:\d+[:,]$|\W*$"
)
_TIMING = re.compile(rf"(?<![\w.]){_DECIMAL} ?{_UNIT}|{_CLOCK}|^\[ *\d+(?:%|/\d+)\]")
_TALLY = re.compile(
    r"(?i)\b(\d{1,9}) (?:\w+ )?(?:file|error|warning|problem|issue|violation|module|fix)"
)
_NO_FAULT = re.compile(
    r"(?i)\b(?:check(?:ed|ing)|scanned|unchanged|already formatted|fix(?:es|able)?)\b"
)


def _complaints(output: str) -> Iterator[_Complaint]:
    text = _MYPY_WRAPPED.sub(lambda wrapped: wrapped[0].replace("\n", " "), plain(output))
    heading = ""
    for line, below in pairwise([*_without_source(text.splitlines()), ""]):
        key = _without_position(line)
        located = key != line
        key = unformatted(key) if C_ASSERTION.search(key[:SEARCHED]) else key
        # Some tools name the file below each complaint, and some once above them all.
        if below.lstrip().startswith("--> "):
            key, located = key + _without_position(below), True
        if not line[0].isspace():
            heading = key if re.fullmatch(r"(?:In |FILE: )?[\w./\\-]+:?", key) else ""
        key = " ".join(f"{heading} {key if located else _TIMING.sub('', key)}".split())
        if located or not _TALLY.search(key) or re.search(r"\w\.[a-z]+\b", key):
            yield _Complaint(line.strip(), key)
            continue
        for clause in (part for part in re.split(r"[,(]", key) if not _NO_FAULT.search(part)):
            tally = _TALLY.search(clause)
            wording = re.sub(r"\d+|s\b|[.)]", "", clause) if tally else clause.strip(".)")
            yield _Complaint(line.strip(), wording.strip(), int(tally[1]) if tally else 0)


def _without_position(line: str) -> str:
    return _POSITION.sub("", LINE_NUMBER.sub(r"\1", line))


def _without_source(lines: Sequence[str]) -> Iterator[str]:
    """Tools quote source under a line number: beside a gutter, above carets, or in a traceback."""
    quoting = gutter = False
    for above, line, below in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        gutter = quoting and bool(_GUTTER.match(line) or (gutter and _IN_GUTTER.match(line)))
        if gutter or _PROGRESS.match(line):
            continue
        in_traceback = PYTHON_FRAME.match(above) and line.startswith("    ")
        located = _without_position(line) != line
        underlined = quoting and not located and _CARETS.match(below) and not _CARETS.match(line)
        if not in_traceback and not underlined:
            quoting = located or (quoting and line.startswith((" ", "help")))
            yield line[carets.end() :] if (carets := _CARETS.match(line)) else line


def _steady_words(tries: Sequence[Sequence[_Complaint]]) -> set[str]:
    words = [set(re.findall(r"\w+", " ".join(line.key for line in lines))) for lines in tries]
    return reduce(and_, words or [set()])


def _blur(key: str, steady: set[str]) -> str:
    return re.sub(r"\w+", lambda m: m[0] if m[0] in steady and not m[0].isdigit() else "#", key)
