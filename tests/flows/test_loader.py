import itertools
import re

import pytest
import yaml

from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.loader import load_flow, load_flows
from rigci.flows.schema import github

STEPS = "    steps: [{run: make}]\n"
JOBS = f"jobs:\n  a:\n{STEPS}"


def error(text):
    with pytest.raises(InputError) as caught:
        load_flow(text.encode(), "f.yml")
    return str(caught.value)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("job: {}", "did you mean 'jobs'?"),
        ("permissions: {}", "`secrets:`"),
        ("on: [push, workflow_dispatch]", "any flow can be started by hand"),
        ("on: pull-request", "did you mean 'pull_request'?"),
        ("on: [schedule]", "a schedule needs times"),
        ("on: {pull_request: {tags: v1}}", "unknown key 'tags'"),
        ("on: {pull_request: {types: [opened]}}", "remove it"),
        ("on: {push: {paths: a, paths-ignore: b}}", "cannot be combined"),
        ("on: {push: {paths: ['!docs/**']}}", "matches nothing"),
        ("on: {push: {paths: []}}", "matches nothing"),
        ("on: {push: {paths: ./src/**}}", "drop the / or ./"),
        ("on: {push: {paths: libc++/**}}", "write \\+ for the sign itself"),
        ("on: {push: {tags: 'v[9-0]'}}", "letters, digits or ranges"),
        ("on: {schedule: [{cron: '0 25 * * *'}]}", "bad hour"),
        ("on: {schedule: [{cron: '0 0 30 2 *'}]}", "0 0 30 2 *"),
        ("on: {schedule: [{cron: '0 2 * * * *'}]}", "five fields"),
        ("on: {schedule: [{cron: '0 2 * * *', timezone: Europe/Berln}]}", "'Europe/Berlin'?"),
        ("on: {schedule: [{cron: '0 2 * * *', timezone: ../etc}]}", "unknown time zone"),
        pytest.param(
            f"on: {{schedule: [{{cron: '0 2 * * *', timezone: {'a/' * 1000}b}}]}}",
            "unknown time zone",
            id="a zone of a thousand parts",
        ),
        ("inputs: {a: b}", "write {default: 'b'}"),
        ("inputs: {a: {type: boolean, default: 1}}", "use one of true, false"),
        ("inputs: {a: {options: [x], default: y}}", "not among `options`"),
        ("inputs: {a-b: {}, a_b: {}}", "would both be $INPUT_A_B"),
        ("inputs: {a: {required: true}}\non: push", "give it a `default`"),
        ("env: {A B: c}", "not a variable's name"),
        ("env: {A: '${{ inputs.a }}'}", "inputs.a is not declared"),
        ("env: {A: '${{ secrets.A }}'}", "under the job's `secrets:`"),
    ],
)
def test_a_bad_top_level_key(line, words):
    message = error(f"{JOBS}{line}")
    assert message.startswith("f.yml:4: ")
    assert words in message


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("runs_on: linux", "did you mean 'runs-on'?"),
        ("timeout-minutes: 5", "write `timeout: 30m`"),
        ("strategy: {matrix: {a: [1]}}", "write `matrix:` directly under the job"),
        ("if: ${{ github.ref == 'x' }}", "use `run`"),
        ("cache: {path: x, key: k}", "write `paths`"),
        ("continue-on-error: true", "`unstable: true`"),
        ("timeout: 30", "a number and a unit"),
        ("shards: 0", "greater than or equal to 1"),
        ("shards: 257", "less than or equal to 256"),
        ("retries: -1", "greater than or equal to 0"),
        ("flaky: never", "expected 'allow' or 'block'"),
        ("only: nightly", "'schedule'"),
        ("checkout: shallow", "expected true, false or {submodules: ...}"),
        ("reuse: {unless-changed: []}", "matches nothing"),
        ("reuse: {unless-changed: 'src/[z-a]'}", "letters, digits or ranges"),
        ("device: SM8650", "device: {soc: SM8650}"),
        ("device:", "`{}` for any"),
        ("device: {chip: SM8650}", "unknown key 'chip'"),
        ("secrets: [A-B]", "not a variable's name"),
        ("artifacts: /etc/passwd", "leads out"),
        ("artifacts: [out, a/../../b]", "leads out"),
        ("artifacts: 'C:\\out'", "leads out"),
        ("artifacts: $HOME/out", "variables are not expanded"),
        ("metrics: {ms: {tolerance: 5%}}", "'better' is missing"),
        ("metrics: {ms: {better: lower, tolerance: -5%}}", "not a tolerance"),
        ("metrics: {a b: {better: lower}}", "one word"),
        ("needs: b", "there is no job 'b'"),
        ("needs: a", "cycle, a -> a"),
        ("matrix: {}", "no values"),
        ("matrix: {x: []}", "empty"),
        ("matrix: {x: [1, 1]}", "both named 'a (1)'"),
        ("matrix: {x: ['${{ inputs.y }}']}", "inputs.y is not declared"),
        ("matrix: {x: [1], exclude: [{y: 1}]}", "'y' is not in the matrix"),
        ("matrix: {x: [1], exclude: [{x: 1}]}", "no combination is left"),
        ("matrix: {x: [1], only: [push]}", "belongs on the job"),
        ("runs-on: ${{ matrix.os }}", "matrix.os is not declared"),
        ("runs-on: ${{ github.sha }}", "$RIGCI_COMMIT"),
        ("runs-on: ${{ matrix.a", "no closing }}"),
    ],
)
def test_a_bad_job_key(line, words):
    message = error(f"{JOBS}    {line}")
    assert message.startswith("f.yml:4: jobs.a.")
    assert words in message
    assert "\n" not in message


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("make", "write `- run: COMMAND`"),
        ("{name: x}", "this step does nothing"),
        ("{run: }", "this step does nothing"),
        ("{run: ' '}", "empty"),
        ("{run: a, test: b}", "both `run` and `test`"),
        ("{uses: actions/checkout@v4, with: {ref: '${{ github.sha }}'}}", "checkout is built in"),
        ("{run: a, report: r.xml}", "a `run` step takes no `report`; it is for test"),
        ("{run: a, retries: 2}", "takes no `retries`"),
        ("{test: a, test-timeout: 1m}", "it is for gtest, pytest"),
        ("{pytest: a, on-device: true}", "takes no `on-device`"),
        ("{test: a, format: xml}", "'junit'"),
        ("{run: a, shell: fish}", "not a shell"),
        ("{run: a, on-device: true}", "`on-device` needs a device"),
        ("{deploy: a}", "`deploy` needs a device"),
        ("{pull: a}", "`pull` needs a device"),
        ("{gtest: []}", "empty"),
        ("{gtest: '!a'}", "matches nothing"),
        ("{test: a, report: ['!a', '!b']}", "matches nothing"),
        ("{pytest: a, allow-empty: [b]}", "write `allow-empty: true`"),
        ("{pull: ../a}", "leads out"),
        ("{deploy: a, to: ../b}", "leads out"),
        ("{locate: $RUNNER}", "not a variable's name"),
        ("{run: 'echo ${{ inputs.my-x }}'}", 'write "$INPUT_MY_X" instead'),
        ("{test: 'echo ${{inputs.my-x}}'}", "$INPUT_MY_X"),
        ("{pytest: 'pytest ${{ inputs.my-x }}'}", "$INPUT_MY_X"),
        ("{run: a, shell: '${{ inputs.my-x }}'}", "$INPUT_MY_X"),
        ("{run: a, env: {A: '${{ inputs.my_x }}'}}", "did you mean 'my-x'?"),
    ],
)
def test_a_bad_step(step, words):
    message = error(f"inputs: {{my-x: }}\njobs:\n  a:\n    steps:\n    - run: a\n    - {step}")
    assert message.startswith("f.yml:6: jobs.a.steps[1]")
    assert words in message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "'jobs' is missing"),
        ("jobs: {}", "empty"),
        ("jobs: [a]", "expected keys and values"),
        ("jobs: {a: }", "'steps' is missing"),
        ("jobs: {a: {steps: []}}", "empty"),
        ("jobs: {a: {steps: {run: x}}}", "expected a list"),
        ("jobs: {a (b): {steps: [run: x]}}", "not a job's name"),
    ],
)
def test_a_flow_without_work(text, words):
    assert words in error(text)


def test_a_cycle_is_spelled_out():
    jobs = "".join(f"  {job}:\n    needs: {need}\n{STEPS}" for job, need in ("ab", "bc", "ca"))
    assert "f.yml:3: jobs.a.needs: the needs form a cycle, a -> b -> c -> a" in error(
        f"jobs:\n{jobs}"
    )


def test_needing_a_job_that_can_be_absent():
    text = f"{JOBS}    only: schedule\n  b:\n{STEPS}    needs: a\n"
    assert "f.yml:7: jobs.b.needs: 'a' exists only for schedule" in error(text)
    assert load_flow(f"{text}    only: schedule".encode(), "f.yml").job_names() == ["a", "b"]

    nightly = "    matrix: {x: [1], include: [{x: 2, only: schedule}]}\n"
    assert "'a (2)' exists only for" in error(f"{JOBS}{nightly}  b:\n{STEPS}    needs: a (2)")


def test_every_combination_is_checked():
    message = error(f"{JOBS}    matrix: {{n: [1, x]}}\n    shards: ${{{{ matrix.n }}}}")
    assert message == (
        "f.yml:5: jobs.a.shards: expected a whole number, found 'x' "
        "(the value comes from '${{ matrix.n }}')"
    )


def test_limits_on_a_matrix_and_on_a_run():
    def matrix(size):
        return f"    matrix: {{n: {list(range(size))}}}\n"

    assert len(load_flow(f"{JOBS}{matrix(256)}".encode(), "f.yml").job_names()) == 256
    assert "257 combinations; the limit is 256" in error(JOBS + matrix(257))
    axes = ", ".join(f"k{n}: {list(range(10))}" for n in range(40))
    assert "the limit is 256" in error(f"{JOBS}    matrix: {{{axes}}}")
    jobs = "".join(f"  j{n}:\n{STEPS}{matrix(250)}" for n in range(5))
    assert "jobs.j4: the run is too large; the limit is 1000 jobs" in error(f"jobs:\n{jobs}")


def test_a_set_of_flows_keeps_the_broken_ones_apart():
    flows = load_flows(
        {
            ".rigci/a.yml": JOBS.encode(),
            ".rigci/b.yaml": f"name: other\n{JOBS}".encode(),
            ".rigci/c.yml": f"{JOBS}name: a".encode(),
            ".rigci/d.yml": b"jobs: 1",
        }
    )
    assert flows.paths == {"a": ".rigci/a.yml", "other": ".rigci/b.yaml"}
    assert flows.errors[".rigci/c.yml"].startswith(".rigci/c.yml:4: name: .rigci/a.yml is also")
    for spelling in ("other", "b", "b.yaml", "./.rigci/b.yaml"):
        assert flows.find(spelling).name == "other"
    with pytest.raises(InputError, match=r"^\.rigci/d\.yml:1: "):
        flows.find("d")


def test_an_unknown_flow_lists_the_others():
    with pytest.raises(NotFoundError, match="there is no flow 'b'; the flows are a"):
        load_flows({".rigci/a.yml": JOBS.encode()}).find("b")
    with pytest.raises(NotFoundError, match="rigci init"):
        load_flows({}).find("b")


ODD_VALUES = ["", "x", "-1", "1e999", "true", "[]", "{}", "[[]]", "[{}]", "{a: }", "[x, ~]", "~"]
ODD_VALUES += ['"\\n"', '"\\\\\\n"', "'${{ inputs.x }}'", "['${{ matrix.soc }}']", "{<<: {}}"]
WHOLE_FLOW = """
name: n
on: {push: {branches: main, tags: v}, pull_request: {labels: a},
  schedule: [{cron: "0 2 * * *", timezone: UTC}]}
inputs: {x: {default: a, options: a, required: no}}
env: {A: b}
jobs: {
  a: {steps: [{run: x, shell: sh, name: x, env: {}, timeout: 1m}], only: push},
  b: {
    matrix: {soc: [A], include: [{soc: B, only: push}], exclude: [{soc: C}]},
    needs: [], device: {soc: A, labels: a}, checkout: {submodules: true}, shards: 2,
    reuse: {unless-changed: a}, metrics: {m: {better: lower, tolerance: 1}},
    steps: [{gtest: a, args: a, allow-empty: a}, {locate: A, fallback: a}, {test: a}]}}
"""


def test_any_value_in_any_place_loads_or_gives_an_error_with_a_line():
    load_flow(WHOLE_FLOW.encode(), "f.yml")
    ends = {}
    pending = [yaml.compose(WHOLE_FLOW)]
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.CollectionNode):
            values = [each[1] if isinstance(each, tuple) else each for each in node.value]
            ends |= {each.start_mark.index: each.end_mark.index for each in values}
            pending += values
    for (start, end), value in itertools.product(ends.items(), ODD_VALUES):
        text = WHOLE_FLOW[:start] + value + WHOLE_FLOW[end:]
        found = load_flows({"f.yml": text.encode()})
        assert found.flows or re.match(r"f\.yml:\d+: ", found.errors["f.yml"]), text


@pytest.mark.parametrize("key", sorted(github.JOB))
def test_a_github_key_is_refused_whatever_else_the_job_holds(key):
    text = f"inputs: {{x: }}\njobs:\n  a:\n    {key}:\n    steps: [run: '${{{{ inputs.x }}}}']"
    assert f"unknown key {key!r}; {github.JOB[key]}" in error(text)
