"""Marking commits by tests or a step that fail every time, so that one run marks a commit."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from rigci.flows.errors import ConflictError
from rigci.flows.wire.spec import Selection
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.bisection import Batch, Bisection
from rigci.orchestrator.model.records import Run
from rigci.orchestrator.model.triage import ANY_AGE, Experiment, Mark, Question, Side, Unavailable
from rigci.orchestrator.runs.plan import Draft
from rigci.orchestrator.store import results
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.triage.experiments import (
    Probe,
    stored_readings,
)
from rigci.orchestrator.triage.flaking import OUTSIDE
from rigci.orchestrator.triage.results import Reading
from rigci.orchestrator.triage.rules.bisect import mark_step, mark_tests
from rigci.orchestrator.triage.rules.causes import symptom
from rigci.orchestrator.triage.rules.evidence import company_of
from rigci.orchestrator.triage.rules.holders import is_selectable, with_holders
from rigci.orchestrator.triage.rules.onset import tally

CHECKS = 5
"""The tries that must agree on the culprit and on its parent. A step gets one more on each."""

_LEADS = 60
"""Of the commits that have runs, so many are searched for a stored pass."""


class Breakage:
    """A `bisect.Marker`."""

    def __init__(
        self,
        farm: Farm,
        db: Db,
        run: Run,
        head: Reading,
        tests: tuple[str, ...],
        draft: Callable[[str], Draft | Unavailable],
    ) -> None:
        self._farm, self._db, self._run, self._head = farm, db, run, head
        self._suspects = [s for s in head.suspects() if s.case.id in tests]
        # A test that takes down its device has no result, so its step is traced.
        self._tests, self._draft = () if head.downed and not self._suspects else tests, draft
        self._broken = next((step for step in head.steps if step.broke), None)

    def note(self, state: Bisection, commit: str, reading: Reading | None) -> Bisection:
        if commit in state.marks:
            return self._check(state, commit, reading)
        if reading is None:
            return replace(state, marks=state.marks | {commit: Mark.SKIP})
        has_company = any(suspect.position for suspect in self._suspects)
        first_alone = not state.marks and not state.in_company and has_company
        if first_alone and not self._fails_as_before(reading):
            return replace(state, in_company=True)
        mark = self._mark(reading, in_company=state.in_company)
        if mark is Mark.GOOD and self._tests and not state.marks:
            return _without(state, self._tests)
        return replace(state, marks=state.marks | {commit: mark})

    def _check(self, state: Bisection, commit: str, reading: Reading | None) -> Bisection:
        """Take in another run of the culprit or of its parent."""
        mark = self._mark(reading, in_company=state.in_company) if reading else Mark.SKIP
        if reading is None or mark is Mark.SKIP:
            raise ConflictError(
                f"it seems to begin near {commit[:7]}, which could not be run again"
            )
        bad = state.marks[commit] is Mark.BAD
        failed = {
            test: outcomes
            for test, tries in reading.result(self._tests).tests.items()
            if (outcomes := [seen.failed for seen in tries if seen.failed or seen.passed])
        }
        agreeing = [
            len(own) if len(set(own)) == 1 and own[0] == bad else 1 for own in failed.values()
        ]
        if mark is state.marks[commit]:
            # Repeats share a workspace, so unless all agree only the first counts.
            count = (max if bad else min)(agreeing, default=0)
            batch = Batch(commit, tries=count, failures=count * bad)
            return replace(state, batches=(*state.batches, batch))
        if bad and not self._tests:
            raise ConflictError(f"the step failed on {commit[:7]} and then passed, so it is flaky")
        always = [len(own) >= CHECKS and all(own) for own in failed.values()]
        if not bad and (any(always) or not self._tests):
            raise ConflictError(f"it now fails on {commit[:7]} too, where it passed, {OUTSIDE}")
        return _without(state, self._tests if bad else [t for t in failed if any(failed[t])])

    def lead(self, commits: Sequence[str]) -> str | None:
        vouching = results.vouching_runs(self._db, self._run.repo, commits, self._run.flow)
        tested = {run.commit for run in vouching}
        nearest = [commit for commit in commits if commit in tested][:_LEADS]
        return next(filter(self._has_passed, nearest), None)

    def mark(self, state: Bisection, commit: str) -> Mark | Probe:
        # The failure must show again in the form in which other commits will be asked.
        if state.marks and self._has_passed(commit):
            return Mark.GOOD
        return self._probe(state, commit, ANY_AGE, Selection()) or Mark.SKIP

    def _probe(self, state: Bisection, commit: str, age: float, how: Selection) -> Probe | None:
        company = company_of(self._suspects) if state.in_company else []
        # In the job's own order, since a `test` step may run them as they are given.
        tests = dict.fromkeys([*company, *sorted(self._tests)])
        steps = {suspect.step for suspect in self._suspects}
        chosen = tuple(tests) if all(map(is_selectable, tests)) else ()
        experiment = Experiment(
            question=Question.BISECTION,
            side=Side.BASE,
            selection=how.model_copy(update={"tests": chosen}),
            steps=frozenset(steps or ([self._broken.name] if self._broken else [])),
            age=age,
            subjects=frozenset(suspect.key for suspect in self._suspects),
        )
        draft = self._draft(commit)
        return Probe(draft, experiment) if isinstance(draft, Draft) else None

    def confirm(self, state: Bisection, culprit: str, parent: str) -> Bisection | Probe:
        """A flake or an outage can make any commit look like the first, so both are run now."""
        how = Selection(repeat=CHECKS, seconds=60) if self._tests else Selection()
        here, there = ([b for b in state.batches if b.commit == one] for one in (culprit, parent))
        for commit, own in sorted([(parent, there), (culprit, here)], key=lambda one: len(one[1])):
            # A run has no tries where the commit lacks the test, or where a step is bisected.
            owed = not own or 0 < tally(own)[1] < CHECKS
            if owed and (probe := self._probe(state, commit, 0, how)):
                return probe
        failed, passed = tally(here)[1], tally(there)[1]
        now = f"failed {failed} of {failed} tries" if failed else "failed again"
        then = f"passed {passed} of {passed}" if passed else "does not exist"
        then = "passed again" if there and not self._tests else then
        what = "a test" if self._tests[1:] else "the test" if self._tests else "the step"
        return replace(state, evidence=f"{what} {now}; on its parent {parent[:7]} it {then}")

    def _fails_as_before(self, reading: Reading) -> bool:
        """Not so for a test with an order bug, nor for one that depends on an earlier test."""
        tests = reading.result(self._tests).tests
        return all(
            suspect.case.id in tests
            and not any(seen.passed for seen in tests[suspect.case.id])
            and symptom(suspect.case.message)
            in {symptom(s.message) for s in tests[suspect.case.id]}
            for suspect in self._suspects
        )

    def _mark(self, reading: Reading, *, in_company: bool) -> Mark:
        tests = self._tests
        if tests or self._broken is None:
            result = reading.result(with_holders(tests), tests)
            return mark_tests(tests, result, in_company=in_company)
        return mark_step(self._broken, reading.result())

    def _has_passed(self, commit: str) -> bool:
        """A stored failure may have been a flake that triage excused, so only a pass is taken."""
        if not isinstance(draft := self._draft(commit), Draft):
            return False
        readings = stored_readings(self._farm, self._db, draft, self._head)
        return Mark.GOOD in {self._mark(one, in_company=True) for one in readings}


def _without(state: Bisection, wavering: Sequence[str]) -> Bisection:
    """Start again with the tests that fail every time. If none does, trace one as a flake."""
    steady = tuple(test for test in state.tests if test not in wavering)
    tests = steady or state.tests[:1]
    return replace(state, tests=tests, flaky=not steady, marks={}, batches=(), in_company=False)
