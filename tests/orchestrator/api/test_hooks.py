"""Webhooks and incidents, over HTTP."""

import http.client
import json
from urllib.parse import urlencode

import pytest
import requests

from rigci.cli import main
from rigci.flows.errors import InputError
from rigci.orchestrator.api.gate import WEBHOOK_BYTES
from rigci.orchestrator.config.forge import ClaCheck, MergeChecks
from rigci.orchestrator.forges.connect import read_webhook
from rigci.orchestrator.forges.protocol import Hint
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.store import pulls, runs
from tests.github import REPO, SECRET, TOKEN, running_github, signature
from tests.github_spec import webhook_payload
from tests.orchestrator.hub import flow
from tests.orchestrator.serving import server_for
from tests.repos import Repo
from tests.waiting import until

SHA = "c" * 40


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hooks")
    origin = Repo(folder / "origin")
    origin.commit({".rigci/ci.yml": flow()})
    with pytest.MonkeyPatch.context() as patch, running_github(origin=origin) as github:
        patch.setenv("GH_TOKEN", TOKEN)
        patch.setenv("GH_HOOK_SECRET", SECRET)
        repo = {"clone": str(origin.path), "forge": github.forge_settings(), "poll": "1d"}
        with server_for(folder, repo) as server:
            server.github, server.hook = github, f"{server.url}/hooks/runtime"
            until(lambda: github.requests, what="the first poll")
            yield server


def test_webhooks_that_are_repeated_or_out_of_order_start_one_run_of_the_head(server):
    github = server.github
    github.origin.git("switch", "-q", "--detach")
    old, new = github.origin.commit(), github.origin.commit()
    number = github.open_pull(new)

    def deliver(action, delivery, head):
        pull = {"number": number, "head": {"sha": head}}
        reply = github.deliver(
            server.hook, "pull_request", delivery, action=action, pull_request=pull
        )
        return reply.status_code, reply.json()["result"]

    assert deliver("synchronize", "2", new) == (202, "accepted")
    assert deliver("opened", "1", old) == (202, "accepted")
    assert deliver("opened", "1", old) == (202, "repeated")
    github.say(number, "maintainer", "@rigci help")
    assert deliver("edited", "3", old) == (202, "accepted")
    until(lambda: len(github.bot_comments(number)) == 2)
    with server.farm.read() as db:
        assert [(run.commit, run.cancelled_by) for run in runs.search(db)] == [(new, None)]


@pytest.mark.parametrize(
    ("event", "body", "signed", "status"),
    [
        ("push", b"{}", None, 403),
        ("push", b"{}", "sha256=0é", 403),
        ("push", b"{}", signature(b"{}", "another secret"), 403),
        ("push", b"{} ", signature(b"{}"), 403),
        ("push", b"{", True, 400),
        ("push", b"[]", True, 400),
        ("push", b"\xff", True, 400),
        ("push", b"[" * 100_000, True, 400),
        ("pull_request", json.dumps({"repository": {"full_name": REPO}}).encode(), True, 400),
        ("ping", b"{}", True, 200),
        ("star", b"not even JSON", True, 200),
        ("push", b'{"repository": {"full_name": "acme/other"}}', True, 200),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_and_unknown_webhooks(server, event, body, signed, status):
    headers = {
        "X-GitHub-Event": event,
        "X-Hub-Signature-256": signature(body) if signed is True else signed,
    }
    reply = requests.post(server.hook, data=body, headers=headers)
    assert reply.status_code == status, reply.text


@pytest.mark.parametrize(("secret", "status"), [("GH_HOOK_SECRET", 202), ("OTHER_SECRET", 200)])
def test_one_address_serves_the_repositories_that_share_its_secret(
    server, monkeypatch, secret, status
):
    own = server.farm.repo("runtime")
    forge = own.forge.model_copy(update={"repo": "acme/docs", "webhook_secret_env": secret})
    monkeypatch.setitem(server.farm.config.repos, secret, own.model_copy(update={"forge": forge}))
    body = b'{"repository": {"full_name": "acme/docs"}}'
    headers = {"X-GitHub-Event": "push", "X-Hub-Signature-256": signature(body)}
    assert requests.post(server.hook, data=body, headers=headers).status_code == status
    with server.farm.read() as db:
        assert bool(pulls.pending_deliveries(db, secret)) == (status == 202)


def test_an_unknown_repository(server):
    assert requests.post(f"{server.url}/hooks/other", data=b"{}").status_code == 404


def test_an_oversized_body_is_refused_before_it_is_sent(server):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    headers = {"Content-Length": str(WEBHOOK_BYTES + 1), "X-Hub-Signature-256": "sha256=0"}
    connection.request("POST", "/hooks/runtime", headers=headers)
    assert connection.getresponse().status == 413
    connection.close()


@pytest.mark.parametrize(
    ("event", "fields", "hint"),
    [
        ("push", {}, Hint(refs=True)),
        ("delete", {}, Hint(refs=True)),
        ("merge_group", {"action": "checks_requested"}, Hint(refs=True)),
        ("pull_request", {"action": "labeled", "pull_request": {"number": 7}}, Hint(pull=7)),
        (
            "pull_request_review",
            {"action": "submitted", "pull_request": {"number": 7}},
            Hint(pull=7),
        ),
        (
            "issue_comment",
            {"action": "created", "issue": {"number": 7, "pull_request": {"merged_at": None}}},
            Hint(pull=7),
        ),
        ("issue_comment", {"action": "created", "issue": {"number": 7}}, None),
        ("status", {"sha": SHA, "context": "cla"}, Hint(commit=SHA, status="cla")),
        (
            "check_run",
            {"action": "completed", "check_run": {"head_sha": SHA, "name": "cla"}},
            Hint(commit=SHA, status="cla"),
        ),
        (
            "check_run",
            {"action": "rerequested", "check_run": {"head_sha": SHA}, "sender": {"login": "ada"}},
            Hint(commit=SHA, rerun_by="ada"),
        ),
    ],
)
def test_what_each_of_githubs_events_says(server, event, fields, hint):
    text = json.dumps(webhook_payload(event, repository={"full_name": REPO.upper()}, **fields))
    for body in (text, urlencode({"payload": text})):
        headers = {"X-GitHub-Event": event, "X-Hub-Signature-256": signature(body.encode())}
        hook = read_webhook(server.farm.repo("runtime").forge, headers, body.encode(), SECRET)
        assert (hook and (hook.repo, hook.hint)) == (hint and (REPO, hint))


@pytest.mark.parametrize(("context", "result"), [("cla", "accepted"), ("rigci", "ignored")])
def test_only_the_status_that_a_merge_check_names_is_news(server, monkeypatch, context, result):
    checks = MergeChecks(cla=ClaCheck(status="cla"))
    repo = server.farm.repo("runtime").model_copy(update={"checks": checks})
    monkeypatch.setitem(server.farm.config.repos, "runtime", repo)
    reply = server.github.deliver(server.hook, "status", sha=SHA, context=context)
    assert reply.json() == {"result": result}


def test_a_server_does_not_start_without_its_webhook_secret(server, tmp_path, monkeypatch):
    monkeypatch.delenv("GH_HOOK_SECRET")
    with pytest.raises(InputError, match="GH_HOOK_SECRET"):
        server_for(tmp_path, {"clone": "x", "forge": server.github.forge_settings()})


def test_the_incidents_command(server, monkeypatch, capsys):
    def rigci(*words, role=Role.ADMIN):
        monkeypatch.setenv("RIGCI_URL", server.url)
        monkeypatch.setenv("RIGCI_TOKEN", server.token("ops", role))
        status = main(["incidents", *words])
        return status, "".join(capsys.readouterr())

    assert "No incident is open" in rigci()[1]
    assert rigci("open", "Lab is down", role=Role.USER)[0] == 3
    for bad in ([" "], ["x", "--repo", "other"], ["x", "--url", "javascript:alert(1)"]):
        assert rigci("open", *bad)[0] == 2
    assert rigci("open", "Lab is down", "--block") == (
        0,
        "Opened incident 1, which pauses merging.\n",
    )
    (incident,) = json.loads(rigci("--json", role=Role.USER)[1])
    assert (incident["title"], incident["blocking"]) == ("Lab is down", True)
    assert [rigci("close", number)[0] for number in "112"] == [0, 2, 2]
    assert "No incident is open" in rigci()[1]
    assert "closed" in rigci("--all")[1]
