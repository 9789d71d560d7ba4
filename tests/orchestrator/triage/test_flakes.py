"""Flakes, order bugs and bad devices, through the scheduler."""

import re

import pytest

from rigci.flows.wire.cases import Counts
from rigci.orchestrator.model.triage import RECENT_RUNS
from rigci.orchestrator.reports.run import case_reports
from rigci.orchestrator.store import history, jobs, lab
from rigci.orchestrator.triage import quarantine
from tests.orchestrator.harness import lost_device, phone
from tests.orchestrator.project import (
    BUILT,
    DEVICE,
    HOST,
    breaks,
    evidence,
    fails,
    fails_after,
    fails_every,
    fails_first,
    fails_on,
    passes,
    verdicts,
)


def quarantined(rig):
    with rig.farm.read() as db:
        return [device.serial for device in lab.all_devices(db) if device.quarantine is not None]


def seen_to_flake(project, flow=HOST):
    project.commit({"a": passes, "t": fails_first(1)}, flow)
    assert verdicts(project.run()) == {"t": "flaky"}


def test_a_first_flake_is_proved_in_its_company_and_said_to_be_the_first(project):
    head = project.commit({"a": passes, "t": fails_first(1), "z": passes}, BUILT)
    report = project.run()
    assert (report.status, report.blocking) == ("passed", False)
    assert report.jobs[1].tests == Counts(passed=2, flaky=1)
    assert "first such flake" in evidence(report)
    assert [a.spec.selection.tests for a in project.on(head, "test")] == [(), ("a", "t")]
    assert len(project.on(head, "build")) == 1


def test_passing_only_alone_is_an_order_bug(project, rig):
    project.commit({"a": passes, "t": passes}, HOST)
    project.change({"a": passes, "t": fails_after("a")}, HOST + "    retries: 9\n")
    report = project.check()
    (job,) = report.jobs
    assert (verdicts(report), job.status, job.blocking) == ({"t": "new"}, "failed", True)
    assert job.tests == Counts(passed=1, failed=1)
    assert job.failures[0].needs_company
    assert "passes only alone" in evidence(report)
    with rig.farm.read() as db:
        cases = case_reports(db, jobs.get(db, job.id))
    assert [(case.id, case.status) for case in cases] == [("a", "passed"), ("t", "failed")]


def test_the_company_of_a_shard_is_rerun_in_one_process(project):
    tests = {"a": passes, "b": passes, "t": fails_after("a"), "d": passes}
    head = project.commit(tests, HOST + "    shards: 2\n")
    assert verdicts(project.run()) == {"t": "unclassified"}
    assert {(a.shards, a.spec.selection.tests) for a in project.on(head)[2:]} == {(1, ("a", "t"))}


def test_a_flake_that_the_branch_has_seen_costs_one_more_try(any_project):
    seen_to_flake(any_project)
    head = any_project.change({"a": passes, "t": fails_first(1)})
    report = any_project.check()
    assert evidence(report).endswith("the branch has seen this flake (1 in 1 runs)")
    assert len(any_project.on(head)) == 2


@pytest.mark.parametrize("nth", [2, 5, 10])
def test_a_flake_that_the_change_brings_is_new(project, nth):
    project.commit({"a": passes, "t": passes}, HOST)
    project.change({"a": passes, "t": fails_every(nth)})
    report = project.check()
    assert (verdicts(report), report.blocking) == ({"t": "new"}, True)
    assert re.search(r"failed \d+ of \d+ here, 0 of \d+ on the base", evidence(report))


def test_a_flake_that_needs_the_tests_before_it_is_repeated_with_them(project):
    project.commit({"a": passes, "t": passes}, HOST)
    project.change({"a": passes, "t": lambda turn: fails_every(3)(turn) if turn.after else None})
    assert verdicts(project.check()) == {"t": "new"}


def test_a_change_may_not_add_a_flaky_test(project):
    project.commit({"a": passes}, HOST)
    project.change({"a": passes, "t": fails_every(5)})
    report = project.check()
    assert verdicts(report) == {"t": "new"}
    assert "adds a flaky test" in evidence(report)


def test_a_flake_that_the_base_shows_is_remembered_for_the_next_change(project):
    tests = {"a": passes, "t": fails_every(5)}
    base = project.commit(tests, HOST)
    project.change(tests)
    assert "flakes without the change too" in evidence(project.check())
    paid = len(project.on(base))
    project.change(tests, branch="next")
    report = project.check("next")
    assert (verdicts(report), report.blocking) == ({"t": "flaky"}, False)
    assert len(project.on(base)) == paid


def test_a_flake_that_never_shows_again_is_said_to_have_no_answer(project):
    project.commit({"t": passes}, HOST)
    project.change({"t": fails_first(1)})
    report = project.check()
    assert (verdicts(report), report.blocking) == ({"t": "flaky"}, False)
    assert "ended without an answer" in evidence(report)


@pytest.mark.parametrize("message", ["boom", "polluted"])
def test_an_old_flake_covers_no_order_bug(project, message):
    seen_to_flake(project)
    project.commit({"a": passes, "t": passes})
    project.change({"a": passes, "t": fails_after("a", message)})
    assert verdicts(project.check()) == {"t": "new"}


def test_a_flake_of_long_ago_covers_no_new_one(project, monkeypatch):
    assert RECENT_RUNS > 1
    monkeypatch.setattr("rigci.orchestrator.store.rollups.RECENT_RUNS", 1)
    seen_to_flake(project)
    project.commit({"a": passes, "t": passes})
    project.run()
    project.change({"a": passes, "t": fails_every(3)})
    assert verdicts(project.check()) == {"t": "new"}


def test_the_flakes_of_a_change_are_no_history_for_it(project):
    project.commit({"a": passes, "t": passes}, HOST)
    project.change({"a": passes, "t": fails_first(1)})
    project.check()
    project.run(ref="change")
    project.change({"a": passes, "t": fails_every(3)})
    assert verdicts(project.check()) == {"t": "new"}


def test_a_known_flake_that_fails_every_try_is_tried_more_often(project):
    seen_to_flake(project)
    project.change({"a": passes, "t": fails_first(5)})
    report = project.check()
    assert (verdicts(report), report.status) == ({"t": "flaky"}, "passed")


def test_a_flaky_test_that_failed_on_the_base_excuses_nothing_by_chance(project):
    seen_to_flake(project, HOST)
    project.commit({"a": passes, "t": fails_first(3)})
    project.change({"a": passes, "t": fails()})
    assert verdicts(project.check()) == {"t": "new"}


def test_a_flaky_test_can_still_be_broken_on_the_trunk(project):
    seen_to_flake(project)
    project.commit({"a": passes, "t": fails()})
    project.change({"a": passes, "t": fails()})
    assert verdicts(project.check()) == {"t": "broken-trunk"}


def test_a_flaky_test_that_cannot_pass_alone_is_retried_in_company(project):
    def needy(turn):
        return "no fixture" if not turn.after else "boom" if turn.count == 1 else None

    project.commit({"setup": passes, "t": needy}, HOST)
    assert verdicts(project.run()) == {"t": "flaky"}


def test_flaky_block(project):
    project.commit({"t": fails_first(1)}, HOST + "    flaky: block\n")
    (job,) = project.run().jobs
    assert (job.status, job.blocking, job.failures[0].blocking) == ("passed", True, True)


def test_one_bad_phone_is_quarantined_and_no_test_is_called_flaky(any_project, any_rig):
    any_rig.worker("lab", phone("bad"), phone("good"))
    any_project.commit(dict.fromkeys("abcd", fails_on("bad")), DEVICE)
    report = any_project.run()
    (job,) = report.jobs
    assert quarantined(any_rig) == ["bad"]
    assert verdicts(report) == dict.fromkeys("abcd", "infra")
    assert (job.status, job.blocking, job.tests) == ("passed", False, Counts(passed=4))
    assert [(a.device, a.status) for a in job.attempts] == [("bad", "error"), ("good", "passed")]
    with any_rig.farm.read() as db:
        assert not history.overview(db, any_rig.time).flakiest


def test_a_phone_that_makes_many_tests_flake_is_bad_too(project, rig):
    rig.worker("lab", phone("bad"), phone("good"))
    wobbles = lambda turn: fails_on("bad")(turn) if turn.count % 2 else None  # noqa: E731
    project.commit(dict.fromkeys("abcde", wobbles), DEVICE)
    assert set(verdicts(project.run()).values()) == {"infra"}
    assert quarantined(rig) == ["bad"]


def test_a_real_failure_is_confirmed_on_a_peer_and_costs_no_device(project, rig):
    rig.worker("lab", phone("p1"), phone("p2"), phone("other", "SM8750"))
    project.commit({"t": passes}, DEVICE)
    head = project.change({"t": fails()})
    assert verdicts(project.check()) == {"t": "new"}
    assert [a.device for a in project.on(head)] == ["p1", "p2"]
    assert not quarantined(rig)


def test_an_unlucky_flake_costs_no_device(project, rig):
    rig.worker("lab", phone("p1"), phone("p2"))
    project.commit({"t": fails_first(3)}, DEVICE)
    assert verdicts(project.run()) == {"t": "flaky"}
    assert not quarantined(rig)


def test_a_virtual_device_is_no_peer_of_a_real_one(project, rig):
    rig.worker("lab", phone("real"), phone("sim", virtual=True))
    project.commit(
        {"t": fails_on("real")}, HOST + "    device: {soc: SM8650, allow-virtual: true}\n"
    )
    assert verdicts(project.run()) == {"t": "unclassified"}
    assert not quarantined(rig)


@pytest.mark.parametrize("reason", ["step-failed", "incomplete"])
def test_a_phone_that_fails_a_step_which_its_peers_pass_is_quarantined(project, rig, reason):
    rig.worker("lab", phone("bad"), phone("good"))
    flow = "jobs: {j: {device: {soc: SM8650}, steps: [{run: x, name: infer}]}}"
    broken = breaks("DSP error") | {"reason": reason}
    end = {"infer": lambda a: broken if a.device == "bad" else {"status": "passed"}}
    project.commit(flow=flow, steps=end)
    report = project.run()
    assert (report.status, quarantined(rig)) == ("passed", ["bad"])


def test_quarantine_withdraws_a_devices_evidence_for_good(project, rig):
    rig.worker("lab", phone("bad"))
    project.commit({"t": fails_on("bad", "boom"), "u": fails_first(1)}, DEVICE)
    project.run()
    rig.worker("lab", phone("good"))
    rig.wait(1)
    with rig.farm.write() as db:
        quarantine.quarantine(rig.farm, db, "bad", "dropped in the sink", "admin")
        assert not history.overview(db, rig.time).flakiest
        lab.update_device(db, "", "bad", quarantine=None)
    project.change({"t": fails("boom")})
    assert verdicts(project.check()) == {"t": "new"}


def test_a_lost_device_is_infra_and_blocks_only_if_the_work_was_not_redone(project, rig):
    rig.worker("lab", phone("p1"), phone("p2"))
    project.commit({"t": passes}, DEVICE)
    redone = rig.trigger()
    rig.finish(rig.claim(), lost_device())
    project.play()
    assert [(f.verdict, f.blocking) for f in rig.job(redone).failures] == [("infra", False)]
    assert rig.report(redone).status == "passed"

    hopeless = rig.trigger()
    rig.play(lambda assignment: lost_device())
    job = rig.job(hopeless)
    assert (job.status, job.reason, job.blocking) == ("error", "device-lost", True)
    assert {(f.verdict, f.blocking) for f in job.failures} == {("infra", True)}


def needs_saved(bug=None):
    return lambda turn: bug if "t::File.Save" in turn.after else "no such file"


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (None, None, "broken-trunk"),
        (None, "wrong size", "new"),
        ("wrong size", "wrong size", "broken-trunk"),
        ("wrong size", "wrong key", "new"),
    ],
)
def test_a_failure_that_shards_cause_hides_no_bug(project, before, after, verdict):
    flow = HOST + "    shards: 2\n"
    project.commit({"t::File.Save": passes, "t::File.Load": needs_saved(before)}, flow)
    project.change({"t::File.Save": passes, "t::File.Load": needs_saved(after)})
    assert verdicts(project.check()) == {"t::File.Load": verdict}


RENAMED = "a.cc:3: Failure\nValue of: {}.empty()\n  Actual: false\nExpected: true".format
DECLARED = "TEST(A, B) {{\n  auto {0} = f(), other = g();\n  EXPECT_TRUE({1}.empty());\n}}\n".format


@pytest.mark.parametrize(
    ("declared", "checked", "verdict"),
    [("found", "found", "broken-trunk"), ("list", "other", "new")],
)
def test_renaming_a_variable_does_not_change_a_cause(project, declared, checked, verdict):
    project.commit({"t": fails(RENAMED("list"))}, HOST, files={"a.cc": DECLARED("list", "list")})
    project.change({"t": fails(RENAMED(checked))}, files={"a.cc": DECLARED(declared, checked)})
    assert verdicts(project.check()) == {"t": verdict}
