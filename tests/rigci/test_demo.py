import json
import os
import pty
import re
import shutil
import signal
import site
import subprocess
import sys
import threading
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest
import requests

from rigci.demo.story import departures
from rigci.flows.wire.report import RunReport
from tests.programs import ROOT
from tests.repos import Repo
from tests.rigci.commands import runner
from tests.stacks.backends import need_backend
from tests.waiting import until

pytestmark = pytest.mark.timeout(600)


def checkout_copy(folder):
    """What git would hold if the working tree were committed."""
    repo = Repo(folder)
    for name in ("flows", "orchestrator", "rigci", "workers"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    repo.commit()
    return folder


def install(source, folder):
    """rigci in a new environment, which borrows its dependencies from this one."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    # Python reads no .pth file in a folder added this way, so the editable rigci stays out.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    pip = [folder / "bin/python", "-m", "pip", "install", "-q", "--ignore-installed"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    subprocess.run([*pip, *offline, source], cwd=folder, check=True)
    return folder / "bin/rigci"


def environment(folder):
    return {"PATH": os.defpath, "HOME": str(folder), "RIGCI_HOME": str(folder / "the home")}


def test_from_a_git_url_on_a_terminal_it_ends_on_the_pages(tmp_path):
    need_backend("cpu")
    rigci = install(f"git+file://{checkout_copy(tmp_path / 'source')}", tmp_path / "env")
    terminal, its_side = pty.openpty()
    shown = bytearray()
    demo = subprocess.Popen(
        [rigci, "demo"],
        cwd=tmp_path,
        env={**environment(tmp_path), "TERM": "xterm"},
        stdin=subprocess.DEVNULL,
        stdout=its_side,
        stderr=its_side,
    )
    os.close(its_side)
    reader = threading.Thread(target=read_all, args=(terminal, shown))
    reader.start()
    try:
        until(lambda: b"Ctrl-C" in shown or demo.poll() is not None, timeout=500)
        text = re.sub(r"\x1b\[[0-9;?]*\w", "", shown.decode())
        assert demo.poll() is None, text[-4000:]
        assert "CPU provider" in text
        assert "models.dense_int8" in requests.get(re.search(r"Pages: +(\S+)", text)[1]).text
        demo.send_signal(signal.SIGINT)
        assert demo.wait(90) == 0
    finally:
        demo.kill()
        demo.wait()
        reader.join()


def read_all(terminal, shown):
    with open(terminal, "rb", buffering=0) as screen:
        try:
            while data := screen.read(4096):
                shown += data
        except OSError:  # This is how a terminal says that its other side has closed.
            return


@pytest.fixture(scope="module")
def from_a_wheel(tmp_path_factory):
    """The demo's JSON, on the HTP simulator where it is installed."""
    on_qnn = os.environ.get("QNN") == "1" or bool(find_spec("onnxruntime_qnn"))
    need_backend("qnn" if on_qnn else "cpu")
    folder = tmp_path_factory.mktemp("wheel")
    source = checkout_copy(folder / "source")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=source, check=True
    )
    (wheel,) = source.glob("dist/*.whl")
    command = [install(wheel, folder / "env"), "demo", "--no-serve", "--json"]
    done = subprocess.run(
        command + ["--qnn"] * on_qnn, cwd=folder, env=environment(folder), capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def test_from_a_wheel_it_tells_the_four_problems_apart(from_a_wheel):
    *flows, change = from_a_wheel["runs"]
    assert [(run["flow"], run["status"]) for run in flows] == [
        ("online-prepare", "passed"),
        ("simulator", "passed"),
        ("on-device", "passed"),
    ]
    failures = [failure for job in change["jobs"] for failure in job["failures"]]
    assert {(each["test"], each["verdict"]) for each in failures} == {
        ("models.dense_int8", "new"),
        ("models.conv_relu", "broken-trunk"),
        ("storage.keeps_a_write", "flaky"),
        (None, "infra"),
    }
    dropped, redone = next(j for j in change["jobs"] if j["name"] == "test (SM8650)")["attempts"]
    assert (dropped["status"], dropped["reason"]) == ("error", "device-lost")
    assert redone["device"] != dropped["device"]
    assert "broken-trunk" in Path(from_a_wheel["report"]).read_text()

    backend = {"cpu": "CPU provider", "qnn": "Qualcomm's HTP"}[from_a_wheel["backend"]]
    for run in from_a_wheel["runs"]:
        assert backend in run["jobs"][-1]["attempts"][-1]["summary"]


def test_it_traces_the_slowdown(from_a_wheel):
    found = from_a_wheel["slowdown"]
    assert found["title"] == "Halve the tile size"
    assert (found["before"], found["after"]) == pytest.approx((12, 16), rel=0.01)


def test_a_wrong_verdict_is_a_departure_from_the_script(from_a_wheel):
    text = json.dumps(from_a_wheel["runs"][-1]).replace('"verdict": "flaky"', '"verdict": "infra"')
    assert departures(RunReport.model_validate_json(text)) == [
        "missing: storage.keeps_a_write on SM8750 as flaky",
        "not expected: storage.keeps_a_write on SM8750 as infra",
    ]


def test_it_exits_1_when_the_runner_succeeds_without_running_anything(capsys, monkeypatch):
    need_backend("cpu")
    monkeypatch.setenv("PATH", os.environ["PATH"])  # Restored afterwards; the demo extends it.
    monkeypatch.setenv("QNN_EXECUTOR_RUNNER", shutil.which("true"))
    done = runner(capsys)("demo")
    assert done.status == 1
    assert "the runner wrote no output" in done.out
    assert "simulator should have passed" in done.err


def test_qnn_without_the_simulator_fails_before_anything_runs(capsys, monkeypatch):
    need_backend("cpu")
    monkeypatch.setitem(sys.modules, "onnxruntime_qnn", None)
    done = runner(capsys)("demo", "--qnn")
    assert (done.status, done.out) == (3, "")
    assert "onnxruntime_qnn, from rigci's `qnn` extra" in done.err
