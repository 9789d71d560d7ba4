"""Two servers with PostgreSQL, Redis and S3, and no shared folder, behind a load balancer."""

import json
import random
from contextlib import ExitStack, closing
from types import SimpleNamespace

import psycopg
import pytest

from rigci import Client
from tests.balancer import Balancer
from tests.e2e.farm import Farm
from tests.orchestrator.web.site import Visitor
from tests.proxy import Proxy
from tests.repos import Repo
from tests.waiting import until

LARGE = 9_000_000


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
        farm = stack.enter_context(
            Farm(top / "farm", {"project": repo.path}, env=seaweed.variables, **settings)
        )
        other = farm.add_server("other", start=False, data="./its-own").start(wait=False)
        worker = farm.add_worker("w", server=balancer.url, start=False)
        worker.env = {"RIGCI_TOKEN": worker.env["RIGCI_TOKEN"]}
        balancer.ports = [farm.port]
        worker.start()
        other.wait_until_ready()
        balancer.ports.append(int(other.url.rpartition(":")[2]))
        client = stack.enter_context(Client(balancer.url, farm.admin_token))
        yield SimpleNamespace(
            farm=farm, repo=repo, store=store, storage=storage, client=client, url=balancer.url
        )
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
