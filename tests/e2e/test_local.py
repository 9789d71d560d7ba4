"""`rigci run` and `rigci serve` as processes: signals, pipes, terminals, and two at once."""

import json
import os
import pty
import signal

import pytest
import requests

from rigci import Client
from tests.e2e import held as holding
from tests.e2e.held import Held, running
from tests.rigci.commands import state_of
from tests.waiting import until


@pytest.fixture(autouse=True)
def project(repo, tmp_path, monkeypatch):
    repo.commit({".rigci/held.yml": holding.FLOW})
    monkeypatch.chdir(repo.path)
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))


def test_two_runs_at_once_leave_the_checkout_untouched(repo, spawn, tmp_path):
    repo.write({"untracked": "1"})
    before = state_of(repo.path)
    jobs = [Held(tmp_path / name) for name in ("one", "two")]
    processes = [spawn("run", "held", "--json", *job.flags) for job in jobs]

    pids = [pid for job in jobs for pid in job.wait_for_start()]
    for job in jobs:
        job.release()
    outputs = [process.communicate() for process in processes]

    assert [errors for _, errors in outputs] == ["", ""]
    runs = [json.loads(out) for out, _ in outputs]
    assert sorted((run["id"], run["status"]) for run in runs) == [(1, "passed"), (2, "passed")]
    assert state_of(repo.path) == before
    assert not running(pids)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_run(spawn, held, number):
    process = spawn("run", "held", "--json", *held.flags)
    pids = held.wait_for_start()

    os.killpg(process.pid, number)

    out, errors = process.communicate()
    assert (process.returncode, json.loads(out)["status"]) == (1, "cancelled")
    assert len(errors.splitlines()) == 1
    assert not running(pids)


def test_another_terminal_follows_and_cancels_a_run(spawn, rigci, held):
    process = spawn("run", "held", *held.flags)
    held.wait_for_start()

    until(lambda: "before" in rigci("logs", 1).out)
    assert rigci("cancel", 1).status == 0

    assert rigci("wait", 1, "--json").json["status"] == "cancelled"
    assert process.wait() == 1


def test_a_killed_run_leaves_no_process_and_is_not_green(spawn, rigci, held):
    process = spawn("run", "held", *held.flags)
    pids = held.wait_for_start()

    process.kill()

    until(lambda: not running(pids))
    assert rigci("wait", 1).status == 1


def test_a_closed_pipe_ends_the_run_quietly(spawn, held):
    process = spawn("run", "held", *held.flags)
    pids = held.wait_for_start()

    process.stdout.close()
    held.release()

    assert (process.stderr.read(), process.wait()) == ("", 141)
    assert not running(pids)


def test_a_terminal_shows_the_running_step_and_gets_its_cursor_back(spawn, held):
    screen, terminal = pty.openpty()
    process = spawn("run", "held", *held.flags, stdout=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    shown = b""

    while not any(b"hold" in line and b"running" in line for line in shown.split(b"\n")):
        shown += os.read(screen, 4096)
    held.release()
    while b"rigci logs 1" not in shown:
        shown += os.read(screen, 4096)

    assert process.wait() == 0
    os.close(screen)
    assert b"1 job passed" in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")


def test_serve_without_a_config_shows_local_runs_with_no_sign_in(spawn, rigci, held):
    held.release()
    rigci("run", "held", *held.flags)

    process = spawn("serve", "--port", 0)

    url = process.stderr.readline().partition(" at ")[2].partition(";")[0]
    assert url.startswith("http://127.0.0.1:")
    with Client(url) as client, requests.Session() as browser:
        browser.trust_env = False
        assert "held" in browser.get(client.run(1)["url"]).text
    taken = rigci("serve", "--port", url.rpartition(":")[2])
    assert (taken.status, url.removeprefix("http://") in taken.err) == (3, True)
    process.terminate()
    assert (process.stderr.read(), process.wait()) == ("", 0)
