import pytest

from rigci.orchestrator.reports import html, markdown, text
from rigci.orchestrator.runs import create
from tests.orchestrator.project import verdicts

FLOW = """
jobs:
  bench:
    steps: [{run: measure, name: measure}]
    metrics: {ms: {better: lower, tolerance: 5%}}
"""
LENIENT = FLOW.replace("5%", "500%")


@pytest.fixture
def slower(project):
    project.commit(flow=FLOW, metrics=lambda _: {"ms": [10]})
    project.change(flow=LENIENT, metrics=lambda _: {"ms": [30]})
    return project.check()


def test_raising_the_tolerance_passes_no_slowdown_and_the_report_says_why(slower, rig):
    assert (slower.blocking, verdicts(slower)) == (True, {"ms": "new"})
    with rig.farm.read() as db:
        page = html.render(rig.farm, db, slower.id)
    for report in (text.render(slower), markdown.render(slower), page):
        assert "lower is better, and the tolerance is 5" in report


def test_a_rerun_takes_the_rules_that_the_target_has_now(slower, project, rig):
    def rerun_under(flow, run):
        project.commit(flow=flow)
        rig.farm.mirror("project").fetch()
        again = create.rerun(rig.farm, run.id, "tester", failed_only=True)
        project.play()
        return rig.report(again)

    relaxed = rerun_under(LENIENT, slower)
    assert (relaxed.status, relaxed.jobs[0].target_rules) == ("passed", ())
    assert rerun_under(FLOW, relaxed).blocking


def test_renaming_the_job_passes_no_slowdown(project):
    project.commit(flow=FLOW, metrics=lambda _: {"ms": [10]})
    project.change(flow=LENIENT.replace("bench", "speed"), metrics=lambda _: {"ms": [30]})
    assert verdicts(project.check()) == {"ms": "new"}


@pytest.mark.parametrize(("written", "found"), [({}, {}), ({"ms": [30]}, {"ms": "new"})])
def test_a_metric_that_the_target_gained_later_counts_only_if_written(project, written, found):
    project.commit(flow=FLOW.partition("    metrics")[0], metrics=lambda _: {"ms": [10]})
    project.change(metrics=lambda _: written)
    project.commit(flow=FLOW)
    assert verdicts(project.check()) == found
