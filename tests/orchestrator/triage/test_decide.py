"""The pure function by itself, against any answers at all."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.triage import simulate
from rigci.flows.wire.cases import Case, CaseStatus
from rigci.flows.wire.outcome import ErrorLine
from rigci.flows.wire.status import Reason, Status, Verdict
from rigci.orchestrator.model.triage import Hardware, History, Question, Unavailable
from rigci.orchestrator.triage.rules.decide import decide
from rigci.orchestrator.triage.rules.facts import Facts, Lineup, Observation, Result, Step, Suspect
from rigci.orchestrator.triage.rules.messages import essence, symptom

FAILED = Step(name="s", status=Status.FAILED, reason=Reason.TESTS_FAILED, attempt=1)
BROKE = Step(name="s", status=Status.FAILED, reason=Reason.INCOMPLETE)
observations = st.builds(
    Observation,
    step=st.just("s"),
    status=st.sampled_from([CaseStatus.FAILED, CaseStatus.PASSED, CaseStatus.SKIPPED]),
    message=st.sampled_from(["boom", "bang"]),
    alone=st.booleans(),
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
    tries = (failure(device="p1"), *retries)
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
            assert wanted.purpose not in {asked.purpose for asked in facts.answers}
            answer = facts.answers[wanted] = data.draw(results | st.just(Unavailable("no")))
            seen[wanted.purpose.side] += answer.tests["t"] if isinstance(answer, Result) else ()
    (found,) = decision.failures
    if found.verdict is Verdict.FLAKY:
        assert any(one.passed and (flaked or not one.alone) for one in seen["head"])
    elif found.verdict is Verdict.BROKEN_TRUNK:
        assert any(one.failed and not one.alone for one in seen["base"])
    else:
        assert decision.blocking


def test_a_command_that_ignores_the_selection_needs_no_second_base_run():
    facts = against((), failure())
    (wanted,) = decide(facts).wanted
    facts.answers[wanted] = Result(
        steps=(FAILED,), tests={"t": (failure(),)}, unasked=frozenset("a")
    )
    assert (decide(facts).wanted, decide(facts).blocking) == ((), False)


def test_a_command_that_refuses_an_unknown_id_is_run_whole():
    facts = against((), failure())
    facts.answers[decide(facts).wanted[0]] = Result(steps=(BROKE,))
    (wanted,) = decide(facts).wanted
    assert (wanted.purpose, wanted.selection.tests) == (Question.BASE_WHOLE, ())
    facts.answers[wanted] = Result(steps=(Step(name="s", status=Status.PASSED),))
    assert decide(facts).failures[0].verdict is Verdict.NEW


@pytest.mark.parametrize(
    ("second", "verdict"), [("0.52", "broken-trunk"), ("0.51", "unclassified")]
)
def test_numbers_are_ignored_only_if_the_base_itself_varies_them(second, verdict):
    tries = (failure("off by 0.51"), failure(f"off by {second}", alone=True))
    facts = against((Result(steps=(FAILED,), tests={"t": tries}),), failure("off by 0.53"))
    assert decide(facts).failures[0].verdict == verdict


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("<Model object at 0x7f3a2c1d9e50>", "<Model object at 0x7f99aa00bb10>"),
        ("/srv/slot-1/repo/ops.cc:12: Failure", "/home/ci/slot-3/repo/ops.cc:40: Failure"),
        (r"C:\ci\1\ops.cc(12): error", r"D:\work\2\ops.cc(40): error"),
        ('File "/a/b/t.py", line 3, in f', 'File "/c/t.py", line 30, in f'),
        ("2026-01-02T03:04:05.678Z lost", "2026-11-12T13:14:15.001Z lost"),
        ("E0102 03:04:05.678901  4242 a.cc:1] no", "E1112 13:14:15.000001 17 a.cc:2] no"),
        ("==123==ERROR: AddressSanitizer", "==98765==ERROR: AddressSanitizer"),
        ("no /tmp/pytest-of-ci/pytest-3/t0/out.bin", "no /tmp/pytest-of-ci/pytest-41/t0/out.bin"),
        ("cannot open /tmp/tmpa1b2c3d4", "cannot open /tmp/tmp_xyzwvut"),
        ("/tmp/ccAb12Cd.o: undefined reference", "/tmp/ccZz99Yy.o: undefined reference"),
        ("refused by 127.0.0.1:40123 after 1.5 s", "refused by 127.0.0.1:50999 after 12 ms"),
    ],
)
def test_what_varies_between_runs_is_the_same_failure(one, other):
    assert essence(one) == essence(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("expected 3, got 4", "expected 3, got 5"),
        ("status 0x80000406", "status 0x80000414"),
        ("killed by SIGSEGV", "killed by SIGABRT"),
        ("/src/a.cc:1: error: no x", "/src/b.cc:1: error: no x"),
        ("cpu/ops.cc:1: error: no x", "npu/ops.cc:1: error: no x"),
        ("assert 1/2 == 1", "assert 3/2 == 1"),
    ],
)
def test_what_does_not_is_another(one, other):
    assert essence(one) != essence(other)


def test_the_simulation_is_repeatable_and_tells_guilt_from_innocence():
    assert simulate(30, seed=1) == simulate(30, seed=1)
    tally = simulate(300, seed=1)
    assert tally["rigci blocks regression"] == tally["regression"] > 0
    assert tally["rigci blocks innocent"] <= 0.01 * tally["innocent"]


def step_against_base(ours, theirs):
    head, base = (Step(name="s", status=Status.FAILED, **how) for how in (ours, theirs))
    facts = Facts(head=Result(steps=(head,)), base="b" * 40, stored=(Result(steps=(base,)),))
    return decide(facts).failures[0]


@pytest.mark.parametrize(("code", "blocking"), [(1, False), (139, True), (None, True)])
def test_a_crash_cannot_hide_behind_an_error_line_that_the_base_has_too(code, blocking):
    errors = (ErrorLine(text="error: no calibration data"),)
    old = {"reason": Reason.STEP_FAILED, "errors": errors, "message": "exit code 1", "exit_code": 1}
    found = step_against_base(old | {"exit_code": code}, old)
    assert found.blocking is blocking
    assert found.evidence.endswith("ends in another way there: exit code 1") is blocking


def test_a_timeout_on_both_sides_blocks_and_says_so():
    found = step_against_base({"reason": Reason.TIMEOUT}, {"reason": Reason.TIMEOUT})
    assert found.blocking
    assert found.evidence.startswith("it times out on bbbbbbb too")
