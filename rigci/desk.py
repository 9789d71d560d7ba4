"""Using a reserved device from the desk: its shell and console in this terminal, and its files."""

import io
import os
import re
import secrets
import shutil
import sys
import tarfile
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import quote

from pydantic import ValidationError

from rigci.connection import Connection
from rigci.flows.errors import InputError, RigciError
from rigci.flows.paths import is_relative
from rigci.flows.wire.calls import CHUNK, Call, Ending, Frame, Line, Terminal

if sys.platform != "win32":
    import select
    import termios
    import tty

Input = bytes | IO[bytes]

_LEAVE = b"\x1d"
"""Ctrl-], as in telnet."""
_POLL = 0.1


class Answer:
    """The person's end of a call."""

    def __init__(self, line: Line) -> None:
        self.send = line.send
        self.status: int | None = None
        """The command's, once the call has ended well."""
        self._line = line

    def frames(self) -> Iterator[tuple[int, bytes]]:
        for frame, data in self._line.frames():
            if frame == Frame.END:
                ending = Ending.model_validate_json(data)
                if ending.error:
                    raise (InputError if ending.mistake else RigciError)(ending.error)
                self.status = ending.status
                return
            yield frame, data


@contextmanager
def calling(http: Connection, serial: str, call: Call) -> Iterator[Answer]:
    """Once the device's worker is ready."""
    with http.socket(f"/devices/{quote(serial, safe='')}/call") as socket:
        (line := Line(socket)).say(call.model_dump_json().encode())
        answer = Answer(line)
        next(answer.frames(), None)
        yield answer


def call_of(kind: str, subject: str = "", **more: object) -> Call:
    try:
        return Call.model_validate({"kind": kind, "subject": subject, **more})
    except ValidationError:
        raise InputError(f"`{kind}` takes UTF-8 text of up to 100,000 characters") from None


def converse(http: Connection, serial: str, call: Call, stdin: Input, *out: IO[bytes]) -> int:
    """`out` is for the output and for the errors. Returns the command's status."""
    source = io.BytesIO(stdin) if isinstance(stdin, bytes) else stdin
    live = sys.platform != "win32" and source.isatty() and out[0].isatty()
    size = partial(_terminal, out[0]) if live else lambda: None
    call, over = call.model_copy(update={"terminal": size()}), threading.Event()

    def typed() -> Iterator[bytes]:
        known = call.terminal
        while not over.is_set():
            # Asked for, since only the main thread may wait for a signal.
            if (now := size()) and now != known:
                answer.send(Frame.SIZE, known := now)
            if (data := _read(source)) is None:
                continue
            if live and call.kind == "console" and _LEAVE in data:
                yield data.partition(_LEAVE)[0]
                return
            if not data:
                return
            yield data

    with calling(http, serial, call) as answer, _raw(source, live), _sending(answer, typed(), over):
        for frame, data in answer.frames():
            (sink := out[frame == Frame.ERRORS]).write(data)
            sink.flush()
    return answer.status or 0


def _terminal(screen: IO[bytes]) -> Terminal:
    columns, rows = os.get_terminal_size(screen.fileno())
    name = re.sub(r"[^\w.+-]", "", os.environ.get("TERM", ""), flags=re.ASCII)[:60]
    return Terminal(name=name or "dumb", rows=rows, columns=columns)


def _read(source: IO[bytes]) -> bytes | None:
    """None while nothing comes, so that no key is taken after the call has ended."""
    try:
        descriptor = source.fileno()
    except OSError:
        return source.read(CHUNK)
    if sys.platform != "win32" and not select.select([descriptor], [], [], _POLL)[0]:
        return None
    return source.read(CHUNK) if source.seekable() else os.read(descriptor, CHUNK)


@contextmanager
def _raw(keyboard: IO[bytes], live: bool) -> Iterator[None]:
    """Every key goes to the device, Ctrl-C too."""
    if sys.platform != "win32" and live:
        before = termios.tcgetattr(keyboard)
        tty.setraw(keyboard.fileno(), termios.TCSADRAIN)
        try:
            yield
        finally:
            with suppress(termios.error):  # The terminal may be gone.
                termios.tcsetattr(keyboard, termios.TCSADRAIN, before)
    else:
        yield


@contextmanager
def _sending(answer: Answer, chunks: Iterable[bytes], over: threading.Event) -> Iterator[None]:
    failures: list[OSError] = []

    def send() -> None:
        try:
            for chunk in chunks:
                if over.is_set():
                    return
                answer.send(Frame.DATA, chunk)
        except (OSError, ValueError) as error:
            failures.extend([error] if isinstance(error, OSError) else [])
        answer.send(Frame.EOF)

    (sender := threading.Thread(target=send, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        sender.join(2 * _POLL)
    if failures:
        raise failures[0]


def push(http: Connection, serial: str, local: Path, remote: str) -> None:
    if not (local.is_file() or local.is_dir()):
        raise InputError(f"there is no file or folder {local}")
    name = Path(os.path.abspath(local)).name
    with tempfile.TemporaryFile() if local.is_dir() else local.open("rb") as file:
        status = os.fstat(file.fileno())
        facts = {"size": status.st_size, "mode": status.st_mode & 0o777}
        if local.is_dir():
            with tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT) as archive:
                for entry in sorted(local.iterdir()):
                    archive.add(entry, f"./{entry.name}")
            file.seek(0)
            facts = {}
        _copy(http, serial, call_of("push", remote, name=name, **facts), file, io.BytesIO())


def pull(http: Connection, serial: str, remote: str, local: Path) -> Path:
    """Nothing that is there is replaced until all has arrived."""
    folder = local if local.is_dir() else local.parent
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}")
    with tempfile.TemporaryFile(dir=folder) as file:
        _copy(http, serial, call_of("pull", remote), b"", file)
        file.seek(0)
        name = PurePosixPath(remote).name
        target = local / name if local.is_dir() and name != ".." else local
        try:
            with tarfile.open(fileobj=file, mode="r:") as archive:
                # One file, whatever the device calls it, or else a folder's contents.
                members = archive.getmembers()
                is_folder = members[0].isdir()
                for member in members if is_folder else members[:1]:
                    if not is_relative(member.name):
                        raise ValueError(f"it names {member.name}")
                    _save(archive, member, target / member.name if is_folder else target)
        except (tarfile.TarError, LookupError, ValueError) as error:
            raise RigciError(f"{serial} sent a faulty archive: {error}") from None
    return target


def _save(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    if member.isdir():
        path.mkdir(parents=True, exist_ok=True)
    elif (member.isfile() or member.islnk()) and (source := archive.extractfile(member)):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".rigci-{secrets.token_hex(8)}")
        try:
            with draft.open("xb") as copy:
                shutil.copyfileobj(source, copy)
            draft.chmod(member.mode & 0o755 | 0o600)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _copy(http: Connection, serial: str, call: Call, source: Input, sink: IO[bytes]) -> None:
    errors = io.BytesIO()
    if converse(http, serial, call, source, sink, errors):
        said = " ".join(errors.getvalue()[-500:].decode(errors="replace").split())
        raise InputError(f"cannot {call.kind} {call.name or call.subject}: {said or 'it failed'}")
