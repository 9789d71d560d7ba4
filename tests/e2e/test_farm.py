"""Real Redis, a server and two workers, on each database, driven by the commands."""

import io
import json
import os
from contextlib import closing
from xml.etree import ElementTree

import pytest

from rigci import Client
from tests.e2e import held as holding
from tests.e2e.farm import Farm
from tests.e2e.held import running
from tests.programs import need
from tests.repos import Repo
from tests.waiting import until

FLOWS = {
    ".rigci/held.yml": holding.FLOW,
    ".rigci/relay.yml": """
        jobs:
          build:
            runs-on: builder
            steps:
              - run: |
                  mkdir out
                  printf '#!/bin/sh\\necho built from %s\\n' "$RIGCI_COMMIT" > 'out/a tool#1'
                  chmod 750 out/*
            artifacts: out/*
          test:
            needs: build
            device: {soc: SM8650, allow-virtual: true}
            steps:
              - deploy: out/*
              - run: "'./a tool#1'"
                on-device: true
    """,
    ".rigci/check.yml": """
        inputs: {word: {default: ok}}
        jobs:
          check:
            steps:
              - test: printf '1..2\\nok 1 - first\\n%s 2 - second\\n' "$INPUT_WORD"; cat version
                format: tap
    """,
    ".rigci/phone.yml": holding.FLOW.replace(
        "timeout:", "device: {soc: SM8650, allow-virtual: true}\n        timeout:"
    ),
    "version": "# first\n",
}


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def farm(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("farm")
    repo = Repo(folder / "project")
    repo.commit(FLOWS)
    url = (
        request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    )
    project = {"clone": str(repo.path), "secrets": {"KEY": {"value-env": "FARM_KEY"}}}
    with Farm(folder, {"project": project}, database_url=url, lease="8s") as farm:
        farm.repo = repo
        device = {"kind": "virtual", "serial": "sim:1", "soc": "SM8650"}
        farm.add_worker("builder", labels=["builder"], forks=True, wait=False)
        farm.add_worker("lab", devices=[device], wait=False)
        yield farm


# For what the worker or the command decides, by queries that the other tests make on both.
on_one_database = pytest.mark.parametrize("farm", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def at_the_farm(farm, monkeypatch):
    for name, value in farm.client_env().items():
        monkeypatch.setenv(name, value)
    for worker in farm.workers.values():
        if not worker.alive:
            worker.start(wait=False)
        worker.wait_until_ready()


def hold(farm, held, flow="held", **inputs):
    return farm.client.trigger("project", flow, inputs=held.inputs | inputs)["id"]


def attempts(run):
    return [attempt for job in run["jobs"] for attempt in job["attempts"]]


def test_an_artifact_passes_from_one_worker_to_the_other(farm, rigci, tmp_path):
    done = rigci("trigger", "project", "relay", "--wait", "--json")

    run = done.json
    assert (done.status, run["status"], run["blocking"]) == (0, "passed", False)
    places = [(each["worker"], each["device"], each["virtual"]) for each in attempts(run)]
    assert places == [("builder", None, False), ("lab", "sim:1", True)]
    assert f"built from {run['commit']}\n" in rigci("logs", run["id"], "test").out
    assert rigci("artifacts", run["id"], "--out", tmp_path).status == 0
    assert (tmp_path / "out/a tool#1").stat().st_mode & 0o777 == 0o750


def test_cancel_ends_the_process_tree(farm, rigci, held):
    run_id = hold(farm, held)
    pids = held.wait_for_start()

    assert rigci("cancel", run_id).status == 0

    done = rigci("wait", run_id, "--json")
    assert (done.status, done.json["status"]) == (1, "cancelled")
    assert not running(pids)


@on_one_database
def test_a_timeout_ends_the_process_tree(farm, held):
    run_id = hold(farm, held, limit="4s")
    pids = held.wait_for_start()

    run = farm.client.wait(run_id)

    assert (run["jobs"][0]["reason"], run["blocking"]) == ("timeout", True)
    assert not running(pids)


def test_a_killed_worker_leaves_no_process_and_its_job_is_redone(farm, held):
    run_id = hold(farm, held)
    pids = held.wait_for_start()
    worker = farm.workers[attempts(farm.client.run(run_id))[0]["worker"]]

    worker.kill()

    until(lambda: not running(pids), what="the guard to end the job's processes")
    held.release()
    worker.start()
    run = farm.client.wait(run_id)
    outcomes = [(each["status"], each["reason"]) for each in attempts(run)]
    assert outcomes == [("error", "worker-lost"), ("passed", None)]
    assert not run["blocking"]


def test_sigterm_drains_a_worker(farm, held):
    run_id = hold(farm, held)
    pids = held.wait_for_start()
    name = attempts(farm.client.run(run_id))[0]["worker"]

    farm.workers[name].terminate()

    until(lambda: (name, "draining") in [(w["name"], w["state"]) for w in farm.client.workers()])
    other = farm.client.wait(farm.client.trigger("project", "check")["id"])
    assert attempts(other)[0]["worker"] != name
    assert running(pids) == pids
    held.release()
    assert farm.workers[name].wait() == 0
    assert [each["status"] for each in attempts(farm.client.wait(run_id))] == ["passed"]


def test_wait_and_a_followed_log_ride_out_a_server_restart(farm, held, spawn):
    run_id = hold(farm, held)
    waiting, following = spawn("wait", run_id), spawn("logs", run_id, "held", "--follow")
    assert waiting.stdout.readline().startswith(f"Run {run_id}")
    assert "before\n" in following.stdout

    farm.server.kill()
    held.release()
    farm.server.start()

    assert following.stdout.read().split() == ["after"]
    assert "1 job passed" in waiting.stdout.read()
    assert (waiting.wait(), following.wait()) == (0, 0)


def test_a_failure_is_shown_reported_and_rerun(farm, rigci):
    done = rigci("trigger", "project", "check", "--input", "word=not ok", "--wait")
    run = rigci("runs", "--json", "--flow", "check").json[0]

    assert done.status == 1
    assert "✗ second in check\n  unclassified, blocks" in done.out
    assert run["url"] in done.out
    shown = rigci("show", run["id"])
    assert (shown.status, "✗ second in check" in shown.out) == (0, True)
    assert "1 passed, 1 failed" in rigci("report", run["id"]).out
    assert "`second`" in rigci("report", run["id"], "--format", "markdown").out
    junit = ElementTree.fromstring(rigci("report", run["id"], "--format", "junit").out.encode())
    assert (junit.get("tests"), junit.get("failures")) == ("2", "1")
    cases = farm.client.cases(run["jobs"][0]["id"])
    assert {case["id"]: case["status"] for case in cases} == {"first": "passed", "second": "failed"}
    again = rigci("rerun", run["id"], "--failed", "--json")
    assert (again.status, again.json["rerun_of"]) == (0, run["id"])
    assert rigci("wait", again.json["id"]).status == 1


@on_one_database
def test_a_farms_failure_is_reproduced_here(farm, rigci, tmp_path, monkeypatch):
    there = farm.client.trigger("project", "check", inputs={"word": "not ok"})
    farm.client.wait(there["id"])
    farm.repo.commit({"version": "# second\n"})
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)

    same = rigci("run", "check", "--from", there["id"], "--json")
    mended = rigci("run", "--from", there["id"], "--input", "word=ok")

    assert (same.status, same.json["commit"]) == (1, there["commit"])
    assert [each["test"] for each in same.json["jobs"][0]["failures"]] == ["second"]
    assert mended.status == 0
    assert mended.out.endswith("logs: RIGCI_URL= rigci logs 2\n")
    monkeypatch.setenv("RIGCI_URL", "")
    assert "# first" in rigci("logs", same.json["id"]).out

    (failure,) = farm.client.run(there["id"])["jobs"][0]["failures"]
    pasted = failure["reproduce"].split()[1:]
    refused = rigci(*pasted)
    assert (refused.status, "set RIGCI_URL" in refused.err) == (2, True)
    monkeypatch.setenv("RIGCI_URL", farm.client.url)
    assert rigci(*pasted, "--json").json["jobs"][0]["failures"][0]["test"] == "second"


@on_one_database
def test_a_farms_run_has_its_tags_here_too(farm, rigci, tmp_path, monkeypatch):
    flow = "jobs: {version: {steps: [{run: 'test $(git describe) = v7'}]}}"
    farm.repo.commit({".rigci/version.yml": flow})
    farm.repo.git("tag", "-am", "Seven", "v7")
    there = farm.client.wait(farm.client.trigger("project", "version")["id"])
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert (there["status"], rigci("run", "--from", there["id"]).status) == ("passed", 0)


def test_a_forks_code_runs_nowhere_until_approved(farm, rigci, tmp_path, monkeypatch):
    farm.repo.git("switch", "--detach")
    look = f'test -z "$KEY"; test ! -e {farm.repo.path}'
    flow = json.dumps({"jobs": {"peek": {"secrets": "KEY", "steps": [{"run": look}]}}})
    farm.repo.git("update-ref", "refs/pull/1/head", farm.repo.commit({".rigci/peek.yml": flow}))
    farm.repo.git("switch", "main")
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("KEY", "a secret of mine")
    run_id = rigci("trigger", "project", "peek", "--ref", "refs/pull/1/head", "--json").json["id"]

    assert f"rigci approve {run_id}" in rigci("show", run_id).out
    refused = rigci("run", "--from", run_id)
    assert (refused.status, "approve it there first" in refused.err) == (2, True)
    assert rigci("approve", run_id).status == 0
    assert rigci("wait", run_id).status == 0
    assert rigci("run", "--from", run_id).status == 0
    (tmp_path / "git").symlink_to(need("git"))
    monkeypatch.setenv("PATH", str(tmp_path))
    refused = rigci("run", "--from", run_id)
    assert (refused.status, "install bubblewrap" in refused.err) == (2, True)


def test_a_reserved_or_quarantined_device_takes_no_job(farm, rigci, held, spawn):
    first = hold(farm, held, "phone")
    held.wait_for_start()
    reserving = spawn("devices", "reserve", "--soc", "SM8650", "--for", "2h", "--json")
    assert f"Waiting for held of run {first}" in reserving.stderr.readline()
    second = hold(farm, held, "phone")
    held.release()

    assert json.load(reserving.stdout)["state"] == "reserved"
    assert "reserved" in rigci("devices").out
    assert [job["run"] for job in rigci("queue", "--json").json] == [second]
    assert rigci("devices", "quarantine", "sim:1", "--reason", "cracked").status == 0
    assert rigci("devices", "--json", "release", "sim:1").json["state"] == "quarantined"
    assert "cracked" in rigci("devices").out
    assert farm.client.run(second)["status"] == "queued"
    assert rigci("devices", "restore", "sim:1").status == 0
    assert farm.client.wait(second)["status"] == "passed"


def test_a_drained_worker_takes_no_job_until_it_is_resumed(farm, rigci):
    assert rigci("workers", "drain", "builder", "--json").json["state"] == "draining"
    run_id = rigci("trigger", "project", "relay", "--job", "build", "--json").json["id"]

    assert "draining" in rigci("workers").out
    with pytest.raises(TimeoutError):
        farm.client.wait(run_id, timeout=0.3)
    assert rigci("workers", "resume", "builder").status == 0
    assert farm.client.wait(run_id)["status"] == "passed"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("trigger other check", "no repository 'other'"),
        ("trigger project other", "no flow 'other'"),
        ("trigger project check --ref other", "no branch, tag or commit 'other'"),
        ("trigger project check --input wrod=1", "'word'"),
        ("show 999999", "999999"),
        ("runs --limit 100000", "limit"),
        ("devices reserve --soc SM1", "SM1"),
        ("devices release other", "other"),
        ("workers drain other", "other"),
    ],
)
def test_bad_input_is_named(rigci, command, cause):
    done = rigci(*command.split(), "--json")
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


def test_a_token_works_within_its_role_until_it_is_revoked(farm, rigci, monkeypatch):
    config = ("--config", farm.config)
    token = rigci("token", "create", "ada", "--role", "user", *config).out.removesuffix("\n")
    monkeypatch.setenv("RIGCI_TOKEN", token)

    assert rigci("runs").status == 0
    refused = rigci("workers", "drain", "lab")
    assert (refused.status, "admin" in refused.err) == (3, True)
    listed = rigci("token", "list", *config).out
    assert ("ada" in listed, token in listed) == (True, False)
    assert rigci("token", "revoke", "ada", *config).status == 0
    revoked = rigci("runs")
    assert (revoked.status, "RIGCI_TOKEN" in revoked.err) == (3, True)
    with Client(os.environ["RIGCI_URL"], "") as nobody, pytest.raises(Client.NotAllowedError):
        nobody.runs()


@on_one_database
def test_a_job_cannot_read_the_sign_in_of_its_workers_user(farm, rigci, tmp_path, monkeypatch):
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path))
    monkeypatch.setattr("sys.stdin", io.StringIO(farm.admin_token))
    assert rigci("login").status == 0
    # The command still works there, as for one who has never signed in.
    look = f'! grep -rs rigci_ {tmp_path}/logins* && "$RIGCI_PYTHON" -m rigci logout 2>&1'
    look = f"set +o pipefail; {look} | grep 'to no farm'"
    job = {"runs-on": "desk", "steps": [{"run": look}]}
    farm.repo.commit({".rigci/look.yml": json.dumps({"jobs": {"look": job}})})
    worker = farm.add_worker("desk", labels=["desk"], env={"RIGCI_HOME": str(tmp_path)})
    with closing(worker):
        del farm.workers["desk"]
        assert rigci("trigger", "project", "look", "--wait").status == 0
