"""Noticing within seconds that a leased device froze, dropped or rebooted."""

import re
import threading
import time

from workers.devices.device import one_line
from workers.devices.errors import DeviceLostError
from workers.devices.shell import DeviceShell

_BEAT = re.compile(rb"beat (\d+)\r*\n")


class Watchdog:
    """One command that beats on the device for as long as the job lasts.

    It cannot outlive its connection, so a device that drops and is back at once still shows,
    whoever was talking to it at the time.
    """

    def __init__(self, shell: DeviceShell, job: str) -> None:
        self._shell = shell
        self._job = job
        self._changed = threading.Condition()
        self._heard = time.monotonic()
        self._beats = 0
        self._pid = 0
        self._unread = b""
        self._lost: str | None = None
        self._stopping = False
        self._retired = False
        self.frozen = False
        self._thread = threading.Thread(target=self._watch, name=f"watch-{job}", daemon=True)

    def start(self) -> None:
        """Return once the job's folders exist and it beats, or once the device is lost."""
        self._thread.start()
        self._await_beats(1)

    def retire(self) -> str | None:
        """The last word on `lost`. Cleaning the device ends the beat, which is then no loss."""
        cause = self.lost
        self._retired = True
        return cause

    def stop(self) -> None:
        self._stopping = True
        self._thread.join()

    @property
    def lost(self) -> str | None:
        """Why the device is lost. It stays lost, whatever happens later."""
        # The margin is the second between two beats.
        if self._lost is None and time.monotonic() - self._heard > self._shell.timeout + 1:
            self.frozen = True
            self.give_up(f"it froze: no answer for {self._shell.timeout:g} s")
        return self._lost

    def give_up(self, cause: str) -> None:
        with self._changed:
            if not self._retired:
                self._lost = self._lost or cause
            self._changed.notify_all()

    def confirm(self) -> None:
        """Settle `lost` for everything up to now, without waiting for the next beat."""
        if self.lost:
            return
        # Two, because one may have been on its way before the connection broke.
        wanted = self._beats + 2
        try:
            self._shell.ask(f"[ -d jobs/{self._job} ] && kill -USR1 {self._pid} || :")
        except DeviceLostError as error:
            self.give_up(str(error))
        self._await_beats(wanted)

    def _await_beats(self, count: int) -> None:
        with self._changed:
            while self._beats < count and not self.lost:
                self._changed.wait(0.1)

    def _watch(self) -> None:
        line = f"watch {self._job} {self._shell.holder}"
        try:
            self._shell.follow(line, self._hear, lambda: self._stopping, f"{self._job}.watch")
        except DeviceLostError as error:
            self.give_up(str(error))
        finally:
            self.give_up(one_line(self._unread) or "its connection dropped")

    def _hear(self, data: bytes) -> None:
        with self._changed:
            self._unread += data
            for beat in _BEAT.finditer(self._unread):
                self._pid = int(beat[1])
                self._beats += 1
                self._heard = time.monotonic()
            # What follows the last beat is the device's word on why there is no other.
            self._unread = _BEAT.split(self._unread)[-1]
            self._changed.notify_all()
