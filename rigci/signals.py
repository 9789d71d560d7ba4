"""The signals that ask a command to end."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from rigci.flows.errors import RigciError
from rigci.output import note

_ENDING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def on_signals(answer: Callable[[], None]) -> Iterator[None]:
    """Call `answer` on Ctrl-C, SIGTERM or a closed terminal, unless `nohup` or the like says no."""
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in _ENDING:
            if signal.getsignal(number) != signal.SIG_IGN:
                previous[number] = signal.signal(number, lambda *_: answer())
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def interrupting() -> AbstractContextManager[None]:
    """Make each of those signals act as Ctrl-C does, so that clean-up runs."""

    def interrupt() -> None:
        raise KeyboardInterrupt

    return on_signals(interrupt)


def cancelling(run_id: int, cancel: Callable[[], None]) -> AbstractContextManager[None]:
    """Meanwhile Ctrl-C or SIGTERM cancels the run. A second one stops waiting for it."""
    asked = threading.Event()

    def say_and_cancel() -> None:
        with suppress(OSError):  # The terminal may be gone.
            note(f"Cancelling run {run_id}; press Ctrl-C again to stop waiting for it.")
        try:
            cancel()
        except RigciError as error:
            note(f"error: {error}")

    def answer() -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()
        # On a thread, since the signal may have come while this one held a lock.
        threading.Thread(target=say_and_cancel, daemon=True).start()

    return on_signals(answer)
