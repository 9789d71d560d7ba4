import os
import time
from datetime import timedelta

import pytest
from sqlalchemy import func, select

from rigci.flows.errors import NotFoundError
from rigci.orchestrator.config.server import DAY
from rigci.orchestrator.files.blobs import Upload
from rigci.orchestrator.operations import retention
from rigci.orchestrator.operations.retention import pack_mirrors
from rigci.orchestrator.store import alerts, expiry
from rigci.orchestrator.store.tables.history import series
from rigci.orchestrator.store.tables.pulls import pulls as pull_rows
from rigci.orchestrator.store.tables.runs import attempts, jobs, results, runs
from rigci.orchestrator.store.tables.service import notices
from rigci.orchestrator.triage import bisect, judge
from tests.orchestrator.harness import passed
from tests.orchestrator.project import BUILT, HOST, fails, passes, verdicts

REUSED = HOST + "    reuse: true\n"
GOOD = {"t": passes}
LONG_LOG = b"a line\n" * 200_000


def sweep_after(rig, days):
    rig.live_through(days)
    return retention.sweep(rig.farm, seconds=600)


def count(rig, table):
    with rig.farm.read() as db:
        return db.scalar(select(func.count()).select_from(table))


def build(rig, data):
    """Play the job `build`, and return the file of its artifact, dated by the rig's clock."""
    rig.trigger()
    assignment = rig.claim("build")
    artifact = rig.upload(assignment, "out", data)
    rig.finish(assignment, passed(artifacts=(artifact,)))
    file = rig.farm.blobs.path(artifact.sha256)
    assert abs(file.stat().st_mtime - time.time()) < 600
    os.utime(file, (rig.time.timestamp(),) * 2)
    return file


def test_an_old_run_goes_with_all_that_it_had_and_a_young_one_stays(any_project, any_rig):
    rig = any_rig
    any_project.commit({"t": passes, "since_removed": passes}, HOST)
    old = any_project.run()
    log = rig.farm.log(old.jobs[0].attempts[0].id)
    log.append(0, LONG_LOG)
    with rig.farm.write() as db:
        alerts.add_notice(db, "project", "broke/1", "words", rig.time)
    rig.time += timedelta(days=2)
    any_project.commit(GOOD)
    young = any_project.run()
    assert sweep_after(rig, 362)["runs"] == 0
    assert sweep_after(rig, 2)["runs"] == 1
    with pytest.raises(NotFoundError):
        rig.report(old.id)
    assert rig.report(young.id) == young
    assert list(log.path.parent.glob(f"{log.path.stem}.*")) == []
    tables = (runs, jobs, attempts, results, series, notices)
    assert [count(rig, table) for table in tables] == [1, 1, 1, 1, 1, 0]


def test_an_old_log_is_replaced_by_a_note_and_a_live_one_never(any_project, any_rig, monkeypatch):
    monkeypatch.setattr(expiry, "_ATTEMPTS_AT_ONCE", 1)
    rig = any_rig
    any_project.commit(GOOD, HOST)
    logs = []
    for days in (0, 0, 1, 2):
        rig.time += timedelta(days=days)
        logs.append(rig.farm.log(any_project.run().jobs[0].attempts[0].id))
    rig.trigger()
    logs.append(rig.farm.log(rig.claim().attempt))
    for log in logs:
        log.append(0, LONG_LOG)
    assert sweep_after(rig, 89)["logs"] == 3
    assert (logs[0].read(0, 999), logs[0].line_at(10**9)) == (retention.LOG_NOTE, 2)
    assert sweep_after(rig, 100)["logs"] == 1
    assert [log.size == len(LONG_LOG) for log in logs] == [False] * 4 + [True]


def test_content_stays_while_a_recent_attempt_or_an_unfinished_run_has_it(project, rig):
    project.commit(GOOD, BUILT)
    once, shared = build(rig, b"once"), build(rig, b"shared")
    project.play()
    rig.time += timedelta(days=20)
    build(rig, b"shared")
    assert sweep_after(rig, 11)["artifacts"] == 1
    assert (once.exists(), shared.exists()) == (False, True)
    assert sweep_after(rig, 100)["artifacts"] == 0
    project.play()
    assert sweep_after(rig, 0)["artifacts"] == 1


def test_only_a_live_attempt_keeps_its_unfinished_uploads(project, rig):
    project.commit(GOOD, HOST)
    rig.trigger()
    assignment = rig.claim()
    with Upload(rig.farm.blobs, assignment.attempt, "a" * 64, 0) as upload:
        upload.write(b"half")
    assert not sweep_after(rig, 0)
    rig.finish(assignment)
    assert sweep_after(rig, 0) == {"unfinished uploads": 1}
    assert not rig.farm.blobs.uploads(assignment.attempt).exists()


def test_a_run_stays_while_a_kept_one_reuses_its_result(any_project, any_rig):
    any_project.commit(GOOD, REUSED)
    any_project.run()
    any_rig.time += timedelta(days=300)
    reusing = any_project.run()
    assert reusing.jobs[0].cached
    assert sweep_after(any_rig, 100)["runs"] == 0
    assert any_rig.report(reusing.id) == reusing
    assert sweep_after(any_rig, 300)["runs"] == 2


def test_runs_stay_while_triage_or_a_bisection_needs_them(project, rig):
    project.commit(GOOD, HOST)
    project.change({"t": fails()})
    run = rig.trigger(ref="change", base="main")
    head = rig.claim()
    rig.finish(head, project.outcome(head))
    rig.duties.clear()
    project.play()
    assert project.hidden_runs()[0].finished
    assert sweep_after(rig, 400)["runs"] == 0

    rig.duties.append(lambda: judge.step(rig.farm))
    project.play()
    with rig.farm.write() as db:
        bisect.start(rig.farm, db, run)
    sweep_after(rig, 400)
    assert rig.report(run).blocking


def test_the_runs_of_an_open_pull_request_stay(project, rig):
    project.commit(GOOD, HOST)
    head = project.change(GOOD)
    project.pull(1, head)
    row = {"repo": "project", "number": 1, "queue": "", "head": head, "state": "{}"}
    with rig.farm.write() as db:
        db.execute(pull_rows.insert().values(open=True, looked=rig.time, **row))
    assert len(project.hidden_runs()) == 1
    assert (sweep_after(rig, 400)["runs"], project.hidden_runs()) == (1, [])
    with rig.farm.write() as db:
        db.execute(pull_rows.update().values(open=False))
    assert sweep_after(rig, 0)["runs"] == 1


def test_a_half_deleted_run_is_no_evidence_and_is_not_reused(any_project, any_rig, monkeypatch):
    monkeypatch.setattr(expiry, "TRIES_AT_ONCE", 1)
    rig, tests = any_rig, {"broken": fails(), "b": passes, "c": passes}
    base = any_project.commit(tests, REUSED)
    any_project.run()
    rig.live_through(400)
    retention.sweep(rig.farm, seconds=0)
    assert (count(rig, runs), count(rig, results)) == (1, 4)

    any_project.change(tests)
    before = len(any_project.on(base))
    assert verdicts(any_project.check()) == {"broken": "broken-trunk"}
    assert len(any_project.on(base)) > before
    assert sweep_after(rig, 0)["runs"] == 1


def test_a_retired_pass_is_not_reused(project, rig):
    project.commit(GOOD, REUSED)
    run = project.run()
    with rig.farm.write() as db:
        assert expiry.retire_runs(db, [run.id])
    assert not project.run().jobs[0].cached


def age(folder, days):
    for path in (folder, *folder.rglob("*")):
        os.utime(path, (time.time() - days * DAY,) * 2)


def test_a_mirror_keeps_the_commits_of_kept_runs_and_drops_the_rest(project, rig):
    mirror = rig.farm.mirror("project")
    project.commit(GOOD, HOST)
    tested = project.change(GOOD)
    project.run(ref="change")
    untested = project.change(GOOD)
    mirror.fetch()
    mirror.git("update-ref", "refs/pull/7/head", untested)
    rig.repo.git("branch", "-D", "change")
    mirror.fetch()
    abandoned = rig.farm.mirror("removed-from-the-config").path

    pack_mirrors(rig.farm)
    assert mirror.read(untested, "serial")
    assert abandoned.exists()
    for _ in range(2):
        age(mirror.path.parent, 15)
        pack_mirrors(rig.farm)
    assert (mirror.read(tested, "serial"), mirror.read(untested, "serial")) == (b"1", None)
    assert mirror.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert not abandoned.exists()


def test_the_duty_sweeps_once_an_hour_and_not_during_a_backup(project, rig):
    project.commit(GOOD, HOST)
    project.run()
    rig.live_through(400)
    duty = retention.duty(rig.farm, lasting=True)
    duty.step()
    duty.step()
    age(rig.config.data / "last-swept", 1)
    with rig.farm.database.lock(retention.LOCK):
        duty.step()
    assert count(rig, runs) == 1
    duty.step()
    assert count(rig, runs) == 0


@pytest.mark.parametrize("days", [400, -400])
def test_a_wrong_clock_costs_nothing_and_holds_up_nothing(any_project, any_rig, days):
    rig = any_rig

    def run():
        retention.ages_of(rig.farm)
        any_project.commit(GOOD, BUILT)
        file = build(rig, str(rig.time).encode())
        any_project.play()
        return file

    run()
    rig.time += timedelta(days=days)
    made_meanwhile = run()
    assert not sweep_after(rig, 0.5)
    rig.time -= timedelta(days=days)
    run()
    assert not sweep_after(rig, 0)
    assert not sweep_after(rig, 28)
    assert made_meanwhile.exists()
    # What is stamped in the future waits for its date.
    due = 2 if days > 0 else 3
    assert sweep_after(rig, 30)["artifacts"] == due
    assert sweep_after(rig, 340)["runs"] == due


def test_a_folder_with_no_record_of_the_clock_goes_by_its_last_run(project, rig):
    project.commit(GOOD, HOST)
    project.run()
    rig.time += timedelta(days=400)
    assert not sweep_after(rig, 0)
    assert sweep_after(rig, 6)["runs"] == 1
