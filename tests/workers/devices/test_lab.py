"""Whole jobs on loopback phones, through a real server and worker."""

import contextlib
import secrets

import pytest

from rigci import Client
from rigci.orchestrator.config.server import local_config
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.server import Server
from rigci.workers.agent.worker import Worker
from rigci.workers.config import WorkerConfig
from tests import googletest
from tests.programs import need
from tests.waiting import until
from tests.workers.devices.rig import PATIENT, phone_config

# A phone with the file `slow` stays in the middle of the test until something happens to it.
SUITE = r"""
#include <cstdlib>
TEST(Ops, Add) {}
TEST(Ops, Mul) {}
TEST(Ops, Relu) {}
TEST(Ops, Conv) { EXPECT_EQ(std::system("exec sh -c '[ ! -e $PHONE_TMP/slow ]||sleep 600'"), 0); }
"""
GTEST = """
jobs:
  test:
    device: {soc: SM8650}
    shards: %d
    steps:
      - deploy: ops_test
      - {gtest: "*_test", on-device: true}
"""
HARNESS = """
jobs:
  test:
    device: {soc: SM8650}
    steps:
      - run: >
          "$ADB" shell 'cd /data/local/tmp; [ ! -e slow ] || sleep 600'
        env: {ADB: %s}
"""


@pytest.fixture
def farm(lab, repo, tmp_path):
    """Call it with a flow, phones and health rules. It returns a client, and the run's id."""
    with contextlib.ExitStack() as running:

        def start(flow, phones, health=PATIENT):
            if "gtest" in flow:
                googletest.build(SUITE, repo.path / "ops_test")
            repo.commit({".rigci/ci.yml": flow})
            config = local_config(tmp_path / "home", {"project": repo.path})
            server = running.enter_context(Server(config, scope=f"local-{secrets.token_hex(4)}"))
            name = f"lab-{secrets.token_hex(4)}"
            settings = WorkerConfig(
                name=name,
                server=server.url,
                broker="memory://",
                workdir=tmp_path / "worker",
                slots=3,
                devices=tuple(phone_config(lab, phone, health=health) for phone in phones),
            )
            worker = Worker(settings, server.token(name, Role.WORKER), local=True)
            worker.start()
            running.callback(worker.stop)
            running.callback(lambda: [phone.thaw() for phone in phones])
            client = running.enter_context(Client(server.url, server.token("me", Role.ADMIN)))
            return client, client.trigger("project", "ci")["id"]

        yield start


def slow_phones(lab, count):
    phones = [lab.phone() for _ in range(count)]
    for phone in phones:
        (phone.tmp / "slow").touch()
    return phones


def caught_mid_test(phones):
    """The phone that is running the slow test. On any other it will be quick."""
    busy = until(lambda: [phone for phone in phones if phone.processes("sleep", "600")])[0]
    for phone in phones:
        if phone is not busy:
            (phone.tmp / "slow").unlink()
    return busy


def finished_job(client, run):
    (job,) = client.wait(run, timeout=120)["jobs"]
    return job


@pytest.mark.parametrize("fault", ["unplug", "freeze"])
@pytest.mark.parametrize("driver", ["gtest", "harness"])
def test_a_job_whose_phone_fails_passes_on_another(farm, lab, driver, fault):
    phones = slow_phones(lab, 2)
    flow = GTEST % 1 if driver == "gtest" else HARNESS % need("adb")
    health = PATIENT.model_copy(update={"timeout": 6}) if fault == "freeze" else PATIENT
    client, run = farm(flow, phones, health)
    victim = caught_mid_test(phones)
    getattr(victim, fault)()
    job = finished_job(client, run)
    first, *_, last = job["attempts"]
    assert (job["status"], job["blocking"]) == ("passed", False)
    assert (first["device"], first["status"]) == (victim.serial, "error")
    assert first["reason"] == "device-lost"
    assert f"device {victim.serial} was lost" in first["message"]
    assert last["device"] != victim.serial
    passed = 4 if driver == "gtest" else 0
    assert job["tests"] == {"passed": passed, "failed": 0, "skipped": 0, "flaky": 0}


@pytest.mark.parametrize("driver", ["gtest", "harness"])
def test_with_no_other_phone_the_job_ends_in_error(farm, lab, driver):
    phones = slow_phones(lab, 1)
    client, run = farm(GTEST % 1 if driver == "gtest" else HARNESS % need("adb"), phones)
    caught_mid_test(phones).unplug()
    job = finished_job(client, run)
    assert (job["status"], job["blocking"]) == ("error", True)
    assert phones[0].serial in job["message"]
    assert [device["state"] for device in client.devices()] == ["quarantined"]


def test_only_the_lost_shard_is_redone(farm, lab):
    phones = slow_phones(lab, 2)
    client, run = farm(GTEST % 2, phones)
    caught_mid_test(phones).unplug()
    job = finished_job(client, run)
    by_shard = [[a["status"] for a in job["attempts"] if a["shard"] == n] for n in (1, 2)]
    assert sorted(by_shard) == [["error", "passed"], ["passed"]]
    assert (job["status"], job["tests"]["passed"]) == ("passed", 4)


def test_a_cancel_cleans_and_frees_the_phone(farm, lab):
    (phone,) = phones = slow_phones(lab, 1)
    client, run = farm(GTEST % 1, phones)
    caught_mid_test(phones)
    client.cancel(run)
    assert finished_job(client, run)["status"] == "cancelled"
    until(lambda: [device["state"] for device in client.devices()] == ["ready"])
    assert phone.jobs() == []
    until(lambda: not phone.processes("sleep", "600"))
    (phone.tmp / "slow").unlink()
    assert finished_job(client, client.rerun(run)["id"])["status"] == "passed"


def test_a_failure_on_a_healthy_phone_is_the_codes_and_keeps_logcat(farm, lab, tmp_path):
    flow = "jobs: {test: {device: {soc: SM8650}, steps: [{run: exit 9, on-device: true}]}}"
    client, run = farm(flow, [lab.phone(shell_v2=False)])
    job = finished_job(client, run)
    assert (job["status"], job["reason"], len(job["attempts"])) == ("failed", "step-failed", 1)
    (log,) = client.artifacts(run)
    client.download(log, tmp_path / "logcat")
    assert "adsprpc" in (tmp_path / "logcat").read_text()


@pytest.mark.parametrize(
    ("need", "traits", "cause"),
    [
        ("{soc: SM9999}", {}, "SM9999"),
        ("{serial: R5CT0000}", {}, "R5CT0000"),
        ("{soc: SM8650}", {"authorised": False, "connect": False}, "unauthorized"),
        ("{soc: SM8650}", {"capacity": 500_000}, "it is full"),
    ],
)
def test_a_job_that_no_phone_can_serve_says_why(farm, lab, need, traits, cause):
    flow = f"jobs: {{test: {{device: {need}, steps: [{{run: 'true'}}]}}}}"
    job = finished_job(*farm(flow, [lab.phone(**traits)]))
    assert (job["status"], job["reason"]) == ("error", "no-device")
    assert cause in job["message"]
