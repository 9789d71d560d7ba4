"""An attempt's log and test results: masked, kept on disk, and sent until the server has them."""

import contextlib
import dataclasses
import functools
import math
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from pydantic import TypeAdapter

from rigci.flows.excerpts import shorten
from rigci.flows.wire.cases import Try
from rigci.flows.wire.outcome import LogPiece, Outcome, Progress, StepResult, TryBatch
from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.transport import RefusedError
from rigci.workers.agent.masking import Masker, Secrets
from rigci.workers.agent.uplink import Channel, StoppedError
from rigci.workers.process.commands import Sink

ID_CHARACTERS = 2000

MESSAGE_CHARACTERS = 8000

_BATCH_TRIES = 2000

_BATCH_BYTES = 4 << 20

_PIECE_BYTES = 4 << 20

_LIMIT_NOTE = b"\nrigci: the log has reached its size limit; the rest is dropped\n"


class SpoolFile:
    """A file that one thread appends to while another reads. `size` counts whole appends only.

    It has no name, so a killed worker leaves nothing behind.
    """

    def __init__(self, folder: Path) -> None:
        self.size = 0
        self.fault: OSError | None = None
        """Why an append failed. Later ones are dropped, so that what is there has no gap."""
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append(self, data: bytes) -> bool:
        with self._lock:
            if self.fault:
                return False
            try:
                if self._file is None:
                    self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
                self._file.seek(self.size)
                rest = memoryview(data)
                while rest:
                    rest = rest[self._file.write(rest) :]
            except OSError as error:
                self.fault = error
                return False
            self.size += len(data)
            return True

    def read(self, offset: int, limit: int) -> bytes:
        with self._lock:
            if self._file is None or offset >= self.size:
                return b""
            self._file.seek(offset)
            return self._file.read(min(limit, self.size - offset))

    def close(self) -> None:
        if self._file:
            self._file.close()


class Log:
    def __init__(self, folder: Path, secrets: Secrets, limit: int) -> None:
        self.file = SpoolFile(folder)
        self.line = 1
        """The number of the line being written."""
        self.due = threading.Event()
        """Set whenever another whole piece has been written."""
        self._secrets = secrets
        self._masker = Masker(secrets)
        self._side_maskers: list[Masker] = []
        self._room = max(limit - len(_LIMIT_NOTE), 0)
        self._full = limit < len(_LIMIT_NOTE)
        self._line_open = False
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        return self.file.size

    def write(self, data: bytes) -> None:
        self._append(self._masker.feed(data))

    def side_stream(self) -> Sink:
        """A sink for output that mingles with the steps', and so must be masked apart from it."""
        self._side_maskers.append(masker := Masker(self._secrets))
        return lambda data: self._append(masker.feed(data))

    def end_side_streams(self) -> None:
        while self._side_maskers:
            self._append(self._side_maskers.pop().feed(b"", last=True))

    def end_line(self) -> None:
        self._append(self._masker.feed(b"", last=True))
        if self._line_open:
            self._append(b"\n")

    def say(self, text: str) -> None:
        """Write a line of rigci's own."""
        self.end_line()
        self._append(self._secrets.mask(text).encode() + b"\n")

    def chunks(self, offset: int) -> Iterator[bytes]:
        end = self.size
        while data := self.file.read(offset, min(1 << 20, end - offset)):
            offset += len(data)
            yield data

    def _append(self, data: bytes) -> None:
        with self._lock:
            if not data or self._full:
                return
            if len(data) > self._room:
                data, self._full = data[: self._room] + _LIMIT_NOTE, True
            if self.file.append(data):
                self._room -= len(data)
                self.line += data.count(b"\n")
                self._line_open = not data.endswith(b"\n")
                if self.size % _PIECE_BYTES < len(data):
                    self.due.set()


class Tries:
    """Test results, one line of JSON each."""

    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self.file = SpoolFile(folder)
        self.count = 0
        self._secrets = secrets
        self._starts = {0: 0}
        """The offset of each try at which a batch has ended."""

    def record(self, tries: Iterable[Try]) -> None:
        for one in tries:
            if self.file.append(_adapter().dump_json(self._fit(one)) + b"\n"):
                self.count += 1

    def batch(self, first: int) -> TryBatch:
        """As many tries from the `first` on as one request may carry."""
        index = max(known for known in self._starts if known <= first)
        while True:
            lines = self.file.read(self._starts[index], _BATCH_BYTES).split(b"\n")[:-1]
            lines = lines[: first - index if index < first else _BATCH_TRIES]
            self._starts[index + len(lines)] = self._starts[index] + sum(len(x) + 1 for x in lines)
            if index == first or not lines:
                tries = tuple(_adapter().validate_json(line) for line in lines)
                return TryBatch(first=first, tries=tries)
            index += len(lines)

    def _fit(self, one: Try) -> Try:
        case, mask = one.case, self._secrets.mask
        timed = case.duration is not None and math.isfinite(case.duration)
        case = dataclasses.replace(
            case,
            id=mask(case.id, ID_CHARACTERS),
            message=case.message and shorten(mask(case.message), MESSAGE_CHARACTERS),
            file=case.file and mask(case.file, ID_CHARACTERS),
            group=case.group and mask(case.group, ID_CHARACTERS),
            duration=case.duration if timed else None,
        )
        return dataclasses.replace(one, case=case)


@functools.cache
def _adapter() -> TypeAdapter[Try]:
    return TypeAdapter(Try)


class Spool:
    def __init__(self, folder: Path, secrets: Secrets, log_limit: int) -> None:
        self.secrets = secrets
        self.log = Log(folder, secrets, log_limit)
        self.tries = Tries(folder, secrets)
        self.outputs: dict[str, str] = {}

    @property
    def fault(self) -> OSError | None:
        return self.log.file.fault or self.tries.file.fault

    def close(self) -> None:
        self.log.file.close()
        self.tries.file.close()


_INTERVAL = 0.25

_TAIL_BYTES = 64 << 10


class Delivery:
    def __init__(
        self, channel: Channel, spool: Spool, steps: Callable[[], tuple[StepResult, ...]]
    ) -> None:
        self._channel = channel
        self._spool = spool
        self._steps = steps
        self._sent = {"log": 0, "tries": 0}
        self._shown: tuple[StepResult, ...] = ()
        self._refusal: RefusedError | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="rigci-delivery", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._spool.log.due.set()
        self._thread.join()

    def finish(self, outcome: Outcome, headers: Callable[[], dict[str, str]] = dict) -> bytes:
        """The server's answer, once it has everything. StoppedError if it no longer wants it."""
        self.close()
        if self._refusal is None:
            try:
                return self._channel.patiently(lambda: self._send_end(outcome, headers()))
            except RefusedError as refusal:
                self._refusal = refusal
        self._channel.patiently(self._send_refusal)
        return b""

    def _follow(self) -> None:
        try:
            while not self._closed.is_set():
                self._spool.log.due.wait(_INTERVAL)
                self._spool.log.due.clear()
                self._channel.patiently(self._catch_up, self._closed.is_set)
        except StoppedError:
            pass
        except RefusedError as refusal:
            self._refusal = refusal

    def _catch_up(self) -> None:
        """Send what there is, and go on without a pause while the log is a whole piece ahead."""
        while not self._closed.is_set():
            if self._sent["log"] < self._spool.log.size:
                self._send_log()
            if self._sent["tries"] < self._spool.tries.count:
                self._send_tries(self._spool.tries.batch(self._sent["tries"]))
            self._send_progress()
            if self._spool.log.size - self._sent["log"] < _PIECE_BYTES:
                return

    def _send_progress(self) -> None:
        steps = self._steps()
        if steps != self._shown:
            with contextlib.suppress(RefusedError):
                self._channel.send("POST", "/progress", Progress(steps=steps))
            self._shown = steps

    def _send_log(self) -> None:
        offset = self._sent["log"]
        piece = self._spool.log.file.read(offset, _PIECE_BYTES)
        try:
            self._channel.send("PUT", f"/log?offset={offset}", piece)
            self._sent["log"] += len(piece)
        except RefusedError as refusal:
            self._rewind(refusal, log=refusal.held("size"))

    def _send_tries(self, batch: TryBatch) -> None:
        try:
            self._channel.send("POST", "/tries", batch)
            self._sent["tries"] += len(batch.tries)
        except RefusedError as refusal:
            self._rewind(refusal, tries=refusal.held("size"))

    def _send_end(self, outcome: Outcome, headers: dict[str, str]) -> bytes:
        # The ends of the log and of the results ride along, so a short job needs no other request.
        while True:
            while (tail := self._tail()) is None:
                self._send_log()
            batch = self._spool.tries.batch(self._sent["tries"])
            if batch.first + len(batch.tries) < self._spool.tries.count:
                self._send_tries(batch)
                continue
            try:
                rest = {"log": tail, "tries": batch, "outputs": self._spool.outputs}
                whole = outcome.model_copy(update=rest)
                answer = self._channel.send("POST", "/finish", whole, headers=headers, timeout=120)
                return answer.content
            except RefusedError as refusal:
                self._rewind(refusal, log=refusal.held("log"), tries=refusal.held("tries"))

    def _tail(self) -> LogPiece | None:
        offset = self._sent["log"]
        if self._spool.log.size - offset <= _TAIL_BYTES:
            with contextlib.suppress(UnicodeDecodeError):
                text = self._spool.log.file.read(offset, _TAIL_BYTES).decode()
                return LogPiece(offset=offset, text=text)
        return None

    def _rewind(self, refusal: RefusedError, **held: int | None) -> None:
        """Go back to what the server holds, which after its crash may be less than it took."""
        behind = {key: n for key, n in held.items() if n is not None and n < self._sent[key]}
        if not behind:
            raise refusal
        self._sent.update(behind)

    def _send_refusal(self) -> None:
        """End the attempt without the part that the server would not take, and never as a pass."""
        assert self._refusal is not None
        too_large = self._refusal.status == 413
        outcome = Outcome(
            status=Status.FAILED if too_large else Status.ERROR,
            reason=Reason.INCOMPLETE if too_large else Reason.WORKER_FAULT,
            message=f"the server refused this attempt's results: {self._refusal}",
        )
        self._channel.send("POST", "/finish", outcome)
