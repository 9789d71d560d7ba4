"""`rigci run` on a disk that fills, with a damaged database, and under a wrong clock."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from rigci.local import local_farm
from tests.e2e.held import running
from tests.faults.clock import Clock
from tests.faults.disks import Disks
from tests.repos import Repo
from tests.rigci.commands import runner
from tests.waiting import until

RIGCI = [sys.executable, "-m", "rigci"]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("RIGCI_URL", raising=False)
    return tmp_path / "home"


@pytest.fixture
def disks(home):
    with closing(Disks({home: "48m"})) as disks:
        yield disks


def project(folder, script):
    repo = Repo(folder / "project")
    job = {"steps": [{"run": script}], "artifacts": "out"}
    repo.commit({".rigci/ci.yml": json.dumps({"jobs": {"job": job}})})
    return repo.path


@contextmanager
def started(disks, folder):
    command = [*disks.prefix, "env", "-C", folder, *RIGCI, "run", "ci"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    "script", ["yes | head -c 100000000; touch out", "head -c 30000000 /dev/urandom > out"]
)
def test_a_run_that_fills_its_disk_stops_and_says_so(tmp_path, disks, script):
    with started(disks, project(tmp_path, script)) as process:
        said = process.communicate(timeout=100)[0]
    assert process.returncode in (1, 3)
    assert "is full" in said or "nearly full" in said
    assert "Traceback" not in said


def test_sigterm_ends_a_run_whose_cancel_cannot_be_stored(tmp_path, disks, home):
    pid = tmp_path / "pid"
    with started(disks, project(tmp_path, f"echo $$ > {pid}; exec sleep 600")) as process:
        job = int(until(lambda: pid.exists() and pid.read_text()))
        disks.fill(home)
        process.terminate()
        said = process.communicate(timeout=100)[0]
    assert process.returncode in (1, 3)
    assert "Traceback" not in said
    assert not running([job])


def test_a_database_that_lacks_a_column_stops_the_run(tmp_path, home, monkeypatch, capsys):
    monkeypatch.chdir(project(tmp_path, "true"))
    rigci = runner(capsys)
    with local_farm(only_runs=True):
        pass
    with closing(sqlite3.connect(home / "rigci.db")) as db:
        db.execute("ALTER TABLE attempts RENAME COLUMN message TO other")
    done = rigci("run", "ci")
    assert (done.status, "move the file aside" in done.err) == (3, True), done.err


def test_commands_under_a_wrong_clock_delete_nothing(tmp_path, home):
    folder, clock = project(tmp_path, "echo hello | tee out"), Clock(tmp_path, "local")

    def rigci(*words):
        env = os.environ | clock.env
        return subprocess.check_output([*RIGCI, *words], cwd=folder, env=env, text=True)

    for days in (0, 400, -400, 0):
        clock.skew(days * 86400)
        rigci("run", "ci")
        os.utime(home / "last-swept", (0, 0))
    assert len(json.loads(rigci("runs", "--json"))) == 4
    assert ["hello" in log.read_text() for log in home.glob("logs/*/*.log")] == [True] * 4
