"""The pure function by itself, against any answers at all."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.triage import simulate
from rigci.flows.wire.cases import Case, CaseStatus
from rigci.flows.wire.outcome import Reach
from rigci.flows.wire.status import Reason, Status, Verdict
from rigci.orchestrator.model.triage import Hardware, History, Unavailable
from rigci.orchestrator.triage.rules.causes import symptom
from rigci.orchestrator.triage.rules.decide import decide
from rigci.orchestrator.triage.rules.facts import Facts, Lineup, Observation, Result, Step, Suspect

FAILED = Step(
    name="s", status=Status.FAILED, reason=Reason.TESTS_FAILED, reach=Reach.END, attempt=1
)
BROKE = Step(name="s", status=Status.FAILED, reason=Reason.INCOMPLETE)
observations = st.builds(
    Observation,
    step=st.just("s"),
    status=st.sampled_from([CaseStatus.FAILED, CaseStatus.PASSED, CaseStatus.SKIPPED]),
    message=st.sampled_from(["boom", "bang"]),
    alone=st.booleans(),
    clean=st.booleans(),
    device=st.sampled_from(["p1", "p2"]),
)
results = st.builds(
    lambda step, tries: Result(steps=(step,), tests={"t": tuple(tries)}),
    st.sampled_from([FAILED, BROKE]),
    st.lists(observations, max_size=6),
)


def failure(message="boom", **facts):
    return Observation(step="s", status=CaseStatus.FAILED, message=message, **facts)


def suspect(*tries):
    case = Case(id="t", status=CaseStatus.FAILED, message=tries[0].message)
    return Suspect(case=case, attempt=1, tries=tries, lineup=Lineup(("a", "t")), position=1)


def against(base, *tries):
    head = Result(steps=(FAILED,))
    return Facts(head=head, suspects=(suspect(*tries),), base="b" * 40, stored=base, answers={})


@given(st.data(), st.lists(results, max_size=1), st.booleans(), st.lists(observations, max_size=2))
def test_triage_ends_and_excuses_nothing_without_evidence(data, stored, flaked, retries):
    tries = (failure(device="p1"), *(replace(one, clean=False) for one in retries))
    facts = Facts(
        head=Result(steps=(FAILED,)),
        suspects=(suspect(*tries),),
        base="b" * 40,
        stored=tuple(stored),
        history={"t": History(runs=9, flakes=1, symptoms={symptom("boom")})} if flaked else {},
        devices={"p1": Hardware(), "p2": Hardware()},
    )
    seen = {"head": list(tries), "base": [one for result in stored for one in result.tests["t"]]}
    while (decision := decide(facts)).wanted:
        for wanted in decision.wanted:
            assert wanted not in facts.answers
            answer = facts.answers[wanted] = data.draw(results | st.just(Unavailable("no")))
            seen[wanted.side] += answer.tests["t"] if isinstance(answer, Result) else ()
    (found,) = decision.failures
    failures = {side: sum(one.failed for one in own) for side, own in seen.items()}
    if found.verdict is Verdict.FLAKY:
        assert any(one.passed and one.faithful for one in seen["head"])
    elif found.verdict is Verdict.BROKEN_TRUNK:
        assert min(failures.values()) >= 2
        assert any(asked.side == "base" for asked in facts.answers)
    else:
        assert decision.blocking


def answered(facts, answer):
    """The final decision, and the questions that led to it."""
    while (decision := decide(facts)).wanted:
        facts.answers.update({wanted: answer(wanted) for wanted in decision.wanted})
    return decision, [(asked.side, asked.question) for asked in facts.answers]


def test_a_command_that_ignores_the_selection_is_not_asked_for_the_company_again():
    whole = Result(steps=(FAILED,), tests={"t": (failure(),) * 2}, unasked=frozenset("a"))
    decision, asked = answered(against((whole,), failure()), lambda wanted: whole)
    assert (decision.blocking, asked) == (False, [("head", "alone"), ("base", "alone")])


def test_a_command_that_refuses_an_unknown_id_is_run_whole():
    def answer(wanted):
        if wanted.side == "head":
            return Result(steps=(FAILED,), tests={"t": (failure(),)})
        return Result(steps=(BROKE if wanted.selected else Step(name="s", status=Status.PASSED),))

    decision, asked = answered(against((), failure()), answer)
    assert (decision.failures[0].verdict, asked[-1]) == ("new", ("base", "whole"))


@pytest.mark.parametrize(("took", "verdict"), [(12, "broken-trunk"), (900, "new")])
def test_a_number_may_vary_only_as_far_as_the_base_shows(took, verdict):
    def answer(wanted):
        values = (10, 11, 13) if wanted.side == "base" else (took, took + 1)
        tries = tuple(failure(f"took {value} ms") for value in values)
        return Result(steps=(FAILED,), tests={"t": tries})

    decision, _ = answered(against((), failure(f"took {took} ms")), answer)
    assert decision.failures[0].verdict == verdict


def test_the_simulation_is_repeatable_and_tells_guilt_from_innocence():
    assert simulate(30, seed=1) == simulate(30, seed=1)
    tally = simulate(300, seed=1)
    assert tally["blocked regression"] == tally["regression"] > 0
    assert tally["blocked innocent"] <= 0.01 * tally["innocent"]


def step_against_base(ours, theirs):
    head, base = (Step(name="s", status=Status.FAILED, **how) for how in (ours, theirs))
    sides = {"head": Result(steps=(head,)), "base": Result(steps=(base,))}
    facts = Facts(head=sides["head"], base="b" * 40)
    return answered(facts, lambda wanted: sides[wanted.side])[0].failures[0]


@pytest.mark.parametrize(("code", "blocking"), [(1, False), (139, True), (None, True)])
def test_a_crash_cannot_hide_behind_an_error_line_that_the_base_has_too(code, blocking):
    old = {"reason": Reason.STEP_FAILED, "message": "exit code 1", "exit_code": 1}
    old |= {"exhaustive": True, "output": "error: no calibration data"}
    found = step_against_base(old | {"exit_code": code}, old)
    assert found.blocking is blocking
    assert found.evidence.endswith("ends in another way there: exit code 1") is blocking


def test_a_timeout_on_both_sides_blocks_and_says_so():
    found = step_against_base({"reason": Reason.TIMEOUT}, {"reason": Reason.TIMEOUT})
    assert found.blocking
    assert found.evidence.startswith("it times out on bbbbbbb too")


def test_an_edited_test_that_cannot_be_repeated_without_its_company_is_no_flake():
    first = Observation(step="s", status=CaseStatus.PASSED)
    repeated = replace(suspect(failure()), tries=(first, failure(clean=False, alone=True)))
    facts = replace(against((), failure()), suspects=(repeated,), flaky_blocks=True)
    facts = replace(facts, head=Result(steps=(Step(name="s", status=Status.PASSED),)))
    for wanted in decide(facts).wanted:
        tries = (failure("no such file"), *[failure("no such file", clean=False)] * 11)
        facts.answers[wanted] = Result(steps=(FAILED,), tests={"t": tries})
    decision = decide(facts)
    assert (decision.wanted, decision.blocking) == ([], False)


@pytest.mark.parametrize(
    ("counts", "excused"),
    [
        ({"executed": 9}, True),
        ({"executed": 8}, False),
        ({"executed": 9, "unnamed_skipped": 1}, False),
    ],
)
def test_a_quiet_runner_shows_a_pass_only_if_it_ran_as_much_again(counts, excused):
    quiet = replace(suspect(failure()), lineup=Lineup(("t",), partial=True), position=0)
    known = {"t": History(runs=9, flakes=1, symptoms={symptom("boom")})}
    head = Result(steps=(replace(FAILED, executed=9),))
    facts = Facts(head=head, suspects=(quiet,), answers={}, history=known)
    (wanted,) = decide(facts).wanted
    assert (wanted.selection.tests, wanted.selection.watched) == ((), ("t",))
    steps = (Step(name="s", status=Status.PASSED, **counts),)
    passed = Observation(step="s", status=CaseStatus.PASSED)
    facts.answers[wanted] = Result(steps=steps, tests={"t": (passed,)})
    assert decide(facts).blocking is not excused
