"""Finding the first commit on which a run's failure shows, by hidden runs of its job."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from rigci.flows.errors import ConflictError, InputError, NotFoundError
from rigci.flows.wire.history import BisectionReport, Rate
from rigci.flows.wire.report import Failure
from rigci.flows.wire.status import Status, Verdict
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.merges import merge
from rigci.orchestrator.files.uploads import StorageError
from rigci.orchestrator.model.bisection import Bisection
from rigci.orchestrator.model.records import Job, Priority, Purpose, Run
from rigci.orchestrator.model.triage import Mark, Unavailable
from rigci.orchestrator.runs.plan import Draft
from rigci.orchestrator.store import jobs, levels, results, rollups, runs, triage
from rigci.orchestrator.store.database import DatabaseError, Db, signal
from rigci.orchestrator.store.triage import BISECTED, TRIAGE
from rigci.orchestrator.triage import experiments
from rigci.orchestrator.triage.breakage import Breakage
from rigci.orchestrator.triage.counterpart import NotYetError, draft_counterpart
from rigci.orchestrator.triage.experiments import Probe, base_origin, hidden_origin
from rigci.orchestrator.triage.flaking import Flaking, has_begun_to_flake
from rigci.orchestrator.triage.results import Reading
from rigci.orchestrator.triage.rules.bisect import Found, next_step
from rigci.orchestrator.triage.rules.comparison import went
from rigci.orchestrator.triage.rules.onset import tally
from rigci.orchestrator.triage.slowdown import Slowdown

logger = logging.getLogger(__name__)

DEPTH = 5000
"""How many commits back it looks."""

PROBES = 60
"""Far more than halving needs; it bounds the walk through a long stretch that does not build."""

FLAKES_AT_ONCE = 3
"""More tests than that starting to flake together mostly have one cause."""


class Marker(Protocol):
    """How commits are marked. A ConflictError from it ends the bisection, with its words."""

    def note(self, state: Bisection, commit: str, reading: Reading | None) -> Bisection:
        """Take in a probe that has ended. It has no reading if it could not be run."""

    def lead(self, commits: Sequence[str]) -> str | None:
        """Which of the earlier commits is probably good, and so worth marking first."""

    def mark(self, state: Bisection, commit: str) -> Mark | Probe:
        """It is asked again after each probe. `state.samples` is emptied once it has a mark."""

    def confirm(self, state: Bisection, culprit: str, parent: str) -> Bisection | Probe:
        """The state with all that is to be said of the culprit."""


class Prober:
    def __init__(self, farm: Farm, db: Db, state: Bisection) -> None:
        self._farm, self._db, self._state = farm, db, state
        self._run = runs.get(db, state.run_id)
        self._head = Reading(db, jobs.get(db, state.job_id), takedowns=True)
        self._mirror = farm.mirror_for(self._run)

    def _marker(self, state: Bisection) -> Marker:
        if state.metric:
            return Slowdown(self._farm, self._db, self._run, self._head, state.metric, self._draft)
        return Breakage(self._farm, self._db, self._run, self._head, state.tests, self._draft)

    def _flaking(self, state: Bisection) -> Flaking:
        return Flaking(self._farm, self._db, self._run, self._head, state.tests[0], self._draft)

    def next_probe(self) -> tuple[Bisection, Probe | None]:
        """The new state, and what to run unless that state is final."""
        state, top = replace(self._state, probe=None, deadline=None), self._run.commit
        commits = self._history()
        try:
            state = self._after_probe(state)
            if state.flaky:
                state, probe = self._flaking(state).next_probe(state, commits)
                if state.culprit:
                    return self._named(state, state.culprit), None
                return (state, probe) if probe else (_ended(state, state.message), None)
            marker = self._marker(state)
            while not isinstance(step := self._next_step(marker, state, commits), Found):
                if isinstance(draft := self._draft(step), Draft):
                    mark = marker.mark(state, step)
                elif step == top:
                    raise ConflictError(draft.why)
                else:
                    mark = Mark.GOOD if draft.absent else Mark.SKIP
                if isinstance(mark, Probe):
                    return state, mark
                state = replace(state, marks=state.marks | {step: mark}, samples=())
            return self._conclusion(marker, state, step, commits)
        except ConflictError as error:
            return _ended(state, str(error)), None

    def launch(self, db: Db, state: Bisection, probe: Probe) -> Bisection:
        builds = experiments.builds_for(self._farm, db, probe.draft)
        if builds is None:
            return state
        draft = experiments.shaped(probe.draft, probe.experiment, self._head)
        return replace(
            state,
            probe=experiments.start(self._farm, db, draft, probe.experiment, self._head, builds),
            deadline=self._farm.now() + experiments.patience(draft),
            message=f"trying {draft.origin.commit[:7]}",
        )

    def spells(self, state: Bisection) -> tuple[dict[str, int], list[str]]:
        """The culprit's tests that still fail on the default branch, and the commits after it."""
        if not state.culprit or state.flaky or not state.tests:
            return {}, []
        since, commits = _failing_since(self._db, self._head), self._history()
        spells = {test: since[test] for test in state.tests if test in since}
        return spells, commits[: commits.index(state.culprit)]

    def _after_probe(self, state: Bisection) -> Bisection:
        if self._state.probe is None:
            return state
        probe = runs.get(self._db, self._state.probe)
        marker = self._flaking(state) if state.flaky else self._marker(state)
        downed = bool(self._head.downed)
        outcome = probe.finished and experiments.outcome(self._db, probe, takedowns=downed)
        if not isinstance(outcome, Reading):
            return marker.note(state, probe.commit, None)
        if results.withdrawn(self._db).taint(outcome.final):
            return state
        return marker.note(state, probe.commit, outcome)

    def _next_step(self, marker: Marker, state: Bisection, commits: list[str]) -> str | Found:
        marks, top = state.marks, commits[0]
        if not marks:
            return top
        if marks[top] is not Mark.BAD:
            again = "passed" if marks[top] is Mark.GOOD else "could not be run"
            raise ConflictError(f"on {top[:7]} itself the job {again} this time")
        if len(marks) == 1 and (lead := marker.lead(commits[1:])):
            return lead
        step = next_step(commits, marks)
        if len(marks) >= PROBES and not isinstance(step, Found):
            raise ConflictError(f"gave up after {PROBES} commits")
        return step

    def _history(self) -> list[str]:
        """Newest first. For a merge, the change's own commits and then those of its target."""
        run = self._run
        spans = [f"{run.base}..{run.commit}", f"{run.base}"] if run.merge else [run.commit]
        walk = ("rev-list", "--first-parent", f"-n{DEPTH}")
        return [commit for span in spans for commit in self._mirror.git(*walk, span).split()]

    def _draft(self, commit: str) -> Draft | Unavailable:
        """Where the run tested a merge, each of the change's commits is merged with its tip."""
        run = self._run
        origin = hidden_origin(run)
        if not (run.merge and run.base):
            origin = replace(origin, commit=commit)
        elif commit == run.base or self._mirror.precedes(commit, run.base):
            origin = base_origin(self._farm, run, self._head.job, commit)
        elif commit != run.commit:
            found = merge(self._mirror, run.base, commit)
            origin = replace(origin, commit=commit, merge=found.commit, conflicts=found.conflicts)
        origin = replace(origin, priority=Priority.BISECTION)
        return draft_counterpart(self._farm, origin, run, self._head.job)

    def _conclusion(
        self, marker: Marker, state: Bisection, found: Found, commits: list[str]
    ) -> tuple[Bisection, Probe | None]:
        if not found.candidates:
            shallow = commits[-1] in self._mirror.shallow()
            why = "; the clone is shallow, so fetch more with `git fetch --unshallow`" * shallow
            raise ConflictError(f"it passes on no commit back to {commits[-1][:7]}{why}")
        if len(found.candidates) > 1:
            names = ", ".join(commit[:7] for commit in found.candidates)
            message = f"it is one of {names}: all but the first could not be tested"
            return _ended(replace(state, candidates=found.candidates), message), None
        culprit = found.candidates[0]
        confirmed = marker.confirm(state, culprit, commits[commits.index(culprit) + 1])
        if isinstance(confirmed, Probe):
            return state, confirmed
        return self._named(confirmed, culprit), None

    def _named(self, state: Bisection, culprit: str) -> Bisection:
        title = self._mirror.commit(culprit).title
        if self._run.snapshot and culprit == self._run.commit:
            title = "the uncommitted changes in the working tree"
        named = replace(state, candidates=(culprit,), title=title)
        return _ended(
            named, f"{culprit[:7]} is the first {'flaky' if state.flaky else 'bad'} commit"
        )


def _ended(state: Bisection, message: str) -> Bisection:
    return replace(state, finished=True, message=message, samples=(), awaited=None)


class _Subject(NamedTuple):
    job: Job
    tests: tuple[str, ...]
    metric: str | None = None
    flaky: bool = False


def start(
    farm: Farm,
    db: Db,
    run_id: int,
    metric: str | None = None,
    test: str | None = None,
    *,
    unasked: bool = False,
) -> None:
    """At low priority. Asking again changes nothing, unless no culprit was found.

    Raises ConflictError for a run that has nothing to bisect.
    """
    if metric and test:
        raise InputError("name a test or a metric to bisect, not both")
    run, named = runs.get(db, run_id), metric or test
    known = triage.find_bisection(db, run_id, metric, test)
    if known and known.number and not named and _newest_breakage(db, run, None):
        known = None
    if known and (known.culprit if known.finished else known.scope == farm.scope):
        return
    if run.purpose is not Purpose.FLOW:
        raise ConflictError(f"run {run_id} is one of triage's own; `rigci runs` lists the others")
    if not run.finished:
        raise ConflictError(f"run {run_id} is {run.status}; only a finished run can be bisected")
    if run.fork and farm.mode.guards_forks:
        raise ConflictError(f"run {run_id} is a fork's, whose earlier commits nobody has approved")
    subject = None if test else _newest_breakage(db, run, metric)
    if subject is None and not metric:
        subject = _one_test(db, run, test or (known.tests[0] if known and known.flaky else None))
    if subject is None:
        what = f"regressed metric {metric!r}" if metric else "failed test or step, flake or metric"
        raise ConflictError(f"run {run.id} ({run.status}) has no {what} to bisect")
    last = max((one.number for one in triage.bisections_of(db, run_id)), default=0)
    fresh = Bisection(
        run_id=run_id,
        number=known.number if known else last + 1 if named else 0,
        scope=farm.scope,
        job_id=subject.job.id,
        tests=subject.tests,
        metric=subject.metric,
        flaky=subject.flaky,
        unasked=unasked,
        marks={},
    )
    triage.save_bisection(db, fresh)
    signal(db, TRIAGE)


def start_for_flakes(farm: Farm, db: Db, run: Run) -> None:
    """Trace the steady tests that have flaked in a run of the default branch."""
    for job in jobs.of_run(db, run.id):
        for one in job.findings.failures:
            if not one.test or one.verdict is not Verdict.FLAKY:
                continue
            if sum(b.flaky for b in triage.open_bisections(db, farm.scope)) >= FLAKES_AT_ONCE:
                return
            if has_begun_to_flake(db, run, Reading(db, job), one.test):
                start(farm, db, run.id, test=one.test, unasked=True)


def _one_test(db: Db, run: Run, test: str | None) -> _Subject | None:
    """The test, or any that flaked. One that passed may still be known to flake."""
    own = jobs.of_run(db, run.id)
    failed = [
        _Subject(job, (one.test,), flaky=one.verdict is Verdict.FLAKY)
        for job in own
        for one in job.findings.failures
        if one.test and test in (None, one.test) and one.verdict is not Verdict.INFRA
    ]
    if failed or test is None:
        return min(failed, key=lambda subject: subject.flaky, default=None)
    for job in own:
        if test in Reading(db, job).ran:
            return _Subject(job, (test,), flaky=True)
    raise ConflictError(f"run {run.id} did not run a test {test!r}; give its exact id")


def _failing_since(db: Db, reading: Reading) -> dict[str, int]:
    since: dict[str, int] = {}
    for hardware in reading.hardware:
        since |= rollups.failing_since_runs(db, reading.job.spec, hardware)
    return since


def _newest_breakage(db: Db, run: Run, metric: str | None) -> _Subject | None:
    """An older one in the same run has a culprit of its own."""
    choices: list[tuple[tuple[bool, bool, int], Job, Failure]] = []
    for job in jobs.of_run(db, run.id):
        if job.status is not Status.FAILED:
            continue
        since = _failing_since(db, Reading(db, job))
        regressed = {one.name: run.id for one in job.findings.metrics if one.regressed}
        for level in levels.present(db, run.repo, flow=run.flow, job=job.name):
            if level.metric in regressed and level.loss and not level.loss.until:
                regressed[level.metric] = level.loss.run_id
        for failure in job.findings.failures:
            real = failure.verdict not in (Verdict.FLAKY, Verdict.INFRA)
            if real and failure.metric in (None, *regressed) and metric in (None, failure.metric):
                known = regressed if failure.metric else since
                began = known.get(failure.metric or failure.test or "", run.id)
                # Without a base a failed test is unclassified, where a confirmed loss is new.
                own = failure.verdict is Verdict.NEW and run.base is not None
                choices.append(((failure.blocking, own, min(began, run.id)), job, failure))
    if not choices:
        # Without a base, nothing has yet shown whether the commit or the lab took them down.
        ended = (job for job in jobs.of_run(db, run.id) if job.status is Status.ERROR)
        fatal = (job for job in ended if not metric and Reading(db, job, takedowns=True).downed)
        return next((_Subject(job, ()) for job in fatal), None)
    best, job, chosen = max(choices, key=lambda choice: (choice[0], not choice[2].metric))
    tests = (one.test for rank, of, one in choices if one.test and rank == best and of is job)
    return _Subject(job, tuple(tests), chosen.metric)


def report(
    db: Db, run_id: int, metric: str | None = None, test: str | None = None
) -> BisectionReport | None:
    bisection = triage.find_bisection(db, run_id, metric, test)
    return _report(db, bisection) if bisection else None


def reports(db: Db, run_id: int) -> list[BisectionReport]:
    return [_report(db, one) for one in triage.bisections_of(db, run_id)]


def evidence(found: Bisection) -> str:
    if found.metric and found.before is not None and found.after is not None:
        return went(found.metric, found.before, found.after)
    return found.evidence


def _report(db: Db, bisection: Bisection) -> BisectionReport:
    run, rates = runs.get(db, bisection.run_id), {}
    alike = [one for one in bisection.batches if one.in_company == bisection.in_company]
    for commit in dict.fromkeys(one.commit for one in alike):
        failures, tries = tally([one for one in alike if one.commit == commit])
        rates[commit] = Rate(failures=failures, tries=tries)
    return BisectionReport(
        run=run.id,
        repo=run.repo,
        flow=run.flow,
        job=jobs.get(db, bisection.job_id).name,
        tests=bisection.tests,
        finished=bisection.finished,
        culprit=bisection.culprit,
        title=bisection.title,
        candidates=bisection.candidates,
        marks=dict(bisection.marks),
        message=bisection.message,
        metric=bisection.metric,
        before=bisection.before,
        after=bisection.after,
        flaky=bisection.flaky,
        rates=rates if bisection.flaky else {},
        evidence=evidence(bisection),
    )


def advance_all(farm: Farm) -> None:
    with farm.read() as db:
        due = [one for one in triage.open_bisections(db, farm.scope) if _is_due(farm, db, one)]
    for bisection in due:
        try:
            _advance(farm, bisection)
        except NotYetError as wanted:
            wanted.start(farm)
        except StorageError:
            continue  # Its evidence is out of reach for now, which says nothing of the run.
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
            state, probe = prober.next_probe()
            spells, later = prober.spells(state)
        with farm.write() as db:
            if stored not in triage.bisections_of(db, stored.run_id):
                return
            if probe:
                state = prober.launch(db, state, probe)
            if state.culprit:
                rollups.backdate(db, spells, state.culprit, later)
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
        signal(db, BISECTED)
