"""Lists of tests, mutes, recorded durations and the last green commit."""

from contextlib import closing
from datetime import timedelta

import pytest

from rigci.flows.errors import InputError
from rigci.flows.wire.cases import Counts
from rigci.flows.wire.history import MuteRequest
from rigci.flows.wire.status import Event
from rigci.orchestrator.model.records import Origin
from rigci.orchestrator.runs import cancel, create
from rigci.orchestrator.store import audit, history, listings, rollups, runs
from rigci.orchestrator.triage import mutes
from rigci.orchestrator.triage.green import last_green
from rigci.orchestrator.web.repos import board
from tests.orchestrator.harness import Rig, phone
from tests.orchestrator.project import (
    DEVICE,
    HOST,
    Project,
    fails,
    fails_first,
    fails_on,
    passes,
    verdicts,
)


def overview(rig, **options):
    with rig.farm.read() as db:
        return history.overview(db, rig.time, **options)


def mute(rig, test, days=1):
    with rig.farm.write() as db:
        wish = MuteRequest(test=test, until=rig.time + timedelta(days=days), reason="driver bug")
        mutes.mute(rig.farm, db, wish, "admin")


def test_flakiest_slowest_and_failing_since(any_project, any_rig):
    commits = []
    for broken, rare in [(passes, passes), (fails(), fails_first(1)), (fails(), passes)]:
        tests = {"often": fails_first(1), "rare": rare, "broken": broken, "the_100%_slow": passes}
        commits.append(any_project.commit(tests, HOST))
        any_project.run()
    found = overview(any_rig)
    assert [(s.test, s.flakes, s.runs) for s in found.flakiest] == [("often", 3, 3), ("rare", 1, 3)]
    assert (found.slowest[0].test, found.slowest[0].duration) == (
        "the_100%_slow",
        pytest.approx(13),
    )
    assert [(s.test, s.failing_since) for s in found.failing] == [("broken", commits[1])]
    assert [s.test for s in overview(any_rig, search="%").slowest] == ["the_100%_slow"]
    assert not overview(any_rig, repos=["another"]).slowest

    any_project.change({"broken": passes, "rare": fails()})
    any_project.check()
    assert overview(any_rig).failing[0].test == "broken"
    any_project.commit({"broken": passes})
    any_project.run()
    assert not overview(any_rig).failing
    with any_rig.farm.write() as db:
        rollups.forget_before(db, any_rig.time + timedelta(1))
        assert not history.search(db, "")


def test_a_run_that_ends_late_does_not_undo_a_later_one(project, rig):
    project.commit({"t": fails()}, HOST)
    rig.trigger()
    slow = rig.claim()
    project.commit({"t": passes})
    project.run()
    rig.finish(slow, project.outcome(slow))
    assert not overview(rig).failing


def test_rerunning_an_old_commit_says_nothing_of_the_branch(project, rig):
    project.commit({"t": passes}, HOST)
    again = project.run().id
    broken = project.commit({"t": fails()})
    project.run()
    for _ in range(2):
        again = create.rerun(rig.farm, again, "ann")
        rig.play(project.outcome)
        assert [one.failing_since for one in overview(rig).failing] == [broken]


def test_a_fork_leaves_no_trace_in_the_lists(project, rig):
    project.commit({"t": passes}, HOST)
    project.pull(1, project.change({"advert": fails_first(1)}), fork=True)
    assert not overview(rig).slowest


def test_one_tests_history_by_device(any_project, any_rig):
    any_project.commit({"t": fails_on("p2")}, DEVICE)
    for serial in ("p1", "p1", "p2"):
        any_rig.worker("lab", phone(serial))
        any_project.run()
    with any_rig.farm.read() as db:
        found = history.of_test(db, any_rig.time, "t")
    by_device = {row.device: row.tests for row in found.devices}
    assert by_device == {"p1": Counts(passed=2), "p2": Counts(failed=1)}
    assert [(e.run, e.tries) for e in found.executions] == [(3, 3), (2, 1), (1, 1)]
    assert [(s.soc, s.runs) for s in found.series] == [("SM8650", 3)]


def test_shards_get_the_recorded_durations(project, rig):
    rig.worker("lab", phone("p1"))
    project.commit({"a": passes, "long": passes}, DEVICE + "    shards: 2\n")
    project.run()
    project.run()
    assert [a.durations for a in project.played] == [{}] * 2 + [{"a": 1, "long": 4}] * 2


def test_a_mute_covers_one_exact_test_until_it_ends(any_project, any_rig):
    any_project.commit({"test_add": passes, "test_add_relu": passes}, HOST)
    any_project.run()
    mute(any_rig, "test_add_relu")
    any_project.change({"test_add": fails(), "test_add_relu": fails()})
    assert verdicts(any_project.check()) == {"test_add": "new", "test_add_relu": "unstable"}
    any_project.change({"test_add": passes, "test_add_relu": fails()})
    assert not any_project.check().blocking
    any_rig.time += timedelta(days=1)
    any_rig.beat("host")
    assert verdicts(any_project.check()) == {"test_add_relu": "new"}


def test_a_mute_covers_subtests_but_no_twins(project, rig):
    project.commit({"map": passes}, HOST)
    project.run()
    mute(rig, "map")
    project.change({"map [subtest: huge]": fails(), "map [twin: 1 of 2]": fails()})
    assert verdicts(project.check()) == {
        "map [subtest: huge]": "unstable",
        "map [twin: 1 of 2]": "new",
    }


def test_muting_and_unmuting_are_audited(project, rig):
    project.commit({"t": fails()}, HOST)
    mute(rig, "t")
    assert "muted by admin until 2030-01-02" in project.run().jobs[0].failures[0].evidence
    with rig.farm.write() as db:
        mutes.unmute(rig.farm, db, "t", None, "boss")
        trail = [(entry.actor, entry.action) for entry in audit.newest(db, 5)]
        with pytest.raises(InputError, match="is not muted"):
            mutes.unmute(rig.farm, db, "t", None, "boss")
        with pytest.raises(InputError, match="no repository"):
            mutes.unmute(rig.farm, db, "t", "another", "boss")
    assert trail == [("boss", "unmute"), ("admin", "mute")]
    assert project.run().blocking


def test_a_mute_in_the_past_or_of_part_of_an_id_is_refused(project, rig):
    project.commit({"relu_test::Relu.Clamps": passes}, HOST)
    project.run()
    with pytest.raises(InputError, match="in the past"):
        mute(rig, "relu_test::Relu.Clamps", days=-1)
    with pytest.raises(InputError, match=r"did you mean relu_test::Relu\.Clamps"):
        mute(rig, "Relu.Clamps")


def green(rig):
    return last_green(rig.farm, "project").commit


def test_last_green_needs_every_push_flow_to_have_really_passed(project, rig):
    assert green(rig) is None
    docs = "on: {push: {paths: [docs/**]}}\njobs: {docs: {steps: [{run: x}]}}"
    older = project.commit({"t": passes}, HOST, files={".rigci/docs.yml": docs})
    good = project.commit({"t": passes})
    for ref in (good, older):
        project.run(ref=ref), project.run(ref=ref, flow="docs")
    project.commit({"t": passes})
    project.run()
    assert green(rig) == good
    project.run(flow="docs", jobs=("docs",))
    assert green(rig) == good
    project.commit({"t": fails()})
    project.run(), project.run(flow="docs")
    project.change({"t": passes})
    project.run(ref="change"), project.run(ref="change", flow="docs")
    assert green(rig) == good


def test_a_manual_run_that_lacks_the_push_jobs_is_not_green(project, rig):
    project.commit({"t": passes}, HOST + "  more: {only: [push], steps: [{run: x}]}\n")
    assert project.run().status == "passed"
    assert green(rig) is None


def test_the_config_chooses_the_flows_for_last_green(tmp_path):
    with closing(Rig(tmp_path, repo_config={"green": {"flows": ["ci"]}})) as rig:
        rig.worker("host")
        project = Project(rig)
        commit = project.commit({"t": passes}, HOST, files={".rigci/other.yml": HOST})
        project.run()
        assert green(rig) == commit


def test_a_later_pass_with_fewer_jobs_leaves_a_commit_green(project, rig):
    commit = project.commit({"t": passes}, HOST + "  publish: {only: push, steps: [{run: up}]}\n")
    rig.farm.mirror("project").fetch()
    origin = Origin(repo="project", commit=commit, actor="push", event=Event.PUSH, branch="main")
    create.start_run(rig.farm, origin, "ci")
    project.play()
    project.run()
    assert last_green(rig.farm, "project").commit == commit


def standing(rig, branch="main"):
    """The newest commit's cells on the board, and the badge."""
    cells = board(rig.farm, "project", branch, 0).rows[0].cells.values()
    with rig.farm.read() as db:
        badge = listings.newest_on_branch(db, "project", "ci", branch)
    return [cell.status for cell in cells], badge and badge[0]


def test_a_pass_of_the_same_commit_elsewhere_does_not_mend_a_branch(any_project, any_rig):
    project, rig = any_project, any_rig
    good = project.commit({"t": passes}, HOST)
    project.run()
    bad = project.commit({"t": fails()})
    project.run()
    project.scripts[bad][0]["t"] = passes
    rig.repo.git("branch", "topic")
    rig.repo.git("tag", "v1")
    passed = [project.run(ref=ref) for ref in ("topic", "v1", bad)]
    passed.append(project.pull(1, bad, fork=True, branch="main"))

    assert {run.status for run in passed} == {"passed"}
    assert (green(rig), standing(rig)) == (good, (["failed"], "failed"))
    assert standing(rig, "topic") == (["passed"], "passed")
    assert [one.failing_since for one in overview(rig).failing] == [bad]
    with rig.farm.read() as db:
        assert [run.commit for run in runs.search(db, branch="main")] == [bad, good]
        assert len(runs.search(db, branch="main", pr=1)) == 1


def test_a_failure_or_cancel_of_the_same_commit_elsewhere_does_not_spoil_a_branch(project, rig):
    commit = project.commit({"t": passes}, HOST)
    project.run()
    project.scripts[commit][0]["t"] = fails()
    rig.repo.git("branch", "topic")
    assert project.run(ref="topic").status == "failed"
    cancel.cancel_run(rig.farm, rig.trigger(ref="topic"), "the deletion of the branch")
    rig.settle()
    assert (green(rig), standing(rig)) == (commit, (["passed"], "passed"))
    assert not overview(rig).failing


def test_a_commit_that_only_another_branch_tested_is_not_green(project, rig):
    project.commit({"t": passes}, HOST)
    rig.repo.git("branch", "topic")
    project.run(ref="topic")
    assert (green(rig), standing(rig)) == (None, ([], None))
