"""The default branch's metrics: levels, losses and gains, and the commit that brought a loss."""

import random

import pytest

from rigci.flows.errors import ConflictError, NotFoundError
from rigci.flows.wire.status import Event
from rigci.orchestrator.store import audit
from rigci.orchestrator.store.tables.history import levels as level_rows
from rigci.orchestrator.triage import levels
from rigci.orchestrator.triage.rules import metrics
from tests.orchestrator.harness import phone
from tests.orchestrator.project import breaks, evidence, verdicts
from tests.orchestrator.triage.branch import FLOW, NIGHTLY, Branch


@pytest.fixture
def main(rig):
    return Branch(rig)


def figures(run):
    (metric,) = run.jobs[0].metrics
    return metric.base, metric.value


def test_a_loss_is_red_until_the_branch_recovers(any_rig):
    main = Branch(any_rig)
    first, second = main.push(100), main.push(101)
    assert main.hidden_runs() == []
    slow = main.push(200)
    assert (slow.jobs[0].reason, slow.blocking, figures(slow)) == (
        "metric-regressed",
        True,
        (100, 200),
    )
    assert slow.jobs[0].metrics[0].against == first.commit
    turns = [run.commit == slow.commit for run in main.hidden_runs()]
    assert turns == [False, True, True, False, False, True]
    assert (main.push(200).status, main.green()) == ("failed", second.commit)
    assert main.rerun(second).status == "passed"
    fixed = main.push(102)
    assert (fixed.status, main.green()) == ("passed", fixed.commit)
    assert (main.rerun(slow).status, main.green()) == ("failed", fixed.commit)


def test_creep_counts(main):
    runs = [main.push(100 * 1.03**steps) for steps in range(6)]
    assert [run.status for run in runs] == ["passed"] * 2 + ["failed"] * 4
    found = main.trace(runs[2])
    assert (found.culprit, found.before, found.after) == (runs[2].commit, 103, 106.09)


def test_one_lucky_figure_is_no_recovery(main):
    main.push(100)
    slow = main.push(120)
    main.luck = iter([0.8] + [1] * 50).__next__
    assert main.rerun(slow).status == "failed"


def test_a_device_that_is_slow_for_both_commits_is_to_blame_once(main):
    main.push(100, FLOW + "  ship: {needs: bench, steps: [run: ship]}\n")
    main.speed["p1"] = 1.3
    main.costs(100)
    run = main.run()
    assert (run.status, run.blocking, verdicts(run)) == ("passed", False, {"ms": "infra"})
    assert run.jobs[0].failures[0].message == "p1 has become worse for both commits"
    assert "went from 100 to 130" in evidence(run)
    spent = len(main.hidden_runs())
    assert (verdicts(main.push(100)), len(main.hidden_runs())) == ({}, spent)
    assert figures(main.push(110)) == (130, 143)


@pytest.mark.parametrize(("cost", "status"), [(100, "passed"), (110, "failed")])
def test_a_quicker_device_of_the_class_hides_no_loss(main, rig, cost, status):
    rig.worker("lab", phone("p2"))
    main.push(100)
    rig.worker("lab", phone("p1"))
    run = main.push(cost)
    assert (run.status, figures(run)) == (status, (100, cost))


def test_a_confirmed_gain_becomes_the_level_and_a_lucky_one_does_not(main):
    first = main.push(100)
    main.luck = iter([0.5] + [1] * 100).__next__
    main.push(100)
    gain = main.push(80)
    assert (gain.status, gain.jobs[0].metrics[0].against) == ("passed", first.commit)
    assert figures(back := main.push(100)) == (80, 100)
    assert (back.status, main.rerun(first).status) == ("failed", "passed")


def test_a_loss_that_a_quicker_device_hides_is_found_by_a_routine_round(main, monkeypatch):
    monkeypatch.setattr(metrics, "RUNS_WITHOUT_ROUNDS", 2)
    main.push(100)
    main.speed["p1"] = 0.5
    assert [main.push(200).status for _ in range(3)] == ["passed", "passed", "failed"]


def test_a_routine_round_that_cannot_be_run_blocks_nothing(main, monkeypatch):
    monkeypatch.setattr(metrics, "RUNS_WITHOUT_ROUNDS", 0)
    first = main.push(100)
    main.scripts[first.commit] = ({}, {"measure": breaks("error: no SDK")}, lambda one: {})
    assert (main.push(100).status, len(main.hidden_runs())) == ("passed", 2)


def test_a_level_whose_commit_is_gone_starts_afresh(main, rig):
    main.push(100)
    with rig.farm.write() as db:
        db.execute(level_rows.update().values(commit="f" * 40))
    assert [main.push(cost).status for cost in (120, 140)] == ["passed", "failed"]


def test_a_run_that_broke_off_sets_no_level(main):
    main.push(1, steps={"measure": breaks("error: crashed")})
    main.push(100)
    main.push(1, steps={"measure": breaks("error: crashed")})
    assert main.push(100).status == "passed"


def test_a_change_moves_no_level_and_is_not_blamed_for_the_branch(main):
    main.push(100)
    main.change(metrics=lambda one: {"ms": [50]}, branch="quick")
    assert main.check("quick").status == main.run(ref="quick").status == "passed"
    assert figures(main.push(120)) == (100, 120)
    main.change(metrics=lambda one: {"ms": [121]})
    assert main.check().status == "passed"


def test_a_rewritten_branch_keeps_its_level(main, rig):
    start = main.costs(100)
    main.push(100)
    rig.repo.git("reset", "-q", "--hard", start)
    slow = main.push(120)
    assert main.trace(slow).culprit == slow.commit


def test_reuse_takes_no_pass_that_was_not_held_to_the_present_level(main, rig):
    same = {"files": {"serial": "the same tree"}}
    main.push(100, FLOW + "    reuse: true\n", **same)
    assert main.push(100, **same).jobs[0].cached
    main.push(80)
    assert main.push(100, **same).status == "failed"


def test_accepting_makes_the_branch_green_and_is_in_the_audit_trail(main, rig):
    main.push(100)
    slow, later = main.push(120), main.push(121)
    accepted = levels.accept(rig.farm, slow.id, "ada")
    assert [(one.name, one.base, one.value) for one in accepted.metrics] == [("ms", 100, 120)]
    assert (main.ended(accepted.rerun).status, main.green()) == ("passed", later.commit)
    with rig.farm.read() as db:
        (entry,) = audit.newest(db, 1)
    assert (entry.actor, entry.action, entry.detail) == ("ada", "accept-metrics", "bench: ms 120")
    assert figures(main.push(130)) == (120, 130)


def test_what_cannot_be_accepted_or_bisected_says_why(main, rig):
    fine = main.push(100)
    head = main.change(metrics=lambda one: {"ms": [120]})
    with pytest.raises(ConflictError, match="@rigci waive"):
        levels.accept(rig.farm, main.pull(1, head).id, "ada")
    with pytest.raises(ConflictError, match="triage's own"):
        levels.accept(rig.farm, main.hidden_runs()[0].id, "ada")
    with pytest.raises(NotFoundError, match="no metric 'mss'; it has ms"):
        levels.accept(rig.farm, fine.id, "ada", ["mss"])
    with pytest.raises(ConflictError, match="no regressed metric 'ms'"):
        main.trace(fine, "ms")
    with pytest.raises(ConflictError, match="wait until"):
        levels.accept(rig.farm, rig.trigger(), "ada")


def test_a_level_that_no_longer_runs_blocks_until_another_is_accepted(main, rig):
    first = main.push(100)
    main.scripts[first.commit] = ({}, {"measure": breaks("error: no SDK")}, lambda one: {})
    run = main.push(120)
    assert (run.blocking, verdicts(run)) == (True, {"ms": "unclassified"})
    assert "rigci metrics accept" in run.jobs[0].message
    assert main.ended(levels.accept(rig.farm, run.id, "ada").rerun).status == "passed"


def test_a_nightly_loss_is_traced_through_noise_and_holds_back_the_green_commit(main):
    draw = random.Random(1)
    main.luck = lambda: draw.gauss(1, 0.03)
    main.push(100, NIGHTLY, Event.SCHEDULE)
    day = [main.push(cost) for cost in (100, 100, 100, 115, 115, 115)]
    assert main.green() == day[-1].commit
    found = main.trace(main.start(day[-1].commit, Event.SCHEDULE), "ms")
    assert (found.metric, found.culprit) == ("ms", day[3].commit)
    assert (found.before, found.after) == pytest.approx((100, 115), abs=5)
    assert (main.push(115).status, main.green()) == ("passed", day[2].commit)
    dropped = main.push(115, NIGHTLY.replace("ms:", "other:"))
    assert main.green() == dropped.commit


def test_a_bisection_steps_over_a_broken_commit_and_outlives_its_device(main, rig):
    main.push(100)
    commits = [main.costs(100), main.costs(100), main.commit(steps={"measure": breaks("error")})]
    commits += [main.costs(cost) for cost in (100, 150)]
    slow = main.push(150)
    rig.worker("lab", phone("p2"))
    found = main.trace(slow)
    assert (found.culprit, found.before, found.after) == (commits[4], 200, 300)
    assert found.marks[commits[2]] == "skip"


def test_a_loss_that_does_not_show_again_names_no_commit(main):
    main.push(100)
    slow = main.push(120)
    main.scripts[slow.commit] = ({}, {}, lambda one: {"ms": [100]})
    found = main.trace(slow)
    assert (found.finished, found.culprit) == (True, None)
    assert "within the noise" in found.message
