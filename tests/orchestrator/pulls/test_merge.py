"""A pull request tests its merge with the target's tip."""

import pytest

from rigci.flows.wire.status import Reason, Status
from rigci.orchestrator.operations import retention
from rigci.orchestrator.reports import html
from rigci.orchestrator.runs import create
from rigci.orchestrator.store import expiry
from rigci.orchestrator.triage import bisect
from tests.orchestrator.harness import failed, passed, ran
from tests.orchestrator.hub import flow

CI = ".rigci/ci.yml"
TESTS = flow(jobs=["unit"], step="test: ./unit")


def files_of(hub, assignment):
    return hub.farm.mirror("project").files(assignment.tested).keys()


def clash(hub):
    """A script in which the files `ours` and `theirs` fail together."""
    return lambda one: ran(
        {"t": "failed" if {"ours", "theirs"} <= files_of(hub, one) else "passed"}
    )


def move_main(hub, files):
    tip = hub.repo.commit(files)
    hub.hint(refs=True)
    hub.wait(20)
    return tip


@pytest.mark.parametrize(("test", "verdict"), [("merge", "failure"), ("head", "success")])
def test_two_changes_that_break_only_together(make_hub, test, verdict):
    hub = make_hub({CI: TESTS}, test=test)
    tip = hub.repo.commit({"theirs": ""})
    number = hub.open({"ours": ""}, onto=hub.main)
    played = hub.work(clash(hub))
    run = hub.report(1)
    assert (hub.verdict(number), run.commit) == (verdict, hub.head(number))
    if test == "head":
        assert (run.tested, run.base) == (run.commit, hub.main)
        return
    assert {(one.commit, one.tested) for one in played} == {(run.commit, run.tested), (tip, tip)}
    assert "1 new failure" in hub.comment(number)
    assert f"its merge `{run.tested[:10]}` with `{tip[:10]}` of `main`" in hub.comment(number)
    assert hub.github.states(run.tested) == {}


def test_the_targets_own_failures_and_deleted_tests_are_not_the_changes(make_hub):
    hub = make_hub({CI: TESTS, "test_old": "def old", "test_kept": "def kept"})
    hub.repo.commit({"test_old": None, "test_theirs": "def theirs"})
    number = hub.open({"ours": "mine"}, onto=hub.main)

    def script(one):
        tests = [path[5:] for path in files_of(hub, one) if path.startswith("test_")]
        return ran({test: "failed" if test == "theirs" else "passed" for test in tests})

    played = hub.work(script)
    assert (hub.verdict(number), played[0].edited) == ("success", ("mine",))
    assert hub.job(1).removed_tests == ()
    assert "rerun once the target branch has one" in hub.comment(number)


def test_a_moving_target_reruns_nothing_and_a_rerun_merges_afresh(make_hub):
    hub = make_hub({CI: TESTS + "  lint: {steps: [run: lint]}\n"})
    number = hub.open({"ours": ""})
    hub.work(lambda one: ran({"t": "passed"}) if one.spec.job.runs_tests else failed())
    hub.repo.commit({"other": ""})
    tip = move_main(hub, {"theirs": ""})
    assert "2 commits behind `main`" in hub.comment(number)
    hub.poll()
    hub.restart()
    assert len(hub.runs()) == 1
    hub.say(number, "maintainer", "@rigci rerun failed")
    hub.work(lambda one: clash(hub)(one) if one.spec.job.runs_tests else passed())
    assert (hub.report(hub.runs()[-1].id).base, hub.verdict(number)) == (tip, "failure")
    assert "behind" not in hub.comment(number)


def test_merging_the_first_of_a_stack_reruns_nothing(hub):
    first = hub.change({"first": ""})
    number = hub.open({"second": ""}, onto=first)
    hub.work()
    hub.repo.git("merge", "-q", "--no-ff", "-m", "Merge", first)
    hub.poll()
    assert (len(hub.runs()), hub.verdict(number)) == (1, "success")


def test_a_tip_that_is_dropped_by_force_excuses_nothing_more(make_hub):
    hub = make_hub({CI: TESTS})
    hub.repo.commit({"bug": ""})
    number = hub.open(onto=hub.main)

    def script(one):
        return ran({"t": "passed" if one.tested == hub.main else "failed"})

    hub.work(script)
    assert hub.verdict(number) == "success"
    hub.repo.git("reset", "-q", "--hard", hub.main)
    hub.hint(refs=True)
    hub.work(script)
    assert "1 new failure" in hub.comment(number)


def test_a_conflict_blocks_until_a_rerun_finds_it_gone(make_hub):
    hub = make_hub({CI: flow() + "    unstable: true\n", "a.cc": "1"})
    hub.repo.commit({"a.cc": "2", "@b": "2"})
    number = hub.open({"a.cc": "3", "@b": "3"}, onto=hub.main)
    assert hub.work() == []
    run = hub.report(1)
    assert (run.status, run.reason, run.blocking) == (Status.FAILED, Reason.MERGE_CONFLICT, True)
    assert [(job.reason, job.blocking) for job in run.jobs] == [(Reason.MERGE_CONFLICT, True)]
    assert run.conflicts == ("@b", "a.cc")
    with hub.farm.read() as db:
        page = html.render(hub.farm, db, 1)
    assert ("in @b, a.cc;" in page, "--from" in page) == (True, False)
    assert "conflicts with `main` in `@b`, `a.cc`" in hub.comment(number)
    assert "nothing else can be" in hub.say(number, "maintainer", f"@rigci waive {run.commit}")
    assert hub.states(number) == {"rigci": "failure", "rigci/ci": "failure"}
    hub.repo.commit({"a.cc": "1", "@b": None})
    create.rerun(hub.farm, 1, "ann")
    hub.work()
    assert hub.states(number) == {"rigci": "success", "rigci/ci": "success"}


def test_a_conflict_blocks_where_no_flow_applies(make_hub):
    hub = make_hub({"a": "1"})
    hub.repo.commit({"a": "2"})
    number = hub.open({"a": "3"}, onto=hub.main)
    assert hub.verdict(number) == "failure"
    assert "## ❌ Merge conflict" in hub.comment(number)


def test_flows_and_path_filters_are_those_of_the_merge(make_hub):
    text = "\n".join(map(str, range(20)))
    hub = make_hub({CI: flow("{pull_request: {paths: ['old/**']}}"), "old/a": text})
    moved = flow("{pull_request: {paths: ['new/**']}}", jobs=["build", "gained"])
    hub.repo.commit({CI: moved, "old/a": None, "new/a": text})
    number = hub.open({"old/a": text + "more"}, onto=hub.main)
    assert [one.spec.job.name for one in hub.work()] == ["build", "gained"]
    assert hub.verdict(number) == "success"


def test_every_flow_owes_the_jobs_that_the_target_has_gained(make_hub):
    hub = make_hub({CI: flow(), ".rigci/other.yml": flow(), ".rigci/gone.yml": flow()})
    number = hub.open()
    hub.work(lambda one: failed() if one.spec.flow == "gone" else passed())
    move_main(hub, {CI: flow(jobs=["build", "gained"]), ".rigci/gone.yml": None})
    for name in ("other", "gone"):
        create.rerun(hub.farm, hub.runs(flow=name)[0].id, "ann")
    hub.work()
    assert hub.verdict(number) == "failure"
    assert "`gained`; added after the tested merge" in hub.comment(number)
    hub.say(number, "maintainer", "@rigci rerun")
    hub.work()
    assert hub.verdict(number) == "success"


def test_a_flow_that_the_target_broke_is_said_to_be_the_targets(hub):
    hub.repo.commit({CI: "jobs: ["})
    number = hub.open(onto=hub.main)
    assert "The target branch has this error too" in hub.comment(number)
    move_main(hub, {CI: flow()})
    hub.work()
    assert hub.verdict(number) == "success"


def test_a_forks_approval_stays_with_its_head(hub):
    hub.repo.commit({"b": ""})
    number = hub.open(onto=hub.main, author="stranger")
    hub.trigger(ref=hub.report(1).tested)
    hub.say(number, "maintainer", f"@rigci approve {hub.head(number)}")
    (first,) = hub.work()
    move_main(hub, {"c": ""})
    hub.say(number, "stranger", "@rigci rerun")
    (second,) = hub.work()
    assert first.tested != second.tested
    assert (second.commit, second.spec.trust.fork) == (hub.head(number), True)


def test_a_target_gains_no_secret_from_a_branch_that_is_merged_into_it(make_hub, monkeypatch):
    monkeypatch.setenv("VALUE", "hush")
    secrets = {"ALL": {"value-env": "VALUE"}, "OWN": {"value-env": "VALUE", "branches": "release"}}
    hub = make_hub({CI: flow() + "    secrets: [ALL, OWN]\n"}, secrets=secrets)
    hub.repo.commit({"b": ""})
    hub.open(onto=hub.main, branch="release")
    assert [list(one.secrets) for one in hub.work()] == [["ALL"]]


def test_bisection_names_the_changes_own_commit(make_hub):
    hub = make_hub({CI: TESTS})
    hub.repo.commit({"theirs": ""})
    culprit = hub.change({"ours": ""}, onto=hub.change({"first": ""}, onto=hub.main))
    hub.open({"last": ""}, onto=culprit)
    hub.work(clash(hub))
    with hub.farm.write() as db:
        bisect.start(hub.farm, db, 1)
    hub.work(clash(hub))
    with hub.farm.read() as db:
        assert bisect.report(db, 1).culprit == culprit


def test_garbage_collection_keeps_the_merge_of_a_run(hub):
    hub.repo.commit({"b": ""})
    hub.open(onto=hub.main)
    mirror = hub.farm.mirror("project")
    with hub.farm.read() as db:
        retention._pack(mirror, expiry.needed_commits(db, "project"), hub.time.timestamp() + 60)
    assert "b" in mirror.files(hub.report(1).tested)


def test_runs_of_heads_stand_once_merges_are_tested_and_not_the_other_way(make_hub):
    hub = make_hub(test="head")
    hub.repo.commit({"b": ""})
    number = hub.open(onto=hub.main)
    hub.work()

    def configure(test):
        repos = hub.farm.config.repos
        repos["project"] = repos["project"].model_copy(update={"test": test})
        hub.restart()
        hub.wait(20)

    configure("merge")
    assert (len(hub.runs()), hub.verdict(number)) == (1, "success")
    assert "1 commit behind" in hub.comment(number)
    hub.say(number, "maintainer", "@rigci rerun")
    hub.work(lambda one: failed() if one.merge else passed())
    assert hub.verdict(number) == "failure"
    configure("head")
    assert hub.verdict(number) == "success"
