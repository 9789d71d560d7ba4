"""Finding the first commit on which a run's failure shows, by hidden runs of the failing tests."""

import logging
from dataclasses import replace

from rigci.flows.errors import ConflictError, NotFoundError
from rigci.flows.wire.history import BisectionReport
from rigci.flows.wire.spec import Selection
from rigci.flows.wire.status import Status, Verdict
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Job, Priority, Purpose, Run
from rigci.orchestrator.model.triage import ANY_AGE, Experiment, Mark, Question, Side, Unavailable
from rigci.orchestrator.runs.plan import Draft
from rigci.orchestrator.store import jobs, results, rollups, runs, triage
from rigci.orchestrator.store.database import DatabaseError, Db, signal
from rigci.orchestrator.store.triage import TRIAGE, Bisection
from rigci.orchestrator.triage import experiments
from rigci.orchestrator.triage.experiments import draft_counterpart, hidden_origin, stored_readings
from rigci.orchestrator.triage.results import Reading
from rigci.orchestrator.triage.rules.bisect import Found, mark_step, mark_tests, next_step
from rigci.orchestrator.triage.rules.causes import symptom
from rigci.orchestrator.triage.rules.holders import is_selectable, with_holders

DEPTH = 5000
"""How many commits back it looks."""

PROBES = 60
"""Far more than halving needs; it bounds the walk through a long stretch that does not build."""


class Prober:
    def __init__(self, farm: Farm, db: Db, state: Bisection) -> None:
        self._farm, self._db, self._state = farm, db, state
        self._run = runs.get(db, state.run_id)
        self._head = Reading(db, jobs.get(db, state.job_id))
        self._suspects = [s for s in self._head.suspects() if s.case.id in state.tests]
        self._broken = next((step for step in self._head.steps if step.broke), None)
        self._mirror = farm.mirror(self._run.repo)

    def next_probe(self) -> tuple[Bisection, Draft | None]:
        """The new state, and the commit's job to run unless that state is final."""
        state, top = self._after_probe(), self._run.commit
        commits = self._mirror.git("rev-list", "--first-parent", f"-n{DEPTH}", top).split()
        if not state.marks:
            # The failure must show again in the form in which other commits will be asked.
            draft = self._draft(top)
            if isinstance(draft, Draft):
                return state, draft
            return _ended(state, draft.why), None
        if state.marks[top] is not Mark.BAD:
            again = "passed" if state.marks[top] is Mark.GOOD else "could not be run"
            return _ended(state, f"on {top[:7]} itself the job {again} this time"), None
        marks = dict(state.marks)
        if len(marks) == 1:
            marks |= self._known_good(commits[1:])
        while not isinstance(step := next_step(commits, marks), Found):
            if len(marks) >= PROBES:
                return _ended(replace(state, marks=marks), f"gave up after {PROBES} commits"), None
            draft = self._draft(step)
            if isinstance(draft, Unavailable):
                marks[step] = Mark.GOOD if draft.absent else Mark.SKIP
            elif mark := self._stored_mark(draft):
                marks[step] = mark
            else:
                return replace(state, marks=marks), draft
        return self._conclusion(replace(state, marks=marks), step, commits), None

    def launch(self, db: Db, state: Bisection, draft: Draft) -> Bisection:
        builds = experiments.builds_for(self._farm, db, draft)
        if builds is None:
            return state
        tests = set(state.tests)
        for suspect in self._suspects if state.in_company else ():
            tests.update(suspect.lineup.tests[: suspect.position])
        steps = {suspect.step for suspect in self._suspects}
        probe = Experiment(
            question=Question.BISECTION,
            side=Side.BASE,
            selection=Selection(
                tests=tuple(sorted(tests)) if all(map(is_selectable, tests)) else ()
            ),
            steps=frozenset(steps or ([self._broken.name] if self._broken else [])),
            age=ANY_AGE,
            subjects=frozenset(suspect.key for suspect in self._suspects),
        )
        draft = experiments.shaped(draft, probe, self._head)
        return replace(
            state,
            probe=experiments.start(self._farm, db, draft, probe, self._head, builds),
            deadline=self._farm.now() + experiments.patience(draft),
            message=f"trying {draft.origin.commit[:7]}",
        )

    def _after_probe(self) -> Bisection:
        state = replace(self._state, probe=None, deadline=None)
        if self._state.probe is None:
            return state
        probe = runs.get(self._db, self._state.probe)
        outcome = experiments.outcome(self._db, probe) if probe.finished else None
        if not isinstance(outcome, Reading):
            return replace(state, marks=state.marks | {probe.commit: Mark.SKIP})
        if results.withdrawn(self._db).taint(outcome.final):
            return state
        mark = self._mark(outcome, in_company=state.in_company)
        has_company = any(suspect.position for suspect in self._suspects)
        first_alone = not state.marks and not state.in_company and has_company
        if first_alone and not self._fails_as_before(outcome):
            return replace(state, in_company=True)
        return replace(state, marks=state.marks | {probe.commit: mark})

    def _fails_as_before(self, reading: Reading) -> bool:
        """Not so for a test with an order bug, nor for one that depends on an earlier test."""
        tests = reading.result(self._state.tests).tests
        return all(
            suspect.case.id in tests
            and not any(seen.passed for seen in tests[suspect.case.id])
            and symptom(suspect.case.message)
            in {symptom(s.message) for s in tests[suspect.case.id]}
            for suspect in self._suspects
        )

    def _mark(self, reading: Reading, *, in_company: bool) -> Mark:
        tests = self._state.tests
        if tests or self._broken is None:
            result = reading.result(with_holders(tests), tests)
            return mark_tests(tests, result, in_company=in_company)
        return mark_step(self._broken, reading.result())

    def _draft(self, commit: str) -> Draft | Unavailable:
        origin = replace(hidden_origin(self._run), commit=commit, priority=Priority.BISECTION)
        return draft_counterpart(self._farm, origin, self._run, self._head.job)

    def _stored_mark(self, draft: Draft) -> Mark | None:
        """A stored failure may have been a flake that triage excused, so only a pass is taken."""
        readings = stored_readings(self._farm, self._db, draft, self._head)
        return (
            Mark.GOOD
            if Mark.GOOD in {self._mark(one, in_company=True) for one in readings}
            else None
        )

    def _known_good(self, commits: list[str]) -> dict[str, Mark]:
        vouching = results.vouching_runs(self._db, self._run.repo, commits, self._run.flow)
        tested = {run.commit for run in vouching}
        for commit in [commit for commit in commits if commit in tested][:PROBES]:
            draft = self._draft(commit)
            if isinstance(draft, Draft) and self._stored_mark(draft):
                return {commit: Mark.GOOD}
        return {}

    def _conclusion(self, state: Bisection, found: Found, commits: list[str]) -> Bisection:
        if not found.candidates:
            shallow = commits[-1] in self._mirror.shallow()
            why = "; the clone is shallow, so fetch more with `git fetch --unshallow`" * shallow
            return _ended(state, f"it passes on no commit back to {commits[-1][:7]}{why}")
        state = replace(state, candidates=found.candidates)
        if len(found.candidates) > 1:
            names = ", ".join(commit[:7] for commit in found.candidates)
            return _ended(state, f"it is one of {names}: all but the first could not be tested")
        culprit = found.candidates[0]
        title = self._mirror.commit(culprit).title
        if self._run.snapshot and culprit == self._run.commit:
            title = "the uncommitted changes in the working tree"
        return _ended(replace(state, title=title), f"{culprit[:7]} is the first bad commit")


def _ended(state: Bisection, message: str) -> Bisection:
    return replace(state, finished=True, message=message)


logger = logging.getLogger(__name__)


def start(farm: Farm, db: Db, run_id: int) -> None:
    """At low priority. Asking again changes nothing, unless no culprit was found.

    Raises ConflictError for a run that has nothing to bisect.
    """
    run = runs.get(db, run_id)
    known = triage.find_bisection(db, run_id)
    if known and (len(known.candidates) == 1 if known.finished else known.scope == farm.scope):
        return
    if run.purpose is not Purpose.FLOW:
        raise ConflictError(f"run {run_id} is one of triage's own; `rigci runs` lists the others")
    if not run.finished:
        raise ConflictError(f"run {run_id} is {run.status}; only a finished run can be bisected")
    if run.fork and farm.mode.guards_forks:
        raise ConflictError(f"run {run_id} is a fork's, whose earlier commits nobody has approved")
    job, tests = _subject(db, run)
    fresh = Bisection(run_id=run_id, scope=farm.scope, job_id=job.id, tests=tests, marks={})
    triage.save_bisection(db, fresh)
    signal(db, TRIAGE)


def _subject(db: Db, run: Run) -> tuple[Job, tuple[str, ...]]:
    """The newest breakage: an older one in the same run has a culprit of its own."""
    choices: list[tuple[tuple[bool, bool, int], Job, str | None]] = []
    for job in jobs.of_run(db, run.id):
        if job.status is not Status.FAILED:
            continue
        since: dict[str, int] = {}
        for hardware in Reading(db, job).hardware:
            since |= rollups.failing_since_runs(db, job.spec, hardware)
        for failure in job.findings.failures:
            if failure.verdict not in (Verdict.FLAKY, Verdict.INFRA) and not failure.metric:
                began = min(since.get(failure.test or "", run.id), run.id)
                rank = (failure.blocking, failure.verdict is Verdict.NEW, began)
                choices.append((rank, job, failure.test))
    if not choices:
        raise ConflictError(f"run {run.id} ({run.status}) has no failed test or step to bisect")
    best, job, _ = max(choices, key=lambda choice: choice[0])
    return job, tuple(test for rank, of, test in choices if test and rank == best and of is job)


def report(db: Db, run_id: int) -> BisectionReport | None:
    bisection = triage.find_bisection(db, run_id)
    return _report(db, bisection) if bisection else None


def newest(db: Db, repo: str, limit: int = 20) -> list[BisectionReport]:
    return [_report(db, one) for one in triage.newest_bisections(db, repo, limit)]


def _report(db: Db, bisection: Bisection) -> BisectionReport:
    run = runs.get(db, bisection.run_id)
    return BisectionReport(
        run=run.id,
        repo=run.repo,
        flow=run.flow,
        job=jobs.get(db, bisection.job_id).name,
        tests=bisection.tests,
        finished=bisection.finished,
        culprit=bisection.candidates[0] if len(bisection.candidates) == 1 else None,
        title=bisection.title,
        candidates=bisection.candidates,
        marks=dict(bisection.marks),
        message=bisection.message,
    )


def advance_all(farm: Farm) -> None:
    with farm.read() as db:
        due = [one for one in triage.open_bisections(db, farm.scope) if _is_due(farm, db, one)]
    for bisection in due:
        try:
            _advance(farm, bisection)
        except DatabaseError:
            raise
        except Exception as error:
            logger.error("run %s cannot be bisected", bisection.run_id, exc_info=error)
            with farm.write() as db:
                message = f"rigci failed to bisect this run: {error}"
                _save(farm, db, bisection, replace(bisection, finished=True, message=message))


def _is_due(farm: Farm, db: Db, bisection: Bisection) -> bool:
    if bisection.probe is None or (bisection.deadline and bisection.deadline <= farm.now()):
        return True
    try:
        return runs.get(db, bisection.probe).finished is not None
    except NotFoundError:
        return True


def _advance(farm: Farm, stored: Bisection) -> None:
    while True:
        with farm.read() as db:
            prober = Prober(farm, db, stored)
            state, draft = prober.next_probe()
        with farm.write() as db:
            if triage.find_bisection(db, stored.run_id) != stored:
                return
            if draft:
                state = prober.launch(db, state, draft)
            _save(farm, db, stored, state)
            # A probe that another bisection has already made needs no waiting for.
            if state.finished or state.probe is None or not _is_due(farm, db, state):
                return
        stored = state


def _save(farm: Farm, db: Db, before: Bisection, after: Bisection) -> None:
    if after != before:
        triage.save_bisection(db, after)
    if after.finished:
        runs.update(db, after.run_id, farm.now())
