"""A Windows worker and a Linux one, under a Linux server. Wine runs no git, so none checks out."""

import json
import signal

import pytest

from tests.e2e.farm import Farm
from tests.repos import Repo
from tests.waiting import until
from tests.windows import wine

PRINTS = "import os, sys; print(os.environ['WORD'].encode(), sys.platform)"

TREE = """
import os, subprocess, sys, time
sleeper = [sys.executable, "-c", "import time; time.sleep(600)", os.environ["RIGCI_JOB"]]
orphan = "import subprocess, sys; subprocess.Popen(sys.argv[1:], env={}, creationflags=8)"
subprocess.run([sys.executable, "-c", orphan, *sleeper], check=True)
subprocess.Popen(sleeper)
print("both have started", flush=True)
"""
WAITS = {"shell": "python", "run": f"{TREE}time.sleep(600)"}

TESTS = """
import ctypes, os, time
def test_passes(): pass
def test_fails(): assert os.getcwd() == "", repr(os.getcwd())
def test_crashes(): ctypes.windll.kernel32.ExitProcess(ctypes.c_uint(0xC0000005))
def test_hangs(): time.sleep(600)
def test_last(): pass
"""

MAKES = r"""
mkdir -p 'in/a b é' tools tests
printf 'one\ntwo\r\n\032' > 'in/a b é/text'
head -c 300000 /dev/urandom > in/large
cp /bin/true in/program
printf '#!/bin/sh\necho ran\n' > in/script
chmod a-w in/script
printf '@echo the tool got %%1\r\n' > tools/tool.cmd
printf %s "$TESTS" > tests/test_a.py
"""

COPIES = """
import shutil
shutil.copytree("in", "out")
open("out/made.txt", "w").write("line\\n")
"""

CHECKS = """
diff -r in out -x made.txt
out/program && out/script
test "$(stat -c %a out/made.txt out/large out/script | xargs)" = '644 644 755'
"""


def job(*steps, on="windows", **keys):
    return {"runs-on": on, "checkout": False, "steps": steps, **keys}


def always(shell, text, **keys):
    return {"shell": shell, "run": text, "always": True, **keys}


JOBS = {
    "shells": job(
        always("cmd", 'echo WORD=a ^& b>>"%RIGCI_ENV%"\necho speed 12.5>>"%RIGCI_METRICS%"'),
        always("python", PRINTS),
        always(f"Z:{wine.PYTHON}/python {{0}}".replace("/", "\\"), "print('custom')"),
        always("bash", 'echo "$WORD" \'"\\\\*\'\nfalse\necho went on'),
        always("cmd", "echo é >nul\necho before\nexit 7"),
        always("python", "import ctypes; ctypes.windll.kernel32.ExitProcess(-1073741819)"),
        always("pwsh", "echo hello"),
        always("cmd", "echo hello", **{"working-directory": "nowhere"}),
    ),
    "make": job(
        {"run": MAKES}, on="linux", env={"TESTS": TESTS}, artifacts=["in", "tools", "tests"]
    ),
    "copy": job(
        {"shell": "python", "run": COPIES},
        {"shell": "cmd", "run": 'echo Path=tools;%PATH%>>"%RIGCI_ENV%"'},
        {"shell": "tool hello {0}", "run": "unused"},
        {"shell": "cmd", "run": "type text", "working-directory": "in/a b é"},
        needs="make",
        artifacts=["out/**"],
    ),
    "check": job({"run": CHECKS}, on="linux", needs=["make", "copy"]),
    "odd": job({"run": "mkdir d; touch d/a:b"}, on="linux", artifacts="d"),
    "refuses": job({"shell": "cmd", "run": "dir"}, needs="odd"),
    "pytest": job(
        {"pytest": 'python -m pytest tests -k "not hangs"', "shell": "cmd"},
        {"pytest": "python -m pytest tests -k hangs", "shell": "cmd", "test-timeout": "1s"},
        needs="make",
        retries=0,
    ),
    "leaves": job({"shell": "python", "run": TREE}, {"shell": "python", "run": "pass"}),
    "late": job({"shell": "python", "run": TREE}, {**WAITS, "timeout": "1s"}),
    "cancelled": job(WAITS, always("cmd", "echo tidied")),
    "orphaned": job(WAITS),
}


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    command = wine.python("-m", "rigci", "worker", "--config", "windows.yml")
    folder = tmp_path_factory.mktemp("a farm")
    repo = Repo(folder / "project")
    repo.commit({".rigci/ci.yml": json.dumps({"jobs": JOBS})})
    try:
        with Farm(folder, {"project": repo.path}) as farm:
            worker = farm.add_worker("windows", start=False, env=wine.ENV, workdir="./work é")
            worker.command = wine.as_service(command)
            worker.start(wait=False)
            farm.add_worker("linux", sandbox="none")
            worker.wait_until_ready()
            yield farm
    finally:
        wine.shut_down()


def start(farm, name):
    return farm.client.trigger("project", "ci", jobs=[name])["id"]


def log_of(farm, run, name):
    (found,) = (one for one in farm.client.run(run)["jobs"] if one["name"] == name)
    pieces = (piece for one in found["attempts"] for piece in farm.client.log(one["id"]))
    return b"".join(pieces).decode(errors="replace")


def finish(farm, run, name):
    found = next(one for one in farm.client.wait(run, timeout=120)["jobs"] if one["name"] == name)
    log = log_of(farm, run, name)
    print(log, found)
    return found, log


def run(farm, name):
    return finish(farm, start(farm, name), name)


def test_shells(farm):
    job, log = run(farm, "shells")
    steps = job["attempts"][-1]["steps"]
    assert [step["message"] for step in steps] == [
        "",
        "",
        "",
        "exit code 1",
        "exit code 7",
        "exit code 3221225477 (0xC0000005, access violation)",
        "cannot run pwsh: it is not on PATH",
        "the working directory does not exist: nowhere",
    ]
    assert {"b'a & b' win32", "custom", 'a & b "\\\\*', "before"} <= set(log.splitlines())
    assert "went on" not in log
    assert (job["status"], job["metrics"][0]["value"]) == ("failed", 12.5)


def test_artifacts_cross_both_ways_and_programs_stay_programs(farm):
    number = start(farm, "check")
    copy, log = finish(farm, number, "copy")
    assert (copy["status"], "the tool got hello" in log) == ("passed", True)
    assert finish(farm, number, "check")[0]["status"] == "passed"


def test_an_artifact_that_windows_cannot_hold_is_refused(farm):
    job, _ = run(farm, "refuses")
    assert (job["status"], "d/a:b has a name that Windows" in job["message"]) == ("failed", True)


def test_pytest_is_resumed_after_a_crash_and_ended_at_a_hang(farm):
    job, _ = run(farm, "pytest")
    assert job["tests"] == {"passed": 2, "failed": 3, "skipped": 0, "flaky": 0}
    failures = {one["test"].removeprefix("tests/test_a.py::"): one for one in job["failures"]}
    assert "did not finish" in failures["test_crashes"]["message"]
    assert "timed out after 1 s" in failures["test_hangs"]["message"]
    assert failures["test_fails"]["file"] == "tests/test_a.py"
    assert "slot-" not in failures["test_fails"]["message"].partition("\n")[0]


@pytest.mark.parametrize(("name", "reason"), [("leaves", None), ("late", "timeout")])
def test_nothing_outlives_its_job(farm, name, reason):
    job, log = run(farm, name)
    assert (job["reason"], "both have started" in log) == (reason, True)
    until(lambda: not wine.processes(name), timeout=5)


def test_a_cancel_ends_the_tree_and_cleans_up(farm):
    number = start(farm, "cancelled")
    until(lambda: len(wine.processes("cancelled")) >= 2)
    farm.client.cancel(number)
    until(lambda: not wine.processes("cancelled"))
    until(lambda: "\ntidied" in log_of(farm, number, "cancelled"))
    assert finish(farm, number, "cancelled")[0]["status"] == "cancelled"


def test_the_command_works_against_the_farm(farm):
    done = wine.run(
        "-m", "rigci", "trigger", "project", "ci", "--job", "odd", "--wait", env=farm.client_env()
    )
    assert done.returncode == 0, done
    assert "✓" in (done.stdout + done.stderr).decode()


def test_a_killed_worker_takes_its_processes_with_it_and_its_successor_drains(farm):
    worker = farm.workers["windows"]
    number = start(farm, "orphaned")
    until(lambda: "both have started" in log_of(farm, number, "orphaned"))
    assert len(wine.processes("orphaned")) == 2
    (process,) = wine.processes("windows.yml")
    process.kill()
    until(lambda: not wine.processes("orphaned"))
    farm.client.cancel(number)
    worker.restart()
    assert run(farm, "leaves")[0]["status"] == "passed"
    wine.processes("windows.yml")[0].send_signal(signal.SIGINT)
    until(lambda: "windows has left" in worker.output())
