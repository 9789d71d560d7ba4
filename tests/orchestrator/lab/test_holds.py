"""`--hold`, and the jobs that may use a reserved device."""

from contextlib import closing

import pytest

from rigci.flows.wire.lab import Reservation
from rigci.flows.wire.worker import ticket_of
from rigci.orchestrator.lab import devices
from rigci.orchestrator.model.records import Caller, Role
from rigci.orchestrator.reports.lab import device_infos
from rigci.orchestrator.runs import create
from tests.orchestrator.harness import Rig, passed, phone, ran

FLOW = "jobs: {unit: {device: {soc: SM8650}, shards: 2, steps: [{test: check}]}}"


@pytest.fixture
def rig(tmp_path):
    with closing(Rig(tmp_path, lease="10m")) as rig:
        rig.base = rig.repo.commit({".rigci/ci.yml": FLOW})
        rig.worker("w", phone("p1"))
        yield rig


def fails(assignment):
    return ran({"t": "failed"}).model_copy(update={"kept": assignment.hold})


def holders(rig):
    with rig.farm.read() as db:
        return {one.serial: one.reserved_by for one in device_infos(db) if one.reserved_by}


def reserve(rig, name):
    with rig.farm.write() as db:
        devices.reserve(rig.farm, db, Reservation(serial="p1"), Caller(name=name, role=Role.USER))


def test_the_run_and_its_triage_go_on_on_the_only_device_and_nobody_else_does(rig):
    rig.repo.git("checkout", "-qb", "change")
    rig.repo.commit({"edit": ""})
    run = rig.trigger(ref="change", base="main", hold=60)
    first = rig.claim()
    other = rig.trigger()
    rig.finish(first, fails(first))
    rig.wait(120)
    played = rig.play(lambda one: ran({"t": "passed"}) if one.commit == rig.base else fails(one))

    ticket = ticket_of(first.attempt)
    assert any(one.experiment for one in played)
    assert {(one.hold, one.kept) for one in played} == {(False, (ticket,))}
    assert rig.job(run).failures[0].verdict == "new"
    assert "p1 is reserved by tester" in rig.job(other).waiting_for
    [held] = rig.report(run).held
    assert (held.serial, held.folder, (held.until - rig.time).seconds) == ("p1", True, 60)
    assert rig.worker("w", phone("p1"), kept=(ticket, "stale")).released == ("stale",)

    rig.wait(61)
    assert rig.beat("w").released == (ticket, "stale")
    assert (rig.report(run).held, rig.claim().kept) == ((), ())


def test_a_run_holds_one_device_of_a_kind_and_none_if_it_passes(rig):
    rig.worker("w", phone("p1"), phone("p2"))
    run = rig.trigger(hold=60)
    rig.play(lambda _: ran({"t": "passed"}))
    assert holders(rig) == {}
    create.rerun(rig.farm, run, "ana", hold=60)
    rig.play(fails)
    assert list(holders(rig).values()) == ["ana"]
    create.rerun(rig.farm, run + 1, "ana")
    assert not any(one.hold or one.device in holders(rig) for one in rig.play(fails))


def test_a_failure_that_only_the_server_sees_holds_the_device_without_a_folder(rig):
    run = rig.trigger(hold=60)
    rig.play(lambda _: ran({}))
    assert [(one.serial, one.folder) for one in rig.report(run).held] == [("p1", False)]


def test_a_hold_does_not_take_a_device_from_someone_who_waits_for_it(rig):
    rig.trigger(hold=60)
    first = rig.claim()
    reserve(rig, "ana")
    rig.finish(first, fails(first))
    assert (holders(rig), rig.offered()) == ({"p1": "ana"}, [])


@pytest.mark.parametrize(
    ("holder", "flags", "runs"),
    [
        ("tester", {"device": "p1"}, True),
        ("ana", {"device": "p1"}, False),
        ("tester", {}, False),
        ("tester", {"hold": 60}, False),
    ],
)
def test_only_the_holders_jobs_that_name_a_reserved_device_run_on_it(rig, holder, flags, runs):
    reserve(rig, holder)
    rig.trigger(**flags)
    assert bool(rig.play(lambda _: passed())) == runs
