import json
import textwrap

import pytest

from rigci.flows.conditions import Occasion
from rigci.flows.errors import InputError
from rigci.flows.loader import load_flow
from rigci.flows.plan import plan
from rigci.flows.wire.spec import DeviceNeed, JobDefinition, MetricRule, RunOptions
from rigci.flows.wire.status import Event
from rigci.flows.wire.steps import StepDefinition

PIPELINE = """
    inputs:
      folder: {default: out}
      shards: {default: 4}
    env: {A: flow, B: "${{ inputs.folder }}"}
    jobs:
      test:
        matrix: {soc: [SM8650, SM8750]}
        needs: build (${{ matrix.soc }})
        device: {soc: "${{ matrix.soc }}"}
        shards: ${{ inputs.shards }}
        env: {A: job}
        steps:
          - deploy: ${{ inputs.folder }}/*
      build:
        matrix: {soc: [SM8650, SM8750]}
        steps:
          - run: ./build.sh ${{ matrix.soc }}
      publish:
        needs: test
        steps: [run: ./publish.sh]
"""


def jobs(text, event=Event.MANUAL, **options):
    flow = load_flow(textwrap.dedent(text).encode(), "f.yml")
    return {job.name: job for job in plan(flow, event, RunOptions(**options)).jobs}


def one_job(keys, **options):
    (job,) = jobs(f"jobs: {{a: {{{keys}}}}}", **options).values()
    return job


def combinations(matrix, event=Event.MANUAL):
    found = jobs(f"jobs: {{a: {{steps: [run: x], matrix: {matrix}}}}}", event)
    return {name: job.matrix for name, job in found.items()}


def test_jobs_come_after_their_needs_with_expressions_filled():
    found = jobs(PIPELINE)
    assert [(name, job.needs) for name, job in found.items()] == [
        ("build (SM8650)", ()),
        ("build (SM8750)", ()),
        ("test (SM8650)", ("build (SM8650)",)),
        ("test (SM8750)", ("build (SM8750)",)),
        ("publish", ("test (SM8650)", "test (SM8750)")),
    ]
    test = found["test (SM8750)"]
    assert (test.key, test.device, test.shards) == ("test", DeviceNeed(soc="SM8750"), 4)
    assert test.env == {"A": "job", "B": "out"}
    assert found["build (SM8750)"].steps[0].command == "./build.sh SM8750"


def test_defaults():
    step = StepDefinition(kind="run", name="make", command="make")
    assert one_job("steps: [run: make]") == JobDefinition(name="a", key="a", steps=(step,))


def test_every_job_key_reaches_the_definition():
    job = one_job("""
      steps: [run: x], runs-on: ndk, timeout: 90s, queue-timeout: 5m, flaky: block, secrets: KEY,
      checkout: {submodules: true}, artifacts: out/*, reuse: {unless-changed: src/**},
      unstable: true, device: {serial: 0123, labels: rooted, allow-virtual: true},
      metrics: {ms: {better: lower, tolerance: 5%}, top1: {better: higher, tolerance: 0.5}}""")
    assert job.model_dump(exclude={"name", "key", "steps", "metrics"}, exclude_defaults=True) == {
        "runs_on": ("ndk",),
        "timeout": 90,
        "queue_timeout": 300,
        "flaky": "block",
        "secrets": ("KEY",),
        "submodules": True,
        "artifacts": ("out/*",),
        "reuse": True,
        "unless_changed": ("src/**",),
        "unstable": True,
        "device": {"serial": "0123", "labels": ("rooted",), "allow_virtual": True},
    }
    assert job.metrics == {
        "ms": MetricRule(better="lower", tolerance=0.05),
        "top1": MetricRule(better="higher", tolerance=0.5, relative=False),
    }
    plain = one_job("steps: [run: x], checkout: false, reuse: true, device: {}")
    assert (plain.checkout, plain.reuse, plain.device) == (False, True, DeviceNeed())


def test_every_step_key_reaches_the_definition():
    steps = one_job("""device: {}, steps: [
      {run: a, name: A, env: {X: 3.10}, timeout: 1m, always: true, shell: sh, working-directory: d},
      {test: b, report: r.xml, format: junit, allow-empty: true, retries: 1, exhaustive: true},
      {gtest: "*_test", args: --fast, on-device: true, test-timeout: 5s, allow-empty: dsp_*},
      {deploy: [a, b], to: lib},
      {locate: RUNNER, fallback: /opt/runner}]""").steps
    assert [step.model_dump(mode="json", exclude_defaults=True) for step in steps] == [
        {"kind": "run", "name": "A", "command": "a", "env": {"X": "3.10"}, "timeout": 60}
        | {"always": True, "shell": "sh", "working_directory": "d"},
        {"kind": "test", "name": "b", "command": "b", "report": ["r.xml"], "format": "junit"}
        | {"allow_empty": True, "retries": 1, "exhaustive": True},
        {"kind": "gtest", "name": "gtest *_test", "globs": ["*_test"], "args": ["--fast"]}
        | {"on_device": True, "test_timeout": 5, "allow_empty": ["dsp_*"], "retries": 2},
        {"kind": "deploy", "name": "deploy a b", "globs": ["a", "b"], "to": "lib"},
        {"kind": "locate", "name": "locate RUNNER", "variable": "RUNNER"}
        | {"fallback": "/opt/runner"},
    ]


@pytest.mark.parametrize(
    ("key", "expected"),
    [("", [0, 0, 2, 2]), ("retries: 0,", [0, 0, 0, 0]), ("retries: 5,", [0, 5, 5, 5])],
)
def test_retries_by_kind(key, expected):
    job = one_job(f"{key} steps: [run: a, test: b, gtest: c, pytest: d]")
    assert [step.retries for step in job.steps] == expected


def test_include_extends_what_it_does_not_overwrite_and_otherwise_adds():
    assert combinations("""{soc: [A, B], type: [fp, int], include: [
        {level: 1}, {level: 2, type: fp}, {soc: A, fast: y}, {soc: C}, {type: fp, soc: C}]}""") == {
        "a (A, fp)": {"soc": "A", "type": "fp", "level": "2", "fast": "y"},
        "a (A, int)": {"soc": "A", "type": "int", "level": "1", "fast": "y"},
        "a (B, fp)": {"soc": "B", "type": "fp", "level": "2"},
        "a (B, int)": {"soc": "B", "type": "int", "level": "1"},
        "a (C)": {"soc": "C"},
        "a (C, fp)": {"soc": "C", "type": "fp"},
    }


def test_exclude_matches_in_part_and_comes_before_include():
    matrix = "{x: [1, 2], y: [3.10, no], exclude: [{x: 1}], include: [{x: 1, y: no}]}"
    assert list(combinations(matrix)) == ["a (2, 3.10)", "a (2, no)", "a (1, no)"]


def test_include_alone_and_only():
    matrix = "{include: [{x: 1}, {x: 2, only: schedule}]}"
    assert list(combinations(matrix)) == ["a (1)"]
    assert combinations(matrix, Event.SCHEDULE) == {"a (1)": {"x": "1"}, "a (2)": {"x": "2"}}


def test_a_key_that_only_some_combinations_have_is_empty_in_the_others():
    found = jobs("""
        jobs:
          a:
            matrix: {soc: [A, B], include: [{soc: B, new: true}]}
            unstable: ${{ matrix.new }}
            steps: [run: "echo ${{ matrix.new }}."]
          b: {needs: a (B), steps: [run: x]}
          c: {needs: "a (B, true)", steps: [run: x]}
    """)
    assert (found["a (A)"].unstable, found["a (A)"].steps[0].command) == (False, "echo .")
    assert found["a (B)"].unstable
    assert found["b"].needs == found["c"].needs == ("a (B)",)


def test_a_flow_with_no_job_for_the_event():
    text = "jobs: {a: {only: schedule, steps: [run: x]}}"
    assert jobs(text, Event.PUSH) == {}
    with pytest.raises(InputError, match="no job for a run started by hand"):
        jobs(text)
    with pytest.raises(InputError, match="'a' exists only for schedule"):
        jobs(text, jobs=("a",))


def test_inputs_replace_defaults_for_that_run_only_and_are_never_expanded():
    test = jobs(PIPELINE, inputs={"folder": "a ${{ matrix.soc }}", "shards": "2"})["test (SM8650)"]
    assert (test.steps[0].globs, test.shards) == (("a ${{ matrix.soc }}/*",), 2)
    assert test.env["B"] == "a ${{ matrix.soc }}"
    assert jobs(PIPELINE)["test (SM8650)"].steps[0].globs == ("out/*",)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"foldr": "x"}, "no input 'foldr'; did you mean 'folder'?"),
        ({"shards": "x"}, "f.yml:11: jobs.test.shards: expected a whole number, found 'x' (the"),
        ({"folder": "../x"}, "leads out of the job's folder"),
        ({"folder": ""}, "comes from '${{ inputs.folder }}/*'"),
        ({"folder": "a\0"}, "without NUL"),
    ],
)
def test_a_bad_input(inputs, words):
    with pytest.raises(InputError) as caught:
        jobs(PIPELINE, inputs=inputs)
    assert words in str(caught.value)


def test_a_required_input_is_checked_when_the_run_starts():
    text = """
        inputs: {limit: {required: true, options: [1m, 2m]}}
        jobs: {a: {timeout: "${{ inputs.limit }}", steps: [run: x]}}
    """
    assert jobs(text, inputs={"limit": "2m"})["a"].timeout == 120
    with pytest.raises(InputError, match="add --input limit=VALUE"):
        jobs(text)
    with pytest.raises(InputError, match="cannot be '3m'; use one of 1m, 2m"):
        jobs(text, inputs={"limit": "3m"})


def test_chosen_jobs_bring_their_needs():
    assert list(jobs(PIPELINE, jobs=("test (SM8750)",))) == ["build (SM8750)", "test (SM8750)"]
    assert len(jobs(PIPELINE, jobs=("publish",))) == 5
    with pytest.raises(InputError, match="no job 'tests'; did you mean 'test'"):
        jobs(PIPELINE, jobs=("tests",))


def test_a_chosen_device_pins_the_jobs_that_lease_one():
    found = jobs(PIPELINE, device="R5")
    assert found["test (SM8650)"].device == DeviceNeed(
        soc="SM8650", serial="R5", allow_virtual=True
    )
    assert found["publish"].device is None
    with pytest.raises(InputError, match="no job of this run has a `device`"):
        jobs(PIPELINE, device="R5", jobs=("build",))


def test_a_folder_may_be_absolute():
    steps = jobs("""
        jobs:
          a:
            device: {}
            steps: [{deploy: x, to: /data/local/tmp/qnn}, {run: x, working-directory: /opt/sdk}]
    """)["a"].steps
    assert (steps[0].to, steps[1].working_directory) == ("/data/local/tmp/qnn", "/opt/sdk")


def in_container(image):
    job = {"matrix": {"tag": [12]}, "container": image, "steps": [{"run": "true"}]}
    return load_flow(json.dumps({"jobs": {"a": job}}).encode(), "ci.yml")


@pytest.mark.parametrize(
    "image",
    ["", "debian", "a.example.org:5000/b_c/d--e:V1.${{ matrix.tag }}", f"x:1@sha256:{'a' * 64}"],
)
def test_a_container_is_an_image_s_name(image):
    (job,) = plan(in_container(image), Event.MANUAL).jobs
    assert job.container == image.replace("${{ matrix.tag }}", "12")


@pytest.mark.parametrize(
    "image",
    ["--privileged", "a b", "Debian", "dir:/etc", "oci:../x", "a:1:2", "a" * 9000, {"image": "a"}],
)
def test_what_an_engine_would_take_for_an_option_or_a_file_is_no_image(image):
    with pytest.raises(InputError, match=r"not an image's name|give only the image"):
        plan(in_container(image), Event.MANUAL)


def test_a_flow_is_planned_once_for_all_its_jobs_unless_the_facts_differ():
    used = {"a.yml": b"steps: [{run: x, if: \"changed('src/**') && run.pr\"}]"}
    flow = load_flow(b"jobs: {a: {steps: [uses: ./a.yml]}, b: {steps: [run: x]}}", "f", used.get)

    def first(path, pr=1, jobs=()):
        occasion = Occasion(run={"pr": pr}, changed=lambda: [path])
        return plan(flow, Event.MANUAL, RunOptions(jobs=jobs), occasion).jobs[0]

    assert first("src/a") is first("src/a", jobs=("a",))
    found = (first("src/a"), first("docs/a"), first("src/a", pr=None))
    assert [job.skip is None for job in found] == [True, False, False]
