"""Faults that outlast a lease. It is short, so a loaded machine may lose an extra attempt."""

import time
from datetime import datetime

import pytest
import requests

from tests.faults import kinds
from tests.faults.held import FLOW, Held
from tests.faults.lab import Lab
from tests.postgres import Postgres
from tests.waiting import until
from tests.workers.bench import is_gone

LEASE = 4


@pytest.fixture(scope="module")
def sqlite_lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("losses"), lease=LEASE, workers=2) as lab:
        lab.repo.commit({".rigci/held.yml": FLOW})
        yield lab


@pytest.fixture
def lab(sqlite_lab):
    kinds.settle(sqlite_lab)
    return sqlite_lab


def test_a_killed_worker_s_job_dies_with_it_and_is_redone(lab):
    job = Held(lab)
    pid, station = job.start()
    with kinds.worker_killed(lab, station):
        until(lambda: is_gone(pid))
        assert job.passes()[0] == "worker-lost"


@pytest.mark.parametrize(
    "fault", [kinds.worker_frozen, kinds.worker_cut_from_server, kinds.worker_cut_from_both]
)
def test_a_silent_worker_loses_its_job_and_can_write_nothing_more(lab, fault):
    job = Held(lab)
    pid, station = job.start()
    with fault(lab, station):
        _, other = job.start(2)
        lost = job.job()["attempts"][0]
        log = b"".join(lab.client.log(lost["id"]))
        states = {device["serial"]: device["state"] for device in lab.client.devices()}
        assert other is not station
        assert not is_gone(pid)
        assert states[lost["device"]] != "ready"
    until(lambda: is_gone(pid))
    assert job.passes()[0] == "worker-lost"
    until(lambda: all(device["state"] == "ready" for device in lab.client.devices()))
    assert job.job()["attempts"][0] == lost
    assert b"".join(lab.client.log(lost["id"])) == log


def test_a_server_that_is_down_for_longer_than_a_lease_loses_no_job(lab):
    job = Held(lab)
    job.start()
    with kinds.server_killed(lab):
        over = time.monotonic() + LEASE
        job.run_steps_to_their_end()
        until(lambda: time.monotonic() > over)
    assert job.passes() == [None]


def test_a_jump_of_the_server_s_clock_loses_no_job(lab):
    def heard_tomorrow():
        seen = [datetime.fromisoformat(worker["seen"]) for worker in lab.client.workers()]
        return min(seen).timestamp() > time.time() + 80000

    job = Held(lab)
    job.start()
    with kinds.server_clock_skewed(lab, 86400):
        until(heard_tomorrow)
    assert job.passes() == [None]


def test_a_second_server_takes_over(tmp_path):
    def schedules(server):
        with requests.Session() as session:
            session.trust_env = False
            return session.get(f"{server.url}/healthz").json()["schedules"]

    with Postgres() as postgres, Lab(tmp_path, lease=10, workers=1, postgres=postgres) as lab:
        lab.repo.commit({".rigci/held.yml": FLOW})
        first, second = lab.servers
        assert (schedules(first), schedules(second)) == (True, False)
        running = Held(lab)
        running.start()
        first.kill()
        lab.route_to(second)
        assert Held(lab).passes() == [None]
        assert running.passes() == [None]
        assert schedules(second)
