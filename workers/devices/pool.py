"""All the devices of one worker."""

import logging
import shutil
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from rigci.flows.errors import InputError
from rigci.flows.wire.worker import DeviceReport, DeviceState
from rigci.workers.devices.adb import AdbDevice, AdbServer
from rigci.workers.devices.bare import BareDevice
from rigci.workers.devices.board import Board
from rigci.workers.devices.config import (
    AUTO,
    AdbConfig,
    DeviceConfig,
    OwnPhones,
    SerialConfig,
    SshConfig,
    VirtualConfig,
)
from rigci.workers.devices.device import Device, DeviceLostError, DeviceUnavailableError
from rigci.workers.devices.hostlock import HostLock
from rigci.workers.devices.lease import Lease
from rigci.workers.devices.monitor import DeviceMonitor
from rigci.workers.devices.shell import HOST
from rigci.workers.devices.ssh import SshDevice
from rigci.workers.devices.virtual import VirtualDevice

log = logging.getLogger(__name__)


class DevicePool:
    def __init__(
        self,
        configs: Sequence[DeviceConfig],
        workdir: Path,
        changed: Callable[[], None],
        min_free: int = 0,
    ) -> None:
        """`min_free` is the worker's, which a virtual device's store must leave on its disk."""
        serials = Counter(config.serial for config in configs if config.serial)
        if twice := [serial for serial, count in serials.items() if count > 1]:
            raise InputError(f"two devices have the serial {twice[0]}; give each its own")
        self._configs = configs
        self._workdir, self._min_free = workdir, min_free
        self._changed = changed
        self._monitors: dict[str, DeviceMonitor] = {}
        self._adding = threading.Lock()
        self._blind: dict[str, DeviceReport] = {}
        """Stands in for the phones of an adb server that cannot be asked, to show why."""
        self._stopping = threading.Event()
        self._finders: list[threading.Thread] = []

    def start(self) -> None:
        """Return once every device has had its first check."""
        for config in self._configs:
            if config.serial:
                self._add(config, config.serial)
        for config in self._configs:
            if isinstance(config, AdbConfig) and config.discover:
                seen = self._discover(config, {})
                finder = threading.Thread(target=self._find, args=(config, seen), daemon=True)
                self._finders.append(finder)
                finder.start()
        for monitor in list(self._monitors.values()):
            monitor.await_first_check()

    def stop(self) -> None:
        self._stopping.set()
        for finder in self._finders:
            finder.join()
        for monitor in self._monitors.values():
            monitor.stop()
        for monitor in self._monitors.values():
            monitor.join()

    def reports(self) -> tuple[DeviceReport, ...]:
        monitors = list(self._monitors.values())
        return (*(monitor.report for monitor in monitors), *list(self._blind.values()))

    def spare(self, serials: Sequence[str]) -> None:
        for serial, monitor in list(self._monitors.items()):
            monitor.spare(serial in serials)

    def lease(self, serial: str, name: str) -> AbstractContextManager[Lease]:
        """Lock and check a device, or raise DeviceUnavailableError. On exit it is cleaned."""
        return self._monitor(serial).lease(name)

    def resume(self, serial: str, job: str) -> AbstractContextManager[Lease]:
        """A lease for its holder, in a folder that is kept."""
        return self._monitor(serial).lease(job, again=True)

    def keep(self, serial: str, jobs: Sequence[str]) -> None:
        self._monitor(serial).keep(jobs)

    def device(self, serial: str) -> Device:
        return self._monitor(serial).device

    def _monitor(self, serial: str) -> DeviceMonitor:
        if serial not in self._monitors:
            known = ", ".join(self._monitors) or "none"
            raise DeviceUnavailableError(f"this worker has no device {serial}; it has: {known}")
        return self._monitors[serial]

    def board(self, serial: str) -> Board | None:
        """The console, power and flasher of a device, if it has any of them."""
        return self._monitors[serial].board if serial in self._monitors else None

    def _add(self, config: DeviceConfig, serial: str) -> None:
        with self._adding:
            if serial in self._monitors:
                return
            device = _device(config, serial, self._workdir)
            # Nobody else can have a virtual device's folder, so its lock needs no shared place.
            folder = Path(device.root).parent / ".locks" if config.kind == "virtual" else None
            lock, room = HostLock(device.identity, folder), self._min_free if folder else 0
            monitor = DeviceMonitor(config, serial, device, lock, self._changed, room)
            self._monitors[serial] = monitor
        monitor.start()

    def _find(self, config: AdbConfig, seen: dict[str, str]) -> None:
        while not self._stopping.wait(config.health.recheck):
            try:
                seen = self._discover(config, seen)
            except OSError:
                log.exception("could not look for phones")

    def _discover(self, config: AdbConfig, before: dict[str, str]) -> dict[str, str]:
        name = f"adb@{config.adb_server or HOST}"
        was_blind = name in self._blind
        try:
            attached = AdbServer(config).attached()
            self._blind.pop(name, None)
        except DeviceLostError as error:
            attached = {}
            self._blind[name] = DeviceReport(
                serial=name, kind="adb", state=DeviceState.QUARANTINED, detail=str(error)
            )
        if was_blind != (name in self._blind):
            self._changed()
        for serial in attached.keys() - before.keys():
            self._add(config, serial)
        for serial in before:
            if attached.get(serial) != before[serial]:
                self._monitors[serial].wake()
        return attached


def local_devices(socs: Sequence[str]) -> tuple[DeviceConfig, ...]:
    """The devices of `rigci run`: a virtual one for each SoC given, or else attached phones."""
    if not socs:
        return (OwnPhones(discover=True),) if shutil.which("adb") else ()
    seen: Counter[str] = Counter()
    devices = []
    for soc in socs:
        seen[soc] += 1
        serial = f"virtual-{'-'.join(soc.split())}-{seen[soc]}"
        devices.append(VirtualConfig(serial=serial, soc=soc, emulator=AUTO))
    return tuple(devices)


def _device(config: DeviceConfig, serial: str, workdir: Path) -> Device:
    match config:
        case AdbConfig():
            return AdbDevice(config, serial)
        case SshConfig():
            return SshDevice(config, serial)
        case SerialConfig():
            return BareDevice(config)
        case VirtualConfig():
            return VirtualDevice(config, serial, workdir)
