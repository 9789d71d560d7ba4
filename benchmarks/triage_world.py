"""A made-up project and lab that know the truth, and let only results out.

The rates are assumptions, not measurements of a real project.
"""

import random
from dataclasses import dataclass, field, replace
from math import ceil

from rigci.flows.wire.cases import Case, CaseStatus
from rigci.flows.wire.outcome import Reach
from rigci.flows.wire.spec import Selection
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator.triage.rules.facts import Lineup, Observation, Result, Step, Suspect

BINARIES, TESTS_EACH = 20, 25
DEVICES = 6
FLAKY_TESTS = 25
"""At any time, each with a rate drawn evenly from 1% to 30%."""
NEEDY_TESTS = 10
"""Tests that depend on an earlier one, and so always fail alone."""
FLAKE_TURNOVER = 0.02
"""For each trunk commit: one flaky test is repaired, and another starts to flake."""
TRUNK_BREAKS, TRUNK_HEALS = 0.03, 0.2
DEVICE_BREAKS, DEVICE_HEALS = 0.005, 0.02
"""For each pull request; a quarantined or bad device is repaired at the second rate."""
ORDER_BUGS = 0.1
SAME_ASSERTION = 0.3
"""How often a new bug gives the very message that the test gives when it flakes."""
SETUP_SECONDS = 20
"""What every job spends on a device before its first test."""
RETRIES = 2
STEP = "gtest"


@dataclass(frozen=True)
class Bug:
    message: str
    rate: float = 1
    after: str | None = None
    """It shows only when this test ran earlier in the process."""


@dataclass(frozen=True)
class Commit:
    name: str
    bugs: dict[str, tuple[Bug, ...]]
    builds: bool = True

    def plus(self, name: str, bugs: dict[str, Bug]) -> "Commit":
        merged = {test: (bug, *self.bugs.get(test, ())) for test, bug in bugs.items()}
        return Commit(name, self.bugs | merged, self.builds)


@dataclass(frozen=True)
class Run:
    result: Result
    suspects: tuple[Suspect, ...]
    seconds: float
    device: str


@dataclass
class World:
    random: random.Random
    bad: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each bad device, how often it fails each test that it affects."""
    quarantined: set[str] = field(default_factory=set)
    breakages: list[dict[str, Bug]] = field(default_factory=list)
    serial: int = 0

    def __post_init__(self) -> None:
        self.binaries = [
            Lineup(tuple(f"binary{b}::Test{t}" for t in range(TESTS_EACH))) for b in range(BINARIES)
        ]
        self.place = {t: (line, i) for line in self.binaries for i, t in enumerate(line.tests)}
        self.tests = list(self.place)
        self.seconds = {test: self.random.lognormvariate(-0.5, 1.2) for test in self.tests}
        self.suite_seconds = sum(self.seconds.values())
        self.flaky = {test: self._flake(test) for test in self._some(FLAKY_TESTS)}
        self.needs = {t: before for t in self._some(NEEDY_TESTS) if (before := self._earlier(t))}

    @property
    def devices(self) -> frozenset[str]:
        return frozenset(f"phone-{n}" for n in range(DEVICES)) - self.quarantined

    def next_trunk_commit(self) -> Commit:
        if self.random.random() < FLAKE_TURNOVER:
            del self.flaky[self.random.choice(list(self.flaky))]
            test = self.random.choice([test for test in self.tests if test not in self.flaky])
            self.flaky[test] = self._flake(test)
        self.breakages = [bugs for bugs in self.breakages if self.random.random() > TRUNK_HEALS]
        if self.random.random() < TRUNK_BREAKS:
            self.breakages.append(self.regression())
        name = f"{self.random.getrandbits(160):040x}"
        flakes = {test: (bug,) for test, bug in self.flaky.items()}
        commit = Commit(name, flakes, builds=self.random.random() > 0.005)
        for bugs in self.breakages:
            commit = commit.plus(name, bugs)
        return commit

    def age_devices(self) -> None:
        for device in sorted(self.bad.keys() | self.quarantined):
            if self.random.random() < DEVICE_HEALS:
                self.bad.pop(device, None)
                self.quarantined.discard(device)
        if self.random.random() < DEVICE_BREAKS:
            rate = self.random.choice((1, 1, 0.5))
            affected = self._some(self.random.choice((1, 5, 50)))
            self.bad[self.random.choice(sorted(self.devices))] = dict.fromkeys(affected, rate)

    def regression(self, rate: float = 1) -> dict[str, Bug]:
        order_bug = rate == 1 and self.random.random() < ORDER_BUGS
        bugs = {}
        for test in self._some(self.random.choice((1, 1, 1, 2, 5))):
            self.serial += 1
            same = self.random.random() < SAME_ASSERTION
            message = _usual_message(test) if same else f"{test}: check {self.serial} failed"
            bugs[test] = Bug(message, rate, self._earlier(test) if order_bug else None)
        return bugs

    def run(
        self,
        commit: Commit,
        selection: Selection = Selection(),
        on: str | None = None,
        avoid: tuple[str, ...] = (),
    ) -> Run:
        device = on or self.random.choice(sorted(self.devices - set(avoid)))
        chosen = frozenset(selection.tests or self.tests)
        retries = RETRIES if selection.retries is None else selection.retries
        # A test that nothing can make fail passes, so only the others are played out.
        at_risk = sorted(chosen & {*commit.bugs, *self.bad.get(device, ()), *self.needs})
        tries: dict[str, list[Observation]] = {test: [] for test in at_risk}
        once = sum(self.seconds[test] for test in selection.tests) or self.suite_seconds
        rounds = min(selection.repeat, max(2, ceil((selection.seconds or 10**9) / once)))
        seconds = SETUP_SECONDS + once * rounds
        for test in at_risk:
            for _ in range(rounds):
                tries[test].append(self._try(test, commit, device, chosen, alone=False))
            for _ in range(retries if selection.repeat == 1 else 0):
                if tries[test][-1].failed:
                    alone = self.place[test][1] > 0
                    tries[test].append(self._try(test, commit, device, frozenset(), alone))
                    seconds += self.seconds[test]
        passes = (Observation(step=STEP, status=CaseStatus.PASSED, device=device),)
        tests = dict.fromkeys(chosen, passes * rounds)
        for test, (first, *later) in tries.items():
            tests[test] = (first, *(replace(seen, clean=False) for seen in later))
        failed = any(all(one.failed for one in seen) for seen in tries.values())
        step = Step(
            name=STEP,
            status=Status.FAILED if failed else Status.PASSED,
            reason=Reason.TESTS_FAILED if failed else None,
            reach=Reach.END if failed else None,
            seconds=seconds,
            attempt=1,
            device=device,
        )
        result = Result(steps=(step,), tests=tests)
        suspects = [self._suspect(test, tests[test]) for test in at_risk if tests[test][0].failed]
        return Run(result, tuple(suspects), seconds, device)

    def _try(
        self, test: str, commit: Commit, device: str, company: frozenset[str], alone: bool
    ) -> Observation:
        causes = [
            Bug("the DSP did not answer", self.bad.get(device, {}).get(test, 0)),
            Bug("no fixture", test in self.needs and self.needs[test] not in company),
            *(b for b in commit.bugs.get(test, ()) if b.after is None or b.after in company),
        ]
        cause = next((bug for bug in causes if self.random.random() < bug.rate), None)
        if cause is None:
            return Observation(step=STEP, status=CaseStatus.PASSED, alone=alone, device=device)
        noise = f"at 0x{self.random.getrandbits(47):x} after {self.random.randrange(900)} ms"
        return Observation(
            step=STEP,
            status=CaseStatus.FAILED,
            message=f"{cause.message} {noise}",
            alone=alone,
            device=device,
        )

    def _suspect(self, test: str, tries: tuple[Observation, ...]) -> Suspect:
        lineup, position = self.place[test]
        case = Case(id=test, status=CaseStatus.FAILED, message=tries[0].message)
        return Suspect(case=case, attempt=1, tries=tries, lineup=lineup, position=position)

    def _flake(self, test: str) -> Bug:
        return Bug(_usual_message(test), self.random.uniform(0.01, 0.3))

    def _some(self, count: int) -> list[str]:
        return self.random.sample(self.tests, count)

    def _earlier(self, test: str) -> str | None:
        lineup, position = self.place[test]
        return self.random.choice(lineup.tests[:position]) if position else None


def _usual_message(test: str) -> str:
    return f"{test}: outputs differ"
