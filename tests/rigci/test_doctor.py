import json
import shutil
import socket
from contextlib import closing

import pytest
from sqlalchemy import text

from rigci.commands.operate import create_token
from rigci.orchestrator.store.database import Database
from rigci.orchestrator.store.migrations import migrate
from tests.board import Board
from tests.e2e.farm import Service
from tests.github import TOKEN, running_github
from tests.orchestrator.api.served import served
from tests.phone import Lab
from tests.programs import need
from tests.rigci.commands import runner, state_of
from tests.waiting import accepts, free_port

PASSWORD = "open-sesame"
PATIENT = {"health": {"timeout": "50s"}}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    port = free_port()
    command = [need("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    log = tmp_path_factory.mktemp("redis") / "redis.log"
    redis = Service([*command, "--requirepass", PASSWORD], log, lambda: accepts(port))
    with closing(redis.start()):
        yield f"redis://:{PASSWORD}@127.0.0.1:{port}/0"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with served(tmp_path_factory.mktemp("doctor")) as api:
        yield api


@pytest.fixture
def doctor(capsys, tmp_path):
    """Returns the checks that are not `ok`, each as its state, detail and remedy in one text."""

    def examine(config):
        file = tmp_path / "config.yml"
        file.write_text(json.dumps(config))
        before = state_of(tmp_path)
        done = runner(capsys)("doctor", "--config", file, "--json")
        assert state_of(tmp_path) == before
        assert PASSWORD not in done.out + done.err
        amiss = [check for check in done.json["checks"] if check["state"] != "ok"]
        assert all(check["remedy"] for check in amiss)
        failed = any(check["state"] == "failed" for check in amiss)
        assert (done.status, done.json["ok"]) == ((3, False) if failed else (0, True))
        return {one["check"]: "{state}: {detail}; {remedy}".format(**one) for one in amiss}

    return examine


@pytest.fixture(autouse=True)
def roomy_disk(monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=10**10)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


@pytest.fixture
def server(broker, repo):
    repo.commit()
    return {"listen": "127.0.0.1:0", "broker": broker, "repos": {"r": {"clone": "project"}}}


@pytest.fixture
def worker(broker, api, monkeypatch):
    monkeypatch.setenv("RIGCI_TOKEN", api.tokens["worker"])
    return {"name": "worker", "server": api.url, "broker": broker, "containers": "none"}


def only(found, check, words):
    assert list(found) == [check], found
    assert words in found[check]


def test_a_sound_server(doctor, server, unmigrated_url):
    assert doctor(server | ({"database": unmigrated_url} if unmigrated_url else {})) == {}


def test_what_is_wrong_with_a_server(doctor, server, broker):
    def with_repo(**keys):
        return doctor(server | {"repos": {"r": {"clone": "project", **keys}}})

    closed = f"127.0.0.1:{free_port()}"
    only(doctor(server | {"broker": f"redis://:{PASSWORD}@{closed}"}), "broker", "start Redis")
    only(doctor(server | {"broker": broker.replace(PASSWORD, "x")}), "broker", "wants a password")
    only(doctor(server | {"database": f"postgresql://a:{PASSWORD}@{closed}/b"}), "database", closed)
    only(doctor(server | {"data": "config.yml/data"}), "disk", "is not a folder")
    only(with_repo(clone="nowhere"), "repo r", "is not a git repository")
    only(with_repo(**{"default-branch": "trunk"}), "repo r", "has no branch trunk")
    unset = with_repo(secrets={"KEY": {"value-env": "NOT_SET_HERE"}})
    only(unset, "variables", "NOT_SET_HERE (`repos.r.secrets.KEY.value-env`)")


def test_a_port_that_cannot_be_had(doctor, server, monkeypatch):
    monkeypatch.setattr("rigci.doctor.server.NETWORK_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        only(doctor(server | {"listen": listen}), "listen", "already in use")


def test_a_database_of_a_newer_release(doctor, server, tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('newer')}/rigci.db"
    with closing(Database(url)) as database:
        migrate(database)
        with database.write() as db:
            db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    only(doctor(server | {"database": url}), "database", "upgrade rigci")


def test_a_forge_is_only_read(doctor, server, monkeypatch):
    monkeypatch.setenv("GH_HOOK_SECRET", "hook-secret")
    with running_github() as github:
        server["repos"]["r"]["forge"] = github.forge_settings()
        monkeypatch.setenv("GH_TOKEN", TOKEN)
        assert doctor(server) == {}
        monkeypatch.setenv("GH_TOKEN", PASSWORD)
        only(doctor(server), "forge r", "401")
        assert github.writes == []


def test_a_worker_without_bubblewrap_or_its_container_engine(doctor, worker, tmp_path, monkeypatch):
    assert doctor(worker | {"containers": "podman"}) == {}
    (tmp_path / "git").symlink_to(need("git"))
    monkeypatch.setenv("PATH", str(tmp_path))
    only(doctor(worker), "sandbox", "bubblewrap is not installed; install bubblewrap")
    only(
        doctor(worker | {"wrapper": ["./git"], "containers": "podman"}),
        "containers",
        "podman is not",
    )


def test_what_is_wrong_with_a_worker(doctor, worker, api, monkeypatch):
    assert doctor(worker) == {}
    only(doctor(worker | {"name": "lab-2"}), "server", "is for the worker worker, not lab-2")
    only(doctor(worker | {"server": f"http://127.0.0.1:{free_port()}"}), "server", "cannot reach")
    only(doctor(worker | {"server": f"{api.url}/x"}), "server", "does not answer as rigci")
    only(doctor(worker | {"min-free": "1TB"}), "disk", "failed: 10.0 GB free")
    assert doctor(worker | {"forks": True}) == {}
    only(doctor(worker | {"sandbox": "none"}), "sandbox", "warning: jobs have no sandbox")
    only(doctor(worker | {"forks": True, "fork-mounts": "/no/sdk"}), "forks", "/no/sdk does not")
    device = {"kind": "virtual", "serial": "sim", "emulator": "no-such-qemu"}
    only(doctor(worker | {"devices": [device]}), "device sim", "no-such-qemu")
    for token in ("", "é\n\1", api.tokens["stranger"], api.tokens["admin"]):
        monkeypatch.setenv("RIGCI_TOKEN", token)
        only(doctor(worker), "server", "rigci token create worker --role worker")


def test_a_worker_must_have_the_servers_broker(doctor, worker, api, broker, monkeypatch):
    monkeypatch.setattr("rigci.orchestrator.api.operations.broker_url", lambda _: broker)
    monkeypatch.setattr("rigci.orchestrator.lab.dispatch._IDENTITY_SECONDS", 30)
    assert doctor(worker) == {}
    assert doctor(worker | {"broker": broker.replace("127.0.0.1", "localhost")[:-2]}) == {}
    only(doctor(worker | {"broker": f"{broker[:-1]}1"}), "server", "another Redis")


def test_phones(doctor, worker, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:

        def with_adb(**keys):
            device = {"kind": "adb", "adb-server": lab.address, "adb": need("adb"), **PATIENT}
            return doctor(worker | {"devices": [device | keys]})

        only(with_adb(discover=True, adb="no-such-adb"), "adb", "is not installed")
        only(with_adb(discover=True), "adb", "warning: adb lists no phone")
        only(with_adb(serial="R5CT1234"), "device R5CT1234", "adb does not list it")
        phone = lab.phone()
        assert with_adb(serial=phone.serial) == {}
        assert list(phone.tmp.iterdir()) == []
        locked = lab.phone(authorised=False)
        only(with_adb(discover=True), "adb", f"{locked.serial}: it is unauthorized")


def test_a_board(doctor, worker, tmp_path_factory):
    with Board(tmp_path_factory.mktemp("board")) as board:
        config = worker | {"devices": [board.config | PATIENT]}
        only(doctor(config), "device board-1", "warning: its host key is new")
        key = (board.folder / "host.pub").read_text()
        with (board.folder / "known_hosts").open("x") as known:
            known.write(f"[127.0.0.1]:{board.port} {key}")
        assert doctor(config) == {}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("listen: 127.0.0.1:0\nkeep: {log: 3d}", "config.yml:2: keep.log: unknown key"),
        ("name: w\nsever: http://127.0.0.1:1", "did you mean 'server'"),
        ("keep: {runs: 30}", "is not a duration"),
        ("limits: {token-rate: 0}", "token-rate"),
        ("[", "config.yml:1"),
    ],
)
def test_a_wrong_config_is_bad_input(capsys, tmp_path, content, words):
    (tmp_path / "config.yml").write_text(content)
    done = runner(capsys)("doctor", "--config", tmp_path / "config.yml")
    assert (done.status, words in done.err) == (2, True), done.err


def test_a_token_that_ends_soon_is_a_warning(doctor, server, tmp_path, tmp_path_factory):
    server["data"] = str(tmp_path_factory.mktemp("data"))
    config = tmp_path / "config.yml"
    config.write_text(json.dumps(server))
    create_token(config, "lasting", "user", ["r"], 90 * 86400)
    create_token(config, "lab-1", "worker", seconds=86400)
    assert doctor(server)["tokens"].startswith("warning: lab-1 lasts until")
    assert "lasting is for r, which the config lacks" in doctor(server | {"repos": {}})["tokens"]
