"""A worker's dealings with the server and the broker."""

import os
import signal
import threading

import pytest

from rigci.flows.errors import InputError, NotAllowedError, RigciError
from rigci.flows.wire.worker import ATTEMPT_TASK
from rigci.orchestrator.lab import leases
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.reports.lab import worker_infos
from rigci.orchestrator.store import lab
from tests.waiting import free_port, until
from tests.workers.bench import NAMESPACE, host_pid, is_gone
from tests.workers.pair import Pair


@pytest.fixture
def pair(tmp_path):
    with Pair(tmp_path) as pair:
        yield pair


def start_held_job(pair):
    """Returns the run, and the id of its shell, which waits for the file `gate`."""
    starts = pair.folder / "starts"
    command = (
        f"echo {NAMESPACE} $$ >> {starts}; until [ -f {pair.folder}/gate ]; do sleep 0.02; done"
    )
    run = pair.start({"job": {"steps": [command], "checkout": False}})
    return run, host_pid(*until(lambda: starts.exists() and starts.read_text()).split())


def attempts(pair, run):
    return pair.client.run(run)["jobs"][0]["attempts"]


def test_a_worker_has_the_labels_of_its_system(pair):
    pair.worker(labels=["ndk"])
    assert pair.output("true", **{"runs-on": ["linux", "ndk"]}) == []


def test_a_poke_gets_through_while_every_slot_is_busy(tmp_path, monkeypatch):
    monkeypatch.setattr("rigci.flows.wire.worker.LONGEST_INTERVAL", 600)
    with Pair(tmp_path, lease="1h") as pair:
        pair.worker(slots=1)
        run, pid = start_held_job(pair)
        pair.client.cancel(run)
        assert pair.client.wait(run, timeout=90)["status"] == "cancelled"
    assert is_gone(pid)


def test_a_repeated_or_stale_message_runs_nothing(pair):
    pair.worker(slots=2)
    run, _ = start_held_job(pair)
    number = attempts(pair, run)[0]["id"]
    for attempt in (number, number, 999):
        pair.server.farm.tell(pair.name, ATTEMPT_TASK, attempt)
    until(lambda: any("/999/claim" in line for line in pair.proxy.requests))
    (pair.folder / "gate").touch()
    assert pair.client.wait(run)["status"] == "passed"
    assert (pair.folder / "starts").read_text().count("\n") == 1
    assert sum(f"/{number}/claim" in line for line in pair.proxy.requests) == 1


@pytest.mark.parametrize("stays_ready", [True, False])
def test_a_busy_worker_gets_its_next_job_with_its_report_though_an_answer_is_lost(
    pair, monkeypatch, stays_ready
):
    worker = pair.worker(slots=1)
    pair.proxy.break_once("/finish")
    monkeypatch.setattr(type(worker), "ready", property(lambda _: stays_ready or pair.proxy.armed))
    job = {"steps": [f"echo $MATRIX_N >> {pair.folder}/ran"], "checkout": False}
    run = pair.run({"job": {**job, "matrix": {"n": [1, 2, 3]}}})
    assert (run["status"], (pair.folder / "ran").read_text()) == ("passed", "1\n2\n3\n")
    assert [len(job["attempts"]) for job in run["jobs"]] == [1, 1, 1]
    claims = sum("/claim" in line for line in pair.proxy.requests)
    assert (claims, pair.proxy.armed) == (1 if stays_ready else 2, [])


def test_a_draining_worker_finishes_its_job_and_takes_no_other(pair):
    worker = pair.worker(slots=2)
    run, _ = start_held_job(pair)
    worker.drain()
    until(lambda: pair.client.workers()[0]["state"] == "draining")
    later = pair.start({"job": {"steps": ["true"]}})
    (pair.folder / "gate").touch()
    worker.wait()
    assert pair.client.wait(run)["status"] == "passed"
    assert (attempts(pair, later), pair.client.workers()[0]["state"]) == ([], "offline")


@pytest.mark.parametrize("worker_first", [True, False])
def test_a_step_that_dies_with_its_host_is_redone(pair, monkeypatch, worker_first):
    monkeypatch.setattr("rigci.workers.process.commands.Shutdown._SIGNAL_LAG", 600)
    worker = pair.worker()
    run, pid = start_held_job(pair)
    if worker_first:
        worker.drain()
    os.kill(int(pid), signal.SIGTERM)
    until(lambda: is_gone(pid))
    worker.drain()
    worker.wait()
    (pair.folder / "gate").touch()
    pair.worker(name=pair.name + "-2")
    assert pair.client.wait(run)["status"] == "passed"
    assert [one["reason"] for one in attempts(pair, run)] == ["worker-lost", None]


def test_a_stopped_worker_s_job_is_redone(pair):
    worker = pair.worker()
    run, pid = start_held_job(pair)
    worker.stop()
    assert is_gone(pid)
    (pair.folder / "gate").touch()
    pair.worker(name=pair.name + "-2")
    assert pair.client.wait(run)["status"] == "passed"
    assert [one["reason"] for one in attempts(pair, run)] == ["worker-lost", None]


def test_a_job_that_hangs_in_the_worker_is_given_up_and_redone(tmp_path, monkeypatch):
    hangs, mounted = threading.Event(), threading.Event()
    monkeypatch.setattr("rigci.flows.wire.worker.LONGEST_INTERVAL", 1)
    # The test moves the server's clock, so no lease runs out because the machine is slow.
    with Pair(tmp_path, lease="1h") as pair:
        farm = pair.server.farm
        real_now = farm.now

        def hang(*_):
            hangs.set()
            mounted.wait()

        def known_worker():
            with farm.read() as db:
                return lab.find_worker(db, farm.scope, pair.name)

        pair.worker()
        pair.callback(mounted.set)
        with monkeypatch.context() as hanging:
            hanging.setattr("rigci.workers.job.work.Job._fill_workspace", hang)
            run = pair.start({"job": {"steps": ["true"], "checkout": False}})
            until(hangs.is_set)
            hanging.setattr("rigci.workers.job.attempt.STUCK_SECONDS", 0)
            until(lambda: known_worker().trouble)
            farm.now = lambda: real_now() + farm.lease * 0.6
            until(lambda: known_worker().seen > real_now())
            farm.now = lambda: real_now() + farm.lease * 1.2
            with farm.write() as db:
                leases.expire(farm, db)
            assert [one["reason"] for one in attempts(pair, run)] == ["worker-lost"]
            until(lambda: "stuck in attempt 1" in str(pair.client.run(run)["jobs"][0]))
        mounted.set()
        assert pair.client.wait(run, timeout=90)["status"] == "passed"


def test_a_wrong_token(pair):
    with pytest.raises(NotAllowedError, match="refuses the token in RIGCI_TOKEN"):
        pair.worker(token="wrong")


def test_another_worker_s_token(pair):
    with pytest.raises(NotAllowedError, match="the token is for the worker other"):
        pair.worker(token=pair.server.token("other", Role.WORKER))


def test_a_protocol_that_the_server_does_not_take(pair, monkeypatch):
    for protocol, words in {0: "too old.*install", 99: "too new.*upgrade the server"}.items():
        monkeypatch.setattr("rigci.workers.agent.uplink.PROTOCOL", protocol)
        with pytest.raises(RigciError, match=words):
            pair.worker()
        with pair.server.farm.read() as db:
            (shown,) = worker_infos(db)
        assert (shown.state, shown.protocol) == ("offline", protocol)
        assert words[:7] in shown.detail


def test_an_address_that_is_not_the_server_s(pair):
    with pytest.raises(RigciError, match="check `server` in the worker's config"):
        pair.worker(server=f"{pair.proxy.url}/elsewhere")


def test_a_workdir_that_cannot_be_made(pair):
    with pytest.raises(InputError, match="cannot use the `workdir`"):
        pair.worker(workdir=pair.folder / "server.yml/work")


def test_an_unreachable_server_is_named_once_and_waited_for(pair, caplog, monkeypatch):
    pair.proxy.cut()
    worker = pair.worker(start=False)
    tries = []
    reports = worker._host.devices.reports
    monkeypatch.setattr(worker._host.devices, "reports", lambda: tries.append(1) or reports())
    starting = threading.Thread(target=worker.start)
    starting.start()
    until(lambda: len(tries) > 2)
    pair.proxy.heal()
    starting.join()
    assert pair.output("true") == []
    assert caplog.text.count(f"cannot reach the server at {pair.proxy.url}") == 1


def test_an_unreachable_broker_is_named_without_its_password(pair, caplog):
    port = free_port()
    pair.worker(broker=f"redis://:hunter22@127.0.0.1:{port}/0")
    shown = str(pair.client.workers())
    assert "cannot use the broker at redis://" in shown
    assert f"127.0.0.1:{port}/0: Connection refused" in caplog.text
    assert "hunter22" not in caplog.text + shown


def test_a_worker_short_of_disk_takes_no_job_and_says_why(pair):
    pair.worker(min_free=2**61)
    assert "its disk is nearly full" in str(pair.client.workers())


@pytest.mark.parametrize(("breaks", "status"), [(2, "error"), (10**9, "cancelled")])
def test_a_claim_that_always_fails_ends(pair, monkeypatch, breaks, status):
    monkeypatch.setattr("rigci.orchestrator.lab.attempts.Assignment", None)
    monkeypatch.setattr("rigci.workers.agent.uplink._MOST_BREAKS", breaks)
    pair.worker()
    run = pair.start({"job": {"steps": ["true"]}})
    if status == "cancelled":
        until(lambda: pair.client.run(run)["status"] == "running")
        pair.client.cancel(run)
    assert pair.client.wait(run, timeout=90)["status"] == status
