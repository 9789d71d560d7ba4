"""The command that shows a failure again."""

import shlex

from flows.report import Failure
from orchestrator.store.records import FARM, Job, Run


def reproduce_command(run: Run, job: Job, failure: Failure, virtual_soc: str | None) -> str:
    words = ["rigci", "run", run.flow]
    if run.scope == FARM:
        words += ["--from", str(run.id)]
    else:
        for name, value in run.options.inputs.items():
            words += ["--input", f"{name}={value}"]
    words += ["--job", job.name]
    if failure.test and not failure.needs_company:
        words += ["--test", failure.test]
    if virtual_soc:
        words += ["--virtual", virtual_soc]
    return shlex.join(words)
