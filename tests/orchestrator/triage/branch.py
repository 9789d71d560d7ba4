"""A default branch whose commits each have a cost, which a metric measures."""

from rigci.flows.wire.status import Event
from rigci.orchestrator.model.records import Origin
from rigci.orchestrator.runs import create
from rigci.orchestrator.triage import bisect
from rigci.orchestrator.triage.green import last_green
from tests.orchestrator.harness import phone
from tests.orchestrator.project import Project

BENCH = """
  bench:
    device: {soc: SM8650}
    steps: [{run: measure, name: measure}]
    metrics: {ms: {better: lower, tolerance: 5%}}
"""
FLOW = "on: push\njobs:" + BENCH
NIGHTLY = (
    "on: {push: {}, schedule: [{cron: 0 2 * * *}]}\njobs:\n  build: {steps: [run: make]}"
    + BENCH
    + "    only: schedule\n"
)


class Branch(Project):
    def __init__(self, rig):
        super().__init__(rig)
        rig.worker("lab", phone("p1"))
        self.speed = {"p1": 1, "p2": 2, None: 1}
        self.luck = lambda: 1

    def costs(self, cost, flow=None, **more):
        metrics = lambda one: {"ms": [cost * self.speed[one.device] * self.luck()]}  # noqa: E731
        return self.commit(
            flow=None if self.scripts and not flow else flow or FLOW, metrics=metrics, **more
        )

    def push(self, cost, flow=None, event=Event.PUSH, **more):
        return self.start(self.costs(cost, flow, **more), event)

    def start(self, commit, event):
        farm = self.rig.farm
        farm.mirror("project").fetch()
        origin = Origin(repo="project", commit=commit, actor="push", branch="main", event=event)
        return self.ended(create.start_run(farm, origin, "ci"))

    def ended(self, run):
        self.play()
        return self.rig.report(run)

    def rerun(self, run):
        return self.ended(create.rerun(self.rig.farm, run.id, "someone"))

    def trace(self, run, metric=None):
        with self.rig.farm.write() as db:
            bisect.start(self.rig.farm, db, run.id, metric)
        self.play()
        with self.rig.farm.read() as db:
            return bisect.report(db, run.id)

    def green(self):
        return last_green(self.rig.farm, "project").commit
