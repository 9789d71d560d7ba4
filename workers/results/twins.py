"""Distinct ids for twins: different tests that a report gives the same name.

Every twin gets a suffix, so that none inherits the past of a test that had the name to itself.
The suffix names where the twin is from, if that tells it from the others. Otherwise it gives its
place and their number, so that adding or removing one leaves none with the id of another.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from rigci.flows.wire.cases import SUBTEST, TWIN, Case, CaseStatus, Counts, holder_of
from rigci.workers.results.report import Origin, Reading

_BEST_TO_WORST = (CaseStatus.SKIPPED, CaseStatus.PASSED, CaseStatus.FLAKY, CaseStatus.FAILED)
_VARYING = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|\d{4}-\d\d-\d\d(?:[T_ -]\d\d[\d:._-]*\d)?|\d{8,}(?:[T_-]\d{4,})?"
)


class Twins:
    """Names the tests of a command's first run, and finds them again in its later runs."""

    def __init__(self, first: Reading) -> None:
        self._telling: dict[str, int] = {}
        """For each shared name, the part of the origin that tells its twins apart best."""
        self._known: dict[tuple[str, str], list[Case]] = {}
        renamed: dict[int, Case | None] = {}
        for name, members in _families(first, _shared(first.cases)).items():
            self._telling[name] = max(
                range(len(Origin._fields)),
                key=lambda part: len({_label(origin, part) for _, origin in members}),
            )
            groups = self._by_label(name, members)
            for label, places in groups.items():
                known = self._known[name, label] = []
                for number, place in enumerate(places, 1):
                    parts = [label] if label and len(groups) > 1 else []
                    if len(places) > 1 or not parts:
                        parts.append(f"{number} of {len(places)}")
                    twin = replace(first.cases[place], id=f"{name}{TWIN}{', '.join(parts)}]")
                    renamed[place] = twin
                    known.append(twin)
        self.first = _with(first, renamed)

    def recognise(self, later: Reading) -> Reading:
        """A retry may run only some twins. A result that could be another's mends nothing."""
        renamed: dict[int, Case | None] = {}
        for name, members in _families(later, set(self._telling)).items():
            for label, places in self._by_label(name, members).items():
                cases = [later.cases[place] for place in places]
                found = _match(self._known.get((name, label), []), cases)
                renamed.update(zip(places, found, strict=True))
        lost = sum(new is None and _failed(later.cases[place]) for place, new in renamed.items())
        return replace(_with(later, renamed), unnamed=later.unnamed + Counts(failed=lost))

    def _by_label(self, name: str, members: list[tuple[int, Origin]]) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for place, origin in members:
            groups[_label(origin, self._telling[name])].append(place)
        return groups


def tell_apart(reading: Reading) -> Reading:
    return Twins(reading).first


def worst_of_each(cases: Iterable[Case]) -> dict[str, Case]:
    """Of several results for one id in one run, none is a retry, so the worst one stands."""
    worst: dict[str, Case] = {}
    for case in cases:
        earlier = worst.setdefault(case.id, case)
        if _BEST_TO_WORST.index(case.status) > _BEST_TO_WORST.index(earlier.status):
            worst[case.id] = case
    return worst


def _name(case: Case) -> str:
    """Empty for a subtest, which goes by the test that holds it."""
    return "" if SUBTEST in case.id else case.id


def _shared(cases: Sequence[Case]) -> set[str]:
    return {name for name, uses in Counter(map(_name, cases)).items() if name and uses > 1}


def _families(reading: Reading, names: set[str]) -> dict[str, list[tuple[int, Origin]]]:
    families = defaultdict(list)
    for place, case in enumerate(reading.cases if names else ()):
        if (name := _name(case)) in names:
            families[name].append((place, reading.origins[place] if reading.origins else Origin()))
    return families


def _label(origin: Origin, part: int) -> str:
    return _VARYING.sub("*", origin[part])


def _match(known: list[Case], cases: list[Case]) -> list[Case | None]:
    """Twins of one origin are known only by their order, which a runner may shuffle."""
    if len(known) != len(cases):
        explained = any(map(_failed, known))
        return [case if _failed(case) and not explained else None for case in cases]
    pairs = list(zip(known, cases, strict=True))
    moved = any(
        not _failed(old) and new.status not in (old.status, CaseStatus.PASSED) for old, new in pairs
    )
    return [
        None if moved and _failed(old) and not _failed(new) else replace(new, id=old.id)
        for old, new in pairs
    ]


def _failed(case: Case) -> bool:
    return case.status is CaseStatus.FAILED


def _with(reading: Reading, renamed: dict[int, Case | None]) -> Reading:
    if not renamed:
        return reading
    return replace(reading, cases=list(_renamed(reading.cases, renamed)), origins=())


def _renamed(cases: Sequence[Case], renamed: dict[int, Case | None]) -> Iterator[Case]:
    """Subtests come straight after the test that holds them, and share its fate."""
    holder: Case | None = None
    old = ""
    for place, case in enumerate(cases):
        if holder_of(case.id) != old or case.id == old:
            old, holder = case.id, renamed.get(place, case)
            if holder:
                yield holder
        elif holder:
            yield replace(case, id=holder.id + case.id.removeprefix(old))
