"""Concurrency groups, on flows and on jobs."""

import pytest

from rigci.flows.wire.outcome import Outcome
from rigci.flows.wire.status import Status
from rigci.orchestrator.model.records import Origin
from rigci.orchestrator.runs import create
from tests.orchestrator.project import HOST, fails, passes, verdicts

STEPS = "steps: [{run: x}]"
CANCELS = "{group: g, cancel-in-progress: true}"


def flow(outer=None, inner=None):
    job = f"concurrency: {inner}, " if inner else ""
    return (f"concurrency: {outer}\n" if outer else "") + f"jobs: {{a: {{{job}{STEPS}}}}}"


@pytest.mark.parametrize("level", ["outer", "inner"])
def test_one_runs_and_only_the_newest_waits(any_rig, level):
    rig = any_rig
    flows = {"ci": flow(**{level: "Prod"}), "other": flow(outer="prod")}
    rig.repo.commit({f".rigci/{name}.yml": text for name, text in flows.items()})
    rig.worker("host")
    first, replaced, last = rig.trigger(), rig.trigger(), rig.trigger("other")
    rig.restart_scheduler()
    running = rig.claim()
    assert (running.run, rig.offered()) == (first, [])
    report = rig.report(replaced)
    assert (report.status, report.blocking) == (Status.CANCELLED, True)
    assert f"run {last}, of the same concurrency group" in report.jobs[0].message
    assert rig.job(last).waiting_for == f"the concurrency group prod, which run {first} has"
    rig.finish(running)
    assert [one.run for one in rig.play()] == [last]


@pytest.mark.parametrize("level", ["outer", "inner"])
def test_the_newcomer_starts_once_what_it_cancels_has_stopped(rig, level):
    rig.repo.commit({".rigci/ci.yml": flow(**{level: CANCELS})})
    rig.worker("host")
    first = rig.trigger()
    running = rig.claim()
    second = rig.trigger()
    assert (rig.beat("host").cancel, rig.offered()) == ((running.attempt,), [])
    rig.finish(running, Outcome(status=Status.PASSED))
    assert (rig.report(first).status, rig.report(first).blocking) == (Status.CANCELLED, True)
    assert [one.run for one in rig.play()] == [second]


def test_runs_that_come_within_one_pass_keep_their_order(rig):
    commit = rig.repo.commit({".rigci/ci.yml": flow("g")})
    rig.worker("host")
    rig.farm.mirror("project").fetch()
    origin = Origin(repo="project", commit=commit, actor="a", branch="main")
    runs = [create.start_run(rig.farm, origin, "ci") for _ in range(4)]
    assert [one.run for one in rig.play()] == [runs[0], runs[3]]


def test_a_fork_and_a_working_tree_have_groups_of_their_own(rig):
    commit = rig.repo.commit({".rigci/ci.yml": flow(CANCELS, CANCELS)})
    rig.worker("host", forks=True)
    runs = [rig.trigger()]
    for number in (1, 2):
        origin = Origin(repo="project", commit=commit, actor="a", pr=number, fork=True)
        runs.append(create.start_run(rig.farm, origin, "ci"))
        if number == 1:
            create.approve_run(rig.farm, runs[-1], "maintainer")
    tried = Origin(repo="project", commit=commit, actor="a", branch="main", tried_by="a")
    runs.append(create.start_run(rig.farm, tried, "ci"))
    rig.settle()
    assert [one.run_id for one in rig.offered()] == runs


def test_a_deadlock_cancels_one_job(rig):
    flows = {
        f".rigci/{one}.yml": f"concurrency: {one}\njobs:\n  first: {{{STEPS}}}\n"
        f"  then: {{needs: first, concurrency: {other}, {STEPS}}}"
        for one, other in ("ab", "ba")
    }
    rig.repo.commit(flows)
    rig.worker("host")
    runs = [rig.trigger("a"), rig.trigger("b")]
    rig.play()
    assert sorted(rig.report(run).status for run in runs) == [Status.CANCELLED, Status.PASSED]
    assert any("deadlock" in rig.job(run, "then").message for run in runs)


def test_triage_runs_in_the_group_one_at_a_time_and_cancels_nothing(rig, project, monkeypatch):
    text = f"concurrency: ci\n{HOST}    concurrency: {CANCELS}\n"
    project.commit({"t": passes}, text)
    project.change({"t": fails()})
    play = project.outcome

    def alone(assignment):
        assert len(rig.live()) == 1
        return play(assignment)

    monkeypatch.setattr(project, "outcome", alone)
    checked, waiting = rig.trigger(ref="change", base="main"), rig.trigger()
    project.play()
    assert verdicts(rig.report(checked)) == {"t": "new"}
    assert any(one.experiment for one in project.played)
    assert (project.played[-1].run, rig.report(waiting).status) == (waiting, Status.PASSED)


def test_a_used_flow_keeps_its_groups_from_its_first_job_to_its_last(rig):
    used = f"concurrency: inner\njobs:\n  a: {{{STEPS}}}\n  b: {{needs: a, {STEPS}}}"
    call = "{matrix: {n: [1, 2]}, uses: ./.rigci/lib/used.yml, concurrency: 'n-${{ matrix.n }}'}"
    rig.repo.commit({".rigci/ci.yml": f"jobs: {{call: {call}}}", ".rigci/lib/used.yml": used})
    rig.worker("host")
    rig.trigger()
    order = [one.spec.job.name for one in rig.play()]
    assert order == [f"call ({n}) / {job}" for n in "12" for job in "ab"]


def test_a_group_comes_from_the_run(rig):
    group = "{group: 'g-${{ run.branch }}', cancel-in-progress: \"${{ run.branch != 'main' }}\"}"
    rig.repo.commit({".rigci/ci.yml": flow(group)})
    rig.repo.git("branch", "topic")
    rig.worker("host")
    runs = [rig.trigger(ref=ref) for ref in ("main", "topic", "main", "topic")]
    assert [one.run_id for one in rig.offered()] == [runs[0], runs[3]]
    assert [rig.report(run).status for run in runs[1:3]] == [Status.CANCELLED, Status.QUEUED]
