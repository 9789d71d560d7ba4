"""The command that shows a failure again."""

import shlex

from flows.report import Failure
from orchestrator.store.records import FARM, Job, Run


def with_commands(run: Run, job: Job, virtual_soc: str | None) -> tuple[Failure, ...]:
    """The job's failures, each with its command."""
    if not job.findings.failures:
        return ()
    words = ["rigci", "run", run.flow]
    if run.scope == FARM:
        words += ["--from", str(run.id)]
    else:
        for name, value in run.options.inputs.items():
            words += ["--input", f"{name}={value}"]
    start = shlex.join([*words, "--job", job.name])
    end = f" --virtual {shlex.quote(virtual_soc)}" if virtual_soc else ""
    return tuple(
        failure.model_copy(update={"reproduce": f"{start}{_selection(run, failure)}{end}"})
        for failure in job.findings.failures
    )


def _selection(run: Run, failure: Failure) -> str:
    # A metric fails only by comparison, and `--from` brings its own base.
    if failure.metric and run.base and run.scope != FARM:
        return f" --base {run.base[:10]}"
    return (
        f" --test {shlex.quote(failure.test)}" if failure.test and not failure.needs_company else ""
    )
