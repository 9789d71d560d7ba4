"""A device in the hands of one job."""

import os
import posixpath
import re
import secrets
import shlex
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from rigci.flows.errors import InputError
from rigci.flows.wire.worker import DeviceReport, DeviceState
from rigci.workers.devices import programs
from rigci.workers.devices.adb import AdbDevice
from rigci.workers.devices.bare import NO_SHELL
from rigci.workers.devices.board import Board
from rigci.workers.devices.config import DeviceConfig, VirtualConfig
from rigci.workers.devices.crashes import Crash, of_command, read_crashes
from rigci.workers.devices.device import DeviceLostError, Wrapper, one_line
from rigci.workers.devices.health import Health, Watchdog, judge, read_health
from rigci.workers.devices.shell import DeviceShell
from rigci.workers.process import system
from rigci.workers.process.commands import Background, Exit, Sandbox, Sink, Stop, deadline
from rigci.workers.workspace.globs import select

_SLOWEST_CABLE = 200_000
"""Bytes a second. A freeze is the watchdog's to notice, so a transfer's deadline can be lax."""
_SLOW_CHORE = 1800
_TAIL = 4096
_LONGEST_INLINE = 2000
"""A longer chore travels as a file: an old phone takes command lines of 4,096 bytes."""
_STEP_FILES = ".rigci-"
_POLL = 0.05


def _either(one: Stop, other: Stop) -> Stop:
    return lambda: one() or other()


class Lease:
    """Any method may raise DeviceLostError, unless it says otherwise."""

    def __init__(
        self,
        shell: DeviceShell,
        config: DeviceConfig,
        report: DeviceReport,
        health: Health,
        name: str,
        board: Board | None = None,
        *,
        again: bool = False,
    ) -> None:
        """With `again`, the name is that of a folder that was kept."""
        self.board = board
        self.bare = config.kind == "serial"
        self.away = NO_SHELL if self.bare else ""
        """Why it has no shell now, through no fault of the lab's. Using that raises InputError."""
        self.flashed = False
        self.expects_restart = False
        self._user: str | None = None
        """A phone's user id, before the job could change it."""
        self._shell = self._chores = shell
        self.device = shell.device
        self._background = Background(lambda: lambda _: None)
        self._steps = DeviceShell(shell.device, shell.timeout, Wrapper(background=self._background))
        self.root = health.root
        self._count = 0
        self._no_step_files = False
        self._crashes: set[Crash] = set()
        self.config = config
        self.serial = report.serial
        self.soc = report.soc
        self.virtual = report.virtual
        self.emulator = config.emulator if isinstance(config, VirtualConfig) else ()
        self.machine = programs.normal_machine(health.machine)
        self.programs: dict[str, str] = {}
        """The architecture of each deployed program, by its file name."""
        self.lent: set[str] = set()
        """The hashes of the files that the job has on loan from the store."""
        fresh = f"{re.sub(r'[^A-Za-z0-9]+', '-', name)[:40]}-{secrets.token_hex(4)}".lstrip("-")
        self.job = name if again else fresh
        self.folder = f"{self.root}/jobs/{self.job}/work"
        self.temp = f"{self.root}/jobs/{self.job}/tmp"
        self.env = {
            **self.device.env,
            "RIGCI_SERIAL": self.serial,
            "RIGCI_SOC": self.soc or "",
            "RIGCI_DEVICE_DIR": "" if self.bare else self.folder,
        }
        self._watchdog = Watchdog(shell, self.job)

    def open(self) -> None:
        if self.bare:
            return
        self._watchdog.start()
        if cause := self.lost:
            raise DeviceLostError(cause)

    @contextmanager
    def confined(self, sandbox: Sandbox) -> Iterator[None]:
        """A virtual device's steps run in the sandbox. So does all that follows their links."""
        kept = (f"jobs/{self.job}", "store", "altered")
        with sandbox.for_chores(*(Path(self.root, name) for name in kept)) as apart:
            device, timeout = self.device, self._shell.timeout
            self._steps = DeviceShell(device, timeout, Wrapper(sandbox, self._background))
            self._chores = DeviceShell(device, timeout, Wrapper(apart))
            yield

    def retire(self) -> str | None:
        """End the job's use of it. Returns why it was lost, if it was."""
        cause = None if self.bare else self.away or self._watchdog.retire()
        self._background.end()
        return cause

    def close(self) -> None:
        if not self.away:
            self._watchdog.stop()

    @contextmanager
    def expecting_restart(self) -> Iterator[None]:
        """Meanwhile a drop does not end the job. The caller then has the lease `rejoin`."""
        if cause := self.dropped():
            raise DeviceLostError(cause)
        if isinstance(self.device, AdbDevice):
            self._hand_files_back()
        self.expects_restart = True
        try:
            yield
        finally:
            self.expects_restart = False

    def drops_within(self, seconds: float, stop: Stop) -> bool:
        over = deadline(0 if self.virtual else seconds)
        while not (self.lost or over() or stop()):
            time.sleep(_POLL)
        return self.dropped() is not None

    def restart(self, stop: Stop) -> None:
        """Return once it has gone down: by its own order if it takes one, and else by power."""
        board, device = self.board, self.device
        if board and board.power and (self.away or not board.config.takes_reboot):
            self._let_go()
            return board.cycle(stop)
        with self.expecting_restart(), self._talking():
            if board:
                board.transcript.begin_boot()
            if self.virtual:
                self._kill(f"{self.job}.")
            elif not (device.order("reboot") if isinstance(device, AdbDevice) else device.reboot()):
                raise DeviceLostError("it did not take the order to reboot")
            if not (self.drops_within(self.config.health.boot, stop) or stop()):
                raise DeviceLostError("it took the order to reboot, and stayed up")
        return self._let_go()

    def flash(self, image: Path, stop: Stop, output: Sink) -> None:
        assert self.board
        if cause := self.dropped():
            raise DeviceLostError(cause)
        self._let_go()
        self.flashed = True
        self.board.flash(image, stop, output)

    def rejoin(self, stop: Stop) -> None:
        """Wait until it has booted and beats again. Its folder is made anew if it has gone."""
        self._let_go()
        rules, afresh = self.config.health, False
        late = deadline(rules.boot)
        while True:
            try:
                self.device.connect(afresh=afresh)
                afresh = True
                line = f"kill_marked {self.job}.watch; health {self.device.platform}"
                answer = self._shell.ask(
                    line, install=True, stop=_either(deadline(rules.timeout), stop)
                )
                if read_health(answer).booting:
                    afresh = False
                    raise DeviceLostError("it is still booting")
                return self._watch_again()
            except DeviceLostError as error:
                if late() or stop():
                    raise DeviceLostError(f"no answer in {rules.boot:g} s: {error}") from None
            time.sleep(min(rules.recheck, 0.5))

    def prove(self, stop: Stop) -> None:
        """Raise unless it boots without the job's image, and so is not why the job failed."""
        board = self.board
        try:
            if board and self.flashed and board.config.good_image:
                self._let_go()
                board.restore(stop)
            elif board and self.bare and not board.altered:
                board.boot(stop)
            if not self.bare:
                self.rejoin(stop)
            elif board and board.console and not self.flashed:
                board.console.await_open(stop)
        except DeviceLostError as error:
            without = "with `good-image` either" if self.flashed else "again"
            raise DeviceLostError(
                f"device {self.serial} does not boot {without}: {error}"
            ) from None

    def undo_root(self) -> bool:
        """If the job has run `adb root` or `adb unroot`, start to undo that."""
        if self._user is None or not isinstance(self.device, AdbDevice):
            return False
        changed = self._hand_files_back() != self._user
        return changed and self.device.order("root" if self._user == "0" else "unroot")

    def _hand_files_back(self) -> str:
        """What root has made, the usual user could not remove. Returns the present user's id."""
        line = "id -u" if self._user in (None, "0") else f"chown -Rh {self._user} . 2>&-; id -u"
        user = self._shell.ask(line, stop=self._within(_SLOW_CHORE)).strip()
        self._user = self._user or user
        return user

    def _let_go(self) -> None:
        if not self.away:
            self.away = "it did not come back from its restart"
            self._watchdog.stop()

    def _watch_again(self) -> None:
        watchdog = Watchdog(self._shell, self.job)
        watchdog.start()
        if cause := watchdog.lost:
            watchdog.stop()
            raise DeviceLostError(cause)
        self._watchdog, self.away, self._no_step_files = watchdog, "", False

    @property
    def lost(self) -> str | None:
        """Why the device is lost, as far as is known without asking it."""
        cause = None if self.away else self._watchdog.lost
        return cause and f"device {self.serial} was lost: {cause}"

    def dropped(self) -> str | None:
        """Why the device was lost at any time up to now, if it was. Raises nothing."""
        if not self.away:
            self._watchdog.confirm()
        return self.lost

    def fault(self) -> str | None:
        """What is wrong with the device that could explain a failure. Raises nothing."""
        if self.dropped() or self.away:
            return self.lost
        try:
            state, detail = judge(self.health(), self.config.health)
        except DeviceLostError as error:
            return str(error)
        return None if state == DeviceState.READY else f"device {self.serial} is unfit: {detail}"

    def health(self, *, sensors: bool = True) -> Health:
        """Without `sensors`, which are slow to read, it tells only of space and the store."""
        line = f"health {self.device.platform if sensors else 'virtual'}"
        with self._talking():
            return read_health(self._shell.ask(line, stop=self._within(self._shell.timeout)))

    def device_log(self) -> bytes:
        """The end of logcat or dmesg, if the device can still give it. Raises nothing."""
        output = bytearray()
        if not (self._watchdog.frozen or self.virtual or self.away):
            with suppress(DeviceLostError):
                line = f"log_{self.device.platform}"
                self._shell.run(line, output.extend, deadline(self._shell.timeout))
        return bytes(output)

    def crashes(self) -> tuple[int, list[Crash]]:
        """The latest command's process id, and what has crashed on the phone since it began."""
        if self.device.platform != "android":
            return 0, []
        with self._talking():
            answer = self._shell.ask(f"crashes {self.job}", stop=self._within(self._shell.timeout))
        # The log is cut at a whole second, in which an earlier command may have crashed.
        fresh = [crash for crash in read_crashes(answer) if crash not in self._crashes]
        self._crashes.update(fresh)
        pid = answer.partition("\n")[0]
        return int(pid) if pid.isdecimal() else 0, fresh

    def shell(
        self,
        command: str,
        *,
        env: Mapping[str, str],
        cwd: str | None = None,
        output: Sink,
        stop: Stop,
        program: str = "",
    ) -> Exit:
        """Run a command line in `sh -e`, in the job's folder or in `cwd` under it."""
        # As a file, it may be of any length, and its secrets show on no command line.
        script = self._write_script(self._prologue(env, cwd) + command)
        mark = f"{self.job}.{self._count}."
        tail = bytearray()

        def listen(data: bytes) -> None:
            tail[:] = (tail + data)[-_TAIL:]
            output(data)

        with self._talking():
            status, self._no_step_files = self._steps.run_and_check(
                f"exec sh -e {script}",
                f'set -- {shlex.quote(self.folder)}/{_STEP_FILES}*; [ $# = 1 ] && [ ! -e "$1" ]',
                listen,
                lambda: stop() or self.lost is not None,
                mark=mark,
            )
            if status is None:
                self._kill(mark)
                return Exit(stopped=True)
        if status:
            self._explain_foreign_program(bytes(tail))
        # All that a shell tells of a signal is this convention.
        if not 128 < status <= 128 + 64:
            return Exit(code=status)
        pid, crashes = self.crashes()
        return Exit(signal=status - 128, crash=of_command(crashes, pid, status - 128, program))

    def execute(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: str | None = None,
        output: Sink,
        stop: Stop,
    ) -> Exit:
        line = f"exec {shlex.join(argv)}"
        return self.shell(line, env=env, cwd=cwd, output=output, stop=stop, program=argv[0])

    def prepare(self, command: str, env: Mapping[str, str]) -> str:
        """A line for `Device.client` that runs the command in the job's folder."""
        script = self._write_script(self._prologue(env, None) + command)
        return f"cd {shlex.quote(self.root)} && sh {script}"

    def glob(self, patterns: Sequence[str], cwd: str | None = None) -> list[str]:
        """The files that match, relative to the job's folder or to `cwd` under it."""
        return select(self.files(cwd), patterns)

    def files(self, cwd: str | None = None) -> list[str]:
        folder = shlex.quote(posixpath.join(self.folder, cwd or ""))
        line = f"if cd {folder} 2>/dev/null; then find . ! -type d -print0 2>/dev/null || :; fi"
        with self._talking():
            listing = self._chores.ask(line, stop=self._within(_SLOW_CHORE))
        names = (name.removeprefix("./") for name in listing.split("\0")[:-1])
        return sorted(name for name in names if not programs.is_hidden(name))

    def write(self, name: str, data: bytes) -> str:
        """Put a file beside the job's folder, and return its absolute path."""
        with tempfile.TemporaryDirectory(dir=system.private_temp()) as folder:
            file = Path(folder, "file")
            file.write_bytes(data)
            return self.send(file, name, lambda: False)

    def read(self, path: str) -> bytes | None:
        """A small text file, or None if there is none. A relative path is in the job's folder."""
        quoted = shlex.quote(posixpath.join(self.folder, path))
        with self._talking():
            line = f"[ ! -f {quoted} ] || {{ echo; cat {quoted}; }}"
            answer = self._chores.ask(line, stop=self._within(_SLOW_CHORE))
        return answer[1:].encode(errors="surrogateescape") if answer else None

    def take(self, names: Sequence[str]) -> dict[str, bytes]:
        """Read and remove those of some small text files in the job's folder that exist."""
        if self._no_step_files and all(name.startswith(_STEP_FILES) for name in names):
            return {}
        divider = secrets.token_hex(8)
        line = shlex.join(["take", self.folder, divider, *names])
        with self._talking():
            parts = self._chores.ask(line, stop=self._within(_SLOW_CHORE)).split(divider)
        texts = (part.encode(errors="surrogateescape") for part in parts[2::2])
        return dict(zip(parts[1::2], texts, strict=True))

    def send(self, local: Path, name: str, stop: Stop) -> str:
        """As `write`, from a file. If `stop` ends it early, the copy is incomplete."""
        remote = f"jobs/{self.job}/own/{name}"
        with self._transferring(local.stat().st_size, stop) as over:
            self.device.push(local, remote, over)
        return f"{self.root}/{remote}"

    def receive(self, name: str, size: int, local: Path, stop: Stop) -> None:
        """The reverse of `send`."""
        with self._transferring(size, stop) as over:
            self.device.pull(f"jobs/{self.job}/own/{name}", local, over)

    def chore(self, lines: Sequence[str], stop: Stop) -> tuple[int | None, bytes]:
        """Run lines of housekeeping.sh until one fails. No status means that `stop` ended it."""
        script = "; ".join(f"{line} || exit" for line in lines)
        if len(os.fsencode(shlex.quote(script))) > _LONGEST_INLINE:
            script = f". {self._write_script(script)}"
        else:
            self._count += 1
        mark = f"{self.job}.{self._count}."
        output = bytearray()
        over = self._within(_SLOW_CHORE)
        with self._talking():
            status = self._chores.run(script, output.extend, lambda: stop() or over(), mark=mark)
            if status is None:
                self._kill(mark)
                if not stop():
                    raise DeviceLostError("it did not answer in time")
        if status and b"No space left" in output:
            raise DeviceLostError(f"device {self.serial} is full: {one_line(output)}")
        return status, bytes(output)

    def _prologue(self, env: Mapping[str, str], cwd: str | None) -> str:
        for name, value in env.items():
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
                raise InputError(f"the variable {name!r} cannot be set in a device's shell")
        variables = {**env, "RIGCI_DEVICE_DIR": self.folder}
        exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        note = f"echo $$ >jobs/{self.job}/own/pid; " if self.device.platform == "android" else ""
        folder = shlex.quote(posixpath.join(self.folder, cwd or ""))
        return f"{note}cd {folder}; export {exports}; "

    def _write_script(self, text: str) -> str:
        self._count += 1
        name = f"step-{self._count}.sh"
        self.write(name, f"{text}\n".encode(errors="surrogateescape"))
        return f"./jobs/{self.job}/own/{name}"

    def _kill(self, mark: str) -> None:
        """Ending the client leaves the command running on the device."""
        if cause := self._watchdog.lost:
            raise DeviceLostError(cause)
        self._shell.ask(f"kill_marked {mark}", stop=self._within(self._shell.timeout))

    def _explain_foreign_program(self, output: bytes) -> None:
        emulated = re.search(r"qemu-([a-z0-9_]+)", " ".join(self.emulator[:1]))
        machine = emulated[1] if emulated else self.machine
        if foreign := programs.refused(self.programs, machine, output):
            name, built_for = foreign
            remedy = f"build it for {machine}"
            if self.virtual and built_for.isidentifier():
                remedy += f", or install qemu-{built_for} and make it the device's `emulator`"
            raise InputError(
                f"wrong architecture: {name} is built for {built_for}, "
                f"but device {self.serial} runs {machine}; {remedy}"
            )

    def _within(self, seconds: float) -> Stop:
        expired = deadline(seconds)
        return lambda: expired() or self.lost is not None

    @contextmanager
    def _transferring(self, size: int, stop: Stop) -> Iterator[Stop]:
        over = self._within(2 * self._shell.timeout + size / _SLOWEST_CABLE)
        with self._talking():
            try:
                yield lambda: stop() or over()
            except DeviceLostError as error:
                if "No space left" in str(error):
                    raise DeviceLostError(f"it is full: {error}") from None
                if not stop():
                    raise

    @contextmanager
    def _talking(self) -> Iterator[None]:
        """One failed exchange loses the device for the rest of the job."""
        if self.away:
            raise InputError(f"device {self.serial} cannot be used: {self.away}")
        try:
            if cause := self._watchdog.lost:
                raise DeviceLostError(cause)
            yield
        except DeviceLostError as error:
            self._watchdog.give_up(str(error))
            raise DeviceLostError(self.lost) from None
