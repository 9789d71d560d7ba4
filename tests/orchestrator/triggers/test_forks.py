"""No path starts an unapproved fork's code."""

import pytest

from rigci.flows.wire.status import Status
from rigci.orchestrator.runs.create import approve_run, rerun
from tests.orchestrator.hub import flow


@pytest.fixture
def hub(make_hub):
    by_label = flow("{pull_request: {labels: [full]}}")
    hub = make_hub({".rigci/ci.yml": flow(), ".rigci/full.yml": by_label})
    hub.github.labels = ["full"]
    hub.open(author="stranger", branch="main")
    return hub


def assert_held(hub, runs):
    assert hub.work() == []
    assert sum(run.status is Status.AWAITING_APPROVAL for run in hub.runs()) == runs
    assert hub.verdict(1) != "success"


def test_it_waits_and_the_comment_says_who_can_approve_and_how(hub):
    assert_held(hub, 1)
    assert "write permission" in hub.comment(1)
    assert f"\n@rigci approve {hub.head(1)}\n" in hub.comment(1)
    assert hub.say(1, "reviewer", f"@rigci approve {hub.head(1)}") == ""
    (assignment,) = hub.work()
    assert assignment.spec.trust.fork
    assert hub.verdict(1) == "success"


def test_approval_by_command_line_reaches_the_comment(hub):
    approve_run(hub.farm, 1, "admin")
    hub.sync()
    assert "Awaiting approval" not in hub.comment(1)


def test_a_push_after_approval(hub):
    hub.say(1, "maintainer", f"@rigci approve {hub.head(1)}")
    hub.work()
    hub.push(1, {"evil": "x"})
    hub.restart()
    assert_held(hub, 1)


def test_a_push_between_the_review_and_the_approval(hub):
    reviewed = hub.head(1)
    hub.github.say(1, "maintainer", f"@rigci approve {reviewed}")
    hub.push(1, {"evil": "x"})
    assert "that is not the head" in hub.github.bot_comments(1)[-1]
    assert_held(hub, 1)


def test_a_label(hub):
    hub.say(1, "maintainer", '@rigci label "full"')
    assert_held(hub, 2)


def test_a_comment(hub):
    approval = f"@rigci approve {hub.head(1)}"
    for login in ("stranger", "ghost"):
        assert "needs write permission" in hub.say(1, login, approval)
    assert "name the commit" in hub.say(1, "maintainer", "@rigci approve")
    assert hub.say(1, "maintainer", f"> {approval}\n\nNo.\n```\n{approval}\n```") == ""
    hub.say(1, "maintainer", "@rigci run full")
    assert_held(hub, 2)


def test_a_refused_approval_stays_refused_when_its_author_is_promoted(hub):
    hub.say(1, "stranger", f"@rigci approve {hub.head(1)}")
    hub.github.writers.add("stranger")
    hub.restart()
    assert_held(hub, 1)


def test_a_rerun(hub):
    hub.say(1, "stranger", "@rigci cancel")
    hub.say(1, "stranger", "@rigci rerun")
    rerun(hub.farm, 1, "admin", failed_only=True)
    assert_held(hub, 2)


def test_trigger(hub):
    hub.trigger(ref="refs/pull/1/head")
    hub.trigger(ref=hub.head(1))
    assert_held(hub, 3)


def test_a_commit_on_no_branch_is_a_forks_whatever_the_forge_says(hub):
    hub.github.edit(1, head={"sha": hub.head(1), "ref": "main", "repo": {"id": 1}})
    hub.poll()
    head = hub.change({"evil": "x"})
    hub.repo.git("update-ref", "refs/pull/1/head", head)
    hub.github.edit(1, head={"sha": head, "ref": "main", "repo": {"id": 1}})
    hub.poll()
    assert_held(hub, 1)
