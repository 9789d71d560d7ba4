"""Flashing, restarts and recovery, on real U-Boot, a real Linux and the loopback phone."""

import os
import shutil
import threading
import tty
from contextlib import ExitStack

import pytest

from rigci.flows.wire.spec import DeviceNeed, Trust
from rigci.flows.wire.steps import ConsoleAct
from rigci.workers.devices.config import SerialConfig, SshConfig, VirtualConfig
from rigci.workers.devices.flashing import Changeover
from rigci.workers.job.work import Job
from tests.guest import Guest
from tests.programs import ROOT
from tests.rigci.commands import runner
from tests.uboot import UBoot
from tests.waiting import free_port, until
from tests.workers.bench import Rig, step
from tests.workers.devices.rig import PATIENT, phone_config

FLASH, REBOOT = step("flash", globs=("image",)), step("reboot")
AT_THE_PROMPT = [{"expect": "autoboot"}, {"send": ""}, {"expect": "=> "}]


def talk(*acts, **keys):
    return step("console", dialogue=tuple(ConsoleAct(**act) for act in acts), **keys)


def on_device(command, **keys):
    return step("run", command, on_device=True, **keys)


class Lab(Rig):
    def __init__(self, folder, config, **settings):
        super().__init__(folder, devices=(config,), forks=True, **settings)
        self.devices.spare([])
        self.devices.start()

    def becomes(self, state):
        report = lambda: self.devices.reports()[0]  # noqa: E731
        return until(lambda: (now := report()).state == state and now, 200, state)

    def job(self, *steps, **fields):
        serial = self.becomes("ready").serial
        return self.run(*steps, device=serial, job={"device": DeviceNeed()}, **fields)


@pytest.fixture
def lab_of(tmp_path, monkeypatch):
    """Each lab's `kept` has the device logs of its last job."""
    labs = []

    def keep(job, *_):
        labs[-1].kept = {name: open(file).read() for name, file in job._device_logs.items()}  # noqa: SIM115

    monkeypatch.setattr(Job, "_keep_artifacts", keep)
    monkeypatch.setenv("RIGCI_LOCKS", str(tmp_path / "locks"))
    yield lambda config, **keys: labs.append(Lab(tmp_path, config, **keys)) or labs[-1]
    for lab in labs:
        lab.devices.stop()


def test_no_job_finds_another_jobs_firmware(lab_of, tmp_path, monkeypatch):
    monkeypatch.setenv("PROBE_PASSWORD", "open-sesame-1234")
    board = UBoot(tmp_path)
    loud = f'echo "probe $PROBE_PASSWORD"; {board.config["flash"]}'
    lab = lab_of(SerialConfig(**board.config | {"flash": loud}))
    build = f"LC_ALL=C sed 's/U-Boot 20/Z-Boot 20/' {board.good} >image"
    version = [*AT_THE_PROMPT, {"send": "version"}]
    theirs, good = (talk(*version, {"expect": f"{name}-Boot"}) for name in "ZU")

    assert lab.job(build, FLASH, theirs, REBOOT, theirs).status == "passed", lab.log
    assert "probe ***" in lab.log
    assert lab.job(good).status == "passed", lab.log
    assert "Z-Boot" not in lab.log

    # A fork could also write to flash from the prompt, so the image is restored after any.
    board.done()
    fork = Trust(pull=1, fork=True)
    assert lab.job("env", good, trust=fork).status == "passed", lab.log
    assert "sesame" not in lab.log
    lab.becomes("ready")
    assert board.done() == ["off", "on", "flash", "off", "on"]
    outcome = lab.job(f"ln -s {board.good} image", FLASH, trust=fork)
    assert (outcome.status, "probe" in lab.log) == ("failed", False)


def test_a_dead_board_gets_power_then_an_image_and_only_then_is_quarantined(lab_of, tmp_path):
    board = UBoot(tmp_path)
    board.config["health"] |= {"interval": 0.1, "timeout": 1}
    lab = lab_of(SerialConfig(**board.config))
    lab.becomes("ready")
    board.done()
    board.pull_plug()
    lab.becomes("checking")
    lab.becomes("ready")
    assert board.done() == ["off", "on"]

    # qemu does not start without its flash.
    board.flash.unlink()
    board.pull_plug()
    lab.becomes("checking")
    lab.becomes("ready")
    assert board.done() == ["off", "on", "flash", "off", "on"]

    # The board breaks under a job's image, so `good-image` cannot clear it.
    jam = f"cp {board.good} image; rm {board.flash}; mkdir {board.flash}"
    outcome = lab.job(jam, FLASH)
    assert (outcome.status, outcome.reason) == ("error", "device-lost")
    assert "flash failed" in lab.becomes("quarantined").detail
    shutil.rmtree(board.flash)
    lab.becomes("ready")


def test_the_example_blames_an_image_that_does_not_boot(repo, tmp_path, monkeypatch, capsys):
    UBoot(tmp_path)
    shutil.copytree(ROOT / "examples/board", repo.path, dirs_exist_ok=True)
    devices, flow = repo.path / "devices.yml", repo.path / ".rigci/firmware.yml"
    devices.write_text(devices.read_text().replace("14001", str(free_port())).replace("20s", "1m"))
    repo.commit()
    monkeypatch.chdir(repo.path)
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RIGCI_DEVICES", "devices.yml")
    rigci = runner(capsys)
    passed = rigci("run", "firmware", "--json").json["jobs"][0]
    assert (passed["status"], passed["tests"]["passed"]) == ("passed", 2)

    # It is not waited for long, since nothing could come.
    wait = "not the one before it."
    flow.write_text(flow.read_text().replace(wait, f"{wait}\n            timeout: 500ms"))
    with (repo.path / "build.sh").open("a") as build:
        build.write(r"printf '\177\040\003\325\377\377\377\027' >build/firmware.bin")
    job = rigci("run", "firmware", "--base", "main", "--json").json["jobs"][0]
    assert (job["status"], len(job["attempts"])) == ("failed", 1)
    (failure,) = job["failures"]
    assert (failure["step"], failure["verdict"]) == ("Stop at the prompt", "new")
    assert "it has printed nothing" in failure["message"]


@pytest.fixture
def terminal():
    """The name of a console's port, and the descriptor at which the device prints."""
    theirs, ours = os.openpty()
    tty.setraw(ours)
    yield os.ttyname(ours), theirs
    os.close(ours)
    os.close(theirs)


def test_a_flash_is_whole_or_fails(lab_of, tmp_path, terminal):
    flash = 'grep whole "$RIGCI_IMAGE" | cat; touch begun; until rm go; do sleep 0.05; done'
    power = {"on": "true", "off": "true", "pause": 0.01}
    keys = {"console": terminal[0], "working_directory": tmp_path, "health": PATIENT}
    lab = lab_of(SerialConfig(serial="b1", flash=f"{flash}; touch ended", power=power, **keys))
    assert "did not take the image" in lab.job("touch image", FLASH).message

    begun, go, ended = (tmp_path / name for name in ("begun", "go", "ended"))
    late = FLASH.model_copy(update={"timeout": 0.5})
    outcomes = []
    job = threading.Thread(target=lambda: outcomes.append(lab.job("echo whole >image", late)))
    job.start()
    until(begun.exists)
    threading.Timer(1, go.touch).start()
    lab.devices.stop()
    assert ended.exists()
    job.join()
    assert (outcomes[0].status, outcomes[0].reason) == ("failed", "timeout"), lab.log


@pytest.fixture
def printer(tmp_path, terminal):
    """The keys of a board without power, which prints whatever is written to the file `uart`."""
    os.mkfifo(uart := tmp_path / "uart")
    line = os.open(uart, os.O_RDWR)

    def copy():
        while (data := os.read(line, 4096)) != b"\0":
            os.write(terminal[1], data)

    (thread := threading.Thread(target=copy)).start()
    yield {"serial": "b1", "console": terminal[0], "working_directory": tmp_path, "health": PATIENT}
    os.write(line, b"\0")
    thread.join()
    os.close(line)


def test_the_old_image_cannot_pass_for_the_new_one(lab_of, printer):
    restart = 'cat "$RIGCI_IMAGE" >copy; echo PASS >uart; sleep 2.2'
    lab = lab_of(SerialConfig(flash=f"{restart}; cat copy >uart", **printer))
    verdict = talk({"match": "PASS|FAIL", "fail": "FAIL"})
    assert "'FAIL'" in lab.job("echo FAIL >image", FLASH, verdict).message, lab.log
    assert "count as the old image's" in lab.log


@pytest.mark.parametrize(
    ("opened", "printed", "ended", "kept"),
    [
        (1, [0.5, 4], 4.1, [4]),
        (0, [0.1, 0.2, 1.5, 1.9], 2, [1.5, 1.9]),
        (0, [0.1, 0.2], 1.5, []),
        (0, [20, 20.1], 23, []),
        (0, [3], 4.5, [3]),
        (0, [0.05], 0.1, [0.05]),
        (0.15, [0.1, 0.2, 0.3], 0.4, []),
    ],
    ids=["halted", "restarted", "hung", "uploaded", "lingering", "instant", "never stopped"],
)
def test_the_new_image_begins_after_the_silence_of_its_writing(opened, printed, ended, kept):
    change = Changeover(0, lambda: now >= opened)
    for now in sorted([opened, *printed]):
        change.hear(printed.index(now) + 1, now) if now in printed else change.look(now)
    assert printed[change.end(ended) :] == kept


def test_a_flasher_that_never_opens_the_image_has_failed(lab_of, printer):
    flash = 'case $RIGCI_IMAGE in *.bin) ln "$RIGCI_IMAGE" served;; *) echo "no probe";; esac'
    lab = lab_of(SerialConfig(flash=flash, **printer))
    assert "never opened the image" in lab.job("touch image", FLASH).message
    assert lab.job("touch a.bin", step("flash", globs=("a.bin",))).status == "passed", lab.log


def test_a_crash_outside_a_console_step_fails_the_job(lab_of, printer, tmp_path, request):
    lab = lab_of(SerialConfig(flash='cat "$RIGCI_IMAGE" >uart', **printer), sandbox="none")
    line = "Internal error: Oops: 96000004"
    oops = f"(cd {tmp_path}; rm -f heard; echo '{line}' >uart; until rm heard; do sleep 0.01; done)"
    request.addfinalizer((held := ExitStack()).close)
    console = lab.devices.board("b1").console
    held.enter_context(console.listening(lambda _: (tmp_path / "heard").touch()))
    passing, failing = (step("test", f"{oops}; printf '1..1\\n{w} 1\\n'") for w in ("ok", "not ok"))
    for steps in ([oops], [passing], [failing], ["touch image", FLASH, oops, FLASH]):
        outcome = lab.job(*steps)
        assert (outcome.reason, outcome.message) == ("step-failed", f"the device crashed: {line}")
    for steps in (
        [oops, "true", talk({"expect": "Oops"}), "true"],
        [step("run", oops, reconnects=True), "true"],
        [f"{oops}; touch image", FLASH],
    ):
        assert lab.job(*steps).status == "passed", lab.log


def test_an_image_that_panics_at_boot_is_the_jobs_failure(lab_of, lab, tmp_path, terminal):
    phone, good = lab.phone(), tmp_path / "good"
    good.write_text("good")
    wedged = phone.folder / "wedged"
    flash = f'if grep -q good "$RIGCI_IMAGE"; then rm -f {wedged}; else touch {wedged}; fi'
    flash += f"; rm -rf {phone.tmp}/rigci/jobs/*"
    rig = lab_of(phone_config(lab, phone, flash=flash, good_image=good, console=terminal[0]))
    panic = b"[    0.900000] Kernel panic - not syncing: No working init found\r\n"
    awaited = lambda: wedged.exists() and ".watch; health" in phone.commands[-1]  # noqa: E731
    threading.Thread(target=lambda: until(awaited) and os.write(terminal[1], panic)).start()

    outcome = rig.job("echo rubbish >image", FLASH, on_device("true", always=True))
    assert (outcome.status, outcome.reason) == ("failed", "step-failed"), rig.log
    assert outcome.message == f"the image did not boot; its console printed: {panic.decode()[:-2]}"
    assert "boots its `good-image`" in rig.log

    good.unlink()
    rig.devices.spare([phone.serial])
    rig.devices.spare([])
    assert "`good-image` is no file" in rig.becomes("quarantined").detail


def test_a_kernel_panic_is_in_the_report(lab_of, tmp_path):
    lab = lab_of(SshConfig(**Guest(tmp_path).config))
    outcome = lab.job(
        talk({"send": "uname -s"}, {"match": "^Linux$"}),
        on_device("echo c >/proc/sysrq-trigger"),
    )
    assert (outcome.status, outcome.reason) == ("error", "device-lost"), lab.log
    assert "Kernel panic - not syncing: sysrq" in outcome.message
    assert "sysrq_handle_crash" in lab.kept["device-logs/attempt-1-console.log"]


def test_a_phone_keeps_the_jobs_files_across_a_reboot_and_a_drop(lab_of, lab):
    phone = lab.phone()
    rig = lab_of(phone_config(lab, phone))
    outcome = rig.job(
        on_device("echo kept >file"),
        REBOOT,
        step("run", "adb root", reconnects=True),
        on_device("echo $(cat file) by $(id -u)"),
    )
    assert (outcome.status, phone.reboots) == ("passed", 1), rig.log
    assert "kept by 0" in rig.printed()
    rig.job(on_device("id -u"))
    assert rig.printed() == ["2000"]
    assert rig.job("adb reboot", on_device("sleep 60")).reason == "device-lost"
    rig.becomes("ready")
    assert not phone.jobs()


def test_a_phone_that_does_not_come_back_is_lost(lab_of, lab, monkeypatch):
    phone = lab.phone()
    rig = lab_of(phone_config(lab, phone, health=PATIENT.model_copy(update={"boot": 1})))
    monkeypatch.setattr(phone, "reboot", phone.unplug)
    outcome = rig.job(step("run", "adb reboot", reconnects=True))
    assert (outcome.reason, "did not come back" in outcome.message) == ("device-lost", True)


def test_an_ssh_board_reboots_by_its_own_command(lab_of, board):
    hang_up = "kill -9 $PPID"  # The sshd of the job's one connection.
    lab = lab_of(SshConfig(**board.config, reboot=hang_up, health=PATIENT))
    outcome = lab.job(on_device("echo kept >file"), REBOOT, on_device("cat file"))
    assert (outcome.status, lab.printed()) == ("passed", ["kept"]), lab.log


def test_a_virtual_device_reboots_by_ending_what_runs_on_it(lab_of):
    lab = lab_of(VirtualConfig(serial="sim", health=PATIENT))
    start = on_device("sleep 100 & echo $! >pid")
    gone = on_device("for _ in $(seq 500); do kill -0 $(cat pid) || exit 0; sleep 0.1; done; false")
    assert lab.job(start, REBOOT, gone).status == "passed", lab.log


def test_a_lost_device_names_the_test_that_was_running(lab_of):
    lab = lab_of(VirtualConfig(serial="sim", health=PATIENT), sandbox="none")
    binary = r"""case $* in *list*) printf 'Dsp.\n  Reset\n'; exit; esac
        echo '[==========] Running 1 test from 1 test suite.'; echo '[ RUN      ] Dsp.Reset'
        rm -rf "$RIGCI_VIRTUAL_ROOT"; sleep 100"""
    make = on_device('printf "#!/bin/sh\\n%s" "$TEXT" >t; chmod +x t', env={"TEXT": binary})
    outcome = lab.job(make, step("gtest", globs=("t",), on_device=True))
    assert (outcome.reason, outcome.steps[1].running) == ("device-lost", "t::Dsp.Reset"), lab.log
