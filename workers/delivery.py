"""Sending an attempt's spool while it runs, and its outcome at the end. Every send can repeat."""

import contextlib
import threading
from collections.abc import Callable

from flows.wire.outcome import LogPiece, Outcome, Progress, StepResult, TryBatch
from flows.wire.status import Reason, Status
from workers.spool import Spool
from workers.uplink import Channel, RefusedError, StoppedError

_INTERVAL = 0.25
_PIECE_BYTES = 4 << 20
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
        self._thread.join()

    def finish(self, outcome: Outcome) -> None:
        """Return once the server has everything; raise StoppedError if it no longer wants it."""
        self.close()
        if self._refusal is None:
            try:
                self._channel.patiently(lambda: self._send_end(outcome))
                return
            except RefusedError as refusal:
                self._refusal = refusal
        self._channel.patiently(self._send_refusal)

    def _follow(self) -> None:
        try:
            while not self._closed.wait(_INTERVAL):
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

    def _send_end(self, outcome: Outcome) -> None:
        # The ends of the log and of the results ride along, so a short job needs no other request.
        while True:
            while (tail := self._tail()) is None:
                self._send_log()
            batch = self._spool.tries.batch(self._sent["tries"])
            if batch.first + len(batch.tries) < self._spool.tries.count:
                self._send_tries(batch)
                continue
            try:
                whole = outcome.model_copy(update={"log": tail, "tries": batch})
                self._channel.send("POST", "/finish", whole, timeout=120)
                return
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
