"""What a job, a heartbeat and a sweep read does not grow with the lab. Rows are counted."""

import asyncio
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest
from sqlalchemy import event

from rigci.orchestrator.api.heartbeats import Heartbeats, answer_all
from rigci.orchestrator.lab import leases, roster
from rigci.orchestrator.lab.roster import Roster, roster_of
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.runs.cancel import cancel_run
from rigci.orchestrator.store import attempts, lab, tokens
from tests.orchestrator.harness import Rig, phone

STEPS = [{"run": "make"}]


@contextmanager
def counted(rig):
    """The statements on SQLite, and the rows that they return."""
    counts = {"statements": 0, "rows": 0}

    def note_row(_, row):
        counts["rows"] += 1
        return row

    def note(_, cursor, *__):
        counts["statements"] += 1
        cursor.row_factory = note_row

    event.listen(rig.farm.database.engine, "before_cursor_execute", note)
    yield counts
    event.remove(rig.farm.database.engine, "before_cursor_execute", note)


def token_for(rig, name, role=Role.WORKER, **limits):
    with rig.farm.write() as db:
        return tokens.digest(tokens.create(db, name, role, actor="t", now=rig.time, **limits))


def presence(rig, name, **news):
    held = tuple(attempt for attempt, worker in rig.holding.items() if worker == name)
    return rig.workers[name].model_copy(update={"attempts": held, **news})


def costs(rig, size, monkeypatch):
    """Each worker has a busy phone, an idle one and spare slots. Groups are contested."""
    matrix = {"n": list(range(2 * size))}
    grouped = {"matrix": matrix, "concurrency": "g${{ matrix.n }}", "runs-on": ["absent"]}
    flows = {"ci": {"matrix": matrix, "device": {"soc": "SM8650"}}, "grouped": grouped}
    files = {name: {"jobs": {"a": job | {"steps": STEPS}}} for name, job in flows.items()}
    rig.repo.commit({f".rigci/{name}.yml": json.dumps(flow) for name, flow in files.items()})
    for n in range(size):
        rig.worker(f"w{n}", phone(f"p{n}"), phone(f"idle{n}", "SM8750"))
    for flow in ("grouped", "grouped", "ci"):
        rig.trigger(flow)
    running = [rig.claim() for _ in range(size)]
    monkeypatch.setattr("rigci.orchestrator.runs.concurrency._RUNS_AT_ONCE", 0)
    rig.scheduler.sweep()
    beats = {token_for(rig, name): presence(rig, name) for name in rig.workers}
    with counted(rig) as beating:
        assert len(answer_all(rig.farm, beats, {})) == size
    with counted(rig) as sweep:
        rig.scheduler.sweep()
    looks = []
    monkeypatch.setattr(roster, "device_fits", lambda *pair: not looks.append(pair))
    with counted(rig) as job:
        rig.finish(running[0])
    monkeypatch.undo()
    assert [one.device for one in rig.offered()] == [running[0].device]
    return beating["statements"], sweep, job, len(looks)


def test_heartbeats_the_sweep_and_a_job_cost_a_larger_lab_no_more(tmp_path, monkeypatch):
    found = []
    for size in (2, 8):
        with closing(Rig(tmp_path / str(size))) as rig:
            found.append(costs(rig, size, monkeypatch))
    assert found[0] == found[1]
    assert found[0][1]["rows"] > 0


@pytest.fixture
def busy(any_rig):
    any_rig.repo.commit({".rigci/ci.yml": "jobs: {a: {device: {soc: SM8650}, steps: [run: x]}}"})
    any_rig.worker("w", phone("p1"))
    any_rig.trigger()
    any_rig.claim()
    return any_rig


@pytest.mark.parametrize("remembers", [False, True])
def test_a_batch_renews_leases_and_leaves_out_whatever_is_not_routine(busy, remembers):
    def answer(beats):
        return answer_all(rig.farm, beats, last if remembers else {})

    def lapsed(time):
        with rig.farm.read() as db:
            return attempts.expired(db, "", time)

    rig, own, last = busy, token_for(busy, "w"), {}
    assert answer({own: presence(rig, "w", sequence=2)})
    rig.time += timedelta(seconds=30)
    warm = presence(rig, "w", devices=(phone("p1", temperature=41),), sequence=5)
    with rig.farm.read() as db:
        revision = lab.find_worker(db, "", "w").revision
    assert answer({own: warm})[own].lost == ()
    with rig.farm.read() as db:
        worker, (device,) = lab.find_worker(db, "", "w"), lab.all_devices(db)
    assert (worker.seen, worker.revision, device.report.temperature) == (rig.time, revision, 41)
    assert (worker.sequence, lapsed(rig.time + rig.farm.lease)) == (5, [])

    rig.time += timedelta(seconds=1)
    devices = [(), (phone("p1", state="resting"),), (phone("p1", holds=["0" * 64]),)]
    news = [{"instance": "second"}, {"sequence": 4}, {"draining": True}, {"attempts": ()}]
    for change in (*news, *({"devices": one} for one in devices)):
        assert not answer({own: warm.model_copy(update=change)}), change
    assert not answer({token_for(rig, "other"): warm, "unknown": warm})
    for limits in ({"role": Role.ADMIN}, {"repos": ["project"]}, {"expires": rig.time}):
        with rig.farm.write() as db:
            tokens.revoke(db, "w", actor="t", now=rig.time)
        assert not answer({own: warm, token_for(rig, "w", **limits): warm}), limits
    assert lapsed(rig.time + rig.farm.lease) == rig.live() != []


@pytest.mark.parametrize("beats_again", [False, True])
def test_a_clock_that_is_set_back_keeps_no_dead_workers_lease(busy, beats_again):
    rig, own = busy, token_for(busy, "w")
    (first,) = rig.live()
    assert answer_all(rig.farm, {own: presence(rig, "w")}, {})
    rig.time -= timedelta(days=1)
    if beats_again:
        assert answer_all(rig.farm, {own: presence(rig, "w")}, {})
    rig.wait(rig.farm.config.lease, silent=["w"])
    assert [one.id for one in rig.live()] == [first.id]
    rig.wait(rig.farm.config.lease, silent=["w"])
    with rig.farm.read() as db:
        assert attempts.get(db, first.id).reason == "worker-lost"
        assert not lab.find_worker(db, "", "w").online


def test_a_remembered_answer_serves_only_until_the_database_has_news(busy, monkeypatch):
    def beat(last, **readings):
        said = presence(rig, "w", devices=(phone("p1", **readings),), sequence=next(numbers))
        return answer_all(rig.farm, {own: said}, last).get(own)

    def change(**values):
        with rig.farm.write() as db:
            lab.update_device(db, "", "p1", **values)

    rig, own, last, numbers = busy, token_for(busy, "w"), {}, itertools.count(10)
    assert beat(last).spared == ()
    with monkeypatch.context() as patch:
        patch.delattr(lab, "devices_on")
        assert beat(last, battery=50)
    assert beat({}, battery=60), "another server's"
    assert beat(last, battery=50)
    with rig.farm.read() as db:
        assert lab.all_devices(db)[0].report.battery == 50
    change(quarantine="cracked")
    assert beat(last).spared == ("p1",)
    cancel_run(rig.farm, rig.live()[0].run_id, "ann")
    assert beat(last).cancel == (rig.live()[0].id,)
    rig.worker("other")
    change(worker="other")
    assert beat(last) is None


def test_a_routine_heartbeat_does_not_undo_news_that_overtook_it(busy):
    late = {"w": presence(busy, "w", devices=(phone("p1", battery=50),))}
    with busy.farm.read() as db:
        routine = leases.routine_heartbeats(busy.farm, db, late, {"w": ()})
    busy.worker("w", phone("p1", state="resting"))
    with busy.farm.write() as db:
        assert routine
        assert not leases.note_routine(busy.farm, db, routine)
        assert lab.all_devices(db)[0].report.state == "resting"


def test_the_roster_follows_the_database_and_forgets_what_was_rolled_back(busy):
    def check():
        with busy.farm.write() as db, roster_of(db, "", writing=True) as kept:
            fresh = Roster()
            for station in lab.changed_since(db, "", -1):
                fresh.note(station)
            assert (kept.devices, kept.idle) == (fresh.devices, fresh.idle)
            return kept.idle

    assert check() == set()
    busy.worker("w", phone("p1"), phone("p2"))
    assert check() == {"p2"}
    with pytest.raises(ZeroDivisionError), busy.farm.write() as db:  # noqa: PT012
        lab.update_device(db, "", "p2", quarantine="cracked")
        with roster_of(db, "", writing=True) as kept:
            assert kept.idle == set()
        raise ZeroDivisionError
    assert check() == {"p2"}
    busy.worker("w", phone("p1"), phone("p2"), leaving=True)
    busy.worker("other", phone("p2", "SM8750"))
    assert check() == {"p2"}


def test_a_device_that_moved_during_an_attempt_is_free_once_that_has_ended(any_rig):
    rig = any_rig
    rig.repo.commit({".rigci/ci.yml": "jobs: {a: {device: {soc: SM8650}, steps: [run: x]}}"})
    rig.worker("w", phone("p1"))
    rig.trigger()
    running = rig.claim()
    rig.worker("w")
    rig.worker("other", phone("p1"))
    rig.trigger()
    rig.finish(running)
    assert [(one.worker, one.device) for one in rig.offered()] == [("other", "p1")]


def test_heartbeats_are_answered_while_uploads_wait_for_a_store_that_hangs(rig):
    rig.worker("w")
    with rig.farm.write() as db:
        token = tokens.create(db, "w", Role.WORKER, actor="t", now=rig.time)

    async def beat():
        loop, stored = asyncio.get_running_loop(), threading.Event()
        loop.set_default_executor(ThreadPoolExecutor(1))
        loop.run_in_executor(None, stored.wait)
        try:
            return await asyncio.wait_for(Heartbeats(rig.farm).answer(token, presence(rig, "w")), 5)
        finally:
            stored.set()

    assert asyncio.run(beat()).lease == rig.farm.config.lease
