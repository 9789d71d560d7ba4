"""Signing in through a real Gitea in Chromium, and through the stand-in for GitHub."""

import contextlib
import io
import json
import re
import stat
import subprocess
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from rigci import Client
from rigci.doctor.checks import TroubleError
from rigci.doctor.server import checks
from rigci.flows.errors import ConflictError, InputError
from rigci.orchestrator.api.people import FRESH, GRACE, people_of
from rigci.orchestrator.config.server import load_config
from rigci.orchestrator.store import audit, dump, tokens
from tests.e2e.farm import RIGCI
from tests.gitea import PASSWORD, running_gitea
from tests.github import CLIENT_ID, CLIENT_SECRET, RefusalError, running_github
from tests.orchestrator.harness import Rig
from tests.orchestrator.hub import flow
from tests.orchestrator.web.site import PATIENCE_MS, serving, words
from tests.rigci.commands import runner

STALE = FRESH + timedelta(seconds=1)
CLIENT = {"client-id": CLIENT_ID, "client-secret-env": "CLIENT_SECRET"}


@contextlib.contextmanager
def site_with(folder, sign_in, repo_config, database=None):
    config = {"sign_in": sign_in, "repos": {"project": {"clone": "project", **repo_config}}}
    with contextlib.closing(Rig(folder, database, repo_config, **config)) as rig:
        rig.repo.commit({".rigci/ci.yml": flow()})
        with serving(rig.farm) as site:
            site.rig = rig
            yield site


def trail(site):
    with site.farm.read() as db:
        return [(one.actor, one.action, one.subject) for one in audit.newest(db, 100)]


def doctors_word(folder, sign_in):
    (folder / "doctor.yml").write_text(json.dumps({"sign-in": sign_in, "listen": "127.0.0.1:0"}))
    (probe,) = [one for one in checks(load_config(folder / "doctor.yml")) if one.name == "sign-in"]
    return probe.look()


@pytest.fixture(scope="module")
def gitea():
    with running_gitea() as gitea:
        gitea.call("site", "POST", "/orgs", username="acme", visibility="private")
        gitea.teams = {}
        for team, members in {"ci": ["maintainer"], "runtime": ["reviewer"]}.items():
            made = gitea.call(
                "site",
                "POST",
                "/orgs/acme/teams",
                name=team,
                units=["repo.code"],
                permission="read",
            )
            gitea.teams[team] = f"/teams/{made['id']}/members"
            for member in members:
                gitea.call("site", "PUT", f"{gitea.teams[team]}/{member}")
        yield gitea


@pytest.fixture
def farm(gitea, tmp_path, monkeypatch):
    apps = "/user/applications/oauth2"
    fields = {"name": "rigci", "confidential_client": True}
    app = gitea.call("site", "POST", apps, redirect_uris=["http://127.0.0.1/"], **fields)
    sign_in = CLIENT | {"oidc": gitea.url, "client-id": app["client_id"], "admins": ["acme:ci"]}
    # The redirect's port is known only once the site listens, and changing it renews the secret.
    monkeypatch.setenv("CLIENT_SECRET", "later")
    with site_with(tmp_path, sign_in, {"users": ["acme:runtime"]}) as site:
        uris = [f"{site.url}/sign-in/callback"]
        app = gitea.call("site", "PATCH", f"{apps}/{app['id']}", redirect_uris=uris, **fields)
        monkeypatch.setenv("CLIENT_SECRET", app["client_secret"])
        people_of.cache_clear()
        site.settings = sign_in
        yield site


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        context.route("**/assets/**", lambda route: route.abort())  # Gitea's own scripts are slow.
        yield context.new_page()


def sign_in_at_gitea(page, user):
    page.get_by_role("link", name="Sign in with 127.0.0.1").click()
    page.locator("#user_name").fill(user)
    page.locator("#password").fill(PASSWORD)
    page.locator("#password").press("Enter")
    page.locator("#authorize-app").click()


def test_a_person_signs_in_acts_by_name_and_loses_the_role_with_the_group(gitea, farm, page):
    page.goto(f"{farm.url}/schedules?x=1")
    sign_in_at_gitea(page, "maintainer")
    expect(page.locator("header.top")).to_contain_text("maintainer")
    assert page.url == f"{farm.url}/schedules?x=1"
    farm.rig.worker("lab")
    farm.rig.time += STALE
    page.goto(f"{farm.url}/lab")
    page.get_by_role("button", name="Drain").click()
    expect(page.locator("#workers")).to_contain_text("by maintainer")
    assert trail(farm) == [("maintainer", "drain", "lab"), ("maintainer", "sign-in", "browser")]

    gitea.call("site", "PUT", f"{gitea.teams['runtime']}/maintainer")
    gitea.call("site", "DELETE", f"{gitea.teams['ci']}/maintainer")
    farm.rig.time += STALE
    assert page.goto(f"{farm.url}/lab").status == 200
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)

    gitea.call("site", "DELETE", f"{gitea.teams['runtime']}/maintainer")
    farm.rig.time += STALE
    assert page.goto(f"{farm.url}/lab").status == 401
    assert trail(farm)[0] == ("rigci", "sign-out", "maintainer")
    page.get_by_role("link", name="Sign in with").click()
    expect(page.get_by_role("alert")).to_contain_text("maintainer is in no group that has a role")


def test_the_command_line_signs_in_through_a_browser_elsewhere(
    gitea, farm, page, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))
    rigci, pipes = runner(capsys), {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*RIGCI, "login", farm.url, "--no-browser"], text=True, **pipes) as login:
        try:
            asked, _, link = (login.stderr.readline().strip() for _ in range(3))
            page.goto(link)
            sign_in_at_gitea(page, "reviewer")
            expect(page.locator("main")).to_contain_text(re.search(r"\w{4}-\w{4}", asked)[0])
            page.get_by_role("button", name="Confirm").click()
            assert "as reviewer, with the role user in project" in login.communicate(timeout=90)[0]
        finally:
            login.kill()
    stored = tmp_path / "home" / "logins" / "tokens.json"
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600
    token = json.loads(stored.read_text())[farm.url]
    assert rigci("trigger", "project", "ci", "--json").json["actor"] == "reviewer"
    assert "needs the role admin" in rigci("audit").err
    elsewhere = Client(farm.url.replace("127.0.0.1", "localhost"))
    with elsewhere, pytest.raises(Client.NotAllowedError, match="needs a token"):
        elsewhere.runs()
    bearer = {"Authorization": f"Bearer {token}"}
    assert farm.visitor().get(f"/login?for={'0' * 64}", headers=bearer).status_code == 403

    assert rigci("logout").status == 0
    assert token not in stored.read_text()
    assert farm.visitor().get("/api/v1/runs", headers=bearer).status_code == 401
    assert page.goto(f"{farm.url}/lab").status == 200

    # Only the browser that began a sign-in can end it, with the nonce and verifier that it had.
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()

    def hop(address):
        return page.request.get(address, max_redirects=0).headers["location"]

    for key, complaint in (("nonce", "nonce"), ("code_challenge", "PKCE")):
        start = hop(f"{farm.url}/sign-in/start").replace(f"{key}=", f"{key}=x")
        refusal = page.request.get(hop(start))
        assert (refusal.status, complaint in refusal.text()) == (403, True), words(refusal.text())
    callback = hop(hop(f"{farm.url}/sign-in/start?next=//elsewhere.example"))
    assert "another browser" in farm.visitor().session.get(callback).text
    assert hop(callback) == "/"

    gitea.call("site", "PATCH", "/admin/users/reviewer", login_name="reviewer", prohibit_login=True)
    farm.rig.time += STALE
    assert page.goto(f"{farm.url}/lab").status == 401


def test_the_doctor_tries_the_secret(farm, tmp_path, monkeypatch):
    assert "/sign-in/callback" in doctors_word(tmp_path, farm.settings)
    with pytest.raises(TroubleError):
        doctors_word(tmp_path, farm.settings | {"client-id": "unknown"})
    monkeypatch.setenv("CLIENT_SECRET", "wrong")
    with pytest.raises(TroubleError, match="secret"):
        doctors_word(tmp_path, farm.settings)


@pytest.fixture
def github(monkeypatch):
    monkeypatch.setenv("CLIENT_SECRET", CLIENT_SECRET)
    with running_github(enterprise=True) as github:
        github.teams = {"Ada": [*(f"big/t{n}" for n in range(100)), "Acme/ci"], "bob": ["acme/x"]}
        github.teams["eve"] = ["evil/ci"]
        github.settings = CLIENT | {"github": github.api.removesuffix("/api/v3"), "admins": "ci"}
        yield github


@pytest.fixture
def hub_site(github, tmp_path, request):
    database = (
        request.getfixturevalue("database_url") if "database_url" in request.fixturenames else None
    )
    repo = {"users": ["acme/*"], "forge": github.forge_settings()}
    with site_with(tmp_path, github.settings, repo, database) as site:
        yield site


def through_github(github, site, login):
    github.visitor, visitor = login, site.visitor()
    visitor.landed = visitor.session.get(f"{site.url}/sign-in/start?next=/lab")
    return visitor


def test_githubs_teams_give_roles(github, hub_site):
    hub_site.rig.worker("lab")
    ada, bob, eve = (through_github(github, hub_site, login) for login in ("Ada", "bob", "eve"))
    assert [urlsplit(one.landed.url).path for one in (ada, bob)] == ["/lab", "/lab"]
    assert ("Drain" in ada.read("/lab"), "Drain" in bob.read("/lab")) == (True, False)
    assert (eve.landed.status_code, eve.get("/lab").status_code) == (403, 401)
    with hub_site.farm.read() as db:
        assert "gho_" not in str(list(dump.dump(db)))

    cookie = ada.session.cookies["rigci"]
    ada.post("/sign-out")
    assert ada.get("/lab", cookies={"rigci": cookie}).status_code == 401
    github.people.clear()
    hub_site.rig.time += STALE
    assert bob.get("/lab").status_code == 401


def test_a_session_outlasts_only_a_short_outage(github, hub_site):
    def down(*_):
        raise RefusalError(502, "Server Error")

    bob = through_github(github, hub_site, "bob")
    github.trouble = down
    hub_site.rig.time += STALE
    asked = len(github.requests)
    assert [bob.get("/lab").status_code for _ in range(3)] == [200] * 3
    assert len(github.requests) == asked + 1
    hub_site.rig.time += GRACE
    assert bob.get("/lab").status_code == 401
    github.trouble = None
    hub_site.rig.time += STALE
    assert bob.get("/lab").status_code == 200
    hub_site.rig.time += timedelta(days=14)
    assert bob.get("/lab").status_code == 401


def test_no_two_callers_ever_share_a_name(database_url, github, hub_site):
    hub_site.token("ada", "user")
    ada, bob = (through_github(github, hub_site, login) for login in ("Ada", "bob"))
    github.teams["Bob"] = ["acme/x"]
    namesake = through_github(github, hub_site, "Bob")
    through_github(github, hub_site, "Ada")
    assert [actor for actor, *_ in trail(hub_site)[:4]] == ["Ada#2", "Bob#2", "bob", "Ada#2"]
    with pytest.raises(ConflictError, match="bob is a person"):
        hub_site.token("bob", "admin")
    with hub_site.farm.write() as db:
        for name in ("ada", "bob"):
            tokens.revoke(db, name, actor="test", now=hub_site.rig.time)
    assert [one.get("/lab").status_code for one in (ada, bob, namesake)] == [200, 401, 200]


def test_a_farm_without_a_provider_takes_a_token(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))
    rigci = runner(capsys)
    with site_with(tmp_path, None, {}) as site:
        for token, status in (("", 2), ("rigci_wrong", 3), (site.token("ada", "user"), 0)):
            monkeypatch.setattr("sys.stdin", io.StringIO(f"{token}\r\n"))
            assert rigci("login", f"{site.url}/").status == status
        assert rigci("trigger", "project", "ci").status == 0
        with site.farm.write() as db:
            tokens.revoke(db, "ada", actor="test", now=site.rig.time)
        assert f"run `rigci login {site.url}`" in rigci("runs").err
        monkeypatch.setenv("RIGCI_URL", "")
        assert rigci("runs", "--json").json == []
        assert [rigci("logout", site.url).status for _ in range(2)] == [0, 2]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("sign-in: {CLIENT, users: a}", "either `oidc`"),
        ("sign-in: {CLIENT, github: false, users: a}", "either `oidc`"),
        ("sign-in: {CLIENT, oidc: 'https://id.example.org'}", "nobody could sign in"),
        ("sign-in: {CLIENT, github: true, users: [ci]}", "as ORG/ci"),
        ("sign-in: {CLIENT, github: true, users: a/b, groups-claim: x}", "GitHub has teams"),
        ("repos: {a: {clone: a, admins: ci}}", "need `sign-in`"),
    ],
)
def test_a_config_that_would_let_in_nobody_or_anybody_is_refused(tmp_path, text, complaint):
    (tmp_path / "server.yml").write_text(
        text.replace("CLIENT", "client-id: a, client-secret-env: B")
    )
    with pytest.raises(InputError, match=f"server.yml:1.*{complaint}"):
        load_config(tmp_path / "server.yml")
