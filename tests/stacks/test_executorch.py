"""The flows run for real. ExecuTorch's scripts and harness are stand-ins that record calls."""

import shlex
import sys

import pytest

from rigci.flows.library import stack_files
from rigci.flows.loader import load_flow
from rigci.flows.plan import plan
from rigci.flows.wire.status import Event
from tests.repos import Repo

BUILD = """
    #!/bin/bash -e
    echo "build.sh $*" >> "$CALLS"
    make() { mkdir -p "$(dirname "$1")"; install /dev/null "$1"; }
    runner=examples/qualcomm/executor_runner/qnn_executor_runner
    make backends/qualcomm/python/adaptor.so
    make exir/_serialize/program.fbs
    make kernels/quantized/libquantized_ops_aot_lib.so
    make build-x86/third-party/flatc_ep/bin/flatc
    make build-x86/lib/libqnn_executorch_backend.so
    make build-x86/backends/qualcomm/libqnn_executorch_backend.so
    make build-x86/$runner
    if [[ $* != *--skip_linux_android* ]]; then
        make build-android/backends/qualcomm/libqnn_executorch_backend.so
        make build-android/$runner
    fi
"""
HARNESS = """
    import argparse, os, subprocess, sys, unittest

    import executorch.backends.qualcomm, timm, torchsr

    with open(os.environ["CALLS"], "a") as calls:
        print("harness", *sys.argv[1:], file=calls)
    parser = argparse.ArgumentParser()
    for name in ("soc_model", "executorch_root", "build_folder", "device", "host"):
        parser.add_argument(f"--{name}")
    for name in ("enable_x86_64", "online_prepare"):
        parser.add_argument(f"--{name}", action="store_true")
    args, rest = parser.parse_known_args()
    runner = f"{args.build_folder}/examples/qualcomm/executor_runner/qnn_executor_runner"

    class TestQNNFloatingPointOperator(unittest.TestCase):
        def setUp(self):
            assert os.access(os.getenv("FLATC_EXECUTABLE", "flatc"), os.X_OK)
            assert os.path.exists("kernels/quantized/libquantized_ops_aot_lib.so")

        def test_add(self):
            assert os.path.exists("backends/qualcomm/python/adaptor.so")
            assert os.environ["QNN_SDK_ROOT"] in os.environ["LD_LIBRARY_PATH"]
            if args.device:
                push = ["adb", "-s", args.device, "push", runner, "/data/local/tmp/runner"]
                subprocess.run(push, check=True, capture_output=True)
            else:
                assert os.path.samefile(os.environ["QNN_EXECUTOR_RUNNER"], runner)

    class TestQNNQuantizedOperator(TestQNNFloatingPointOperator):
        def test_conv(self):
            assert not os.path.exists("broken")

    unittest.main(argv=[sys.argv[0], *rest])
"""
SUITE = """
    import os, pytest

    @pytest.mark.flow_qnn
    def test_on_qnn(): assert os.path.exists(".venv/cpuinfo")

    @pytest.mark.flow_qnn
    def test_an_operator_that_qnn_lacks(): assert "models" in __file__

    def test_on_another_back_end(): assert False
"""
PACKAGES = (
    "torch torchao torchvision torchaudio transformers timm torchsr pandas graphviz pydot cpuinfo"
)
CLASSES = ("TestQNNFloatingPointOperator", "TestQNNQuantizedOperator")
ON_X86 = "--soc_model SM8650 --executorch_root . --build_folder build-x86 --enable_x86_64"


@pytest.fixture
def executorch(tmp_path, init, stand_in, calls, monkeypatch):
    monkeypatch.setenv("QNN_SDK_ROOT", "/opt/qnn sdk")
    stand_in(
        "python",
        'if [ "$2" = venv ]; then mkdir -p "$3/bin"; touch "$3/bin/activate"; exit; fi\n'
        'if [[ $* = *"pip install -r backends/qualcomm/"* ]]; then exec touch .venv/cpuinfo; fi\n'
        "export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTEST_XDIST_AUTO_NUM_WORKERS=0\n"
        f'PYTEST_ADDOPTS="-p xdist" exec {shlex.quote(sys.executable)} "$@"',
    )
    (packages := tmp_path / "packages").mkdir()
    for name in PACKAGES.split():
        (packages / f"{name}.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(packages))
    repo = Repo(tmp_path / "executorch")
    repo.write(
        {
            "backends/qualcomm/scripts/build.sh": BUILD,
            "backends/qualcomm/tests/test_qnn_delegate.py": HARNESS,
            "backends/test/suite/models/test_models.py": SUITE,
            "backends/test/suite/operators/test_operators.py": SUITE,
            "install_executorch.sh": '#!/bin/sh\necho "install $*" >> "$CALLS"',
        }
    )
    init(repo, "executorch-qnn")
    return repo


def test_simulator(executorch, run, calls):
    result = run("simulator")
    assert sorted(calls()) == [
        "build.sh --release --skip_linux_android",
        *(f"harness {name} {ON_X86} --verbose" for name in CLASSES),
        *["install --editable"] * 2,
    ]
    assert {job["name"]: job["tests"]["passed"] for job in result["jobs"]} == {
        "build / executorch": 0,
        "test / x86 (TestQNNFloatingPointOperator)": 1,
        "test / x86 (TestQNNQuantizedOperator)": 2,
        "suite (models, qnn)": 2,
        "suite (operators, qnn)": 1,
    }
    (failure,) = (each for job in result["jobs"] for each in job["failures"])
    assert failure["test"].startswith("backends/test/suite/operators/test_operators.py::test_an_op")


def test_online_prepare_retries_only_the_failed_test(executorch, run, calls):
    executorch.write({"broken": ""})
    result = run("online-prepare", "--job", f"test / x86 ({CLASSES[1]})", status=1)
    assert calls()[1:3] == [
        f"harness {tests} {ON_X86} --online_prepare --verbose"
        for tests in (CLASSES[1], f"{CLASSES[1]}.test_conv")
    ]
    (failure,) = result["jobs"][-1]["failures"]
    assert failure["test"].endswith(f"{CLASSES[1]}.test_conv")


def test_on_device_hands_the_harness_its_leased_phone(executorch, run, calls, lab):
    phones = {soc: lab.phone(soc=soc) for soc in ("SM8650", "SM8750")}
    run("on-device")
    assert sorted(calls()) == ["build.sh --release"] + [
        f"harness {name} --soc_model {soc} --executorch_root . --build_folder build-android "
        f"--device {phone.serial} --verbose"
        for name in CLASSES
        for soc, phone in phones.items()
    ]
    assert all((phone.tmp / "runner").exists() for phone in phones.values())


def test_a_missing_sdk_is_named(executorch, run, monkeypatch):
    monkeypatch.delenv("QNN_SDK_ROOT")
    assert "QNN_SDK_ROOT: is not set" in run("online-prepare", status=1)["log"]


def test_missing_packages_are_named_together(executorch, run, tmp_path):
    for name in ("timm", "torchsr"):
        (tmp_path / f"packages/{name}.py").unlink()
    result = run("online-prepare", "--job", f"test / x86 ({CLASSES[0]})", status=1)
    assert "the worker's python lacks timm, torchsr;" in result["log"]


def test_nights_add_the_model_tests_and_five_quantisations():
    files = {f".rigci/{name}": data for name, data in stack_files("executorch-qnn").items()}
    flow = load_flow(files[".rigci/simulator.yml"], "simulator.yml", files.get)
    day, night = (plan(flow, event).jobs for event in (Event.PULL_REQUEST, Event.SCHEDULE))
    added = [job.matrix for job in night if job not in day]
    assert len({each["flow"] for each in added if "flow" in each}) == 5
    assert [each["class"] for each in added if "class" in each] == [
        "TestQNNFloatingPointModel",
        "TestQNNQuantizedModel",
    ]
    on_device = load_flow(files[".rigci/on-device.yml"], "on-device.yml", files.get)
    builds = (day[0], plan(on_device, Event.MANUAL).jobs[0])
    assert ["ndk" in job.runs_on for job in builds] == [False, True]
