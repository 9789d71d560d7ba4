"""Every page and form against every role, and the life of a session."""

import re
from datetime import timedelta

import pytest

from rigci.orchestrator import web
from rigci.orchestrator.config.server import RepoConfig
from rigci.orchestrator.store import dump, runs, tokens
from tests.orchestrator.web.site import Visitor, serving, words
from tests.repos import Repo

ANYONE, READER, USER, ADMIN = range(4)
"""The least that a route needs. A reader is anyone at all where the repository is public."""

PAGES = {
    "/": READER,
    "/repos/{repo}": READER,
    "/repos/{repo}/runs": READER,
    "/repos/{repo}/pulls": READER,
    "/repos/{repo}/pulls/{number}": READER,
    "/repos/{repo}/tests": READER,
    "/repos/{repo}/tests/history?test=Conv.Pads": READER,
    "/repos/{repo}/trends": READER,
    "/repos/{repo}/badges/{flow}.svg": READER,
    "/repos/{repo}/start": USER,
    "/runs/{run_id}": READER,
    "/runs/{run_id}/failures": READER,
    "/runs/{run_id}/artifacts": READER,
    "/jobs/{job_id}": READER,
    "/jobs/{job_id}/tests": READER,
    "/jobs/{job_id}/artifacts": READER,
    "/jobs/{job_id}/artifacts/{path}": READER,
    "/jobs/{job_id}/preview/{path}": READER,
    "/attempts/{attempt_id}/lines?start=0&end=99&at=0": READER,
    "/attempts/{attempt_id}/matches?q=FAILED": READER,
    "/attempts/{attempt_id}/log": READER,
    "/attempts/{attempt_id}/summary": READER,
    "/schedules": READER,
    "/lab": USER,
    "/static/{name}": ANYONE,
    "/favicon.ico": ANYONE,
}
FORMS = {
    "/repos/{repo}/start": USER,
    "/runs/{run_id}/cancel": USER,
    "/runs/{run_id}/rerun": USER,
    "/runs/{run_id}/bisect": USER,
    "/runs/{run_id}/approve": ADMIN,
    "/repos/{repo}/tests/mute?test=Conv.Pads": ADMIN,
    "/repos/{repo}/tests/unmute?test=Conv.Pads": ADMIN,
    "/lab/reserve?serial=spare": USER,
    "/lab/release?serial=spare": USER,
    "/lab/quarantine?serial=spare": ADMIN,
    "/lab/restore?serial=spare": ADMIN,
    "/lab/workers/{action}?name=lab": ADMIN,
    "/schedules/{action}?repo=project&flow=nightly": ADMIN,
}
TESTED_BELOW = {"/sign-in", "/sign-out", "/previews/{job_id}/{ticket}/{path}"}
WITH_A_PROVIDER = {"/sign-in/start", "/sign-in/callback", "/login"}
"""These are in test_signin.py."""


@pytest.fixture(scope="module")
def names(scene):
    return {
        "repo": "project",
        "flow": "ci",
        "number": scene.pull,
        "run_id": scene.run.id,
        "job_id": scene.build.id,
        "attempt_id": scene.test.attempts[0].id,
        "path": "docs/index.html",
        "name": "pages.css",
        "action": "resume",
    }


def test_the_tables_hold_every_route():
    routes = [route for part in web.PARTS for route in part.router.routes]
    for method, table in (("GET", PAGES), ("POST", FORMS)):
        served = {route.path.replace(":path", "") for route in routes if method in route.methods}
        assert served - TESTED_BELOW - WITH_A_PROVIDER == {path.partition("?")[0] for path in table}


@pytest.mark.parametrize("is_public", [False, True])
@pytest.mark.parametrize("role", [None, "worker", "user", "admin"])
def test_pages_by_role(site, names, request, role, is_public):
    if is_public:
        request.getfixturevalue("public")
    visitor = site.visitor(role)
    level = {"user": USER, "admin": ADMIN}.get(role, READER if is_public else ANYONE)
    got = {path: visitor.get(path.format(**names)).status_code for path in PAGES}
    assert got == {path: 200 if level >= need else 401 for path, need in PAGES.items()}


@pytest.mark.parametrize("role", [None, "worker", "user", "admin"])
def test_forms_by_role(site, names, public, role):
    visitor = site.visitor(role)
    level = {"user": USER, "admin": ADMIN}.get(role, READER)
    for path, need in FORMS.items():
        status = visitor.post(path.format(**names)).status_code
        if level >= need:
            assert status in (303, 400, 404, 409), path
        else:
            assert status == (401 if level == READER else 403), path


def stored(farm):
    with farm.read() as db:
        return list(dump.dump(db))


@pytest.fixture
def other_repo(hub, monkeypatch, tmp_path):
    other = Repo(tmp_path / "other")
    other.commit({"README": "other"})
    monkeypatch.setitem(hub.farm.config.repos, "other", RepoConfig(clone=str(other.path)))


def test_an_admin_of_another_repository_sees_and_changes_nothing(hub, site, names, other_repo):
    hub.trigger(inputs={"note": "holds a slot"})
    hub.trigger("nightly")
    outsider = site.visitor("admin", repos=["other"])
    before = stored(site.farm)
    shown = set()
    for path, need in PAGES.items():
        for repo in ("project", "other"):
            response = outsider.get(path.format(**names | {"repo": repo}))
            if need != ANYONE:
                assert not re.search("project|Relu|soak|/(runs|jobs)/[0-9]", response.text), path
            if response.status_code != 403 and repo == "project":
                shown.add(path)
    assert shown == {"/", "/schedules", "/lab", "/static/{name}", "/favicon.ico"}
    taken = {path for path in FORMS if outsider.post(path.format(**names)).status_code != 403}
    assert taken == {"/lab/reserve?serial=spare", "/lab/release?serial=spare"}
    assert stored(site.farm) == before


def test_an_admin_of_one_repository_has_its_pages_and_forms(site, names):
    admin = site.visitor("admin", repos=["project"])
    assert {admin.get(path.format(**names)).status_code for path in PAGES} == {200}
    refused = {path for path in FORMS if admin.post(path.format(**names)).status_code == 403}
    assert refused == {path for path in FORMS if FORMS[path] == ADMIN and path.startswith("/lab")}
    assert "Pause" in admin.read("/schedules")
    assert "/drain" not in admin.html("/lab")


def test_a_public_repository_can_only_be_read_with_anothers_role(site, names, public, other_repo):
    outsider = site.visitor("admin", repos=["other"])
    assert "Start a flow" not in outsider.read("/repos/project")
    assert "Rerun" not in outsider.read("/runs/{run_id}".format(**names))
    assert outsider.post("/runs/{run_id}/rerun".format(**names)).status_code == 403


def test_a_workers_token_opens_no_page_as_a_header_either(site, names):
    for role, expected in (("worker", 403), ("user", 200)):
        headers = {"Authorization": f"Bearer {site.token(f'header-{role}', role)}"}
        path = "/jobs/{job_id}/artifacts/{path}".format(**names)
        assert site.visitor().get(path, headers=headers).status_code == expected


def test_no_form_works_without_its_own_sessions_token(site, names):
    admin, other = site.visitor("admin"), site.visitor("admin")
    with site.farm.read() as db:
        before = runs.search(db)
    for path in [*FORMS, "/sign-in", "/sign-out"]:
        for token in ("", "é", other.form_token()):
            response = admin.session.post(site.url + path.format(**names), {"csrf": token})
            assert response.status_code == 403, path
            assert "reload its page" in response.text
    with site.farm.read() as db:
        assert runs.search(db) == before


def test_signing_in_needs_the_cookie_that_the_form_came_with(site):
    fields = {"csrf": site.visitor().form_token(), "token": site.token("lured", "user")}
    assert site.visitor().session.post(f"{site.url}/sign-in", fields).status_code == 403


def test_the_cookie_is_guarded_and_is_not_the_token(site, monkeypatch):
    token, visitor = site.token("guarded", "user"), site.visitor()
    cookie = visitor.sign_in(f" {token}\n").headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert token not in cookie
    assert visitor.get("/api/v1/runs").status_code == 401

    stranger = site.visitor()
    fields = {"csrf": stranger.form_token(), "token": token}
    monkeypatch.setattr(site.farm, "url", "https://ci.example.org/ci")
    response = stranger.session.post(f"{site.url}/sign-in", fields, allow_redirects=False)
    assert "Secure" in response.headers["Set-Cookie"]
    assert response.headers["Location"] == "/ci/"
    addresses = re.findall(r'(?:href|src|action)="(/[^"]*)', visitor.html("/runs/1"))
    assert {address[:4] for address in addresses} == {"/ci/"}


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/runs/1%3Fa%3Db", "/runs/1?a=b"),
        ("https://elsewhere.example/", "/"),
        ("//elsewhere.example", "/"),
        ("/%5Celsewhere.example", "/"),
        ("/%09/elsewhere.example", "/"),
        ("/%0D%0AX:%20y", "/"),
    ],
)
def test_signing_in_leads_only_to_this_site(site, wanted, reached):
    visitor = site.visitor("user")
    assert visitor.sign_in(visitor.token, f"?next={wanted}").headers["Location"] == reached
    assert visitor.get(f"/sign-in?next={wanted}").headers["Location"] == reached


def test_a_wrong_token_is_told_so(site):
    response = site.visitor().sign_in("rigci_guess")
    assert response.status_code == 401
    assert "wrong or revoked" in response.text


def test_a_session_ends_by_signing_out_by_age_and_with_its_token(hub, site, monkeypatch):
    leaver, revoked, old = site.visitor("user"), site.visitor("user", "gone"), site.visitor("user")
    leaver.post("/sign-out")
    with site.farm.write() as db:
        tokens.revoke(db, "gone", actor="test", now=hub.time)
    site.token("gone", "admin")
    assert [one.get("/lab").status_code for one in (leaver, revoked, old)] == [401, 401, 200]
    monkeypatch.setattr(hub, "time", hub.time + timedelta(days=15))
    assert old.get("/lab").status_code == 401


def test_a_previews_ticket_opens_one_jobs_files_while_its_token_lasts(hub, site, scene):
    page = site.visitor("user", "viewer").html(f"/jobs/{scene.build.id}/preview/docs/")
    ticket = re.search(r'src="/previews/\d+/([^/]+)/docs/index.html"', page)[1]
    stranger = site.visitor()

    def status(job, with_ticket=ticket):
        return stranger.get(f"/previews/{job}/{with_ticket}/docs/app.js").status_code

    response = stranger.get(f"/previews/{scene.build.id}/{ticket}/docs/index.html")
    assert response.headers["Content-Security-Policy"].startswith(
        "sandbox allow-scripts allow-downloads;"
    )
    assert (status(scene.build.id), status(1), status(scene.build.id, "a.b.c")) == (200, 403, 403)
    assert stranger.get("/lab", cookies={"rigci": ticket}).status_code == 401
    with site.farm.write() as db:
        tokens.revoke(db, "viewer", actor="test", now=hub.time)
    assert status(scene.build.id) == 403


def test_strangers_see_nothing_of_a_private_repository_beside_a_public_one(hub, site, monkeypatch):
    repos = hub.farm.config.repos
    monkeypatch.setitem(repos, "docs", repos["project"].model_copy(update={"public": True}))
    stranger = site.visitor()
    for path in ("/", "/schedules", "/repos/docs/tests?q=Conv", "/repos/docs/runs"):
        assert "project" not in stranger.html(path)
        assert "Conv.Pads" not in stranger.read(path)


def test_without_a_config_the_owner_needs_no_sign_in(hub, scene, monkeypatch):
    monkeypatch.setattr(hub.farm, "url", hub.farm.url)
    monkeypatch.delitem(hub.farm.config.repos, "project")
    with serving(hub.farm, open_to_owner=True) as local:
        owner = Visitor(local.url)
        assert "project board" in owner.read("/")
        assert "Pad in place" in owner.read("/repos/project")
        assert "Rerun" not in owner.read(f"/runs/{scene.run.id}")
        frame = re.search(r'src="(/previews[^"]+)', owner.html("/jobs/1/preview/docs/"))[1]
        assert "Manual" in owner.read(frame)

        elsewhere = owner.get("/", headers={"Host": "elsewhere.example"})
        assert elsewhere.status_code == 403
        assert "Pad in place" not in words(elsewhere.text)
        forged = owner.session.post(f"{local.url}/lab/workers/drain?name=lab")
        assert forged.status_code == 403
