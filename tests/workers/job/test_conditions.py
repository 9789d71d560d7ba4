"""Steps' conditions and outputs, from a flow's text through a real shell."""

import hashlib
import textwrap

import pytest

from rigci.flows.loader import load_flow
from rigci.flows.plan import plan
from rigci.flows.wire.protocol import spec_demands
from rigci.flows.wire.status import Event, Status
from rigci.orchestrator.triage.skipped_steps import Doubt, trial
from tests.workers.bench import Rig, assignment

PROBE = b"""
inputs: {word: }
outputs: {loud: "${{ steps.a.outputs.text }}!"}
steps:
  - {id: a, run: 'echo "text=$INPUT_WORD" >> "$RIGCI_OUTPUT"; echo DONE=1 >> "$RIGCI_ENV"'}
  - {name: second, run: "true"}
"""
TIDY = b"""
steps:
  - {name: check, test: "echo 1..1; echo ok 1"}
  - {name: tidy, if: always(), run: "true"}
"""
FILES = {
    "probe.yml": PROBE,
    "tidy.yml": TIDY,
    "nested.yml": b"steps: [{uses: ./tidy.yml, always: true}]",
    "failing.yml": b"steps: [{run: exit 1}, {uses: ./tidy.yml, always: true}]",
}


@pytest.fixture
def run(tmp_path):
    rig = Rig(tmp_path, sandbox="none")

    def run(text, *, read=False, doubts=(), **fields):
        text = "jobs:\n a:\n" + textwrap.indent(textwrap.dedent(text), "  ")
        flow = load_flow(text.encode(), "f.yml", FILES.get)
        (job,) = plan(flow, Event.MANUAL).jobs
        job = trial(job, doubts) if doubts else job
        keys = {"outputs": job.outputs, "outputs_read": read, "secrets": job.secrets}
        run.demands = spec_demands(assignment(*job.steps, job=keys).spec)
        return rig.run(*job.steps, job=keys, **fields)

    run.rig = rig
    return run


def fates(outcome):
    own = (step for step in outcome.steps if step.index is not None)
    return {step.name: "needless" if step.needless else step.status for step in own}


def test_values_pass_between_steps_as_text(run):
    outcome = run("""
        outputs:
          loud: ${{ steps.probe.outputs.loud }}
          none: ${{ steps.again.outputs.loud }}
          hash: ${{ hashFiles('sub/*') }}${{ hashFiles('nothing') }}
        steps:
          - id: first
            name: first
            run: |
              mkdir sub; printf a > sub/f
              printf 'my-word=$(exit 3) $%s\\n' '{{ 1 }}' >> "$RIGCI_OUTPUT"
              echo DIR=sub >> "$RIGCI_ENV"; exit 1
            continue-on-error: true
          - id: probe
            uses: ./probe.yml
            if: "!env.DONE"
            with: {word: "${{ steps.first.outputs.my-word }}"}
          - {id: again, uses: ./probe.yml, if: "!env.DONE", with: {word: x}}
          - name: last
            if: steps.first.outcome == 'failure' && steps.probe.outcome == 'success'
            working-directory: ${{ env.DIR }}
            run: test -f f
    """)
    digest = hashlib.sha256(hashlib.sha256(b"a").digest()).hexdigest()
    assert run.rig.spool.outputs == {"loud": "$(exit 3) ${{ 1 }}!", "none": "", "hash": digest}
    assert [step.status for step in outcome.steps] == [*["passed"] * 3, *["skipped"] * 2, "passed"]
    assert {"job.outputs", "job.steps.condition", "job.steps.gates"} <= set(run.demands)


def test_a_step_that_a_failure_held_back_is_not_put_down_to_its_condition(run):
    outcome = run("""
        steps:
          - {id: a, name: a, run: 'echo go=no >> "$RIGCI_OUTPUT"'}
          - {name: early, if: failure(), run: "true"}
          - {id: b, name: b, run: "false && ./never.sh"}
          - {name: anyway, if: "steps.a.outputs.go == 'yes'", run: "true"}
          - {name: held, if: "steps.a.outputs.go == 'no'", run: "true"}
          - {name: doubtful, if: "always() && steps.b.outputs.go", run: "true"}
          - {name: plain, if: success(), run: "true"}
          - {name: handler, if: "failure() && job.status == 'failure'", run: "true"}
          - {uses: ./probe.yml, if: failure()}
    """)
    found = fates(outcome)
    assert [name for name in found if found[name] == "needless"] == ["early", "anyway"]
    assert [name for name in found if found[name] == "skipped"] == ["held", "doubtful", "plain"]
    assert (found["handler"], found["second"]) == ("passed", "passed")


@pytest.mark.parametrize(
    ("before", "keys", "fate"),
    [
        ("run: exit 1", "uses: ./tidy.yml", "skipped"),
        ("run: exit 1", "uses: ./tidy.yml, if: '!env.X'", "skipped"),
        ("run: exit 1", "uses: ./nested.yml", "skipped"),
        ("run: exit 1", "uses: ./nested.yml, if: failure()", "passed"),
        ("run: exit 0", "uses: ./failing.yml", "passed"),
        ("test: echo 1..1; echo not ok 1", "uses: ./tidy.yml", "passed"),
    ],
)
def test_a_list_that_a_failure_kept_from_starting_runs_no_always_step(run, before, keys, fate):
    found = fates(run(f"steps: [{before}, {{{keys}}}]"))
    assert (found["check"], found["tidy"]) == (fate, fate)


def test_a_condition_that_cannot_be_evaluated_fails_its_step(run):
    outcome = run("steps: [{run: 'true', if: fromJSON(env.UNSET)}]")
    assert (outcome.status, run.rig.spool.outputs) == (Status.FAILED, {})
    assert "not JSON" in outcome.message


@pytest.mark.parametrize("read", [True, False])
def test_a_secret_does_not_travel_in_an_output(run, read):
    steps = """[run: 'echo "k=$(printf %s "$KEY" | base64)" >> "$RIGCI_OUTPUT"']"""
    outcome = run(f"secrets: KEY\nsteps: {steps}", read=read, secrets={"KEY": "hunter2-hunter2"})
    assert (outcome.status, run.rig.spool.outputs) == ("failed" if read else "passed", {})
    assert "the output k is not kept" in run.rig.log


def test_a_trial_tells_which_steps_would_be_skipped_and_runs_none_of_them(run):
    text = """
        steps:
          - {id: a, run: 'echo yes=1 >> "$RIGCI_OUTPUT"'}
          - {test: "printf '1..1\\nnot ok 1\\n'"}
          - {run: exit 1}
          - {run: exit 1, if: steps.a.outputs.yes}
          - {run: exit 1, if: "!steps.a.outputs.yes"}
    """
    outcome = run(text, doubts=[Doubt("", 3, 2), Doubt("", 4, 1)])
    assert outcome.status is Status.PASSED
    assert run.rig.spool.outputs == {"3": "true", "4": ""}
