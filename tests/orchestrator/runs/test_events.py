"""Runs by hand as for another event, and the jobs that a run leaves out."""

import pytest

from rigci.orchestrator.reports import html, junit, markdown, text
from rigci.orchestrator.runs.create import rerun
from tests.orchestrator.harness import failed, passed

FLOW = """
on: {push: , pull_request: , schedule: [{cron: "0 3 1 1 *"}]}
inputs: {mode: {default: full}}
jobs:
  build:
    matrix: {soc: [A], include: [{soc: B, only: [push, schedule]}]}
    steps: [run: make]
  lint: {steps: [run: lint]}
  publish: {only: [schedule], secrets: [KEY], steps: [run: publish]}
"""


@pytest.fixture
def hub(make_hub, monkeypatch):
    monkeypatch.setenv("VALUE", "hush")
    hub = make_hub({".rigci/ci.yml": FLOW}, secrets={"KEY": {"value-env": "VALUE"}})
    hub.work(lambda _: failed())
    return hub


def test_every_form_says_what_is_left_out_and_why(hub):
    run = hub.report(hub.trigger(jobs=["build"]))
    assert [(job.name, job.reason, job.message) for job in run.left_out] == [
        ("build (B)", "only", "only for push, schedule"),
        ("lint", "not-chosen", "not chosen with --job"),
        ("publish", "only", "only for schedule"),
    ]
    with hub.farm.read() as db:
        page = html.render(hub.farm, db, run.id)
    for form in (text.render(run), markdown.render(run), junit.render(run, {}), page):
        assert all(job.name in form and job.message in form for job in run.left_out)
    hub.work()
    assert hub.report(rerun(hub.farm, run.id, "ann")).left_out == run.left_out
    assert "`ci / publish`: only for schedule" in hub.comment(hub.open())


def test_only_the_nightly_itself_vouches_and_has_the_nightlys_secrets(hub):
    hub.repo.git("branch", "topic")
    unusual = [{"ref": "topic"}, {"ref": hub.main}, {"base": "main"}, {"inputs": {"mode": "x"}}]
    for options in [{}, *unusual]:
        run = hub.report(hub.trigger(event="schedule", **options))
        (publish,) = [one for one in hub.work() if one.spec.job.name == "publish"]
        assert (run.event, publish.event, run.left_out) == ("schedule", "schedule", ())
        assert (run.partial, bool(publish.secrets)) == (bool(options), not options)


def test_a_named_event_gives_no_status_that_the_event_would_not(hub):
    number = hub.open()
    hub.work(lambda one: failed() if one.commit == hub.head(number) else passed())
    before = hub.states(number), hub.github.states(hub.main)
    run = hub.trigger(ref=f"refs/pull/{number}/head", base="main", event="pull_request")
    hub.trigger(ref=hub.main, event="push")
    hub.work()
    hub.repo.commit({"b": ""})
    rerun(hub.farm, run, "ann")
    hub.work()
    assert (hub.states(number), hub.github.states(hub.main)) == before


def test_a_named_event_does_not_approve_a_fork(hub):
    number = hub.open(author="stranger")
    run = hub.report(hub.trigger(ref=f"refs/pull/{number}/head", event="schedule"))
    assert (run.status, run.fork, hub.work()) == ("awaiting-approval", True, [])
