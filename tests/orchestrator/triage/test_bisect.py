import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigci.flows.errors import ConflictError
from rigci.orchestrator.model.triage import Mark
from rigci.orchestrator.triage.bisect import report, start
from rigci.orchestrator.triage.rules.bisect import Found, next_step
from tests.orchestrator.project import BUILT, HOST, breaks, fails, fails_after, fails_first, passes

NO_BUILD = {"make": breaks("error: no x")}


def bisect(project, run):
    farm = project.rig.farm
    with farm.write() as db:
        start(farm, db, run.id)
    project.play()
    with farm.read() as db:
        found = report(db, run.id)
    assert found.finished
    return found


@given(st.integers(2, 300), st.data())
def test_the_steps_always_close_in_on_the_culprit(length, data):
    culprit = data.draw(st.integers(0, length - 2))
    skipped = data.draw(st.sets(st.integers(1, length - 2), max_size=5)) if length > 2 else set()
    commits, marks = [str(n) for n in range(length)], {"0": Mark.BAD}
    while not isinstance(step := next_step(commits, marks), Found):
        assert step not in marks
        bad = int(step) <= culprit
        marks[step] = Mark.SKIP if int(step) in skipped else Mark.BAD if bad else Mark.GOOD
    assert str(culprit) in step.candidates
    assert all(int(commit) in skipped for commit in step.candidates[1:])
    assert len(marks) <= 2 * length.bit_length() + 2 * len(skipped) + 1


def test_only_the_failing_test_is_run_and_unbuildable_commits_are_stepped_over(any_project):
    commits = [
        any_project.commit(
            {"a": passes, "t": passes if n < 4 else fails()},
            BUILT,
            NO_BUILD if n in (2, 6) else None,
        )
        for n in range(10)
    ]
    run = any_project.run()
    found = bisect(any_project, run)
    assert (found.culprit, found.tests, found.title) == (commits[4], ("t",), "Change")
    assert found.marks[commits[6]] == "skip"
    probes = [a for a in any_project.played[2:] if a.spec.job.name == "test"]
    assert {a.spec.selection.tests for a in probes} == {("t",)}
    assert {hidden.priority for hidden in any_project.hidden_runs()} == {"bisection"}
    played = len(any_project.played)
    assert bisect(any_project, run) == found
    assert len(any_project.played) == played


def test_each_commit_is_tried_with_its_own_outputs_whatever_they_say_of_running(project):
    flow = (
        BUILT
        + """    if: needs.build.outputs.go == 'yes'
    env: {MADE: "${{ needs.build.outputs.made }}"}
"""
    )
    commits = [project.commit({"t": passes if n < 2 else fails()}, flow) for n in range(4)]
    plain = project.outcome

    def with_outputs(one):
        outputs = {"go": "yes" if one.commit == commits[-1] else "no", "made": one.commit}
        return plain(one).model_copy(update={"outputs": outputs})

    project.outcome = with_outputs
    assert bisect(project, project.run()).culprit == commits[2]
    tries = [one for one in project.played if one.spec.job.name == "test"]
    assert all(one.spec.job.env == {"MADE": one.commit} for one in tries)


def test_a_stored_pass_saves_running_a_commit_other_than_the_culprits_parent(project):
    good = project.commit({"t": passes}, HOST)
    project.run()
    parent = project.commit({"t": passes})
    bad = project.commit({"t": fails()})
    found = bisect(project, project.run())
    assert (found.culprit, len(project.on(good))) == (bad, 1)
    assert found.evidence.endswith(f"5 of 5 tries; on its parent {parent[:7]} it passed 5 of 5")


@pytest.mark.parametrize("what", ["test", "step"])
def test_an_outage_is_not_blamed_on_the_commit_after_the_last_pass(project, what):
    down = []
    tests = {"t": lambda turn: "no route" if "test" in down else None}
    steps = {"make": lambda _: NO_BUILD["make"] if "step" in down else {"status": "passed"}}
    project.commit(tests, BUILT, steps)
    project.run()
    project.commit(tests, steps=steps)
    down.append(what)
    found = bisect(project, project.run())
    assert (found.culprit, "outside the repository" in found.message) == (None, True)


def test_a_failure_that_only_a_clean_workspace_shows_is_still_confirmed(project):
    project.commit({"t": passes}, HOST + "    retries: 0\n")
    bad = project.commit({"t": lambda turn: "cold" if turn.number == 1 else None})
    found = bisect(project, project.run())
    assert (found.culprit, found.flaky) == (bad, False)


def test_a_culprit_beside_an_unbuildable_commit_is_not_guessed(project):
    project.commit({"t": passes}, BUILT)
    hidden = project.commit({"t": fails()}, steps=NO_BUILD)
    bad = project.commit({"t": fails()})
    found = bisect(project, project.run())
    assert (found.culprit, found.candidates) == (None, (bad, hidden))


def test_an_order_bug_is_bisected_in_its_company(project):
    behaviours = [passes, passes, fails_after("a"), fails_after("a")]
    commits = [project.commit({"a": passes, "t": one}, HOST) for one in behaviours]
    assert bisect(project, project.run()).culprit == commits[2]


def test_a_step_is_bisected_by_its_errors(project):
    ends = [None, None, NO_BUILD, {"make": breaks("error: other")}, NO_BUILD]
    commits = [project.commit({"t": passes}, BUILT, steps) for steps in ends]
    assert bisect(project, project.run()).culprit == commits[2]


def test_the_newest_breakage_is_the_one_bisected(project):
    project.commit({"old": passes, "t": passes}, HOST)
    project.commit({"old": fails(), "t": passes})
    project.run()
    bad = project.commit({"old": fails(), "t": fails()})
    assert bisect(project, project.run()).culprit == bad


@pytest.mark.parametrize(
    ("behaviour", "words"), [(fails(), "passes on no commit"), (fails_first(3), "too few to trace")]
)
def test_no_commit_is_blamed_without_proof(project, behaviour, words):
    project.commit({"t": fails()}, HOST)
    project.commit({"t": behaviour})
    found = bisect(project, project.run())
    assert found.culprit is None
    assert words in found.message


def test_runs_that_cannot_be_bisected(project, rig):
    project.commit({"t": passes}, HOST)
    with pytest.raises(ConflictError, match="no failed test or step"):
        bisect(project, project.run())
    with pytest.raises(ConflictError, match="nobody has approved"):
        bisect(project, project.pull(1, project.change({"t": fails()}), fork=True))
    with pytest.raises(ConflictError, match="only a finished run"):
        bisect(project, rig.report(rig.trigger()))


def test_a_commit_whose_test_file_does_not_load_is_not_good(project):
    test = "test_x.py::test_a"
    project.commit({test: passes}, HOST)
    culprit = project.commit({test: fails()})
    project.commit({"test_x.py": fails("SyntaxError")})
    project.commit({test: fails()})
    assert bisect(project, project.run()).culprit == culprit


def test_a_step_that_passes_is_good_whatever_fails_after_it(project):
    flow = "jobs: {all: {steps: [{run: make, name: make}, {run: lint, name: lint}]}}"
    lint = {"lint": breaks("error: style")}
    project.commit(flow=flow, steps=lint)
    culprit = project.commit(steps=lint | NO_BUILD)
    assert bisect(project, project.run()).culprit == culprit


def test_an_id_that_no_command_takes_is_bisected_with_the_whole_job(project):
    project.commit({"t": passes}, HOST)
    culprit = project.commit({"test_x.T.setUpClass": fails()})
    assert bisect(project, project.run()).culprit == culprit
    assert not any(assignment.spec.selection.tests for assignment in project.played)
