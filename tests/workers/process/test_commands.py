import os
import signal
import subprocess
import sys

import psutil
import pytest

from rigci.workers.process.commands import StartError, deadline, run_process
from tests.programs import ROOT, need
from tests.waiting import accepts, free_port, until
from tests.workers.bench import is_gone

SLEEPER = "sh -c 'echo $$ > pid.new; mv pid.new pid; exec sleep 600'"
ESCAPES = {
    "child": f"{SLEEPER} &",
    "new session": f"setsid {SLEEPER} &",
    "double fork": f"(setsid {SLEEPER} >/dev/null 2>&1 &);",
    "no environment": f"(env -i setsid {SLEEPER} >/dev/null 2>&1 &);",
}
STARTED = "until [ -f pid ]; do sleep 0.01; done"


def never():
    return False


def shell(command, stop=never, **options):
    output = bytearray()
    ended = run_process(["bash", "-c", command], output=output.extend, stop=stop, **options)
    return ended, output.decode()


def test_output_status_and_input():
    errors = bytearray()
    ended, output = shell("cat; echo no >&2; exit 3", stdin=b"yes", errors=errors.extend)
    assert (output, errors, ended.ok, ended.describe()) == ("yes", b"no\n", False, "exit code 3")


def test_a_signal_is_named():
    assert shell("kill -SEGV $$")[0].describe() == "killed by SIGSEGV"


def test_a_stopped_command_is_not_ok_even_if_it_exits_with_0(tmp_path):
    command = "trap 'echo tidied; exit 0' TERM; touch up; while :; do sleep 0.01; done"
    ended, output = shell(command, stop=(tmp_path / "up").exists, cwd=tmp_path)
    assert (ended.code, ended.stopped, ended.ok) == (0, True, False)
    assert "tidied" in output


def test_a_command_that_ignores_the_request_to_end_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr("rigci.workers.process.commands.GRACE", 0.1)
    ended, _ = shell("trap '' TERM; touch up; sleep 600", (tmp_path / "up").exists, cwd=tmp_path)
    assert (ended.signal, ended.stopped) == (signal.SIGKILL, True)


def test_an_endless_writer_can_be_stopped():
    assert run_process(["yes"], output=lambda _: None, stop=deadline(0.05)).stopped


def test_a_missing_program_is_named():
    with pytest.raises(StartError, match="cannot run no-such-program: No such file"):
        run_process(["no-such-program"], output=print, stop=never)


def test_the_token_is_not_inherited(monkeypatch):
    monkeypatch.setenv("RIGCI_TOKEN", "hidden")
    assert shell("echo ${RIGCI_TOKEN-unset}")[1] == "unset\n"


@pytest.mark.parametrize("escape", ESCAPES)
@pytest.mark.parametrize("ending", ["exit", "stop"])
def test_nothing_outlives_a_command(tmp_path, escape, ending):
    pid = tmp_path / "pid"
    rest, stop = (STARTED, never) if ending == "exit" else ("sleep 600", pid.exists)
    shell(f"{ESCAPES[escape]} {rest}", stop, cwd=tmp_path)
    assert is_gone(pid.read_text())


def test_a_shell_that_forks_before_the_worker_runs_again_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "rigci.workers.process.system.stamp", lambda *_: until((tmp_path / "pid").exists)
    )
    shell(f"{ESCAPES['no environment']} {STARTED}", cwd=tmp_path)
    assert is_gone((tmp_path / "pid").read_text())


def test_a_daemon_that_rewrites_its_environment_is_ended_and_a_stranger_is_not(tmp_path):
    port = free_port()
    daemon = f"{need('redis-server')} --bind 127.0.0.1 --port {port} --daemonize yes --pidfile pid"
    with subprocess.Popen(["sleep", "600"]) as stranger:
        shell(f"{daemon}; until [ -s pid ]; do sleep 0.01; done", cwd=tmp_path)
        survived = stranger.poll() is None
        stranger.kill()
    assert survived
    assert not accepts(port)


def test_the_shared_adb_server_survives(tmp_path):
    port = free_port()
    adb = f"{need('adb')} -P {port}"
    env = {**os.environ, "HOME": str(tmp_path), "ADB_EMU": "0"}
    try:
        assert shell(f"{adb} start-server", env=env)[0].ok
        assert accepts(port)
    finally:
        shell(f"{adb} kill-server", env=env)


def test_the_guard_ends_every_tree_of_a_killed_worker(tmp_path):
    command = ""
    for number, escape in enumerate(ESCAPES.values()):
        command += f"mkdir {number}; cd {number}; {escape} {STARTED}; cd ..; "
    program = (
        "import sys; from rigci.workers.process.commands import run_process;"
        "run_process(['bash', '-c', sys.argv[1]], output=len, stop=bool, cwd=sys.argv[2])"
    )
    argv = [sys.executable, "-c", program, command + "sleep 600", tmp_path]
    with subprocess.Popen(argv, cwd=ROOT) as worker:
        try:
            until(lambda: len(list(tmp_path.glob("*/pid"))) == len(ESCAPES))
            pids = [file.read_text() for file in tmp_path.glob("*/pid")]
            pids += [child.pid for child in psutil.Process(worker.pid).children()]
            assert not any(map(is_gone, pids))
        finally:
            worker.kill()
    until(lambda: all(map(is_gone, pids)))
