"""What red and much-repeated runs cost: the base's builds, long messages, and runs on a commit."""

import pytest

from rigci.flows.wire.outcome import Progress
from rigci.flows.wire.status import Status
from rigci.orchestrator.lab.attempts import record_progress, record_tries
from rigci.orchestrator.reports.run import case_reports
from rigci.orchestrator.runs.cancel import cancel_run
from rigci.orchestrator.store import attempts, jobs, listings, runs
from rigci.orchestrator.triage import verdicts as storing
from rigci.orchestrator.triage.green import last_green
from rigci.orchestrator.web.repos import board
from tests.orchestrator.harness import phone
from tests.orchestrator.lab.test_scale import counted
from tests.orchestrator.project import BUILT, HOST, fails, passes, verdicts


def begin(project, flow, test):
    """Returns the base, the change's run, and its test job's assignment, which is running."""
    base, rig = project.commit({"a": passes, "b": passes}, flow), project.rig
    project.change({"a": test, "b": passes})
    run = rig.trigger(ref="change", base="main")
    build = rig.claim("build")
    rig.finish(build, project.outcome(build))
    return base, run, rig.claim("test")


def tell(project, running, sign):
    rig, outcome = project.rig, project.outcome(running)
    with rig.farm.write() as db:
        attempt = attempts.get(db, running.attempt)
        if sign == "a test":
            record_tries(db, attempt, outcome.tries)
        elif sign == "a step":
            record_progress(rig.farm, db, attempt, Progress(steps=outcome.steps))
    rig.settle()
    return outcome


@pytest.mark.parametrize("sign", ["a test", "a step", "a shard"])
def test_the_base_is_built_once_from_the_first_failure_on(project, sign):
    rig = project.rig
    base, run, running = begin(project, BUILT + "    shards: 2\n", fails())
    other, outcome = rig.claim("test"), tell(project, running, sign)
    if sign == "a shard":
        rig.finish(running, outcome)
    early = rig.claim("build")
    assert early.commit == base
    if sign != "a shard":
        rig.finish(running, outcome)
    rig.finish(other, project.outcome(other))
    rig.finish(early, project.outcome(early))
    project.play()
    assert verdicts(rig.report(run)) == {"a": "new"}
    assert not project.on(base, "build")


@pytest.mark.parametrize("case", ["green", "the build needs a device"])
def test_nothing_is_spent_early(project, case):
    project.rig.worker("host", phone("p1"))
    flow = BUILT.replace("  build:\n", "  build:\n    device: {soc: SM8650}\n")
    flow, test = (BUILT, passes) if case == "green" else (flow, fails())
    tell(project, begin(project, flow, test)[2], "a test")
    assert not project.hidden_runs()


def test_an_early_build_ends_with_the_run_that_wanted_it(any_project):
    rig = any_project.rig
    _, run, running = begin(any_project, BUILT, fails())
    outcome = tell(any_project, running, "a test")
    assert rig.offered("build")
    cancel_run(rig.farm, run, "ann")
    rig.finish(running, outcome)
    assert [hidden.status for hidden in any_project.hidden_runs()] == ["cancelled"]


def test_a_job_keeps_whole_messages_as_far_as_there_is_room(project, monkeypatch):
    monkeypatch.setattr(storing, "_ROOM", 5000)
    long = {name: f"{name}\n" + "a line of output\n" * 120 for name in ("KeyError", "OSError")}
    messages = [long["KeyError"]] * 4 + [long["OSError"]]
    project.commit({f"t{n}": fails(text) for n, text in enumerate(messages)}, HOST)
    (job,) = project.run().jobs
    assert [one.message in messages for one in job.failures] == [True, False, False, False, True]
    assert max(len(one.message) for one in job.failures[1:4]) <= 800
    assert len({one.symptom for one in job.failures}) == 2
    with project.rig.farm.read() as db:
        assert [case.message for case in case_reports(db, jobs.get(db, job.id))] == messages


def test_the_board_and_the_green_commit_read_no_more_for_more_runs(project, monkeypatch):
    monkeypatch.setattr(runs, "_ALIKE", 1)
    commit, farm, costs = project.commit({"a": passes}, HOST), project.rig.farm, []
    for _ in range(2):
        newest = [project.run() for _ in range(2)][-1]
        with counted(project.rig) as cost:
            assert last_green(farm, "project").commit == commit
            (cell,) = board(farm, "project", "main", 0).rows[0].cells.values()
        assert cell.run_id == newest.id
        costs.append(cost)
    assert costs[0]["statements"] == costs[1]["statements"]
    assert costs[0]["rows"] == costs[1]["rows"]


def test_only_runs_that_ended_alike_overtake_one_another(project, monkeypatch):
    monkeypatch.setattr(runs, "_ALIKE", 1)
    commit, farm = project.commit({"a": passes}, HOST), project.rig.farm
    ids = [project.run().id for _ in range(3)]
    for status in (Status.FAILED, Status.CANCELLED, Status.CANCELLED, Status.CANCELLED):
        ids.append(project.rig.trigger())
        with farm.write() as db:
            runs.update(db, ids[-1], farm.now(), status=status, finished=farm.now())
    with farm.read() as db:
        assert [one for one in ids if runs.get(db, one).overtaken] == [ids[1], ids[5]]
        assert [run.id for run in listings.ended_runs(db, "project", "main", [commit])] == [
            ids[n] for n in (0, 2, 3)
        ]
    assert last_green(farm, "project").commit is None
