"""Whether two failures have the same cause, and whether a step's output has a new complaint.

What is known to be no part of a cause is taken out: quoted source, line numbers, callers and a
runner's own lines. All else counts, so an unknown format errs towards a difference. What varies
from run to run is learned from the tries of each side.
"""

import hashlib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import reduce
from operator import and_, or_

from rigci.flows.excerpts import (
    COMPLAINT,
    DEFINITION,
    GAP,
    GTEST_MARK,
    GTEST_PLACE,
    LIBRARY,
    PYTEST_ERROR,
)


class Likeness(StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    UNSURE = "unsure"
    """More tries of both sides may show that the difference is noise."""
    SILENT = "silent"
    """The messages say nothing, which proves nothing."""


SAME, DIFFERENT, UNSURE, SILENT = Likeness
_Line = tuple[str, ...]
_Values = tuple[_Line, ...]


@dataclass(frozen=True)
class _Cause:
    kind: tuple[str, ...]
    """Where it came from, the exception, the signal or exit status: never taken for noise."""
    values: _Values


def compare(ours: Sequence[str], theirs: Sequence[str]) -> Likeness:
    """SAME if every cause in our tries' messages is one that theirs show, and no more often."""
    here, there = [_causes(text) for text in ours], [_causes(text) for text in theirs]
    if not any(here) or not there:
        return SILENT
    known = _series(there)
    found = [_match(series, known[kind]) for kind, series in _series(here).items()]
    return _worst(found if all(here) else [*found, SILENT])


def symptom(message: str) -> str:
    """A short name for a message's causes, whatever their values."""
    names = set()
    for cause in _causes(message):
        lines = [" ".join(line) for line in cause.values if line[0] not in "+-@"]
        # Python's first line names the failure, and the rest spells out the values.
        said = lines[:1] if any(".py " in part for part in cause.kind) else lines
        wording = {" ".join(re.findall(r"\w+|[<>=!]", _VALUE.sub("", line))) for line in said}
        names.add("\n".join([*cause.kind, *sorted(wording - {""})]))
    return hashlib.sha256("\0".join(sorted(names)).encode(errors="replace")).hexdigest()[:16]


def unshared_line(ours: Sequence[str], theirs: Sequence[str]) -> str | None:
    """The first line of our tries' output that their output does not account for."""
    here, there = ([list(_complaints(text)) for text in side] for side in (ours, theirs))
    counts = [Counter(key for _, key, _ in lines) for lines in there] or [Counter()]
    most, steady = reduce(or_, counts), reduce(and_, counts)
    our_words, their_words = _steady_words(here), _steady_words(there)
    noise = reduce(
        or_, (Counter(_blur(key, their_words) for key in (c - steady).elements()) for c in counts)
    )
    tallies: dict[str, int] = defaultdict(int)
    for _, key, tally in (line for lines in there for line in lines):
        tallies[key] = max(tallies[key], tally)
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


# Reading a message.

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_LINE_NUMBER = re.compile(
    r"(\.(?!(?:com|org|net|io|local)\b)[A-Za-z][\w+]{0,7}|file(?=:\d))"
    r"(?:(?::\d+){1,2}|\(\d+(?:, ?\d+)?\)(?=:)|\"?,? line \d+)"
)
_FRAME = re.compile(
    r' *File "(?P<file>[^"]*)", line \d+(?:,? in (?P<function>.*))?$'
    r"|(?P<file2>[^\s:]+):\d+: in (?P<function2>\S+)$"
    r"|\s+at (?P<function3>[^()]*)\((?P<file3>[^()]*(?::\d+|Native Method|Unknown Source))\)$"
    r"| *#\d+ (?:0x\w+ )?(?:in )?(?P<function4>.*) (?P<file4>\S+:\d+|\(\S+\+0x\w+\)).{0,60}$"
)
_FOREIGN = re.compile(
    r"\b(?:org\.(?:junit|opentest4j|assertj|hamcrest)|java|jdk|sun)[./]\w|node:|/usr/|sanitizer"
)
_LONG_PLACE = re.compile(r"([^\s:]+):\d+:(?: (\w*))?$")
_RUNNERS_OWN = re.compile(
    r"[\W_]*$|\s*\? [-+^ ]*$|Traceback \(most|The above exception|During handling|Last output:$"
    r"|[-+ ]*(?:Exception Group Traceback|\d+ -+$)|\s*\.\.\. \d+ more$|\s*duration_ms:"
    r"|Running main\(\) from|Note: (?:Google Test|Random)|\s*\d+ FAILED TESTS?$|\s*YOU HAVE \d"
    r"|Ran \d+ tests? in |FAILED \(\w+=\d|=+ .* in [\d.]+s\b|Extension modules: |\d{3} +(?:>>>)?"
    r"(?<=>>>)|exec \$\{PAGER|Executing tests from |\S+ \.\.\. ok$|\S+ \(\S+\) \.\.\. ok$"
    r"|(?i:\W*(?:(?:a sub)?test )?(?:fail(?:ed|ure)?|error|not ok(?: \d+)?)(?: in [\d.]+s)?\W*$)"
    r"|This test started and has no result|The output ends while this test"
)
_KIND = re.compile(
    r"^[\w.$]*(?:Error|Exception)\b|\bSIG[A-Z]+\b|\bsignal:? \d+|Sanitizer: [\w-]+"
    r"|\bexit(?:ed)?(?: with)?(?: error)?(?: code| status):? -?\d+"
)
_CLOCK = r"(?:\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?!\d)"
_TOKEN = re.compile(rf"{_CLOCK}|(?:-(?=\d))?\w+(?:(?:[-.]+|(?<=\de)\+)\w+)*|\S")
_QUOTED = re.compile(r"""(?<!\w)b?(?:'[^']{0,500}'|"[^"]{0,500}")""")
_VALUE = re.compile(
    r"""'[^']*'|"[^"]*"|\[[^][]*\]|\{[^{}]*\}|< \w[^<>]*>|/ \S+|(?<!\S)\S*\d\S*"""
    r"|(?<=Which is :).*|(?<=actual :).*"
)
_DOCSTRING = re.compile(r"(?i)(?!.*(?:\d|error|signal|sig[a-z]{3,4}\b|failed|fault))[a-z].* .* ")


class _Reader:
    """Splits a message into its failures, and keeps of each what belongs to the cause."""

    def __init__(self, message: str) -> None:
        self.causes: list[_Cause] = []
        self.lines: list[str] = []
        self.frames: list[tuple[str, str]] = []
        self.places: list[str] = []
        self.test = self.function = ""
        self.source_from: int | None = None
        """Lines indented further than this are quoted source."""
        self.skipping = self.inner_first = False
        lines = [line.rstrip() for line in _COLOUR.sub("", message).splitlines() if line != GAP]
        self.said = {line[1:].strip() for line in lines if PYTEST_ERROR.match(line)} - {""}
        for line in lines:
            if not (self.googletest(line) or (self.said and self.pytest(line))):
                self.read(re.sub(r"^ +\| ", "  ", line))
        self.close()

    def googletest(self, line: str) -> bool:
        if GTEST_MARK.match(line):
            if line.startswith(("[       OK ]", "[  SKIPPED ]")):
                self.lines = [text for text in self.lines if COMPLAINT.search(text[:1000])]
            if not self.lines or self.places:
                self.test = self.test if self.places else ""
            self.close()
            self.test, self.skipping = line[13:] if "[ RUN " in line else "", False
            return True
        if not GTEST_PLACE.search(line[:1000]) or _FRAME.match(line[:1000]):
            return False
        if self.test and not self.places:
            self.lines = [text for text in self.lines if COMPLAINT.search(text[:1000])]
        if self.lines or self.places:
            self.close()
        place, _, said = line.partition(": error: ")
        self.places, self.skipping = [_file_name(place)], False
        self.lines += filter(None, [said])
        return True

    def pytest(self, line: str) -> bool:
        if line.startswith(("---", "___", "===")):
            self.skipping = " Captured " in line or " short test summary " in line
        elif PYTEST_ERROR.match(line):
            if self.source_from == 0:
                self.source_from = None
            self.read(" " + line[1:], marked=True)
        elif line.startswith(">   "):
            # The function's arguments and its source so far were taken for text.
            above = [line.replace(">", " ", 1)]
            while self.lines and re.match(r"\s|\w+ += ", self.lines[-1]):
                above.append(self.lines.pop())
            names = (text.split("def ")[1] for text in above[::-1] if DEFINITION.match(text))
            self.function, self.source_from = next(names, "").partition("(")[0], 0
        elif place := _LONG_PLACE.match(line):
            self.frames.append((place[1], self.function))
            self.source_from = None
            if place[2]:
                self.close()
        else:
            echo = re.sub(r'^(?:error in \w+: |failed on \w+ with ")', "", line.strip())
            forms = {echo, echo.removesuffix('"'), f"AssertionError: {echo}"}
            return not self.said.isdisjoint(forms | {echo.removeprefix("AssertionError: ")})
        return True

    def read(self, line: str, *, marked: bool = False) -> None:
        indent = len(line) - len(line.lstrip())
        if self.skipping or not line.strip():
            if not marked and self.frames and self.inner_first and self.sanitizer():
                self.skipping = True  # The rest describes the heap, and other stacks.
            return
        if frame := _FRAME.match(line[:1000]):
            self.enter(frame, indent)
        elif self.source_from is None or indent <= self.source_from:
            self.source_from = None
            if line.startswith("Traceback (") and self.lines and _DOCSTRING.match(self.lines[-1]):
                del self.lines[len(self.lines) - (not self.frames) :]
            if self.frames and re.match(r"The above exc|During handling|Caused by|[(\[]\w", line):
                self.close()
            if not _RUNNERS_OWN.match(line[:1000]):
                self.lines.append(line.strip() if marked else line)

    def sanitizer(self) -> bool:
        return any("Sanitizer: " in line for line in self.lines[-8:])

    def enter(self, frame: re.Match[str], indent: int) -> None:
        parts = {name.rstrip("234"): text for name, text in frame.groupdict().items() if text}
        python = frame["file"] or frame["file2"]
        self.inner_first = not python or bool(frame["file"] and ", in " not in frame[0])
        self.inner_first &= "function" in parts
        self.source_from = indent if python else None
        self.frames.append((parts.get("file", ""), parts.get("function", "").strip()))

    def close(self) -> None:
        """A failure comes from its innermost frame, and from the innermost of the project's own."""
        frames = self.frames if self.inner_first else self.frames[::-1]
        own = [f for f in frames if not LIBRARY.search(f[0]) and not _FOREIGN.search(" ".join(f))]
        places = [f"{_file_name(file)} {name}" for file, name in (*frames[:1], *own[:1])]
        lines = [_LINE_NUMBER.sub(r"\1", line.strip()) for line in self.lines]
        kinds = {kind for line in lines for kind in _KIND.findall(line)}
        kind = tuple(filter(None, (self.test, *self.places, *places, *sorted(kinds))))
        if kind or lines:
            self.causes.append(_Cause(kind, tuple(map(_tokens, lines))))
        self.lines, self.frames, self.places, self.inner_first = [], [], [], False


def _causes(message: str) -> list[_Cause]:
    return _Reader(message).causes


def _file_name(place: str) -> str:
    return re.split(r"[:+(]", re.split(r"[/\\]", place)[-1].lstrip("("))[0]


def _tokens(line: str) -> _Line:
    """Spaces count only between quotes."""
    return tuple(_TOKEN.findall(_QUOTED.sub(lambda text: text[0].replace(" ", "␣"), line)))


# Comparing values. A series is one failure's values in each of a side's tries.

_NUMBER = re.compile(r"(-?\d{1,30}(?:\.\d{1,30})?(?:e[-+]?\d\d?)?)([a-zA-Zµ]{0,3})")
_TIME_UNIT = re.compile(r"[mnuµ]?s|(?:milli|micro|nano)?sec(?:ond)?s?|min(?:ute)?s?")
_NAMES_A_THING = re.compile(r"(?i)(?:\b[ptu]?|_)id\b|port|process|thread|host|\d\.\d+\.\d|^= =$")
_MANY = 4
_FAR = 10


def _worst(found: Iterable[Likeness]) -> Likeness:
    return max(found, key=(SAME, SILENT, UNSURE, DIFFERENT).index, default=SAME)


def _series(tries: Sequence[Sequence[_Cause]]) -> dict[tuple[str, ...], list[list[_Values]]]:
    found: dict[tuple[str, ...], list[list[_Values]]] = defaultdict(list)
    for causes in tries:
        seen: Counter[tuple[str, ...]] = Counter()
        for cause in causes:
            if seen[cause.kind] == len(found[cause.kind]):
                found[cause.kind].append([])
            found[cause.kind][seen[cause.kind]].append(cause.values)
            seen[cause.kind] += 1
    return found


def _match(ours: Sequence[list[_Values]], theirs: Sequence[list[_Values]]) -> Likeness:
    """Each of our failures needs one of theirs to itself. Unequal ones pair off in order."""
    equal: dict[frozenset[_Values], deque[int]] = defaultdict(deque)
    for index, series in enumerate(theirs):
        equal[frozenset(series)].append(index)
    free, rest = dict(enumerate(theirs)), []
    for series in ours:
        if twins := equal[frozenset(series)]:
            del free[twins.popleft()]
        else:
            rest.append(series)
    candidates = iter(free.values())
    tried = ((_alike(series, other) for other in candidates) for series in rest)
    return _worst(next((v for v in found if v is not DIFFERENT), DIFFERENT) for found in tried)


def _alike(ours: Sequence[_Values], theirs: Sequence[_Values]) -> Likeness:
    unseen = set(ours) - set(theirs)
    if not unseen:
        return SAME
    bags = {_bag(values) for values in theirs}
    shuffles = len(bags) < len(set(theirs))
    if all(_bag(values) in bags for values in unseen):
        return SAME if shuffles else UNSURE
    if shuffles and len(bags) == 1:
        return DIFFERENT if len({_bag(values) for values in ours}) == 1 else UNSURE
    here, there = _by_outline(ours), _by_outline(theirs)
    found = []
    for outline in {_outline(values) for values in unseen}:
        if len(there) == 1 and outline not in there:
            found.append(DIFFERENT if len(here) == 1 and len(set(theirs)) == 1 else UNSURE)
        elif len(there) == 1 or min(len(here[outline]), len(there[outline])) > 1:
            found.append(_in_columns(here[outline], there[outline]))
        else:
            found.append(_loosely(ours, theirs))
    return _worst(found)


def _bag(values: _Values) -> _Line:
    return tuple(sorted(token for line in values for token in line))


def _outline(values: _Values) -> str:
    return "\n".join("".join("w" if t[1:] or t.isalnum() else t for t in line) for line in values)


def _by_outline(series: Sequence[_Values]) -> dict[str, list[_Values]]:
    found = defaultdict(list)
    for values in series:
        found[_outline(values)].append(values)
    return found


def _loosely(ours: Sequence[_Values], theirs: Sequence[_Values]) -> Likeness:
    """Where even the layout varies, the lines that keep theirs and the steady words must agree."""
    tries = [{_outline((line,)): line for line in values} for values in (*ours, *theirs)]
    everywhere = [outline for outline in tries[0] if all(outline in lines for lines in tries)]
    kept = [tuple(lines[outline] for outline in everywhere) for lines in tries]
    here, there = ([set(_bag(values)) for values in side] for side in (ours, theirs))
    agree = reduce(and_, here) <= reduce(or_, there) and reduce(and_, there) <= reduce(or_, here)
    wording = {word for word in reduce(or_, here) - reduce(or_, there) if word.isalpha()}
    settled = agree and (not wording or len(set(theirs)) == len(theirs) >= _MANY)
    aligned = _in_columns(kept[: len(ours)], kept[len(ours) :])
    return SAME if settled and aligned is SAME else UNSURE


def _in_columns(ours: Sequence[_Values], theirs: Sequence[_Values]) -> Likeness:
    here, there = (
        list(zip(*([token for line in values for token in line] for values in side), strict=True))
        for side in (ours, theirs)
    )
    moving = {token for column in there if len(set(column)) > 1 for token in column}
    tokens = [column[0] for column in there]
    found = []
    for at, (mine, other) in enumerate(zip(here, there, strict=True)):
        if set(mine) <= set(other):
            continue
        if moving.issuperset(mine) and not _NUMBER.fullmatch(mine[0]):
            found.append(SAME if len({*other}) > 1 or len({*mine}) > 1 else UNSURE)
        else:
            named = bool(_NAMES_A_THING.search(" ".join(tokens[max(at - 2, 0) : at])))
            found.append(_value(mine, other, "".join(tokens[at + 1 : at + 2]), named=named))
    return _worst(found)


def _value(ours: _Line, theirs: _Line, unit: str, *, named: bool) -> Likeness:
    """One place in a message, by what stands there in each try."""
    every, varies = (*ours, *theirs), len(set(theirs)) > 1
    if set(ours) <= set(theirs):
        return SAME
    if all(re.fullmatch(_CLOCK, token) for token in every):
        return SAME if varies or set(ours) & set(theirs) else UNSURE
    numbers = [number for token in every if (number := _NUMBER.fullmatch(token))]
    if len(numbers) == len(every) and len({number[2] for number in numbers}) == 1:
        sizes = [float(number[1]) for number in numbers]
        timed = bool(_TIME_UNIT.fullmatch(numbers[0][2] or unit))
        if named and not timed:
            return SAME if varies else UNSURE
        return _number(sizes[: len(ours)], sizes[len(ours) :], timed=timed)
    parts = [re.split(r"[-.]+", token) for token in every]
    if len({len(each) for each in parts}) == 1 and len(parts[0]) > 1:
        columns = zip(*parts, strict=True)
        return _worst(_value(c[: len(ours)], c[len(ours) :], "", named=True) for c in columns)
    return _word(ours, theirs)


def _word(ours: _Line, theirs: _Line) -> Likeness:
    """An id is new in each try and keeps its length, or nearly so if it is written in digits."""
    coded = any(re.search(r"\d", token) for token in theirs + ours)
    lengths = [len(token) for token in theirs]
    fits = all(min(lengths) - 2 * coded <= len(t) <= max(lengths) + 2 * coded for t in ours)
    stuck = len(ours) > 1 and len(set(ours)) == 1
    if len(set(theirs)) == 1:
        if stuck and len(theirs) > 1:
            return UNSURE if all(token.startswith("0x") for token in ours + theirs) else DIFFERENT
        return UNSURE if fits else DIFFERENT
    if stuck:
        return UNSURE if fits else DIFFERENT
    endless = min(len(set(ours)), len(set(theirs))) >= _MANY
    return SAME if endless or (fits and (coded or min(lengths) == max(lengths) > 7)) else UNSURE


def _number(ours: Sequence[float], theirs: Sequence[float], *, timed: bool) -> Likeness:
    every = [*ours, *theirs]
    whole = all(number.is_integer() for number in every)
    low, high = sorted((ours, theirs), key=min)
    gap = min(high) - max(low)
    size = max(min(abs(min(high)), abs(max(low))), whole)
    spread = max(max(side) - min(side) for side in (ours, theirs))
    far = gap >= (_FAR - 1) * size and gap > 3 * spread
    if len(set(theirs)) == 1:
        if timed and gap <= 0 and spread <= max(size, whole):
            return SAME
        noisy = (timed and not (far and size)) or size > 1e9 or (spread and not far)
        return UNSURE if noisy or min(len(ours), len(theirs)) == 1 else DIFFERENT
    if far:
        # Counters, such as the pids of two hosts, also lie far apart.
        return UNSURE if whole and not timed and size >= 100 else DIFFERENT
    apart = gap > 2 * size or (gap > size / 4 and gap > 5 * spread)
    outlier = max(map(abs, ours)) > _FAR * max(*map(abs, theirs), whole)
    stuck = len(set(ours)) == 1 and len(ours) >= _MANY and not timed
    return UNSURE if apart or outlier or stuck else SAME


# Reading a step's output.

_Complaint = tuple[str, str, int]
"""A line as printed, what is compared of it, and how many faults it counts."""
_POSITION = re.compile(r"^\s*\d+:\d+\b|(?<=\bline )\d+|^@@ .* @@|(?<=[A-Za-z]):\d+(?::\d+)?(?=:)")
_GUTTER = re.compile(r">? *\d* *(?:\+\+\+ )?[|│]| *\d+ [-+](?: |$)| +[-+](?: |$)|\s*\.\.\.$")
_CARETS = re.compile(r"\s*[~^]*\^[-~^]*(?: |$)")
_TIMING = re.compile(
    rf"(?<![\w.])\d+(?:\.\d+)? ?(?:{_TIME_UNIT.pattern})\b|{_CLOCK}|^\[ *\d+(?:%|/\d+)\]"
)
_TALLY = re.compile(
    r"(?i)\b(\d{1,9}) (?:\w+ )?(?:file|error|warning|problem|issue|violation|module|fix)"
)
_NO_FAULT = re.compile(
    r"(?i)\b(?:check(?:ed|ing)|scanned|unchanged|already formatted|fix(?:es|able)?)\b"
)


def _complaints(output: str) -> Iterator[_Complaint]:
    lines = [line.rstrip() for line in _COLOUR.sub("", output).splitlines()]
    heading, quoting = "", False
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if not line or (quoting and _GUTTER.match(line)):
            continue
        key = _POSITION.sub("", _LINE_NUMBER.sub(r"\1", line))
        located = key != line
        if quoting and not located and _CARETS.match(following) and not _CARETS.match(line):
            continue
        quoting = located or (quoting and line.startswith((" ", "help: ")))
        key = _CARETS.sub("", key, 1) if _CARETS.match(key) else key
        # Some tools name the file above their complaints, and some below each.
        if following.lstrip().startswith("--> "):
            key, located = key + _LINE_NUMBER.sub(r"\1", following), True
        if not line[0].isspace():
            heading = key if re.fullmatch(r"(?:In |FILE: )?[\w./\\-]+:?", key) else ""
        key = " ".join(f"{heading} {key if located else _TIMING.sub('', key)}".split())
        if not located and _TALLY.search(key) and not _NO_TALLY.search(key):
            for clause in re.split(r"[,(]", key):
                if not _NO_FAULT.search(clause):
                    tally = _TALLY.search(clause)
                    wording = re.sub(r"\d+|s\b|[.)]", "", clause) if tally else clause.strip(".)")
                    yield line.strip(), wording.strip(), int(tally[1]) if tally else 0
        elif re.search(r"\w", key) and not re.match(r"\[ *\d+(?:%|/\d+)\] (?:Buil|Link)", line):
            yield line.strip(), key, 0


_NO_TALLY = re.compile(r"\w\.[a-z]+\b")


def _steady_words(tries: Sequence[Sequence[_Complaint]]) -> set[str]:
    words = [{word for _, key, _ in lines for word in re.findall(r"\w+", key)} for lines in tries]
    return reduce(and_, words or [set()])


def _blur(key: str, steady: set[str]) -> str:
    return re.sub(r"\w+", lambda m: m[0] if m[0] in steady and not m[0].isdigit() else "#", key)
