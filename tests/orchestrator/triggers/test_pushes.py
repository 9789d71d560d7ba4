"""Pushes and tags, on a plain git remote that has no forge."""

import contextlib

import pytest

from rigci.flows.errors import RigciError
from rigci.flows.wire.status import Event, Reason, Status
from rigci.orchestrator.server.duties import forge_duties
from rigci.orchestrator.store import runs
from tests.orchestrator.harness import Rig, failed, passed
from tests.orchestrator.hub import flow

FLOWS = {
    ".rigci/trunk.yml": flow("{push: {branches: [main, 'release/*']}}"),
    ".rigci/npu.yml": flow("{push: {branches: ['**'], paths: ['npu/**']}}"),
    ".rigci/tags.yml": flow("{push: {tags: ['v*']}}"),
}


class Remote(Rig):
    def __init__(self, folder, **settings):
        super().__init__(folder, repo_config={"poll": "10s", **settings})
        self.repo.commit(FLOWS)
        self.worker("lab")
        self.last_seen = 0
        self.restart()

    def restart(self):
        self.duties = [duty.step for duty in forge_duties(self.farm, lambda: self.time.timestamp())]

    def poll(self):
        """The runs that it starts, as `flow@ref`."""
        self.wait(11)
        with self.farm.read() as db:
            self.new = [run for run in runs.search(db) if run.id > self.last_seen]
        self.last_seen += len(self.new)
        return sorted(f"{run.flow}@{run.branch or run.tag}" for run in self.new)


@pytest.fixture
def remote(tmp_path):
    with contextlib.closing(Remote(tmp_path)) as remote:
        yield remote


def test_at_first_sight_only_the_default_branch_runs(remote):
    remote.repo.git("tag", "v0")
    remote.repo.git("branch", "release/0")
    assert remote.poll() == ["npu@main", "trunk@main"]
    assert remote.new[0].event is Event.PUSH
    remote.restart()
    assert remote.poll() == []


def test_branch_tag_and_path_filters(remote):
    remote.poll()
    remote.repo.commit({"npu/a b.cc": "x"})
    remote.repo.commit({"README.md": "x"})
    assert remote.poll() == ["npu@main", "trunk@main"]
    remote.repo.commit({"README.md": "y"})
    assert remote.poll() == ["trunk@main"]
    remote.repo.git("branch", "release/1")
    remote.repo.git("branch", "release/1.x/deep")
    remote.repo.git("tag", "-a", "-m", "One", "v1")
    remote.repo.git("tag", "other")
    remote.repo.git("tag", "v-file", "HEAD:README.md")
    assert remote.poll() == ["tags@v1", "trunk@release/1"]
    assert {run.commit for run in remote.new} == {remote.repo.git("rev-parse", "HEAD")}
    remote.repo.git("switch", "-qc", "$(reboot);é")
    remote.repo.commit({"npu/a b.cc": None})
    assert remote.poll() == ["npu@$(reboot);é"]


def test_a_push_to_another_branch_is_judged_against_where_it_left_the_default(remote):
    fork_point = remote.repo.commit()
    tip = remote.repo.commit({"later": ""})
    remote.poll()
    assert {run.base for run in remote.new} == {None}
    remote.repo.git("switch", "-qc", "release/1", fork_point)
    remote.repo.commit({"mine": ""})
    remote.repo.git("tag", "v1")
    remote.repo.git("switch", "-q", "--orphan", "release/alone")
    remote.repo.commit(FLOWS, "Not the first commit, though it may be of the same second")
    remote.poll()
    assert {(run.branch or run.tag, run.base, run.target) for run in remote.new} == {
        ("release/1", fork_point, tip),
        ("release/alone", None, None),
        ("v1", None, None),
    }


def test_a_newer_push_cancels_except_on_the_default_branch(remote):
    remote.poll()
    started = []
    for switch in (["main"], ["-c", "release/1"], ["release/1"]):
        remote.repo.git("switch", "-q", *switch)
        remote.repo.commit()
        remote.poll()
        started += [run.id for run in remote.new]
    statuses = [remote.report(run).status for run in (1, 2, *started)]
    assert statuses == [Status.QUEUED] * 3 + [Status.CANCELLED, Status.QUEUED]
    remote.repo.git("switch", "-q", "main")
    remote.repo.git("branch", "-D", "release/1")
    remote.poll()
    assert remote.report(started[-1]).status is Status.CANCELLED


def test_a_broken_flow_file_gives_a_failed_run(remote):
    remote.poll()
    remote.repo.commit({".rigci/trunk.yml": "on: push\njobs: 3\n"})
    assert remote.poll() == ["trunk@main"]
    assert remote.new[0].reason is Reason.INVALID_FLOW
    assert ".rigci/trunk.yml:2" in remote.new[0].message


def test_a_remote_that_is_away_is_caught_up_with(remote, caplog):
    remote.poll()
    remote.repo.commit()
    away = remote.repo.path.rename(remote.repo.path.with_name("away"))
    assert remote.poll() == []
    assert "is not a git repository" in caplog.text
    away.rename(remote.repo.path)
    assert remote.poll() == ["trunk@main"]


def test_without_poll_or_forge_nothing_is_watched(rig):
    assert forge_duties(rig.farm) == []


def test_the_green_branch_moves_only_forwards_and_starts_nothing(tmp_path):
    green = {"flows": ["trunk"], "branch": "release/green"}
    with contextlib.closing(Remote(tmp_path, green=green)) as remote:

        def land(outcome):
            commit = remote.repo.commit()
            assert "trunk@release/green" not in remote.poll()
            remote.play(lambda _: outcome)
            return commit

        first = land(passed())
        land(failed())
        assert remote.repo.git("rev-parse", "release/green") == first
        assert land(passed()) == remote.repo.git("rev-parse", "release/green")
        stray = remote.repo.git("commit-tree", "-m", "Stray", "-p", first, "main^{tree}")
        remote.repo.git("branch", "-f", "release/green", stray)
        with pytest.raises(RigciError, match="reset or delete the branch"):
            land(passed())
        assert remote.repo.git("rev-parse", "release/green") == stray
