import os
import time

import pytest

from rigci.flows.wire.spec import Trust
from rigci.workers.config import Keep
from rigci.workers.workspace import caches
from rigci.workers.workspace.workdir import Workdir, ages_of, sweep
from tests.waiting import until
from tests.workers.bench import Rig, assignment

MAIN = {"cache": "default", "warm": True}
BRANCH = {"cache": "branch-x", "warm": True}


def secrets(*names):
    return {"job": {"secrets": names}, "secrets": dict.fromkeys(names, "hunter22")}


@pytest.fixture
def visit(tmp_path):
    """Run a job that leaves a file in its cache. Returns the files that it found there."""
    rig = Rig(tmp_path, forks=True)

    def visit(file, **fields):
        rig.run(f'cd "$RIGCI_CACHE"; ls; echo {file} >> {file}', **fields)
        return [line for line in rig.printed() if "not granted" not in line]

    return visit


def test_others_start_from_the_default_branchs_cache_and_never_write_it(visit):
    assert visit("main", **MAIN) == []
    assert visit("branch", **BRANCH) == ["main"]
    assert visit("pull", trust=Trust(pull=1), warm=True) == ["main"]
    assert visit("fork", trust=Trust(pull=2, fork=True), warm=True) == ["main"]
    assert visit("fork", trust=Trust(pull=3, fork=True), warm=False) == []
    assert visit("later", **MAIN) == ["main"]
    assert visit("branch", **BRANCH) == ["branch", "main"]


def test_what_a_job_with_secrets_left_reaches_only_jobs_that_get_them(visit):
    visit("plain", **MAIN)
    assert visit("login", **MAIN, **secrets("KEY")) == ["plain"]
    assert visit("plain", **MAIN) == ["plain"]
    assert visit("x", **BRANCH, job={"secrets": ("KEY",)}) == ["plain"]
    assert visit("x", **BRANCH, **secrets("OTHER")) == ["plain"]
    assert visit("x", **BRANCH, **secrets("KEY")) == ["login", "plain"]
    assert visit("x", trust=Trust(pull=2, fork=True), warm=True, **secrets("KEY")) == ["plain"]


@pytest.fixture
def workdir(tmp_path):
    return Workdir(tmp_path)


@pytest.fixture
def main(workdir):
    with workdir.slot(assignment(**MAIN)) as slot:
        slot.prepare(checkout=False)
    write(slot.cache / "objects/a")
    return slot.cache


def write(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(file.name)


def warmed(workdir, **fields):
    given, said = assignment(**BRANCH, **fields), []
    with workdir.slot(given) as slot:
        caches.warm(slot, given, bool, said.append)
        slot.prepare(checkout=False)
    return slot.cache, said


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def test_a_copy_keeps_modes_times_and_links_and_shares_nothing(workdir, main):
    (main / "objects/a").chmod(0o750)
    os.utime(main / "objects/a", (5, 5))
    (main / "inner").symlink_to(main / "objects/a")
    (main / "outer").symlink_to("/nowhere")
    (main / "empty").mkdir()
    os.mkfifo(main / "pipe")
    copy, said = warmed(workdir)
    assert (listing(copy), said) == (["empty", "inner", "objects", "objects/a", "outer"], [])
    status = (copy / "inner").stat()
    assert (status.st_mode & 0o777, status.st_mtime) == (0o750, 5)
    assert str((copy / "outer").readlink()) == "/nowhere"
    (copy / "inner").write_text("changed")
    assert (main / "objects/a").read_text() == "a"


def test_folders_that_hold_their_own_path_are_left_out(workdir, main):
    write(main / "venv/pyvenv.cfg")
    write(main / "builds/x86/CMakeCache.txt")
    assert listing(warmed(workdir)[0]) == ["objects", "objects/a"]


def test_what_a_running_job_has_written_is_left_out(workdir, main):
    clock, written = workdir.path / "clock", (main / "objects/a").stat().st_ctime_ns
    until(lambda: clock.touch() or clock.stat().st_ctime_ns > written)
    with workdir.slot(assignment(**MAIN)):
        write(main / "objects/half")
        write(main / "sdk/lib/half")
        (main / "soon").mkdir()
        assert listing(warmed(workdir)[0]) == ["objects", "objects/a"]


def test_a_copy_that_does_not_fit_or_takes_too_long_costs_only_warmth(workdir, main, monkeypatch):
    copy, said = warmed(workdir, job={"timeout": 0})
    assert (listing(copy), "quarter of the job's timeout" in said[0]) == ([], True)
    monkeypatch.setattr(workdir, "free_bytes", lambda: 1)
    copy, said = warmed(workdir, trust=Trust(pull=1))
    assert (listing(copy), "half of the free space" in said[0]) == ([], True)
    assert not list(workdir.repos.rglob("new-cache"))


def test_a_branchs_cache_goes_sooner_even_on_a_busy_worker(workdir, main):
    copy, now = warmed(workdir)[0], time.time()
    for hour in range(4 * 24):
        ages_of(workdir, now + hour * 3600)
    with workdir.slot(assignment(**BRANCH)):
        sweep(workdir, Keep(), 0, now + 4 * 86400)
        assert copy.exists()
    with workdir.slot(assignment(cache="branch-y")):
        sweep(workdir, Keep(), 0, now + 4 * 86400)
    assert (copy.exists(), main.exists()) == (False, True)
