"""Every route against every role. The pages have a table of their own."""

from datetime import timedelta

import pytest
from fastapi.routing import iter_route_contexts

from rigci import VERSION
from rigci.orchestrator.config.forge import ForgeConfig
from tests.orchestrator.api.routes import ADMIN, ANYONE, FORGE, READER, ROUTES, USER, WORKER
from tests.orchestrator.api.served import DIGEST, served

CALLERS = ("nobody", "stranger", "revoked", "worker", "user", "admin")
HEARTBEAT = "/api/v1/worker/heartbeat"
OK = "let in"
ANSWERS = {
    ANYONE: (OK, OK, OK, OK, OK, OK),
    READER: (401, 401, 401, 403, OK, OK),
    USER: (401, 401, 401, 403, OK, OK),
    ADMIN: (401, 401, 401, 403, 403, OK),
    WORKER: (401, 401, 401, OK, 403, 403),
    FORGE: (403, 403, 403, 403, 403, 403),
}
READS = [route for route in ROUTES if route.allowed == READER]
OF_ATTEMPTS = [route for route in ROUTES if "/worker/attempts/" in route.template]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with served(tmp_path_factory.mktemp("roles")) as api:
        api.add_token("revoked", "admin")
        assert api.ask("revoked", "GET", "/api/v1/audit").ok
        api.revoke("revoked")
        api.add_token("other", "worker")
        yield api


@pytest.fixture
def configure(api, monkeypatch):
    repos = api.rig.config.repos

    def configure(name, **keys):
        monkeypatch.setitem(repos, name, repos["project"].model_copy(update=keys))

    return configure


def answer(response):
    assert response.status_code < 500, response.text
    assert response.status_code != 422, f"the table's request is wrong: {response.text}"
    return response.status_code if response.status_code in (401, 403) else OK


def test_every_route_has_a_row(api):
    """The two WebSockets have tests of their own."""
    routes = [route for route in iter_route_contexts(api.app.routes) if route.methods]
    there = {f"{method} {route.path}" for route in routes for method in route.methods - {"HEAD"}}
    assert there == set(map(str, ROUTES))


@pytest.mark.parametrize("route", OF_ATTEMPTS, ids=str)
def test_a_worker_opens_only_its_own_attempts(api, route):
    api.keep_holding()
    assert route.send(api, "other").status_code == 410
    ended = route.names(api) | {"attempt_id": 1}
    repeated_finish = route.template.endswith("finish")
    assert route.send(api, "worker", names=ended).status_code == (204 if repeated_finish else 410)
    own = route.send(api, "worker")
    assert "no `storage`" in own.text if route.template.endswith(("address", "parts")) else own.ok


def test_a_token_that_was_just_revoked_is_not_told_its_role(api, monkeypatch):
    monkeypatch.setattr("rigci.orchestrator.api.gate._TRUST_SECONDS", 3600)
    api.add_token("brief", "user")
    assert api.ask("brief", "POST", HEARTBEAT, {"name": "brief"}).status_code == 403
    api.revoke("brief")
    assert api.ask("brief", "POST", HEARTBEAT, {"name": "brief"}).status_code == 401


def test_a_worker_reads_only_the_artifacts_that_its_attempt_needs(api):
    api.rig.trigger()
    build = api.rig.claim("build")
    assert api.rig.farm.blobs.path(DIGEST).exists()
    path = f"/api/v1/worker/attempts/{build.attempt}/blobs/{DIGEST}"
    assert api.ask("worker", "GET", path).status_code == 404


def test_a_worker_cannot_claim_or_keep_alive_what_is_anothers(api):
    api.rig.trigger()
    offered = api.rig.offered()[0].id
    path = f"/api/v1/worker/attempts/{offered}/claim"
    assert [api.ask(who, "POST", path).status_code for who in ("other", "worker")] == [410, 200]
    before = api.rig.live()
    api.rig.time += timedelta(seconds=1)
    presence = {"name": "other", "version": VERSION, "instance": "i", "slots": 1, "draining": True}
    assert api.ask("other", "POST", HEARTBEAT, presence | {"attempts": [offered]}).ok
    assert api.rig.live() == before


def test_a_stranger_is_not_told_which_runs_exist(api):
    assert api.ask("nobody", "GET", "/api/v1/runs/999").status_code == 401


@pytest.mark.parametrize("path", ["jobs/1/artifacts/out", "attempts/1/log"])
def test_what_a_job_wrote_is_never_one_of_the_servers_pages(api, path):
    headers = api.ask("user", "GET", f"/api/v1/{path}").headers
    assert headers["Content-Security-Policy"] == "sandbox"
    assert headers["X-Content-Type-Options"] == "nosniff"


def test_a_worker_speaks_only_under_its_own_name(api):
    heartbeat = next(route for route in ROUTES if route.template == HEARTBEAT)
    assert heartbeat.send(api, "other").status_code == 403


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_who_is_let_in(api, route, configure, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", "secret")
    forge = ForgeConfig(kind="github", repo="a/b", token_env="T", webhook_secret_env="HOOK_SECRET")
    configure("project", forge=forge)
    answers = tuple(answer(route.send(api, who)) for who in CALLERS)
    assert dict(zip(CALLERS, answers, strict=True)) == dict(
        zip(CALLERS, ANSWERS[route.allowed], strict=True)
    )


@pytest.mark.parametrize("route", ROUTES[:-1], ids=str)
def test_a_public_repository_opens_only_its_reading_routes(api, route, configure):
    configure("project", public=True)
    expected = OK if route.allowed in (ANYONE, READER) else 401
    assert answer(route.send(api, "nobody")) == expected


@pytest.mark.parametrize("route", READS, ids=str)
def test_a_public_repository_shows_nothing_of_a_private_one(api, route, configure):
    configure("open", public=True)
    api.ask("admin", "POST", "/api/v1/incidents", {"title": "x", "repo": "project"})
    for query in (route.query, {k: v for k, v in route.query.items() if k != "repo"}):
        response = route.send(api, "nobody", query=query)
        is_empty_list = not route.names(api) and "project" not in response.text
        assert response.status_code == 401 or is_empty_list


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:8700"}, 200),
        ({"Host": "example.org"}, 403),
        ({"Host": "localhost.example.org"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://example.org"}, 403),
        ({"X-Forwarded-For": "127.0.0.1:1"}, 401),
    ],
)
def test_without_a_config_only_the_machines_owner_is_let_in(api, monkeypatch, headers, status):
    monkeypatch.setitem(api.app.state._state, "open", True)
    assert api.ask("nobody", "GET", "/api/v1/audit", **headers).status_code == status
