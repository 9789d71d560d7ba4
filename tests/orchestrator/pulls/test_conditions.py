"""Conditions and outputs on pull requests: what is skipped, what is left out, and blame."""

import json

import pytest

from rigci.flows.loader import load_flows
from rigci.flows.plan import plan
from rigci.flows.wire.outcome import StepResult
from rigci.flows.wire.status import Event
from rigci.flows.wire.steps import NEVER
from rigci.orchestrator.runs.cancel import cancel_run
from rigci.orchestrator.triage.skipped_steps import doubts_of, trial
from tests.orchestrator.harness import failed, passed, ran

CI = ".rigci/ci.yml"
FLOW = """
on: pull_request
jobs:
  plan: {steps: [run: ./plan.sh]}
  test:
    needs: plan
    matrix: {soc: "${{ fromJSON(needs.plan.outputs.socs) }}"}
    steps: [{test: ./test.sh, name: test}]
  npu:
    needs: plan
    if: needs.plan.outputs.npu == 'true'
    steps: [run: x]
  lint:
    if: changed('src/**')
    steps: [uses: ./ci/lint.yml]
  full:
    if: contains(run.labels, 'full')
    steps: [run: x]
  tell:
    needs: test
    if: failure()
    steps: [run: x]
"""
LINT = "steps:\n- {name: set up, run: x}\n- {name: style, run: y, if: '!run.fork'}\n"
FILES = {CI: FLOW, "ci/lint.yml": LINT, "socs.json": '["A", "B"]', "plan.sh": "honest"}


def worker(hub, broken=lambda one: False):
    """Its `plan.sh` reads a list from a file, and looks for `npu/` in the diff.

    It also reads the files `skip` and `npu/model`, if they are there.
    """
    mirror = hub.farm.mirror("project")

    def play(one):
        job = one.spec.job
        if job.name == "plan":
            if mirror.read(one.tested, "plan.sh").strip() == b"fails":
                return failed()
            diff = mirror.changed_files(hub.main, one.tested)
            honest = mirror.read(one.tested, "plan.sh").strip() == b"honest"
            honest = honest and mirror.read(one.tested, "skip") != b"npu"
            if mirror.read(one.tested, "npu/model") not in (None, b"valid"):
                return failed()
            npu = honest and any(path.startswith("npu/") for path in diff)
            socs = mirror.read(one.tested, "socs.json").decode() if diff else "[]"
            return passed(outputs={"socs": socs, "npu": json.dumps(npu)})
        if job.key == "test":
            return ran({"t": "failed" if broken(one) else "passed"})
        steps = [
            StepResult(index=at, kind="run", name=step.name, status="passed").model_copy(
                update={"status": "skipped", "needless": True} if step.condition == NEVER else {}
            )
            for at, step in enumerate(job.steps)
        ]
        return passed(steps=[step.model_dump(warnings=False) for step in steps])

    return play


def jobs(hub):
    run = hub.report(max(run.id for run in hub.runs()))
    return {job.name: job.reason or job.status for job in run.jobs}


def test_what_the_target_would_skip_too_does_not_block(make_hub):
    hub = make_hub(FILES)
    number = hub.open({"socs.json": '["A", "B", "C"]'})
    hub.work(worker(hub))
    assert jobs(hub) == dict.fromkeys(("plan", "test (A)", "test (B)", "test (C)"), "passed") | (
        dict.fromkeys(("npu", "lint", "full", "tell"), "condition")
    )
    assert hub.verdict(number) == "success"
    assert "4 jobs passed, 4 skipped by a condition" in hub.comment(number)

    hub.github.set_labels(number, "unrelated")
    hub.poll()
    assert len(hub.runs()) == 1
    hub.github.set_labels(number, "full")
    hub.poll()
    hub.work(worker(hub))
    assert (jobs(hub)["full"], hub.verdict(number)) == ("passed", "success")


@pytest.mark.parametrize(
    ("edit", "left_out"),
    [
        ({CI: FLOW.replace("'src/**'", "'none'")}, "`lint`"),
        (
            {CI: FLOW.replace("== 'true'", "== 'no'").replace("npu:", "other:\n    name: npu")},
            "`npu`",
        ),
        ({CI: FLOW.replace('"${{ fromJSON(needs.plan.outputs.socs) }}"', "[A]")}, "`test (B)`"),
        ({"ci/lint.yml": LINT.replace("!run", "run")}, "`lint, step style`"),
        ({"plan.sh": "edited", "skip": "npu"}, "`npu`"),
        ({"plan.sh": "edited", "npu/model": "valid"}, "`npu`"),
        ({"socs.json": "[]"}, "`test (A)`, `test (B)`"),
    ],
)
def test_a_change_cannot_skip_what_the_target_would_run(make_hub, edit, left_out):
    hub = make_hub(FILES)
    number = hub.open({"src/a.c": "", "npu/b.c": "", **edit})
    hub.work(worker(hub))
    assert hub.verdict(number) == "failure"
    assert f"- `ci`: {left_out}\n" in hub.comment(number)
    hub.say(number, "maintainer", f"@rigci waive {hub.head(number)}")
    assert hub.verdict(number) == "success"


DECIDING = {
    CI: """
on: pull_request
jobs:
  test:
    steps:
      - {id: ask, name: ask, run: ci/ask.sh}
      - {name: slow, run: x, if: steps.ask.outputs.slow}
      - {name: logs, run: y, if: "always() && steps.ask.outcome == 'failure'"}
""",
    "ci/ask.sh": "echo slow=$(cat $(echo upn | rev).txt) >>$RIGCI_OUTPUT",
}


@pytest.mark.parametrize(
    ("before", "edit", "verdict"),
    [
        ("off", {"a.c": ""}, "success"),
        ("on", {"npu.txt": "off"}, "failure"),
    ],
)
def test_the_targets_job_is_asked_about_a_step_whose_grounds_may_have_changed(
    make_hub, before, edit, verdict
):
    hub = make_hub(DECIDING | {"npu.txt": before})
    number = hub.open(edit)

    def play(one):
        if one.experiment:
            assert [step.command for step in one.spec.job.steps] == ["ci/ask.sh", "exit 0"]
            wanted = hub.farm.mirror("project").read(one.tested, "npu.txt") == b"on"
            return passed(outputs={"1": "true" if wanted else ""})
        first = {"index": 0, "kind": "run", "name": "ask", "status": "passed"}
        skipped = first | {"status": "skipped", "needless": True}
        names = enumerate(("slow", "logs"), 1)
        return passed(steps=[first, *(skipped | {"index": at, "name": n} for at, n in names)])

    assert sum(one.experiment for one in hub.work(play)) == 1
    assert hub.verdict(number) == verdict
    assert ("- `ci`: `test, step slow`\n" in hub.comment(number)) == (verdict == "failure")


@pytest.mark.parametrize(
    ("keys", "after"),
    [
        ("if: steps.ask.outputs.slow", [1]),
        ("if: env.SLOW, env: {SLOW: '${{ steps.ask.outputs.slow }}'}", [1]),
        ("if: env.SLOW", [2]),
        ("if: env.RUNNER_SUITE", [2]),
        ("if: env.RIGCI_SUITE", [2]),
        ("if: hashFiles('slow')", [2]),
        ("if: env.SLOW == 'yes', env: {SLOW: 'no'}", []),
        ("if: env.TOKEN || env.RIGCI_CACHE_HIT == 'no' || runner.os == 'macOS'", []),
    ],
)
def test_a_condition_is_in_doubt_if_any_step_could_sway_it(keys, after):
    steps = f"[{{id: ask, run: x}}, test: y, {{name: slow, run: z, {keys}}}]"
    text = f"jobs: {{a: {{secrets: TOKEN, unstable: true, shards: 2, steps: {steps}}}}}"
    (job,) = plan(load_flows({CI: text.encode()}).find("ci"), Event.MANUAL).jobs
    doubts = list(doubts_of(job, {"slow"}, job))
    assert [one.after for one in doubts] == after
    if after == [2]:
        asked = trial(job, doubts)
        assert [one.continue_on_error for one in asked.steps] == [False, True, False]
        assert (asked.unstable, asked.shards) == (False, 2)


def test_a_failed_producer_blocks_and_is_not_taken_for_a_condition(make_hub):
    hub = make_hub(FILES)
    number = hub.open({"plan.sh": "fails"})
    hub.work(worker(hub))
    found = jobs(hub)
    assert (found["test"], found["npu"], found["tell"]) == ("needs-failed",) * 2 + ("passed",)
    assert (hub.verdict(number), "Jobs left out" in hub.comment(number)) == ("failure", False)


@pytest.mark.parametrize(("on_base", "verdict"), [(True, "success"), (False, "failure")])
def test_the_base_gives_evidence_although_its_own_matrix_is_empty(make_hub, on_base, verdict):
    hub = make_hub(FILES)
    number = hub.open({"src/a.c": ""})
    head = hub.head(number)
    play = worker(
        hub, lambda one: one.spec.job.name == "test (A)" and (on_base or one.commit == head)
    )
    hub.work(play)
    (run,) = hub.runs()
    expected = "broken-trunk" if on_base else "new"
    assert [one.verdict for one in hub.job(run.id, "test (A)").failures] == [expected]
    assert (hub.verdict(number), jobs(hub)["tell"]) == (
        verdict,
        "condition" if on_base else "passed",
    )

    hub.say(number, "maintainer", "@rigci rerun failed")
    again = {one.spec.job.name for one in hub.work(play) if not one.experiment}
    assert again == {"test (A)"} | (set() if on_base else {"tell"})


def test_a_run_that_is_cancelled_before_it_is_compared_does_not_pass(make_hub):
    hub = make_hub(FILES)
    number = hub.open({"socs.json": "[]"})
    plan = hub.claim("plan")
    hub.finish(plan, worker(hub)(plan))
    assert set(jobs(hub).values()) == {"passed", "condition"}
    cancel_run(hub.farm, hub.runs()[0].id, "someone")
    hub.work(worker(hub))
    assert (hub.runs()[0].status, hub.verdict(number)) == ("cancelled", "failure")
