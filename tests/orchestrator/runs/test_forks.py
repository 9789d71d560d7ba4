"""The gate for forks' code, and who is granted secrets."""

from contextlib import closing

import pytest

from rigci.flows.errors import InputError
from rigci.orchestrator.model.records import Origin
from rigci.orchestrator.runs import cancel, create
from rigci.orchestrator.runs.plan import draft_or_problem
from rigci.orchestrator.store import audit
from tests.orchestrator.harness import Rig

FLOW = "jobs: {a: {secrets: [ANY, MAIN, TAGS], unstable: true, steps: [{run: make}]}}"
SECRETS = {
    "ANY": {"value-env": "THE_SECRET"},
    "MAIN": {"value-env": "THE_SECRET", "branches": ["main"]},
    "TAGS": {"value-env": "THE_SECRET", "tags": ["v*"]},
    "UNASKED": {"value-env": "THE_SECRET"},
}


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("THE_SECRET", "hunter2")
    with closing(Rig(tmp_path, repo_config={"secrets": SECRETS})) as rig:
        rig.repo.commit({".rigci/ci.yml": FLOW})
        rig.worker("closed")
        rig.worker("open", forks=True, slots=1)
        yield rig


def push_to_fork(rig):
    commit = rig.repo.git("commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", f"Fork {rig.time}")
    rig.repo.git("update-ref", "refs/pull/7/head", commit)
    rig.wait(1)
    return commit


def test_a_fork_runs_only_once_approved_and_only_that_commit(rig):
    commit = push_to_fork(rig)
    by_ref, by_hash = rig.trigger(ref="refs/pull/7/head"), rig.trigger(ref=commit)
    cancel.cancel_run(rig.farm, by_hash, "ann")
    rig.settle()
    again = create.rerun(rig.farm, by_hash, "ann")
    assert rig.play() == []
    assert {rig.report(run).status for run in (by_ref, again)} == {"awaiting-approval"}
    assert rig.job(by_ref).blocking, "a fork cannot mark its own job unstable"
    create.approve_run(rig.farm, by_ref, "ann")
    assert [(one.run, one.secrets) for one in rig.play()] == [(by_ref, {}), (again, {})]
    assert [attempt.worker for attempt in rig.job(by_ref).attempts] == ["open"]
    with rig.farm.read() as db:
        assert [(e.actor, e.subject) for e in audit.newest(db, 9)] == [("ann", f"project@{commit}")]
    push_to_fork(rig)
    assert rig.report(rig.trigger(ref="refs/pull/7/head")).status == "awaiting-approval"


def test_a_forks_commit_cannot_run_as_a_base(rig):
    push_to_fork(rig)
    with pytest.raises(InputError, match="on no branch or tag"):
        rig.trigger(base="refs/pull/7/head")


@pytest.mark.parametrize(
    ("ref", "granted"),
    [
        ("main", {"ANY", "MAIN"}),
        ("topic", {"ANY"}),
        ("v1", {"ANY", "TAGS"}),
        ("refs/tags/main", {"ANY"}),
        ("main~0", {"ANY"}),
    ],
)
def test_secrets_are_granted_by_branch_and_tag(rig, ref, granted):
    rig.repo.git("branch", "topic")
    rig.repo.git("tag", "-a", "v1", "-m", "One")
    if ref == "refs/tags/main":
        rig.repo.git("tag", "main")
    rig.trigger(ref=ref)
    assignment = rig.claim()
    assert assignment.secrets == dict.fromkeys(granted, "hunter2")
    assert set(assignment.withheld_secrets) == {"ANY", "MAIN", "TAGS"} - granted


def test_a_secret_that_the_repository_lacks_is_refused(rig):
    commit = rig.repo.commit({".rigci/ci.yml": FLOW.replace("ANY", "AYN")})
    cause = "job a needs the secret AYN, which project does not have"
    with pytest.raises(InputError, match=cause):
        rig.trigger()
    draft = draft_or_problem(rig.farm, Origin(repo="project", commit=commit, actor="a push"), "ci")
    with rig.farm.write() as db:
        pushed = create.create_run(rig.farm, db, draft)
    assert (rig.report(pushed).status, rig.report(pushed).blocking) == ("failed", True)
    assert cause in rig.report(pushed).message


def test_a_secret_with_no_value_is_refused_only_where_it_would_be_granted(rig, monkeypatch):
    rig.repo.commit({".rigci/ci.yml": FLOW.replace("ANY, ", "")})
    rig.repo.git("branch", "topic")
    earlier = rig.trigger()
    rig.play()
    monkeypatch.delenv("THE_SECRET")
    for start in (rig.trigger, lambda: create.rerun(rig.farm, earlier, "ann")):
        with pytest.raises(InputError, match="MAIN, but the server's variable THE_SECRET is not"):
            start()
    rig.trigger(ref="topic")
    assert rig.claim().withheld_secrets == ("MAIN", "TAGS")
