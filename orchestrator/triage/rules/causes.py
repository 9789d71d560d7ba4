"""Whether two failures have the same cause, and whether a step's output has a new complaint.

What is known to be no part of a cause is taken out: quoted source, line numbers, callers and a
runner's own lines. All else counts, so an unknown format errs towards a difference. What varies
from run to run is learned from the tries of each side.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import lru_cache, reduce
from itertools import chain, groupby, pairwise, takewhile
from operator import and_, or_
from textwrap import dedent
from typing import NamedTuple

from rigci.flows.excerpts import COMPLAINT, GAP, GTEST_PLACE, LIBRARY, PYTEST_ERROR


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

_Words = tuple[str, ...]


class _Cause(NamedTuple):
    kind: _Words
    """Where it came from, the exception, the signal or exit status: never taken for noise."""
    values: _Words
    """Its lines."""
    summary: _Words
    """Those that name the failure, without those that only spell out its values."""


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
    return Likeness.SAME if all(here) else Likeness.SILENT


def symptom(message: str, *, with_values: bool = False) -> str:
    """A short name for a message's causes. Without their values, it is the same in every try."""
    names = set()
    for cause in _causes(message):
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


# Taking out places.

_SEARCHED = 500
"""Patterns that may backtrack see only so many characters of a line."""
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_SLOT = re.compile(r"(?<![\w.:/\\~+@%=-])[\w.:/\\~+@%=-]*[-.]\d+(?=[/\\]+(?:work|scratch)\b)")
"""A job's own folder on its worker, as in `/srv/rigci/repos/ops/branch/slot-2/work`."""
_LINE_NUMBER = re.compile(
    r"(\.(?!(?:com|org|net|io|local)\b)[A-Za-z][\w+]{0,7}|file(?=:\d))"
    r"(?:(?::\d+){1,2}|\(\d+(?:, ?\d+)?\)(?=:)|\"?,? line \d+)|\+0x[\da-f]+(?=\))"
)
_SHELLS_NOTE = re.compile(r"(?m)^\S{1,500}: line \d+: +\d+ ([A-Z][a-z]+(?: [a-z/]+)*).*")
"""How bash reports a crash: with its own line, the process id and the command's source."""


def _plain(text: str) -> str:
    text = _SHELLS_NOTE.sub(r"\1", _COLOUR.sub("", text.replace("\r\n", "\n")))
    return _SLOT.sub("", text) if "work" in text or "scratch" in text else text


# Reading a message.

_PYTEST_SECTIONS = re.compile(
    r"^-+ (?:Captured|generated|coverage:|benchmark)\b.*-$"
    r"(?:\n(?![_=]{3}|ERROR at \w+ of |(?=[\w.]*?test)\S++ [(\[]).*)*"
    r"|^=+ (?:test session starts|short test summary).*(?:\n(?!===).+)*"
    r"|^=+ (?:warnings summary|tests coverage).*(?:\n(?!===).*)*",
    re.MULTILINE,
)
"""Those that tell of no failure."""
_PYTEST_PLACE = re.compile(r"^(<frozen [\w.]+>|\S+):\d+:(?: in (\S+)| \w*)?$", re.MULTILINE)
_DOCSTRING = re.compile(r"(?:[(\[].*\n)?([^(\[\s]\S* .*\n)(?=Traceback \()")
_SANITIZER = re.compile(r"(?:ERROR|WARNING): \w+Sanitizer: ")
_GTEST_MARK = re.compile(r"\[(={10}|-{10}| RUN {6}| {7}OK |  [FPS][A-Z]+ +| DISABLED )\] ?(\S*)")
_GTEST_SOURCE = re.compile(
    r"Expected equality of these values:\n.*|(?:Value of|Death test): .*"
    r"|Expected: .*(?=, actual)|The difference between .*(?= is )"
)
_C_ASSERTION = re.compile(r"Assertion |Check failed: |\b(?:CHECK|REQUIRE)\w*\(")
_C_STRINGS = re.compile(r'((?<![\\\'])"(?:\\.|[^"\\])*+"(?: ?"(?:\\.|[^"\\])*+")*+)')
_PYTHON_FRAME = re.compile(r' *File "(?P<file>[^"]*)", line \d+(?:, in ?(?P<function>.*))?$')
_INNER_FIRST_FRAMES = (
    re.compile(r' *File "(?P<file>[^"]*)", line \d+ in (?P<function>.*)'),
    re.compile(r"\s+at (?P<function>[^()]*)\((?P<file>[^()]*(?::\d+|Method|Source))\)(?: {)?$"),
    re.compile(r"\s+at (?P<function>)(?P<file>\S+:\d+)(?: {)?$"),
    re.compile(r" *#\d+ (?:0x\w+ )?(?:in )?(?P<function>.*) (?P<file>\S+:\d+|\(\S+\+0x\w+\))"),
)
_FOREIGN = re.compile(
    r"\b(?:org\.(?:junit|opentest4j|assertj|hamcrest)|java|jdk|sun)[./]\w|node:|^/usr/|sanitizer"
)
_ANONYMOUS = re.compile(r"$|<(?!module)")
_CHAINED = ("The above exception was", "During handling of the above")
_LABEL = re.compile(r"(?:(?=[\w.]*?test)\S++ )?[(\[].*[)\]]$|ERROR at \w+ of |___")
_RUNNERS_OWN = re.compile(
    r"\s*$|[-=_ ]{20,}$|\s*\? [-+^\s]*$|\s*Traceback\b|Last output:$|[-+ ]*Exception Group Trace"
    r"|\s*\[Previous line repeated|\s*\.\.\. \d+ more$|\s*duration_ms:|\[gw\d+\] "
    r"|\s*\d+ FAILED TESTS?$|\s*YOU HAVE \d|Ran \d+ tests? in |FAILED \(\w+=\d|=+ .* =+$"
    r"|\S+\.py(?:::.*| [.FEsxX]*(?: +\[ *\d+%\])?)?$|[.FEsxX]+(?: +\[ *\d+%\])?$|.* \.\.\. ok$"
    r"|Extension modules: |Current thread 0x|exec \$\{PAGER|Executing tests from "
    r"|(?i:\W*(?:(?:a sub)?test )?(?:fail(?:ed|ure)?|error|not ok(?: \d+)?)(?: in [\d.]+s)?\W*$)"
    r"|This test started and has no result|The output ends while this test"
    r"|exited with an error status$|contains \d+ failed subtests?$"
)
"""The rules, progress and totals of runners, and words that say no more than "it failed"."""
_ENDING = re.compile(
    r"\bSIG[A-Z]{2,6}\b|\bsignal:? \d+|Sanitizer: [A-Za-z][\w-]+|^timed out\b"
    r"|\bexit(?:ed)?(?: with)?(?: error)?(?: code| status):? -?\d+"
)
_EXCEPTION = re.compile(r"[A-Za-z_][\w.<>]*(?=:|$)")
_WORDING = re.compile(r"\w+|[<>=!]")
_VALUE = re.compile(
    r"""(?<!\w)b?(?:'(?:\\.|[^'\\])*+'?|"(?:\\.|[^"\\])*+"?)|\[[^][]*+\]|\{[^{}]*+\}|<\w[^<>]*+>"""
    r"|(?<![\w./\\-])(?=[\w.-]*?[\d/\\])[\w./\\-]+|(?:Which ?is|actual):.*"
)


@lru_cache(maxsize=1024)
def _causes(message: str) -> tuple[_Cause, ...]:
    text = _PYTEST_SECTIONS.sub("", _plain(message))
    # unittest puts the first line of a test's docstring above each of its tracebacks.
    if (docstring := _DOCSTRING.match(text)) and not _ENDING.search(docstring[1]):
        text = text.replace(f"{docstring[1]}Traceback (", "Traceback (")
    text = re.sub(rf"{_GTEST_MARK.pattern}|Fatal Python error: ", r"\n\g<0>", text)
    lines: Iterable[str] = [line.rstrip() for line in text.split("\n")]
    if "\nE   " in text and ("\n>   " in f"\n{text}" or _PYTEST_PLACE.search(text)):
        lines = _from_pytest(list(lines))
    if re.search(r"^(?:\d{3,}|\?{3}) +>>> ", text, re.MULTILINE):
        lines = (line for line in lines if not re.match(r"(?:\d{3,}|\?{3})(?: |$)", line))
    if "Sanitizer: " in text:
        lines = _from_sanitizer(lines)
    if "Exception Group Traceback" in text:
        lines = (re.sub(r"^ +\|(?: |$)", "", line) for line in lines)
    reader = _Reader()
    for line in lines:
        reader.read(line)
    return reader.finish()


def _from_pytest(lines: Sequence[str]) -> Iterator[str]:
    """pytest's long and short tracebacks as Python would print them, without their source."""
    echoes = {line[1:].strip() for line in lines if PYTEST_ERROR.match(line)}
    echoes |= {f"AssertionError: {text}" for text in echoes}
    error: list[str] = []
    quoted: list[str] = []
    """A frame's arguments, source and local variables."""
    long = False
    for above, line in pairwise(["", *lines]):
        if PYTEST_ERROR.match(line):
            error.append(f" {line[1:]}")
        elif line == GAP:
            error += [" " * _SEARCHED + GAP] if PYTEST_ERROR.match(above) else []
        elif re.match(r"[\s>@]|(?:async )?def |[\w.]+ += |$", line) or (
            long and error and not _PYTEST_PLACE.match(line)
        ):
            quoted.append(line)
            long |= line.startswith(">")
        else:
            yield from _frame_and_error(_PYTEST_PLACE.match(line), quoted, error)
            echo = re.sub(r'^(?:error in \w+: |failed on \w+ with ")|^_ _ .*', "", line)
            if not _PYTEST_PLACE.match(line) and echoes.isdisjoint((echo, echo.removesuffix('"'))):
                yield echo and line
            error, quoted, long = [], [], False
    yield from _frame_and_error(None, quoted, error)


def _frame_and_error(place: re.Match[str] | None, quoted: list[str], error: list[str]) -> list[str]:
    # pytest leaves out the `AssertionError` unless a value has quotes in it.
    raised = re.sub(r"^(?=assert )", "AssertionError: ", dedent("\n".join(error))).splitlines()
    if not place:
        return raised
    # A short frame names its place above its source and error, and a long one below them.
    if place[2]:
        return [*raised, f'  File "{place[1]}", line 0, in {place[2]}']
    defined = re.search(r"^>? *(?:async )?def (\w+)", "\n".join(quoted), re.MULTILINE)
    if raised == ["AssertionError"]:
        # Outside test files, only the function's arguments show what an `assert` compared.
        raised += takewhile(re.compile(r"\w+ += |$").match, quoted)
    return [f'  File "{place[1]}", line 0, in {defined[1] if defined else ""}', *raised]


def _from_sanitizer(lines: Iterable[str]) -> Iterator[str]:
    """Of each report, the summary and the first stack. The rest depends on the heap's layout."""
    held: list[str] = []
    shadow = False
    for line in lines:
        shadow = line.startswith("Shadow bytes") or (shadow and line.startswith((" ", "=", "Sha")))
        if re.match(r"SUMMARY: \w+Sanitizer: ", line):
            start = next((n for n, text in enumerate(held) if _SANITIZER.search(text)), None)
            if start is None:  # Only the end of a crashed test's output is kept.
                yield from held[:1]
            else:
                runs = groupby(held[start:], lambda text: text.lstrip().startswith("#"))
                yield from held[:start]
                yield from next((list(run) for frames, run in runs if frames), [])
            yield line
            held = []
        elif not shadow and not re.fullmatch(r"==\d+==ABORTING", line):
            held.append(line)
    yield from held


class _Reader:
    """Splits a message into its failures, and keeps of each what belongs to the cause."""

    def __init__(self) -> None:
        self._causes: list[_Cause] = []
        self._kind: list[str] = []
        self._lines: list[str] = []
        self._frames: list[tuple[str, str]] = []
        """Those of the stack that is being read, the innermost first."""
        self._inner_first = True
        self._raised: list[str] = []
        self._chained = False
        self._gtest_file = self._gtest = ""
        self._source_from: int | None = None
        """Lines that are indented further than this are quoted source."""

    def read(self, line: str) -> None:
        start, indent = line[:_SEARCHED], len(line) - len(line.lstrip())
        if frame := _PYTHON_FRAME.match(line):
            if self._raised and not self._frames and not self._chained:
                label = [self._lines.pop()] if _LABEL.match(self._lines[-1]) else []
                self._close()
                self._lines = label
            self._enter(frame, inner_first=False)
            self._source_from, self._chained = indent, False
        elif not line or (self._source_from is not None and indent > self._source_from):
            return
        elif frame := next(filter(None, (one.match(start) for one in _INNER_FIRST_FRAMES)), None):
            self._enter(frame, inner_first=True)
        elif line.strip() == GAP and (self._frames or not self._lines):
            return
        else:
            # doctest quotes the example that failed.
            self._source_from = indent if line == "Failed example:" else None
            if not self._googletest(line):
                self._text(line)

    def finish(self) -> tuple[_Cause, ...]:
        self._close()
        self._next_gtest("", ended=False)
        return tuple(self._causes)

    def _enter(self, frame: re.Match[str], *, inner_first: bool) -> None:
        self._frames.append((frame["file"], (frame["function"] or "").strip()))
        self._inner_first = inner_first

    def _text(self, line: str) -> None:
        if line.startswith(_CHAINED):
            self._chained = True
        elif self._frames and not self._inner_first:
            self._raised.append(line.strip())
            self._kind += _EXCEPTION.findall(line.strip()[:_SEARCHED].partition(" ")[0])[:1]
            self._lines.append(line)
        elif not _RUNNERS_OWN.match(line[:_SEARCHED]):
            self._lines.append(line)
        self._end_stack()

    def _googletest(self, line: str) -> bool:
        mark = _GTEST_MARK.match(line)
        if not mark and not GTEST_PLACE.search(line[:_SEARCHED]):
            return False
        if not self._gtest_file:
            # What is printed before an assertion fails, or by tests that pass, is only a log.
            self._lines = [*filter(_is_alarming, self._lines)]
        self._close()
        if not mark:
            place, _, said = line.partition(": error: ")
            self._gtest_file, self._lines = _file_name(place), [said] if said else []
        elif mark[1].strip() == "RUN":
            self._next_gtest(mark[2], ended=False)
        else:
            if mark[1].strip() == "FAILED" and self._gtest:
                self._causes.append(_Cause((self._gtest, "failed"), (), ()))
            self._next_gtest("", ended=True)
        return True

    def _next_gtest(self, name: str, *, ended: bool) -> None:
        if self._gtest and not ended:
            self._causes.append(_Cause((self._gtest, "did not finish"), (), ()))
        self._gtest = name

    def _end_stack(self) -> None:
        """A failure comes from its innermost frame, and from the innermost of the project's own."""
        frames = self._frames if self._inner_first else self._frames[::-1]
        for stack in filter(None, (frames, [*filter(_is_own, frames)])):
            named = (function for _, function in stack if not _ANONYMOUS.match(function))
            self._kind.append(f"{_file_name(stack[0][0])} {next(named, '')}")
        self._frames = []

    def _close(self) -> None:
        self._end_stack()
        lines = [_LINE_NUMBER.sub(r"\1", line) for line in self._lines]
        if self._gtest_file:
            source = _GTEST_SOURCE.match("\n".join(lines[:2]))
            self._kind += [self._gtest_file, _unformatted(source[0]) if source else ""]
        endings = sorted({ending for line in lines for ending in _ENDING.findall(line)})
        if self._gtest_file or any(map(_C_ASSERTION.search, lines)):
            lines = [*map(_unformatted, lines)]
        # googletest repeats a literal as its own value once a formatter has split it.
        lines = [line for above, line in pairwise(["", *lines]) if line != f"Which is:{above}"]
        if self._kind or lines:
            kind = (self._gtest, *self._kind, *endings)
            self._causes.append(_Cause(kind, tuple(lines), tuple(self._raised or lines)))
        self._kind, self._lines, self._raised, self._gtest_file = [], [], [], ""


def _is_alarming(line: str) -> bool:
    return bool(COMPLAINT.search(line[:_SEARCHED]) or _ENDING.search(line))


def _is_own(frame: tuple[str, str]) -> bool:
    return not LIBRARY.search(f'"{frame[0]}') and not _FOREIGN.search(" ".join(frame))


def _file_name(place: str) -> str:
    return re.split(r"[:+(\[]", re.split(r"[/\\]", place)[-1].lstrip("("))[0]


def _unformatted(code: str) -> str:
    """C++ as a macro quotes it, without the spaces and the split strings of a formatter."""
    parts = _C_STRINGS.split(code)
    parts[::2] = [re.sub(r"(?<!\w) | (?!\w)", "", " ".join(part.split())) for part in parts[::2]]
    parts[1::2] = [re.sub(r'(?<=.)(?<!\\)" ?"(?=.)', "", part) for part in parts[1::2]]
    return "".join(parts)


# Comparing values.

_CLOCK = r"(?:\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_UNIT = r"(?:[mnuµ]?s|(?:milli|micro|nano)?sec(?:ond)?s?|min(?:ute)?s?)\b"
_DECIMAL = r"\d{1,30}+(?:\.\d{1,30}+)?(?:e[-+]\d\d?)?"
_NUMBER = re.compile(rf"({_DECIMAL})( ?{_UNIT})?")
_TOKEN = re.compile(rf"{_CLOCK}|{_DECIMAL}(?: ?{_UNIT}|\b)|\w+|\s+|.")
_NAMES_A_THING = re.compile(r"(?i)(?:(?:\b[ptu]?|_)id|\bport|process|thread)\W*$|(?:host|\.\d+):$")


def _by_kind(message: str) -> dict[_Words, Counter[_Words]]:
    found: dict[_Words, Counter[_Words]] = defaultdict(Counter)
    for cause in _causes(message):
        found[cause.kind][cause.values] += 1
    return found


def _series(tries: Iterable[dict[_Words, Counter[_Words]]]) -> dict[_Words, list[Counter[_Words]]]:
    found = defaultdict(list)
    for kind, failures in chain.from_iterable(one.items() for one in tries):
        found[kind].append(failures)
    return found


def _same_failures(ours: Sequence[Counter[_Words]], theirs: Sequence[Counter[_Words]]) -> bool:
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


def _same_values(ours: Sequence[list[_Words]], theirs: Sequence[list[_Words]]) -> bool:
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


def _places(tries: Sequence[list[_Words]]) -> tuple[list[tuple[str, _Words]], bool]:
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


def _same_value(ours: _Words, theirs: _Words, before: str, *, many: bool) -> bool:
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
    text = _MYPY_WRAPPED.sub(lambda wrapped: wrapped[0].replace("\n", " "), _plain(output))
    heading = ""
    for line, below in pairwise([*_without_source(text.splitlines()), ""]):
        key = _without_position(line)
        located = key != line
        key = _unformatted(key) if _C_ASSERTION.search(key[:_SEARCHED]) else key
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
    return _POSITION.sub("", _LINE_NUMBER.sub(r"\1", line))


def _without_source(lines: Sequence[str]) -> Iterator[str]:
    """Tools quote source under a line number: beside a gutter, above carets, or in a traceback."""
    quoting = gutter = False
    for above, line, below in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        gutter = quoting and bool(_GUTTER.match(line) or (gutter and _IN_GUTTER.match(line)))
        if gutter or _PROGRESS.match(line):
            continue
        in_traceback = _PYTHON_FRAME.match(above) and line.startswith("    ")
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


# Renamed variables.

WORDS = r"""("([^"\\]|\\.)*"|'([^'\\]|\\.)*'|[A-Za-z0-9_]+|[-=!<>]+|[^[:space:]])"""
"""The `--word-diff-regex` of the patch that `renames` reads."""
_REPLACED = re.compile(r"(?<![.>:]\n)^-([A-Za-z_]\w*)\n\+([A-Za-z_]\w*)\n(?=( \s*=(?!=))?)", re.M)


def renames(patch: str, before: str) -> dict[str, str]:
    """By its new name, each variable that one file's porcelain word diff only renames.

    The change assigns to the new name where the old one was, and the file never had the new one.
    """
    olds: dict[str, set[str]] = defaultdict(set)
    assigned = set()
    for old, new, assignment in _REPLACED.findall(patch):
        olds[new].add(old)
        assigned |= {new} if assignment else set()
    fresh = assigned - set(re.findall(r"\w+", before))
    return {new: min(olds[new]) for new in fresh if len(olds[new]) == 1}


def with_old_names(message: str, renamed: Mapping[str, str]) -> str:
    """googletest quotes the expression that failed, and Python names an unset variable."""
    return re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), message)
