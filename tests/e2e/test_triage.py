"""Verdicts and history as a user meets them: the real worker, pytest and googletest."""

import sys

import pytest

from tests import googletest
from tests.repos import Repo

PYTEST = f"""
    on: push
    jobs:
      test:
        env: {{PYTEST_DISABLE_PLUGIN_AUTOLOAD: "1"}}
        retries: 1
        steps:
          - pytest: '"{sys.executable}" -m pytest -p no:cacheprovider'
"""
TESTS = """
    import os
    from version import CHANGED

    state = []

    def test_first():
        state.extend([1] * CHANGED)

    def test_order():
        assert not state

    def test_old(tmp_path):
        assert object() is None, tmp_path

    def test_new():
        assert not CHANGED

    def test_flaky():
        with open(f"{os.environ['MARKER']}-{CHANGED}", "a") as tries:
            unlucky = tries.tell() % 7 == 0
            tries.write(".")
        assert not unlucky
"""
TAP = """
    on: push
    jobs:
      test:
        steps:
          - test: cat results.tap
            format: tap
"""
GTEST = """
    #include <cstdlib>
    #include <string>
    TEST(Dsp, Crashes) { std::abort(); }
    TEST(Dsp, Answers) { EXPECT_NE(std::string(std::getenv("RIGCI_SERIAL")), std::getenv("BAD")); }
"""


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MARKER", str(tmp_path / "marker"))
    repo = Repo(tmp_path / "project")
    monkeypatch.chdir(repo.path)
    return repo


def verdicts(run):
    return {failure["test"]: failure["verdict"] for failure in run["jobs"][0]["failures"]}


def test_four_kinds_of_failure_are_told_apart_in_uncommitted_work(repo, rigci):
    repo.commit({".rigci/ci.yml": PYTEST, "test_x.py": TESTS, "version.py": "CHANGED = False"})
    repo.write({"version.py": "CHANGED = True"})
    done = rigci("run", "ci", "--base", "main", "--json")
    assert done.status == 1
    assert verdicts(done.json) == {
        "test_x.py::test_order": "new",
        "test_x.py::test_old": "broken-trunk",
        "test_x.py::test_new": "new",
        "test_x.py::test_flaky": "flaky",
    }
    assert done.json["jobs"][0]["tests"] == {"passed": 1, "failed": 3, "skipped": 0, "flaky": 1}
    assert [run["id"] for run in rigci("runs", "--json").json] == [done.json["id"]]
    assert "test_x.py::test_flaky  1 of 1" in rigci("tests").out


QUIET = f"""
    jobs:
      test:
        retries: 1
        steps:
          - test: '"{sys.executable}" -m unittest $(cat "${{RIGCI_TESTS:-/dev/null}}")'
"""
QUIET_TESTS = """
    import os, unittest
    from version import CHANGED

    state = []
    LATER = os.environ["RIGCI_EXPERIMENT"] or os.environ.get("RIGCI_TESTS")

    class T(unittest.TestCase):
        def test_a(self): state.extend([1] * CHANGED)
        def test_order(self): self.assertEqual(state, [])
        def test_flaky(self): self.assertTrue(LATER)
"""


def test_a_runner_that_only_counts_its_passes_tells_a_flake_from_an_order_bug(repo, rigci):
    repo.commit({".rigci/ci.yml": QUIET, "test_x.py": QUIET_TESTS, "version.py": "CHANGED = 0"})
    assert verdicts(rigci("run", "ci", "--json").json) == {"test_x.T.test_flaky": "flaky"}
    repo.write({"version.py": "CHANGED = 1"})
    run = rigci("run", "ci", "--base", "main", "--json").json
    assert verdicts(run) == {"test_x.T.test_order": "new", "test_x.T.test_flaky": "flaky"}
    assert "did not fail on" in run["jobs"][0]["failures"][1]["evidence"]


def test_a_bad_device_beside_a_crash_that_the_base_has_too(repo, rigci):
    googletest.build(GTEST, repo.path / "dsp_test")
    flow = """
        inputs: {bad: {default: none}}
        jobs:
          test:
            device: {soc: SM8650}
            steps:
              - deploy: dsp_test
              - {gtest: dsp_test, on-device: true, env: {BAD: "${{ inputs.bad }}"}}
    """
    repo.commit({".rigci/ci.yml": flow})
    run = ("run", "ci", "--virtual", "SM8650", "--virtual", "SM8650", "--json")
    first = rigci(*run).json["jobs"][0]["attempts"][0]["device"]
    repo.write({"README": "a harmless change"})
    done = rigci(*run, "--base", "main", "--input", f"bad={first}")
    assert verdicts(done.json) == {
        "dsp_test::Dsp.Crashes": "broken-trunk",
        "dsp_test::Dsp.Answers": "infra",
    }
    assert done.status == 0


def test_green_bisect_show_and_mute(repo, rigci):
    assert rigci("tests").out.startswith("No test has failed")
    good = repo.commit({".rigci/ci.yml": TAP, "results.tap": "1..1\nok 1 - adds\n"})
    assert rigci("run", "ci").status == 0
    repo.commit()
    bad = repo.commit({"results.tap": "1..1\nnot ok 1 - adds\n"}, "Break it")
    head = repo.commit()
    run = rigci("run", "ci", "--json").json

    assert rigci("green", "project").out == f"{good}\n"
    assert rigci("bisect", run["id"], "--json").json["culprit"] == bad
    assert rigci("bisect", run["id"]).out == f"{bad} is the first bad commit: Break it\n"
    assert rigci("bisect", run["id"], "--test", "adds", "--json").json["culprit"] == bad
    assert rigci("tests", "--json").json["failing"][0]["failing_since"] == bad
    shown = rigci("tests", "show", "adds").out
    assert f"{bad[:7]} (run {run['id']})" in shown
    assert f"{head[:7]}  test  host    failed" in shown

    assert rigci("tests", "mute", "adds", "--until", "2999-01-01").status == 0
    assert "2999-01-01 23:59 UTC" in rigci("tests").out
    muted = rigci("run", "ci", "--json")
    assert (muted.status, verdicts(muted.json)) == (0, {"adds": "unstable"})
    assert rigci("tests", "unmute", "adds").status == 0

    for command, words in [
        (("tests", "mute", "adds", "--until", "soon"), "expected a date"),
        (("tests", "mute", "adds", "--until", "2001-01-01"), "in the past"),
        (("tests", "show", "add"), "did you mean adds"),
        (("tests", "unmute", "adds"), "is not muted"),
        (("bisect", 1), "no failed test"),
        (("bisect", 1, "--test", "add"), "did not run a test 'add'"),
        (("green", "other"), "no repository 'other'"),
    ]:
        refused = rigci(*command)
        assert (refused.status, words in refused.err) == (2, True), refused


def test_a_base_beyond_a_shallow_clone_is_refused(repo, rigci, tmp_path, monkeypatch):
    repo.commit({".rigci/ci.yml": TAP})
    repo.git("branch", "change")
    repo.commit(message="On main")
    repo.git("checkout", "-q", "change")
    repo.commit(message="On the change")
    repo.git("clone", "-q", "--depth=1", "--no-single-branch", repo.path.as_uri(), "../shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    done = rigci("run", "ci", "--base", "origin/main")
    assert (done.status, "shallow" in done.err) == (2, True), done
