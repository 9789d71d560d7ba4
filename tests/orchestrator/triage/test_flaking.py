"""A steady test starts to flake on the default branch, and is traced unasked."""

import pytest

from rigci.flows.errors import ConflictError, InputError
from rigci.orchestrator.store import alerts
from rigci.orchestrator.triage import bisect
from rigci.orchestrator.triage.rules import onset
from tests.orchestrator.harness import phone
from tests.orchestrator.project import BUILT, DEVICE, HOST, breaks, fails, fails_after, passes
from tests.orchestrator.triage.flaky import FlakyBranch


@pytest.fixture
def main(rig):
    rig.worker("lab", phone("p1"))
    return FlakyBranch(rig)


def searching(main):
    return [run for run in main.hidden_runs() if run.priority == "bisection"]


def test_the_commit_is_named_once_with_both_rates(main, rig):
    notify = {"notify": {"url-env": "HOOK"}}
    rig.config.repos["project"] = rig.config.repos["project"].model_copy(update=notify)
    main.add()
    main.push()
    main.add(count=2)
    guilty = main.add(main.flakes(), 4)
    run = main.push(forced=1)
    found = main.found(run)
    assert rig.report(run).status == "passed"
    assert (found.culprit, found.flaky, found.before) == (guilty, True, 0)
    assert 0.1 < found.after < 0.35
    assert found.rates[guilty].failures >= 7
    assert {one.spec.selection.tests for one in main.played[3:]} == {("t",)}

    main.add(main.flakes())
    assert [main.found(main.push(forced=1)) for _ in range(3)] == [None] * 3
    with rig.farm.read() as db:
        (notice,) = alerts.unsent_notices(db, "project")
    assert f"`t` flaked in <{rig.farm.url}/runs/{run}|run {run}>, and began to with" in notice.text
    assert f"{guilty} `Change`. With it, `{found.evidence}`." in notice.text


def test_a_flake_that_needs_the_tests_before_it(main):
    main.add()
    main.push()
    guilty = main.add(main.flakes(0.3, lambda turn: "a" in turn.after), 2)
    assert main.found(main.push(forced=1)).culprit == guilty


def test_a_flake_that_fails_its_run_is_not_halved_as_a_breakage(main):
    main.flow = HOST + "    retries: 0\n"
    main.add()
    main.push()
    guilty = main.add(main.flakes(0.4), 5)
    found = main.found(main.push(forced=2))
    assert (found.culprit, found.flaky) == (guilty, True)


def test_commits_that_do_not_build_give_a_range(main):
    main.flow = BUILT
    main.add()
    main.push()
    hidden = main.add(main.flakes(0.4), steps={"make": breaks("error: no x")})
    first = main.add(main.flakes(0.4), 2)
    found = main.found(main.push(forced=1))
    assert (found.culprit, found.candidates) == (None, (first, hidden))
    assert "all but the newest could not be tested" in found.message


def test_a_spent_budget_names_no_commit_alone(main, monkeypatch):
    monkeypatch.setattr(onset, "RUNS", 12)
    main.add()
    main.push()
    guilty = main.add(main.flakes(0.4), 2)
    found = main.found(main.push(forced=1))
    assert (found.culprit, guilty in found.candidates) == (None, True)
    assert "the budget is spent" in found.message
    assert len(searching(main)) == 12


@pytest.mark.parametrize(
    ("serials", "words"), [(["p1"], "suspect the device"), (["p1", "p2"], "probably outside")]
)
def test_no_commit_is_blamed_for_a_device_or_the_world(main, rig, serials, words):
    rig.worker("lab", phone("p1"), phone("p2"))
    main.flow, spoiled = DEVICE, []
    main.add(None)
    main.add(main.flakes(0.5, lambda turn: turn.assignment.device in spoiled), 3)
    for _ in range(9):
        main.push()
    spoiled += serials
    while not (found := main.found(main.push(forced=1))):
        pass
    assert (found.culprit, found.candidates) == (None, ())
    assert words in found.message


def test_a_flake_that_stays_away_costs_little_and_a_later_rise_is_still_traced(main):
    main.add(main.flakes(0))
    main.push()
    assert "0 of 60 tries" in main.found(main.push(forced=1)).message
    assert len(searching(main)) == 6
    guilty = main.add(main.flakes(0.5))
    found = [main.found(main.push(forced=1)) for _ in range(6)]
    assert [one.culprit for one in found if one] == [guilty]


def test_each_test_that_is_asked_for_keeps_its_own_answer(main, rig):
    def tests(flaky, broken):
        return {"t": main.flakes(0.5) if flaky else passes, "u": fails() if broken else passes}

    commits = [main.commit(tests(n > 0, n > 1), HOST) for n in range(3)]
    run = main.run().id
    assert main.trace(run, "t").culprit == commits[1]
    assert main.trace(run).culprit == main.trace(run, "u").culprit == commits[2]
    with rig.farm.read() as db:
        assert [one.tests for one in bisect.reports(db, run)] == [("u",), ("t",)]
    with pytest.raises(ConflictError, match="did not run a test 'v'"):
        main.trace(run, "v")
    with pytest.raises(InputError, match="not both"), rig.farm.write() as db:
        bisect.start(rig.farm, db, run, "ms", "t")


def test_a_test_that_needs_an_earlier_one_is_not_taken_to_flake_alone(main):
    def needy(rate):
        flake = main.flakes(rate)
        return lambda turn: flake(turn) if fails_after("a")(turn) else "not set up"

    main.add(needy(0))
    guilty = main.add(needy(0.5))
    assert main.trace(main.run().id, "t").culprit == guilty
