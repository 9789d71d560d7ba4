"""Faults that end within a lease, and so cost no job. The lease is long, so that load cannot."""

import signal

import pytest

from tests.faults import kinds
from tests.faults.held import FLOW, Held
from tests.faults.lab import Lab
from tests.postgres import Postgres
from tests.waiting import until
from tests.workers.bench import is_gone

ONE_ATTEMPT = [None]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outages")
    with Postgres() as postgres, Lab(folder, lease=60, workers=1, postgres=postgres) as lab:
        lab.repo.commit({".rigci/held.yml": FLOW})
        yield lab


@pytest.fixture
def station(lab):
    kinds.settle(lab)
    return lab.stations[0]


@pytest.mark.parametrize(
    "fault",
    [
        kinds.redis_killed,
        kinds.redis_frozen,
        lambda lab: kinds.worker_cut_from_redis(lab, lab.stations[0]),
    ],
    ids=["killed", "frozen", "cut off"],
)
def test_without_redis_a_running_job_ends_and_a_new_one_waits(lab, station, fault):
    running = Held(lab)
    running.start()
    with fault(lab):
        waiting = Held(lab)
        assert running.passes() == ONE_ATTEMPT
    assert waiting.passes() == ONE_ATTEMPT


def test_a_message_wiped_from_redis_is_sent_again(lab, station):
    with kinds.worker_frozen(lab, station), lab.redis() as redis:
        until(lambda: not redis.info("clients")["blocked_clients"])
        job = Held(lab)
        until(lambda: redis.llen("rigci.worker.lab-1"))
        redis.flushall()
    assert job.passes() == ONE_ATTEMPT


@pytest.mark.parametrize(
    "fault",
    [
        kinds.database_restarted,
        kinds.server_disk_full,
        lambda lab: kinds.worker_cut_from_server(lab, lab.stations[0]),
        lambda lab: kinds.worker_cut_from_both(lab, lab.stations[0]),
    ],
    ids=["database restarted", "server's disk full", "cut from the server", "cut from both"],
)
def test_a_job_runs_on_and_its_spool_arrives_later(lab, station, fault):
    job = Held(lab)
    job.start()
    waiting = f"attempt {job.job()['attempts'][0]['id']} waits for the server"
    with fault(lab):
        job.run_steps_to_their_end()
        until(lambda: waiting in station.service.output())
    assert job.passes() == ONE_ATTEMPT


def test_a_worker_s_clock_means_nothing(lab, station):
    with kinds.worker_clock_skewed(lab, station, -86400):
        job = Held(lab)
        job.start()
        station.service.clock.skew(86400)
        assert job.passes() == ONE_ATTEMPT
    assert all(0 <= step["duration"] < 600 for step in job.job()["attempts"][0]["steps"])


def test_a_worker_s_full_disk_is_not_the_code_s_fault(lab, station):
    job = Held(lab)
    job.start()
    with kinds.worker_disk_full(lab, station):
        job.release()
        until(lambda: job.job()["attempts"][0]["finished"])
        assert "full" in job.job()["attempts"][0]["message"]
        assert "disk is nearly full" in lab.client.workers()[0]["detail"]
    assert job.passes() in (["worker-fault", None], ["device-lost", None])


def test_the_first_signal_drains_and_the_second_stops(lab, station):
    service = station.service
    finishing, interrupted = Held(lab), Held(lab)
    finishing.start()
    pid, _ = interrupted.start()
    service.terminate()
    until(lambda: lab.client.workers()[0]["state"] == "draining")
    assert finishing.passes() == ONE_ATTEMPT
    service.process.send_signal(signal.SIGINT)
    assert service.wait() == 0
    assert is_gone(pid)
    service.start()
    assert interrupted.passes() == ["worker-lost", None]
