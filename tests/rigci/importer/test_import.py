"""`rigci import`, from a workflow's text to a run of its flow."""

import os
from textwrap import dedent

import pytest

from rigci.flows import yamltree
from rigci.importer import import_workflows
from rigci.importer.source import Repository
from tests.rigci.commands import runner

CI = ".github/workflows/ci.yml"

WORKFLOWS = {
    CI: """
        # What every change must pass.
        name: CI
        on:
          push:
          workflow_dispatch:
            inputs:
              note: {default: none}
        permissions:
          contents: read  # for the checkout
        env:
          OUT: ${{ github.workspace }}/out
        jobs:
          build:
            runs-on: ubuntu-latest
            outputs:
              words: ${{ steps.greet.outputs.words }}
            steps:
              - uses: actions/checkout@0123abcd # v4
              # The greeting comes first.
              - id: greet
                uses: ./.github/actions/greet
                with: {Who: "${{ inputs.note }}"}
              - run: ./build.sh  # It puts a tool on the PATH.
              - run: tool
              - uses: actions/upload-artifact@v4
                with:
                  name: files
                  path: |
                    ${{ env.OUT }}/**/*.txt
                    ./out/bin/
                    !out/**/skip*
          check:
            needs: build
            if: github.repository == 'acme/runtime' && github.ref == 'refs/heads/main'
            uses: ./.github/workflows/check.yml
            with:
              words: ${{ needs.build.outputs.words }}
            secrets: inherit
    """,
    ".github/workflows/check.yml": """
        on:
          workflow_call:
            inputs:
              words: {type: string, required: true}
        jobs:
          look:
            runs-on: ubuntu-latest
            steps:
              - uses: actions/download-artifact@v4
                with: {name: files, path: got}
              - run: |
                  echo 'heard: ${{ inputs.words }}'
                  echo files: $(find got -type f | sort) "$(ls)"
                  test "${{ secrets.KEY }}" = a-secret-of-some-length
    """,
    ".github/actions/greet/action.yml": """
        inputs:
          who: {required: true}
        outputs:
          words: {value: "${{ steps.say.outputs.words }}"}
        runs:
          using: composite
          steps:
            - id: say
              shell: bash
              run: |
                cd ${{ github.action_path }}
                echo "words=$(cat hi) ${{ inputs.who }}" >> $GITHUB_OUTPUT
    """,
    ".github/actions/greet/hi": "hello",
    "build.sh": """\
        #!/bin/sh
        mkdir -p "$OUT/bin" "$OUT/a b" && cd "$GITHUB_WORKSPACE/out"
        touch 'a b/kept.txt' 'a b/skip.txt' 'a b/other.log' bin/.hidden top.txt
        printf '#!/bin/sh\\necho all-built >> "$GITHUB_STEP_SUMMARY"' > bin/tool
        chmod +x bin/tool
        echo "$PWD/bin" >> "$GITHUB_PATH"
    """,
}


@pytest.fixture
def rigci(capsys, repo, tmp_path, monkeypatch):
    monkeypatch.chdir(repo.path)
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))
    return runner(capsys)


def test_imported_workflows_run(rigci, repo, monkeypatch):
    repo.write({path: dedent(text) for path, text in WORKFLOWS.items()})
    (repo.path / "build.sh").chmod(0o755)
    repo.commit()
    repo.git("remote", "add", "origin", "git@example.org:acme/runtime.git")
    found = rigci("init", "--json").json
    assert (found["recognised"], found["left"]) == (["github-actions"], [])
    assert (found["jobs"], found["converted"], found["secrets"]) == (3, 3, ["KEY"])
    flow = (repo.path / ".rigci/ci.yml").read_text()
    assert flow.startswith("# What every change must pass.\nname: CI\n")
    assert "      # The greeting comes first.\n      - id: greet\n" in flow
    assert "- run: ./build.sh # It puts a tool on the PATH.\n" in flow
    assert rigci("lint").status == 0

    monkeypatch.setenv("KEY", "a-secret-of-some-length")
    note = 'it\'s $(exit 1) "so"'
    run = rigci("run", "ci", "--input", f"note={note}", "--json").json
    assert [job["status"] for job in run["jobs"]] == ["passed", "passed"]
    assert "all-built" in rigci("report", run["id"], "--format", "markdown").out
    log = rigci("logs", run["id"], "check / look").out
    assert f"\nheard: hello {note}\nfiles: got/a b/kept.txt got/bin/tool got/top.txt got\n" in log


def test_a_second_checkout_comes_back_to_the_tested_commit(rigci, repo):
    repo.commit({"version": "old"})
    job = """
        on: push
        jobs:
          a:
            steps:
              - uses: actions/checkout@v4
              - run: git checkout HEAD^ && grep old version
              - uses: actions/checkout@v4
              - run: grep new version
    """
    repo.write({CI: dedent(job), "version": "new"})
    rigci("import")
    repo.commit()
    assert rigci("run", "ci").status == 0


def test_a_flow_that_is_there_keeps_its_name(rigci, repo):
    jobs = "jobs: {a: {steps: [run: make]}}"
    repo.write({CI: f"name: mine\non: push\n{jobs}", ".rigci/mine.yml": jobs})
    assert (rigci("import").status, rigci("lint").status) == (0, 0)


def test_it_overwrites_nothing_unless_asked(rigci, repo):
    repo.write({CI: "on: push\njobs: {a: {steps: [run: make]}}", ".rigci/ci.yml": "mine"})
    refused = rigci("import")
    assert (refused.status, "--force" in refused.err) == (2, True)
    assert (repo.path / ".rigci/ci.yml").read_text() == "mine"
    assert "replaced .rigci/ci.yml\nConverted 1 of 1 job." in rigci("import", CI, "--force").out
    assert rigci("import", "--json").json["written"] == []


@pytest.mark.parametrize(
    ("text", "words"), [("jobs: [", "invalid YAML"), ("- a", "no workflow"), ("a: b", "no `jobs`")]
)
def test_a_file_that_is_no_workflow_is_named(rigci, repo, text, words):
    repo.write({CI: text})
    done = rigci("import")
    assert (done.status, f"{CI}:1: " in done.err, words in done.err) == (2, True, True)
    assert not (repo.path / ".rigci").exists()


@pytest.fixture
def convert(tmp_path):
    (tmp_path / CI).parent.mkdir(parents=True)
    repository = Repository(tmp_path, "acme/runtime")

    def convert(job, top="on: push", more=""):
        job = job.replace("\n", "\n    ")
        (tmp_path / CI).write_text(f"{top}\njobs:\n  a:\n    {job}\n{more}")
        found = import_workflows(repository, [CI])
        return yamltree.parse(found.files[".rigci/ci.yml"], "")["jobs"], found

    return convert


@pytest.mark.parametrize(
    ("job", "top", "line", "words"),
    [
        ("steps:\n- run: make\n- uses: other/action@v1", "on: push", 6, "as a `run` step"),
        ("steps:\n- {uses: actions/cache@v4, with: {lookup-only: true}}", "on: push", 5, "lookup"),
        ("steps:\n- run: echo ${{ github.actor }}", "on: push", 5, "github.actor"),
        ("steps:\n- run: jq . $GITHUB_EVENT_PATH", "on: push", 5, "is not set"),
        ("steps: [run: make]\nservices: {db: {image: redis}}", "on: push", 5, "services"),
        ("steps: [run: make]\nif: vars.ON", "on: push", 5, "only GitHub knows"),
        ("steps: [run: make]\nneeds: absent", "on: push", 3, "there is no job"),
        ("steps: [run: make]", "on: [push, issues]", 1, "no flow on `issues`"),
        ("steps: [run: make]", "on: {schedule: [cron: never]}", 1, "five fields"),
        ("uses: other/repo/.github/workflows/a.yml@v1", "on: push", 4, "not in this repository"),
        ("uses: ./.github/workflows/ci.yml", "on: push", 3, "uses itself"),
        ("steps: [run: make]\nif: vars.ON", "on: push", 5, "has lost its `if`"),
        ("steps: [run: make]\nif: github.event_name == 'merge_group'", "on: push", 5, "queue"),
        ("steps:\n- {run: make, env: {java.home: /opt}}", "on: push", 5, "java.home"),
        ("steps:\n- run: eval ${{ github.event.ref }}", "on: push", 5, "would run as code"),
        (
            "steps:\n- run: echo V=$(cat version) >> $GITHUB_ENV\n"
            "- {uses: actions/cache@v4, with: {path: out, key: 'k-${{ env.V }}'}}",
            "on: push",
            6,
            "cannot read one",
        ),
        ("steps: make", "on: push", 3, "expected keys"),
    ],
)
def test_what_is_left_is_listed_and_becomes_a_step_that_fails(convert, job, top, line, words):
    jobs, found = convert(job, top)
    [left] = found.left
    assert (found.converted, left.file, left.line, words in left.why) == (0, CI, line, True)
    [step] = [one for job in jobs.values() for one in job["steps"] if "exit 1" in one["run"]]
    assert step["env"]["TO_DO"] == f"{CI}:{line}: {left.why}"


@pytest.mark.parametrize(
    ("script", "steps"),
    [
        ("python -m pytest -q", [{"pytest": "python -m pytest -q"}]),
        ("pytest --cov", [{"pytest": "pytest --cov", "retries": "0"}]),
        ("pip install .\\npytest", [{"run": "pip install .\n"}, {"pytest": "pytest"}]),
        ("cd a\\npytest", [{"test": "cd a\npytest"}]),
        ("ctest --test-dir out -C Debug -VV", [{"ctest": "out", "args": ["-C", "Debug"]}]),
        ("bazel test //...", [{"test": "bazel test //..."}]),
        *((one, [{"run": one}]) for one in ("pytest || true", "pytest --co", "ctest -j $N")),
    ],
)
def test_a_plain_test_command_becomes_a_test_step(convert, script, steps):
    assert convert(f'steps: [run: "{script}"]')[0]["a"]["steps"] == steps


def test_githubs_defaults_are_spelled_out(convert):
    top = "on: {push: , workflow_dispatch: {inputs: {dry: {type: boolean, default: true}}}}"
    job = convert("runs-on: [self-hosted, big]\nsteps: [{if: inputs.dry, run: sudo make}]", top)[0]
    assert job["a"] == {
        "runs-on": ["big", "sudo"],
        "timeout": "6h",
        "checkout": "false",
        "steps": [{"if": "case(run.event == 'manual', inputs.dry, null)", "run": "sudo make"}],
    }


def test_a_job_outlasts_only_the_failures_that_github_tolerates(rigci, repo):
    jobs = """
        on: push
        jobs:
          frail:
            strategy: {matrix: {trial: [true, false]}}
            continue-on-error: ${{ matrix.trial }}
            steps: [run: "${{ matrix.trial }} && exit 1 || exit 0"]
          firm: {continue-on-error: "${{ github.sha == '' }}", steps: [run: exit 1]}
          after: {needs: frail, steps: [run: exit 0]}
          gate: {needs: frail, if: "always() && needs.frail.result != 'success'", steps: [run: x]}
          never: {needs: [frail, firm], steps: [run: exit 0]}
    """
    repo.commit({CI: dedent(jobs)})
    assert rigci("import", "--json").json["notes"] == []
    ended = rigci("run", "ci", "--json").json["jobs"]
    assert {job["name"]: (job["status"], job["blocking"]) for job in ended} == {
        "frail (true)": ("failed", False),
        "frail (false)": ("passed", False),
        "firm": ("failed", True),
        "after": ("passed", False),
        "gate": ("skipped", False),
        "never": ("skipped", True),
    }


def test_a_job_that_has_lost_a_guard_runs_none_of_its_steps(rigci, repo):
    jobs = """
        on: push
        jobs:
          unasked:
            if: vars.PUBLISH
            continue-on-error: true
            steps: &steps
              - {if: always(), run: exit 0}
              - {if: failure() || cancelled(), run: exit 0}
              - uses: ./tidy
          unapproved: {environment: release, steps: *steps}
          later: {needs: unasked, steps: [run: exit 0]}
    """
    tidy = "runs: {using: composite, steps: [{if: always(), run: exit 0, shell: sh}]}"
    repo.commit({CI: dedent(jobs), "tidy/action.yml": tidy})
    rigci("import")
    *guarded, later = rigci("run", "ci", "--json").json["jobs"]
    for job in guarded:
        first, *rest = (step["status"] for step in job["attempts"][0]["steps"])
        assert (first, set(rest), len(rest) > 2) == ("failed", {"skipped"}, True)
    assert (len(guarded), later["status"]) == (2, "skipped")


def test_a_variable_that_no_shell_could_read_is_put_in(convert):
    job = convert("env: {cache-name: big}\nsteps:\n- run: make ${{ env.cache-name }}")[0]["a"]
    assert (job["steps"], "env" in job) == ([{"run": "make big"}], False)


def test_a_script_for_two_shells_becomes_two_steps(convert):
    job = "runs-on: ${{ matrix.os }}\nstrategy: {matrix: {os: [ubuntu-latest, windows-latest]}}\n"
    steps = convert(job + "steps:\n- run: make ${{ matrix.os }} '${{ github.head_ref }}'")[0]["a"]
    assert [(step["if"], step["run"]) for step in steps["steps"]] == [
        ("runner.os != 'Windows'", "make ${{ matrix.os }} ''\"${GITHUB_HEAD_REF}\"''"),
        ("runner.os == 'Windows'", 'make ${{ matrix.os }} "${env:GITHUB_HEAD_REF}"'),
    ]


def test_caches_and_path_filters(convert):
    job = """\
        steps:
        - {id: c, uses: actions/cache@v4, with: {path: ./out/, key: "k-${{ hashFiles('a') }}"}}
        - {id: f, uses: dorny/paths-filter@v3, with: {filters: "npu: ['npu/**', a.txt]"}}
        - {if: steps.c.outputs.cache-hit != 'true' && steps.f.outputs.npu == 'true', run: make}
    """
    job = convert(dedent(job))[0]["a"]
    assert job["cache"] == [{"paths": ["out"], "key": "k-${{ hashFiles('a') }}"}]
    assert job["steps"][0]["env"] == {"CHANGED_1": "${{ changed('npu/**', 'a.txt') }}"}
    assert job["steps"][1]["if"].startswith("env.RIGCI_CACHE_HIT_1 != 'true' && steps.f.")


def test_a_wrapper_of_test_infra_becomes_a_plain_job(convert, tmp_path):
    (tmp_path / ".ci/docker").mkdir(parents=True)
    (tmp_path / ".ci/docker/build.sh").touch()
    job = "uses: pytorch/test-infra/.github/workflows/linux_job_v2.yml@main\nsecrets: inherit\n"
    jobs, found = convert(job + "with: {docker-image: 'ci:gcc', secrets-env: HF, script: make}")
    job, (registry, tag) = jobs["a"], (f"needs.ci-image.outputs.{k}" for k in ("registry", "hash"))
    assert job["container"] == f"${{{{ {registry} }}}}/runtime/ci:gcc-${{{{ {tag} }}}}"
    assert (job["timeout"], job["env"]["SECRET_HF"]) == ("30m", "${{ env.HF }}")
    assert (job["steps"][-1]["run"].endswith("\nmake"), found.jobs, found.converted) == (True, 1, 1)


def test_another_python_than_the_one_asked_for_is_not_taken(rigci, repo, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setenv("PYENV_ROOT", os.devnull)
    step = "{uses: actions/setup-python@v5, with: {python-version: '3.1'}}"
    repo.commit({CI: f"on: push\njobs: {{a: {{steps: [{step}]}}}}"})
    rigci("import")
    assert rigci("run", "ci").status == 1
    assert "This worker has no Python 3.1;" in rigci("logs", 1, "a").out
