"""Seeded changes. Each is drawn until the tests, run directly, show that it is of its kind."""

import random
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from benchmarks.replay.direct import Bench, Files, Outcomes, UnusableError, altered, broken, lost
from benchmarks.replay.edits import Cpp, Python, Span
from benchmarks.replay.projects import Way

_DRAWS = 40
_FEW = 6
"""A race or an order bug breaks at most so many tests, or it would be found at once."""


class NoneFoundError(Exception):
    pass


@dataclass(frozen=True)
class Change:
    kind: str
    files: Files
    """With those of the main branch."""
    outcomes: Outcomes
    place: tuple[str, int] | None = None
    """Of a mutation."""
    edits_tests: bool = False


class Author:
    """Makes changes to one main branch."""

    def __init__(self, bench: Bench, draw: random.Random, *, sound: bool) -> None:
        self._bench, self._draw, self._project = bench, draw, bench.project
        self._language = Python() if self._project.in_python else Cpp()
        self.main = Change("main", {}, bench.run({}))
        if not sound:
            most = len(self.main.outcomes) // 3
            bug = next(self._bugs(lambda now: 0 < len(self._broken(now)) <= most))
            self.main = replace(bug, kind="main")

    def bug(self) -> Change:
        return next(self._bugs(lambda now: bool(self._broken(now))))

    def second_bug(self) -> Change:
        """It only alters how the old failures fail, or if none does, it lies near the old bug."""
        bugs = self._bugs(lambda now: bool(altered(self.main.outcomes, now)), near=True)
        found = [next(bugs)]
        with suppress(NoneFoundError):
            while self._broken(found[-1].outcomes) and len(found) < 3:
                found.append(next(bugs))
        return replace(found[-1], kind="bug" if self._broken(found[-1].outcomes) else "second-bug")

    def race(self, rate: float) -> Change:
        """The bug acts the first time that a job meets it, and then in a share of processes."""
        for path, site in self._sites():
            files = self._with(path, site, self._language.RACE.format(rate))
            with suppress(UnusableError):
                if 0 < len(self._broken(now := self._bench.run(files))) <= _FEW:
                    return Change("race", files, now)
        raise NoneFoundError

    def order_bug(self) -> Change:
        """The bug acts after some calls, so each test that it breaks passes by itself."""
        for path, site in self._sites():
            probe = self._with(path, site, self._language.WEAR.format(0))
            with suppress(UnusableError):
                for calls in (2, 8, 32, 128):
                    now = self._bench.run(probe, WEAR=str(calls))
                    if not (tests := self._broken(now)):
                        break
                    alone = (self._bench.run(probe, only=t, WEAR=str(calls))[t] for t in tests)
                    if len(tests) <= _FEW and not any(outcome.failed for outcome in alone):
                        files = self._with(path, site, self._language.WEAR.format(calls))
                        return Change("order", files, now)
        raise NoneFoundError

    def shows(self, change: Change, way: Way) -> bool:
        """Whether an order bug breaks a test in this way's order and processes."""
        now = self._bench.run(change.files, way.runner, apart=way.apart)
        old = sum(outcome.failed for outcome in self.main.outcomes.values())
        return way.name != "shards" and sum(outcome.failed for outcome in now.values()) > old

    def hidden_skip(self) -> Change:
        """An edit of the library keeps tests from executing."""
        before = self.main.outcomes
        for path, site in self._sites():
            if self._project.in_python:
                files = self._with(path, site, Python.SKIP)
            else:
                name = self._draw.choice(sorted(before)).partition(".")[2]
                text = self._bench.text(path, self.main.files) + Cpp.FILTER.format(name[1:-1])
                files = {**self.main.files, path: text}
            with suppress(UnusableError):
                now = self._bench.run(files)
                if 0 < len(lost(before, now)) < len(before) / 2 and not self._broken(now):
                    return Change("hidden-skip", files, now)
        raise NoneFoundError

    def harmless(self, kind: str, *, edits_tests: bool) -> Change:
        """On a broken main it edits the function with the old bug, and a test that fails."""
        edits_tests |= kind == "open-skip"
        before = self.main.outcomes
        for attempt in range(_DRAWS):
            targets = [] if kind == "open-skip" else [self._source_function(aimed=attempt < 2)]
            targets += [self._test_function(aimed=attempt < 4)] if edits_tests else []
            old = {path: self._bench.text(path, self.main.files) for path, _ in targets}
            new = {path: self._language.harmless(kind, old[path], at) for path, at in targets}
            if new[targets[-1][0]] == old[targets[-1][0]]:
                continue
            with suppress(UnusableError):
                now = self._bench.run(files := {**self.main.files, **new})
                same = {t: o.status for t, o in now.items()} == {
                    t: o.status for t, o in before.items()
                }
                if same or (kind == "open-skip" and lost(before, now) and not self._broken(now)):
                    return Change(kind, files, now, edits_tests=edits_tests)
        raise NoneFoundError

    def _source_function(self, *, aimed: bool) -> tuple[str, Span]:
        path, at = (aimed and self.main.place) or (self._draw.choice(self._project.sources), -1)
        spans = self._language.functions(self._bench.text(path, self.main.files))
        return path, self._draw.choice([s for s in spans if s.start <= at < s.end] or spans)

    def _test_function(self, *, aimed: bool) -> tuple[str, Span]:
        outcomes = self.main.outcomes
        tests = [t for t, outcome in outcomes.items() if outcome.failed and aimed] or [*outcomes]
        found = []
        for test in self._draw.sample(tests, len(tests)) + sorted(outcomes):
            files = self._project.test_files
            path = files[min(outcomes[test].part, len(files) - 1)]
            *_, holder, name = re.split(r"::|\.", test.partition("[")[0])
            text = self._bench.text(path, {})
            start = max(text.find(f"class {holder}("), 0)
            spans = self._language.functions(text)
            if found := [span for span in spans if span.text == name and span.start >= start]:
                break
        return path, found[0]

    def _broken(self, now: Outcomes) -> list[str]:
        return broken(self.main.outcomes, now)

    def _sites(self, *, near: bool = False) -> list[tuple[str, Span]]:
        texts = {path: self._bench.text(path, self.main.files) for path in self._project.sources}
        sites = [(p, site) for p, text in texts.items() for site in self._language.mutations(text)]
        self._draw.shuffle(sites)
        if near and self.main.place:
            file, at = self.main.place
            sites.sort(key=lambda site: (site[0] != file, abs(site[1].start - at) // 600))
        return sites[: _DRAWS // 4 if near else _DRAWS]

    def _with(self, path: str, site: Span, helper: str = "") -> Files:
        text = self._language.mutate(self._bench.text(path, self.main.files), site, helper)
        return {**self.main.files, path: text}

    def _bugs(self, fits: Callable[[Outcomes], bool], *, near: bool = False) -> Iterator[Change]:
        for path, site in self._sites(near=near):
            files = self._with(path, site)
            with suppress(UnusableError):
                if fits(now := self._bench.run(files)) and self._bench.run(files) == now:
                    yield Change("bug", files, now, (path, site.start))
        raise NoneFoundError
