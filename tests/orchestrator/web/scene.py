"""A farm with something on every page: history on main, a pull request, a fork and a busy lab."""

import contextlib
from dataclasses import dataclass

import pytest

from rigci.flows.wire.cases import Case, CaseStatus, Try
from rigci.flows.wire.outcome import Outcome, Reach, StepResult, TryBatch
from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator.runs.cron import Cron
from tests.github import SECRET, TOKEN
from tests.orchestrator.harness import phone
from tests.orchestrator.hub import running_hub

FLOW = """
on: {push: {branches: [main]}, pull_request: {}}
inputs:
  level: {default: O2, options: [O2, O3], description: How hard to optimise}
  note: {default: ""}
jobs:
  build:
    steps: [run: make]
    artifacts: [out/*]
  test:
    needs: build
    matrix: {soc: [SM8650, SM8750]}
    device: {soc: "${{ matrix.soc }}"}
    steps: [test: ./tests]
"""
NIGHTLY = 'on: {schedule: [{cron: "0 2 * * *"}]}\njobs: {soak: {steps: [run: ./soak]}}\n'
TESTS = ("Relu.Clamps", "Conv.Pads", "Pool.Reuse")
DOCS = {
    "docs/index.html": (
        b'<link rel="stylesheet" href="style/site.css"><h1>Manual</h1><img src="dot.svg">'
        b'<a href="api/">API</a><script type="module" src="app.js"></script>'
    ),
    "docs/style/site.css": b"h1 { color: rgb(1, 2, 3) }",
    "docs/dot.svg": b'<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>',
    "docs/app.js": b'document.querySelector("h1").textContent += " with a script"',
    "docs/api/index.html": b"<h1>The API</h1>",
}


def finish_tests(rig, assignment, failing=(), message="expected 6, got 7", seconds=30, **facts):
    """End an attempt as a test step does, with a log that the failures point into."""
    log, tries = b"==> ./tests\n", []
    for test in dict.fromkeys([*TESTS, *failing]):
        log += b"".join(b"setting up part %d\n" % part for part in range(30))
        bad = test in failing
        case = Case(
            id=test,
            status=CaseStatus.FAILED if bad else CaseStatus.PASSED,
            duration=seconds / len(test),
            message=message if bad else "",
        )
        tries.append(Try(case=case, step=0, log_offset=len(log) if bad else None))
        line = f"\x1b[31m[ FAILED ]\x1b[m {test}: {message}" if bad else f"[ OK ] {test}"
        log += f"{line}\n".encode()
    ending = {"status": Status.PASSED}
    if failing:
        ending = {"status": Status.FAILED, "reason": Reason.TESTS_FAILED}
    reach = Reach.END if failing else None
    step = StepResult(
        index=0,
        kind="test",
        name="./tests",
        duration=seconds,
        executed={"": len(tries)},
        reach=reach,
        **ending,
    )
    rig.farm.log(assignment.attempt).append(0, log)
    rig.finish(assignment, Outcome(steps=(step,), tries=TryBatch(tries=tries), **ending, **facts))


def finish_build(rig, assignment, files=DOCS, **facts):
    kept = tuple(rig.upload(assignment, path, data) for path, data in files.items())
    step = StepResult(index=0, kind="run", name="make", status=Status.PASSED, duration=30)
    rig.finish(assignment, Outcome(status=Status.PASSED, steps=(step,), artifacts=kept, **facts))


def work(rig, failing=(), seconds=30, by_commit=None, **facts):
    """Run whatever is on offer. `facts` go into the tests' outcomes."""
    rig.settle()
    while rig.offered():
        claimed = [rig.claim() for _ in rig.offered()]
        rig.wait(seconds)
        for assignment in claimed:
            if assignment.spec.job.runs_tests:
                own = (by_commit or {}).get(assignment.commit, failing)
                finish_tests(rig, assignment, own, seconds=seconds, **facts)
            else:
                finish_build(rig, assignment)


@contextlib.contextmanager
def lab_hub(folder, files=None, **settings):
    files = files or {".rigci/ci.yml": FLOW, ".rigci/nightly.yml": NIGHTLY}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GH_TOKEN", TOKEN)
        patch.setenv("GH_HOOK_SECRET", SECRET)
        with running_hub(folder, files, **settings) as hub:
            phones = [phone("p1", battery=81, temperature=33.5), phone("p2", "SM8750")]
            hub.worker("lab", *phones, phone("spare", "SM8550"))
            Cron(hub.farm, "project").duty().step()
            yield hub


def push(hub, title, failing=(), **facts):
    commit = hub.repo.commit({"change.txt": title}, title)
    hub.poll()
    work(hub, failing, **facts)
    return commit


@dataclass
class Scene:
    green: str
    red: str
    pull: int
    run: object
    """The pull request's: Relu.Clamps is new, and Conv.Pads is broken on main."""
    fork_run: int

    @property
    def build(self):
        return self.run.jobs[0]

    @property
    def test(self):
        return self.run.jobs[1]


def stage(hub):
    green = push(hub, "Add the kernels", metrics={"latency_ms": (10,)})
    red = push(hub, "Pad in place", ["Conv.Pads"], metrics={"latency_ms": (12,)})
    pull = hub.open(title="Clamp at seven")
    summary = "| a | b |\n|--|--:|\n| **fast** | 2 |"
    work(hub, ["Relu.Clamps", "Conv.Pads"], by_commit={red: ["Conv.Pads"]}, summary=summary)
    fork = hub.open(author="stranger", files={"fork.txt": "new"})
    run = hub.report(hub.runs(pr=pull)[-1].id)
    return Scene(green, red, pull, run, hub.runs(pr=fork)[-1].id)
