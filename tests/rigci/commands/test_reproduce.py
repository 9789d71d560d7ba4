"""The command under a failure shows that failure again, wherever it is pasted, or refuses."""

import shlex
import subprocess

import pytest

from tests.repos import Repo
from tests.rigci.commands import runner

FLOW = "on: push\njobs: {unit: {steps: [{test: cat results.tap, format: tap}]}}"
BROKEN, MENDED = "1..1\nnot ok 1 - sum\n", "1..1\nok 1 - sum\n"


@pytest.fixture
def rigci(capsys, repo, tmp_path, monkeypatch):
    monkeypatch.chdir(repo.path)
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))
    return runner(capsys)


def commands(done):
    """The arguments that a shell makes of each printed command."""
    lines = [line.partition("reproduce: ")[2] for line in done.out.splitlines()]
    scripts = [f"rigci() {{ printf '%s\\0' \"$@\"; }}; {line}" for line in lines if line]
    return [subprocess.check_output(["sh", "-c", s], text=True).split("\0")[:-1] for s in scripts]


def failed(done):
    return [failure["test"] for job in done.json["jobs"] for failure in job["failures"]]


def test_it_runs_what_failed_whatever_is_checked_out(rigci, repo, tmp_path, monkeypatch):
    repo.commit({"results.tap": MENDED})
    repo.git("switch", "-qc", "topic")
    repo.write({"results.tap": BROKEN})
    (tmp_path / "outside.yml").write_text(FLOW)
    (command,) = commands(rigci("run", tmp_path / "outside.yml"))
    (tmp_path / "outside.yml").unlink()
    repo.git("checkout", "-qf", "main")
    other = Repo(tmp_path / "other")
    other.commit({".rigci/outside.yml": FLOW, "results.tap": MENDED})

    assert failed(rigci(*command, "--json")) == ["sum"]
    monkeypatch.chdir(other.path)
    monkeypatch.setenv("RIGCI_URL", "not asked")
    again = rigci(*command, "--json")
    assert (again.status, failed(again)) == (1, ["sum"])
    assert "not your working tree" in again.err


def test_another_run_of_that_number_is_refused(rigci, repo, tmp_path, monkeypatch):
    repo.commit({".rigci/ci.yml": FLOW, "results.tap": BROKEN})
    (command,) = commands(rigci("run", "ci"))
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "another home"))
    missing = rigci(*command)
    repo.commit({"results.tap": MENDED})
    rigci("run", "ci")
    other = rigci(*command)
    # As 0.1.0 printed it for a farm's run.
    unstamped = rigci(*shlex.split("run ci --from 1 --job unit --test sum"))

    for done in (missing, other, unstamped):
        assert (done.status, done.out, "RIGCI_URL" in done.err) == (2, "", True)
    assert "RIGCI_HOME" in other.err
    assert len(rigci("runs", "--json").json) == 1
    assert rigci("run", "--from", 1, "--job", "unit").status == 0
    assert "needs --from" in rigci("run", "ci", "--stamp", "abc").err


def test_ids_come_through_the_shell_whole(rigci, repo):
    names = ['it\'s  "$HOME" `id` !! [x]*', "-x a\\\\b\\' é", "tab&#9;bed"]
    cases = "".join(
        f'<testcase name="{name.replace(chr(34), "&quot;")}"><failure/></testcase>'
        for name in names
    )
    flow = "jobs: {unit: {steps: [{test: cp made.txt r.xml, report: r.xml}]}}"
    repo.commit({".rigci/ci.yml": flow, "made.txt": f"<testsuite>{cases}</testsuite>"})
    printed = commands(rigci("run", "ci"))
    ids = failed(rigci("show", 1, "--json"))

    assert len(printed) == 3
    for test, command in zip(ids, printed, strict=True):
        assert ("\t" in test and "--test" not in command) or test in command
        assert test in failed(rigci(*command, "--json"))


def test_it_keeps_the_base_its_own_defaults_and_the_needed_devices(rigci, repo):
    flow = """
        inputs: {word: {default: good}}
        jobs:
          first: {device: {soc: SM8750}, steps: [{run: 'true'}]}
          unit:
            needs: first
            device: {soc: SM8650}
            steps: [{run: 'test $INPUT_WORD = good || { echo "error: no"; exit 1; }'}]
    """
    repo.commit({".rigci/ci.yml": flow})
    repo.write({".rigci/ci.yml": flow.replace("default: good", "default: bad")})
    devices = ("--virtual", "SM8650", "--virtual", "SM8750")
    (command,) = commands(rigci("run", "ci", "--base", "main", *devices))
    again = rigci(*command, "--json")
    assert [each["verdict"] for each in again.json["jobs"][1]["failures"]] == ["new"]


def test_neither_it_nor_another_branch_changes_the_history_of_main(rigci, repo):
    def standing():
        failing = rigci("tests", "--json").json["failing"]
        green = rigci("green", "project", "--json").json["commit"]
        return green, [each["failing_since"] for each in failing]

    good = repo.commit({".rigci/ci.yml": FLOW, "results.tap": MENDED})
    rigci("run", "ci")
    bad = repo.commit({"results.tap": BROKEN})
    rigci("run", "ci")
    assert rigci("run", "--from", 1).status == 0
    repo.git("switch", "-qc", "topic")
    repo.commit({"results.tap": MENDED})
    assert rigci("run", "ci").status == 0
    assert standing() == (good, [bad])


def test_a_slow_metric_is_compared_with_its_base_again(rigci, repo):
    flow = """
        jobs:
          bench:
            metrics: {ms: {better: lower, tolerance: 5%}}
            steps: [{run: 'cat ms >> $RIGCI_METRICS'}]
    """
    repo.commit({".rigci/ci.yml": flow, "ms": "ms=100\n"})
    repo.write({"ms": "ms=200\n"})
    (command,) = commands(rigci("run", "ci", "--base", "main"))
    repo.commit()
    assert rigci(*command, "--json").json["jobs"][0]["reason"] == "metric-regressed"


def test_a_slowdown_of_the_branch_is_reproduced_traced_and_accepted(
    rigci, repo, tmp_path, monkeypatch
):
    flow = "jobs: {b: {metrics: {ms: {better: lower}}, steps: [run: cat ms >> $RIGCI_METRICS]}}"
    repo.commit({".rigci/ci.yml": flow, "ms": "ms=100\n"})
    rigci("run", "ci")
    slow = repo.commit({"ms": "ms=200\n"}, "Tidy up")
    (command,) = commands(rigci("run", "ci"))
    traced = f"{slow} is the first bad commit: Tidy up\nms went from 100 to 200 (+100.0%)\n"
    assert rigci("bisect", 2, "--metric", "ms").out == traced
    assert rigci("metrics", "accept", 2, "--metric", "s").status == 2
    assert rigci("metrics", "accept", 2).out.split()[-4:] == ["ms", "b", "200", "100"]
    assert rigci("run", "ci").status == 0
    monkeypatch.chdir(tmp_path)
    assert rigci(*command, "--json").json["jobs"][0]["reason"] == "metric-regressed"


def test_the_job_really_runs_though_a_pass_of_it_is_stored(rigci, repo, tmp_path):
    flow = f"jobs: {{a: {{reuse: true, steps: [{{run: 'test ! -e {tmp_path}/spoilt'}}]}}}}"
    repo.commit({".rigci/ci.yml": flow})
    assert rigci("run", "ci").status == 0
    (tmp_path / "spoilt").touch()
    (command,) = commands(rigci("rerun", 1))
    assert rigci(*command).status == 1
