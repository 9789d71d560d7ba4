"""Jobs with a `container`, in real podman."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rigci.flows.wire.spec import DeviceNeed, Trust
from rigci.flows.wire.status import Reason, Status
from rigci.workers.devices.config import AdbConfig, VirtualConfig
from tests.phone import Lab
from tests.podman import podman, running
from tests.programs import ROOT
from tests.rigci.commands import runner
from tests.waiting import until
from tests.workers.bench import Rig, sleepers, step


@pytest.fixture(scope="module")
def registry():
    # podman refuses a long path for its sockets.
    with tempfile.TemporaryDirectory() as folder, running(Path(folder)) as registry:
        yield registry


@pytest.fixture(scope="module")
def image(registry):
    digest = registry.push("tools:1", FROM_IMAGE="yes")
    return f"{registry.address}/tools:1@{digest}"


def printed(rig):
    return [line for line in rig.printed() if not line.startswith(("rigci: ", "Deployed"))]


def test_the_steps_share_one_container_with_the_job_s_files_and_device(
    tmp_path, image, monkeypatch
):
    monkeypatch.setenv("FROM_WORKER", "yes")
    rig = Rig(tmp_path / "a, b", devices=(VirtualConfig(serial="sim"),))
    rig.devices.start()
    server = "(until [ -f /tmp/ask ]; do sleep 0.01; done; echo served; : >done; sleep 611) &"
    outcome = rig.run(
        f'echo $FROM_IMAGE ${{FROM_WORKER-no}} $(id -u) "$KEY"; test ! -e {ROOT}; {server}'
        'echo A=1 >> "$RIGCI_ENV"; : >"$RIGCI_CACHE/kept"; echo host >"$RIGCI_DEVICE_DIR/a"',
        step("locate", variable="TOOL", fallback="busybox"),
        ': >/tmp/ask; until [ -f done ]; do sleep 0.01; done; echo "ms $A" >> "$RIGCI_METRICS"',
        step("run", "cat a", on_device=True),
        step("test", "echo 1..1; echo not ok 1 - sum; exit 3"),
        job={"container": image, "device": DeviceNeed(allow_virtual=True), "secrets": ("KEY",)},
        secrets={"KEY": "it's $(a) secret"},
        device="sim",
    )
    rig.devices.stop()
    lines = [f"yes no {os.getuid()} ***", "TOOL=/bin/busybox (the fallback)", "served", "host"]
    assert (printed(rig)[:4], outcome.metrics) == (lines, {"ms": (1,)})
    assert (outcome.reason, outcome.image) == (Reason.TESTS_FAILED, "")
    assert len(list(tmp_path.rglob("kept"))) == 1
    assert (sleepers("611"), podman("ps", "-aq")) == ([], [])


def test_githubs_files_and_folders_work_inside(tmp_path, image):
    rig = Rig(tmp_path)
    write = 'ln -s /bin/busybox "$RUNNER_TEMP/rev"; echo "$RUNNER_TEMP" >> "$GITHUB_PATH"; '
    write += 'cd "$GITHUB_WORKSPACE"; echo A=ab >> "$GITHUB_ENV"; : > "$RUNNER_WORKSPACE/beside"'
    read = 'test "$(which rev)" = "$RUNNER_TEMP/rev" && echo $A | rev'
    rig.run(write, read, job={"container": image, "github": True})
    assert printed(rig) == ["ba"]


def test_a_timeout_ends_the_step_and_later_ones_have_their_own_ends(tmp_path, image):
    rig = Rig(tmp_path)
    slow = "trap 'echo told' TERM; (env -i setsid /bin/sleep 612 &); sleep 612 & wait"
    outcome = rig.run(
        step("run", slow, timeout=3),
        step("run", "! pidof sleep; kill -SEGV $$", always=True),
        step("run", "true", shell="python {0}", always=True),
        job={"container": image},
    )
    assert printed(rig) == ["told"]
    assert [one.message for one in outcome.steps[1:]] == [
        "the step timed out after 3s",
        "killed by SIGSEGV",
        "cannot run python: No such file or directory",
    ]


def test_nothing_outlives_a_killed_worker(tmp_path, image):
    hold = "trap '' TERM; env -i PATH=/bin setsid sleep 613 & wait"
    body = (
        "import pathlib, sys; from tests.workers.bench import Rig;"
        "Rig(pathlib.Path(sys.argv[1])).run(sys.argv[2], job={'container': sys.argv[3]})"
    )
    with subprocess.Popen([sys.executable, "-c", body, tmp_path, hold, image], cwd=ROOT) as worker:
        try:
            until(lambda: sleepers("613"))
        finally:
            worker.kill()
    until(lambda: not sleepers("613"))
    until(lambda: not podman("ps", "-aq"))


def test_an_unknown_image_is_the_flow_s_fault_and_a_failed_pull_is_not(tmp_path, registry):
    rig, job = Rig(tmp_path), {"container": f"{registry.address}/tools:typo"}
    unknown = rig.run("echo ran", job=job)
    assert (unknown.status, printed(rig)) == (Status.FAILED, [])
    assert f"there is no image {job['container']}" in unknown.message
    assert rig.run("true", job={"container": "localhost/none"}).status is Status.FAILED
    registry.broken = True
    try:
        assert rig.run("true", job=job).reason is Reason.WORKER_FAULT
    finally:
        registry.broken = False
    assert "lacks the capability" in Rig(tmp_path, containers="none").run("true", job=job).message


def test_a_tag_is_followed_unless_the_spec_has_its_digest(tmp_path, registry):
    rig, job = Rig(tmp_path), {"container": f"{registry.address}/tools:moving"}
    old = registry.push("tools:moving", AGE="old")
    new = registry.push("tools:moving", AGE="new")
    assert (rig.run("echo $AGE", job=job).image, printed(rig)) == (new, ["new"])
    assert (rig.run("echo $AGE", job=job, spec={"image": old}).image, printed(rig)) == (
        old,
        ["old"],
    )
    registry.content["tools:moving"] = registry.content[old]
    assert (rig.run("echo $AGE", job=job).image, printed(rig)) == (old, ["old"])


def test_a_fork_s_container_has_a_fork_s_network_and_phone(tmp_path, image):
    with Lab(tmp_path / "lab") as lab:
        mine, _ = lab.phone(), lab.phone()
        config = AdbConfig(serial=mine.serial, adb_server=lab.address)
        rig = Rig(tmp_path, forks=True, devices=(config,))
        rig.devices.start()
        ask = "(printf 000chost:devices; sleep 0.3) | nc"
        outcome = rig.run(
            f"grep -q tap0 /proc/net/dev; {ask} 127.0.0.1 5037; ! ip link set tap0 down 2>&-; "
            f"for at in 127.0.0.1 10.0.2.2; do {ask} $at {lab.port} 2>&- || echo no; done",
            job={"container": image, "device": DeviceNeed()},
            trust=Trust(pull=1, fork=True),
            device=mine.serial,
        )
        rig.devices.stop()
    listing, *rest = printed(rig)
    assert (listing[8:], rest, outcome.status) == (f"{mine.serial}\tdevice", ["no", "no"], "passed")


def test_rigci_run_uses_it_with_the_checkout_and_artifacts(registry, repo, capsys, monkeypatch):
    registry.push("tools:bash", programs=["bash"])
    steps = [{"run": "[[ -n $BASH ]] && cat given > made"}]
    job = {"container": f"{registry.address}/tools:bash", "steps": steps, "artifacts": "made"}
    after = {"needs": "inside", "steps": [{"run": "grep -x text made"}]}
    flow = {"jobs": {"inside": job, "after": after}}
    repo.commit({".rigci/ci.yml": json.dumps(flow), "given": "text\n"})
    monkeypatch.chdir(repo.path)
    monkeypatch.setenv("RIGCI_HOME", str(repo.path.parent / "home"))
    done = runner(capsys)("run", "ci")
    assert done.status == 0, done.out
