"""A maintainer accepts, for one commit, that a step is untested or that tests are lost."""

import pytest

from rigci.flows.wire.outcome import StepResult
from rigci.orchestrator.store import audit, triage
from tests.orchestrator.harness import failed, passed
from tests.orchestrator.hub import flow
from tests.orchestrator.project import breaks

CI = ".rigci/ci.yml"


def old_break(assignment):
    """`check` stops at one error on every commit, and so tests nothing after it."""
    if assignment.spec.job.name != "check":
        return passed()
    return failed(steps=(StepResult(index=0, kind="run", name="make", **breaks("error: no x")),))


def waiver(hub, commit):
    with hub.farm.read() as db:
        return triage.waiver(db, "project", commit)


@pytest.fixture
def hub(make_hub):
    return make_hub({CI: flow(jobs=("build", "check"))})


def test_it_needs_write_permission_reruns_what_it_lifts_and_binds_one_commit(hub):
    number = hub.open(author="stranger")
    head = hub.head(number)
    hub.say(number, "maintainer", f"@rigci approve {head}")
    hub.work(old_break)
    assert "needs write permission" in hub.say(number, "stranger", f"@rigci waive {head}")
    assert f"@rigci waive {head}" in hub.comment(number)
    assert waiver(hub, head) is None

    assert hub.say(number, "maintainer", f"@rigci waive {head}") == ""
    assert waiver(hub, head) == "maintainer"
    assert {one.spec.job.name for one in hub.work(old_break)} == {"check"}
    assert (hub.verdict(number), "waived by maintainer" in hub.comment(number)) == ("success", True)
    with hub.farm.read() as db:
        (entry,) = audit.newest(db, 1)
    assert (entry.actor, entry.action, entry.detail) == ("maintainer", "waive", "ci / check")

    later = hub.push(number)
    assert "that is not the head" in hub.say(number, "maintainer", f"@rigci waive {head}")
    hub.say(number, "maintainer", f"@rigci approve {later}")
    hub.work(old_break)
    assert hub.verdict(number) == "failure"


def test_accepting_that_a_job_goes_accepts_no_gap_that_shows_later(hub):
    number = hub.open({CI: flow()})
    assert hub.say(number, "maintainer", f"@rigci waive {hub.head(number)}") == ""
    assert waiver(hub, hub.head(number)) is None


def test_the_changes_own_failure_cannot_be_waived(hub):
    number = hub.open()
    head = hub.head(number)
    hub.work(lambda one: failed() if one.commit == head else passed())
    assert "nothing else can be waived" in hub.say(number, "maintainer", f"@rigci waive {head}")
    assert (waiver(hub, head), hub.verdict(number)) == (None, "failure")


def test_it_follows_its_pull_request_into_the_merge_queue(hub):
    def enqueue(number, onto):
        group = hub.change({"merged": str(number)}, onto)
        hub.repo.git("branch", f"gh-readonly-queue/main/pr-{number}-{hub.main}", group)
        hub.hint(refs=True)
        return group

    before, waived, after = hub.open(), hub.open(), hub.open()
    hub.work(old_break)
    hub.say(waived, "maintainer", f"@rigci waive {hub.head(waived)}")
    groups = [hub.main]
    for number in (before, waived, after):
        groups.append(enqueue(number, groups[-1]))
    assert [waiver(hub, group) for group in groups[1:]] == [None, "maintainer", "maintainer"]
