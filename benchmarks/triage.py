"""Pull requests of known guilt through the real triage function: python -m benchmarks.triage

Triage sees only `Facts`, which are built from the results that the world's runs give.
"""

import argparse
import random
from collections import Counter, deque
from dataclasses import dataclass, field

from benchmarks.triage_world import Commit, Run, World
from rigci.flows.wire.status import Verdict
from rigci.orchestrator.model.triage import RECENT_RUNS, Experiment, Hardware, History, Unavailable
from rigci.orchestrator.triage.rules.decide import Decision, decide
from rigci.orchestrator.triage.rules.facts import Answer, Facts, Result
from rigci.orchestrator.triage.rules.messages import essence, symptom

REGRESSIONS, INTERMITTENT = 0.15, 0.03
PULLS_PER_COMMIT = 3
TRUNK_RUNS = 0.7
"""The share of trunk commits that get a run of their own. History starts empty."""
BASES = 10
"""A pull request's merge base is one of this many latest commits."""


@dataclass
class Lab:
    """Does for triage what the scheduler does: runs its experiments, and keeps results."""

    world: World
    stored: dict[str, Run] = field(default_factory=dict)
    shared: dict[tuple[str, Experiment], Run] = field(default_factory=dict)
    flakes: dict[str, list[tuple[int, str]]] = field(default_factory=dict)
    """For each test, the trunk runs in which it flaked, and how."""
    trunk_runs: int = 0
    tally: Counter[str] = field(default_factory=Counter)

    def test_trunk(self, commit: Commit) -> None:
        run, decision = self.judge(commit, None, self.first_run(commit))
        self.stored[commit.name] = run
        self.trunk_runs += 1
        for failure in decision.failures:
            if failure.verdict is Verdict.FLAKY and failure.test:
                flake = (self.trunk_runs, symptom(failure.message))
                self.flakes.setdefault(failure.test, []).append(flake)

    def history(self, test: str) -> History:
        flakes = self.flakes.get(test, [])
        recent = frozenset(how for when, how in flakes if self.trunk_runs - when < RECENT_RUNS)
        return History(runs=self.trunk_runs, flakes=len(flakes), symptoms=recent)

    def first_run(self, commit: Commit) -> Run:
        run = self.world.run(commit)
        self.tally["planned seconds"] += round(run.seconds)
        return run

    def judge(self, head: Commit, base: Commit | None, run: Run) -> tuple[Run, Decision]:
        for _ in range(3):
            decision = self._investigate(head, base, run)
            if not decision.bad_devices:
                break
            self._quarantine(decision.bad_devices[0].serial)
            run = self._extra(self.world.run(head))
        return run, decision

    def _investigate(self, head: Commit, base: Commit | None, run: Run) -> Decision:
        answers: dict[Experiment, Answer] = {}
        stored = self.stored.get(base.name) if base else None
        facts = Facts(
            head=run.result,
            suspects=run.suspects,
            base=base.name if base else None,
            stored=(stored.result,) if stored else (),
            answers=answers,
            history={s.case.id: self.history(s.case.id) for s in run.suspects},
            devices=dict.fromkeys(self.world.devices, Hardware()),
        )
        while (decision := decide(facts)).wanted:
            for wanted in decision.wanted:
                answers[wanted] = self._answer(wanted, head, base)
        return decision

    def _answer(self, wanted: Experiment, head: Commit, base: Commit | None) -> Answer:
        if base is None or wanted.purpose.side == "head":
            return self._experiment(head, wanted).result
        if not base.builds:
            return Unavailable("the base does not build")
        if (base.name, wanted) not in self.shared:
            self.shared[base.name, wanted] = self._experiment(base, wanted)
        return self.shared[base.name, wanted].result

    def _experiment(self, commit: Commit, wanted: Experiment) -> Run:
        self.tally["experiments"] += 1
        return self._extra(self.world.run(commit, wanted.selection, wanted.on, wanted.avoid))

    def _extra(self, run: Run) -> Run:
        self.tally["extra seconds"] += round(run.seconds)
        return run

    def _quarantine(self, device: str) -> None:
        self.tally["bad quarantined" if device in self.world.bad else "good quarantined"] += 1
        self.world.quarantined.add(device)
        self.stored = {key: run for key, run in self.stored.items() if run.device != device}
        self.shared = {key: run for key, run in self.shared.items() if run.device != device}


def last_line(result: Result) -> str | None:
    """What a log's last error line would say: the last test that never passed."""
    failed = [test for test, tries in result.tests.items() if not tries[-1].passed]
    return f"{max(failed)} {essence(result.tests[max(failed)][0].message)}" if failed else None


def simulate(pulls: int, seed: int) -> Counter[str]:
    world = World(random.Random(seed))
    lab = Lab(world)
    trunk: deque[Commit] = deque(maxlen=BASES)
    for number in range(pulls):
        if number % PULLS_PER_COMMIT == 0:
            trunk.append(world.next_trunk_commit())
            if trunk[-1].builds and world.random.random() < TRUNK_RUNS:
                lab.test_trunk(trunk[-1])
        world.age_devices()
        _pull_request(lab, world.random.choice(trunk))
    return lab.tally


def _pull_request(lab: Lab, base: Commit) -> None:
    world, tally = lab.world, lab.tally
    draw = world.random.random()
    kind, bugs = "innocent", {}
    if draw < REGRESSIONS:
        kind, bugs = "regression", world.regression()
    elif draw < REGRESSIONS + INTERMITTENT:
        kind, bugs = "intermittent", world.regression(world.random.uniform(0.01, 0.3))
    head = base.plus("head", bugs)
    first = lab.first_run(head)
    stored = lab.stored.get(base.name)
    _, decision = lab.judge(head, base, first)

    tally[kind] += 1
    tally[f"rigci blocks {kind}"] += decision.blocking
    if kind == "intermittent" and not decision.blocking:
        tally["intermittent named"] += any(failure.test in bugs for failure in decision.failures)
    if base.builds:
        for failure in decision.failures:
            if failure.verdict is Verdict.UNCLASSIFIED:
                another_way = "in another way" in failure.evidence
                tally["rigci another way" if another_way else "rigci unclassified"] += 1

    line = last_line(first.result)
    excused = line is None or (stored is not None and line == last_line(stored.result))
    tally[f"baseline blocks {kind}"] += not excused
    tally["baseline unclassified"] += not excused and stored is None and base.builds


def report(tally: Counter[str]) -> None:
    def blocked(who: str, kind: str) -> float:
        return 100 * tally[f"{who} blocks {kind}"] / tally[kind]

    def through(who: str, kind: str) -> float:
        return 100 - blocked(who, kind)

    def both(figure, kind):
        return figure("rigci", kind), figure("baseline", kind)

    rows = [
        ("deterministic regressions excused, %", *both(through, "regression"), 0.1),
        ("innocent changes blocked, %", *both(blocked, "innocent"), 1),
        (
            "unclassified for want of a base result",
            tally["rigci unclassified"],
            tally["baseline unclassified"],
            0,
        ),
        # The verdict table asks for these: a second bug in a test that the trunk has broken.
        ("unclassified: the base fails in another way", tally["rigci another way"], 0, None),
        ("more test time, %", 100 * tally["extra seconds"] / tally["planned seconds"], 0, 15),
        ("new intermittent failures let through, %", *both(through, "intermittent"), None),
    ]
    print(f"{'':46}{'rigci':>8}{'last line':>11}  target")
    for name, ours, theirs, target in rows:
        goal = "" if target is None else f"{target:<4} {'met' if ours <= target else 'missed'}"
        print(f"{name:46}{round(ours, 2):>8g}{round(theirs, 2):>11g}  {goal}")
    print(
        f"{tally['innocent']} innocent, {tally['regression']} regressions, "
        f"{tally['intermittent']} intermittent "
        f"({tally['intermittent named']} let through but reported as flaky); "
        f"{tally['experiments']} experiments; quarantined {tally['bad quarantined']} bad "
        f"and {tally['good quarantined']} good devices"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="1,000 pull requests, not 10,000")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    report(simulate(1_000 if options.quick else 10_000, options.seed))


if __name__ == "__main__":
    main()
