"""`rigci run` and the commands that read local runs, in this process."""

import json

import pytest

from tests.repos import Repo
from tests.rigci.commands import runner

SHOW = "jobs: {show: {steps: [{run: 'echo $(basename $PWD): $(cat word)'}]}}"
ON_DEVICE = "jobs: {test: {device: {soc: SM8650}, steps: [{run: 'true', on-device: true}]}}"


@pytest.fixture
def rigci(capsys, repo, tmp_path, monkeypatch):
    monkeypatch.chdir(repo.path)
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))
    return runner(capsys)


def test_runs_the_working_tree_of_each_checkout(rigci, repo, tmp_path, monkeypatch):
    head = repo.commit({".rigci/ci.yml": SHOW, "word": "committed", "sub/file": ""})
    clean = rigci("run", "ci", "--json").json
    repo.write({"word": "edited"})
    monkeypatch.chdir(repo.path / "sub")
    edited = rigci("run", "../.rigci/ci.yml", "--json").json
    namesake = Repo(tmp_path / "other" / "project")
    namesake.write({"word": "never committed", "flow.yml": SHOW})
    monkeypatch.chdir(namesake.path)
    other = rigci("run", "flow.yml", "--json").json

    assert (clean["commit"], clean["branch"]) == (head, "main")
    assert edited["commit"] != head
    assert [run["repo"] for run in rigci("runs", "--json").json] == ["project-2", *["project"] * 2]
    assert "project: edited\n" in rigci("logs", edited["id"], "show").out
    assert "project: never committed\n" in rigci("logs", other["id"], "--json").json[0]["log"]
    again = rigci("run", "--from", edited["id"], "--json").json
    assert (again["commit"], again["status"]) == (edited["commit"], "passed")


def test_says_what_it_leaves_out_and_runs_that_for_its_event(rigci, repo):
    night = "night: {only: [schedule], steps: [run: test $RIGCI_EVENT = schedule]}"
    repo.commit({".rigci/ci.yml": f"jobs: {{day: {{steps: [run: 'true']}}, {night}}}"})
    assert "Left out, only for schedule: night\n" in rigci("run", "ci").out
    run = rigci("run", "ci", "--event", "schedule", "--job", "night", "--json").json
    assert (run["event"], run["status"], run["tested"]) == ("schedule", "passed", run["commit"])
    assert [(job["name"], job["reason"]) for job in run["left_out"]] == [("day", "not-chosen")]
    wrong = rigci("run", "ci", "--event", "nightly")
    assert (wrong.status, "schedule" in wrong.err) == (2, True)


def test_ends_with_each_verdict_its_evidence_and_the_lines_that_say_why(rigci, repo):
    flow = """
        jobs:
          unit: {steps: [{test: cat results.tap, format: tap}]}
          build: {steps: [{name: Compile, run: sh build.sh}]}
          after: {needs: build, steps: [{run: 'true'}]}
    """
    tap = "1..2\nnot ok 1 - old\n# got 2, not 3\n{} 2 - mine\n"
    base = repo.commit({".rigci/ci.yml": flow, "results.tap": tap.format("ok"), "build.sh": ""})
    repo.write({"results.tap": tap.format("not ok")})
    repo.write({"build.sh": "echo \"relu.c:3:1: error: expected ';'\"; exit 1"})

    done = rigci("run", "ci", "--base", "main")

    assert (done.status, done.err) == (1, "")
    assert "\x1b" not in done.out
    assert "[after] skipped: it needs build" in done.out
    blocks = {block.partition("\n")[0]: block for block in done.out.split("\n\n")}
    assert "new, blocks: " in blocks["✗ mine in unit"]
    assert base[:7] in blocks["✗ mine in unit"]
    assert "broken-trunk, does not block" in blocks["~ old in unit"]
    assert "│ relu.c:3:1: error: expected ';'" in blocks["✗ step Compile in build"]


def test_a_log_reaches_a_pipe_whole_and_a_terminal_with_only_its_colours(rigci, repo, monkeypatch):
    text = "\x1b[31mred\x1b[2J\x1b]0;title"
    repo.commit({".rigci/ci.yml": SHOW, "word": text})
    rigci("run", "ci")
    assert text in rigci("logs", 1).out
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert "\x1b[31mred]0;title" in rigci("logs", 1).out


def test_a_checkout_and_a_branch_whose_names_are_not_text(rigci, tmp_path, monkeypatch):
    odd = Repo(tmp_path / "a b:\udcff")
    odd.git("switch", "-qc", "topic\udcff")
    odd.commit({".rigci/ci.yml": SHOW, "word": ""})
    monkeypatch.chdir(odd.path)
    assert rigci("run", "ci").status == 0


def test_says_that_a_submodules_edits_are_not_tested(rigci, repo, tmp_path):
    library = Repo(tmp_path / "library")
    library.commit({"word": "committed"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.path), "my lib")
    flow = "jobs: {a: {checkout: {submodules: true}, steps: [{run: 'cat my\\ lib/word'}]}}"
    repo.write({".rigci/ci.yml": flow, "my lib/word": "edited"})
    done = rigci("run", "ci")
    assert (done.status, "the submodule my lib are not in this run" in done.err) == (0, True)
    assert "committed" in rigci("logs", 1).out


def test_says_that_other_repositories_new_files_are_not_tested(rigci, repo, tmp_path):
    library = Repo(tmp_path / "library")
    library.commit()
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.path), "lib")
    repo.git("clone", "-q", str(library.path), "vendor/clone")
    repo.write({".rigci/ci.yml": SHOW, "word": "", "lib/new": ""})
    said = rigci("run", "ci").err
    assert "the submodule lib are not in this run" in said
    assert "vendor/clone/ is a git repository of its own, and is not in this run" in said


def test_a_job_that_nothing_can_serve_ends_at_once(rigci, repo):
    repo.commit({".rigci/ci.yml": ON_DEVICE})
    done = rigci("run", "ci", "--virtual", "SM8750")
    assert done.status == 1
    assert "add: --virtual SM8650" in done.out
    assert rigci("show", 1, "--json").json["jobs"][0]["reason"] == "no-device"


def test_a_local_rerun_gets_the_same_virtual_device(rigci, repo):
    repo.commit({".rigci/ci.yml": ON_DEVICE})
    assert rigci("run", "ci", "--virtual", "SM8650").status == 0
    again = rigci("rerun", 1, "--json").json
    assert (again["id"], again["status"], again["jobs"][0]["virtual"]) == (2, "passed", True)
    assert "SM8650 (virtual)" in rigci("report", 2).out


def test_two_jobs_artifacts_do_not_overwrite_each_other(rigci, repo, tmp_path):
    flow = """
        jobs:
          build:
            matrix: {soc: [A, B]}
            steps: [{run: 'echo $MATRIX_SOC | tee model'}]
            artifacts: model
    """
    repo.commit({".rigci/ci.yml": flow})
    rigci("run", "ci")

    assert rigci("artifacts", 1, "--out", tmp_path / "out").status == 0

    saved = {file.parent.name: file.read_text() for file in tmp_path.glob("out/*/model")}
    assert saved == {"build-A": "A\n", "build-B": "B\n"}
    assert rigci("logs", 1, "build").out.count("==> build (") == 2
    unknown = rigci("logs", 1, "test")
    assert (unknown.status, "build (A), build (B)" in unknown.err) == (2, True)


def test_a_secret_must_be_in_the_environment(rigci, repo, monkeypatch):
    repo.commit({".rigci/ci.yml": "jobs: {a: {secrets: THE_KEY, steps: [{run: 'true'}]}}"})
    refused = rigci("run", "ci")
    assert (refused.status, "job a needs the secret THE_KEY" in refused.err) == (2, True)
    monkeypatch.setenv("THE_KEY", "hunter22")
    assert rigci("run", "ci").status == 0


@pytest.mark.parametrize(
    ("ours", "theirs"), [("OURS", "THEIRS"), ("${{ inputs.key }}", "THE${{ matrix.rest }}")]
)
def test_a_job_sees_only_the_secrets_that_it_names(rigci, repo, monkeypatch, ours, theirs):
    check = {"run": 'echo "<${OURS-no} ${THEIRS-no}>"'}
    jobs = {"a": {"secrets": ours, "steps": [check]}, "b": {"steps": [check]}}
    release = {
        "jobs": {"c": {"matrix": {"rest": ["M", "IRS"]}, "secrets": [theirs], "steps": [check]}}
    }
    flow = {"inputs": {"key": {"default": "OTHER"}}, "jobs": jobs}
    repo.commit({".rigci/ci.yml": json.dumps(flow), ".rigci/r.yml": json.dumps(release)})
    monkeypatch.setenv("OURS", "hunter22")
    monkeypatch.setenv("THEIRS", "hunter33")
    assert rigci("run", "ci", "--input", "key=OURS").status == 0
    assert "\n<*** no>\n" in rigci("logs", 1, "a").out
    assert "\n<no no>\n" in rigci("logs", 1, "b").out
