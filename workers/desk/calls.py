"""Answering a holder's call: a command, a copy, the console, the power, or a stream of adb's."""

import logging
import queue
import secrets
import shlex
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from urllib.parse import quote

from pydantic import ValidationError

from rigci.flows.errors import InputError, RigciError
from rigci.flows.wire.calls import CHUNK, Call, Ending, Frame, HungUpError, Line, Order, Terminal
from rigci.flows.wire.worker import DeviceState
from rigci.workers.agent.uplink import Uplink
from rigci.workers.desk.seats import Seat, Visit
from rigci.workers.desk.streams import Streams
from rigci.workers.devices.adb import AdbDevice
from rigci.workers.devices.device import DeviceLostError
from rigci.workers.devices.pool import DevicePool
from rigci.workers.process.commands import run_process
from rigci.workers.sandbox.adbgate import open_service

_PROMPT = (
    "export HISTFILE= PS1='$RIGCI_SERIAL $ '; "
    "command -v bash >/dev/null && exec bash --norc; exec sh"
)
_QUIET_SECONDS = 2
_ENDING_SECONDS = 5
_log = logging.getLogger(__name__)


def answer(uplink: Uplink, devices: DevicePool, seat: Seat, call_id: str) -> None:
    """The hint may come twice, or from anyone who can write to the broker."""
    if call_id in seat.answered:
        return
    try:
        path = f"/devices/{quote(seat.serial, safe='')}/calls/{quote(call_id, safe='')}"
        with uplink.line(path) as line:
            order = Order.model_validate_json(line.hear())
            seat.answered.add(call_id)
            _Conversation(line, order, devices, seat).run()
    except (HungUpError, ValidationError):
        pass
    except RigciError as error:
        _log.warning("cannot answer a call for %s over a WebSocket: %s", seat.serial, error)


class _Conversation:
    def __init__(self, line: Line, order: Order, devices: DevicePool, seat: Seat) -> None:
        self._line, self._call, self._tickets = line, order.call, order.tickets
        self._devices, self._seat = devices, seat
        self._why = ""
        self._inbox: queue.Queue[tuple[int, bytes]] = queue.Queue(4)
        self._stopped, self._done, self._hung_up = (threading.Event() for _ in range(3))

    def end(self, why: str) -> None:
        self._why = self._why or why
        self._stopped.set()

    def join(self) -> None:
        if not self._done.wait(_ENDING_SECONDS):
            self._line.abort()  # Its reader has stopped reading.
            self._done.wait(_ENDING_SECONDS)

    def run(self) -> None:
        threading.Thread(target=self._listen, name="rigci-call", daemon=True).start()
        try:
            ending = Ending(status=self._serve())
        except (RigciError, OSError) as error:
            ending = Ending(error=str(error), mistake=isinstance(error, InputError))
        except Exception as error:
            _log.exception("a call broke; this is a fault in rigci")
            ending = Ending(error=f"a fault in rigci: {error!r}; the worker's log has more")
        self._done.set()
        self._line.send(Frame.END, Ending(error=self._why) if self._why else ending)
        self._hung_up.wait()

    def _serve(self) -> int:
        call = self._call
        if call.kind == "adb" and not call.subject:
            return self._describe_phone()
        with self._seat.admitting(self, self._tickets):
            if call.kind == "console":
                return self._console()
            if call.kind == "power":
                return self._power()
            visit = self._seat.visit(self._tickets, self._stopped.is_set)
            return self._adb(visit) if call.kind == "adb" else self._command(visit)

    def _listen(self) -> None:
        with suppress(HungUpError):
            for frame, data in self._line.frames():
                if frame == Frame.END:
                    break
                while not (self._done.is_set() or self._stopped.is_set()):
                    with suppress(queue.Full):
                        self._inbox.put((frame, data), timeout=0.1)
                        break
        self.end("the caller has hung up")
        self._hung_up.set()

    def _input(self, resize: Callable[[Terminal], None] = lambda _: None) -> Iterator[bytes]:
        """What the person sends, until its end or the call's."""
        while not (self._done.is_set() or self._stopped.is_set()):
            with suppress(queue.Empty, ValidationError):
                frame, data = self._inbox.get(timeout=0.1)
                if frame == Frame.EOF:
                    return
                if frame == Frame.SIZE:
                    resize(Terminal.model_validate_json(data))
                elif frame == Frame.DATA:
                    yield data

    def _output(self, data: bytes) -> None:
        self._line.send(Frame.DATA, data)

    def _errors(self, data: bytes) -> None:
        self._line.send(Frame.ERRORS, data)

    def _command(self, visit: Visit) -> int:
        call, lease, terminal = self._call, visit.lease, self._call.terminal
        mark = f"{lease.job}.{secrets.token_hex(4)}."
        # adb exits with 0 when the phone drops, so only a file proves how the command ended.
        proof = shlex.quote(f"{lease.temp}/.{mark}status")
        env = {**lease.env, **visit.folder.env, "TMPDIR": lease.temp}
        env |= {"TERM": terminal.name} if terminal else {}
        with visit.writing:
            start = lease.prepare(_script(call), env)
        line = f"trap : INT QUIT; {start}; echo $? >{proof}"
        argv, client_env = lease.device.client(
            f"export RIGCI_MARK={mark}; exec sh -c {shlex.quote(line)}", terminal=bool(terminal)
        )
        self._line.send(Frame.READY)
        if call.kind == "shell":
            self._errors("".join(f"rigci: {one}\r\n" for one in self._notes(visit)).encode())
        with closing(Streams(terminal, self._output)) as streams:
            streams.feed(self._input(streams.resize), relayed=not lease.virtual)
            ended = run_process(
                streams.starting(argv),
                output=self._output,
                errors=self._errors,
                stop=lambda: self._stopped.is_set() or lease.lost is not None,
                env=client_env,
                stdin=streams.stdin,
                background=visit.background,
                sandbox=visit.sandbox,
            )
        if ended.stopped:
            lease.chore([f"kill_marked {mark}"], bool)
            return 0
        status, said = lease.chore([f"cat {proof}", f"rm {proof}"], self._stopped.is_set)
        if status == 0 and said.strip().isdigit():
            return int(said)
        raise DeviceLostError(f"the connection to {lease.serial} ended before the command did")

    def _notes(self, visit: Visit) -> tuple[str, ...]:
        if self._tickets[-1] in self._seat.folders:
            return () if self._call.subject else visit.folder.notes
        return ("the held job's folder is gone, since its worker has restarted",)

    def _console(self) -> int:
        board = self._devices.board(self._seat.serial)
        if not (console := board and board.console):
            raise InputError(f"{self._seat.serial} has no `console` in its worker's config")
        self._refuse_if_locked()
        last: float | None = None

        def show(data: bytes) -> None:
            nonlocal last
            last = last and time.monotonic()
            self._output(data)

        self._line.send(Frame.READY)
        with console.listening(show):
            for data in self._input():
                console.write(data, self._stopped.is_set)
                last = time.monotonic()
            while not (self._call.terminal or self._stopped.wait(0.1)):
                if last and time.monotonic() > last + _QUIET_SECONDS:
                    break
        return 0

    def _power(self) -> int:
        board, action = self._devices.board(self._seat.serial), self._call.subject
        if not (board and board.power):
            raise InputError(f"{self._seat.serial} has no `power` in its worker's config")
        switches = {"on": board.power.on, "off": board.power.off, "cycle": board.cycle}
        if action not in switches:
            raise InputError(f"the power can be switched `on` or `off`, or `cycle`; not {action!r}")
        self._refuse_if_locked()
        self._line.send(Frame.READY)
        switches[action](self._stopped.is_set)
        return 0

    def _refuse_if_locked(self) -> None:
        for report in self._devices.reports():
            if report.serial == self._seat.serial and report.state is DeviceState.LOCKED:
                raise RigciError(f"{report.serial} is locked: {report.detail}")

    def _phone(self) -> AdbDevice:
        if not isinstance(device := self._devices.device(self._seat.serial), AdbDevice):
            raise InputError(f"{self._seat.serial} is no adb device; use `rigci devices shell`")
        return device

    def _describe_phone(self) -> int:
        """It lasts as long as the reservation, and jobs do not end it, since it touches nothing."""
        features = self._phone().features()
        self._line.send(Frame.READY)
        self._output(",".join(features).encode())
        self._stopped.wait()
        return 0

    def _adb(self, visit: Visit) -> int:
        server, service = self._phone().server.address, self._call.subject.encode()
        with open_service(server, visit.lease.serial.encode(), service) as stream:

            def upwards() -> None:
                with suppress(OSError):
                    for data in self._input():
                        stream.sendall(data)
                with suppress(OSError):
                    stream.shutdown(socket.SHUT_RDWR)

            self._line.send(Frame.READY)
            threading.Thread(target=upwards, name="rigci-call", daemon=True).start()
            with suppress(ConnectionError):
                while data := stream.recv(CHUNK):
                    self._output(data)
        return 0


def _script(call: Call) -> str:
    if call.kind == "shell":
        return call.subject or _PROMPT
    path = call.subject if call.subject.startswith("/") else f"./{call.subject}"
    start = f"set -e; p={shlex.quote(path)}"
    if call.kind == "pull":
        file = 'cd "${p%/*}/"; exec tar -chf - "./${p##*/}"'
        missing = "echo the device has no such file or folder >&2; exit 1"
        folder = 'cd "$p"; exec tar -chf - .'
        either = f'if [ -d "$p" ]; then {folder}; elif [ -f "$p" ]; then {file}; fi'
        return f"{start}; {either}; {missing}"
    inside = f'p="$p"/{shlex.quote(call.name)}'
    start += f"; {inside}" if path.endswith("/") else f'; if [ -d "$p" ]; then {inside}; fi'
    if call.size is None:
        return f'{start}; mkdir -p "$p"; cd "$p"; tar -xof -; cat >/dev/null'
    # A file is whole before it takes the place of another, which may be running.
    return (
        f"""{start}; mkdir -p "${{p%/*}}/"; trap 'rm -f "$p.$$"' EXIT; cat >"$p.$$"; """
        f'[ "$(echo $(wc -c <"$p.$$"))" = {call.size} ] || '
        "{ echo it was cut short >&2; exit 1; }; "
        f'chmod {call.mode:o} "$p.$$"; mv -f "$p.$$" "$p"'
    )
