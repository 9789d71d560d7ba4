"""Metrics and the audit trail."""

from datetime import timedelta

from prometheus_client.parser import text_string_to_metric_families

from rigci.orchestrator.model.records import Origin
from rigci.orchestrator.runs import create
from tests.orchestrator.api.served import served


def test_metrics_count_what_waits_runs_and_has_ended(tmp_path, database_url):
    with served(tmp_path, database_url) as api:
        api.ask("admin", "POST", "/api/v1/workers/worker/drain")
        api.ask("nobody", "GET", "/metrics")
        api.rig.trigger()
        api.rig.time += timedelta(seconds=30)
        text = api.ask("user", "GET", "/metrics").text
    samples = {
        (sample.name.removeprefix("rigci_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("queue_length",): 1,
        ("queue_wait_seconds",): 30,
        ("runs", "project", "running"): 1,
        ("runs", "project", "queued"): 1,
        ("attempts_last_hour", "", "passed"): 3,
        ("worker", "draining", "worker"): 1,
        ("slots",): 0,
        ("slots_busy",): 1,
        ("device", "SM8650", "draining", "p1"): 1,
        ("broker_up",): 1,
        ("http_responses_total", "401"): 1,
    }
    assert {key: samples.get(key) for key in expected} == expected


def test_the_audit_command_lists_who_did_what_newest_first(tmp_path, rigci, monkeypatch):
    with served(tmp_path) as api:
        fork = Origin(repo="project", commit=api.rig.report(1).commit, actor="x", fork=True)
        run = create.start_run(api.rig.farm, fork, "ci")
        api.ask("admin", "POST", f"/api/v1/runs/{run}/approve")
        api.revoke("worker")
        api.ask("admin", "POST", "/api/v1/mutes", {"test": "t", "until": "2030-01-02T00:00:00Z"})
        monkeypatch.setenv("RIGCI_URL", api.url)
        monkeypatch.setenv("RIGCI_TOKEN", api.tokens["admin"])
        newest = rigci("audit", "--limit", 3, "--json").json
        assert [(one["actor"], one["action"], one["subject"]) for one in newest] == [
            ("admin", "mute", "t"),
            ("t", "token-revoke", "worker"),
            ("admin", "approve", f"project@{fork.commit}"),
        ]
        older = rigci("audit", "--before", newest[-1]["id"]).out
        assert (older.count("token-create"), "token-revoke" in older) == (3, False)
        monkeypatch.setenv("RIGCI_TOKEN", api.tokens["user"])
        assert rigci("audit").status == 3
