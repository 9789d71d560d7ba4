"""A job's way from its needs to its end, on both databases."""

import pytest

from rigci.flows.errors import ConflictError, InputError, NotFoundError
from rigci.flows.wire.outcome import Outcome
from rigci.orchestrator.reports.run import artifact_reports
from rigci.orchestrator.runs import cancel, create
from rigci.orchestrator.store import jobs
from rigci.orchestrator.triage import judge
from tests.orchestrator.harness import failed, lost_device, passed, phone, ran

CHAIN = """
    jobs:
      build:
        matrix: {soc: [A, B]}
        steps: [{run: make}]
        artifacts: [out/*]
      test:
        needs: build
        steps: [{test: check}]
      lint:
        steps: [{run: lint}]
"""
ON_DEVICE = """
    jobs:
      test:
        device: {soc: SM8650}
        shards: 2
        queue-timeout: 2m
        steps: [{test: check}]
"""


def start(rig, flow, *devices, **request):
    rig.repo.commit({".rigci/ci.yml": flow})
    rig.worker("w", *devices)
    return rig.trigger(**request)


def states(rig, run):
    return {job.name: (job.status, job.reason, job.blocking) for job in rig.report(run).jobs}


def test_a_job_gets_the_artifacts_of_its_needs(any_rig):
    rig = any_rig
    run = start(rig, CHAIN)
    assert rig.job(run, "test").waiting_for == "build (A), build (B)"
    files = []
    for soc in "AB":
        build = rig.claim(f"build ({soc})")
        files.append(rig.upload(build, f"out/{soc}", soc.encode()))
        rig.finish(build, passed(artifacts=files[-1:]))
    test = rig.claim("test")
    assert list(test.spec.artifacts) == files
    rig.finish(test, ran({"a": "passed"}))
    assert (rig.report(run).status, rig.report(run).blocking) == ("running", True)
    rig.play()
    assert (rig.report(run).status, rig.report(run).blocking) == ("passed", False)


def test_two_different_files_for_one_path_fail_the_job_that_needs_them(rig):
    run = start(rig, CHAIN)
    rig.play(lambda a: passed(artifacts=[rig.upload(a, "out/model", a.spec.job.name.encode())]))
    test = rig.job(run, "test")
    assert (test.status, test.reason, test.attempts) == ("failed", "artifact-conflict", ())
    assert "build (A) and build (B) made different files at out/model" in test.message


def test_no_shards_artifact_hides_anothers(any_rig):
    rig = any_rig
    run = start(rig, "jobs: {a: {shards: 2, artifacts: '*', steps: [{run: make}]}}")

    def made(assignment):
        contents = {"log": b"x" * assignment.shard, "same": b"same"}
        return passed(artifacts=[rig.upload(assignment, *file) for file in contents.items()])

    rig.play(made)
    with rig.farm.read() as db:
        files = artifact_reports(rig.farm, db, jobs.of_run(db, run))
    sizes = {file.path: file.size for file in files}
    assert sizes == {"log": 2, "same": 4, "shard-1/log": 1, "shard-2/log": 2}


def test_a_failed_need_skips_and_blocks_but_stops_no_other_job(any_rig):
    run = start(any_rig, CHAIN)
    any_rig.play(lambda a: failed() if a.spec.job.name == "build (A)" else passed())
    assert states(any_rig, run) == {
        "build (A)": ("failed", "step-failed", True),
        "build (B)": ("passed", None, False),
        "test": ("skipped", "needs-failed", True),
        "lint": ("passed", None, False),
    }
    assert any_rig.report(run).status == "failed"


def test_only_the_lost_shard_is_redone_and_on_another_device(any_rig):
    rig = any_rig
    run = start(rig, ON_DEVICE, phone("p1"), phone("p2"))
    first, second = rig.claim(), rig.claim()
    rig.finish(first, lost_device())
    assert not rig.offered()
    rig.finish(second, ran({"b": "passed"}))
    (redo,) = rig.play(lambda _: ran({"a": "passed"}))
    assert (redo.shard, redo.device) == (first.shard, second.device)
    job = rig.job(run)
    assert [attempt.status for attempt in job.attempts] == ["error", "passed", "passed"]
    assert (job.status, job.blocking, job.tests.passed) == ("passed", False, 2)


def test_work_is_redone_three_times_at_most(rig):
    run = start(rig, ON_DEVICE.replace("shards: 2", "shards: 1"), phone("p1"))
    assert len(rig.play(lambda _: lost_device())) == 4
    assert states(rig, run) == {"test": ("error", "device-lost", True)}


def test_losing_the_last_device_ends_the_job_without_the_whole_queue_timeout(rig):
    run = start(rig, ON_DEVICE, phone("p1"))
    rig.finish(rig.claim(), ran({"a": "passed"}))
    second = rig.claim()
    rig.worker("w", phone("p1", state="quarantined", detail="no answer"))
    rig.finish(second, lost_device())
    rig.wait(21)
    assert states(rig, run) == {"test": ("error", "device-lost", True)}


def test_a_shard_that_never_ran_is_no_pass(rig):
    run = start(rig, ON_DEVICE, phone("p1"))
    first = rig.claim()
    rig.worker("w")
    rig.finish(first, ran({"a": "passed"}))
    rig.wait(150)
    assert states(rig, run) == {"test": ("error", "no-device", True)}


def test_the_queue_timeout_runs_only_while_nothing_could_serve(any_rig):
    rig = any_rig
    run = start(rig, ON_DEVICE, phone("p1", state="resting", detail="47 °C"), phone("p2", "SM8750"))
    rig.wait(100)
    assert rig.job(run).waiting_for == "a device with the SoC SM8650: p1 is resting (47 °C)"
    rig.worker("w", phone("p1"), phone("p2", "SM8750"))
    rig.settle()
    running = rig.claim()
    rig.wait(200)
    rig.worker("w", phone("p2", "SM8750"))
    rig.finish(running)
    rig.wait(100)
    assert not rig.job(run).status.finished
    rig.wait(60)
    assert states(rig, run) == {"test": ("error", "no-device", True)}
    assert "p1 is detached" in rig.job(run).message


@pytest.mark.parametrize("scope", ["farm", "local"])
@pytest.mark.parametrize("state", ["resting", "locked", "checking"])
def test_a_device_that_never_gets_ready_is_waited_for_until_the_queue_timeout(rig, state, scope):
    if scope == "local":
        rig.farm.scope = "local-1"
    run = start(rig, ON_DEVICE, phone("p1", state=state, detail="the cause"))
    rig.wait(100)
    assert rig.job(run).status == "queued"
    rig.wait(60)
    assert states(rig, run) == {"test": ("error", "no-device", True)}
    assert f"p1 is {state} (the cause)" in rig.job(run).message


def test_a_shard_goes_back_to_the_device_that_lost_it_if_the_other_never_wakes(rig):
    flow = ON_DEVICE.replace("shards: 2", "shards: 1")
    start(rig, flow, phone("p1"), phone("p2", state="resting"))
    rig.finish(rig.claim(), lost_device())
    rig.wait(100)
    assert not rig.offered()
    rig.wait(25)
    assert rig.claim().device == "p1"


def test_a_cancelled_job_holds_its_device_until_its_worker_has_stopped_it(any_rig):
    rig = any_rig
    run = start(rig, ON_DEVICE, phone("p1"))
    running, next_run = rig.claim(), rig.trigger()
    cancel.cancel_run(rig.farm, run, "ann")
    rig.wait(1)
    assert ("w", None) in rig.sent
    assert rig.beat("w").cancel == (running.attempt,)
    assert (rig.report(run).status, rig.offered()) == ("running", [])
    rig.finish(running, Outcome(status="cancelled"))
    assert states(rig, run) == {"test": ("cancelled", "cancelled", True)}
    assert (rig.job(run).message, rig.claim().run) == ("cancelled by ann", next_run)


def test_rerunning_failed_jobs_keeps_the_passes_that_still_hold(any_rig):
    rig = any_rig
    run = start(rig, CHAIN)
    with pytest.raises(ConflictError, match="is queued"):
        create.rerun(rig.farm, run, "ann")
    rig.play(lambda a: failed() if a.spec.job.name == "build (A)" else passed())
    again = create.rerun(rig.farm, run, "ann", failed_only=True)
    played = rig.play(lambda _: ran({"a": "passed"}))
    assert [one.spec.job.name for one in played] == ["build (A)", "test"]
    report = rig.report(again)
    assert (report.status, report.rerun_of) == ("passed", run)
    assert {job.name for job in report.jobs if job.cached} == {"build (B)", "lint"}
    assert rig.report(run).status == "failed"


@pytest.mark.parametrize(("test", "status"), [("a", "passed"), ("typo", "failed")])
def test_a_selected_test_must_execute_somewhere(rig, test, status):
    run = start(rig, CHAIN, tests=[test])
    played = rig.play(lambda a: ran({"a": "passed"}) if a.spec.job.name == "test" else passed())
    assert {one.spec.job.name for one in played if one.spec.selection.tests} == {"test"}
    assert rig.report(run).status == status


def test_a_fault_in_one_job_fails_it_and_spares_the_others(rig, monkeypatch):
    real = judge.judge
    monkeypatch.setattr(judge, "judge", lambda *a: 1 / 0 if a[3].name == "lint" else real(*a))
    rig.restart_scheduler()
    run = start(rig, CHAIN)
    rig.play(lambda _: ran({"a": "passed"}))
    assert states(rig, run)["lint"] == ("error", "incomplete", True)
    assert states(rig, run)["test"] == ("passed", None, False)


@pytest.mark.parametrize(
    ("request_", "error", "words"),
    [
        ({"flow": "cj"}, NotFoundError, "ci"),
        ({"ref": "nope"}, NotFoundError, "no branch, tag or commit 'nope'"),
        ({"ref": "--upload-pack=x"}, NotFoundError, "no branch, tag or commit"),
        ({"ref": "refs/pull/9/head"}, NotFoundError, "no pull request 9"),
        ({"base": "nope"}, NotFoundError, "'nope'"),
        ({"base": "orphan"}, InputError, "unrelated"),
        ({"inputs": {"x": "1"}}, InputError, "x"),
        ({"jobs": ["lint"], "tests": ["a"]}, InputError, "no test step"),
    ],
)
def test_a_wrong_request_names_its_cause(rig, request_, error, words):
    rig.repo.commit({".rigci/ci.yml": CHAIN})
    rig.repo.git("branch", "orphan", rig.repo.git("commit-tree", "HEAD^{tree}", "-m", "Alone"))
    with pytest.raises(error, match=words):
        rig.trigger(**request_)


def test_an_excused_failure_does_not_hide_a_selected_test_that_never_ran(rig):
    flow = "jobs: {t: {unstable: true, steps: [{test: check}]}}"
    run = start(rig, flow, tests=["a", "typo"])
    rig.play(lambda _: ran({"a": "failed"}))
    assert states(rig, run) == {"t": ("failed", "no-tests", True)}
    assert {(one.status, one.steps[0].status) for one in rig.job(run).attempts} == {("failed",) * 2}
