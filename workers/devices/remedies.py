"""What is tried on a device that does not answer, and in which order."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from rigci.workers.devices.board import Board
from rigci.workers.devices.config import DeviceConfig
from rigci.workers.devices.device import Device, DeviceLostError, client_environment, one_line
from rigci.workers.process.commands import Stop, deadline, run_process

_MOST_DOUBLINGS = 7


class Remedy(NamedTuple):
    name: str
    apply: Callable[[], bool]
    """False if the device has no such thing. It may raise DeviceLostError."""
    patience: float
    """For the device to answer afterwards."""


class Remedies:
    def __init__(
        self, config: DeviceConfig, serial: str, device: Device, board: Board | None, stop: Stop
    ) -> None:
        self._config, self._serial, self._device, self._board = config, serial, device, board
        self._stop = stop
        self._bare = config.kind == "serial"
        self._retry, self._flashes = deadline(0), 0

    def __iter__(self) -> Iterator[Remedy]:
        """The gentlest first. A board with only a console has booted when one returns."""
        rules = self._config.health
        boot = 0 if self._bare else rules.boot
        if altered := self._board and self._board.altered:
            yield Remedy("flash", self._flash, boot)
        else:
            if not self._bare:
                yield Remedy("reconnect", self._reconnect, rules.recheck)
                yield Remedy("reboot", self._device.reboot, boot)
            yield Remedy("power", self._cycle_power, boot)
        yield Remedy("recover", self._run_recover, boot)
        if self._config.recover or not altered:
            yield Remedy("flash", self._flash, boot)
        self._retry, self._flashes = deadline(rules.interval), 0

    def retry(self) -> None:
        """Some boards show that they have been mended only when they are flashed or started."""
        if not (self._board and self._retry()):
            return
        altered = self._board.altered
        if altered or self._bare:
            with suppress(DeviceLostError), self._board.recording():
                (self._flash if altered else self._cycle_power)()
        # Flash memory wears out.
        self._flashes = min(self._flashes + 1, _MOST_DOUBLINGS) if altered else 0
        self._retry = deadline(self._config.health.interval * 2**self._flashes)

    def _reconnect(self) -> bool:
        self._device.connect(afresh=True)
        return True

    def _cycle_power(self) -> bool:
        if not (self._board and self._board.power):
            return False
        self._board.boot(self._stop)
        return True

    def _flash(self) -> bool:
        if not (self._board and self._board.config.good_image):
            return False
        self._board.restore(self._stop)
        return True

    def _run_recover(self) -> bool:
        if not self._config.recover:
            return False
        output, late = bytearray(), deadline(self._config.health.boot)
        end = run_process(
            ["sh", "-c", self._config.recover],
            output=output.extend,
            stop=lambda: late() or self._stop(),
            env={**client_environment(), **self._device.env, "RIGCI_SERIAL": self._serial},
            cwd=self._config.working_directory,
        )
        if not end.ok:
            raise DeviceLostError(f"{end.describe()} {one_line(output)}".strip())
        if self._bare:
            self._cycle_power()
        return True
