"""The aggregate status cannot go green by leaving something out."""

import pytest

from rigci.orchestrator.store.tables.runs import runs
from tests.orchestrator.harness import failed, passed
from tests.orchestrator.hub import flow

CI = ".rigci/ci.yml"
BOTH = ("build", "check")
MATRIX = flow(jobs=BOTH) + "    matrix: {soc: [A, B]}\n"


@pytest.mark.parametrize(
    ("edit", "left_out"),
    [
        ({CI: None}, "`build`, `check (A)`, `check (B)`"),
        ({CI: "name: renamed\n" + MATRIX}, "`build`"),
        ({CI: MATRIX.replace("check", "renamed")}, "`check (A)`"),
        ({CI: MATRIX.replace("A, B", "A")}, "`check (B)`"),
        ({CI: MATRIX + "    only: [push]\n"}, "`check (A)`"),
        ({CI: MATRIX.replace("pull_request", "{pull_request: {paths: [none]}}")}, "`build`"),
        ({CI: MATRIX.replace("pull_request", "push")}, "`build`"),
    ],
)
def test_a_change_that_drops_jobs_blocks(make_hub, edit, left_out):
    hub = make_hub({CI: MATRIX})
    number = hub.open(edit)
    hub.work()
    assert hub.verdict(number) == "failure"
    assert f"- `ci`: {left_out}" in hub.comment(number)


def test_moving_a_flow_file_or_adding_jobs_needs_no_word(hub):
    number = hub.open({CI: None, ".rigci/moved.yaml": "name: ci\n" + flow(jobs=BOTH)})
    hub.work()
    assert hub.verdict(number) == "success"


def test_a_waiver_needs_write_permission_and_binds_one_commit(make_hub):
    hub = make_hub({CI: flow(jobs=BOTH)})
    number = hub.open({CI: flow()}, author="stranger")
    head = hub.head(number)
    hub.say(number, "maintainer", f"@rigci approve {head}")
    hub.work()
    assert "needs write permission" in hub.say(number, "stranger", f"@rigci waive {head}")
    assert hub.verdict(number) == "failure"
    hub.say(number, "maintainer", f"@rigci waive {head}")
    assert hub.verdict(number) == "success"
    assert "`maintainer` has accepted" in hub.comment(number)
    hub.push(number)
    assert hub.verdict(number) == "failure"


def test_running_a_flow_whose_filter_was_narrowed_fills_the_gap(hub):
    number = hub.open({CI: flow("{pull_request: {paths: [none]}}")})
    hub.say(number, "maintainer", "@rigci run ci")
    assert hub.verdict(number) == "pending"
    hub.say(number, "maintainer", "@rigci cancel")
    assert hub.verdict(number) == "failure"
    hub.say(number, "maintainer", "@rigci run ci")
    hub.work()
    assert hub.verdict(number) == "success"


def test_a_flow_that_the_target_gains_is_owed_by_open_pull_requests(hub):
    number = hub.open()
    hub.work()
    hub.repo.commit({".rigci/new.yml": flow()})
    hub.hint(refs=True)
    assert hub.verdict(number) == "failure"
    assert "so comment `@rigci rerun`" in hub.comment(number)
    hub.say(number, "maintainer", "@rigci rerun")
    assert {one.spec.flow for one in hub.work()} == {"ci", "new"}
    assert hub.verdict(number) == "success"


def test_a_flow_that_is_broken_on_the_target_can_be_mended_but_not_dropped(hub):
    hub.repo.commit({CI: "jobs: ["})
    dropping = hub.open({CI: None}, onto=hub.main)
    mending = hub.open({CI: flow()})
    hub.work()
    assert (hub.verdict(dropping), hub.verdict(mending)) == ("failure", "success")


@pytest.mark.parametrize("options", [{}, {"jobs": ["build"]}, {"inputs": {"mode": "quick"}}])
def test_a_run_by_hand_does_not_stand_in_for_the_flow(make_hub, options):
    hub = make_hub({CI: "inputs: {mode: {default: full}}\n" + flow(jobs=BOTH)})
    number = hub.open()
    hub.work(lambda one: failed() if one.commit == hub.head(number) else passed())
    run = hub.trigger(ref=f"refs/pull/{number}/head", base="main", **options)
    hub.work()
    assert not hub.report(run).blocking
    assert hub.states(number) == {"rigci": "failure", "rigci/ci": "failure"}


def test_a_push_run_of_the_same_commit_does_not_stand_in(make_hub):
    hub = make_hub({CI: flow("[push, pull_request]")})
    number = hub.open()
    hub.say(number, "maintainer", "@rigci cancel")
    hub.poll()
    hub.work()
    assert hub.states(number) == {
        "rigci": "failure",
        "rigci/ci": "error",
        "rigci/ci (push)": "success",
    }


def test_a_twin_aimed_at_a_branch_without_flows_does_not_turn_it_green(make_hub):
    hub = make_hub({CI: flow("{pull_request: {branches: [main]}}")})
    hub.repo.git("branch", "quiet")
    number = hub.open(author="stranger")
    twin = hub.github.open_pull(hub.head(number), author="stranger", base="quiet")
    hub.poll()
    hub.github.edit(twin, state="closed")
    hub.poll()
    assert {status["state"] for _, status in hub.github.statuses} == {"pending"}


def test_removing_its_label_does_not_hide_a_failed_flow(make_hub):
    hub = make_hub({CI: flow("{pull_request: {labels: [full]}}")})
    number = hub.open(labels=[{"name": "full"}])
    hub.work(lambda one: failed() if one.commit == hub.head(number) else passed())
    hub.github.set_labels(number)
    hub.poll()
    assert hub.verdict(number) == "failure"


def test_a_deleted_run_is_missed_and_not_started_again_by_itself(hub):
    number = hub.open()
    hub.work()
    with hub.farm.write() as db:
        db.execute(runs.delete())
    hub.github.edit(number, title="Touched")
    hub.poll()
    assert (hub.verdict(number), hub.runs()) == ("pending", [])
    assert "`@rigci run ci` starts one" in hub.comment(number)
