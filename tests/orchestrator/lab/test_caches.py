from contextlib import closing

import pytest

from rigci.orchestrator.runs import create
from tests.orchestrator.harness import Rig, ran

FLOW = "jobs: {a: {steps: [{test: make}]}}"


@pytest.fixture
def rig(tmp_path, request):
    with closing(Rig(tmp_path, repo_config=getattr(request, "param", {}))) as rig:
        rig.repo.commit({".rigci/ci.yml": FLOW})
        rig.worker("w", forks=True)
        yield rig


def test_only_the_default_branchs_own_runs_have_its_cache(rig):
    for name in ("fix", "Main", "default"):
        rig.repo.git("branch", name)
    rig.repo.git("tag", "fix")
    refs = ["main", "refs/heads/fix", "Main", "default", "refs/tags/fix", "main~0"]
    for ref in refs:
        rig.trigger(ref=ref)
    given = rig.play()
    assert given[0].cache == "default"
    assert len({one.cache.lower() for one in given}) == len(refs)
    assert all(one.warm for one in given)


def test_an_experiment_on_the_base_writes_neither_sides_cache(rig):
    base = rig.repo.git("rev-parse", "HEAD")
    rig.repo.git("checkout", "-qb", "fix")
    rig.repo.commit({"file": "changed"})
    rig.trigger(ref="fix", base="main")
    given = rig.play(lambda one: ran({"t": "passed" if one.commit == base else "failed"}))
    assert {(one.cache, one.warm) for one in given if one.commit == base} == {("experiments", True)}
    assert {one.cache for one in given if one.commit != base} == {given[0].cache}


@pytest.mark.parametrize(("rig", "warm"), [({"public": True}, True), ({}, False)], indirect=["rig"])
def test_a_fork_starts_warm_only_in_a_public_repository(rig, warm):
    commit = rig.repo.git("commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Fork")
    rig.repo.git("update-ref", "refs/pull/7/head", commit)
    create.approve_run(rig.farm, rig.trigger(ref="refs/pull/7/head"), "ann")
    assert [(one.spec.trust.key, one.warm) for one in rig.play()] == [("fork-7", warm)]
