"""The chaos run of benchmarks/, short."""

import re
import subprocess
import sys

import pytest

from benchmarks.chaos import KINDS, LEASE, storm
from tests.faults import kinds
from tests.faults.lab import Lab
from tests.programs import ROOT, need


@pytest.mark.timeout(900)
def test_no_invariant_breaks_under_one_fault_of_every_kind():
    for program in ("ip", "weed", "postgres", "redis-server"):
        need(program)
    size = ["--jobs=25", f"--faults={len(KINDS)}", "--workers=2", "--no-upgrade"]
    command = [sys.executable, "-m", "benchmarks.chaos", *size]
    said = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True).stdout
    assert said.endswith("\n0 broken invariants, target 0: met\n"), said
    for counted in [*(kind.__name__.replace("_", " ") for kind in KINDS), "verdicts new"]:
        assert f" 1 {counted}\n" in said


def test_the_checker_notices_missing_safeguards(tmp_path):
    with Lab(tmp_path, lease=LEASE, workers=1, disable=["log-offsets", "failures"]) as lab:
        choice = {kinds.worker_answers_lost: 1}
        checker, _ = storm(lab, jobs=2, faults=1, seed=1, choice=choice, flows=["blamed"])
    found = {problem.partition(":")[0] for problem in checker.problems}
    assert found >= {"log gap or repeat", "wrongly green"}
    account = (tmp_path / "problems.txt").read_text()
    assert all(problem in account for problem in checker.problems)
    assert re.search(
        r"lab-1: worker answers lost .*\n(.*\n)*.* \(judged\) on lab-1-. failed", account
    )
