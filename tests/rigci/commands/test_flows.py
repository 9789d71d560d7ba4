import json
import re
import subprocess
import sys

import jsonschema
import pytest
import yaml

from rigci.cli import main
from rigci.flows.library import STACKS, stack_files
from rigci.flows.loader import load_flow
from tests.programs import ROOT

GOOD = "jobs: {a: {matrix: {x: [1, 2]}, steps: [run: make]}}"


@pytest.fixture
def rigci(repo, monkeypatch, capsys):
    monkeypatch.chdir(repo.path)
    return lambda *arguments: (main(arguments), *capsys.readouterr())


def test_lint_finds_the_flows_from_a_subfolder(rigci, repo, monkeypatch):
    repo.write({".rigci/a.yaml": GOOD, ".rigci/notes.txt": "[", "src/a.c": ""})
    monkeypatch.chdir("src")
    assert rigci("lint") == (0, "../.rigci/a.yaml: ok, 2 jobs\n", "")


def test_lint_reports_every_file(rigci, repo):
    repo.write({".rigci/a.yml": GOOD, ".rigci/b.yml": "\n# x\njob: 1", ".rigci/a.yaml": GOOD})
    status, _, errors = rigci("lint")
    assert status == 2
    assert ".rigci/a.yml:1: .rigci/a.yaml is also named 'a'" in errors
    assert ".rigci/b.yml:2: job: unknown key 'job'; did you mean 'jobs'?" in errors

    status, output, _ = rigci("lint", "--json", ".rigci/a.yml", "absent.yml")
    good, absent = json.loads(output)
    assert (status, good["jobs"], good["error"]) == (2, ["a (1)", "a (2)"], None)
    assert "No such file" in absent["error"]


def test_lint_reads_a_named_file_whatever_its_suffix(rigci, repo):
    repo.write({"flow.txt": "jobs: {}"})
    assert rigci("lint", "flow.txt")[0] == 2


def test_lint_of_nothing_is_no_pass(rigci, repo):
    assert rigci("lint")[0] == 2
    repo.write({".rigci/README": ""})
    status, _, errors = rigci("lint")
    assert (status, "rigci init" in errors) == (2, True)


def test_lint_imports_nothing_heavy():
    script = (
        "import sys; from rigci.cli import main; assert main(['lint', 'examples/kernels']) == 0; "
        "print(*{'celery', 'sqlalchemy', 'fastapi', 'requests'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert output.splitlines()[-1] == ""


def valid_flows():
    for stack in STACKS:
        yield from (data for data in stack_files(stack).values() if b"\njobs:\n" in data)
    yield (ROOT / "examples/kernels/.rigci/on-device.yml").read_bytes()
    for page in sorted(ROOT.glob("docs/**/*.md")):
        blocks = re.findall(r"```yaml\n(.*?)```", page.read_text(encoding="utf-8"), re.S)
        yield from (block.encode() for block in blocks if re.search("^jobs:", block, re.M))
    yield b"""
on: [push, pull_request]
inputs: {bare: , n: {default: 2}}
jobs:
  a:
    only: manual
    matrix: {v: [3.10, true], one: x, include: [{v: 1, only: [manual]}]}
    shards: ${{ inputs.n }}
    checkout: false
    reuse: true
    env: {A: 1, B: }
    steps: [{test: true, allow-empty: true}, {gtest: a, allow-empty: [a], args: 1}]
"""


def as_an_editor_reads(data):
    return yaml.safe_load(re.sub(rb"^on:", b'"on":', data, flags=re.M))


def test_the_schema_accepts_what_lint_does_and_refuses_unknown_keys(rigci):
    schema = json.loads(rigci("schema")[1])
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    used = {f".rigci/{path}": data for one in STACKS for path, data in stack_files(one).items()}
    for data in valid_flows():
        load_flow(data, "f.yml", used.get)
        validator.validate(as_an_editor_reads(data))
    for data in (data for path, data in used.items() if path.endswith(".yml")):
        validator.validate(as_an_editor_reads(data))
    for text in (
        "{}",
        "steps: [ran: x]",
        GOOD + "\nsteps: [run: x]",
        GOOD + "\njob: 1",
        GOOD + "\non: {push: {branch: main}}",
        "jobs: {a: {}}",
        "jobs: {a: {steps: [run: x], strategy: {}}}",
        "jobs: {a: {steps: [run: x], timeout: 30}}",
        "jobs: {a: {steps: [run: x], shards: many}}",
        "jobs: {a: {steps: [run: x], checkout: shallow}}",
        "jobs: {a: {steps: [run: x], device: {chip: x}}}",
        "jobs: {a: {steps: [uses: x]}}",
        "jobs: {a: {steps: [{run: x, test: y}]}}",
        "jobs: {a: {steps: [{run: x, report: y}]}}",
    ):
        assert not validator.is_valid(as_an_editor_reads(text.encode())), text


@pytest.mark.parametrize("stack", STACKS)
def test_init_writes_flows_that_pass_lint(rigci, repo, monkeypatch, stack):
    repo.write({"src/a.c": ""})
    monkeypatch.chdir("src")
    assert rigci("init", stack)[0] == 0
    assert (repo.path / ".rigci/on-device.yml").is_file()
    assert rigci("lint")[0] == 0
    assert json.loads(rigci("init", stack, "--json")[1])["written"] == []


PYPROJECT = '[project]\nname = "a"\noptional-dependencies = {tests = ["x"], dev = ["y"]}'
CMAKE = """
project(Fast-Math)
option(FASTMATH_NO_TESTS "" OFF)
option(MATH_BuildTests "" OFF)
option(MATH_CUDA_TESTS "" OFF)
"""


@pytest.mark.parametrize(
    ("files", "kinds", "words"),
    [
        ({"CMakeLists.txt": CMAKE + "include(CTest)"}, ["cmake"], "build -DMATH_BuildTests=ON\n"),
        (
            {"CMakeLists.txt": "", "tests/CMakeLists.txt": "enable_testing()", "a/x_test.py": ""},
            ["cmake"],
            '- ctest: "build/tests"',
        ),
        (
            {"CMakeLists.txt": "# enable_testing()", "vendor/CMakeLists.txt": "include(CTest)"},
            ["cmake"],
            "# Once CMakeLists.txt calls",
        ),
        ({"MODULE.bazel": "", "a/BUILD": "cc_test()"}, ["bazel"], " test //..."),
        (
            {"pyproject.toml": PYPROJECT, "requirements-dev.txt": "", "tests/test_a.py": ""},
            ["pytest"],
            "--quiet -e '.[tests]' pytest",
        ),
        ({"requirements.txt": "", "test_a.py": "", ".gitmodules": ""}, ["pytest"], "submodules"),
    ],
)
def test_init_fits_a_flow_to_the_project(rigci, repo, files, kinds, words):
    repo.write(files)
    assert json.loads(rigci("init", "--json")[1])["recognised"] == kinds
    assert words in (repo.path / ".rigci/ci.yml").read_text()
    assert rigci("lint")[0] == 0


def test_init_says_when_it_recognises_nothing(rigci, repo):
    status, _, errors = rigci("init")
    assert (status, "name a stack" in errors, (repo.path / ".rigci").exists()) == (2, True, False)


def test_init_overwrites_nothing_unless_forced(rigci, repo):
    repo.write({".rigci/simulator.yml": GOOD})
    status, _, errors = rigci("init", "onnx-qnn")
    assert (status, ".rigci/simulator.yml" in errors, "--force" in errors) == (2, True, True)
    assert [file.read_text() for file in (repo.path / ".rigci").iterdir()] == [GOOD]
    assert "replaced .rigci/simulator.yml" in rigci("init", "onnx-qnn", "--force")[1]


def test_init_names_what_is_wrong(rigci, repo):
    assert "the stacks are onnx-qnn, executorch-qnn" in rigci("init", "../schema")[2]
    repo.write({".rigci": "a file"})
    status, _, errors = rigci("init", "gtest-adb")
    assert (status, ".rigci is not a folder" in errors) == (2, True)
