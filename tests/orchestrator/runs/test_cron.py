from datetime import UTC, datetime, timedelta

import pytest

from rigci.flows.errors import NotFoundError, RigciError
from rigci.orchestrator.reports.lab import schedule_infos
from rigci.orchestrator.runs.cron import Cron, due_tick, next_tick, set_paused
from rigci.orchestrator.store import runs

NIGHTLY = """
    on: {schedule: [{cron: "0 2 * * *"}]}
    jobs:
      always: {steps: [{run: make}]}
      slow: {only: schedule, steps: [{run: make slow}]}
"""


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def ticks_seen(cron, zone, start, hours):
    """The ticks of a server that looks every ten minutes."""
    served, seen = utc(start), []
    for step in range(1, hours * 6 + 1):
        if tick := due_tick(cron, zone, served, utc(start) + timedelta(minutes=10 * step)):
            served = tick
            seen.append(f"{tick:%d %H:%M}")
    return seen


@pytest.mark.parametrize(
    ("cron", "start", "hours", "expected"),
    [
        # 02:30 does not exist on 10 March, and fires when the clocks reach 03:00.
        ("30 2 * * *", "2030-03-09", 72, ["09 07:30", "10 07:00", "11 06:30"]),
        # 01:30 comes twice on 3 November, and fires once.
        ("30 1 * * *", "2030-11-02", 72, ["02 05:30", "03 05:30", "04 06:30"]),
        ("30 * * * *", "2030-11-03T04:00", 4, ["03 04:30", "03 05:30", "03 06:30", "03 07:30"]),
        ("30 * * * *", "2030-03-10T05:00", 4, ["10 05:30", "10 06:30", "10 07:30", "10 08:30"]),
    ],
)
def test_ticks_across_daylight_saving_changes(cron, start, hours, expected):
    assert ticks_seen(cron, "America/New_York", start, hours) == expected


def test_the_latest_tick_stands_for_a_long_outage():
    now = utc("2031-06-01T12:00:30")
    assert due_tick("* * * * *", "UTC", utc("2030-01-01"), now) == utc("2031-06-01T12:00")
    assert due_tick("0 0 1 2 *", "UTC", utc("2030-01-01"), now) == utc("2031-02-01")
    assert next_tick("0 2 * * *", "Asia/Kolkata", now) == utc("2031-06-01T20:30")


def look(rig, **passing):
    """A server that has just started, some time later."""
    rig.time += timedelta(**passing)
    Cron(rig.farm, "project").step()
    with rig.farm.read() as db:
        return runs.search(db)


def infos(rig):
    with rig.farm.read() as db:
        return schedule_infos(rig.farm, db)


def test_one_run_per_tick_and_one_after_downtime(any_rig):
    rig = any_rig
    rig.repo.commit({".rigci/nightly.yml": NIGHTLY})
    assert look(rig) == look(rig, minutes=119) == []
    head = rig.repo.commit()
    (run,) = look(rig, minutes=1)
    assert (run.event, run.commit, run.branch) == ("schedule", head, "main")
    assert [job.name for job in rig.report(run.id).jobs] == ["always", "slow"]
    assert len(look(rig)) == len(look(rig, hours=-1)) == len(look(rig, hours=2)) == 1
    assert len(look(rig, days=5)) == 2
    (info,) = infos(rig)
    assert (info.last, info.next) == (utc("2030-01-06T02:00"), utc("2030-01-07T02:00"))


def test_two_servers_that_both_see_a_tick_start_one_run(rig, monkeypatch):
    rig.repo.commit({".rigci/nightly.yml": NIGHTLY})
    look(rig)
    real = Cron._fire
    monkeypatch.setattr(Cron, "_fire", lambda *args: (real(*args), real(*args)))
    assert len(look(rig, hours=2)) == 1


def test_a_paused_flow_skips_its_ticks(rig):
    rig.repo.commit({".rigci/nightly.yml": NIGHTLY})
    look(rig)
    with rig.farm.write() as db:
        set_paused(rig.farm, db, "project", "nightly", "ann", paused=True)
        with pytest.raises(NotFoundError, match="no schedule for 'other'"):
            set_paused(rig.farm, db, "project", "other", "ann", paused=True)
    rig.repo.commit({".rigci/nightly.yml": NIGHTLY.replace("0 2", "0 3")})
    assert look(rig) == look(rig, days=2) == []
    assert [(info.paused_by, info.next) for info in infos(rig)] == [("ann", None)]
    with rig.farm.write() as db:
        set_paused(rig.farm, db, "project", "nightly", "ann", paused=False)
    assert (len(look(rig)), len(look(rig, days=1))) == (0, 1)


def test_a_broken_flow_fails_at_its_tick_and_a_removed_one_stops(rig):
    rig.repo.commit({".rigci/nightly.yml": NIGHTLY})
    look(rig)
    rig.repo.commit({".rigci/nightly.yml": NIGHTLY.replace("steps", "stpes")})
    (run,) = look(rig, days=1)
    assert (run.status, run.reason, run.blocking) == ("failed", "invalid-flow", True)
    assert "nightly.yml:3" in run.message
    rig.repo.commit({".rigci/nightly.yml": None})
    assert (len(look(rig, days=1)), infos(rig)) == (1, [])


def test_a_tick_waits_for_a_repository_that_cannot_be_reached(rig, tmp_path):
    rig.repo.commit({".rigci/nightly.yml": NIGHTLY})
    look(rig)
    rig.repo.path.rename(tmp_path / "away")
    with pytest.raises(RigciError):
        look(rig, hours=2)
    assert "not a git repository" in infos(rig)[0].trouble
    (tmp_path / "away").rename(rig.repo.path)
    assert (len(look(rig, minutes=1)), infos(rig)[0].trouble) == (1, "")


def test_a_flow_with_several_schedules_catches_up_once(rig):
    twice = NIGHTLY.replace("}]}\n", '}, {cron: "0 14 * * *"}]}\n', 1)
    rig.repo.commit({".rigci/nightly.yml": twice})
    look(rig)
    (run,) = look(rig, days=3)
    assert [info.last_run for info in infos(rig)] == [run.id, run.id]
    assert len(look(rig, hours=2)) == 2


def test_pausing_names_an_unknown_repository(rig):
    with rig.farm.write() as db, pytest.raises(NotFoundError, match="no repository 'other'"):
        set_paused(rig.farm, db, "other", "nightly", "ann", paused=True)


@pytest.mark.parametrize("other", ["jobs: [", "jobs: {a: {stpes: []}}", "name: b\njobs: 1"])
def test_a_deleted_flow_stops_while_another_file_is_broken(rig, other):
    rig.repo.commit({".rigci/nightly.yml": NIGHTLY})
    look(rig)
    rig.repo.commit({".rigci/nightly.yml": None, ".rigci/other.yml": other})
    assert (look(rig, days=1), infos(rig)) == ([], [])


def test_a_broken_file_keeps_only_the_schedule_of_the_flow_that_it_held(rig):
    named = "\n    name: {}" + NIGHTLY.replace("{", "{{").replace("}", "}}")
    rig.repo.commit({".rigci/a.yml": named.format("b"), ".rigci/b.yml": named.format("a")})
    look(rig)
    rig.repo.commit({".rigci/a.yml": "<<<<<<< [", ".rigci/b.yml": None})
    rig.repo.commit({".rigci/a.yml": "<<<<<<< [[", ".rigci/c.yml": "jobs: ["})
    (run,) = look(rig, days=1)
    assert (run.flow, run.reason, "c.yml" in run.message) == ("b", "invalid-flow", False)
    moved = named.format("b").replace("steps", "stpes")
    rig.repo.commit({".rigci/a.yml": None, ".rigci/moved.yml": moved})
    assert [run.flow for run in look(rig, days=1)] == ["b", "b"]
    assert "moved.yml" in infos(rig)[0].trouble


def test_the_first_tick_after_a_resume_is_on_time(rig):
    rig.repo.commit({".rigci/nightly.yml": NIGHTLY})
    look(rig)
    with rig.farm.write() as db:
        set_paused(rig.farm, db, "project", "nightly", "ann", paused=True)
    cron = Cron(rig.farm, "project")
    rig.time = utc("2030-01-01T01:59:49")
    cron.step()
    with rig.farm.write() as db:
        set_paused(rig.farm, db, "project", "nightly", "ann", paused=False)
    rig.time = utc("2030-01-01T02:00")
    cron.step()
    assert infos(rig)[0].last == rig.time
