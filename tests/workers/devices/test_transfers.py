"""The deploy and pull steps, and the store behind deploy."""

import hashlib
import os
import platform
import random
from pathlib import Path

import pytest

from rigci.flows.errors import InputError
from rigci.flows.wire.worker import Limits
from rigci.workers.devices import store, transfers
from rigci.workers.devices.config import AUTO, VirtualConfig
from rigci.workers.devices.device import DeviceLostError
from tests import googletest
from tests.programs import need
from tests.workers.bench import Bench, step
from tests.workers.devices.rig import PATIENT, Rig, phone_config, sh

MB = 1_000_000


def put(path, data=b"text", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    path.chmod(mode)
    return data


def noise(seed, size=MB):
    return random.Random(seed).randbytes(size)


def tree(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {
        str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mode & 0o777)
        for path in files
    }


def deploy(lease, folder, *globs, **keys):
    bench = Bench(folder, lease)
    end = bench.run(step("deploy", globs=globs, **keys))
    assert end.status == "passed", end.message
    return bench.log


@pytest.fixture
def workspace(tmp_path):
    return tmp_path / "workspace"


@pytest.fixture(params=["copied", "lent"])
def lending(request, monkeypatch):
    if request.param == "lent":
        monkeypatch.setattr(transfers, "LENT_FROM", MB)


@pytest.fixture
def virtual(tmp_path):
    with Rig(tmp_path / "worker", VirtualConfig(serial="sim-1", health=PATIENT)) as rig:
        yield rig


def test_names_contents_and_modes_survive_there_and_back(rig, tmp_path, workspace):
    out = workspace / "build/out"
    put(out / 'it\'s a "tool" $x', b"#!/bin/sh\r\n", 0o755)
    put(out / "-n é.bin", bytes(range(256)), 0o600)
    put(out / "sdk" / ("long" * 30) / ("name" * 30), b"", 0o664)
    put(out / "sdk/big 'one'.so", noise(1), 0o750)
    put(out / "sdk/twin.so", noise(1), 0o444)
    expected = tree(out)
    put(out / "sdk/left-out.log")
    with rig.job() as lease:
        log = deploy(lease, tmp_path, "build/out/*", "!**/*.log", to="in here")
        assert "Deployed 5 files" in log
        assert tree(f"{lease.folder}/in here") == expected
        bench = Bench(tmp_path, lease)
        assert bench.run(step("pull", globs=("in here",))).status == "passed"
    assert tree(workspace / "in here") == expected


def test_a_large_file_crosses_once_and_a_job_cannot_spoil_it(rig, tmp_path, workspace, lending):
    model = put(workspace / "model.bin", noise(str(tmp_path)), 0o640)
    # In place, and with the date put back.
    alter = "touch -r model.bin date; printf xx 1<>model.bin; touch -r date model.bin"
    sent = []
    for command in ("chmod +x model.bin", alter, alter, "rm model.bin", "true"):
        with rig.job() as lease:
            sent.append("(1.0 MB sent" in deploy(lease, tmp_path, "model.bin"))
            assert tree(lease.folder) == {"model.bin": (model, 0o640)}
            assert sh(lease, command)[0].ok
    # The one loan that came back altered is the last: from then on jobs get copies.
    assert sent == [True, False, transfers.LENT_FROM == MB, False, False]
    assert hashlib.sha256(model).hexdigest() in rig.report.holds


def test_one_job_may_deploy_a_file_twice(virtual, tmp_path, workspace, lending):
    model = put(workspace / "model.bin", noise(2))
    with virtual.job() as lease:
        deploy(lease, tmp_path, "model.bin")
        assert "(0.0 MB sent" in deploy(lease, tmp_path, "model.bin", to="again")
        assert "(0.0 MB sent" in deploy(lease, tmp_path, "model.bin")
        assert tree(lease.folder) == dict.fromkeys(["model.bin", "again/model.bin"], (model, 0o644))


def test_a_file_is_hashed_again_only_when_it_changed(virtual, tmp_path, workspace, monkeypatch):
    path, hashed, compute = workspace / "model.bin", [], store.compute
    monkeypatch.setattr(store, "compute", lambda path: hashed.append(path) or compute(path))
    model = put(path, noise(3))
    store.remember(path, hashlib.sha256(model).hexdigest())
    with virtual.job() as lease:
        deploy(lease, tmp_path, "model.bin")
        assert hashed == []
        before = path.stat()
        changed = put(path, noise(4))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        deploy(lease, tmp_path, "model.bin")
        deploy(lease, tmp_path, "model.bin")
        assert hashed == [path]
        assert tree(lease.folder)["model.bin"][0] == changed


def test_the_store_stays_within_its_size(tmp_path, workspace, lending):
    sizes = {"a": MB, "b": MB, "c": MB, "huge": 3 * MB}
    names = {
        hashlib.sha256(put(workspace / name, noise(name, size))).hexdigest(): name
        for name, size in sizes.items()
    }
    config = VirtualConfig(serial="sim-1", store_size=int(2.5 * MB), health=PATIENT)
    with Rig(tmp_path / "worker", config) as rig:
        for name in ("a", "b", "a", "c"):
            with rig.job() as lease:
                deploy(lease, tmp_path, name)
        assert {names[digest] for digest in rig.report.holds} == {"a", "c"}
        with rig.job() as lease:
            deploy(lease, tmp_path, "huge")
            assert Path(lease.folder, "huge").stat().st_size == 3 * MB
        assert {names[digest] for digest in rig.report.holds} == {"a", "c"}


def test_a_virtual_device_s_store_leaves_its_worker_the_room_to_take_jobs(tmp_path, workspace):
    put(workspace / "a", noise("a", MB))
    config = VirtualConfig(serial="sim-1", health=PATIENT)
    with Rig(tmp_path / "worker", config, min_free=2**61) as rig:
        with rig.job() as lease:
            deploy(lease, tmp_path, "a")
        assert rig.becomes("ready").holds == ()


def test_a_phone_makes_room_and_says_when_it_cannot(lab, tmp_path, workspace):
    phone = lab.phone(capacity=5 * MB)
    for name, size in {"old": 2 * MB, "new": 2 * MB, "vast": 6 * MB}.items():
        put(workspace / name, noise(name, size))
    with Rig(tmp_path, phone_config(lab, phone)) as rig:
        for name in ("old", "new"):
            with rig.job() as lease:
                deploy(lease, tmp_path, name)
        assert len(rig.report.holds) == 1
        with rig.job() as lease:
            with pytest.raises(DeviceLostError, match=r"is full: the files need 12\.0 MB, and it"):
                deploy(lease, tmp_path, "vast")
            phone.capacity = 0
            with pytest.raises(DeviceLostError, match=r"is full: .*No space left"):
                sh(lease, "true")


def test_a_damaged_transfer_is_repeated_and_never_stored(lab, tmp_path, workspace):
    phone = lab.phone()
    first, _ = put(workspace / "a", noise(5)), put(workspace / "b", noise(6))
    with Rig(tmp_path, phone_config(lab, phone)) as rig:
        with rig.job() as lease:
            phone.damage = 1
            deploy(lease, tmp_path, "a")
            assert tree(lease.folder) == {"a": (first, 0o644)}
            phone.damage = 2
            with pytest.raises(DeviceLostError, match="received b damaged, twice"):
                deploy(lease, tmp_path, "b")
        assert rig.report.holds == (hashlib.sha256(first).hexdigest(),)


def test_a_stopped_deploy_does_not_pass_or_cost_the_device(lab, tmp_path, workspace):
    phone = lab.phone()
    put(workspace / "model.bin", bytes(200 * MB))
    with Rig(tmp_path, phone_config(lab, phone)) as rig:
        with rig.job() as lease:
            definition = step("deploy", globs=("model.bin",))
            end = Bench(tmp_path, lease).run(definition, stop=lambda: phone.received > MB)
            assert end.status == "failed"
        assert (rig.report.state, phone.jobs()) == ("ready", [])


@pytest.mark.parametrize(
    ("kind", "globs", "cause"),
    [
        ("deploy", ["a/x", "*.so"], "nothing in the workspace matches '*.so'"),
        ("deploy", ["*/x"], "a/x and b/x would both become x on the device"),
        ("deploy", ["a/x", "!a"], "no file to deploy"),
        ("deploy", ["out"], "out/z leads out of the workspace"),
        ("pull", ["*.xml"], "on sim-1 matches '*.xml'; it holds far, out/y, pipe"),
        ("pull", ["../own/*"], "must be a path within the job's folder"),
        ("pull", ["far"], "cannot pull far: it leads out of the workspace"),
        ("pull", ["out/y"], "cannot pull out/y: it leads out of the workspace"),
        ("pull", ["pipe"], "cannot pull pipe: it is not a regular file"),
    ],
)
def test_bad_globs_name_the_cause(virtual, tmp_path, workspace, kind, globs, cause):
    for name in ("a/x", "b/x", "../outside/z"):
        put(workspace / name)
    (workspace / "out").symlink_to(tmp_path / "outside")
    with virtual.job() as lease:
        sh(lease, "ln -s ../../owner far; mkfifo pipe; mkdir out; touch out/y")
        end = Bench(tmp_path, lease).run(step(kind, globs=tuple(globs)))
    assert end.status == "failed"
    assert cause in end.message
    assert list(tree(tmp_path / "outside")) == ["z"]


def test_pull_keeps_what_exists_and_obeys_the_size_limit(virtual, tmp_path, workspace):
    with virtual.job() as lease:
        sh(lease, "echo evidence >crash.log; head -c 2000000 /dev/zero >dump")
        bench = Bench(tmp_path, lease)
        assert bench.run(step("pull", globs=("*.log", "*.xml"))).status == "failed"
        end = bench.run(step("pull", globs=("dump",)), limits=Limits(artifact=MB))
    assert "over the limit of 1.0 MB" in end.message
    assert list(tree(workspace)) == ["crash.log"]


@pytest.fixture
def arm_program(workspace):
    workspace.mkdir()
    source = "TEST(Cpu, IsArm) { EXPECT_EQ(__aarch64__, 1); }"
    return googletest.build(source, workspace / "cpu_test", aarch64=True)


@pytest.mark.parametrize("emulator", [("qemu-aarch64",), AUTO])
def test_an_emulator_runs_foreign_programs_from_any_command(tmp_path, arm_program, emulator):
    need("qemu-aarch64")
    config = VirtualConfig(serial="sim-1", emulator=emulator, health=PATIENT)
    with Rig(tmp_path / "a worker", config) as rig, rig.job() as lease:
        deploy(lease, tmp_path, "cpu_test", to="bin")
        assert lease.glob(["**"]) == ["bin/cpu_test"]
        end, output = sh(lease, "cd bin && ./cpu_test --gtest_filter='Cpu.*'")
    assert end.ok
    assert "[       OK ] Cpu.IsArm" in output


def test_a_program_for_another_processor_is_named(rig, tmp_path, workspace):
    # No system has a handler for Hexagon programs, as it may have for aarch64 ones.
    native = Path(need("true")).read_bytes()
    put(workspace / "dsp_test", native[:18] + bytes([164, 0]) + native[20:], 0o755)
    with rig.job() as lease:
        deploy(lease, tmp_path, "dsp_test")
        assert sh(lease, "echo dsp_test failed; exit 1")[0].code == 1
        cause = f"dsp_test is built for hexagon, but device {lease.serial} runs {lease.machine}"
        with pytest.raises(InputError, match=cause):
            lease.execute(["./dsp_test"], env={}, output=print, stop=lambda: False)


def test_an_emulated_device_does_not_run_the_hosts_programs(tmp_path, workspace):
    if platform.machine() != "x86_64":
        pytest.skip("the host's programs must be foreign to qemu-aarch64")
    put(workspace / "tool", Path(need("true")).read_bytes(), 0o755)
    config = VirtualConfig(serial="sim-1", emulator=need("qemu-aarch64"), health=PATIENT)
    with Rig(tmp_path / "worker", config) as rig, rig.job() as lease:
        deploy(lease, tmp_path, "tool")
        with pytest.raises(InputError, match="built for x86_64, but device sim-1 runs aarch64"):
            sh(lease, "./tool")


def test_an_absolute_folder_is_outside_the_job_and_outlasts_it(rig, tmp_path, workspace, lending):
    model = put(workspace / "model.bin", noise(71))
    with rig.job() as lease:
        if lease.virtual:
            with pytest.raises(InputError, match="is a virtual device"):
                transfers.deploy(lease, {}, str(tmp_path / "sdk"), lambda: False)
            return
        deploy(lease, tmp_path, "model.bin", to=str(tmp_path / "sdk"))
    assert (tmp_path / "sdk/model.bin").read_bytes() == model


def test_an_empty_folder_within_a_folder_arrives(rig, tmp_path, workspace):
    put(workspace / "data/input")
    (workspace / "data/results").mkdir()
    with rig.job() as lease:
        assert "(4 bytes sent" in deploy(lease, tmp_path, "data")
        assert Path(lease.folder, "data/results").is_dir()
