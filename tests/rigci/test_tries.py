"""`rigci try`, against the real API with scripted workers."""

import os
import shutil

import pytest

from rigci import Client, tries
from rigci.connection import Connection
from rigci.flows.wire.spec import RunOptions, Trust
from rigci.local import local_farm
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.store import runs
from rigci.orchestrator.triage.green import last_green
from rigci.sources import earlier_run
from tests.orchestrator.api.served import served
from tests.orchestrator.harness import passed, ran
from tests.repos import Repo
from tests.rigci.commands import runner

FLOW = """
on: {push: {}}
jobs:
  unit: {reuse: true, secrets: [KEY], steps: [{test: check}]}
"""
SECRETS = {"secrets": {"KEY": {"value-env": "TRY_KEY"}}}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as patch,
        served(tmp_path_factory.mktemp("tries"), repo_config=SECRETS) as api,
    ):
        patch.setenv("TRY_KEY", "a long secret value")
        api.rig.finish(api.held)
        files = {".rigci/ci.yml": None, ".rigci/unit.yml": FLOW, "big": os.urandom(50_000).hex()}
        api.rig.repo.commit(files)
        with Client(api.url, api.tokens["user"]) as api.client:
            yield api


@pytest.fixture
def desk(api, tmp_path):
    api.rig.repo.git("clone", "-q", ".", str(tmp_path / "desk"))
    return Repo(tmp_path / "desk")


@pytest.fixture
def sent(monkeypatch):
    """The size of each pack."""
    sizes, real = [], Connection.open

    def counting(self, *args, attached=None, **keys):
        sizes.extend([len(attached)] if attached else [])
        return real(self, *args, attached=attached, **keys)

    monkeypatch.setattr(Connection, "open", counting)
    return sizes


def test_only_what_the_farm_lacks_is_sent_and_the_checkout_gains_nothing(api, desk, sent):
    desk.commit({"unpushed": os.urandom(20_000).hex()})
    desk.write({"big": (desk.path / "big").read_text() + "edit", "new": os.urandom(20_000).hex()})
    before = sorted((desk.path / ".git").rglob("*"))
    first = api.client.try_flow("unit", folder=desk.path)
    desk.write({"note": "one line"})
    second = api.client.try_flow("unit", folder=desk.path)
    api.rig.play(lambda _: ran({"t": "passed"}))

    assert 40_000 < sent[0] < 50_000
    assert sent[1] < 1000
    assert sorted((desk.path / ".git").rglob("*")) == before
    mirror = api.rig.farm.mirror("project")
    assert mirror.read(first["commit"], "big").endswith(b"edit")
    assert mirror.read(second["commit"], "note") == b"one line"
    assert second["base"] == api.rig.repo.git("rev-parse", "main")


def test_a_try_is_nothing_to_a_branch_even_with_the_same_files(api, desk):
    rig = api.rig
    run = api.client.try_flow("unit", folder=desk.path, event="push")
    [tried] = rig.play(lambda _: ran({"t": "passed"}))
    assert (run["commit"], run["branch"], run["partial"]) == (run["base"], None, True)
    assert (tried.secrets, tried.withheld_secrets) == ({}, ("KEY",))
    assert last_green(rig.farm, "project").commit is None

    rig.trigger("unit")
    [own] = rig.play(lambda _: ran({"t": "passed"}))
    assert own.secrets
    assert tried.spec.trust.key not in (own.spec.trust.key, Trust(user="other").key)

    with Client(api.url, api.tokens["admin"]) as admin:
        admin.rerun(run["id"])
    [again] = rig.play(lambda _: ran({"t": "passed"}))
    assert (again.spec.trust, again.cache, again.secrets) == (tried.spec.trust, tried.cache, {})


@pytest.mark.parametrize(("on_base", "verdict"), [("passed", "new"), ("failed", "broken-trunk")])
def test_a_failure_is_judged_against_the_merge_base(api, tmp_path, on_base, verdict):
    base = api.rig.repo.commit({"trunk": on_base})
    api.rig.repo.git("clone", "-q", ".", str(tmp_path / "desk"))
    api.rig.repo.commit({"later": on_base})
    (tmp_path / "desk/edit").touch()
    run = api.client.try_flow("unit", folder=tmp_path / "desk", base="origin/main")
    played = api.rig.play(lambda one: ran({"t": on_base if one.commit == base else "failed"}))
    assert [failure.verdict for failure in api.rig.job(run["id"]).failures] == [verdict]
    assert {one.spec.trust for one in played} == {Trust(user="user")}
    caches = {one.commit: one.cache for one in played}
    assert caches[base] != caches[run["commit"]]
    assert not any(one.secrets for one in played)


def test_what_fails_only_in_a_trys_sandbox_blocks(api, tmp_path):
    rig = api.rig
    rig.repo.commit({".rigci/plain.yml": "jobs: {unit: {steps: [{test: check}]}}"})
    rig.trigger("plain")
    rig.play(lambda _: ran({"t": "passed"}))
    rig.repo.git("clone", "-q", ".", str(tmp_path / "desk"))
    (tmp_path / "desk/edit").touch()
    run = api.client.try_flow("plain", folder=tmp_path / "desk")["id"]
    rig.play(lambda _: ran({"t": "failed"}))
    [failure] = rig.job(run).failures
    assert (failure.verdict, failure.blocking) == ("broken-trunk", True)
    assert "sandbox" in failure.evidence


def test_a_server_with_another_disk_takes_the_try_and_restores_it(api, desk, tmp_path, monkeypatch):
    desk.write({"new": "first"})
    api.client.try_flow("unit", folder=desk.path)
    desk.write({"other": "second"})
    start = tries._start

    def elsewhere(*arguments):
        monkeypatch.setattr(tries, "_start", start)
        mirror = api.rig.farm.mirror("project")
        shutil.rmtree(mirror.path)
        api.rig.farm._mirrors.clear()
        return start(*arguments)

    monkeypatch.setattr(tries, "_start", elsewhere)
    started = api.client.try_flow("unit", folder=desk.path)
    api.rig.play(lambda _: passed())

    database = f"sqlite:///{api.rig.config.data}/rigci.db"
    other = Farm(api.rig.config.model_copy(update={"data": tmp_path / "b", "database": database}))
    other.blobs = api.rig.farm.blobs
    with other.read() as db:
        run = runs.get(db, started["id"])
    assert other.mirror_for(run).read(run.commit, "new") == b"first"
    other.close()


def test_mistakes_are_named(api, desk, repo, monkeypatch):
    def refusal(folder, **flags):
        with pytest.raises(Client.InputError) as caught:
            api.client.try_flow("unit", folder=folder, **flags)
        return str(caught.value)

    repo.write({".rigci/unit.yml": FLOW})
    assert "has no commit yet" in refusal(repo.path)
    repo.commit()
    assert "shares no commit with project" in refusal(repo.path)
    assert "no repository 'nope'" in refusal(desk.path, repo="nope")
    assert "no branch, tag or commit 'nope'" in refusal(desk.path, base="nope")
    assert "nope" in refusal(desk.path, jobs=["nope"])
    desk.write({".rigci/unit.yml": FLOW + "jbos: {}"})
    assert ".rigci/unit.yml:4" in refusal(desk.path)
    desk.commit({".rigci/unit.yml": FLOW, "a": "unpushed"})
    assert "is on no branch or tag" in refusal(desk.path, base="HEAD")
    desk.write({"build/huge": "x" * 100})
    monkeypatch.setattr(tries, "LARGEST_TRY", 100)
    assert "the largest is build/huge" in refusal(desk.path)


def test_a_farm_can_leave_tries_to_admins(api, desk, monkeypatch):
    monkeypatch.setattr(api.rig.farm, "config", api.rig.config.model_copy(update={"desk": "admin"}))
    with pytest.raises(Client.NotAllowedError, match="needs the role admin"):
        api.client.try_flow("unit", folder=desk.path)
    body = {"repo": "project", "flow": "unit", "ref": "a" * 40}
    assert api.ask("user", "POST", "/api/v1/tries", body).status_code == 403


def test_the_repository_is_found_by_its_history(api, desk, repo, monkeypatch):
    other = api.rig.config.repos["project"].model_copy(update={"clone": str(repo.path)})
    monkeypatch.setitem(api.rig.config.repos, "desk", other)
    api.rig.farm.mirror("project").fetch()
    assert api.client.try_flow("unit", folder=desk.path)["repo"] == "project"
    api.rig.play(lambda _: ran({"t": "passed"}))


def test_an_earlier_run_is_tried_again_as_nobodys_branch(api, capsys, monkeypatch):
    monkeypatch.setenv("RIGCI_URL", api.url)
    monkeypatch.setenv("RIGCI_TOKEN", api.tokens["user"])
    rig, base = api.rig, api.rig.repo.git("rev-parse", "main")
    rig.repo.git("checkout", "-qb", "change")
    commit = rig.repo.commit({".rigci/unit.yml": FLOW + "inputs: {size: {default: s}}"})
    rig.repo.git("checkout", "-q", "main")
    earlier = rig.trigger("unit", ref="change", base="main", inputs={"size": "xl"})
    rig.play(lambda _: ran({"t": "passed"}))

    run = api.client.try_flow("", from_run=earlier, tests=["t"])
    [again] = rig.play(lambda _: ran({"t": "passed"}))
    assert (run["commit"], run["base"], run["branch"]) == (commit, base, None)
    assert (again.spec.inputs, again.spec.trust.user, again.secrets) == ({"size": "xl"}, "user", {})
    for flags, why in (
        (["--from", str(earlier), "--stamp", "abc"], "printed for another run"),
        (["--from", str(earlier), "--repo", "nope"], "nope"),
        (["--stamp", "abc"], "needs --from"),
        (["--virtual", "SM8650"], "--device picks one"),
        (["--slots", "2"], "workers set how many"),
    ):
        refused = runner(capsys)("try", "unit", *flags)
        assert (refused.status, why in refused.err) == (2, True), refused.err


def test_another_persons_try_is_a_forks_code_on_this_machine(api, desk, tmp_path, monkeypatch):
    monkeypatch.setenv("RIGCI_URL", api.url)
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))
    desk.write({"new": "unreviewed"})
    run = api.client.try_flow("unit", folder=desk.path)["id"]
    api.rig.play(lambda _: ran({"t": "passed"}))
    with local_farm(only_runs=True) as local:
        for name, confined in (("user", False), ("admin", True)):
            monkeypatch.setenv("RIGCI_TOKEN", api.tokens[name])
            given = (run, None, None, RunOptions(), None)
            assert earlier_run(local.server.farm, local.client, *given).origin.fork == confined
