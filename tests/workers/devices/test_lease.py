"""What holds for every kind of device."""

import contextlib
import os
import secrets
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from rigci.flows.errors import InputError
from rigci.workers.devices.device import DeviceUnavailableError
from rigci.workers.devices.shell import DeviceShell
from tests.waiting import until
from tests.workers.devices.rig import sh

AWKWARD = """two  words 'single' "double" $HOME `id` \\n * ; é\nsecond line"""


def running(word):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if any(word in part for part in process.cmdline()):
                found.append(process)
    return found


def long_time():
    return str(10**6 + secrets.randbelow(10**8))


def test_a_command_gives_its_output_and_status(rig):
    with rig.job() as lease:
        end, output = sh(lease, "echo out; echo err >&2; printf 'no line end'; exit 7")
        assert (end.code, output) == (7, "out\nerr\nno line end")
        assert sh(lease, "false\necho went on") == (type(end)(code=1), "")
        assert sh(lease, "kill -SEGV $$")[0].signal == signal.SIGSEGV
        assert sh(lease, "kill 0")[0].signal == signal.SIGTERM
        assert sh(lease, "cat")[0].ok
        assert lease.fault() is None


def test_arguments_and_variables_arrive_unchanged_at_any_length(rig):
    with rig.job() as lease:
        output = bytearray()
        argv = ["sh", "-c", 'printf "%s|%s|%s" "$1" "$TEXT" ${#LONG}', "-", AWKWARD]
        env = {"TEXT": AWKWARD, "LONG": "x" * 100_000}
        assert lease.execute(argv, env=env, output=output.extend, stop=lambda: False).ok
        assert output.decode() == f"{AWKWARD}|{AWKWARD}|100000"
        with pytest.raises(InputError, match="variable 'a;b' cannot be set"):
            sh(lease, "true", env={"a;b": "1"})


def test_a_secret_is_on_no_command_line_and_the_token_stays_behind(rig, monkeypatch):
    monkeypatch.setenv("RIGCI_TOKEN", "the-workers-own")
    secret, time, showing = secrets.token_hex(), long_time(), []

    def look():
        started = any(each.name() == "sleep" for each in running(time))
        showing.extend(running(secret))
        return started

    with rig.job() as lease:
        # Apart, since a stop may come before the device's output has arrived.
        _, output = sh(lease, "env", env={"KEY": secret})
        sh(lease, f"env; sleep {time}", env={"KEY": secret}, stop=look)
    assert secret in output
    assert "the-workers-own" not in output
    assert showing == []


def test_a_stop_ends_the_command_and_all_it_started_on_the_device(rig):
    time = long_time()
    # By its path, or toybox would run it within its own process.
    command = f'set -- "$(which sleep)" {time}; setsid "$@" & env -i "$@" & "$@"'

    def all_started():
        return sum(each.name() == "sleep" for each in running(time)) == 3

    with rig.job() as lease:
        assert sh(lease, command, stop=all_started)[0].stopped
        until(lambda: not running(time))
        assert lease.dropped() is None


def test_a_background_process_and_the_folder_last_as_long_as_the_job(rig):
    time = long_time()
    with rig.job() as lease:
        end, output = sh(lease, f"mkdir -p a/b; touch a/b/c; chmod 0 a; sleep {time} & pwd")
        assert end.ok
        assert output == f"{lease.env['RIGCI_DEVICE_DIR']}\n"
        assert until(lambda: running(time))
        assert sh(lease, "true")[0].ok
        assert running(time)
    until(lambda: not running(time))
    assert not Path(lease.folder).parent.exists()
    assert lease.lost is None
    assert rig.report.state == "ready"


def test_small_files_are_written_listed_and_read(rig):
    with rig.job() as lease:
        path = lease.write("ids", b"a\nb")
        sh(
            lease,
            'mkdir "x y"; cp "$IDS" "x y/a_test"; : >empty; : >"it\'s_test"',
            env={"IDS": path},
        )
        assert lease.glob(["**/*_test"]) == ["it's_test", "x y/a_test"]
        assert lease.glob(["*"], cwd="x y") == ["a_test"]
        assert lease.glob(["*"], cwd="absent") == []
        assert [lease.read(name) for name in ("x y/a_test", "empty", "no")] == [b"a\nb", b"", None]
        assert lease.take(["empty", "no", "x y/a_test"]) == {"empty": b"", "x y/a_test": b"a\nb"}
        assert lease.files() == ["it's_test"]
        assert not sh(lease, "echo ran", cwd="absent")[0].ok


def test_an_unknown_serial_is_named(rig):
    with pytest.raises(
        DeviceUnavailableError, match=f"no device nope; it has: {rig.report.serial}"
    ):
        rig.lease("nope", "job")


def test_step_files_are_asked_for_only_if_the_command_left_some(rig, monkeypatch):
    with rig.job() as lease:
        sh(lease, "echo A=1 > .rigci-env; exit 3")
        assert lease.take([".rigci-env", ".rigci-summary"]) == {".rigci-env": b"A=1\n"}
        assert sh(lease, "exit 3")[0].code == 3
        with monkeypatch.context() as patch:
            patch.delattr(DeviceShell, "ask")
            assert lease.take([".rigci-env", ".rigci-summary"]) == {}


def test_no_file_of_a_job_has_the_sweep_end_a_stranger(rig):
    stranger = subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True)
    with stranger, rig.job() as lease:
        Path(lease.folder).with_name("owner").write_text(f"{stranger.pid} someone\n")
    assert stranger.returncode == 0


@pytest.mark.parametrize("misled", ["dates", "ids"])
def test_no_leftover_is_taken_for_a_process_from_before_the_job(rig, misled):
    time = long_time()
    with rig.job() as lease:
        known = (lease.machine, lease.soc)
        sleep = f'"$(which sleep)" {time} >/dev/null 2>&1'
        assert sh(lease, f"env -i {sleep} & cd /; setsid {sleep} &")[0].ok
        until(lambda: sum(each.name() == "sleep" for each in running(time)) == 2)
        if misled == "dates":  # The clock was set back, and is right again.
            for each in running(time):
                os.stat(f"/proc/{each.pid}")
            sh(lease, "sleep 0.02; touch ../born")
        else:  # They have wrapped around.
            lease.tether.watchdog.pid = 2**22 + 1
    until(lambda: not running(time))
    with rig.job() as lease:
        assert (lease.machine, lease.soc) == known
        assert lease.machine
        folders = (Path(lease.folder).with_name(name) for name in ("work", "tmp", "own"))
        assert [one.stat().st_mode & 0o777 for one in folders] == [0o755, 0o755, 0o700]
