"""Judging a job: facts are read, the experiments that they call for are run, and verdicts follow.

Facts are read outside the write lock, so every write first checks that they still hold.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from rigci.flows.wire.cases import CaseStatus
from rigci.flows.wire.report import Findings
from rigci.flows.wire.status import Reason, Status, Verdict
from rigci.orchestrator.farm import Duty, Farm
from rigci.orchestrator.files.uploads import StorageError
from rigci.orchestrator.model.records import Attempt, Job, Judgement, Purpose, Run, Stage
from rigci.orchestrator.model.triage import (
    Experiment,
    Hardware,
    History,
    Side,
    Unavailable,
)
from rigci.orchestrator.runs.advance import conclude, end_if_done, fail
from rigci.orchestrator.runs.cancel import cancel
from rigci.orchestrator.runs.plan import Draft
from rigci.orchestrator.runs.replan import replan
from rigci.orchestrator.store import attempts, jobs, results, rollups, runs, triage
from rigci.orchestrator.store.database import RUN_FINISHED, SCHEDULE, DatabaseError, Db, signal
from rigci.orchestrator.triage import bisect, experiments, forewarnings, omitted, verdicts
from rigci.orchestrator.triage.counterpart import NotYetError, draft_counterpart
from rigci.orchestrator.triage.experiments import base_origin
from rigci.orchestrator.triage.gather import Casefile, fixes
from rigci.orchestrator.triage.green import is_for_trunk, speaks_for_trunk
from rigci.orchestrator.triage.levels import Levels
from rigci.orchestrator.triage.quarantine import quarantine, redo_withdrawn
from rigci.orchestrator.triage.results import Reading
from rigci.orchestrator.triage.rules.causes import symptom
from rigci.orchestrator.triage.rules.decide import Decision, decide
from rigci.orchestrator.triage.rules.facts import Facts, Result
from rigci.orchestrator.triage.verdicts import counted, judgement


def judge(farm: Farm, db: Db, run: Run, job: Job, history: Sequence[Attempt]) -> Judgement | None:
    """None if an inquiry will end the job, on a thread that may take its time and call git.

    `history` is every attempt, oldest first. A shard's last one may be an `error` that could not
    be redone, and with `job.halt` set a shard may have none.
    """
    reading = Reading(db, job, history)
    if run.purpose is Purpose.EXPERIMENT:
        return _without_triage(reading)
    downed = Reading(db, job, history, takedowns=True).downed
    # Only with a base can tests be missing.
    nothing = not (run.base or job.spec.job.metrics or any(one.tries for one in reading.sound))
    if nothing and not downed and all(step.status is Status.PASSED for step in reading.steps):
        return judgement(reading, decide(Facts(head=reading.result())))
    triage.open_inquiry(db, job.id, job.scope)
    return None


def _without_triage(reading: Reading) -> Judgement:
    """A hidden run only gathers facts, and starts no experiment of its own."""
    steps = tuple(step for step in reading.steps if step.reason is not Reason.TESTS_FAILED)
    plain = judgement(reading, decide(Facts(head=Result(steps=steps), chosen=True)))
    failed = counted(reading).tests.failed or len(steps) < len(reading.steps)
    if plain.status is not Status.PASSED or not failed:
        return plain
    # A test that is broken on the base must not keep the jobs after it from giving their evidence.
    return replace(plain, status=Status.FAILED, reason=Reason.TESTS_FAILED, blocking=True)


logger = logging.getLogger(__name__)

Action = Callable[[Db], bool]
"""What to write; True if the inquiry can go on at once."""


def advance_all(farm: Farm) -> None:
    with farm.read() as db:
        due = triage.due(db, farm.scope, farm.now())
    for job_id in due:
        try:
            while _advance(farm, job_id):
                pass
        except NotYetError as wanted:
            wanted.start(farm)
        except StorageError:
            continue  # Its evidence is out of reach for now, which says nothing of the run.
        except DatabaseError:
            raise
        except Exception as error:
            _give_up(farm, job_id, error)


def _advance(farm: Farm, job_id: int) -> bool:
    with farm.read() as db:
        # Planning one pending job may have replaced another that was due.
        job = jobs.get(db, job_id) if triage.is_open(db, job_id) else None
    if job and job.spec.job.pending:
        replan(farm, job)
        return False
    return job is not None and _inquire(farm, job_id)


def _inquire(farm: Farm, job_id: int) -> bool:
    with farm.read() as db:
        job = jobs.get(db, job_id)
        requests = triage.requests(db, job_id)
        farm.mirror_for(run := runs.get(db, job.run_id))
        head = Reading(db, job, takedowns=not (job.halt or job.unstable))
        if head.downed and not experiments.devices_like(farm, db, run, head, head.sound[0]):
            head = Reading(db, job)  # No device is left on which to try the base.
        action = _Inquiry(farm, run, head).next_action(db, requests)
    with farm.write() as db:
        now = jobs.get(db, job_id)
        if now.stage is Stage.DONE:
            triage.close(db, job_id)
            return False
        unchanged = (
            triage.is_open(db, job_id)
            and now.halt == job.halt
            and attempts.of_job(db, job_id) == head.history
            and triage.requests(db, job_id) == requests
        )
        return unchanged and now.halt is not Reason.CANCELLED and action(db)


def _give_up(farm: Farm, job_id: int, error: Exception) -> None:
    """A fault in one inquiry must not hold up the others, nor let its job pass."""
    logger.error("job %s cannot be triaged", job_id, exc_info=error)
    message = f"rigci failed to triage this job ({error!r}); the server's log has more"
    with farm.write() as db:
        triage.close(db, job_id)
        fail(farm, db, job_id, message)


def _end(farm: Farm, db: Db, job: Job, judgement: Judgement) -> None:
    triage.close(db, job.id)
    conclude(farm, db, job, judgement)
    end_if_done(farm, db, runs.get(db, job.run_id))
    signal(db, SCHEDULE)


class _Inquiry:
    def __init__(self, farm: Farm, run: Run, head: Reading) -> None:
        self.farm, self.run, self.head, self.job = farm, run, head, head.job
        self.base: Draft | Unavailable = Unavailable("there is no base")
        if run.base and self.job.stage is not Stage.DONE:
            try:
                self.base = self._on_target(run.base)
            except NotYetError as wanted:
                # Nothing is run on the base for a job that has nothing to be compared.
                tests = any(spec.job.runs_tests for spec in (wanted.draft.specs[-1], self.job.spec))
                if tests or self.job.spec.job.metrics or any(step.reason for step in head.steps):
                    raise

    def _on_target(self, commit: str) -> Draft | Unavailable:
        """The job on the base or before it, under the name that it had there."""
        run, job = self.run, self.job
        flow, name = job.spec.formerly or (run.flow, job.name)
        origin = base_origin(self.farm, run, job, commit)
        was = draft_counterpart(self.farm, origin, replace(run, flow=flow), replace(job, name=name))
        if isinstance(was, Draft) and len(was.specs[-1].job.matrix) < len(job.spec.job.matrix):
            # A job that gains an axis may share out its tests, and is another job for each value.
            return Unavailable(f"the flow has no job {job.name} on {commit[:7]}", absent=True)
        return was

    def next_action(self, db: Db, requests: Sequence[triage.Request]) -> Action:
        base = self.base if isinstance(self.base, Draft) else None
        now = self.farm.now()
        put_off = any(not (one.run_id or one.trouble) and one.deadline > now for one in requests)
        # This is asked every second until the base is built, so it must not read all the facts.
        waits = base and put_off and experiments.builds_for(self.farm, db, base, use=False) is None
        # Another server may have asked for experiments since this job was found to be due.
        begun = (one.run_id for one in requests if not one.trouble and one.deadline > now)
        awaited = any(run_id and not runs.get(db, run_id).finished for run_id in begun)
        if waits or awaited or self.job.stage is Stage.DONE:
            return lambda _: False
        casefile = Casefile(self.farm, db, self.run, self.head, base)
        facts = casefile.facts(requests)
        decision = decide(facts)
        if self.head.downed and decision.blames_the_lab:
            return _Inquiry(self.farm, self.run, Reading(db, self.job)).next_action(db, requests)
        in_doubt = decision.failures or decision.wanted
        if in_doubt and results.withdrawn(db).taint(self.head.sound):
            return self._redo
        if casefile.stale:
            return partial(self._forget, casefile.stale)
        if decision.bad_devices:
            return partial(self._quarantine, decision)
        if decision.wanted:
            # Authors need not wait for the experiments to see the counts and the likely verdicts.
            drafts = {
                one: self._draft(db, casefile.moves.for_the_base(one)) for one in decision.wanted
            }
            return partial(self._ask, drafts, requests, counted(self.head, decision.failures))
        decision = self._with_fixes(db, facts, decision)
        ending = verdicts.judgement(self.head, decision, casefile.before)
        samples = verdicts.samples(self.head, decision.failures)
        return partial(self._finish, ending, samples, facts, decision)

    def _draft(self, db: Db, experiment: Experiment) -> Draft | Unavailable:
        """This may read git."""
        draft, run = self.base, self.run
        if experiment.side is Side.HEAD:
            draft = experiments.draft_again(db, run, self.job)
        elif experiment.commit:
            origin = replace(experiments.hidden_origin(run), commit=experiment.commit)
            draft = draft_counterpart(self.farm, origin, run, self.job)
        elif experiment.back:
            walk = ("rev-list", "--first-parent", f"-n{experiment.back + 1}", run.base or "")
            base, *earlier = self.farm.mirror(run.repo).git(*walk).split()
            if not earlier:
                return Unavailable(f"{base[:7]} has no parent", absent=True)
            draft = self._on_target(earlier[-1])
        return (
            experiments.shaped(draft, experiment, self.head) if isinstance(draft, Draft) else draft
        )

    def _with_fixes(self, db: Db, facts: Facts, decision: Decision) -> Decision:
        if facts.withheld:
            return decision  # The branch's own runs may pass only because they have the secret.
        broken = [f.test for f in decision.failures if f.test and f.verdict is Verdict.BROKEN_TRUNK]
        fixed = {
            test: replace(facts.history.get(test, History()), fixed_in=commit)
            for test, commit in fixes(self.farm, db, self.run, self.head, broken).items()
        }
        return decide(replace(facts, history={**facts.history, **fixed})) if fixed else decision

    def _redo(self, db: Db) -> bool:
        redo_withdrawn(db, self.job.id)
        return False

    def _forget(self, request_ids: list[int], db: Db) -> bool:
        triage.drop_requests(db, request_ids)
        return True

    def _quarantine(self, decision: Decision, db: Db) -> bool:
        for device in decision.bad_devices:
            quarantine(self.farm, db, device.serial, f"{device.why} (run {self.run.id})", "triage")
        runs.update(db, self.run.id, self.farm.now())
        return False

    def _ask(
        self,
        wanted: Mapping[Experiment, Draft | Unavailable],
        requests: Sequence[triage.Request],
        counts: Findings,
        db: Db,
    ) -> bool:
        farm = self.farm
        postponed = {request.experiment: request for request in requests}
        for experiment, draft in wanted.items():
            state = self._start(db, experiment, draft)
            if experiment not in postponed:
                triage.add_request(db, job_id=self.job.id, experiment=experiment, **state)
            elif "run_id" in state:
                triage.update_request(db, postponed[experiment].id, **state)
            elif postponed[experiment].deadline <= farm.now():
                late = Unavailable("the base was not built by the deadline")
                triage.update_request(db, postponed[experiment].id, trouble=late)
        if triage.requests(db, self.job.id) == requests:
            return False
        jobs.show_findings(db, self.job.id, counts)
        runs.update(db, self.run.id, farm.now())
        return self.job.id in triage.due(db, farm.scope, farm.now())

    def _start(
        self, db: Db, experiment: Experiment, draft: Draft | Unavailable
    ) -> dict[str, object]:
        farm = self.farm
        if isinstance(draft, Unavailable):
            return {"trouble": draft, "deadline": farm.now()}
        state: dict[str, object] = {"deadline": farm.now() + experiments.patience(draft)}
        if experiment.side is Side.HEAD:
            builds = {one.name: one for one in jobs.finished_needs(db, self.job.id) or ()}
        elif (found := experiments.builds_for(farm, db, draft)) is not None:
            builds = found
        else:
            return state  # It is put off until another hidden run has made them.
        return state | {"run_id": experiments.start(farm, db, draft, experiment, self.head, builds)}

    def _finish(
        self,
        judgement: Judgement,
        samples: dict[Hardware, list[rollups.Sample]],
        facts: Facts,
        decision: Decision,
        db: Db,
    ) -> bool:
        farm, run = self.farm, self.run
        on_branch = speaks_for_trunk(farm, db, run)
        counts = not (run.fork or run.tried_by)
        for hardware, own in samples.items() if counts else ():
            rollups.record(db, run, self.job.spec, hardware, own, farm.now(), on_branch=on_branch)
        for suspect in decision.flakes_on_base if counts and is_for_trunk(farm, db, run) else ():
            flake = rollups.Sample(
                test=suspect.case.id,
                status=CaseStatus.FLAKY,
                duration=None,
                symptom=symptom(suspect.case.message),
                device=suspect.device,
            )
            rollups.add_flake(
                db, rollups.variant(self.job.spec, suspect.hardware), flake, farm.now(), True
            )
        if decision.lessons and self.head.whole:
            levels = Levels(farm, db, run, self.head)
            for change in decision.metrics:
                if lesson := decision.lessons.get(change.name):
                    yardstick = facts.yardsticks[change.name]
                    levels.record(change, yardstick, lesson, complete=facts.head.complete)
        _end(farm, db, self.job, judgement)
        return False


def duties(farm: Farm) -> list[Duty]:
    topics = (triage.TRIAGE, RUN_FINISHED)
    return [Duty(name="triage", step=partial(step, farm), every=1, topics=topics)]


def step(farm: Farm) -> None:
    advance_all(farm)
    omitted.audit_all(farm)
    bisect.advance_all(farm)
    with farm.read() as db:
        failing, unwanted = triage.forewarned(db, farm.scope), triage.unwanted_runs(db, farm.scope)
    for job_id in failing:
        forewarnings.heed(farm, job_id)
    if not unwanted:
        return
    with farm.write() as db:
        for run in triage.unwanted_runs(db, farm.scope):
            cancel(farm, db, run, "triage, which no longer needs it")
