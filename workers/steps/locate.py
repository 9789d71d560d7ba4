"""`locate`: set a variable to an executable's absolute path."""

import os
import shutil

from rigci.flows.wire.status import Status
from rigci.workers.steps.context import StepContext, StepEnd, StepError


def run(context: StepContext) -> StepEnd:
    variable, fallback = context.step.variable, context.step.fallback
    value = context.env.get(variable, "").strip()
    if value:
        path = _absolute(context, value)
        if problem := _problem(path):
            raise StepError(f"{variable} is set to {value}, which {problem}; correct or unset it")
    elif fallback:
        path = _absolute(context, fallback)
        if problem := _problem(path):
            raise StepError(
                f"{variable} is not set, and its fallback {fallback} {problem}; "
                f"build it first, or set {variable}"
            )
    else:
        raise StepError(f"{variable} is not set and the step has no `fallback`; set one of them")
    context.export(variable, path)
    context.say(f"{variable}={path}" + ("" if value else " (the fallback)"))
    return StepEnd(Status.PASSED)


def _absolute(context: StepContext, value: str) -> str:
    # Links stay unresolved: some programs act on the name that they were called by.
    path = str(context.cwd / os.path.expanduser(value))
    if os.path.dirname(value) or os.path.isfile(path):
        return path
    on_path = shutil.which(value, path=context.env.get("PATH", ""))
    return str(context.cwd / on_path) if on_path else path


def _problem(path: str) -> str | None:
    if not os.path.exists(path):
        return "does not exist"
    if not os.path.isfile(path):
        return "is not a file"
    return None if os.access(path, os.X_OK) else "is not executable"
