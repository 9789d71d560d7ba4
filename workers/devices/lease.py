"""A device in the hands of one job."""

import os
import posixpath
import re
import secrets
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from rigci.flows.errors import InputError
from rigci.flows.globs import select
from rigci.flows.wire.worker import DeviceReport, DeviceState
from rigci.workers.devices import programs
from rigci.workers.devices.board import Board
from rigci.workers.devices.config import DeviceConfig, VirtualConfig
from rigci.workers.devices.crashes import Crash, of_command, read_crashes
from rigci.workers.devices.device import DeviceLostError, Wrapper, one_line
from rigci.workers.devices.health import Health, judge, read_health
from rigci.workers.devices.shell import DeviceShell
from rigci.workers.devices.tether import Tether
from rigci.workers.process import system
from rigci.workers.process.commands import Background, Exit, Sandbox, Sink, Stop, deadline

_SLOWEST_CABLE = 200_000
"""Bytes a second. A freeze is the watchdog's to notice, so a transfer's deadline can be lax."""
_SLOW_CHORE = 1800
_TAIL = 4096
_LONGEST_INLINE = 2000
"""A longer chore travels as a file: an old phone takes command lines of 4,096 bytes."""
_STEP_FILES = ".rigci-"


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
        self.passed = False
        """The job says so at its end. It then need not wait while its device is cleaned."""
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
            "RIGCI_DEVICE_DIR": "" if config.kind == "serial" else self.folder,
        }
        self.tether = Tether(shell, config, self.serial, self.job, board)

    def open(self) -> None:
        if not self.tether.bare:
            self.tether.watchdog.start()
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
        tether = self.tether
        cause = None if tether.bare else tether.away or tether.watchdog.retire()
        self._background.end()
        return cause

    def close(self) -> None:
        self.tether.let_go()

    @property
    def lost(self) -> str | None:
        return self.tether.lost

    def dropped(self) -> str | None:
        return self.tether.dropped()

    def fault(self) -> str | None:
        """What is wrong with the device that could explain a failure. Raises nothing."""
        if self.dropped() or self.tether.away:
            return self.lost
        try:
            state, detail = judge(self.health(), self.config.health)
        except DeviceLostError as error:
            return str(error)
        return None if state == DeviceState.READY else f"device {self.serial} is unfit: {detail}"

    def health(self, *, sensors: bool = True) -> Health:
        """Without `sensors`, which are slow to read, it tells only of space and the store."""
        line = f"health {self.device.platform if sensors else 'virtual'}"
        with self.tether.talking():
            return read_health(self._shell.ask(line, stop=self._within(self._shell.timeout)))

    def device_log(self) -> bytes:
        """The end of logcat or dmesg, if the device can still give it. Raises nothing."""
        output = bytearray()
        if not (self.tether.watchdog.frozen or self.virtual or self.tether.away):
            with suppress(DeviceLostError):
                line = f"log_{self.device.platform}"
                self._shell.run(line, output.extend, deadline(self._shell.timeout))
        return bytes(output)

    def crashes(self) -> tuple[int, list[Crash]]:
        """The latest command's process id, and what has crashed on the phone since it began."""
        if self.device.platform != "android":
            return 0, []
        with self.tether.talking():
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
        tail, self._no_step_files = bytearray(), False

        def listen(data: bytes) -> None:
            tail[:] = (tail + data)[-_TAIL:]
            output(data)

        with self.tether.talking():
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
        with self.tether.talking():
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
        with self.tether.talking():
            line = f"[ ! -f {quoted} ] || {{ echo; cat {quoted}; }}"
            answer = self._chores.ask(line, stop=self._within(_SLOW_CHORE))
        return answer[1:].encode(errors="surrogateescape") if answer else None

    def take(self, names: Sequence[str]) -> dict[str, bytes]:
        """Read and remove those of some small text files in the job's folder that exist."""
        if self._no_step_files and all(name.startswith(_STEP_FILES) for name in names):
            return {}
        divider = secrets.token_hex(8)
        line = shlex.join(["take", self.folder, divider, *names])
        with self.tether.talking():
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
        with self.tether.talking():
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
        if cause := self.tether.watchdog.lost:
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
        with self.tether.talking():
            try:
                yield lambda: stop() or over()
            except DeviceLostError as error:
                if "No space left" in str(error):
                    raise DeviceLostError(f"it is full: {error}") from None
                if not stop():
                    raise
