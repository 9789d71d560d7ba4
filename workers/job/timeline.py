"""An attempt's steps as they happen: their place in the log, their time, and how each ended."""

import errno
import logging
import time
from collections.abc import Callable

from rigci.flows.errors import InputError, RigciError
from rigci.flows.wire.outcome import ErrorLine, StepResult
from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.transport import RefusedError
from rigci.workers.agent.spool import MESSAGE_CHARACTERS, Spool
from rigci.workers.agent.uplink import StoppedError
from rigci.workers.devices.device import DeviceLostError, DeviceUnavailableError
from rigci.workers.process.commands import ShutdownError
from rigci.workers.steps.context import StepEnd

PASSED = StepEnd(Status.PASSED)
_log = logging.getLogger(__name__)


def fault(message: str) -> StepEnd:
    return StepEnd(Status.ERROR, Reason.WORKER_FAULT, message)


def end_of(work: Callable[[], StepEnd | None]) -> StepEnd:
    """Do some work, and turn whatever it raises into an end that says whose fault it was."""
    try:
        return work() or PASSED
    except InputError as error:
        return StepEnd(Status.FAILED, Reason.STEP_FAILED, str(error))
    except DeviceUnavailableError as error:
        return StepEnd(Status.ERROR, Reason.DEVICE_UNAVAILABLE, str(error))
    except DeviceLostError as error:
        return StepEnd(Status.ERROR, Reason.DEVICE_LOST, str(error))
    except ShutdownError as error:
        return StepEnd(Status.ERROR, Reason.WORKER_LOST, str(error))
    except StoppedError:
        return StepEnd(Status.CANCELLED, Reason.CANCELLED, "stopped")
    except RefusedError as error:
        if error.status == 413:
            return StepEnd(Status.FAILED, Reason.STEP_FAILED, str(error))
        return fault(f"the server refused: {error}")
    except RigciError as error:
        return fault(str(error))
    except OSError as error:
        return fault(describe(error))
    except Exception as error:
        _log.exception("a step broke; this is a fault in rigci")
        return fault(f"a fault in rigci: {error!r}; the worker's own log has the traceback")


def describe(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "the worker's disk is full"
    return f"{error.filename or 'the worker'}: {error.strerror or error}"


class Timeline:
    def __init__(self, spool: Spool) -> None:
        self.results: tuple[StepResult, ...] = ()
        """Replaced and never changed, so that another thread may read it."""
        self._spool = spool
        self._claimed = time.monotonic()

    def begin(self, kind: str, name: str, index: int | None = None) -> None:
        log = self._spool.log
        log.end_line()
        result = self._new(kind, name, index, Status.RUNNING)
        self.results += (result,)
        log.say(f"==> {result.name}")

    def skip(self, kind: str, name: str, index: int) -> None:
        self.results += (self._new(kind, name, index, Status.SKIPPED),)

    def end(self, end: StepEnd, portable: Callable[[str], str] = str) -> None:
        *earlier, running = self.results
        mask = self._spool.secrets.mask
        passed = end.status is Status.PASSED
        self._spool.log.end_line()
        ended = {
            "status": end.status,
            "reason": None if passed else end.reason or Reason.STEP_FAILED,
            "message": mask(portable(end.message), MESSAGE_CHARACTERS),
            "exit_code": end.exit_code,
            "duration": time.monotonic() - self._claimed - running.start,
            "errors": self._errors(running, portable) if end.status is Status.FAILED else (),
            "executed": {mask(part): count for part, count in end.executed.items()},
            "unnamed_passed": end.unnamed_passed,
            "unnamed_skipped": end.unnamed_skipped,
            "listing": end.listing,
            "reach": end.reach,
            "unreached": mask(end.unreached, MESSAGE_CHARACTERS),
            "measured": end.measured,
            "workspace": end.workspace,
        }
        self.results = (*earlier, running.model_copy(update=ended))
        if not passed:
            self._spool.log.say(f"==> {end.status}: {ended['message'] or ended['reason']}")

    def _new(self, kind: str, name: str, index: int | None, status: Status) -> StepResult:
        return StepResult(
            index=index,
            kind=kind,
            name=self._spool.secrets.mask(name).strip().partition("\n")[0][:200],
            status=status,
            start=time.monotonic() - self._claimed,
            log_offset=self._spool.log.size,
            log_line=self._spool.log.line,
        )

    def _errors(self, step: StepResult, portable: Callable[[str], str]) -> tuple[ErrorLine, ...]:
        from rigci.workers.results.errors import find_errors

        # The header is left out: it quotes the command, which may well hold the word "error".
        start = step.log_offset + len(f"==> {step.name}\n".encode())
        if start >= self._spool.log.size:
            return ()
        found = find_errors(self._spool.log.chunks(start), line=step.log_line + 1, offset=start)
        # Taking out colour codes can join the halves of a secret.
        mask = self._spool.secrets.mask
        return tuple(line.model_copy(update={"text": mask(portable(line.text))}) for line in found)
