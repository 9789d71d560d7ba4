"""The server's config file."""

import pytest

from rigci.flows.errors import InputError
from rigci.orchestrator.config.server import broker_url, database_url, load_config

REPO = "repos:\n  r:\n    clone: r\n    "
SECRET = REPO + "secrets:\n      KEY:\n        value-env: KEY\n        "


def load(folder, text):
    (folder / "server.yml").write_text(text)
    return load_config(folder / "server.yml")


def test_every_path_is_relative_to_the_file(tmp_path):
    config = load(tmp_path, "database: sqlite:///db/ci.db\nrepos: {r: {clone: ~no-such-user/r}}")
    assert database_url(config) == f"sqlite:///{tmp_path}/db/ci.db"
    assert config.repos["r"].clone == f"{tmp_path}/~no-such-user/r"
    assert config.data == tmp_path / "data"
    assert load(tmp_path, "database: sqlite:////srv/ci.db").database == "sqlite:////srv/ci.db"


@pytest.mark.parametrize(
    "text",
    [
        "url: https://ci.example.org:8443/ci/",
        "url: http://[::1]:8700",
        "broker: rediss://:p%2Fw@redis_1:6379/0?ssl_cert_reqs=required",
        "broker: redis://cache",
        REPO + "default-branch: release/1.2",
        SECRET + "branches: main\n        tags: []",
    ],
)
def test_usual_values_are_accepted(tmp_path, text):
    assert text.partition(":")[0] in load(tmp_path, text).model_fields_set


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("url: http://[x", ":1: url: expected https://HOST"),
        ("url: https://ci.example.org/?a=1", ":1: url: .*no `\\?`"),
        ("broker: redis://:hunter2@cache/rigci", ":1: broker: .*NUMBER"),
        ("broker: redis://:hunter2/x@cache/0", ":1: broker: .*%-encoded"),
        ("database: sqlite://", ":1: database: expected"),
        ("limits: {log: 0}", ":1: limits.log: .*greater than 0"),
        ("repos: {r: {clone: ''}}", ":1: repos.r.clone: this is empty"),
        (REPO + "default-branch: refs/heads/main", ":4: .*plain name"),
        (REPO + "green: {branch: last green}", ":4: .*plain name"),
        (REPO + "green: {branch: main}", ":4: .*cannot be the default branch"),
        (REPO + "checks: {reviews: 1}", ":4: .*needs a `forge`"),
        (REPO + "links: [{keyword: Fixes}]", ":4: .*needs a `forge`"),
        (SECRET + "branches: []", ":7: .*branches: this is empty"),
        (SECRET + "tags:", ":7: .*tags: this is empty"),
        (SECRET + "branches: ['?main']", ":7: .*no character before it"),
    ],
)
def test_a_wrong_config_gives_line_and_remedy(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as caught:
        load(tmp_path, text)
    assert "hunter2" not in str(caught.value).replace(str(tmp_path), "")


def test_an_address_in_a_variable_is_trimmed_and_checked(tmp_path, monkeypatch):
    config = load(tmp_path, "broker-env: BROKER\ndatabase-env: DATABASE")
    monkeypatch.setenv("BROKER", "redis://cache/1\r\n")
    monkeypatch.setenv("DATABASE", "postgresql://db/rigci\n")
    assert broker_url(config) == "redis://cache/1"
    assert database_url(config) == "postgresql://db/rigci"
    monkeypatch.setenv("BROKER", "cache:6379")
    with pytest.raises(InputError, match=r"BROKER .*expected redis://"):
        broker_url(config)


def test_a_farm_cannot_have_the_in_memory_broker(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r":1: .*reaches no other process"):
        load(tmp_path, "broker: memory://")
    monkeypatch.setenv("BROKER", "memory://")
    with pytest.raises(InputError, match=r"BROKER .*reaches no other process"):
        broker_url(load(tmp_path, "broker-env: BROKER"))
