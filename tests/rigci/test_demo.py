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
from types import SimpleNamespace

import pytest
import requests

from rigci.demo.sample import SampleProject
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


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    """The demo on a terminal, from a git URL, and on the HTP simulator where that is installed."""
    on_qnn = os.environ.get("QNN") == "1" or bool(find_spec("onnxruntime_qnn"))
    need_backend("qnn" if on_qnn else "cpu")
    tmp_path = tmp_path_factory.mktemp("demo")
    rigci = install(f"git+file://{checkout_copy(tmp_path / 'source')}", tmp_path / "env")
    terminal, its_side = pty.openpty()
    shown = bytearray()
    demo = subprocess.Popen(
        [rigci, "demo", *["--qnn"] * on_qnn],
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
        page = re.search(r"Pages: +(\S+)", text)[1]
        api = page.partition("/runs/")[0] + "/api/v1/runs"
        *runs, _, slow = requests.get(api).json()[::-1]
        found = SimpleNamespace(
            backend="Qualcomm's HTP" if on_qnn else "CPU provider",
            text=text,
            page=requests.get(page).text,
            runs=runs,
            slowdown=requests.get(f"{api}/{slow['id']}/bisection").json(),
        )
        demo.send_signal(signal.SIGINT)
        assert demo.wait(90) == 0
        return found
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


def test_it_ends_on_the_page_of_the_change(told):
    assert told.backend in told.text
    assert "models.dense_int8" in told.page


def test_it_tells_the_four_problems_apart(told):
    *flows, change = told.runs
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
    assert "broken-trunk" in Path(re.search(r"Report: (.+\.html)", told.text)[1]).read_text()
    for run in told.runs:
        assert told.backend in run["jobs"][-1]["attempts"][-1]["summary"]


def test_it_traces_the_slowdown(told):
    found = told.slowdown
    assert found["title"] == "Halve the tile size"
    assert (found["before"], found["after"]) == pytest.approx((12, 16), rel=0.01)


def test_a_wrong_verdict_is_a_departure_from_the_script(told):
    text = json.dumps(told.runs[-1]).replace('"verdict": "flaky"', '"verdict": "infra"')
    assert departures(RunReport.model_validate_json(text)) == [
        "missing: storage.keeps_a_write on SM8750 as flaky",
        "not expected: storage.keeps_a_write on SM8750 as infra",
    ]


ON_THE_CPU = """
import runpy, sys
sys.path.insert(0, ".rigci/onnx-qnn")
for words in ("build cpu SM8650 .", "runner bundle outputs", "compare reference outputs out.xml"):
    sys.argv = words.split()
    runpy.run_module(sys.argv[0], run_name="__main__")
"""


def test_the_staged_commits_break_the_same_two_models_on_the_cpu(tmp_path):
    need_backend("cpu")
    sample = SampleProject.create(tmp_path, "cpu")
    sample.break_main()
    sample.make_change()
    done = subprocess.run(
        [sys.executable, "-c", ON_THE_CPU], cwd=sample.folder, capture_output=True, text=True
    )
    assert re.findall(r"(\w+): (output y is off|matches)", done.stdout) == [
        ("conv_relu", "output y is off"),
        ("mlp", "matches"),
        ("dense_int8", "output y is off"),
    ], done.stderr


def test_it_exits_1_when_the_runner_succeeds_without_running_anything(capsys, monkeypatch):
    need_backend("cpu")
    monkeypatch.setenv("PATH", os.environ["PATH"])  # Restored afterwards; the demo extends it.
    monkeypatch.setenv("QNN_EXECUTOR_RUNNER", shutil.which("true"))
    done = runner(capsys)("demo", "--no-serve", "--json")
    assert done.status == 1
    assert "simulator should have passed" in done.err
    said = done.json
    assert (said["backend"], said["slowdown"]) == ("cpu", None)
    assert "simulator should have passed on main" in said["problems"]
    assert [run["flow"] for run in said["runs"]] == ["online-prepare", "simulator", "on-device"]
    assert "the runner wrote no output" in json.dumps(said["runs"][1])
    assert "on-device" in Path(said["report"]).read_text()


def test_qnn_without_the_simulator_fails_before_anything_runs(capsys, monkeypatch):
    need_backend("cpu")
    monkeypatch.setitem(sys.modules, "onnxruntime_qnn", None)
    done = runner(capsys)("demo", "--qnn")
    assert (done.status, done.out) == (3, "")
    assert "onnxruntime_qnn, from rigci's `qnn` extra" in done.err
