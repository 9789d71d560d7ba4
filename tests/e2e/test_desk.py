"""From the desk to a device: the person talks to one server, and the worker to another."""

import io
import os
import re
import shlex
import socket
import termios
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest
import redis

from rigci import Client
from tests.board import Board
from tests.e2e.farm import Farm
from tests.phone import Lab
from tests.programs import need
from tests.repos import Repo
from tests.waiting import free_port, until

SECRET = "correct-horse-battery-staple"
FLOW = """
jobs:
  unit:
    device: {soc: SM8650, allow-virtual: true}
    secrets: [KEY]
    env: {COLOUR: blue}
    steps:
      - run: echo "DERIVED=Bearer $KEY" >> "$RIGCI_ENV"
        id: first
      - deploy: check.sh
      - run: echo "key=$KEY" > settings; echo left > evidence; sh check.sh
        on-device: true
        env: {STEP: "${{ steps.first.outcome }}"}
"""
KINDS = pytest.mark.parametrize("kind", ["virtual", "phone", "board"])


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    repo = Repo(folder / "project")
    repo.commit({".rigci/ci.yml": FLOW, "check.sh": "true"})
    repos = {"project": {"clone": str(repo.path), "secrets": {"KEY": {"value-env": "DESK_KEY"}}}}
    with ExitStack() as held:
        lab = held.enter_context(Lab(folder / "lab"))
        board = held.enter_context(Board(folder / "board"))
        farm = held.enter_context(Farm(folder / "farm", repos, env={"DESK_KEY": SECRET}))
        farm.repo, farm.lab, farm.phone = repo, lab, lab.phone(soc="SM8750")
        power = {"on": "echo on >> power.log", "off": "echo off >> power.log", "pause": "1ms"}
        devices = [
            {"kind": "virtual", "serial": "v1", "soc": "SM8650"},
            {"kind": "adb", "serial": farm.phone.serial, "adb-server": lab.address},
            board.config | {"console": "loop://", "power": power},
        ]
        farm.serials = {"virtual": "v1", "phone": farm.phone.serial, "board": board.serial}
        env = {"RIGCI_LOCKS": str(folder / "locks")}
        farm.add_worker("lab-1", server=farm.add_server("second").url, devices=devices, env=env)
        farm.ana_token = farm.token("ana", "user")
        farm.ana = held.enter_context(Client(farm.url, farm.ana_token))
        yield farm


@pytest.fixture(autouse=True)
def as_ana(farm, monkeypatch):
    monkeypatch.setenv("RIGCI_URL", farm.url)
    monkeypatch.setenv("RIGCI_TOKEN", farm.ana_token)
    yield
    for device in farm.client.devices():
        if device["reserved_by"]:
            farm.client.release(device["serial"])


def reserved(farm, kind):
    return farm.ana.reserve(serial=farm.serials[kind], seconds=600)["serial"]


def said(client, serial, command, stdin=b""):
    out, errors = io.BytesIO(), io.BytesIO()
    status = client.shell(serial, command, stdin=stdin, stdout=out, stderr=errors)
    return status, out.getvalue(), errors.getvalue()


class Screen:
    """A terminal in which a function runs."""

    def __init__(self, master):
        self.master, self.text = master, bytearray()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with suppress(OSError):
            while data := os.read(self.master, 4096):
                self.text += data

    def type(self, keys, then=None):
        os.write(self.master, keys)
        if then:
            until(lambda: then in self.text, 30, what=(then, self.text))


@contextmanager
def terminal(work):
    master, slave = os.openpty()
    termios.tcsetwinsize(master, (30, 100))
    with open(slave, "r+b", buffering=0) as tty:
        before, screen, pool = termios.tcgetattr(tty), Screen(master), ThreadPoolExecutor()
        screen.result = pool.submit(work, tty).result
        until(lambda: termios.tcgetattr(tty) != before, what="raw mode")
        yield screen
        assert termios.tcgetattr(tty) == before
    os.close(master)


def test_a_try_fails_and_its_author_looks_mends_and_tries_again(farm, rigci, monkeypatch, tmp_path):
    farm.repo.git("clone", "-q", ".", str(tmp_path / "desk"))
    monkeypatch.chdir(tmp_path / "desk")
    (tmp_path / "desk/check.sh").write_text("echo error: my edit; exit 4")
    tried = rigci("try", "ci", "--hold", "30m")
    assert (tried.status, "new, blocks" in tried.out) == (1, True), tried.out
    assert re.search(r"v1 .* held after unit of run \d+ for ana until", rigci("devices").out)

    _, *command = shlex.split(re.search("next: (.*)", tried.out)[1])
    monkeypatch.setattr("sys.stdin", None)
    looked = rigci(*command, "--", "cat evidence; echo $COLOUR $STEP $RIGCI_JOB; sh check.sh")
    assert (looked.status, looked.out) == (4, "left\nblue success unit\nerror: my edit\n")

    (tmp_path / "desk/check.sh").write_text("echo mended")
    assert rigci("try", "ci", "--device", "v1").status == 0
    assert said(farm.ana, "v1", "cat evidence")[1] == b"left\n"
    rigci("devices", "release", "v1")
    until(lambda: not any(farm.folder.glob("lab-1/devices/v1/jobs/*")), what="a clean device")
    actions = [(one["action"], one["actor"]) for one in farm.client.audit(limit=4)]
    assert actions == [(action, "ana") for action in ("release", "shell", "shell", "hold")]


def test_what_is_held_of_a_job_has_none_of_its_secrets(farm):
    farm.repo.git("checkout", "-qb", "red")
    farm.repo.commit({"check.sh": "test -z $KEY"})
    farm.repo.git("checkout", "-q", "main")
    run = farm.ana.wait(farm.ana.trigger("project", "ci", ref="red", hold=600)["id"])
    assert [one["folder"] for one in run["held"]] == [True]
    status, out, _ = said(farm.ana, "v1", "env; ls; find .. -type f -exec cat {} +")
    assert (status, b"COLOUR=blue" in out, b"evidence\n" in out) == (0, True, True)
    assert SECRET.encode() not in out
    assert b"settings was removed" in said(farm.ana, "v1", "")[2]


@KINDS
def test_a_command_has_pipes_a_status_and_files(farm, kind, tmp_path):
    serial, data = reserved(farm, kind), os.urandom(3 << 20 if kind == "virtual" else 1 << 17)
    script = "cat > in; cat in; echo complaint >&2; exit 255"
    assert said(farm.ana, serial, ["sh", "-c", script], data) == (255, data, b"complaint\n")

    (tmp_path / "a folder/inner").mkdir(parents=True)
    (tool := tmp_path / "a folder/inner/-it's").write_text("#!/bin/sh\necho hello")
    tool.chmod(0o755)
    farm.ana.push(serial, tool, "bin/tool")
    farm.ana.push(serial, tmp_path / "a folder")
    assert said(farm.ana, serial, "bin/tool; a*/inner/*")[1] == b"hello\nhello\n"
    assert farm.ana.pull(serial, "in", tmp_path).read_bytes() == data
    copy = farm.ana.pull(serial, "a folder", tmp_path / "copy") / "inner/-it's"
    assert (copy.read_text(), copy.stat().st_mode) == (tool.read_text(), tool.stat().st_mode)
    with pytest.raises(Client.InputError, match="no such file"):
        farm.ana.pull(serial, "missing", tool)
    assert "hello" in tool.read_text()


@KINDS
def test_the_shell_is_a_terminal(farm, kind):
    serial = reserved(farm, kind)
    with terminal(lambda tty: farm.ana.shell(serial, stdin=tty, stdout=tty, stderr=tty)) as screen:
        screen.type(f"alias stty={need('stty')}\nstty size\n".encode(), then=b"30 100\r\n")
        termios.tcsetwinsize(screen.master, (41, 123))
        wait = b'until [ "$(stty size)" != "30 100" ]; do sleep 0.1; done; stty size\n'
        screen.type(wait, then=b"41 123")
        screen.type(b"sh -c 'echo a$((1+1)); exec sleep 600'\n", then=b"a2")
        screen.type(b"\x03", then=b"^C")
        screen.type(b"exit 7\n")
        assert screen.result(30) == 7


def test_a_virtual_devices_shell_is_in_the_sandbox(farm):
    need("bwrap")
    look = f"cat {farm.folder}/lab-1.yml /proc/*/environ; ls {farm.folder}/lab-1; echo >../../../x"
    status, out, _ = said(farm.ana, reserved(farm, "virtual"), look)
    assert status
    assert not re.search(rb"RIGCI_TOKEN|broker|repos", out)
    said(farm.ana, "v1", f"touch {farm.folder}/left")
    assert not (farm.folder / "left").exists()
    assert said(farm.ana, "v1", f"ls {farm.repo.path}")[0]


def test_only_the_holder_gets_in_and_only_while_the_reservation_lasts(farm):
    serial = farm.phone.serial
    with pytest.raises(Client.ConflictError, match="is not reserved"):
        farm.ana.shell(serial, "true")
    reserved(farm, "phone")
    for token, why in ((farm.admin_token, "reserved by ana"), ("wrong", "wrong"), ("", "token")):
        with Client(farm.url, token) as other, pytest.raises(Client.NotAllowedError, match=why):
            other.shell(serial, "true")

    with ThreadPoolExecutor() as pool, redis.Redis.from_url(farm.broker).monitor() as broker:
        sleeping = pool.submit(said, farm.ana, serial, "echo private > file; sleep 601")
        until(lambda: farm.phone.processes("sleep", "601"))
        frame = next(one for one in broker.listen() if one["command"].startswith("RPUSH"))
        assert "private" not in frame["command"]
        farm.client.release(serial)
        with pytest.raises(Client.Error, match="the reservation has ended"):
            sleeping.result(30)
    until(lambda: not farm.phone.processes("sleep", "601") and not farm.phone.jobs())


def test_revoking_a_token_ends_its_shell_and_the_command(farm, rigci):
    with ThreadPoolExecutor() as pool, Client(farm.url, farm.token("bo", "user")) as bo:
        serial = bo.reserve(serial=farm.phone.serial, seconds=600)["serial"]
        sleeping = pool.submit(said, bo, serial, "sleep 603")
        until(lambda: farm.phone.processes("sleep", "603"))
        assert rigci("token", "revoke", "bo", "--config", farm.config).status == 0
        with pytest.raises(Client.Error, match="revoked"):
            sleeping.result(30)
    until(lambda: not farm.phone.processes("sleep", "603"))


def test_a_phone_that_drops_gives_no_status_and_keeps_its_folder(farm):
    serial = reserved(farm, "phone")
    with ThreadPoolExecutor() as pool:
        sleeping = pool.submit(said, farm.ana, serial, "echo kept > file; sleep 602")
        until(lambda: farm.phone.processes("sleep", "602"))
        farm.phone.drop()
        with pytest.raises(Client.Error, match=r"lost|ended before"):
            sleeping.result(30)

    def is_back():
        with suppress(Client.Error):
            return said(farm.ana, serial, "cat file")[1] == b"kept\n"

    until(is_back)


def test_the_users_own_adb_reaches_that_phone_and_nothing_else(farm, tmp_path):
    complaints, local = [], free_port()
    with (
        Lab(tmp_path) as own,
        farm.ana.adb(reserved(farm, "phone"), complain=complaints.append) as port,
        socket.create_server(("127.0.0.1", 0)) as debug_server,
    ):
        assert "connected" in own.adb("connect", port.address).stdout
        ran = own.adb("shell", "getprop ro.soc.model; exit 3")
        assert (ran.returncode, ran.stdout) == (3, "SM8750\n")
        (tmp_path / "file").write_bytes(data := os.urandom(300_000))
        own.adb("push", tmp_path / "file", "/data/local/tmp/file")
        own.adb("pull", "/data/local/tmp/file", tmp_path / "back")
        assert (tmp_path / "back").read_bytes() == data

        own.adb("forward", f"tcp:{local}", f"tcp:{debug_server.getsockname()[1]}")
        with socket.create_connection(("127.0.0.1", local)) as debugger:
            debugger.sendall(b"+")
            with debug_server.accept()[0] as peer:
                assert peer.recv(1) == b"+"
        assert farm.lab.adb("forward", "--list").stdout.strip() == ""
        assert own.adb("reverse", f"tcp:{local}", f"tcp:{local}").returncode
        assert complaints == ["adb's `reverse` is not passed on to a reserved phone"]
    assert [one["action"] for one in farm.client.audit(limit=2)] == ["adb", "reserve"]


def test_the_console_and_the_power(farm, rigci):
    serial = reserved(farm, "board")
    with terminal(lambda tty: farm.ana.console(serial, stdin=tty, stdout=tty)) as screen:
        screen.type(b"version\r\x03", then=b"version\r\x03")
        assert rigci("devices", "power", serial, "cycle").status == 0
        screen.type(b"\x1d")
        screen.result(30)
    assert (farm.folder / "power.log").read_text() == "off\non\n"
    refused = rigci("devices", "power", reserved(farm, "virtual"), "off")
    assert (refused.status, "has no `power`" in refused.err) == (2, True)
