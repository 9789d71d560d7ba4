"""Tracing a test that fails only now and then: when that is worth it, and its runs and words."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import takewhile

from rigci.flows.errors import ConflictError
from rigci.flows.wire.cases import CaseStatus
from rigci.flows.wire.spec import Selection
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.bisection import Batch, Bisection
from rigci.orchestrator.model.records import Run
from rigci.orchestrator.model.triage import (
    RECENT_RUNS,
    Experiment,
    Mark,
    Question,
    Side,
    Unavailable,
)
from rigci.orchestrator.runs.plan import Draft
from rigci.orchestrator.store import history, rollups, runs, triage
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.triage.experiments import Probe, devices_like
from rigci.orchestrator.triage.results import Reading, hardware_of
from rigci.orchestrator.triage.rules.bisect import mark_tests
from rigci.orchestrator.triage.rules.causes import symptom
from rigci.orchestrator.triage.rules.evidence import chance
from rigci.orchestrator.triage.rules.holders import is_selectable, with_holders
from rigci.orchestrator.triage.rules.onset import (
    SHOWN,
    Onset,
    Search,
    Wanted,
    counted,
    is_spent,
    tally,
)

OUTSIDE = "so the cause is probably outside the repository"
_FIRST_TRIES, _RUN_SECONDS = 20, 600
_OVER = 150
"""So many passes in a row show that whatever made it flake has ended."""
_PEER_RUNS = 4
_MILD_TO_GRAVE = (CaseStatus.SKIPPED, CaseStatus.PASSED, CaseStatus.FLAKY, CaseStatus.FAILED)
_LATELY, _BEFORE, _STEADY = 20, 100, 3
"""A test is steady if it flaked in at most 3 of the 100 runs before the last 20."""


def rate_words(batches: Collection[Batch]) -> str:
    failures, tries = tally(batches)
    return f"{failures} of {tries} tries ({failures / max(tries, 1):.0%})"


def has_shown(state: Bisection) -> bool:
    return tally(state.batches)[0] >= SHOWN


def has_begun_to_flake(db: Db, run: Run, head: Reading, test: str) -> bool:
    """Whether the test was steady on the branch, and nothing has traced this spell yet."""
    for hardware in head.hardware:
        count, ages = rollups.flake_ages(db, head.job.spec, hardware, test)
        earlier = sum(_LATELY <= age < _LATELY + _BEFORE for age in ages)
        if count > 1 and earlier <= _STEADY:
            again = triage.flake_bisections(db, run, test)
            enough = sum(age < _LATELY for age in ages) >= (SHOWN if again else 1)
            if enough and not _traced_from(db, run, test):
                return True
    return False


def _traced_from(db: Db, run: Run, test: str) -> int | None:
    """Another run whose bisection of this flake is under way, or is recent."""
    same_branch = runs.search(
        db, repo=run.repo, flow=run.flow, branch=run.branch, event=run.event, limit=RECENT_RUNS
    )
    for one in triage.flake_bisections(db, run, test):
        recent = same_branch if has_shown(one) else same_branch[:5]
        if one.run_id != run.id and (not one.finished or one.run_id >= recent[-1].id):
            return one.run_id
    return None


class Flaking:
    """All its runs are new, and on one device: only then do commits differ in nothing else."""

    def __init__(
        self,
        farm: Farm,
        db: Db,
        run: Run,
        head: Reading,
        test: str,
        draft: Callable[[str], Draft | Unavailable],
    ) -> None:
        self._farm, self._db, self._run, self._head = farm, db, run, head
        self._test, self._draft = test, draft
        suspects = [one for one in head.suspects() if one.case.id == test]
        self._own = own = max(
            (one for one in head.tested if one.first.test == test),
            key=lambda one: _MILD_TO_GRAVE.index(one.status),
        )
        self._step = head.step_name(own.first.step)
        self._symptoms = {symptom(one.case.message) for one in suspects}
        before = head.tested[: head.tested.index(own)]
        self._company: Sequence[str] = (
            suspects[0].lineup.tests[: suspects[0].position]
            if suspects
            else [one.first.test for one in before if one.attempt is own.attempt]
        )

    def note(self, state: Bisection, commit: str, reading: Reading | None) -> Bisection:
        batch, test = state.awaited or Batch(commit), self._test
        if reading:
            result = reading.result(with_holders([test]))
            tries = result.tests.get(test, ())
            # Two steps may run one id with different settings.
            tries = tuple(seen for seen in tries if seen.step == self._step) or tries
            symptoms = frozenset(symptom(seen.message) for seen in tries if seen.failed)
            batch = counted(batch._replace(seconds=result.seconds, symptoms=symptoms), tries)
            if not tries and mark_tests([test], result, in_company=False) is Mark.GOOD:
                return replace(state, marks=state.marks | {commit: Mark.GOOD})
        return replace(state, batches=(*state.batches, batch), awaited=None)

    def next_probe(self, state: Bisection, commits: list[str]) -> tuple[Bisection, Probe | None]:
        """Without a probe, the state has its candidates. ConflictError says why it has none."""
        first_step = state.unasked and not state.batches
        if first_step and (other := _traced_from(self._db, self._run, self._test)):
            raise ConflictError(f"it flakes, which is traced from run {other}")
        top = commits[0]
        commits, passes = self._window(commits)
        device, *peers = self._devices(state)
        spent = is_spent(state.batches)
        while top not in state.marks:
            alike = [one for one in state.batches if one.in_company == state.in_company]
            own = [one for one in alike if one.device == device]
            shows = self._shows(state, [one for one in own if one.commit == top], spent=spent)
            if shows is False:
                state = replace(state, in_company=True)
                continue
            step: Wanted | Onset = Wanted(top, _FIRST_TRIES)
            if shows:
                step = Search(commits, own, state.marks, self._symptoms).next_step(spent=spent)
            place = device
            if isinstance(step, Onset):
                if step.parent:
                    return _concluded(state, step, step.parent), None
                elsewhere = [one for one in alike if one.device != device and one.commit == top]
                compared = tally(elsewhere)[0] >= SHOWN or len(elsewhere) >= _PEER_RUNS
                if compared or spent or not peers:
                    raise ConflictError(_no_onset(state, step, elsewhere, passes))
                step, place = Wanted(top, _FIRST_TRIES), peers[0]
            if isinstance(draft := self._draft(step.commit), Draft):
                return self._probe(state, draft, step, place)
            mark = Mark.GOOD if draft.absent else Mark.SKIP
            state = replace(state, marks=state.marks | {step.commit: mark})
        raise ConflictError(f"the test could not be run on {top[:7]} itself")

    def _shows(self, state: Bisection, on_top: list[Batch], *, spent: bool) -> bool | None:
        """Whether the run's own commit has the flake. False if it may take the tests before it."""
        last_form, top = state.in_company or not self._company, self._run.commit[:7]
        # Alone, a test may fail merely for want of the tests before it.
        failures = sum(
            one.failures
            for one in on_top
            if last_form
            or not (one.broken or (self._symptoms and self._symptoms.isdisjoint(one.symptoms)))
        )
        quiet = tally(list(takewhile(lambda one: not one.failures, reversed(on_top))))[1]
        if failures >= SHOWN and quiet >= _OVER:
            over = f"it flaked on {top}, and then passed {quiet} tries in a row there"
            raise ConflictError(f"{over}, {OUTSIDE}")
        if failures >= SHOWN:
            return True
        if not last_form and any(one.broken for one in on_top):
            return False
        if not (spent or _is_fruitless(on_top)):
            return None
        if not last_form:
            return False
        tried = f"it failed {rate_words(on_top)} on {top}, which is too few to trace"
        raise ConflictError(tried if tally(on_top)[1] else f"it could not be run again on {top}")

    def _probe(
        self, state: Bisection, draft: Draft, wanted: Wanted, device: str | None
    ) -> tuple[Bisection, Probe]:
        tests = dict.fromkeys([*(self._company if state.in_company else ()), self._test])
        experiment = Experiment(
            question=Question.BISECTION,
            side=Side.BASE,
            selection=Selection(
                tests=tuple(tests) if all(map(is_selectable, tests)) else (),
                repeat=wanted.repeat,
                seconds=_RUN_SECONDS,
            ),
            steps=frozenset([self._step]),
            on=device,
            subjects=frozenset([(self._own.attempt.id, self._step, self._test)]),
        )
        batch = Batch(wanted.commit, device=device, in_company=state.in_company, trial=wanted.trial)
        return replace(state, awaited=batch), Probe(draft, experiment)

    def _devices(self, state: Bisection) -> list[str | None]:
        """Those in service. First is the one on which it flaked, or else the one most used."""
        own = self._own.attempt
        used = [one.device for one in state.batches]
        fit = devices_like(self._farm, self._db, self._run, self._head, own)
        return [*sorted(fit, key=lambda one: (one != own.device, -used.count(one)))] or [own.device]

    def _window(self, commits: list[str]) -> tuple[list[str], int]:
        """The commits since it last began a long row of passes, and its longest row."""
        run, job, hardware = self._run, self._head.job, hardware_of(self._own.attempt)
        places = {commit: place for place, commit in enumerate(commits)}
        found = history.of_test(self._db, self._farm.now(), self._test, [run.repo], limit=500)
        row = longest = 0
        for place, status in sorted(
            (places[one.commit], one.status)
            for one in found.executions
            if (one.flow, one.job, one.virtual) == (run.flow, job.name, hardware.virtual)
            if one.commit in places and one.status is not CaseStatus.SKIPPED
        ):
            row = row + 1 if status is CaseStatus.PASSED else 0
            longest = max(longest, row)
            if row >= RECENT_RUNS and place:
                return commits[: place + 1], row
        return commits, longest


def _outcomes(batches: Sequence[Batch]) -> list[bool]:
    return [number < one.failures for one in batches for number in range(one.tries)]


def _is_fruitless(batches: Sequence[Batch]) -> bool:
    """A test that fails one try in ten passes 60 in a row twice in a thousand times."""
    failures, tries = tally(batches)
    slow = len(batches) >= 12 or sum(one.seconds for one in batches) >= 3 * _RUN_SECONDS
    return slow or tries >= (100 if failures else 60) or sum(not one.tries for one in batches) > 1


def _concluded(state: Bisection, onset: Onset, parent: str) -> Bisection:
    newest, oldest = onset.candidates[0][:7], onset.candidates[-1][:7]
    here, there = rate_words(onset.here), rate_words(onset.there)
    state = replace(state, candidates=onset.candidates)
    if len(onset.candidates) == 1:
        after, before = (failed / tries for failed, tries in map(tally, (onset.here, onset.there)))
        evidence = f"the test failed {here}, against {there} on its parent {parent[:7]}"
        return replace(state, before=before, after=after, evidence=evidence)
    why = "all but the newest could not be tested" if onset.settled else "the budget is spent"
    message = (
        f"it is {'' if onset.settled else 'probably '}one of the {len(onset.candidates)} commits "
        f"from {oldest} to {newest}, and {why}; the test failed {here} with them, "
        f"against {there} before them"
    )
    return replace(state, message=message)


def _no_onset(state: Bisection, onset: Onset, elsewhere: Sequence[Batch], passes: int) -> str:
    """A commit that adds the test is not named, since nothing before it can be compared."""
    words = f"it failed {rate_words(onset.here)} on the commits back to {onset.here[-1].commit[:7]}"
    failures, tries = tally(onset.here)
    if not onset.settled:
        return f"{words}, and the budget was spent before one was found on which it is steady"
    if chance(_outcomes(onset.here), _outcomes(elsewhere)) < 0.01:
        device, peer = onset.here[0].device, elsewhere[0].device
        return f"{words} on {device}, but {rate_words(elsewhere)} on {peer}; suspect the device"
    if (1 - failures / tries) ** passes < 0.01:
        return f"{words}, although it passed {passes} runs in a row before, {OUTSIDE}"
    if Mark.GOOD in state.marks.values():
        return f"{words}, and no older one runs it, so it may have flaked since it was added"
    return f"{words}, so it may always have flaked, or the cause is outside the repository"
