"""Each way in which a change could relax the rules that it is judged by."""

import pytest

from rigci.flows.loader import load_flows
from rigci.flows.plan import plan
from rigci.flows.strictness import TargetRules
from rigci.flows.wire.spec import JobSpec, MetricRule, RunOptions
from rigci.flows.wire.status import Event

STRICT = """
inputs: {slack: {default: 5%}}
jobs:
  bench:
    matrix: {soc: [A]}
    flaky: block
    metrics: {ms: {better: lower, tolerance: "${{ inputs.slack }}"}}
    steps:
      - {run: lint, name: Lint, exhaustive: true}
      - {run: make}
      - {gtest: "*_test", name: Unit, allow-empty: dsp_*}
"""
METRICS = '    metrics: {ms: {better: lower, tolerance: "${{ inputs.slack }}"}}\n'
FIVE = MetricRule(better="lower", tolerance=0.05)
LENIENT = (
    STRICT.replace("5%", "300%")
    .replace("block", "allow")
    .replace("dsp_*", "true")
    .replace("{run: make}", "{run: make, exhaustive: true}")
)


def tightened(head, base=STRICT, target=None, **given):
    sides = {"head": head, "base": base, "target": target or base}
    flows = {side: load_flows({".rigci/ci.yml": t.encode()}).flows for side, t in sides.items()}
    rules = TargetRules(**flows, event=Event.MANUAL, given=given)
    (flow,) = flows["head"].values()
    job = plan(flow, Event.MANUAL, RunOptions(inputs=given)).jobs[-1]
    return rules.tighten(JobSpec(repo="r", flow=flow.name, tree="some", job=job), "whole")


def rules_of(spec):
    steps = spec.job.steps
    return spec.job.metrics, spec.job.flaky, [s.exhaustive for s in steps], steps[-1].allow_empty


@pytest.mark.parametrize(
    ("old", "new", "formerly"),
    [
        ("", "", None),
        (METRICS, "", None),
        ("lower", "higher", None),
        ("300%", "'0.01'", None),
        ("Unit", "Other", None),
        ('"*_test", name: Unit', '"*_tests"', None),
        ("bench:", "speed:", ("ci", "bench (A)")),
        ("[A]", "[A], type: [int8]", ("ci", "bench (A)")),
        ("{soc: [A]}", "{include: [{soc: B}]}", ("ci", "bench (A)")),
        ("jobs:", "name: other\njobs:", ("ci", "bench (A)")),
    ],
)
def test_no_edit_relaxes_a_rule(old, new, formerly):
    spec = tightened(LENIENT.replace(old, new))
    assert rules_of(spec) == ({"ms": FIVE}, "block", [True, False, False], ("dsp_*",))
    assert (len(spec.overruled), spec.formerly) == (4, formerly)


def test_a_renamed_metric_is_still_owed():
    assert tightened(STRICT.replace("{ms:", "{time:")).job.metrics == {"ms": FIVE, "time": FIVE}


def test_a_job_that_may_replace_another_is_held_to_what_it_measures():
    job = tightened("jobs: {other: {steps: [{test: x, allow-empty: true}]}}").job
    assert (job.flaky, job.steps[0].allow_empty) == ("block", ("dsp_*",))
    assert job.metrics == {"ms": FIVE.model_copy(update={"required": False})}


@pytest.mark.parametrize(
    "head",
    [
        STRICT,
        STRICT.replace("5%", "1%").replace("dsp_*", "dsp_add").replace("Lint", "Style"),
        STRICT.replace("5%", "'0'").replace(", exhaustive: true", ""),
        STRICT + "      - {test: new, allow-empty: true}\n",
        STRICT + "  new: {steps: [{test: new, allow-empty: true}]}\n",
    ],
)
def test_stricter_rules_and_those_of_new_work_stand(head):
    spec, alone = tightened(head), tightened(head, base=head)
    assert (spec.overruled, spec.job) == ((), alone.job)


def test_an_edited_command_is_not_known_to_be_exhaustive():
    assert not tightened(STRICT.replace("run: lint", "run: lint && make")).job.steps[0].exhaustive


def test_an_input_that_a_person_gives_counts_on_both_sides():
    assert tightened(STRICT, slack="50%").job.metrics["ms"].tolerance == 0.5


@pytest.mark.parametrize(
    ("base", "target"),
    [
        (LENIENT, STRICT),
        (STRICT, "jobs: ["),
        (STRICT, STRICT.replace("bench", "speed")),
        (STRICT + "    only: push\n", None),
    ],
    ids=["old base", "broken target", "renamed since", "other event"],
)
def test_the_rules_are_found_wherever_the_target_has_them(base, target):
    assert rules_of(tightened(LENIENT, base, target)) == rules_of(tightened(STRICT))


def test_code_from_before_a_metric_need_not_measure_it():
    old = STRICT.replace(METRICS, "")
    assert not tightened(old, old, STRICT).job.metrics["ms"].required


def test_a_change_cannot_narrow_what_makes_its_job_run():
    watching = STRICT + "    reuse: {unless-changed: src/**}\n"
    assert tightened(watching, watching).job.reuse
    spec = tightened(watching.replace("src/**", "README"), watching)
    assert (spec.job.reuse, spec.tree) == (False, "whole")


@pytest.mark.parametrize(
    ("steps", "tolerated"),
    [
        ("{run: lint -q, @}, {run: probe, @}", [False, True]),
        ("{run: lint, name: probe, @}", [False]),
        ("{run: lint}, {run: probe -q, @}, {run: new, @}", [False, True, True]),
    ],
)
def test_an_edit_does_not_let_a_step_fail(steps, tolerated):
    head, base = (
        f"jobs: {{a: {{steps: [{one}]}}}}".replace("@", "continue-on-error: true")
        for one in (steps, "{run: lint}, {run: probe, @}")
    )
    assert [step.continue_on_error for step in tightened(head, base).job.steps] == tolerated
