"""The commands that run a run, or show one of its failures, again."""

import hashlib
import re
import shlex
from collections.abc import Iterable
from datetime import datetime

from flows.wire.report import Failure
from orchestrator.model.records import FARM, Job, Run
from orchestrator.reports.wording import one_line


def stamp(commit: str, created: datetime) -> str:
    """Tells a run from those that have its number on another farm or in another `RIGCI_HOME`."""
    return hashlib.sha256(f"{commit} {created.timestamp():.3f}".encode()).hexdigest()[:8]


def run_command(run: Run, *, virtual: bool) -> str:
    return _command(run, run.options.jobs, run.options.tests, virtual)


def with_commands(run: Run, job: Job, *, virtual: bool) -> tuple[Failure, ...]:
    """The job's failures, each with its command."""

    def command(failure: Failure) -> str:
        alone = failure.test and not failure.needs_company and _can_be_typed([failure.test])
        tests = [failure.test] if failure.test and alone else job.spec.selection.tests
        return _command(run, [job.name], tests, virtual)

    return tuple(
        failure.model_copy(update={"reproduce": command(failure)})
        for failure in job.findings.failures
    )


def _command(run: Run, jobs: Iterable[str], tests: Iterable[str], virtual: bool) -> str:
    """`--from` brings the commit, flow, event, inputs, base and virtual devices."""
    flow = [run.flow] if _can_be_typed([run.flow]) and not run.flow.startswith("-") else []
    words = ["rigci", "run", *flow, "--from", str(run.id)]
    for flag, values in (("--job", list(jobs)), ("--test", list(tests))):
        # Without the flag more runs than is needed, and the failure with it.
        if _can_be_typed(values):
            words += [word for value in values for word in (flag, value)]
    if run.options.repeat > 1:
        words += ["--repeat", str(run.options.repeat)]
    # A farm's devices are not here, and virtual ones are numbered anew.
    if run.options.device and run.scope != FARM and not virtual:
        words += ["--device", run.options.device]
    words += ["--stamp", stamp(run.commit, run.created)]
    # Even between single quotes, fish takes a backslash before these two for an escape.
    return re.sub(r"\\(?=[\\'])", r"'\\\\'", shlex.join(words))


def _can_be_typed(values: Iterable[str]) -> bool:
    """Whether they come through a terminal or a comment unchanged."""
    return all(value and one_line(value) == value for value in values)
