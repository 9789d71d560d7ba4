"""The parts that need no device."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigci.flows.errors import InputError
from rigci.flows.globs import select
from rigci.flows.yamlfile import FileModel, load_file
from rigci.workers.devices.adb import AdbDevice
from rigci.workers.devices.config import AdbConfig, DeviceConfig, HealthRules
from rigci.workers.devices.health import judge, read_health
from rigci.workers.devices.hostlock import HostLock
from rigci.workers.devices.pool import DevicePool
from rigci.workers.devices.shell import MarkedOutput
from rigci.workers.devices.store import evictions


def through_marker(body, ending, cuts):
    output = bytearray()
    marked = MarkedOutput(output.extend)
    word = marked.wrap("true").partition("m=")[2][:17].encode()
    stream = b"Welcome!\n" + word + b":start\r\n" + body + ending.replace(b"WORD", word)
    edges = [0, *sorted(cut % (len(stream) + 1) for cut in cuts), len(stream)]
    for start, end in pairwise(edges):
        marked.feed(stream[start:end])
    marked.finish()
    return marked.status, bytes(output)


@given(
    st.lists(st.sampled_from([b"text", b"\n", b"@", b"@0:exit=0;", b"\0\xff", b"50%\r."])),
    st.sampled_from([b"\n", b"\r\n", b"\r\r\n"]),
    st.lists(st.integers(0, 500), max_size=40),
    st.integers(0, 255),
)
def test_the_marker_is_found_however_the_output_is_cut(pieces, line_end, cuts, status):
    text = b"".join(pieces)
    body = text.replace(b"\n", line_end)
    assert through_marker(body, b"WORD:exit=%d;late" % status, cuts) == (status, text)
    assert through_marker(body, b"", cuts) == (None, text)
    assert through_marker(body, b"WORD:exit=1", cuts) == (None, text)


PHONE = """root=/data/local/tmp/rigci
machine=aarch64
Filesystem       1024-blocks     Used Available Capacity Mounted on
/dev/block/dm-58   235000000 30000000 205000000      13% /data/user/0
total 8
-r-------- 1 2000 2000 5000000000 2026-12-01 10:00 {}
soc=SM8650
booted=1
Current Battery Service state:
  AC powered: false
  Max charging voltage: 5000000
  present: true
  level: 80
  scale: 100
  temperature: 312
""".format("a" * 64)


def test_a_phones_answer_is_read():
    health = read_health(PHONE)
    assert (health.soc, health.battery, health.temperature) == ("SM8650", 80, 31.2)
    assert (health.free, health.store) == (205_000_000 * 1024, {"a" * 64: 5_000_000_000})


@pytest.mark.parametrize(
    ("answer", "was_resting", "state"),
    [
        (PHONE, False, "ready"),
        (PHONE.replace("312", "440"), False, "ready"),
        (PHONE.replace("312", "440"), True, "resting"),
        (PHONE.replace("312", "455"), False, "resting"),
        (PHONE.replace("level: 80", "level: 17"), False, "ready"),
        (PHONE.replace("level: 80", "level: 17"), True, "resting"),
        (PHONE.replace("level: 80", "level: 0").replace("t: true", "t: false"), False, "ready"),
        (PHONE.replace("booted=1", "booted="), False, "checking"),
        (PHONE.replace("205000000      13%", "0 100%"), False, "quarantined"),
        ("thermal=60000\nthermal=-273000\nthermal=2147483647\n", False, "ready"),
        ("thermal=60000\nthermal=91000\n", False, "resting"),
        ("capacity=3\n", False, "resting"),
        ("", False, "ready"),
    ],
)
def test_health_is_judged(answer, was_resting, state):
    assert judge(read_health(answer), HealthRules(), resting=was_resting)[0] == state


@given(
    st.dictionaries(st.text("abcdef", min_size=1), st.integers(1, 100)),
    st.integers(0, 300),
    st.integers(-100, 100),
)
def test_evictions_meet_the_bound_and_stop_there(held, limit, shortfall):
    sizes = [held[digest] for digest in evictions(held, limit, shortfall)]
    wanted = min(max(sum(held.values()) - limit, shortfall), sum(held.values()))
    assert sum(sizes) >= wanted
    assert not sizes or sum(sizes[:-1]) < wanted
    assert evictions(held, limit, shortfall, keep=held) == []


@pytest.mark.parametrize(
    ("patterns", "folders", "expected"),
    [
        (["*.xml"], False, ["a.xml"]),
        (["**/*.xml", "!out/deep"], False, ["a.xml", "out/b.xml"]),
        (["./out/**"], False, ["out/b.xml", "out/deep/c.xml"]),
        (["out"], False, []),
        (["out/"], True, ["out/b.xml", "out/deep/c.xml"]),
        (["x[1]"], False, ["x[1]"]),
    ],
)
def test_globs_on_a_device(patterns, folders, expected):
    files = ["a.xml", "out/b.xml", "out/deep/c.xml", "x[1]"]
    assert select(files, patterns, folders=folders) == expected


def test_the_lock_is_the_real_devices_and_open_to_every_user(tmp_path):
    def lock(serial, server=None):
        device = AdbDevice(AdbConfig(serial=serial, adb_server=server), serial)
        return HostLock(device.identity, tmp_path / "locks")

    held = [lock("R5CT"), lock("localhost:5555")]
    assert all(each.acquire() for each in held)
    assert not lock("R5CT", "lab-host").acquire()
    assert not lock("127.0.0.1:5555", "localhost:6000").acquire()
    assert lock("127.0.0.1:5555", "lab-host").acquire()
    paths = [tmp_path / "locks", *(tmp_path / "locks").iterdir()]
    assert all(path.stat().st_mode & 0o1006 == 0o006 for path in paths)


class Devices(FileModel):
    devices: tuple[DeviceConfig, ...]


def load(folder, *entries):
    path = folder / "worker.yml"
    path.write_text("devices:\n" + "".join(f"  - {{{entry}}}\n" for entry in entries))
    return load_file(path, Devices).devices


def test_a_config_is_read(tmp_path):
    phone, remote, virtual = load(
        tmp_path,
        "kind: adb, serial: 0123, recover: ./cycle.sh, store-size: 2GB, health: {timeout: 1m}",
        "kind: adb, discover: true, adb-server: lab-host",
        "kind: virtual, serial: v, emulator: qemu-aarch64 -cpu max",
    )
    assert (phone.serial, phone.working_directory) == ("0123", tmp_path)
    assert (phone.store_size, phone.health.timeout) == (2 * 10**9, 60)
    assert remote.adb_server == "lab-host:5037"
    assert virtual.emulator == ("qemu-aarch64", "-cpu", "max")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("kind: adb", "either `serial` or `discover: true`"),
        ("kind: usb, serial: a", "unknown kind 'usb'"),
        ("kind: adb, serial: a, adb-server: 'x:y'", "write HOST or HOST:PORT"),
        ("kind: adb, serial: a, healht: {}", "did you mean 'health'"),
        ("kind: ssh, serial: a, host: -oProxyCommand=x", "does not start with '-'"),
        ("kind: ssh, serial: a", "'host' is missing"),
    ],
)
def test_a_bad_config_names_the_line_and_cause(tmp_path, entry, cause):
    with pytest.raises(InputError, match=rf"worker.yml:2: .*{cause}"):
        load(tmp_path, entry)


def test_a_serial_may_not_be_used_twice(tmp_path):
    devices = load(tmp_path, "kind: virtual, serial: a", "kind: adb, serial: a")
    with pytest.raises(InputError, match="two devices have the serial a"):
        DevicePool(devices, tmp_path, print)
