"""A default branch whose test `t` fails by seeded chance, with the alerts that trace it."""

import random

from rigci.flows.wire.status import Event
from rigci.orchestrator.model.records import Origin
from rigci.orchestrator.publish import alerts
from rigci.orchestrator.runs import create
from rigci.orchestrator.triage import bisect, judge
from tests.orchestrator.project import HOST, Project, passes


def with_alerts(rig):
    """Triage takes another step, as the signal of a new bisection makes it do in a server."""
    rig.duties += [lambda: alerts.step(rig.farm), lambda: judge.step(rig.farm)]


class FlakyBranch(Project):
    def __init__(self, rig, flow=HOST, seed=1):
        super().__init__(rig)
        self.flow, self.draw = flow, random.Random(seed)
        self.forced = 0
        """So many of the next tries that can fail do."""
        with_alerts(rig)

    def flakes(self, rate=0.2, when=lambda turn: True, message="timed out"):
        def behave(turn):
            if not when(turn):
                return None
            forced, self.forced = self.forced, max(self.forced - 1, 0)
            return message if forced or self.draw.random() < rate else None

        return behave

    def add(self, behaviour=passes, count=1, **more):
        """Returns the first of the commits."""
        tests = {"a": passes, "t": behaviour} if behaviour else {"a": passes}
        commits = [self.commit(tests, self.flow, **more) for _ in range(count)]
        return commits[0]

    def push(self, forced=0, commit=None):
        self.forced, farm = forced, self.rig.farm
        commit = commit or farm.mirror("project").fetch()["refs/heads/main"]
        origin = Origin(repo="project", commit=commit, actor="", branch="main", event=Event.PUSH)
        run = create.start_run(farm, origin, "ci")
        self.play()
        return run

    def found(self, run, test=None):
        with self.rig.farm.read() as db:
            return bisect.report(db, run, test=test)

    def trace(self, run, test=None):
        with self.rig.farm.write() as db:
            bisect.start(self.rig.farm, db, run, test=test)
        self.play()
        return self.found(run, test)
