from rigci.flows.loader import load_flow
from rigci.flows.plan import plan
from rigci.flows.wire.spec import Trust
from rigci.flows.wire.status import Event, Status
from tests.workers.bench import Rig

FLOW = """
github: true
env: {GITHUB_REPOSITORY: acme/runtime, OUT: "${{ env.GITHUB_WORKSPACE }}/out"}
jobs:
  a:
    checkout: false
    env: {WHERE: "${{ runner.temp }}"}
    steps:
      - id: first
        run: |
          mkdir "$OUT" && printf '#!/bin/sh\\necho "tool $1"' > out/tool && chmod +x out/tool
          echo "$OUT" >> "$GITHUB_PATH"
          echo "A=set" >> "$GITHUB_ENV"
          echo "b=$GITHUB_REF $GITHUB_HEAD_REF $GITHUB_REPOSITORY_OWNER" >> "$GITHUB_OUTPUT"
          echo "**done**" >> "$GITHUB_STEP_SUMMARY"
          false | cat
      - run: tool "$A $B $GITHUB_EVENT_NAME" && test "$WHERE" = "$RUNNER_TEMP"
        env: {B: "${{ steps.first.outputs.b }}"}
      - {run: false | cat, shell: bash}
"""


def run(tmp_path, text):
    job = plan(load_flow(text.encode(), "ci.yml"), Event.PULL_REQUEST).jobs[0]
    rig = Rig(tmp_path)
    facts = {"event": Event.PULL_REQUEST, "branch": "fix", "trust": Trust(pull=7)}
    return rig.run(job=dict(job), **facts), rig.log


def test_a_step_in_the_sandbox_has_githubs_variables_files_and_default_shell(tmp_path):
    outcome, log = run(tmp_path, FLOW)
    assert "tool set refs/pull/7/merge fix acme pull_request\n" in log
    assert outcome.summary == "**done**"
    assert [step.status for step in outcome.steps] == [Status.PASSED] * 2 + [Status.FAILED]


def test_other_flows_have_none_of_it(tmp_path, monkeypatch):
    monkeypatch.delenv("GITHUB_ENV", raising=False)
    step = 'run: echo "[$GITHUB_ENV]"; false | cat'
    outcome, log = run(tmp_path, f"jobs:\n a:\n  checkout: false\n  steps:\n  - {step}")
    assert ("\n[]\n" in log, outcome.status) == (True, Status.FAILED)
