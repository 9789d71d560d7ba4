"""A maintainer accepts, for one commit, an untested step, lost tests or a worse metric."""

import pytest

from rigci.flows.wire.outcome import StepResult
from rigci.orchestrator.store import audit, triage
from rigci.orchestrator.triage import bisect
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


BENCH = """
on: {push: {branches: [main]}, pull_request: {}}
jobs: {bench: {metrics: {ms: {better: lower, tolerance: 5%}}, steps: [run: bench]}}
"""


def measure(hub):
    def script(assignment):
        return passed(metrics={"ms": [int(hub.repo.git("show", f"{assignment.commit}:ms"))]})

    while hub.work(script):
        pass
    hub.poll()


def waived_slowdown(make_hub):
    hub = make_hub({CI: BENCH, "ms": "100"})
    number = hub.open({"ms": "150"})
    measure(hub)
    head = hub.head(number)
    assert (hub.verdict(number), f"@rigci waive {head}" in hub.comment(number)) == ("failure", True)
    assert hub.say(number, "maintainer", f"@rigci waive {head}") == ""
    measure(hub)
    assert (hub.verdict(number), "waived by maintainer" in hub.comment(number)) == ("success", True)
    return hub, number


def pushed(hub):
    hub.hint(refs=True)
    measure(hub)
    return hub.job(hub.runs(branch="main")[-1].id)


@pytest.mark.parametrize("way", ["merge", "squash"])
def test_a_waived_loss_becomes_the_level_once_it_is_merged(make_hub, way):
    hub, number = waived_slowdown(make_hub)
    assert waiver(hub, hub.head(number)) is None, "no gap was accepted with it"
    with hub.farm.read() as db:
        assert audit.newest(db, 1)[0].detail == "ci / bench, ms went from 100 to 150 (+50.0%)"
    if way == "merge":
        hub.repo.git("merge", "-q", "--no-ff", "-m", "Merge", hub.head(number))
    else:
        squashed = hub.repo.commit({"ms": "150"}, "Squashed")
        hub.github.edit(number, state="closed", merged_at="now", merge_commit_sha=squashed)
        hub.hint(pull=number)
    assert pushed(hub).status == "passed"
    hub.repo.commit({"ms": "170"})
    assert pushed(hub).message.startswith("ms went from 150 to 170")


def test_a_waiver_covers_no_later_push_and_no_other_loss(make_hub):
    hub, number = waived_slowdown(make_hub)
    waived = hub.head(number)
    hub.push(number, {"other": "x"})
    measure(hub)
    assert hub.verdict(number) == "failure"
    hub.repo.git("merge", "-q", "--no-ff", "-m", "Merge", waived)
    guilty = hub.repo.commit({"ms": "180"})
    assert "beside what was waived by maintainer" in pushed(hub).message
    run = hub.runs(branch="main")[-1].id
    with hub.farm.write() as db:
        bisect.start(hub.farm, db, run)
    measure(hub)
    with hub.farm.read() as db:
        found = bisect.report(db, run)
    assert (found.culprit, found.before, found.after) == (guilty, 150, 180)
