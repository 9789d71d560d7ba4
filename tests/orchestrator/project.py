"""A project whose tests behave as a script says, played by the rig's workers.

A commit's script maps each test to a function of a `Turn`, which gives None for a pass,
SKIP, or the message of a failure.
"""

from collections import Counter
from dataclasses import dataclass, replace

from rigci.flows.wire.cases import Case, CaseStatus, Try
from rigci.flows.wire.outcome import ErrorLine, Outcome, Reach, StepResult, TryBatch
from rigci.flows.wire.status import Event, Reason, Status
from rigci.orchestrator.model.records import Origin, Purpose
from rigci.orchestrator.runs import create
from rigci.orchestrator.store import runs

SKIP = object()

HOST = """
on: push
jobs:
  test:
    steps: [{gtest: "*_test", name: tests}]
"""
STOPS = "./until-one-fails"
FAIL_FAST = f"jobs: {{test: {{steps: [{{test: {STOPS}, name: tests}}]}}}}"
DEVICE = HOST + "    device: {soc: SM8650}\n"
BUILT = """
on: push
jobs:
  build:
    steps: [{run: make, name: make}]
  test:
    needs: build
    steps: [{gtest: "*_test", name: tests}]
"""


@dataclass(frozen=True)
class Turn:
    assignment: object
    after: tuple
    """The tests that ran before it in its process."""
    count: int
    """How often the test has run on this commit, this time included."""
    number: int
    """Which try this is in its workspace."""
    step: str


def passes(turn):
    return None


def fails(message="boom"):
    return lambda turn: message


def fails_first(times, message="boom"):
    return lambda turn: message if turn.count <= times else None


def fails_every(nth, message="boom"):
    """On its first try, and on every nth after that."""
    return lambda turn: message if turn.count % nth == 1 else None


def fails_after(test, message="polluted"):
    return lambda turn: message if test in turn.after else None


def fails_on(serial, message="the DSP did not answer"):
    return lambda turn: message if turn.assignment.device == serial else None


def breaks(*lines, reason=Reason.STEP_FAILED):
    """A step's end; `exit code` lines are not specific."""
    errors = tuple(ErrorLine(text=line, specific="exit code" not in line) for line in lines)
    return {"status": Status.FAILED, "reason": reason, "errors": errors, "message": "exit code 1"}


class Project:
    def __init__(self, rig):
        self.rig = rig
        self.scripts = {}
        self.counts = Counter()
        self.played = []

    def commit(self, tests=None, flow=None, steps=None, metrics=None, files=None):
        """`steps` has, by name, a step's end or a function of the assignment that gives it."""
        files = {"serial": str(len(self.scripts)), **(files or {})}
        sha = self.rig.repo.commit(files | ({".rigci/ci.yml": flow} if flow else {}))
        self.scripts[sha] = (tests or {}, steps or {}, metrics or (lambda assignment: {}))
        return sha

    def change(self, *args, branch="change", start="main", **kwargs):
        self.rig.repo.git("checkout", "-q", "-B", branch, start)
        sha = self.commit(*args, **kwargs)
        self.rig.repo.git("checkout", "-q", "main")
        return sha

    def play(self):
        self.played += self.rig.play(self.outcome)

    def run(self, **request):
        run = self.rig.trigger(**request)
        self.play()
        return self.rig.report(run)

    def check(self, branch="change", **request):
        return self.run(ref=branch, base="main", **request)

    def pull(self, number, commit, fork=False, branch="change"):
        farm = self.rig.farm
        mirror = farm.mirror("project")
        target = mirror.fetch()["refs/heads/main"]
        origin = Origin(repo="project", commit=commit, actor="author", branch=branch)
        origin = replace(origin, event=Event.PULL_REQUEST, pr=number, fork=fork)
        run = create.start_run(farm, create.against(mirror, origin, target, "main", "main"), "ci")
        if fork:
            create.approve_run(farm, run, "maintainer")
        self.play()
        return self.rig.report(run)

    def on(self, commit, job=None):
        """The assignments played on a commit."""
        return [a for a in self.played if a.commit == commit and job in (None, a.spec.job.name)]

    def hidden_runs(self):
        with self.rig.farm.read() as db:
            every = runs.changed_since(db, 0)
        return sorted(
            (run for run in every if run.purpose is Purpose.EXPERIMENT), key=lambda r: r.id
        )

    def outcome(self, assignment):
        _, ends, metrics = self.scripts[assignment.commit]
        results, tries = [], []
        for index, step in enumerate(assignment.spec.job.steps):
            end = ends.get(step.name, {"status": Status.PASSED})
            end = end(assignment) if callable(end) else end
            bad = [one for one in results if one.reason]
            if bad and not (step.kind.runs_tests and all(one.kind != "run" for one in bad)):
                end = {"status": Status.SKIPPED}
            elif step.kind.runs_tests:
                own, ended = self._test(assignment, index, step)
                tries += own
                end = ended | end if end.get("reason") else ended
            elif end.get("errors"):
                log = self.rig.farm.log(assignment.attempt)
                end = end | {"log_offset": log.size}
                log.append(log.size, "".join(f"{one.text}\n" for one in end["errors"]).encode())
            results.append(StepResult(index=index, kind=step.kind, name=step.name, **end))
        reason = next((one.reason for one in results if one.reason), None)
        return Outcome(
            status=Status.FAILED if reason else Status.PASSED,
            reason=reason,
            steps=results,
            tries=TryBatch(tries=tries),
            metrics=metrics(assignment),
        )

    def _test(self, assignment, index, step):
        selection = assignment.spec.selection
        listed = list(self.scripts[assignment.commit][0])[assignment.shard - 1 :: assignment.shards]
        files = {test.partition("::")[0] for test in selection.tests}
        chosen = [test for test in listed if not files or test in (*selection.tests, *files)]
        if step.kind == "test" and selection.tests:
            chosen = [test for test in selection.tests if test in listed]
        retries = step.retries if selection.retries is None else selection.retries
        if selection.list_only and step.kind != "test":
            cases = [Case(id=test, status=CaseStatus.SKIPPED) for test in listed]
            return [Try(case=case, step=index) for case in cases], {"status": Status.PASSED}
        tries = []
        for number in range(1, selection.repeat + 1):
            for place, test in enumerate(chosen):
                tries.append(self._try(assignment, index, test, chosen[:place], number))
                if step.command == STOPS and tries[-1].case.status == CaseStatus.FAILED:
                    break
        for number in range(2, retries + 2 if selection.repeat == 1 else 0):
            for test in self._failing(tries):
                one = self._try(assignment, index, test, (), number)
                tries.append(replace(one, alone=test != chosen[0]))
        executed = {one.case.id for one in tries if one.case.status != CaseStatus.SKIPPED}
        end = {
            "status": Status.PASSED,
            "executed": {"": len(executed)} if chosen or not selection.tests else {},
        }
        if self._failing(tries):
            reach = Reach.UNKNOWN if step.kind == "test" else Reach.END
            end |= {"status": Status.FAILED, "reason": Reason.TESTS_FAILED, "reach": reach}
        return tries, end

    def _failing(self, tries):
        fine = {one.case.id for one in tries if one.case.status != CaseStatus.FAILED}
        return [test for test in dict.fromkeys(one.case.id for one in tries) if test not in fine]

    def _try(self, assignment, index, test, after, number):
        self.counts[assignment.commit, test] += 1
        count, step = self.counts[assignment.commit, test], assignment.spec.job.steps[index]
        turn = Turn(assignment, tuple(after), count, number, step.name)
        answer = self.scripts[assignment.commit][0][test](turn)
        status = {None: CaseStatus.PASSED, SKIP: CaseStatus.SKIPPED}.get(answer, CaseStatus.FAILED)
        message = answer if status is CaseStatus.FAILED else ""
        case = Case(id=test, status=status, message=message, duration=len(test), group="unit_test")
        return Try(case=case, step=index, number=number)


def verdicts(report, job=None):
    return {
        failure.test or failure.metric or failure.step: failure.verdict
        for one in report.jobs
        if job in (None, one.name)
        for failure in one.failures
    }


def evidence(report):
    (failure,) = [failure for job in report.jobs for failure in job.failures]
    return failure.evidence
