"""The chaos run of benchmarks/, short."""

import pytest

from benchmarks.chaos import KINDS, LEASE, storm
from tests.faults import kinds
from tests.faults.lab import Lab
from tests.postgres import Postgres


@pytest.mark.timeout(900)
def test_no_invariant_breaks_under_one_fault_of_every_kind(tmp_path):
    with Postgres() as postgres, Lab(tmp_path, lease=LEASE, workers=3, postgres=postgres) as lab:
        checker, fallen = storm(lab, jobs=60, faults=len(KINDS), seed=1)
    assert checker.problems == []
    assert len(fallen) == len(KINDS)
    assert checker.tally["jobs passed"] > 0


def test_the_checker_notices_a_missing_safeguard(tmp_path):
    with Lab(tmp_path, lease=LEASE, workers=1, disable="log-offsets") as lab:
        checker, _ = storm(lab, jobs=10, faults=1, seed=1, choice=[kinds.worker_answers_lost])
    assert any(problem.startswith("log gap or repeat") for problem in checker.problems)
