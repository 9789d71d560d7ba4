"""Where adb and Android do what one would not expect."""

import os
import socket
import subprocess

import pytest

from rigci.workers.devices.adb import AdbDevice
from rigci.workers.devices.config import AdbConfig
from rigci.workers.devices.device import DeviceLostError
from rigci.workers.devices.transfers import deploy
from tests.phone import Hub
from tests.programs import need
from tests.waiting import until
from tests.workers.devices.rig import PATIENT, Rig, phone_config, sh

WATCHFUL = PATIENT.model_copy(update={"interval": 0.05})
SPACED = "adb-R5CT (2)._adb-tls-connect._tcp"


@pytest.fixture
def hub(lab):
    with Hub(lab) as hub:
        yield hub


def on_hub(hub, **keys):
    return AdbConfig(adb_server=hub.address, health=PATIENT, **keys)


def test_an_old_phone_takes_files_though_its_tar_cannot_chown(lab, tmp_path):
    (tmp_path / "model").write_text("weights")
    with Rig(tmp_path, phone_config(lab, lab.phone(shell_v2=False))) as rig, rig.job() as lease:
        deploy(lease, {"model": tmp_path / "model"}, None, bool)
        assert lease.read("model") == b"weights"


def test_a_job_on_a_recent_phone_starts_no_client(lab, tmp_path, monkeypatch):
    with Rig(tmp_path, phone_config(lab, lab.phone())) as rig:
        monkeypatch.setattr("rigci.workers.devices.adb.run_client", None)
        with rig.job() as lease:
            end, printed = sh(lease, "seq 100000; echo no >&2; exit 3")
        assert (end.code, printed.split()) == (3, [*map(str, range(1, 100_001)), "no"])
        assert rig.report.state == "ready"


def test_a_reconnect_resets_no_other_phone(lab, hub):
    ours, theirs = lab.phone(connect=False), lab.phone(connect=False)
    hub.names = {"R5CT0001": ours, "R5CT0002": theirs}
    AdbDevice(on_hub(hub, serial="R5CT0001"), "R5CT0001").connect(afresh=True)
    assert (ours.resets, theirs.resets) == (1, 0)


def test_a_harness_that_names_the_servers_host_finds_its_port(lab):
    phone = lab.phone()
    device = AdbDevice(phone_config(lab, phone), phone.serial)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {**os.environ, "ANDROID_ADB_SERVER_PORT": str(closed.getsockname()[1]), **device.env}
        argv = [need("adb"), "-H", env["RIGCI_ADB_HOST"], "shell", "echo found"]
        assert subprocess.run(argv, env=env, capture_output=True).stdout == b"found\n"


def test_a_missing_udev_rule_is_only_its_own_phones_fault(hub, tmp_path):
    hub.forbidden = ["R5CT0001"]
    with Rig(tmp_path, on_hub(hub, discover=True), on_hub(hub, serial="R5CT0002")) as rig:
        until(lambda: {each.state for each in rig.reports()} == {"quarantined"})
        details = {each.serial: each.detail for each in rig.reports()}
    assert details["R5CT0001"].endswith("add a udev rule for it")
    assert details["R5CT0002"].startswith("adb does not list it")


@pytest.mark.parametrize("keys", [{"discover": True}, {"serial": SPACED}], ids=str)
def test_a_serial_may_hold_a_space(lab, hub, tmp_path, keys):
    hub.names = {SPACED: lab.phone()}
    with Rig(tmp_path, on_hub(hub, **keys)) as rig:
        assert [(each.serial, each.state) for each in rig.reports()] == [(SPACED, "ready")]


def test_a_phone_that_a_reboot_would_take_off_the_network_is_not_rebooted(lab, tmp_path):
    phone = lab.phone(tcpip=True)
    with Rig(tmp_path, phone_config(lab, phone, health=WATCHFUL)) as rig:
        with pytest.raises(DeviceLostError, match="would take it off the network"):
            AdbDevice(phone_config(lab, phone), phone.serial).order("reboot")
        phone.wedge()
        until(lambda: phone.reboots or rig.report.state == "quarantined")
        assert (phone.reboots, "persist.adb.tcp.port" in rig.report.detail) == (0, True)


@pytest.mark.parametrize("mode", ["recovery", "sideload"])
def test_a_phone_in_someones_hands_is_left_alone(lab, tmp_path, mode):
    phone = lab.phone(connect=False)
    phone.mode = mode
    phone.wedge()
    with Rig(tmp_path, phone_config(lab, phone, recover=f"touch {tmp_path}/ran")) as rig:
        until(lambda: phone.reboots or rig.report.state == "quarantined")
        assert f"it is in {mode} mode" in rig.report.detail
    assert (phone.reboots, phone.commands, (tmp_path / "ran").exists()) == (0, [], False)


def test_a_boot_that_never_ends_is_tried_once_more_and_then_quarantined(lab, tmp_path):
    phone = lab.phone()
    phone.set_property("sys.boot_completed", "")
    rules = PATIENT.model_copy(update={"boot": 0.3})
    with Rig(tmp_path, phone_config(lab, phone, health=rules)) as rig:
        assert "it is still booting" in [each.detail for each in rig.seen]
        assert "it has not finished booting" in rig.becomes("quarantined").detail
        assert phone.reboots == 1
        phone.set_property("init.svc.bootanim", "running")
        phone.set_property("sys.boot_completed", "1")
        rig.becomes("ready")


def test_a_background_server_can_write_after_its_step(rig):
    writes = "echo a; sleep 0.05; echo b >&2; sleep 0.05; echo c"
    server = f"until [ -e go ]; do sleep 0.05; done; ({writes}); echo $? >status"
    with rig.job() as lease:
        assert sh(lease, f"(set +e; {server}) &")[0].ok
        assert sh(lease, ": >go")[0].ok
        assert until(lambda: lease.read("status")) == b"0\n"
