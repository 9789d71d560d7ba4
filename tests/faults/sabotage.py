"""`python -m tests.faults.sabotage SAFEGUARD ARGUMENTS` is rigci with one safeguard taken out."""

import itertools
import os
import sys


def _no_guard():
    """Nothing ends a job's processes when its worker dies."""
    from rigci.workers.process.guard import Guard
    from rigci.workers.sandbox.policy import Policy

    marks = itertools.count(os.getpid() << 32)
    Guard.new_mark = lambda _: next(marks)
    Policy.uses_bubblewrap = lambda *_, **__: False


def _no_offsets():
    """The server appends a piece of a log each time that it is sent."""
    from rigci.orchestrator.files.logs import LogFile

    append = LogFile.append
    LogFile.append = lambda log, _, data: append(log, log.size, data)


SAFEGUARDS = {"guard": _no_guard, "log-offsets": _no_offsets}

if __name__ == "__main__":
    from rigci.cli import main

    SAFEGUARDS[sys.argv[1]]()
    sys.exit(main(sys.argv[2:]))
