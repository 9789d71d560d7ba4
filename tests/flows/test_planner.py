"""Conditions, outputs, computed matrices and `uses`, from a flow's text to its jobs."""

import textwrap

import pytest

from rigci.flows.conditions import Ending, Occasion
from rigci.flows.errors import InputError
from rigci.flows.loader import load_flow, load_flows
from rigci.flows.plan import plan
from rigci.flows.wire.spec import RunOptions
from rigci.flows.wire.status import Event

RUN = {"branch": "x", "base-branch": "main", "tag": "", "pr": 7, "fork": False, "commit": "c"}
FAILED = Ending("failure", hindered=True)
STEPS = "steps: [run: x]"


def load(text, **files):
    used = {f"{name}.yml": textwrap.dedent(body).encode() for name, body in files.items()}
    return load_flow(textwrap.dedent(text).encode(), "f.yml", used.get)


def error(text, **files):
    with pytest.raises(InputError) as caught:
        load(text, **files)
    return str(caught.value)


def jobs(flow, ended={}, changed=("src/a.c",), forced={}, **options):  # noqa: B006
    run = RUN | {"labels": ["Full"]}
    occasion = Occasion(run=run, changed=lambda: changed, ended=ended, forced=forced)
    planned = plan(flow, Event.PULL_REQUEST, RunOptions(**options), occasion)
    return {job.name: job for job in planned.jobs}


def fate(job):
    return job.skip.reason if job.skip else "pending" if job.pending else "runs"


def gave(**outputs):
    return Ending("success", outputs)


@pytest.mark.parametrize(
    ("condition", "ending", "expected"),
    [
        ("changed('src/**') && contains(run.labels, 'full')", None, "runs"),
        ("changed('**', '!src/**') || run.event == 'schedule'", None, "condition"),
        ("always()", None, "runs"),
        ("needs.a.outputs.go == 'yes'", None, "pending"),
        ("needs.a.outputs.go == 'yes' && run.fork", None, "condition"),
        ("needs.a.outputs.go == 'yes'", gave(go="YES"), "runs"),
        ("needs.a.outputs.go == 'yes'", gave(), "condition"),
        ("needs.a.outputs.go == 'yes'", FAILED, "needs-failed"),
        ("always() && needs.a.result == 'success'", FAILED, "needs-failed"),
        ("always() && needs.a.outputs.go", FAILED, "needs-failed"),
        ("failure()", FAILED, "runs"),
        ("failure()", gave(), "condition"),
        ("contains(needs.*.result, 'failure') && !cancelled()", FAILED, "runs"),
        ("contains(needs.*.result, 'failure')", Ending("success", None), "condition"),
        ("fromJSON(needs.a.outputs.go)", gave(go="{"), "invalid-flow"),
    ],
)
def test_a_condition_skips_a_job_only_where_no_failure_is_the_cause(condition, ending, expected):
    flow = load(f'jobs: {{a: {{{STEPS}}}, b: {{needs: a, if: "{condition}", {STEPS}}}}}')
    assert fate(jobs(flow, {"a": ending} if ending else {})["b"]) == expected


def test_a_skip_spreads_to_the_jobs_that_need_all_of_it():
    flow = load(f"""
        jobs:
          a: {{matrix: {{n: [0, 1], on: [true]}}, if: matrix.n && matrix.on, {STEPS}}}
          some: {{needs: a, {STEPS}}}
          one: {{needs: "a (0, true)", {STEPS}}}
          anyway: {{needs: one, if: always(), {STEPS}}}
          idle: {{steps: [{{run: x, if: run.fork}}]}}
    """)
    found = jobs(flow)
    skipped = [name for name in found if fate(found[name]) == "condition"]
    assert skipped == ["a (0, true)", "idle", "one"]
    assert (found["some"].despite, found["anyway"].despite) == (("a (0, true)",), ("one",))
    assert fate(jobs(flow, forced={"one": {}})["one"]) == "runs"


COMPUTED = """
    jobs:
      plan: {steps: [run: ./plan.sh]}
      test:
        needs: plan
        matrix: ${{ fromJSON(needs.plan.outputs.table) }}
        runs-on: ${{ matrix.chip.labels }}
        steps: [{run: x, env: {N: "${{ matrix.chip.name }}"}}]
      last: {needs: test, steps: [run: x]}
"""


def test_a_matrix_from_an_output():
    flow = load(COMPUTED)
    early = jobs(flow, jobs=("test (A, a, b)",))
    assert {name: fate(job) for name, job in early.items()} == {"plan": "runs", "test": "pending"}
    assert early["plan"].outputs_read
    table = '{"include": [{"chip": {"name": "${{ x }}", "labels": ["a", "b"]}}]}'
    _, test, last = jobs(flow, {"plan": gave(table=table)}).values()
    assert (test.name, test.runs_on) == ("test (${{ x }}, a, b)", ("a", "b"))
    assert (test.steps[0].env, test.steps[0].late_env) == ({"N": "${{ x }}"}, {})
    assert (last.needs, fate(last)) == ((test.name,), "runs")


@pytest.mark.parametrize(
    ("table", "fates"),
    [
        ('{"chip": []}', ["condition", "condition"]),
        ('{"include": []}', ["condition", "condition"]),
        ("", ["invalid-flow", "needs-failed"]),
        ("[1]", ["invalid-flow", "needs-failed"]),
        ('{"a b": [1]}', ["invalid-flow", "needs-failed"]),
        ('{"chip": ["a\\nb"]}', ["invalid-flow", "needs-failed"]),
        (f'{{"chip": {list(range(257))}}}', ["invalid-flow", "needs-failed"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_empty_matrix_skips_its_job_and_a_bad_one_fails_it(table, fates):
    found = jobs(load(COMPUTED), {"plan": gave(table=table)})
    assert [fate(found["test"]), fate(found["last"])] == fates


BACKEND = """
    inputs: {soc: {required: true}, quick: {type: boolean}, kinds: {default: '["fp"]'}}
    outputs: {size: "${{ jobs.build.outputs.size }}"}
    env: {OWN: inner}
    jobs:
      build: {secrets: [KEY, OTHER], steps: [run: make]}
      check:
        needs: build
        if: ${{ !inputs.quick }}
        matrix: {kind: "${{ fromJSON(inputs.kinds) }}"}
        steps: [run: x]
"""


def test_a_used_flow_gets_its_inputs_and_only_the_secrets_that_are_named():
    flow = load(
        """
        x-socs: &socs [A, B]
        env: {OUTER: outer}
        jobs:
          first: {steps: [run: x]}
          test:
            needs: first
            matrix: {soc: *socs}
            uses: ./backend.yml
            with: {soc: "${{ matrix.soc }}", quick: "${{ matrix.soc == 'B' }}"}
            secrets: [KEY, THIRD]
          last:
            name: Last ${{ matrix.n }}
            matrix: {n: [1]}
            needs: test (B)
            steps: [{run: x, env: {SIZE: "${{ needs.test.outputs.size }}"}}]
        """,
        backend=BACKEND,
    )
    found = jobs(flow, {"first": gave(), "test (B) / build": gave(size="12")})
    assert [(name, fate(job)) for name, job in found.items()][1:] == [
        ("test (A) / build", "runs"),
        ("test (A) / check (fp)", "runs"),
        ("test (B) / build", "runs"),
        ("test (B) / check (fp)", "condition"),
        ("Last 1", "runs"),
    ]
    build = found["test (A) / build"]
    assert (build.needs, build.secrets, build.outputs_read) == (("first",), ("KEY",), True)
    assert build.env == {
        "INPUT_SOC": "A",
        "INPUT_QUICK": "false",
        "INPUT_KINDS": '["fp"]',
        "OWN": "inner",
    }
    assert found["Last 1"].steps[0].env == {"SIZE": "12"}
    assert list(jobs(flow, jobs=("test (A) / build",))) == ["first", "test (A) / build"]


@pytest.mark.parametrize("socs", ["[]", ""])
def test_a_combination_that_ran_on_a_change_is_planned_where_the_matrix_is_empty(socs):
    flow = load(
        """
        jobs:
          plan: {steps: [run: x]}
          test:
            needs: plan
            matrix: {soc: "${{ fromJSON(needs.plan.outputs.socs) }}"}
            uses: ./backend.yml
            with: {soc: "${{ matrix.soc }}"}
        """,
        backend=BACKEND,
    )
    build = jobs(flow, {"plan": gave(socs='["A"]')})["test (A) / build"]
    assert jobs(flow, {"plan": gave(socs=socs)}, forced=build.callers)[build.name] == build


def test_a_step_keeps_its_name_whatever_the_outputs():
    name = "Build ${{ needs.a.outputs.v }}"
    flow = load(f"jobs: {{a: {{{STEPS}}}, b: {{needs: a, steps: [{{run: x, name: '{name}'}}]}}}}")
    assert jobs(flow, {"a": gave(v="1")})["b"].steps[0].name == name


def test_an_edit_to_a_used_file_gives_another_job():
    text = "jobs: {a: {steps: [{uses: ./s.yml, with: {n: 2}}]}}"
    one, other = (
        jobs(load(text, s=f"inputs: {{n: }}\nsteps: [run: {command}]"))["a"] for command in "xy"
    )
    assert (one.steps[0].command, one.steps[0].env) == ("x", {"INPUT_N": "2"})
    assert other.steps[0].command == "y"


OUT = "${{ needs.p.outputs.x }}"
LIBRARY = {
    "flow": "inputs: {u: {required: true}}\n"
    "jobs: {j: {unstable: '${{ inputs.u }}', steps: [run: x]}}",
    "steps": "inputs: {t: }\nsteps: [{run: x, timeout: '${{ inputs.t }}'}]",
    "loop": "steps: [uses: ./loop.yml]",
    "broken": "steps:\n- run: x\n- rn: x",
    **{f"d{n}": f"steps: [uses: ./d{n + 1}.yml]" for n in range(10)},
    **{f"w{n}": f"steps: [{f'uses: ./w{n + 1}.yml, ' * 50}]" for n in range(6)},
    "w6": STEPS,
}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (f"steps: [run: 'echo {OUT}']", "would run as code"),
        ("steps: [run: 'echo ${{ run.branch }}']", "would run as code"),
        (f"matrix: {{m: ['{OUT}']}}, steps: [run: '${{{{ matrix.m }}}}']", '"$MATRIX_M"'),
        (f"matrix: {{m: [a], include: '{OUT}'}}, steps: [run: '${{{{ matrix.m }}}}']", "as code"),
        ("matrix: {m: [a]}, steps: [run: '${{ toJSON(matrix) }}']", "would run as code"),
        (f"steps: '{OUT}'", "expected a list"),
        (f"env: \"${{{{ fromJSON('{{}}') }}}}\", {STEPS}", "gives keys and values"),
        (f"unstable: '{OUT}', {STEPS}", "which a change decides"),
        (f"matrix: '{OUT}', flaky: '${{{{ matrix.f }}}}', {STEPS}", "which a change decides"),
        (f"uses: ./flow.yml, with: {{u: '{OUT}'}}", "flow.yml:2: jobs.j.unstable: `unstable`"),
        (f"if: needs.q.result, {STEPS}", "needs.q is not declared"),
        (f"if: needs.p.outputs.y, {STEPS}", "needs.p.outputs.y is not declared"),
        (f"if: run.evnt, {STEPS}", "did you mean 'event'?"),
        (f"if: env.A, {STEPS}", "cannot stand in `if`"),
        ("steps: [{run: x, if: steps.a.outcome}, {run: x, id: a}]", "steps.a is not declared"),
        ("steps: [{run: x, id: a}, {run: x, id: a}]", "has the id 'a' too"),
        ("steps: [{test: x, continue-on-error: true}]", "always counts"),
        ("uses: ./flow.yml", "needs the input 'u'"),
        ("uses: ./flow.yml, with: {u: no, v: 1}", "has no input 'v'"),
        ("uses: ./flow.yml, with: {u: no}, timeout: 1m", "takes no `timeout`"),
        ("uses: ./flow.yml, with: {u: no}, secrets: inherit", "name each secret"),
        ("uses: ./steps.yml", "only a step can use it"),
        ("uses: ./../flow.yml", "from the repository's root"),
        ("uses: ./none.yml", "there is no file none.yml"),
        ("steps: [{uses: ./steps.yml, with: {t: '${{ env.T }}'}}]", "only while the job runs"),
        ("steps: [uses: ./loop.yml]", "cycle, loop.yml -> loop.yml"),
        ("steps: [uses: ./d0.yml]", "nested too deeply"),
        ("steps: [uses: ./w0.yml]", "the limit is 200"),
        ("steps: [uses: ./broken.yml]", "broken.yml:3: steps[1].rn: unknown key"),
    ],
    ids=lambda text: text[:40],
)
def test_what_lint_refuses(keys, words):
    producer = """p: {steps: [run: 'echo x=1 >> "$RIGCI_OUTPUT"']}"""
    assert words in error(f"jobs: {{{producer}, a: {{needs: p, {keys}}}}}", **LIBRARY)


def test_all_errors_of_a_file_come_at_once():
    message = error("""\
        on: {push: {branchs: main}}
        permissions: {}
        jobs:
          a:
            runs_on: x
            timeout: 5
            needs: c
            steps:
              - run: ${{ github.sha }}
              - {run: x, shel: sh, if: "1 +"}
          b:
            matrix: {x: []}
            steps: [deploy: x]
    """)
    lines = [int(line.split(":")[1]) for line in message.splitlines()]
    assert lines == [1, 2, 5, 6, 7, 9, 10, 10, 12, 13], message


def test_a_list_of_steps_is_checked_by_itself_and_is_no_flow():
    found = load_flows({"a.yml": STEPS.encode(), "b.yml": b"steps: [rn: x]"})
    assert (found.flows, found.step_lists, list(found.errors)) == ({}, ["a.yml"], ["b.yml"])


def test_another_commits_matrix_value_never_stands_in_a_command():
    flow = load("""
        jobs:
          test:
            matrix: {n: [1, 2], soc: "${{ fromJSON('[]') }}"}
            steps: [run: "./test.sh ${{ matrix.n }}"]
    """)
    values = {"own": {"n": "2"}, "other": {"n": "; x"}, "upper": {"N": "; x"}}
    found = jobs(flow, forced={f"test ({k})": one | {"soc": "A"} for k, one in values.items()})
    assert [job.steps[0].command for job in found.values()] == ["./test.sh 2"]

    forced = {f"test ({soc})": {"n": "1", "soc": soc} for soc in ("SM8650", "example.org/image")}
    for fork, names in ((False, [*forced]), (True, ["test (SM8650)"])):
        occasion = Occasion(run={"fork": fork}, forced=forced)
        assert [job.name for job in plan(flow, Event.MANUAL, occasion=occasion).jobs] == names


def test_a_job_reads_the_results_of_what_its_needs_need_and_takes_none_of_their_files():
    flow = load("""
        jobs:
          plan: {steps: [run: ./plan.sh]}
          test: {needs: plan, steps: [run: x]}
          report:
            needs: test
            steps: [{run: x, env: {SOCS: "${{ needs.plan.outputs.socs }}"}}]
    """)
    report = jobs(flow, {"plan": gave(socs="A"), "test": gave()})["report"]
    assert report.steps[0].env == {"SOCS": "A"}
    assert {take.jobs: bool(take.artifacts) for take in report.takes} == {
        ("test",): True,
        ("plan",): False,
    }
