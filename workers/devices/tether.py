"""A job's hold on its device, which outlasts the restarts that the job asks for."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rigci.flows.errors import InputError
from rigci.workers.devices.adb import AdbDevice
from rigci.workers.devices.bare import NO_SHELL
from rigci.workers.devices.board import Board, FlashError
from rigci.workers.devices.config import DeviceConfig
from rigci.workers.devices.device import DeviceLostError
from rigci.workers.devices.health import Watchdog, read_health
from rigci.workers.devices.shell import DeviceShell
from rigci.workers.process.commands import Sink, Stop, deadline

_POLL = 0.05
_LAST_WORDS = 5
"""The seconds that a device may take to drop after the command that restarts it has ended."""


class Tether:
    """Any method may raise DeviceLostError, unless it says otherwise."""

    def __init__(
        self, shell: DeviceShell, config: DeviceConfig, serial: str, job: str, board: Board | None
    ) -> None:
        self._shell, self._device, self._config, self._board = shell, shell.device, config, board
        self._serial, self._job, self._rules = serial, job, config.health
        self.watchdog = Watchdog(shell, job)
        self.bare = config.kind == "serial"
        self.away = NO_SHELL if self.bare else ""
        """Why it has no shell now, through no fault of the lab's. Nothing beats meanwhile."""
        self.flashed = False
        self.expects_restart = False
        self.unbroken = not self.bare
        """Its first watchdog is its only one, so the device has not restarted."""
        self._user: str | None = None
        """A phone's user id, before the job could change it."""

    @property
    def lost(self) -> str | None:
        """Why the device is lost, as far as is known without asking it."""
        cause = None if self.away else self.watchdog.lost
        return cause and f"device {self._serial} was lost: {cause}"

    def dropped(self) -> str | None:
        """Why the device was lost at any time up to now, if it was. Raises nothing."""
        if not self.away:
            self.watchdog.confirm()
        return self.lost

    @contextmanager
    def talking(self) -> Iterator[None]:
        """One failed exchange loses the device for the rest of the job."""
        if self.away:
            raise InputError(f"device {self._serial} cannot be used: {self.away}")
        try:
            if cause := self.watchdog.lost:
                raise DeviceLostError(cause)
            yield
        except DeviceLostError as error:
            self.watchdog.give_up(str(error))
            raise DeviceLostError(self.lost) from None

    def let_go(self) -> None:
        """Stop watching it, until `rejoin`."""
        if not self.away:
            self.away, self.unbroken = "it did not come back from its restart", False
            self.watchdog.stop()

    @contextmanager
    def expecting_restart(self) -> Iterator[None]:
        """Meanwhile a drop does not end the job."""
        if cause := self.dropped():
            raise DeviceLostError(cause)
        if isinstance(self._device, AdbDevice):
            with self.talking():
                self._hand_files_back()
        self.expects_restart = True
        try:
            yield
        finally:
            self.expects_restart = False

    def drops_soon(self, stop: Stop) -> bool:
        return self._drops_within(min(_LAST_WORDS, self._rules.timeout), stop)

    def _drops_within(self, seconds: float, stop: Stop) -> bool:
        over = deadline(0 if self._config.kind == "virtual" else seconds)
        while not (self.lost or over() or stop()):
            time.sleep(_POLL)
        return self.dropped() is not None

    def restart(self, stop: Stop) -> None:
        """Return once it has gone down: by its own order if it takes one, and else by power."""
        board, device, rules = self._board, self._device, self._rules
        if board and board.power and (self.away or not board.config.takes_reboot):
            with self._switching(stop):
                self.let_go()
                return board.cycle(stop)
        with self.expecting_restart(), self.talking():
            if board:
                board.transcript.begin_boot()
            if self._config.kind == "virtual":
                self._shell.ask(f"kill_marked {self._job}.")
            # A sudden reboot cuts off its own answer, so only the drop counts.
            taken = device.order("reboot") if isinstance(device, AdbDevice) else device.reboot()
            if not (self._drops_within(rules.boot if taken else rules.timeout, stop) or stop()):
                raise DeviceLostError("it was told to reboot, and stayed up")
        return self.let_go()

    def flash(self, image: Path, stop: Stop, output: Sink) -> None:
        assert self._board
        with self._switching(stop):
            self.flashed = True
            if self._board.power:
                self.let_go()
            self._board.flash(image, stop, output)
            if not self.away:  # Or the old image's shell would answer for the new one.
                self.drops_soon(stop)

    def rejoin(self, stop: Stop) -> None:
        """Wait until it has booted and beats again. Its folder is made anew if it has gone."""
        self.let_go()
        late, afresh = deadline(self._rules.boot), False
        while True:
            try:
                self._device.connect(afresh=afresh)
                afresh = True
                if self._has_booted(stop):
                    return self._watch_again()
                afresh = False
                raise DeviceLostError("it is still booting")
            except DeviceLostError as error:
                if late() or stop():
                    raise DeviceLostError(f"no answer in {self._rules.boot:g} s: {error}") from None
            time.sleep(min(self._rules.recheck, 0.5))

    def prove(self, stop: Stop) -> None:
        """Raise unless it boots without the job's image, and so is not why the job failed."""
        board, how = self._board, "again"
        try:
            if board and board.altered:
                how = "its `good-image` either"
                self.let_go()
                board.restore(stop)
            elif board and self.bare:
                board.boot(stop)
            if not self.bare:
                self.rejoin(stop)
            elif board and board.console and not self.flashed:
                board.console.await_open(stop)
        except DeviceLostError as error:
            raise DeviceLostError(f"device {self._serial} does not boot {how}: {error}") from None

    def undo_root(self) -> bool:
        """If the job has run `adb root` or `adb unroot`, start to undo that."""
        if self._user is None or not isinstance(self._device, AdbDevice):
            return False
        changed = self._hand_files_back() != self._user
        return changed and self._device.order("root" if self._user == "0" else "unroot")

    @contextmanager
    def _switching(self, stop: Stop) -> Iterator[None]:
        if cause := self.dropped():
            raise DeviceLostError(cause)
        self.expects_restart = True
        try:
            yield
        except FlashError:
            raise
        except DeviceLostError as error:
            if stop():  # A timeout or a cancel has cut it short, which says nothing of the device.
                raise InputError(str(error)) from None
            raise DeviceLostError(f"device {self._serial} was lost: {error}") from None
        finally:
            self.let_go()
            self.expects_restart = False

    def _hand_files_back(self) -> str:
        """What root has made, the usual user could not remove. Returns the present user's id."""
        line = "id -u" if self._user in (None, "0") else f"chown -Rh {self._user} . 2>&-; id -u"
        user = self._shell.ask(line, stop=deadline(self._rules.boot)).strip()
        self._user = self._user or user
        return user

    def _has_booted(self, stop: Stop) -> bool:
        silent = deadline(self._rules.timeout)
        line = f"kill_marked {self._job}.watch; health {self._device.platform}"
        answer = self._shell.ask(line, install=True, stop=lambda: silent() or stop())
        return not read_health(answer).booting

    def _watch_again(self) -> None:
        watchdog = Watchdog(self._shell, self._job)
        watchdog.start()
        if cause := watchdog.lost:
            watchdog.stop()
            raise DeviceLostError(cause)
        self.watchdog, self.away = watchdog, ""
