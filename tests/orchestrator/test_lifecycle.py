"""Random arrivals, claims, ends, cancels and losses, with the invariants checked after each."""

import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from rigci.flows.wire.outcome import Outcome
from rigci.orchestrator.lab.attempts import LeaseLostError
from rigci.orchestrator.runs import cancel
from rigci.orchestrator.store import lab, queue
from tests.orchestrator.harness import Rig, failed, lost_device, passed, phone

FLOW = """
    jobs:
      build: {steps: [{run: make}]}
      test: {needs: build, device: {soc: SM8650}, shards: 2, steps: [{run: check}]}
      smoke: {device: {soc: SM8650}, queue-timeout: 1m, steps: [{run: check}]}
"""
HOSTS = {"w1": ("p1", "p2"), "w2": ("p3",)}
SLOTS = 2
OUTCOMES = [
    passed(),
    passed(),
    failed(),
    lost_device(),
    Outcome(status="error", reason="device-unavailable"),
    Outcome(status="cancelled"),
]
workers = st.sampled_from(sorted(HOSTS))
index = st.integers(0, 9)


class Farm(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.rig = Rig(Path(self.folder.name))
        self.rig.repo.commit({".rigci/ci.yml": FLOW})
        self.running, self.accepted_passes, self.ended = [], set(), {}
        for name in HOSTS:
            self.report_devices(name, "ready")
        self.runs = [self.rig.trigger()]

    @rule(name=workers, state=st.sampled_from(["ready", "ready", "resting", "quarantined"]))
    def report_devices(self, name, state):
        self.rig.worker(name, *(phone(serial, state=state) for serial in HOSTS[name]), slots=SLOTS)
        self.rig.settle()

    @precondition(lambda self: len(self.runs) < 4)
    @rule()
    def arrive(self):
        self.runs.append(self.rig.trigger())

    @rule()
    def claim_all(self):
        while self.rig.offered():
            self.running.append(self.rig.claim())

    @precondition(lambda self: self.running)
    @rule(which=index, outcome=st.sampled_from(OUTCOMES))
    def finish(self, which, outcome):
        assignment = self.running.pop(which % len(self.running))
        if outcome.reason in ("device-lost", "device-unavailable") and not assignment.device:
            outcome = passed()
        with suppress(LeaseLostError):
            self.rig.finish(assignment, outcome)
            if outcome.status == "passed":
                self.accepted_passes.add(assignment.attempt)

    @rule(which=index)
    def cancel(self, which):
        run = self.runs[which % len(self.runs)]
        if not self.rig.report(run).finished:
            cancel.cancel_run(self.rig.farm, run, "test")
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
    def green_was_earned_and_an_end_is_final(self):
        for run in self.runs:
            report = self.rig.report(run)
            for job in report.jobs:
                passes = {one.shard for one in job.attempts if one.id in self.accepted_passes}
                if job.status == "passed" or not job.blocking:
                    assert len(passes) == job.shards
                if job.status.finished:
                    assert self.ended.setdefault(job.id, job.status) == job.status
            if report.status.finished:
                assert report.blocking == any(job.status != "passed" for job in report.jobs)

    def teardown(self):
        """Once the faults stop, every run ends and every device is free."""
        try:
            while self.running:
                self.finish(0, passed())
            for name in HOSTS:
                self.report_devices(name, "ready")
            for _ in range(2):
                self.rig.wait(1)
                self.rig.play()
            assert all(self.rig.report(run).finished for run in self.runs)
            with self.rig.farm.read() as db:
                assert (len(lab.idle_devices(db, "")), queue.length(db)) == (3, 0)
        finally:
            self.rig.close()
            self.folder.cleanup()


TestFarm = Farm.TestCase
TestFarm.settings = settings(max_examples=15, stateful_step_count=25)
