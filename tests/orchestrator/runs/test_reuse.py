"""Which earlier results may serve whom: `reuse`, the base's results, and secrets."""

import hashlib
from contextlib import closing

import pytest

from rigci.flows.errors import InputError
from rigci.orchestrator.runs import create
from tests.orchestrator.harness import Rig
from tests.orchestrator.project import BUILT, HOST, Project, fails, fails_first, passes, verdicts

REUSED = HOST + "    reuse: true\n"
WATCHED = HOST + "    reuse: {unless-changed: 'src/**'}\n"
GOOD = {"t": passes}


def cached(report):
    return report.jobs[0].cached


def test_a_clean_pass_of_the_same_tree_is_reused_but_not_by_a_rerun(any_project, any_rig):
    any_project.commit(GOOD, REUSED)
    first, second = any_project.run(), any_project.run()
    assert (cached(first), cached(second), second.jobs[0].tests.passed) == (False, True, 1)
    again = create.rerun(any_rig.farm, second.id, "tester")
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


def link(project, links):
    for name, target in links.items():
        path = project.rig.repo.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(target)


def watching(globs):
    return HOST + f"    reuse: {{unless-changed: {globs}}}\n"


@pytest.mark.parametrize(
    ("globs", "links"),
    [
        ("src/**", {"src/x.c": "../lib/deep/real.c"}),
        ("src/**", {"src/x.c": "../a/b", "a/b": "c", "a/c": "../lib/deep/real.c"}),
        ("src/**", {"src/lib": "../lib/"}),
        ("src/**", {"src/more": "../more", "more/x": "../lib/deep", "more/self": "."}),
        ("src/**", {"src/x.c": "../short/../deep/real.c", "short": "lib/deep", "src/o": "o"}),
        ("src/**", {"src": "lib"}),
        ("src/**/*.c", {"src/vendor": "../lib", "lib/self": ".", "lib/up": "../src"}),
        ("src/vendor/deep/real.c", {"src/vendor": "../lib"}),
    ],
)
def test_unless_changed_watches_what_links_lead_to(project, globs, links):
    link(project, links)
    project.commit(GOOD, watching(globs), files={"lib/deep/real.c": "1"})
    project.run()
    project.commit(GOOD, files={"lib.c": "beside the folder", "lib0/x.c": ""})
    assert cached(project.run())
    project.commit(GOOD, files={"lib/deep/real.c": "2"})
    assert not cached(project.run())


def test_a_link_on_the_way_and_a_target_that_comes_or_goes_are_changes(project):
    link(project, {"src/x": "../now/f", "now": "a", "src/both": "../a", "src/also": "../b"})
    project.commit(GOOD, WATCHED, files={"a/f": "1", "b/f": "2"})
    project.run()
    link(project, {"now": "b"})
    for files in ({}, {"b/f": None}, {"b/f": "3"}):
        project.commit(GOOD, files=files)
        assert not cached(project.run())


@pytest.mark.parametrize(
    ("flow", "target", "reused"),
    [
        (WATCHED, "/opt/sdk", False),
        (WATCHED, "../../sdk", False),
        (WATCHED, "../.git/HEAD", False),
        (REUSED, "/opt/sdk", False),
        (REUSED, "a.c", True),
        (watching("src/**/*.c"), "/opt/sdk", False),
        (watching("src/*.c"), "/opt/sdk", True),
        (watching("['src/**', '!src/sdk', '!src/sdk/**']"), "/opt/sdk", True),
    ],
)
def test_a_job_that_watches_a_link_out_of_the_tree_always_runs(project, flow, target, reused):
    link(project, {"src/sdk": target})
    project.commit(GOOD, flow, files={"src/a.c": ""})
    assert (project.run().status, cached(project.run())) == ("passed", reused)


def test_a_glob_that_matches_nothing_behind_a_link_is_refused(project):
    link(project, {"src": "lib"})
    project.commit(GOOD, watching("src/*.h"), files={"lib/a.c": ""})
    with pytest.raises(InputError, match="matches no tracked file"):
        project.run()


def test_files_without_links_hash_as_stored_results_have_them(project):
    link(project, {"docs/latest": "/srv/docs"})
    project.commit(GOOD, WATCHED, files={"src/a.c": ""})
    project.run()
    listed = b"src/a.c\x00100644 blob e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
    assert project.played[0].spec.tree == hashlib.sha256(listed).hexdigest()


def test_the_result_of_a_pull_request_serves_only_that_pull_request(project):
    project.commit(GOOD, REUSED)
    head = project.change(GOOD)
    assert [cached(project.pull(number, head)) for number in (1, 1, 2)] == [False, True, False]
    assert not cached(project.check())
    assert [cached(project.pull(3, head, fork=fork)) for fork in (True, False)] == [False, True]


def test_no_branch_takes_what_another_made_with_its_own_cache_except_the_default(project):
    project.commit(GOOD, REUSED)
    for name in ("first", "second", "third"):
        project.rig.repo.git("branch", name)
    project.rig.repo.git("tag", "v1")
    refs = ["first", "first", "second", "refs/tags/v1", "main", "third"]
    assert [ref for ref in refs if cached(project.run(ref=ref))] == ["first", "third"]


@pytest.mark.parametrize(("ref", "builds"), [("main", 1), ("other", 2)])
def test_the_base_is_not_tested_with_another_branchs_build(project, ref, builds):
    base = project.commit(GOOD, BUILT)
    project.rig.repo.git("branch", "other")
    project.run(ref=ref)
    project.change({"t": fails()})
    assert verdicts(project.check()) == {"t": "new"}
    assert len(project.on(base, "build")) == builds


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
