"""What a fork's job can connect to, and which phones it finds."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from rigci.flows.wire.spec import DeviceNeed, Trust
from rigci.flows.wire.status import Status
from rigci.workers.devices.config import AdbConfig, SshConfig
from tests.phone import Lab
from tests.programs import ROOT, need
from tests.workers.bench import Rig

FORK = Trust(pull=5, fork=True)
# These exist only in a network namespace of the test's own, which has no way out.
HOST, WORLD = "192.0.2.1", "198.51.100"
PLACES = {
    "a site": f"{WORLD}.1/80",
    "the broker's host, on another port": f"{WORLD}.2/80",
    "the forge on this host": f"{HOST}/80",
    "the broker": f"{WORLD}.2/6379",
    "the adb server": f"{WORLD}.3/6379",
    "a board": f"{WORLD}.4/80",
    "this host": f"{HOST}/6379",
    "its loopback": "127.0.0.1/80",
    "its loopback, by the gateway": "10.0.2.2/80",
    "its loopback, by the resolver": "10.0.2.3/80",
}


def reached(folder):
    """Runs in that namespace, where two servers answer at every address."""
    devices = (
        AdbConfig(serial="a", adb_server=f"{WORLD}.3:6379"),
        SshConfig(serial="b", host=f"{WORLD}.4"),
    )
    rig = Rig(folder, forks=True, broker=f"redis://{WORLD}.2/0", devices=devices)
    tries = [f'(: </dev/tcp/{at}) 2>/dev/null && echo "{name}"' for name, at in PLACES.items()]
    found = []
    for trust in (Trust(), FORK):
        undo = f"{need('ip')} rule flush 2>/dev/null || :" if trust.fork else ":"
        rig.run(undo, "; ".join([*tries, ":"]), trust=trust, origin=f"http://{HOST}/project.git")
        found.append(rig.printed())
    return found


def test_a_fork_connects_outwards_and_to_nothing_of_the_lab_s(tmp_path):
    need("slirp4netns")
    ip = need("ip")
    orders = (
        "link set lo up",
        f"address add {HOST} dev lo",
        f"route add local {WORLD}.0/24 dev lo",
    )
    world = "; ".join(f"{ip} {order}" for order in orders)
    argv = [need("unshare"), "--map-root-user", "--net", "sh", "-ec", f'{world}; exec "$@"', "sh"]
    argv += [sys.executable, "-m", "tests.workers.sandbox.test_network", tmp_path]
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    own, fork = json.loads(subprocess.check_output(argv, cwd=ROOT, env=env))
    assert (own, fork) == ([*PLACES][:-2], [*PLACES][:3])


@pytest.fixture(scope="module")
def phones(tmp_path_factory):
    need("slirp4netns")
    folder = tmp_path_factory.mktemp("phones")
    with Lab(folder / "lab") as lab:
        other, mine = lab.phone(soc="OTHER"), lab.phone(soc="MINE")
        rig = Rig(folder, forks=True, devices=(AdbConfig(discover=True, adb_server=lab.address),))
        rig.devices.start()
        yield rig, mine, other
        rig.devices.stop()


def harness(rig, phone, *steps):
    apart = "grep -q tap0 /proc/net/dev"  # Or the steps would find this host's own adb server.
    return rig.run(apart, *steps, trust=FORK, device=phone.serial, job={"device": DeviceNeed()})


def test_a_fork_s_harness_uses_the_leased_phone(phones):
    rig, mine, _ = phones
    outcome = harness(
        rig,
        mine,
        "adb devices; adb wait-for-device; adb get-state; adb -s $RIGCI_SERIAL shell echo hi",
        "unset ANDROID_SERIAL; adb shell getprop ro.soc.model; adb -t 1 shell getprop ro.soc.model",
        "head -c 3000000 /dev/urandom > a; adb push a /data/local/tmp/a >/dev/null 2>&1",
        "adb pull /data/local/tmp/a b >/dev/null 2>&1; cmp a b; adb shell exit 7 || echo $?",
    )
    listed = ["List of devices attached", f"{mine.serial}\tdevice", ""]
    assert (rig.printed(), outcome.status) == (
        [*listed, "device", "hi", "MINE", "MINE", "7"],
        Status.PASSED,
    )


def test_a_fork_s_harness_gets_no_other_phone_and_gives_the_server_no_order(phones):
    rig, mine, other = phones
    orders = [f"-s {other.serial} shell echo intruder", f"-s {other.serial} get-state"]
    orders += [f"disconnect {other.serial}", f"connect {other.serial}"]
    orders += ["forward tcp:0 tcp:1", "reverse tcp:0 tcp:1"]
    raw = "printf 0012host:transport-any0009host:kill >&3; cat <&3; echo"
    tries = [f"adb {order} || :" for order in orders]
    outcome = harness(rig, mine, *tries, f"exec 3<>/dev/tcp/127.0.0.1/5037; {raw}")
    assert ["may use only its own device" in line for line in rig.printed()] == [True] * 7
    assert outcome.status is Status.PASSED
    assert not any("intruder" in command for command in other.commands)


if __name__ == "__main__":
    with socket.create_server(("", 80)), socket.create_server(("", 6379)):
        print(json.dumps(reached(Path(sys.argv[1]))))
