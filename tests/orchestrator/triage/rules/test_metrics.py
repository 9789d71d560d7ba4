import pytest

from rigci.flows.wire.spec import MetricRule
from rigci.orchestrator.triage.rules.comparison import Comparison
from tests.orchestrator.harness import phone
from tests.orchestrator.project import breaks, evidence, verdicts

PLAIN = """
jobs:
  bench:
    device: {soc: SM8650}
    steps: [{run: measure, name: measure}]
"""
FLOW = PLAIN + "    metrics: {ms: {better: lower, tolerance: 5%}}\n"


def measures(*rounds):
    """Each run of the job writes the next values, and then the last ones for ever."""
    left = list(rounds)
    return lambda assignment: {"ms": left.pop(0) if len(left) > 1 else left[0]}


@pytest.fixture(autouse=True)
def _lab(rig):
    rig.worker("lab", phone("p1"), phone("p2"))


@pytest.mark.parametrize(
    ("rule", "value", "base", "worse"),
    [
        (MetricRule(better="lower", tolerance=0.05), 105, 100, False),
        (MetricRule(better="lower", tolerance=0.05), 105.1, 100, True),
        (MetricRule(better="lower", tolerance=0.1), 1.1, 1, False),
        (MetricRule(better="lower", tolerance=0.05), -99, -100, False),
        (MetricRule(better="lower", tolerance=0.05), 1, 0, True),
        (MetricRule(better="higher", tolerance=0.05), 200, 100, False),
        (MetricRule(better="higher", tolerance=0.01, relative=False), 0.9, 0.92, True),
    ],
)
def test_tolerance(rule, value, base, worse):
    compared = Comparison(rule=rule, rounds=[(value, base)] * 3)
    assert compared.standing(gains=False, lost=False) == ("worse" if worse else "same")


def test_a_regression_is_measured_again_on_the_same_device_before_it_blocks(project):
    base = project.commit(flow=FLOW, metrics=measures([100, 100, 900]))
    head = project.change(metrics=measures([1, 120, 120]))
    report = project.check()
    (job,) = report.jobs
    assert (job.reason, job.blocking, verdicts(report)) == ("metric-regressed", True, {"ms": "new"})
    assert [(m.value, m.base, m.regressed) for m in job.metrics] == [(120, 100, True)]
    assert [a.device for a in project.on(head) + project.on(base)] == ["p1"] * 8


@pytest.mark.parametrize(
    ("on_base", "here"),
    [([[100]], [[120], [101]]), ([[100], [119]], [[120]]), ([[100]], [[120], [120], [120], [101]])],
)
def test_noise_on_either_side_does_not_block(project, on_base, here):
    project.commit(flow=FLOW, metrics=measures(*on_base))
    project.change(metrics=measures(*here))
    assert project.check().status == "passed"


def test_a_measurement_from_another_device_is_not_compared(project, rig):
    by_device = lambda assignment: {"ms": [100 if assignment.device == "p1" else 50]}  # noqa: E731
    rig.worker("lab", phone("p2"))
    project.commit(flow=FLOW, metrics=by_device)
    project.run()
    rig.worker("lab", phone("p1"))
    project.change(metrics=by_device)
    assert [(m.value, m.base) for m in project.check().jobs[0].metrics] == [(100, 100)]


@pytest.mark.parametrize(("cost", "verdict"), [(10, {}), (12, {"ms": "new"})])
@pytest.mark.parametrize("slowness", [{"p1": 3, "p2": 1}, {"p1": 1, "p2": 3}])
def test_shards_on_unequal_devices_are_compared_on_one(project, slowness, cost, verdict):
    def costs(amount):
        return lambda assignment: {"ms": [amount * slowness[assignment.device]]}

    project.commit(flow=FLOW + "    shards: 2\n", metrics=costs(10))
    project.change(metrics=costs(cost))
    report = project.check()
    (metric,) = report.jobs[0].metrics
    assert (verdicts(report), metric.value / metric.base) == (verdict, cost / 10)


def test_a_stored_measurement_from_the_same_device_is_enough_to_pass(project):
    project.commit(flow=FLOW, metrics=measures([100]))
    project.run()
    project.change(metrics=measures([90]))
    assert (project.check().status, project.hidden_runs()) == ("passed", [])


def test_a_missing_metric_fails(project):
    project.commit(flow=FLOW)
    (job,) = project.run().jobs
    assert (job.status, job.reason, job.blocking) == ("failed", "metric-missing", True)


def test_a_change_may_add_a_metric(project):
    project.commit(flow=PLAIN)
    project.change(flow=FLOW, metrics=measures([100]))
    assert project.check().status == "passed"


def test_a_base_that_cannot_be_measured_is_not_green(project):
    project.commit(flow=FLOW, steps={"measure": breaks("error: no x")})
    project.change(metrics=measures([100]))
    report = project.check()
    assert (verdicts(report), report.blocking) == ({"ms": "unclassified"}, True)
    assert "did not run to its end" in evidence(report)


def test_a_pass_that_was_never_compared_is_not_reused_against_a_base(project):
    project.commit(flow=FLOW + "    reuse: true\n", metrics=measures([100]))
    project.change(metrics=measures([200]))
    assert project.run(ref="change").status == "passed"
    assert project.check().jobs[0].reason == "metric-regressed"


@pytest.mark.parametrize("done", [1, 2], ids=["before the base", "before the second round"])
@pytest.mark.parametrize("left", [[], [phone("p1", state="quarantined", detail="it is dead")]])
def test_a_measurement_whose_phone_has_died_ends_soon_and_says_so(project, rig, left, done):
    project.commit(flow=FLOW, metrics=measures([100]))
    project.change(metrics=measures([120]))
    run = rig.trigger(ref="change", base="main")
    duties, rig.duties = rig.duties, []
    for _ in range(done):
        for step in duties:
            step()
        rig.settle()
        measuring = rig.claim()
        rig.finish(measuring, project.outcome(measuring))
    rig.worker("lab", *left, phone("p2"))
    rig.duties = duties
    rig.wait(400)
    report = rig.report(run)
    assert (report.blocking, verdicts(report)) == (True, {"ms": "unclassified"})
    assert ("p1 is quarantined" if left else "p1 is detached") in evidence(report)
