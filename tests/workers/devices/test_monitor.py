"""Devices that drop, freeze, heat up and come back."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from rigci.workers.devices import monitor, shell
from rigci.workers.devices.config import AdbConfig, SshConfig, VirtualConfig
from rigci.workers.devices.device import DeviceLostError, DeviceUnavailableError
from rigci.workers.devices.pool import local_devices
from rigci.workers.sandbox.policy import Wrapped
from tests.board import Board
from tests.programs import ROOT, need
from tests.waiting import accepts, free_port, until
from tests.workers import bench
from tests.workers.devices.rig import PATIENT, Rig, phone_config, sh

WATCHFUL = PATIENT.model_copy(update={"interval": 0.05})


def once_asleep(phone, action):
    """A `stop` that never stops, and does something to the phone in the middle of `sleep 600`."""
    pending = [action]

    def stop():
        if pending and phone.processes("sleep", "600"):
            pending.pop()()
        return False

    return stop


@pytest.mark.parametrize("shell_v2", [True, False])
def test_a_drop_in_a_command_is_a_loss_and_its_leftovers_are_cleaned(lab, tmp_path, shell_v2):
    phone = lab.phone(shell_v2=shell_v2)
    with Rig(tmp_path, phone_config(lab, phone)) as rig:
        with rig.job() as lease:
            with pytest.raises(DeviceLostError, match=f"device {phone.serial} was lost"):
                sh(lease, "sleep 600", stop=once_asleep(phone, phone.unplug))
            assert lease.device_log() == b""
        assert "reconnect did not help" in rig.becomes("quarantined").detail
        assert rig.report.soc == "SM8650"
        assert phone.processes("sleep", "600")
        with pytest.raises(DeviceUnavailableError), rig.lease(phone.serial, "next"):
            pass
        phone.plug()
        rig.becomes("ready")
        assert phone.jobs() == []
        until(lambda: not phone.processes("sleep", "600"))


def test_a_frozen_phone_is_noticed_though_adb_still_lists_it(lab, tmp_path):
    phone = lab.phone()
    rules = PATIENT.model_copy(update={"timeout": 4})
    with Rig(tmp_path, phone_config(lab, phone, health=rules)) as rig:
        with rig.job() as lease:
            with pytest.raises(DeviceLostError, match="it froze: no answer for 4 s"):
                sh(lease, "sleep 600", stop=once_asleep(phone, phone.freeze))
            assert f"{phone.serial}\tdevice" in lab.adb("devices").stdout
            phone.thaw()
            assert "it froze" in lease.fault()
        rig.becomes("ready")
        until(lambda: not phone.processes("sleep", "600"))


def test_a_drop_under_a_harness_shows_though_the_phone_is_back(lab, tmp_path):
    phone = lab.phone()
    with Rig(tmp_path, phone_config(lab, phone)) as rig, rig.job() as lease:
        argv = [need("adb"), "shell", "sleep 600"]
        with subprocess.Popen(argv, env={**os.environ, **lease.env}) as harness:
            until(lambda: phone.processes("sleep", "600"))
            phone.drop()
        # The fact that makes all this necessary.
        assert harness.returncode == 0

        def is_back():
            # adb is reconnecting by itself too, and may undo a connection made meanwhile.
            lab.adb("disconnect", phone.serial)
            lab.adb("connect", phone.serial)
            return lab.adb("-s", phone.serial, "shell", "echo back").stdout == "back\n"

        until(is_back)
        assert "was lost" in lease.dropped()
        assert b"adsprpc" in lease.device_log()


def test_a_drop_under_a_harness_is_not_hidden_by_an_earlier_failure(tmp_path):
    rig = bench.Rig(
        tmp_path, sandbox="none", devices=[VirtualConfig(serial="sim-1", health=PATIENT)]
    )
    failing = bench.step("test", "printf '1..1\\nnot ok 1 old\\n'; exit 1")
    harness = bench.step("test", """rm -r "$RIGCI_VIRTUAL_ROOT"; printf '1..1\\nok 1 new\\n'""")
    rig.devices.start()
    try:
        outcome = rig.run(failing, harness, device="sim-1")
    finally:
        rig.devices.stop()
    assert outcome.steps[0].reason == "tests-failed"
    assert (outcome.status, outcome.reason) == ("error", "device-lost")


def test_what_a_harness_left_is_ended_but_not_what_ran_before_the_job(lab, tmp_path):
    phone = lab.phone()

    def start(seconds):
        line = f"cd /data/local/tmp; mkdir -p x; cd x; sleep {seconds} >/dev/null 2>&1 &"
        lab.adb("-s", phone.serial, "shell", line)
        until(lambda: phone.processes("sleep", str(seconds)))

    start(500)
    with Rig(tmp_path, phone_config(lab, phone)) as rig, rig.job():
        start(600)
    until(lambda: not phone.processes("sleep", "600"))
    assert phone.processes("sleep", "500")


def test_a_board_that_drops_is_lost_then_cleaned(board, tmp_path):
    with Rig(tmp_path, SshConfig(**board.config, health=PATIENT)) as rig:
        with rig.job() as lease:

            def drop(_):
                board.drop()

            with pytest.raises(DeviceLostError, match="device board-1 was lost"):
                lease.shell("echo up; sleep 600", env={}, output=drop, stop=lambda: False)
        rig.becomes("ready")
        assert not os.path.exists(lease.folder)


def test_a_virtual_device_is_lost_with_its_folder(tmp_path):
    with Rig(tmp_path, VirtualConfig(serial="sim-1", health=PATIENT)) as rig:
        with rig.job() as lease:
            shutil.rmtree(lease.env["RIGCI_VIRTUAL_ROOT"])
            assert until(lambda: lease.lost) == "device sim-1 was lost: its folder was removed"
        with rig.job() as lease:
            assert sh(lease, "true")[0].ok


def test_a_device_that_cannot_be_written_is_unfit_until_it_can(rig):
    with rig.job() as lease:
        # Unlike a mode, a folder in the way stops root too.
        assert sh(lease, "rm ../../../probe; mkdir ../../../probe")[1] == ""
        assert "cannot be written; is its disk read-only?" in lease.fault()
        assert sh(lease, "rm -r ../../../probe")[0].ok
        assert lease.fault() is None


def test_a_healthy_device_that_can_start_no_job_costs_an_attempt(tmp_path):
    with Rig(tmp_path, VirtualConfig(serial="sim-1", health=PATIENT)) as rig:
        with rig.job() as lease:
            jobs = Path(lease.folder).parent.parent
        jobs.rmdir()
        jobs.touch()
        with pytest.raises(DeviceLostError, match="device sim-1 was lost: mkdir"), rig.job():
            pass


def test_a_hot_or_flat_phone_rests_and_explains_a_failure(lab, tmp_path):
    phone = lab.phone()
    with Rig(tmp_path, phone_config(lab, phone)) as rig:
        assert (rig.report.battery, rig.report.temperature) == (90, 30)
        with rig.job() as lease:
            phone.set_battery(celsius=51)
            assert lease.fault().endswith("is unfit: it is hot: 51 °C, above 45 °C")
            assert lease.dropped() is None
        assert rig.report.state == "resting"
        phone.set_battery()
        rig.becomes("ready")
        phone.set_battery(level=4)
        refusal = pytest.raises(DeviceUnavailableError, match="its battery is low: 4%")
        with refusal, rig.lease(phone.serial, "job"):
            pass
        assert (phone.jobs(), phone.reboots) == ([], 0)


def test_a_passed_job_does_not_wait_for_the_check_but_the_next_one_does(lab, tmp_path):
    phone = lab.phone()
    with Rig(tmp_path, phone_config(lab, phone)) as rig:
        with rig.job() as lease:
            sh(lease, "sleep 600 &")
            phone.set_battery(celsius=51)
            phone.freeze()
            lease.passed = True
        assert phone.jobs()
        threading.Timer(0.1, phone.thaw).start()
        refusal = pytest.raises(DeviceUnavailableError, match="it is hot")
        with refusal, rig.lease(phone.serial, "next"):
            pass
        assert phone.jobs() == []
        until(lambda: not phone.processes("sleep", "600"))


def test_a_full_phone_is_quarantined_until_it_has_room(lab, tmp_path):
    phone = lab.phone(capacity=500_000)
    with Rig(tmp_path, phone_config(lab, phone)) as rig:
        assert rig.report.state == "quarantined"
        assert rig.report.detail == "it is full: 0.5 MB free, 1.0 MB needed"
        phone.set_capacity(None)
        rig.becomes("ready")


def test_a_reboot_comes_after_a_reconnect_and_before_recover(lab, tmp_path):
    phone = lab.phone()
    config = phone_config(lab, phone, health=WATCHFUL, recover=f"touch {tmp_path}/ran")
    with Rig(tmp_path, config) as rig:
        phone.wedge()
        until(lambda: phone.reboots)
        rig.becomes("ready")
    remedies = [each.detail.rpartition(" ")[2] for each in rig.seen if "trying" in each.detail]
    assert remedies == ["reconnect", "reboot"]
    assert not (tmp_path / "ran").exists()


def test_a_phone_in_someones_hands_gets_no_remedy_until_it_is_given_back(lab, tmp_path):
    phone = lab.phone()
    with Rig(tmp_path, phone_config(lab, phone, health=WATCHFUL)) as rig:
        rig.spare([phone.serial])
        phone.wedge()
        rig.becomes("quarantined")
        assert not any("trying" in each.detail for each in rig.seen)
        rig.spare([])
        until(lambda: phone.reboots)
        rig.becomes("ready")


def test_the_users_recover_command_brings_a_phone_back(lab, tmp_path):
    phone = lab.phone()
    recover = 'echo "$RIGCI_SERIAL" >cycling && mv cycling cycled'
    config = phone_config(lab, phone, health=WATCHFUL, recover=recover, working_directory=tmp_path)
    with Rig(tmp_path, config) as rig:
        phone.unplug()
        until((tmp_path / "cycled").exists)
        phone.plug()
        rig.becomes("ready")
    assert (tmp_path / "cycled").read_text() == f"{phone.serial}\n"
    assert "quarantined" not in [each.state for each in rig.seen]


def test_an_unknown_serial_ends_in_quarantine_with_every_cause(lab, tmp_path):
    recover = "echo no such outlet; exit 4"
    config = AdbConfig(serial="R5CT0000", adb_server=lab.address, health=PATIENT, recover=recover)
    with Rig(tmp_path, config) as rig:
        assert rig.becomes("quarantined").detail == (
            "adb does not list it: check the serial and the cable with `adb devices` "
            "(reconnect did not help; recover failed: exit code 4 no such outlet)"
        )


def test_an_unauthorised_phone_says_so_and_returns_once_allowed(lab, tmp_path):
    phone = lab.phone(authorised=False, connect=False)
    with Rig(tmp_path, phone_config(lab, phone, recover=f"touch {tmp_path}/ran")) as rig:
        assert "allow USB debugging" in rig.becomes("quarantined").detail
        assert not (tmp_path / "ran").exists()
        phone.authorised = True
        phone.drop()
        assert rig.becomes("ready").soc == "SM8650"


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (AdbConfig(serial="R5CT0001"), "adb is not installed"),
        (AdbConfig(discover=True), "adb is not installed"),
        (SshConfig(serial="b", host="127.0.0.1", port=free_port()), "ssh is not installed"),
        (VirtualConfig(serial="v", emulator="qemu-aarch64 -cpu max"), "qemu-aarch64 is not inst"),
    ],
)
def test_a_missing_program_is_named(tmp_path, monkeypatch, config, cause):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert local_devices([]) == ()
    with Rig(tmp_path, config) as rig:
        assert rig.report.state == "quarantined"
        assert cause in rig.report.detail


def test_a_board_that_refuses_the_key_says_so(board, tmp_path):
    keys = board.config | {"identity-file": board.folder / "stranger"}
    with Rig(tmp_path, SshConfig(**keys)) as rig:
        assert "it refused the login" in rig.becomes("quarantined").detail


def test_a_boards_reboot_command_is_the_users(tmp_path):
    with Board(tmp_path / "board") as board:
        # A file where its folder should be fails every check, until the "reboot" removes it.
        (board.home / ".rigci").touch()
        with Rig(tmp_path, SshConfig(**board.config, health=PATIENT, reboot="rm .rigci")) as rig:
            rig.becomes("ready")
    assert any(each.detail.endswith("trying reboot") for each in rig.seen)


def test_phones_are_discovered_as_they_come_and_go(lab, tmp_path):
    first = lab.phone(soc="SM8650")
    found = AdbConfig(discover=True, adb_server=lab.address, labels="usb", health=PATIENT)
    with Rig(tmp_path, found, phone_config(lab, first, soc="custom")) as rig:

        def states():
            return {each.serial: (each.state, each.soc, each.labels) for each in rig.reports()}

        assert states()[first.serial] == ("ready", "custom", ())
        second = lab.phone(soc="SM8750")
        until(lambda: states().get(second.serial) == ("ready", "SM8750", ("usb",)))
        with rig.lease(second.serial, "job") as lease:
            assert lease.env["ADB_SERVER_SOCKET"] == f"tcp:{lab.address}"
            assert lease.env["RIGCI_ADB_HOST"] == "127.0.0.1"
        second.unplug()
        until(lambda: states()[second.serial][0] == "quarantined")


def test_an_adb_server_that_is_down_is_named_and_not_started(tmp_path):
    need("adb")
    port = free_port()
    with Rig(tmp_path, AdbConfig(discover=True, adb_server=f"127.0.0.1:{port}")) as rig:
        assert f"the adb server at 127.0.0.1:{port} failed" in rig.report.detail
    assert not accepts(port)


HOLDER = """
import sys
from pathlib import Path
from tests.workers.devices.rig import PATIENT, Rig, sh
from rigci.workers.devices import shell
from rigci.workers.devices.config import AdbConfig
serial, server, shell.HOST = sys.argv[1:]
with Rig(Path(), AdbConfig(serial=serial, adb_server=server, health=PATIENT)) as rig:
    with rig.job() as lease:
        sh(lease, "sleep 600")
"""


@pytest.mark.parametrize("host", ["this", "another"])
def test_another_holder_is_respected_and_cleaned_up_after_once_killed(lab, tmp_path, host):
    phone, env = lab.phone(), dict(os.environ)
    if host == "another":
        env["RIGCI_LOCKS"] = str(tmp_path / "elsewhere")
    name = shell.HOST if host == "this" else "lab-2"
    argv = [sys.executable, "-c", HOLDER, phone.serial, lab.address, name]
    with subprocess.Popen(argv, cwd=ROOT, env=env) as holder:
        try:
            until(lambda: phone.processes("sleep", "600"))
            with Rig(tmp_path, phone_config(lab, phone)) as rig:
                assert (rig.report.state, rig.report.soc) == ("locked", "SM8650")
                refusal = pytest.raises(DeviceUnavailableError, match=f"this host|host {name}")
                with refusal, rig.lease(phone.serial, "job"):
                    pass
                assert phone.processes("sleep", "600")
                holder.kill()
                rig.becomes("ready")
                assert phone.jobs() == []
                until(lambda: not phone.processes("sleep", "600"))
        finally:
            holder.kill()


def test_a_phone_with_two_serials_runs_one_job_at_a_time(lab, tmp_path, monkeypatch):
    phone = lab.phone()
    alias = phone.serial.replace("127.0.0.1", "127.1")
    second = AdbConfig(serial=alias, adb_server=lab.address, health=PATIENT)
    with Rig(tmp_path, phone_config(lab, phone)) as one, Rig(tmp_path, second) as two:
        with two.job():
            pass
        # The check after that job now stands for one made just before the other's job began.
        monkeypatch.setattr(monitor, "_FRESH", 600)
        with one.job() as lease:
            refusal = pytest.raises(DeviceLostError, match=f"a job for .* as adb-{phone.serial}")
            with refusal, two.job():
                pass
            two.becomes("locked")
            assert lease.dropped() is None
    lab.adb("disconnect", alias)


def test_one_process_cannot_lease_a_device_twice(tmp_path, monkeypatch):
    config = VirtualConfig(serial="sim-1", health=PATIENT)
    with Rig(tmp_path, config) as rig, rig.job() as lease:
        monkeypatch.setattr(monitor, "_LOCK_PATIENCE", 0.01)
        with pytest.raises(DeviceUnavailableError, match="in use"), rig.job():
            pass
        assert lease.dropped() is None


def test_the_virtual_devices_of_two_local_runs_do_not_collide(tmp_path):
    devices = local_devices(["SM8650", "SM8650"])
    assert len({device.serial for device in devices}) == 2
    with (
        Rig(tmp_path, devices[0]) as one,
        one.job() as first,
        first.confined(Wrapped(["env", "WRAPPED=yes"])),
        Rig(tmp_path, devices[0]) as two,
        two.job() as second,
    ):
        assert sh(first, 'echo "$WRAPPED" >mine; cat mine')[1] == "yes\n"
        assert second.files() == []
