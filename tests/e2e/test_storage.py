"""Two servers with PostgreSQL, Redis and S3, and no shared folder, behind a load balancer."""

import html
import json
import random
import re
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import urljoin

import psycopg
import pytest

from rigci import Client
from tests.balancer import Balancer
from tests.e2e.farm import Farm
from tests.gitea import PASSWORD, running_gitea
from tests.orchestrator.web.site import Visitor
from tests.proxy import Proxy
from tests.repos import Repo
from tests.rigci.commands import runner
from tests.waiting import until

LARGE = 9_000_000


def sign_in_at(gitea, url):
    """The servers' `sign-in`, and its secret."""
    gitea.call("site", "POST", "/admin/users/maintainer/orgs", username="acme")
    app = {"name": "ci", "confidential_client": True, "redirect_uris": [f"{url}/sign-in/callback"]}
    app = gitea.call("site", "POST", "/user/applications/oauth2", **app)
    client = {"client-id": app["client_id"], "client-secret-env": "CLIENT_SECRET"}
    return {"oidc": gitea.url, "users": ["acme"], **client}, app["client_secret"]


@pytest.fixture(scope="module")
def lab(tmp_path_factory, postgres, postgres_schema, seaweed):
    top = tmp_path_factory.mktemp("storage")
    repo = Repo(top / "project")
    repo.commit({"README": ""})
    with ExitStack() as stack:
        store, balancer = (
            stack.enter_context(closing(one)) for one in (Proxy(seaweed.port), Balancer())
        )
        storage = seaweed.storage(store.url)
        database = postgres.new_database(like=postgres_schema)
        settings = {"database_url": database, "storage": storage, "url": balancer.url}
        settings["sign-in"], secret = sign_in_at(stack.enter_context(running_gitea()), balancer.url)
        env = seaweed.variables | {"CLIENT_SECRET": secret}
        farm = stack.enter_context(Farm(top / "farm", {"project": repo.path}, env=env, **settings))
        other = farm.add_server("other", start=False, data="./its-own").start(wait=False)
        worker = farm.add_worker("w", server=balancer.url, start=False)
        worker.env = {"RIGCI_TOKEN": worker.env["RIGCI_TOKEN"]}
        balancer.ports = [farm.port]
        worker.start()
        other.wait_until_ready()
        balancer.ports.append(int(other.url.rpartition(":")[2]))
        client = stack.enter_context(Client(balancer.url, farm.admin_token))
        parts = {"farm": farm, "other": other, "balancer": balancer, "store": store}
        yield SimpleNamespace(**parts, repo=repo, client=client, url=balancer.url)
        for service in (farm.server, other, worker):
            assert not [word for word in ("X-Amz", "Traceback") if word in service.output()]
        assert not list(farm.folder.glob("*/artifacts")) + list(farm.folder.glob("*/logs"))


def start(lab, tmp_path, make="true", **keys):
    """A job hands a large file and a small one to the next."""
    (large := tmp_path / "large").write_bytes(random.Random(str(tmp_path)).randbytes(LARGE))
    steps = [{"run": f"cp {large} large; echo small > small; {make}"}]
    use = {"needs": "make", "steps": [{"run": f"cmp large {large}; grep small small"}]}
    jobs = {"make": {"steps": steps, "artifacts": ["large", "small"], **keys}, "use": use}
    lab.repo.commit({".rigci/ci.yml": json.dumps({"jobs": jobs})})
    return lab.client.trigger("project", "ci")["id"]


def log_of(lab, run, job=0):
    attempts = lab.client.run(run)["jobs"][job]["attempts"]
    return b"".join(lab.client.log(attempts[-1]["id"])) if attempts else b""


def test_any_request_may_land_on_either_server(lab, tmp_path):
    wait = f"seq 300000; echo so-far; until test -e {tmp_path}/go; do sleep 0.05; done"
    run = start(lab, tmp_path, wait, cache={"paths": "small", "key": "k"})
    live = until(lambda: (log := log_of(lab, run)).endswith(b"so-far\n") and log)
    assert log_of(lab, run) == live
    (tmp_path / "go").touch()
    report = lab.client.wait(run)
    assert report["status"] == "passed"
    assert b"saved the cache" in log_of(lab, run)
    signed = [line for line in map(str, lab.store.requests) if "X-Amz-Signature" in line]
    assert [sum(method in line for line in signed) for method in ("PUT", "GET")] == [2, 1]

    def tails():
        with psycopg.connect(lab.farm.settings["database"]) as db:
            return db.execute("SELECT 1 FROM log_pieces WHERE key IS NULL").fetchall()

    until(lambda: not tails(), what="the logs to reach the store")
    large = next(one for one in lab.client.artifacts(run) if one["path"] == "large")
    lab.client.download(large, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == (tmp_path / "large").read_bytes()
    person = Visitor(lab.url)
    person.sign_in(lab.farm.admin_token)
    for _ in "ab":
        assert "299999" in person.read(f"/jobs/{report['jobs'][0]['id']}?line=300000")
        assert "ci" in person.read("/repos/project")


def test_an_outage_of_the_store_loses_nothing_and_passes_nothing(lab, tmp_path):
    lab.store.cut()
    run = start(lab, tmp_path, "echo made")
    until(lambda: b"Keep the artifacts" in log_of(lab, run))
    until(lambda: "cannot use the store" in lab.farm.workers["w"].output())
    assert [job["status"] for job in lab.client.run(run)["jobs"]] == ["running", "queued"]
    lab.store.heal()
    report = lab.client.wait(run)
    assert (report["status"], len(report["jobs"][0]["attempts"])) == ("passed", 1)


def test_a_worker_that_fails_to_reach_the_store_goes_on_through_the_servers(lab, tmp_path):
    for pattern in (r"PUT \S+partNumber=2\S+X-Amz-Signature", r"GET \S+X-Amz-Signature"):
        lab.store.break_once(pattern, after=0)
    report = lab.client.wait(start(lab, tmp_path))
    assert (report["status"], lab.store.armed) == ("passed", [])
    assert "so files go through the server" in lab.farm.workers["w"].output()


def test_a_try_runs_whichever_server_took_it_in(lab, tmp_path, monkeypatch, capsys):
    """The second rests on a large file of the first, which only the first's server was sent."""
    lab.repo.commit({".rigci/ci.yml": "jobs: {look: {steps: [run: cat note; wc -c large]}}"})
    lab.repo.git("clone", "-q", ".", str(desk := tmp_path / "desk"))
    (desk / "large").write_bytes(random.Random(1).randbytes(50_000))
    monkeypatch.chdir(desk)
    monkeypatch.setenv("RIGCI_TOKEN", lab.farm.admin_token)
    for number, url in enumerate((lab.farm.url, lab.other.url, lab.url)):
        (desk / "note").write_text(f"edit {number}\n")
        monkeypatch.setenv("RIGCI_URL", url)
        # The worker gets the files from the server that was not sent them.
        with monkeypatch.context() as patch:
            ports = [port for port in lab.balancer.ports if not url.endswith(f":{port}")]
            patch.setattr(lab.balancer, "ports", ports)
            tried = runner(capsys)("try", "ci", "--json")
        assert tried.status == 0, tried.err
        assert f"edit {number}\n50000 large".encode() in log_of(lab, tried.json["id"])


def test_a_sign_in_spans_both_servers_and_a_start_while_the_store_is_out(lab):
    def submit(page, **fields):
        action, form = re.findall(r'(?s)<form[^>]*action="([^"]*)"(.*?)</form>', page.text)[-1]
        hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)', form))
        fields = {name: html.unescape(value) for name, value in hidden.items()} | fields
        return person.session.post(urljoin(page.url, action), fields, allow_redirects=False)

    person = Visitor(lab.farm.url)
    provider = person.get("/sign-in/start?next=/lab").headers["Location"]
    submit(person.session.get(provider), user_name="maintainer", password=PASSWORD)
    back = submit(person.session.get(provider), granted="true").headers["Location"]
    person.url = lab.other.url
    assert person.get(back.removeprefix(lab.url)).headers["Location"] == "/lab"
    lab.store.cut()
    lab.farm.server.restart()
    for person.url in (lab.farm.url, lab.other.url):
        assert "maintainer" in person.html("/repos/project")
    csrf = {"csrf": person.form_token()}
    assert person.session.post(f"{lab.farm.url}/sign-out", csrf).history[0].status_code == 303
    lab.store.heal()
