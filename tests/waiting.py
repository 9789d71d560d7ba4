"""Waiting on conditions, and finding ports."""

import socket
import time

import pytest


def until(condition, timeout=90, what=None):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout} s for {what or condition}")
        time.sleep(pause)
        # Asking a server costs both sides, so a long wait asks less often.
        pause = min(pause * (1.5 if pause < 0.1 else 1.1), 0.25)
    return value


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
