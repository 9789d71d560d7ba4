"""Transitions refuse the wrong state, nothing goes round them, and random events keep the rules."""

import ast
import logging
import tempfile
from collections import Counter
from contextlib import suppress
from logging.handlers import BufferingHandler
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from rigci.flows.errors import ConflictError
from rigci.flows.wire.outcome import Outcome
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator import lifecycle
from rigci.orchestrator.lab import devices
from rigci.orchestrator.lab.attempts import LeaseLostError
from rigci.orchestrator.lab.roster import roster_of
from rigci.orchestrator.model.records import Judgement, Phase, Purpose, Stage
from rigci.orchestrator.runs import advance, cancel
from rigci.orchestrator.store import attempts, jobs, lab, queue, runs, triage
from rigci.orchestrator.triage import bisect
from rigci.orchestrator.triage.quarantine import quarantine
from tests.orchestrator.harness import Rig, failed, lost_device, passed, phone
from tests.orchestrator.project import BUILT, Project, fails, passes, verdicts

ROOT = Path(__file__).parents[2]
SHARDED = "jobs: {test: {shards: 3, steps: [{run: check}]}}"

PASS = Judgement(status=Status.PASSED, blocking=False)
ON_JOBS = {
    "reuse": (lambda db, job, now: lifecycle.reuse(db, job, job), {"waiting"}),
    "activate": (lambda db, job, now: lifecycle.activate(db, job), {"waiting"}),
    "halt": (
        lambda db, job, now: lifecycle.halt(db, job.id, Reason.NO_WORKER, ""),
        {"held", "waiting", "active"},
    ),
    "end": (lambda db, job, now: lifecycle.end(db, job, PASS, now), {"held", "waiting", "active"}),
    "unclaim": (lambda db, job, now: lifecycle.unclaim(db, job), {"active"}),
    "pin": (lambda db, job, now: lifecycle.pin(db, job, ""), {"active", "done"}),
    "overturn": (lambda db, job, now: lifecycle.overturn(db, job, Reason.NO_TESTS, ""), {"done"}),
}
ON_ATTEMPTS = {
    "claim": (lambda db, one, now: lifecycle.claim(db, one, "n", now, now), {"offered"}),
    "take_back": (lambda db, one, now: lifecycle.take_back(db, one), {"offered", "claimed"}),
    "stop": (lambda db, one, now: lifecycle.stop(db, one), {"claimed"}),
    "report": (lambda db, one, now: lifecycle.report(db, one, passed(), now), {"claimed"}),
    "lose": (lambda db, one, now: lifecycle.lose(db, one, "", now), {"claimed"}),
    "abandon": (lambda db, one, now: lifecycle.abandon(db, one, "", now), {"offered", "claimed"}),
    "withdraw": (lambda db, one, now: lifecycle.withdraw(db, one, ""), {"reported"}),
}


def start_sharded(rig):
    rig.repo.commit({".rigci/ci.yml": SHARDED})
    rig.worker("w", slots=2)
    return rig.trigger()


def accepted(db, transition, subject, now):
    """Whether it goes through; its changes are undone."""
    with db.begin_nested() as savepoint:
        try:
            transition(db, subject, now)
        except lifecycle.WrongStateError:
            return False
        finally:
            savepoint.rollback()
    return True


def test_a_job_s_transitions_go_by_its_stored_stage_and_not_by_the_record(any_rig):
    run = start_sharded(any_rig)
    found = {name: set() for name in ON_JOBS}
    with any_rig.farm.write() as db:
        (stale,) = jobs.of_run(db, run)
        for stage in Stage:
            jobs.move(db, stale.id, list(Stage), {"stage": stage})
            for name, (transition, _) in ON_JOBS.items():
                if accepted(db, transition, stale, any_rig.time):
                    found[name].add(stage)
            lifecycle.approve(db, run)
            lifecycle.cancel(db, run)
            job = jobs.get(db, stale.id)
            assert job.stage == ("waiting" if stage == "held" else stage)
            assert job.halt == (None if stage == "done" else "cancelled")
            jobs.move(db, stale.id, list(Stage), {"halt": None})
    assert found == {name: allowed for name, (_, allowed) in ON_JOBS.items()}


def test_an_attempt_s_transitions_go_by_its_stored_phase_and_not_by_the_record(any_rig):
    start_sharded(any_rig)
    stale = any_rig.offered()[0]
    found = {name: set() for name in ON_ATTEMPTS}
    with any_rig.farm.write() as db:
        for live, nonce in [(True, None), (True, "n"), (False, "n"), (False, None)]:
            attempts.move(db, stale.id, tuple(Phase), {"live": live, "nonce": nonce})
            for name, (transition, _) in ON_ATTEMPTS.items():
                if accepted(db, transition, stale, any_rig.time):
                    found[name].add(attempts.get(db, stale.id).phase)
        with pytest.raises(lifecycle.WrongStateError, match="is lost, and `stop` needs it claimed"):
            lifecycle.stop(db, stale)
    assert found == {name: ON_ATTEMPTS[name][1] for name in lifecycle.ATTEMPT_TRANSITIONS}


def test_a_job_that_rigci_gives_up_on_stays_ended_and_frees_the_lab(rig):
    run = start_sharded(rig)
    running = rig.claim()
    with rig.farm.write() as db:
        advance.fail(rig.farm, db, jobs.of_run(db, run)[0].id, "a fault")
    rig.settle()
    assert not rig.offered()
    assert rig.beat("w").cancel == (running.attempt,)
    rig.finish(running, passed())
    assert (rig.job(run).status, rig.report(run).status, rig.live()) == ("error", "error", [])


STORE = "rigci.orchestrator.store"
WRITERS = {
    *(f"{STORE}.jobs.{name}" for name in ("insert", "move", "move_of_run", "delete")),
    *(f"{STORE}.attempts.{name}" for name in ("insert", "move", "delete")),
}
STATEMENTS = {
    f"{STORE}.tables.runs.{table}.{verb}"
    for table in ("jobs", "attempts")
    for verb in ("insert", "update", "delete")
}


def names_used(source):
    """The full names of what a module imports, and of the attributes that it takes of those."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    return set(imported.values()) | {
        f"{imported[node.value.id]}.{node.attr}"
        for node in nodes
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in imported
    }


def test_only_the_lifecycle_writes_the_state_of_jobs_and_attempts():
    used = {
        path.relative_to(ROOT).as_posix(): names_used(path.read_text())
        for folder in ("orchestrator", "rigci")
        for path in (ROOT / folder).rglob("*.py")
    }
    assert {path for path, names in used.items() if names & WRITERS} == {
        "orchestrator/lifecycle.py"
    }
    assert used["orchestrator/lifecycle.py"] >= WRITERS
    assert {path: names & STATEMENTS for path, names in used.items() if names & STATEMENTS} == {
        "orchestrator/store/jobs.py": {s for s in STATEMENTS if ".jobs." in s},
        "orchestrator/store/attempts.py": {s for s in STATEMENTS if ".attempts." in s},
        # Retention clears the fingerprints of expired jobs, so that nothing reuses them.
        "orchestrator/store/expiry.py": {f"{STORE}.tables.runs.jobs.update"},
    }


FLOW = """
    jobs:
      build: {steps: [{run: make}]}
      test: {needs: build, device: {soc: SM8650}, shards: 2, steps: [{run: check}]}
      smoke: {device: {soc: SM8650}, queue-timeout: 1m, steps: [{run: check}]}
"""
HOSTS = {"w1": ("p1", "p2"), "w2": ("p3",)}
SLOTS = 2
FAULTS = [
    lost_device(),
    Outcome(status="error", reason="device-unavailable"),
    Outcome(status="cancelled"),
]
workers = st.sampled_from(sorted(HOSTS))
index = st.integers(0, 9)


class Lab(RuleBasedStateMachine):
    """Claims, ends, cancels and losses, on whichever runs a subclass starts."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.rig = Rig(Path(self.folder.name))
        self.runs, self.running, self.accepted_passes, self.ended = [], [], set(), {}
        self.errors = BufferingHandler(capacity=1000)
        self.errors.setLevel(logging.ERROR)
        logging.getLogger("rigci").addHandler(self.errors)
        for name in HOSTS:
            self.report_devices(name, "ready")

    def true_outcome(self, assignment):
        return passed()

    def every_run(self):
        """The hidden ones too."""
        with self.rig.farm.read() as db:
            return sorted(runs.changed_since(db, 0), key=lambda run: run.id)

    @rule(name=workers, state=st.sampled_from(["ready", "ready", "resting", "quarantined"]))
    def report_devices(self, name, state):
        self.rig.worker(name, *(phone(serial, state=state) for serial in HOSTS[name]), slots=SLOTS)
        self.rig.settle()

    @rule()
    def claim_all(self):
        while self.rig.offered():
            self.running.append(self.rig.claim())

    @precondition(lambda self: self.running)
    @rule(which=index, outcome=st.sampled_from([None, None, None, *FAULTS]))
    def finish(self, which, outcome):
        assignment = self.running.pop(which % len(self.running))
        of_device = outcome and outcome.reason in ("device-lost", "device-unavailable")
        if outcome is None or (of_device and not assignment.device):
            outcome = self.true_outcome(assignment)
        with suppress(LeaseLostError):
            self.rig.finish(assignment, outcome)
            if outcome.status == "passed":
                self.accepted_passes.add(assignment.attempt)

    @rule(which=index)
    def cancel(self, which):
        if unfinished := [run.id for run in self.every_run() if not run.finished]:
            cancel.cancel_run(self.rig.farm, unfinished[which % len(unfinished)], "test")
            self.rig.settle()

    @rule(seconds=st.sampled_from([11, 130]), silent=st.sets(workers))
    def time_passes(self, seconds, silent):
        self.rig.wait(seconds, silent)

    @rule(name=workers)
    def worker_restarts(self, name):
        for assignment in [a for a in self.running if self.rig.holding[a.attempt] == name]:
            self.running.remove(assignment)
            del self.rig.holding[assignment.attempt]
        old = self.rig.workers[name]
        self.rig.worker(name, *old.devices, instance=f"{old.instance}+")
        self.rig.settle()

    @invariant()
    def nothing_has_two_holders(self):
        # As the workers see it: one that was cut off still uses its device.
        offered = [attempt.device for attempt in self.rig.offered()]
        in_use = Counter(filter(None, [*offered, *(one.device for one in self.running)]))
        assert set(in_use.values()) <= {1}
        live = self.rig.live()
        assert len({(attempt.job_id, attempt.shard) for attempt in live}) == len(live)
        assert max(Counter(attempt.worker for attempt in live).values(), default=0) <= SLOTS

    @invariant()
    def no_transition_was_refused(self):
        # The scheduler and triage log a refusal, fail the job and go on.
        assert not [self.errors.format(record) for record in self.errors.buffer]

    @invariant()
    def an_end_is_final_and_leaves_nothing_running(self):
        every = self.every_run()
        busy = {attempt.job_id for attempt in self.rig.live()}
        with self.rig.farm.read() as db:
            every_job = jobs.of_runs(db, [run.id for run in every])
            busy |= {entry.job_id for entry in queue.of_runs(db, [run.id for run in every])}
        for job in every_job:
            assert job.status.finished == (job.stage is Stage.DONE)
            assert job.id not in busy or job.stage is Stage.ACTIVE
            if job.status.finished or job.id in self.ended:
                assert self.ended.setdefault(job.id, job.status) == job.status
        unfinished = {job.run_id for job in every_job if job.stage is not Stage.DONE}
        assert unfinished == {run.id for run in every if not run.finished}

    def mend(self):
        while self.running:
            self.finish(0, None)
        for name in HOSTS:
            self.report_devices(name, "ready")

    def check_the_end(self):
        assert all(run.finished for run in self.every_run())
        with self.rig.farm.read() as db, roster_of(db, "") as roster:
            assert (len(roster.idle), queue.length(db)) == (3, 0)
        self.no_transition_was_refused()

    def teardown(self):
        """Once the faults stop, every run ends and every device is free."""
        try:
            self.mend()
            for _ in range(2):
                self.rig.wait(1)
                self.rig.play(self.true_outcome)
            self.check_the_end()
        finally:
            logging.getLogger("rigci").removeHandler(self.errors)
            self.rig.close()
            self.folder.cleanup()


class PlainRuns(Lab):
    def __init__(self):
        super().__init__()
        self.rig.repo.commit({".rigci/ci.yml": FLOW})
        self.arrive()

    @precondition(lambda self: len(self.runs) < 4)
    @rule()
    def arrive(self):
        self.runs.append(self.rig.trigger())

    @precondition(lambda self: self.running)
    @rule(which=index)
    def fail(self, which):
        self.finish(which, failed())

    @invariant()
    def green_was_earned(self):
        for run in self.runs:
            report = self.rig.report(run)
            for job in report.jobs:
                passes = {one.shard for one in job.attempts if one.id in self.accepted_passes}
                if job.status == "passed" or not job.blocking:
                    assert len(passes) == job.shards
            if report.status.finished:
                assert report.blocking == any(job.status != "passed" for job in report.jobs)


class HiddenRuns(Lab):
    """The trunk has broken the test `old`. One change also breaks `new`, and one is harmless."""

    def __init__(self):
        super().__init__()
        self.project = project = Project(self.rig)
        broken = {"old": fails("expected 1, got 2"), "new": passes}
        project.commit({"old": passes, "new": passes}, BUILT + "    device: {soc: SM8650}\n")
        self.culprit = project.commit(broken)
        project.commit(broken)
        project.change(broken | {"new": fails("the buffer overflowed")}, branch="guilty")
        project.change(broken, branch="harmless")
        self.branches, self.bisected = {}, set()

    def true_outcome(self, assignment):
        return self.project.outcome(assignment)

    @initialize(branch=st.sampled_from(["guilty", "harmless"]), bisecting=st.booleans())
    def reach_the_first_hidden_run(self, branch, bisecting):
        """Random steps alone would seldom get this far."""
        if bisecting:
            self.bisect(self.project.run().id)
        self.arrive(branch)
        while not any(
            run.purpose is Purpose.EXPERIMENT and run.priority != "bisection" and not run.finished
            for run in self.every_run()
        ):
            assignment = self.rig.claim()
            self.rig.finish(assignment, self.true_outcome(assignment))
            if self.rig.report(self.runs[0]).finished:
                assert bisecting, "a failure got its verdict with no result of the base"
                break

    @precondition(lambda self: len(self.runs) < 3)
    @rule(branch=st.sampled_from(["guilty", "harmless"]))
    def arrive(self, branch):
        self.runs.append(self.rig.trigger(ref=branch, base="main"))
        self.branches[self.runs[-1]] = branch

    @rule()
    def run_one(self):
        if self.rig.offered():
            self.running.append(self.rig.claim())
            self.finish(-1, None)

    @rule(run=st.integers(1, 2))
    def bisect(self, run):
        if run <= len(self.every_run()):
            with suppress(ConflictError), self.rig.farm.write() as db:
                bisect.start(self.rig.farm, db, run)
                self.bisected.add(run)
            self.rig.settle()

    @rule(serial=st.sampled_from(["p1", "p3"]))
    def quarantine(self, serial):
        with self.rig.farm.write() as db:
            quarantine(self.rig.farm, db, serial, "it smokes", "test")
        self.rig.settle()

    @invariant()
    def faults_neither_excuse_nor_accuse(self):
        for run, branch in self.branches.items():
            report = self.rig.report(run)
            if report.status.finished:
                assert verdicts(report).get("old") != "new"
                assert report.blocking or branch == "harmless"

    @invariant()
    def a_hidden_run_gets_no_triage_and_lives_only_while_it_is_wanted(self):
        hidden = [run.id for run in self.every_run() if run.purpose is Purpose.EXPERIMENT]
        with self.rig.farm.read() as db:
            assert not any(triage.is_open(db, job.id) for job in jobs.of_runs(db, hidden))
            assert not triage.unwanted_runs(db, "")

    def mend(self):
        super().mend()
        with self.rig.farm.write() as db:
            for device in lab.all_devices(db, scope=""):
                devices.restore(self.rig.farm, db, device.serial, "test")

    def check_the_end(self):
        super().check_the_end()
        self.faults_neither_excuse_nor_accuse()
        with self.rig.farm.read() as db:
            assert not any(triage.is_open(db, job.id) for job in jobs.of_runs(db, self.runs))
            for found in (bisect.report(db, run) for run in self.bisected):
                assert found.finished
                if found.candidates and found.tests == ("old",):
                    assert self.culprit in found.candidates


TestPlainRuns = PlainRuns.TestCase
TestPlainRuns.settings = settings(max_examples=15, stateful_step_count=25)
TestHiddenRuns = HiddenRuns.TestCase
TestHiddenRuns.settings = settings(max_examples=10, stateful_step_count=25)
