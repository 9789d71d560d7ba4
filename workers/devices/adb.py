"""Android phones, through adb's server and its client."""

import os
import re
import shutil
import subprocess
from contextlib import closing, suppress
from pathlib import Path

from rigci.workers.devices.adbwire import LARGEST_FILE, Wire
from rigci.workers.devices.config import ADB_PORT, AdbConfig
from rigci.workers.devices.device import (
    DeviceLostError,
    DeviceRefusedError,
    Wrapper,
    client_environment,
    one_line,
    run_client,
)
from rigci.workers.process.commands import Sink, Stop, deadline

_REFUSALS = {
    "unauthorized": "it is unauthorized: unlock it and allow USB debugging from this host",
    "no permissions": "this user may not open its USB port: add a udev rule for it",
    **{
        mode: f"it is in {mode} mode, so someone may be working on it: start Android on it"
        for mode in ("recovery", "sideload", "rescue", "bootloader")
    },
}
"""By the state that `adb devices` gives."""

_UNREACHED = re.compile(r"unauthorized|insufficient permissions|device '.*' not found")
_ADDRESS = re.compile(r":\d+$")
_ON_NETWORK = re.compile(r":\d+$|\._tcp\.?$")
_LONGEST_LINE = 60_000
_LASTING_PORT = "echo port=$(getprop persist.adb.tcp.port)$(getprop ro.kernel.qemu)."


class AdbServer:
    """The adb server that a config names, or else the user's own."""

    def __init__(self, config: AdbConfig) -> None:
        self._config = config

    @property
    def address(self) -> tuple[str, int]:
        """Where the client finds it."""
        host = os.environ.get("ANDROID_ADB_SERVER_ADDRESS", "")
        usual = f"{host}:{os.environ.get('ANDROID_ADB_SERVER_PORT', ADB_PORT)}"
        named = self._config.adb_server or os.environ.get("ADB_SERVER_SOCKET") or usual
        host, _, port = named.removeprefix("tcp:").rpartition(":")
        return host.strip("[]") or "127.0.0.1", int(port) if port.isdecimal() else ADB_PORT

    def wire(self, serial: str, stop: Stop, *, recent: bool) -> Wire | None:
        """An `adb:` of the operator's own may talk to another server than the usual one."""
        on_tcp = os.environ.get("ADB_SERVER_SOCKET", "tcp:").startswith("tcp:")
        known = self._config.adb_server or (self._config.adb == "adb" and on_tcp)
        return Wire.to_phone(self.address, serial, stop, recent=recent) if known else None

    def argv(self, *words: str) -> list[str]:
        program = self._config.adb
        if "/" in program:
            program = str(self._config.working_directory / program)
        if not shutil.which(program):
            raise DeviceRefusedError(
                f"{program} is not installed, or not on the worker's PATH: install Android's "
                "platform tools, or give the device an `adb:` path"
            )
        address = self._config.adb_server
        return [program, *(["-L", f"tcp:{address}"] if address else []), *words]

    def ask(self, *words: str, timeout: float | None = None) -> str:
        # Not under the process guard, which would end the server that this call may start.
        name = f"the adb server at {self._config.adb_server or 'localhost'}"
        try:
            answer = subprocess.run(
                self.argv(*words),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=client_environment(),
                timeout=timeout or self._config.health.timeout,
            )
        except subprocess.TimeoutExpired:
            raise DeviceLostError(f"{name} did not answer in time") from None
        if answer.returncode:
            raise DeviceLostError(f"{name} failed: {one_line(answer.stderr)}")
        return answer.stdout.decode(errors="replace")

    def attached(self) -> dict[str, str]:
        """The state of each phone by its serial."""
        return dict(re.findall(r"(?m)^(.+)\t(no permissions|\w+)", self.ask("devices")))


class AdbDevice:
    root = "/data/local/tmp/rigci"
    platform = "android"

    def __init__(self, config: AdbConfig, serial: str) -> None:
        self._config = config
        self._serial = serial
        self.server = AdbServer(config)
        self.identity = _identity(serial, config.adb_server)
        env = {"ANDROID_SERIAL": serial}
        if config.adb_server:
            host, _, port = config.adb_server.rpartition(":")
            env["RIGCI_ADB_HOST"] = host
            env["ADB_SERVER_SOCKET"] = f"tcp:{config.adb_server}"
            # `adb -H HOST` ignores the socket.
            env["ANDROID_ADB_SERVER_PORT"] = port
        self.env = env
        self._outlasts_reboot = None if _ON_NETWORK.search(serial) else True
        self._recent = False

    def run(self, line: str, output: Sink, stop: Stop, wrapper: Wrapper | None = None) -> str:
        sent = os.fsencode(line)
        if len(sent) < _LONGEST_LINE and (wire := self._wire(stop)):
            with closing(wire):
                return wire.run(sent, output)
        complaint = run_client(self._argv("shell", line), output, stop)
        # While one phone lacks a udev rule, that is adb's complaint of every missing serial.
        if _UNREACHED.search(complaint) and not self._state():
            return "adb does not list it: check the serial and the cable with `adb devices`"
        return complaint

    def client(self, line: str, *, terminal: bool) -> tuple[list[str], dict[str, str]]:
        options = ("-t", "-t") if terminal else ("-T",)
        return self._argv("shell", *options, "-e", "none", line), client_environment()

    def features(self) -> list[str]:
        return self.server.ask("-s", self._serial, "features").split()

    def push(self, local: Path, remote: str, stop: Stop) -> None:
        target = f"{self.root}/{remote}"
        if local.stat().st_size <= LARGEST_FILE and (wire := self._wire(stop)):
            with closing(wire):
                if complaint := wire.push(local, target):
                    raise DeviceLostError(complaint)
        else:
            self._copy(self._argv("push", str(local.absolute()), target), stop)

    def pull(self, remote: str, local: Path, stop: Stop) -> None:
        self._copy(self._argv("pull", f"{self.root}/{remote}", str(local.absolute())), stop)

    def connect(self, *, afresh: bool) -> None:
        self._recent = False
        state = self._state()
        if not _ADDRESS.search(self._serial):
            if state and afresh:
                # Not `reconnect offline`, which resets every offline phone of the server.
                self.server.ask("-s", self._serial, "reconnect")
        elif afresh or state in (None, "offline"):
            if state:
                self.server.ask("disconnect", self._serial)
            # A phone that is frozen makes this wait. Either way, the check that follows decides.
            with suppress(DeviceLostError):
                self.server.ask("connect", self._serial, timeout=self._config.health.timeout / 3)
            state = self._state()
        # By the time that it needs a reboot, it may be unable to say.
        if state == "device" and self._config.reboot and self._outlasts_reboot is None:
            self._ask_about_port()

    def reboot(self) -> bool:
        return bool(self._config.reboot and self._state()) and self.order("reboot")

    def order(self, word: str) -> bool:
        """Have it `reboot`, `root` or `unroot`, whatever the config says."""
        if word == "reboot" and not (self._outlasts_reboot or self._ask_about_port()):
            raise DeviceLostError(
                "a reboot would take it off the network: put it on USB, or set persist.adb.tcp.port"
            )
        return not run_client(
            self._argv(word), lambda _: None, deadline(self._config.health.timeout)
        )

    def close(self) -> None:
        """The adb server is the user's, and stays."""

    def _wire(self, stop: Stop) -> Wire | None:
        wire = self.server.wire(self._serial, stop, recent=self._recent)
        self._recent = wire is not None
        return wire

    def _state(self) -> str | None:
        """Raises DeviceRefusedError for one that only a person should change."""
        state = self.server.attached().get(self._serial)
        if state in _REFUSALS:
            raise DeviceRefusedError(_REFUSALS[state])
        return state

    def _ask_about_port(self) -> bool | None:
        """Neither `adb tcpip` nor wireless debugging outlasts a reboot. An emulator's port does."""
        answer = bytearray()
        stop = deadline(self._config.health.timeout / 3)
        run_client(self._argv("shell", _LASTING_PORT), answer.extend, stop)
        if found := re.search(rb"port=([-\d]*)\.", answer):
            self._outlasts_reboot = bool(re.match(rb"0*[1-9]", found[1]))
        return self._outlasts_reboot

    def _argv(self, *words: str) -> list[str]:
        return self.server.argv("-s", self._serial, *words)

    def _copy(self, argv: list[str], stop: Stop) -> None:
        # adb prints the errors of a transfer on standard output.
        printed = bytearray()
        if complaint := run_client(argv, printed.extend, stop):
            raise DeviceLostError(one_line(printed) or complaint)


def _identity(serial: str, server: str | None) -> str:
    """A hardware serial is the same everywhere; a loopback address depends on the server's host."""
    serial = serial.replace("localhost:", "127.0.0.1:")
    host = server.rpartition(":")[0] if server else "localhost"
    if serial.startswith(("127.", "emulator-")) and host not in ("localhost", "127.0.0.1"):
        return f"adb-{host}-{serial}"
    return f"adb-{serial}"
