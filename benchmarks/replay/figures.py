"""The figures that a file of verdicts gives."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import mean

from benchmarks.replay.edits import HARMLESS
from benchmarks.replay.projects import PROJECTS
from benchmarks.replay.scene import Row

_NAME_NO_TESTS = ("run", "ctest")
"""Ways in which rigci sees a step or a binary, and not the tests in it."""
_MEASURES = {
    "regression": ("deterministic regressions that pass", False),
    "harmless": ("harmless changes blocked, where the step ran to its end", True),
    "untested": ("harmless changes blocked, where it did not", True),
    "flake": ("new flakes that showed, and are blocked", True),
    "lost": ("changes that lose tests unseen, and are blocked", True),
    "unnamed": ("the same, where the step does not name its tests", True),
}
"""Each one's words, and whether it counts the changes that are blocked."""


def measure(row: Row) -> str | None:
    kind = row["kind"]
    if kind in HARMLESS:
        return "harmless" if row["can_end"] else "untested"
    if kind == "race":
        shown = row["blocked"] or any(f[1] != "broken-trunk" for f in row["failures"])
        return "flake" if shown and (row["sound"] or row["can_end"]) else None
    if kind == "hidden-skip":
        return "unnamed" if row["way"] in _NAME_NO_TESTS else "lost"
    return None if kind == "main" else "regression"


def report(rows: Sequence[Row]) -> Iterator[str]:
    for held_out in (False, True):
        own = [row for row in rows if PROJECTS[row["project"]].held_out == held_out]
        if own:
            names = ", ".join(sorted({row["project"] for row in own}))
            changes = {(row["scene"], row["branch"]) for row in own if row["kind"] != "main"}
            verdicts = sum(row["kind"] != "main" for row in own)
            yield f"{names}: {verdicts} verdicts on {len(changes)} changes"
            for name, (words, blocked) in _MEASURES.items():
                found = [row["blocked"] == blocked for row in own if measure(row) == name]
                yield f"  {words}: {sum(found)} of {len(found)}"
            yield from _test_time(own)
    for row in rows:
        name = measure(row)
        if name not in (None, "unnamed") and row["blocked"] == (name == "harmless"):
            place = " ".join(row[key] for key in ("scene", "branch", "kind", "way"))
            yield f"WRONG {'RED' if row['blocked'] else 'GREEN'} {place}: {row['message']}"


def _test_time(rows: Sequence[Row]) -> Iterator[str]:
    """The CPU time of all test processes, against that of main's own run, which has no base."""
    plain = defaultdict(list)
    for row in (row for row in rows if row["kind"] == "main" and not row["failures"]):
        plain[row["project"], row["way"]].append(row)
    quiet = [
        row
        for row in rows
        if row["kind"] in HARMLESS and not row["failures"] and (row["project"], row["way"]) in plain
    ]
    for stored in (True, False):
        for edits in (False, True):
            if own := [r for r in quiet if (r["stored"], r["edits_tests"]) == (stored, edits)]:
                (spent, usual), (starts, usual_starts) = (
                    (
                        sum(row[key] for row in own),
                        sum(mean(p[key] for p in plain[r["project"], r["way"]]) for r in own),
                    )
                    for key in ("test_seconds", "processes")
                )
                yield (
                    f"  more test time with {'a' if stored else 'no'} stored result and"
                    f" {'an' if edits else 'no'} edited test: {spent / usual - 1:.0%}"
                    f" ({len(own)} jobs; {spent:.1f} s against {usual:.1f} s,"
                    f" in {starts} processes against {usual_starts:.0f})"
                )
