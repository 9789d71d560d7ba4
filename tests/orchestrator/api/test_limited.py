"""Tokens that are limited to repositories, or in time. `ROUTES` is held to have every route."""

import json
from datetime import timedelta

import pytest

from rigci import VERSION
from rigci.orchestrator.store import dump
from tests.orchestrator.api.routes import ADMIN, ANYONE, READER, ROUTES, USER, WORKER
from tests.orchestrator.api.served import served
from tests.orchestrator.harness import phone
from tests.rigci.commands import runner

OF_PEOPLE = [route for route in ROUTES if route.allowed in (ANYONE, READER, USER, ADMIN)]
OF_ATTEMPTS = [r for r in ROUTES if r.allowed == WORKER and "{attempt_id}" in r.template]
SHARED = {"POST /api/v1/devices/reserve", "POST /api/v1/devices/{serial:path}/release"}
OF_THE_WHOLE_FARM = {
    "GET /metrics",
    "GET /api/v1/audit",
    "POST /api/v1/workers/{name}/drain",
    "POST /api/v1/workers/{name}/resume",
    "POST /api/v1/devices/{serial:path}/quarantine",
    "POST /api/v1/devices/{serial:path}/restore",
}


def add_other(api):
    repos = api.rig.config.repos
    repos["other"] = repos["project"].model_copy(update={"clone": "elsewhere"})
    api.add_token("outsider", "admin", repos=["other"])


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """The project holds a device, waits for another, and has a mute and an incident."""
    with served(tmp_path_factory.mktemp("limited")) as api:
        add_other(api)
        api.add_token("insider", "admin", repos=["project"])
        jobs = "jobs: {soak: {device: {soc: SM8650}, shards: 2, steps: [{gtest: x}]}}"
        api.rig.repo.commit({".rigci/soak.yml": jobs})
        api.rig.trigger("soak")
        for route in OF_PEOPLE:
            if str(route) in ("POST /api/v1/mutes", "POST /api/v1/incidents"):
                assert route.send(api, "admin").ok
        for path in ("devices", "workers", "queue", "tests", "incidents"):
            assert "project" in api.ask("insider", "GET", f"/api/v1/{path}").text
        yield api


@pytest.fixture
def api(tmp_path):
    with served(tmp_path) as api:
        add_other(api)
        yield api


def stored(api):
    with api.rig.farm.read() as db:
        return list(dump.dump(db))


def variants(route):
    """As the table has it, and with the repository left out or the caller's own."""
    yield {}
    for part, given in (("query", route.query), ("body", route.body)):
        if isinstance(given, dict) and "repo" in given:
            yield {part: {key: value for key, value in given.items() if key != "repo"}}
            if route.method == "GET":
                yield {part: given | {"repo": "other"}}


@pytest.mark.parametrize("route", OF_PEOPLE, ids=str)
def test_an_admin_of_another_repository_sees_and_changes_nothing(busy, route):
    before = stored(busy)
    response = route.send(busy, "outsider")
    about_the_project = route.names(busy) or "project" in json.dumps([route.query, route.body])
    if str(route) not in SHARED:
        assert response.status_code == 403 or not about_the_project
        assert stored(busy) == before
    for changes in variants(route):
        text = route.send(busy, "outsider", **changes).text
        if route.allowed != ANYONE:
            assert not [word for word in ("project", "soak", "compiling") if word in text]
    assert "project" in busy.ask("admin", "GET", "/api/v1/tests").json()["muted"][0]["repo"]


def test_an_admin_of_the_repository_is_refused_only_what_is_the_whole_farms(busy):
    refused = {str(one) for one in OF_PEOPLE if one.send(busy, "insider").status_code in (401, 403)}
    assert refused == OF_THE_WHOLE_FARM
    assert busy.ask("insider", "POST", "/api/v1/incidents", {"title": "x"}).status_code == 403


def beat(api, name, *devices):
    presence = {"name": name, "version": VERSION, "instance": "first", "slots": 1}
    presence["devices"] = [device.model_dump(mode="json") for device in devices]
    assert api.ask(name, "POST", "/api/v1/worker/heartbeat", presence).ok
    api.rig.settle()


def test_a_limited_worker_and_its_devices_serve_only_its_repositories(api):
    api.revoke("worker")
    api.add_token("worker", "worker", repos=["other"])
    api.add_token("insider", "user", repos=["project"])
    assert {route.send(api, "worker").status_code for route in OF_ATTEMPTS} == {410}

    beat(api, "worker", phone("p1"))
    run = api.rig.trigger()
    assert not api.rig.offered()
    assert "limited to other repositories" in api.rig.job(run).waiting_for
    for path in ("workers", "devices"):
        assert api.ask("insider", "GET", f"/api/v1/{path}").json() == []
        assert len(api.ask("outsider", "GET", f"/api/v1/{path}").json()) == 1
    for wish in ({"serial": "p1"}, {"soc": "SM8650"}):
        assert api.ask("insider", "POST", "/api/v1/devices/reserve", wish).status_code == 404

    api.add_token("own", "worker", repos=["project"])
    beat(api, "own")
    (offered,) = api.rig.offered()
    assert api.ask("own", "POST", f"/api/v1/worker/attempts/{offered.id}/claim").ok


def test_a_token_expires_and_its_name_is_then_free(api):
    api.add_token("brief", "user", expires=api.rig.time + timedelta(days=1))
    assert api.ask("brief", "GET", "/api/v1/runs").ok
    api.rig.time += timedelta(days=1)
    for method, body in (("GET", None), ("POST", {"repo": "project", "flow": "ci"})):
        refusal = api.ask("brief", method, "/api/v1/runs", body)
        assert refusal.status_code == 401
        assert "expired on 2030-01-02" in refusal.text
    api.add_token("brief", "user")
    assert api.ask("brief", "GET", "/api/v1/runs").ok


def test_the_command_makes_and_lists_limited_tokens(tmp_path, capsys):
    config, rigci = tmp_path / "server.yml", runner(capsys)
    config.write_text("repos: {a: {clone: a}, b: {clone: b}, c: {clone: c}}")
    create = ("token", "create", "bot", "--role", "user", "--config", config)
    for flags, cause in (
        (["--repo", "d"], "no repository 'd'"),
        (["--repo", ""], "no repository ''"),
        (["--expires", "90"], "--expires: '90' is not a duration"),
        (["--expires", ""], "--expires: nothing is not a duration"),
    ):
        refused = rigci(*create, *flags)
        assert (refused.status, cause in refused.err) == (2, True), refused.err
    assert rigci(*create, "--repo", "b", "--repo", "a", "--expires", "90d").status == 0
    (token,) = json.loads(rigci("token", "list", "--json", "--config", config).out)
    assert (token["repos"], token["expires"] > token["created"]) == (["a", "b"], True)
    assert "a, b" in rigci("token", "list", "--config", config).out
