"""Verdicts against the base, through the scheduler."""

from dataclasses import replace

import pytest

from rigci.flows.errors import InputError
from rigci.flows.wire.cases import Counts
from rigci.flows.wire.outcome import Outcome, StepResult, TryBatch
from rigci.flows.wire.status import Reason
from rigci.orchestrator.reports.digest import headline
from rigci.orchestrator.runs import cancel
from rigci.orchestrator.triage import judge
from tests.orchestrator.harness import failed, phone, ran
from tests.orchestrator.project import (
    BUILT,
    HOST,
    SKIP,
    breaks,
    evidence,
    fails,
    fails_after,
    fails_first,
    passes,
    verdicts,
)

MAKE = "jobs: {build: {steps: [{run: make, name: make}]}}"
LINT = "jobs: {build: {steps: [{run: make, name: make, exhaustive: true}]}}"


def test_a_new_failure_does_not_hide_behind_a_broken_one(any_project):
    base = any_project.commit({"old": fails(), "fresh": passes}, HOST)
    any_project.run()
    any_project.change({"old": fails(), "fresh": fails()})
    report = any_project.check()
    assert verdicts(report) == {"old": "broken-trunk", "fresh": "new"}
    assert report.blocking
    assert report.jobs[0].failures[1].evidence == f"passed on {base[:7]}, 5 times"


def test_a_stored_pass_does_not_convict_once_the_world_has_changed(project):
    outage = []
    tests = {"t": lambda turn: "no route to the model store" if outage else None}
    project.commit(tests, HOST)
    project.run()
    outage.append(True)
    project.change(tests)
    report = project.check()
    assert (verdicts(report), report.blocking) == ({"t": "broken-trunk"}, False)


@pytest.mark.parametrize("stored", [True, False])
def test_one_failure_on_the_base_excuses_nothing(project, stored):
    once = "jobs: {test: {steps: [{gtest: x, retries: 0}]}}"
    project.commit({"t": fails_first(1)}, once)
    if stored:
        project.run()
    project.change({"t": fails()})
    assert verdicts(project.check()) == {"t": "new"}


def test_a_second_server_s_late_look_gives_up_no_experiment(project, rig, monkeypatch):
    project.commit({"t": fails()}, HOST)
    project.change({"t": fails()})
    run = rig.trigger(ref="change", base="main")
    head = rig.claim()
    rig.finish(head, project.outcome(head))
    with monkeypatch.context() as patch:
        # What it read before the first server asked for the experiments.
        patch.setattr(judge.triage, "due", lambda *_: [rig.job(run).id])
        judge.advance_all(rig.farm)
    project.play()
    assert verdicts(rig.report(run)) == {"t": "broken-trunk"}


def test_the_likely_verdict_shows_while_it_is_being_confirmed(project, rig):
    project.commit({"t": passes}, HOST)
    project.run()
    project.change({"t": fails()})
    run = rig.trigger(ref="change", base="main")
    head = rig.claim()
    rig.finish(head, project.outcome(head))
    (likely,) = rig.job(run).failures
    assert (rig.report(run).status, likely.verdict, likely.confirming) == ("running", "new", True)
    assert likely.evidence.startswith("being confirmed")
    assert headline([rig.report(run)]) == "1 new failure (being confirmed), 1 job pending"
    project.play()
    assert not rig.job(run).failures[0].confirming


def test_a_pass_on_what_the_failed_try_left_is_no_flake(project):
    project.commit({"t": passes}, HOST)
    project.change({"t": lambda turn: "no cache folder" if turn.number == 1 else None})
    report = project.check()
    assert (verdicts(report), report.blocking) == ({"t": "new"}, True)
    assert "only on what a failed try leaves" in evidence(report)


def test_a_base_with_the_tested_files_excuses_nothing(project):
    project.commit({"t": fails()}, HOST)
    report = project.run(base="main")
    assert (verdicts(report), report.blocking) == ({"t": "unclassified"}, True)
    assert "excuses nothing" in evidence(report)


def test_an_experiment_stops_after_its_evidence(project):
    flow = "jobs: {j: {steps: [{gtest: x, name: tests}, {run: push, name: publish, always: true}]}}"
    project.commit({"t": passes}, flow)
    project.change({"t": fails()})
    assert verdicts(project.check()) == {"t": "new"}
    own, *experiments = project.played
    assert [step.name for step in own.spec.job.steps] == ["tests", "publish"]
    assert {step.name for one in experiments for step in one.spec.job.steps} == {"tests"}


def test_an_experiment_still_cleans_up_and_learns_nothing_from_that(project):
    later = {"./stop-servers.sh": "stop", "./tell.sh && rm -r out": "send", "./bench": "bench"}
    steps = [f"{{run: {run}, name: {name}, always: true}}" for run, name in later.items()]
    flow = f"jobs: {{j: {{steps: [{{gtest: x, name: tests}}, {', '.join(steps)}]}}}}"
    project.commit({"a": passes}, flow, {"stop": breaks("no server runs")})
    project.change({"a": passes, "t": fails()})
    assert "does not exist" in evidence(project.check())
    ran = {tuple(step.name for step in one.spec.job.steps) for one in project.played[1:]}
    assert ran == {("tests", "stop")}


def test_a_job_that_never_ran_on_the_base_is_run_there_with_its_builds(any_project):
    base = any_project.commit({"other": passes, "fresh": passes}, BUILT)
    any_project.change({"other": passes, "fresh": fails()})
    report = any_project.check()
    assert verdicts(report) == {"fresh": "new"}
    ran_there = [(a.spec.job.name, a.spec.selection.tests) for a in any_project.on(base)]
    assert ran_there == [("build", ()), ("test", ("fresh",))]


def test_all_who_ask_share_one_base_run_and_one_build(project, rig):
    tests = {"other": passes, "old": fails()}
    base = project.commit(tests, BUILT)
    for branch in ("one", "two", "late"):
        project.change(tests, branch=branch)
    asking = [rig.trigger(ref=branch, base="main") for branch in ("one", "two")]
    project.play()
    shared = [a.spec.selection.tests for a in project.on(base, "test")]
    assert shared == [("old",), ("other", "old"), ()]
    for report in [*map(rig.report, asking), project.check("late")]:
        assert verdicts(report) == {"old": "broken-trunk"}
        assert (report.status, report.blocking) == ("failed", False)
    assert len(project.on(base, "build")) == 1


def test_two_jobs_that_need_one_build_on_the_base_wait_for_it(project):
    base = project.commit({"a": passes}, BUILT + "    matrix: {part: [x, y]}\n")
    project.change({"a": fails()})
    report = project.check()
    assert [f.verdict for job in report.jobs for f in job.failures] == ["new", "new"]
    assert len(project.on(base, "build")) == 1


def test_a_job_that_waits_for_such_a_build_is_not_judged_again_meanwhile(project, rig, monkeypatch):
    project.commit({"a": passes}, BUILT + "    matrix: {part: [x, y]}\n")
    change = project.change({"a": fails()})
    run = rig.trigger(ref="change", base="main")
    while rig.offered():
        if (assignment := rig.claim()).commit == change:
            rig.finish(assignment, project.outcome(assignment))
        else:
            build = assignment
    with monkeypatch.context() as patch:
        patch.setattr(judge, "Casefile", None)
        rig.wait(2)
    rig.finish(build, project.outcome(build))
    project.play()
    assert verdicts(rig.report(run)) == {"a": "new"}


def test_a_waiver_is_offered_in_a_job_whose_flakes_block(project):
    tests = {"p.test_x": NO_IMPORT, "a": passes}
    project.commit(tests, HOST + "    flaky: block\n")
    project.change(tests)
    (job,) = project.check().jobs
    assert (job.blocking, job.waivable) == (True, True)


def test_a_failure_on_another_soc_excuses_nothing(project, rig):
    rig.worker("lab", phone("a", "SM8650"), phone("b", "SM8750"))
    flow = HOST + '    matrix: {soc: [SM8650, SM8750]}\n    device: {soc: "${{ matrix.soc }}"}\n'
    project.commit({"t": lambda turn: "boom" if turn.assignment.device == "b" else None}, flow)
    project.run()
    project.change({"t": fails()})
    report = project.check()
    assert verdicts(report, "test (SM8650)") == {"t": "new"}
    assert verdicts(report, "test (SM8750)") == {"t": "broken-trunk"}


def test_a_job_that_takes_any_soc_is_compared_on_the_one_it_got(project, rig):
    rig.worker("lab", phone("b", "SM8750"))
    flow = HOST + "    device: {labels: []}\n"
    base = project.commit({"t": lambda t: "boom" if t.assignment.device == "b" else None}, flow)
    project.run()
    rig.worker("lab", phone("a", "SM8650"))
    project.change({"t": fails()})
    run = rig.trigger(ref="change", base="main")
    head = rig.claim()
    rig.worker("lab", phone("b", "SM8750"), phone("a", "SM8650"))
    rig.finish(head, project.outcome(head))
    project.play()
    assert verdicts(rig.report(run)) == {"t": "new"}
    assert [a.device for a in project.on(base)] == ["b", "a"]


def test_a_trunk_failure_that_moves_to_another_shard_is_still_broken_trunk(project):
    project.commit({"old": fails(), "b": passes}, HOST + "    shards: 2\n")
    project.run()
    project.change({"added": passes, "old": fails(), "b": passes})
    report = project.check()
    (job,) = report.jobs
    assert next(a.shard for a in job.attempts if a.id == job.failures[0].attempt) == 2
    assert (verdicts(report), report.blocking) == ({"old": "broken-trunk"}, False)


def at_some_address(turn):
    return f"expected 3, got 4 at 0x7ffc{turn.assignment.attempt * 4099 + turn.count * 16:08x}"


@pytest.mark.parametrize(
    ("on_base", "verdict", "words"),
    [
        ({"a": passes}, "new", "does not exist"),
        ({"a": passes, "t": lambda turn: SKIP}, "unclassified", "was skipped"),
        ({"t": fails("expected 3, got 900")}, "new", "another way: expected 3, got 900"),
        ({"t": at_some_address}, "broken-trunk", "the same way"),
    ],
)
@pytest.mark.parametrize("stored", [True, False])
def test_what_the_base_did_with_the_test(project, on_base, verdict, words, stored):
    project.commit(on_base, HOST)
    if stored:
        project.run()
    project.change({"t": at_some_address})
    report = project.check()
    assert verdicts(report) == {"t": verdict}
    assert words in evidence(report)
    assert report.blocking == (verdict != "broken-trunk")


def test_two_empty_messages_prove_nothing(project):
    project.commit({"t": fails("")}, HOST)
    project.change({"t": fails("")})
    report = project.check()
    assert (verdicts(report), report.blocking) == ({"t": "unclassified"}, True)


def test_failing_alone_on_the_base_excuses_nothing(project):
    project.commit({"setup": passes, "t": lambda t: None if t.after else "no fixture"}, HOST)
    project.change({"setup": passes, "t": fails("no fixture")})
    assert verdicts(project.check()) == {"t": "new"}


def test_a_base_that_was_cut_short_does_not_show_that_a_test_is_new(project):
    project.commit({"a": passes}, HOST, steps={"tests": breaks(reason=Reason.INCOMPLETE)})
    project.change({"a": passes, "t": fails()})
    report = project.check()
    assert verdicts(report) == {"t": "unclassified"}
    assert "could not be run" in evidence(report)


def test_a_change_that_breaks_a_test_only_through_its_flow_file(project):
    tests = {"t": lambda turn: "boom" if turn.assignment.spec.job.env.get("FAST") else None}
    project.commit(tests, HOST)
    project.change(tests, HOST + "    env: {FAST: 1}\n")
    assert verdicts(project.check()) == {"t": "new"}


def test_the_base_keeps_its_own_defaults_and_gets_the_inputs_that_were_given(project):
    tests = {"t": lambda turn: "boom" if turn.assignment.spec.inputs["mode"] == "fast" else None}
    base = project.commit(tests, "inputs: {mode: {default: safe}}" + HOST)
    project.run()
    project.change(tests, "inputs: {mode: {default: fast}, extra: {default: x}}" + HOST)
    assert verdicts(project.check()) == {"t": "new"}
    assert verdicts(project.check(inputs={"mode": "fast", "extra": "y"})) == {"t": "broken-trunk"}
    assert project.on(base)[-1].spec.inputs == {"mode": "fast"}


def test_a_change_cannot_mark_its_own_job_unstable(project):
    project.commit({"t": passes}, HOST)
    project.change({"t": fails()}, HOST + "    unstable: true\n")
    report = project.check()
    assert (verdicts(report), report.blocking) == ({"t": "new"}, True)


def test_a_required_job_blocks_although_it_fails_as_an_unstable_one_does(project):
    project.commit({"t": passes}, HOST + "  trial: {unstable: true, steps: [{gtest: x}]}\n")
    project.change({"t": fails()})
    report = project.check()
    assert verdicts(report, "trial") == {"t": "unstable"}
    assert {job.name: job.blocking for job in report.jobs} == {"test": True, "trial": False}
    assert report.blocking


@pytest.mark.parametrize(
    ("on_base", "here", "verdict"),
    [
        (None, ["what on earth"], "new"),
        (None, [], "new"),
        (["exit code 1"], ["exit code 1"], "unclassified"),
        (
            ["a.c:1: error: no x", "exit code 1"],
            ["b.c:1: error: no y", "exit code 1"],
            "unclassified",
        ),
        (["a.c:1: error: no x"], ["a.c:1: error: no x", "b.c:1: error: no y"], "unclassified"),
        (["a.c:1: error: no x"], ["a.c:1: error: no x", "a.c:9: error: no x"], "unclassified"),
        (["a.c:1:2: error: no x"], ["a.c:9:2: error: no x"], "broken-trunk"),
    ],
)
def test_a_step_without_tests_is_compared_by_its_specific_lines(project, on_base, here, verdict):
    project.commit(flow=MAKE, steps=on_base and {"make": breaks(*on_base)})
    project.change(steps={"make": breaks(*here)})
    report = project.check()
    (failure,) = report.jobs[0].failures
    assert (failure.test, failure.verdict) == (None, verdict)
    assert report.blocking


@pytest.mark.parametrize(
    ("here", "verdict"), [([], "broken-trunk"), (["b.py:2: unused import"], "new")]
)
def test_an_exhaustive_step_is_excused_if_all_its_output_is_the_same(project, here, verdict):
    project.commit(flow=LINT, steps={"make": breaks("a.py:1: line too long")})
    project.change(steps={"make": breaks("a.py:7: line too long", *here)})
    report = project.check()
    assert (verdicts(report), report.blocking) == ({"make": verdict}, verdict == "new")


@pytest.mark.parametrize("reason", [Reason.TIMEOUT, Reason.INCOMPLETE])
def test_a_step_that_is_cut_short_blocks_even_if_it_is_on_the_base(project, reason):
    steps = {"make": breaks("error: stuck", reason=reason)}
    project.commit(flow=MAKE, steps=steps)
    project.change(steps=steps)
    (job,) = project.check().jobs
    assert (job.reason, job.blocking, job.failures[0].blocking) == (reason, True, True)


def test_no_tests_blocks_even_if_the_base_has_none(project):
    project.commit({"t": lambda turn: SKIP}, HOST)
    project.change({"t": lambda turn: SKIP})
    (job,) = project.check().jobs
    assert (job.status, job.reason, job.blocking) == ("failed", "no-tests", True)


def test_a_broken_trunk_build_blocks_for_the_tests_that_never_ran(project):
    flow = "jobs: {all: {steps: [{run: make, name: make}, {gtest: x, name: tests}]}}"
    project.commit({"t": passes}, flow, steps={"make": breaks("error: no x")})
    project.change({"t": passes}, steps={"make": breaks("error: no x")})
    report = project.check()
    assert (verdicts(report), report.blocking) == ({"make": "broken-trunk"}, True)


def test_a_broken_trunk_build_job_blocks_for_the_jobs_that_it_skips(project):
    flow = BUILT.replace("name: make", "name: make, exhaustive: true")
    project.commit({"t": passes}, flow, steps={"make": breaks("error: no x")})
    project.change({"t": passes}, steps={"make": breaks("error: no x")})
    build, test = project.check().jobs
    assert (build.blocking, test.reason, test.blocking) == (False, "needs-failed", True)


def test_a_job_that_failed_only_in_excused_tests_lets_its_dependants_run(project):
    flow = HOST + "  later: {needs: test, steps: [{run: pack, name: pack}]}\n"
    project.commit({"t": fails()}, flow)
    project.change({"t": fails()}, steps={"pack": breaks("error: too big")})
    assert verdicts(project.check()) == {"t": "broken-trunk", "pack": "new"}


def test_broken_trunk_names_the_commit_since_which_the_test_passes(project):
    project.commit({"t": fails()}, HOST)
    project.change({"t": fails()})
    commits = []
    for behaviour in (passes, fails(), passes, passes):
        commits.append(project.commit({"t": behaviour}))
        project.run()
    (failure,) = project.check().jobs[0].failures
    assert failure.fixed_in == commits[2]
    assert f"passes again on {commits[2][:7]}" in failure.evidence


def test_removed_and_newly_skipped_tests_are_listed(project):
    project.commit(dict.fromkeys(["kept", "gone", "dodged"], passes), HOST)
    project.run()
    project.change({"kept": passes, "dodged": lambda turn: SKIP})
    (job,) = project.check().jobs
    assert (job.removed_tests, job.newly_skipped_tests) == (("gone",), ("dodged",))
    assert job.tests == Counts(passed=1, skipped=1)


def test_an_order_bug_that_the_base_has_too_is_broken_trunk(project):
    tests = {"a": passes, "t": fails_after("a")}
    project.commit(tests, HOST)
    project.run()
    project.change(tests)
    assert verdicts(project.check()) == {"t": "broken-trunk"}


def test_a_command_that_runs_tests_in_the_order_given_gets_the_jobs_own(project):
    project.commit({"z": passes, "a": passes}, "jobs: {j: {steps: [{test: xargs pytest}]}}")
    project.change({"z": passes, "a": fails_after("z")})
    assert verdicts(project.check()) == {"a": "new"}


def test_a_pass_in_one_step_does_not_excuse_a_failure_in_another(project):
    project.commit(
        {"t": lambda turn: "boom" if turn.count > 1 else None},
        "jobs: {j: {steps: [{gtest: x}, {gtest: x}]}}",
    )
    report = project.run()
    assert (verdicts(report), report.blocking) == ({"t": "unclassified"}, True)


def test_a_namesake_that_passes_is_no_retry(project, rig):
    project.commit(flow=HOST)
    run = rig.trigger()
    bad, good = ran({"t": "failed"}), ran({"t": "passed"})
    both = bad.tries.model_copy(update={"tries": bad.tries.tries + good.tries.tries})
    rig.play(lambda assignment: bad.model_copy(update={"tries": both}))
    assert (verdicts(rig.report(run)), rig.job(run).tests) == (
        {"t": "unclassified"},
        Counts(failed=1),
    )


def test_a_step_that_claims_failed_tests_and_names_none_blocks(project, rig):
    project.commit(flow=HOST)
    run = rig.trigger()
    rig.play(lambda assignment: failed(Reason.TESTS_FAILED))
    assert (rig.job(run).status, rig.job(run).blocking) == ("failed", True)


def test_shards_that_list_different_tests_are_incomplete(project, rig):
    project.commit(flow=HOST + "    shards: 2\n")
    run = rig.trigger()

    def outcome(assignment):
        good = ran({f"t{assignment.shard}": "passed"})
        step = good.steps[0].model_copy(update={"listing": f"digest {assignment.shard}"})
        return good.model_copy(update={"steps": (step,)})

    rig.play(outcome)
    assert (rig.job(run).reason, rig.job(run).blocking) == ("incomplete", True)


@pytest.mark.parametrize(
    ("flow", "steps", "words"),
    [
        (None, None, "has no flow ci"),
        (MAKE, None, "has no job test"),
        ("jobs: [", None, "invalid on"),
        (BUILT, {"make": breaks("error: no x")}, "does not build: the job build fails there"),
    ],
)
def test_a_base_that_cannot_be_run_says_why_and_blocks(project, flow, steps, words):
    project.commit({"t": passes}, flow, steps=steps)
    project.change({"t": fails()}, BUILT)
    report = project.check()
    assert (verdicts(report), report.blocking) == ({"t": "unclassified"}, True)
    assert words in evidence(report)


def test_an_unknown_or_unrelated_base_is_refused(project, rig):
    project.commit(flow=HOST)
    rig.repo.git("checkout", "-q", "--orphan", "island")
    project.commit(flow=HOST)
    with pytest.raises(InputError, match="no branch, tag or commit 'nowhere'"):
        rig.trigger(base="nowhere")
    with pytest.raises(InputError, match="unrelated"):
        rig.trigger(base="island")


def test_a_base_run_has_a_deadline_and_is_then_stopped(project, rig):
    project.commit({"t": passes}, HOST + "    timeout: 1m\n    queue-timeout: 1m\n")
    project.change({"t": fails()})
    run = rig.trigger(ref="change", base="main")
    head = rig.claim()
    rig.finish(head, project.outcome(head))
    while rig.offered():
        rig.claim()
    rig.wait(280)
    assert (rig.report(run).status, rig.job(run).tests) == ("running", Counts(failed=1))
    rig.wait(30)
    assert "deadline" in evidence(rig.report(run))
    assert rig.report(run).blocking
    assert project.hidden_runs()[0].cancelled_by


def test_a_base_run_stops_only_when_nobody_waits_and_can_be_asked_for_again(project, rig):
    base = project.commit({"t": passes}, HOST)
    project.change({"t": fails()})
    asking = [rig.trigger(ref="change", base="main") for _ in range(2)]
    for head in [rig.claim(), rig.claim()]:
        rig.finish(head, project.outcome(head))
    for run, expected in zip(asking, ["queued", "cancelled"], strict=True):
        cancel.cancel_run(rig.farm, run, "author")
        rig.settle()
        assert [one.status for one in project.hidden_runs() if one.commit == base] == [expected]
    assert verdicts(project.check()) == {"t": "new"}


def test_a_fault_in_triage_never_ends_green(project, monkeypatch):
    project.commit({"t": passes}, HOST)
    monkeypatch.setattr(judge, "decide", lambda facts: 1 / 0)
    report = project.run()
    assert (report.status, report.blocking) == ("error", True)


def test_a_plain_pass_is_judged_without_triage(project, rig):
    rig.duties.clear()
    project.commit(flow=MAKE)
    assert project.run().status == "passed"


def test_a_crash_that_the_base_has_too_does_not_spoil_the_tests_after_it(project, rig):
    """Their first tries are in a resumed process, which the worker reports as alone."""
    tests = {"crash": fails("SIGSEGV"), "old": fails(), "fresh": passes}
    project.commit(tests, HOST)
    project.change(tests | {"fresh": fails()})
    run = rig.trigger(ref="change", base="main")

    def resumed(assignment):
        outcome = project.outcome(assignment)
        tries = [replace(t, alone=t.alone or t.case.id != "crash") for t in outcome.tries.tries]
        return outcome.model_copy(update={"tries": TryBatch(tries=tries)})

    rig.play(resumed)
    expected = {"crash": "broken-trunk", "old": "broken-trunk", "fresh": "new"}
    assert verdicts(rig.report(run)) == expected


def test_removed_tests_are_found_even_if_the_whole_step_is_gone(project):
    base = project.commit({"t": passes}, HOST)
    project.change(flow="jobs: {test: {steps: [{run: 'true'}]}}")
    (job,) = project.check().jobs
    assert (job.removed_tests, job.omissions_since) == (("t",), base)


NO_IMPORT = fails("collection failure\nNo module named 'numpy'")
UNIMPORTED = "unittest.loader._FailedTest."


@pytest.mark.parametrize(
    ("holder", "behaviour", "test", "removed"),
    [
        ("p.test_x", NO_IMPORT, "p.test_x.test_a", ()),
        (UNIMPORTED + "test_x", fails(), "p.test_x.T.test_a", ()),
        ("p.test_x.T.setUpClass", fails(), "p.test_x.T.test_a", ()),
        ("//ops:relu_test", fails("FAILED TO BUILD"), "//ops:relu_test::Relu.Clamps", ()),
        ("//ops:relu_test", fails("FAILED\nSegfault"), "//ops:relu_test::Relu.Clamps", ()),
        ("ops", fails(), "ops.int8", ("ops.int8",)),
    ],
)
def test_tests_that_could_not_be_loaded_are_not_removed(project, holder, behaviour, test, removed):
    project.commit({test: passes, "gone": passes}, HOST)
    project.run()
    project.change({holder: behaviour})
    assert project.check().jobs[0].removed_tests == ("gone", *removed)


def test_a_file_that_loads_again_is_not_removed(project):
    project.commit({"p.test_x": NO_IMPORT}, HOST)
    project.run()
    project.change({"p.test_x.test_a": passes})
    assert project.check().jobs[0].removed_tests == ()


@pytest.mark.parametrize(
    ("holder", "behaviour"),
    [
        ("p.test_x", NO_IMPORT),
        (UNIMPORTED + "p.test_x", fails()),
        ("p.test_x.T.setUpClass", fails()),
        ("//ops:relu_test", fails("FAILED TO BUILD")),
        ("//ops:relu_test", fails("TIMEOUT in 300.1s")),
    ],
)
def test_tests_without_a_result_block_although_the_base_has_none_either(project, holder, behaviour):
    tests = {holder: behaviour, "other": passes}
    project.commit(tests, HOST)
    project.change(tests)
    report = project.check()
    assert (verdicts(report), report.blocking) == ({holder: "broken-trunk"}, True)
    assert "its tests have no result" in evidence(report)


@pytest.mark.parametrize(
    ("test", "on_base", "verdict"),
    [
        ("p/test_x.py::test_a[1.5]", {"p/test_x.py": NO_IMPORT}, "unclassified"),
        ("p/test_x.py::test_a", {"p/test_y.py": NO_IMPORT}, "new"),
        ("p.test_x.T.test_a", {"p.test_x": NO_IMPORT}, "unclassified"),
        ("p.test_x.T.test_a", {"p.test_x.T.setUpClass": fails()}, "unclassified"),
        ("p.test_x.T.test_a", {UNIMPORTED + "test_x": NO_IMPORT}, "unclassified"),
        ("p.test_x.T.test_a", {UNIMPORTED + "test_x": fails("No module named 'p.test_x'")}, "new"),
    ],
)
def test_a_test_that_the_base_could_not_load_is_not_taken_to_be_absent(
    project, test, on_base, verdict
):
    project.commit(on_base, HOST)
    project.run()
    project.change({test: fails()})
    assert verdicts(project.check()) == {test: verdict}


def test_a_step_that_adds_an_error_to_those_of_the_base_is_told_so(project):
    project.commit(flow=MAKE, steps={"make": breaks("error: no x")})
    project.change(steps={"make": breaks("error: no x", "error: no y")})
    assert evidence(project.check()).endswith("too, but without this error: error: no y")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("t/test_a.py::T::test_x[1.5]", "t/ops/test_b.py::T::test_x[1.5]"),
        ("test_a.T.test_x", "ops.test_b.T.test_x"),
        ("test_a::Relu.Clamps", "test_a::Relu.Clamps"),
    ],
)
@pytest.mark.parametrize(("error", "verdict"), [("KeyError", "broken-trunk"), ("OSError", "new")])
def test_a_test_whose_file_moves_is_the_same_test(project, rig, old, new, error, verdict):
    trace = 'Traceback (most recent call last):\n  File "{}", line 3, in test_x\n{}: scale'
    source = "def test_x():\n    assert load()['scale']\n"
    before = fails(trace.format("t/test_a.py", "KeyError"))
    project.commit({old: before}, HOST, files={"t/test_a.py": source})
    after = fails(trace.format("t/ops/test_b.py", error))
    project.change({new: after}, files={"t/test_a.py": None, "t/ops/test_b.py": source})
    report = project.check()
    assert (verdicts(report), report.blocking) == ({new: verdict}, verdict == "new")


def test_a_renamed_job_is_compared_with_what_it_was(project):
    project.commit({"old": fails(), "a": passes, "conv": passes}, HOST)
    project.change({"old": fails(), "a": passes}, HOST.replace("test:\n", "unit:\n"))
    report = project.check()
    assert (verdicts(report), report.jobs[0].untested) == ({"old": "broken-trunk"}, ("conv",))


def test_a_job_that_is_split_by_a_matrix_loses_no_tests(project):
    project.commit({"a": passes, "b": passes}, HOST)
    project.change({"a": passes}, HOST + "    matrix: {part: [x, y]}\n")
    assert project.check().status == "passed"


def test_a_renamed_step_is_not_compared_with_one_that_is_still_there(project):
    flow = "jobs: {j: {steps: [{gtest: x, name: cpu}, {gtest: x, name: npu}]}}"
    tests = {"t": lambda turn: None if turn.step == "cpu" else "boom"}
    project.commit(tests, flow)
    project.change(tests, flow.replace("npu", "htp"))
    assert verdicts(project.check()) == {"t": "broken-trunk"}


@pytest.mark.parametrize(
    ("on_base", "verdict", "why"),
    [
        ("passed", "new", "the step passed on"),
        ("failed", "unclassified", "the step fails on"),
        (None, "unclassified", "only a run of the flow keeps artifacts"),
    ],
)
def test_a_refused_artifact_blocks_with_no_experiment(project, on_base, verdict, why):
    def play(status):
        end = {"status": status, "reason": Reason.STEP_FAILED if status == "failed" else None}
        upload = StepResult(kind="upload", name="Keep the artifacts", **end)
        steps = (StepResult(index=0, kind="run", name="make", status="passed"), upload)
        project.rig.play(lambda _: Outcome(steps=steps, **end))

    project.commit(flow="jobs: {build: {artifacts: out, steps: [{run: make, name: make}]}}")
    if on_base:
        project.rig.trigger()
        play(on_base)
    project.change()
    run = project.rig.trigger(ref="change", base="main")
    play("failed")
    report = project.rig.report(run)
    assert (verdicts(report), report.blocking) == ({"Keep the artifacts": verdict}, True)
    assert (evidence(report)[: len(why)], project.hidden_runs()) == (why, [])
