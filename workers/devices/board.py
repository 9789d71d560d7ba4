"""What a device may have beside a shell: a console, power and a way to flash it."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from rigci.workers.devices.config import BoardConfig, PowerConfig, SerialConfig
from rigci.workers.devices.console import POLL, Console, Transcript
from rigci.workers.devices.device import (
    DeviceLostError,
    DeviceRefusedError,
    client_environment,
    one_line,
)
from rigci.workers.devices.flashing import Changeover, watching
from rigci.workers.process.commands import Background, Sink, Stop, deadline, run_process

log = logging.getLogger(__name__)


class FlashError(DeviceLostError):
    """The image or the device is at fault."""


def _discard(_: bytes) -> None:
    pass


class Commands:
    """The operator's own. They run outside any sandbox, and see nothing of a job."""

    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self._folder, self._env = folder, env
        self._background = Background(lambda: _discard)

    def run(
        self, key: str, line: str, seconds: float, stop: Stop, output: Sink = _discard, **env: str
    ) -> None:
        """Raises DeviceLostError. Everyone may read that, so it quotes nothing of the command."""
        late, said = deadline(seconds), bytearray()

        def listen(data: bytes) -> None:
            said[:] = (said + data)[-1000:]
            output(data)

        end = run_process(
            # Or a flasher that fails before another command, or before `| tee`, would pass.
            ["bash", "-eo", "pipefail", "-c", line],
            output=listen,
            stop=lambda: stop() or late(),
            env={**client_environment(), **self._env, **env},
            cwd=self._folder,
            background=self._background,
        )
        if end.stopped and not late():
            raise DeviceLostError(f"its `{key}` command was stopped")
        if not end.ok:
            how = f"it took over {seconds:g} s" if end.stopped else end.describe()
            log.warning("`%s` of %s: %s: %s", key, self._env["RIGCI_SERIAL"], how, one_line(said))
            raise DeviceLostError(f"its `{key}` command failed: {how}")

    def end_leftovers(self) -> None:
        """Until now they lived on, since an emulator is what its `power.on` leaves running."""
        ended, self._background = self._background, Background(lambda: _discard)
        ended.end()


class Power:
    """Both methods raise DeviceLostError."""

    def __init__(
        self, config: PowerConfig, commands: Commands, seconds: float, console: Console | None
    ) -> None:
        self._config, self._commands, self._seconds = config, commands, seconds
        self._console = console

    def on(self, stop: Stop) -> None:
        # An emulator may start only once its console is connected.
        with self._console.listening(_discard) if self._console else nullcontext():
            self._commands.run("power.on", self._config.on, self._seconds, stop)

    def off(self, stop: Stop) -> None:
        """Returns once it may be switched on again."""
        self._commands.run("power.off", self._config.off, self._seconds, stop)
        self._commands.end_leftovers()
        rested = deadline(self._config.pause)
        while not (rested() or stop()):
            time.sleep(POLL)


class Flasher:
    def __init__(self, line: str, commands: Commands, seconds: float) -> None:
        self._line, self._commands, self._seconds = line, commands, seconds
        self.writing = threading.Lock()

    def write(
        self, image: Path, output: Sink, meanwhile: Callable[[], None] = lambda: None
    ) -> None:
        """Only its deadline ends it, since half an image can leave a board beyond help."""
        path = str(image.absolute())

        def never() -> bool:
            meanwhile()
            return False

        try:
            with self.writing, watching(image) as opened:
                self._commands.run(
                    "flash", self._line, self._seconds, never, output, RIGCI_IMAGE=path
                )
                if not opened():
                    raise DeviceLostError("its `flash` command exited 0 and never opened the image")
        except DeviceLostError as error:
            raise FlashError(str(error)) from None


class Board:
    """Each part is None on a device that lacks it. Any method may raise DeviceLostError."""

    def __init__(self, config: BoardConfig, env: Mapping[str, str], note: Path) -> None:
        """`note` is a file that says, to every process of the host, which image it holds."""
        rules = config.health
        self.config = config
        self._note = note
        self._commands = commands = Commands(config.working_directory, env)
        self.console: Console | None = None
        if config.console:
            self.console = Console(config.console, config.baud, rules.timeout)
        self.power = (
            Power(config.power, commands, rules.boot, self.console) if config.power else None
        )
        self.flasher = Flasher(config.flash, commands, rules.flash) if config.flash else None
        self.transcript = Transcript()
        """Of the present or the last `recording`."""
        self.disregarded = ""
        """What to tell of output that came during the last flash, and does not count."""
        unseen = isinstance(config, SerialConfig) and config.power
        self.unproved = "it has not been seen to boot" if unseen else ""
        """For a board with only a console, why it cannot be taken to work."""

    @contextmanager
    def recording(self) -> Iterator[None]:
        self.transcript = Transcript()
        with self.console.listening(self.transcript.add) if self.console else nullcontext():
            yield

    def close(self) -> None:
        """A worker that stops gives up on its jobs sooner than a flash command may end."""
        if self.flasher and self.flasher.writing.locked():
            log.warning("waiting for a `flash` command, since half an image can ruin a board")
        with self.flasher.writing if self.flasher else nullcontext():
            self._commands.end_leftovers()

    @property
    def altered(self) -> bool:
        """It has a `good-image`, and is not known to hold it."""
        if not self.config.good_image:
            return False
        with suppress(OSError, DeviceRefusedError):
            return self._note.read_text() != self._good_image()
        return True

    def alter(self) -> None:
        """Called beforehand, so that it holds even if the worker is killed."""
        if self.config.good_image:
            self._note.unlink(missing_ok=True)

    def check_image(self) -> None:
        if self.altered and self._good_image():
            raise DeviceLostError("it may not hold its `good-image`")

    def check(self, stop: Stop) -> None:
        """Raise unless it is fit for a job, as far as shows without starting it."""
        self.check_image()
        if self.unproved:
            raise DeviceLostError(self.unproved)
        if self.console and isinstance(self.config, SerialConfig):
            with self.console.listening(_discard):
                self.console.await_open(stop)

    def cycle(self, stop: Stop) -> None:
        assert self.power
        self.power.off(stop)
        self.transcript.begin_boot()
        self.power.on(stop)

    def flash(self, image: Path, stop: Stop, output: Sink = _discard) -> None:
        """Write an image and start it. Without `power`, starting it is the command's task."""
        assert self.flasher
        self.alter()
        if self.console and not self.power:
            with suppress(DeviceLostError):  # The port may be the new image's own.
                self.console.await_open(stop)
        self.transcript.begin_boot()
        if stop():
            raise DeviceLostError("flashing was called off")
        if self.console and not self.power:
            return self._flash_running(image, output)
        try:
            self.flasher.write(image, output)
        except FlashError:
            if not self.power or stop():
                raise
            self.cycle(stop)  # It may be off, or hung so that it takes no image.
            self.flasher.write(image, output)
        return self.cycle(stop) if self.power else None

    def _flash_running(self, image: Path, output: Sink) -> None:
        """The old image may print during the command, or even be restarted by it."""
        assert self.flasher
        assert self.console
        text, self.disregarded = self.transcript, ""
        with watching(image) as opened:
            change = Changeover(text.boot, opened)
            with self.console.listening(lambda _: change.hear(text.size, time.monotonic())):
                self.flasher.write(image, output, lambda: change.look(time.monotonic()))
            start = change.end(time.monotonic())
        if start > text.boot:
            self.disregarded = (
                f"{start - text.boot:,} bytes that the console printed during the `flash` command "
                "count as the old image's; the command must end as soon as it starts the new one"
            )
        text.begin_boot(start)

    def boot(self, stop: Stop) -> None:
        """Start what it holds. While recording."""
        if self.power:
            with self._proving(stop):
                self.cycle(stop)

    def restore(self, stop: Stop) -> None:
        """Flash `good-image` and start it. While recording."""
        image = self.config.good_image
        assert image
        with self._proving(stop):
            written = self._good_image()
            self.flash(image, stop)
            self._note.write_text(written)

    def await_ready(self, stop: Stop) -> None:
        """Until this boot has printed `ready`, or else until the console is open."""
        assert self.console
        if not self.config.ready:
            return self.console.await_open(stop)
        wanted, seconds = self.config.ready.encode(), self.config.health.boot
        transcript, late = self.transcript, deadline(seconds)
        start = transcript.boot
        while wanted not in (text := transcript.between(start)):
            if late() or stop():
                why = self.console.trouble or "it printed nothing"
                why = "" if transcript.size > transcript.boot else f": {why}"
                why += f" ({self.disregarded})" if self.disregarded else ""
                ready = self.config.ready
                raise DeviceLostError(f"its console did not print {ready!r} in {seconds:g} s{why}")
            start += max(len(text) - len(wanted), 0)
            time.sleep(POLL)
        return None

    @contextmanager
    def _proving(self, stop: Stop) -> Iterator[None]:
        """A device with a shell proves itself by answering, which is the caller's to wait for."""
        bare = isinstance(self.config, SerialConfig)
        try:
            yield
            # Without a `good-image` it holds whatever was last flashed, which may print anything.
            if bare and (self.config.good_image or not self.flasher):
                self.await_ready(stop)
        except DeviceLostError as error:
            # Without `power` there is no way to see it boot again, but to flash it.
            self.unproved = str(error) if bare else ""
            if bare and not self.power:
                self.alter()
            raise
        self.unproved = ""

    def _good_image(self) -> str:
        if not ((image := self.config.good_image) and image.is_file()):
            raise DeviceRefusedError(f"its `good-image` is no file: {image}")
        status = image.stat()
        facts = (str(image), status.st_size, status.st_mtime_ns, self.config.flash)
        return hashlib.sha256(ascii(facts).encode()).hexdigest()
