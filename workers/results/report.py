"""What a report says, whether that is enough for a pass, and how much of it is kept."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from rigci.flows import excerpts
from rigci.flows.wire.cases import Case, Counts

LINE_BYTES = 128 * 1024

MESSAGE_CHARACTERS = 16 * 1024

REPORT_CASES = 5_000_000

XML_TAG_BYTES = 64 * 1024 * 1024

XML_DEPTH = 200

_HELD = 16 * MESSAGE_CHARACTERS

_Tidy = Callable[[str], str | None]


def shorten(message: str) -> str:
    return excerpts.shorten(message, MESSAGE_CHARACTERS)


class Message:
    """Text that arrives in pieces, and is shortened whenever much has gathered."""

    __slots__ = ("_later", "_later_size", "_pieces", "_size")

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._size = 0
        self._later: list[tuple[str, _Tidy | None]] = []
        self._later_size = 0

    def add(self, text: str) -> None:
        if self._later:
            self._later.append((text, None))
            self._later_size += len(text)
            if self._later_size > _HELD:
                self._catch_up()
            return
        self._pieces.append(text)
        self._size += len(text)
        if self._size > _HELD:
            kept = shorten("".join(self._pieces))
            self._pieces, self._size = [kept], len(kept)

    def add_line(self, line: str) -> None:
        self.add(line + "\n")

    def add_lines(self, text: str, tidy: _Tidy = str) -> None:
        """They stand between newlines, and are parted only when needed, unlike a pass's."""
        self._later.append((text, tidy))
        self._later_size += len(text)
        if self._later_size > _HELD:
            self._catch_up()

    def _catch_up(self) -> None:
        later, self._later, self._later_size = self._later, [], 0
        for text, tidy in later:
            if not tidy:
                self.add(text)
                continue
            for line in map(tidy, text.split("\n")[1:-1]):
                if line is not None:
                    self.add(line + "\n")

    def __str__(self) -> str:
        if self._later:
            self._catch_up()
        return shorten("".join(self._pieces).strip())


class Origin(NamedTuple):
    """Where a test is from, as far as its report says. The steadiest part comes first."""

    suite: str = ""
    """The JUnit suites around it, or its binary."""
    file: str = ""
    report: str = ""


@dataclass(frozen=True, kw_only=True)
class Reading:
    format: str
    cases: Sequence[Case] = ()
    """In the report's order. An id may repeat, until `twins` has told its tests apart."""
    origins: Sequence[Origin] = field(default=(), compare=False)
    """One for each case, or none at all."""
    unnamed: Counts = field(default_factory=Counts)
    """Tests that the report counts without naming them."""
    groups: Mapping[str, Counts] = field(default_factory=dict)
    """Each binary within the report, where it tells them apart."""
    complete: bool = True
    problems: tuple[str, ...] = ()
    """Why it is incomplete, and failures that belong to no test."""
    merged_failures: int = field(default=0, compare=False)

    @cached_property
    def counts(self) -> Counts:
        return Counts.of(case.status for case in self.cases) + self.unnamed

    @property
    def failed_runs(self) -> int:
        """How many of the runs or files that it was made of show a failure."""
        return self.merged_failures or bool(self.counts.failed)

    def found_in(self, report: str) -> "Reading":
        origins = self.origins or [Origin()] * len(self.cases)
        placed = {origin: origin._replace(report=report) for origin in set(origins)}
        return replace(self, origins=[placed[origin] for origin in origins])

    @property
    def empty_groups(self) -> list[str]:
        return [name for name, counts in self.groups.items() if not counts.executed]

    @property
    def green(self) -> bool:
        sound = self.complete and not self.problems and not self.counts.failed
        return sound and self.counts.executed > 0 and not self.empty_groups


def merge(readings: Sequence[Reading]) -> Reading:
    """One reading for several. Its format is theirs, or `mixed`."""
    if len(readings) == 1:
        return readings[0]
    formats = {reading.format for reading in readings}
    groups: dict[str, Counts] = {}
    for reading in readings:
        for name, counts in reading.groups.items():
            groups[name] = groups.get(name, Counts()) + counts
    return Reading(
        format=formats.pop() if len(formats) == 1 else "mixed",
        cases=[case for reading in readings for case in reading.cases],
        origins=[
            origin
            for reading in readings
            for origin in reading.origins or [Origin()] * len(reading.cases)
        ],
        unnamed=sum((reading.unnamed for reading in readings), Counts()),
        groups=groups,
        complete=all(reading.complete for reading in readings),
        problems=tuple(problem for reading in readings for problem in reading.problems),
        merged_failures=sum(reading.failed_runs for reading in readings),
    )
