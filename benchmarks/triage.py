"""Triage's rules in a simulated lab with bad devices and many flakes: python -m benchmarks.triage

It shows what needs thousands of pull requests and a rack of phones. Its world shares the rules'
assumptions, so the figures for blame itself come from `benchmarks.replay`.
"""

import argparse
import random
from collections import Counter, deque
from dataclasses import dataclass, field

from benchmarks.triage_world import Commit, Run, World
from rigci.flows.wire.status import Verdict
from rigci.orchestrator.model.triage import RECENT_RUNS, Experiment, Hardware, History, Unavailable
from rigci.orchestrator.triage.rules.causes import symptom
from rigci.orchestrator.triage.rules.decide import Decision, decide
from rigci.orchestrator.triage.rules.facts import Answer, Facts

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
                self._remember(failure.test, failure.message)

    def _remember(self, test: str, message: str) -> None:
        self.flakes.setdefault(test, []).append((self.trunk_runs, symptom(message)))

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
        for suspect in decision.flakes_on_base:
            self._remember(suspect.case.id, suspect.case.message)
        return decision

    def _answer(self, wanted: Experiment, head: Commit, base: Commit | None) -> Answer:
        if base is None or wanted.side == "head":
            return self._experiment(head, wanted).result
        if not base.builds:
            return Unavailable("the base does not build")
        if not wanted.age or (base.name, wanted) not in self.shared:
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
        kind, bugs = "intermittent", world.regression(world.random.uniform(0.1, 0.3))
    head = base.plus("head", bugs)
    first = lab.first_run(head)
    _, decision = lab.judge(head, base, first)
    if kind == "intermittent" and not any(suspect.case.id in bugs for suspect in first.suspects):
        return  # It has not shown, so triage had nothing to go on.
    tally[kind] += 1
    tally[f"blocked {kind}"] += decision.blocking


def report(tally: Counter[str]) -> None:
    for kind in ("innocent", "regression", "intermittent"):
        blocked = tally[f"blocked {kind}"]
        print(f"{kind}: {blocked} of {tally[kind]} blocked ({blocked / tally[kind]:.2%})")
    bad, good = tally["bad quarantined"], tally["good quarantined"]
    print(f"quarantined: {bad} bad and {good} good devices")
    more = tally["extra seconds"] / tally["planned seconds"]
    print(f"more test time: {more:.1%}, in {tally['experiments']} experiments")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="1,000 pull requests, not 10,000")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    report(simulate(1_000 if options.quick else 10_000, options.seed))


if __name__ == "__main__":
    main()
