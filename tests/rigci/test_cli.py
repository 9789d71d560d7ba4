"""What all commands share: help, exit statuses, and errors without tracebacks."""

import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rigci import VERSION, Client
from rigci.cli import MODULES
from rigci.home import home
from tests.databases import copy_schema
from tests.repos import Repo
from tests.rigci.commands import runner
from tests.waiting import free_port

FLOW = "jobs: {a: {steps: [{run: 'true'}]}}\n"


@pytest.fixture
def rigci(capsys, repo, monkeypatch):
    repo.commit({".rigci/ci.yml": FLOW})
    monkeypatch.chdir(repo.path)
    return runner(capsys)


@pytest.fixture
def answering(monkeypatch):
    """Point RIGCI_URL at something that is not rigci, such as a proxy or another site."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers)
            self.send_response(server.status)
            self.send_header("Location", "/moved")
            self.end_headers()
            self.wfile.write(server.body)

        def log_message(self, *_):
            pass

    def answer(status, body):
        server.status, server.body = status, body
        return seen

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("RIGCI_URL", f"http://127.0.0.1:{server.server_port}/")
        yield answer
        server.shutdown()


@pytest.mark.parametrize("command", ["--help", "lint"])
def test_light_commands_import_no_heavy_library(rigci, command):
    code = "import sys, rigci.cli; assert rigci.cli.main() == 0; print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code, command], text=True)
    modules = set(printed.splitlines()[-1].split())
    assert "typer" in modules
    assert not modules & {"celery", "sqlalchemy", "fastapi", "requests", "filelock"}
    assert ("pydantic" in modules) == (command == "lint")


def test_a_local_run_imports_nothing_that_only_a_farm_needs(rigci, tmp_path):
    repo = Repo(tmp_path / "small")
    repo.commit({".rigci/one.yml": "jobs: {a: {steps: [run: 'true']}}"})
    copy_schema(home())
    code = "import sys, rigci.cli; assert rigci.cli.main() == 0; print(*sys.modules)"
    command = [sys.executable, "-c", code, "run", "one"]
    printed = subprocess.check_output(command, cwd=repo.path, text=True)
    modules = set(printed.splitlines()[-1].split())
    assert "sqlalchemy" in modules
    farms = "celery kombu redis fastapi jinja2 alembic authlib boto3 psycopg websockets"
    assert not modules & {*farms.split(), "prometheus_client", "cryptography"}


def test_every_command_is_listed_and_has_help(rigci):
    listed = rigci("--help").out
    for name in MODULES:
        assert re.search(rf"^\W+{name}  +\w", listed, re.MULTILINE), name
        assert rigci(name, "--help").status == 0
    assert rigci("--version").out == f"rigci {VERSION}\n"


@pytest.mark.parametrize("command", [(), ("run",), ("devices", "reserve")])
def test_help_shows_no_value_beside_a_flag(rigci, command):
    shown = rigci(*command, "--help").out
    assert "--help" in shown
    assert "bool" not in shown


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["rnu"], "run"),
        (["run"], "project has: ci"),
        (["run", "other"], "the flows are ci"),
        (["run", "ci", "--input", "word"], "NAME=VALUE"),
        (["run", "ci", "--input", "word=1"], "no input 'word'"),
        (["run", "ci", "--job", "b"], "'b'"),
        (["run", "ci", "--test", ""], "--test is empty"),
        (["run", "ci", "--test", "\udcff"], "UTF-8"),
        (["run", "ci", "--repeat", "2"], "--repeat has nothing to repeat"),
        (["run", "ci", "--virtual", " "], "--virtual needs"),
        (["run", "ci", "--slots", "0"], "--slots"),
        (["run", "ci", "--base", "other"], "no branch, tag or commit 'other'"),
        (["run", "--from", "999"], "no local run 999; for a farm's run, set RIGCI_URL"),
        (["trigger", "project", "ci"], "RIGCI_URL"),
        (["runs", "--repo", "other"], "there is no repository 'other'"),
        (["runs", "--repo", "", "--json"], "--repo is empty"),
        (["trigger", "project", "ci", "--ref", ""], "--ref is empty"),
        (["trigger", "project", "ci", "--base", ""], "--base is empty"),
        (["tests", "unmute", "a", "--repo", ""], "--repo is empty"),
        (["incidents", "open", "a", "--repo", ""], "--repo is empty"),
        (["runs", "--limit", "201"], "--limit"),
        (["show", "seven"], "RUN"),
        (["report", "1", "--format", "pdf"], "junit"),
        (["artifacts", "1", "--out", ".rigci/ci.yml"], "is a file"),
        (["devices", "reserve"], "--soc"),
        (["devices", "reserve", "--soc", "SM8650", "--for", "soon"], "--for soon"),
        (["serve", "--config", "none.yml"], "none.yml"),
        (["token", "list", "--config", ".rigci/ci.yml"], "ci.yml:1"),
    ],
)
def test_bad_input_is_named_and_exits_2(rigci, command, cause):
    done = rigci(*command)
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


def test_a_folder_that_is_no_repository(rigci, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = rigci("run", "ci")
    assert (done.status, "git init" in done.err) == (2, True)


def test_a_home_that_cannot_be_written(rigci, repo, monkeypatch):
    monkeypatch.setenv("RIGCI_HOME", str(repo.path / ".rigci/ci.yml/home"))
    done = rigci("run", "ci")
    assert (done.status, "set RIGCI_HOME" in done.err) == (3, True)


@pytest.mark.parametrize("command", ["runs", "wait 1", "wait 1 --json", "logs 1 --follow"])
def test_an_unreachable_server_is_reported_at_once(rigci, monkeypatch, command):
    url = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("RIGCI_URL", url)
    done = rigci(*command.split())
    assert done.status == 3
    assert f"cannot reach the server at {url}: Connection refused" in done.err


@pytest.mark.parametrize(
    "url", ["127.0.0.1:8700", "http://", "http://127.0.0.1:port", "http://[::"]
)
def test_what_is_no_address(url):
    with pytest.raises(Client.InputError, match="not a server's address"):
        Client(url)


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (200, b"<html>", "does not answer as rigci does"),
        (404, b"<html>", "does not answer as rigci does"),
        (301, b"", "redirects to /moved"),
        (502, b"<html>", "502 Bad Gateway"),
        (401, b'{"detail": "\\u001b[2Jwho?"}', "refused: who?; set RIGCI_TOKEN"),
        (401, b'{"detail": "set RIGCI_TOKEN, or sign in"}', "RIGCI_TOKEN, or sign in\n"),
    ],
)
def test_a_server_that_is_not_rigci(rigci, answering, status, body, said):
    answering(status, body)
    done = rigci("runs")
    assert (done.status, said in done.err) == (3, True), done.err


def test_a_pasted_token_loses_its_line_ending(rigci, answering, monkeypatch):
    monkeypatch.setenv("RIGCI_TOKEN", "secret\r\n")
    seen = answering(200, b"[]")
    assert rigci("runs", "--json").json == []
    assert seen[0]["Authorization"] == "Bearer secret"


@pytest.mark.parametrize("command", ["--help", "schema"])
def test_a_closed_pipe_is_quiet_and_is_not_a_failed_test(command):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "rigci", command], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
