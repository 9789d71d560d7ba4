"""Where in a log a failure is.

A worker knows only when a test or its command began, and most runners print a failure much later.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from rigci.flows.excerpts import place_of
from rigci.flows.wire.report import AttemptReport, Failure
from rigci.flows.wire.status import Status
from rigci.orchestrator.files.logs import Log
from rigci.orchestrator.reports.digest import told_once
from rigci.orchestrator.reports.wording import printable

_HEADINGS = [
    re.compile(pattern)
    for pattern in (
        # rigci's own line for a crash or a hang.
        r"^(?P<name>.+?): (?:the test did not finish|timed out after)",
        # Those that open the test's own failure: pytest, unittest, googletest, TAP.
        r"^_+ (?:ERROR (?:at \w+ of|collecting) )?(?P<name>.+?) _+$",
        r"^(?:FAIL|ERROR): (?P<name>[\w.]+) \((?P<owner>[\w.<>]+)\)",
        r"\[ RUN {6}\] (?P<name>.+)",
        r"\bnot ok(?: \d+)?(?: -)? (?P<name>.+?)(?: # .*)?$",
        # Those that only say that it failed: CTest, Bazel, and the summaries.
        r" Test +#\d+: (?P<name>.+?) \.* *\*\*\*",
        r"={20} Test output for (?P<name>\S+?):?(?: \(.*)?$",
        r"^(?:FAIL|TIMEOUT): (?P<name>\S+) \(",
        r"^ERROR: .*\(from target (?P<name>[^\s)]+)\)",
        r"^(?:FAILED|ERROR) (?P<name>\S.*?)(?: - .*)?$",
        r"\[ +FAILED +\] (?P<name>[^\s:,]+)",
        r"^(?P<name>\S.*?) +(?:FAILED|FLAKY|TIMEOUT|ERROR)\b",
    )
]
_OPENING = re.compile(rb"(?m)___ \w|\[ RUN {6}\]|^(?:FAIL|ERROR): [\w.]+ \(")
"""A second of these after a heading begins another test's output."""
_STATEMENT = re.compile(rb"(?m)^(?:\x1b\[[\d;]*m)*>   ")
_SUFFIX = re.compile(r" \[(?:twin|subtest): .*")
_SUBTEST = re.compile(r".* \[subtest: (.*?)(?: \[twin: [^\]]*\])?\]")
_MOST_LINES = 20_000
_LONGEST_LINE = 2500
_LOOKED_BACK = 1 << 18
_REACH = 8 << 20
"""Bytes searched at each end of a test's output. Runners print a failure at once, or last."""
_NEAR = 20
"""So many lines after a heading are in view with it."""


def first_error(log: Log, attempt: AttemptReport, failures: Sequence[Failure]) -> int | None:
    """The byte at which to start reading: at a failure that blocks, if there is one."""
    own = (failure for failure in told_once(failures) if failure.attempt == attempt.id)
    placed = (failure for failure in own if failure.test or failure.step)
    first = min(placed, key=lambda f: (not f.blocking, not f.test, f.log_offset or 0), default=None)
    if first and first.test:
        return of_test(log, attempt, first.test, first.message, first.log_offset)
    ends = [*(step.log_offset for step in attempt.steps[1:]), log.size]
    for step, end in zip(attempt.steps, ends, strict=False):
        wanted = first is None or step.log_offset >= (first.log_offset or 0)
        if wanted and step.status in (Status.FAILED, Status.ERROR):
            errors = first.errors if first else step.errors
            placed_errors = (error for error in errors if error.offset is not None)
            error = min(placed_errors, key=lambda e: (not e.specific, e.offset), default=None)
            return error.offset if error else end - 1
    return log.size - 1 if attempt.status in (Status.FAILED, Status.ERROR) else None


def of_test(log: Log, attempt: AttemptReport, test: str, message: str, start: int | None) -> int:
    """The line that opens a test's failure, or the failure itself if that is far below.

    `start` is a byte of the test's step that is no later than that line.
    """
    later = (step.log_offset for step in attempt.steps if step.log_offset > (start or 0))
    end = log.size if start is None else min(later, default=log.size)
    start = start or 0
    # A Bazel target prints its tests' output only when asked to.
    holder = test.partition("::")[0] if test.startswith(("//", "@")) else test
    subtest = _SUBTEST.fullmatch(test)
    for name in dict.fromkeys([subtest[1] if subtest else test, _SUFFIX.sub("", test), holder]):
        if headings := _headings(log, name, start, end):
            break
    if not headings:
        return start
    place = place_of(message).strip()
    # pytest gives the file's name a colour of its own.
    found = islice(_lines(log, place[max(place.find(":"), 0) :], headings[0], end), _MOST_LINES)
    failure = next((offset for offset, line in found if place in line), headings[0])
    # Tests of several files or binaries may share a heading, but not the place of their failure.
    heading = max(offset for offset in headings if offset <= failure)
    above = max(heading, failure - _LOOKED_BACK)
    between = log.read(above, failure - above)
    if ".py:" in place and (statements := list(_STATEMENT.finditer(between))):
        # pytest names the place last, where the next test's failure would fill the view.
        between = between[: statements[-1].start()]
    if above == heading and between.count(b"\n") <= _NEAR:
        return heading
    opening = _OPENING.search(log.read(heading, _LONGEST_LINE).partition(b"\n")[0])
    below = log.chunks(heading + opening.end(), min(failure, heading + _REACH)) if opening else ()
    return heading if any(map(_OPENING.search, below)) else above + len(between)


def _headings(log: Log, test: str, start: int, end: int) -> list[int]:
    """The lines of the best kind that name the test."""
    path, bracket, parameters = test.partition("[")
    last = re.split(r"::|\.", path)[-1] + bracket + parameters
    dotted = test.replace("::", ".")
    best = len(_HEADINGS) - 1
    offsets: list[int] = []
    needle = path if path.endswith(".py") else last
    for offset, line in islice(_lines(log, needle, start, end), _MOST_LINES):
        for kind, pattern in enumerate(_HEADINGS[: best + 1]):
            found = pattern.search(line)
            if found and _names(found, dotted):
                best, offsets = kind, offsets if kind == best else []
                offsets.append(offset)
                break
    return offsets


def _names(heading: re.Match[str], test: str) -> bool:
    """A heading may lack the file, binary or target that the id begins with."""
    name = heading["name"].replace("::", ".")
    if owner := heading.groupdict().get("owner"):
        name = owner if owner.endswith(f".{name}") else f"{owner}.{name}"
    elif ".py." in name and ".py." not in test:
        # pytest's JUnit gives the module where its console gives the file.
        name = name.replace(".py.", ".", 1).replace("/", ".")
    return test == name or test.endswith(f".{name}")


def _lines(log: Log, text: str, start: int, end: int) -> Iterator[tuple[int, str]]:
    """Each line that holds the text, without colours, and the byte at which it starts."""
    if end - start > 2 * _REACH:
        yield from _lines(log, text, start, start + _REACH)
        start = end - _REACH
    wanted, rest = text.encode(errors="replace"), b""
    for chunk in log.chunks(start, end) if wanted else ():
        data = rest + chunk
        whole = len(data) if start + len(data) >= end else data.rfind(b"\n") + 1 or len(data)
        at = data.find(wanted, 0, whole)
        while at >= 0:
            first, last = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at) + 1 or whole
            line = data[first : min(last, first + _LONGEST_LINE)]
            yield start + first, printable(line.decode(errors="replace")).strip()
            at = data.find(wanted, last, whole)
        start, rest = start + whole, data[whole:]
