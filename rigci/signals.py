"""The signals that ask a command to end."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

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
