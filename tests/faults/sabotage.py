"""`python -m tests.faults.sabotage SAFEGUARD,... ARGUMENTS` is rigci without those safeguards."""

import itertools
import os
import sys
from dataclasses import replace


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
    from rigci.orchestrator.files.s3.logs import BucketLog

    for kind in (LogFile, BucketLog):
        kind.append = lambda log, _, data, append=kind.append: append(log, log.size, data)


def _no_redos():
    """A job is given up with its first lost attempt."""
    from rigci.orchestrator.runs import advance

    advance.REDOS = 0


def _no_failures():
    """Triage lets every job pass."""
    from rigci.flows.wire.status import Status
    from rigci.orchestrator.triage import judge

    def conclude(farm, db, job, judgement, conclude=judge.conclude):
        conclude(farm, db, job, replace(judgement, status=Status.PASSED, blocking=False))

    judge.conclude = conclude


SAFEGUARDS = {
    "guard": _no_guard,
    "log-offsets": _no_offsets,
    "redos": _no_redos,
    "failures": _no_failures,
}

if __name__ == "__main__":
    from rigci.cli import main

    for name in sys.argv[1].split(","):
        if name == "guard" or sys.argv[2] == "serve":
            SAFEGUARDS[name]()
    sys.exit(main(sys.argv[2:]))
