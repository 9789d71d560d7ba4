"""Which earlier results may serve whom: `reuse`, the base's results, and secrets."""

from contextlib import closing

import pytest

from orchestrator.scheduling import starting
from tests.orchestrator.harness import Rig
from tests.orchestrator.triage.project import HOST, Project, fails, fails_first, passes, verdicts

REUSED = HOST + "    reuse: true\n"
WATCHED = HOST + "    reuse: {unless-changed: 'src/**'}\n"
GOOD = {"t": passes}


def cached(report):
    return report.jobs[0].cached


def test_a_clean_pass_of_the_same_tree_is_reused_but_not_by_a_rerun(any_project, any_rig):
    any_project.commit(GOOD, REUSED)
    first, second = any_project.run(), any_project.run()
    assert (cached(first), cached(second), second.jobs[0].tests.passed) == (False, True, 1)
    again = starting.rerun(any_rig.farm, second.id, "tester")
    any_project.play()
    assert not cached(any_rig.report(again))
    any_project.commit(GOOD)
    assert not cached(any_project.run())


@pytest.mark.parametrize(
    ("flow", "behaviour"), [(HOST, passes), (REUSED, fails_first(1)), (REUSED, fails())]
)
def test_nothing_else_is_reused(project, flow, behaviour):
    project.commit({"t": behaviour}, flow)
    project.run()
    assert not cached(project.run())


def test_unless_changed_watches_its_files_and_the_job_itself(project):
    project.commit(GOOD, WATCHED, files={"src/a.c": "1"})
    project.run()
    project.commit(GOOD, files={"README": "words"})
    assert cached(project.run())
    project.commit(GOOD, files={"src/a.c": "2"})
    assert not cached(project.run())
    project.commit(GOOD, WATCHED + "    env: {FAST: 1}\n")
    assert not cached(project.run())


def test_the_result_of_a_pull_request_serves_only_that_pull_request(project):
    project.commit(GOOD, REUSED)
    head = project.change(GOOD)
    assert [cached(project.pull(number, head)) for number in (1, 1, 2)] == [False, True, False]
    assert not cached(project.run(ref="change"))
    assert cached(project.pull(3, head, fork=True))


def test_the_failure_of_a_pull_request_is_no_evidence_about_a_base(project):
    start = project.commit(GOOD, HOST)
    rigged = {"t": lambda turn: "boom" if turn.assignment.spec.trust.pull else None}
    base = project.commit(rigged)
    project.rig.repo.git("reset", "-q", "--hard", start)
    project.rig.repo.git("branch", "first", base)
    project.pull(1, base, branch="first")
    project.rig.repo.git("reset", "-q", "--hard", base)
    assert verdicts(project.pull(2, project.change({"t": fails()}))) == {"t": "new"}


@pytest.fixture
def secretive(tmp_path, monkeypatch):
    monkeypatch.setenv("VALUE", "hush")
    secrets = {"ANY": {"value-env": "VALUE"}, "MAIN": {"value-env": "VALUE", "branches": ["main"]}}
    with closing(Rig(tmp_path, repo_config={"secrets": secrets})) as rig:
        rig.worker("host", forks=True)
        yield Project(rig)


@pytest.mark.parametrize(("fork", "granted"), [(True, []), (False, ["ANY"])])
def test_a_base_run_gets_no_secret_that_its_asker_lacks(secretive, fork, granted):
    base = secretive.commit(GOOD, HOST + "    secrets: [ANY, MAIN]\n")
    secretive.pull(1, secretive.change({"t": fails()}), fork=fork)
    assert [list(assignment.secrets) for assignment in secretive.on(base)] == [granted]


def test_what_was_made_with_a_secret_is_not_reused_without_it(secretive):
    head = secretive.commit(GOOD, REUSED + "    secrets: [MAIN]\n")
    secretive.run()
    assert not cached(secretive.pull(1, head, fork=True))


@pytest.mark.parametrize("fork", [True, False])
def test_a_change_is_not_blamed_for_a_secret_that_only_the_branch_has(secretive, fork):
    tests = {"t": lambda turn: None if turn.assignment.secrets else "401"}
    secretive.commit(tests, HOST + "    secrets: [MAIN]\n")
    secretive.run()
    head = secretive.change(tests)
    secretive.commit(tests)
    secretive.run()
    (failure,) = secretive.pull(1, head, fork=fork).jobs[0].failures
    assert (failure.verdict, failure.fixed_in) == ("broken-trunk", None)
    assert failure.evidence.endswith("both ran without the secret MAIN")
