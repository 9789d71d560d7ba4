"""A farm without threads: the test plays the workers, moves the clock, and says when to schedule.

rig = Rig(tmp_path); rig.repo.commit({".rigci/ci.yml": ...}); rig.worker("w", phone("p1"))
run = rig.trigger("ci")
rig.play(lambda assignment: passed())   # or: a = rig.claim("build"); rig.finish(a, failed())
rig.report(run)
"""

import hashlib
from datetime import UTC, datetime, timedelta

from rigci import VERSION
from rigci.flows.aging import DOUBTED_DAYS
from rigci.flows.wire.cases import Case, CaseStatus, Try
from rigci.flows.wire.outcome import Outcome, StepResult, TryBatch
from rigci.flows.wire.protocol import PROTOCOL, known_keys
from rigci.flows.wire.spec import Artifact, RunRequest
from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.worker import DeviceReport, Presence
from rigci.orchestrator.config.server import RepoConfig, ServerConfig
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.blobs import Upload
from rigci.orchestrator.lab import leases
from rigci.orchestrator.lab.attempts import claim, finish
from rigci.orchestrator.operations.retention import ages_of
from rigci.orchestrator.reports.run import run_report
from rigci.orchestrator.runs import create
from rigci.orchestrator.runs.scheduler import Scheduler
from rigci.orchestrator.store import attempts, jobs
from rigci.orchestrator.triage import judge
from tests.databases import copy_schema
from tests.repos import Repo


def phone(serial, soc="SM8650", **facts):
    return DeviceReport(serial=serial, kind="adb", soc=soc, **facts)


def passed(**facts):
    return Outcome(status=Status.PASSED, **facts)


def failed(reason=Reason.STEP_FAILED, **facts):
    step = StepResult(index=0, kind="run", name="step", status=Status.FAILED, reason=reason)
    return Outcome(status=Status.FAILED, reason=reason, **{"steps": (step,), **facts})


def lost_device():
    return Outcome(status=Status.ERROR, reason=Reason.DEVICE_LOST, message="it dropped")


def ran(statuses):
    """The outcome of one test step, from `{test id: status}`."""
    tries = [
        Try(case=Case(id=test, status=CaseStatus(status), message=f"{test} {status}"), step=0)
        for test, status in statuses.items()
    ]
    bad = "failed" in statuses.values()
    ending = {
        "status": Status.FAILED if bad else Status.PASSED,
        "reason": Reason.TESTS_FAILED if bad else None,
    }
    executed = {"": sum(status != "skipped" for status in statuses.values())}
    step = StepResult(index=0, kind="test", name="test", executed=executed, **ending)
    return Outcome(steps=(step,), tries=TryBatch(tries=tries), **ending)


class Rig:
    def __init__(self, folder, database=None, repo_config=None, **config):
        """`repo_config` and `config` are keys of the config file."""
        self.repo = Repo(folder / "project")
        project = RepoConfig.model_validate({"clone": str(self.repo.path), **(repo_config or {})})
        self.config = ServerConfig.model_validate(config).model_copy(
            update={"data": folder / "data", "database": database, "repos": {"project": project}}
        )
        self.time = datetime(2030, 1, 1, tzinfo=UTC)
        self.workers = {}
        self.holding = {}
        """The worker of each claimed attempt."""
        self.sent = []
        self.duties = [lambda: judge.step(self.farm)]
        """More steps for `settle` to take."""
        if database is None:
            copy_schema(self.config.data)
        self.farm = Farm(self.config)
        self.farm.now = lambda: self.time
        self.restart_scheduler()

    def restart_scheduler(self):
        self.scheduler = Scheduler(
            self.farm, lambda *message: self.sent.append(message), judge.judge
        )

    def close(self):
        self.farm.close()

    def worker(self, name, *devices, **facts):
        """Add a worker, or change what it reports. One of today's `protocol` knows every key."""
        new = {"instance": "first", "slots": 4, "protocol": PROTOCOL, "capabilities": ()}
        known = dict(self.workers.get(name) or new)
        facts = known | facts | {"name": name, "version": VERSION, "devices": devices}
        if facts["protocol"] == PROTOCOL:
            facts["capabilities"] = sorted({*facts["capabilities"], *known_keys(), "try"})
        self.workers[name] = Presence(**facts)
        return self.beat(name)

    def beat(self, name):
        held = tuple(attempt for attempt, worker in self.holding.items() if worker == name)
        with self.farm.write() as db:
            presence = self.workers[name].model_copy(update={"attempts": held})
            return leases.heartbeat(self.farm, db, presence)

    def trigger(self, flow="ci", **request):
        run = create.trigger(self.farm, RunRequest(repo="project", flow=flow, **request), "tester")
        self.settle()
        return run

    def settle(self):
        while True:
            self.scheduler.schedule()
            for step in self.duties:
                step()
            with self.farm.read() as db:
                if not jobs.dirty(db, self.farm.scope, 1):
                    return

    def wait(self, seconds, silent=()):
        """Let time pass, with heartbeats from all but the silent workers."""
        end = self.time + timedelta(seconds=seconds)
        while self.time < end:
            self.time = min(end, self.time + self.farm.lease / 3)
            for name in self.workers.keys() - set(silent):
                self.beat(name)
            self.scheduler.sweep()
            self.settle()

    def live_through(self, days):
        """Retention doubts a leap, so the last days pass hour by hour, as for a running server."""
        end = self.time + timedelta(days=days)
        self.time = max(self.time, end - timedelta(days=DOUBTED_DAYS + 3))
        while self.time < end:
            self.time += timedelta(hours=2)
            ages_of(self.farm)

    def live(self):
        with self.farm.read() as db:
            return sorted(attempts.live(db, self.farm.scope), key=lambda attempt: attempt.id)

    def offered(self, job=None):
        """Attempts that are placed and not claimed."""
        with self.farm.read() as db:
            unclaimed = [attempt for attempt in self.live() if not attempt.nonce]
            return [one for one in unclaimed if job in (None, jobs.get(db, one.job_id).name)]

    def claim(self, job=None):
        """Claim the first attempt on offer, and return its assignment."""
        attempt = self.offered(job)[0]
        assignment = claim(self.farm, attempt.id, attempt.worker, "nonce")
        self.holding[attempt.id] = attempt.worker
        return assignment

    def upload(self, assignment, path, data):
        digest = hashlib.sha256(data).hexdigest()
        with Upload(self.farm.blobs, assignment.attempt, digest, 0) as upload:
            upload.write(data)
            upload.complete(self.holding[assignment.attempt])
        return Artifact(path=path, sha256=digest, size=len(data))

    def finish(self, assignment, outcome=None):
        worker = self.holding.pop(assignment.attempt)
        finish(self.farm, assignment.attempt, worker, "nonce", outcome or passed())
        self.settle()

    def play(self, script=lambda assignment: passed()):
        """Run attempts until none is on offer, and return their assignments."""
        played = []
        self.settle()
        while self.offered():
            played.append(self.claim())
            self.finish(played[-1], script(played[-1]))
        return played

    def report(self, run):
        with self.farm.read() as db:
            return run_report(self.farm, db, run)

    def job(self, run, name=None):
        return next(job for job in self.report(run).jobs if name in (None, job.name))
